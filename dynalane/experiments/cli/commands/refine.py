"""``dynalane refine``."""

import json
import logging
from pathlib import Path
from typing import Any

import click

from dynalane.experiments.cli import shared_options, stdiff_options
from dynalane.experiments.cli.count_options import reading_options
from dynalane.experiments.cli.shared_options import FILE, MODEL, NEW_FILE, NEW_FOLDER
from dynalane.files import guard_outputs
from dynalane.flows.importers import ReadOptions, read_counts, read_together

log = logging.getLogger(__name__)


@click.command("refine")
@click.argument("coarse", type=FILE)
@click.option("--out", type=NEW_FILE, required=True, help="The count table to write; .gz compresses.")
@click.option("--survey", type=FILE, help="Turning counts of the same sites, to learn from.")
@click.option("--model", type=MODEL, help="A folder written by --save-model, in place of --survey.")
@stdiff_options.shares
@click.option("--save-model", type=NEW_FOLDER, help="Keep what was learned from --survey in this folder.")
@click.option("--site", help="Refine only this site. The others still help to fill its gaps.")
@click.option(
    "--survey-site", help="What the survey or the model calls the site, if the counts do otherwise."
)
@click.option("--step", type=int, default=5, help="Minutes of the fine counts: 5, 10, 15, 20, 30 or 60.")
@stdiff_options.samples("Write this many plausible alternatives instead, to see the uncertainty.")
@click.option(
    "--estimate", is_flag=True, help="Write the estimate with the least error in each interval instead."
)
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
    weather: Path | None,
    holidays: Path | None,
    budget: float,
    as_json: bool,
    reading: ReadOptions,
    **settings: Any,
) -> None:
    """Turn coarse or gappy counts into fine turning counts to simulate, with STDiff.

    COARSE holds approach totals, or turning counts at any interval, of one site or many. The result sums exactly
    to every observed count, and neighbours help to fill each site's gaps. Approach totals cannot reveal turning
    shares, so they need --survey, --model or --shares.
    """
    from dynalane.flows.table import write_table
    from dynalane.stdiff_bridge.calendar_files import read_calendar

    model_files = settings["model"].iterdir() if settings["model"] else []
    guard_outputs(out, inputs=[coarse, survey, weather, holidays, *model_files], force=settings["force"])
    counts, surveyed = (
        read_together([coarse, survey], reading) if survey else (read_counts(coarse, reading), None)
    )
    calendar = read_calendar(weather, holidays, reading.date_order)

    from dynalane.stdiff_bridge.bridge import refine  # torch loads only once the files have been read

    advice = f"{out} was not written."
    if folder := settings["save_model"]:
        advice += f" If {folder} holds a model, give it as --model in place of --survey."
    with shared_options.if_stopped(advice):
        refined = refine(counts, survey=surveyed, calendar=calendar, budget_s=budget, **settings)
        write_table(refined.table, out)
    for problem in refined.problems:
        log.warning(problem)
    summary = {"out": str(out), "rows": len(refined.table), "shares": refined.shares_note}
    if as_json:
        click.echo(json.dumps({**summary, "problems": refined.problems}, indent=2))
    else:
        click.echo(
            f"{refined.shares_note}\nWrote {len(refined.table):,} {settings['step']}-minute counts to {out}."
        )
