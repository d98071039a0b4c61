"""From what a user calls a scenario to the scenario itself."""

import os
from pathlib import Path
from typing import Any

from dynalane.envs.scenarios import grid
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.file import read_scenario
from dynalane.envs.scenarios.junction import JunctionScenario
from dynalane.envs.scenarios.options import Options
from dynalane.envs.scenarios.user_network import NetworkScenario
from dynalane.errors import InputError
from dynalane.flows.synthetic import PATTERNS

ScenarioLike = str | os.PathLike[str] | Scenario


def load_scenario(scenario: ScenarioLike = "tidal", **settings: Any) -> Scenario:
    """A built-in scenario, a ``.toml`` or a ``.sumocfg``, changed by any fields of :class:`Options`."""
    options = Options.of(settings)
    if isinstance(scenario, Scenario):
        options.refuse(*options.given(), because="the scenario is already loaded; give it to load_scenario")
        return scenario
    name = os.fspath(scenario)
    if name.lower() in PATTERNS:
        return JunctionScenario(name.lower(), PATTERNS[name.lower()], options)
    if match := grid.NAME.fullmatch(name.lower()):
        return grid.GridScenario(match, options)
    path = Path(name)
    if name.lower().endswith((".sumocfg", ".xml", ".xml.gz")):
        return NetworkScenario(path, options)
    if path.suffix.lower() != ".toml":
        raise InputError(
            f"There is no scenario {name!r}. Use {', '.join(PATTERNS)}, corridor, grid, a .toml or a .sumocfg file."
        )
    if not path.is_file():
        raise InputError(f"The scenario file {path} does not exist.")
    pattern, stated = read_scenario(path)
    options = options.over(stated)
    if not pattern and options.counts is None:
        raise InputError(f"{path} has no demand: give it a pattern, counts or periods, or pass counts.")
    return JunctionScenario(name, pattern or PATTERNS["day"], options)
