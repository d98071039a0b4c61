"""The arrays that the rules and the engines share: one row for each junction, padded to one shape.

The rules write what signals show and which gates are open. An engine reads those, moves vehicles, and writes
``halted``, ``committed``, ``occupied`` and ``measured``. Nothing else crosses between them.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.compiled import record
from dynalane.envs.control.cycle import Cycle
from dynalane.sumo_networks.topology import ASPECT_LETTERS, CROSSING, PERMITTED, Signal

OPEN, CLOSING, CLEARING = range(3)
"""A dynamic lane's stage: in use; waiting for a safe moment to close its gate; closed and emptying."""

BAND_EDGES_M = (25, 50, 75, 100, 150, 250)
"""Moving vehicles are counted in bands that end at these distances from the stop line."""

WAITING, VEHICLES, ARRIVALS, BACKLOG, EXIT_QUEUE, FIRST_BAND = range(6)
MEASURES = FIRST_BAND + len(BAND_EDGES_M)
"""The columns of ``measured``."""
HALTING_MS = np.float32(0.1)
"""Below this speed a vehicle waits, as SUMO defines it."""


JUNCTION = record(
    i8="queue_total",  # vehicle-seconds of halting since the episode began; halted is this step's part
    i4="phases movements links dynamic_lanes stop_lanes duration_s "
    "step_s min_green_s yellow_s all_red_s walk_clear_s max_red_s hold_s "
    "longest_change_s longest_turn_s is_tight "
    "elapsed_s stepped_s phase previous change_s yellow_at_s green_at_s green_s fallback "
    "halted lane_switches changed",
)
MOVEMENT = record(
    i8="queue_total",  # vehicle-seconds of halting, from the count at the end of each step
    f4="rate_1min rate_5min",
    i4="aspect since_s fixed_lanes lanes signalled cycle_phase",
)
PHASE = record(i4="min_green_s turn_s")
DYNAMIC_LANE = record(i4="straight left mode stage hold_s committed occupied")


class Shape(NamedTuple):
    """The most that any junction of a batch has of each thing."""

    phases: int
    movements: int
    links: int
    dynamic_lanes: int

    @classmethod
    def of(cls, signals: Iterable[Signal]) -> "Shape":
        """The smallest shape that holds each of ``signals``."""
        sizes = [
            (len(s.phases), len(s.movements), len(s.phases[0].state), len(s.dynamic_lanes)) for s in signals
        ]
        return cls(*map(max, zip(*sizes, strict=True)))

    @property
    def choices(self) -> tuple[int, ...]:
        """How many values each entry of an action has."""
        return (self.phases, *[2] * self.dynamic_lanes)


class State(NamedTuple):
    """The state of a batch of junctions. Every array's first axis is the junction."""

    junction: Any  # JUNCTION records
    movement: Any  # [movement] MOVEMENT records
    lane: Any  # [dynamic lane] DYNAMIC_LANE records
    phase_movement: Any  # [phase, movement] aspects
    phase_link: Any  # [phase, link] aspects
    phase: Any  # [phase] PHASE records
    barred: Any  # [phase, dynamic lane] bit m is set if the phase may not run in mode m
    crossing: Any  # [link] whether it is a pedestrian crossing
    link: Any  # [link] the aspect shown now
    measured: Any  # [movement, MEASURES]
    allowed: Any  # [phase] whether the next decision may choose it
    scratch: Any  # [phase + movement] working space of the maximum-red guard


def allocate(junctions: int, shape: Shape) -> State:
    """An empty state for ``junctions`` rows."""

    def zeros(kind: Any, *size: int) -> NDArray[Any]:
        return np.zeros((junctions, *size), kind)

    phases, movements, links, lanes = shape
    return State(
        junction=zeros(JUNCTION),
        movement=zeros(MOVEMENT, movements),
        lane=zeros(DYNAMIC_LANE, lanes),
        phase_movement=zeros(np.int8, phases, movements),
        phase_link=zeros(np.int8, phases, links),
        phase=zeros(PHASE, phases),
        barred=zeros(np.int8, phases, lanes),
        crossing=zeros(np.bool_, links),
        link=zeros(np.int8, links),
        measured=zeros(np.int32, movements, MEASURES),
        allowed=zeros(np.bool_, phases),
        scratch=zeros(np.int64, phases + movements),
    )


def initial_row(signal: Signal, timing: dict[str, int], shape: Shape) -> State:
    """A one-row state for ``signal`` as an episode starts: first phase green, dynamic lanes straight."""
    row = allocate(1, shape)
    sizes = Shape.of([signal])
    for name, value in {
        **sizes._asdict(),
        **timing,
        "stop_lanes": len(signal.stop_lanes),
        "changed": 1,
    }.items():
        row.junction[name] = value
    for p, phase in enumerate(signal.phases):
        row.phase_movement[0, p, : sizes.movements] = signal.aspects(phase)
        row.phase["min_green_s"][0, p] = max(timing["min_green_s"], phase.min_green_s)
        row.phase_link[0, p, : sizes.links] = [ASPECT_LETTERS.index(letter) for letter in phase.state]
        for d, lane in enumerate(signal.dynamic_lanes):
            row.barred[0, p, d] = sum(1 << mode for mode in (0, 1) if not signal.allows(phase, lane, mode))
    if row.barred[0, : sizes.phases].any(axis=1).all():
        row.barred[:] = 0
    for link in signal.links:
        row.crossing[0, link.index] = signal.movements[link.movement].turn == CROSSING
    for d, lane in enumerate(signal.dynamic_lanes):
        row.lane["straight"][0, d] = lane.links[0].movement
        row.lane["left"][0, d] = lane.links[1].movement
    row.link[0] = row.phase_link[0, 0]
    row.movement["aspect"][0] = row.phase_movement[0, 0]
    row.movement["fixed_lanes"][0, : sizes.movements] = [movement.lanes for movement in signal.movements]
    green = row.phase_movement[0, : sizes.phases] >= PERMITTED
    row.movement["signalled"][0] = green.any(axis=0) & ~green.all(axis=0)
    _set_cycle(row, Cycle(signal, timing), timing["max_red_s"])
    return row


def _set_cycle(row: State, cycle: Cycle, max_red_s: int) -> None:
    """Write what the guard on maximum red needs. ``cycle_phase`` is the phase that a movement can count on."""
    row.junction["longest_change_s"] = cycle.change_s
    row.junction["longest_turn_s"] = max(cycle.turns_s)
    row.junction["is_tight"] = cycle.slowest_red_s > max_red_s or row.barred.any()
    row.phase["turn_s"][0, : len(cycle.turns_s)] = cycle.turns_s
    for p in cycle.phases:
        row.movement["cycle_phase"][0, list(cycle.greens[p])] = p
