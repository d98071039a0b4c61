"""What a study is given: the junction, the day that it plans for, and the days that it checks on."""

import datetime as dt
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynalane.envs.scenarios.file import read_scenario
from dynalane.envs.scenarios.overrides import Options, as_date
from dynalane.envs.scenarios.traffic import arms_in
from dynalane.errors import InputError
from dynalane.flows.demand import Demand
from dynalane.flows.period import covered_periods, period_demand
from dynalane.flows.synthetic import PATTERNS, Pattern
from dynalane.flows.table import select_site
from dynalane.sumo_networks.compass import SIDES
from dynalane.sumo_networks.junction import Junction

ASSUMED_LANES = "L D S R"
CHECK_DAYS = 4
_NEARBY_DAYS = 21  # check days, and STDiff's history, come from within this of the planning day
_FINE_MIN = 15  # counts at longer intervals go through STDiff
log = logging.getLogger(__name__)


@dataclass
class Site:
    """A junction and its traffic.

    Attributes:
        periods: The planning day's demand: one stretch, or several if only the peaks were counted.
        checks: The same periods on other days, by date.
        options: The drivers and timing of a scenario file.
        problems: What is wrong with the data; ``assumptions`` is what the study had to suppose.
    """

    name: str
    junction: Junction
    lanes_assumed: bool
    periods: list[Demand]
    day: dt.date | None = None
    checks: dict[dt.date, list[Demand]] = field(default_factory=dict)
    options: Options = field(default_factory=Options)
    problems: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)


def synthetic_site(name: str, scenario: Path | None, options: Options) -> Site:
    """A built-in pattern, or the demand of a scenario file."""
    from dynalane.envs.scenarios.traffic import synthetic_traffic

    pattern, options = _with_file(scenario, options)
    pattern = PATTERNS.get(name, pattern)
    if not pattern:
        raise InputError(
            f"{name} has no demand of its own. Give the count file as COUNTS, and it as --scenario."
        )
    demand, _ = synthetic_traffic(pattern.draw, options)(np.random.default_rng(0))
    return Site(
        name,
        _junction(options, SIDES),
        options.lanes is None,
        [demand],
        options=options,
        assumptions=["The demand is synthetic."],
    )


def counted_site(
    name: str, counts: pd.DataFrame, scenario: Path | None, options: Options, refining: Mapping[str, Any]
) -> Site:
    """A site from a count table. Coarse or gappy counts go through STDiff, with ``refining`` as its options."""
    _, options = _with_file(scenario, options)
    table = select_site(counts, options.site)
    name = f"{name}, site {table['site'].iloc[0]}"
    days = _choose_days(table, options)
    distance = (table["time"].dt.normalize() - pd.Timestamp(days[0])).dt.days.abs()
    nearby, spans = table[distance <= _NEARBY_DAYS], _spans(table, days[0], options)
    problems, assumptions = [], []
    try:
        reason = "coarse" if _is_coarse(nearby) else ""
        periods = [] if reason else _periods(nearby, days[0], spans, options)
    except InputError as error:
        reason, problems = "gappy", [f"{error} STDiff filled it in."]
    if reason:
        from dynalane.stdiff_bridge.bridge import refine

        log.info("Refining %s counts with STDiff", reason)
        refined = refine(nearby, **refining)
        nearby, problems = refined.table, problems + refined.problems
        assumptions += [
            f"The counts were {reason}, so STDiff inferred 5-minute turning counts "
            "that add up to every observed count.",
            refined.shares_note,
        ]
        periods = _periods(nearby, days[0], spans, options)
    checks = {}
    for day in days[1:]:
        try:
            checks[day] = _periods(nearby, day, spans, options)
        except InputError as error:
            problems.append(f"{day} was not used as a check. {error}")
    junction = _junction(options, arms_in(nearby))
    return Site(
        name,
        junction,
        options.lanes is None,
        periods,
        days[0],
        checks,
        options,
        problems,
        list(filter(None, assumptions)),
    )


def _with_file(scenario: Path | None, options: Options) -> tuple[Pattern | None, Options]:
    pattern, stated = read_scenario(scenario) if scenario else (None, Options())
    return pattern, options.over(stated)


def _junction(options: Options, sides: tuple[str, ...]) -> Junction:
    junction = Junction.from_lanes(options.lanes or ASSUMED_LANES, sides)
    if not any("D" in arm.kinds for arm in junction.arms.values()):
        raise InputError(
            'No lane is marked D, so there is nothing to study. Mark the candidates, as in --lanes "L D S R".'
        )
    return junction


def _is_coarse(table: pd.DataFrame) -> bool:
    return bool((table["turn"] == "all").any() or table["minutes"].max() > _FINE_MIN)


def _choose_days(table: pd.DataFrame, options: Options) -> list[dt.date]:
    """The planning day, by default the well-counted weekday of median traffic, then the nearest like it."""
    by_day = table.groupby(table["time"].dt.normalize())["count"].agg(["sum", "count"])
    by_day.index = by_day.index.date
    if options.days:
        by_day = by_day.loc[as_date(options.days[0]) : as_date(options.days[1])]
    wanted = as_date(options.day) if options.day else None
    if by_day.empty or (wanted and wanted not in by_day.index):
        raise InputError(
            f"The chosen day is not counted: "
            f"the counts run from {table['time'].min():%Y-%m-%d} to {table['time'].max():%Y-%m-%d}."
        )
    weekend = wanted is not None and wanted.weekday() >= 5
    alike = by_day[[(day.weekday() >= 5) == weekend for day in by_day.index]]
    alike = by_day if alike.empty else alike
    full = alike[alike["count"] >= 0.9 * alike["count"].quantile(0.75)]
    day = wanted or full["sum"].sort_values().index[len(full) // 2]
    others = sorted(
        (other for other in full.index if 0 < abs((other - day).days) <= _NEARBY_DAYS),
        key=lambda other: abs(other - day),
    )
    return [day, *others[:CHECK_DAYS]]


def _spans(table: pd.DataFrame, day: dt.date, options: Options) -> list[tuple[int | None, int | None]]:
    """The periods to study: the one asked for, or those of a survey, or else the whole day."""
    covered = covered_periods(table, day)
    if (
        any(edge is not None for edge in options.period_s())
        or sum(end - start for start, end in covered) > 18 * 3600
    ):
        return [options.period_s()]
    return list(covered)


def _periods(
    table: pd.DataFrame, day: dt.date, spans: list[tuple[int | None, int | None]], options: Options
) -> list[Demand]:
    return [
        period_demand(table, day, *span).scaled(1 if options.scale is None else options.scale)
        for span in spans
    ]
