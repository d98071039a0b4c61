"""The engines by name, and the choice between them. No other module needs to know which is which."""

from dynalane.envs.engines.base import Engine, EngineOptions
from dynalane.envs.scenarios.base import Scenario
from dynalane.errors import InputError

ENGINES = ("sumo", "fast")
"""From the most faithful to the fastest."""
REFERENCE_ENGINE = ENGINES[0]
"""The engine that runs everything."""


def engine_class(name: str) -> type[Engine]:
    """The engine called ``name``, imported only now."""
    if name == "sumo":
        from dynalane.envs.engines.sumo.engine import SumoEngine

        return SumoEngine
    if name == "fast":
        from dynalane.envs.engines.fast.engine import FastEngine

        return FastEngine
    raise InputError(f"There is no engine {name!r}; there are {' and '.join(ENGINES)}.")


def fastest_engine(scenario: Scenario) -> str:
    """The name of the fastest engine that can run ``scenario``."""
    return next(
        name for name in reversed(ENGINES) if not engine_class(name).cannot_run(scenario, EngineOptions())
    )


def require_members(engine: str, members: int) -> None:
    """Refuse a batch that the engine cannot hold."""
    most = engine_class(engine).max_members
    if not 1 <= members <= most:
        raise InputError(f"The {engine} engine runs 1 to {most} environments, not {members}.")
