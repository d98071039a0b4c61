"""``dynalane study``."""

import json
from pathlib import Path
from typing import Any

import click

from dynalane.experiments.cli import scenario_options, shared_options, stdiff_options
from dynalane.experiments.cli.shared_options import FILE, MODEL, NEW_FOLDER
from dynalane.files import claim, refuse_overwrite


@click.command("study")
@click.argument("source", metavar="COUNTS")
@click.option("--out", type=NEW_FOLDER, required=True, help="A folder for the report and its tables.")
@scenario_options.scenario_options("counts", "saturation_loss", "routes", "at_signal")
@click.option("--scenario", type=FILE, help="A scenario file with the junction's lanes, lengths and timing.")
@click.option("--survey", type=FILE, help="Turning counts of the same junction, for STDiff to learn from.")
@click.option("--model", type=MODEL, help="A folder written by refine --save-model, in place of --survey.")
@stdiff_options.shares
@click.option("--seeds", type=click.IntRange(2, 100), default=4, help="SUMO runs of each option.")
@shared_options.seed
@shared_options.jobs
@shared_options.force
@shared_options.as_json
def command(
    source: str,
    out: Path,
    settings: dict[str, Any],
    scenario: Path | None,
    survey: Path | None,
    model: Path | None,
    shares: dict[str, list[float]],
    seeds: int,
    seed: int,
    jobs: int | None,
    force: bool,
    as_json: bool,
) -> None:
    """Find out whether a dynamic lane pays at a counted junction, and on what timetable.

    COUNTS is a count file, a built-in scenario or a scenario file. The answer is in OUT/report.html.
    """
    from dynalane.envs.scenarios.file import read_scenario
    from dynalane.envs.scenarios.options import Options
    from dynalane.experiments.study.conduct import conduct, summary_text
    from dynalane.experiments.study.report import OUTPUTS
    from dynalane.experiments.study.site import counted_site, synthetic_site
    from dynalane.flows.importers import read_counts
    from dynalane.flows.synthetic import PATTERNS

    refuse_overwrite(*(out / name for name in OUTPUTS), force=force)
    given, counts = Options.of(settings), None if source in PATTERNS else Path(source)
    if counts and counts.suffix.lower() == ".toml":
        scenario, counts = counts, read_scenario(counts)[1].counts
    with scenario_options.stdout_to_stderr():
        if counts:
            refining = {
                "survey": read_counts(survey, given.reading) if survey else None,
                "model": model,
                "shares": shares,
                "seed": seed,
            }
            site = counted_site(counts.name, read_counts(counts, given.reading), scenario, given, refining)
        else:
            site = synthetic_site(source, scenario, given)
        with (
            claim(out),
            shared_options.if_stopped("Finished runs are kept. To go on, run the same command again."),
        ):
            summary = conduct(site, out, range(seed, seed + seeds), jobs)
    click.echo(json.dumps(summary, indent=2) if as_json else summary_text(summary, out))
