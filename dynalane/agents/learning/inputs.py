"""From observations to what a branch reads: features of each movement, and each choice's groups of movements."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dynalane.agents.learning.movements import LANE_GROUPS, Floats, MergedSignal
from dynalane.envs.control.features import View
from dynalane.envs.control.state import BAND_EDGES_M

_VEHICLES = 10.0
PER_MINUTE = 8.0
_AGE_S = 60.0
_HOLD_S = 300
_BANDS = tuple(f"moving_to_{edge_m}_m" for edge_m in BAND_EDGES_M)

Named = Mapping[str, Any]
_NONE: Named = {}


class Perception(NamedTuple):
    """What an agent knows at one step, by merged movement. The junction is the first axis of each array."""

    seen: View[Any]
    signal: MergedSignal
    allowed_phases: NDArray[np.bool_]  # [phase]
    allowed_modes: NDArray[np.bool_]  # [dynamic lane, mode]
    predicted: Floats  # [movement] arrivals per minute, from the predictor
    mean_vehicles: Floats  # [movement] on the approach or waiting to enter, over the last whole minute


class BranchInput(NamedTuple):
    """One branch's input. A phase is one decision with many choices; each dynamic lane is one with two."""

    movements: Tensor  # [batch, movement, feature]
    weights: Tensor  # [batch, movement] how much each counts: 0 for padding
    groups: Tensor  # [batch, decision, choice, group, movement] flags
    actions: Tensor  # [batch, decision, choice, feature], starting with ``current``
    allowed: Tensor  # [batch, decision, choice] flags
    log_traffic: Tensor  # [batch, 1] the logarithm of how busy the junction is

    @property
    def current(self) -> Tensor:
        """``[batch, decision, choice]`` 1 for the choice that is in force."""
        return self.actions[..., 0]

    def of(self, rows: Tensor) -> "BranchInput":
        """The input of some rows of the batch."""
        return BranchInput(*(part.index_select(0, rows) for part in self))

    def extent(self) -> tuple[Tensor, Tensor]:
        """``[batch]`` how many choices, and how many movements, come before what is only padding or forbidden."""
        matters = (self.allowed | (self.current > 0)).any(1)
        choices = (matters * torch.arange(1, matters.shape[1] + 1)).amax(1)
        return choices, self.weights.count_nonzero(1).clamp(min=1)

    def cropped(self, rows: Tensor, choices: int, movements: int) -> "BranchInput":
        """The input of some rows, without the padding beyond their :meth:`extent`."""
        return self._replace(
            movements=self.movements[:, :movements],
            weights=self.weights[:, :movements],
            groups=self.groups[:, :, :choices, :, :movements],
            actions=self.actions[:, :, :choices],
            allowed=self.allowed[:, :, :choices],
        ).of(rows)

    def changes(self, choices: Tensor) -> Tensor:
        """``[batch]`` how many of ``[batch, decision]`` choices are not the current ones."""
        return (1 - self.current.gather(-1, choices[..., None])).sum((1, 2))


class Names(NamedTuple):
    """What a branch reads, in the order of its network's columns."""

    features: tuple[str, ...]  # of each movement
    groups: tuple[str, ...]  # of each choice
    actions: tuple[str, ...] = ("current",)  # features of each choice


RAW_PHASE = Names(("waiting", "vehicles", "green", "age"), ("served", "rest"))
RAW_LANE = Names(("vehicles", "predicted"), LANE_GROUPS)
RICH_PHASE = Names(
    features=(
        *("waiting_per_lane", "vehicles_per_lane", "green", "age", "waiting_share", "vehicles_share"),
        *("protected", "green_age", "inverse_lanes", "rate_5min", "exit_queue", "log_traffic", *_BANDS),
    ),
    groups=("served", "rest"),
    actions=("current", "share_staying", "share_protected", "share_served"),
)
RICH_LANE = Names(
    features=(
        *("vehicles", "predicted", "rate_5min", "rate_1min", "mean_vehicles", "mean_vehicles_share"),
        *("inverse_fixed_lanes", "inverse_lanes", "predicted_per_lane", "predicted_per_fixed_lane"),
        "log_traffic",
    ),
    groups=LANE_GROUPS,
    actions=("current", "left", "hold", "crosses", "log_traffic"),
)


def raw_phase_input(now: Perception) -> BranchInput:
    """The MT-GAD paper's ``w, q, sig, t`` as plain counts of the whole approach."""
    seen = now.seen
    features = {
        "waiting": squash(seen.waiting + seen.backlog),
        "vehicles": squash(seen.vehicles + seen.backlog),
    }
    return phase_input(now, RAW_PHASE, features)


def raw_lane_input(now: Perception) -> BranchInput:
    """The paper's ``q, p`` as plain counts at this step."""
    features = {
        "vehicles": squash(now.seen.vehicles + now.seen.backlog),
        "predicted": now.predicted / PER_MINUTE,
    }
    return lane_input(now, RAW_LANE, features)


def rich_phase_input(
    now: Perception, names: Names, features: Named = _NONE, groups: Named = _NONE, actions: Named = _NONE
) -> BranchInput:
    """The paper's features, the distance bands, lanes open, arrival rates, the exit's queue, and any given."""
    seen = now.seen
    signal = now.signal
    waiting = seen.waiting + seen.backlog
    vehicles = seen.vehicles + seen.backlog
    lanes = np.maximum(seen.lanes, 1)
    traffic = _traffic(vehicles, signal)
    moving = np.moveaxis(seen.moving, -1, 0) * (2 / np.sqrt(traffic))
    features = {
        **features,
        "waiting_per_lane": squash(waiting * 2 / lanes),
        "vehicles_per_lane": squash(vehicles * 2 / lanes),
        "waiting_share": waiting / traffic,
        "vehicles_share": vehicles / traffic,
        "protected": (seen.phase[:, None] @ signal.protects)[:, 0],
        "green_age": np.minimum(seen.age_s / _AGE_S * seen.green * 2, 1),
        "inverse_lanes": 1 / lanes,
        "rate_5min": seen.rate_5min / PER_MINUTE,
        "exit_queue": squash(seen.exit_queue),
        "log_traffic": np.log(traffic / _VEHICLES),
        **dict(zip(_BANDS, moving, strict=True)),
    }
    staying = signal.serves * seen.green[:, None]
    groups = {**groups, "staying": staying, "starting": signal.serves - staying}
    served = np.maximum(signal.serves.sum(-1), 1)
    actions = {
        **actions,
        "share_staying": staying.sum(-1) / served,
        "share_protected": signal.protects.sum(-1) / served,
        "share_served": served / np.maximum(signal.present.sum(-1, keepdims=True), 1),
    }
    return phase_input(now, names, features, groups, actions)


def rich_lane_input(now: Perception, names: Names, features: Named = _NONE) -> BranchInput:
    """The paper's features, and also recent rates and counts, the lanes, and how long a mode is still held."""
    seen = now.seen
    predicted = now.predicted / PER_MINUTE
    lanes = np.maximum(seen.lanes, 1)
    fixed_lanes = np.maximum(now.signal.fixed_lanes, 1)
    traffic = _traffic(now.mean_vehicles, now.signal)
    log_traffic = np.log(traffic / _VEHICLES)
    log_rate_1min = np.log((seen.rate_1min + 2) / PER_MINUTE) * 2
    log_rate_5min = np.log((seen.rate_5min + 2) / PER_MINUTE) * 2
    features = {
        **features,
        "vehicles": squash(seen.vehicles + seen.backlog),
        "predicted": predicted,
        "rate_5min": seen.rate_5min / PER_MINUTE,
        "rate_1min": seen.rate_1min / PER_MINUTE,
        "mean_vehicles": squash(now.mean_vehicles),
        "mean_vehicles_share": now.mean_vehicles / traffic,
        "inverse_fixed_lanes": 1 / fixed_lanes,
        "inverse_lanes": 1 / lanes,
        "predicted_per_lane": predicted / lanes,
        "predicted_per_fixed_lane": predicted / fixed_lanes,
        "log_traffic": log_traffic,
        "log_rate_1min": log_rate_1min,
        "log_rate_5min": log_rate_5min,
        "rate_change": (log_rate_1min - log_rate_5min) * 2,  # a change of demand shows first as a ratio
    }
    actions = {
        "left": np.array([0, 1]),
        "hold": (seen.hold_s / _HOLD_S + seen.clearing)[..., None],
        "crosses": now.signal.crosses[..., None],
        "log_traffic": log_traffic[..., None],
    }
    return lane_input(now, names, features, actions)


def phase_input(
    now: Perception, names: Names, features: Named, groups: Named = _NONE, actions: Named = _NONE
) -> BranchInput:
    """Pick ``names`` from the arrays given and from those that every phase branch has."""
    seen = now.seen
    signal = now.signal
    features = {"green": seen.green, "age": np.minimum(seen.age_s / _AGE_S, 2), **features}
    groups = {"served": signal.serves, "rest": signal.present[:, None] - signal.serves, **groups}
    actions = {"current": seen.phase, **actions}
    return _as_input(
        movements=_columns(features, names.features),
        weights=signal.present,
        groups=np.stack([groups[name] for name in names.groups], 2)[:, None] > 0,
        actions=_columns(actions, names.actions)[:, None],
        allowed=now.allowed_phases[:, None],
        log_traffic=np.log(_traffic(seen.vehicles + seen.backlog, signal) / _VEHICLES),
    )


def lane_input(now: Perception, names: Names, features: Named, actions: Named = _NONE) -> BranchInput:
    """Pick ``names`` from the arrays given. A lane that is clearing counts as being in its new mode."""
    left = now.seen.target_mode
    actions = {"current": np.stack([1 - left, left], -1), **actions}
    return _as_input(
        movements=_columns(features, names.features),
        weights=now.signal.present,
        groups=now.signal.lane_groups > 0,
        actions=_columns(actions, names.actions),
        allowed=now.allowed_modes,
        log_traffic=np.log(_traffic(now.mean_vehicles, now.signal) / _VEHICLES),
    )


def squash(vehicles: Any) -> Any:
    """Near linear for ordinary queues, and logarithmic for jams."""
    return np.log1p(vehicles * (0.4 / _VEHICLES)) * 3


def _as_input(**parts: NDArray[Any]) -> BranchInput:
    return BranchInput(**{name: torch.as_tensor(part) for name, part in parts.items()})


def _columns(arrays: Named, names: tuple[str, ...]) -> Floats:
    """The arrays side by side on a new last axis, each broadcast to the first one's shape."""
    stacked = np.empty((len(names), *arrays[names[0]].shape), np.float32)
    for column, name in enumerate(names):
        stacked[column] = arrays[name]
    return np.ascontiguousarray(np.moveaxis(stacked, 0, -1))


def _traffic(vehicles: Floats, signal: MergedSignal) -> Floats:
    """``[junction, 1]`` the mean vehicles of a movement, plus a few so that it can divide."""
    movements = np.maximum(signal.present.sum(-1, keepdims=True), 1)
    return np.asarray(3 + vehicles.sum(-1, keepdims=True) / movements)
