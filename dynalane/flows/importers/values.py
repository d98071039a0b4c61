"""Numbers, dates and times of day, as people and spreadsheets spell them."""

import functools
import math
import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from dateutil import parser

from dynalane.flows.intervals import DAY_S, HOUR_S

_SPREADSHEET_EPOCH = date(1899, 12, 30)
_YEARS = range(1950, 2100)

_WHOLE = re.compile(r"'?([+-]?\d{1,15})(?:[.,](?:0{1,2}|0{4,}))?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:[, '\u2019\xa0\u202f]\d{3})+(?:\.0+)?")
_EXPONENT = re.compile(r"-?\d(?:\.\d+)?[eE]\+?\d\d?")
_NUMERIC = re.compile(r"'?[+\-\u2212]?[.,]?\d[\d.,' \xa0\u202f]*(?:[eE][+-]?\d+)?%?")
_NO_VALUE = re.compile(
    r"[*\-\u2013\u2014?.x]*|#?n/?a|#[a-z/0]+[!?]|nan|null|none|<na>|missing|no data", re.IGNORECASE
)

_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b\.?|[()]", re.IGNORECASE)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.年 ]) ?(\d{1,2})[-/.月 ] ?(\d{1,4})[日.]?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE_IN_TEXT = re.compile(
    rf"(?<![\w./-])(?:\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? \d{{4}}"
    rf"|\d{{1,2}}(?:st|nd|rd|th|\.)?[ -]{_MONTH}[ ,-]+\d{{2,4}})(?![\d./])",
    re.IGNORECASE,
)

_HALF = r"(?:([ap])\.? ?(?:m\.?)?|h|hrs)?"
_CLOCK = rf"(\d\d?)(?:[:.h]?(\d\d))?(?::(\d\d)(?:[.,]\d+)?)? ?{_HALF}"
_OFFSET = r"z|utc|gmt|[+-]\d\d(?::?\d\d)?"
_ONE_TIME = re.compile(rf"{_CLOCK} ?({_OFFSET})?(?: ?[a-z]{{1,2}}[sd]t| cet)?")
_RANGE = re.compile(rf"{_CLOCK} ?(?:[-\u2013\u2014~]|to) ?{_CLOCK}")
CLOCK_IN_TEXT = re.compile(r"(?<![\d:])\d{1,2}:\d\d")
_DATE_THEN_CLOCK = re.compile(
    r"(?i)(.{6,}?\d)[ T_]+(\d{4}(?:\d\d)?|\d{1,2}[.h]\d\d|\d{1,2} ?[ap]m)|(\d{8})(\d{4}(?:\d\d)?)"
)


class Clock(NamedTuple):
    """A time of day in seconds, with the end of its range and its UTC offset if it has them, else NaN."""

    start_s: float = math.nan
    end_s: float = math.nan
    offset_s: float = math.nan
    has_half: bool = False  # whether it says AM or PM


def is_numeric(text: str) -> bool:
    """Whether a cell holds any kind of number."""
    return bool(_NUMERIC.fullmatch(text))


@functools.lru_cache(4096)
def whole_number(text: str) -> float:
    """A count; NaN for a mark of no value, such as ``*``; infinity for anything else."""
    text = text.replace("\u2212", "-")
    if match := _WHOLE.fullmatch(text):
        return float(match[1])
    if _EXPONENT.fullmatch(text) and float(text).is_integer():
        return float(text)
    if _GROUPED.fullmatch(text):
        return float(re.sub(r"\.0+$|[^\d-]", "", text))
    return math.nan if _NO_VALUE.fullmatch(text) else math.inf


@functools.lru_cache(16384)
def parse_date(text: str, day_first: bool) -> date | None:
    """A complete date, read strictly in the given order where its spelling leaves the order open."""
    text = _WEEKDAY.sub("", text).strip(" ,'")
    try:
        if match := _NUMERIC_DATE.fullmatch(text):
            a, b, c = int(match[1]), int(match[3]), int(match[4])
            year = c if len(match[4]) == 4 else c + (2000 if c < 70 else 1900)
            found = date(a, b, c) if len(match[1]) == 4 else date(year, *((b, a) if day_first else (a, b)))
        elif re.fullmatch(r"\d{8}", text):
            found = date.fromisoformat(text)
        elif re.fullmatch(r"\d{5}", text):
            found = _SPREADSHEET_EPOCH + timedelta(int(text))
        elif DATE_IN_TEXT.fullmatch(text):
            found = parser.parse(text, default=datetime(1, 1, 1), dayfirst=True).date()
        else:
            return None
    except (ValueError, OverflowError):
        return None
    return found if found.year in _YEARS else None


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """The order that these dates must be in; ``None`` if either order reads them all, but differently."""
    texts = list(texts)
    by_day, by_month = ([parse_date(text, first) for text in texts] for first in (True, False))
    if by_day.count(None) != by_month.count(None):
        return by_day.count(None) < by_month.count(None)
    dotted = all("." in text for text in texts if text)  # nobody writes month.day.year
    return True if by_day == by_month or dotted else None


def split_stamp(text: str, *, serial: bool) -> tuple[str, str]:
    """The date and the time of day in a cell, each as text. With ``serial``, a number counts days."""
    if match := CLOCK_IN_TEXT.search(text):
        return text[: match.start()].rstrip("Tt ,@_-'").removesuffix(" a"), text[match.start() :]
    if serial and re.fullmatch(r"\d{1,5}(?:[.,]\d+)?", text):
        days, minutes = divmod(round(float(text.replace(",", ".")) * 1440), 1440)
        return str(days) if days > 1 else "", f"{minutes // 60 + 24 * (days == 1)}:{minutes % 60:02d}"
    if parse_date(text, True) or parse_date(text, False):
        return text, ""
    if match := _DATE_THEN_CLOCK.fullmatch(text):
        clock = match[2] or match[4]
        return match[1] or match[3], re.sub(r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3", clock)
    return "", text.lstrip("'")


def parse_clock(text: str, *, ranges: bool, hours: bool) -> Clock:
    """Read ``7:15``, ``0715``, ``7:15 PM``, ``7:00-7:15`` or ``07:15-04:00``; all NaN if it is no time.

    Args:
        text: The time of day alone.
        ranges: Whether a dash begins the end of a range, as opposed to a UTC offset.
        hours: Whether a bare ``15`` is 15:00, as opposed to 00:15.
    """
    text = " ".join(text.lower().split())
    if not hours and text.isdecimal():
        text = text.zfill(4)
    if ranges and (match := _RANGE.fullmatch(text)):
        first, last = match.groups()[:4], match.groups()[4:]
        start, end = _seconds(first[0], first[1], first[2], first[3] or last[3]), _seconds(*last)
        if last[3] and not first[3] and (end - start) % DAY_S > DAY_S / 2:  # 11:45-12:00 PM
            start = (start + DAY_S / 2) % DAY_S
        return Clock(end if math.isnan(end) else start, end, has_half=bool(first[3] or last[3]))
    if match := _ONE_TIME.fullmatch(text):
        return Clock(_seconds(*match.groups()[:4]), offset_s=_offset_s(match[5]), has_half=bool(match[4]))
    return Clock()


def _seconds(hour: str, minute: str | None, second: str | None, half: str | None) -> float:
    hours = int(hour) % 12 + 12 * (half == "p") if half and int(hour) <= 12 else int(hour)
    total = hours * HOUR_S + int(minute or 0) * 60 + int(second or 0)
    return total if total <= DAY_S and int(minute or 0) < 60 else math.nan


def _offset_s(text: str | None) -> float:
    if not text or text.isalpha():
        return 0 if text else math.nan
    digits = text[1:].replace(":", "").ljust(4, "0")
    return (-1 if text[0] == "-" else 1) * (int(digits[:2]) * HOUR_S + int(digits[2:]) * 60)
