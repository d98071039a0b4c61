"""What MT-GAD, ``mtgad-plus`` and FRAP have in common: a phase branch, and a lane branch on a slower clock."""

import abc

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dynalane.agents.controller import Controller
from dynalane.agents.learning.inputs import BranchInput, Perception
from dynalane.agents.learning.movements import merged_signals, merged_view, merged_width
from dynalane.agents.learning.predictor import HISTORY_MIN, HORIZON_MIN, UNSEEN, ArrivalPredictor
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.spec import Spec
from dynalane.errors import InputError
from dynalane.settings import Settings

_PREDICTOR_BATCH = 16  # junctions


class BranchSettings(Settings, frozen=True, kw_only=True):
    """The settings of every two-branch agent.

    Attributes:
        envs: Signals that are simulated together. On SUMO the default is one environment for each core.
        batch: Decisions in one gradient step.
        hidden: The width of every layer.
        attention: Pool groups of movements by attention; otherwise by their mean.
        predictor: Feed the lane branch predicted arrivals; otherwise zeros.
        gamma_phase: The phase branch's discount for 5 s; ``gamma_lane`` is the lane branch's.
        lane_every_s: The time between two lane decisions, to the nearest step.
        lane_commit_s: In training, keep each lane decision this long, whether it was to switch or to stay. A mode
            then shows its worth; a decision that could be undone a minute later makes almost no difference.
        switch_margin: In use, how far the other mode's score must exceed the current one's. The lane branch is
            asked more often than in training, so its noise gets many chances to flap a lane.
    """

    envs: int = 128
    batch: int = 256
    learning_rate: float = 2e-3
    hidden: int = 32
    attention: bool = True
    predictor: bool = True
    gamma_phase: float = 0.975
    gamma_lane: float = 0.99
    lane_every_s: int = 60
    lane_commit_s: int = 420
    switch_margin: float = 0.13

    def __post_init__(self) -> None:
        self.require(envs=(1, 4096), batch=(8, 65536), learning_rate=(0, 1), hidden=(4, 512))
        self.require(gamma_phase=(0, 0.9999), gamma_lane=(0, 0.9999))
        self.require(lane_every_s=(1, 900), lane_commit_s=(1, 3600), switch_margin=(0, 1000))
        if self.lane_commit_s % self.lane_every_s:
            raise InputError(
                f"lane_commit_s, {self.lane_commit_s}, must be a multiple of lane_every_s, {self.lane_every_s}."
            )


class Branches(nn.Module):
    """An agent's network. A branch gives a score, ``[batch, decision, choice]``, for a ``BranchInput``."""

    def __init__(self, predictor: ArrivalPredictor, phases: nn.Module, lanes: nn.Module) -> None:
        super().__init__()
        self.predictor = predictor
        self.phases = phases
        self.lanes = lanes


class BranchAgent(Controller):
    """Takes each branch's best allowed choice. It keeps each movement's recent arrivals for the predictor.

    Attributes:
        now: The step last perceived.
        lanes_due: Whether lanes are decided at that step.
        lane_steps: The steps from one lane decision to the next, which are more in training.
    """

    def __init__(self, settings: BranchSettings, network: Branches) -> None:
        self.settings = settings
        self.network = network
        self.training = False
        self._least_width = 1

    @abc.abstractmethod
    def phase_input(self) -> BranchInput:
        """What the phase branch reads of the step last perceived."""

    @abc.abstractmethod
    def lane_input(self) -> BranchInput:
        """What the lane branch reads of it."""

    def phase_margin(self, given: BranchInput) -> Tensor | float:
        """How far another phase's score must exceed the current one's."""
        return 0.0

    def prepare_training(self, scenario: Scenario) -> None:
        """Make lane decisions last, and give all episodes the same number of movements, so that they stack."""
        self.training = True
        self._least_width = merged_width(
            s for network in scenario.networks() for s in scenario.signals(network)
        )

    def reset(self, spec: Spec, seed: int) -> None:
        settings = self.settings
        width = max(merged_width(spec.signals), self._least_width)
        self.spec = spec
        self.step_s = int(spec.timing["step_s"][0])
        self.signal = merged_signals(spec.signals, spec.shape, width)
        self._step = -1
        self._minute_steps = max(round(60 / self.step_s), 1)
        self._first_lane_step = max(round(settings.lane_every_s / self.step_s), 1)
        self.lane_steps = self._first_lane_step
        if self.training:
            self.lane_steps *= settings.lane_commit_s // settings.lane_every_s
        self._minutes = torch.full((len(spec), width, HISTORY_MIN + HORIZON_MIN), UNSEEN)
        self._arrivals = np.zeros((len(spec), width), np.float32)
        self._vehicles = np.zeros_like(self._arrivals)
        self._predicted = np.zeros_like(self._arrivals)
        self._mean_vehicles = np.zeros_like(self._arrivals)

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        self.perceive(observations, masks)
        phase = self.best_phase(self.phase_input())
        modes = self.best_modes(self.lane_input()) if self.lanes_due else self.present_modes()
        return torch.cat([phase, modes], -1).numpy()

    def perceive(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> None:
        """Take in one step."""
        seen = merged_view(observations, self.spec.shape, self.signal)
        self._arrivals += seen.arrivals
        self._vehicles += seen.vehicles + seen.backlog
        self._step += 1
        watching = self._step > 0 and self.spec.shape.dynamic_lanes > 0
        self.lanes_due = watching and (self._step - self._first_lane_step) % self.lane_steps == 0
        self._minute_ended = watching and self._step % self._minute_steps == 0
        if self._minute_ended:
            self._end_minute()
        phases, modes = self.spec.split(masks)
        self.now = Perception(seen, self.signal, phases, modes, self._predicted, self._mean_vehicles)

    @torch.no_grad()
    def best_phase(self, given: BranchInput) -> Tensor:
        """``[junction, 1]``. The network is asked only where there is a choice."""
        phase = given.allowed.byte().argmax(-1)
        free = torch.nonzero(given.allowed.sum(-1) > 1)[:, 0]
        if len(free):
            given = given.of(free)
            phase[free] = _best(self.network.phases, given, self.phase_margin(given))
        return phase

    @torch.no_grad()
    def best_modes(self, given: BranchInput) -> Tensor:
        """``[junction, dynamic lane]``."""
        margin = 0.0 if self.training else self.settings.switch_margin
        return _best(self.network.lanes, given, margin)

    def present_modes(self) -> Tensor:
        """The mode that each lane is in, or is changing to."""
        return torch.as_tensor(self.now.seen.target_mode).long()

    def discount(self, per_5_s: float, steps: int = 1) -> float:
        """The discount over ``steps`` of the present episodes."""
        return float(per_5_s ** (steps * self.step_s / 5))

    def predictor_loss(self) -> Tensor | None:
        """The predictor's loss on a few junctions' recent arrivals, if a minute of them has just ended."""
        if self._minute_ended and self.settings.predictor and self._minutes[0, 0, HISTORY_MIN - 1] != UNSEEN:
            junctions = torch.randint(len(self._minutes), (_PREDICTOR_BATCH,))
            return self.network.predictor.loss(self._minutes[junctions])
        return None

    @torch.no_grad()
    def _end_minute(self) -> None:
        per_minute = torch.tensor(self._arrivals * (60 / (self._minute_steps * self.step_s)))
        self._minutes = torch.cat([self._minutes[..., 1:], per_minute[..., None]], -1)
        self._mean_vehicles = self._vehicles / np.float32(self._minute_steps)
        self._arrivals[:] = 0
        self._vehicles[:] = 0
        if self.settings.predictor:
            self._predicted = self.network.predictor(self._minutes[..., -HISTORY_MIN:]).numpy()


def _best(branch: nn.Module, given: BranchInput, margin: Tensor | float) -> Tensor:
    scores: Tensor = branch(given) + margin * given.current
    return scores.masked_fill(~given.allowed, -torch.inf).argmax(-1)
