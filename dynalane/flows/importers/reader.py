"""The steps of an import: cells, tables, titles, records, the count table, and the summary."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.flows.importers.blocks import Block, BlockFinder
from dynalane.flows.importers.captions import Caption, read_captions
from dynalane.flows.importers.labels import IGNORED, NOT_MOTOR, field, meaning, words
from dynalane.flows.importers.merge import Merger
from dynalane.flows.importers.notes import Notes, relabel
from dynalane.flows.importers.read_options import ReadOptions
from dynalane.flows.importers.records import Records
from dynalane.flows.importers.reshaping import reshaped
from dynalane.flows.importers.sheets import Sheet, folded, load_sheets
from dynalane.flows.importers.stamps import Stamps, time_column
from dynalane.flows.importers.totals import TotalsCheck
from dynalane.flows.importers.values import day_comes_first, parse_date
from dynalane.flows.intervals import midnight_s
from dynalane.flows.table import listing

UNDATED_DAY = date(2000, 1, 4)
"""Where an undated count is put: an ordinary Tuesday, plainly not the real one."""

_HEADER_WITHIN_ROWS = 20_000
_SUMMARY_SHEET = re.compile(r"\b(?:summary|hrs?|hourly|peaks?|charts?|graphs?|diagrams?|notes)\b")

_log = logging.getLogger(__name__)

_Tables = list[tuple[Block, Stamps]]


def read_files(paths: list[Path], options: ReadOptions) -> list[pd.DataFrame]:
    """Read each file into a count table, and log its summary. An option that none has a use for is refused."""
    tables = [read_file(path, options) for path in paths]
    for name, reason in tables[0].attrs["unused"].items():
        if all(name in table.attrs["unused"] for table in tables):
            raise InputError(f"{paths[0]}: `{name}` does not apply: {reason}.")
    for path, table in zip(paths, tables, strict=True):
        _log.info("%s", "\n  ".join([f"{path}: {_overview(table)}", *table.attrs["notes"]]))
    return tables


def read_file(path: Path, options: ReadOptions) -> pd.DataFrame:
    """One file's count table. ``attrs["unused"]`` has the options that it had no use for, with the reasons."""
    notes = Notes()
    try:
        merger = Merger(_records(load_sheets(path, options), options, notes))
        table = merger.table()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    table.attrs = {"notes": list(notes.lines()), "unnamed_site": merger.names_no_site, "unused": notes.unused}
    return table


def _records(sheets: list[Sheet], options: ReadOptions, notes: Notes) -> Records:
    for old, new in options.labels:
        if not any(folded(old) in sheet.renamed for sheet in sheets):
            notes.unused[f"labels={ {old: new}!r}"] = f"no whole cell or sheet name is {old!r}"
    records = Records(options, notes, TotalsCheck(notes, refuses=options.totals != "ignore"))
    found = []
    for sheet in sheets:
        with _unless_left_out(sheet, sheets, records):
            found.append((sheet, *_survey(reshaped(sheet, notes, records.totals), notes)))
    if not any(tables for _, tables, _ in found):
        raise InputError(_why_no_table(sheets))
    captions = [caption for _, _, titles in found for caption in titles.values()]
    of_vehicles = [titles.values() for _, _, titles in found if titles[-1].kind not in (NOT_MOTOR, IGNORED)]
    days = _TitledDays([caption for titles in of_vehicles for caption in titles] or captions, options, notes)
    for sheet, tables, titles in found:
        titles = _name_sites(titles, captions)
        with _unless_left_out(sheet, sheets, records):
            for block, stamps in tables:
                records.add(block, stamps, titles, days.midnight_s)
    if not records.frames:
        raise InputError(" ".join(["it has no counts of motor vehicles by approach.", *notes.lines()]))
    return records


@contextmanager
def _unless_left_out(sheet: Sheet, sheets: list[Sheet], records: Records) -> Iterator[None]:
    """Let a fault of ``sheet`` stop the reading, unless its name says that it is a summary or holds no vehicles."""
    before = len(records.frames), dict(records.streams)
    try:
        yield
    except InputError as error:
        if len(sheets) == 1:
            raise
        if not _is_extra(sheet) or all(map(_is_extra, sheets)):
            raise InputError(
                f"{error} To leave the sheet out, give {relabel(sheet.name, 'ignore')}."
            ) from None
        del records.frames[before[0] :], records.blocks[before[0] :]
        records.streams = before[1]
        records.notes.add("Left out, other sheets that cannot be read", sheet.name)


def _is_extra(sheet: Sheet) -> bool:
    return meaning(sheet.name).kind in (NOT_MOTOR, IGNORED) or bool(_SUMMARY_SHEET.search(words(sheet.name)))


def _survey(sheet: Sheet, notes: Notes) -> tuple[_Tables, dict[int, Caption]]:
    """A sheet's tables that have times, and its captions."""
    if len(sheet.codes) > _HEADER_WITHIN_ROWS:  # a large file of some other kind is refused quickly
        head = sheet.head(_HEADER_WITHIN_ROWS)
        sheet = sheet if any(map(time_column, BlockFinder(head).blocks())) else head
    finder = BlockFinder(sheet)
    tables = []
    is_title = finder.few_numbers.copy()
    for block in finder.blocks():
        is_title[block.header] = False
        if stamps := time_column(block):
            tables.append((block, stamps))
            is_title[block.rows[stamps.timed(block.rows)]] = False
        else:
            notes.add("Left out, tables without times", sheet.place(block.header))
    if sheet.name and not tables:
        notes.add("Left out, sheets without a table of counts", sheet.name)
    return tables, read_captions(sheet, np.flatnonzero(is_title).tolist())


def _name_sites(titles: dict[int, Caption], captions: list[Caption]) -> dict[int, Caption]:
    """Know the sites by their codes, unless their names tell more of them apart."""
    codes, names = ({getattr(caption, key) for caption in captions} - {""} for key in ("code", "name"))
    unused = {"name": ""} if len(codes) >= len(names) else {"code": ""}
    return {row: caption._replace(**unused) for row, caption in titles.items()}


class _TitledDays:
    """Dates the tables that have no column of dates."""

    def __init__(self, captions: list[Caption], options: ReadOptions, notes: Notes) -> None:
        self._spellings = list(dict.fromkeys(caption.day for caption in captions if caption.day))
        self._options = options
        self._notes = notes
        order = options.date_order
        self._day_first = order == "day-first" if order else day_comes_first(self._spellings)

    def midnight_s(self, caption: Caption) -> int:
        days = {text: parse_date(text, bool(self._day_first)) for text in self._spellings}
        several = len(set(days.values())) > 1
        if self._options.day and not (several and caption.day):
            return midnight_s(self._options.day)
        if not days:
            self._notes.add(
                f"The file has no date, so it is put on {UNDATED_DAY}; give one with `reading.day`"
            )
            return midnight_s(UNDATED_DAY)
        if several and not caption.day:
            raise InputError(
                f"a table has no date, and the file names {listing(days)}. Give it with `reading.day`."
            )
        text = caption.day or self._spellings[0]
        day = days[text]
        if day is None:
            raise InputError(f"{text} is no date in the order of `date_order` or of the file's other dates.")
        if self._day_first is None:
            self._notes.add("Ambiguous dates, read month first (see `date_order`)", f"{text} as {day}")
        return midnight_s(day)


def _why_no_table(sheets: list[Sheet]) -> str:
    for sheet in (sheet.head(_HEADER_WITHIN_ROWS) for sheet in sheets):
        if "RECORDNAME" in sheet.texts:
            return (
                "this is Synchro's combined UTDF file, whose volumes have no times. "
                "Use the UTDF volume file, with the columns DATE, TIME and INTID."
            )
        finder = BlockFinder(sheet)
        for block in finder.blocks():
            return (
                f"{sheet.place(block.header)}: no column below this header holds times such as 07:15 "
                "or 2024-05-14 07:15."
            )
        if len(sheet.codes) and not finder.few_numbers[0]:
            return (
                f"{sheet.place(0)}: the file has no header, so its columns cannot be known. Add a header, "
                'or name all its columns in order, as in `columns=["time", "EBL", "EBT", "EBR"]`.'
            )
    unknown = [
        cell
        for sheet in sheets[:1]
        if len(sheet.codes)
        for cell in sheet.cells(0)
        if cell and not field(cell)
    ]
    return (
        "no header with counts below it was found. A header names a time and the movements (time, NBL, "
        "NBT, ...), or has the columns time, approach, turn and count. Name the columns of a file without "
        f"a header with `columns`, and translate other headers, as in {relabel((unknown or ['OLD'])[-1], 'count')}."
    )


def _overview(table: pd.DataFrame) -> str:
    sites = table["site"].unique()
    missing = table["count"].isna().sum()
    samples = table["sample"].nunique() if "sample" in table else 1
    return (
        f"{table['count'].sum():,} vehicles{f' over {samples} samples' if samples > 1 else ''} "
        f"at {'site' if len(sites) == 1 else 'sites'} {listing(sites)}, "
        f"in intervals of {listing(sorted(table['minutes'].unique()))} min "
        f"from {table['time'].min():%Y-%m-%d %H:%M} to {table['time'].max():%Y-%m-%d %H:%M}"
        + (f"; {missing:,} counts are empty." if missing else ".")
    )
