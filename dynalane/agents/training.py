"""A training run, whatever the agent: the time budget, progress, logs, checkpoints and resuming."""

import abc
import contextlib
import csv
import importlib.util
import io
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numba
import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from dynalane import checkpoints
from dynalane.agents.trained import NETWORK, load_weights
from dynalane.envs.control.step import Outcome
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.world import MAX_MEMBERS, SEEDS, World
from dynalane.errors import InputError
from dynalane.files import claim, write_text

FIRST_TRAINING_SEED = 2_000_000
"""Training never draws a seed below this, so the seeds that users evaluate on are unseen."""
LOG_COLUMNS = ("trained_s", "steps", "queue")
_FINE_TUNING_FROM = (
    0.75  # a trained model starts this far along the schedules, so as not to lose what it knows
)
_LOG_EVERY_S, _SAVE_EVERY_S = 5.0, 30.0

Rewards = NDArray[np.float64]
Progress = Callable[[], float]
"""Gives the share of the budget that is spent."""


def rate_share(done: float) -> float:
    """The share of the full learning rate at this progress: all of it at first, then falling to almost none."""
    return min(max(1.6 * (1 - done), 0.02), 1)


class Learner(abc.ABC):
    """One learning method. The run saves and restores its ``network`` and ``optimizer``."""

    settings: msgspec.Struct
    network: torch.nn.Module
    optimizer: torch.optim.Optimizer

    @abc.abstractmethod
    def learn(self, progress: Progress) -> Iterator[Rewards]:
        """Learn without end, yielding now and then the default reward of each step taken since."""

    def descend(self, loss: torch.Tensor, most: float | None = None) -> None:
        """Take one gradient step, with the gradient's norm cut to ``most``."""
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        if most:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), most, foreach=True)
        self.optimizer.step()


@dataclass
class TrainingRun:
    """What to train on, for how long, and where the result goes. ``start`` is a model to begin from."""

    kind: str
    scenario: Scenario
    folder: Path
    budget_s: float
    engine: str = "fast"
    seed: int = 0
    start: Path | None = None
    trained_s: float = field(default=0.0, init=False)
    steps: int = field(default=0, init=False)
    closing: contextlib.ExitStack = field(default_factory=contextlib.ExitStack, init=False)

    def members(self, wanted: int) -> int:
        """How many environments to run: as wanted on the fast engine, and one for each core on SUMO."""
        return (
            wanted
            if self.engine == "fast"
            else min(wanted, numba.config.NUMBA_NUM_THREADS, MAX_MEMBERS[self.engine])
        )

    def world(self, members: int) -> World:
        """A world that is closed with the run."""
        scenarios = [self.scenario] * self.members(members)
        return self.closing.enter_context(
            World(scenarios, self.engine, threads=1, sumo_args=["--no-warnings"] * (self.engine == "sumo"))
        )

    def next_seeds(self, world: World) -> dict[int, int]:
        """New training seeds for every member."""
        return dict(
            enumerate(self.random.integers(FIRST_TRAINING_SEED, SEEDS, len(world.scenarios)).tolist())
        )

    def start_episodes(self, world: World) -> Outcome:
        """New episodes. Half start with all lanes straight, as they do in use, and the rest in any assignment."""
        world.reset(self.next_seeds(world))
        left_share = (2 * torch.rand(world.rows, 1) - 1).clamp(min=0)
        return world.start_in(torch.rand(world.rows, world.shape.dynamic_lanes) < left_share)

    def train(self, build: Callable[["TrainingRun"], Learner], resume: bool = False) -> dict[str, Any]:
        """Train until the budget is spent, counting time before a resume, and return the checkpoint's record."""
        with claim(self.folder), self.closing:
            tensors, record = self._earlier(resume)
            self.trained_s, self.steps = record.get("trained_s", 0.0), record.get("steps", 0)
            self.random = np.random.default_rng([self.seed, self.steps])
            torch.manual_seed(int(self.random.integers(SEEDS)))
            torch.set_num_threads(1)  # the networks are too small to gain from more
            learner = build(self)
            if record:
                self._restore(learner, tensors, record)
            elif self.start:
                load_weights(learner.network, checkpoints.load(self.start, self.kind)[0], self.start)
            self._origins = (
                record.get("started_from", []) if record or not self.start else _lineage(self.start)
            )
            if self.trained_s < self.budget_s:
                self._loop(learner, record.get("log", []))
        return checkpoints.describe(self.folder)

    def _earlier(self, resume: bool) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        exists = (self.folder / checkpoints.INDEX).exists()
        if exists and not resume:
            raise InputError(
                f"{self.folder} already holds a model. Continue it with --resume, or choose another --out."
            )
        return checkpoints.load(self.folder, self.kind) if exists else ({}, {})

    def _described(self, learner: Learner) -> dict[str, Any]:
        scenario = self.scenario
        data = {"scenario": scenario.described(), "site": scenario.site, "days": list(scenario.days)}
        return _as_stored({"settings": learner.settings, **data, "engine": self.engine, "seed": self.seed})

    def _restore(self, learner: Learner, tensors: Mapping[str, torch.Tensor], record: dict[str, Any]) -> None:
        settings = msgspec.convert(record.get("settings"), type(learner.settings))  # with fields added since
        record = record | _as_stored({"settings": settings})
        for key, value in self._described(learner).items():
            if record.get(key) != value:
                raise InputError(
                    f"{self.folder} was trained with other {key}: {record.get(key)}. Resume with the options that "
                    "started it (only --budget may change), or choose another --out."
                )
        load_weights(learner.network, tensors, self.folder)
        state: dict[int, dict[str, torch.Tensor]] = {}
        for name, tensor in tensors.items():
            if not name.startswith(NETWORK):
                _, index, part = name.split(".")
                state.setdefault(int(index), {})[part] = tensor
        learner.optimizer.load_state_dict({**learner.optimizer.state_dict(), "state": state})

    def _loop(self, learner: Learner, log: list[Sequence[float]]) -> None:
        head = _FINE_TUNING_FROM if self._origins else 0.0
        outcomes = learner.learn(lambda: head + (1 - head) * min(self.trained_s / self.budget_s, 1.0))
        next(outcomes)  # compiling and starting up are not training
        began = time.monotonic() - self.trained_s
        logged_s, saved_s, rewards = self.trained_s, self.trained_s, []
        bar_format = "{desc} {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s{postfix}"
        board = self._tensorboard()
        with tqdm(
            desc=f"Training {self.kind}", total=self.budget_s, initial=self.trained_s, bar_format=bar_format
        ) as bar:
            try:
                while self.trained_s < self.budget_s:
                    earned = next(outcomes)
                    self.trained_s, self.steps = time.monotonic() - began, self.steps + len(earned)
                    rewards.append(earned.mean())
                    if (
                        self.trained_s - logged_s >= max(_LOG_EVERY_S, self.budget_s / 500)
                        or self.trained_s >= self.budget_s
                    ):
                        log.append((round(self.trained_s, 1), self.steps, round(-float(np.mean(rewards)), 4)))
                        logged_s, rewards, bar.n = self.trained_s, [], min(self.trained_s, self.budget_s)
                        bar.set_postfix_str(f"{self.steps:,} steps, queue {log[-1][2]:.2f}")
                        if board:
                            board.add_scalar("train/queue", log[-1][2], self.steps)
                    if self.trained_s - saved_s >= _SAVE_EVERY_S:
                        self._save(learner, log)
                        saved_s = self.trained_s
            finally:  # Ctrl-C keeps what has been learned
                self._save(learner, log)

    def _tensorboard(self) -> Any:
        if not importlib.util.find_spec("tensorboard"):
            return None
        from torch.utils.tensorboard import SummaryWriter

        return self.closing.enter_context(SummaryWriter(str(self.folder / "tensorboard")))

    def _save(self, learner: Learner, log: list[Sequence[float]]) -> None:
        tensors = {NETWORK + name: tensor for name, tensor in learner.network.state_dict().items()}
        for index, parts in learner.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{part}": tensor for part, tensor in parts.items()}
        spent = {
            "trained_s": self.trained_s,
            "budget_s": self.budget_s,
            "steps": self.steps,
            "started_from": self._origins,
            "log": log,
        }
        checkpoints.save(self.folder, self.kind, tensors, self._described(learner) | spent)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([LOG_COLUMNS, *log])
        write_text(self.folder / "log.csv", text.getvalue())


def _as_stored(record: dict[str, Any]) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(record), type=dict[str, Any])


def _lineage(folder: Path) -> list[dict[str, Any]]:
    """The models that a model started from, itself last, each with the counted days that it saw."""
    record = checkpoints.describe(folder)
    return [*(record.get("started_from") or []), {key: record.get(key) for key in ("sha256", "site", "days")}]
