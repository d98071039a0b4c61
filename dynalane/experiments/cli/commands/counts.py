"""``dynalane counts``."""

from pathlib import Path

import click

from dynalane.experiments.cli import shared_options
from dynalane.experiments.cli.count_options import reading_options
from dynalane.files import guard_outputs
from dynalane.flows.importers import ReadOptions, read_counts


@click.command("counts")
@click.argument("file", type=shared_options.FILE)
@click.option("--site", help="Keep only this site.")
@click.option("--out", type=shared_options.NEW_FILE, help="Write here; .gz compresses.")
@shared_options.force
@reading_options
def command(file: Path, site: str | None, out: Path | None, force: bool, reading: ReadOptions) -> None:
    """Print a count file (CSV, xls or xlsx) as the count table.

    What was read, assumed and left out is reported on stderr.
    """
    from dynalane.flows.table import csv_chunks, select_site, write_table

    if out:
        guard_outputs(out, inputs=[file], force=force)
    table = read_counts(file, reading)
    if site is not None:
        table = select_site(table, site)
    if out:
        write_table(table, out)
    else:
        for chunk in csv_chunks(table):
            click.echo(chunk.encode(), nl=False)
