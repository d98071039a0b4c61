"""From a count table to the day that a study plans for, the days that it checks on, and what the counts lack."""

import datetime as dt
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dynalane.envs.scenarios.overrides import Options, as_date
from dynalane.envs.scenarios.traffic import arms_in
from dynalane.errors import InputError
from dynalane.experiments.study.hours import peaks
from dynalane.flows.demand import HEAVY, Demand
from dynalane.flows.intervals import HOUR_S
from dynalane.flows.period import UnusableCountsError, covered_periods, period_demand
from dynalane.flows.table import select_site
from dynalane.sumo_networks.compass import SIDES

CHECK_DAYS = 4
_NEARBY_DAYS = 21  # check days, and STDiff's history, come from within this of the planning day
_FINE_MIN = 15  # counts at longer intervals go through STDiff
_WHOLE_DAY_S = 18 * HOUR_S  # a day with more counts than this has gaps, and is no survey of peaks
log = logging.getLogger(__name__)

Span = tuple[int | None, int | None]


@dataclass
class Days:
    """The traffic that a study is given.

    Attributes:
        periods: The planning day's demand: one stretch, or several if only the peaks were counted.
        checks: The same periods on other days, by date.
        uncounted: The movements, such as ``N right``, of which the counts say nothing.
        unsplit: The approaches that have only totals in the peaks, so that their turning shares are assumed.
        problems: What is wrong with the data or left out of it; ``assumptions`` is what had to be supposed.
    """

    periods: list[Demand]
    day: dt.date | None = None
    checks: dict[str, list[Demand]] = field(default_factory=dict)
    sides: tuple[str, ...] = SIDES
    uncounted: list[str] = field(default_factory=list)
    unsplit: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)


def counted_days(counts: pd.DataFrame, options: Options, refining: Mapping[str, Any]) -> Days:
    """The days of one site. Coarse or gappy counts go through STDiff, with ``refining`` as its arguments."""
    own = select_site(counts, options.site)
    day, *others = _choose_days(own, options)
    spans = _spans(own, day, options)
    table = _near(own, day)
    days = Days([], day, problems=list(counts.attrs.get("notes", ())))
    reason = "coarse" if _is_coarse(table) else ""
    try:
        days.periods = [] if reason else _periods(table, day, spans, options)
    except UnusableCountsError as error:
        if not _has_counts(own, day, spans):
            raise
        reason = "gappy"
        days.problems.append(f"{error.problem} It was filled in.")
    if reason:
        table = _refine(_near(counts, day), str(own["site"].iloc[0]), days, spans, options, refining, reason)
    elif given := [
        name for name in ("survey", "survey_site", "model", "shares") if refining.get(name) is not None
    ]:
        raise InputError(f"`{given[0]}` does not apply: the counts already have every turn, with no gaps.")
    for other in others:
        try:
            days.checks[str(other)] = _periods(table, other, spans, options)
        except UnusableCountsError as error:
            days.problems.append(f"{other} was not used as a check. {error.problem}")
    days.sides = arms_in(table)
    counted = table.loc[table["count"].notna(), ["approach", "turn"]].drop_duplicates().agg(" ".join, axis=1)
    movements = (f"{side} {turn}" for side in days.sides for turn in ("left", "straight", "right"))
    days.uncounted = [movement for movement in movements if movement not in set(counted)]
    days.assumptions += _assumptions(table, days, options)
    return days


def _refine(
    counts: pd.DataFrame,
    site: str,
    days: Days,
    spans: Sequence[Span],
    options: Options,
    refining: Mapping[str, Any],
    reason: str,
) -> pd.DataFrame:
    """Fill ``days`` from STDiff's counts, and return those."""
    from dynalane.stdiff_bridge.bridge import refine

    log.info("Refining %s counts with STDiff", reason)
    refined = refine(counts, site=site, **refining)
    assert days.day
    days.periods = _periods(refined.table, days.day, spans, options)
    days.problems += refined.problems
    days.assumptions.append(
        f"The counts were {reason}, so 5-minute turning counts were inferred (by STDiff) that add up to every "
        f"observed count. {refined.shares_note}".strip()
    )
    peak_hours = [
        set(range(peak.start_s // HOUR_S, -(-peak.end_s // HOUR_S))) for peak in peaks(days.periods)
    ]
    for side, hours in refined.share_hours.items():
        if not all(own & set(hours) for own in peak_hours):
            days.unsplit.append(side)
    return refined.table


def _assumptions(table: pd.DataFrame, days: Days, options: Options) -> list[str]:
    """What the planning day's demand takes for granted, each with its size."""
    rows = table[_within(table, days)]
    total = max(int(rows["count"].sum()), 1)

    def size(chosen: pd.Series) -> str:
        count = int(rows.loc[chosen, "count"].sum())
        return f"{count:,} vehicles, {count / total:.1%} of all" if count else ""

    lines = []
    if uturns := size(rows["turn"] == "uturn"):
        lines.append(f"U-turns are simulated as left turns: {uturns}.")
    if "source" in rows and (filled := size(rows["source"] == "filled")):
        lines.append(f"Gaps in the counts were filled with estimates: {filled}.")
    if not any(period.counts[..., HEAVY].any() for period in days.periods):
        lines.append(f"The counts name no lorries or buses, so all {total:,} vehicles are simulated as cars.")
    return lines


def _within(table: pd.DataFrame, days: Days) -> pd.Series:
    """Which rows start in the planning day's periods."""
    clock_s = (table["time"] - pd.Timestamp(days.day)).dt.total_seconds()
    within = pd.Series(False, table.index)
    for period in days.periods:
        within |= clock_s.between(period.clock_s, period.clock_s + period.duration_s, inclusive="left")
    return within


def _near(table: pd.DataFrame, day: dt.date) -> pd.DataFrame:
    return table[(table["time"].dt.normalize() - pd.Timestamp(day)).dt.days.abs() <= _NEARBY_DAYS]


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


def _spans(table: pd.DataFrame, day: dt.date, options: Options) -> list[Span]:
    """The periods to study: those of a survey, or else the whole day; and of these, the hours asked for."""
    covered = covered_periods(table, day)
    start_s, end_s = options.period_s()
    if len(covered) < 2 or sum(last - first for first, last in covered) > _WHOLE_DAY_S:
        return [(start_s, end_s)]
    cut = [(max(first, start_s or 0), min(last, end_s or last)) for first, last in covered]
    return [(first, last) for first, last in cut if first < last] or [(start_s, end_s)]


def _has_counts(table: pd.DataFrame, day: dt.date, spans: Sequence[Span]) -> bool:
    """Whether any of ``spans`` was counted at all. If none was, there is no gap to fill."""
    covered = covered_periods(table, day)
    return any(
        (start_s or 0) < last and first < (end_s or last)
        for start_s, end_s in spans
        for first, last in covered
    )


def _periods(table: pd.DataFrame, day: dt.date, spans: Sequence[Span], options: Options) -> list[Demand]:
    scale = 1 if options.scale is None else options.scale
    return [period_demand(table, day, *span).scaled(scale) for span in spans]
