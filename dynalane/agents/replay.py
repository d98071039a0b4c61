"""Replay memory for a batch of environments, kept in order of time so that a sample can span many steps."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Sample(NamedTuple):
    """Stretches of experience."""

    before: list[Tensor]  # the parts of the state in which the action was taken
    action: Tensor
    rewards: Tensor  # [batch, step], zero past the stretch's end
    steps: Tensor  # [batch] its length
    after: list[Tensor]  # the parts of the state in which it ends


class Replay:
    """A ring of rows, one for each moment, with a column for each junction.

    A row holds a state, the action taken in it and the reward that *led* to it. An episode's last row takes
    no action: stretches end on it and bootstrap from it, since the end is only a time limit.
    """

    def __init__(self, capacity: int, columns: int) -> None:
        self.length, self.columns = max(capacity // columns, 64), columns
        self.rows = 0
        self._parts: list[Tensor] = []
        self._last = torch.zeros(self.length, dtype=torch.bool)
        self._free = torch.zeros(self.length, columns, dtype=torch.bool)

    def add(self, state: Sequence[Tensor], action: Tensor, reward: Tensor, free: Tensor, last: bool) -> None:
        """Store a moment. Stretches start and end only where ``free``, ``[junction]``, says there was a choice."""
        parts, at = [*state, action, reward], self.rows % self.length
        if not self._parts:
            self._parts = [part.new_zeros(self.length, *part.shape) for part in parts]
        for store, part in zip(self._parts, parts, strict=True):
            store[at] = part
        self._last[at], self._free[at] = last, free
        self.rows += 1

    def end_episode(self) -> None:
        """Mark the latest row as its episode's last."""
        self._last[(self.rows - 1) % self.length] = True

    def sample(self, size: int, steps: int, slack: int = 0) -> Sample | None:
        """Up to ``size`` stretches of ``steps``, each running on for up to ``slack`` more to reach a choice."""
        span, first = steps + slack, max(self.rows - self.length, 0)
        if self.rows - span <= first:
            return None
        row, column = (
            torch.randint(first, self.rows - span, (3 * size,)) % self.length,
            torch.randint(self.columns, (3 * size,)),
        )
        kept = torch.nonzero(self._free[row, column] & ~self._last[row])[:size, 0]
        if not len(kept):
            return None
        row, column, ahead = row[kept], column[kept], torch.arange(1, span + 1)
        later = (row[:, None] + ahead) % self.length
        ends = self._last[later] | (self._free[later, column[:, None]] & (ahead >= steps)) | (ahead == span)
        length = ends.byte().argmax(-1) + 1
        *state, actions, rewards = (part.flatten(0, 1) for part in self._parts)
        start, end = row * self.columns + column, (row + length) % self.length * self.columns + column
        earned = rewards[later * self.columns + column[:, None]] * (ahead <= length[:, None])
        before, after = ([part.index_select(0, at) for part in state] for at in (start, end))
        return Sample(before, actions[start], earned, length, after)


def discounted(sample: Sample, gamma: float, value: Tensor) -> Tensor:
    """The stretch's discounted rewards plus the discounted ``value``, ``[batch, ...]``, of where it ends.

    Rewards are scaled by ``1 - gamma``, so that a value is the size of one reward whatever the horizon.
    """
    returns = (
        (1 - gamma) * sample.rewards @ gamma ** torch.arange(sample.rewards.shape[1], dtype=torch.float32)
    )
    shape = (-1, *[1] * (value.dim() - 1))
    return returns.view(shape) + (gamma**sample.steps).view(shape) * value
