"""The arrival predictor: an LSTM that estimates ``p``, each movement's coming arrivals, from its past ones."""

import torch
from torch import Tensor, nn

HISTORY_MIN = 12
HORIZON_MIN = 5
UNSEEN = -1.0
"""Stands in a history for a minute before the episode began."""
_UNIT = 8.0


class ArrivalPredictor(nn.Module):
    """One LSTM for all movements. It weighs the past minutes, so steady traffic is predicted at any level."""

    def __init__(self, hidden: int = 12) -> None:
        super().__init__()
        self.lstm = nn.LSTM(2, hidden, batch_first=True)
        self.head = nn.Linear(hidden, 2)

    def forward(self, history: Tensor) -> Tensor:
        """Vehicles per minute over the next ``HORIZON_MIN``, from ``[..., HISTORY_MIN]`` counts, oldest first."""
        minutes = history.reshape(-1, HISTORY_MIN)
        counts = minutes.clamp(min=0)
        seen = minutes != UNSEEN
        states, _ = self.lstm(torch.stack([counts / _UNIT, seen.float()], -1).flip(1))  # from now, backwards
        weight, offset = self.head(states).flip(1).unbind(-1)
        mean = (weight.masked_fill(~seen, -1e4).softmax(-1) * counts).sum(-1)
        return torch.reshape(mean + 0.1 * nn.functional.softplus(offset[:, 0]), history.shape[:-1])

    def loss(self, minutes: Tensor) -> Tensor:
        """Poisson loss on ``[..., HISTORY_MIN + HORIZON_MIN]`` counts: the later ones are only the target."""
        rate = self(minutes[..., :HISTORY_MIN])
        return nn.functional.poisson_nll_loss(rate, minutes[..., HISTORY_MIN:].mean(-1), log_input=False)
