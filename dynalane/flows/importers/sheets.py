"""A CSV file or a workbook as grids of text cells, with no meaning attached yet."""

import csv
import gzip
import io
import itertools
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook

from dynalane.errors import InputError
from dynalane.flows.importers.read_options import ReadOptions
from dynalane.flows.importers.values import whole_number
from dynalane.flows.intervals import Ints
from dynalane.flows.table import listing
from dynalane.text import encoding_of

MAX_TEXT_MB = 600
MAX_WORKBOOK_MB = 250
MAX_COUNTS = 15_000_000
MAX_COLUMNS = 1000

_MAX_CELLS = 100_000_000
_CELLS_PER_CHUNK = 500_000
_HEAD_CHARS = 200_000
_SEPARATORS = ",;\t|"
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_GZIP_MAGIC = b"\x1f\x8b"
_DAMAGED = (
    gzip.BadGzipFile,
    EOFError,
    zlib.error,
    zipfile.BadZipFile,
    CalamineError,
    csv.Error,
    UnicodeError,
)
_FIRST_DATE = date(1905, 1, 1)  # a time from 24:00 on is stored as one of the calendar's first days

Codes = NDArray[np.int32]


@dataclass(frozen=True)
class Sheet:
    """A grid that stores each distinct cell once, so that each is interpreted once.

    Attributes:
        name: Empty for a CSV file.
        texts: The distinct cells, trimmed; the first is the empty one.
        codes: ``[rows, columns]`` indices into ``texts``. Empty rows are left out.
        row_numbers: ``[rows]`` as a spreadsheet shows them.
        across: ``[rows]`` the column that each row came from, if the sheet's times ran across it.
        renamed: The user's labels that applied to it.
    """

    name: str
    texts: list[str]
    codes: Codes
    row_numbers: Codes
    across: Codes | None = None
    renamed: frozenset[str] = frozenset()

    def cells(self, row: int) -> list[str]:
        """The text of one row."""
        return [self.texts[code] for code in self.codes[row].tolist()]

    def numbers(self, rows: Ints, columns: list[int]) -> NDArray[Any]:
        """``[rows, columns]`` in ``float32``, each cell as ``whole_number`` reads it."""
        codes = self.codes[rows[:, None], np.array(columns, int)]
        numbers = np.zeros(len(self.texts), np.float32)
        present = pd.unique(codes.ravel())
        numbers[present] = [whole_number(self.texts[code]) for code in present]
        return np.asarray(numbers[codes])

    def total(self, rows: Ints, column: int) -> float:
        """The sum of the counts in some rows of a column."""
        counts = self.numbers(rows, [column])
        return float(counts[np.isfinite(counts)].sum(dtype=float))

    def head(self, rows: int) -> "Sheet":
        """The first rows, as a sheet of their own."""
        used, codes = np.unique(np.r_[0, self.codes[:rows].ravel()], return_inverse=True)
        grid = codes[1:].reshape(self.codes[:rows].shape).astype(np.int32)
        return Sheet(self.name, [self.texts[code] for code in used], grid, self.row_numbers[:rows])

    def place(self, row: int, column: int | None = None) -> str:
        """Where a row or cell is, for a message."""
        sheet = f"sheet {self.name!r}, " if self.name else ""
        if column is not None and self.across is not None:
            column = int(self.across[row])
        return f"{sheet}row {self.row_numbers[row]}" + ("" if column is None else f", column {column + 1}")


def load_sheets(path: Path, options: ReadOptions) -> list[Sheet]:
    """Read the chosen sheets of a file, with the user's labels and column names applied."""
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if magic in _WORKBOOK_MAGIC:
            return list(_workbook(path, options))
        return [_text(path, magic.startswith(_GZIP_MAGIC), options)]
    except _DAMAGED as error:
        raise InputError(f"the file is damaged, or is no CSV file or workbook ({error}).") from None
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None


def refuse_over(amount: float, limit: int, unit: str) -> None:
    """Stop at a stated size limit."""
    if amount > limit:
        raise InputError(f"it is over the limit of {limit:,} {unit}. Split it by site or by year.")


class _Vocabulary:
    """Numbers the distinct cells of a sheet."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._renames = {folded(old): new for old, new in options.labels}
        if len(self._renames) < len({(folded(old), new) for old, new in options.labels}):
            raise InputError("`labels` gives one label two meanings.")
        self._renamed: set[str] = set()
        self._codes: dict[str, int] = defaultdict(itertools.count(1).__next__, {"": 0})

    def encode(self, cells: Iterable[str]) -> Codes:
        # ="0015" is how a CSV file keeps its leading zeros in a spreadsheet.
        texts = [cell.strip(' \t\r\n\xa0\ufeff\u200b"').removeprefix('="') for cell in cells]
        renamed = map(self._rename, texts) if self._renames else texts
        return np.fromiter(map(self._codes.__getitem__, renamed), np.int32)

    def sheet(self, name: str, codes: Codes) -> Sheet:
        rows = np.flatnonzero(codes.any(axis=1)).astype(np.int32)
        codes = codes if len(rows) == len(codes) else codes[rows]
        if names := self._options.columns:
            width = np.flatnonzero(codes.any(axis=0)).max(initial=-1) + 1
            if len(names) != width:
                raise InputError(f"`columns` gives {len(names)} names, but the file has {width} columns.")
            codes = np.vstack([self.encode(names), codes[:, :width]])
            rows = np.insert(rows, 0, -1)
        name = self._rename(name)
        return Sheet(name, list(self._codes), codes, rows + 1, renamed=frozenset(self._renamed))

    def _rename(self, text: str) -> str:
        if (key := folded(text)) not in self._renames:
            return text
        self._renamed.add(key)
        return self._renames[key]


def folded(text: str) -> str:
    """A label as the user's ``labels`` and ``sheets`` are compared with it."""
    return " ".join(text.casefold().split())


def _text(path: Path, zipped: bool, options: ReadOptions) -> Sheet:
    if options.sheets:
        raise InputError("`sheets` is for workbooks, and this is a text file.")
    refuse_over(path.stat().st_size / 1e6, MAX_TEXT_MB, "MB of text")
    with gzip.open(path) if zipped else path.open("rb") as raw:
        raw.seek(MAX_TEXT_MB * 10**6)  # a gzip header cannot be trusted for the unpacked size
        refuse_over(MAX_TEXT_MB + len(raw.read(1)), MAX_TEXT_MB, "MB of text")
        raw.seek(0)
        encoding = encoding_of(raw.read(), "it")
        raw.seek(0)
        file = io.TextIOWrapper(raw, encoding)
        separator, width = _shape(file.read(_HEAD_CHARS))
        file.seek(0)
        vocabulary = _Vocabulary(options)
        return vocabulary.sheet("", _parse(file, separator, width, vocabulary))


def _shape(head: str) -> tuple[str, int]:
    """The separator that gives the most clean cells, and the widest row. Titles mislead ``csv.Sniffer``."""
    if not head.strip():
        raise InputError("the file is empty.")
    if "\0" in head:
        raise InputError("the file is neither text nor a workbook. Save it as CSV UTF-8 or as xlsx.")
    lines = head.split("\n")
    splits = {mark: list(csv.reader(lines, delimiter=mark)) for mark in _SEPARATORS if mark in head}
    if not splits:
        raise InputError("it has no columns. Separate them by commas, semicolons, tabs or bars.")
    unsplit = re.compile(r"\S.*[;\t|]")
    best = max(
        splits, key=lambda m: sum(not unsplit.match(cell) for row in splits[m][:500] for cell in row[1:])
    )
    width = max(map(len, splits[best])) + 1
    refuse_over(width - 1, MAX_COLUMNS, "columns")
    return best, width


def _parse(file: IO[str], separator: str, width: int, vocabulary: _Vocabulary) -> Codes:
    grids: list[Codes] = []
    try:
        for chunk in pd.read_csv(
            file,
            sep=separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=_CELLS_PER_CHUNK // width,
            low_memory=False,
        ):
            columns = (pd.factorize(chunk[name].to_numpy()) for name in chunk)
            grids.append(np.stack([vocabulary.encode(cells)[codes] for codes, cells in columns], axis=1))
            refuse_over(sum(grid.size for grid in grids), _MAX_CELLS, "cells")
    except pd.errors.ParserError as error:
        raise InputError(f"it is not valid CSV: {str(error).rpartition('error: ')[2].strip()}.") from None
    return np.concatenate(grids)


def _workbook(path: Path, options: ReadOptions) -> Iterator[Sheet]:
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = max(size, sum(member.file_size for member in archive.infolist()))
    refuse_over(size / 1e6, MAX_WORKBOOK_MB, "MB for an unpacked workbook")
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        names = {folded(name): name for name in book.sheet_names}
        if unknown := [name for name in options.sheets if folded(name) not in names]:
            raise InputError(f"there is no sheet {unknown[0]!r}. Its sheets: {listing(book.sheet_names)}.")
        for key in dict.fromkeys(map(folded, options.sheets or names)):
            rows = book.get_sheet_by_name(names[key], load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            if rows:
                refuse_over(len(rows[0]), MAX_COLUMNS, "columns")
                codes, cells = pd.factorize(np.array(rows, object).ravel())
                vocabulary = _Vocabulary(options)
                grid = vocabulary.encode(map(_spelled, cells))[codes].reshape(len(rows), -1)
                yield vocabulary.sheet(names[key], grid)


def _spelled(value: object) -> str:
    """A workbook's cell as a CSV file would hold it."""
    if isinstance(value, datetime):
        return str(value.time() if value.date() < _FIRST_DATE else value)
    if isinstance(value, date) and value < _FIRST_DATE:
        return "24:00"
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}"
    if isinstance(value, time | date):
        return value.isoformat()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
