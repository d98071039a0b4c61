"""MT-GAD as a controller."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dynalane.agents.lane_groups import layouts, merged_view, merged_width
from dynalane.agents.mtgad.inputs import BranchInput, lane_input, phase_input
from dynalane.agents.mtgad.network import MtGadNetwork
from dynalane.agents.mtgad.predictor import HISTORY_MIN, HORIZON_MIN, UNSEEN
from dynalane.agents.mtgad.settings import PRESETS, MtGadSettings
from dynalane.agents.trained import load_model
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.spec import Spec

_MOST_STICKY = 2.5
# A lane branch that was trained on lasting decisions is asked more often in use, so its noise gets many chances
# to flap a lane. The other mode must win by this much, in Q-value or in log-odds.
_Q_MARGIN, _POLICY_MARGIN = 0.13, 5.0


class MtGad:
    """Acts greedily on both branches. It keeps each movement's recent arrivals for the predictor.

    Attributes:
        minutes: ``[junction, movement, minute]`` arrivals, oldest first.
        lane_steps: The steps from one lane decision to the next, which are more in training.
        seen: The step last perceived, by merged movement.
    """

    def __init__(self, settings: MtGadSettings) -> None:
        self.settings, self.network, self._least_width = settings, MtGadNetwork(settings), 1
        lasting = settings.lane_commit_s > settings.lane_every_s
        self._commit = 1
        self.switch_margin = lasting * (_POLICY_MARGIN if settings.policy_gradient else _Q_MARGIN)

    @classmethod
    def load(cls, folder: Path) -> "MtGad":
        """The agent in a folder that ``dynalane train`` wrote."""
        return load_model(folder, tuple(PRESETS), MtGadSettings, cls)

    def prepare_training(self, scenario: Scenario) -> None:
        """Make lane decisions last, and give all episodes the same number of movements, so that they stack."""
        self._commit = max(round(self.settings.lane_commit_s / self.settings.lane_every_s), 1)
        self.switch_margin = 0.0
        self._least_width = merged_width(s for network in scenario.networks() for s in network.signals)

    def reset(self, spec: Spec, seed: int) -> None:
        width = max(merged_width(spec.signals), self._least_width)
        self.spec, self.layout, self._steps = spec, layouts(spec.signals, spec.shape, width), -1
        self.step_s = int(spec.timing["step_s"][0])
        self._first_lane_step, self.minute_steps = (
            max(round(s / self.step_s), 1) for s in (self.settings.lane_every_s, 60)
        )
        self.lane_steps = self._first_lane_step * self._commit
        self.minutes = torch.full((len(spec), width, HISTORY_MIN + HORIZON_MIN), UNSEEN)
        self._arrivals, self._vehicles, self._predicted, self._usual = np.zeros(
            (4, len(spec), width), np.float32
        )

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        self.perceive(observations, masks)
        return self.decide(self.phase_input(), self.lane_input() if self.lanes_due else None).numpy()

    def perceive(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> None:
        """Take in one step. Once a minute, predict arrivals from the minutes that have passed."""
        self.seen, self._allowed = (
            merged_view(observations, self.spec.shape, self.layout),
            self.spec.split(masks),
        )
        self._arrivals += self.seen.arrivals
        self._vehicles += self.seen.vehicles + self.seen.backlog
        self._steps += 1
        has_lanes = self._steps > 0 and self.spec.shape.dynamic_lanes > 0
        self.lanes_due = has_lanes and (self._steps - self._first_lane_step) % self.lane_steps == 0
        self.minute_passed = has_lanes and self._steps % self.minute_steps == 0
        if self.minute_passed:
            latest = torch.tensor(self._arrivals * (60 / (self.minute_steps * self.step_s)))
            self.minutes = torch.cat([self.minutes[..., 1:], latest[..., None]], -1)
            self._usual = self._vehicles / np.float32(self.minute_steps)
            self._arrivals[:] = self._vehicles[:] = 0
            if self.settings.predictor:
                with torch.no_grad():
                    self._predicted = self.network.predictor(self.minutes[..., -HISTORY_MIN:]).numpy()

    def phase_input(self) -> BranchInput:
        """What the phase branch reads of the step last perceived."""
        return phase_input(self.seen, self._allowed[0], self.layout, self.settings)

    def lane_input(self) -> BranchInput:
        """What the lane branch reads of it. Between two lane decisions, only the present modes are allowed."""
        given = lane_input(
            self.seen, self._allowed[1], self.layout, self.settings, self._predicted, self._usual
        )
        return given if self.lanes_due else given._replace(allowed=given.actions[..., 0] > 0)

    @torch.no_grad()
    def decide(self, phases: BranchInput, lanes: BranchInput | None) -> Tensor:
        """The best allowed action for each junction."""
        phase = phases.allowed.byte().argmax(-1)
        if len(free := torch.nonzero(phases.allowed.sum(-1) > 1)[:, 0]):
            given = phases.of(free)
            margin = self.settings.stickiness * (2 * given.level).exp().clamp(max=_MOST_STICKY)
            phase[free] = _greedy(self.network.phases, given, margin[..., None] * given.actions[..., 0])
        return torch.cat([phase, self.choose_modes(lanes)], -1)

    @torch.no_grad()
    def choose_modes(self, lanes: BranchInput | None) -> Tensor:
        """The best allowed modes if a lane decision is due, and otherwise the present ones."""
        if lanes and self.lanes_due:
            return _greedy(self.network.lanes, lanes, self.switch_margin * lanes.actions[..., 0])
        return self.present_modes()

    def present_modes(self) -> Tensor:
        """The mode that each lane is in, or is changing to."""
        return torch.as_tensor(self.seen.target_mode).long()

    def discount(self, per_5_s: float, steps: int = 1) -> float:
        """The discount over ``steps`` of the present episodes."""
        return float(per_5_s ** (steps * self.step_s / 5))

    def predictor_loss(self) -> Tensor | None:
        """The predictor's loss on a few junctions' recent arrivals, if a minute of them has just ended."""
        if self.minute_passed and self.settings.predictor and self.minutes[0, 0, -HORIZON_MIN - 1] >= 0:
            return self.network.predictor.loss(self.minutes[torch.randint(len(self.minutes), (16,))])
        return None


def _greedy(branch: nn.Module, given: BranchInput, bonus: Tensor) -> Tensor:
    q: Tensor = branch(given) + bonus
    return q.masked_fill(~given.allowed, -torch.inf).argmax(-1)
