"""Signal timing: yellow, all-red, minimum green, and the guard on maximum red."""

from typing import Any

from dynalane.compiled import kernel
from dynalane.envs.control.state import BACKLOG, OPEN, WAITING, State
from dynalane.sumo_networks.topology import PERMITTED, RED, YELLOW

_BOTH_MODES = 0b11  # in the bits of State.barred
_MOST_URGENT = 62  # the guard ranks movements in the bits of one integer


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
    if junction.green_s < junction.min_green_s:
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
    _guard_red(state, j)
    if not allowed[junction.fallback]:
        for p in range(junction.phases - 1, -1, -1):
            if allowed[p]:
                junction.fallback = p
    allowed[junction.fallback] = True


@kernel
def _guard_red(state: State, j: int) -> None:
    """Keep only the phases after which every waiting movement can still get its green in time.

    A set of waiting movements is an integer with a bit for each: the longer its red, the higher its bit.
    """
    junction = state.junction[j]
    allowed = state.allowed[j]
    serves = state.scratch[j, : junction.phases]  # for each phase, the set that it would serve
    urgent = state.scratch[j, junction.phases :]  # the waiting movements, longest red first
    count = _rank_waiting(state, j, urgent)
    if count == 0:
        return
    change_s = _longest_change_s(state, j)
    # The shortest turn that a phase can have: a change and the minimum green, up to the next decision.
    turn_s = -(-(change_s + junction.min_green_s) // junction.step_s) * junction.step_s
    # Added to the time at which a red began, this gives the time left to start the change that ends it.
    spare_s = junction.max_red_s - junction.elapsed_s - change_s
    if spare_s + state.movement[j, urgent[0]].since_s >= count * turn_s:
        return
    waiting = 0
    for p in range(junction.phases):
        serves[p] = 0
        for rank in range(count):
            is_served = allowed[p] and state.phase_movement[j, p, urgent[rank]] >= PERMITTED
            serves[p] = 2 * serves[p] + is_served
        waiting |= serves[p]
    if waiting == 0:
        return
    for p in range(junction.phases):
        # Play it through: phase p, then again and again the best phase for those who still wait.
        unserved = waiting & ~serves[p]
        start_in_s = junction.step_s if p == junction.phase else turn_s
        for rank in range(count):
            if allowed[p] and unserved >> (count - 1 - rank):
                allowed[p] = start_in_s <= spare_s + state.movement[j, urgent[rank]].since_s
                unserved &= ~serves[_best(serves, unserved)]
                start_in_s += turn_s
    if not allowed[junction.phase]:
        junction.fallback = _best(serves, waiting)
        allowed[junction.fallback] = True


@kernel
def _longest_change_s(state: State, j: int) -> int:
    """The most time from the end of one green to the start of the next."""
    junction = state.junction[j]
    for link in range(junction.links):
        if state.crossing[j, link]:
            return int(junction.walk_clear_s + junction.yellow_s + junction.all_red_s)
    return int(junction.yellow_s + junction.all_red_s)


@kernel
def _rank_waiting(state: State, j: int, urgent: Any) -> int:
    """List the red movements that have someone waiting, longest red first, and return how many."""
    count = 0
    for m in range(state.junction[j].movements):
        movement = state.movement[j, m]
        waits = state.measured[j, m, WAITING] + state.measured[j, m, BACKLOG] > 0
        if waits and movement.signalled and movement.aspect < PERMITTED:
            place = count
            while place and state.movement[j, urgent[place - 1]].since_s > movement.since_s:
                urgent[place] = urgent[place - 1]
                place -= 1
            urgent[place] = m
            count += 1
    return min(count, _MOST_URGENT)


@kernel
def _best(serves: Any, waiting: int) -> int:
    """The phase that serves the most urgent of ``waiting``, then the next most urgent, and so on."""
    best = 0
    for p in range(1, len(serves)):
        if serves[p] & waiting > serves[best] & waiting:
            best = p
    return best
