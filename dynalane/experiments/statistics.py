"""Means with intervals."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


class Estimate(NamedTuple):
    """A mean and its 95% interval, which is not a number if there was one value."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: ArrayLike) -> "Estimate":
        """Student's interval. For a paired comparison, pass the differences."""
        return cls.pooled(np.asarray(values, float)[None])

    @classmethod
    def pooled(cls, table: ArrayLike, other_models: ArrayLike = ()) -> "Estimate":
        """The mean of a ``[model, seed]`` table, with the interval of :func:`half_width`."""
        values = np.asarray(table, float)
        if not values.size:
            return cls(np.nan, np.nan, np.nan)
        mean = float(values.mean())
        half = float(half_width(values, other_models))
        return cls(mean, mean - half, mean + half)

    def text(self, form: str) -> str:
        """As ``mean (low to high)``, each in the format ``form``."""
        form = form.replace(".", "z.")  # no negative zero
        interval = "" if np.isnan(self.low) else f" ({self.low:{form}} to {self.high:{form}})"
        return f"{self.mean:{form}}{interval}"


def half_width(table: ArrayLike, other_models: ArrayLike = ()) -> Any:
    """Half the 95% interval of the mean of ``[model, seed, ...]`` results, over new models and new seeds alike.

    Models, seeds and their interaction are random effects, each estimated by analysis of variance and never
    negative. The degrees of freedom are Satterthwaite's. With one model, this is Student's interval.

    Args:
        table: Each model's result on each seed.
        other_models: If ``table`` holds differences from the mean of other models, each of those models' mean.
    """
    values = np.asarray(table, float)
    models, seeds = values.shape[:2]
    if seeds < 2:
        return np.full(values.shape[2:], np.nan)
    by_seed = values.mean(0).var(0, ddof=1) / seeds
    parts = [(by_seed, seeds - 1)]  # each a part of the mean's variance, with its degrees of freedom
    if models > 1:
        by_model = values.mean(1).var(0, ddof=1) / models
        residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean((0, 1))
        freedom = (models - 1) * (seeds - 1)
        interaction = (residuals**2).sum((0, 1)) / freedom / (models * seeds)
        parts = [
            (np.maximum(by_seed, interaction), seeds - 1),
            (np.maximum(by_model, interaction), models - 1),
            (-interaction, freedom),
        ]
    others = np.asarray(other_models, float)
    if len(others) > 1:
        parts.append((others.var(ddof=1) / len(others), len(others) - 1))
    variance = sum(part for part, _ in parts)
    spread = sum(part**2 / degrees for part, degrees in parts)
    satterthwaite = variance**2 / np.where(spread > 0, spread, 1)
    fewest = min(degrees for _, degrees in parts)
    return stdtrit(np.maximum(satterthwaite, fewest), 0.975) * np.sqrt(variance)
