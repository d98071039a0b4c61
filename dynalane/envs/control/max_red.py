"""The guard on maximum red: it forbids the phases after which some waiting movement would get its green too late.

Usually there is time for every phase to take a turn, and serving the longest red first is enough. Where the
timing is tight there is not, and a poor order could use the time up. Nor is it enough where a lane switch can bar a
phase that was counted on. In both cases the guard makes sure that the signal's quickest cycle can always take over.
"""

from typing import Any

from dynalane.compiled import kernel
from dynalane.envs.control.state import BACKLOG, WAITING, State
from dynalane.sumo_networks.topology import PERMITTED

_MOST_URGENT = 62  # movements are ranked in the bits of one integer
_NEVER_S = 2**40


@kernel
def guard_red(state: State, j: int) -> None:
    """Narrow ``State.allowed``, and name a fallback if the present phase may not go on."""
    junction = state.junction[j]
    urgent = state.scratch[j, junction.phases :]  # the waiting movements, longest red first
    count = _rank_waiting(state, j, urgent)
    if count == 0:
        return
    next_in_cycle = state.movement[j, urgent[0]].cycle_phase
    if junction.is_tight and state.allowed[j, next_in_cycle]:
        _keep_cycle_possible(state, j, next_in_cycle)
    else:
        _look_ahead(state, j, urgent, count)


@kernel
def _look_ahead(state: State, j: int, urgent: Any, count: int) -> None:
    """Keep the phases after which serving the longest red first, again and again, is in time for all who wait.

    A set of waiting movements is an integer with a bit for each: the longer its red, the higher its bit.
    """
    junction = state.junction[j]
    allowed = state.allowed[j]
    if _time_left_s(state, j, urgent[0]) >= count * junction.longest_turn_s:
        return
    serves = state.scratch[j, : junction.phases]  # for each phase, the set that it would serve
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
        unserved = waiting & ~serves[p]
        start_in_s = _next_decision_s(state, j, p)
        for rank in range(count):
            if allowed[p] and unserved >> (count - 1 - rank):
                allowed[p] = start_in_s <= _time_left_s(state, j, urgent[rank])
                following = _best(serves, unserved)
                unserved &= ~serves[following]
                start_in_s += state.phase[j, following].turn_s
    if not allowed[junction.phase]:
        junction.fallback = _best(serves, waiting)
        allowed[junction.fallback] = True


@kernel
def _keep_cycle_possible(state: State, j: int, next_in_cycle: int) -> None:
    """Keep the phases after which the cycle is in time for everyone.

    If there is none, as when a vehicle has just come to a long red, the cycle takes over at once.
    """
    junction = state.junction[j]
    allowed = state.allowed[j]
    fallback = next_in_cycle
    for p in range(junction.phases):
        allowed[p] = allowed[p] and _cycle_can_follow(state, j, p)
    for p in range(junction.phases):
        if allowed[p] and not allowed[fallback]:
            fallback = p
    if not allowed[junction.phase]:
        junction.fallback = fallback
        allowed[fallback] = True


@kernel
def _cycle_can_follow(state: State, j: int, chosen: int) -> bool:
    """Whether, after phase ``chosen``, the cycle's phases can all be in time if the most pressing goes first."""
    junction = state.junction[j]
    start_in_s = _next_decision_s(state, j, chosen)
    longest_s = junction.max_red_s - junction.longest_change_s
    end_by_s = state.scratch[j, : junction.phases]  # for each phase of the cycle, when its turn must be over
    end_by_s[:] = _NEVER_S
    for m in range(junction.movements):
        movement = state.movement[j, m]
        if not movement.signalled:
            continue
        if state.phase_movement[j, chosen, m] >= PERMITTED:
            start_by_s = start_in_s + longest_s
        elif movement.aspect >= PERMITTED:
            start_by_s = longest_s
        elif _has_queue(state, j, m):
            start_by_s = _time_left_s(state, j, m)
        else:
            continue
        p = movement.cycle_phase
        end_by_s[p] = min(end_by_s[p], start_by_s + state.phase[j, p].turn_s)
    for p in range(junction.phases):
        end_s = start_in_s
        for other in range(junction.phases):
            end_s += state.phase[j, other].turn_s * (end_by_s[other] <= end_by_s[p])
        if end_s > end_by_s[p]:
            return False
    return True


@kernel
def _next_decision_s(state: State, j: int, chosen: int) -> int:
    """If phase ``chosen`` is chosen now, the time until another can be."""
    junction = state.junction[j]
    return int(junction.step_s if chosen == junction.phase else state.phase[j, chosen].turn_s)


@kernel
def _time_left_s(state: State, j: int, m: int) -> int:
    """The time within which the change that ends a movement's red must start."""
    junction = state.junction[j]
    red_s = junction.elapsed_s - state.movement[j, m].since_s
    return int(junction.max_red_s - junction.longest_change_s - red_s)


@kernel
def _has_queue(state: State, j: int, m: int) -> bool:
    return bool(state.measured[j, m, WAITING] + state.measured[j, m, BACKLOG] > 0)


@kernel
def _rank_waiting(state: State, j: int, urgent: Any) -> int:
    """List the red movements that have someone waiting, longest red first, and return how many."""
    count = 0
    for m in range(state.junction[j].movements):
        movement = state.movement[j, m]
        if _has_queue(state, j, m) and movement.signalled and movement.aspect < PERMITTED:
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
