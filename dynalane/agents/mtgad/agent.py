"""MT-GAD as a controller: its settings, the paper's five features, and its two branches."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from dynalane.agents.learning.agent import Branches
from dynalane.agents.learning.inputs import (
    PER_MINUTE,
    RAW_PHASE,
    BranchInput,
    Names,
    lane_input,
    phase_input,
    raw_lane_input,
    raw_phase_input,
    squash,
)
from dynalane.agents.learning.layers import AttentionScores, CompetitionScores, QBranch
from dynalane.agents.learning.movements import LANE_GROUPS
from dynalane.agents.learning.predictor import ArrivalPredictor
from dynalane.agents.learning.q_learning import QAgent, QSettings
from dynalane.agents.mtgad.plain_dqn import PlainBranch
from dynalane.envs.control.state import BAND_EDGES_M
from dynalane.envs.spec import Spec
from dynalane.errors import InputError

PHASE = Names(features=("waiting", "moving", "further", "green", "age"), groups=("served", "rest"))
"""The paper's ``w``, ``q`` (as ``q - w``, near the stop line and further back), ``sig`` and ``t``."""
LANE = Names(features=("mean_vehicles", "predicted"), groups=LANE_GROUPS)
"""The paper's ``q`` and ``p``."""
_MOVING = 4.0  # vehicles
_USUAL_LANES = 1.5


class MtGadSettings(QSettings, frozen=True, kw_only=True):
    """The paper's method, with our own values where it gives none.

    Attributes:
        network: ``"frap"`` or ``"dqn"`` puts one of the paper's baselines in place of group attention.
        raw_counts: Read ``w``, ``q`` and ``p`` as plain counts of the whole approach at this step.
        range_m: Where the phase branch's ``q`` is divided into near and further back.
        dueling: Give each branch a state value, to which its scores add.
        split_weight: The weight in the loss of the difference between the two branches' errors.
        switch_evidence: In use, a lane switches once the other mode's leads beyond ``switch_margin``, added up
            over its decisions, exceed this. A clear lead acts at once, and one noisy minute does not.
        quiet_per_minute: In use, a lane stays as it is while both its movements expect fewer vehicles than this
            for each fixed lane. Training sees few empty roads, so their Q-values are noise.
    """

    envs: int = 256
    batch: int = 512
    learning_rate: float = 3e-3
    gamma_phase: float = 0.985
    gamma_lane: float = 0.993
    switch_margin: float = 0.15
    memory: int = 1_000_000
    explore_longer: float = 0.15
    phase_steps: int = 6
    network: Literal["mtgad", "frap", "dqn"] = "mtgad"
    raw_counts: bool = False
    range_m: int = 75
    dueling: bool = True
    split_weight: float = 1.0
    switch_evidence: float = 0.2
    quiet_per_minute: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(split_weight=(0, 100), switch_evidence=(0, 1000), quiet_per_minute=(0, 100))
        if self.range_m not in BAND_EDGES_M:
            raise InputError(f"range_m must be one of {BAND_EDGES_M}, not {self.range_m}.")
        if self.network != "mtgad" and not self.attention:
            raise InputError(
                f"attention=false does not apply to network={self.network}, which pools no groups."
            )


class MtGad(QAgent):
    """Acts greedily on both branches."""

    settings: MtGadSettings

    def __init__(self, settings: MtGadSettings) -> None:
        phase_names = RAW_PHASE if settings.raw_counts else PHASE
        network = Branches(ArrivalPredictor(), _branch(phase_names, settings), _branch(LANE, settings))
        super().__init__(settings, network)

    def reset(self, spec: Spec, seed: int) -> None:
        super().reset(spec, seed)
        self._evidence = torch.zeros(len(spec), spec.shape.dynamic_lanes)

    def phase_margin(self, given: BranchInput) -> Tensor:
        """In use it also grows with the vehicles that are about to cross, so an empty green is not held."""
        margin = super().phase_margin(given)
        if self.training or self.settings.raw_counts:
            return margin
        green, moving = (given.movements[..., PHASE.features.index(name)] for name in ("green", "moving"))
        return margin * (green * moving * given.weights).sum(-1)[:, None, None]

    @torch.no_grad()
    def best_modes(self, given: BranchInput) -> Tensor:
        if self.training:
            return super().best_modes(given)
        settings = self.settings
        lead = (self.network.lanes(given) * (1 - 2 * given.current)).sum(-1)
        may_switch = given.allowed.all(-1) & self._busy_lanes()
        self._evidence = (self._evidence + lead - settings.switch_margin).clamp(min=0) * may_switch
        switches: Tensor = self._evidence > settings.switch_evidence
        self._evidence[switches] = 0
        return self.present_modes() ^ switches

    def _busy_lanes(self) -> Tensor | bool:
        """``[junction, dynamic lane]`` whether one of the lane's movements expects more than a trickle."""
        if not self.settings.predictor:
            return True
        signal = self.now.signal
        per_lane = self.now.predicted / np.maximum(signal.fixed_lanes, 1)
        served = signal.lane_groups[:, :, :, LANE_GROUPS.index("own")]
        busiest = (served * per_lane[:, None, None]).max((2, 3))
        return torch.as_tensor(busiest >= self.settings.quiet_per_minute)

    def phase_input(self) -> BranchInput:
        if self.settings.raw_counts:
            return raw_phase_input(self.now)
        seen = self.now.seen
        lanes = np.maximum(seen.lanes, 1)
        bands = BAND_EDGES_M.index(self.settings.range_m) + 1
        near = seen.moving[..., :bands].sum(-1)
        features = {
            "waiting": squash(2 * (seen.waiting + seen.backlog) / lanes),
            "moving": near / (_MOVING * lanes),
            "further": squash(2 * (seen.vehicles - seen.waiting - near) / lanes),
        }
        given = phase_input(self.now, PHASE, features)
        return given._replace(weights=given.weights * torch.as_tensor(lanes / _USUAL_LANES))

    def lane_input(self) -> BranchInput:
        if self.settings.raw_counts:
            return raw_lane_input(self.now)
        lanes = np.maximum(self.now.signal.fixed_lanes, 1)
        features = {
            "mean_vehicles": squash(self.now.mean_vehicles / lanes),
            "predicted": self.now.predicted / (PER_MINUTE * lanes),
        }
        return lane_input(self.now, LANE, features)


def _branch(names: Names, settings: MtGadSettings) -> nn.Module:
    hidden = settings.hidden
    if settings.network == "dqn":
        return PlainBranch(names, hidden, settings.dueling)
    if settings.network == "frap":
        return QBranch(names, hidden, CompetitionScores(names, hidden), settings.dueling)
    return QBranch(names, hidden, AttentionScores(names, hidden, settings.attention), settings.dueling)
