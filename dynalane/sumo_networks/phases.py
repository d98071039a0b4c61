"""Green phases and timings: derived from a signal's conflicts, or read from its programme."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from dynalane.sumo_networks.compass import LEFT, RIGHT, TURNS
from dynalane.sumo_networks.topology import CROSSING, DynamicLane, Link, Movement, Phase

_AS_ASPECT = str.maketrans("uYoO", "rygG")


def derive_phases(
    links: Sequence[Link], movements: Sequence[Movement], dynamic: Sequence[DynamicLane]
) -> tuple[Phase, ...]:
    """Every largest set of straight and left movements that can be green together.

    Right turns yield, and stop only with a movement whose lane they share. On the default junction this
    gives the eight phases of the MT-GAD paper, in its order.
    """
    crossers = {lane.links[0].index for lane in dynamic if lane.crosses}
    movement_of = {link.index: link.movement for link in links}
    conflicts = {
        frozenset((link.movement, movement_of[foe]))
        for link in links
        for foe in link.foes
        if not crossers & {link.index, foe}
    }
    signalled = [m for m, movement in enumerate(movements) if movement.turn != RIGHT]

    def compatible(a: int, b: int) -> bool:
        exits = (movements[m].route[movements[m].stop + 1] for m in (a, b))
        return frozenset((a, b)) not in conflicts and len(set(exits)) == 2

    groups: list[tuple[int, ...]] = []
    for size in range(len(signalled), 0, -1):
        for group in itertools.combinations(signalled, size):
            fits = all(itertools.starmap(compatible, itertools.combinations(group, 2)))
            if fits and not any(set(group) <= set(larger) for larger in groups):
                groups.append(group)

    def order(group: tuple[int, ...]) -> tuple[bool, bool, int]:
        turns = {movements[m].turn for m in group}
        return len(turns) > 1, turns == {LEFT}, min(group)

    return tuple(
        Phase(_name([movements[m] for m in group]), _state(set(group), links, movements, crossers))
        for group in sorted(groups, key=order)
    )


def _name(served: Sequence[Movement]) -> str:
    sides, turns = dict.fromkeys(m.side for m in served), {m.turn for m in served}
    if len(turns) == 1:
        return f"{'+'.join(sides)} {TURNS[served[0].turn]}"
    return f"{served[0].side} alone" if len(sides) == 1 else ", ".join(m.name for m in served)


def _state(served: set[int], links: Sequence[Link], movements: Sequence[Movement], crossers: set[int]) -> str:
    green = {link.index for link in links if link.movement in served}
    green -= {link.index for link in links if link.index in crossers and link.foes & green}
    state = ["r"] * (1 + max(link.index for link in links))
    for link in links:
        if movements[link.movement].turn != RIGHT:
            state[link.index] = "G" if link.index in green else "r"
        elif all(o.index in green for o in links if o.source == link.source and o is not link):
            state[link.index] = "g"
    return "".join(state)


def programme_phases(
    steps: Sequence[Any], links: Sequence[Link], movements: Sequence[Movement]
) -> tuple[Phase, ...]:
    """The green phases among a programme's ``steps`` (sumolib phases), without its clearance intervals."""
    walks = _walks(links, movements)
    states = [step.state.translate(_AS_ASPECT) for step in steps]
    always = set.intersection(*map(_greens, states))
    greens = [state for state in states if "y" not in state and _greens(state) - always] or states[:1]
    clearances = {
        state
        for before, state in zip(states[-1:] + states, states, strict=False)
        if _ends_walk(before, state, walks) or (_is_clearance(before, state) and len(greens) > 2)
    }
    names = {step.state.translate(_AS_ASPECT): step.name for step in steps}
    kept = dict.fromkeys(state for state in greens if state not in clearances) or dict.fromkeys(greens)
    return tuple(Phase(names[state] or f"phase {n}", state) for n, state in enumerate(kept))


def programme_timing(
    steps: Sequence[Any], links: Sequence[Link], movements: Sequence[Movement]
) -> dict[str, int]:
    """Yellow, all-red, minimum green and pedestrian clearance as a programme has them, where it does."""
    walks = _walks(links, movements)
    phases = {phase.state for phase in programme_phases(steps, links, movements)}
    found: dict[str, list[float]] = {"yellow_s": [], "all_red_s": [], "min_green_s": [], "walk_clear_s": []}
    for before, step in zip([steps[-1], *steps], steps, strict=False):
        previous, state = before.state.translate(_AS_ASPECT), step.state.translate(_AS_ASPECT)
        if state in phases:
            found["min_green_s"].append(step.minDur if step.minDur > 0 else min(step.duration, 10))
        elif "y" in state:
            found["yellow_s"].append(step.duration)
        elif _ends_walk(previous, state, walks):
            found["walk_clear_s"].append(step.duration)
        elif "y" in previous:
            found["all_red_s"].append(step.duration)
    timing = {key: math.ceil((min if key == "min_green_s" else max)(v)) for key, v in found.items() if v}
    return {"all_red_s": 0, **timing} if "yellow_s" in timing else timing


def _greens(state: str) -> set[int]:
    return {index for index, letter in enumerate(state) if letter in "gG"}


def _walks(links: Sequence[Link], movements: Sequence[Movement]) -> set[int]:
    return {link.index for link in links if movements[link.movement].turn == CROSSING}


def _ends_walk(before: str, state: str, walks: set[int]) -> bool:
    """Whether ``state`` is ``before`` with only some crossings turned red."""
    changed = {index for index, letter in enumerate(state) if letter != before[index]}
    return bool(changed) and changed <= walks and not changed & _greens(state)


def _is_clearance(before: str, state: str) -> bool:
    """Whether ``state`` only turns the yellows of ``before`` red."""
    return "y" in before and state == before.replace("y", "r")
