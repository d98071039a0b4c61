"""The jobs of a benchmark, as a worker runs them."""

import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dynalane.envs.scenarios.base import Scenario
from dynalane.errors import DynalaneError
from dynalane.experiments.bench.entrants import BenchController, BenchScenario, scenario_digest
from dynalane.experiments.bench.tracking import tracking_files
from dynalane.experiments.episodes import run_episode, tuned_name
from dynalane.experiments.trace import Trace

DIFFERS = "has changed since the benchmark began, or differs on the worker."
_KEPT_SCENARIOS = 16
_loaded: dict[str, Scenario] = {}
_one_at_a_time = threading.Lock()  # the working folder and the imported modules are the whole process's


@dataclass(frozen=True)
class Venue:
    """Where a job runs: the caller's working folder, and the scenario with the digest that it has there."""

    working_folder: str
    scenario: BenchScenario
    digest: str


def tune_job(venue: Venue, rules: str) -> dict[str, Any]:
    """A rule pair's name with the parameters that suit the scenario."""
    with _entered(venue) as scenario:
        return {"controller": tuned_name(rules, scenario)}


def episode_job(
    venue: Venue, controller: BenchController, digest: str, seed: int, engine: str
) -> dict[str, Any]:
    """One episode's result, with its trace and the files that a user's controller read."""
    with _entered(venue) as scenario:
        if controller.folder and controller.digest() != digest:
            raise DynalaneError(f"{controller.name} {DIFFERS}")
        trace = Trace()
        ours = controller.is_rule or controller.folder
        with contextlib.nullcontext(dict[str, str]()) if ours else tracking_files() as files:
            result = run_episode(scenario, controller.playable(), seed, engine, quiet=True, watch=trace)
        return result | {"trace": trace.plain(), "files_read": files}


def explained(error: BaseException) -> str:
    """An error as one message."""
    return str(error) if isinstance(error, DynalaneError) else f"{type(error).__name__}: {error}"


@contextlib.contextmanager
def _entered(venue: Venue) -> Iterator[Scenario]:
    """Yield the scenario, in the caller's working folder if this machine has it."""
    folder = venue.working_folder if os.path.isdir(venue.working_folder) else os.curdir
    with _one_at_a_time, contextlib.chdir(folder):
        try:
            yield _checked_scenario(venue)
        except (Exception, SystemExit) as error:  # a user's own kind of error may not survive the way back
            raise DynalaneError(explained(error)) from None


def _checked_scenario(venue: Venue) -> Scenario:
    key = os.getcwd() + venue.digest
    scenario = _loaded.pop(key, None) or venue.scenario.load()
    if scenario_digest(scenario) != venue.digest:
        raise DynalaneError(f"A file of {venue.scenario.name}, or Dynalane itself, {DIFFERS}")
    _loaded[key] = scenario
    if len(_loaded) > _KEPT_SCENARIOS:
        del _loaded[next(iter(_loaded))]
    return scenario
