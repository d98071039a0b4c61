"""Finding the columns of times and dates in a block, and reading their cells."""

import re

import numpy as np
import pandas as pd

from dynalane.flows.importers.blocks import Block
from dynalane.flows.importers.sheets import Codes
from dynalane.flows.importers.values import (
    CLOCK_IN_TEXT,
    Clock,
    parse_clock,
    parse_date,
    split_stamp,
)
from dynalane.flows.intervals import Flags, Ints

_SAMPLE_ROWS = 200


class Stamps:
    """The dates and times of day in one column, each distinct cell read once.

    Attributes:
        dates: The distinct dates, as they are spelled.
        date_of: ``[cells]`` indices into ``dates``.
        clocks: ``[cells, 4]``, the fields of ``Clock``.
    """

    def __init__(self, block: Block, column: int) -> None:
        self.column = column
        self._block = block
        present = np.zeros(len(block.sheet.texts), bool)
        present[block.sheet.codes[block.rows, column]] = True
        self._cell_of = (np.cumsum(present) - 1).astype(np.int32)
        texts = [block.sheet.texts[code] for code in np.flatnonzero(present).tolist()]
        self.has_colons = any(map(CLOCK_IN_TEXT.search, texts[:_SAMPLE_ROWS]))
        serial = any(re.fullmatch(r"(?:0|\d{5})[.,]\d{3,}", text) for text in texts[:_SAMPLE_ROWS])
        parts = np.array([split_stamp(text, serial=serial) for text in texts], object)
        self.date_of, self.dates = pd.factorize(parts[:, 0])
        clock_of, clocks = pd.factorize(parts[:, 1])
        bare = {int(text) for text in clocks if text.isdecimal()}
        hours = max(bare, default=0) <= 24 and bare != {0, 15} and all(len(text) != 4 for text in clocks)
        ranges = not (any(self.dates) and _end_in_offsets(list(clocks)))
        self.clocks = np.array([parse_clock(text, ranges=ranges, hours=hours) for text in clocks])[clock_of]

        is_date = np.array([bool(parse_date(text, True) or parse_date(text, False)) for text in self.dates])
        self.clocks[(parts[:, 0] != "") & ~is_date[self.date_of]] = Clock()
        self.dated: Flags = is_date[self.date_of]
        if (self.dated & ~np.isnan(self.clocks[:, 0])).any():  # spreadsheets leave 00:00 out
            self.clocks[self.dated & (parts[:, 1] == ""), 0] = 0

    def cells(self, rows: Ints) -> Codes:
        """Which distinct cell each of the sheet's ``rows`` holds."""
        return np.asarray(self._cell_of[self._block.sheet.codes[rows, self.column]])

    def timed(self, rows: Ints) -> Flags:
        """Which rows have a time of day."""
        return np.asarray(~np.isnan(self.clocks[:, 0])[self.cells(rows)])


def _end_in_offsets(clocks: list[str]) -> bool:
    """Whether ``03:00-04:00`` after a date is a time with its UTC offset, as opposed to a range."""
    pairs = [
        match.groups() for text in clocks if (match := re.fullmatch(r"(.*\d) ?-(\d\d(?::?\d\d)?)", text))
    ]
    starts, ends = ({pair[k] for pair in pairs} for k in (0, 1))
    plausible = all(re.fullmatch(r"(?:0\d|1[012])(?::?[03]0)?", end) for end in ends)
    return bool(pairs) and plausible and (len(ends) < len(starts) or len(ends) == 1 or starts == {"01:00"})


def time_column(block: Block) -> Stamps | None:
    """The column that holds the rows' times. Cells that are written as times count for more than any header."""
    sample = block.rows[:_SAMPLE_ROWS]
    date_at = block.fields.get("date")
    headed = [block.fields[name] for name in ("time", "end") if name in block.fields]
    others = [column for column in block.columns if not (column.says.side or column.says.turn)]
    unused = [
        at for name, at in block.fields.items() if name in ("approach", "direction", "turn") and at == 0
    ]
    with_colons = [
        at
        for at in (*headed, *(column.at for column in others), *unused)
        if any(CLOCK_IN_TEXT.search(block.sheet.texts[code]) for code in block.sheet.codes[sample, at])
    ]
    first_unheaded = [0] if others and others[0].at == 0 and not others[0].name else []
    for at in dict.fromkeys([*with_colons, *headed, date_at, *first_unheaded]):
        if at is not None:
            stamps = Stamps(block, at)
            timed = stamps.timed(block.rows)
            if timed.any() and (at != date_at or stamps.dated.any() or stamps.has_colons):
                return stamps
    return None


def date_column(block: Block, time_at: int) -> Stamps | None:
    """A column of dates apart from the times: a headed one, or one before the times that spells dates out."""
    named = [block.fields[name] for name in ("date", "time") if name in block.fields]
    for at in dict.fromkeys([*named, *(column.at for column in block.columns if column.at < time_at)]):
        stamps = Stamps(block, at)
        if stamps.dated.any() and (at in named or not "".join(stamps.dates).isdecimal()):
            return stamps
    return None
