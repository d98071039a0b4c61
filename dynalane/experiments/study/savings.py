"""What one design saves against another, and the one rule that judges a saving."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.experiments.statistics import Estimate

WORTH_PERCENT = 2
"""A change must cut the junction's delay by this much, and by as much again if it widens an exit."""


class Saving(NamedTuple):
    """A saving over the whole period, from runs in pairs. It is not a number if any of them jammed.

    Attributes:
        percent: Of the delay without the change, to one decimal: the rule judges the figure that is printed.
        needed_percent: What the rule asks of it.
    """

    percent: Estimate
    vehicle_hours: Estimate
    needed_percent: int

    @classmethod
    def of(
        cls, before_s: NDArray[np.float64], after_s: NDArray[np.float64], widens: bool = False
    ) -> "Saving":
        """The saving between two designs' total delays, seed by seed."""
        saved_s = before_s - after_s
        percent = Estimate.of(100 * saved_s / np.maximum(before_s.mean(), 1))
        percent = percent._replace(high=min(percent.high, 100.0))  # no more than all of it can be saved
        printed = Estimate(*(round(value, 1) for value in percent))
        return cls(printed, Estimate.of(saved_s / 3600), WORTH_PERCENT * (1 + widens))

    @property
    def jammed(self) -> bool:
        """Whether a run jammed, so that there is no figure."""
        return bool(np.isnan(self.percent.mean))

    @property
    def pays(self) -> bool:
        """Whether it is large enough, with its interval above zero."""
        return self.percent.mean >= self.needed_percent and self.percent.low > 0

    @property
    def too_small(self) -> bool:
        """Whether it falls short. A saving that neither pays nor falls short leaves the question open."""
        return self.percent.mean < self.needed_percent

    def words(self) -> str:
        """As ``cuts the junction's delay by 5.1% (4.0 to 6.2%)``; a loss is called one."""
        if self.jammed:
            return "has no known effect, since the junction locked up in the simulation"
        mean, low, high = self.percent
        if mean < 0:
            return f"raises the junction's delay by {-mean:.1f}% ({-high:z.1f} to {-low:.1f}%)"
        return f"cuts the junction's delay by {mean:z.1f}% ({low:z.1f} to {high:z.1f}%)"
