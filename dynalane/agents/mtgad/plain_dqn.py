"""The plain DQN that the paper compares MT-GAD with: dense layers over all the features of a crossroads."""

import torch
from torch import Tensor, nn

from dynalane.agents.learning.inputs import BranchInput, Names
from dynalane.agents.learning.layers import dense, dueling
from dynalane.errors import InputError

_MOVEMENTS = 8
_CHOICES = 8  # phases, or two modes for each of four lanes
_WIDER = 4  # it shares no weights among movements, so it needs more units


class PlainBranch(nn.Module):
    """Reads every movement and the current choices as one vector, and has an output for each choice."""

    def __init__(self, names: Names, hidden: int, is_dueling: bool) -> None:
        super().__init__()
        width = _WIDER * hidden
        self.body = dense(_MOVEMENTS * len(names.features) + _CHOICES, width, width, last=True)
        self.scores = nn.Linear(width, _CHOICES)
        self.value = dense(width + 1, hidden, 1) if is_dueling else None

    def forward(self, given: BranchInput) -> Tensor:
        """Q-values, ``[batch, decision, choice]``."""
        current = given.current.flatten(1)
        if given.movements.shape[1] != _MOVEMENTS or current.shape[1] != _CHOICES:
            raise InputError(
                "A plain DQN fits only a crossroads with eight phases, and four dynamic lanes or none."
            )
        weighted = given.movements * given.weights[..., None]
        encoded = self.body(torch.cat([weighted.flatten(1), current], -1))
        scores: Tensor = self.scores(encoded).view(given.allowed.shape)
        if not self.value:
            return scores
        value = self.value(torch.cat([encoded, given.log_traffic], -1))
        return dueling(value, scores, given.allowed)
