"""``dynalane train``."""

import json
from pathlib import Path
from typing import Any

import click

from dynalane import checkpoints
from dynalane.experiments.cli import scenario_options, shared_options

_EPISODE_S = 3600  # training plays random stretches of this length, so that a batch spans the whole day


def _changes(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    try:
        return {
            name.strip(): json.loads(value.lower()) for name, value in (text.split("=") for text in values)
        }
    except ValueError:
        raise click.BadParameter(
            "give a setting and its value, as in gamma_lane=0.95 or attention=false."
        ) from None


@click.command("train")
@click.argument("agent")
@click.option("--out", type=shared_options.NEW_FOLDER, required=True, help="The model's folder.")
@click.option("--scenario", help="What to train on. By default the counts if there are any, or else random.")
@scenario_options.scenario_options()
@click.option(
    "--budget",
    type=shared_options.Duration(),
    default="10min",
    help="Time to train in all, before a resume included.",
)
@shared_options.seed
@scenario_options.engine(None)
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
@shared_options.as_json
def command(
    agent: str,
    out: Path,
    scenario: str | None,
    settings: dict[str, Any],
    budget: float,
    seed: int,
    engine: str | None,
    changes: dict[str, Any],
    init: str | None,
    resume: bool,
    as_json: bool,
) -> None:
    """Train AGENT: mtgad, mtgad-plus, frap, sb3-dqn, sb3-ppo, sb3-a2c or sb3-maskable-ppo."""
    from dynalane.agents.registry import learner_factory, model_folder
    from dynalane.agents.training import TrainingRun
    from dynalane.envs.scenarios.load import load_scenario

    start = model_folder(init) if init else None
    if init and not start:
        raise click.BadParameter(f"{init} is neither a shipped agent nor a folder.", param_hint="--init")
    build = learner_factory(agent, changes, out if resume and (out / checkpoints.INDEX).exists() else start)
    if "counts" in settings and not {"day", "days"} & set(settings):
        settings["days"] = ("0001-01-01", "9999-12-31")
    with scenario_options.stdout_to_stderr():
        loaded = load_scenario(
            scenario or ("day" if "counts" in settings else "random"), window_s=_EPISODE_S, **settings
        )
        engine = engine or ("sumo" if loaded.sumo_only else "fast")
        with shared_options.if_stopped(
            f"The last save is in {out}. To go on, run the same command with --resume."
        ):
            record = TrainingRun(agent, loaded, out, budget, engine, seed, start).train(build, resume)
    summary = {key: record[key] for key in ("kind", "trained_s", "steps", "engine", "seed")}
    summary |= {"out": str(out), "days": len(loaded.days), "days_passed_over": len(loaded.passed_over)}
    text = f"Trained {agent} for {record['trained_s']:.0f} s and {record['steps']:,} steps."
    text += f" Use it with --controller {out}"
    click.echo(json.dumps(summary, indent=2) if as_json else text)
