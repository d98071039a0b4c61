"""The options that shape a scenario, for every command that simulates."""

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any

import click

from dynalane.experiments.cli import shared_options
from dynalane.experiments.cli.count_options import reading_options
from dynalane.files import redirected


def _days(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[str, str] | None:
    if value is not None and value.count("..") != 1:
        raise click.BadParameter("give the first and last day, as in 2015-01-01..2015-08-31.")
    return (value.split("..")[0], value.split("..")[1]) if value else None


def _timing(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, int] | None:
    timing = {}
    for value in values:
        match = re.fullmatch(r" *([a-z][a-z_-]*) *= *(\d+)(?:\.0*)? *s? *", value.lower())
        if not match:
            raise click.BadParameter(f"give a name and whole seconds, as in min_green_s=15, not {value!r}.")
        name = match[1].replace("-", "_")
        if name in timing:
            raise click.BadParameter(f"{name} is given twice.")
        timing[name] = int(match[2])
    return timing or None


def _sensors(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any] | None:
    sensors: dict[str, Any] = {}
    for value in values:
        name, _, text = (part.strip() for part in value.partition("="))
        name = name.lower().replace("-", "_")
        if not name or not text:
            raise click.BadParameter(
                f'give a name and a value, as in noise=0.2 or "dead=N left", not {value!r}.'
            )
        if name in ("turns", "backlog"):
            setting: Any = click.BOOL(text, param, ctx)
        elif name == "dead" and not re.fullmatch(r"[\d.]+", text):
            setting = [text]
        else:
            setting = click.FLOAT(text, param, ctx)
        if isinstance(setting, list) and isinstance(sensors.get(name), list):
            setting = sensors[name] + setting
        elif name in sensors:
            raise click.BadParameter(f"{name} is given twice.")
        sensors[name] = setting
    return sensors or None


_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "lanes": ("--lanes", {"help": 'Lanes from left to right, as "L D S R" or "N: L D S R; E: L S SR; ...".'}),
    "counts": (
        "--counts",
        {"type": shared_options.FILE, "help": "A count file, whose vehicles replace the scenario's."},
    ),
    "site": ("--site", {"help": "The site to take from the counts."}),
    "day": ("--day", {"metavar": "YYYY-MM-DD", "help": "The day to take from the counts."}),
    "days": (
        "--days",
        {"metavar": "FIRST..LAST", "callback": _days, "help": "The days to take from the counts."},
    ),
    "start": ("--from", {"metavar": "HH:MM", "help": "Start at this time of day."}),
    "end": ("--to", {"metavar": "HH:MM", "help": "End at this time of day."}),
    "scale": ("--scale", {"type": float, "help": "Multiply the demand."}),
    "vary": (
        "--vary",
        {
            "type": float,
            "help": "On your own routes, scale each episode's demand by up to this share more or less, and "
            "put departures off by up to two minutes.",
        },
    ),
    "saturation_loss": (
        "--saturation-loss",
        {"type": float, "help": "Slow discharge on dynamic lanes by this share, such as 0.23."},
    ),
    "timing": (
        "--timing",
        {
            "multiple": True,
            "metavar": "NAME=VALUE",
            "callback": _timing,
            "help": "Seconds for step_s, min_green_s, yellow_s, all_red_s, walk_clear_s, max_red_s or hold_s. "
            "Repeatable.",
        },
    ),
    "protocol": (
        "--protocol",
        {
            "type": click.Choice(["resco", "cityflow"], case_sensitive=False),
            "help": "Use that benchmark's step, yellow, phases and limits.",
        },
    ),
    "phases": (
        "--phases",
        {
            "type": click.Choice(["all", "basic"], case_sensitive=False),
            "help": "With basic, controllers have only each signal's basic cycle: four phases on a usual junction.",
        },
    ),
    "sensors": (
        "--sensors",
        {
            "multiple": True,
            "metavar": "NAME=VALUE",
            "callback": _sensors,
            "help": 'What controllers see: noise=0.2, "dead=N left", range_m=100, delay_s=10, turns=false or '
            "backlog=false. Repeatable.",
        },
    ),
    "routes": (
        "--routes",
        {"type": shared_options.FILE, "multiple": True, "help": "Route files for a .net.xml. Repeatable."},
    ),
    "at_signal": (
        "--at-signal",
        {
            "multiple": True,
            "metavar": "SITE=SIGNAL",
            "help": "On your own network, the signal at which a site was counted, unless it has the site's id. "
            "Repeatable.",
        },
    ),
    "match": (
        "--match",
        {
            "multiple": True,
            "metavar": "SITE:SIDE=EDGE",
            "help": "Correct the road that an approach or turn is matched to. Repeatable.",
        },
    ),
}


def scenario_options(*left_out: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add the options, less any named, to a command. It gets those that are set as one keyword, ``settings``."""
    names = [name for name in _OPTIONS if name not in left_out]

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def with_settings(**given: Any) -> Any:
            values = {name: given.pop(name) for name in (*names, "reading")}
            return command(
                settings={name: value for name, value in values.items() if value not in (None, ())}, **given
            )

        wrapped = reading_options(with_settings)
        for name in reversed(names):
            wrapped = click.option(_OPTIONS[name][0], name, **_OPTIONS[name][1])(wrapped)
        return wrapped

    return decorate


def engine(default: str | None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The ``--engine`` option."""
    unset = "" if default else " By default the fast engine, where it can run the scenario."
    return click.option(
        "--engine",
        type=click.Choice(["sumo", "fast"]),
        default=default,
        help=f"What moves the vehicles.{unset}",
    )


def stdout_to_stderr() -> contextlib.AbstractContextManager[None]:
    """Keep what SUMO or a user's controller prints out of a command's own output."""
    return redirected(1, 2)
