"""MT-GAD's settings: the paper's method, and ``mtgad-plus``, which is the same code with other values."""

import msgspec

from dynalane.agents.settings import QSettings


class MtGadSettings(QSettings, frozen=True, kw_only=True):
    """The defaults are the paper's method, with our own values where it gives none.

    Attributes:
        competition: Score actions by FRAP's competition instead of group attention.
        rich: Also read the distance bands, lanes open and arrival rates; split a phase's two groups by
            what is green now; and give each branch a state value, as in dueling DQN.
        joint_target: One target for the joint action, as in the paper, instead of one for each branch.
        attention: Pool groups by attention; otherwise by their mean.
        predictor: Feed the lane branch predicted arrivals; otherwise zeros.
        gamma_phase: The phase branch's discount for 5 s; ``gamma_lane`` is the lane branch's.
        phase_steps: The steps of reward in a phase target.
        lane_every_s: The time between two lane decisions.
        lane_commit_s: In training, keep each lane decision this long, whether it was to switch or to stay. A mode
            then shows its worth; a decision that could be undone a minute later makes almost no difference.
        switch_cost: Taken off the lane branch's reward for a switch, in the units of its Q-values.
        stickiness: The margin by which another phase must beat the current one; it grows with the square of the
            traffic. Near capacity, a change of phase costs time for longer than the discount looks ahead.
        log_reward: Learn from the logarithm of the queue, so that light traffic counts as much as heavy.
        double: Choose the next action with the online network, as in double DQN.
    """

    hidden: int = 32
    competition: bool = False
    rich: bool = False
    joint_target: bool = True
    attention: bool = True
    predictor: bool = True
    gamma_phase: float = 0.95
    gamma_lane: float = 0.99
    phase_steps: int = 1
    lane_every_s: int = 60
    lane_commit_s: int = 60
    switch_cost: float = 0.0
    stickiness: float = 0.0
    log_reward: bool = False
    double: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(hidden=(4, 512), gamma_phase=(0, 0.9999), gamma_lane=(0, 0.9999), phase_steps=(1, 24))
        self.require(lane_every_s=(1, 900), lane_commit_s=(1, 3600))


_PLUS = MtGadSettings(
    rich=True,
    joint_target=False,
    gamma_phase=0.975,
    gamma_lane=0.99,
    phase_steps=5,
    lane_commit_s=420,
    switch_cost=0.005,
    stickiness=0.015,
    log_reward=True,
    envs=128,
    explore_phase=(0.1, 0.01),
    explore_lane=(0.6, 0.12),
)
PRESETS = {
    "mtgad": MtGadSettings(),
    "mtgad-plus": _PLUS,
    "frap": msgspec.structs.replace(_PLUS, competition=True, predictor=False),
}
