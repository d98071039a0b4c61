"""``dynalane network``."""

from pathlib import Path

import click

from dynalane.experiments.cli import shared_options

_OUT = click.option(
    "--out",
    type=shared_options.NEW_FOLDER,
    required=True,
    help="A folder for the new scenario.",
)


@click.group("network")
def command() -> None:
    """Inspect, convert and import your own networks."""


@command.command("show")
@click.argument("scenario", type=shared_options.FILE)
def show(scenario: Path) -> None:
    """List the signals of a .sumocfg or .net.xml, with the movements and phases read from it."""
    from dynalane.sumo_networks.config import SumoFiles
    from dynalane.sumo_networks.inputs import SumoInputs

    inputs = SumoInputs(SumoFiles.read(scenario))
    begin_s = inputs.files.begin_s
    network = inputs.network(begin_s, inputs.horizon_s(begin_s))
    for name in sorted(network.plans.keys() - {signal.id for signal in network.signals}):
        click.echo(f"{name}: off in this period, so not controlled")
    for signal in network.signals:
        click.echo(
            f"{signal.id}: {len(signal.stop_lanes)} lanes, {len(signal.dynamic_lanes)} of them dynamic"
        )
        blocked = signal.blocked_movements()
        for m, movement in enumerate(signal.movements):
            remark = ", never green" if m in blocked else ""
            click.echo(f"  movement {m}: {movement.name}, from {movement.route[movement.stop]}{remark}")
        for p, phase in enumerate(signal.phases):
            click.echo(
                f"  phase {p}: {phase.state}" + ("" if phase.name == f"phase {p}" else f" ({phase.name})")
            )
        if signal.timing:
            click.echo("  timing: " + ", ".join(f"{name}={value}" for name, value in signal.timing.items()))


@command.command("add-dynamic-lanes")
@click.argument("scenario", type=shared_options.FILE)
@_OUT
@click.option(
    "--routes",
    type=shared_options.FILE,
    multiple=True,
    help="Route files, if SCENARIO is a .net.xml. Repeatable.",
)
@click.option(
    "--approach",
    "approaches",
    multiple=True,
    metavar="EDGE",
    help="Convert this one. Repeatable; by default, all that qualify.",
)
@click.option("--widen", is_flag=True, help="Build the lanes that an approach or its exits lack.")
@shared_options.force
def add_dynamic_lanes(
    scenario: Path, out: Path, routes: tuple[Path, ...], approaches: tuple[str, ...], widen: bool, force: bool
) -> None:
    """Copy SCENARIO, a .sumocfg or .net.xml, with the leftmost straight lane of its approaches made dynamic."""
    from dynalane.sumo_networks.dynamic_lanes import add_dynamic_lanes

    done = add_dynamic_lanes(scenario, out, routes=routes, approaches=approaches, widen=widen, force=force)
    for edge, lanes in done.added_lanes.items():
        click.echo(f"{edge}: widened by {lanes} lane{'s' * (lanes > 1)}")
    for one in done.conversions:
        click.echo(
            f"{one.edges[-1]}: lane {one.lane} is dynamic for its last {one.solid_m:.0f} m, at signal {one.signal}"
        )
    click.echo(f"Wrote {done.config}")


@command.command("import-cityflow")
@click.argument("roadnet", type=shared_options.FILE)
@click.argument("flow", type=shared_options.FILE)
@_OUT
@shared_options.force
def import_cityflow(roadnet: Path, flow: Path, out: Path, force: bool) -> None:
    """Convert CityFlow's ROADNET and FLOW files (JSON, gzipped or not) into a SUMO scenario."""
    from dynalane.sumo_networks.cityflow import import_cityflow

    done = import_cityflow(roadnet, flow, out, force=force)
    click.echo(f"Imported {done.trips:,} trips over {done.end_s:,} s. Wrote {done.config}")
