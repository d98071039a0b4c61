"""Playing a controller through one episode of every member of a world, and the engine to practise on."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from dynalane.agents.controller import as_controller
from dynalane.envs.control.step import Outcome
from dynalane.envs.engines.base import EngineOptions
from dynalane.envs.engines.choice import ENGINES, engine_class, fastest_engine
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.world import World

log = logging.getLogger(__name__)


def practice_engine(scenario: Scenario, job: str) -> str:
    """The fastest engine that can run ``scenario``. If a faster one cannot, the log says why ``job`` is slow."""
    engine = fastest_engine(scenario)
    for faster in ENGINES[ENGINES.index(engine) + 1 :]:
        reason = engine_class(faster).cannot_run(scenario, EngineOptions())
        log.info("%s on the %s engine, since the %s engine cannot run %s.", job, engine, faster, reason)
    return engine


def play(
    world: World, controller: Any, seeds: Sequence[int], watch: Callable[[Outcome], None] | None = None
) -> list[dict[str, Any]]:
    """Each member's measures for the episode of its seed. ``watch`` is called after every step."""
    playing = as_controller(controller)
    out = world.reset(dict(enumerate(seeds)))
    spec = world.spec()
    playing.reset(spec, seeds[0])
    if playing.initial_modes is not None:
        out = world.start_in(playing.initial_modes)
    for _ in range(int((-(-spec.timing["duration_s"] // spec.timing["step_s"])).max())):
        out = world.step(playing.act(out.observation, out.mask))
        if watch:
            watch(out)
    return [world.metrics(member) for member in range(len(seeds))]
