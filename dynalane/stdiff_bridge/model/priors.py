"""What other days say about a day: how its coarse cells split, and how large they usually are.

Each estimate is a ratio of counted to expected vehicles over a group of days and a stretch of the clock,
shrunk towards a broader estimate (a gamma-Poisson posterior mean). The network learns how far to trust each.
A day is never part of its own estimate.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dynalane.stdiff_bridge.model.external import Calendar, weekdays
from dynalane.stdiff_bridge.model.maps import (
    Array,
    Factor,
    Maps,
    clock_axis,
    clock_hours,
    interpolate,
    nearby_sum,
    pool,
    shares_of,
    spread,
)

PRIOR_VEHICLES = 30.0
"""An estimate from this many expected vehicles counts as much as the broader one."""

TINY = 1e-6


class Scale(NamedTuple):
    """One estimate of the shares: its days, its smoothing, what it refines and its weight before training."""

    days: str
    hours: float
    parent: int | None
    weight: float


SCALES = (
    Scale("all", 1.5, None, 1.0),
    Scale("type", 1.0, 0, 1.0),
    Scale("weekday", 1.0, 1, 0.5),
    Scale("recent", 1.0, 1, 0.4),
    Scale("type", 0.3, 1, 0.8),
    Scale("type", 0.0, 4, 0.5),
    Scale("weekday", 0.0, 5, 0.15),
    Scale("recent", 0.0, 5, 0.15),
    Scale("all", 0.0, 0, 0.0),
)
_EVIDENCE = (5, 6)


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known of the fine cells.

    Attributes:
        fine: Fine counts on any number of days, none included.
        split: ``[channel, height, width]`` each cell's usual size relative to the others in its coarse
            cell. A cell with 0, such as a turn that does not exist, never gets a vehicle.
    """

    fine: Maps
    split: Array

    @classmethod
    def of(cls, fine: Maps) -> "Survey":
        """A survey whose split is its own mean over time."""
        axes = (0, 1) if clock_axis(fine.values) == 1 else (0, 1, 4)
        seen = np.isfinite(fine.values).sum(axes, keepdims=True)
        mean = (np.nansum(fine.values, axes, keepdims=True) + 0.5) / (seen + 1)
        return cls(fine, np.broadcast_to(mean[0, 0], fine.values.shape[2:]).astype(np.float32))

    @classmethod
    def stated(cls, split: Array) -> "Survey":
        """A split that no counts stand behind."""
        return cls(Maps(np.array([], "datetime64[D]"), np.empty((0, 1, *split.shape), np.float32)), split)


def day_weights(days: Array, known: Array, calendar: Calendar, apart: Array | int = 0) -> dict[str, Array]:
    """How much each ``known`` day tells of each of ``days``, as ``[day, known day]`` for each group.

    Days no more than ``apart`` from each other tell nothing, so the day itself is always left out.
    """
    distance = np.abs(days[:, None] - known).astype(np.float32)
    other = distance > np.reshape(apart, (-1, 1))
    same_type = other & (calendar.days_off(days)[:, None] == calendar.days_off(known))
    nearest = np.where(same_type, distance, np.inf).min(axis=1, keepdims=True, initial=1e6)
    memory_days = max(7.0, len(known) / 8)
    groups = {
        "all": other,
        "type": same_type,
        "weekday": same_type & (weekdays(days)[:, None] == weekdays(known)),
        "recent": same_type * np.exp(np.minimum(nearest - distance, 0) / memory_days),
    }
    return {name: weights.astype(np.float32) for name, weights in groups.items()}


def smooth_shares(coarse: Array, split: Array, factor: Factor) -> Array:
    """Shares from the usual split and, where a coarse cell spans time, the trend through its neighbours."""
    if clock_axis(coarse) == 1:
        return np.broadcast_to(shares_of(split, factor), (*coarse.shape[:2], *split.shape))
    trend = np.exp(interpolate(np.log(_bridged(coarse) + 1), factor[1], axis=-1))
    return shares_of(split * spread(trend, (factor[0], 1)), factor)


def share_corrections(survey: Survey, factor: Factor, weights: dict[str, Array]) -> tuple[Array, Array]:
    """How the survey departs from :func:`smooth_shares`, at each of ``SCALES``.

    Returns:
        The log ratio of each estimate to its parent, and the log of the vehicles behind the two finest, both
        ``[day, frame, estimate, channel, height, width]``.
    """
    coarse = pool(survey.fine.values, factor)
    whole = spread(np.isfinite(coarse), factor)
    counted = np.where(whole, survey.fine.values, 0)
    shares = smooth_shares(coarse, survey.split, factor)
    expected = spread(np.nan_to_num(coarse), factor) * shares
    smoothed = {h: (nearby_sum(counted, h), nearby_sum(expected, h)) for h in {s.hours for s in SCALES}}
    ratios: list[Array] = []
    steps = []
    evidence = []
    for index, scale in enumerate(SCALES):
        above, below = (np.tensordot(weights[scale.days], part, 1) for part in smoothed[scale.hours])
        parent = 1.0 if scale.parent is None else ratios[scale.parent]
        ratios.append((above + PRIOR_VEHICLES * parent) / (below + PRIOR_VEHICLES))
        steps.append(np.log(ratios[-1] / parent))
        if index in _EVIDENCE:
            evidence.append(np.log1p(below))
    return np.stack(steps, axis=2), np.stack(evidence, axis=2)


def typical_counts(known: Maps, days: Array, calendar: Calendar, apart: Array | int = 0) -> Array:
    """The usual coarse maps of ``days``, from the other ``known`` days: positive, and without gaps."""
    seen = np.isfinite(known.values)
    counted = np.nan_to_num(known.values)
    curve = _daily_curve(clock_hours(counted))
    axes = (0, clock_axis(counted))
    size = (counted.sum(axes, keepdims=True) + 0.1) / ((seen * curve).sum(axes, keepdims=True) + 0.1)
    usual = (size * curve).astype(np.float32)
    weights = day_weights(days, known.days, calendar, apart)
    ratio = np.float32(1)
    for group, prior_days in (("all", 0.05), ("type", 0.2), ("recent", 3.0), ("weekday", 2.0)):
        above, below = (np.tensordot(weights[group], part, 1) for part in (counted, usual * seen))
        prior = prior_days * (usual + 5)
        ratio = (above + prior * ratio) / (below + prior)
    typical: Array = usual * ratio + np.float32(0.01)
    return typical


def _daily_curve(hours: Array) -> Array:
    """Urban traffic by the hour, for times that no day has counted: quiet nights and a plateau by day."""
    return np.interp(hours, (0, 3, 5, 7.5, 11, 17, 20, 24), (0.2, 0.07, 0.2, 1, 0.85, 1.15, 0.6, 0.2))


def _bridged(coarse: Array) -> Array:
    """Put the mean of nearby slots into gaps, so that a trend can be drawn up to their edges."""
    seen = np.isfinite(coarse)
    if seen.all():
        return coarse
    nearby = nearby_sum(np.nan_to_num(coarse), 1.0) / (nearby_sum(seen.astype(np.float32), 1.0) + TINY)
    return np.where(seen, coarse, nearby)
