"""``dynalane train``."""

import json
from pathlib import Path
from typing import Any

import click

from dynalane.experiments.cli import scenario_options, shared_options


def _changes(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for text in values:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise click.BadParameter(
                "give a setting and its value, as in gamma_lane=0.95 or attention=false."
            )
        if name in changes:
            raise click.BadParameter(f"{name} is set twice.")
        try:
            changes[name] = json.loads(value.lower())
        except ValueError:
            changes[name] = value.lower()  # a bare word, as in network=frap
    return changes


@click.command("train")
@click.argument("agent")
@click.option("--out", type=shared_options.NEW_FOLDER, required=True, help="The model's folder.")
@click.option(
    "--scenario",
    multiple=True,
    help="What to train on: by default the counts if there are any, or else random. Repeatable for mtgad-plus.",
)
@scenario_options.scenario_options()
@click.option(
    "--budget",
    "budget_s",
    type=shared_options.Duration(),
    help="Time to train in all, before a resume included. 10min, unless --steps is given.",
)
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    help="Steps of single signals to train for in all. Without --budget or --jobs, a seed fixes the weights.",
)
@shared_options.seed
@scenario_options.engine(None)
@click.option(
    "--jobs", type=click.IntRange(min=1), default=1, help="Cores on which mtgad-plus trains; one by default."
)
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_changes,
    help="Change one of the agent's settings. Repeatable.",
)
@click.option(
    "--init", metavar="MODEL", help="Start from the weights of a shipped agent or a trained folder."
)
@click.option("--resume", is_flag=True, help="Continue the model in --out.")
@click.option("--force", is_flag=True, help="Replace a log.csv in --out that train did not write.")
@shared_options.as_json
def command(
    agent: str, out: Path, settings: dict[str, Any], changes: dict[str, Any], as_json: bool, **options: Any
) -> None:
    """Train AGENT: mtgad, mtgad-plus, frap, sb3-dqn, sb3-ppo, sb3-a2c or sb3-maskable-ppo."""
    from dynalane.agents.training import train

    advice = f"The last save is in {out}. To go on, run the same command with --resume."
    with scenario_options.stdout_to_stderr(), shared_options.if_stopped(advice):
        record = train(agent, out, settings=changes, **options, **settings)
    if as_json:
        summary = {key: record[key] for key in ("kind", "trained_s", "steps", "engine", "seed")}
        days = {"days": len(record["days"]), "days_passed_over": record.get("days_passed_over", 0)}
        click.echo(json.dumps(summary | {"out": str(out)} | days, indent=2))
    else:
        spent = f"{record['trained_s']:.0f} s and {record['steps']:,} steps"
        click.echo(f"Trained {record['kind']} for {spent}. Use it with --controller {out}")
