"""``dynalane demo``."""

import itertools
import json
from pathlib import Path

import click

from dynalane.experiments.cli import shared_options


@click.command("demo")
@click.option(
    "--out", type=shared_options.NEW_FOLDER, help="By default, a new folder in runs; with --force, runs/demo."
)
@shared_options.jobs
@shared_options.force
@shared_options.as_json
def command(out: Path | None, jobs: int | None, force: bool, as_json: bool) -> None:
    """Study built-in coarse counts: STDiff, flow file, SUMO, MT-GAD against the rules, and a report."""
    from dynalane.experiments.study.demo import demo
    from dynalane.experiments.study.report import summary_text

    names = (Path("runs", "demo" if n == 1 else f"demo-{n}") for n in itertools.count(1))
    out = out or next(folder for folder in names if force or not folder.exists())
    summary = demo(out, jobs, force)
    click.echo(json.dumps(summary, indent=2) if as_json else summary_text(summary, out))
