"""Running a benchmark so that it can stop at any point and resume without repeating or losing a result."""

import itertools
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.registry import fingerprint
from dynalane.errors import DynalaneError
from dynalane.experiments.bench.jobs import Setting, episode_job, tune_job
from dynalane.experiments.resuming import JobStore, key_of

JOBS = "jobs"
"""The subfolder that holds one JSON file for each finished job."""
log = logging.getLogger(__name__)

Done = Callable[[dict[str, Any]], None]


@dataclass
class Benchmark:
    """Controllers x scenarios x seeds.

    Attributes:
        results: One for each finished episode; ``label`` and ``setting`` are its names as they were given.
        failures: For each controller and scenario that failed, the first error.
    """

    folder: Path
    controllers: Sequence[str]
    settings: Sequence[Setting]
    seeds: Sequence[int]
    engine: str = "sumo"
    tune: bool = True
    results: list[dict[str, Any]] = field(default_factory=list, init=False)
    failures: dict[tuple[str, str], str] = field(default_factory=dict, init=False)
    reused: int = field(default=0, init=False)

    def run(self, executor: Executor) -> None:
        """Do every job that the folder does not hold yet. A rule is tuned before its episodes run."""
        self._store = JobStore(self.folder / JOBS, executor)
        self._running: dict[Future[Any], tuple[tuple[str, str], Done, bool]] = {}
        digests = {setting.name: setting.digest() for setting in self.settings}
        total = len(self.controllers) * len(self.settings) * len(self.seeds)
        with tqdm(total=total, desc="Benchmark", unit="episode", mininterval=1) as self._bar:
            for setting, controller in itertools.product(self.settings, self.controllers):
                try:
                    self._start(setting, digests[setting.name], controller)
                except Exception as error:  # a user's module may raise anything as it is imported
                    self._fail((controller, setting.name), error)
            while self._running:
                for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                    self._finish(future)
        order = {name: n for n, name in enumerate([*self.controllers, *digests])}
        self.results.sort(
            key=lambda result: (order[result["setting"]], order[result["label"]], result["seed"])
        )

    def _start(self, setting: Setting, digest: str, controller: str) -> None:
        weights, pair = fingerprint(controller), (controller, setting.name)

        def keep(result: dict[str, Any]) -> None:
            self.results.append(result | {"label": controller, "setting": setting.name})
            self._bar.update()

        def play(tuned: dict[str, Any]) -> None:
            for seed in self.seeds:
                self._submit(
                    pair, keep, episode_job, setting, digest, tuned["controller"], weights, seed, self.engine
                )

        if self.tune and RuleController.parse(controller):
            self._submit(pair, play, tune_job, setting, digest, controller)
        else:
            play({"controller": controller})

    def _submit(
        self, pair: tuple[str, str], done: Done, job: Callable[..., Any], setting: Setting, *arguments: Any
    ) -> None:
        future = self._store.submit(key_of(job.__name__, *arguments), job, setting, *arguments)
        self._running[future] = pair, done, job is episode_job

    def _finish(self, future: "Future[Any]") -> None:
        pair, done, is_episode = self._running.pop(future)
        if error := future.exception():
            self._fail(pair, error)
        else:
            self.reused += not self._store.keep(future) and is_episode
            done(future.result())

    def _fail(self, pair: tuple[str, str], error: BaseException) -> None:
        if pair not in self.failures:
            self.failures[pair] = (
                str(error) if isinstance(error, DynalaneError) else f"{type(error).__name__}: {error}"
            )
            log.error("%s failed on %s: %s", *pair, self.failures[pair])
