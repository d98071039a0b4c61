"""Writing an episode as files that plain SUMO runs: flows, a network with a Webster plan, and a configuration."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.heuristics.base import cycle, lanes_open
from dynalane.agents.heuristics.lanes import Static
from dynalane.agents.heuristics.webster import critical_ratios, flow_ratios, green_times
from dynalane.envs.engines.sumo.overlay import VIEW_SETTINGS
from dynalane.envs.episode import JunctionEpisode
from dynalane.envs.scenarios.junction import JunctionScenario
from dynalane.envs.spec import Spec
from dynalane.envs.world import episode_spec
from dynalane.errors import InputError
from dynalane.files import atomic
from dynalane.flows.flow_file import write_flows
from dynalane.sumo_networks.config import write_config
from dynalane.sumo_networks.phasing import planned_greens
from dynalane.sumo_networks.programme import write_programmes


def beside(flows: Path, ending: str) -> Path:
    """The name of a file that goes with a flow file."""
    if "," in flows.name:
        raise InputError(
            f"SUMO cannot load a file with a comma in its name. Choose another than {flows.name}."
        )
    return flows.with_name(flows.name.removesuffix(".xml").removesuffix(".rou") + ending)


def scenario_files(flows: Path) -> dict[str, Path]:
    """The files that go with a flow file, by SUMO's option for each; the configuration's is ``config``."""
    endings = {"net-file": ".net.xml", "gui-settings-file": ".view.xml", "config": ".sumocfg"}
    return {"route-files": flows} | {option: beside(flows, ending) for option, ending in endings.items()}


def export_episode(
    scenario: JunctionScenario, seed: int, flows: Path, modes: NDArray[Any] | None = None
) -> JunctionEpisode:
    """Write the episode of ``seed``. Plain SUMO cannot switch lanes, so they keep ``modes``, or else the best."""
    spec = episode_spec(scenario, seed)
    episode = scenario.episode(seed)
    if modes is None:
        best = Static()
        best.reset(spec, seed)
        modes = np.asarray(best.initial_modes)[0]
    (signal,) = episode.network.signals
    files = scenario_files(flows)
    with atomic(flows) as scratch:
        write_flows(scratch, signal, episode.demand, seed, episode.drivers)
    changes = (int(spec.timing[name][0]) for name in ("yellow_s", "all_red_s"))
    write_programmes(
        episode.network,
        files["net-file"],
        {signal.id: planned_greens(scenario.junctions[0], signal) or _peak_plan(spec, modes)},
        {signal.id: modes.tolist()},
        *changes,
    )
    with atomic(files["gui-settings-file"]) as scratch:
        shutil.copyfile(VIEW_SETTINGS, scratch)
    write_config(
        files.pop("config"),
        {option: [path.name] for option, path in files.items()},
        {"time-to-teleport": -1, "seed": seed},
    )
    return episode


def _peak_plan(spec: Spec, modes: NDArray[Any]) -> dict[int, float]:
    """Webster's greens for the basic cycle, in order, for each movement's busiest hour."""
    own = cycle(spec.signals[0], spec.shape)
    timing = {name: int(values[0]) for name, values in spec.timing.items()}
    hours = np.unique(np.append(np.arange(0, timing["duration_s"], 3600), timing["duration_s"]))
    critical = critical_ratios(
        own, flow_ratios(own, spec.expected(0).means(hours).max(0), lanes_open(spec, 0, modes))
    )
    greens_s = green_times(
        own, critical, timing["yellow_s"] + timing["all_red_s"], timing["min_green_s"], timing["max_red_s"]
    )
    return {int(p): float(greens_s[p]) for p in np.argsort(own.place) if own.basic[p]}
