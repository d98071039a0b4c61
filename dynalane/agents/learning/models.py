"""Loading the models that training saves, those of earlier formats included."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from torch import Tensor, nn

from dynalane import checkpoints
from dynalane.errors import InputError

NETWORK = "network."
"""The prefix of the network's tensors in a checkpoint; the optimiser's are beside them."""

S = TypeVar("S")

# In format 1, these three kinds shared one set of settings. These are the defaults of those that decide how a
# model plays; a stored model states the others, and may state these.
_FORMAT_1_KINDS = ("mtgad", "mtgad-plus", "frap")
_FORMAT_1_DEFAULTS = {
    "rich": False,
    "policy_gradient": False,
    "competition": False,
    "joint_target": True,
    "stickiness": 0.0,
    "lane_every_s": 60,
    "lane_commit_s": 60,
}
_SHARED = ["envs", "batch", "learning_rate", "hidden", "attention", "predictor", "gamma_phase", "gamma_lane"]
_OF_POLICIES = ["trace", "entropy", "lane_entropy", "switch_s"]
_OF_Q_LEARNING = [
    "updates",
    "memory",
    "target_rate",
    "explore_phase",
    "explore_lane",
    "phase_steps",
    "stickiness",
]


def describe(folder: Path) -> dict[str, Any]:
    """A model's record, with the ``kind`` and ``settings`` that it has today, and the ``stored_kind``."""
    record = checkpoints.describe(folder)
    record["stored_kind"] = record["kind"]
    if not isinstance(record.get("settings"), dict):
        raise InputError(f"{folder} holds a model of kind {record['kind']}, without an agent's settings.")
    if record["format"] == 1 and record["kind"] in _FORMAT_1_KINDS:
        try:
            record["kind"], record["settings"] = _from_format_1(_FORMAT_1_DEFAULTS | record["settings"])
        except (TypeError, ArithmeticError) as error:
            raise InputError(f"{folder / checkpoints.INDEX} has bad settings: {error}") from None
    return record


def stored_settings(folder: Path, kind: type[S]) -> S:
    """A model's settings."""
    try:
        return msgspec.convert(describe(folder)["settings"], kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{folder / checkpoints.INDEX} has bad settings: {error}") from None


def load_weights(network: nn.Module, folder: Path) -> Mapping[str, Tensor]:
    """Put a model's weights in ``network``, and return all its tensors."""
    tensors, _ = checkpoints.load(folder, checkpoints.describe(folder)["kind"])
    weights = {name.removeprefix(NETWORK): t for name, t in tensors.items() if name.startswith(NETWORK)}
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"The weights in {folder} do not fit the network that the settings describe: {error}"
        ) from None
    return tensors


def _from_format_1(old: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The agent that has this model's network and inputs, and the settings with which it plays the same."""

    def kept(names: list[str]) -> dict[str, Any]:
        return {name: old[name] for name in names if name in old}

    every_s = old["lane_every_s"]
    lasting = old["lane_commit_s"] > every_s
    new = kept([*_SHARED, "lane_every_s"]) | {
        "lane_commit_s": max(round(old["lane_commit_s"] / every_s), 1) * every_s
    }
    if old["policy_gradient"]:
        own = {"raw_counts": not old["rich"], "switch_margin": 5.0 * lasting}
        own |= {"surroundings": False, "slow_weight": 0.0, "exit_weight": 0.0, "tail_weight": 0.0}
        return "mtgad-plus", new | kept(_OF_POLICIES) | own
    new |= kept(_OF_Q_LEARNING) | {"switch_margin": 0.13 * lasting}
    if old["competition"]:
        new["attention"] = True  # it was not read
    if old["rich"]:
        return "frap", new | kept(["competition", "switch_cost"])
    return "mtgad", new | {
        "network": "frap" if old["competition"] else "mtgad",
        "raw_counts": True,
        "dueling": False,
        "switch_evidence": 0.0,
        "quiet_per_minute": 0.0,
        "split_weight": 0.0 if old["joint_target"] else 1.0,
    }
