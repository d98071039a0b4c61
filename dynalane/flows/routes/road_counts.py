"""Counts that are placed on the roads of a network."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.flows.intervals import Flags, Ints
from dynalane.flows.routes.roads import Way


class Place(NamedTuple):
    """Where vehicles were counted.

    Attributes:
        way: The roads of a turn, from its approach to its exit, or a single road.
        site: With ``approach`` and ``turn``, its name in reports.
    """

    way: Way
    site: str
    approach: str
    turn: str


@dataclass(frozen=True, eq=False)
class RoadCounts:
    """The vehicles at each place, over back-to-back intervals.

    Attributes:
        edges_s: ``[intervals + 1]`` boundaries in seconds from the start; the first is 0.
        vehicles: ``[intervals, places]``; 0 where not known.
        heavy: ``[intervals, places]``, the lorries among them.
        known: ``[intervals, places]``, whether the place was being counted.
        clock_s: The time of day at the start, in seconds after midnight.
    """

    edges_s: Ints
    vehicles: Ints
    heavy: Ints
    known: Flags
    clock_s: int

    @property
    def duration_s(self) -> int:
        """The end of the last interval."""
        return int(self.edges_s[-1])

    def scaled(self, factor: float) -> "RoadCounts":
        """The counts times ``factor``; each place's running total stays within one vehicle of exact."""
        vehicles, heavy = (_whole(running_total(part) * factor) for part in (self.vehicles, self.heavy))
        return replace(self, vehicles=vehicles, heavy=np.minimum(heavy, vehicles))

    def between(self, edges_s: Ints) -> "RoadCounts":
        """The counts between other boundaries. An interval that is cut gives each part its share."""
        vehicles, heavy = (prorated(part, self.edges_s, edges_s) for part in (self.vehicles, self.heavy))
        unknown_s = prorated(np.where(self.known, 0, np.diff(self.edges_s)[:, None]), self.edges_s, edges_s)
        start_s = int(edges_s[0])
        heavy = np.minimum(heavy, vehicles)
        return RoadCounts(edges_s - start_s, vehicles, heavy, unknown_s == 0, self.clock_s + start_s)

    def window(self, start_s: int, end_s: int) -> "RoadCounts":
        """The part between two times, in seconds from the start."""
        return self.between(np.unique(np.clip(self.edges_s, start_s, end_s)))

    def hours_s(self) -> Ints:
        """The start, each full hour of the clock after it, and the end."""
        full = np.arange(-self.clock_s % 3600, self.duration_s, 3600)
        return np.unique(np.r_[0, full, self.duration_s])


def running_total(counts: Ints) -> Ints:
    """``[intervals + 1, ...]``, the vehicles up to each boundary."""
    return np.concatenate([np.zeros_like(counts[:1]), counts.cumsum(axis=0)])


def prorated(counts: Ints, edges_s: Ints, new_edges_s: Ints) -> Ints:
    """``[intervals, places]`` counts between new boundaries, with every old interval's sum kept."""
    inside = np.clip(np.searchsorted(edges_s, new_edges_s, "right") - 1, 0, len(counts) - 1)
    passed = np.clip((new_edges_s - edges_s[inside]) / np.diff(edges_s)[inside], 0, 1)
    return _whole(running_total(counts)[inside] + passed[:, None] * counts[inside])


def _whole(totals: NDArray[Any]) -> Ints:
    return np.diff(np.round(totals), axis=0).astype(np.int64)
