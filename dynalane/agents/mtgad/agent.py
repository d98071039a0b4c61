"""MT-GAD as a controller."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dynalane.agents.lane_groups import layouts, merged_view, merged_width
from dynalane.agents.mtgad.inputs import BranchInput, lane_input, phase_input
from dynalane.agents.mtgad.network import Branch, MtGadNetwork
from dynalane.agents.mtgad.predictor import HISTORY_MIN, HORIZON_MIN, UNSEEN
from dynalane.agents.mtgad.settings import PRESETS, MtGadSettings
from dynalane.agents.trained import load_model
from dynalane.envs.spec import Spec

_MOST_STICKY = 2.5
# A lane branch that was trained on lasting decisions is asked every minute in use, so its noise gets many chances
# to flap a lane. The other mode must win by this much.
_SWITCH_MARGIN = 0.13


class MtGad:
    """Acts greedily on both branches. It keeps each movement's recent arrivals for the predictor.

    Attributes:
        minutes: ``[junction, movement, minute]`` arrivals, oldest first.
        least_width: Pad to this many movements at least, so that a replay memory's rows all match.
    """

    def __init__(self, settings: MtGadSettings) -> None:
        self.settings, self.network, self.least_width = settings, MtGadNetwork(settings), 1
        self.switch_margin = _SWITCH_MARGIN * (settings.lane_commit_s > settings.lane_every_s)

    @classmethod
    def load(cls, folder: Path) -> "MtGad":
        """The agent in a folder that ``dynalane train`` wrote."""
        return load_model(folder, tuple(PRESETS), MtGadSettings, cls)

    def reset(self, spec: Spec, seed: int) -> None:
        width = max(merged_width(spec.signals), self.least_width)
        self.spec, self.layout, self._steps = spec, layouts(spec.signals, spec.shape, width), -1
        self.step_s = int(spec.timing["step_s"][0])
        self.lane_steps, self.minute_steps = (
            max(round(s / self.step_s), 1) for s in (self.settings.lane_every_s, 60)
        )
        self.minutes = torch.full((len(spec), width, HISTORY_MIN + HORIZON_MIN), UNSEEN)
        self._arrivals, self._vehicles, self._predicted, self._usual = np.zeros(
            (4, len(spec), width), np.float32
        )

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        self.perceive(observations, masks)
        return self.decide(self.phase_input(), self.lane_input() if self.lanes_due else None).numpy()

    def perceive(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> None:
        """Take in one step. Once a minute, predict arrivals from the minutes that have passed."""
        self._seen, self._allowed = (
            merged_view(observations, self.spec.shape, self.layout),
            self.spec.split(masks),
        )
        self._arrivals += self._seen.arrivals
        self._vehicles += self._seen.vehicles + self._seen.backlog
        self._steps += 1
        has_lanes = self._steps > 0 and self.spec.shape.dynamic_lanes > 0
        self.lanes_due = has_lanes and self._steps % self.lane_steps == 0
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
        return phase_input(self._seen, self._allowed[0], self.layout, self.settings.rich)

    def lane_input(self) -> BranchInput:
        """What the lane branch reads of it. Between two lane decisions, only the present modes are allowed."""
        given = lane_input(
            self._seen, self._allowed[1], self.layout, self.settings.rich, self._predicted, self._usual
        )
        return given if self.lanes_due else given._replace(allowed=given.actions[..., 0] > 0)

    @torch.no_grad()
    def decide(self, phases: BranchInput, lanes: BranchInput | None) -> Tensor:
        """The best allowed action for each junction."""
        phase = phases.allowed.byte().argmax(-1)
        if len(free := torch.nonzero(phases.allowed.sum(-1) > 1)[:, 0]):
            given = BranchInput(*(part.index_select(0, free) for part in phases))
            margin = self.settings.stickiness * (2 * given.level).exp().clamp(max=_MOST_STICKY)
            phase[free] = _greedy(self.network.phases, given, margin[..., None] * given.actions[..., 0])
        return torch.cat([phase, self.choose_modes(lanes)], -1)

    @torch.no_grad()
    def choose_modes(self, lanes: BranchInput | None) -> Tensor:
        """The best allowed modes if a lane decision is due, and otherwise the present ones."""
        if lanes and self.lanes_due:
            return _greedy(self.network.lanes, lanes, self.switch_margin * lanes.actions[..., 0])
        return torch.as_tensor(self._seen.target_mode).long()


def _greedy(branch: Branch, given: BranchInput, bonus: Tensor) -> Tensor:
    q: Tensor = branch(given) + bonus
    return q.masked_fill(~given.allowed, -torch.inf).argmax(-1)
