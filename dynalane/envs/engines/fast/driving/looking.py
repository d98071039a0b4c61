"""Looking along a vehicle's way past the end of its track, for leaders, signals, junctions and lower limits."""

from typing import Any

import numpy as np

from dynalane.compiled import kernel, routine
from dynalane.envs.control.state import HALTING_MS
from dynalane.envs.engines.fast.driving.conflicts import heed_conflicts
from dynalane.envs.engines.fast.driving.krauss import (
    LINE_GAP_M,
    ONE,
    ZERO,
    last_chance,
    place_behind,
    slowing_speed,
)
from dynalane.envs.engines.fast.driving.records import (
    ALL_WAY_STOP,
    DEAD_END,
    EQUAL,
    FAR_M,
    GATE_STRAIGHT,
    GO,
    HALT,
    INNER,
    NEVER,
    NOBODY,
    RED,
    STOP_SIGN,
    YELLOW,
    ZIPPER,
    bus_stop_at,
    departure_at,
    junction_at,
    lane_at,
    plan_at,
    track_at,
    vehicle_at,
)
from dynalane.envs.engines.fast.driving.right_of_way import (
    YIELD_GAP_M,
    can_stop_before,
    has_room_beyond,
    is_in_ring,
    stop_before,
    zip_in,
)
from dynalane.envs.engines.fast.driving.tracks import overhang, settle

_WAVES_ON = 0.25  # the chance in each second for one who goes straight
_STOP_SIGN_RANGE_M = np.float32(1.5)  # standing within this distance of the line is stopping at it


@kernel
def look(member: Any, car: Any) -> None:
    """Lower the bounds of ``car`` for all that it must heed. Places are measured from the start of its track."""
    track = track_at(member, car.track)
    plan = car.plan
    car.yields_at = -1
    car.blocker = NOBODY
    member.collisions += (vehicle_at(member, car.ahead).tail_m < car.position) & (car.speed > ZERO)
    if track.next >= 0:
        k = track.next
        _heed_junction(member, car, track, ZERO)
    else:
        k = plan_at(member, plan).link
        if k == HALT:
            k = _serve_bus_stop(member, car)
            plan = car.plan
    lane = lane_at(member, car.track)
    start_m = ZERO
    while k >= 0:
        start_m += track.length_m
        if min(car.sight_m, car.obstacle_m) + member.longest_m < start_m:
            return
        if track.next < 0:
            _follow_leaver(member, car, lane, start_m)
        track = track_at(member, k)
        lane = lane_at(member, k)
        if track.next >= 0:
            if (lane.rule != GO or track.keeps_clear) and not _may_enter(member, car, k, plan, start_m):
                return
            _heed_junction(member, car, track, start_m)
            k = track.next
        else:
            plan += plan_at(member, plan).next
            k = plan_at(member, plan).link
        limit = track.speed * car.speed_factor
        if limit < car.limit:
            slowing = slowing_speed(start_m - car.position, limit, car)
            car.safe_speed = min(car.safe_speed, max(slowing, car.speed - car.decel))
        car.obstacle_m = min(car.obstacle_m, start_m + place_behind(car, vehicle_at(member, lane.last)))
    if track.vias:
        _follow_leaver(member, car, lane, start_m + track.length_m)
    if k == DEAD_END or k == HALT:  # noqa: SIM109 (Numba cannot search a tuple of mixed types)
        stop_before(member, car, start_m + plan_at(member, plan).end_m, ZERO)


@kernel
def _heed_junction(member: Any, car: Any, via: Any, start_m: Any) -> None:
    occupied = junction_at(member, via.junction).occupied & via.foes
    if occupied:
        heed_conflicts(member, car, via, start_m, occupied)


@kernel
def _follow_leaver(member: Any, car: Any, lane: Any, end_m: Any) -> None:
    """Keep behind the vehicle that last left a track, whichever way it went, until its back has left too."""
    leaver = vehicle_at(member, lane.leaver)
    overhangs, shift_m = overhang(member, lane)
    place_m = end_m + shift_m + place_behind(car, leaver)
    car.obstacle_m = min(car.obstacle_m, place_m if overhangs & (lane.leaver != car.handle) else FAR_M)


@kernel
def _may_enter(member: Any, car: Any, k: int, plan: int, line_m: Any) -> bool:
    """Whether ``car`` drives on into via ``k``. If not, it is told where to stop."""
    via = track_at(member, k)
    rule = lane_at(member, k).rule
    if rule >= GATE_STRAIGHT:
        if rule == plan_at(member, plan).gate:
            return True
        stop_before(member, car, line_m, YIELD_GAP_M)
        return False
    can_stop = can_stop_before(car, line_m)
    if rule == RED or (rule == YELLOW and can_stop):
        stop_before(member, car, line_m, LINE_GAP_M)
        # With the usual reaction time, or at a standstill, a stop line is an obstacle like any other.
        settled = car.reaction_s == ONE or car.wait_s > 0
        if rule == RED and line_m == car.end_m and via.entry == k and settled and car.obstacle_m > line_m:
            car.red_m = car.stop_m
            car.watch_m = 4 * FAR_M
        return False
    if via.keeps_clear and can_stop:
        blocker = car.blocker
        if not has_room_beyond(member, car, k, plan, car.sight_m - line_m):
            stop_before(member, car, line_m, LINE_GAP_M if rule == GO else YIELD_GAP_M)
            return False
        car.blocker = blocker
    return not GO < rule < YELLOW or _give_way(member, car, k, line_m, can_stop)


@routine
def _give_way(member: Any, car: Any, k: int, line_m: Any, can_stop: bool) -> bool:
    """Approach a via without priority. Near enough to see, ``car`` is listed to wait for a gap."""
    via = track_at(member, k)
    rule = lane_at(member, k).rule
    distance_m = line_m - car.position
    if rule == ZIPPER:
        zip_in(member, car, via, line_m)
        return True
    must_stop = STOP_SIGN <= rule <= ALL_WAY_STOP and (car.wait_s == 0 or distance_m > _STOP_SIGN_RANGE_M)
    if via.waits_inside and not must_stop:
        return True
    entered_by = lane_at(member, via.entry).rule
    if rule == INNER and (entered_by == GO or entered_by == YELLOW):  # noqa: SIM109
        return True
    # Where all would wait for each other, a driver now and then waves the next one on.
    waves_on = (
        rule == EQUAL
        and car.wait_s > 0
        and last_chance(car) < (_WAVES_ON if via.is_straight else 1 - _WAVES_ON)
    )
    if waves_on and is_in_ring(member, k):
        stop_before(member, car, line_m, YIELD_GAP_M)
        return False
    listed = car.yields_at >= 0
    if not listed:
        car.yields_at = k
    if listed or must_stop or (distance_m > via.visibility_m and can_stop):
        stop_before(member, car, line_m, YIELD_GAP_M)
        return False
    car.next_yielding = member.first_yielding
    member.first_yielding = car.handle
    return True


@routine
def _serve_bus_stop(member: Any, car: Any) -> Any:
    """Start or end the stay of ``car`` at the stop on its track. Returns its plan's link."""
    stop = bus_stop_at(member, car.halt)
    if car.driving and car.speed < HALTING_MS and car.position >= stop.from_m:
        car.driving = 0
        car.movement = member.movement_count  # it is no part of a queue
        car.think_s = NEVER
        car.eager_s = NEVER
        until_s = departure_at(member, car.departure).due_s + stop.until_s
        car.leaves_s = np.ceil(max(member.now_s - 1 + stop.duration_s, until_s))
    if car.driving:
        return HALT
    if member.now_s < car.leaves_s:
        car.safe_speed = ZERO
        return HALT
    car.driving = 1
    car.halt += 1
    car.plan += plan_at(member, car.plan).next
    settle(member, car)
    return plan_at(member, car.plan).link
