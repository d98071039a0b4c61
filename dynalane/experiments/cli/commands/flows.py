"""``dynalane flows``."""

from pathlib import Path
from typing import Any

import click

from dynalane.errors import InputError
from dynalane.experiments.cli import scenario_options, shared_options
from dynalane.files import refuse_overwrite, staged


@click.command("flows")
@click.argument("source", metavar="COUNTS")
@click.option("--out", type=shared_options.NEW_FILE, required=True, metavar="F.rou.xml")
@scenario_options.scenario_options("counts", "days", "saturation_loss", "routes", "at_signal")
@shared_options.seed
@shared_options.force
def command(source: str, out: Path, settings: dict[str, Any], seed: int, force: bool) -> None:
    """Write a SUMO flow file, with the network and a .sumocfg beside it.

    COUNTS is a count file, a scenario file or a built-in scenario. Time 0 is the start of the chosen period.
    """
    from dynalane.envs.scenarios.junction import JunctionScenario
    from dynalane.envs.scenarios.load import load_scenario
    from dynalane.experiments.export import export_episode, scenario_files
    from dynalane.flows.synthetic import PATTERNS

    if "," in out.name:
        raise InputError(f"SUMO cannot load a file with a comma in its name. Choose another than {out.name}.")
    files = scenario_files(out)
    refuse_overwrite(*files.values(), force=force)
    if source in PATTERNS or source.lower().endswith(".toml"):
        scenario = load_scenario(source, **settings)
    else:
        scenario = load_scenario("day", counts=Path(source), **settings)
    if not isinstance(scenario, JunctionScenario):
        raise InputError(f"{source} is not a scenario of one built junction.")
    with staged(out.parent) as stage:
        episode = export_episode(scenario, seed, stage / out.name)
    click.echo(f"Wrote {episode.demand.total:,} vehicles to {out}. Open {files['config']} in SUMO.")
