"""The fast engine's step: the rules and the vehicles of one junction after another, all compiled."""

from typing import Any

import numpy as np

from dynalane.compiled import entry, kernel
from dynalane.envs.fast.driving import cross_line, drive_approach, drive_exit
from dynalane.envs.fast.krauss import HALTING_MS
from dynalane.envs.fast.lane_choice import admit, change_for_speed, rejoin
from dynalane.envs.fast.roads import Roads
from dynalane.envs.rules.features import count_vehicle
from dynalane.envs.rules.lanes import is_committed
from dynalane.envs.rules.state import ARRIVALS, BACKLOG, CLEARING, MEASURES, OPEN, State
from dynalane.envs.rules.step import Outcome, begin_second, begin_step, end_second, end_step
from dynalane.flows.arrivals import STREAMS, mix, start_stream
from dynalane.sumo_networks.compass import LEFT, STRAIGHT


@entry
def start(roads: Roads, n: int, seed: int) -> None:
    """Seed member ``n``'s drivers and put its streams on their first vehicles."""
    site = roads.site[n]
    site.random = mix(~np.uint64(seed))
    for s in range(STREAMS):
        start_stream(roads.due[n, s], s, seed, roads.edges_s[n], roads.counts[n, : site.intervals])
        roads.head[n, s] = roads.due[n, s]


@entry
def advance(state: State, roads: Roads, actions: Any, out: Outcome, first: int, last: int) -> None:
    """Run one step of the members from ``first`` up to ``last``. Members share nothing."""
    for n in range(first, last):
        for _ in range(begin_step(state, n, actions[n])):
            begin_second(state, n)
            _tick(state, roads, n)
            end_second(state, n)
        _measure(state, roads, n)
        end_step(state, n, out)


@kernel
def _tick(state: State, roads: Roads, n: int) -> None:
    """One second, in SUMO's order: move, change lanes, then let vehicles in."""
    site, junction = roads.site[n], state.junction[n]
    gates_changed, junction.changed = junction.changed, 0
    if gates_changed:
        _set_gates(state, roads, n)
    halted, busy = 0, 0
    for k in range(site.approaches):
        if roads.track[n, k].count:
            standing, eventful = drive_approach(roads, n, k, state.link[n])
            halted += standing
            busy |= eventful << k
    for k in range(site.approaches, site.tracks):
        if roads.track[n, k].count:
            drive_exit(roads, n, k)
    if busy:
        _rearrange(roads, n, busy)
    admit(roads, n, junction.elapsed_s)
    junction.halted = halted + site.waiting
    if gates_changed:
        _report(state, roads, n)


@kernel
def _rearrange(roads: Roads, n: int, busy: int) -> None:
    """Cross the line and change lanes, on the tracks whose bits are set."""
    site, merging = roads.site[n], False
    for k in range(site.approaches):
        if busy >> k & 1:
            track = roads.track[n, k]
            merging |= track.strays != 0
            track.courtesy_m = 0
            if 0 <= track.braking < track.count:
                change_for_speed(roads, n, k, track.braking)
            cross_line(roads, n, k)
    if merging:
        for k in range(site.approaches):
            if roads.track[n, k].strays:
                rejoin(roads, n, k)


@kernel
def _set_gates(state: State, roads: Roads, n: int) -> None:
    for k in range(roads.site[n].approaches):
        track = roads.track[n, k]
        if track.dynamic >= 0:
            lane = state.lane[n, track.dynamic]
            admits = 0 if lane.stage == CLEARING else 1 << (LEFT if lane.mode else STRAIGHT)
            if admits != track.admits:
                track.admits, track.strays = admits, 1


@kernel
def _report(state: State, roads: Roads, n: int) -> None:
    """Say of each lane that is switching whether anyone is committed to its gate, or still in it."""
    for k in range(roads.site[n].approaches):
        track = roads.track[n, k]
        if track.dynamic < 0 or state.lane[n, track.dynamic].stage == OPEN:
            continue
        lane = state.lane[n, track.dynamic]
        lane.committed, lane.occupied = 0, 0
        for car in roads.cars[n, k, : track.count]:
            lane.occupied |= car.position > track.gate_m
            lane.committed |= car.position <= track.gate_m and is_committed(
                track.gate_m - car.position, car.speed
            )
        index = track.link[LEFT if lane.mode else STRAIGHT]
        out = roads.link[n, index].exit
        for car in roads.cars[n, out, : roads.track[n, out].count]:
            lane.occupied |= car.way == index and car.position < 0


@kernel
def _measure(state: State, roads: Roads, n: int) -> None:
    """Write ``State.measured``. An exit is free to its end, so its queue stays zero."""
    site, measured = roads.site[n], state.measured[n]
    for m in range(len(measured)):
        for column in range(MEASURES):
            measured[m, column] = 0
    for k in range(site.approaches):
        track = roads.track[n, k]
        for i in range(track.count):
            car = roads.cars[n, k, i]
            count_vehicle(
                measured[track.movement[car.way]], track.end_m - car.position, car.speed < HALTING_MS
            )
    for s in range(STREAMS):
        if site.movement[s] >= 0:
            measured[site.movement[s], ARRIVALS], site.arrivals[s] = site.arrivals[s], 0
            measured[site.movement[s], BACKLOG] = site.backlog[s]
