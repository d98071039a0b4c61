"""The compiled parts of a step on SUMO: ticking the rules ahead of the simulations, and taking in their readings."""

from typing import Any

from dynalane.compiled import entry
from dynalane.envs.control.features import count_vehicle
from dynalane.envs.control.state import OPEN, State
from dynalane.envs.control.step import Outcome, begin_step, end_step, tick
from dynalane.envs.engines.sumo.detectors import Approaches, Readings
from dynalane.envs.engines.sumo.movements import NOWHERE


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
    step_s = 0
    for j in range(len(state.junction)):
        step_s = max(step_s, state.junction[j].stepped_s if first else begin_step(state, j, actions[j]))
    count = 0
    second = first
    switching = False
    while second < step_s and not switching:
        for j in range(len(state.junction)):
            junction = state.junction[j]
            if second >= junction.stepped_s:
                continue
            tick(state, j)
            for d in range(junction.dynamic_lanes):
                switching |= state.lane[j, d].stage != OPEN
            if junction.changed:
                junction.changed = 0
                changes[count, 0] = second
                changes[count, 1] = j
                for link in range(junction.links):
                    shown[count, link] = state.link[j, link]
                count += 1
        second += 1
    return second, count


@entry
def end_member(state: State, first: int, approaches: Approaches, readings: Readings, out: Outcome) -> None:
    """Write one simulation's readings to the rows from ``first``, and finish their step."""
    signals = len(readings.halted)
    measured = state.measured[first : first + signals]
    measured[:] = 0
    vehicle = 0
    for edge in range(len(readings.on_edge)):
        for _ in range(readings.on_edge[edge]):
            if readings.movement[vehicle] != NOWHERE:
                distance_m = max(approaches.start_m[edge] - readings.position_m[vehicle], 0.0)
                row = measured[approaches.signal[edge], readings.movement[vehicle]]
                count_vehicle(row, distance_m, readings.speed_ms[vehicle])
            vehicle += 1
    tallies = readings.tallies
    for at in range(0, len(tallies), 4):
        measured[tallies[at], tallies[at + 1], tallies[at + 2]] += tallies[at + 3]
    for s in range(signals):
        state.junction[first + s].halted = readings.halted[s]
        end_step(state, first + s, out)
