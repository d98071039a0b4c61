"""The synthetic demand of the built-in scenarios. Rates are vehicles per hour per approach."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dynalane.flows.demand import Demand
from dynalane.flows.peaks import uneven_peak
from dynalane.sumo_networks.compass import LEFT, RIGHT, STRAIGHT
from dynalane.sumo_networks.junction import DEFAULT_LANES

HOUR_S = 3600
RIGHT_TURNS = 100
_SLOT_S = 300
_SLOT_EDGES_S = np.arange(0, 2 * HOUR_S + 1, _SLOT_S)

Draw = Callable[[np.random.Generator], tuple[Demand, Demand]]
"""Gives an episode's demand, and the demand that a planner would have expected."""


@dataclass(frozen=True)
class Pattern:
    """A built-in scenario: its demand, and the lane layouts that an episode draws from."""

    draw: Draw
    layouts: tuple[str, ...] = (DEFAULT_LANES,)


def known(demand: Demand) -> Draw:
    """A demand that is the same for every seed, and so just as expected."""
    return functools.partial(_as_expected, demand)


def _as_expected(demand: Demand, random: np.random.Generator) -> tuple[Demand, Demand]:
    return demand, demand


def tidal(major: float, minor: float) -> Demand:
    """Two hours: N and S start with ``major`` turning left, E and W going straight, and then they swap."""
    turning = (major, minor, RIGHT_TURNS)
    through = (minor, major, RIGHT_TURNS)
    return Demand.from_rates([0, HOUR_S, 2 * HOUR_S], [[turning, through] * 2, [through, turning] * 2])


def _balanced_rates() -> NDArray[np.float64]:
    return np.tile([180.0, 550.0, RIGHT_TURNS], (len(_SLOT_EDGES_S) - 1, 4, 1))


def balanced() -> Demand:
    """Two steady hours, in which switching a lane cannot help."""
    return Demand.from_rates([0, 2 * HOUR_S], _balanced_rates()[:1])


def surge(random: np.random.Generator) -> tuple[Demand, Demand]:
    """``balanced``, but for 30 to 60 minutes 650 more vehicles an hour turn left from one approach."""
    rates = _balanced_rates()
    start = random.integers(2, 11)
    slots = random.integers(6, 13)
    rates[start : start + slots, random.integers(4), LEFT] += 650
    return Demand.from_rates(_SLOT_EDGES_S, rates), balanced()


def day() -> Demand:
    """A weekday with uneven approaches, opposite turning patterns in its two peaks, and 5% lorries."""
    edges_s = np.arange(0, 24 * HOUR_S + 1, 900)
    hour = (edges_s[:-1] + 450) / HOUR_S

    def bell(centre_h: float, width_h: float) -> NDArray[np.float64]:
        return np.asarray(np.exp(-0.5 * ((hour - centre_h) / width_h) ** 2))[:, None, None]

    daytime = 0.06 + 0.94 * np.exp(-(((hour - 13.5) / 7.5) ** 6))[:, None, None]
    base = np.array([[120, 260, 80], [100, 220, 70], [120, 240, 80], [90, 200, 60]])
    morning = np.array([[560, 0, 30], [40, 430, 30], [420, 0, 20], [30, 330, 20]])
    evening = np.array([[30, 380, 30], [430, 0, 20], [40, 460, 30], [540, 0, 30]])
    rates = daytime * base + bell(8.0, 1.0) * morning + bell(17.5, 1.2) * evening
    return Demand.from_rates(edges_s, rates, heavy_share=0.05)


def mixture(random: np.random.Generator) -> tuple[Demand, Demand]:
    """Two hours of any of these patterns: light to heavy, even or not, steady, tidal, drifting or surging."""
    slots = len(_SLOT_EDGES_S) - 1
    regimes = np.sort(random.integers(random.integers(1, 4), size=slots))
    kind = random.choice(3, p=(0.4, 0.3, 0.3))
    if kind == 0:  # tidal: one axis turns while the other goes straight
        major = random.uniform(0.62, 0.82)
        turning = (np.arange(3)[:, None] + np.arange(4) + random.integers(2)) % 2
        left_share = np.where(turning, major, 1 - major)
    else:
        left_share = random.uniform(0.08, 0.4 if kind == 1 else 0.85, size=(3, 4))
    per_hour = random.uniform(600, 980) if random.random() < 0.7 else random.uniform(60, 600)
    uneven = np.exp(random.choice([0.03, 0.15, 0.35]) * random.standard_normal(4))
    drift = (
        np.linspace(random.uniform(0.6, 1.05), random.uniform(0.6, 1.05), slots)
        if random.random() < 0.3
        else np.ones(slots)
    )
    through = per_hour * drift[:, None] * uneven / uneven.mean()
    rates = np.empty((slots, 4, 3))
    rates[..., LEFT] = through * left_share[regimes]
    rates[..., STRAIGHT] = through - rates[..., LEFT]
    rates[..., RIGHT] = through * random.uniform(0.05, 0.25, size=4)
    heavy_share = random.choice([0.0, random.uniform(0, 0.1)])
    expected = Demand.from_rates(_SLOT_EDGES_S, rates, heavy_share)
    if per_hour < 820 and random.random() < 0.4:
        start = random.integers(slots - 4)
        rates[start : start + random.integers(4, 14), random.integers(4), LEFT] += random.uniform(300, 750)
    return Demand.from_rates(_SLOT_EDGES_S, rates, heavy_share), expected


def mixture_with_peaks(random: np.random.Generator) -> tuple[Demand, Demand]:
    """As often as not an uneven peak, from night traffic to over capacity; otherwise :func:`mixture`."""
    if random.random() < 0.5:
        demand = uneven_peak(random)
        return demand, demand
    return mixture(random)


_TRAINING_LANES = (DEFAULT_LANES,) * 4 + ("L D S R",) * 3 + ("L D S S R", "L D S SR", "L S S R")
PATTERNS = {
    "tidal": Pattern(known(tidal(680, 220))),
    "tidal-medium": Pattern(known(tidal(550, 180))),
    "tidal-light": Pattern(known(tidal(350, 120))),
    "balanced": Pattern(known(balanced())),
    "surge": Pattern(surge),
    "inner": Pattern(known(tidal(680, 220)), ("L D S R",)),
    "day": Pattern(known(day())),
    "random": Pattern(mixture, _TRAINING_LANES),
    "random-peaks": Pattern(mixture_with_peaks, _TRAINING_LANES),
}
