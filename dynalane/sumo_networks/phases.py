"""Green phases and timings: derived from a signal's conflicts, or read from its programme."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from dynalane.errors import InputError
from dynalane.sumo_networks.compass import LEFT, RIGHT, TURNS
from dynalane.sumo_networks.signal_plans import Programme, Step
from dynalane.sumo_networks.topology import ASPECT_LETTERS, DynamicLane, Link, Movement, Phase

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
    sides = dict.fromkeys(m.side for m in served)
    turns = {m.turn for m in served}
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


def programme_phases(programmes: Sequence[Programme], walks: Collection[int]) -> tuple[Phase, ...]:
    """The green phases of a signal's programmes, without their clearance intervals.

    Args:
        walks: The indices of the links that are pedestrian crossings.
    """
    names: dict[str, str] = {}
    for programme in programmes:
        found = _ring_pairs(programme) if programme.type == "NEMA" else _green_steps(programme, walks)
        for state, name in found:
            names.setdefault(state, name)
    return tuple(Phase(name or f"phase {n}", state) for n, (state, name) in enumerate(names.items()))


def programme_timing(programmes: Sequence[Programme], walks: Collection[int]) -> dict[str, int]:
    """Yellow, all-red, minimum green and pedestrian clearance as the programmes have them, where they do."""
    found: dict[str, list[float]] = {}
    for programme in programmes:
        times = _ring_times(programme) if programme.type == "NEMA" else _step_times(programme, walks)
        for name, time_s in times:
            if time_s:
                found.setdefault(name, []).append(time_s)
    timing = {name: math.ceil((min if name == "min_green_s" else max)(v)) for name, v in found.items()}
    return {"all_red_s": 0, **timing} if "yellow_s" in timing else timing


def _steps(programme: Programme) -> list[Step]:
    return [replace(step, state=step.state.translate(_AS_ASPECT)) for step in programme.steps]


def _green_steps(programme: Programme, walks: Collection[int]) -> list[tuple[str, str]]:
    """The state and name of each green phase of a programme that runs step by step."""
    steps = _steps(programme)
    states = [step.state for step in steps]
    always = set.intersection(*map(_greens, states))
    greens = [state for state in states if "y" not in state and _greens(state) - always]
    clearances = {
        state
        for before, state in zip(states[-1:] + states, states, strict=False)
        if _ends_walk(before, state, walks) or (_is_clearance(before, state) and len(greens) > 2)
    }
    kept = [state for state in greens if state not in clearances] or greens
    for state in states:  # a link may have its only green while others have yellow
        if not kept or _greens(state).difference(*map(_greens, kept)):
            kept.append(state.replace("y", "r"))
    names = {step.state: step.name for step in steps}
    return [(state, names.get(state, "")) for state in kept]


def _step_times(programme: Programme, walks: Collection[int]) -> Iterator[tuple[str, float | None]]:
    phases = {state for state, _ in _green_steps(programme, walks)}
    runs = [
        (state, list(run)) for state, run in itertools.groupby(_steps(programme), lambda step: step.state)
    ]
    for (previous, _), (state, steps) in zip([runs[-1], *runs], runs, strict=False):
        duration_s = sum(step.duration_s for step in steps)
        if state in phases:
            yield "min_green_s", steps[0].min_s or min(duration_s, 10)
        elif "y" in state:
            yield "yellow_s", duration_s
        elif _ends_walk(previous, state, walks):
            yield "walk_clear_s", duration_s
        elif "y" in previous:
            yield "all_red_s", duration_s


def _ring_pairs(programme: Programme) -> Iterator[tuple[str, str]]:
    """The state and name of what a NEMA controller can show: a step of each ring, on one side of the barriers."""
    states = {step.name: step.state for step in _steps(programme)}
    rings = [_sides(programme, ring) for ring in (0, 1)]
    in_both = set.intersection(*({name for side in ring.values() for name in side} for ring in rings))
    for side in rings[0]:
        for pair in itertools.product(rings[0][side], rings[1][side]):
            names = list(dict.fromkeys(pair))
            if missing := set(names) - states.keys():
                raise InputError(f"NEMA programme {programme.id} has no phase {min(missing)} for its ring.")
            if len(names) == 1 or not in_both.issuperset(names):  # steps that fill both rings run alone
                letters = zip(*(states[name] for name in names), strict=False)
                yield "".join(max(both, key=ASPECT_LETTERS.index) for both in letters), "+".join(names)


def _sides(programme: Programme, ring: int) -> dict[int, list[str]]:
    """The steps of a ring, by the barrier that they run up to. A 0 stands for no step."""

    def listed(key: str) -> list[str]:
        return programme.parameters.get(key, "").replace(",", " ").split()

    barriers = listed("barrierPhases"), listed("barrier2Phases") or listed("coordinatePhases")
    names = [name for name in listed(f"ring{ring + 1}") if name != "0"]
    side_of = {pair[ring]: side for side, pair in enumerate(barriers) if len(pair) == 2}
    if len(side_of) < 2 or not side_of.keys() <= set(names):
        raise InputError(f"NEMA programme {programme.id} needs two barrier phases in ring{ring + 1}.")
    sides: dict[int, list[str]] = {}
    for place, name in enumerate(names):
        last = next(later for later in names[place:] + names if later in side_of)
        sides.setdefault(side_of[last], []).append(name)
    return sides


def _ring_times(programme: Programme) -> Iterator[tuple[str, float | None]]:
    for step in programme.steps:
        yield "min_green_s", step.min_s or min(step.duration_s, 10)
        yield "yellow_s", step.yellow_s
        yield "all_red_s", step.red_s


def _greens(state: str) -> set[int]:
    return {index for index, letter in enumerate(state) if letter in "gG"}


def _ends_walk(before: str, state: str, walks: Collection[int]) -> bool:
    """Whether ``state`` is ``before`` with only some crossings turned red."""
    changed = {index for index, letter in enumerate(state) if letter != before[index]}
    return bool(changed) and changed.issubset(walks) and not changed & _greens(state)


def _is_clearance(before: str, state: str) -> bool:
    """Whether ``state`` only turns the yellows of ``before`` red."""
    return "y" in before and state == before.replace("y", "r")
