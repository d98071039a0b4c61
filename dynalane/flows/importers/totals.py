"""Checking a reading against the sheet's own totals.

Sheets differ in what their totals include, so a total stands if any usual way of adding up gives it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dynalane.errors import InputError
from dynalane.flows.importers.blocks import Block, Column
from dynalane.flows.importers.labels import IGNORED, NOT_MOTOR, TOTAL, meaning, words
from dynalane.flows.importers.notes import Notes
from dynalane.flows.importers.sheets import Sheet
from dynalane.flows.intervals import Flags, Floats, Ints

SLIP_SHARE = 0.01
"""Totals that are off by no more than this in all are a slip of the pen, which is noted."""
_LONGEST_PAGE = 300  # rows; a later total may include the pages above it
_ROWS_PER_HOUR = (2, 4, 6, 12)
_SUM_ROW = re.compile(r"\b(?:(?:sub ?)?totals?|tot|ttl|sum)\b")
_PARTIAL_ROW = re.compile(r"\b(?:peak|pk|percent|pct|avg|average|pcus?|factor)\b")
_JUNCTION_TOTAL = re.compile(r"\b(?:int|intersection|junction|grand) total\b")


@dataclass
class TotalsCheck:
    """Checks the blocks of a file in turn.

    Attributes:
        refuses: Whether totals that contradict the counts stop the reading.
    """

    notes: Notes
    refuses: bool
    _earlier: dict[tuple[object, ...], list[Floats]] = field(default_factory=dict)

    def columns(self, block: Block, rows: Ints, columns: list[Column]) -> list[Column]:
        """Check each column of totals, and return those that prove to cover more than their own approach."""
        totals = [column for column in columns if _is_total(column)]
        if not totals or len(totals) == len(columns):
            return []
        numbers = dict(zip(columns, block.sheet.numbers(rows, [c.at for c in columns]).T, strict=True))
        wider = []
        for total in totals:
            ways = list(_ways_to_add(total, columns))
            if not ways:
                continue
            stated = numbers[total]
            sums = [_sum([numbers[part] for part in parts], stated) for parts in ways]
            best = int(np.argmin([_miss(stated, added) for added in sums]))
            if _miss(stated, sums[best]):
                if any(not _miss(stated, hourly) for added in sums for hourly in _hourly(added)):
                    wider.append(total)
                    continue
                self.judge(block.sheet, rows, np.full(len(rows), total.at), stated, sums[best])
            if any(part.says.side != total.says.side for part in ways[best]):
                wider.append(total)
        return wider

    def rows(self, block: Block, timed: Flags, columns: list[Column]) -> None:
        """Check the rows of totals that stand right below counts."""
        at = np.array([column.at for column in columns if not _is_total(column)], int)
        if timed.all() and len(block.rows) > _LONGEST_PAGE:
            return
        numbers = block.sheet.numbers(block.rows, at.tolist()).astype(np.float64)
        numbers[np.isinf(numbers)] = np.nan
        running = np.vstack([np.zeros(len(at)), np.nan_to_num(numbers[timed]).cumsum(axis=0)])
        pages = self._earlier.setdefault((block.sheet.name, *at.tolist()), [])
        carried = np.cumsum([np.zeros(len(at)), *reversed(pages)], axis=0)
        pages.append(running[-1])
        above = timed.cumsum()
        follows_counts = False
        previous = 0
        for k in np.flatnonzero(~timed).tolist():
            label = words(" ".join(block.sheet.cells(block.rows[k])[: columns[0].at]))
            follows_counts = k > 0 and (timed[k - 1] or follows_counts) and _is_sum_row(label)
            since_previous = running[above[k]] - running[previous]
            previous = above[k]
            if follows_counts and _miss(numbers[k], since_previous):
                starts = running[: above[k]][-_LONGEST_PAGE:]
                sums = running[above[k]] - np.vstack([starts, -carried])
                best = np.nansum(np.abs(sums - numbers[k]), axis=1).argmin()
                self.judge(block.sheet, np.full(len(at), block.rows[k]), at, numbers[k], sums[best])

    def judge(self, sheet: Sheet, rows: Ints, columns: Ints, stated: Floats, added: Floats) -> None:
        """Refuse or note totals, in the given cells, that are not what the counts add up to."""
        miss = _miss(stated, added)
        if not miss:
            return
        k = int(np.nanargmax(np.where(np.isfinite(stated), np.abs(stated - added), np.nan)))
        problem = f"{sheet.place(rows[k], columns[k])} is {stated[k]:,.0f}, but the counts add up to {added[k]:,.0f}"
        if self.refuses and miss > SLIP_SHARE * stated[np.isfinite(stated)].sum():
            raise InputError(
                f"the total in {problem}. Correct the sheet or its labels, or use the counts as they are "
                'with `totals="ignore"`.'
            )
        self.notes.add("Totals that differ from the counts, which are used", problem)


def _is_total(column: Column) -> bool:
    is_sum = column.says.kind == TOTAL and not column.says.vehicles
    return is_sum or bool(_JUNCTION_TOTAL.search(words(column.name)))


def _is_sum_row(label: str) -> bool:
    return bool(_SUM_ROW.search(label)) and not _PARTIAL_ROW.search(label) and not meaning(label).side


def _ways_to_add(total: Column, columns: list[Column]) -> Iterator[list[Column]]:
    """The sets of columns that ``total`` may be the sum of, the narrowest first."""
    parts = [column for column in columns if not _is_total(column)]
    side, turn = total.says.side, total.says.turn
    own = [c for c in parts if side in ("", c.says.side) and turn in ("", c.says.turn)]
    if not any(column.says.kind not in (NOT_MOTOR, IGNORED) for column in own):
        return  # an approach's only count may be headed "Total"
    last_total = max((c.at for c in columns if _is_total(c) and c.at < total.at), default=-1)
    beside = [column for column in parts if last_total < column.at < total.at]
    street = [column for column in parts if column.says.side in _street(beside or own)]
    for scope in (own, beside, street, parts):
        motor = [column for column in scope if column.says.kind not in (NOT_MOTOR, IGNORED)]
        if motor:
            yield motor
            yield [column for column in motor if column.says.turn != "uturn"] or motor
            yield [column for column in scope if column.says.kind != IGNORED]
            yield scope
    if subtotals := [c for c in columns if _is_total(c) and c.at < total.at and c.says.side]:
        yield subtotals


def _street(columns: list[Column]) -> tuple[str, str]:
    return ("N", "S") if columns[-1].says.side in ("N", "S") else ("E", "W")


def _sum(parts: list[Floats], stated: Floats) -> Floats:
    """NaN where a part is missing that could make up the difference."""
    cells = np.array(parts)
    known = np.isfinite(cells)
    added = np.where(known, cells, 0).sum(axis=0)
    incomplete = ~known[known.any(axis=1)].all(axis=0) | ~known.any(axis=0)
    return np.asarray(np.where(incomplete & (added < stated) & known.any(), np.nan, added))


def _hourly(added: Floats) -> Iterator[Floats]:
    """Sums over the hour that ends, or starts, at each row."""
    for rows in _ROWS_PER_HOUR:
        if rows <= len(added):
            sums = np.convolve(added, np.ones(rows), "valid")
            yield np.r_[np.full(rows - 1, np.nan), sums]
            yield np.r_[sums, np.full(rows - 1, np.nan)]


def _miss(stated: Floats, added: Floats) -> float:
    differences = np.abs(stated - added)
    return float(differences[np.isfinite(differences)].sum())
