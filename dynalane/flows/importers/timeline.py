"""When each row of a block starts, and how long it lasts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynalane.errors import InputError
from dynalane.flows.importers.blocks import Block
from dynalane.flows.importers.labels import words
from dynalane.flows.importers.notes import Notes
from dynalane.flows.importers.read_options import ReadOptions
from dynalane.flows.importers.sheets import Codes
from dynalane.flows.importers.stamps import Stamps, date_column
from dynalane.flows.importers.values import (
    day_comes_first,
    parse_date,
    whole_number,
)
from dynalane.flows.intervals import DAY_S, HOUR_S, Flags, Floats, Ints, midnight_s, seconds

_JITTER_S = 5
_EARLIEST_SURVEY_S = 5.5 * HOUR_S
_NOON_S = DAY_S // 2


class Times(NamedTuple):
    """``[rows]`` local times in seconds since 1970, UTC offsets or ``None``, and lengths (0 if unknown)."""

    local_s: Ints
    offset_min: NDArray[np.int16] | None
    minutes: Codes
    mark_ends: bool


@dataclass(frozen=True)
class Timeline:
    """Reads the times of the ``rows`` of a block that have one."""

    block: Block
    rows: Ints
    stamps: Stamps
    options: ReadOptions
    notes: Notes

    def read(self, series: Codes, sites: Codes, titled_day_s: Callable[[], Ints]) -> Times:
        """Read every row's time.

        Args:
            series: ``[rows]``, equal for the rows that follow one another in time.
            sites: ``[rows]``, equal for the rows of one site.
            titled_day_s: Gives the rows' days if the block has no dates of its own.
        """
        cells = self.stamps.cells(self.rows)
        clock_s = self._whole_minutes(self.stamps.clocks[cells, 0])
        day_s = self._days()
        local_s = titled_day_s() + self._run_on(clock_s, series) if day_s is None else day_s + clock_s
        local_s, offset = self._zoned(local_s, cells)
        minutes = self._stated_minutes(cells, clock_s)
        if minutes is None:
            minutes = self._steps(
                local_s if offset is None else local_s - 60 * offset.astype(np.int64), sites
            )
        elif self.options.minutes and (minutes != self.options.minutes).any():
            self.notes.unused["minutes"] = "the file states other lengths"
        return Times(local_s, offset, minutes, self._mark_ends(cells, clock_s))

    def _mark_ends(self, cells: Codes, clock_s: Ints) -> bool:
        if not np.isnan(self.stamps.clocks[cells[0], 1]):
            if self.options.time_marks == "end":
                self.notes.unused["time_marks"] = "the file gives each interval's start and end"
            return False
        if self.options.time_marks:
            return self.options.time_marks == "end"
        runs_to_24 = clock_s.max() == DAY_S and clock_s.min() > 0
        runs_to_24 &= DAY_S in clock_s[[0, -1]] or clock_s[0] <= HOUR_S  # and not on past midnight
        return bool(self.stamps.column == self.block.fields.get("end") or runs_to_24)

    def _refuse(self, wrong: Flags, column: int, problem: str) -> None:
        if wrong.any():
            row = self.rows[wrong.argmax()]
            sheet = self.block.sheet
            raise InputError(f"{sheet.place(row, column)}: {sheet.cells(row)[column]!r} {problem}")

    def _whole_minutes(self, clock_s: Floats) -> Ints:
        rounded = np.round(clock_s / 60).astype(np.int64) * 60
        self._refuse(np.abs(rounded - clock_s) > _JITTER_S, self.stamps.column, "is not a whole minute.")
        return rounded

    def _days(self) -> Ints | None:
        """Each row's midnight, from its own date or the last one above it."""
        has_own = self.stamps.dated[self.stamps.cells(self.rows)].any()
        stamps = self.stamps if has_own else date_column(self.block, self.stamps.column)
        if stamps is None:
            self._refuse_unread_dates()
            return None
        date_of = stamps.date_of[stamps.cells(self.rows)]
        used = stamps.dates[np.flatnonzero(np.bincount(date_of))]
        day_first = self._day_first([text for text in used if text], stamps.column)
        days = pd.Series([parse_date(text, day_first) for text in stamps.dates], dtype="datetime64[s]")
        day_s = pd.Series(np.where(days.isna(), np.nan, seconds(days))[date_of])
        if day_s.hasnans:
            written = (stamps.dates != "")[date_of] if has_own else self._written(stamps.column)
            self._refuse(
                np.asarray((day_s.isna() & written) | day_s.ffill().isna()),
                stamps.column,
                f"is not a date with the {'day' if day_first else 'month'} first (see `date_order`).",
            )
        if self.options.day and day_s.min() != midnight_s(self.options.day):
            self.notes.unused["reading.day"] = "the file has its own dates"
        return np.asarray(day_s.ffill(), np.int64)

    def _written(self, column: int) -> Flags:
        return np.asarray(self.block.sheet.codes[self.rows, column] > 0)

    def _refuse_unread_dates(self) -> None:
        at = self.block.fields.get("date", self.stamps.column)
        if at != self.stamps.column:
            distinct = set(self.block.sheet.codes[self.rows, at].tolist()) - {0}
            if len(distinct) > 1:
                self._refuse(self._written(at), at, "is not a date with a year, a month and a day.")

    def _day_first(self, dates: list[str], column: int) -> bool:
        if self.options.date_order:
            return self.options.date_order == "day-first"
        day_first = day_comes_first(dates)
        if day_first is None and "intid" in map(words, self.block.sheet.cells(self.block.header)):
            self.notes.add("Ambiguous dates are read month first, as in UTDF; see `date_order`")
        elif day_first is None:
            example = next(text for text in dates if parse_date(text, True) != parse_date(text, False))
            raise InputError(
                f"{self.block.sheet.place(self.rows[0], column)}: dates such as {example} are ambiguous: "
                'the day or the month could come first. Give `date_order="day-first"` or `date_order="month-first"`.'
            )
        return bool(day_first)

    def _run_on(self, clock_s: Ints, series: Codes) -> Ints:
        """Let times without dates run on past midnight, or past noon on a 12-hour clock with no AM or PM."""

        def passes(jumps: Flags) -> Ints:
            return np.asarray(pd.Series(jumps).groupby(series).cumsum(), np.int64)

        before = np.asarray(pd.Series(clock_s).groupby(series).shift())
        back = clock_s < before
        twelve_hour = (
            clock_s.min() >= HOUR_S and clock_s.max() < 13 * HOUR_S and not self.stamps.clocks[:, 3].any()
        )
        if twelve_hour and back.any() and (halves := passes(back)).max() == 1:
            afternoon = halves > 0
            too_early = min(_EARLIEST_SURVEY_S, clock_s[~afternoon].min())
            if clock_s[afternoon].max() < _NOON_S and clock_s[back].max() < too_early:
                self.notes.add("Times have no AM or PM; those after the clock goes back are read as PM")
                return clock_s + _NOON_S * halves
        midnights = back & (clock_s + DAY_S - before <= HOUR_S)
        if midnights.any():
            self.notes.add("Times that run past midnight are put on the next day")
        return clock_s + DAY_S * passes(midnights)

    def _zoned(self, local_s: Ints, cells: Codes) -> tuple[Ints, NDArray[np.int16] | None]:
        offsets = self.stamps.clocks[:, 2]
        absent = np.isnan(offsets)[cells]
        if absent.all():
            if self.options.timezone:
                self.notes.unused["timezone"] = "the times have no UTC offset"
            return local_s, None
        self._refuse(absent, self.stamps.column, "has no UTC offset, unlike other times.")
        offset_s = offsets[cells].astype(np.int64)
        if self.options.timezone:
            utc = pd.to_datetime(local_s - offset_s, unit="s", utc=True)
            moved = seconds(utc.tz_convert(_zone(self.options.timezone)).tz_localize(None))
            local_s, offset_s = moved, offset_s + moved - local_s
        elif not offset_s.any():
            self.notes.add("The times are in UTC; if the site's clock is not, give `timezone`")
        return local_s, (offset_s // 60).astype(np.int16)

    def _stated_minutes(self, cells: Codes, clock_s: Ints) -> Codes | None:
        fields = self.block.fields
        if "minutes" in fields:
            codes, distinct = pd.factorize(self.block.sheet.codes[self.rows, fields["minutes"]])
            texts = (self.block.sheet.texts[code].lower().removesuffix("min").strip() for code in distinct)
            minutes = np.array([whole_number(text) for text in texts])[codes]
            self._refuse(
                ~((minutes >= 1) & (minutes <= 1440)), fields["minutes"], "is not 1 to 1440 minutes."
            )
            return np.asarray(minutes, np.int32)
        column, end_s = self.stamps.column, self.stamps.clocks[cells, 1]
        if fields.get("end", column) != column:
            column, ends = fields["end"], Stamps(self.block, fields["end"])
            end_s = ends.clocks[ends.cells(self.rows), 0]
        if np.isnan(end_s).all():
            return np.full(len(cells), self.options.minutes, np.int32) if self.options.minutes else None
        self._refuse(np.isnan(end_s), column, "gives no end of the interval, unlike other rows.")
        minutes = (np.round((end_s - clock_s) / 60) - 1) % 1440 + 1
        minutes = np.where((minutes > 720) & (minutes <= 780), minutes - 720, minutes)  # 12:45-1:00
        return np.asarray(minutes + (minutes % 5 == 4), np.int32)  # 7:00-7:14

    def _steps(self, true_s: Ints, sites: Codes) -> Codes:
        """The usual step between each site's times; 0 if too few rows show it."""
        minutes = np.zeros(len(true_s), np.int32)
        for rows in pd.Series(sites).groupby(sites).indices.values():
            times = np.sort(pd.unique(true_s[rows]))
            steps = np.diff(times) // 60
            step = steps.min(initial=DAY_S)
            if 1440 % step or (step > 60 and (steps == step).sum() < 2):
                continue
            longer = (steps[2:] == steps[:-2]) & (steps[1:-1] == steps[2:]) & (steps[2:] > max(step, 4))
            changes = np.r_[longer & (steps[2:] <= 60), False, False][: len(steps)]
            if len(steps) > 4 and (changes.any() or (steps == step).mean() < 0.3):
                self._refuse(
                    np.isin(true_s, times[changes.argmax() if changes.any() else steps.argmin() + 1]),
                    self.stamps.column,
                    "is where the step between times changes. Give the intervals' length with `minutes`, "
                    "or each row's in a column headed minutes.",
                )
            minutes[rows] = step
        return minutes


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"`timezone` {name} is not a zone such as Europe/Berlin.") from None
