"""One site's count table laid out by day and slot, with faulty counts turned into gaps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.flows.faults import find_faults
from dynalane.flows.intervals import DAY_S, MOVEMENTS, Intervals, is_skipped_hour, spell
from dynalane.flows.table import SOURCES, listing
from dynalane.stdiff_bridge.model.maps import Array

OBSERVED, INFERRED, FILLED = range(len(SOURCES))
MOST_DAYS = 1100
LONGEST_FILLED_DAYS = 7
"""A longer stretch with no rows at all is a break between two counts, not a gap in one."""


@dataclass(frozen=True, eq=False)
class DayCounts:
    """Counts by day, movement and slot, with movements in the order of ``MOVEMENTS``.

    Attributes:
        minutes: The length of a slot.
        origin_s: When each day's first slot starts: 1800 for hourly counts that start on the half hour.
        days: ``[day]``. A day whose clock repeats an hour comes again at the end, with the second pass.
        counts: ``[day, movement, slot]`` vehicles, NaN where missing.
        heavy: The heavy vehicles among them, if the table has classes.
        source: ``[day, movement, slot]`` what the table says of its own counts, as an index of ``SOURCES``.
        listed: ``[movement]`` which movements have rows.
        wanted: ``[day, slot]`` the period that the table covers, its gaps included.
        offset_s: ``[day, slot]`` local clock minus true time, if the table says.
        problems: The faults found, a sentence for each kind.
    """

    minutes: int
    origin_s: int
    days: Array
    counts: Array
    heavy: Array | None
    source: Array
    listed: Array
    wanted: Array
    offset_s: Array | None
    problems: list[str]

    @property
    def first_pass(self) -> Array:
        """``[day]`` false for the copies that hold a repeated hour."""
        return np.asarray(~pd.Index(self.days).duplicated())

    @property
    def gaps(self) -> Array:
        """``[day, movement, slot]`` the counts that are missing from the period, of the movements with rows."""
        return np.asarray(np.isnan(self.counts) & self.wanted[:, None] & self.listed[:, None])

    @property
    def outages(self) -> Array:
        """The gaps, but for movements that have no count at all while others do: those may not exist."""
        counted = np.isfinite(self.counts).max(axis=(0, 2))
        return np.asarray(self.gaps & counted[:, None]) if counted.any() else self.gaps

    @classmethod
    def of(cls, table: pd.DataFrame, step: int, name: str, origin_s: int | None = None) -> "DayCounts":
        """Lay out ``table``; intervals shorter than ``step`` minutes are added up to it.

        Args:
            table: The counts of one site. Of several samples, the first is used.
            step: The minutes of the counts to be made.
            name: What messages call the table.
            origin_s: The origin of other counts that this one must line up with.
        """
        if "sample" in table and table["sample"].nunique() > 1:
            table = table[table["sample"] == table["sample"].min()]
        length = _interval_minutes(table, step, name)
        faults = find_faults(table)
        intervals = Intervals.of(table.assign(count=table["count"].mask(faults.notna())))
        minutes = max(length, step)
        origin_s = int(intervals.local_s[0] % (60 * length)) if origin_s is None else origin_s
        misaligned = (intervals.local_s - origin_s) % (60 * length) != 0
        if misaligned.any():
            time = spell(intervals.local_s[misaligned][0])
            raise InputError(f"In the {name}, the interval at {time} does not line up with the other counts.")

        placement = _Placement(intervals, origin_s, length, name)
        parts = minutes // length
        known = placement.place(intervals.known)
        heavy, counts = (
            _merged(np.where(known, placement.place(vehicles), np.nan), parts).sum(axis=-1, dtype=np.float32)
            for vehicles in (intervals.counts[..., 1], intervals.counts.sum(axis=-1))
        )
        source = np.zeros(intervals.known.shape, np.int8)
        if "source" in table:
            np.maximum.at(source.ravel(), intervals.cells, pd.Index(SOURCES).get_indexer(table["source"]))
        wanted, offset_s = placement.period()
        return cls(
            minutes=minutes,
            origin_s=origin_s,
            days=placement.days,
            counts=counts,
            heavy=heavy if "class" in table else None,
            source=_merged(placement.place(source), parts).max(axis=-1),
            listed=np.isin(np.arange(len(MOVEMENTS)), intervals.cells % len(MOVEMENTS)),
            wanted=_merged(wanted, parts).max(axis=-1),
            offset_s=offset_s[:, ::parts] if "utc_offset" in table else None,
            problems=_describe(table, faults, name),
        )


class _Placement:
    """The day and slot of each interval."""

    def __init__(self, intervals: Intervals, origin_s: int, minutes: int, name: str) -> None:
        self._intervals = intervals
        self._origin_s = origin_s
        self._length_s = 60 * minutes
        day, second = np.divmod(intervals.local_s - origin_s, DAY_S)
        self._slot = second // self._length_s
        self._again = pd.Index(intervals.local_s).duplicated()
        listed = np.unique(day)
        self._round_the_clock = self._slot.min() == 0 and second.max() + self._length_s == DAY_S
        if self._round_the_clock:
            absent = np.diff(listed, append=listed[-1] + 1)
            spans = np.where(absent <= LONGEST_FILLED_DAYS + 1, absent, 1)
            listed = np.concatenate([first + np.arange(n) for first, n in zip(listed, spans, strict=True)])
        if len(listed) > MOST_DAYS:
            raise InputError(
                f"The {name} must cover at most {MOST_DAYS} days, not {len(listed)}. Split the file."
            )
        repeated = np.unique(day[self._again])
        self._first_passes = len(listed)
        self._copies = np.searchsorted(listed, repeated)
        second_pass = len(listed) + np.searchsorted(repeated, day)
        self._day = np.where(self._again, second_pass, np.searchsorted(listed, day))
        self.days = np.r_[listed, repeated].astype("datetime64[D]")

    def place(self, values: Array, copy: bool = True) -> Array:
        """Turn ``[interval, ...]`` into ``[day, ..., slot]``; a second pass starts as a copy of its day."""
        placed = np.zeros((len(self.days), *values.shape[1:], DAY_S // self._length_s), values.dtype)
        placed[self._day[~self._again], ..., self._slot[~self._again]] = values[~self._again]
        if copy:
            placed[self._first_passes :] = placed[self._copies]
        placed[self._day[self._again], ..., self._slot[self._again]] = values[self._again]
        return placed

    def period(self) -> tuple[Array, Array]:
        """Which ``[day, slot]`` the count covers, and the UTC offset of each in seconds."""
        listed = self.place(np.ones(len(self._day), bool), copy=False)
        midnights = self.days.astype(np.int64)[:, None] * DAY_S + self._origin_s
        local_s = midnights + np.arange(listed.shape[1]) * self._length_s
        wanted = listed.copy()
        once = slice(self._first_passes)
        if self._round_the_clock:
            breaks = np.flatnonzero(np.diff(self.days[once]).astype(int) > 1) + 1
            for days in np.split(np.arange(self._first_passes), breaks):
                wanted[days] = _between(listed[days].ravel()).reshape(len(days), -1)
        else:  # separate peak periods stay separate; a mostly counted stretch is completed
            span = _between(listed[once])
            wanted[once] |= span & (listed[once].sum(axis=1) > span.sum(axis=1) * 2 / 3)[:, None]

        counted = self.place(self._intervals.known.max(axis=1), copy=False)
        offsets = np.where(listed, self.place(self._intervals.offset_s), np.nan).ravel()
        offset_s = pd.Series(offsets).ffill().bfill().to_numpy(np.int64).reshape(listed.shape)
        skipped = _skipped(local_s[once], offset_s[once], counted[once], self._length_s)
        wanted[once] &= ~skipped
        return wanted, offset_s


def _between(flags: Array) -> Array:
    """True from the first true entry of the last axis to its last."""
    ahead = np.logical_or.accumulate(flags[..., ::-1], axis=-1)[..., ::-1]
    return np.asarray(np.logical_or.accumulate(flags, axis=-1) & ahead)


def _skipped(local_s: Array, offset_s: Array, counted: Array, length_s: int) -> Array:
    """The uncounted slots that are no gap, because the clock jumped over them in spring."""
    local = local_s.ravel()
    empty = ~counted.ravel()
    true_s = local - offset_s.ravel()
    skipped = empty & (true_s >= np.minimum.accumulate(np.r_[true_s[1:], np.inf][::-1])[::-1])
    if not offset_s.any():
        runs = np.flatnonzero(np.diff(np.r_[0, empty, 0])).reshape(-1, 2)
        for first, last in runs[is_skipped_hour(local[runs[:, 0]], local[runs[:, 1] - 1] + length_s)]:
            skipped[first:last] = True
    return np.asarray(skipped.reshape(counted.shape))


def _merged(values: Array, parts: int) -> Array:
    return values.reshape(*values.shape[:-1], -1, parts)


def _interval_minutes(table: pd.DataFrame, step: int, name: str) -> int:
    lengths = sorted(table["minutes"].unique().tolist())
    if len(lengths) != 1:
        found = f"intervals of {listing(lengths)} minutes" if lengths else "no rows"
        raise InputError(f"Found {found} in the {name}. Give a file with one length of interval.")
    length = int(lengths[0])
    if 1440 % length:
        raise InputError(f"The {length}-minute intervals of the {name} do not divide a day.")
    if length % step and step % length:
        raise InputError(f"The {length}-minute intervals of the {name} do not fit `step={step}`.")
    return length


def _describe(table: pd.DataFrame, faults: pd.Series, name: str) -> list[str]:
    sentences = []
    for reason, rows in table[faults.notna()].groupby(faults.dropna()):
        movements = listing((rows["approach"] + " " + rows["turn"]).unique(), limit=4)
        first, last = (f"{time:%Y-%m-%d %H:%M}" for time in (rows["time"].min(), rows["time"].max()))
        when = f"at {first}" if first == last else f"between {first} and {last}"
        amount = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
        sentences.append(f"Treated as missing in the {name}: {reason} in {amount} ({movements}, {when}).")
    return sentences
