"""What a study is given: the junction as it is, the choices open to it, and its traffic."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynalane.agents.heuristics.lanes import SLOT_S
from dynalane.envs.scenarios.overrides import Options
from dynalane.envs.scenarios.traffic import synthetic_traffic
from dynalane.errors import InputError
from dynalane.experiments.study.counted_days import Days, counted_days
from dynalane.experiments.study.designs import ASSUMED_LANES, DAY_SLOTS, Choices, Lanes
from dynalane.flows.demand import Demand
from dynalane.flows.synthetic import Pattern
from dynalane.flows.table import select_site
from dynalane.sumo_networks.compass import SIDES, TURNS
from dynalane.sumo_networks.junction import Junction, lanes_by_side

FIELD_LOSS = 0.23
"""The lower saturation flow measured on variable lanes by Zhao et al. (2017)."""


@dataclass(frozen=True, eq=False)
class Site:
    """A junction and its traffic.

    Attributes:
        options: The drivers, timing and saturation loss to simulate.
        lanes_assumed: Whether no lanes were given; ``today_assumed``, whether ``D`` was taken as straight today.
        unanswerable: The approaches on which the counts cannot settle the question, each with the reason.
    """

    name: str
    choices: Choices
    days: Days
    options: Options
    lanes_assumed: bool
    today_assumed: bool
    unanswerable: dict[str, str]

    @classmethod
    def counted(
        cls,
        name: str,
        counts: pd.DataFrame,
        options: Options,
        today: Lanes | None,
        refining: Mapping[str, Any],
    ) -> "Site":
        """A site from a count table. ``refining`` is for STDiff, if the counts need it."""
        site = select_site(counts, options.site)["site"].iloc[0]
        return cls._of(f"{name}, site {site}", counted_days(counts, options, refining), options, today)

    @classmethod
    def synthetic(
        cls, name: str, pattern: Pattern, options: Options, today: Lanes | None, seed: int
    ) -> "Site":
        """A site with made-up demand. Timetables are planned on what was expected, and checked on what came."""
        demand, expected = synthetic_traffic(pattern.draw, options)(np.random.default_rng(seed))
        days = Days([expected], checks={"": [demand]}, assumptions=["The demand is synthetic."])
        return cls._of(name, days, options, today)

    @classmethod
    def _of(cls, name: str, days: Days, options: Options, today: Lanes | None) -> "Site":
        volumes = np.sum([period.counts.sum((0, 3)) for period in days.periods], axis=0)
        if not volumes.any():
            raise InputError(f"{name} has no vehicles in the hours to study.")
        if days.periods[-1].clock_s + days.periods[-1].duration_s > DAY_SLOTS * SLOT_S:
            raise InputError(f"{name} is longer than a day, and a timetable is for one. Give `end`.")
        proposed = Junction.from_lanes(options.lanes or today or ASSUMED_LANES, days.sides)
        choices = Choices.of(proposed, today, volumes)
        unanswerable = _unanswerable(choices, days)
        idle = [side for side in choices.fixed if not volumes[SIDES.index(side)].any()]
        days.problems += _uncounted(choices, days, volumes)
        if options.scale not in (None, 1):
            days.assumptions.append(f"All traffic is multiplied by {options.scale:g}.")
        stated = lanes_by_side(today, proposed.arms) if today else {}
        loss = FIELD_LOSS if options.saturation_loss is None else options.saturation_loss
        return cls(
            name,
            choices.without(*unanswerable, *idle),
            days,
            Options(drivers=options.drivers, timing=options.timing, saturation_loss=loss),
            lanes_assumed=not (options.lanes or today),
            today_assumed=any("D" in arm.kinds and side not in stated for side, arm in proposed.arms.items()),
            unanswerable={side: reason for side, reason in unanswerable.items() if side not in idle},
        )

    @property
    def periods(self) -> list[Demand]:
        """The planning day's demand."""
        return self.days.periods

    @property
    def saturation_loss(self) -> float:
        """The share by which a dynamic lane discharges more slowly."""
        return self.options.saturation_loss or 0.0

    def check_day(self, run: int) -> tuple[str, list[Demand]]:
        """The date and periods for the ``run``-th seed: the other days in turn, or else the planning day."""
        days = list(self.days.checks.items()) or [(str(self.days.day or ""), self.periods)]
        return days[run % len(days)]


def _unanswerable(choices: Choices, days: Days) -> dict[str, str]:
    reasons = {}
    for side in (side for side, markings in choices.fixed.items() if len(markings) > 1):
        if side in days.unsplit:
            reasons[side] = (
                "Only its total traffic was counted in the peaks, and assumed turning shares cannot show a tide."
            )
        elif f"{side} left" in days.uncounted or f"{side} straight" in days.uncounted:
            reasons[side] = (
                "Its left turns and straight traffic were not both counted. If one is banned, give it no lane."
            )
    return reasons


def _uncounted(choices: Choices, days: Days, volumes: NDArray[np.int64]) -> list[str]:
    """The movements that have a lane and no vehicles."""
    empty = [
        f"{side} {name}"
        for side, arm in choices.junction.arms.items()
        for turn, name in enumerate(TURNS)
        if arm.serving(turn) and not volumes[SIDES.index(side), turn]
    ]
    lines = []
    if absent := [movement for movement in empty if movement in days.uncounted]:
        lines.append(
            f"Not counted at all, so their traffic is unknown and none is simulated: {', '.join(absent)} "
            f"({len(absent)} of the junction's movements)."
        )
    if zero := [movement for movement in empty if movement not in days.uncounted]:
        lines.append(
            f"No vehicle in all the hours studied, though there is a lane for it: {', '.join(zero)}."
        )
    return lines
