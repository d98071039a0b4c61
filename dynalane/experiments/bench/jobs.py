"""A benchmark's scenarios and jobs."""

import functools
import re
from dataclasses import dataclass, field
from typing import Any

from dynalane.agents.registry import fingerprint, model_folder
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.load import load_scenario
from dynalane.errors import DynalaneError
from dynalane.experiments.episodes import run_episode, tuned_name
from dynalane.experiments.resuming import file_digest, key_of
from dynalane.experiments.trace import Trace

_PERIOD = re.compile(r"(.*)@(\d\d?:\d\d)-(\d\d?:\d\d)")


@dataclass(frozen=True)
class Setting:
    """A scenario as a job names it. ``name`` may end in a period, as in ``day@07:00-09:00``."""

    name: str
    options: dict[str, Any] = field(hash=False)

    @functools.lru_cache(maxsize=16)  # noqa: B019
    def _load(self, digest: str) -> Scenario:
        match = _PERIOD.fullmatch(self.name)
        period = {"start": match[2], "end": match[3]} if match else {}
        return load_scenario(match[1] if match else self.name, **(self.options | period))

    def load(self, digest: str = "") -> Scenario:
        """The scenario. A worker keeps it for as long as jobs bring the same ``digest``."""
        return self._load(digest) if digest else self._load.__wrapped__(self, "")

    def digest(self) -> str:
        """Changes with the settings, the files behind them, and the code that simulates."""
        scenario = self.load()
        return key_of(scenario.described(), [file_digest(path) for path in scenario.files_read()])


def tune_job(setting: Setting, digest: str, controller: str) -> dict[str, Any]:
    """A rule pair's name with the parameters that suit the scenario."""
    return {"controller": tuned_name(controller, setting.load(digest))}


def episode_job(
    setting: Setting, digest: str, controller: str, weights: str, seed: int, engine: str
) -> dict[str, Any]:
    """One episode's result, with its trace."""
    if model_folder(controller) and fingerprint(controller) != weights:
        raise DynalaneError(f"{controller} has changed since the benchmark began, or differs on this worker.")
    trace = Trace()
    result = run_episode(
        setting.load(digest),
        controller,
        seed,
        engine,
        sumo_args=["--no-warnings"] * (engine == "sumo"),
        watch=trace,
    )
    return result | {"trace": trace.plain()}
