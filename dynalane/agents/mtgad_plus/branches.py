"""A branch that is a policy with a critic, as ``mtgad-plus`` has them. Weights are shared among movements."""

import torch
from torch import Tensor, nn

from dynalane.agents.learning.inputs import BranchInput, Names
from dynalane.agents.learning.layers import attend, dense
from dynalane.agents.mtgad_plus.costs import HINDSIGHT

_SHARPNESS = 3.0
_FORBIDDEN = -1e4
_WIDEST_CRITIC = 32
_USUAL_GROUP = 3  # movements
_LONG_QUEUE = 3  # vehicles a lane


class PolicyBranch(nn.Module):
    """Scores each choice from its groups of movements, beside the groups of the current choices.

    The critic has an encoder of its own, since its gradient would otherwise drown the policy's.

    Args:
        inertia: Added to the current choice's score, so that an untrained policy seldom changes.
        any_junction: Scale each group by its size, since real phases serve from one movement to many; and give the
            critic hindsight, since sensors may hide a queue.
    """

    def __init__(
        self, names: Names, hidden: int, attention: bool, any_junction: bool, inertia: float = 0.0
    ) -> None:
        super().__init__()
        features = len(names.features)
        groups = len(names.groups)
        action_features = len(names.actions)
        self.own_groups = names.groups.index("rest")  # the rest describes only the current choice
        self.inertia = inertia
        self.any_junction = any_junction
        self.encoder = dense(features, hidden, hidden, last=True)
        self.score = nn.Linear(hidden, 1, bias=False) if attention else None
        self.choice = nn.Linear(self.own_groups * hidden, hidden)
        self.action = nn.Linear(action_features, hidden, bias=False)
        self.context = nn.Linear(groups * hidden + 1, hidden, bias=False)
        self.head = dense(hidden, hidden, 1)
        narrow = min(hidden, _WIDEST_CRITIC) if any_junction else hidden
        self.critic_encoder = dense(features, narrow, narrow, last=True)
        self.critic = dense(groups * narrow + action_features + 1 + HINDSIGHT * any_junction, 2 * narrow, 1)

    def forward(self, given: BranchInput) -> Tensor:
        """Log-probabilities, ``[batch, decision, choice]``."""
        encoded = self.encoder(given.movements)
        batch, decisions, choices = given.allowed.shape
        own = given.groups[..., : self.own_groups, :]
        current = _of_current(given, given.groups)
        pooled = self._pool(encoded, torch.cat([own.flatten(1, 3), current.flatten(1, 2)], 1), self.score)
        of_own, of_current = pooled.split([own[0, ..., 0].numel(), current[0, ..., 0].numel()], 1)
        log_traffic = given.log_traffic[:, None].expand(-1, decisions, -1)
        context = self.context(torch.cat([of_current.reshape(batch, decisions, -1), log_traffic], -1))
        embedded = self.choice(of_own.reshape(batch, decisions, choices, -1) * 2) + self.action(given.actions)
        scores: Tensor = self.head((embedded + context[:, :, None]).relu_())[..., 0] * _SHARPNESS
        scores = scores + self.inertia * given.current
        return scores.masked_fill(~given.allowed, _FORBIDDEN).log_softmax(-1)

    def log_value(self, given: BranchInput, hindsight: Tensor) -> Tensor:
        """``[batch]`` the logarithm of the cost to come."""
        current = _of_current(given, given.groups)
        pooled = self._pool(self.critic_encoder(given.movements), current.flatten(1, 2), None)
        known = torch.cat([given.log_traffic, hindsight / 2], -1) if self.any_junction else given.log_traffic
        known = known[:, None].expand(-1, current.shape[1], -1)
        parts = pooled.view(*current.shape[:2], -1), _of_current(given, given.actions), known
        exists = current.flatten(2).any(-1)
        mean = (self.critic(torch.cat(parts, -1))[..., 0] * exists).sum(-1) / exists.sum(-1).clamp(min=1)
        guess = hindsight[:, 0] if self.any_junction else given.log_traffic[:, 0] + 0.5
        return torch.addcmul(guess, (mean / 3).tanh(), self.guess_weight(hindsight).rsqrt(), value=3)

    def guess_weight(self, hindsight: Tensor) -> Tensor:
        """``[batch]`` how exact the first guess of the cost is, as an inverse variance.

        A long queue changes slowly, and the critic must see one vehicle's worth of difference in it.
        """
        return 1 + hindsight[:, 0].exp() / _LONG_QUEUE * self.any_junction

    def _pool(self, encoded: Tensor, groups: Tensor, score: nn.Module | None) -> Tensor:
        return attend(encoded, groups, score, _USUAL_GROUP if self.any_junction else None)


def _of_current(given: BranchInput, part: Tensor) -> Tensor:
    """From ``[batch, decision, choice, ...]``, the entry of each decision's current choice."""
    batch, decisions, choices = given.allowed.shape
    at = torch.arange(batch * decisions) * choices + given.current.argmax(-1).flatten()
    return part.flatten(0, 2).index_select(0, at).view(batch, decisions, *part.shape[3:])
