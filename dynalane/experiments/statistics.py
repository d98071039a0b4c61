"""Means with intervals."""

from typing import NamedTuple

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
        sample = np.asarray(values, float)
        n, mean = len(sample), float(sample.mean())
        half = float(stdtrit(n - 1, 0.975) * sample.std(ddof=1) / n**0.5) if n > 1 else np.nan
        return cls(mean, mean - half, mean + half)

    def text(self, form: str) -> str:
        """As ``mean (low to high)``, each in the format ``form``."""
        form = form.replace(".", "z.")  # no negative zero
        interval = "" if np.isnan(self.low) else f" ({self.low:{form}} to {self.high:{form}})"
        return f"{self.mean:{form}}{interval}"
