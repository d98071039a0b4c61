"""The controllers and scenarios of a benchmark, from the ways in which a user may name and label them."""

import glob
import hashlib
import os
import pickle
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
import pandas as pd

from dynalane import checkpoints
from dynalane.agents.controller import Adapted, as_controller
from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.predicting import Predicting
from dynalane.agents.registry import fingerprint, model_folder
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.load import load_scenario
from dynalane.errors import InputError
from dynalane.experiments.episodes import object_name
from dynalane.experiments.resuming import file_digest, key_of

_PERIOD = re.compile(r"(.*)@(\d\d?:\d\d)-(\d\d?:\d\d)")
_LABELLED = re.compile(r"((?:[^=()]|\([^()]*\))+)=(.+)", re.DOTALL)  # an = in brackets is an argument's


@dataclass(frozen=True)
class BenchController:
    """One controller. Those that share a label are one method's training seeds, and are pooled into one row.

    Attributes:
        name: As ``make_controller`` takes it or, for an object given in Python, a name made up for it.
        pickled: That object.
    """

    label: str
    name: str
    pickled: bytes = field(default=b"", repr=False)

    @property
    def is_rule(self) -> bool:
        return not self.pickled and RuleController.parse(self.name) is not None

    @property
    def folder(self) -> Path | None:
        """Its checkpoint, if it is a shipped agent or one that ``train`` wrote."""
        return None if self.pickled else model_folder(self.name)

    def playable(self) -> Any:
        """What ``run_episode`` takes."""
        return pickle.loads(self.pickled) if self.pickled else self.name

    def digest(self) -> str:
        """Changes with its weights or its own source."""
        return hashlib.sha256(self.pickled).hexdigest() if self.pickled else fingerprint(self.name)


@dataclass(frozen=True)
class BenchScenario:
    """A scenario by its name and settings, which a worker can load for itself."""

    label: str
    name: str
    settings: dict[str, Any] = field(hash=False)

    def load(self) -> Scenario:
        return load_scenario(self.name, **self.settings)


def scenario_digest(scenario: Scenario) -> str:
    """Changes with the settings, the files or count table behind them, and the code that simulates."""
    parts = [file_digest(path) for path in scenario.files_read()]
    if isinstance(counts := scenario.options.counts, pd.DataFrame):
        parts.append(hashlib.sha256(pd.util.hash_pandas_object(counts, index=False).to_numpy()).hexdigest())
    return key_of(scenario.described(), parts)


def labelled(given: Any) -> list[tuple[str | None, Any]]:
    """Each thing with its label, if it has one: from ``{label: one or many}``, or from ``"LABEL=THING"``."""
    if isinstance(given, Mapping):
        return [(str(label), thing) for label, things in given.items() for thing in _listed(things)]
    return [_split(thing) if isinstance(thing, str) else (None, thing) for thing in _listed(given)]


def matching(name: str) -> list[str]:
    """The paths that ``name`` matches if it has a ``*``, which a shell leaves alone behind a label."""
    if "*" not in name or os.path.exists(name):
        return [name]
    return sorted(glob.glob("*".join(map(glob.escape, name.split("*"))))) or [name]


def controllers_of(given: Any) -> list[BenchController]:
    """The controllers that ``bench`` was given, each once."""
    found: list[BenchController] = []
    for label, thing in labelled(given):
        if isinstance(thing, str | os.PathLike):
            text = os.fspath(thing)
            models = [name for name in matching(text) if Path(name, checkpoints.INDEX).is_file()]
            found += [BenchController(label or name, name) for name in models or [text]]
        else:
            found.append(_from_object(thing, label, found))
    if not found:
        raise InputError("`controllers` is empty, so there is nothing to compare.")
    return list(dict.fromkeys(found))


def scenarios_of(given: Any, settings: Mapping[str, Any]) -> list[BenchScenario]:
    """The scenarios that ``bench`` was given, each once. A name may end in a period: ``day@07:00-09:00``."""
    found: dict[str, BenchScenario] = {}
    for label, thing in labelled(given):
        scenario = _scenario(label, thing, dict(settings))
        first = found.setdefault(scenario.label, scenario)
        if first is not scenario and scenario_digest(first.load()) != scenario_digest(scenario.load()):
            raise InputError(f"Two of `scenarios` are called {scenario.label!r}. Give each its own label.")
    if not found:
        raise InputError("`scenarios` is empty, so there is nothing to run.")
    return list(found.values())


def _scenario(label: str | None, thing: Any, settings: dict[str, Any]) -> BenchScenario:
    if isinstance(thing, Scenario):
        loaded = load_scenario(thing, **settings)
        return BenchScenario(label or loaded.name, loaded.name, loaded.options.given())
    text = os.fspath(thing)
    if not (period := _PERIOD.fullmatch(text)):
        return BenchScenario(label or text, text, settings)
    if settings.get("start") or settings.get("end"):
        raise InputError(f"{text} has its own period, so `start` and `end` cannot apply to it.")
    return BenchScenario(label or text, period[1], settings | {"start": period[2], "end": period[3]})


def _from_object(thing: Any, label: str | None, earlier: list[BenchController]) -> BenchController:
    kind = object_name(thing)
    namesakes = sum(other.name.partition(" #")[0] == kind for other in earlier)
    name = f"{kind} #{namesakes + 1}" if namesakes else kind
    controller = as_controller(thing)
    if isinstance(controller, Adapted) and isinstance(controller.wrapped, Predicting):
        thing = controller.wrapped  # it leaves a model's environment behind
    try:
        return BenchController(label or name, name, cloudpickle.dumps(thing))
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"{name} cannot be sent to a worker ({error}). Name it as module:object.") from None


def _listed(things: Any) -> list[Any]:
    return list(things) if isinstance(things, Iterable) and not isinstance(things, str) else [things]


def _split(text: str) -> tuple[str | None, str]:
    match = _LABELLED.fullmatch(text)
    # A path may have an = of its own, as in runs/gamma=0.9 or lr=1/agent.py:Agent.
    paths = [text, text.rpartition(":")[0], text.rpartition("@")[0]]
    if not match or any(os.path.exists(path) for name in paths for path in matching(name)):
        return None, text
    return match[1].strip(), match[2].strip()
