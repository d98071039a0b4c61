"""Which lane a vehicle enters by, and when it changes lane on the open road."""

from typing import Any

import numpy as np

from dynalane.compiled import kernel
from dynalane.envs.engines.fast.krauss import braking_distance, safe_speed
from dynalane.envs.engines.fast.roads import Roads
from dynalane.envs.engines.fast.tracks import find, insert, leader_at, lowest_bit, place_of, remove
from dynalane.flows.arrivals import STREAMS, mix, next_vehicle, speed_percent

# SUMO's drivers move over once the speed that they would gain, as a share, has added up to 0.2 on the left
# or 2 on the right. These are the gains that do so within the few seconds of braking for a queue.
GAIN_TO_LEFT, GAIN_TO_RIGHT = 0.15, 0.6
GAIN_SCALE_MS = 10.0


@kernel
def admit(roads: Roads, n: int, now_s: int) -> None:
    """Add the vehicles that are due to the backlog, and let in those for whom a lane has room."""
    site = roads.site[n]
    edges_s, counts = roads.edges_s[n], roads.counts[n, : site.intervals]
    streams = site.backlogged
    for s in range(STREAMS):
        streams |= (roads.due[n, s].depart_s <= now_s) << s
    site.backlogged = 0
    while streams:
        s, streams = lowest_bit(streams)
        due = roads.due[n, s]
        while due.depart_s <= now_s:
            next_vehicle(due, s, edges_s, counts)
            site.backlog[s] += 1
            site.arrivals[s] += 1
            site.waiting += 1
            site.demand += 1
        while site.backlog[s] and _enter(roads, n, s):
            site.backlog[s] -= 1
            site.waiting -= 1
            if site.backlog[s]:
                next_vehicle(roads.head[n, s], s, edges_s, counts)
            else:
                roads.head[n, s] = due
        site.backlogged |= (site.backlog[s] > 0) << s
    site.delay_s += site.waiting
    site.travel_s += site.waiting


@kernel
def _enter(roads: Roads, n: int, s: int) -> bool:
    """Put a stream's next vehicle, as fast as is safe, in the lane for its turn that has the most room."""
    site, head, fleet = roads.site[n], roads.head[n, s], roads.fleet[n]
    side, turn, kind = s // 3, s % 3, roads.kind[n, head.heavy]
    best, best_m = -1, -1.0
    for k in range(site.first_track[side], site.first_track[side + 1]):
        track = roads.track[n, k]
        if track.admits >> turn & 1:
            free_m = min(fleet.position[leader_at(roads, n, k, track.count)], track.gate_m)
            if free_m > best_m:
                best, best_m = k, free_m
    track, slot = roads.track[n, best], site.vehicles
    leader = leader_at(roads, n, best, track.count)
    fleet.position[slot], fleet.heavy[slot] = kind.length_m + 0.1, head.heavy
    if _gap(roads, n, slot, leader) < 0:
        return False
    site.vehicles += 1
    site.random += np.uint64(1)
    fleet.factor[slot], fleet.random[slot] = (
        speed_percent(head, kind.spread) / 100,
        np.uint32(mix(site.random)),
    )
    fleet.limit[slot] = track.speed * fleet.factor[slot]
    fleet.speed[slot] = speed = np.float32(min(fleet.limit[slot], _speed_behind(roads, n, slot, leader)))
    fleet.reach[slot] = 0.1 + braking_distance(speed, roads.kind[n, 0].decel, roads.kind[n, 0].inverse_decel)
    fleet.wait_s[slot], fleet.way[slot], fleet.queues[slot] = 0, turn, 1
    insert(roads, n, best, track.count, slot)
    return True


@kernel
def _gap(roads: Roads, n: int, slot: int, leader: int) -> Any:
    fleet, kind = roads.fleet[n], roads.kind[n, roads.fleet[n].heavy[leader]]
    return fleet.position[leader] - kind.length_m - kind.gap_m - fleet.position[slot]


@kernel
def _speed_behind(roads: Roads, n: int, slot: int, leader: int) -> Any:
    fleet, kind = roads.fleet[n], roads.kind[n, roads.fleet[n].heavy[slot]]
    return safe_speed(fleet.reach[leader] - kind.gap_m - fleet.position[slot], kind)


@kernel
def _change(roads: Roads, n: int, slot: int, to: int, place: int) -> bool:
    """Move a vehicle to ``place`` on track ``to`` if it is safe there, and so is its new follower."""
    fleet, leader = roads.fleet[n], leader_at(roads, n, to, place)
    if _gap(roads, n, slot, leader) < 0 or _speed_behind(roads, n, slot, leader) < fleet.speed[slot]:
        return False
    if place < roads.track[n, to].count:
        follower = roads.order[n, to, place]
        if (
            _gap(roads, n, follower, slot) < 0
            or _speed_behind(roads, n, follower, slot) < fleet.speed[follower]
        ):
            return False
    remove(roads, n, fleet.track[slot], find(roads, n, slot))
    insert(roads, n, to, place, slot)
    return True


@kernel
def change_for_speed(roads: Roads, n: int, slot: int) -> None:
    """Let a vehicle that is held up move to a freer lane for the same turn."""
    site, fleet = roads.site[n], roads.fleet[n]
    k = fleet.track[slot]
    side, here = roads.track[n, k].side, _speed_behind(roads, n, slot, fleet.leader[slot])
    for to, needed in ((k + 1, GAIN_TO_LEFT), (k - 1, GAIN_TO_RIGHT)):
        if (
            site.first_track[side] <= to < site.first_track[side + 1]
            and roads.track[n, to].admits >> fleet.way[slot] & 1
        ):
            place = place_of(roads, n, to, fleet.position[slot])
            there = min(fleet.limit[slot], _speed_behind(roads, n, slot, leader_at(roads, n, to, place)))
            if there - here > needed * max(there, GAIN_SCALE_MS) and _change(roads, n, slot, to, place):
                return


@kernel
def share_lanes(roads: Roads, n: int) -> None:
    """Note, for each approach track, the turns that a lane beside it admits too."""
    site = roads.site[n]
    for k in range(site.approaches):
        track = roads.track[n, k]
        track.shared = 0
        for beside in (k - 1, k + 1):
            if site.first_track[track.side] <= beside < site.first_track[track.side + 1]:
                track.shared |= roads.track[n, beside].admits & track.admits


@kernel
def _is_stray(roads: Roads, n: int, k: int, slot: int) -> bool:
    """Whether a vehicle is before a gate that does not admit it."""
    track, fleet = roads.track[n, k], roads.fleet[n]
    return bool(fleet.position[slot] <= track.gate_m and not track.admits >> fleet.way[slot] & 1)


@kernel
def rejoin(roads: Roads, n: int) -> None:
    """Move vehicles out of lanes that no longer admit them, wherever there is a gap."""
    site, fleet = roads.site[n], roads.fleet[n]
    site.merging = 0
    for k in range(site.approaches):
        track = roads.track[n, k]
        place, track.strays = 0 if track.strays else track.count, 0
        while place < track.count:
            slot = roads.order[n, k, place]
            if _is_stray(roads, n, k, slot):
                to, site.merging = k + track.towards[fleet.way[slot]], 1
                if _change(roads, n, slot, to, place_of(roads, n, to, fleet.position[slot])):
                    roads.track[n, to].strays = 1
                    continue
                track.strays = 1
            place += 1


@kernel
def heed_merges(roads: Roads, n: int) -> None:
    """Stop each stray at the gate, and have the next driver who can, in the lane that it needs, make room."""
    fleet = roads.fleet[n]
    for k in range(roads.site[n].approaches):
        track = roads.track[n, k]
        for slot in roads.order[n, k, : track.count * track.strays]:
            if _is_stray(roads, n, k, slot):
                fleet.obstacle[slot] = min(fleet.obstacle[slot], track.gate_m - 0.1)
                _make_room(roads, n, slot, k + track.towards[fleet.way[slot]])


@kernel
def _make_room(roads: Roads, n: int, slot: int, k: int) -> None:
    fleet, gap_m = roads.fleet[n], roads.kind[n, 0].gap_m
    for follower in roads.order[n, k, place_of(roads, n, k, fleet.position[slot]) : roads.track[n, k].count]:
        slowest = fleet.speed[follower] - roads.kind[n, fleet.heavy[follower]].decel
        if _gap(roads, n, follower, slot) >= 0 and _speed_behind(roads, n, follower, slot) >= slowest:
            fleet.obstacle[follower] = min(fleet.obstacle[follower], fleet.reach[slot] - gap_m - 0.1)
            return
