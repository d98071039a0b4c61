"""Junctions: waiting for a gap in traffic with priority, heeding those already inside, and keeping them clear."""

from typing import Any

import numpy as np

from dynalane.compiled import kernel, routine
from dynalane.envs.control.state import HALTING_MS
from dynalane.envs.engines.fast.driving.krauss import (
    HALF,
    ONE,
    TWO,
    ZERO,
    braking_distance,
    following_speed,
    place_behind,
    safe_speed,
)
from dynalane.envs.engines.fast.driving.records import (
    ALL_WAY_STOP,
    ARRIVAL,
    FAR_M,
    NOBODY,
    RED,
    YELLOW,
    feeder_at,
    foe_at,
    kind_at,
    lane_at,
    plan_at,
    track_at,
    vehicle_at,
)
from dynalane.envs.engines.fast.driving.tracks import next_track

YIELD_GAP_M = np.float32(0.1)
"""Vehicles that give way stop this far before the junction."""
_CREEPING_MS = np.float32(0.001)
_BRAKING_FOE_DELAY_S = np.float32(30)  # how much later an impatient driver expects a foe who could stop
_ROOM_LENGTHS = np.float32(5)  # a driver looks for room at least this many vehicle lengths past a junction
_LONGEST_RING = 8  # of drivers who each wait for the next


@kernel
def stop_before(member: Any, car: Any, line_m: Any, short_m: Any) -> None:
    """Have ``car`` stop ``short_m`` before a line, or nearer to it if braking takes that long."""
    soonest_m = min(car.position + braking_distance(car.speed, car), line_m)
    car.stopping_s = member.now_s
    car.stop_m = max(line_m - short_m, soonest_m)
    car.safe_speed = min(car.safe_speed, safe_speed(car.stop_m - car.position, car, ONE))


@kernel
def can_stop_before(car: Any, line_m: Any) -> Any:
    """Whether usual braking is enough."""
    return car.position + braking_distance(car.speed, car) <= line_m


@routine
def heads_for(member: Any, car: Any, goal: int, within_m: Any) -> bool:
    """Whether the way of ``car`` leads to track ``goal`` within a distance of its own track's start, past no red."""
    track = track_at(member, car.track)
    plan = car.plan
    while within_m > -HALF:
        k = next_track(member, track, plan)
        if k < 0 or lane_at(member, k).rule == RED:
            return False
        if k == goal:
            return True
        within_m -= track.length_m
        track = track_at(member, k)
        if track.next < 0:
            plan += plan_at(member, plan).next
    return False


@routine
def zip_in(member: Any, car: Any, via: Any, start_m: Any) -> None:
    """At a zipper merge, follow those on the other lanes who are nearer to it."""
    for row in range(via.first_foe, via.first_foe + via.priority_foes):
        k = foe_at(member, row).track
        feeder = feeder_at(member, track_at(member, k).first_feeder)
        shift_m = start_m - feeder.distance_m
        handle = lane_at(member, feeder.track).first
        while handle != NOBODY and vehicle_at(member, handle).position + shift_m > car.position:
            other = vehicle_at(member, handle)
            handle = other.behind
            if plan_at(member, other.plan).link == k:
                car.obstacle_m = min(
                    car.obstacle_m, max(place_behind(car, other) + shift_m, start_m - car.gap_m)
                )


@routine
def wait_for_gap(member: Any, car: Any) -> None:
    """Stop ``car`` before the via that it yields at, if it would hinder someone with priority."""
    k = car.yields_at
    line_m = _distance_to(member, car, k)
    speed = following_speed(car)
    # With someone ahead of it inside the junction, a driver does not count on gaining speed there.
    led = lane_at(member, k).last != NOBODY or car.blocker != NOBODY
    passage = _passage(car, speed, line_m - car.position, track_at(member, k), speed if led else FAR_M)
    blocker = _first_hindered(member, car, k, passage)
    if blocker != NOBODY:
        car.blocker = blocker
        stop_before(member, car, line_m, YIELD_GAP_M)


@kernel
def _distance_to(member: Any, car: Any, goal: int) -> Any:
    """From the start of its track to that of one on its way."""
    track = track_at(member, car.track)
    plan = car.plan
    distance_m = track.length_m
    while next_track(member, track, plan) != goal:
        track = track_at(member, next_track(member, track, plan))
        distance_m += track.length_m
        if track.next < 0:
            plan += plan_at(member, plan).next
    return distance_m


@kernel
def _passage(car: Any, speed: Any, distance_m: Any, via: Any, most_leaving: Any) -> tuple[Any, Any, Any, Any]:
    """When and how fast ``car`` would at the soonest enter a via, and when and how fast it would have left it."""
    entering = max(min(car.limit, np.sqrt(speed * speed + TWO * car.accel * distance_m)), speed, HALTING_MS)
    gaining_s = (entering - speed) / car.accel
    enters_s = gaining_s + max(distance_m - HALF * gaining_s * (speed + entering), ZERO) / entering
    leaving = min(via.speed * car.speed_factor, np.sqrt(entering * entering + TWO * car.accel * via.length_m))
    leaving = min(leaving, most_leaving)
    leaves_s = enters_s + TWO * (via.length_m + car.length_m) / (entering + leaving)
    return enters_s, entering, leaves_s, leaving


@kernel
def _first_hindered(member: Any, car: Any, k: int, passage: Any) -> int:
    """A vehicle with priority over via ``k`` that ``car`` must let pass."""
    via = track_at(member, k)
    for foe_row in range(via.first_foe, via.first_foe + via.priority_foes):
        foe_k = foe_at(member, foe_row).track
        foe_via = track_at(member, foe_k)
        if lane_at(member, foe_k).rule == RED:
            continue
        # One who has waited to merge minds traffic at any distance; see _hinders.
        horizon_s = passage[2] + kind_at(member, car.kind).time_gap_s
        if foe_via.target == via.target and _impatience(member, car) > ZERO:
            horizon_s = FAR_M
        for row in range(foe_via.first_feeder, foe_via.first_feeder + foe_via.feeders):
            feeder = feeder_at(member, row)
            handle = lane_at(member, feeder.track).first
            while handle != NOBODY:
                foe = vehicle_at(member, handle)
                handle = foe.behind
                away_m = feeder.distance_m - foe.position
                if away_m > max(foe.limit, foe.speed) * horizon_s:
                    break
                comes = foe.handle != car.handle and _comes(member, foe, foe_k, feeder.distance_m)
                if comes and _hinders(member, car, k, passage, foe, foe_via, away_m):
                    return int(foe.handle)
    return NOBODY


@kernel
def _impatience(member: Any, car: Any) -> Any:
    """The share of a foe's usual braking that the driver is ready to force on it."""
    return min(kind_at(member, car.kind).impatience + np.float32(car.wait_s) * member.impatience_per_s, ONE)


@kernel
def _comes(member: Any, foe: Any, k: int, line_m: Any) -> bool:
    """Whether ``foe`` means to enter via ``k``: it is bound there, and only traffic with priority stops it."""
    if foe.stopping_s == member.now_s and foe.stop_m <= line_m and foe.yields_at != k:
        return False
    if lane_at(member, k).rule == YELLOW and can_stop_before(foe, line_m):
        return False
    return bool(foe.obstacle_m - foe.position > 2 * _CREEPING_MS and heads_for(member, foe, k, line_m))


@kernel
def _hinders(member: Any, car: Any, k: int, passage: Any, foe: Any, foe_via: Any, away_m: Any) -> bool:
    """Whether their times in the junction are too close, or the second would have to brake for the first after it."""
    enters_s, entering, leaves_s, leaving = passage
    foe_enters_s, _, foe_leaves_s, foe_leaving = _passage(foe, following_speed(foe), away_m, foe_via, FAR_M)
    if lane_at(member, k).rule == ALL_WAY_STOP:
        return bool(foe.wait_s > car.wait_s or (foe.wait_s == car.wait_s and foe.handle < car.handle))
    kind = kind_at(member, car.kind)
    merges = foe_via.target == track_at(member, k).target
    if foe_leaves_s < enters_s:
        too_fast = entering * entering * car.inverse_decel >= foe_leaving * foe_leaving * foe.inverse_decel
        return bool(merges and (enters_s - foe_leaves_s < kind.time_gap_s or too_fast))
    braked = foe.speed * foe.speed - TWO * foe.decel * away_m  # the square of its speed at the line
    impatience = _impatience(member, car)
    if impatience > ZERO and np.floor(enters_s) < np.floor(foe_enters_s):
        # A driver who has waited expects only this much braking. In SUMO, that is at first less than one who has not.
        pace = away_m / (foe_enters_s + ONE)
        braked = pace * pace - TWO * impatience * foe.decel * (away_m - pace * np.ceil(enters_s))
        foe_enters_s += impatience * _BRAKING_FOE_DELAY_S if braked <= ZERO else ZERO
    if foe_enters_s <= leaves_s + kind.time_gap_s:
        return True
    return bool(merges and braked * foe.inverse_decel >= leaving * leaving * car.inverse_decel)


@routine
def is_in_ring(member: Any, k: int) -> bool:
    """Whether the traffic that via ``k`` gives way to must in turn, at some remove, give way to it."""
    via = track_at(member, k)
    for _ in range(_LONGEST_RING):
        nearest = -1
        nearest_m = FAR_M
        for row in range(via.first_foe, via.first_foe + via.priority_foes):
            foe_k = foe_at(member, row).track
            if foe_k == k:
                return True
            feeder = feeder_at(member, track_at(member, foe_k).first_feeder)
            foe = vehicle_at(member, lane_at(member, feeder.track).first)
            away_m = feeder.distance_m - foe.position
            if (
                foe.handle != NOBODY
                and away_m < nearest_m
                and heads_for(member, foe, foe_k, feeder.distance_m)
            ):
                nearest = foe_k
                nearest_m = away_m
        if nearest < 0:
            return False
        via = track_at(member, nearest)
    return False


@routine
def has_room_beyond(member: Any, car: Any, k: int, plan: int, sight_m: Any) -> bool:
    """Whether ``car``, and those ahead of it on its track, fit behind whatever stands past via ``k``.

    If not, its ``blocker`` is the vehicle that stands there.

    Args:
        plan: Its plan on the lane before the via.
        sight_m: How far past the via's start it looks.
    """
    room_m = -car.length_m - car.gap_m
    handle = car.ahead
    while handle != NOBODY:
        other = vehicle_at(member, handle)
        room_m -= other.length_m + other.gap_m
        handle = other.ahead
    road_m = ZERO
    inside_m = ZERO
    while True:
        track = track_at(member, k)
        lane = lane_at(member, k)
        if track.next >= 0:
            inside_m += track.length_m
            room_m -= lane.load_m
            room_m += ZERO if track_at(member, track.entry).keeps_clear else track.length_m
            if road_m > ZERO and track.waits_inside and _is_held(member, car, lane.first):
                return bool(room_m >= ZERO)
            k = track.next
            continue
        road_m += track.length_m
        is_last = road_m > max(_ROOM_LENGTHS * car.length_m, car.length_m + inside_m, sight_m - inside_m)
        handle = lane.last
        while handle != NOBODY:
            other = vehicle_at(member, handle)
            handle = other.ahead
            fits = room_m + other.position - other.length_m >= ZERO
            if other.speed < HALTING_MS or (fits and is_last):
                car.blocker = other.handle
                return bool(fits)
            room_m -= other.length_m + other.gap_m
        room_m += track.length_m
        plan += plan_at(member, plan).next
        k = plan_at(member, plan).link
        if (room_m >= ZERO and is_last) or k == ARRIVAL:
            return True
        stops = k >= 0 and YELLOW <= lane_at(member, k).rule <= RED
        if stops or _is_held(member, car, lane.last):
            return bool(room_m >= ZERO)
        if is_last or k < 0:
            return True


@kernel
def _is_held(member: Any, car: Any, handle: int) -> bool:
    """Whether another vehicle must stop at a line. If so, it is what ``car`` waits for."""
    held = handle != NOBODY and vehicle_at(member, handle).stopping_s >= member.now_s - 1
    car.blocker = handle if held else car.blocker
    return bool(held)
