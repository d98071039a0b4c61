"""``dynalane demo``."""

import itertools
from pathlib import Path

import click

from dynalane.experiments.cli import shared_options
from dynalane.files import claim, guard_outputs

_SEEDS = range(3)


@click.command("demo")
@click.option("--out", type=shared_options.NEW_FOLDER, help="By default, a new folder in runs.")
@shared_options.jobs
@shared_options.force
@shared_options.as_json
def command(out: Path | None, jobs: int | None, force: bool, as_json: bool) -> None:
    """Study built-in coarse counts: STDiff, flow file, SUMO, MT-GAD against the rules, and a report."""
    import json

    from dynalane.envs.scenarios.overrides import Options
    from dynalane.experiments.study.conduct import conduct, summary_text
    from dynalane.experiments.study.demo import demo_counts
    from dynalane.experiments.study.report import OUTPUTS
    from dynalane.experiments.study.site import ASSUMED_LANES, counted_site
    from dynalane.flows.importers import read_counts
    from dynalane.flows.table import write_table

    names = (Path("runs", "demo" if n == 1 else f"demo-{n}") for n in itertools.count(1))
    out = out or next(folder for folder in names if not folder.exists())
    guard_outputs(*(out / name for name in (*OUTPUTS[:-1], "counts.csv")), inputs=[], force=force)
    with claim(out):
        write_table(demo_counts(), out / "counts.csv")
        site = counted_site(
            "counts.csv", read_counts(out / "counts.csv"), None, Options(lanes=ASSUMED_LANES), {}
        )
        site.assumptions.insert(0, "The counts are synthetic.")
        summary = conduct(site, out, _SEEDS, jobs)
    click.echo(json.dumps(summary, indent=2) if as_json else summary_text(summary, out))
