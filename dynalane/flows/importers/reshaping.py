"""Bringing a sheet into the form that the rest reads: times down the rows, below headers that mean something.

A column whose header means nothing is known by its cells.
"""

import itertools
import re
from dataclasses import replace

import numpy as np

from dynalane.flows.importers.labels import TOTAL, field, in_context, meaning
from dynalane.flows.importers.notes import Notes
from dynalane.flows.importers.sheets import MAX_COUNTS, Sheet, refuse_over
from dynalane.flows.importers.totals import TotalsCheck
from dynalane.flows.importers.values import CLOCK_IN_TEXT, is_numeric, parse_clock, parse_date, split_stamp
from dynalane.flows.intervals import Ints
from dynalane.flows.period import clock

_HEAD_ROWS = 60
_SAMPLE_ROWS = 200
_SLOTS_PER_DAY = (24, 48, 96, 144, 288)
_NUMBERED = re.compile(r"(\D{0,8})(\d{1,4})")
_TITLE_CELLS = 6


def reshaped(sheet: Sheet, notes: Notes, totals: TotalsCheck) -> Sheet:
    """``sheet`` itself, unless its times run across it or its headers are in unknown words."""
    head = [sheet.cells(row) for row in range(min(len(sheet.codes), _HEAD_ROWS))]
    for row, (cells, below) in enumerate(itertools.pairwise(head)):
        times = _times_across(cells)
        has_counts = any(is_numeric(lower[at]) for lower in head[row + 1 : row + 3] for at in times)
        if has_counts and not _times_across(below):
            return sheet if _has_times_down(head) else _Unrolled(sheet, row, times, notes, totals).sheet()
        if _has_clock(below) and not _has_clock(cells) and not times and sum(map(bool, cells)) > 2:
            return _with_known_header(sheet, row, notes)
    return sheet


def _has_clock(cells: list[str]) -> bool:
    """Whether a row is one of counts, by its time."""
    return any(map(CLOCK_IN_TEXT.search, cells)) and len(_times_across(cells)) < 3


def _times_across(cells: list[str]) -> dict[int, str]:
    """The time that heads each column, if this row is a header of times: ``7:15``, ``0715`` or SCATS's ``V29``."""
    clocks = {at: cell for at, cell in enumerate(cells) if CLOCK_IN_TEXT.search(cell)}
    if len(set(clocks.values())) > 1:
        first, last = min(clocks), max(clocks)
        unbroken = all(at in clocks or meaning(cells[at]).kind == TOTAL for at in range(first, last))
        return clocks if unbroken and not any(map(is_numeric, cells)) else {}
    numbered = {at: match for at, cell in enumerate(cells) if (match := _NUMBERED.fullmatch(cell))}
    if len(numbered) < 3 or len({match[1] for match in numbered.values()}) > 1:
        return {}
    prefix = next(iter(numbered.values()))[1]
    numbers = np.array([int(match[2]) for match in numbered.values()])
    if (np.diff(numbers) == 1).all() and numbers[0] <= 1 and len(numbers) in _SLOTS_PER_DAY:
        starts_s = np.arange(len(numbers)) * 86400.0 / len(numbers)
    elif (np.diff(numbers) == 1).all() and prefix in ("V", "v") and len(cells[min(numbered)]) == 3:
        starts_s = numbers * 900.0
    elif not prefix and all(len(cells[at]) == 4 for at in numbered) and any(map(field, cells)):
        starts_s = np.array([parse_clock(cells[at], ranges=False, hours=False).start_s for at in numbered])
    else:
        return {}
    is_regular = np.ptp(np.diff(starts_s)) == 0 and starts_s[1] > starts_s[0]
    return {at: clock(int(s)) for at, s in zip(numbered, starts_s, strict=True)} if is_regular else {}


def _has_times_down(rows: list[list[str]]) -> bool:
    def clocks(cells: tuple[str, ...]) -> set[str]:
        return {split_stamp(cell, serial=False)[1] for cell in cells if CLOCK_IN_TEXT.search(cell)}

    return any(len(clocks(column)) > 2 for column in zip(*rows, strict=True))


def _kind_of_cells(sheet: Sheet, rows: Ints, column: int) -> str:
    """The header that suits a column's cells, or an empty string."""
    texts = list({sheet.texts[code] for code in sheet.codes[rows[:_SAMPLE_ROWS], column].tolist()} - {""})
    labels = [says for says in map(meaning, in_context(texts)) if says.kind != TOTAL]
    if not labels:
        return ""
    if all(says.turn for says in labels):
        return "movement"
    if all(says.side for says in labels):
        return "approach"
    if all(says.kind for says in labels):
        return "class"
    if 2 * sum(map(is_numeric, texts)) >= len(texts):
        return "count"
    if all(map(CLOCK_IN_TEXT.search, texts)):
        return "time"
    return "date" if all(parse_date(text, True) or parse_date(text, False) for text in texts) else ""


def _with_known_header(sheet: Sheet, row: int, notes: Notes) -> Sheet:
    """Name the unknown columns of a list that has a column of movements, each by what its cells hold."""
    cells = sheet.cells(row)
    unknown = [at for at, cell in enumerate(cells) if cell and not field(cell) and meaning(cell).rest]
    if not unknown or any(map(is_numeric, cells)) or any(meaning(cell).side for cell in cells):
        return sheet
    rows = np.arange(row + 1, min(len(sheet.codes), row + 1 + _SAMPLE_ROWS))
    kinds = {at: _kind_of_cells(sheet, rows, at) for at in unknown}
    known = {"movement" if name == "turn" else name for name in map(field, cells)}
    if "movement" not in {*kinds.values(), *known}:
        return sheet
    clocks = [at for at, kind in kinds.items() if kind == "time"]
    if len(clocks) == 2:
        kinds[clocks[1]] = "end"
    if any(meaning(cell).kind for cell in cells):
        known.add("count")
    codes = sheet.codes.copy()
    texts = list(sheet.texts)
    for at, kind in kinds.items():
        if kind and kind not in known and list(kinds.values()).count(kind) == 1:
            notes.add("Columns known by their cells", f"{cells[at]} as {kind}")
            codes[row, at] = len(texts)
            texts.append(kind)
    return replace(sheet, texts=texts, codes=codes)


class _Unrolled:
    """Turns each row of counts across the times into a row for each time."""

    def __init__(
        self, sheet: Sheet, header: int, times: dict[int, str], notes: Notes, totals: TotalsCheck
    ) -> None:
        self._source = sheet
        self._header = header
        self._upper = (
            header - 1 if header and _times_across(sheet.cells(header - 1)) else None
        )  # a second header
        self._times = times
        self._notes = notes
        self._totals = totals
        self._texts = list(sheet.texts)
        self._at = list(times)
        is_number = np.fromiter(map(is_numeric, sheet.texts), bool)
        counts = sheet.codes[:, self._at]
        self._is_header = (counts == counts[header]).all(axis=1)
        self._is_data = is_number[counts].any(axis=1) & ~self._is_header
        self._is_data[:header] = False

    def sheet(self) -> Sheet:
        source = self._source
        data = np.flatnonzero(self._is_data)
        refuse_over(len(data) * len(self._at), MAX_COUNTS, "counts")
        names = self._described_columns(data)
        repeats = np.where(self._is_data, len(self._at), 1)
        if self._upper is not None:
            repeats[self._upper] = 0
        origin = np.repeat(np.arange(len(repeats)), repeats)
        is_data = self._is_data[origin]
        codes = np.zeros((len(origin), max(len(names) + 2, _TITLE_CELLS)), np.int32)
        for k, at in enumerate(names):
            codes[is_data, k] = source.codes[origin[is_data], at]
        codes[is_data, len(names)] = np.tile(self._coded(list(self._times.values())), len(data))
        codes[is_data, len(names) + 1] = source.codes[data[:, None], self._at].ravel()

        marks_ends = "end" in map(field, source.cells(self._header))
        header = self._coded([*names.values(), "end" if marks_ends else "time", "count"])
        for row in np.flatnonzero(~is_data).tolist():
            own = source.codes[origin[row]]
            cells = header if self._is_header[origin[row]] else own[own > 0][: codes.shape[1]]
            codes[row, : len(cells)] = cells
        across = np.zeros(len(origin), np.int32)
        across[is_data] = np.tile(self._at, len(data))
        return Sheet(source.name, self._texts, codes, source.row_numbers[origin], across)

    def _described_columns(self, data: Ints) -> dict[int, str]:
        """The header of each column that describes the rows. Totals are checked, and the rest is noted."""
        source = self._source
        cells = source.cells(self._header)
        above = cells if self._upper is None else source.cells(self._upper)
        names: dict[int, str] = {}
        for at in range(len(cells)):
            if at in self._times or not source.codes[data, at].any():
                continue
            name = cells[at] or above[at]
            kind = _kind_of_cells(source, data, at)
            if field(name) not in ("", "time", "end", "count"):
                names[at] = name
            elif kind not in ("", "count"):
                names[at] = "date" if kind == "time" else kind
            elif meaning(name).kind == TOTAL:
                self._check_total(data, at)
            else:
                self._notes.add("Left out, other columns", name or f"column {at + 1} (no header)")
        return names

    def _check_total(self, data: Ints, at: int) -> None:
        """A total stands for all times, or for those just before it."""
        stated = self._source.numbers(data, [at])[:, 0]
        counts = np.nan_to_num(self._source.numbers(data, self._at), posinf=0)
        before = counts[:, np.array(self._at) < at]
        sums = np.c_[counts.sum(axis=1), before[:, ::-1].cumsum(axis=1)]
        best = np.nansum(np.abs(sums - stated[:, None]), axis=0).argmin()
        self._totals.judge(self._source, data, np.full(len(data), at), stated, sums[:, best])

    def _coded(self, texts: list[str]) -> Ints:
        self._texts += texts
        return np.arange(len(self._texts) - len(texts), len(self._texts))
