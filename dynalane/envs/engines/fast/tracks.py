"""Keeping each track's vehicles in order, and the slots in use packed."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dynalane.compiled import kernel
from dynalane.envs.engines.fast.krauss import FAR_M
from dynalane.envs.engines.fast.roads import Roads


@kernel
def lowest_bit(bits: int) -> tuple[int, int]:
    """The number of the lowest set bit, and the rest. Looping so spares a guessed branch for every clear bit."""
    return trailing_zeros(bits), bits & (bits - 1)


@kernel
def flagged(roads: Roads, n: int, flags: Any) -> Any:
    """Put the slots whose flag is 1 in ``listed``, without a branch for each, and return how many."""
    listed, count = roads.fleet[n].listed, np.uint32(0)
    for slot in range(roads.site[n].vehicles):
        listed[count] = slot
        count = np.uint32(count + flags[slot])
    return count


@kernel
def place_of(roads: Roads, n: int, k: int, position: float) -> int:
    """How many vehicles of track ``k`` are at or ahead of ``position``."""
    place = int(roads.track[n, k].count)
    while place and roads.fleet[n].position[roads.order[n, k, place - 1]] < position:
        place -= 1
    return place


@kernel
def leader_at(roads: Roads, n: int, k: int, place: int) -> int:
    """The slot of the vehicle ahead of ``place`` on track ``k``, or that of what lies ahead of them all."""
    return np.uint32(roads.order[n, k, place - 1] if place else len(roads.fleet[n].leader) - 1 - k)  # type: ignore[return-value]


@kernel
def insert(roads: Roads, n: int, k: int, place: int, slot: int) -> None:
    """Put a vehicle on track ``k``."""
    track, order, fleet = roads.track[n, k], roads.order[n, k], roads.fleet[n]
    for i in range(track.count, place, -1):
        order[i] = order[i - 1]
    if place < track.count:
        fleet.leader[order[place + 1]] = slot
    order[place], fleet.leader[slot], fleet.track[slot] = slot, leader_at(roads, n, k, place), k
    track.count += 1
    track.first = order[0]
    fleet.slow_from_m[slot] = track.gate_m if track.dynamic >= 0 else FAR_M
    fleet.free_until_m[slot] = (
        track.gate_m if track.shared and track.shared >> fleet.way[slot] & 1 else -FAR_M
    )


@kernel
def remove(roads: Roads, n: int, k: int, place: int) -> None:
    """Take a vehicle off track ``k``; it keeps its slot."""
    track, order = roads.track[n, k], roads.order[n, k]
    track.count -= 1
    for i in range(place, track.count):
        order[i] = order[i + 1]
    track.first = order[0]
    if place < track.count:
        roads.fleet[n].leader[order[place]] = leader_at(roads, n, k, place)


@kernel
def find(roads: Roads, n: int, slot: int) -> int:
    """A vehicle's place on its track."""
    k = roads.fleet[n].track[slot]
    place = int(roads.track[n, k].count) - 1
    while roads.order[n, k, place] != slot:
        place -= 1
    return place


@kernel
def release(roads: Roads, n: int, slot: int) -> None:
    """Free the slot of a vehicle that is on no track, by moving the last vehicle into it."""
    site, fleet = roads.site[n], roads.fleet[n]
    site.vehicles -= 1
    last: Any = np.uint32(site.vehicles)
    if last == slot:
        return
    k, place = fleet.track[last], find(roads, n, last)
    roads.order[n, k, place] = slot
    roads.track[n, k].first = roads.order[n, k, 0]
    if place + 1 < roads.track[n, k].count:
        fleet.leader[roads.order[n, k, place + 1]] = slot
    fleet.position[slot], fleet.speed[slot], fleet.reach[slot] = (
        fleet.position[last],
        fleet.speed[last],
        fleet.reach[last],
    )
    fleet.factor[slot], fleet.limit[slot] = fleet.factor[last], fleet.limit[last]
    fleet.inside_limit[slot], fleet.slow_from_m[slot] = fleet.inside_limit[last], fleet.slow_from_m[last]
    fleet.free_until_m[slot], fleet.random[slot] = fleet.free_until_m[last], fleet.random[last]
    fleet.heavy[slot], fleet.queues[slot], fleet.wait_s[slot] = (
        fleet.heavy[last],
        fleet.queues[last],
        fleet.wait_s[last],
    )
    fleet.leader[slot], fleet.track[slot], fleet.way[slot] = fleet.leader[last], k, fleet.way[last]
