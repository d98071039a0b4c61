"""One step of the rules: take the action, tick each second, then observe.

Each engine calls the kernels, for one junction at a time, from its own compiled loop.
"""

from typing import Any, NamedTuple

import numpy as np

from dynalane.compiled import entry, kernel
from dynalane.envs.control.features import (
    add_up_queues,
    observation_size,
    smooth_arrivals,
    total_vehicles,
    write_observation,
)
from dynalane.envs.control.lanes import count_lanes, may_switch, request_mode, target_mode, tick_lanes
from dynalane.envs.control.signals import allow_phases, request_phase, tick_signals
from dynalane.envs.control.state import Shape, State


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
    junction = state.junction[j]
    phases = state.allowed.shape[1]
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
    add_up_queues(state, j)
    smooth_arrivals(state, j)
    observe(state, j, out)


@entry
def in_range(actions: Any, choices: Any) -> bool:
    """Whether every entry of ``actions`` is at least 0 and below the same entry of ``choices``."""
    valid = True
    for j in range(len(actions)):
        for part in range(actions.shape[1]):
            valid &= 0 <= actions[j, part] < choices[j, part]
    return valid


@entry
def observe_all(state: State, rows: Any, out: Outcome) -> None:
    """:func:`observe` for each of ``rows``."""
    for j in rows:
        observe(state, j, out)
