"""One step of the rules: take the action, tick each second, then observe.

The fast engine calls the kernels for one junction from its own loop. SUMO's engine calls the entries below.
"""

from typing import Any, NamedTuple

import numpy as np

from dynalane.compiled import entry, kernel
from dynalane.envs.control.features import (
    count_vehicle,
    observation_size,
    smooth_arrivals,
    total_vehicles,
    write_observation,
)
from dynalane.envs.control.lanes import count_lanes, may_switch, request_mode, target_mode, tick_lanes
from dynalane.envs.control.signals import allow_phases, request_phase, tick_signals
from dynalane.envs.control.state import OPEN, Shape, State


class Outcome(NamedTuple):
    """What a step gives for each junction."""

    observation: Any  # [junction, feature]
    mask: Any  # [junction, phases + 2 * dynamic lanes]
    reward: Any  # [junction]
    applied: Any  # [junction, 1 + dynamic lanes] the phase and modes that the rules are carrying out

    @classmethod
    def empty(cls, junctions: int, shape: Shape) -> "Outcome":
        """New arrays, so that nothing handed to a caller is ever written again."""
        return cls(
            np.empty((junctions, observation_size(shape)), np.float32),
            np.empty((junctions, shape.phases + 2 * shape.dynamic_lanes), np.bool_),
            np.empty(junctions, np.float64),
            np.empty((junctions, 1 + shape.dynamic_lanes), np.int64),
        )


@kernel
def begin_step(state: State, j: int, action: Any) -> int:
    """Take ``action`` and return the seconds that this step lasts: none once the episode is over."""
    junction = state.junction[j]
    junction.stepped_s = min(junction.step_s, junction.duration_s - junction.elapsed_s)
    junction.halted = 0
    if junction.stepped_s:
        request_phase(state, j, action[0])
        for d in range(junction.dynamic_lanes):
            request_mode(state.lane[j, d], action[1 + d])
    return int(junction.stepped_s)


@kernel
def tick(state: State, j: int) -> None:
    """Set signals and gates for the engine's coming second."""
    tick_signals(state, j)
    tick_lanes(state, j)
    state.junction[j].elapsed_s += 1


@kernel
def observe(state: State, j: int, out: Outcome) -> None:
    """Write row ``j`` of ``out`` from the state as it stands."""
    junction, phases = state.junction[j], state.allowed.shape[1]
    count_lanes(state, j)
    allow_phases(state, j)
    write_observation(state, j, out.observation[j])
    out.reward[j] = -junction.halted / (max(junction.stepped_s, 1) * max(junction.stop_lanes, 1))
    out.applied[j, 0] = junction.phase
    for p in range(phases):
        out.mask[j, p] = state.allowed[j, p]
    for d in range(state.lane.shape[1]):
        mode = target_mode(state.lane[j, d])
        out.applied[j, 1 + d] = mode
        out.mask[j, phases + 2 * d + mode] = True
        out.mask[j, phases + 2 * d + 1 - mode] = d < junction.dynamic_lanes and may_switch(state.lane[j, d])


@kernel
def end_step(state: State, j: int, out: Outcome) -> None:
    """Finish a step whose measurements the engine has written."""
    state.junction[j].queue_total += state.junction[j].halted
    total_vehicles(state, j)
    smooth_arrivals(state, j)
    observe(state, j, out)


@entry
def in_range(actions: Any, phases: int) -> bool:
    """Whether every action is a phase below ``phases``, then only zeros and ones."""
    valid = True
    for j in range(len(actions)):
        for part in range(actions.shape[1]):
            valid &= 0 <= actions[j, part] < (2 if part else phases)
    return valid


@entry
def observe_all(state: State, rows: Any, out: Outcome) -> None:
    """:func:`observe` for each of ``rows``."""
    for j in rows:
        observe(state, j, out)


@entry
def tick_all(state: State, first: int, actions: Any, changes: Any, shown: Any) -> tuple[int, int]:
    """Tick every junction from second ``first`` of the step, for as long as the engine's answers do not matter.

    That is to the step's end, or for one second while any lane is switching.

    Args:
        changes: Receives (second, junction) whenever signals or gates must be looked at.
        shown: Receives, for each of those, the aspect of every link.

    Returns:
        The second that is next, and the number of changes.
    """
    count, second, last, switching = 0, first, 0, False
    for j in range(len(state.junction)):
        last = max(last, state.junction[j].stepped_s if first else begin_step(state, j, actions[j]))
    while second < last and not switching:
        for j in range(len(state.junction)):
            junction = state.junction[j]
            if second < junction.stepped_s:
                tick(state, j)
                for d in range(junction.dynamic_lanes):
                    switching |= state.lane[j, d].stage != OPEN
                if junction.changed:
                    changes[count, 0], changes[count, 1], junction.changed = second, j, 0
                    for link in range(junction.links):
                        shown[count, link] = state.link[j, link]
                    count += 1
        second += 1
    return second, count


@entry
def end_rows(state: State, first: int, last: int, places: Any, readings: Any, out: Outcome) -> None:
    """Measure, and finish the step of the junctions from ``first`` up to ``last``.

    Args:
        places: ``[edge, 2]`` each approach edge's junction, counted from ``first``, and metres to the stop line.
        readings: One after another: each junction's halted vehicle-seconds; each edge's number of vehicles;
            those vehicles' movements (-1 for none), positions and speeds; and then (junction, movement, column)
            for every 1 to add to ``State.measured``.
    """
    state.measured[first:last] = 0
    counts = readings[last - first : last - first + len(places)]
    at, vehicles = last - first + len(places), int(counts.sum())
    for edge in range(len(places)):
        for _ in range(int(counts[edge])):
            if readings[at] >= 0:
                row = state.measured[first + int(places[edge, 0]), int(readings[at])]
                count_vehicle(
                    row, max(places[edge, 1] - readings[at + vehicles], 0.0), readings[at + 2 * vehicles]
                )
            at += 1
    for n in range(at + 2 * vehicles, len(readings), 3):
        state.measured[first + int(readings[n]), int(readings[n + 1]), int(readings[n + 2])] += 1
    for j in range(first, last):
        state.junction[j].halted = int(readings[j - first])
        end_step(state, j, out)
