"""The fast engine's step: the rules and the vehicles of one junction after another, all compiled."""

from typing import Any

import numpy as np

from dynalane.compiled import entry, kernel
from dynalane.envs.control.features import count_vehicle
from dynalane.envs.control.lanes import is_committed
from dynalane.envs.control.state import ARRIVALS, BACKLOG, CLEARING, MEASURES, OPEN, State
from dynalane.envs.control.step import Outcome, begin_step, end_step, tick
from dynalane.envs.engines.fast.krauss import FAR_M, look_ahead, move
from dynalane.envs.engines.fast.lane_choice import admit, change_for_speed, heed_merges, rejoin, share_lanes
from dynalane.envs.engines.fast.processor import add_to, prefetch
from dynalane.envs.engines.fast.roads import Roads
from dynalane.envs.engines.fast.stop_line import heed_line, pass_end, show_signals
from dynalane.envs.engines.fast.tracks import flagged, lowest_bit
from dynalane.flows.arrivals import STREAMS, mix, start_stream
from dynalane.sumo_networks.compass import LEFT, STRAIGHT

_POLLS = 30_000


@entry
def start(roads: Roads, n: int, seed: int) -> None:
    """Seed member ``n``'s drivers and put its streams on their first vehicles."""
    site = roads.site[n]
    site.random = mix(~np.uint64(seed))
    roads.fleet[n].position[-site.tracks :] = roads.fleet[n].reach[-site.tracks :] = FAR_M
    share_lanes(roads, n)
    for s in range(STREAMS):
        start_stream(roads.due[n, s], s, seed, roads.edges_s[n], roads.counts[n, : site.intervals])
        roads.head[n, s] = roads.due[n, s]


@entry
def advance(state: State, roads: Roads, actions: Any, out: Outcome, counters: Any, share: int) -> bool:
    """Run one step of members that no other thread has taken, ``share`` at a time. Members share nothing.

    Args:
        counters: Two zeros for each step: the members taken, and those finished.

    Returns:
        Whether all were finished within a moment more. That wait is quicker than sleeping and being woken.
    """
    members, first = len(roads.site), add_to(counters, 0, share)
    while first < members:
        last = min(first + share, members)
        for n in range(first, last):
            for second in range(begin_step(state, n, actions[n])):
                if n + 1 < last:
                    prefetch(state, roads, n + 1, second)
                tick(state, n)
                _drive(state, roads, n)
            _measure(state, roads, n)
            end_step(state, n, out)
        add_to(counters, 1, last - first)
        first = add_to(counters, 0, share)
    for _ in range(_POLLS):  # noqa: SIM110 (Numba has no generators)
        if add_to(counters, 1, 0) == members:
            return True
    return False


@kernel
def _drive(state: State, roads: Roads, n: int) -> None:
    """One second, in SUMO's order: look, move, change lanes, then let vehicles in."""
    site, fleet, junction = roads.site[n], roads.fleet[n], state.junction[n]
    changed, junction.changed = junction.changed, 0
    if changed:
        _set_gates(state, roads, n)
        show_signals(roads, n, state.link[n])
    look_ahead(roads, n)
    tracks = site.unstopped
    while tracks:
        k, tracks = lowest_bit(tracks)
        heed_line(roads, n, k, state.link[n])
    if site.merging:
        heed_merges(roads, n)
    halted = move(roads, n)
    _change_lanes(roads, n)
    for k in range(site.tracks):
        track = roads.track[n, k]
        tracks |= ((track.count > 0) & (fleet.position[np.uint32(track.first)] > track.end_m)) << k
    while tracks:
        k, tracks = lowest_bit(tracks)
        track = roads.track[n, k]
        while track.count and fleet.position[track.first] > track.end_m:
            pass_end(roads, n, k)
    admit(roads, n, junction.elapsed_s - 1)
    junction.halted += halted + site.waiting
    if changed:
        _report(state, roads, n)


@kernel
def _change_lanes(roads: Roads, n: int) -> None:
    fleet = roads.fleet[n]
    for slot in fleet.listed[: flagged(roads, n, fleet.hindered)]:
        change_for_speed(roads, n, slot)
    if roads.site[n].merging:
        rejoin(roads, n)


@kernel
def _set_gates(state: State, roads: Roads, n: int) -> None:
    for k in range(roads.site[n].approaches):
        track = roads.track[n, k]
        if track.dynamic >= 0:
            lane = state.lane[n, track.dynamic]
            admits = 0 if lane.stage == CLEARING else 1 << (LEFT if lane.mode else STRAIGHT)
            if admits != track.admits:
                track.admits, track.strays, roads.site[n].merging = admits, 1, 1
                share_lanes(roads, n)


@kernel
def _report(state: State, roads: Roads, n: int) -> None:
    """Say of each lane that is switching whether anyone is committed to its gate, or still in it."""
    fleet = roads.fleet[n]
    for k in range(roads.site[n].approaches):
        track = roads.track[n, k]
        if track.dynamic < 0 or state.lane[n, track.dynamic].stage == OPEN:
            continue
        lane = state.lane[n, track.dynamic]
        lane.committed, lane.occupied = 0, 0
        for slot in roads.order[n, k, : track.count]:
            distance_m = track.gate_m - fleet.position[slot]
            lane.occupied |= distance_m < 0
            lane.committed |= distance_m >= 0 and is_committed(distance_m, fleet.speed[slot])
        index = track.link[LEFT if lane.mode else STRAIGHT]
        out = roads.link[n, index].exit
        for slot in roads.order[n, out, : roads.track[n, out].count]:
            lane.occupied |= fleet.way[slot] == index and fleet.position[slot] < 0


@kernel
def _measure(state: State, roads: Roads, n: int) -> None:
    """Write ``State.measured``. An exit is free to its end, so its queue stays zero."""
    site, fleet, measured = roads.site[n], roads.fleet[n], state.measured[n]
    for m in range(len(measured)):
        for column in range(MEASURES):
            measured[m, column] = 0
    for slot in fleet.listed[: flagged(roads, n, fleet.queues)]:
        track = roads.track[n, np.uint32(fleet.track[slot])]
        row = measured[np.uint8(track.movement[np.uint32(fleet.way[slot])])]
        count_vehicle(row, track.end_m - fleet.position[slot], fleet.speed[slot])
    for s in range(STREAMS):
        if site.movement[s] >= 0:
            measured[site.movement[s], ARRIVALS], site.arrivals[s] = site.arrivals[s], 0
            measured[site.movement[s], BACKLOG] = site.backlog[s]
