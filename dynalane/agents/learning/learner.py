"""What every way of learning has: episodes to learn from, a gradient step, and figures for the log."""

import abc
import collections
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dynalane.envs.control.step import Outcome
from dynalane.envs.engines.choice import engine_class
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.world import SEEDS, World
from dynalane.errors import InputError
from dynalane.settings import Settings

FIRST_TRAINING_SEED = 2_000_000
"""Training never draws a seed below this, so the seeds that users evaluate on are unseen."""

Rewards = NDArray[np.float64]
Progress = Callable[[], float]
"""Gives the share of the training that is done."""


@dataclass
class TrainingGround:
    """Where a learner's episodes come from.

    Attributes:
        exact_batch: Whether the user chose the size of the batch, which the engine then does not lower.
        closing: Whatever is to be closed when training ends.
    """

    scenarios: Sequence[Scenario]
    engine: str
    random: np.random.Generator
    exact_batch: bool = False
    closing: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    @property
    def scenario(self) -> Scenario:
        """The scenario, for a learner that takes only one."""
        if len(self.scenarios) > 1:
            raise InputError("Only mtgad-plus trains on several scenarios at once. Name one.")
        return self.scenarios[0]

    def members(self, signals: int, scenario: Scenario | None = None) -> int:
        """How many copies of the scenario to run, so that they have about ``signals`` in all."""
        wanted = max(round(signals / len((scenario or self.scenario).networks()[0].signals)), 1)
        return wanted if self.exact_batch else engine_class(self.engine).batch_size(wanted)

    def world(self, signals: int, scenario: Scenario | None = None) -> World:
        """A world of about ``signals`` rows."""
        scenario = scenario or self.scenario
        world = World([scenario] * self.members(signals, scenario), self.engine, threads=1, quiet=True)
        return self.closing.enter_context(world)

    def seeds(self, members: int) -> list[int]:
        """New training seeds."""
        return [int(seed) for seed in self.random.integers(FIRST_TRAINING_SEED, SEEDS, members)]

    def start_episodes(self, world: World) -> Outcome:
        """New episodes. Half start with all lanes straight, as they do in use, and the rest in any assignment."""
        world.reset(dict(enumerate(self.seeds(len(world.scenarios)))))
        left_share = (2 * torch.rand(world.rows, 1) - 1).clamp(min=0)
        return world.start_in((torch.rand(world.rows, world.shape.dynamic_lanes) < left_share).numpy())


class Learner(abc.ABC):
    """One learning method. A training run saves and restores its ``network`` and ``optimizer``."""

    logged: ClassVar[tuple[str, ...]]
    """The names that it passes to :meth:`note`, which become columns of the log."""

    def __init__(
        self, settings: Settings, network: torch.nn.Module, optimizer: torch.optim.Optimizer
    ) -> None:
        self.settings = settings
        self.network = network
        self.optimizer = optimizer
        self._noted: dict[str, list[float]] = collections.defaultdict(list)

    @abc.abstractmethod
    def learn(self, progress: Progress) -> Iterator[Rewards]:
        """Learn without end, yielding now and then the default reward of each step taken since."""

    def descend(self, loss: Tensor, most: float | None = None) -> None:
        """Take one gradient step, with the gradient's norm cut to ``most``."""
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        if most:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), most, foreach=True)
        self.optimizer.step()

    def note(self, **figures: Tensor | float) -> None:
        """Keep the mean of each figure for the log."""
        for name, figure in figures.items():
            self._noted[name].append(figure.detach().mean().item() if isinstance(figure, Tensor) else figure)

    def take_notes(self) -> dict[str, float | None]:
        """The mean of each figure since the last call, or None if it was not noted."""
        means = {name: float(np.mean(figures)) for name, figures in self._noted.items()}
        self._noted.clear()
        return {name: means.get(name) for name in self.logged}


def rate_share(done: float) -> float:
    """The share of the full learning rate at this progress: all of it at first, then falling to almost none."""
    return min(max(1.6 * (1 - done), 0.02), 1)


def log_reward(queue: NDArray[np.floating]) -> NDArray[np.floating]:
    """A reward in which a tenth off the queue is worth about the same in light and in heavy traffic."""
    return np.asarray(-np.log((queue + 0.3) / 2))
