"""What the Q-learning agents share: episodes, exploration, the target network and the gradient step."""

import abc
import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from dynalane.agents.replay import Replay
from dynalane.agents.settings import QSettings
from dynalane.agents.training import Learner, Progress, Rewards, TrainingRun, rate_share
from dynalane.envs.control.step import Outcome

_TARGET_EVERY = 4
_FULL_RATE_ROWS = (
    8  # a smaller batch, as on SUMO, earns fewer updates, which leaves time to gather experience
)


class QLearner(Learner):
    """Runs episodes on a batch of junctions, and learns from replay as it goes."""

    settings: QSettings

    def __init__(self, settings: QSettings, run: TrainingRun, network: nn.Module) -> None:
        self.settings, self.run, self.network = settings, run, network
        self.optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
        self.world = run.world(settings.envs)
        self.memory = Replay(settings.memory, self.world.rows)
        self.updates, self._owed = 0, 0.0

    @abc.abstractmethod
    def episode(self, out: Outcome, progress: Progress) -> Iterator[Rewards]:
        """Play from ``out`` until an episode is over, storing each step and calling :meth:`train`."""

    @abc.abstractmethod
    def losses(self) -> Iterator[Tensor]:
        """The terms of one gradient step; none while the memory is too short."""

    def learn(self, progress: Progress) -> Iterator[Rewards]:
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        while True:
            yield from self.episode(self.run.start_episodes(self.world), progress)

    def train(self, done: float) -> None:
        """Take the gradient steps that one step of the environments earns. The rate falls towards the end."""
        settings = self.settings
        self.optimizer.param_groups[0]["lr"] = settings.learning_rate * rate_share(done)
        self._owed += settings.updates * min(max(self.world.rows / _FULL_RATE_ROWS, 0.25), 1)
        while self._owed >= 1:
            self._owed, self.updates = self._owed - 1, self.updates + 1
            if losses := list(self.losses()):
                self.descend(torch.stack(losses).sum())
            if self.updates % _TARGET_EVERY == 0:
                with torch.no_grad():
                    for slow, quick in zip(self.target.parameters(), self.network.parameters(), strict=True):
                        slow.lerp_(quick, min(settings.target_rate * _TARGET_EVERY, 1))


def explored(choices: Tensor, allowed: Tensor, chances: tuple[float, float], done: float) -> Tensor:
    """``choices`` with some replaced by random allowed ones, at a chance that falls over half the training."""
    random = (allowed * (1 + torch.rand(allowed.shape))).argmax(-1)
    return torch.where(torch.rand(choices.shape) < float(np.interp(done, (0, 0.5), chances)), random, choices)


def best_value(q: Tensor, allowed: Tensor, chooser: Tensor | None = None) -> Tensor:
    """``q`` of the allowed choice that is best by ``chooser``, as in double DQN, or else by ``q`` itself."""
    ranking = (q if chooser is None else chooser).masked_fill(~allowed, -torch.inf)
    return q.gather(-1, ranking.argmax(-1, keepdim=True))[..., 0]


def log_reward(queue: Tensor) -> Tensor:
    """A reward in which a tenth off the queue is worth about the same in light and in heavy traffic."""
    return -((queue + 0.3) / 2).log()
