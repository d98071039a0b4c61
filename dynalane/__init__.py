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
    from dynalane.agents.training import train
    from dynalane.envs.parallel import ParallelNetworkEnv as parallel_env
    from dynalane.envs.scenarios.load import load_scenario
    from dynalane.experiments.bench.benchmark import bench
    from dynalane.experiments.episodes import run_episode
    from dynalane.experiments.routes.output import write_routes
    from dynalane.experiments.study.conduct import study
    from dynalane.experiments.study.screen import screen
    from dynalane.flows.importers import read_counts
    from dynalane.stdiff_bridge.bridge import refine
    from dynalane.sumo_networks.cityflow import import_cityflow
    from dynalane.sumo_networks.dynamic_lanes import add_dynamic_lanes

__version__ = "0.1.0"
__all__ = [
    "Predicting",
    "add_dynamic_lanes",
    "bench",
    "import_cityflow",
    "load_scenario",
    "make_controller",
    "parallel_env",
    "read_counts",
    "refine",
    "run_episode",
    "screen",
    "study",
    "train",
    "write_routes",
]

_PLACES = {
    "Predicting": "agents.predicting:Predicting",
    "add_dynamic_lanes": "sumo_networks.dynamic_lanes:add_dynamic_lanes",
    "bench": "experiments.bench.benchmark:bench",
    "import_cityflow": "sumo_networks.cityflow:import_cityflow",
    "load_scenario": "envs.scenarios.load:load_scenario",
    "make_controller": "agents.registry:make_controller",
    "parallel_env": "envs.parallel:ParallelNetworkEnv",
    "read_counts": "flows.importers:read_counts",
    "refine": "stdiff_bridge.bridge:refine",
    "run_episode": "experiments.episodes:run_episode",
    "screen": "experiments.study.screen:screen",
    "study": "experiments.study.conduct:study",
    "train": "agents.training:train",
    "write_routes": "experiments.routes.output:write_routes",
}

# The environments check their own use. Gymnasium's checking wrappers would cost a measurable part of a step, and
# its passive checker does not recover from a refused first reset.
for _name in ("Intersection", "Network"):
    gymnasium.register(
        f"dynalane/{_name}-v0",
        entry_point=f"dynalane.envs.single:{_name}Env",
        vector_entry_point=f"dynalane.envs.vector:{_name}VectorEnv",
        order_enforce=False,
        disable_env_checker=True,
    )


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    if name not in _PLACES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, attribute = _PLACES[name].split(":")
    return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
