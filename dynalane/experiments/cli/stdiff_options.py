"""Options that ``dynalane refine`` and ``dynalane stdiff`` share."""

import re
from collections.abc import Callable
from typing import Any

import click

from dynalane.experiments.cli.shared_options import FILE, Duration

weather = click.option(
    "--weather", type=FILE, help="Weather by day or hour: CSV, a workbook or TaxiBJ's HDF5."
)
holidays = click.option("--holidays", type=FILE, help="Public holidays, one date a line.")
budget = click.option(
    "--budget", type=Duration(), default="30min", help="The longest that training may take."
)


def samples(text: str) -> Callable[..., Any]:
    """The option ``--samples``, with ``text`` as its help."""
    return click.option("--samples", type=click.IntRange(0, 1000), default=0, help=text)


def _shares(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, list[float]]:
    shares = {}
    for value in values:
        side, _, numbers = value.rpartition("=")
        try:
            parts = [float(part.strip(" %")) for part in re.split("[/,:]", numbers)]
        except ValueError:
            raise click.BadParameter(f"{value!r} is not left/straight/right, as in N=15/70/15.") from None
        side = side.strip().upper() or "all"
        if side in shares:
            raise click.BadParameter(f"it is given twice for {'all approaches' if side == 'all' else side}.")
        shares[side] = parts
    return shares


shares = click.option(
    "--shares",
    multiple=True,
    callback=_shares,
    metavar="[SIDE=]L/S/R",
    help="Turning shares for approach totals that no survey covers: 15/70/15, or N=30/60/10. Repeatable.",
)
