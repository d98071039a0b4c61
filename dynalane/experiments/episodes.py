"""Running one controller through one episode, and the record of the result."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from dynalane import __version__, checkpoints
from dynalane.agents.controller import Controller
from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.heuristics.tuning import tune
from dynalane.agents.registry import make_controller, model_folder
from dynalane.agents.rollout import play
from dynalane.envs.control.step import Outcome
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.world import World
from dynalane.sumo_networks.tools import sumo_version

RESULT_FORMAT = 1
MEASURES = (
    "queue",
    "delay_s",
    "max_wait_s",
    "demand",
    "arrived",
    "unfinished",
    "teleports",
    "collisions",
    "lane_switches",
)
log = logging.getLogger(__name__)

Watcher = Callable[[World, Outcome], None]


def tuned_name(name: str, scenario: Scenario) -> str:
    """A rule pair's name with the parameters that suit ``scenario``; any other controller's name as it is."""
    rules = RuleController.parse(name)
    return tune(rules, scenario).name if rules and not rules.native else name


def run_episode(
    scenario: Scenario,
    controller: str | Controller,
    seed: int = 0,
    engine: str = "sumo",
    *,
    gui: bool = False,
    sumo_args: Sequence[str] = (),
    watch: Watcher | None = None,
) -> dict[str, Any]:
    """The measures of one episode at top level, with the settings and versions that produced them."""
    playing = make_controller(controller) if isinstance(controller, str) else controller
    native = range(len(scenario.networks()[0].signals)) if getattr(playing, "native", False) is True else ()
    with World([scenario], engine, gui=gui, sumo_args=sumo_args, native=native) as world:
        (measures,) = play(world, playing, [seed], (lambda out: watch(world, out)) if watch else None)
    name = controller if isinstance(controller, str) else type(controller).__name__
    return {
        **measures,
        "format": RESULT_FORMAT,
        "controller": playing.name if isinstance(playing, RuleController) else name,
        "trained_on_this_day": trained_on(name, scenario),
        "scenario": scenario.described(),
        "seed": seed,
        "engine": engine,
        "sumo_args": list(sumo_args),
        "versions": {"dynalane": __version__, "sumo": sumo_version()},
    }


def trained_on(name: str, scenario: Scenario) -> bool:
    """Whether the model ``name`` saw one of the scenario's counted days in training."""
    folder = model_folder(name)
    record = checkpoints.describe(folder) if folder else {}
    days = {str(day) for day in scenario.days}
    trainings = [record, *(record.get("started_from") or [])]
    return any(one.get("site") == scenario.site and days & set(one.get("days", ())) for one in trainings)
