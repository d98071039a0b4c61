"""Replay memory for a batch of junctions, kept in order of time so that a sample can span many steps."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dynalane.agents.learning.inputs import BranchInput

Indices = NDArray[np.int64]
_TRIES = 8  # places drawn for each one wanted, of which the first with a choice is kept


class Transitions(NamedTuple):
    """Decisions, and what followed each until a later one."""

    before: BranchInput
    choices: Tensor  # [batch, decision]
    reward: Tensor  # [batch] the discounted sum
    discount: Tensor  # [batch] what the value of ``after`` counts for
    after: BranchInput


class Replay:
    """A ring with a row for each step of one branch, and a column for each junction.

    A row holds a state, the choices made in it, and the reward and discount of the step that *led* to it. An
    episode's last row is no decision: transitions end on it and bootstrap from it, since the end is only a time
    limit. Rows are numbered from the start of training.

    Args:
        length: The rows that are kept.
        steps: The steps of a transition.
        slack: How many more it may take to reach a state with a choice.
    """

    def __init__(self, length: int, columns: int, steps: int = 1, slack: int = 0) -> None:
        self.length = length
        self.columns = columns
        self.steps = steps
        self.span = steps + slack
        self.rows = 0
        self._stores: list[NDArray[Any]] = []  # the parts of the states, then the choices
        self._reward = np.zeros((length, columns), np.float32)
        self._discount = np.zeros(length, np.float32)
        self._has_choice = np.zeros((length, columns), np.bool_)
        self._last = np.zeros(length, np.bool_)

    @property
    def oldest(self) -> int:
        """The first row that is still kept."""
        return max(self.rows - self.length, 0)

    def add(
        self, state: BranchInput, choices: Tensor, reward: NDArray[Any], discount: float, last: bool
    ) -> None:
        """Store a row."""
        parts = [part.numpy() for part in (*state, choices)]
        if not self._stores:
            self._stores = [np.zeros((self.length, *part.shape), part.dtype) for part in parts]
        at = self.rows % self.length
        for store, part in zip(self._stores, parts, strict=True):
            store[at] = part
        self._reward[at] = reward
        self._discount[at] = discount
        self._has_choice[at] = (state.allowed.numpy().sum(-1) > 1).any(-1)
        self._last[at] = last
        self.rows += 1

    def starts(self) -> Indices:
        """The rows whose transitions are complete."""
        rows = np.arange(self.oldest, self.rows - self.span)
        return rows[~self._last[rows % self.length]]

    def sample(self, random: np.random.Generator, size: int) -> Transitions | None:
        """``size`` transitions from states with a choice, or None while there are none."""
        starts = self.starts()
        if not len(starts):
            return None
        rows = starts[random.integers(len(starts), size=(size, _TRIES))]
        columns = random.integers(self.columns, size=(size, _TRIES))
        return self.transitions(*self._with_choice(rows, columns))

    def sample_between(
        self, random: np.random.Generator, first: Indices, end: Indices, columns: Indices
    ) -> Transitions:
        """For each of ``columns``, a transition from a row with a choice, from ``first`` up to ``end``."""
        shares = random.random((len(columns), _TRIES))
        rows = first[:, None] + (shares * (end - first)[:, None]).astype(np.int64)
        return self.transitions(*self._with_choice(rows, np.broadcast_to(columns[:, None], rows.shape)))

    def transitions(self, rows: Indices, columns: Indices) -> Transitions:
        """The transitions that start at these places."""
        ahead = np.arange(1, self.span + 1)
        later = (rows[:, None] + ahead) % self.length
        ends = self._last[later] | (self._has_choice[later, columns[:, None]] & (ahead >= self.steps))
        ends[:, -1] = True
        steps = ends.argmax(-1) + 1
        taken = ahead <= steps[:, None]
        discounts = np.where(taken, self._discount[later], np.float32(1)).cumprod(-1)
        rewards = self._reward[later, columns[:, None]] * taken
        reward = rewards[:, 0] + (rewards[:, 1:] * discounts[:, :-1]).sum(-1)
        *before, choices = self._read(self._stores, rows, columns)
        after = self._read(self._stores[:-1], rows + steps, columns)
        return Transitions(
            before=BranchInput(*before),
            choices=choices,
            reward=torch.from_numpy(reward),
            discount=torch.from_numpy(discounts[:, -1]),
            after=BranchInput(*after),
        )

    def _with_choice(self, rows: Indices, columns: Indices) -> tuple[Indices, Indices]:
        """From each line of ``[size, tries]`` places, the first that had a choice, or else the first."""
        kept = (np.arange(len(rows)), self._has_choice[rows % self.length, columns].argmax(-1))
        return rows[kept], columns[kept]

    def _read(self, stores: list[NDArray[Any]], rows: Indices, columns: Indices) -> list[Tensor]:
        places = rows % self.length * self.columns + columns
        size = self.length * self.columns
        return [torch.from_numpy(store.reshape(size, *store.shape[2:]).take(places, 0)) for store in stores]
