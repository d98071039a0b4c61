"""The options that every command which reads a count file shares."""

import dataclasses
import functools
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import click

from dynalane.flows.importers import ReadOptions


def _day(ctx: click.Context, param: click.Parameter, value: datetime | None) -> date | None:
    return value.date() if value else None


def _names(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[str, ...]:
    return tuple(value.split(",")) if value else ()


def _pairs(
    ctx: click.Context, param: click.Parameter, values: tuple[str, ...]
) -> tuple[tuple[str, str], ...]:
    pairs = tuple((old, new) for old, _, new in (value.rpartition("=") for value in values))
    if not all(old.strip() and new.strip() for old, new in pairs):
        raise click.BadParameter('give the old and the new name, as in "Bank 1=trucks".')
    return pairs


def _option(flag: str, field: str, text: str, *choices: str, **settings: Any) -> Callable[..., Any]:
    if choices:
        settings["type"] = click.Choice(choices, case_sensitive=False)
    return click.option(flag, f"reading_{field}", help=f"Count file: {text}", **settings)


_OPTIONS = (
    _option("--date-order", "date_order", "how to read 03/04/2024.", "day-first", "month-first"),
    _option(
        "--date",
        "day",
        "its first day, if it has no column of dates.",
        type=click.DateTime(["%Y-%m-%d"]),
        metavar="YYYY-MM-DD",
        callback=_day,
    ),
    _option("--minutes", "minutes", "the length of its intervals.", type=click.IntRange(1, 1440)),
    _option("--time-marks", "time_marks", "which end of its interval a time marks.", "start", "end"),
    _option("--timezone", "timezone", "convert UTC times to this zone, such as Europe/Berlin."),
    _option("--columns", "columns", "its columns, if it has no header: time,NBL,NBT,...", callback=_names),
    _option(
        "--label",
        "labels",
        'read a header, class or sheet name as another, or as "ignore". Repeatable.',
        multiple=True,
        metavar="OLD=NEW",
        callback=_pairs,
    ),
    _option("--sheet", "sheets", "read only this sheet. Repeatable.", multiple=True),
    _option("--compass", "compass", "what a bare N or North says of the traffic.", "from", "heading"),
    _option("--blanks", "blanks", "what empty cells and omitted rows stand for.", "zero", "missing"),
    _option("--duplicates", "duplicates", "what to keep of conflicting counts.", "first", "last", "sum"),
    _option("--totals", "totals", "whether its own totals must agree with its counts.", "check", "ignore"),
)


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options of ``ReadOptions`` to a command, which receives them as one keyword, ``reading``."""

    @functools.wraps(command)
    def with_reading(*args: Any, **kwargs: Any) -> Any:
        values = {
            field.name: kwargs.pop(f"reading_{field.name}") for field in dataclasses.fields(ReadOptions)
        }
        return command(*args, reading=ReadOptions(**values), **kwargs)

    return functools.reduce(lambda wrapped, option: option(wrapped), reversed(_OPTIONS), with_reading)
