"""The phases of a built junction whose description says how its turns are signalled.

Which movements may share a green comes from the description. Which of them then give way comes from the
network's own conflicts.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dynalane.errors import InputError
from dynalane.sumo_networks.compass import LEFT, RIGHT, STRAIGHT, exit_side
from dynalane.sumo_networks.junction import Junction
from dynalane.sumo_networks.topology import PERMITTED, Link, Phase, Signal

AXES = (("N", "S"), ("E", "W"))


class _Stage(NamedTuple):
    """What one phase serves, by approach. ``through`` is an approach's straight and right traffic."""

    name: str
    through: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    permitted: tuple[str, ...] = ()


def stated_phases(junction: Junction, signal: Signal) -> tuple[Phase, ...]:
    """The phases of one cycle, left turns leading; then the overlaps that a controller may add to it."""
    cycle: list[_Stage] = []
    overlaps: list[_Stage] = []
    for axis in AXES:
        sides = tuple(side for side in axis if side in junction.arms and junction.arms[side].kinds)
        own = list(_cycle(junction, signal, sides))
        cycle += own
        if any(len(stage.protected) == 2 for stage in own):
            overlaps += map(_alone, sides)
        elif crossing := [side for side in sides if junction.arms[side].kinds[0] == "D"]:
            raise InputError(
                f"On {crossing[0]}, D comes before L, which needs a phase for both opposing left turns. Write L D."
            )
    return tuple(_phase(junction, signal, stage) for stage in cycle + overlaps)


def planned_greens(junction: Junction, signal: Signal) -> dict[int, float]:
    """The junction's fixed-time plan: the green of each of its phases, by index, in order."""
    indices = {_key(phase.name): p for p, phase in enumerate(signal.phases)}
    greens_s: dict[int, float] = {}
    for step in junction.plan:
        p = indices.get(_key(step.phase))
        if p is None:
            names = ", ".join(phase.name for phase in signal.phases)
            raise InputError(
                f"The plan has a phase {step.phase!r}. With its phasing, this junction has {names}."
            )
        if p in greens_s:
            raise InputError(f"The plan has the phase {step.phase!r} twice.")
        if step.green_s < signal.phases[p].min_green_s:
            raise InputError(
                f"The plan gives {step.phase!r} {step.green_s} s, "
                f"less than its pedestrian_green_s of {signal.phases[p].min_green_s} s."
            )
        greens_s[p] = step.green_s
    for m, movement in enumerate(signal.movements):
        if greens_s and all(signal.aspects(signal.phases[p])[m] < PERMITTED for p in greens_s):
            raise InputError(f"The plan gives {movement.name} no green.")
    return greens_s


def _key(name: str) -> frozenset[str]:
    """A phase's name, whatever its case, spacing and order of approaches."""
    return frozenset(re.findall(r"\w+", name.lower()))


def _alone(side: str) -> _Stage:
    return _Stage(f"{side} alone", through=(side,), protected=(side,))


def _cycle(junction: Junction, signal: Signal, sides: tuple[str, ...]) -> Iterator[_Stage]:
    """The stages of one road."""
    if len(sides) < 2 or junction.phasing(sides[0]) == "split":
        yield from map(_alone, sides)
        return
    turning = [side for side in sides if junction.arms[side].serving(LEFT)]
    protected = tuple(side for side in turning if "protected" in junction.phasing(side))
    permitted = tuple(side for side in turning if "permitted" in junction.phasing(side))
    lefts = [link for side in protected for link in _links(signal, side, LEFT)]
    clash = any(
        other.index in link.foes for link in lefts for other in lefts if link.movement != other.movement
    )
    shared = any({"LS", "LSR", "LR"} & set(junction.arms[side].kinds) for side in protected)
    if len(protected) == 2 and not clash and not shared:
        yield _Stage(f"{'+'.join(sides)} left", protected=protected)
    else:
        yield from map(_alone, protected)
    yield _Stage(f"{'+'.join(sides)} straight", through=sides, permitted=permitted)


def _links(signal: Signal, side: str, turn: int) -> list[Link]:
    movements = signal.movements
    return [
        k for k in signal.links if (movements[k.movement].side, movements[k.movement].turn) == (side, turn)
    ]


def _phase(junction: Junction, signal: Signal, stage: _Stage) -> Phase:
    state = dict.fromkeys(range(len(signal.links)), "r")
    for sides, turn, letter in (
        (stage.through, STRAIGHT, "G"),
        (stage.protected, LEFT, "G"),
        (stage.permitted, LEFT, "g"),
    ):
        state |= {link.index: letter for side in sides for link in _links(signal, side, turn)}
    for lane in signal.dynamic_lanes:
        straight = lane.links[0]
        if lane.crosses and any(state[foe] == "G" for foe in straight.foes):
            state[straight.index] = "r"
    for side in junction.arms:
        for link in _links(signal, side, RIGHT):
            state[link.index] = _right_turn(junction, signal, link, stage)
    walking_s = max((junction.arms[side].pedestrian_green_s for side in stage.through), default=0)
    return Phase(stage.name, "".join(state.values()), min_green_s=walking_s)


def _right_turn(junction: Junction, signal: Signal, link: Link, stage: _Stage) -> str:
    side = signal.movements[link.movement].side
    control = junction.arms[side].right_turns
    own_lane = not any(other.source == link.source and other is not link for other in signal.links)
    if control == "yield" and own_lane:
        return "g"
    if side in stage.through:
        return "G"
    return "s" if control == "on-red" else "r"


def left_gives_way(junction: Junction, side: str) -> bool:
    """Whether left turns from ``side`` ever wait for a green right turn from the opposite approach."""
    opposite = junction.arms.get(exit_side(side, STRAIGHT))
    if not opposite or "permitted" not in junction.phasing(side):
        return False
    return opposite.right_turns != "yield" or any(kind != "R" for kind in opposite.kinds if "R" in kind)
