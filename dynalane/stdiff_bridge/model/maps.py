"""Flow maps by day, and the arithmetic between coarse and fine cells.

A city grid has many frames a day. A junction's day is one frame, 12 movements by its time slots, so there
the clock runs along the map's width. Everything else treats the two alike.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d

Array = NDArray[Any]
Factor = tuple[int, int]
"""How many fine cells make one coarse cell, down and across."""


@dataclass(frozen=True, eq=False)
class Maps:
    """Counts on a grid.

    Attributes:
        days: ``[day]`` dates as ``datetime64[D]``. They need not be consecutive.
        values: ``[day, frame, channel, height, width]`` as float32, NaN where missing.
    """

    days: Array
    values: Array

    def __getitem__(self, days: slice | Array) -> Self:
        return replace(self, days=self.days[days], values=self.values[days])

    def pooled(self, factor: Factor) -> Self:
        """The coarse maps. A coarse cell is missing if any of its fine cells is."""
        return replace(self, values=pool(self.values, factor))

    def joined(self, other: "Maps") -> Self:
        """These days followed by those of ``other``."""
        return replace(
            self,
            days=np.concatenate([self.days, other.days]),
            values=np.concatenate([self.values, other.values]),
        )


def pool(fine: Array, factor: Factor) -> Array:
    """Sum ``[..., height, width]`` over each coarse cell."""
    down, across = factor
    rows = sum((fine[..., row::down, :] for row in range(1, down)), fine[..., ::down, :])
    return sum((rows[..., column::across] for column in range(1, across)), rows[..., ::across])


def spread(coarse: Array, factor: Factor) -> Array:
    """Repeat each coarse value over its fine cells."""
    return coarse.repeat(factor[1], axis=-1).repeat(factor[0], axis=-2)


def shares_of(weights: Array, factor: Factor) -> Array:
    """Scale non-negative ``weights`` to sum to 1 in each coarse cell; evenly where all are 0."""
    total = spread(pool(weights, factor), factor)
    return np.divide(weights, total, out=np.full_like(weights, 1 / np.prod(factor)), where=total > 0)


def to_blocks(fine: Array, factor: Factor) -> Array:
    """Rearrange ``[..., height, width]`` as ``[..., coarse row, coarse column, fine cell]``."""
    *lead, height, width = fine.shape
    rows = height // factor[0]
    columns = width // factor[1]
    split = fine.reshape(*lead, rows, factor[0], columns, factor[1])
    return split.swapaxes(-3, -2).reshape(*lead, rows, columns, -1)


def from_blocks(blocks: Array, factor: Factor) -> Array:
    """Undo :func:`to_blocks`."""
    *lead, rows, columns, _ = blocks.shape
    split = blocks.reshape(*lead, rows, columns, *factor)
    return split.swapaxes(-3, -2).reshape(*lead, rows * factor[0], columns * factor[1])


def whole_counts(weights: Array, coarse: Array, factor: Factor) -> Array:
    """Share each coarse count among its fine cells in proportion to ``weights``, by largest remainder.

    Where the coarse count is missing, the weights are taken to be counts, and their sum is rounded.
    """
    weights = weights.astype(np.float64)
    totals = np.where(np.isfinite(coarse), coarse, pool(weights, factor)).round()
    quota = to_blocks(shares_of(weights, factor), factor) * totals[..., None]
    whole = np.floor(quota)
    rank = np.argsort(whole - quota, axis=-1, kind="stable").argsort(axis=-1)
    left = totals - whole.sum(axis=-1)
    return from_blocks(whole + (rank < left[..., None]), factor).astype(np.int32)


def clock_axis(values: Array) -> int:
    """The axis of ``[day, frame, channel, height, width]`` along which the time of day runs."""
    return 1 if values.shape[1] > 1 else 4


def clock_hours(values: Array) -> Array:
    """The hour in the middle of each slot, shaped to broadcast against ``values``."""
    axis = clock_axis(values)
    slots = values.shape[axis]
    hours = (np.arange(slots, dtype=np.float32) + 0.5) * 24 / slots
    return np.asarray(hours).reshape([slots if index == axis else 1 for index in range(values.ndim)])


def nearby_sum(values: Array, hours: float) -> Array:
    """Add to each slot its neighbours in the day, under a Gaussian of height 1 and deviation ``hours``."""
    if hours == 0:
        return values
    axis = clock_axis(values)
    deviation = hours * values.shape[axis] / 24
    offsets = np.arange(-int(3 * deviation), int(3 * deviation) + 1)
    summed: Array = convolve1d(values, np.exp(-0.5 * (offsets / deviation) ** 2), axis, mode="constant")
    return summed


def interpolate(coarse: Array, times: int, axis: int) -> Array:
    """Lengthen ``axis`` by ``times``, linearly between the middles of the cells."""
    size = coarse.shape[axis]
    position = np.clip((np.arange(size * times) + 0.5) / times - 0.5, 0, size - 1)
    below = position.astype(int)
    lines = np.moveaxis(coarse, axis, -1)
    weight = (position - below).astype(np.float32)
    result = lines[..., below] * (1 - weight) + lines[..., np.minimum(below + 1, size - 1)] * weight
    return np.asarray(np.moveaxis(result, -1, axis))


def random_gaps(coarse: Maps, share: float | Array, rng: np.random.Generator) -> Maps:
    """Lose each coarse cell, in all channels, with probability ``share``."""
    days, frames, _, height, width = coarse.values.shape
    lost = rng.random((days, frames, 1, height, width)) < share
    return replace(coarse, values=np.where(lost, np.float32(np.nan), coarse.values))


def outages(coarse: Maps, share: float | Array, rng: np.random.Generator) -> Maps:
    """Lose twelve hours in a row of each detector's day with probability ``share``."""
    hours = clock_hours(coarse.values)
    days, _, _, height, width = coarse.values.shape
    detectors = (days, 1, 1, height, width if clock_axis(coarse.values) == 1 else 1)
    start = rng.integers(0, 13, detectors)
    lost = (rng.random(detectors) < share) & (hours >= start) & (hours < start + 12)
    return replace(coarse, values=np.where(lost, np.float32(np.nan), coarse.values))
