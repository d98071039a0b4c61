"""``dynalane refine``."""

import json
import logging
from contextlib import nullcontext
from pathlib import Path

import click

from dynalane import checkpoints
from dynalane.errors import InputError
from dynalane.experiments.cli import shared_options, stdiff_options
from dynalane.experiments.cli.count_options import reading_options
from dynalane.experiments.cli.shared_options import FILE, MODEL, NEW_FILE, NEW_FOLDER
from dynalane.files import claim, refuse_overwrite
from dynalane.flows.importers import ReadOptions, read_counts

log = logging.getLogger(__name__)


@click.command("refine")
@click.argument("coarse", type=FILE)
@click.option("--out", type=NEW_FILE, required=True, help="The count table to write; .gz compresses.")
@click.option("--survey", type=FILE, help="Turning counts of the same junction, to learn from.")
@click.option("--model", type=MODEL, help="A folder written by --save-model, in place of --survey.")
@stdiff_options.shares
@click.option("--save-model", type=NEW_FOLDER, help="Keep what was learned from --survey in this folder.")
@click.option("--site", help="The site to refine, if the file has several.")
@click.option("--step", type=int, default=5, help="Minutes of the fine counts: 5, 10, 15, 20, 30 or 60.")
@stdiff_options.samples
@stdiff_options.weather
@stdiff_options.holidays
@stdiff_options.budget
@shared_options.seed
@shared_options.force
@shared_options.as_json
@reading_options
def command(
    coarse: Path,
    out: Path,
    survey: Path | None,
    model: Path | None,
    shares: dict[str, list[float]],
    save_model: Path | None,
    site: str | None,
    step: int,
    samples: int,
    weather: Path | None,
    holidays: Path | None,
    budget: float,
    seed: int,
    force: bool,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Turn coarse or gappy counts into fine turning counts, with STDiff.

    COARSE holds approach totals, or turning counts at any interval. The result sums exactly to every observed
    count. Approach totals cannot reveal turning shares, so they need --survey, --model or --shares.
    """
    from dynalane.flows.table import write_table
    from dynalane.stdiff_bridge.calendar_files import read_calendar

    if save_model and not survey:
        raise InputError("--save-model keeps what is learned from a survey. Give --survey too.")
    refuse_overwrite(out, *([save_model / checkpoints.INDEX] if save_model else []), force=force)
    counts = read_counts(coarse, reading)
    surveyed = read_counts(survey, reading) if survey else None
    calendar = read_calendar(weather, holidays, reading.date_order)

    from dynalane.stdiff_bridge.bridge import refine  # torch loads only once the files have been read

    advice = f"{out} was not written."
    advice += f" If {save_model} holds a model, give it as --model in place of --survey." * bool(save_model)
    with claim(save_model) if save_model else nullcontext(), shared_options.if_stopped(advice):
        refined = refine(
            counts,
            survey=surveyed,
            shares=shares,
            model=model,
            calendar=calendar,
            site=site,
            step=step,
            samples=samples,
            seed=seed,
            budget_s=budget,
            save_model=save_model,
        )
        write_table(refined.table, out)
    for problem in refined.problems:
        log.warning(problem)
    summary = {"out": str(out), "rows": len(refined.table), "shares": refined.shares_note}
    if as_json:
        click.echo(json.dumps({**summary, "problems": refined.problems}, indent=2))
    else:
        click.echo(f"{refined.shares_note}\nWrote {len(refined.table):,} {step}-minute counts to {out}.")
