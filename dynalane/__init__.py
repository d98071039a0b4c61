"""Signal and dynamic-lane control for junctions.

Importing it registers the Gymnasium environments. The functions in ``__all__`` are imported when they are
first used, so the import loads neither torch nor SUMO.
"""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from dynalane.agents.predicting import Predicting
    from dynalane.agents.registry import make_controller
    from dynalane.envs.parallel import NetworkEnv as parallel_env
    from dynalane.envs.scenarios.load import load_scenario
    from dynalane.experiments.episodes import run_episode
    from dynalane.flows.importers import read_counts
    from dynalane.stdiff_bridge.bridge import refine

__version__ = "0.1.0"
__all__ = [
    "Predicting",
    "load_scenario",
    "make_controller",
    "parallel_env",
    "read_counts",
    "refine",
    "run_episode",
]

_PLACES = {
    "Predicting": "agents.predicting:Predicting",
    "load_scenario": "envs.scenarios.load:load_scenario",
    "make_controller": "agents.registry:make_controller",
    "parallel_env": "envs.parallel:NetworkEnv",
    "read_counts": "flows.importers:read_counts",
    "refine": "stdiff_bridge.bridge:refine",
    "run_episode": "experiments.episodes:run_episode",
}

gymnasium.register(
    "dynalane/Intersection-v0",
    entry_point="dynalane.envs.intersection:IntersectionEnv",
    vector_entry_point="dynalane.envs.vector:IntersectionVectorEnv",
)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    if name not in _PLACES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, attribute = _PLACES[name].split(":")
    return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
