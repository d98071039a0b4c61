"""What the Q-learning agents share: exploring, a replay memory for each branch, and the target network."""

import abc
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dynalane.agents.learning.agent import BranchAgent, Branches, BranchSettings
from dynalane.agents.learning.inputs import BranchInput
from dynalane.agents.learning.learner import Learner, Progress, Rewards, TrainingGround, rate_share
from dynalane.agents.learning.replay import Replay, Transitions
from dynalane.envs.control.step import Outcome
from dynalane.errors import InputError

_TARGET_EVERY = 4  # updates
_FULL_RATE_ROWS = 8  # a smaller batch, as on SUMO, earns fewer updates, to leave time for experience
_FORCED_STEPS = 4  # a change of phase and its minimum green leave no choice for up to this long
_MOST_STICKY = 2.5


class QSettings(BranchSettings, frozen=True, kw_only=True):
    """How an agent learns Q-values from replay.

    Attributes:
        updates: Gradient steps for each step of all the environments.
        memory: Steps of single signals kept for replay.
        target_rate: How far the target network moves towards the online one in each update.
        explore_phase: The chance of a random phase, at the start and from halfway; ``explore_lane`` likewise.
        explore_longer: The chance of keeping a phase that would have ended, to learn what longer greens are worth.
        phase_steps: The fewest steps of reward in a phase's target, which ends at a state with a choice.
        stickiness: The margin by which another phase must beat the current one; it grows with the square of the
            traffic. Near capacity, a change of phase costs time for longer than the discount looks ahead.
    """

    updates: float = 1.0
    memory: int = 300_000
    target_rate: float = 0.02
    explore_phase: tuple[float, float] = (0.1, 0.01)
    explore_lane: tuple[float, float] = (0.6, 0.12)
    explore_longer: float = 0.0
    phase_steps: int = 5
    stickiness: float = 0.015

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(updates=(0.01, 100), memory=(1000, 5_000_000), target_rate=(0, 1))
        self.require(phase_steps=(1, 24), stickiness=(0, 100), explore_longer=(0, 1))
        if not all(0 <= chance <= 1 for chance in (*self.explore_phase, *self.explore_lane)):
            raise InputError("The chances in explore_phase and explore_lane must be between 0 and 1.")


class QAgent(BranchAgent):
    """An agent whose scores are Q-values."""

    settings: QSettings

    def phase_margin(self, given: BranchInput) -> Tensor:
        return self.settings.stickiness * (2 * given.log_traffic[..., None]).exp().clamp(max=_MOST_STICKY)


class QLearner(Learner):
    """Plays a batch of junctions, stores each branch's steps, and calls :meth:`update` as it goes.

    Rewards are scaled by one less the discount, so that a Q-value is the size of one reward on any timescale.

    Attributes:
        lane_starts: For each row of ``lane_memory``, the row of ``phase_memory`` that was stored with it.
    """

    settings: QSettings
    network: Branches

    def __init__(self, agent: QAgent, ground: TrainingGround) -> None:
        settings = agent.settings
        optimizer = torch.optim.Adam(agent.network.parameters(), settings.learning_rate, fused=True)
        super().__init__(settings, agent.network, optimizer)
        agent.prepare_training(ground.scenario)
        self.agent = agent
        self.ground = ground
        self.world = ground.world(settings.envs)
        rows = self.world.rows
        lane_steps = -(-settings.lane_commit_s // ground.scenario.timing.step_s)
        least = (2 * lane_steps + settings.phase_steps + _FORCED_STEPS) * rows
        if settings.memory < least:
            raise InputError(f"With envs={settings.envs}, memory must be at least {least:,}.")
        length = settings.memory // rows
        self.phase_memory = Replay(length, rows, settings.phase_steps, _FORCED_STEPS)
        self.lane_memory = Replay(length // 4, rows)
        self.lane_starts = np.zeros(0, np.int64)
        self.has_lanes = self.world.shape.dynamic_lanes > 0
        self.updates = 0
        self._updates_owed = 0.0

    @abc.abstractmethod
    def reward(self, queue: NDArray[Any]) -> NDArray[Any]:
        """What a step with this mean queue earns."""

    @abc.abstractmethod
    def first_guess(self, given: BranchInput) -> Tensor:
        """``[batch]`` a state's value, from its traffic alone. The network learns what to add to it."""

    @abc.abstractmethod
    def update(self) -> None:
        """Take one gradient step from the memories, if they hold enough."""

    def arrival_credit(self, phases: BranchInput) -> NDArray[Any] | float:
        """What is added to the phase branch's reward for the step last perceived, whatever the action."""
        return 0.0

    def q_values(self, branch: str, sample: Transitions) -> tuple[Tensor, Tensor]:
        """The Q-value of the choices that a branch made, and the target network's best allowed one afterwards.

        Both are ``[batch]``: for the lane branch, means over the junction's dynamic lanes.
        """
        taken = self.network.get_submodule(branch)(sample.before).gather(-1, sample.choices[..., None])[
            ..., 0
        ]
        with torch.no_grad():
            later = self.target.get_submodule(branch)(sample.after)
            best = later.masked_fill(~sample.after.allowed, -torch.inf).amax(-1)
        exists = decisions(sample.before)
        share = exists / exists.sum(-1, keepdim=True).clamp(min=1)
        return (
            (taken * share).sum(-1) + self.first_guess(sample.before),
            (best * share).sum(-1) + self.first_guess(sample.after),
        )

    def learn(self, progress: Progress) -> Iterator[Rewards]:
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        while True:
            yield from self._episode(self.ground.start_episodes(self.world), progress)

    def _episode(self, out: Outcome, progress: Progress) -> Iterator[Rewards]:
        agent = self.agent
        settings = self.settings
        agent.reset(self.world.spec(), 0)
        gamma_phase = agent.discount(settings.gamma_phase)
        gamma_lane = agent.discount(settings.gamma_lane)
        lane_reward = np.zeros(self.world.rows)
        lane_discount = 1.0
        first = True
        while True:
            agent.perceive(out.observation, out.mask)
            over = bool(self.world.over().any())
            done = progress()
            reward = self.reward(-out.reward)
            lane_reward += lane_discount * (1 - gamma_lane) * reward
            lane_discount *= gamma_lane

            modes = agent.present_modes()
            if self.has_lanes and (agent.lanes_due or first or over):
                lanes = agent.lane_input()
                if agent.lanes_due:
                    modes = _explored(agent.best_modes(lanes), lanes.allowed, settings.explore_lane, done)
                self.lane_memory.add(lanes, modes, lane_reward, lane_discount, over)
                self.lane_starts = np.append(self.lane_starts, self.phase_memory.rows)
                lane_reward[:] = 0
                lane_discount = 1.0
            phases = agent.phase_input()
            phase = _explored(agent.best_phase(phases), phases.allowed, settings.explore_phase, done)
            if settings.explore_longer:
                phase = _kept(phase, phases, settings.explore_longer)
            phase_reward = (1 - gamma_phase) * reward + self.arrival_credit(phases)
            self.phase_memory.add(phases, phase, phase_reward, gamma_phase, over)
            if over:
                return

            self._train(done)
            out = self.world.step(torch.cat([phase, modes], -1).numpy())
            first = False
            yield out.reward

    def _train(self, done: float) -> None:
        """Take the gradient steps that one step of the environments earns."""
        settings = self.settings
        self.optimizer.param_groups[0]["lr"] = settings.learning_rate * rate_share(done)
        if (loss := self.agent.predictor_loss()) is not None:
            self.descend(loss)
            self.note(predictor_loss=loss)
        self._updates_owed += settings.updates * min(max(self.world.rows / _FULL_RATE_ROWS, 0.25), 1)
        while self._updates_owed >= 1:
            self._updates_owed -= 1
            self.updates += 1
            self.update()
            if self.updates % _TARGET_EVERY == 0:
                self._move_target(min(settings.target_rate * _TARGET_EVERY, 1))

    @torch.no_grad()
    def _move_target(self, share: float) -> None:
        for slow, quick in zip(self.target.parameters(), self.network.parameters(), strict=True):
            slow.lerp_(quick, share)


def decisions(given: BranchInput) -> Tensor:
    """``[batch, decision]`` whether the junction has that decision, which is otherwise padding."""
    return given.groups[:, :, 0].flatten(2).any(-1)


def _kept(choices: Tensor, given: BranchInput, chance: float) -> Tensor:
    """``choices`` with some replaced by the current one, where that is allowed."""
    may_keep = (given.allowed * given.current).any(-1)
    return torch.where(may_keep & (torch.rand(choices.shape) < chance), given.current.argmax(-1), choices)


def _explored(choices: Tensor, allowed: Tensor, chances: tuple[float, float], done: float) -> Tensor:
    """``choices`` with some replaced by random allowed ones, at a chance that falls over half the training."""
    chance = float(np.interp(done, (0, 0.5), chances))
    random = (allowed * (1 + torch.rand(allowed.shape))).argmax(-1)
    return torch.where(torch.rand(choices.shape) < chance, random, choices)
