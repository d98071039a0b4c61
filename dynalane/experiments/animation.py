"""Filming an episode."""

from PIL import Image

from dynalane.agents.controller import Controller
from dynalane.envs.drawing import draw
from dynalane.envs.rules.step import Outcome
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.world import World
from dynalane.experiments.episodes import run_episode


def film(
    scenario: Scenario, controller: str | Controller, start_s: int, engine: str = "fast"
) -> list[Image.Image]:
    """A frame for each step from ``start_s`` to the episode's end."""
    frames = []

    def shoot(world: World, out: Outcome) -> None:
        if world.state.junction["elapsed_s"][0] > start_s:
            frames.append(Image.fromarray(draw(world, 0)))

    run_episode(scenario, controller, engine=engine, watch=shoot)
    return frames
