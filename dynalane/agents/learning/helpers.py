"""Training on several cores: more processes learn from episodes of their own, and all update the same weights.

No update waits for another (Niu et al., "Hogwild!", NeurIPS 2011). The weights are files that each maps into memory.
"""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import torch
from numpy.lib.format import open_memmap

from dynalane.agents.learning.learner import Learner, TrainingGround
from dynalane.envs.world import SEEDS
from dynalane.sumo_networks.tools import Scratch
from dynalane.workers import workers

_BOARD = "board.npy"  # the progress, then the steps that each helper has taken


class Helpers:
    """The processes that learn beside a run's own learner."""

    def __init__(self, count: int, ground: TrainingGround, make: Callable[[TrainingGround], Learner]) -> None:
        self.count = count
        self.ground = ground
        self.make = make
        self._board = np.zeros(1)
        self._jobs: list[Future[None]] = []
        self._counted = 0

    @contextlib.contextmanager
    def improving(self, network: torch.nn.Module, progress: float) -> Iterator[None]:
        """Have the helpers work on ``network`` meanwhile."""
        if not self.count:
            yield
            return
        scratch = Scratch()
        for name, weights in network.named_parameters():
            np.save(scratch.path / f"{name}.npy", weights.detach().numpy())
        np.save(scratch.path / _BOARD, np.array([progress, *[0.0] * self.count]))
        _share(network, scratch.path)
        self._board = open_memmap(scratch.path / _BOARD)
        with workers(self.count) as pool:
            for number in range(1, self.count + 1):
                random = np.random.default_rng(self.ground.random.integers(SEEDS))
                own = TrainingGround(
                    self.ground.scenarios, self.ground.engine, random, self.ground.exact_batch
                )
                self._jobs.append(pool.submit(_help, number, own, self.make, scratch.path))
            yield

    def report(self, progress: float) -> int:
        """Tell them how far the run is. Returns their steps since the last report, or raises what stopped one."""
        for job in self._jobs:
            if job.done():
                job.result()
        self._board[0] = progress
        steps = int(self._board[1:].sum()) - self._counted
        self._counted += steps
        return steps


def _help(
    number: int, ground: TrainingGround, make: Callable[[TrainingGround], Learner], folder: Path
) -> None:
    """Learn until the process is ended."""
    torch.manual_seed(int(ground.random.integers(SEEDS)))
    learner = make(ground)
    _share(learner.network, folder)
    board = open_memmap(folder / _BOARD)
    for rewards in learner.learn(lambda: float(board[0])):
        board[number] += len(rewards)


def _share(network: torch.nn.Module, folder: Path) -> None:
    for name, weights in network.named_parameters():
        weights.data = torch.from_numpy(open_memmap(folder / f"{name}.npy"))
