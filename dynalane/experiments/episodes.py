"""Running one controller through one episode, and the record of the result."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from dynalane import __version__, checkpoints
from dynalane.agents.controller import Controller, as_controller
from dynalane.agents.foresight.controller import Foresight
from dynalane.agents.heuristics import tuning
from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.registry import make_controller, model_folder
from dynalane.agents.rollout import play
from dynalane.envs.control.step import Outcome
from dynalane.envs.engines.choice import REFERENCE_ENGINE, fastest_engine
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.load import ScenarioLike, load_scenario, require_vehicles
from dynalane.envs.world import SEEDS, World
from dynalane.errors import InputError
from dynalane.files import guard_outputs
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
    "travel_s",
    "wait_s",
    "stops",
    "jammed",
)

Watcher = Callable[[World, Outcome], None]


def tuned_name(name: str, scenario: Scenario) -> str:
    """A rule pair's name with the parameters that suit ``scenario``; any other controller's name as it is."""
    rules = RuleController.parse(name)
    return tuning.tune(rules, scenario).name if rules and not rules.native else name


def run_episode(
    scenario: ScenarioLike,
    controller: Any,
    seed: int = 0,
    engine: str = REFERENCE_ENGINE,
    *,
    tune: bool | None = False,
    gui: bool = False,
    sumo_args: Sequence[str] = (),
    quiet: bool = False,
    progress: bool = False,
    watch: Watcher | None = None,
    movements: str | os.PathLike[str] | None = None,
    force: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Play one episode.

    Args:
        scenario: What ``load_scenario`` takes, or what it gave.
        controller: A name as for ``make_controller``, a controller, or a model with SB3's ``predict``.
        seed: Decides the vehicles.
        engine: What moves them.
        tune: Whether to tune a named rule first, on other seeds; with None, only where the fast engine can.
        gui: Whether to watch in SUMO-GUI.
        sumo_args: More options for SUMO, as a list of words.
        quiet: Whether to hide the simulator's warnings.
        progress: Whether to show a progress bar on a terminal.
        watch: Called with the world and the outcome after every step.
        movements: A CSV file to write the result's ``movements`` to.
        force: Whether that file may replace one.
        **settings: As for ``load_scenario``.

    Returns:
        The measures at top level, with the settings and versions that produced them. ``movements`` has the queue
        and delay of each signal and movement. If ``jammed``, ``jam`` says since when, where and how many vehicles.
    """
    if not 0 <= seed < SEEDS or seed != int(seed):
        raise InputError(f"`seed` must be a whole number from 0 to {SEEDS - 1}, not {seed}.")
    loaded = load_scenario(scenario, **settings)
    name = os.fspath(controller) if isinstance(controller, str | os.PathLike) else None
    if movements:
        inputs = [*loaded.files_read(), name and name.rpartition(":")[0], *sumo_args]
        guard_outputs(Path(movements), inputs=inputs, force=force, argument="movements")
    playing = as_controller(controller if name is None else make_controller(name))
    tunable = name is not None and isinstance(playing, RuleController) and not playing.native
    if tune and not tunable:
        raise InputError("`tune` is for a named rule with parameters, such as advanced-mp+queue.")
    native = range(len(loaded.networks()[0].signals)) if playing.native else ()
    for setting in ("timing", "phases", "sensors"):
        if native and settings.get(setting):
            raise InputError(f"`{setting}` does not apply: native keeps the network's own programme.")
    if isinstance(playing, Foresight) and settings.get("sensors"):
        raise InputError("`sensors` does not apply: foresight reads none, and knows every vehicle.")
    with World([loaded], engine, gui=gui, sumo_args=sumo_args, native=native, quiet=quiet) as world:
        require_vehicles(loaded)
        if name and tunable and (tune or (tune is None and fastest_engine(loaded) != REFERENCE_ENGINE)):
            playing = make_controller(tuned_name(name, loaded))
        measures = _play(world, playing, int(seed), progress, watch)
        by_movement = world.breakdown(0)
    if movements:
        _write_rows(by_movement, Path(movements))
    folder = model_folder(name) if name else None
    return {
        **measures,
        **({"training_steps": checkpoints.describe(folder).get("steps")} if folder else {}),
        "format": RESULT_FORMAT,
        "controller": playing.name
        if isinstance(playing, RuleController)
        else name or object_name(controller),
        "trained_on_this_day": name is not None and trained_on(name, loaded),
        "knows_future": isinstance(playing, Foresight),
        "scenario": loaded.described(),
        "seed": int(seed),
        "engine": engine,
        "sumo_args": list(sumo_args),
        "versions": {"dynalane": __version__, "sumo": sumo_version()},
        "movements": by_movement,
    }


def object_name(controller: Any) -> str:
    """What to call a controller that was given as an object, a class or a function."""
    return controller.__name__ if hasattr(controller, "__name__") else type(controller).__name__


def _play(
    world: World, controller: Controller, seed: int, progress: bool, watch: Watcher | None
) -> dict[str, Any]:
    if not progress:
        return play(world, controller, [seed], (lambda out: watch(world, out)) if watch else None)[0]
    with tqdm(desc="Simulating", unit="s", leave=False, disable=None) as bar:

        def after_step(out: Outcome) -> None:
            bar.total = world.episodes[0].duration_s
            bar.update(world.elapsed_s(0) - bar.n)
            if watch:
                watch(world, out)

        return play(world, controller, [seed], after_step)[0]


def _write_rows(rows: list[dict[str, Any]], path: Path) -> None:
    import pandas as pd

    from dynalane.flows.table import write_spreadsheet

    write_spreadsheet(pd.DataFrame(rows), path)


def trained_on(name: str, scenario: Scenario) -> bool:
    """Whether the model ``name`` saw one of the scenario's counted days in training."""
    folder = model_folder(name)
    record = checkpoints.describe(folder) if folder else {}
    days = {str(day) for day in scenario.days}
    trainings = [record, *(record.get("started_from") or [])]
    return any(one.get("site") == scenario.site and days & set(one.get("days", ())) for one in trainings)
