"""From a study's runs to its findings, in plain words."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from dynalane.agents.heuristics.lanes import SLOT_S
from dynalane.experiments.statistics import Estimate
from dynalane.experiments.study.confirm import FIXED, TIMETABLE, Window, left_out
from dynalane.experiments.study.options import switches
from dynalane.experiments.study.search import Found
from dynalane.experiments.study.site import Site
from dynalane.flows.period import clock
from dynalane.sumo_networks.topology import MODES

WORTH_SHARE = 0.02
"""A lane must save this share of the junction's delay in the confirmed hours to be worth its signs."""
_HEADING = {
    "N": "north (southbound)",
    "E": "east (westbound)",
    "S": "south (northbound)",
    "W": "west (eastbound)",
}


class Verdict(NamedTuple):
    """The answer for one approach. Savings are what its lane adds to the timetable, in the confirmed hours."""

    side: str
    title: str
    worth_it: bool
    words: str
    saved_s: Estimate  # per vehicle through the junction
    saved_h: Estimate  # vehicle-hours


@dataclass(frozen=True, eq=False)
class Findings:
    """All that a report shows.

    Attributes:
        runs: One row for each option, window and seed on SUMO.
        what_if: Rows of (case, delay per vehicle on fixed lanes, on a timetable), from the fast engine.
    """

    site: Site
    found: Found
    windows: Sequence[Window]
    runs: pd.DataFrame
    what_if: list[tuple[str, float, float]]

    def by_seed(self, option: str) -> pd.DataFrame:
        """An option's vehicles, total delay and mean queue for each seed, over all windows."""
        own = self.runs[self.runs["option"] == option].assign(
            total_s=lambda rows: rows["delay_s"] * rows["demand"]
        )
        columns = {"demand": "sum", "total_s": "sum", "queue": "mean", "lane_switches": "sum"}
        return (
            own.groupby("seed")
            .agg(columns)
            .assign(delay_s=lambda rows: rows["total_s"] / rows["demand"].clip(lower=1))
        )

    def saving(self, option: str, against: str = FIXED) -> tuple[Estimate, Estimate, float]:
        """Seconds per vehicle and vehicle-hours that ``option`` saves, and their share of the fixed lanes' delay."""
        saved = self.by_seed(against) - self.by_seed(option)
        share = saved["total_s"].mean() / max(self.by_seed(FIXED)["total_s"].mean(), 1)
        return Estimate.of(saved["delay_s"]), Estimate.of(saved["total_s"] / 3600), float(share)

    def verdicts(self) -> list[Verdict]:
        """One for each approach with a candidate lane."""
        return [self._verdict(lane, side) for lane, side in enumerate(self.found.setup.sides)]

    def _verdict(self, lane: int, side: str) -> Verdict:
        title, fixed = (
            f"From the {_HEADING[side]}",
            ("straight traffic", "left turns")[self.found.timetable[0, lane]],
        )
        if not switches(self.found.timetable)[lane]:
            words = f"Use this lane for {fixed} at all times. No timetable that was tried did better by switching it."
            return Verdict(side, title, False, words, Estimate(0, 0, 0), Estimate(0, 0, 0))
        saved_s, saved_h, share = self.saving(TIMETABLE, left_out(side))
        figures = f"{saved_s.text('.1f')} s for each vehicle through the junction, "
        figures += f"or {saved_h.text('.1f')} vehicle-hours"
        pays = self.saving(TIMETABLE)[0].low > 0 and self.found.timetable_delay_s < self.found.fixed_delay_s
        worth_it = bool(pays and saved_s.low > 0 and share >= WORTH_SHARE)
        doubt = (
            f"That is under {WORTH_SHARE:.0%} of the delay."
            if share < WORTH_SHARE
            else "That is too uncertain to build on."
        )
        words = f"Switching this lane saves {figures}. " + (
            f"That is {share:.0%} of the delay on fixed lanes." if worth_it else doubt
        )
        return Verdict(side, title, worth_it, words, saved_s, saved_h)

    def timetable(self) -> pd.DataFrame:
        """Rows of approach, from, to and mode, over the hours that were counted."""
        rows = []
        first, last = self.site.periods[0], self.site.periods[-1]
        for lane, side in enumerate(self.found.setup.sides):
            modes = self.found.timetable[:, lane]
            changes = ((np.flatnonzero(np.diff(modes)) + 1) * SLOT_S).tolist()
            edges = [first.clock_s, *changes, last.clock_s + last.duration_s]
            rows += [
                (side, clock(a), clock(b), MODES[modes[a // SLOT_S]])
                for a, b in itertools.pairwise(edges)
                if a < b
            ]
        return pd.DataFrame(rows, columns=["approach", "from", "to", "mode"])

    def hours(self) -> list[str]:
        """The confirmed hours, in words."""
        spans = (window.of(self.site.periods) for window in self.windows)
        return [f"{clock(span.clock_s)} to {clock(span.clock_s + span.duration_s)}" for span in spans]
