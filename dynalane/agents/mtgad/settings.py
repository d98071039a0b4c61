"""MT-GAD's settings: the paper's method, ``mtgad-plus``, and the FRAP baseline that shares their inputs."""

from dynalane.agents.settings import QSettings
from dynalane.errors import InputError


class MtGadSettings(QSettings, frozen=True, kw_only=True):
    """The defaults are the paper's method, with our own values where it gives none.

    Attributes:
        rich: Also read the distance bands, lanes open and arrival rates. In Q-learning, also split a phase's
            two groups by what is green now, and give each branch a state value, as in dueling DQN.
        attention: Pool groups by attention; otherwise by their mean.
        predictor: Feed the lane branch predicted arrivals; otherwise zeros.
        gamma_phase: The phase branch's discount for 5 s; ``gamma_lane`` is the lane branch's.
        lane_every_s: The time between two lane decisions.
        lane_commit_s: In training, keep each lane decision this long, whether it was to switch or to stay. A mode
            then shows its worth; a decision that could be undone a minute later makes almost no difference.
        policy_gradient: Each branch is a policy with a critic; otherwise it learns Q-values from replay.

    Only with ``policy_gradient``:
        trace: The lambda of the returns, for each decision.
        entropy: The first weight of the phases' entropy, which falls to zero; ``lane_entropy`` likewise.
        switch_s: A lane switch is charged as this many seconds of the junction's queue.

    Only in Q-learning, as is all of ``QSettings`` but ``envs``, ``batch`` and ``learning_rate``:
        competition: Score actions by FRAP's competition instead of group attention.
        joint_target: One target for the joint action, as in the paper, instead of one for each branch.
        phase_steps: The steps of reward in a phase target.
        switch_cost: Taken off the lane branch's reward for a switch, in the units of its Q-values.
        stickiness: The margin by which another phase must beat the current one; it grows with the square of the
            traffic. Near capacity, a change of phase costs time for longer than the discount looks ahead.
        log_reward: Learn from the logarithm of the queue, so that light traffic counts as much as heavy.
        double: Choose the next action with the online network, as in double DQN.
    """

    hidden: int = 32
    rich: bool = False
    attention: bool = True
    predictor: bool = True
    gamma_phase: float = 0.95
    gamma_lane: float = 0.99
    lane_every_s: int = 60
    lane_commit_s: int = 60
    policy_gradient: bool = False
    trace: float = 0.92
    entropy: float = 0.06
    lane_entropy: float = 0.05
    switch_s: float = 6.0
    competition: bool = False
    joint_target: bool = True
    phase_steps: int = 1
    switch_cost: float = 0.0
    stickiness: float = 0.0
    log_reward: bool = False
    double: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(hidden=(4, 512), gamma_phase=(0, 0.9999), gamma_lane=(0, 0.9999), phase_steps=(1, 24))
        self.require(lane_every_s=(1, 900), lane_commit_s=(1, 3600))
        self.require(trace=(0, 1), entropy=(0, 1), lane_entropy=(0, 1), switch_s=(0, 3600))

    def refuse_unused(self, names: set[str]) -> None:
        """Stop if a user sets something that this way of learning does not read."""
        if unused := sorted(names & (_Q_ONLY if self.policy_gradient else _POLICY_ONLY)):
            raise InputError(f"{unused[0]} needs policy_gradient={str(not self.policy_gradient).lower()}.")


_POLICY_ONLY = {"trace", "entropy", "lane_entropy", "switch_s"}
_Q_ONLY = {"competition", "joint_target", "phase_steps", "switch_cost", "stickiness", "log_reward", "double"}
_Q_ONLY |= set(QSettings.__struct_fields__) - {"envs", "batch", "learning_rate"}

PRESETS = {
    "mtgad": MtGadSettings(),
    "mtgad-plus": MtGadSettings(
        rich=True,
        policy_gradient=True,
        gamma_phase=0.992,
        gamma_lane=0.995,
        lane_every_s=30,
        lane_commit_s=150,
        envs=320,
        batch=768,
        learning_rate=3e-3,
    ),
    "frap": MtGadSettings(
        rich=True,
        competition=True,
        predictor=False,
        joint_target=False,
        gamma_phase=0.975,
        phase_steps=5,
        lane_commit_s=420,
        switch_cost=0.005,
        stickiness=0.015,
        log_reward=True,
        envs=128,
        explore_phase=(0.1, 0.01),
        explore_lane=(0.6, 0.12),
    ),
}
