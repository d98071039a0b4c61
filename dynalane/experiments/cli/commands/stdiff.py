"""``dynalane stdiff``."""

import json
import re
from pathlib import Path
from typing import Any

import click

from dynalane.experiments.cli import shared_options, stdiff_options
from dynalane.experiments.cli.count_options import reading_options
from dynalane.experiments.cli.shared_options import FILE, MODEL, NEW_FILE, NEW_FOLDER


def _pair(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d*)(?:[x,]([1-9]\d*))?", value.lower())):
        raise click.BadParameter(f"{value!r} is neither a number such as 2 nor a pair such as 3x12.")
    return int(match[1]), int(match[2] or match[1])


_factor = click.option(
    "--factor",
    callback=_pair,
    help="Fine cells per coarse cell: 2, or down x across. [default: 2 for a grid]",
)
_steps = click.option(
    "--steps", type=click.IntRange(0), help="Optimiser steps. [default: by the amount of data]"
)
_folder = click.option("--out", type=NEW_FOLDER, required=True, help="The folder to write.")
_date_order = click.option(
    "--date-order", type=click.Choice(["day-first", "month-first"]), help="How to read 03/04/2024."
)


@click.group("stdiff")
def command() -> None:
    """Train, use and measure the STDiff diffusion model.

    For a junction's counts, see `dynalane refine`.
    """


@command.command()
@click.argument("fine", type=FILE)
@_folder
@_factor
@stdiff_options.weather
@stdiff_options.holidays
@_date_order
@_steps
@stdiff_options.budget
@shared_options.seed
@shared_options.force
@click.option("--resume", is_flag=True, help="Go on with the training that was stopped in --out.")
def train(fine: Path, out: Path, budget: float, **settings: Any) -> None:
    """Train on all of a city's FINE flow maps (.npz or TaxiBJ's HDF5)."""
    from dynalane.experiments.stdiff.grid_jobs import train_grid

    with shared_options.if_stopped(f"Anything learned is in {out}. Go on with --resume, without --force."):
        model = train_grid(fine, out, budget_s=budget, **settings)
    click.echo(f"Trained for {model.progress.steps} steps; the model is in {out}.")


@command.command()
@click.argument("coarse", type=FILE)
@click.option("--model", type=MODEL, required=True, help="A folder written by `dynalane stdiff train`.")
@click.option("--out", type=NEW_FILE, required=True, help="The .npz file to write.")
@stdiff_options.samples("Also draw this many plausible alternatives to the estimate.")
@stdiff_options.weather
@stdiff_options.holidays
@_date_order
@shared_options.seed
@shared_options.force
def infer(coarse: Path, model: Path, out: Path, **settings: Any) -> None:
    """Infer fine flow maps from a city's COARSE ones, in which NaN marks a gap."""
    from dynalane.experiments.stdiff.grid_jobs import infer_grid

    infer_grid(coarse, model, out, **settings)
    click.echo(f"Wrote the fine maps to {out}.")


@command.command()
@click.argument("fine", type=FILE)
@_folder
@_factor
@click.option("--site", help="The site, if a count file has several.")
@click.option("--on", type=click.Choice(["test", "validation"]), default="test", help="The days to score.")
@click.option("--survey-days", type=click.IntRange(2), help="Train only on this many days before those.")
@click.option(
    "--without",
    type=click.Choice(["sttnet", "extractor", "mask"]),
    multiple=True,
    help="Leave a part out of a grid's model. Repeatable.",
)
@_steps
@click.option("--regressor-steps", type=click.IntRange(0), help="The same for SRResNet; 0 leaves it out.")
@click.option("--samples", type=click.IntRange(0, 199), default=19, help="Draws for CRPS; 0, or 2 or more.")
@stdiff_options.weather
@stdiff_options.holidays
@stdiff_options.budget
@shared_options.seed
@shared_options.force
@shared_options.as_json
@reading_options
def benchmark(fine: Path, out: Path, budget: float, as_json: bool, **settings: Any) -> None:
    """Compare STDiff with its baselines on FINE data, pooled and then inferred again.

    FINE is a city grid (.npz, .h5), or a file of 5-minute turning counts, which is pooled to hourly approach
    totals. Writes results.json and a picture, maps.png.
    """
    from dynalane.experiments.stdiff.benchmark import as_text, benchmark_file

    results = benchmark_file(fine, out, budget_s=budget, **settings)
    click.echo(json.dumps(results, indent=2) if as_json else as_text(results))


@command.command()
@_folder
@_steps
@stdiff_options.budget
@shared_options.seed
@shared_options.force
def pretrain(out: Path, budget: float, **settings: Any) -> None:
    """Remake the shipped junction model, from synthetic demand."""
    from dynalane.stdiff_bridge.junctions import pretraining

    with shared_options.if_stopped(f"Anything learned is in {out}."):
        pretraining.pretrain(out, budget_s=budget, **settings)
    click.echo(f"The model is in {out}.")
