"""The layers that branches are made of. Every weight is shared among movements, so any junction fits."""

import itertools

import torch
from torch import Tensor, nn

from dynalane.agents.learning.inputs import BranchInput, Names

_PAIR_UNITS = 20  # as in the FRAP paper
_ADVANTAGE_SCALE = 0.2  # two choices differ by far less than two states do


def dense(*sizes: int, last: bool = False) -> nn.Sequential:
    """Dense layers with a ReLU between them, and after the ``last`` one too if asked."""
    layers = [part for pair in itertools.pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU(True))]
    return nn.Sequential(*(layers if last else layers[:-1]))


def attend(encoded: Tensor, groups: Tensor, score: nn.Module | None, usual_size: int | None = None) -> Tensor:
    """Pool ``[batch, movement, hidden]`` over each of ``[batch, group, movement]`` flags.

    A group's movements are weighted by the softmax of ``score`` or, without one, equally. With ``usual_size``,
    the result is scaled by the group's size over that.
    """
    shares = groups.view(torch.uint8).float()
    scale = shares.sum(-1, keepdim=True) / usual_size if usual_size else 1.0
    if score:
        shares = shares * score(encoded).clamp(-8, 8).exp().transpose(1, 2)
    return torch.bmm(shares * (scale / (shares.sum(-1, keepdim=True) + 1e-9)), encoded)


def dueling(value: Tensor, scores: Tensor, allowed: Tensor) -> Tensor:
    """Q-values from a state's ``[batch, 1]`` value and its choices' scores (Wang et al., ICML 2016)."""
    counted = allowed.float()
    mean = (scores * counted).sum(-1, keepdim=True) / counted.sum(-1, keepdim=True).clamp(min=1)
    return torch.add(value[..., None], scores - mean, alpha=_ADVANTAGE_SCALE)


class GroupAttention(nn.Module):
    """Pools each group of movements by attention, scales it by the group's learned weight, and adds them up."""

    def __init__(self, hidden: int, groups: int, attention: bool) -> None:
        super().__init__()
        self.score = nn.Linear(hidden, 1, bias=False) if attention else None
        self.weights = nn.Parameter(torch.randn(groups, hidden))

    def forward(self, encoded: Tensor, groups: Tensor) -> Tensor:
        """``[batch, action, hidden]``, from ``[batch, movement, hidden]`` and ``[batch, action, group, movement]``."""
        batch, actions, count, movements = groups.shape
        pooled = attend(encoded, groups.reshape(batch, actions * count, movements), self.score)
        return (pooled.view(batch, actions, count, -1) * self.weights).sum(2)


class AttentionScores(nn.Module):
    """MT-GAD's scores: each action is embedded from its groups, joined with whether it is the current one."""

    def __init__(self, names: Names, hidden: int, attention: bool = True) -> None:
        super().__init__()
        self.groups = GroupAttention(hidden, len(names.groups), attention)
        self.head = dense(hidden + len(names.actions), hidden, 1)

    def forward(self, encoded: Tensor, given: BranchInput) -> Tensor:
        embedded = self.groups(encoded, given.groups.flatten(1, 2))
        scores: Tensor = self.head(torch.cat([embedded, given.actions.flatten(1, 2)], -1))
        return scores.view(given.allowed.shape)


class CompetitionScores(nn.Module):
    """FRAP's scores: a choice's demand is the sum of its movements', and its score the mean of its wins.

    FRAP has no lane action. Here a lane's two modes compete as two phases do.
    """

    def __init__(self, names: Names, hidden: int) -> None:
        super().__init__()
        self.served_groups = sum(name in ("served", "staying", "starting", "own") for name in names.groups)
        self.sides = nn.Linear(hidden + len(names.actions), 2 * _PAIR_UNITS)
        # One row for two choices that compete, and one for two that share a movement.
        self.relation = nn.Parameter(1 + 0.1 * torch.randn(2, _PAIR_UNITS))
        self.head = dense(_PAIR_UNITS, _PAIR_UNITS, 1)

    def forward(self, encoded: Tensor, given: BranchInput) -> Tensor:
        serves = given.groups[..., : self.served_groups, :].any(-2).float()
        batch, decisions, choices, _ = serves.shape
        demand = torch.bmm(serves.flatten(1, 2), encoded).view(batch, decisions, choices, -1)
        own, rival = self.sides(torch.cat([demand, given.actions], -1)).chunk(2, -1)
        shared = (serves @ serves.transpose(-1, -2)).clamp(max=1)[..., None]
        competing, sharing = self.relation
        pairs = (own[..., None, :] + rival[..., None, :, :]).relu_() * competing.lerp(sharing, shared)
        wins: Tensor = self.head(pairs)[..., 0]
        rivals = serves.any(-1)[..., None, :] * (1 - torch.eye(choices, device=serves.device))
        return (wins * rivals).sum(-1) / rivals.sum(-1).clamp(min=1)


class QBranch(nn.Module):
    """Encodes each movement with two dense layers, and gives each choice a Q-value from its ``scores``."""

    def __init__(self, names: Names, hidden: int, scores: nn.Module, is_dueling: bool = True) -> None:
        super().__init__()
        self.encoder = dense(len(names.features), hidden, hidden, last=True)
        self.scores = scores
        self.value = dense(2 * hidden + 1, hidden, 1) if is_dueling else None

    def forward(self, given: BranchInput) -> Tensor:
        """``[batch, decision, choice]``: one decision among phases, or one for each dynamic lane."""
        encoded = self.encoder(given.movements) * given.weights[..., None]
        scores: Tensor = self.scores(encoded, given)
        if not self.value:
            return scores
        mean = encoded.sum(1) / given.weights.sum(1, keepdim=True).clamp(min=1)
        value = self.value(torch.cat([mean, encoded.amax(1), given.log_traffic], -1))
        return dueling(value, scores, given.allowed)
