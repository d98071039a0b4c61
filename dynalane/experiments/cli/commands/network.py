"""``dynalane network``."""

import logging
from pathlib import Path

import click

from dynalane.errors import InputError
from dynalane.experiments.cli import shared_options
from dynalane.files import refuse_overwrite, staged

log = logging.getLogger(__name__)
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
@click.argument("scenario")
def show(scenario: str) -> None:
    """List the signals of a .sumocfg or .net.xml, with the movements and phases read from it."""
    from dynalane.sumo_networks.config import SumoFiles
    from dynalane.sumo_networks.inputs import SumoInputs

    inputs = SumoInputs(SumoFiles.read(Path(scenario)))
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
@shared_options.force
def add_dynamic_lanes(
    scenario: Path, out: Path, routes: tuple[Path, ...], approaches: tuple[str, ...], force: bool
) -> None:
    """Copy SCENARIO, a .sumocfg or .net.xml, with the leftmost straight lane of its approaches made dynamic."""
    from dynalane.flows.flow_file import write_config
    from dynalane.sumo_networks.config import SumoFiles
    from dynalane.sumo_networks.dynamic_lanes import convert, plan_conversions, reroute
    from dynalane.sumo_networks.read import read_network
    from dynalane.sumo_networks.tools import Scratch, write_xml
    from dynalane.sumo_networks.xml_files import parse_xml

    files = SumoFiles.read(scenario, routes)
    lists = {"net-file": (files.net,), "route-files": files.routes, "additional-files": files.additional}
    copies = {
        path: out / path.name.removesuffix(".gz").replace(",", "_")
        for paths in lists.values()
        for path in paths
    }
    config = out / f"{scenario.name.split('.')[0]}.sumocfg"
    outputs = {path.resolve() for path in (config, *copies.values())}
    if outputs & {path.resolve() for path in files.inputs} or len(outputs) <= len(copies):
        raise InputError(
            "Choose an --out that holds none of the input files, and give the inputs different names."
        )
    refuse_overwrite(*outputs, force=force)
    network, scratch = read_network(files.net, files.additional), Scratch()
    conversions, refused = plan_conversions(files, network, approaches)
    refused |= convert(files, network, conversions, scratch.path / "new.net.xml")
    for edge, reason in refused.items():
        log.info("%s does not qualify: %s.", edge, reason)
    if not conversions or (approaches and refused):
        raise InputError(
            f"{'A chosen approach does not qualify' if approaches else 'No approach qualifies'}; nothing was written."
        )
    kept = {
        name: value
        for name, value in files.options.items()
        if name not in lists and not name.endswith(("-file", "-files"))
    }
    names = {option: [copies[path].name for path in paths] for option, paths in lists.items() if paths}
    with staged(out) as stage:
        for source, copy in copies.items():
            root = parse_xml(scratch.path / "new.net.xml" if source == files.net else source)
            if source != files.net:
                reroute(root, {one.edge for one in conversions})
            write_xml(root, stage / copy.name)
        write_config(stage / config.name, names, kept)
    for one in conversions:
        click.echo(
            f"{one.edge}: lane {one.lane} is dynamic for its last {one.solid_m:.0f} m, at signal {one.signal}"
        )
    click.echo(f"Wrote {config}")


@command.command("import-cityflow")
@click.argument("roadnet", type=shared_options.FILE)
@click.argument("flow", type=shared_options.FILE)
@_OUT
@shared_options.force
def import_cityflow(roadnet: Path, flow: Path, out: Path, force: bool) -> None:
    """Convert CityFlow's ROADNET and FLOW files (JSON, gzipped or not) into a SUMO scenario."""
    from dynalane.flows.flow_file import write_config
    from dynalane.sumo_networks import cityflow

    net, routes, config = (out / f"scenario.{ending}" for ending in ("net.xml", "rou.xml", "sumocfg"))
    refuse_overwrite(net, routes, config, force=force)
    with staged(out) as stage:
        vehicles, end_s = cityflow.import_cityflow(roadnet, flow, stage / net.name, stage / routes.name)
        names = {"net-file": [net.name], "route-files": [routes.name]}
        write_config(stage / config.name, names, {"begin": 0, "end": end_s})
    click.echo(f"Imported {vehicles:,} trips over {end_s:,} s. Wrote {config}")
