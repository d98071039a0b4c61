"""The stop line: stopping for signals, giving way, following into the junction, and crossing it."""

from typing import Any

import numpy as np

from dynalane.compiled import kernel
from dynalane.envs.engines.fast.krauss import FAR_M, braking_distance
from dynalane.envs.engines.fast.roads import Roads
from dynalane.envs.engines.fast.tracks import insert, leader_at, place_of, release, remove
from dynalane.sumo_networks.topology import PERMITTED, PROTECTED, RED, YELLOW

# SUMO's junction model, by its own defaults.
RED_STOP_M = np.float32(1.0)  # vehicles stop this far before a red light
YIELD_STOP_M = np.float32(0.1)
VISIBILITY_M = 4.5  # a yielding driver is ready to stop until this close to the line
TIME_GAP_S = 1.0  # and wants the junction clear this long before a vehicle with priority arrives
SHARED_M = 3.0  # two ways out of one lane overlap for this long
_SIGHT_S = 4.0  # nothing this far ahead at the desired speed, or further, can slow a driver


@kernel
def show_signals(roads: Roads, n: int, aspects: Any) -> None:
    """Put a red light ahead of each track that has one, and list the others in ``SITE.unstopped``."""
    site, reach = roads.site[n], roads.fleet[n].reach
    site.unstopped = 0
    for k in range(site.approaches):
        track, passable = roads.track[n, k], False
        for turn in range(3):
            if (track.admits or track.turns) >> turn & 1:
                passable |= aspects[track.link[turn]] != RED
        site.unstopped |= passable << k
        reach[len(reach) - 1 - k] = FAR_M if passable else track.end_m - RED_STOP_M + roads.kind[n, 0].gap_m


@kernel
def heed_line(roads: Roads, n: int, k: int, aspects: Any) -> None:
    """Set the obstacles of track ``k``'s front vehicles. Behind one that stops, following is enough."""
    track, fleet = roads.track[n, k], roads.fleet[n]
    for place in range(track.count):
        slot = roads.order[n, k, place]
        distance_m, index = track.end_m - fleet.position[slot], track.link[np.uint32(fleet.way[slot])]
        kind = roads.kind[n, np.uint32(fleet.heavy[slot])]
        if index < 0 or distance_m > fleet.limit[slot] * (_SIGHT_S + kind.reaction_s):
            return
        aspect = aspects[index]
        if aspect != PROTECTED:
            braking_m = braking_distance(fleet.speed[slot], kind.decel, kind.inverse_decel)
            stops = distance_m >= braking_m or aspect < YELLOW
            if stops and aspect == PERMITTED and distance_m <= VISIBILITY_M:
                stops = _must_yield(roads, n, index, slot, distance_m, aspects)
            if stops:
                short_m = YIELD_STOP_M if aspect == PERMITTED else RED_STOP_M
                stop_m = max(track.end_m - short_m, fleet.position[slot] + min(braking_m, distance_m))
                fleet.obstacle[slot] = min(fleet.obstacle[slot], stop_m)
                return
        _follow_across(roads, n, k, slot, distance_m)


@kernel
def _follow_across(roads: Roads, n: int, k: int, slot: int, distance_m: float) -> None:
    """Slow for the turn, and keep behind those who are ahead on the way to the same exit."""
    track, fleet = roads.track[n, k], roads.fleet[n]
    kind, own = roads.kind[n, fleet.heavy[slot]], track.link[fleet.way[slot]]
    turning = roads.link[n, own].speed * fleet.factor[slot]
    if turning < fleet.limit[slot]:
        speed = np.float32(
            max(turning, np.sqrt(turning * turning + 2 * kind.decel * distance_m) - kind.decel)
        )
        needs_m = speed * kind.reaction_s + braking_distance(speed, kind.decel, kind.inverse_decel)
        fleet.obstacle[slot] = min(fleet.obstacle[slot], fleet.position[slot] + needs_m)
    for turn in range(3):
        index = track.link[turn]
        if index >= 0 and (index == own or track.dynamic < 0):
            link = roads.link[n, index]
            leader = leader_at(
                roads, n, link.exit, place_of(roads, n, link.exit, -link.length_m - distance_m)
            )
            past_m = fleet.position[leader] + link.length_m - roads.kind[n, fleet.heavy[leader]].length_m
            if index == own or (fleet.way[leader] == index and past_m < SHARED_M):
                behind_m = track.end_m + link.length_m + fleet.reach[leader] - kind.gap_m
                fleet.obstacle[slot] = min(fleet.obstacle[slot], behind_m)


@kernel
def _must_yield(roads: Roads, n: int, index: int, slot: int, distance_m: float, aspects: Any) -> bool:
    """Whether a vehicle with priority is in the way, or would arrive before this one is across."""
    fleet, link = roads.fleet[n], roads.link[n, index]
    kind, last = (
        roads.kind[n, fleet.heavy[slot]],
        leader_at(roads, n, link.exit, roads.track[n, link.exit].count),
    )
    if fleet.position[last] < -link.length_m + kind.gap_m and fleet.way[last] != index:
        return True
    limit = link.speed * fleet.factor[slot]
    arrival_s = _travel_time(distance_m, fleet.speed[slot], kind.accel, limit)
    entering = fleet.speed[slot] + kind.accel * arrival_s
    leaving = min(limit, np.sqrt(entering * entering + 2 * kind.accel * link.length_m))
    needed_s = arrival_s + 2 * (link.length_m + kind.length_m) / (entering + leaving) + TIME_GAP_S
    for foe in range(roads.link.shape[1]):
        if (
            link.yields_to >> np.uint64(foe) & np.uint64(1)
            and _first_arrival(roads, n, foe, aspects[foe]) <= needed_s
        ):
            return True
    return False


@kernel
def _first_arrival(roads: Roads, n: int, index: int, aspect: int) -> Any:
    """The seconds until a vehicle with priority enters link ``index``, at the soonest."""
    fleet, link = roads.fleet[n], roads.link[n, index]
    track = roads.track[n, link.source]
    if aspect == PROTECTED or aspect == YELLOW:  # noqa: SIM109 (Numba cannot search a tuple of mixed types)
        for slot in roads.order[n, link.source, : min(track.count, 3)]:
            kind, away_m = roads.kind[n, fleet.heavy[slot]], track.end_m - fleet.position[slot]
            passes = aspect == PROTECTED or away_m < braking_distance(
                fleet.speed[slot], kind.decel, kind.inverse_decel
            )
            if passes and fleet.way[slot] == link.turn and fleet.position[slot] > track.gate_m:
                return _travel_time(away_m, fleet.speed[slot], kind.accel, fleet.limit[slot])
    return 1e9


@kernel
def _travel_time(distance_m: float, speed: float, accel: float, limit: float) -> Any:
    reached = max(min(limit, np.sqrt(speed * speed + 2 * accel * distance_m)), speed, 0.1)
    return (reached - speed) / accel + (
        distance_m - (reached * reached - speed * speed) / (2 * accel)
    ) / reached


@kernel
def pass_end(roads: Roads, n: int, k: int) -> None:
    """Hand the front vehicle of track ``k`` on: over the stop line to its exit track, or out of the network."""
    site, track, fleet = roads.site[n], roads.track[n, k], roads.fleet[n]
    slot = roads.order[n, k, 0]
    remove(roads, n, k, 0)
    if k >= site.approaches:
        site.arrived += 1
        release(roads, n, slot)
        return
    fleet.way[slot] = track.link[fleet.way[slot]]
    link = roads.link[n, fleet.way[slot]]
    fleet.position[slot] -= track.end_m + link.length_m
    fleet.reach[slot] -= track.end_m + link.length_m
    fleet.inside_limit[slot] = link.speed * fleet.factor[slot]
    fleet.limit[slot], fleet.queues[slot] = roads.track[n, link.exit].speed * fleet.factor[slot], 0
    insert(roads, n, link.exit, place_of(roads, n, link.exit, fleet.position[slot]), slot)
