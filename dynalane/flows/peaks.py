"""Synthetic training demand with the look of counted junctions: uneven arms, and peaks from night to overload."""

import itertools

import numpy as np
from numpy.typing import NDArray

from dynalane.flows.demand import Demand
from dynalane.flows.drivers import SATURATION_HEADWAY_S
from dynalane.sumo_networks.compass import LEFT, RIGHT, STRAIGHT

_EDGES_S = np.arange(0, 7201, 300)
_LOADS = ((0.02, 0.35), (0.35, 0.75), (0.75, 1.1))  # quiet, busy, and at or over capacity
_LOAD_CHANCES = (0.2, 0.4, 0.4)
_COMMUTER_CHANCE = 0.35


def uneven_peak(random: np.random.Generator) -> Demand:
    """Two hours at a main road and a side road, whose traffic rises and falls while its turning shares drift."""
    slots = len(_EDGES_S) - 1
    arms = np.exp(0.5 * random.standard_normal(4))
    arms[random.integers(2) :: 2] *= random.uniform(0.25, 1)
    first_share = random.beta(1.3, 3.2, size=4)
    last_share = np.where(random.random(4) < 0.3, random.beta(1.3, 3.2, size=4), first_share)
    if random.random() < _COMMUTER_CHANCE:  # one arm carries a tide, nearly all of it straight on
        arm = arms.argmax()
        arms[arm] *= random.uniform(1, 3)
        first_share[arm] = last_share[arm] = random.uniform(0.03, 0.2)
    left_share = np.linspace(first_share, last_share, slots)
    rates = np.empty((slots, 4, 3))
    rates[..., LEFT] = arms * left_share
    rates[..., STRAIGHT] = arms * (1 - left_share)
    rates[..., RIGHT] = arms * random.uniform(0.03, 0.35, size=4)

    load = random.uniform(*_LOADS[random.choice(len(_LOADS), p=_LOAD_CHANCES)])
    from_peak = (np.arange(slots) - random.uniform(0, slots)) / random.uniform(6, 24)
    shape = 0.55 + 0.45 * np.exp(-0.5 * from_peak**2)
    rates *= shape[:, None, None] * load / _flow_ratio(rates.mean(0))
    return Demand.from_rates(_EDGES_S, rates, heavy_share=random.choice([0.0, random.uniform(0, 0.1)]))


def _flow_ratio(rates: NDArray[np.float64]) -> float:
    """The share of an hour that ``[side, turn]`` needs green, with a left, a straight and a well-set dynamic lane."""
    per_lane = 0.0
    for one, opposite in (rates[0::2], rates[1::2]):
        per_lane += min(
            max(
                one[LEFT] / (1 + mode) + opposite[STRAIGHT] / (2 - opposite_mode),
                opposite[LEFT] / (1 + opposite_mode) + one[STRAIGHT] / (2 - mode),
            )
            for mode, opposite_mode in itertools.product((0, 1), repeat=2)
        )
    return per_lane * SATURATION_HEADWAY_S / 3600
