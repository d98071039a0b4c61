"""``dynalane run``."""

import json
import logging
import shlex
from typing import Any

import click

from dynalane.experiments.cli import scenario_options, shared_options

log = logging.getLogger(__name__)


@click.command("run")
@click.argument("scenario")
@click.option(
    "--controller",
    default="advanced-mp+queue",
    help="SIGNAL+LANES, a shipped agent, a trained folder or module:object.",
)
@scenario_options.scenario_options("days")
@shared_options.seed
@scenario_options.engine("sumo")
@click.option(
    "--tune/--no-tune",
    default=None,
    help="Tune a rule first, on other seeds. By default, where the fast engine can.",
)
@click.option("--gui", is_flag=True, help="Watch in SUMO-GUI.")
@click.option("--sumo-args", default="", help='More options for SUMO, as "--tripinfo-output trips.xml".')
@shared_options.as_json
def command(
    scenario: str,
    controller: str,
    settings: dict[str, Any],
    seed: int,
    engine: str,
    tune: bool | None,
    gui: bool,
    sumo_args: str,
    as_json: bool,
) -> None:
    """Play one episode of SCENARIO, a built-in name, a .toml or a .sumocfg, and print its measures."""
    from tqdm import tqdm

    from dynalane.envs.scenarios.load import load_scenario
    from dynalane.experiments.episodes import MEASURES, run_episode, tuned_name

    try:
        words = shlex.split(sumo_args)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--sumo-args") from None
    with scenario_options.stdout_to_stderr():
        loaded = load_scenario(scenario, **settings)
        if tune or (tune is None and not loaded.sumo_only):
            controller = tuned_name(controller, loaded)
        steps = -(-loaded.episode(seed).duration_s // loaded.timing.step_s)
        with tqdm(total=steps, desc="Simulating", unit="step", leave=False, disable=None) as bar:
            result = run_episode(
                loaded, controller, seed, engine, gui=gui, sumo_args=words, watch=lambda *_: bar.update()
            )
    if result["trained_on_this_day"]:
        log.warning("%s was trained on this day, so the result flatters it.", controller)
    if as_json:
        click.echo(json.dumps(result, indent=2))
        return
    click.echo(
        f"{loaded.name}{' (synthetic)' * loaded.synthetic}, seed {seed}, {engine} engine\n{result['controller']}"
    )
    for name in MEASURES:
        click.echo(f"  {name:<14}{result[name]:>10{'.2f' if isinstance(result[name], float) else ','}}")
