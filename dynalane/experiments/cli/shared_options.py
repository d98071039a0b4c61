"""Command-line options and value types that several commands share."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
MODEL = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
_UNIT_S = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


class Duration(click.ParamType[float]):
    """A length of time with its unit, such as ``90s``, ``10min`` or ``1.5h``, as seconds."""

    name = "duration"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if isinstance(value, float):
            return value
        match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]+)", str(value).strip().lower())
        if not match or match[2] not in _UNIT_S or float(match[1]) == 0:
            self.fail(f"{value!r} is not a length of time such as 90s, 10min or 2h.", param, ctx)
        return float(match[1]) * _UNIT_S[match[2]]


@contextlib.contextmanager
def if_stopped(advice: str) -> Iterator[None]:
    """If Ctrl-C, a kill or a full disk ends the block, say what was kept and how to go on."""
    try:
        yield
    except (KeyboardInterrupt, OSError):
        click.echo(f"\nStopped. {advice}", err=True)
        raise


seed = click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="Random seed.")
force = click.option("--force", is_flag=True, help="Replace outputs that already exist.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")
jobs = click.option(
    "--jobs", type=click.IntRange(1, 256), help="Processes to run at once; by default, one for each core."
)
