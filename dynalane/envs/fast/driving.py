"""One second of driving: along the approaches, over the stop line, and out."""

from typing import Any

import numpy as np

from dynalane.compiled import kernel
from dynalane.envs.fast.krauss import (
    FAR_M,
    HALTING_MS,
    braking_distance,
    dawdled,
    following_speed,
    next_random,
    stopping_speed,
)
from dynalane.envs.fast.roads import Roads
from dynalane.envs.fast.tracks import insert, place_of, remove
from dynalane.sumo_networks.topology import PERMITTED, PROTECTED, YELLOW

# SUMO's junction model, by its own defaults.
RED_STOP_M = 1.0  # vehicles stop this far before a red light
YIELD_STOP_M = 0.1
VISIBILITY_M = 4.5  # a yielding driver is ready to stop until this close to the line
TIME_GAP_S = 1.0  # and wants the junction clear this long before a vehicle with priority arrives
SHARED_M = 3.0  # two ways out of one lane overlap for this long

BRAKING_MS = 1.5  # a moving driver held this far below the desired speed looks at the next lane


@kernel
def drive_approach(roads: Roads, n: int, k: int, aspects: Any) -> tuple[int, int]:
    """Move the vehicles of approach track ``k``, all from where they stood.

    Returns:
        How many halt, and 1 if any has crossed the line or may change lane.
    """
    site, track, cars = roads.site[n], roads.track[n, k], roads.cars[n, k]
    slow_from_m = track.gate_m if track.dynamic >= 0 else FAR_M
    special = track.strays or track.courtesy_m > 0
    random, lost_s, halted, longest_s = site.random, 0.0, 0, 0
    leader_back_m, leader_speed, held, braking = FAR_M, 0.0, False, -1
    for i in range(track.count):
        car = cars[i]
        kind = roads.kind[n, car.heavy]
        position, speed, limit = (
            np.float64(car.position),
            np.float64(car.speed),
            np.float64(track.speed * car.factor),
        )
        reaction_s = kind.reaction_s + (site.added_reaction_s if position > slow_from_m else 0.0)
        safe = following_speed(leader_back_m - position - kind.gap_m, leader_speed, kind, reaction_s)
        wanted = min(speed + kind.accel, limit)
        braking = (
            i
            if (safe < limit - BRAKING_MS) & (speed > BRAKING_MS) & (position + speed < track.gate_m)
            else braking
        )
        if not held:  # behind a vehicle that stops for the line, or is far from it, following is enough
            at_line, held = _line_speed(roads, n, k, i, wanted, reaction_s, aspects)
            safe = min(safe, at_line)
        if special:
            safe = min(safe, _merging_speed(track, car, kind))
        leader_back_m, leader_speed = position - kind.length_m, speed
        random = next_random(random)
        speed = dawdled(speed, wanted, safe, kind, random)
        car.position, car.speed = position + speed, speed
        lost_s += 1 - speed / limit
        car.wait_s = (car.wait_s + 1) * (speed < HALTING_MS)
        halted += speed < HALTING_MS
        longest_s = max(longest_s, car.wait_s)
    site.random, site.max_wait_s = random, max(site.max_wait_s, longest_s)
    site.delay_s += lost_s
    track.braking = braking
    return halted, int(special or braking >= 0 or cars[0].position > track.end_m)


@kernel
def _merging_speed(track: Any, car: Any, kind: Any) -> Any:
    """Stop at a gate that does not admit the vehicle, and leave room for one who must come into this lane."""
    if car.position <= track.gate_m and not track.admits >> car.way & 1:
        return stopping_speed(track.gate_m - car.position, kind, 1.0)
    room_m = track.courtesy_m - car.position - kind.gap_m
    if room_m >= braking_distance(car.speed, kind):
        return stopping_speed(room_m - 0.1, kind, 1.0)
    return FAR_M


@kernel
def _line_speed(
    roads: Roads, n: int, k: int, i: int, wanted: float, reaction_s: float, aspects: Any
) -> tuple[float, bool]:
    """The speed that the stop line and what lies beyond allow, and whether the vehicle is held short of it."""
    track, car = roads.track[n, k], roads.cars[n, k, i]
    kind, distance_m = roads.kind[n, car.heavy], track.end_m - car.position
    index = track.link[car.way]
    if index < 0 or distance_m > wanted * (reaction_s + 0.5 * wanted * kind.inverse_decel) + 25:
        return FAR_M, True
    link, aspect = roads.link[n, index], aspects[index]
    braking_m = braking_distance(car.speed, kind)
    if aspect < PERMITTED and (distance_m >= braking_m or aspect != YELLOW):
        return stopping_speed(max(distance_m - RED_STOP_M, min(braking_m, distance_m)), kind, 1.0), True
    if aspect == PERMITTED and distance_m >= braking_m:
        if distance_m > VISIBILITY_M or _must_yield(roads, n, index, car, distance_m, aspects):
            return stopping_speed(max(distance_m - YIELD_STOP_M, braking_m), kind, 1.0), True
    turning = link.speed * car.factor
    safe = max(turning, np.sqrt(turning * turning + 2 * kind.decel * distance_m) - kind.decel)
    for turn in range(3):
        if track.link[turn] >= 0:
            way = roads.link[n, track.link[turn]]
            ahead = place_of(roads, n, way.exit, -way.length_m - distance_m) - 1
            if ahead >= 0:
                leader = roads.cars[n, way.exit, ahead]
                past_m = leader.position + way.length_m - roads.kind[n, leader.heavy].length_m
                if turn == car.way or (leader.way == track.link[turn] and past_m < SHARED_M):
                    gap_m = past_m + distance_m - kind.gap_m
                    safe = min(safe, following_speed(gap_m, leader.speed, kind, reaction_s))
    return safe, False


@kernel
def _must_yield(roads: Roads, n: int, index: int, car: Any, distance_m: float, aspects: Any) -> bool:
    """Whether a vehicle with priority is in the way, or would arrive before this one is across."""
    link, kind = roads.link[n, index], roads.kind[n, car.heavy]
    merging = roads.track[n, link.exit].count
    if merging and roads.cars[n, link.exit, merging - 1].position < -link.length_m + kind.gap_m:
        if roads.cars[n, link.exit, merging - 1].way != index:
            return True
    arrival_s = _travel_time(distance_m, car.speed, kind.accel, link.speed * car.factor)
    entering = car.speed + kind.accel * arrival_s
    leaving = min(link.speed * car.factor, np.sqrt(entering * entering + 2 * kind.accel * link.length_m))
    needed_s = arrival_s + 2 * (link.length_m + kind.length_m) / (entering + leaving) + TIME_GAP_S
    for foe in range(roads.link.shape[1]):
        if link.yields_to >> np.uint64(foe) & np.uint64(1) and (
            aspects[foe] == PROTECTED or aspects[foe] == YELLOW
        ):
            other = roads.link[n, foe]
            track = roads.track[n, other.source]
            for i in range(min(track.count, 3)):
                rival = roads.cars[n, other.source, i]
                its, away_m = roads.kind[n, rival.heavy], track.end_m - rival.position
                passes = aspects[foe] == PROTECTED or away_m < braking_distance(rival.speed, its)
                if rival.way == other.turn and passes and rival.position > track.gate_m:
                    if _travel_time(away_m, rival.speed, its.accel, track.speed * rival.factor) <= needed_s:
                        return True
    return False


@kernel
def _travel_time(distance_m: float, speed: float, accel: float, limit: float) -> Any:
    reached = max(min(limit, np.sqrt(speed * speed + 2 * accel * distance_m)), speed, 0.1)
    return (reached - speed) / accel + (distance_m - (reached**2 - speed**2) / (2 * accel)) / reached


@kernel
def drive_exit(roads: Roads, n: int, k: int) -> None:
    """Move the vehicles of exit track ``k``, and let go of those who reach its end."""
    site, track, cars = roads.site[n], roads.track[n, k], roads.cars[n, k]
    random, lost_s = site.random, 0.0
    leader_back_m, leader_speed = FAR_M, 0.0
    for i in range(track.count):
        car = cars[i]
        kind = roads.kind[n, car.heavy]
        position, speed = np.float64(car.position), np.float64(car.speed)
        limit = np.float64((roads.link[n, car.way].speed if position < 0 else track.speed) * car.factor)
        safe = following_speed(leader_back_m - position - kind.gap_m, leader_speed, kind, kind.reaction_s)
        leader_back_m, leader_speed = position - kind.length_m, speed
        random = next_random(random)
        speed = dawdled(speed, min(speed + kind.accel, limit), safe, kind, random)
        car.position, car.speed = position + speed, speed
        lost_s += 1 - speed / limit
    site.random = random
    site.delay_s += lost_s
    while track.count and cars[0].position > track.end_m - 0.1:
        remove(roads, n, k, 0)
        site.arrived += 1


@kernel
def cross_line(roads: Roads, n: int, k: int) -> None:
    """Hand the vehicles that have passed the stop line of track ``k`` to their exit tracks."""
    track, car = roads.track[n, k], roads.cars[n, k, 0]
    while track.count and car.position > track.end_m:
        car.way = track.link[car.way]
        link = roads.link[n, car.way]
        car.position -= track.end_m + link.length_m
        insert(roads, n, link.exit, place_of(roads, n, link.exit, car.position), car)
        remove(roads, n, k, 0)
