"""``dynalane run``."""

import json
import logging
import shlex
from typing import Any

import click

from dynalane.experiments.cli import scenario_options, shared_options

log = logging.getLogger(__name__)


def _words(ctx: click.Context, param: click.Parameter, value: str) -> list[str]:
    """Split at spaces outside quotes. A backslash stays, since Windows paths have them."""
    lexer = shlex.shlex(value, posix=True)
    lexer.whitespace_split = True
    lexer.escape = lexer.commenters = ""
    try:
        return list(lexer)
    except ValueError:
        raise click.BadParameter(
            "a quote is not closed. Put a path with an apostrophe in double quotes."
        ) from None


@click.command("run")
@click.argument("scenario")
@click.option(
    "--controller",
    default="advanced-mp+queue",
    help="SIGNAL+LANES, a shipped agent, a trained folder or module:object.",
)
@scenario_options.scenario_options()
@shared_options.seed
@scenario_options.engine("sumo")
@click.option(
    "--tune/--no-tune",
    default=None,
    help="Tune a rule first, on other seeds. By default, where the fast engine can.",
)
@click.option("--gui", is_flag=True, help="Watch in SUMO-GUI.")
@click.option(
    "--sumo-args",
    default="",
    callback=_words,
    help='More options for SUMO, as "--tripinfo-output trips.xml".',
)
@click.option(
    "--movements",
    type=shared_options.NEW_FILE,
    help="Write each signal's and movement's queue and delay as CSV.",
)
@shared_options.force
@shared_options.as_json
def command(
    scenario: str, controller: str, settings: dict[str, Any], as_json: bool, **arguments: Any
) -> None:
    """Play one episode of SCENARIO, a built-in name, a .toml or a .sumocfg, and print its measures."""
    from dynalane.experiments.episodes import MEASURES, run_episode

    with scenario_options.stdout_to_stderr():
        result = run_episode(scenario, controller, progress=True, **arguments, **settings)
    if result["trained_on_this_day"]:
        log.warning("%s was trained on this day, so the result flatters it.", controller)
    if result["knows_future"]:
        log.warning(
            "%s is a reference that knows every future vehicle, as no real controller can.", controller
        )
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        name = result["scenario"]["name"] + " (synthetic)" * result["scenario"]["synthetic"]
        click.echo(f"{name}, seed {result['seed']}, {result['engine']} engine")
        click.echo(result["controller"])
        for measure in MEASURES:
            click.echo(f"  {measure:<14}{_shown(result[measure]):>10}")
    if jam := result.get("jam"):
        click.echo(
            f"Jammed from {jam['since_s']} s at {jam['where']}: {jam['vehicles']} vehicles were stuck for good. "
            "The measures say how early the roads locked, and not how well they were controlled.",
            err=as_json,
        )


def _shown(value: float) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format(value, ".2f" if isinstance(value, float) else ",")
