"""``mtgad-plus`` as a controller: its settings, what it reads, and its two policies."""

from dynalane.agents.learning.agent import BranchAgent, Branches, BranchSettings
from dynalane.agents.learning.inputs import (
    RAW_LANE,
    RAW_PHASE,
    RICH_LANE,
    RICH_PHASE,
    BranchInput,
    raw_lane_input,
    raw_phase_input,
    rich_lane_input,
    rich_phase_input,
)
from dynalane.agents.learning.predictor import ArrivalPredictor
from dynalane.agents.mtgad_plus.branches import PolicyBranch

_LANE = RICH_LANE._replace(features=(*RICH_LANE.features, "log_rate_1min", "log_rate_5min", "rate_change"))
_LANE_INERTIA = 3.5  # an untrained policy keeps a lane's mode in 97% of its decisions


class MtGadPlusSettings(BranchSettings, frozen=True, kw_only=True):
    """The settings of ``mtgad-plus``. Its ``switch_margin`` is in log-odds.

    Attributes:
        raw_counts: Read only the MT-GAD paper's five features, as plain counts.
        trace: The lambda of the returns, for each decision.
        entropy: The first weight of the phases' entropy, which falls to zero; ``lane_entropy`` likewise.
        switch_s: A lane switch is charged as this many seconds of the junction's queue.
    """

    envs: int = 320
    batch: int = 768
    learning_rate: float = 3e-3
    gamma_phase: float = 0.992
    gamma_lane: float = 0.995
    lane_every_s: int = 30
    lane_commit_s: int = 150
    switch_margin: float = 5.0
    raw_counts: bool = False
    trace: float = 0.92
    entropy: float = 0.06
    lane_entropy: float = 0.05
    switch_s: float = 6.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(trace=(0, 1), entropy=(0, 1), lane_entropy=(0, 1), switch_s=(0, 3600))


class MtGadPlus(BranchAgent):
    """Takes each policy's most likely choice."""

    settings: MtGadPlusSettings

    def __init__(self, settings: MtGadPlusSettings) -> None:
        phase_names = RAW_PHASE if settings.raw_counts else RICH_PHASE
        lane_names = RAW_LANE if settings.raw_counts else _LANE
        predictor = ArrivalPredictor()
        self.phases = PolicyBranch(phase_names, settings.hidden, settings.attention)
        self.lanes = PolicyBranch(lane_names, settings.hidden, settings.attention, _LANE_INERTIA)
        super().__init__(settings, Branches(predictor, self.phases, self.lanes))

    def phase_input(self) -> BranchInput:
        return (
            raw_phase_input(self.now) if self.settings.raw_counts else rich_phase_input(self.now, RICH_PHASE)
        )

    def lane_input(self) -> BranchInput:
        return raw_lane_input(self.now) if self.settings.raw_counts else rich_lane_input(self.now, _LANE)
