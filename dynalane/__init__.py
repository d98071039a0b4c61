"""Signal and dynamic-lane control for junctions. Importing it registers ``dynalane/Intersection-v0``."""

from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from dynalane.envs.parallel import NetworkEnv

__version__ = "0.1.0"

gymnasium.register(
    "dynalane/Intersection-v0",
    entry_point="dynalane.envs.intersection:IntersectionEnv",
    vector_entry_point="dynalane.envs.vector:IntersectionVectorEnv",
)


def parallel_env(scenario: Any = "grid", **settings: Any) -> "NetworkEnv":
    """A PettingZoo environment with one agent for each signal; see :class:`NetworkEnv` for the settings."""
    from dynalane.envs.parallel import NetworkEnv

    return NetworkEnv(scenario, **settings)
