"""``dynalane screen``."""

from pathlib import Path
from typing import Any

import click

from dynalane.experiments.cli import shared_options
from dynalane.experiments.cli.count_options import reading_options
from dynalane.experiments.cli.flags import as_flags

_SHOWN = 10


@click.command("screen")
@click.argument("counts", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=shared_options.NEW_FOLDER, required=True, help="A folder for the ranking.")
@click.option("--lanes", type=shared_options.FILE, help="A table of the sites' lanes: site, approach, lanes.")
@click.option("--saturation-loss", type=float, help="Of a dynamic lane; by default the field's, 0.23.")
@reading_options
@shared_options.jobs
@shared_options.force
@shared_options.as_json
def command(counts: Path, out: Path, as_json: bool, **arguments: Any) -> None:
    """Rank many sites by what a dynamic lane, or repainting, could save.

    COUNTS is a count file with many sites, or a folder of count files. The ranking is in OUT/ranking.csv
    and OUT/report.html.
    """
    from dynalane.experiments.study.screen import screen

    ranking = screen(counts, out, **arguments)
    for row in ranking[ranking["finding"] == "unreadable"].itertuples():
        click.echo(f"Not screened, {row.site}: {as_flags(row.note)}", err=True)
    if as_json:
        click.echo(ranking.to_json(orient="records", indent=2))
        return
    sites = ranking.drop_duplicates(["file", "site"])
    worth = sites[sites["worth_study"]]
    click.echo(f"Worth a study: {len(worth)} of {len(sites)} sites.")
    for row in worth.head(_SHOWN).itertuples():
        saved_h = getattr(row, f"{row.finding}_vehicle_hours")
        click.echo(
            f"  {row.site}, from {row.approach}: {row.finding}, about {saved_h:,.1f} vehicle-hours a day"
        )
    click.echo(f"Report: {out / 'report.html'}")
