"""FRAP (Zheng et al., CIKM 2019), made as strong as we can: rich inputs, and a lane action with its own target."""

from typing import Any

from numpy.typing import NDArray
from torch import Tensor, nn

from dynalane.agents.learning.agent import Branches
from dynalane.agents.learning.inputs import (
    RICH_LANE,
    RICH_PHASE,
    BranchInput,
    Names,
    rich_lane_input,
    rich_phase_input,
)
from dynalane.agents.learning.layers import AttentionScores, CompetitionScores, QBranch
from dynalane.agents.learning.learner import TrainingGround, log_reward
from dynalane.agents.learning.predictor import ArrivalPredictor
from dynalane.agents.learning.q_learning import QAgent, QLearner, QSettings
from dynalane.errors import InputError

_PHASE = RICH_PHASE._replace(groups=("staying", "starting", "rest"))
_LANE_UPDATE_EVERY = 6  # updates of the phase branch


class FrapSettings(QSettings, frozen=True, kw_only=True):
    """FRAP's settings.

    Attributes:
        competition: Score choices by FRAP's competition; otherwise by MT-GAD's groups.
        switch_cost: Taken off the lane branch's reward for a switch, in the units of its Q-values.
    """

    predictor: bool = False
    competition: bool = True
    switch_cost: float = 0.005

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(switch_cost=(0, 100))
        if self.competition and not self.attention:
            raise InputError("attention=false needs competition=false: the competition pools no groups.")


class Frap(QAgent):
    """FRAP as a controller."""

    def __init__(self, settings: FrapSettings) -> None:
        network = Branches(ArrivalPredictor(), _branch(_PHASE, settings), _branch(RICH_LANE, settings))
        super().__init__(settings, network)

    def phase_input(self) -> BranchInput:
        return rich_phase_input(self.now, _PHASE)

    def lane_input(self) -> BranchInput:
        return rich_lane_input(self.now, RICH_LANE)


class FrapLearner(QLearner):
    """DQN, with a target for each branch."""

    logged = ("phase_loss", "phase_value", "lane_loss", "lane_value", "predictor_loss")
    settings: FrapSettings

    def __init__(self, settings: FrapSettings, ground: TrainingGround) -> None:
        super().__init__(Frap(settings), ground)

    def reward(self, queue: NDArray[Any]) -> NDArray[Any]:
        return log_reward(queue)

    def first_guess(self, given: BranchInput) -> Tensor:
        return -given.log_traffic[:, 0]

    def update(self) -> None:
        settings = self.settings
        phases = self.phase_memory.sample(self.ground.random, settings.batch)
        if not phases:
            return
        q_phase, best_phase = self.q_values("phases", phases)
        loss = nn.functional.huber_loss(q_phase, phases.reward + phases.discount * best_phase)
        self.note(phase_loss=loss, phase_value=q_phase)

        lanes_due = self.updates % _LANE_UPDATE_EVERY == 0
        if lanes_due and (lanes := self.lane_memory.sample(self.ground.random, settings.batch)):
            q_lane, best_lane = self.q_values("lanes", lanes)
            reward = lanes.reward - settings.switch_cost * lanes.before.changes(lanes.choices)
            lane_loss = nn.functional.huber_loss(q_lane, reward + lanes.discount * best_lane)
            self.note(lane_loss=lane_loss, lane_value=q_lane)
            loss = loss + lane_loss
        self.descend(loss)


def _branch(names: Names, settings: FrapSettings) -> QBranch:
    if settings.competition:
        return QBranch(names, settings.hidden, CompetitionScores(names, settings.hidden))
    return QBranch(names, settings.hidden, AttentionScores(names, settings.hidden, settings.attention))
