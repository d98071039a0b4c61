"""The count table, the one form that counts take inside Dynalane, and its plain CSV form.

A table is a ``DataFrame`` with one row per site, interval and movement:

=============  ==============  ==============================================================
``site``       str
``time``       datetime64      The local start of the interval, without a time zone.
``minutes``    int
``approach``   str             One of ``SIDES``: where the traffic comes from.
``turn``       str             One of ``TABLE_TURNS``.
``count``      Int64           NA is missing, which is never the same as 0.
``class``      str             Optional; one of ``CLASSES``. Rows add up.
``source``     str             Optional; one of ``SOURCES``.
``sample``     int             Optional; numbers the alternative draws of the same counts.
``utc_offset`` int             Optional; minutes. In CSV it is written inside ``time``.
=============  ==============  ==============================================================
"""

import gzip
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.files import atomic
from dynalane.sumo_networks.compass import TURNS

COLUMNS = ("site", "time", "minutes", "approach", "turn", "count")
OPTIONAL_COLUMNS = ("class", "source", "sample")
TABLE_TURNS = (*TURNS, "uturn", "all")
CLASSES = ("car", "heavy")
SOURCES = ("observed", "inferred", "filled")

_ROWS_PER_CHUNK = 500_000
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def escape_cell(text: str) -> str:
    """Put an apostrophe before a name that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_cell(text: str) -> str:
    """Undo ``escape_cell``."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write the table as CSV, all of it or none; gzipped if ``path`` ends in ``.gz``."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        for chunk in csv_chunks(table):
            data = chunk.encode()
            file.write(gzip.compress(data, 3, mtime=0) if path.suffix.lower() == ".gz" else data)


def write_spreadsheet(table: pd.DataFrame, path: Path) -> None:
    """Write any table as CSV, all of it or none, with no text that a spreadsheet would run as a formula."""
    safe = table.map(lambda value: escape_cell(value) if isinstance(value, str) else value)
    with atomic(path) as scratch:
        safe.to_csv(scratch, index=False, float_format="%.6g", lineterminator="\n")


def csv_chunks(table: pd.DataFrame) -> Iterator[str]:
    """The plain CSV form in pieces, so that a large table is never held as text all at once.

    Each distinct value is formatted once, which is several times faster than ``DataFrame.to_csv``.
    """
    names = [*COLUMNS, *(name for name in OPTIONAL_COLUMNS if name in table)]
    yield ",".join(names) + "\n"
    for first in range(0, len(table), _ROWS_PER_CHUNK):
        rows = table.iloc[first : first + _ROWS_PER_CHUNK]
        pieces = []
        for name in names:
            end = "\n" if name == names[-1] else ","
            if name == "time" and "utc_offset" in rows:
                pieces += [_cells(rows[name], _times, ""), _cells(rows["utc_offset"], _offsets, end)]
            else:
                pieces.append(_cells(rows[name], _times if name == "time" else _values, end))
        yield "".join(np.stack(pieces, axis=1).ravel().tolist())


def select_site(table: pd.DataFrame, site: str | None) -> pd.DataFrame:
    """The rows of one site; ``None`` stands for the only site that the table has."""
    sites = list(table["site"].unique())
    if len(sites) == 1 and site in (None, sites[0]):
        return table
    if site not in sites:
        problem = f"hold {len(sites)} sites" if site is None else f"have no site {site!r}"
        raise InputError(f"The counts {problem}. Choose one with `site`: {listing(sites)}.")
    return table[table["site"] == site].reset_index(drop=True)


def listing(names: Iterable[object], limit: int = 12) -> str:
    """The distinct names for a message, cut short if there are many."""
    distinct = list(dict.fromkeys(map(str, names)))
    rest = f" and {len(distinct) - limit} more" if len(distinct) > limit else ""
    return ", ".join(distinct[:limit]) + rest


def distinct_values(column: pd.Series) -> tuple[Any, Any]:
    """``pd.factorize``, which takes half the time on text if it is given the plain array."""
    codes, distinct = pd.factorize(np.asarray(column.array) if column.dtype.kind == "O" else column)
    return codes, distinct


def _cells(column: pd.Series, spell: Callable[[Any], Iterable[str]], end: str) -> Any:
    codes, distinct = distinct_values(column)
    return np.array([*(text + end for text in spell(distinct)), end], dtype=object)[codes]


def _times(times: pd.DatetimeIndex) -> Iterable[str]:
    return (text.replace("T", " ") for text in np.datetime_as_string(times.to_numpy(), "m").tolist())


def _offsets(offsets: Iterable[int]) -> Iterable[str]:
    return (f"{'-' if m < 0 else '+'}{abs(m) // 60:02d}:{abs(m) % 60:02d}" for m in offsets)


def _values(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        text = escape_cell(value) if isinstance(value, str) else str(value)
        yield '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
