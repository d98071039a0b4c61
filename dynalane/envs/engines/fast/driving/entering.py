"""Letting vehicles in: each waits in its source's queue until SUMO's rules for departing give it a safe place."""

from typing import Any

import numpy as np

from dynalane.compiled import kernel, routine
from dynalane.envs.engines.fast.driving.gaps import (
    follower_on,
    gap_between,
    leader_on,
    shortfall,
    speed_behind,
)
from dynalane.envs.engines.fast.driving.krauss import ONE, ZERO, braking_distance, safe_speed, slowing_speed
from dynalane.envs.engines.fast.driving.lane_changes import lane_offset
from dynalane.envs.engines.fast.driving.records import (
    ARRIVAL,
    FAR_M,
    GATE_STRAIGHT,
    GO,
    LANE_CHOICES,
    NOBODY,
    PLACE_CHOICES,
    SPEED_CHOICES,
    departure_at,
    kind_at,
    lane_at,
    movement_state_at,
    plan_at,
    signal_state_at,
    source_at,
    track_at,
    trip_at,
    vehicle_at,
)
from dynalane.envs.engines.fast.driving.tracks import (
    clear,
    free_slot,
    handle_of,
    put_on,
    take_slot,
    vehicle_ahead,
)
from dynalane.flows.arrivals import random_bits

_GIVEN_LANE, _FIRST_LANE, _RANDOM_LANE, _FREE_LANE, _BEST_LANE, _LIKELY_LANE = range(len(LANE_CHOICES))
_GIVEN_PLACE, _RANDOM_PLACE, FREE_PLACE, _RANDOM_FREE_PLACE, _LAST_PLACE = range(len(PLACE_CHOICES))
_GIVEN_SPEED, _MAX_SPEED, _DESIRED, _SPEED_LIMIT, _AVERAGE, _LAST_SPEED, _RANDOM_SPEED = range(
    len(SPEED_CHOICES)
)
_RANDOM_TRIES = 10
_CLEARANCE_M = np.float32(0.1)


@kernel
def admit(member: Any, seconds_left: int) -> None:
    """Queue the vehicles that are due, and let in those that have room, longest waiting first.

    Args:
        seconds_left: Of the step, this one included. A waiting vehicle is counted in advance as halted for them.
    """
    while member.due < member.departure_count and departure_at(member, member.due).due_s <= member.now_s:
        _queue(member, seconds_left)
    if member.listed_sources:
        _serve_sources(member, seconds_left)
    member.lost_s += member.waiting
    member.travel_s += member.waiting + member.running


@kernel
def _queue(member: Any, seconds_left: int) -> None:
    departure = departure_at(member, member.due)
    trip = trip_at(member, departure.trip)
    source = source_at(member, trip.source)
    if source.waiting == 0:
        source.head = member.due
        source_at(member, member.listed_sources).listed = trip.source
        member.listed_sources += 1
    source.waiting += 1
    member.due += 1
    early_s = np.float32(member.now_s) - departure.due_s
    member.lost_s += early_s
    member.travel_s += early_s
    _count_waiting(member, trip, 1, seconds_left)
    if trip.movement >= 0:
        movement_state_at(member, trip.movement).arrivals += 1


@kernel
def _count_waiting(member: Any, trip: Any, change: int, seconds_left: int) -> None:
    member.waiting += change
    signal = signal_state_at(member, trip.signal)
    signal.backlog += change
    signal.halted += change * seconds_left
    if trip.movement >= 0:
        movement_state_at(member, trip.movement).backlog += change


@routine
def _serve_sources(member: Any, seconds_left: int) -> None:
    kept = 0
    for place in range(member.listed_sources):
        number = source_at(member, place).listed
        source = source_at(member, number)
        while source.waiting and _enter(member, source.head):
            departure = departure_at(member, source.head)
            _count_waiting(member, trip_at(member, departure.trip), -1, seconds_left)
            source.head = departure.behind
            source.waiting -= 1
        if source.waiting:
            place = kept
            while place and source_at(member, source_at(member, place - 1).listed).head > source.head:
                source_at(member, place).listed = source_at(member, place - 1).listed
                place -= 1
            source_at(member, place).listed = number
            kept += 1
    member.listed_sources = kept


@kernel
def _chance(member: Any) -> Any:
    return np.float32(np.int32(random_bits(member) >> np.uint64(40))) * np.float32(2.0**-24)


@kernel
def _enter(member: Any, number: int) -> bool:
    departure = departure_at(member, number)
    trip = trip_at(member, departure.trip)
    kind = kind_at(member, trip.kind)
    index = _choose_lane(member, trip, departure.speed_factor)
    if index < 0 or member.running + 2 >= member.most_slots:
        return False
    k = trip.track + index
    last = vehicle_at(member, lane_at(member, k).last)
    at_start = trip.place_choice == _GIVEN_PLACE and trip.position <= kind.length_m + 2 * _CLEARANCE_M
    if at_start and last.position - last.length_m - kind.gap_m < trip.position:
        return False
    slot = free_slot(member)
    car = vehicle_at(member, handle_of(slot))
    _describe(member, car, departure, trip)
    car.plan = trip.plan + index
    car.limit = min(track_at(member, k).speed * car.speed_factor, car.top_speed)
    speed = _choose_speed(member, car, trip, k)
    may_slow = trip.speed_choice == _MAX_SPEED or trip.speed_choice == _RANDOM_SPEED
    if trip.place_choice == _GIVEN_PLACE:
        placed = place(member, car, k, trip.position, speed, may_slow)
    else:
        placed = find_place(member, car, k, trip.place_choice, speed, may_slow)
    if not placed:
        clear(member, car)
        return False
    take_slot(member, slot)
    car.departure = number
    car.random = np.uint32(random_bits(member))
    return True


@kernel
def _describe(member: Any, car: Any, departure: Any, trip: Any) -> None:
    kind = kind_at(member, trip.kind)
    car.kind = trip.kind
    car.length_m = kind.length_m
    car.gap_m = kind.gap_m
    car.accel = kind.accel
    car.decel = kind.decel
    car.inverse_decel = ONE / kind.decel
    car.reaction_s = kind.reaction_s
    car.dawdle = kind.dawdle
    car.speed_factor = departure.speed_factor
    car.top_speed = min(kind.max_speed, kind.desired_speed * departure.speed_factor)
    car.driving = 1
    car.start_m = ZERO
    car.shared_out_s = departure.due_s - np.float32(member.now_s)
    car.advised_speed = FAR_M
    car.gain = ZERO
    car.free_right_s = ZERO
    car.thought_s = member.now_s
    car.asked_s = -2
    car.stopping_s = -2
    car.blocker = NOBODY
    car.halt = trip.first_halt
    # It was counted as an arrival when it became due.
    car.signal = trip.signal if trip.movement >= 0 else member.signal_count


@kernel
def _choose_lane(member: Any, trip: Any, speed_factor: Any) -> int:
    """The index of the lane that a vehicle tries: of those that its trip allows, the one with the most room."""
    best = -1
    best_m = -ONE
    fastest = ZERO
    lanes = trip.lanes
    index = 0
    while lanes:
        plan = plan_at(member, trip.plan + index)
        if lanes & 1 and (trip.lane_choice < _BEST_LANE or lane_offset(member, plan)[1] == plan.reach_m):
            last = vehicle_at(member, lane_at(member, trip.track + index).last)
            room_m = _chance(member) if trip.lane_choice == _RANDOM_LANE else min(last.position, plan.end_m)
            if room_m > best_m and speed_factor >= fastest:
                best = index
                best_m = room_m
            if trip.lane_choice == _LIKELY_LANE:  # no one starts to the left of a faster driver
                fastest = max(fastest, last.speed_factor)
        lanes >>= 1
        index += 1
    return best


@kernel
def _choose_speed(member: Any, car: Any, trip: Any, k: int) -> Any:
    if trip.speed_choice == _MAX_SPEED or trip.speed_choice == _DESIRED:
        return car.limit
    if trip.speed_choice == _GIVEN_SPEED:
        return min(trip.speed, car.limit)
    if trip.speed_choice == _RANDOM_SPEED:
        return car.limit * _chance(member)
    handle = lane_at(member, k).last
    if trip.speed_choice == _SPEED_LIMIT or handle == NOBODY:
        return min(car.limit, track_at(member, k).speed)
    speed = min(car.limit, vehicle_at(member, handle).speed)
    if trip.speed_choice == _LAST_SPEED:
        return speed
    total = ZERO
    count = ZERO
    while handle != NOBODY:
        total += vehicle_at(member, handle).speed
        count += ONE
        handle = vehicle_at(member, handle).ahead
    return min(speed, total / count)


@routine
def find_place(member: Any, car: Any, k: int, choice: int, speed: Any, may_slow: bool) -> bool:
    """Try places at random, then the lane's start, then behind each vehicle, as far as ``choice`` allows."""
    end_m = plan_at(member, car.plan).end_m
    start_m = min(car.length_m + _CLEARANCE_M, end_m)
    tries = 1 if choice == _RANDOM_PLACE else _RANDOM_TRIES * (choice == _RANDOM_FREE_PLACE)
    for _ in range(tries):
        if place(member, car, k, end_m * _chance(member), speed, may_slow):
            return True
    if choice == _RANDOM_PLACE:
        return False
    if choice != _LAST_PLACE and place(member, car, k, start_m, speed, may_slow):
        return True
    handle = lane_at(member, k).last
    while True:
        leader = vehicle_at(member, handle)
        car.position = ZERO
        position = min(-shortfall(car, speed, leader, ZERO) - _CLEARANCE_M, end_m)
        if position >= ZERO and place(member, car, k, position, speed, may_slow):
            return True
        if handle == NOBODY or choice == _LAST_PLACE:
            return False
        handle = leader.ahead


@routine
def place(member: Any, car: Any, k: int, position: Any, speed: Any, may_slow: bool) -> bool:
    """Put ``car`` on track ``k`` if that is safe for it and for its follower."""
    plan = plan_at(member, car.plan)
    car.position = min(position, plan.end_m)
    ahead = vehicle_ahead(member, k, car.position, NOBODY)
    handle, shift_m = leader_on(member, car, k, car.plan, ahead)
    leader = vehicle_at(member, handle)
    safe = speed_behind(car, leader, shift_m)
    if gap_between(car, leader, shift_m) < ZERO or (safe < speed and not may_slow):
        return False
    speed = min(speed, safe)
    room_m = plan.end_m - car.position
    if plan.link != ARRIVAL and room_m < speed + braking_distance(speed, car):
        rule = lane_at(member, plan.link).rule if plan.link >= 0 else -1
        if rule == GO or rule >= GATE_STRAIGHT:
            speed = min(
                speed, slowing_speed(room_m, track_at(member, plan.link).speed * car.speed_factor, car)
            )
        else:
            speed = min(speed, safe_speed(room_m, car, ONE))
    car.speed = speed
    car.pace = speed
    car.tail_m = car.position - car.length_m + braking_distance(speed, car)
    handle, shift_m = follower_on(member, car, k, ahead)
    follower = vehicle_at(member, handle)
    if handle != NOBODY and shortfall(follower, follower.speed, car, -shift_m) > ZERO:
        return False
    put_on(member, car, k, ahead)
    return True
