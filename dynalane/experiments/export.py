"""Writing an episode as files that plain SUMO runs: flows, a network with a Webster plan, and a configuration."""

import shutil
from collections.abc import Mapping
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
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.scenarios.overrides import Options
from dynalane.envs.spec import Spec
from dynalane.envs.world import episode_spec
from dynalane.errors import InputError
from dynalane.experiments.routes.refining import fine_counts, read_with_survey
from dynalane.files import atomic, guard_outputs, staged
from dynalane.flows.flow_file import write_flows
from dynalane.flows.routes.sumo_counts import is_sumo_counts
from dynalane.flows.synthetic import PATTERNS
from dynalane.flows.table import select_site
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


def write_junction(
    source: str,
    out: Path,
    *,
    refining: Mapping[str, Any] | None = None,
    seed: int = 0,
    force: bool = False,
    **settings: Any,
) -> tuple[dict[str, Path], int]:
    """Write a built junction's episode as the flow file ``out``, and the files that go with it.

    Args:
        source: A count file, a scenario file or a built-in scenario.
        refining: Arguments of ``refine``. If there are any, the counts go through STDiff first.
        settings: Those of a scenario.

    Returns:
        The files, as ``scenario_files`` names them, and the number of vehicles.
    """
    files = scenario_files(out)
    refining = dict(refining or {})
    guard_outputs(*files.values(), inputs=[source, refining.get("survey")], force=force)
    if source in PATTERNS or source.lower().endswith(".toml"):
        if refining:
            raise InputError(f"`{next(iter(refining))}` does not apply: {source} is not a count file.")
        scenario = load_scenario(source, **settings)
    elif is_sumo_counts(source):
        raise InputError(f"{source} can only count the roads of a network. Give that with `network`.")
    elif refining:
        options = Options.of(settings)
        table, refining = read_with_survey(source, refining, options.reading)
        table = select_site(table, options.site)
        scenario = load_scenario(
            "day", counts=fine_counts(table, options, refining | {"seed": seed}), **settings
        )
    else:
        scenario = load_scenario("day", counts=Path(source), **settings)
    if not isinstance(scenario, JunctionScenario):
        raise InputError(f"{source} is not a scenario of one built junction.")
    guard_outputs(*files.values(), inputs=scenario.files_read(), force=force)
    with staged(out.parent) as stage:
        return files, export_episode(scenario, seed, stage / out.name).demand.total


def export_episode(
    scenario: JunctionScenario, seed: int, flows: Path, modes: NDArray[Any] | None = None
) -> JunctionEpisode:
    """Write the episode of ``seed``. Plain SUMO cannot switch lanes, so they keep ``modes``, or else the best."""
    spec = episode_spec(scenario, seed)
    episode = scenario.episode(seed)
    if modes is None:
        best = Static()
        best.reset(spec, seed)
        modes = best.initial_modes[0]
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
