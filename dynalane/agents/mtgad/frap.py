"""FRAP's phase competition (Zheng et al., CIKM 2019), as a baseline in MT-GAD's place.

It gets the lane action the same way: a lane's two modes compete as two phases do.
"""

import torch
from torch import Tensor, nn

from dynalane.agents.mtgad.inputs import BranchInput
from dynalane.agents.mtgad.layers import dense

_PAIR_UNITS = 20  # as in the paper


class CompetitionScores(nn.Module):
    """A choice's demand is the sum of its movements'. Its score is the sum of its wins over each other choice."""

    def __init__(self, hidden: int, served_groups: int, action_features: int) -> None:
        super().__init__()
        self.served_groups = served_groups
        self.sides = nn.Linear(hidden + action_features, 2 * _PAIR_UNITS)
        self.relation = nn.Parameter(
            1 + 0.1 * torch.randn(2, _PAIR_UNITS)
        )  # competing, or sharing a movement
        self.head = dense(_PAIR_UNITS, _PAIR_UNITS, 1)

    def forward(self, encoded: Tensor, given: BranchInput) -> Tensor:
        serves = given.groups[..., : self.served_groups, :].any(-2).float()
        demand = torch.bmm(serves.flatten(1, 2), encoded).view(*serves.shape[:3], -1)
        own, rival = self.sides(torch.cat([demand, given.actions], -1)).chunk(2, -1)
        shared = (serves @ serves.transpose(-1, -2)).clamp(max=1)[..., None]
        pairs = (own[..., None, :] + rival[..., None, :, :]).relu_() * self.relation[0].lerp(
            self.relation[1], shared
        )
        rivals = serves.any(-1)[..., None, :] * (1 - torch.eye(serves.shape[2]))
        wins: Tensor = self.head(pairs)[..., 0]
        return (wins * rivals).sum(-1) / rivals.sum(-1).clamp(min=1)
