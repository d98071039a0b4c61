"""``dynalane study``."""

import json
from pathlib import Path
from typing import Any

import click

from dynalane.experiments.cli import scenario_options, shared_options, stdiff_options
from dynalane.experiments.cli.flags import as_flags
from dynalane.experiments.cli.shared_options import FILE, MODEL, NEW_FOLDER


@click.command("study")
@click.argument("source", metavar="COUNTS")
@click.option("--out", type=NEW_FOLDER, required=True, help="A folder for the report and its tables.")
@click.option("--today", help='The lanes as they are now, as "L S S R" or "N: L60 S SR; E: ...".')
@scenario_options.scenario_options(
    "counts", "routes", "at_signal", "match", "protocol", "phases", "sensors", "vary"
)
@click.option("--scenario", type=FILE, help="A scenario file with the junction's lanes, bays and signals.")
@click.option("--survey", type=FILE, help="Turning counts of the same junction, for STDiff to learn from.")
@click.option(
    "--survey-site", help="What the survey or the model calls the site, if the counts do otherwise."
)
@click.option("--model", type=MODEL, help="A folder written by refine --save-model, in place of --survey.")
@stdiff_options.shares
@click.option("--cost", type=float, help="What the recommended works would cost, for a payback.")
@click.option("--value-of-time", type=float, help="What a vehicle-hour is worth, in the same currency.")
@click.option("--seeds", type=click.IntRange(2, 100), default=4, help="SUMO runs of each option.")
@shared_options.seed
@shared_options.jobs
@shared_options.force
@shared_options.as_json
def command(source: str, out: Path, settings: dict[str, Any], as_json: bool, **arguments: Any) -> None:
    """Find out whether a junction should keep its lanes, be repainted or get a dynamic lane.

    COUNTS is a count file, a built-in scenario or a scenario file. The answer is in OUT/report.html.
    """
    from dynalane.experiments.study.conduct import study
    from dynalane.experiments.study.report import summary_text

    advice = "Finished runs are kept. To go on, run the same command again."
    with scenario_options.stdout_to_stderr(), shared_options.if_stopped(advice):
        summary = study(source, out, **arguments, **settings)
    click.echo(json.dumps(summary, indent=2) if as_json else as_flags(summary_text(summary, out)))
