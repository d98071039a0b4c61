"""``mtgad-plus`` as a controller: its settings, what it reads, and its two policies."""

import copy

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.learning.agent import BranchAgent, Branches, BranchSettings
from dynalane.agents.learning.inputs import (
    RAW_LANE,
    RAW_PHASE,
    RICH_LANE,
    RICH_PHASE,
    BranchInput,
    Names,
    raw_lane_input,
    raw_phase_input,
    rich_lane_input,
    rich_phase_input,
)
from dynalane.agents.learning.predictor import ArrivalPredictor
from dynalane.agents.mtgad_plus import surroundings
from dynalane.agents.mtgad_plus.branches import PolicyBranch
from dynalane.envs.spec import Spec

_LANE = RICH_LANE._replace(features=(*RICH_LANE.features, "log_rate_1min", "log_rate_5min", "rate_change"))
_PHASE_AND_SURROUNDINGS = Names(
    features=(*RICH_PHASE.features, *surroundings.PHASE_FEATURES),
    groups=surroundings.PHASE_GROUPS,
    actions=(*RICH_PHASE.actions, *surroundings.PHASE_ACTIONS),
)
_LANE_AND_SURROUNDINGS = _LANE._replace(features=(*_LANE.features, *surroundings.LANE_FEATURES))
_LANE_INERTIA = 3.5  # an untrained policy keeps a lane's mode in 97% of its decisions


class MtGadPlusSettings(BranchSettings, frozen=True, kw_only=True):
    """The settings of ``mtgad-plus``. Its ``switch_margin`` is in log-odds.

    Attributes:
        raw_counts: Read only the MT-GAD paper's five features, as plain counts, and no surroundings.
        surroundings: Also read priority, storage, exits, neighbours' platoons, timings and silent detectors.
        slow_weight: In the cost, what a second lost by a moving vehicle counts for, against one of standing.
        exit_weight: And what a second lost on the junction's exits counts for.
        tail_weight: And a second's wait at the signals before, where the junction's full approach is the cause.
        trace: The lambda of the returns, for each decision.
        entropy: The first weight of the phases' entropy, which falls to zero; ``lane_entropy`` likewise.
        switch_s: A lane switch is charged as this many seconds of the junction's queue.
    """

    envs: int = 320
    batch: int = 768
    learning_rate: float = 3e-3
    hidden: int = 48
    gamma_phase: float = 0.992
    gamma_lane: float = 0.995
    lane_every_s: int = 30
    lane_commit_s: int = 150
    switch_margin: float = 5.0
    raw_counts: bool = False
    surroundings: bool = True
    slow_weight: float = 0.85
    exit_weight: float = 1.0
    tail_weight: float = 1.0
    trace: float = 0.92
    entropy: float = 0.06
    lane_entropy: float = 0.05
    switch_s: float = 6.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(trace=(0, 1), entropy=(0, 1), lane_entropy=(0, 1), switch_s=(0, 3600))
        self.require(slow_weight=(0, 1), exit_weight=(0, 2), tail_weight=(0, 2))


class MtGadPlus(BranchAgent):
    """Takes each policy's most likely choice."""

    settings: MtGadPlusSettings

    def __init__(self, settings: MtGadPlusSettings) -> None:
        self._looks_around = settings.surroundings and not settings.raw_counts
        if self._looks_around:
            phase_names, lane_names = _PHASE_AND_SURROUNDINGS, _LANE_AND_SURROUNDINGS
        else:
            phase_names, lane_names = (RAW_PHASE, RAW_LANE) if settings.raw_counts else (RICH_PHASE, _LANE)
        predictor = ArrivalPredictor()
        shape = (settings.hidden, settings.attention, self._looks_around)
        self.phases = PolicyBranch(phase_names, *shape)
        self.lanes = PolicyBranch(lane_names, *shape, _LANE_INERTIA)
        super().__init__(settings, Branches(predictor, self.phases, self.lanes))

    def twin(self) -> "MtGadPlus":
        """An agent with the very same network, to be reset to other episodes."""
        return copy.copy(self)

    def reset(self, spec: Spec, seed: int) -> None:
        super().reset(spec, seed)
        self._around = surroundings.Surroundings(spec, self.signal) if self._looks_around else None

    def perceive(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> None:
        super().perceive(observations, masks)
        if self._around:
            self._around.perceive(observations, self.now)

    def phase_input(self) -> BranchInput:
        if around := self._around:
            more = (around.phase_features(), around.groups, around.phase_actions())
            return rich_phase_input(around.within_reach(), _PHASE_AND_SURROUNDINGS, *more)
        return (
            raw_phase_input(self.now) if self.settings.raw_counts else rich_phase_input(self.now, RICH_PHASE)
        )

    def lane_input(self) -> BranchInput:
        if around := self._around:
            return rich_lane_input(self.now, _LANE_AND_SURROUNDINGS, around.lane_features())
        return raw_lane_input(self.now) if self.settings.raw_counts else rich_lane_input(self.now, _LANE)
