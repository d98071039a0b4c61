"""Reading weather and holiday files."""

import logging
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import h5py
import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.flows.importers import ReadOptions
from dynalane.flows.importers.labels import words
from dynalane.flows.importers.sheets import Sheet, load_sheets, refuse_over
from dynalane.flows.importers.values import (
    DATE_IN_TEXT,
    day_comes_first,
    parse_clock,
    parse_date,
    split_stamp,
    whole_number,
)
from dynalane.stdiff_bridge.grids.grid_files import datasets, slot_times
from dynalane.stdiff_bridge.model.external import MEASURES, Calendar
from dynalane.stdiff_bridge.model.maps import Array
from dynalane.text import decode

log = logging.getLogger(__name__)

_HEADERS = {  # the first pattern that a header matches names it; of several such headers, the best is used
    "date": (r"date|date ?time|timestamp|datum", r".*\bdate\b.*", r"day|time"),
    "clock": (r"time|hour",),
    "temperature": (r"tavg|(av\w*|mean) temp.*|temp\w* (av\w*|mean).*|temp\w*( \w)?", r"tmax|.*\btemp.*"),
    "wind": (r"awnd|wspd|.*\bwind ?speed.*", r"(?!.*\bdir).*\bwind\b.*"),
    "precipitation": (r"prcp|.*\bprecip.*", r".*\brain.*"),
    "snow": (r"snow|snow ?fall.*", r"snow.*"),
    "kind": (r"weather|conditions?|weather (type|kind|code|conditions?|main)",),
    "holiday": (r"(is |public |bank )?holiday|feiertag|(jour )?férié|festivo|(是否)?节假日",),
}
_DECIMAL = re.compile(
    r"'?([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?) ?(?:°? ?[cf]|°|mm|cm|in|mph|km/h|m/s)?"
)
# What a cell of a holiday column may say, once `words` has taken away case and punctuation.
_WORKDAY = re.compile(r"not?n? (a )?holiday|(work|working|week|business|normal|regular) ?day|werktag|工作日")
_NO = re.compile(
    rf"0( 0+)?|no?|f(alse|alsch|aux)?|nein|non|否|normal|regular|weekend|周末|{_WORKDAY.pattern}"
)
_YES = re.compile(
    r"1( 0+)?|y(es)?|t(rue)?|wahr|vrai|x|ja|oui|s[ií]|是|((public|bank|national|federal) )?holiday|feiertag|节假日"
)
_NOTHING = ("", "-", "none", "na", "n/a", "nan", "null")
_HOLIDAY_NAME = re.compile(
    r"christmas( day)?|new year( ?s)?( day)?|good friday|easter( monday| sunday)?|thanksgiving( day)?"
    r"|(boxing|columbus|independence|labou?r|martin luther king( jr)?|may|memorial|presidents|veterans) day"
    r"|juneteenth|washington ?s birthday"
)
_MOST_HOLIDAY_KB = 1000
T = TypeVar("T")


def read_calendar(weather: Path | None, holidays: Path | None, date_order: str | None = None) -> Calendar:
    """Read either file, both or neither.

    Args:
        weather: A table with a date and any of temperature, wind, precipitation, snow, weather and holiday,
            daily or finer; or TaxiBJ's ``BJ_Meteorology.h5``.
        holidays: Text with one date a line.
        date_order: ``day-first`` or ``month-first``, for dates that could be either.
    """
    days = _naming(holidays, _read_holidays, date_order) if holidays else np.array([], "datetime64[D]")
    if weather is None:
        return Calendar(days)
    table = _naming(weather, _read_meteorology if h5py.is_hdf5(weather) else _read_weather, date_order)
    log.info("%s: %d readings of %s.", weather, len(table), ", ".join(table.columns))
    if "holiday" in table:
        days = np.union1d(days, table.index[table.pop("holiday")].to_numpy().astype("datetime64[D]"))
    return Calendar(days, table[~table.index.duplicated()].sort_index())


def _naming(path: Path, read: Callable[[Path, str | None], T], date_order: str | None) -> T:
    try:
        return read(path, date_order)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_holidays(path: Path, date_order: str | None) -> Array:
    refuse_over(path.stat().st_size / 1000, _MOST_HOLIDAY_KB, "kB")
    text = decode(path.read_bytes(), "it")
    if _has_flags(path):
        flags = _read_weather(path, date_order)["holiday"]
        return np.unique(flags.index[flags].to_numpy().astype("datetime64[D]"))
    found: dict[str, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        dates = DATE_IN_TEXT.findall(line) or re.findall(r"(?<!\d)(?:\d{8}|\d{5})(?!\d)", line)
        is_title = not found and re.search(r"[^\W\d]{3}", line)
        if line.lstrip().startswith("#") or not re.search(r"\d", line) or (is_title and not dates):
            continue
        if len(dates) != 1:
            raise InputError(f"line {number}: {line.strip()[:60]!r} does not hold exactly one date.")
        if any(_WORKDAY.fullmatch(words(cell)) for cell in re.split(r"[,;\t]", line)):
            raise InputError(
                f"line {number}: {line.strip()[:60]!r} seems to be no holiday. "
                "List only holidays, or head the column that says which they are with the word holiday."
            )
        found[f"line {number}"] = dates[0]
    if not found:
        raise InputError("it has no dates. Give one a line, such as 2024-12-25.")
    return np.unique(_dates(found, date_order))


def _has_flags(path: Path) -> bool:
    """Whether a holiday file lists other days too, and says yes or no to each in a column ``holiday``."""
    try:
        sheet, header, columns = _find_header(load_sheets(path, ReadOptions()))
    except InputError:
        return False
    if "holiday" not in columns:
        return False
    cells = [words(sheet.cells(row)[columns["holiday"]]) for row in range(header + 1, len(sheet.codes))]
    return any(_NO.fullmatch(cell) or _YES.fullmatch(cell) or cell == "none" for cell in cells)


def _is_holiday(place: str, text: str) -> bool:
    said = words(text)
    if _NO.fullmatch(said) or text.casefold().lstrip("'") in _NOTHING:
        return False
    if _YES.fullmatch(said) or _HOLIDAY_NAME.fullmatch(said):
        return True
    raise InputError(f"{place}: {text!r} does not say whether the day is a holiday. Write yes or no.")


def _dates(texts: dict[str, str], date_order: str | None) -> Array:
    """Read the dates that ``texts`` gives by their place in the file."""
    day_first = date_order == "day-first" if date_order else day_comes_first(set(texts.values()))
    dates = []
    for place, text in texts.items():
        dates.append(parse_date(text, bool(day_first)))
        if dates[-1] is None:
            raise InputError(f"{place}: {text!r} is not a date with a year, a month and a day.")
        if day_first is None and dates[-1] != parse_date(text, True):
            raise InputError(f"{place}: {text} is ambiguous. Give `date_order='day-first'` or month-first.")
    return np.array(dates, "datetime64[D]")


def _read_meteorology(path: Path, date_order: str | None) -> pd.DataFrame:
    stamps, temperature, wind, one_hot = datasets(path, "date", "Temperature", "WindSpeed", "Weather")
    if not stamps.shape == temperature.shape == wind.shape == one_hot.shape[:-1]:
        raise InputError("Temperature, WindSpeed and the one-hot Weather need one row for each date.")
    kind = pd.Series(one_hot.argmax(axis=1)).astype(str).where(one_hot.any(axis=1)).to_numpy()
    columns = {"temperature": temperature, "wind": wind, "kind": kind}
    return pd.DataFrame(columns, pd.DatetimeIndex(slot_times(stamps)))


def _read_weather(path: Path, date_order: str | None) -> pd.DataFrame:
    sheet, header, columns = _find_header(load_sheets(path, ReadOptions()))
    lines = {row: sheet.cells(row) for row in range(header + 1, len(sheet.codes))}
    # A note fills one cell, a row of units has no digits, and a total has a word where the date belongs.
    rows = [
        row
        for row, cells in lines.items()
        if sum(map(bool, cells)) > 1
        and re.search(r"\d", "".join(cells))
        and not re.fullmatch(r"\D+", cells[columns["date"]])
    ]
    if not rows:
        raise InputError("it has a header but no readings.")

    def cells(name: str) -> dict[str, str]:
        return {sheet.place(row, columns[name]): lines[row][columns[name]] for row in rows}

    stamps = {place: split_stamp(text, serial=True) for place, text in cells("date").items()}
    days = _dates({place: day or clock for place, (day, clock) in stamps.items()}, date_order)
    clocks = cells("clock") if "clock" in columns else {place: clock for place, (_, clock) in stamps.items()}
    seconds = np.array([_clock_s(*cell) for cell in clocks.items()], "timedelta64[s]")
    table = pd.DataFrame(index=pd.DatetimeIndex(days + seconds))
    for name in (name for name in MEASURES if name in columns):
        table[name] = [_measure(*cell) for cell in cells(name).items()]
    if "kind" in columns:
        table["kind"] = [words(text) or None for text in cells("kind").values()]
    if "holiday" in columns:
        table["holiday"] = [_is_holiday(*cell) for cell in cells("holiday").items()]
    return table


def _find_header(sheets: list[Sheet]) -> tuple[Sheet, int, dict[str, int]]:
    for sheet in sheets:
        for row in range(min(len(sheet.codes), 50)):
            headers = [words(cell) for cell in sheet.cells(row)]
            columns: dict[str, int] = {}
            for name, patterns in _HEADERS.items():
                matches = (
                    at for p in patterns for at, header in enumerate(headers) if re.fullmatch(p, header)
                )
                if (at := next((at for at in matches if at not in columns.values()), None)) is not None:
                    columns[name] = at
            if "date" in columns and columns.keys() - {"date", "clock"}:
                return sheet, row, columns
    raise InputError(
        "no row names a date column beside one of temperature, wind, precipitation, snow, weather or holiday."
    )


def _clock_s(place: str, text: str) -> int:
    second = parse_clock(text, ranges=False, hours=len(text) <= 2).start_s if text else 0
    if np.isnan(second):
        raise InputError(f"{place}: {text!r} is not a time of day.")
    return int(second)


def _measure(place: str, text: str) -> float:
    text = unicodedata.normalize("NFKC", text).lower().replace("\u2212", "-")
    if text in ("t", "trace"):
        return 0.0
    if match := _DECIMAL.fullmatch(text):
        return float(match[1].replace(",", "."))
    if text == "m" or np.isnan(whole_number(text)):
        return np.nan
    raise InputError(f"{place}: {text!r} is not a number. Leave the cell empty if there was no reading.")
