"""Filming an episode."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from dynalane.agents.controller import Controller
from dynalane.envs.control.step import Outcome
from dynalane.envs.drawing import draw
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.world import World
from dynalane.experiments.episodes import run_episode


def film(
    scenario: Scenario, controller: str | Controller, start_s: int, engine: str = "fast"
) -> list[Image.Image]:
    """A frame for each step from ``start_s`` to the episode's end."""
    frames = []

    def shoot(world: World, out: Outcome) -> None:
        if world.elapsed_s(0) > start_s:
            frames.append(Image.fromarray(draw(world, 0)))

    run_episode(scenario, controller, engine=engine, watch=shoot)
    return frames


def as_gif(frames: Sequence[Image.Image], frame_ms: int = 130) -> bytes:
    """The frames as a looping GIF. They share one palette, so that only what moves is stored."""
    palette = Image.fromarray(np.vstack([np.asarray(frame) for frame in frames[::7]])).quantize(
        160, Image.Quantize.FASTOCTREE
    )
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    data = io.BytesIO()
    first.save(data, "GIF", save_all=True, append_images=rest, duration=frame_ms, loop=0)
    return data.getvalue()
