"""Vehicles that have stood for long: what holds them, and teleporting them where the user's configuration asks."""

from typing import Any

import numpy as np

from dynalane.compiled import entry, kernel, routine
from dynalane.envs.engines.fast.driving.entering import FREE_PLACE, find_place
from dynalane.envs.engines.fast.driving.gaps import follower_on, gap_between, leader_on
from dynalane.envs.engines.fast.driving.lane_changes import lane_offset
from dynalane.envs.engines.fast.driving.records import (
    ARRIVAL,
    DEAD_END,
    GO,
    HALT,
    NOBODY,
    lane_at,
    plan_at,
    track_at,
    vehicle_at,
)
from dynalane.envs.engines.fast.driving.right_of_way import has_room_beyond
from dynalane.envs.engines.fast.driving.tracks import arrive, handle_of, next_track, take_off, vehicle_ahead

HOLDERS = np.dtype(
    [("vehicle", "i4"), ("wait_s", "i4"), ("track", "i4"), ("awaits_turn", "?"), ("behind", "i4", 2)]
)
_CLOSE_M = np.float32(
    3
)  # a leader this near, beyond the gap that the driver keeps, is what holds the vehicle
_AT_END_M = np.float32(15)  # a vehicle this near its track's end may be waiting to enter the junction
_SIGHT_M = np.float32(100)  # a full road is looked for this far beyond a junction


@entry
def list_holders(members: Any, n: int, at_least_s: int, out: Any) -> int:
    """Fill ``HOLDERS`` rows for the vehicles that have stood for ``at_least_s``, and return how many."""
    member = members[n]
    count = 0
    for slot in range(member.slots):
        car = vehicle_at(member, handle_of(slot))
        if car.wait_s >= max(at_least_s, 1):
            row = out[count]
            row.vehicle = car.handle
            row.wait_s = car.wait_s
            row.track = car.track
            _examine(member, car, row)
            for place in range(2):  # a vehicle at a bus stop will move on
                row.behind[place] *= vehicle_at(member, row.behind[place]).driving
            count += 1
    return count


@kernel
def _examine(member: Any, car: Any, row: Any) -> None:
    leader, shift_m = leader_on(member, car, car.track, car.plan, car.ahead)
    if gap_between(car, vehicle_at(member, leader), shift_m) < _CLOSE_M:
        row.behind[0] = leader
        return
    track = track_at(member, car.track)
    k = next_track(member, track, car.plan)
    row.behind[0] = car.blocker
    row.awaits_turn = car.yields_at >= 0 or car.blocker == NOBODY  # it may stop short for a signal further on
    if k >= 0 and track.next < 0 and track.length_m - car.position < _AT_END_M:
        row.awaits_turn |= lane_at(member, k).rule != GO
        if not has_room_beyond(member, car, k, car.plan, _SIGHT_M):
            row.behind[1] = car.blocker
    offset = lane_offset(member, plan_at(member, car.plan))[0]
    if track.next < 0 and offset and (k == DEAD_END or car.advised_speed < car.accel):
        beside = car.track + (1 if offset > 0 else -1)
        ahead = vehicle_ahead(member, beside, car.position, NOBODY)
        row.behind[0] = ahead
        row.behind[1] = follower_on(member, car, beside, ahead)[0]
        row.awaits_turn = False


@routine
def teleport_stuck(member: Any) -> None:
    """As SUMO does, move a track's first vehicle not at a stop to the next road with room, if it stands too long."""
    for slot in range(member.slots):
        car = vehicle_at(member, handle_of(slot))
        if car.wait_s > member.teleport_s and not vehicle_at(member, car.ahead).driving:
            member.teleports += 1
            take_off(member, car)
            car.wait_s = 0
            car.start_m += _SIGHT_M  # so that its back is no longer on the track before
            if not _place_further_on(member, car):
                arrive(member, car)


@kernel
def _place_further_on(member: Any, car: Any) -> bool:
    while True:
        if plan_at(member, car.plan).link == DEAD_END:
            car.plan += plan_at(member, car.plan).offset
        plan = plan_at(member, car.plan)
        if plan.link == ARRIVAL:
            return False
        car.plan += plan.next
        if plan.link == HALT:
            car.halt += 1
            continue
        k = track_at(member, plan.link).target
        if not track_at(member, k).dynamic and find_place(member, car, k, FREE_PLACE, car.limit, True):
            return True
