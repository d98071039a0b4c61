"""Demand: how many vehicles are due on each movement in each interval of an episode."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

CAR, HEAVY = range(2)


@dataclass(frozen=True, eq=False)
class Demand:
    """Exact vehicle counts over back-to-back intervals.

    Attributes:
        edges_s: ``[intervals + 1]`` boundaries in seconds from the episode's start; the first is 0.
        counts: ``[intervals, side, turn, class]`` in the order of ``SIDES``, ``TURNS`` and (car, heavy).
        clock_s: The local time of day at which the episode starts, in seconds after midnight.
    """

    edges_s: NDArray[np.int64]
    counts: NDArray[np.int64]
    clock_s: int = 0

    @classmethod
    def from_rates(cls, edges_s: ArrayLike, per_hour: ArrayLike, heavy_share: float = 0.0) -> "Demand":
        """Round vehicles per hour, ``[intervals, side, turn]``, to whole vehicles."""
        edges = np.asarray(edges_s, dtype=np.int64)
        total = np.asarray(per_hour) * np.diff(edges)[:, None, None] / 3600
        return cls(edges, _whole(total, total * heavy_share))

    @property
    def duration_s(self) -> int:
        """The end of the last interval."""
        return int(self.edges_s[-1])

    @property
    def total(self) -> int:
        """All vehicles."""
        return int(self.counts.sum())

    def per_hour(self) -> NDArray[np.float64]:
        """Vehicles per hour, ``[intervals, side, turn]``."""
        return np.asarray(self.counts.sum(-1) * 3600 / np.diff(self.edges_s)[:, None, None])

    def vehicles_by(self, times_s: ArrayLike) -> NDArray[np.float64]:
        """How many vehicles are due by each of ``times_s``, on average."""
        return np.asarray(
            np.interp(np.asarray(times_s), self.edges_s, np.append(0, self.counts.sum((1, 2, 3)).cumsum()))
        )

    def scaled(self, factor: float) -> "Demand":
        """The demand times ``factor``; each movement's running total stays within one vehicle of exact."""
        if factor == 1:
            return self
        counts = _whole(self.counts.sum(-1) * factor, self.counts[..., HEAVY] * factor)
        return Demand(self.edges_s, counts, self.clock_s)

    def window(self, start_s: int, end_s: int) -> "Demand":
        """The part between two times of the episode. An interval that is cut keeps its share."""
        edges = np.unique(np.clip(self.edges_s, start_s, end_s))
        inside = np.searchsorted(self.edges_s, edges[:-1], side="right") - 1
        share = np.diff(edges) / np.diff(self.edges_s)[inside]
        parts = self.counts[inside] * share[:, None, None, None]
        return Demand(edges - start_s, _whole(parts.sum(-1), parts[..., HEAVY]), self.clock_s + start_s)


def _whole(total: NDArray[Any], heavy: NDArray[Any]) -> NDArray[np.int64]:
    """Round running totals, so that rounding errors do not add up, and split them into the classes."""
    every, lorries = (np.diff(np.round(part.cumsum(0)), axis=0, prepend=0) for part in (total, heavy))
    lorries = np.minimum(lorries, every)
    return np.stack([every - lorries, lorries], axis=-1).astype(np.int64)
