"""Training ``mtgad-plus``: each branch learns by policy gradient, on its own timescale."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from dynalane.agents.learning import policy_gradient
from dynalane.agents.learning.inputs import BranchInput
from dynalane.agents.learning.learner import Learner, Progress, Rewards, TrainingGround, rate_share
from dynalane.agents.learning.policy_gradient import Decisions
from dynalane.agents.mtgad_plus.agent import MtGadPlus, MtGadPlusSettings
from dynalane.agents.mtgad_plus.branches import PolicyBranch
from dynalane.envs.control.step import Outcome

_PHASE_ROLLOUT = 48  # a branch's steps between two of its updates
_LANE_ROLLOUT = 16
_LEAST_ROLLOUT = 2048  # or as many as hold this many steps of single junctions
_LANE_EPOCHS = 3
_SCARCE_ROWS = 64  # a smaller batch, as on SUMO, uses its experience more often
_SCARCE_EPOCHS = 6
_LEAST_BATCHES = 4
_CRITIC_WEIGHT = 10


@dataclass
class _Timescale:
    """A branch, how it learns, and its experience since its last update.

    Attributes:
        name: The prefix of its columns in the log.
        steps: Of the environment, in one step of the branch; ``gamma`` is the discount over them.
        switch_share: The share of a step's queue that each change of a choice adds to it.
    """

    name: str
    branch: PolicyBranch
    steps: int
    gamma: float
    rollout: int
    epochs: int
    entropy: float
    switch_share: float = 0.0
    history: list[Decisions] = field(default_factory=list)

    @torch.no_grad()
    def choose(self, given: BranchInput) -> Tensor:
        """Draw ``[junction, decision]`` choices, and start a step.

        Every junction takes part in a rollout's first step, with a choice or without, so that the critic
        knows the states that rollouts end in.
        """
        choices = given.allowed.byte().argmax(-1)
        junctions = torch.nonzero((given.allowed.sum(-1) > 1).any(-1) | (not self.history))[:, 0]
        state = given.of(junctions)
        log_policy = self.branch(state) if len(junctions) else state.allowed.float()
        drawn = (log_policy - torch.empty_like(log_policy).exponential_().log()).argmax(-1)
        choices[junctions] = drawn
        log_chances = log_policy.gather(-1, drawn[..., None])[..., 0]
        queue = torch.zeros(len(choices))
        self.history.append(Decisions(junctions, state, drawn, log_chances, queue, torch.zeros_like(queue)))
        self._weight = (1 + self.switch_share * given.changes(choices)) / self.steps
        return choices

    def add_outcome(self, queue: Tensor, surplus: Tensor) -> None:
        """Add a step of the environment to the branch's present step."""
        if self.history:
            self.history[-1].queue.add_(queue * self._weight)
            self.history[-1].surplus.add_(surplus)


class MtGadPlusLearner(Learner):
    """Plays a batch of junctions, and updates each branch whenever it has a rollout."""

    logged = (
        *("phase_policy_loss", "phase_critic_loss", "phase_value", "phase_entropy"),
        *("lane_policy_loss", "lane_critic_loss", "lane_value", "lane_entropy", "predictor_loss"),
    )
    settings: MtGadPlusSettings

    def __init__(self, settings: MtGadPlusSettings, ground: TrainingGround) -> None:
        self.agent = MtGadPlus(settings)
        self.agent.prepare_training(ground.scenario)
        network = self.agent.network
        super().__init__(
            settings, network, torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)
        )
        self.ground = ground
        self.world = ground.world(settings.envs)

    def learn(self, progress: Progress) -> Iterator[Rewards]:
        while True:
            yield from self._episode(self.ground.start_episodes(self.world), progress)

    def _episode(self, out: Outcome, progress: Progress) -> Iterator[Rewards]:
        agent = self.agent
        agent.reset(self.world.spec(), 0)
        phases, lanes = self._timescales()
        agent.perceive(out.observation, out.mask)
        while True:
            over = bool(self.world.over().any())
            done = progress()
            self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * rate_share(done)
            phase = self._decide(phases, agent.phase_input(), over, done)
            modes = agent.present_modes()
            if agent.lanes_due or (over and lanes.history):
                modes = self._decide(lanes, agent.lane_input(), over, done)
            if over:
                return
            if (loss := agent.predictor_loss()) is not None:
                self.descend(loss)
                self.note(predictor_loss=loss)

            expected = agent.now.seen.rate_5min.sum(-1) * (agent.step_s / 60)
            out = self.world.step(torch.cat([phase, modes], -1).numpy())
            agent.perceive(out.observation, out.mask)
            queue = torch.tensor(-out.reward)
            surplus = torch.tensor(agent.now.seen.arrivals.sum(-1) - expected)
            phases.add_outcome(queue, surplus)
            lanes.add_outcome(queue, surplus)
            yield out.reward

    def _timescales(self) -> tuple[_Timescale, _Timescale]:
        agent = self.agent
        settings = self.settings
        least_rollout = _LEAST_ROLLOUT // self.world.rows
        epochs = _SCARCE_EPOCHS if self.world.rows < _SCARCE_ROWS else 1
        phases = _Timescale(
            name="phase",
            branch=agent.phases,
            steps=1,
            gamma=agent.discount(settings.gamma_phase),
            rollout=max(_PHASE_ROLLOUT, least_rollout),
            epochs=epochs,
            entropy=settings.entropy,
        )
        lanes = _Timescale(
            name="lane",
            branch=agent.lanes,
            steps=agent.lane_steps,
            gamma=agent.discount(settings.gamma_lane, agent.lane_steps),
            rollout=max(_LANE_ROLLOUT, least_rollout),
            epochs=max(_LANE_EPOCHS, epochs),
            entropy=settings.lane_entropy,
            switch_share=settings.switch_s / (agent.lane_steps * agent.step_s),
        )
        return phases, lanes

    def _decide(self, timescale: _Timescale, given: BranchInput, over: bool, done: float) -> Tensor:
        if timescale.history and (over or len(timescale.history) >= timescale.rollout):
            self._update(timescale, given, timescale.entropy * (1 - done))
            timescale.history = []
        return timescale.choose(given)

    def _update(self, timescale: _Timescale, last: BranchInput, entropy_weight: float) -> None:
        branch = timescale.branch
        history = timescale.history
        state = BranchInput(*map(torch.cat, zip(*(step.state for step in history), strict=True)))
        choices = torch.cat([step.choices for step in history])
        log_chances = torch.cat([step.log_chances for step in history])
        batches = min(max(len(choices) // self.settings.batch, _LEAST_BATCHES), len(choices))

        with torch.no_grad():
            rows = torch.arange(len(choices)).tensor_split(batches)
            values = torch.cat([branch.log_value(state.of(batch)) for batch in rows]).exp()
            queues, surpluses = policy_gradient.returns(
                history, values, branch.log_value(last).exp(), timescale.gamma, self.settings.trace
            )
        gains = policy_gradient.advantages(values, queues, surpluses, state.log_traffic[:, 0])[:, None]

        for _ in range(timescale.epochs):
            for batch in torch.randperm(len(choices)).tensor_split(batches):
                given = state.of(batch)
                policy_loss = policy_gradient.policy_loss(
                    branch(given), choices[batch], log_chances[batch], gains[batch], entropy_weight
                )
                critic_loss = policy_gradient.value_loss(branch.log_value(given), queues[batch])
                self.descend(policy_loss + _CRITIC_WEIGHT * critic_loss, most=1.0)

        # The mean surprise of the choices drawn estimates the policy's entropy.
        figures = {
            "policy_loss": policy_loss,
            "critic_loss": critic_loss,
            "value": values,
            "entropy": -log_chances,
        }
        self.note(**{f"{timescale.name}_{name}": figure for name, figure in figures.items()})
