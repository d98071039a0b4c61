"""``dynalane stdiff``."""

import json
import re
from pathlib import Path
from typing import Any

import click

from dynalane import checkpoints
from dynalane.experiments.cli import shared_options, stdiff_options
from dynalane.experiments.cli.count_options import reading_options
from dynalane.experiments.cli.shared_options import FILE, MODEL, NEW_FILE, NEW_FOLDER
from dynalane.files import claim, refuse_overwrite, write_text
from dynalane.flows.importers import ReadOptions, read_counts

_GRID_SUFFIXES = (".npz", ".h5", ".hdf5")
_GRID_FACTOR, _JUNCTION_FACTOR = (2, 2), (3, 12)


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
def train(
    fine: Path,
    out: Path,
    factor: tuple[int, int] | None,
    weather: Path | None,
    holidays: Path | None,
    date_order: str | None,
    steps: int | None,
    budget: float,
    seed: int,
    force: bool,
) -> None:
    """Train on all of a city's FINE flow maps (.npz or TaxiBJ's HDF5)."""
    from dynalane.stdiff_bridge.calendar_files import read_calendar
    from dynalane.stdiff_bridge.grids.grid_files import read_grid

    refuse_overwrite(out / checkpoints.INDEX, force=force)
    grid, calendar = read_grid(fine), read_calendar(weather, holidays, date_order)

    from dynalane.stdiff_bridge.grids import city

    schedule = city.schedule(grid.maps).limited(steps, budget)
    with claim(out):
        model = city.train(grid.maps, grid.land, factor or _GRID_FACTOR, calendar, schedule, seed)
        model.save(out)
    click.echo(f"Trained for {model.record['training']['steps']} steps; the model is in {out}.")


@command.command()
@click.argument("coarse", type=FILE)
@click.option("--model", type=MODEL, required=True, help="A folder written by `dynalane stdiff train`.")
@click.option("--out", type=NEW_FILE, required=True, help="The .npz file to write.")
@stdiff_options.samples
@stdiff_options.weather
@stdiff_options.holidays
@_date_order
@shared_options.seed
@shared_options.force
def infer(
    coarse: Path,
    model: Path,
    out: Path,
    samples: int,
    weather: Path | None,
    holidays: Path | None,
    date_order: str | None,
    seed: int,
    force: bool,
) -> None:
    """Infer fine flow maps from a city's COARSE ones, in which NaN marks a gap."""
    from dynalane.stdiff_bridge.calendar_files import read_calendar
    from dynalane.stdiff_bridge.grids import city
    from dynalane.stdiff_bridge.grids.grid_files import read_grid, write_grid
    from dynalane.stdiff_bridge.model.model import Model

    refuse_overwrite(out, force=force)
    grid, trained = read_grid(coarse), Model.load(model)
    inferred = city.infer(trained, grid.maps, read_calendar(weather, holidays, date_order), samples, seed)
    write_grid(out, grid, inferred.estimate, inferred.samples, trained.factor)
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
def benchmark(
    fine: Path,
    out: Path,
    factor: tuple[int, int] | None,
    site: str | None,
    weather: Path | None,
    holidays: Path | None,
    budget: float,
    force: bool,
    as_json: bool,
    reading: ReadOptions,
    **settings: Any,
) -> None:
    """Compare STDiff with its baselines on FINE data, pooled and then inferred again.

    FINE is a city grid (.npz, .h5), or a file of 5-minute turning counts, which is pooled to hourly approach
    totals. Writes results.json and a picture, maps.png.
    """
    from dynalane.experiments.stdiff import benchmark as stdiff_benchmark
    from dynalane.stdiff_bridge.calendar_files import read_calendar
    from dynalane.stdiff_bridge.grids.grid_files import read_grid

    refuse_overwrite(out / "results.json", out / "maps.png", force=force)
    if fine.suffix.lower() in _GRID_SUFFIXES:
        grid = read_grid(fine)
        maps, land, factor = grid.maps, grid.land, factor or _GRID_FACTOR
    else:
        maps, land = stdiff_benchmark.junction_maps(read_counts(fine, reading), site), None
        factor = factor or _JUNCTION_FACTOR
    calendar = read_calendar(weather, holidays, reading.date_order)
    chosen = stdiff_benchmark.Comparison(factor, budget_s=budget, **settings)
    with claim(out):
        results = stdiff_benchmark.benchmark(maps, land, calendar, chosen, out, fine.name)
        document = json.dumps(results, indent=2)
        write_text(out / "results.json", document + "\n")
    click.echo(document if as_json else stdiff_benchmark.as_text(results))


@command.command()
@_folder
@_steps
@stdiff_options.budget
@shared_options.seed
@shared_options.force
def pretrain(out: Path, steps: int | None, budget: float, seed: int, force: bool) -> None:
    """Remake the shipped junction model, from synthetic demand."""
    from dynalane.stdiff_bridge.junctions import pretraining

    refuse_overwrite(out / checkpoints.INDEX, force=force)
    with claim(out):
        pretraining.pretrain(pretraining.SCHEDULE.limited(steps, budget), seed).save(out)
    click.echo(f"The model is in {out}.")
