"""Who would be ahead of and behind a vehicle at a place on another lane, and whether it fits between them.

A neighbour may be on another track, so it comes with a *shift*: the metres to add to its position.
"""

from typing import Any

from dynalane.compiled import kernel, routine
from dynalane.envs.engines.fast.driving.krauss import ZERO, place_behind, safe_speed, stopping_distance
from dynalane.envs.engines.fast.driving.records import (
    FAR_M,
    NOBODY,
    feeder_at,
    lane_at,
    plan_at,
    track_at,
    vehicle_at,
)
from dynalane.envs.engines.fast.driving.right_of_way import heads_for
from dynalane.envs.engines.fast.driving.tracks import next_track, overhang, vehicle_behind


@kernel
def gap_between(car: Any, leader: Any, shift_m: Any) -> Any:
    """The metres that ``car`` has to spare behind a leader when both stand."""
    return leader.position + shift_m - leader.length_m - car.gap_m - car.position


@kernel
def shortfall(car: Any, speed: Any, leader: Any, shift_m: Any) -> Any:
    """How much further back ``car`` would have to be to follow a leader safely at ``speed``; negative if it can."""
    moving_m = car.position + stopping_distance(speed, car) - place_behind(car, leader) - shift_m
    return max(moving_m, -gap_between(car, leader, shift_m))


@kernel
def speed_behind(car: Any, leader: Any, shift_m: Any) -> Any:
    """The highest safe speed behind a leader."""
    return safe_speed(place_behind(car, leader) + shift_m - car.position, car, car.reaction_s)


@kernel
def leader_on(member: Any, car: Any, k: int, plan: int, ahead: int) -> tuple[int, Any]:
    """The leader that ``car`` would have on track ``k``, where ``ahead`` is the next on that track itself."""
    if ahead != NOBODY:
        return ahead, ZERO
    sight_m = car.position + stopping_distance(car.limit, car) + car.gap_m + member.longest_m
    if sight_m < track_at(member, k).length_m:
        return NOBODY, ZERO
    return _leader_beyond(member, car, k, plan, sight_m)


@routine
def _leader_beyond(member: Any, car: Any, k: int, plan: int, sight_m: Any) -> tuple[int, Any]:
    track = track_at(member, k)
    start_m = ZERO
    while start_m + track.length_m < sight_m:
        start_m += track.length_m
        leaver = vehicle_at(member, lane_at(member, k).leaver)
        overhangs, shift_m = overhang(member, lane_at(member, k))
        if overhangs and leaver.handle != car.handle:
            return int(leaver.handle), start_m + shift_m
        k = next_track(member, track, plan)
        if k < 0:
            break
        if lane_at(member, k).last != NOBODY:
            return int(lane_at(member, k).last), start_m
        track = track_at(member, k)
        if track.next < 0:
            plan += plan_at(member, plan).next
    return NOBODY, ZERO


@kernel
def follower_on(member: Any, car: Any, k: int, ahead: int) -> tuple[int, Any]:
    """The follower that ``car`` would have on track ``k``, behind ``ahead``."""
    behind = vehicle_behind(member, k, ahead)
    if behind != NOBODY or track_at(member, k).feeders == 0:
        return behind, ZERO
    return _follower_before(member, car, k)


@routine
def _follower_before(member: Any, car: Any, k: int) -> tuple[int, Any]:
    """Of those who are coming to track ``k``, the one that ``car`` would hinder most."""
    track = track_at(member, k)
    found = NOBODY
    found_shift_m = ZERO
    worst_m = -FAR_M
    for row in range(track.first_feeder, track.first_feeder + track.feeders):
        feeder = feeder_at(member, row)
        handle = lane_at(member, feeder.track).first
        if handle != NOBODY and handle != car.handle:
            other = vehicle_at(member, handle)
            lacking_m = shortfall(other, other.speed, car, feeder.distance_m)
            if lacking_m > worst_m and heads_for(member, other, k, feeder.distance_m):
                found = handle
                found_shift_m = -feeder.distance_m
                worst_m = lacking_m
    return found, found_shift_m
