"""Critical lane volumes and delay by formula, for every marking of a junction at once.

This ranks sites and proposes timetables. No verdict rests on it: a study simulates what it proposes.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.heuristics.webster import SATURATION_PER_HOUR
from dynalane.envs.control.timing import Timing
from dynalane.experiments.study.designs import Choices, painted
from dynalane.sumo_networks.compass import LEFT, RIGHT, SIDES, STRAIGHT
from dynalane.sumo_networks.junction import Approach, parse_lanes
from dynalane.sumo_networks.phasing import AXES

Floats = NDArray[np.float64]

_PERMITTED_HEADWAYS = 1.4  # a permitted left turn's follow-up time, in saturation headways
_LONGEST_CYCLE_S = 150
_OVERFLOW_H = 0.5  # how long an overload is taken to last


class Loading(NamedTuple):
    """Arrays ``[interval, state of N, E, S, W]``.

    An approach's states are its fixed markings and then, if it can have one, its dynamic lane in each mode.
    """

    critical_volume: Floats  # the sum of critical lane volumes, in vehicles an hour
    delayed: Floats  # vehicles delayed at any time, which is vehicle-hours of delay an hour


class _Group(NamedTuple):
    """The lanes that one green serves."""

    volume: Floats  # vehicles an hour
    ratio: Floats  # the fullest lane's volume over saturation flow
    min_green_s: Floats
    change_s: Floats


def loading(choices: Choices, per_hour: Floats, saturation_loss: float, timing: Timing) -> Loading:
    """Load every combination of markings with ``per_hour``, ``[interval, side, turn]``."""
    seconds = timing.resolved({})
    groups = {
        side: _states(choices, side, per_hour[:, n], saturation_loss, seconds) for n, side in enumerate(SIDES)
    }
    roads = [_rings(choices, groups, *axis) for axis in AXES]
    ratio = sum(_longest([[group.ratio for group in ring] for ring in rings]) for rings in roads)
    lost_s = sum(_longest([[group.change_s for group in ring] for ring in rings]) for rings in roads)
    webster_s = np.minimum((1.5 * lost_s + 5) / (1 - np.minimum(ratio, 0.95)), _LONGEST_CYCLE_S)
    per_ratio_s = (webster_s - lost_s) / np.maximum(ratio, 1e-9)

    def green_s(group: _Group) -> Floats:
        return np.asarray(np.maximum(group.ratio * per_ratio_s, group.min_green_s))

    lengths_s = [_longest([[green_s(g) + g.change_s for g in ring] for ring in rings]) for rings in roads]
    cycle_s = np.maximum(lengths_s[0] + lengths_s[1], 1)
    delayed = np.zeros_like(cycle_s)
    for rings, length_s in zip(roads, lengths_s, strict=True):
        for ring in rings:
            usable_s = length_s - sum(group.change_s for group in ring)
            stretch = usable_s / np.maximum(sum(map(green_s, ring)), 1e-9)
            for group in ring:
                delayed += group.volume * _delay_s(group, green_s(group) * stretch, cycle_s) / 3600
    return Loading(np.asarray(ratio * SATURATION_PER_HOUR), delayed)


def _longest(values: list[list[Floats]]) -> Floats:
    """The larger of the rings' sums."""
    return np.asarray(functools.reduce(np.maximum, map(sum, values)))


def _rings(choices: Choices, groups: dict[str, list[_Group]], one: str, other: str) -> list[list[_Group]]:
    """The sequences of greens that run side by side on one road."""
    if any(side in choices.fixed and choices.junction.phasing(side) == "split" for side in (one, other)):
        return [[_together(*groups[one]), _together(*groups[other])]]
    return [[groups[one][LEFT], groups[other][STRAIGHT]], [groups[other][LEFT], groups[one][STRAIGHT]]]


def _together(left: _Group, through: _Group) -> _Group:
    most = _Group(*map(np.maximum, left, through))
    return most._replace(volume=left.volume + through.volume)


def _delay_s(group: _Group, green_s: Floats, cycle_s: Floats) -> Floats:
    """The uniform and overflow terms of the Highway Capacity Manual."""
    green = np.clip(green_s / cycle_s, 0.01, 0.99)
    load = group.ratio / green
    capacity = np.maximum(group.volume, 1) / np.maximum(load, 1e-9)
    uniform_s = 0.5 * cycle_s * (1 - green) ** 2 / (1 - np.minimum(load, 1) * green)
    excess = load - 1 + np.sqrt((load - 1) ** 2 + 4 * load / (capacity * _OVERFLOW_H))
    return np.asarray(uniform_s + 900 * _OVERFLOW_H * excess)


def _states(
    choices: Choices, side: str, per_hour: Floats, saturation_loss: float, seconds: dict[str, int]
) -> list[_Group]:
    """An approach's left and through groups, with its states along its own axis."""
    states = [np.zeros((2, len(_Group._fields), len(per_hour)))]
    if side in choices.fixed:
        states = [_groups(choices.approach(side, lanes), per_hour, seconds) for lanes in choices.fixed[side]]
    if side in choices.dynamic:
        arm = choices.approach(side, choices.dynamic[side])
        states += [_groups(arm, per_hour, seconds, mode, saturation_loss) for mode in (0, 1)]
    shape = [len(per_hour), *(len(states) if other == side else 1 for other in SIDES)]
    return [_Group(*(field.reshape(shape) for field in group)) for group in np.stack(states, -1)]


def _groups(
    arm: Approach, per_hour: Floats, seconds: dict[str, int], mode: int = 0, saturation_loss: float = 0.0
) -> Floats:
    """``[left or through, field of _Group, interval]`` for one state of an approach."""
    kinds = [lane.kind for lane in parse_lanes(painted(arm.lanes, mode))]
    left_lanes = sum("L" in kind for kind in kinds) - saturation_loss * mode
    straight_lanes = sum("S" in kind for kind in kinds) - saturation_loss * (1 - mode)
    right_lanes = kinds.count("R")
    right_shares = any("R" in kind and kind != "R" for kind in kinds)
    left = per_hour[:, LEFT]
    straight = per_hour[:, STRAIGHT]
    right = per_hour[:, RIGHT] * (right_shares or arm.right_turns != "yield")
    permitted = arm.left_phasing == "permitted"
    headways = _PERMITTED_HEADWAYS if permitted else 1
    left_lane = headways * left / max(left_lanes, 1)
    through_lane = straight / max(straight_lanes, 1)
    if right_shares:
        through_lane = np.maximum(through_lane, (straight + right) / max(straight_lanes + right_lanes, 1))
    else:
        through_lane = np.maximum(through_lane, right / max(right_lanes, 1))
    if any("L" in kind and kind != "L" for kind in kinds):
        through_lane = np.maximum(through_lane, (headways * left + straight + right) / len(kinds))
    change_s = seconds["yellow_s"] + seconds["all_red_s"]
    has_left_phase = (left > 0) * (not permitted)
    has_phase = straight + right > 0
    through_green_s = max(seconds["min_green_s"], arm.pedestrian_green_s)
    return np.array(
        [
            [
                left,
                left_lane / SATURATION_PER_HOUR,
                seconds["min_green_s"] * has_left_phase,
                change_s * has_left_phase,
            ],
            [
                straight + right,
                through_lane / SATURATION_PER_HOUR,
                through_green_s * has_phase,
                change_s * has_phase,
            ],
        ]
    )
