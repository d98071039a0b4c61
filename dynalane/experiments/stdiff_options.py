"""Options that ``dynalane refine`` and ``dynalane stdiff`` share."""

from pathlib import Path

import click

from dynalane.experiments.options import Duration

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
MODEL = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)

weather = click.option(
    "--weather", type=FILE, help="Weather by day or hour: CSV, a workbook or TaxiBJ's HDF5."
)
holidays = click.option("--holidays", type=FILE, help="Public holidays, one date a line.")
budget = click.option(
    "--budget", type=Duration(), default="30min", help="The longest that training may take."
)
samples = click.option(
    "--samples",
    type=click.IntRange(0, 1000),
    default=0,
    help="Draw this many plausible alternatives. With 0, only the best single estimate is written.",
)
