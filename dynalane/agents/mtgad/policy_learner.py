"""Training ``mtgad-plus``: each branch learns by policy gradient, on its own timescale."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

import torch
from torch import Tensor

from dynalane.agents import policy_gradient
from dynalane.agents.mtgad.agent import MtGad
from dynalane.agents.mtgad.inputs import BranchInput
from dynalane.agents.mtgad.policy import PolicyBranch
from dynalane.agents.mtgad.settings import MtGadSettings
from dynalane.agents.policy_gradient import Moment
from dynalane.agents.training import Learner, Progress, Rewards, TrainingRun, rate_share
from dynalane.envs.control.step import Outcome

_PHASE_ROLLOUT, _LANE_ROLLOUT = 48, 16  # moments between two updates of a branch
_LEAST_ROLLOUT = 2048  # or as many as hold this many moments of single junctions
_LANE_EPOCHS = 3
_SCARCE_ROWS, _SCARCE_EPOCHS = 64, 6  # a smaller batch, as on SUMO, uses its experience more often
_LEAST_BATCHES, _CRITIC_WEIGHT = 4, 10


@dataclass
class _Timescale:
    """A branch, how it learns, and its experience since its last update.

    Attributes:
        steps: Of the environment, in one moment; ``gamma`` is the discount over them.
        switch_share: The share of a moment's queue that each change of a choice adds to it.
    """

    branch: PolicyBranch
    steps: int
    gamma: float
    rollout: int
    epochs: int
    entropy: float
    switch_share: float = 0.0
    moments: list[Moment] = field(default_factory=list)

    @torch.no_grad()
    def choose(self, given: BranchInput) -> Tensor:
        """Draw ``[junction, decision]`` choices, and start a moment.

        Every junction takes part in a rollout's first moment, with a choice or without, so that the critic
        knows the states that rollouts end in.
        """
        choices = given.allowed.byte().argmax(-1)
        junctions = torch.nonzero((given.allowed.sum(-1) > 1).any(-1) | (not self.moments))[:, 0]
        state = given.of(junctions)
        log_policy = self.branch(state) if len(junctions) else state.allowed.float()
        drawn = (log_policy - torch.empty_like(log_policy).exponential_().log()).argmax(-1)
        choices[junctions], log_chances = drawn, log_policy.gather(-1, drawn[..., None])[..., 0]
        self.moments.append(Moment(junctions, state, drawn, log_chances, *torch.zeros(2, len(choices))))
        self._weight = (1 + self.switch_share * given.changes(choices)) / self.steps
        return choices

    def note(self, queue: Tensor, surplus: Tensor) -> None:
        """Add a step's outcome to the present moment."""
        if self.moments:
            self.moments[-1].queue.add_(queue * self._weight)
            self.moments[-1].surplus.add_(surplus)


class PolicyLearner(Learner):
    """Plays a batch of junctions, and updates each branch whenever it has a rollout."""

    settings: MtGadSettings

    def __init__(self, settings: MtGadSettings, run: TrainingRun) -> None:
        self.settings, self.run, self.agent = settings, run, MtGad(settings)
        self.agent.prepare_training(run.scenario)
        self.network, self.world = self.agent.network, run.world(settings.envs)
        self.optimizer = torch.optim.Adam(self.network.parameters(), betas=(0.9, 0.99), fused=True)

    def learn(self, progress: Progress) -> Iterator[Rewards]:
        while True:
            yield from self._episode(self.run.start_episodes(self.world), progress)

    def _timescales(self) -> tuple[_Timescale, _Timescale]:
        agent, settings, rows = self.agent, self.settings, self.world.rows
        steps, least = agent.lane_steps, _LEAST_ROLLOUT // rows
        epochs = _SCARCE_EPOCHS if rows < _SCARCE_ROWS else 1
        return _Timescale(
            branch=cast(PolicyBranch, agent.network.phases),
            steps=1,
            gamma=agent.discount(settings.gamma_phase),
            rollout=max(_PHASE_ROLLOUT, least),
            epochs=epochs,
            entropy=settings.entropy,
        ), _Timescale(
            branch=cast(PolicyBranch, agent.network.lanes),
            steps=steps,
            gamma=agent.discount(settings.gamma_lane, steps),
            rollout=max(_LANE_ROLLOUT, least),
            epochs=max(_LANE_EPOCHS, epochs),
            entropy=settings.lane_entropy,
            switch_share=settings.switch_s / (steps * agent.step_s),
        )

    def _episode(self, out: Outcome, progress: Progress) -> Iterator[Rewards]:
        world, agent = self.world, self.agent
        agent.reset(world.spec(), 0)
        phases, lanes = self._timescales()
        agent.perceive(out.observation, out.mask)
        while True:
            over, done = bool(world.over().any()), progress()
            self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * rate_share(done)
            phase, modes = self._decide(phases, agent.phase_input(), over, done), agent.present_modes()
            if agent.lanes_due or (over and lanes.moments):
                modes = self._decide(lanes, agent.lane_input(), over, done)
            if over:
                return
            if (loss := agent.predictor_loss()) is not None:
                self.descend(loss)
            expected = agent.seen.rate_5min.sum(-1) * (agent.step_s / 60)
            out = world.step(torch.cat([phase, modes], -1).numpy())
            agent.perceive(out.observation, out.mask)
            queue, surplus = torch.tensor(-out.reward), torch.tensor(agent.seen.arrivals.sum(-1) - expected)
            for timescale in (phases, lanes):
                timescale.note(queue, surplus)
            yield out.reward

    def _decide(self, timescale: _Timescale, given: BranchInput, over: bool, done: float) -> Tensor:
        if timescale.moments and (over or len(timescale.moments) >= timescale.rollout):
            self._update(timescale, given, timescale.entropy * (1 - done))
            timescale.moments = []
        return timescale.choose(given)

    def _update(self, timescale: _Timescale, last: BranchInput, entropy: float) -> None:
        branch, moments = timescale.branch, timescale.moments
        state = BranchInput(*map(torch.cat, zip(*(moment.state for moment in moments), strict=True)))
        choices = torch.cat([moment.choices for moment in moments])
        log_chances = torch.cat([moment.log_chances for moment in moments])
        batches = min(max(len(choices) // self.settings.batch, _LEAST_BATCHES), len(choices))
        with torch.no_grad():
            rows = torch.arange(len(choices)).tensor_split(batches)
            values = torch.cat([branch.log_value(state.of(batch)) for batch in rows]).exp()
            queues, surpluses = policy_gradient.returns(
                moments, values, branch.log_value(last).exp(), timescale.gamma, self.settings.trace
            )
        gains = policy_gradient.advantages(values, queues, surpluses, state.level[:, 0])[:, None]
        for _ in range(timescale.epochs):
            for batch in torch.randperm(len(choices)).tensor_split(batches):
                given, taken = state.of(batch), (choices[batch], log_chances[batch], gains[batch])
                of_policy = policy_gradient.policy_loss(branch(given), *taken, entropy)
                of_critic = policy_gradient.value_loss(branch.log_value(given), queues[batch])
                self.descend(of_policy + _CRITIC_WEIGHT * of_critic, most=1.0)
