"""From a name to a controller or a learner. Torch is imported only for those that need it."""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from dynalane import checkpoints
from dynalane.agents.controller import Controller, as_controller
from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.heuristics.lanes import LANE_RULES
from dynalane.agents.heuristics.signals import SIGNAL_RULES
from dynalane.agents.mtgad.settings import PRESETS
from dynalane.agents.settings import SB3_PRESETS
from dynalane.errors import InputError

if TYPE_CHECKING:
    from dynalane.agents.training import Learner, TrainingRun

SHIPPED = Path(__file__).with_name("weights")
AGENTS = {**PRESETS, **SB3_PRESETS}


def model_folder(name: str) -> Path | None:
    """The checkpoint that ``name`` stands for: shipped weights, or a folder that ``train`` wrote."""
    if name in PRESETS and (SHIPPED / name).is_dir():
        return SHIPPED / name
    return Path(name) if not RuleController.parse(name) and Path(name).is_dir() else None


def make_controller(name: str) -> Controller:
    """A rule pair with its defaults, a shipped agent, a trained folder, or a user's ``module:object``."""
    if rules := RuleController.parse(name):
        return rules
    if folder := model_folder(name):
        if checkpoints.describe(folder)["kind"] in SB3_PRESETS:
            return _sb3().Sb3Agent.load(folder)  # type: ignore[no-any-return]
        from dynalane.agents.mtgad.agent import MtGad

        return MtGad.load(folder)
    source, _, attribute = name.rpartition(":")
    if not source or not attribute.isidentifier():
        raise InputError(
            f"There is no controller {name!r}. Use SIGNAL+LANES ({', '.join(SIGNAL_RULES)} + {', '.join(LANE_RULES)}), "
            "mtgad, mtgad-plus, a folder written by `dynalane train`, or module:object."
        )
    path = _source_file(source)
    names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    if attribute not in names:
        raise InputError(f"{path} has no {attribute!r}.")
    return as_controller(names[attribute])


def fingerprint(name: str) -> str:
    """A digest that changes with the weights or the source file behind a controller; empty for a rule."""
    if folder := model_folder(name):
        record = checkpoints.describe(folder)
        return hashlib.sha256(repr((record["sha256"], record.get("settings"))).encode()).hexdigest()
    if RuleController.parse(name):
        return ""
    controller = make_controller(name)
    digest = hashlib.sha256(_source_file(name.rpartition(":")[0]).read_bytes())
    for array in _arrays(controller, depth=3):
        digest.update(array)
    return digest.hexdigest()


def _arrays(thing: Any, depth: int) -> list[bytes]:
    """The weights that a user's controller holds, which may have come from a file that we know nothing of."""
    torch = sys.modules.get("torch")
    if torch and isinstance(thing, torch.nn.Module):
        thing, depth = thing.state_dict(), 1
    if torch and isinstance(thing, torch.Tensor):
        thing = thing.detach().cpu().numpy()
    if isinstance(thing, np.ndarray | np.number | float):
        return [np.asarray(thing).tobytes()]
    if not depth or inspect.isclass(thing) or inspect.ismodule(thing):
        return []
    parts = (
        thing
        if isinstance(thing, list | tuple)
        else (thing if isinstance(thing, dict) else getattr(thing, "__dict__", {})).values()
    )
    return [found for part in parts for found in _arrays(part, depth - 1)]


def _source_file(source: str) -> Path:
    if "" not in sys.path:
        sys.path.append("")  # a user's module is usually in the working folder
    if source.endswith(".py") and Path(source).is_file():
        return Path(source)
    try:
        found = importlib.util.find_spec(source)
    except (ImportError, ValueError):
        found = None
    if not found or not found.origin:
        raise InputError(f"There is no module or file {source!r} here or on Python's path.")
    return Path(found.origin)


def learner_factory(
    agent: str, changes: Mapping[str, Any], like: Path | None = None
) -> "Callable[[TrainingRun], Learner]":
    """How to build ``agent``'s learner, with some of its settings changed.

    Args:
        like: A model that training goes on from. Its settings stand in for today's defaults.
    """
    if agent not in AGENTS:
        raise InputError(f"There is no agent {agent!r}; there are {', '.join(AGENTS)}.")
    preset, record = AGENTS[agent], checkpoints.describe(like) if like else {}
    base = record.get("settings", {}) if record.get("kind") == agent else msgspec.to_builtins(preset)
    try:
        settings: Any = msgspec.convert(base | dict(changes), type(preset))
    except msgspec.ValidationError as error:
        raise InputError(
            f"{error}. The settings of {agent} are {', '.join(preset.__struct_fields__)}."
        ) from None
    if agent in SB3_PRESETS:
        return functools.partial(_sb3().Sb3Learner, settings)
    settings.refuse_unused(set(changes))
    if settings.policy_gradient:
        from dynalane.agents.mtgad.policy_learner import PolicyLearner

        return functools.partial(PolicyLearner, settings)
    from dynalane.agents.mtgad.learner import MtGadLearner

    return functools.partial(MtGadLearner, settings)


def _sb3() -> Any:
    if not importlib.util.find_spec("sb3_contrib"):
        raise InputError('The SB3 agents need an extra. In the Dynalane folder, run: pip install ".[sb3]"')
    return importlib.import_module("dynalane.agents.sb3")
