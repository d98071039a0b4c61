"""One site on its way from coarse counts to fine ones."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dynalane.flows.intervals import MOVEMENTS
from dynalane.flows.table import listing
from dynalane.stdiff_bridge.junctions import fine_table
from dynalane.stdiff_bridge.junctions.day_counts import DayCounts
from dynalane.stdiff_bridge.junctions.layers import Layer, Request, layers_of, refine_layer
from dynalane.stdiff_bridge.junctions.site_models import given_survey, survey_in, survey_schedule
from dynalane.stdiff_bridge.junctions.turning import Shares, TurningSurvey
from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.maps import Array, Maps
from dynalane.stdiff_bridge.model.model import Model
from dynalane.sumo_networks.compass import SIDES

_SILENT_DAY_H = 12  # no vehicle at all for so long is an outage, at a site where a survey saw traffic


@dataclass(eq=False)
class CountedSite:
    """A site's counts, with what is known of its turns.

    Attributes:
        name: Its name in the counts.
        daily: Its counts.
        survey: Its turning counts of other days, if it has any.
        model: The model that refines it.
        problems: What was wrong with its data, a sentence each.
        layers: Its maps, once :meth:`plan` has chosen them.
        notes: Where its turning shares came from.
    """

    name: str
    daily: DayCounts
    survey: TurningSurvey | None
    model: Model
    problems: list[str]
    layers: list[Layer] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, name: str, counts: pd.DataFrame, known: pd.DataFrame | Model | None, start: Model, step: int
    ) -> "CountedSite":
        """Lay out ``counts``. ``known`` is the site's survey or its own model; without one it has ``start``."""
        daily = DayCounts.of(counts, step, "counts")
        problems = list(daily.problems)
        counted_h = np.isfinite(daily.counts).any(axis=1).sum() * daily.minutes / 60
        if known is not None and counted_h >= _SILENT_DAY_H and not np.nansum(daily.counts):
            daily = DayCounts.of(
                counts.assign(count=counts["count"].mask(counts["count"].notna())), step, "counts"
            )
            problems.append("Treated as missing in the counts: all of them, since every one is zero.")
        if known is None:
            return cls(name, daily, None, start, problems)
        if isinstance(known, Model):
            return cls(name, daily, survey_in(known, step, daily), known, problems + known.warnings())
        survey, faults = TurningSurvey.of(known, step, daily.origin_s)
        survey, left_out = survey.without_partial_overlap(daily, step)
        return cls(name, daily, survey, start, problems + faults + left_out)

    @property
    def is_blank(self) -> bool:
        """Whether every count is missing."""
        return bool(np.isnan(self.daily.counts).all())

    def plan(self, shares: Shares) -> set[str]:
        """Choose the layers, and return the keys of ``shares`` that they need."""
        self.layers, self.notes, needed = layers_of(self.daily, self.survey, shares)
        return needed

    def rows(self, request: Request) -> int:
        """The size of the result."""
        movements = sum(int((layer.made >= 0).sum()) for layer in self.layers)
        classes = 1 if self.daily.heavy is None else 2
        return int(self._fine_period(request.step).sum()) * movements * classes * max(request.samples, 1)

    def adopt_survey(self, calendar: Calendar) -> None:
        """Give the site a model of its own, which holds the survey and is yet to be trained."""
        assert self.survey
        factor = self.layers[0].factor(self.daily, self.survey.step)
        steps = survey_schedule(self.survey).steps
        self.model = given_survey(self.model, self.survey, factor, calendar, steps, self.daily.origin_s)

    def reads_weather(self, calendar: Calendar, in_training: bool) -> bool:
        """Whether the weather reaches the model, on the days of the counts or ``in_training`` on the survey's."""
        periods = [Maps(self.daily.days, self.daily.counts[:, None, None])]
        if in_training and self.survey:
            periods.append(self.survey.fine)
        return any(self.model.knowledge.weather.reads(calendar, maps) for maps in periods)

    def refine(
        self, ratios: Array | None, calendar: Calendar, request: Request, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The fine count table. ``ratios`` is what the neighbours lead one to expect, if anything."""
        daily = self.daily
        parts = [
            refine_layer(layer, daily, self.model, self.survey, ratios, calendar, request, rng)
            for layer in self.layers
        ]
        self._report_gaps(helped=ratios is not None)
        if self.survey:
            surveyed = np.isfinite(self.survey.on(daily)).any(axis=(1, 2, 3))
            if (surveyed & self._fine_period(request.step)).any():
                self.notes.append(
                    "Where the survey overlaps the counts, its own counts are used, scaled to their totals."
                )
        return fine_table.assemble(self.name, daily, request.step, parts, numbered=request.samples > 0)

    def share_hours(self) -> dict[str, list[int]]:
        """For each approach that is counted only as totals, the hours of the day in which its turns were surveyed."""
        counted = np.concatenate([layer.counted for layer in self.layers])
        sides = [side for side in SIDES if MOVEMENTS.index(f"{side} all") in counted]
        if not self.survey:
            return {side: [] for side in sides}
        hours = (self.daily.origin_s // 60 + np.arange(0, 1440, self.survey.step)) // 60 % 24
        seen = np.isfinite(self.survey.fine.values).any(axis=(0, 1, 2)).reshape(len(SIDES), -1, len(hours))
        by_side = (seen & self.survey.used[..., None]).max(axis=1)
        return {side: np.unique(hours[by_side[SIDES.index(side)]]).tolist() for side in sides}

    def _fine_period(self, step: int) -> Array:
        return self.daily.wanted.repeat(self.daily.minutes // step, axis=1)

    def _report_gaps(self, helped: bool) -> None:
        daily = self.daily
        names = np.array(MOVEMENTS)
        refined = np.isin(np.arange(len(names)), np.concatenate([layer.counted for layer in self.layers]))
        gaps = daily.gaps[:, refined]
        if gaps.any():
            days = listing(np.unique(daily.days[gaps.any(axis=(1, 2))]), limit=4)
            share = f"{gaps.sum():,} of {daily.wanted.sum() * refined.sum():,}"
            how = ", with what the other sites saw" if helped else ""
            self.problems.append(f"Filled {share} counts, on {days}{how}; their source is `filled`.")
        if (dead := daily.listed & ~refined).any():
            self.problems.append(f"Left out, because every count is missing: {listing(names[dead])}.")
