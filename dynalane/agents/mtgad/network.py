"""MT-GAD's two branches. Every weight is shared among movements, so any junction shape and rotation fits."""

import torch
from torch import Tensor, nn

from dynalane.agents.mtgad.frap import CompetitionScores
from dynalane.agents.mtgad.inputs import BranchInput, feature_sizes
from dynalane.agents.mtgad.layers import attend, dense
from dynalane.agents.mtgad.policy import PolicyBranch
from dynalane.agents.mtgad.predictor import ArrivalPredictor
from dynalane.agents.mtgad.settings import MtGadSettings

_LANE_INERTIA = 3.5  # an untrained policy keeps a lane's mode in 97% of its decisions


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

    def __init__(self, hidden: int, groups: int, action_features: int, attention: bool) -> None:
        super().__init__()
        self.groups = GroupAttention(hidden, groups, attention)
        self.head = dense(hidden + action_features, hidden, 1)

    def forward(self, encoded: Tensor, given: BranchInput) -> Tensor:
        embedded = self.groups(encoded, given.groups.flatten(1, 2))
        scores: Tensor = self.head(torch.cat([embedded, given.actions.flatten(1, 2)], -1))
        return scores.view(given.allowed.shape)


class Branch(nn.Module):
    """Encodes the movements with two dense layers, and scores each action."""

    def __init__(self, sizes: tuple[int, int, int], served_groups: int, settings: MtGadSettings) -> None:
        super().__init__()
        hidden, (features, groups, action_features) = settings.hidden, sizes
        self.encoder = dense(features, hidden, hidden, last=True)
        self.scores = (
            CompetitionScores(hidden, served_groups, action_features)
            if settings.competition
            else AttentionScores(hidden, groups, action_features, settings.attention)
        )
        self.value = dense(2 * hidden + 1, hidden, 1) if settings.rich else None

    def forward(self, given: BranchInput) -> Tensor:
        """Q-values, ``[batch, decision, choice]``: one decision among phases, or one for each dynamic lane."""
        encoded = self.encoder(given.movements)
        q: Tensor = self.scores(encoded, given)
        if not self.value:
            return q
        present = encoded * given.present[..., None]
        mean = present.sum(1) / given.present.sum(1, keepdim=True).clamp(min=1)
        value = self.value(torch.cat([mean, present.amax(1), given.level], -1)) - given.level
        allowed = given.allowed.float()
        advantage = q - (q * allowed).sum(-1, keepdim=True) / allowed.sum(-1, keepdim=True).clamp(min=1)
        return torch.add(value[..., None], advantage, alpha=0.2)


class MtGadNetwork(nn.Module):
    """The predictor, the phase branch and the lane branch."""

    def __init__(self, settings: MtGadSettings) -> None:
        super().__init__()
        phase_sizes, lane_sizes = feature_sizes(settings)
        self.predictor = ArrivalPredictor()
        self.phases: nn.Module
        self.lanes: nn.Module
        if settings.policy_gradient:
            self.phases = PolicyBranch(phase_sizes, 1, 0.0, settings)
            self.lanes = PolicyBranch(lane_sizes, 3, _LANE_INERTIA, settings)
        else:
            self.phases = Branch(phase_sizes, phase_sizes[1] - 1, settings)
            self.lanes = Branch(lane_sizes, 1, settings)
