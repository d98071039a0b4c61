"""Finding the tables on a sheet by what their headers mean."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dynalane.flows.importers.labels import (
    BARE,
    IGNORED,
    NOT_MOTOR,
    TOTAL,
    Meaning,
    field,
    in_context,
    meaning,
    without_keys,
)
from dynalane.flows.importers.sheets import Sheet
from dynalane.flows.importers.values import CLOCK_IN_TEXT, is_numeric
from dynalane.flows.intervals import Flags, Ints

_HEADER_ROWS = 4
_SURELY_A_HEADER = 6  # more labels than a row of a long table can have
_NUMBER, _TIME, _LABEL = 1, 2, 3
TWO_SIDES = "two sides"
_WORDS = re.compile(r"\D+\d{0,3}\D*|\d{1,3}\D+")  # spares a column of identifiers the search for a meaning


class Column(NamedTuple):
    """A column that may hold counts.

    Attributes:
        at: Its place on the sheet.
        name: Its header, for messages.
        says: What the header rows say together.
        headed_direction: Whether its approach stands in a row headed "Direction".
        cell: Its lowest header cell that is not empty, which the user can relabel.
        side_cell: The header cell that names its approach, or stands where that should.
    """

    at: int
    name: str
    says: Meaning
    headed_direction: bool = False
    cell: str = ""
    side_cell: str = ""


@dataclass(frozen=True)
class Block:
    """A header and the rows below it, up to the next header.

    Attributes:
        sheet: The sheet that it is on.
        header: The lowest header row.
        rows: The rows that hold a number or a time.
        fields: The column of each property of a row, by the names of ``labels.field``.
        columns: All other columns.
    """

    sheet: Sheet
    header: int
    rows: Ints
    fields: dict[str, int]
    columns: list[Column]

    @property
    def is_long(self) -> bool:
        """Whether the rows, and not only the header, say which movement is counted."""
        return bool(self.fields.keys() & {"approach", "direction", "turn"})


class BlockFinder:
    """The blocks of a sheet, and which of its rows hold numbers."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        kinds = np.fromiter(map(_kind, sheet.texts), np.int8)[sheet.codes]
        numbers, times, labels = ((kinds == k).sum(axis=1, dtype=np.int16) for k in (_NUMBER, _TIME, _LABEL))
        self.has_numbers: Flags = numbers > 0
        self._has_values: Flags = (numbers + times > 0) & (labels < _SURELY_A_HEADER)
        self._candidates = np.flatnonzero(~self._has_values & (labels >= 1)).tolist()
        self.few_numbers: Flags = numbers <= 2

    def blocks(self) -> Iterator[Block]:
        """Each header that has rows of values below it."""
        headers = [row for row in self._candidates if _is_header(self._labels(row))]
        for header, end in itertools.pairwise([*headers, len(self.sheet.codes)]):
            header += self._continues(header, end)
            rows = header + 1 + np.flatnonzero(self._has_values[header + 1 : end])
            if self.has_numbers[rows].any():
                stack = self._stack(header)
                fields = _fields(stack)
                yield Block(self.sheet, header, rows, fields, _columns(stack, fields))

    def _continues(self, header: int, end: int) -> bool:
        """Whether the next row is part of the header: it names columns of numbers that have no other name."""
        if header + 2 >= end or self._has_values[header + 1]:
            return False
        upper, lower, values = (self.sheet.cells(header + k) for k in range(3))
        return any(
            b and not a and is_numeric(c) for a, b, c in zip(upper[1:], lower[1:], values[1:], strict=True)
        )

    def _stack(self, header: int) -> list[list[str]]:
        """The header rows, lowest first."""
        above = range(header - 1, max(header - _HEADER_ROWS, -1), -1)
        rows = itertools.takewhile(lambda row: not self._has_values[row], above)
        return [self._labels(row) for row in (header, *rows)]

    def _labels(self, row: int) -> list[str]:
        return in_context(self.sheet.cells(row))


def _kind(text: str) -> int:
    if ":" in text and CLOCK_IN_TEXT.search(text):
        return _TIME
    if is_numeric(text):
        return _NUMBER
    return _LABEL if _WORDS.fullmatch(text) and (field(text) or _is_label(meaning(text))) else 0


def _is_label(says: Meaning) -> bool:
    return bool(says.side or says.turn or says.kind)


def _is_header(cells: list[str]) -> bool:
    names = {field(cell) for cell in cells} - {""}
    labels = [says for says in map(meaning, cells) if _is_label(says)]
    if "count" in names and len(names) > 1:
        return True
    if len(labels) >= 2:
        return len(set(labels)) > 1 or bool(labels[0].side or labels[0].turn or names)
    return bool(labels and names & {"time", "date", "end"})


def _fields(stack: list[list[str]]) -> dict[str, int]:
    """The first column of each property. A header cell may be merged upwards, or split over two rows."""
    fields: dict[str, int] = {}
    for at, cells in enumerate(zip(*stack, strict=True)):
        name = field(cells[0])
        if not cells[0]:
            name = next((name for name in map(field, cells) if name in ("time", "end", "date")), "")
        elif name == "time" and len(cells) > 1 and cells[1].lower() in ("end", "ending"):
            name = "end"
        if name != "count":
            fields.setdefault(name, at)
    fields.pop("", None)
    return fields


def _columns(stack: list[list[str]], fields: dict[str, int]) -> list[Column]:
    lowest = stack[0]
    rows = [_read_row(cells) for cells in stack]
    spans = [_spans(cells, row, rows[0]) for cells, row in zip(stack[1:], rows[1:], strict=True)]
    columns = []
    for at, own in enumerate(lowest):
        if at in fields.values() or field(own) not in ("", "count"):
            continue
        is_spacer = not own and not any(row[at].turn or row[at].kind for row in rows)
        owners = [at] if is_spacer else [at, *(span[at] for span in spans)]
        found = [(cells[o], row[o], cells) for cells, row, o in zip(stack, rows, owners, strict=False)]
        upper = [text for text, says, _ in found[1:] if text and not field(text) and not says.kind]
        found = [found[0], *(entry for entry in found[1:] if _is_label(entry[1]))]
        name = " ".join(text for text, _, _ in reversed(found) if text)
        says = _together([says for _, says, _ in found])
        headed = any(s.side == says.side and "direction" in map(field, cells) for _, s, cells in found[1:])
        if field(own) == "count":
            says = says._replace(rest="")
        cell = next((text for text, _, _ in found if text), "")
        sided = [text for text, label, _ in found if label.side]
        side_cell = next(iter(sided or upper), "")
        columns.append(Column(at, name, says, headed and says.sureness == BARE, cell, side_cell))
    return columns


def _read_row(cells: list[str]) -> list[Meaning]:
    is_turn = any(says.turn and not says.side for says in map(meaning, cells))
    row = [meaning(cell, is_turn=is_turn) for cell in cells]
    # A lone class or total above the header is a title, which ``captions`` reads.
    return row if len(without_keys(cells)) > 1 else [says if says.side else Meaning() for says in row]


def _spans(cells: list[str], row: list[Meaning], lowest: list[Meaning]) -> list[int]:
    """For each column, the cell of an upper header row that stands over it."""
    owners = list(itertools.accumulate((at if cell else 0 for at, cell in enumerate(cells)), max))
    groups: list[list[int]] = []
    for at, says in enumerate(lowest):
        if says.turn and not says.side:
            if not groups or any(lowest[other] == says for other in groups[-1]):
                groups.append([])
            groups[-1].append(at)
    # A label may be centred over its turns, not merged across them.
    labelled = [at for at, says in enumerate(row) if says.side]
    if len(groups) == len(labelled) > 0 and not row[owners[groups[0][0]]].side:
        ends = [group[0] for group in groups[1:]] + [len(cells)]
        if all(group[0] <= at < end for group, at, end in zip(groups, labelled, ends, strict=True)):
            for group, at, end in zip(groups, labelled, ends, strict=True):
                owners[group[0] : end] = [at] * (end - group[0])
    return owners


def _together(stack: list[Meaning]) -> Meaning:
    """What a column's header cells say together; the lowest comes first."""
    sureness = max(says.sureness for says in stack)
    sides = {says.side for says in stack if says.sureness == sureness}
    side = sides.pop() if len(sides) == 1 else TWO_SIDES
    turn = next((says for says in stack if says.turn), Meaning())
    order = (IGNORED, NOT_MOTOR, "heavy", "car", TOTAL, "")
    kind = min(stack, key=lambda says: order.index(says.kind))
    return Meaning(side, sureness, turn.turn, turn.part, kind.kind, kind.vehicles, stack[0].rest)
