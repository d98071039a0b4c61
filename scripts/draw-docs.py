"""Draw the manual's pictures of the layouts, and its animation of a lane switching."""

from pathlib import Path

from dynalane.envs.scenarios.load import load_scenario
from dynalane.experiments.animation import as_gif, film

IMAGES = Path(__file__).parents[1] / "docs" / "images"

for lanes in ("D L S R", "L D S R", "L S SR"):
    (frame,) = film(load_scenario("tidal-medium", lanes=lanes, duration_s=200), "advanced-mp+schedule", 195)
    frame.crop((100, 130, 620, 600)).save(IMAGES / f"layout-{lanes.replace(' ', '').lower()}.png")

swap = load_scenario("tidal", start="00:45", end="01:15", duration_s=1030, timing={"step_s": 1})
(IMAGES / "switch.gif").write_bytes(as_gif(film(swap, "advanced-mp+schedule", 885, "sumo")))
