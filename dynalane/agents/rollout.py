"""Playing a controller through one episode of every member of a world."""

from collections.abc import Callable, Sequence

from dynalane.agents.controller import Controller
from dynalane.envs.control.step import Outcome
from dynalane.envs.world import World


def play(
    world: World, controller: Controller, seeds: Sequence[int], watch: Callable[[Outcome], None] | None = None
) -> list[dict[str, float]]:
    """Each member's measures for the episode of its seed. ``watch`` is called after every step."""
    out = world.reset(dict(enumerate(seeds)))
    spec = world.spec()
    controller.reset(spec, seeds[0])
    if (modes := getattr(controller, "initial_modes", None)) is not None:
        out = world.start_in(modes)
    for _ in range(int((-(-spec.timing["duration_s"] // spec.timing["step_s"])).max())):
        out = world.step(controller.act(out.observation, out.mask))
        if watch:
            watch(out)
    return [world.metrics(member) for member in range(len(seeds))]
