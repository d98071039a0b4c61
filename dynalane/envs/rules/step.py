"""One step of the rules: take the action, tick each second, then observe.

The fast engine calls the kernels for one junction from its own loop. SUMO's engine calls the ``_all`` forms.
"""

from typing import Any, NamedTuple

import numpy as np

from dynalane.compiled import entry, kernel
from dynalane.envs.rules.features import (
    count_vehicle,
    observation_size,
    smooth_arrivals,
    total_vehicles,
    write_observation,
)
from dynalane.envs.rules.lanes import count_lanes, may_switch, request_mode, target_mode, tick_lanes
from dynalane.envs.rules.signals import allow_phases, request_phase, tick_signals
from dynalane.envs.rules.state import HALTED, Shape, State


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
    junction.queue_step = 0
    if junction.stepped_s:
        request_phase(state, j, action[0])
        for d in range(junction.dynamic_lanes):
            request_mode(state.lane[j, d], action[1 + d])
    return int(junction.stepped_s)


@kernel
def begin_second(state: State, j: int) -> None:
    """Set signals and gates for the engine's coming tick."""
    tick_signals(state, j)
    tick_lanes(state, j)


@kernel
def end_second(state: State, j: int) -> None:
    """Add up the halted vehicles that the engine's tick left."""
    junction = state.junction[j]
    junction.queue_step += junction.halted
    junction.queue_total += junction.halted
    junction.elapsed_s += 1


@kernel
def observe(state: State, j: int, out: Outcome) -> None:
    """Write row ``j`` of ``out`` from the state as it stands."""
    junction, phases = state.junction[j], state.allowed.shape[1]
    count_lanes(state, j)
    allow_phases(state, j)
    write_observation(state, j, out.observation[j])
    out.reward[j] = -junction.queue_step / (max(junction.stepped_s, 1) * max(junction.stop_lanes, 1))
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
    total_vehicles(state, j)
    smooth_arrivals(state, j)
    observe(state, j, out)


@entry
def observe_all(state: State, rows: Any, out: Outcome) -> None:
    """:func:`observe` for each of ``rows``."""
    for j in rows:
        observe(state, j, out)


@entry
def tick_all(state: State, second: int, actions: Any, halted: Any, changed: Any) -> int:
    """End the second before ``second`` of this step, and begin that one, for every junction.

    Args:
        halted: ``[junction]`` from the engine's last tick.
        changed: Receives the rows whose signals or gates the engine must look at.

    Returns:
        How many rows that is.
    """
    count = 0
    for j in range(len(state.junction)):
        junction = state.junction[j]
        if second == 0:
            begin_step(state, j, actions[j])
        elif second <= junction.stepped_s:
            junction.halted = halted[j]
            end_second(state, j)
        if second < junction.stepped_s:
            begin_second(state, j)
            if junction.changed:
                changed[count], junction.changed = j, 0
                count += 1
    return count


@entry
def end_all(state: State, sightings: Any, out: Outcome) -> None:
    """Measure from ``sightings`` and finish the step, for every junction.

    Args:
        sightings: Rows of (junction, movement, column, value). ``MOVING`` or ``HALTED`` is a vehicle
            ``value`` metres from the stop line; any other column gains ``value``.
    """
    state.measured[:] = 0
    for n in range(len(sightings)):
        j, m, column, value = (
            int(sightings[n, 0]),
            int(sightings[n, 1]),
            int(sightings[n, 2]),
            sightings[n, 3],
        )
        if column < 0:
            count_vehicle(state.measured[j, m], max(value, 0.0), column == HALTED)
        else:
            state.measured[j, m, column] += int(value)
    for j in range(len(state.junction)):
        end_step(state, j, out)
