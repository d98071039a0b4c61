"""Signal timing: yellow, all-red, minimum green, and the phases that may be chosen."""

from typing import Any

from dynalane.compiled import kernel
from dynalane.envs.control.max_red import guard_red
from dynalane.envs.control.state import OPEN, State
from dynalane.sumo_networks.topology import PERMITTED, RED, YELLOW

_BOTH_MODES = 0b11  # in the bits of State.barred


@kernel
def request_phase(state: State, j: int, phase: int) -> None:
    """Start the change to ``phase``, or to what the rules allow instead."""
    junction = state.junction[j]
    if not (0 <= phase < junction.phases and state.allowed[j, phase]):
        phase = junction.fallback
    if phase == junction.phase:
        return
    walk_ends = False
    green_ends = False
    for link in range(junction.links):
        before = state.phase_link[j, junction.phase, link]
        if before >= PERMITTED and state.phase_link[j, phase, link] < before:
            green_ends = True
            walk_ends |= state.crossing[j, link]
    junction.previous = junction.phase
    junction.phase = phase
    junction.change_s = 0
    junction.green_s = 0
    junction.yellow_at_s = junction.walk_clear_s * walk_ends
    junction.green_at_s = junction.yellow_at_s + (junction.yellow_s + junction.all_red_s) * green_ends


@kernel
def tick_signals(state: State, j: int) -> None:
    """Set what the signals show during the coming second."""
    junction = state.junction[j]
    if junction.previous != junction.phase:
        now_s = junction.change_s
        yellow_for_s = now_s - junction.yellow_at_s
        yellow_starts_or_ends = yellow_for_s == 0 or yellow_for_s == junction.yellow_s
        if now_s == 0 or yellow_starts_or_ends or now_s == junction.green_at_s:
            _show(state, j)
        if now_s == junction.green_at_s:
            junction.previous = junction.phase
        junction.change_s += 1
    junction.green_s += junction.previous == junction.phase


@kernel
def _show(state: State, j: int) -> None:
    """Set the aspect of every link and movement for this point of the change. Crossings have no yellow."""
    junction = state.junction[j]
    old = junction.previous
    new = junction.phase
    for link in range(junction.links):
        before = state.phase_link[j, old, link]
        after = state.phase_link[j, new, link]
        if state.crossing[j, link] and junction.change_s < junction.green_at_s:
            state.link[j, link] = min(before, after)
        else:
            state.link[j, link] = _aspect(junction, before, after)
    for m in range(junction.movements):
        movement = state.movement[j, m]
        aspect = _aspect(junction, state.phase_movement[j, old, m], state.phase_movement[j, new, m])
        if (aspect >= PERMITTED) != (movement.aspect >= PERMITTED):
            movement.since_s = junction.elapsed_s
        movement.aspect = aspect
    junction.changed = 1


@kernel
def _aspect(junction: Any, before: int, after: int) -> int:
    """What is shown at this point of the change. What is green in both phases stays green."""
    if junction.change_s >= junction.green_at_s:
        return after
    if junction.change_s < junction.yellow_at_s:
        return before
    if before >= PERMITTED and after < PERMITTED:
        return YELLOW if junction.change_s < junction.yellow_at_s + junction.yellow_s else RED
    return min(before, after)


@kernel
def allow_phases(state: State, j: int) -> None:
    """Work out the phases that the next decision may choose, and the one that stands in for any other."""
    junction = state.junction[j]
    allowed = state.allowed[j]
    junction.fallback = junction.phase
    if junction.green_s < state.phase[j, junction.phase].min_green_s:
        for p in range(junction.phases):
            allowed[p] = p == junction.phase
        return
    for p in range(junction.phases):
        allowed[p] = True
        for d in range(junction.dynamic_lanes):
            lane = state.lane[j, d]
            modes = 1 << lane.mode if lane.stage == OPEN else _BOTH_MODES
            if state.barred[j, p, d] & modes:
                allowed[p] = False
    guard_red(state, j)
    if not allowed[junction.fallback]:
        for p in range(junction.phases - 1, -1, -1):
            if allowed[p]:
                junction.fallback = p
    allowed[junction.fallback] = True
