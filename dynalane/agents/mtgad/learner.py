"""MT-GAD's multi-timescale Q-learning: one loss for the joint action, with a discount for each branch."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import huber_loss

from dynalane.agents.learning.inputs import BranchInput
from dynalane.agents.learning.learner import TrainingGround
from dynalane.agents.learning.q_learning import QLearner, decisions
from dynalane.agents.learning.replay import Transitions
from dynalane.agents.mtgad.agent import MtGad, MtGadSettings

_PHASES_PER_LANE_DECISION = 8  # in a batch, so that the lane branch's values are worked out less often
_OUTLIER = 0.5  # an error beyond this, as when a jam begins, counts linearly


def joint_loss(phase_error: Tensor, lane_error: Tensor, split_weight: float) -> Tensor:
    """The paper's loss, from each branch's error against its own discounted target.

    With ``Q = 0.5 Q_P + 0.5 Q_V``, the mean of the two errors is the paper's
    ``Q - (r + 0.5 gamma_P max Q_P(s') + 0.5 gamma_V max Q_V(s'))``. That fixes only the sum of the branches,
    so value is free to drift from one to the other. Their difference pins it.
    """
    joint = 0.5 * (phase_error + lane_error)
    split = 0.5 * (phase_error - lane_error)
    zero = torch.zeros_like(joint)
    return huber_loss(joint, zero, delta=_OUTLIER) + split_weight * huber_loss(split, zero, delta=_OUTLIER)


def _root_of_traffic(given: BranchInput) -> Tensor:
    """``[batch]`` the root of a fifth of a movement's vehicles, which is near that of half the queue."""
    return (2 * given.log_traffic[:, 0].exp()).sqrt()


class MtGadLearner(QLearner):
    """Learns from joint actions: a choice of phase, with the lane decision that was in force at the time.

    Each branch's step runs from one of its decisions to a later one: half a minute for phases, minutes for lanes.
    """

    logged = ("loss", "phase_value", "lane_value", "predictor_loss")
    settings: MtGadSettings

    def __init__(self, settings: MtGadSettings, ground: TrainingGround) -> None:
        super().__init__(MtGad(settings), ground)
        self._expected: NDArray[Any] | float = 0.0

    def reward(self, queue: NDArray[Any]) -> NDArray[Any]:
        """The root of the queue: choices then differ by about as much in a jam as in light traffic."""
        return np.asarray(2 - np.sqrt(2 * (queue + 0.3)))

    def first_guess(self, given: BranchInput) -> Tensor:
        return 2 - 2 * _root_of_traffic(given)

    def arrival_credit(self, phases: BranchInput) -> NDArray[Any]:
        """Give back what more arrivals than expected take off :meth:`first_guess`.

        No action changes who arrives, so this is zero on average, and only takes noise out of the target.
        """
        seen = self.agent.now.seen
        surplus = seen.arrivals.sum(-1) - self._expected
        self._expected = seen.rate_5min.sum(-1) * (self.agent.step_s / 60)
        per_vehicle = 0.2 / (_root_of_traffic(phases) * phases.weights.count_nonzero(-1).clamp(min=1))
        return np.asarray(surplus * per_vehicle.numpy())

    def update(self) -> None:
        if sample := self.sample(self.settings.batch):
            figures = self.loss(*sample)
            self.descend(figures["loss"])
            self.note(**figures)

    def sample(self, size: int) -> tuple[Transitions, Transitions | None] | None:
        """Lane decisions, and for each of them in turn some choices of phase that were made while it stood."""
        random = self.ground.random
        memory = self.phase_memory
        if not self.has_lanes:
            phases = memory.sample(random, size)
            return (phases, None) if phases else None
        rows = self.lane_memory.starts()
        still_kept = self.lane_starts[rows] >= memory.oldest
        complete = self.lane_starts[rows + 1] + memory.span <= memory.rows
        rows = rows[still_kept & complete]
        if not len(rows):
            return None
        rows = rows[random.integers(len(rows), size=size // _PHASES_PER_LANE_DECISION)]
        columns = random.integers(memory.columns, size=len(rows))
        lanes = self.lane_memory.transitions(rows, columns)
        rows = rows.repeat(_PHASES_PER_LANE_DECISION)
        columns = columns.repeat(_PHASES_PER_LANE_DECISION)
        return memory.sample_between(
            random, self.lane_starts[rows], self.lane_starts[rows + 1], columns
        ), lanes

    def loss(self, phases: Transitions, lanes: Transitions | None) -> dict[str, Tensor]:
        """The loss on a sample, and each branch's values."""
        q_phase, best_phase = self.q_values("phases", phases)
        phase_error = q_phase - (phases.reward + phases.discount * best_phase)
        if not lanes:
            return {"loss": joint_loss(phase_error, phase_error, 0.0), "phase_value": q_phase}

        q_lane, best_lane = self.q_values("lanes", lanes)
        lane_error = q_lane - (lanes.reward + lanes.discount * best_lane)
        lane_error = lane_error * decisions(lanes.before).any(-1)
        phase_error = phase_error.view(len(lane_error), _PHASES_PER_LANE_DECISION)
        loss = joint_loss(phase_error, lane_error[:, None], self.settings.split_weight)
        return {"loss": loss, "phase_value": q_phase, "lane_value": q_lane}
