"""A branch that is a policy with a critic, as ``mtgad-plus`` has them. Weights are shared among movements."""

import torch
from torch import Tensor, nn

from dynalane.agents.learning.inputs import BranchInput, Names
from dynalane.agents.learning.layers import attend, dense

_SHARPNESS = 3.0
_FORBIDDEN = -1e4


class PolicyBranch(nn.Module):
    """Scores each choice from its groups of movements, beside the groups of the current choices.

    The critic has an encoder of its own, since its gradient would otherwise drown the policy's.

    Args:
        inertia: Added to the current choice's score, so that an untrained policy seldom changes.
    """

    def __init__(self, names: Names, hidden: int, attention: bool, inertia: float = 0.0) -> None:
        super().__init__()
        features = len(names.features)
        groups = len(names.groups)
        action_features = len(names.actions)
        self.own_groups = names.groups.index("rest")  # the rest describes only the current choice
        self.inertia = inertia
        self.encoder = dense(features, hidden, hidden, last=True)
        self.score = nn.Linear(hidden, 1, bias=False) if attention else None
        self.choice = nn.Linear(self.own_groups * hidden, hidden)
        self.action = nn.Linear(action_features, hidden, bias=False)
        self.context = nn.Linear(groups * hidden + 1, hidden, bias=False)
        self.head = dense(hidden, hidden, 1)
        self.critic_encoder = dense(features, hidden, hidden, last=True)
        self.critic = dense(groups * hidden + action_features + 1, 2 * hidden, 1)

    def forward(self, given: BranchInput) -> Tensor:
        """Log-probabilities, ``[batch, decision, choice]``."""
        encoded = self.encoder(given.movements)
        batch, decisions, choices = given.allowed.shape
        own = given.groups[..., : self.own_groups, :]
        current = _of_current(given, given.groups)
        pooled = attend(encoded, torch.cat([own.flatten(1, 3), current.flatten(1, 2)], 1), self.score)
        of_own, of_current = pooled.split([own[0, ..., 0].numel(), current[0, ..., 0].numel()], 1)
        log_traffic = given.log_traffic[:, None].expand(-1, decisions, -1)
        context = self.context(torch.cat([of_current.reshape(batch, decisions, -1), log_traffic], -1))
        embedded = self.choice(of_own.reshape(batch, decisions, choices, -1) * 2) + self.action(given.actions)
        scores: Tensor = self.head((embedded + context[:, :, None]).relu_())[..., 0] * _SHARPNESS
        scores = scores + self.inertia * given.current
        return scores.masked_fill(~given.allowed, _FORBIDDEN).log_softmax(-1)

    def log_value(self, given: BranchInput) -> Tensor:
        """``[batch]`` the logarithm of the queue to come."""
        current = _of_current(given, given.groups)
        pooled = attend(self.critic_encoder(given.movements), current.flatten(1, 2), None)
        log_traffic = given.log_traffic[:, None].expand(-1, current.shape[1], -1)
        parts = pooled.view(*current.shape[:2], -1), _of_current(given, given.actions), log_traffic
        exists = current.flatten(2).any(-1)
        mean = (self.critic(torch.cat(parts, -1))[..., 0] * exists).sum(-1) / exists.sum(-1).clamp(min=1)
        return torch.add(given.log_traffic[:, 0] + 0.5, (mean / 3).tanh(), alpha=3)


def _of_current(given: BranchInput, part: Tensor) -> Tensor:
    """From ``[batch, decision, choice, ...]``, the entry of each decision's current choice."""
    batch, decisions, choices = given.allowed.shape
    at = torch.arange(batch * decisions) * choices + given.current.argmax(-1).flatten()
    return part.flatten(0, 2).index_select(0, at).view(batch, decisions, *part.shape[3:])
