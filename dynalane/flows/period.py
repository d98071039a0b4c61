"""From one site's count table to the demand of a day, or of part of one."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.flows.demand import Demand
from dynalane.flows.faults import find_faults
from dynalane.flows.intervals import (
    DAY_S,
    HOUR_S,
    MOVEMENTS,
    Flags,
    Intervals,
    Ints,
    is_skipped_hour,
    midnight_s,
    spell,
)
from dynalane.flows.table import CLASSES, TABLE_TURNS, listing, select_site
from dynalane.sumo_networks.compass import LEFT, SIDES, TURNS

_EPOCH = date(1970, 1, 1)
_NEARLY_A_DAY_S = 20 * HOUR_S
_UTURN = TABLE_TURNS.index("uturn")
_IS_TOTAL = np.array([name.endswith(" all") for name in MOVEMENTS])
_REMEDY = "Choose another period, or fill it in with `dynalane refine`."


class UnusableCountsError(InputError):
    """A gap or a faulty count, which ``refine`` can fill in."""

    def __init__(self, problem: str, remedy: str = _REMEDY) -> None:
        super().__init__(f"{problem} {remedy}".strip())
        self.problem = problem
        self.remedy = remedy

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.problem, self.remedy)


def period_demand(
    table: pd.DataFrame,
    day: date | None,
    start_s: int | None,
    end_s: int | None,
    *,
    sample: int | None = None,
) -> Demand:
    """The vehicles that one site's table counts in a period. U-turns join the left turns.

    Args:
        table: A count table of one site.
        day: ``None`` stands for the table's only day.
        start_s: Seconds after local midnight. ``None`` is the start of the day's counts, or midnight in a
            count that runs round the clock for several days.
        end_s: Likewise. An interval that the period cuts is prorated.
        sample: Which draw of a refined table to use; ``None`` is the first.

    Raises:
        InputError: The period has a gap or a faulty count, or its counts have no turns.
    """
    samples = _samples(table)
    if sample is not None and sample not in samples:
        held = "no samples" if samples == [None] else f"samples {listing(samples)}"
        raise InputError(f"There is no sample {sample}: the counts have {held}.")
    site = _Sample(table, samples[0] if sample is None else sample)
    if day is None and len(site.days) > 1:
        raise InputError(f"The counts run {site.extent}. Choose a day with `day`.")
    return site.demand(day or site.days[0], start_s, end_s)


def day_demands(
    table: pd.DataFrame,
    first: date | None,
    last: date | None,
    start_s: int | None = None,
    end_s: int | None = None,
) -> tuple[dict[date, list[Demand]], dict[date, str]]:
    """``period_demand`` for every day from ``first`` to ``last`` that the table's range includes.

    Returns:
        The usable days, each with one demand per sample, and the days passed over, each with the reason.
    """
    site = SiteDays(table)
    first = max(first or date.min, site.days[0])
    last = min(last or date.max, site.days[-1])
    if first > last:
        raise InputError(f"None of the chosen days is counted: the counts run {site.extent}.")
    usable = {}
    passed_over = {}
    for day in (first + timedelta(n) for n in range((last - first).days + 1)):
        try:
            usable[day] = site.demands(day, start_s, end_s)
        except InputError as error:
            passed_over[day] = str(error)
    return usable, passed_over


def covered_periods(table: pd.DataFrame, day: date) -> list[tuple[int, int]]:
    """The unbroken stretches of ``day`` that have any counts, in seconds after midnight."""
    return _covered(Intervals.of(select_site(table, None)), midnight_s(day))


class SiteDays:
    """One site's table, arranged once so that each day is quick to cut out.

    With ``uturns``, its demands keep U-turns apart, as a fourth turn.
    """

    def __init__(self, table: pd.DataFrame, *, uturns: bool = False) -> None:
        self._samples = [_Sample(table, sample, uturns) for sample in _samples(table)]
        self.days = self._samples[0].days
        self.extent = self._samples[0].extent

    def demands(self, day: date, start_s: int | None, end_s: int | None) -> list[Demand]:
        """``period_demand`` for each sample."""
        return [sample.demand(day, start_s, end_s) for sample in self._samples]


class _Sample:
    """One sample of one site."""

    def __init__(self, table: pd.DataFrame, sample: int | None, uturns: bool = False) -> None:
        self._uturns = uturns
        table = select_site(table, None)
        if sample is not None:
            table = table[table["sample"].fillna(sample) == sample]
        self._intervals = intervals = Intervals.of(table)
        self._start_s = intervals.start_s
        self._local_end_s = intervals.local_s + intervals.length_s
        self._exists = intervals.known.any(axis=0) & ~_IS_TOTAL
        if not intervals.known.any():
            raise InputError("Every count of this site is empty.")

        faults = find_faults(table)
        faulty = faults.notna().to_numpy()
        self._faults = dict(zip(intervals.cells[faulty].tolist(), faults[faulty], strict=True))
        self._faulty = np.zeros_like(intervals.known)
        self._faulty.ravel()[intervals.cells[faulty]] = True

        days, of_day = np.unique(intervals.local_s // DAY_S, return_inverse=True)
        self.days = [_EPOCH + timedelta(n) for n in days.tolist()]
        self.extent = f"from {self.days[0]} to {self.days[-1]}"
        longest_s = max(np.bincount(of_day, intervals.length_s * known).max() for known in intervals.known.T)
        self._round_the_clock = len(days) > 1 and longest_s >= _NEARLY_A_DAY_S

    def demand(self, day: date, start_s: int | None, end_s: int | None) -> Demand:
        midnight = midnight_s(day)
        start_s, end_s = self._period(day, start_s, end_s)
        rows = self._overlapping(midnight + start_s, midnight + end_s)
        if not rows.size:
            problem = f"{day} has no counts from {clock(start_s)} to {clock(end_s)}."
            raise UnusableCountsError(problem, self._hint(day).strip())
        self._refuse_faults(rows)

        offset, start = self._intervals.offset_s[rows], self._start_s[rows]
        end = start + self._intervals.length_s[rows]
        bounds = (midnight + start_s - offset[0], midnight + end_s - offset[-1])
        edges = np.unique(np.clip(np.r_[start, end, bounds], *bounds))
        owner, piece = _pieces(edges, start, end)
        self._refuse_gaps(day, edges + offset[0], piece, self._intervals.known[rows[owner]])

        # Rounding the running total, not each piece, keeps every interval's sum exact.
        whole, length = self._intervals.counts[rows[owner]], (end - start)[owner, None, None]
        before, after = (
            (2 * whole * (edges[piece + k] - start[owner])[:, None, None] + length) // (2 * length)
            for k in (0, 1)
        )
        counts = np.zeros((len(edges) - 1, len(MOVEMENTS), len(CLASSES)), np.int64)
        np.add.at(counts, piece, after - before)
        by_turn = counts.reshape(-1, len(SIDES), len(TABLE_TURNS), len(CLASSES))
        if self._uturns:
            return Demand(edges - edges[0], by_turn[:, :, : _UTURN + 1].copy(), start_s)
        by_turn[:, :, LEFT] += by_turn[:, :, _UTURN]
        return Demand(edges - edges[0], by_turn[:, :, : len(TURNS)].copy(), start_s)

    def _overlapping(self, local_start_s: int, local_end_s: int) -> Ints:
        return np.flatnonzero((self._local_end_s > local_start_s) & (self._intervals.local_s < local_end_s))

    def _period(self, day: date, start_s: int | None, end_s: int | None) -> tuple[int, int]:
        midnight = midnight_s(day)
        rows = self._overlapping(midnight, midnight + DAY_S)
        if not rows.size:
            raise UnusableCountsError(f"There are no counts on {day}; they run {self.extent}.", "")
        first, last = 0, DAY_S
        if not self._round_the_clock:
            first = max(first, int(self._intervals.local_s[rows].min()) - midnight)
            last = min(last, int(self._local_end_s[rows].max()) - midnight)
        first, last = first if start_s is None else start_s, last if end_s is None else end_s
        if first >= last:
            raise InputError(f"The period from {clock(first)} to {clock(last)} is empty.{self._hint(day)}")
        return first, last

    def _refuse_faults(self, rows: Ints) -> None:
        if self._intervals.known[rows][:, _IS_TOTAL].any():
            raise InputError(
                "The counts are totals of whole approaches, with no turns. Split them with `dynalane refine`."
            )
        faulty = np.argwhere(self._faulty[rows])
        if faulty.size:
            row, movement = rows[faulty[0, 0]], faulty[0, 1]
            place = f"{MOVEMENTS[movement]} at {spell(self._intervals.local_s[row])}"
            count, reason = (
                self._intervals.counts[row, movement].sum(),
                self._faults[row * len(MOVEMENTS) + movement],
            )
            raise UnusableCountsError(f"{place} is {count}: {reason}.")

    def _refuse_gaps(self, day: date, local_edges_s: Ints, piece: Ints, known: Flags) -> None:
        cover = np.zeros((len(local_edges_s) - 1, len(MOVEMENTS)), np.int64)
        np.add.at(cover, piece, known.astype(np.int64))
        if cover.max() > 1:
            at, movement = np.argwhere(cover > 1)[0]
            raise InputError(f"{MOVEMENTS[movement]} is counted twice at {spell(local_edges_s[at])}.")
        missing = (cover == 0) & self._exists
        runs = np.flatnonzero(np.diff(np.r_[0, missing.any(axis=1), 0])).reshape(-1, 2)
        for first, last in runs:
            absent = missing[first:last].any(axis=0)
            everything = (absent == self._exists).all()
            if everything and is_skipped_hour(local_edges_s[[first]], local_edges_s[[last]])[0]:
                continue
            what = "any movement" if everything else listing(np.array(MOVEMENTS)[absent])
            span = f"from {spell(local_edges_s[first])} to {spell(local_edges_s[last])}"
            problem = f"The counts have a gap: no count of {what} {span}."
            if self._round_the_clock or not everything:
                raise UnusableCountsError(problem)
            raise UnusableCountsError(problem, self._hint(day).strip())

    def _hint(self, day: date) -> str:
        periods = _covered(self._intervals, midnight_s(day))
        spans = listing(f"{clock(first)}-{clock(last)}" for first, last in periods)
        return f" That day is counted {spans}; choose a period with `start` and `end`." if periods else ""


def _samples(table: pd.DataFrame) -> list[int | None]:
    numbers = sorted(table["sample"].dropna().unique().tolist()) if "sample" in table else []
    return numbers or [None]


def _pieces(edges: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints]:
    """Cut intervals at ``edges``: for each piece, its interval and its step of the grid."""
    first, last = (np.searchsorted(edges, np.clip(times, edges[0], edges[-1])) for times in (start, end))
    owner = np.repeat(np.arange(len(start)), last - first)
    return owner, first[owner] + np.arange(len(owner)) - np.searchsorted(owner, owner)


def _covered(intervals: Intervals, midnight: int) -> list[tuple[int, int]]:
    start = intervals.local_s - midnight
    end = start + intervals.length_s
    rows = np.flatnonzero((end > 0) & (start < DAY_S))
    rows = rows[intervals.known[rows].any(axis=1)]
    periods: list[tuple[int, int]] = []
    for first, last in sorted(np.clip(np.c_[start[rows], end[rows]], 0, DAY_S).tolist()):
        reached = periods[-1][1] if periods else -1
        if first <= reached or is_skipped_hour(*(np.array([midnight + s]) for s in (reached, first)))[0]:
            periods[-1] = (periods[-1][0], max(reached, last))
        else:
            periods.append((first, last))
    return periods


def clock(second: int) -> str:
    """Seconds after midnight as ``HH:MM``."""
    return f"{second // HOUR_S:02d}:{second % HOUR_S // 60:02d}"
