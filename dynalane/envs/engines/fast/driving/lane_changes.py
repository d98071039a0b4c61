"""Lane changes, for the motives of SUMO's model (Erdmann, 2015) and with its thresholds.

In order of rank: to follow the route, to make room for someone who must, to gain speed, and to keep right.
A ``side`` is +1 for left and -1 for right, as SUMO numbers lanes; on a left-hand map the two are mirrored.
"""

from typing import Any

import numpy as np

from dynalane.compiled import kernel, routine
from dynalane.envs.control.state import HALTING_MS
from dynalane.envs.engines.fast.driving.gaps import (
    follower_on,
    gap_between,
    leader_on,
    shortfall,
    speed_behind,
)
from dynalane.envs.engines.fast.driving.krauss import (
    HALF,
    ONE,
    TWO,
    ZERO,
    braking_distance,
    safe_speed,
    stopping_distance,
    wanted_speed,
)
from dynalane.envs.engines.fast.driving.records import (
    ARRIVAL,
    FAR_M,
    HALT,
    LEFT_SIDE,
    NEVER,
    NOBODY,
    PLANNED_EDGES,
    RED,
    RIGHT_SIDE,
    kind_at,
    lane_at,
    plan_at,
    track_at,
    vehicle_at,
)
from dynalane.envs.engines.fast.driving.tracks import put_on, take_off, vehicle_ahead

_PLANNING_S = np.float32(10)  # for each change to the right that the route needs; twice that to the left
_GAIN_TO_LEFT = np.float32(0.2)  # shares of speed, added up over seconds, that are worth a change
_GAIN_TO_RIGHT = np.float32(2.0)
_GAIN_SCALE_MS = np.float32(10)  # a gain is a share of the speed, or of this if that is more
_SLOWER_MS = np.float32(5 / 3.6)  # a right lane that is this much slower is not considered
_WORTHWHILE_S = np.float32(20)  # a lane that is taken for speed must last this long
_KEEP_RIGHT_S = np.float32(5)  # a driver moves over when the right lane has been as good for this long
_FREE_AHEAD_S = np.float32(7 / 13.89)  # as good: free for this long, times the limit and the driver's speed
_FALL_BEHIND_MS2 = np.float32(7 / 3.6)
_OVERTAKING_MS = np.float32(10 / 3.6)
_MORE_CHANGES_M = np.float32(20)  # kept in hand for a further change to the right; twice that to the left
_PAUSE_S = 4  # between two thoughts, when nothing is pressing


@kernel
def lane_offset(member: Any, plan: Any) -> tuple[int, Any]:
    """The changes that lead to the best lane, and how far this one can be followed, given its gate."""
    if plan.gate and lane_at(member, plan.link).rule != plan.gate:
        return int(plan.escape), plan.end_m
    return int(plan.offset), plan.reach_m


@kernel
def consider_lane(member: Any, car: Any) -> None:
    """Change lane if ``car`` wants to and can, and set when it will think about it again."""
    plan = plan_at(member, car.plan)
    kind = kind_at(member, car.kind)
    offset, reach_m = lane_offset(member, plan)
    seconds = np.float32(min(member.now_s - car.thought_s, _PAUSE_S))
    car.thought_s = member.now_s
    car.think_s = NEVER
    car.eager_s = member.now_s + (_PAUSE_S if car.speed < HALTING_MS else 2)
    if offset:
        side = 1 if offset > 0 else -1
        usable_m = reach_m - car.position - _queue_ahead(member, car, offset)
        spare_m = usable_m - abs(offset) * _planning_distance(car, kind, side)
        if spare_m < ZERO and kind.strategic >= ZERO:
            _change_for_route(member, car, side, abs(offset), reach_m - car.position)
            return
        car.think_s = member.now_s + max(1, min(int(spare_m / car.limit), _PAUSE_S))
    here = -ONE
    hopeful = False
    own_queue_m = min(lane_at(member, car.track).load_m, plan.end_m - car.position) if car.ahead else ZERO
    for side, bit in ((-1, RIGHT_SIDE), (1, LEFT_SIDE)):
        if not plan.sides & bit:
            continue
        beside_offset, beside_m = lane_offset(member, plan_at(member, car.plan + side))
        towards_best = offset * side > 0 or (offset == 0 and beside_offset == 0)
        needed_m = ZERO if towards_best else np.float32(abs(offset) + 2) * _planning_distance(car, kind, side)
        passes_bus = car.ahead != NOBODY and not vehicle_at(member, car.ahead).driving
        if passes_bus and _pass_bus(member, car, side, beside_m):
            return
        if not towards_best and beside_m - car.position - own_queue_m < needed_m:
            continue
        keeps_right = side < 0 and kind.keep_right > ZERO
        if beside_m <= _WORTHWHILE_S * car.speed and not (offset or keeps_right or _was_asked(member, car)):
            continue
        hopeful = True
        if here < ZERO:
            leader, shift_m = leader_on(member, car, car.track, car.plan, car.ahead)
            here = min(car.limit, speed_behind(car, vehicle_at(member, leader), shift_m))
        if _weigh_side(member, car, side, offset * side > 0, here, beside_m, seconds, needed_m):
            return
    if not hopeful:
        car.eager_s = member.now_s + 2 * _PAUSE_S


@kernel
def _was_asked(member: Any, car: Any) -> Any:
    return car.asked_s >= member.now_s - 1


@kernel
def _planning_distance(car: Any, kind: Any, side: int) -> Any:
    """How far before the end of its lane a driver wants to have made one change."""
    ahead_s = _PLANNING_S * kind.strategic * (TWO if side > 0 else ONE)
    return car.pace * ahead_s + TWO * (car.length_m + car.gap_m)


@routine
def _queue_ahead(member: Any, car: Any, offset: int) -> Any:
    """The metres that the vehicles ahead take up, on a lane beside that of ``car`` and those that it leads to."""
    number = car.plan + offset
    plan = plan_at(member, number)
    taken_m = min(lane_at(member, car.track + offset).load_m, plan.end_m - car.position)
    for _ in range(PLANNED_EDGES):
        if plan.link < 0:
            break
        taken_m += lane_at(member, track_at(member, plan.link).target).load_m
        number += plan.next
        plan = plan_at(member, number)
    return taken_m


@kernel
def _weigh_side(
    member: Any, car: Any, side: int, for_route: bool, here: Any, reach_m: Any, seconds: Any, needed_m: Any
) -> bool:
    """Weigh a change that is not pressing, and return whether it was made.

    Args:
        for_route: Whether it leads towards the lane that the route needs later.
        here: The speed that the present lane allows.
        reach_m: How far the other lane can be followed.
        seconds: Since the driver last weighed it.
        needed_m: How much of the other lane must be free of queues, to get back in time.
    """
    kind = kind_at(member, car.kind)
    k = car.track + side
    ahead = vehicle_ahead(member, k, car.position, car.beside)
    car.beside = ahead
    handle, shift_m = leader_on(member, car, k, car.plan + side, ahead)
    leader = vehicle_at(member, handle)
    limit = min(track_at(member, k).speed * car.speed_factor, car.top_speed)
    there = min(limit, speed_behind(car, leader, shift_m))
    gain = (there - here) / max(there, _GAIN_SCALE_MS)
    wants = False
    if side > 0 and gain > ZERO:
        car.gain += gain * (seconds if car.speed < HALTING_MS else ONE)
        wants = car.gain * kind.speed_gain > _GAIN_TO_LEFT
    elif side < 0 and there > here - _SLOWER_MS:
        car.gain -= gain * (seconds if car.speed < HALTING_MS else ONE)
        wants = -car.gain * kind.speed_gain > _GAIN_TO_RIGHT
    elif car.gain * side > ZERO:
        car.gain *= HALF
    wants = wants and reach_m > _WORTHWHILE_S * car.speed
    wants |= for_route and gain >= ZERO and car.gain * side > ZERO
    wants |= _was_asked(member, car) and kind.cooperative > ZERO and limit >= car.limit
    if side < 0 and kind.keep_right > ZERO:
        car.think_s = min(car.think_s, member.now_s + _PAUSE_S)
        if there > here - _SLOWER_MS:
            car.free_right_s += seconds * _free_share(car, limit, reach_m, leader, shift_m)
            wants |= car.free_right_s * kind.keep_right > _KEEP_RIGHT_S
    if gain > ZERO and car.speed >= HALTING_MS:
        car.eager_s = member.now_s + 1
    if not wants or shortfall(car, car.speed, leader, shift_m) > ZERO or _would_overrun(member, car, side):
        return False
    if needed_m > ZERO:
        queue_m = max(_queue_ahead(member, car, 0), _queue_ahead(member, car, side))
        if reach_m - car.position - queue_m < needed_m:
            car.gain = ZERO
            car.free_right_s = ZERO
            return False
    handle, shift_m = follower_on(member, car, k, ahead)
    follower = vehicle_at(member, handle)
    if handle != NOBODY and shortfall(follower, follower.speed, car, -shift_m) > ZERO:
        return False
    _change(member, car, side, ahead)
    return True


@kernel
def _free_share(car: Any, limit: Any, reach_m: Any, leader: Any, shift_m: Any) -> Any:
    """For what share of the time that a driver asks for the right lane allows full speed."""
    asked_s = _FREE_AHEAD_S * limit / car.speed_factor * max(car.speed, ONE)
    free_s = max(reach_m - stopping_distance(limit, car), ZERO) / limit
    if leader.position < FAR_M and leader.speed < limit:
        free_s = min(free_s, max(-shortfall(car, limit, leader, shift_m), ZERO) / (limit - leader.speed))
    return min(free_s / asked_s, ONE)


@kernel
def _would_overrun(member: Any, car: Any, side: int) -> bool:
    """Whether the next lane ends, or has a red light, too near to brake for."""
    plan = plan_at(member, car.plan + side)
    if car.position + braking_distance(car.speed, car) <= plan.end_m:
        return False
    return bool(lane_at(member, plan.link).rule == RED if plan.link >= 0 else plan.link != ARRIVAL)


@routine
def _change(member: Any, car: Any, side: int, ahead: int) -> None:
    take_off(member, car)
    car.plan += side
    car.gain = ZERO
    car.free_right_s = ZERO
    put_on(member, car, car.track + side, ahead)


@routine
def _pass_bus(member: Any, car: Any, side: int, reach_m: Any) -> bool:
    """Go round a vehicle at a bus stop, if there is room to get back after it. Returns whether ``car`` tries."""
    bus = vehicle_at(member, car.ahead)
    kind = kind_at(member, car.kind)
    distance_m = gap_between(car, bus, ZERO)
    near = distance_m < _planning_distance(car, kind, side)
    fits = reach_m > bus.position + TWO * (car.length_m + car.gap_m)
    if not (near and fits) or plan_at(member, car.plan).link == HALT:
        return False
    _change_for_route(member, car, side, 1, distance_m)
    return True


@routine
def _change_for_route(member: Any, car: Any, side: int, changes: int, left_m: Any) -> None:
    """Make a change that is pressing or, if there is no gap, adapt speeds so that one opens."""
    car.think_s = member.now_s + 1
    k = car.track + side
    ahead = vehicle_ahead(member, k, car.position, car.beside)
    car.beside = ahead
    handle, leader_shift_m = leader_on(member, car, k, car.plan + side, ahead)
    leader = vehicle_at(member, handle)
    handle, follower_shift_m = follower_on(member, car, k, ahead)
    follower = vehicle_at(member, handle)
    leader_blocks = shortfall(car, car.speed, leader, leader_shift_m) > ZERO
    follower_blocks = handle != NOBODY and shortfall(follower, follower.speed, car, -follower_shift_m) > ZERO
    if not (leader_blocks or follower_blocks or _would_overrun(member, car, side)):
        _change(member, car, side, ahead)
        return
    if car.wait_s > 0 and (_swap(member, car, leader, side) or _swap(member, car, follower, side)):
        return
    reserved_m = ZERO if changes == 1 else _MORE_CHANGES_M * (TWO if side > 0 else ONE)
    if leader.track == k and _must_change(member, leader, -side):
        reserved_m = max(reserved_m, leader.length_m + leader.gap_m)
    planned = min(car.speed, safe_speed(left_m - reserved_m, car, ONE))
    if ZERO < reserved_m < left_m - ONE:
        _advise(car, safe_speed(left_m - ONE - reserved_m, car, ONE))
    left_s = max(left_m / (max(car.pace, HALTING_MS) * np.float32(2 * changes)), ONE)
    if leader_blocks and _overtakes(car, leader, leader_shift_m, left_m - reserved_m, left_s):
        return
    target = ZERO
    if gap_between(car, leader, leader_shift_m) >= ZERO:
        target = speed_behind(car, leader, leader_shift_m)
    if leader_blocks and target < car.speed:
        target = max(car.speed - max((car.speed - target) / left_s, _FALL_BEHIND_MS2), ZERO)
    _advise(car, target)
    planned = min(planned, target)
    if handle != NOBODY:
        _ask_for_room(member, car, planned, follower, -follower_shift_m, follower_blocks, left_s)


@kernel
def _advise(car: Any, speed: Any) -> None:
    car.advised_speed = min(car.advised_speed, speed)


@kernel
def _must_change(member: Any, car: Any, side: int) -> bool:
    return bool(car.driving and lane_offset(member, plan_at(member, car.plan))[0] * side > 0)


@kernel
def _overtakes(car: Any, leader: Any, shift_m: Any, left_m: Any, left_s: Any) -> bool:
    """Whether ``car`` can get ahead of the leader in the next lane in time, rather than fall in behind."""
    distance_m = shortfall(leader, leader.speed, car, -shift_m)
    in_time = distance_m <= (car.speed - leader.speed) * left_s
    return bool(not leader.driving or (in_time and distance_m <= left_m - braking_distance(car.speed, car)))


@kernel
def _ask_for_room(
    member: Any, car: Any, planned: Any, follower: Any, shift_m: Any, blocks: bool, left_s: Any
) -> None:
    """Have the follower in the next lane keep back, if gentle braking will do; otherwise let it pass first."""
    if (
        plan_at(member, follower.plan).sides
        and track_at(member, follower.track).next < 0
        and follower.driving
    ):
        follower.asked_s = member.now_s
        follower.think_s = min(follower.think_s, member.now_s + 1)
    gentle = max(follower.speed - HALF * follower.decel, ZERO)
    gap_m = gap_between(follower, car, shift_m)
    braked_gap_m = gap_m + planned - gentle
    lead_m = braking_distance(planned, follower)
    secure_m = max(stopping_distance(gentle, follower) - lead_m, ZERO)
    lacking_m = max(stopping_distance(follower.speed, follower) - lead_m, ZERO) - gap_m
    if blocks and planned > follower.speed and lacking_m < (planned - follower.speed) * left_s:
        asked = follower.speed
    elif not blocks or (braked_gap_m > ZERO and braked_gap_m >= secure_m):
        first = max(gentle, safe_speed(gap_m + planned + lead_m, follower, follower.reaction_s))
        asked = max(gentle, safe_speed(gap_m + planned - first + lead_m, follower, follower.reaction_s))
    elif (planned - gentle) * left_s > secure_m - braked_gap_m and planned > gentle:
        asked = gentle
    else:
        asked = max(follower.speed, car.speed + _OVERTAKING_MS)
        passing_m = shortfall(car, car.speed, follower, -shift_m)
        _advise(car, max(asked - passing_m / left_s, ZERO))
    willing = kind_at(member, follower.kind).cooperative
    _advise(follower, asked + (ONE - willing) * max(wanted_speed(follower) - asked, ZERO))


@routine
def _swap(member: Any, car: Any, other: Any, side: int) -> bool:
    """Let two who stand side by side, each in the lane that the other needs, trade lanes if both then fit."""
    if other.track != car.track + side or other.wait_s == 0 or not _must_change(member, other, -side):
        return False
    if not (_fits_in_place_of(member, car, other) and _fits_in_place_of(member, other, car)):
        return False
    take_off(member, other)
    _change(member, car, side, other.ahead)
    other.plan -= side
    k = other.track - side
    put_on(member, other, k, vehicle_ahead(member, k, other.position, NOBODY))
    return True


@kernel
def _fits_in_place_of(member: Any, car: Any, other: Any) -> bool:
    ahead = vehicle_at(member, other.ahead)
    behind = vehicle_at(member, other.behind)
    clear_behind = other.behind == NOBODY or behind.position + behind.speed < car.position - car.length_m
    return bool(clear_behind and car.position < ahead.position - ahead.length_m)
