"""One site's count table as dense arrays, and the hours that daylight saving skips or repeats."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynalane.flows.table import CLASSES, TABLE_TURNS, distinct_values
from dynalane.sumo_networks.compass import SIDES

HOUR_S = 3600
DAY_S = 24 * HOUR_S
MOVEMENTS = tuple(f"{side} {turn}" for side in SIDES for turn in TABLE_TURNS)

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Intervals:
    """The distinct intervals of a table, in order of true time.

    Attributes:
        local_s: ``[intervals]`` starts on the local clock, in seconds since 1970.
        offset_s: ``[intervals]`` local clock minus true time; 0 if the table has no offsets.
        length_s: ``[intervals]``.
        counts: ``[intervals, movement, class]``, movements in the order of ``MOVEMENTS``; 0 where unknown.
        known: ``[intervals, movement]``, whether the movement has rows and none of them is empty.
        cells: ``[rows]``, each table row's place in ``known.ravel()``.
    """

    local_s: Ints
    offset_s: Ints
    length_s: Ints
    counts: Ints
    known: Flags
    cells: Ints

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Intervals":
        """Arrange the rows of one site and one sample."""
        local = seconds(table["time"])
        offset = table["utc_offset"].to_numpy(np.int64) * 60 if "utc_offset" in table else 0 * local
        minutes = table["minutes"].to_numpy(np.int64)
        keys = (local - offset) * (minutes.max() + 1) + minutes
        _, first, interval = np.unique(keys, return_index=True, return_inverse=True)
        movement = _codes(table["approach"], SIDES) * len(TABLE_TURNS) + _codes(table["turn"], TABLE_TURNS)
        kind = _codes(table["class"], CLASSES) if "class" in table else 0 * movement
        cells = interval * len(MOVEMENTS) + movement
        shape = (len(first), len(MOVEMENTS))

        counts = np.zeros((*shape, len(CLASSES)), np.int64)
        np.add.at(counts.ravel(), cells * len(CLASSES) + kind, table["count"].fillna(0).to_numpy(np.int64))
        empty = table["count"].isna().to_numpy()
        stream = movement * len(CLASSES) + kind
        ever_counted = np.bincount(stream, ~empty)[stream] > 0
        known = np.zeros(shape, bool)
        known.ravel()[cells[~empty]] = True
        known.ravel()[cells[empty & ever_counted]] = False
        return cls(local[first], offset[first], minutes[first] * 60, counts, known, cells)

    @property
    def start_s(self) -> Ints:
        """The starts in true time, which neither skips nor repeats an hour."""
        return self.local_s - self.offset_s


def seconds(times: Any) -> Ints:
    """Naive times as seconds since 1970."""
    return np.asarray(times, "datetime64[s]").astype(np.int64)


def midnight_s(day: date) -> int:
    """The start of a day in seconds since 1970."""
    return int(seconds(day))


def spell(local_s: int) -> str:
    """A time for a message."""
    return f"{pd.Timestamp(int(local_s), unit='s'):%Y-%m-%d %H:%M}"


def is_skipped_hour(start_s: Ints, end_s: Ints) -> Flags:
    """Whether each span is the hour that clocks skip in spring, in Europe, North America or Australasia."""
    on_the_hour = (end_s - start_s == HOUR_S) & (start_s % HOUR_S == 0)
    return np.asarray(on_the_hour & _sunday_night(start_s, (308, 314), (325, 331), (924, 1007)))


def in_repeated_hour(local_s: Ints) -> Flags:
    """Whether each time can lie in the hour that clocks repeat in autumn, in the same regions."""
    return _sunday_night(local_s, (1025, 1107), (401, 407))


def _sunday_night(local_s: Ints, *month_days: tuple[int, int]) -> Flags:
    times = pd.DatetimeIndex(local_s.astype("datetime64[s]"))
    month_day = times.month * 100 + times.day
    in_season = np.any([(month_day >= first) & (month_day <= last) for first, last in month_days], axis=0)
    return np.asarray(in_season & (times.day_of_week == 6) & times.hour.isin((1, 2)))


def _codes(column: pd.Series, names: tuple[str, ...]) -> Ints:
    codes, distinct = distinct_values(column)
    return np.asarray(np.array([names.index(name) for name in distinct], np.int64)[codes])
