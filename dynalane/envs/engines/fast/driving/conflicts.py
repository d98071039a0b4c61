"""Keeping clear of the vehicles that are already inside a junction.

The helpers give the place on the vehicle's own via where it must be able to stop. ``own_m`` and ``other_m`` are the
two fronts, each from the start of its own via; ``own_m`` is negative outside.
"""

from typing import Any

import numpy as np

from dynalane.compiled import kernel, routine
from dynalane.envs.engines.fast.driving.krauss import ZERO, braking_distance, place_behind
from dynalane.envs.engines.fast.driving.memory import count_bits
from dynalane.envs.engines.fast.driving.records import (
    BAR,
    CROSS,
    FAR_M,
    MERGE,
    NOBODY,
    conflict_at,
    junction_at,
    lane_at,
    track_at,
    vehicle_at,
)
from dynalane.envs.engines.fast.driving.right_of_way import YIELD_GAP_M
from dynalane.envs.engines.fast.driving.tracks import overhang

_ONE_BIT = np.uint64(1)
_SHARED_BIT = np.uint64(1 << 63)  # the vias of a junction beyond the 63rd share it, so it is never cleared


@routine
def heed_conflicts(member: Any, car: Any, via: Any, start_m: Any, occupied: Any) -> None:
    """Heed the vehicles on the ``occupied`` vias that overlap ``via``, which starts at ``start_m``."""
    own_m = car.position - start_m
    row = via.first_conflict - 1
    while occupied and row + 1 < via.first_conflict + via.conflicts:
        # The rows are in the order of their bits, so those of empty vias can be passed over.
        bit = occupied & ~(occupied - _ONE_BIT)
        row = max(via.first_conflict + count_bits(via.foes & (bit - _ONE_BIT)), row + 1)
        occupied &= ~bit | _SHARED_BIT
        conflict = conflict_at(member, row)
        lane = lane_at(member, conflict.other)
        leaver = vehicle_at(member, lane.leaver)
        overhangs, shift_m = overhang(member, lane)
        if lane.last == NOBODY and not overhangs:
            junction_at(member, via.junction).occupied &= ~conflict.bit | _SHARED_BIT
        if own_m > conflict.until_m:
            continue
        if overhangs and conflict.kind != MERGE:
            other_m = leaver.position + shift_m + track_at(member, conflict.other).length_m
            _heed(member, car, leaver, conflict, start_m, other_m)
        handle = lane.last
        while handle != NOBODY:
            other = vehicle_at(member, handle)
            _heed(member, car, other, conflict, start_m, other.position)
            handle = other.ahead


@routine
def _heed(member: Any, car: Any, other: Any, conflict: Any, start_m: Any, other_m: Any) -> None:
    if other.wait_s >= member.blocker_s:
        return
    own_m = car.position - start_m
    if conflict.kind == CROSS:
        place_m = _at_crossing(car, own_m, other, other_m, conflict)
    elif conflict.kind == MERGE:
        place_m = _at_merge(car, own_m, other, conflict)
    elif conflict.kind == BAR:
        in_the_way = other_m - other.length_m < conflict.other_until_m
        place_m = -YIELD_GAP_M if in_the_way and _can_stay_out(car, own_m) else FAR_M
    else:
        place_m = _at_split(car, own_m, other, other_m, conflict)
    if own_m <= ZERO:  # nothing inside keeps a driver from drawing up to the line
        place_m = max(place_m, -YIELD_GAP_M)
    if start_m + place_m < min(car.obstacle_m, FAR_M / 2):
        car.obstacle_m = start_m + place_m
        car.blocker = other.handle


@kernel
def _can_stay_out(car: Any, own_m: Any) -> Any:
    return own_m + braking_distance(car.speed, car) <= ZERO


@kernel
def _at_crossing(car: Any, own_m: Any, other: Any, other_m: Any, conflict: Any) -> Any:
    """Of two that move, whoever entered the junction first crosses first, unless the other is already in the way."""
    to_clear_m = conflict.other_until_m - other_m + other.length_m
    earlier = own_m <= ZERO or (other.entered_s, other.handle) < (car.entered_s, car.handle)
    goes_first = other_m > conflict.other_from_m or (earlier and other.wait_s == 0)
    if own_m > conflict.from_m or to_clear_m < ZERO or not goes_first:
        return FAR_M
    if other.wait_s > 0 and _can_stay_out(car, own_m):
        return -YIELD_GAP_M
    line_m = max(conflict.from_m - car.gap_m, -YIELD_GAP_M)
    if line_m - own_m >= to_clear_m:  # far enough back to follow it through the crossing
        return line_m + max(braking_distance(other.speed, other) - to_clear_m, ZERO)
    return line_m


@kernel
def _at_merge(car: Any, own_m: Any, other: Any, conflict: Any) -> Any:
    """Whoever is nearer to the merge leads. But one who can still stay out lets the other go, unless that stands."""
    shift_m = conflict.until_m - conflict.other_until_m
    lead_m = other.position + shift_m - own_m
    behind_m = place_behind(car, other) + shift_m
    if other.wait_s > 0 and lead_m < ZERO:
        return FAR_M
    if _can_stay_out(car, own_m):
        return behind_m if lead_m > other.length_m + car.gap_m else -YIELD_GAP_M
    if lead_m > ZERO or (lead_m == ZERO and other.handle < car.handle):
        return max(behind_m, min(conflict.from_m - car.gap_m, own_m + braking_distance(car.speed, car)))
    return FAR_M


@kernel
def _at_split(car: Any, own_m: Any, other: Any, other_m: Any, conflict: Any) -> Any:
    """Follow one who left the same lane earlier, until its back is where the paths part."""
    shift_m = conflict.from_m - conflict.other_from_m
    if other_m + shift_m <= own_m or other_m - other.length_m >= conflict.other_until_m:
        return FAR_M
    return place_behind(car, other) - other.position + other_m + shift_m
