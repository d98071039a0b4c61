"""Running a benchmark's jobs so that it can stop at any point and resume without repeating or losing a result."""

import dataclasses
import functools
import itertools
import logging
import os
import queue
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any

from tqdm import tqdm

from dynalane import checkpoints
from dynalane.envs.scenarios.base import Scenario
from dynalane.errors import DynalaneError
from dynalane.experiments.bench.entrants import BenchController, BenchScenario, scenario_digest
from dynalane.experiments.bench.jobs import DIFFERS, Venue, episode_job, explained, tune_job
from dynalane.experiments.bench.record import JOBS, Played
from dynalane.experiments.bench.tracking import fresh_imports, installed_packages
from dynalane.experiments.resuming import JobStore, Result, changed_files, file_digest, key_of

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Pair:
    """A controller on a scenario, with the digests of both and of their files as the benchmark began."""

    venue: Venue
    described: dict[str, Any]
    controller: BenchController
    digest: str
    files: dict[str, str]


class Runner:
    """Plays controllers x scenarios x seeds.

    Attributes:
        played: The finished episodes.
        failures: For each controller and scenario that failed, the first error.
        reused: How many of the episodes an earlier run had finished.
    """

    def __init__(
        self, folder: Path, executor: Executor, seeds: Sequence[int], engine: str, tune: bool
    ) -> None:
        self.played: list[Played] = []
        self.failures: dict[tuple[str, str], str] = {}
        self.reused = 0
        self._store = JobStore(folder / JOBS, executor)
        self._seeds = seeds
        self._engine = engine
        self._tune = tune
        self._running: dict[Future[Result], tuple[_Pair, Callable[[Result, bool], None]]] = {}
        self._finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()

    def run(
        self, controllers: Sequence[BenchController], scenarios: Mapping[BenchScenario, Scenario]
    ) -> None:
        """Do every job that the folder does not hold yet. A rule is tuned before its episodes run."""
        digests = self._digests(controllers, scenarios)
        total = len(digests) * len(scenarios) * len(self._seeds)
        with tqdm(total=total, desc="Benchmark", unit="episode", mininterval=1) as self._bar:
            for scenario, loaded in scenarios.items():
                venue = Venue(os.getcwd(), scenario, scenario_digest(loaded))
                files = _file_digests(loaded.files_read())
                for controller, digest in digests.items():
                    model = [controller.folder / checkpoints.INDEX] if controller.folder else []
                    self._start(
                        _Pair(venue, loaded.described(), controller, digest, files | _file_digests(model))
                    )
            while self._running:
                self._finish(self._finished.get())
        pairs = itertools.product(scenarios, controllers)
        order = {(scenario.label, one.label, one.name): n for n, (scenario, one) in enumerate(pairs)}
        self.played.sort(key=lambda one: (order[one.scenario, one.label, one.name], one.result["seed"]))

    def _digests(
        self, controllers: Sequence[BenchController], scenarios: Mapping[BenchScenario, Scenario]
    ) -> dict[BenchController, str]:
        digests = {}
        for controller in controllers:
            try:
                with fresh_imports():
                    digests[controller] = controller.digest()
            except (Exception, SystemExit) as error:  # a user's module may raise anything as it is imported
                for scenario in scenarios:
                    self._fail(controller, scenario, error)
        return digests

    def _start(self, pair: _Pair) -> None:
        name = pair.controller.name
        if self._tune and pair.controller.is_rule:
            future = self._store.submit(key_of("tune", pair.venue.digest, name), tune_job, pair.venue, name)
            self._await(future, pair, lambda tuned, _: self._play(pair, tuned["controller"]))
        else:
            self._play(pair, name)

    def _play(self, pair: _Pair, name: str) -> None:
        controller = dataclasses.replace(pair.controller, name=name)
        ours = controller.is_rule or controller.folder
        version = key_of(name, pair.digest, [] if ours else installed_packages())
        for seed in self._seeds:
            key = key_of("episode", pair.venue.digest, version, seed, self._engine)
            future = self._store.submit(
                key, episode_job, pair.venue, controller, pair.digest, seed, self._engine
            )
            self._await(future, pair, functools.partial(self._keep, pair, version))

    def _keep(self, pair: _Pair, version: str, result: Result, is_new: bool) -> None:
        files = {os.path.abspath(name): digest for name, digest in result["files_read"].items()}
        self.played.append(
            Played(
                scenario=pair.venue.scenario.label,
                conditions=pair.described | {"engine": self._engine},
                scenario_version=pair.venue.digest,
                label=pair.controller.label,
                name=pair.controller.name,
                controller_version=version,
                files=pair.files | files,
                result={key: value for key, value in result.items() if key != "files_read"},
            )
        )
        self.reused += not is_new
        self._bar.update()

    def _await(self, future: "Future[Result]", pair: _Pair, then: Callable[[Result, bool], None]) -> None:
        self._running[future] = pair, then
        future.add_done_callback(self._finished.put)

    def _finish(self, future: "Future[Result]") -> None:
        pair, then = self._running.pop(future)
        error = future.exception()
        if not error and (changed := changed_files(future.result().get("files_read", {}))):
            error = DynalaneError(f"{changed[0]} {DIFFERS}")
        if error:
            self._fail(pair.controller, pair.venue.scenario, error)
        else:
            then(future.result(), self._store.keep(future))

    def _fail(self, controller: BenchController, scenario: BenchScenario, error: BaseException) -> None:
        if (controller.name, scenario.label) not in self.failures:
            self.failures[controller.name, scenario.label] = explained(error)
            log.error("%s failed on %s: %s", controller.name, scenario.label, explained(error))


def _file_digests(paths: Sequence[Path]) -> dict[str, str]:
    return {os.path.abspath(path): file_digest(path) for path in paths}
