"""Demand: how many vehicles are due on each movement in each interval of an episode."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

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
