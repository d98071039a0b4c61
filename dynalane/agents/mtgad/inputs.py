"""From observations to what each branch reads: movement features, and each action's groups of movements."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dynalane.agents.lane_groups import Floats, Layout
from dynalane.agents.mtgad.settings import MtGadSettings
from dynalane.envs.control.features import View
from dynalane.envs.control.state import BAND_EDGES_M

_VEHICLES, _RATE, _SECONDS = 10.0, 8.0, 60.0


class BranchInput(NamedTuple):
    """One branch's input. A phase is one decision with many choices; each dynamic lane is one with two."""

    movements: Tensor  # [batch, movement, feature]
    present: Tensor  # [batch, movement] 1 unless it is padding
    groups: Tensor  # [batch, decision, choice, group, movement] flags
    actions: Tensor  # [batch, decision, choice, feature]; the first feature is 1 for the current choice
    allowed: Tensor  # [batch, decision, choice] flags
    level: Tensor  # [batch, 1] the logarithm of how busy the junction is

    def of(self, rows: Tensor) -> "BranchInput":
        """The input of some rows of the batch."""
        return BranchInput(*(part.index_select(0, rows) for part in self))

    def changes(self, choices: Tensor) -> Tensor:
        """``[batch]`` how many of ``[batch, decision]`` choices are not the current ones."""
        return (1 - self.actions[..., 0].gather(-1, choices[..., None])).sum((1, 2))


def feature_sizes(settings: MtGadSettings) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """Movement features, groups and action features of the phase branch, then of the lane branch."""
    if not settings.rich:
        return (4, 2, 1), (2, 4, 1)
    phase_features = 12 + len(BAND_EDGES_M)
    if settings.policy_gradient:
        return (phase_features, 2, 4), (14, 4, 5)
    return (phase_features, 3, 4), (11, 4, 5)


def phase_input(seen: View[Any], allowed: Any, layout: Layout, settings: MtGadSettings) -> BranchInput:
    """The paper's ``w, q, sig, t``; a phase's groups are the movements that it serves, and the rest."""
    backlog, green, age, current = seen.backlog, seen.green, seen.age_s / _SECONDS, seen.phase
    waiting, vehicles, serves = seen.waiting + backlog, seen.vehicles + backlog, layout.serves
    level, scale = _level(vehicles, layout)
    rest = layout.present[:, None] - serves
    features, groups, actions = (
        [squash(waiting), squash(vehicles), green, np.minimum(age, 2)],
        [serves, rest],
        [current],
    )
    if settings.rich:
        lanes, stays, count = (
            np.maximum(seen.lanes, 1),
            serves * green[:, None],
            np.maximum(serves.sum(-1), 1),
        )
        features[:2] = squash(waiting * 2 / lanes), squash(vehicles * 2 / lanes)
        features += [waiting / scale, vehicles / scale, (current[:, None] @ layout.protects)[:, 0]]
        features += [
            np.minimum(age * green * 2, 1),
            1 / lanes,
            seen.rate_5min / _RATE,
            squash(seen.exit_queue),
            level,
        ]
        features += list(np.moveaxis(seen.moving, -1, 0) * (2 / np.sqrt(scale)))
        if not settings.policy_gradient:
            groups = [stays, serves - stays, rest]
        actions += [
            stays.sum(-1) / count,
            layout.protects.sum(-1) / count,
            count / np.maximum(layout.present.sum(-1, keepdims=True), 1),
        ]
    parts = np.stack(groups, 2)[:, None] > 0, _columns(actions)[:, None], allowed[:, None]
    return BranchInput(*map(torch.as_tensor, (_columns(features), layout.present, *parts, level)))


def lane_input(
    seen: View[Any], allowed: Any, layout: Layout, settings: MtGadSettings, predicted: Floats, usual: Floats
) -> BranchInput:
    """The paper's ``q, p``; a mode's groups are its movement, the other, the opposite one, and the rest.

    Args:
        predicted: ``[batch, movement]`` arrivals per minute.
        usual: ``[batch, movement]`` the last minute's mean vehicles.
    """
    vehicles, coming, target = (
        seen.vehicles + seen.backlog,
        predicted / _RATE,
        seen.target_mode,
    )
    level, scale = _level(usual, layout)
    features, actions = [squash(vehicles), coming], [_columns([1 - target, target])]
    if settings.rich:
        lanes, fixed = np.maximum(seen.lanes, 1), np.maximum(layout.fixed_lanes, 1)
        features += [seen.rate_5min / _RATE, seen.rate_1min / _RATE, squash(usual), usual / scale]
        features += [1 / fixed, 1 / lanes, coming / lanes, coming / fixed, level]
        if settings.policy_gradient:  # a change of demand shows first as a ratio
            recent, settled = (np.log((rate + 2) / _RATE) * 2 for rate in (seen.rate_1min, seen.rate_5min))
            features += [recent, settled, (recent - settled) * 2]
        of_lane = seen.hold_s / 300 + seen.clearing, layout.crosses, level
        actions += [np.array([0, 1]), *(part[..., None] for part in of_lane)]
    parts = _columns(features), layout.present, layout.lane_groups > 0, _columns(actions), allowed, level
    return BranchInput(*map(torch.as_tensor, parts))


def squash(vehicles: Any) -> Any:
    """Near linear for ordinary queues, and logarithmic for the jams of early training."""
    return np.log1p(vehicles * (0.4 / _VEHICLES)) * 3


def _columns(features: Sequence[Any]) -> Floats:
    """The features side by side on a new last axis, each broadcast to the first one's shape."""
    stacked = np.empty((*features[0].shape, len(features)), np.float32)
    for column, feature in enumerate(features):
        stacked[..., column] = feature
    return stacked


def _level(vehicles: Floats, layout: Layout) -> tuple[Floats, Floats]:
    """The mean vehicles of a movement, plus a few: as a logarithm around zero, and as a scale for counts."""
    scale = 3 + vehicles.sum(-1, keepdims=True) / np.maximum(layout.present.sum(-1, keepdims=True), 1)
    return np.log(scale / _VEHICLES), scale
