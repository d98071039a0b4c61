"""From what a user calls a scenario to the scenario itself."""

import os
from pathlib import Path
from typing import Any

from dynalane.envs.scenarios import grid, towns
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.file import read_scenario_file
from dynalane.envs.scenarios.junction import JunctionScenario
from dynalane.envs.scenarios.overrides import Options
from dynalane.envs.scenarios.user_network import NetworkScenario
from dynalane.errors import InputError
from dynalane.flows.synthetic import PATTERNS
from dynalane.sumo_networks.config import CONFIG_ENDINGS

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
    if match := towns.NAME.fullmatch(name.lower()):
        return towns.TownsScenario(match, options)
    path = Path(name)
    if name.lower().endswith((*CONFIG_ENDINGS, ".xml", ".xml.gz")):
        return _on_network(path, options, name)
    if path.suffix.lower() != ".toml":
        raise InputError(
            f"There is no scenario {name!r}. Use {', '.join(PATTERNS)}, corridor, grid, towns, centres, "
            "a .toml or a .sumocfg file."
        )
    pattern, stated, network = read_scenario_file(path)
    options = options.over(stated)
    if network:
        return _on_network(network, options, name)
    if not pattern and options.counts is None:
        raise InputError(f"{path} has no demand: give it a pattern, counts or periods, or pass counts.")
    return JunctionScenario(name, pattern or PATTERNS["day"], options)


def _on_network(path: Path, options: Options, name: str) -> Scenario:
    if options.counts is None:
        return NetworkScenario(path, options, name)
    from dynalane.envs.scenarios.counted_network import CountedNetwork  # loads pandas and SciPy

    return CountedNetwork(path, options, name)


def require_vehicles(scenario: Scenario) -> None:
    """Stop if no vehicle is due in the scenario's period: every measure would be 0, and look like a success."""
    if isinstance(scenario, NetworkScenario):
        scenario.require_vehicles()
    elif len(scenario.days) <= 1 and not scenario.options.window_s:  # otherwise each seed has its own period
        episode = scenario.episode(0)
        if not any(episode.expected_flows(signal).per_hour.any() for signal in episode.network.signals):
            raise InputError(
                f"{scenario.name} has no vehicles in the period. Check `start`, `end` and `scale`."
            )
