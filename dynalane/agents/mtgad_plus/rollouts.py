"""A branch's experience in one world: drawing its choices, and turning what followed into lessons."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from dynalane.agents.learning import policy_gradient
from dynalane.agents.learning.inputs import BranchInput
from dynalane.agents.learning.policy_gradient import Decisions
from dynalane.agents.mtgad_plus.agent import MtGadPlus
from dynalane.agents.mtgad_plus.branches import PolicyBranch

_PHASE_ROLLOUT = 48  # a branch's steps between two of its updates
_LANE_ROLLOUT = 16
_LEAST_ROLLOUT = 2048  # or as many as hold this many steps of single junctions
_LEAST_BATCHES = 4
_LANE_EPOCHS = 3
_SCARCE_ROWS = 64  # a smaller batch, as on SUMO, uses its experience more often
_SCARCE_EPOCHS = 6


class Lesson(NamedTuple):
    """The decisions of one gradient step. The decision is the first axis of each tensor."""

    timescale: "Timescale"
    state: BranchInput
    hindsight: Tensor
    choices: Tensor
    log_chances: Tensor
    returns: Tensor
    gains: Tensor


@dataclass
class Timescale:
    """A branch, how it learns, and its experience since its last lessons.

    Attributes:
        name: The prefix of its columns in the log.
        lessons: Where it puts the lessons of each finished rollout, each ``epochs`` times.
        steps: Of the environment, in one step of the branch; ``gamma`` and ``trace`` are over them.
        switch_share: The share of a step's cost that each change of a choice adds to it.
    """

    name: str
    branch: PolicyBranch
    lessons: list[Lesson]
    steps: int
    gamma: float
    trace: float
    rollout: int
    batch: int
    epochs: int
    entropy: float
    switch_share: float = 0.0
    history: list[Decisions] = field(default_factory=list)

    @torch.no_grad()
    def choose(self, given: BranchInput, hindsight: Tensor) -> Tensor:
        """Draw ``[junction, decision]`` choices, and start a step.

        Every junction takes part in a rollout's first step, with a choice or without, so that the critic
        knows the states that rollouts end in.
        """
        if len(self.history) >= self.rollout:
            self.finish(given, hindsight)
        choices = given.allowed.byte().argmax(-1)
        junctions = torch.nonzero((given.allowed.sum(-1) > 1).any(-1) | (not self.history))[:, 0]
        state = given.of(junctions)
        log_policy = self.branch(state) if len(junctions) else state.allowed.float()
        drawn = (log_policy - torch.empty_like(log_policy).exponential_().log()).argmax(-1)
        choices[junctions] = drawn
        log_chances = log_policy.gather(-1, drawn[..., None])[..., 0]
        cost = torch.zeros(len(choices))
        known = (*state, hindsight[junctions])
        self.history.append(Decisions(junctions, known, drawn, log_chances, cost, torch.zeros_like(cost)))
        self._weight = (1 + self.switch_share * given.changes(choices)) / self.steps
        return choices

    def add_outcome(self, cost: Tensor, surplus: Tensor) -> None:
        """Add a step of the environment to the branch's present step."""
        if self.history:
            self.history[-1].queue.add_(cost * self._weight)
            self.history[-1].surplus.add_(surplus)

    @torch.no_grad()
    def finish(self, last: BranchInput, last_hindsight: Tensor) -> None:
        """End the rollout in the state ``last``."""
        history = self.history
        self.history = []
        *inputs, hindsight = map(torch.cat, zip(*(step.state for step in history), strict=True))
        state = BranchInput(*inputs)
        batches = _alike_batches(state, self.batch)
        values = torch.empty(len(hindsight))
        for rows, given in batches:
            values[rows] = self.branch.log_value(given, hindsight[rows]).exp()
        last_values = self.branch.log_value(last, last_hindsight).exp()
        returns, surpluses = policy_gradient.returns(history, values, last_values, self.gamma, self.trace)
        gains = policy_gradient.advantages(values, returns, surpluses, state.log_traffic[:, 0])
        choices = torch.cat([step.choices for step in history])
        log_chances = torch.cat([step.log_chances for step in history])
        parts = (hindsight, choices, log_chances, returns, gains)
        self.lessons += [
            Lesson(self, given, *(part[rows] for part in parts)) for rows, given in batches
        ] * self.epochs


def _alike_batches(state: BranchInput, size: int) -> list[tuple[Tensor, BranchInput]]:
    """Random batches of about ``size`` rows. Junctions of a size go together, which halves the work on padding."""
    choices, movements = state.extent()
    total = len(choices)
    key = choices * (state.weights.shape[1] + 1) + movements + torch.rand(total)
    batches = key.argsort().tensor_split(min(max(total // size, _LEAST_BATCHES), total))
    return [
        (rows, state.cropped(rows, int(choices[rows].max()), int(movements[rows].max()))) for rows in batches
    ]


def timescales(agent: MtGadPlus, lessons: list[Lesson]) -> tuple[Timescale, Timescale]:
    """Those of the phases and of the lanes, for the episodes that ``agent`` has been reset to."""
    settings = agent.settings
    rows = len(agent.spec)
    least_rollout = _LEAST_ROLLOUT // rows
    epochs = _SCARCE_EPOCHS if rows < _SCARCE_ROWS else 1
    phases = Timescale(
        name="phase",
        branch=agent.phases,
        lessons=lessons,
        steps=1,
        gamma=agent.discount(settings.gamma_phase),
        trace=settings.trace,
        rollout=max(_PHASE_ROLLOUT, least_rollout),
        batch=settings.batch,
        epochs=epochs,
        entropy=settings.entropy,
    )
    lanes = Timescale(
        name="lane",
        branch=agent.lanes,
        lessons=lessons,
        steps=agent.lane_steps,
        gamma=agent.discount(settings.gamma_lane, agent.lane_steps),
        trace=settings.trace,
        rollout=max(_LANE_ROLLOUT, least_rollout),
        batch=settings.batch,
        epochs=max(_LANE_EPOCHS, epochs),
        entropy=settings.lane_entropy,
        switch_share=settings.switch_s / (agent.lane_steps * agent.step_s),
    )
    return phases, lanes
