"""The options that settle what a count file leaves open. This module loads without pandas."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal, get_args, get_origin, get_type_hints

from dynalane.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """Answers to the questions that a count file can raise. ``None`` leaves the matter to the file.

    Attributes:
        date_order: How to read a date such as 03/04/2024.
        day: The first day of a file that has no column of dates.
        minutes: The length of an interval, where the file gives neither lengths nor ends.
        time_marks: Whether a row's only time is the start or the end of its interval.
        timezone: The site's IANA time zone, to which times with a UTC offset are converted.
        columns: The names of the columns of a file that has no header.
        labels: Pairs of a header, class or sheet name in the file, and what to read it as; or a dict of them.
        sheets: The sheets of a workbook to read; all of them if empty.
        compass: Whether a bare ``N`` or ``North`` is where traffic comes from or where it is heading.
        blanks: What an empty cell, or a row that a long file leaves out, stands for.
        duplicates: What to do with different counts of the same movement and time.
        totals: Whether a sheet is refused if its own totals contradict its counts.
    """

    date_order: Literal["day-first", "month-first"] | None = None
    day: date | None = None
    minutes: int | None = None
    time_marks: Literal["start", "end"] | None = None
    timezone: str | None = None
    columns: tuple[str, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()
    sheets: tuple[str, ...] = ()
    compass: Literal["from", "heading"] | None = None
    blanks: Literal["zero", "missing"] | None = None
    duplicates: Literal["first", "last", "sum"] | None = None
    totals: Literal["check", "ignore"] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.labels, Mapping):
            object.__setattr__(self, "labels", tuple(self.labels.items()))
        if isinstance(self.sheets, str):
            object.__setattr__(self, "sheets", (self.sheets,))
        for name, kind in get_type_hints(ReadOptions).items():
            choices = [
                text for part in get_args(kind) if get_origin(part) is Literal for text in get_args(part)
            ]
            if choices and getattr(self, name) not in (None, *choices):
                raise InputError(f"`{name}` is {' or '.join(choices)}, not {getattr(self, name)!r}.")
