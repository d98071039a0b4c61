"""``dynalane flows``."""

from pathlib import Path
from typing import Any

import click

from dynalane.experiments.cli import scenario_options, shared_options, stdiff_options
from dynalane.experiments.cli.flags import as_flags
from dynalane.experiments.cli.shared_options import FILE, MODEL, NEW_FILE

_NOT_FOR_FILES = (
    "counts",
    "days",
    "routes",
    "saturation_loss",
    "timing",
    "protocol",
    "phases",
    "sensors",
    "vary",
)


@click.command("flows")
@click.argument("source", metavar="COUNTS")
@click.option("--out", type=NEW_FILE, required=True, metavar="F.rou.xml")
@click.option(
    "--network", type=FILE, help="Your .net.xml or .sumocfg, to route the counted vehicles through."
)
@click.option(
    "--validate",
    metavar="[CONTROLLER]",
    is_flag=False,
    flag_value="native",
    help="With --network, also simulate the routes in SUMO: under its own programmes, or this controller.",
)
@scenario_options.scenario_options(*_NOT_FOR_FILES)
@click.option("--survey", type=FILE, help="Turning counts of the same sites, for STDiff to learn from.")
@click.option("--model", type=MODEL, help="A folder written by refine --save-model, in place of --survey.")
@stdiff_options.shares
@shared_options.seed
@shared_options.force
def command(
    source: str,
    out: Path,
    network: Path | None,
    validate: str | None,
    settings: dict[str, Any],
    seed: int,
    force: bool,
    **stdiff: Any,
) -> None:
    """Write a SUMO flow file, with a .sumocfg beside it.

    With --network, COUNTS holds many signals, or is SUMO's turn counts or edge data, and the routes reproduce it
    on that network. Coarse or gappy counts go through STDiff first.

    Without, COUNTS is a count file, a scenario file or a built-in scenario, and a junction is built for it.
    Time 0 is then the start of the chosen period.
    """
    from dynalane.experiments.routes.built_junction import write_junction

    refining = {name: value for name, value in stdiff.items() if value}
    if network is None:
        if validate:
            raise click.UsageError("--validate goes with --network.")
        files, vehicles = write_junction(source, out, refining=refining, seed=seed, force=force, **settings)
        click.echo(f"Wrote {vehicles:,} vehicles to {out}. Open {files['config']} in SUMO.")
        return

    from dynalane.experiments.routes.output import write_routes

    with scenario_options.stdout_to_stderr():
        written = write_routes(
            source, network, out, refining=refining, validate=validate, seed=seed, force=force, **settings
        )
    click.echo(as_flags(written.summary()))
