"""The ways in which a junction's lanes could be marked, and what each would take to build."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from dynalane.agents.heuristics.lanes import SLOT_S
from dynalane.errors import InputError
from dynalane.sumo_networks.compass import LEFT, SIDES, STRAIGHT
from dynalane.sumo_networks.junction import (
    REAL_SOLID_M,
    Approach,
    Junction,
    StopLane,
    lanes_by_side,
    parse_lanes,
    spell_lanes,
)

ASSUMED_LANES = "L D S R"
DAY_SLOTS = 25 * 3600 // SLOT_S  # the day on which clocks go back is the longest

Lanes = str | Mapping[str, str]


class Marking(NamedTuple):
    """One approach's lanes. If one is dynamic, ``modes`` has its mode in each ``SLOT_S`` of the day."""

    side: str
    lanes: str
    modes: tuple[int, ...] = ()


Design = tuple[Marking, ...]
"""A marking for each arm of a junction, clockwise from north."""


class Works(NamedTuple):
    """What one approach's marking needs besides paint and signs."""

    protection: bool  # a protected left-turn phase, where left turns are permitted today
    exits: dict[str, int]  # the exits that it needs wider, each with its new number of lanes


@dataclass(frozen=True, eq=False)
class Choices:
    """The junction as it is, and the markings that are open to each approach.

    Attributes:
        fixed: Each approach's fixed markings, today's first.
        dynamic: The marking with a dynamic lane, for the approaches that can have one.
    """

    junction: Junction
    fixed: dict[str, list[str]]
    dynamic: dict[str, str]

    @classmethod
    def of(cls, proposed: Junction, today: Lanes | None, volumes: NDArray[Any]) -> "Choices":
        """The choices at a junction with ``volumes``, ``[side, turn]``.

        If ``proposed`` marks no lane ``D``, each approach's candidate is the lane at which left turns meet
        straight traffic.
        """
        junction = _as_it_is(proposed, today)
        marked = any("D" in arm.kinds for arm in proposed.arms.values())
        fixed = {}
        dynamic = {}
        for side, arm in junction.arms.items():
            lanes = _with_bays(proposed.arms[side], arm).lanes
            others = [painted(lanes, 0)]
            candidate = lanes if marked else _candidate(arm, volumes[SIDES.index(side)])
            if "D" in candidate:
                dynamic[side] = candidate
                others += [painted(candidate, 0), painted(candidate, 1)]
            fixed[side] = list(dict.fromkeys([arm.lanes, *others]))
        return cls(junction, fixed, dynamic)

    @property
    def today(self) -> Design:
        """The lanes as they are."""
        return tuple(Marking(side, lanes[0]) for side, lanes in self.fixed.items())

    def without(self, *sides: str) -> "Choices":
        """The same choices, with ``sides`` left as they are."""
        fixed = {side: lanes[:1] if side in sides else lanes for side, lanes in self.fixed.items()}
        dynamic = {side: lanes for side, lanes in self.dynamic.items() if side not in sides}
        return Choices(self.junction, fixed, dynamic)

    def changes(self, design: Design) -> list[Marking]:
        """The markings of ``design`` that differ from today's."""
        return [marking for marking in design if marking not in self.today]

    def approach(self, side: str, lanes: str) -> Approach:
        """An approach with other lanes. It keeps its phasing, but two left lanes must be protected."""
        marked = replace(self.junction.arms[side], lanes=lanes, phasing=None)
        phasing = self.junction.phasing(side)
        two_left = len(marked.serving(LEFT)) > 1
        if (two_left and "permitted" in phasing) or (marked.shares_left and phasing == "protected"):
            phasing = marked.left_phasing
        solid_m = marked.solid_m or (None if marked.bays_m else REAL_SOLID_M)
        return replace(marked, phasing=phasing, solid_m=solid_m)

    def built(self, design: Design) -> Junction:
        """The junction with ``design`` and all that it needs, under signals that follow the traffic."""
        arms = {side: replace(self.approach(side, lanes), exit_lanes=None) for side, lanes, _ in design}
        needed = replace(self.junction, **arms)
        for side, arm in arms.items():
            arms[side] = replace(arm, exit_lanes=max(needed.exit_lanes(side), self.junction.exit_lanes(side)))
        return replace(self.junction, plan=(), **arms)

    def works(self, marking: Marking) -> Works:
        """What ``marking`` needs, on an otherwise unchanged junction."""
        before = self.junction
        after = self.built(with_marking(self.today, marking))
        protection = "permitted" in before.phasing(marking.side) and "permitted" not in after.phasing(
            marking.side
        )
        widths = {side: after.exit_lanes(side) for side in after.arms}
        return Works(protection, {side: n for side, n in widths.items() if n > before.exit_lanes(side)})


def with_marking(design: Design, marking: Marking) -> Design:
    """``design`` with one approach changed."""
    return tuple(marking if own.side == marking.side else own for own in design)


def dynamic_markings(design: Design) -> list[Marking]:
    """The markings that have a dynamic lane."""
    return [marking for marking in design if marking.modes]


def switch_slots(marking: Marking) -> list[int]:
    """The slots of the day at whose start the lane switches."""
    return [int(slot) + 1 for slot in np.flatnonzero(np.diff(marking.modes))]


def painted(lanes: str, mode: int) -> str:
    """``lanes`` with any dynamic lane painted for good in ``mode``, left of the straight lanes if it turns left."""
    stop_lanes = parse_lanes(lanes)
    kinds = ["SL"[mode] if lane.kind == "D" else lane.kind for lane in stop_lanes]
    kinds.sort(key=lambda kind: kind != "L")
    return spell_lanes(lane._replace(kind=kind) for lane, kind in zip(stop_lanes, kinds, strict=True))


def _as_it_is(proposed: Junction, today: Lanes | None) -> Junction:
    """``proposed`` with today's lanes. Where those are not given, a dynamic lane goes straight."""
    stated = {} if today is None else lanes_by_side(today, proposed.arms)
    if unknown := set(stated) - set(proposed.arms):
        raise InputError(f"`today` names an arm {min(unknown)}, which the junction does not have.")
    arms = {}
    for side, arm in proposed.arms.items():
        arms[side] = replace(arm, lanes=stated.get(side) or painted(arm.lanes, 0))
        if "D" in arms[side].kinds:
            raise InputError(f"`today` has a D on {side}. Give the lanes as they are painted now: L or S.")
        if len(arms[side].kinds) != len(arm.kinds):
            raise InputError(
                f"On {side}, `today` has {len(arms[side].kinds)} lanes and `lanes` has {len(arm.kinds)}. "
                "The study compares markings of the same road, so give both the same number."
            )
        arms[side] = _with_bays(arms[side], arm)
    junction = replace(proposed, **arms)
    junction.check_buildable()
    return junction


def _with_bays(arm: Approach, other: Approach) -> Approach:
    """``arm`` with the bays of another description of the same road, if it states none itself."""
    lengths_m = [[lane.length_m for lane in one.stop_lanes] for one in (arm, other)]
    if arm.bays_m and other.bays_m and lengths_m[0] != lengths_m[1]:
        raise InputError(
            f'`today` and `lanes` have different bays: "{arm.lanes}" and "{other.lanes}". '
            "The study compares markings of the same road, so give both the same lengths."
        )
    lanes = map(StopLane, arm.kinds, map(min, *lengths_m))
    return replace(arm, lanes=spell_lanes(lanes))


def _candidate(arm: Approach, volumes: NDArray[Any]) -> str:
    """The approach's lanes with ``D`` for the one that could serve either movement, if there is one."""
    left = arm.serving(LEFT)
    straight = arm.serving(STRAIGHT)
    spare = []
    if "L" in arm.kinds and len(straight) > 1:
        spare.append(straight[0])
    if len(left) > 1 and straight and not arm.shares_left:
        spare.append(left[-1])
    if not spare:
        return arm.lanes
    left_is_fuller = volumes[LEFT] / len(left) > volumes[STRAIGHT] / len(straight)
    place = spare[0] if left_is_fuller else spare[-1]
    lanes = list(arm.stop_lanes)
    lanes[place] = lanes[place]._replace(kind="D")
    return spell_lanes(lanes)
