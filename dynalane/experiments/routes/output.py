"""Writing routes that reproduce counts on a user's network, with all that is needed to run and check them."""

import logging
import os
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from dynalane.envs.scenarios.counted_network import CountedNetwork
from dynalane.envs.scenarios.overrides import Options
from dynalane.errors import InputError
from dynalane.experiments.export import beside
from dynalane.experiments.routes import pictures, validation
from dynalane.experiments.routes.refining import fine_counts, read_with_survey
from dynalane.files import guard_outputs, staged
from dynalane.flows.routes.matching import signals_of_sites
from dynalane.flows.routes.neighbours import compare_neighbours
from dynalane.flows.routes.road_counts import RoadCounts
from dynalane.flows.routes.roads import read_roads, signal_ids
from dynalane.flows.routes.sumo_counts import is_sumo_counts, write_edge_data, write_turn_counts
from dynalane.flows.table import select_site, write_spreadsheet
from dynalane.sumo_networks.config import OTHER_INPUTS, SCENARIO_FILES, SumoFiles, is_output, write_config
from dynalane.sumo_networks.definitions import read_whole, remove_travellers, rename_outputs
from dynalane.sumo_networks.inputs import NOWHERE, SumoInputs
from dynalane.sumo_networks.tools import write_xml

_ENDINGS = {
    "config": ".sumocfg",
    "match": ".match.png",
    "neighbours": ".neighbours.csv",
    "validation": ".validation.csv",
    "plot": ".validation.png",
    "turns": ".turns.xml",
    "edges": ".edges.xml",
}
_REPLACED = ("end", "scale", "random", "load-state", "save-state.times", "save-state.period")
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class WrittenRoutes:
    """The result of :func:`write_routes`.

    Attributes:
        files: What was written, by kind.
        vehicles: How many the route file has.
        validation: The table of ``files["validation"]``.
        measures: Those of the simulated episode, if there was one.
    """

    files: dict[str, Path]
    vehicles: int
    validation: pd.DataFrame
    measures: dict[str, Any] | None

    def summary(self) -> str:
        """A few lines for the user."""
        files = self.files
        within = f"of {len(self.validation):,} hourly movements are within GEH {validation.GOOD_GEH:g}"
        lines = [
            f"Wrote {self.vehicles:,} vehicles to {files['routes']}. Open {files['config']} in SUMO.",
            f"Check which roads the counts are on in {files['match']}.",
            f"At the speed limit, {validation.share_within(self.validation, 'routed'):.1%} {within}.",
        ]
        if self.measures:
            share = validation.share_within(self.validation, "simulated")
            jam = " The network locked up." if self.measures.get("jammed") else ""
            lines.append(
                f"In SUMO under {self.measures['controller']}, {share:.1%} are, "
                f"at a mean delay of {self.measures['delay_s']:.0f} s.{jam}"
            )
        else:
            lines.append("Nothing was simulated; `validate` does that.")
        return "\n".join([*lines, f"See {files['validation']} and {files['plot']}."])


def write_routes(
    counts: str | os.PathLike[str] | pd.DataFrame,
    network: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    refining: Mapping[str, Any] | None = None,
    validate: str | None = None,
    seed: int = 0,
    force: bool = False,
    **settings: Any,
) -> WrittenRoutes:
    """Write routes through a network that reproduce the counts at all of its counted junctions.

    Args:
        counts: A count file or table of many sites, or one of SUMO's turn-count or edge-data files.
        network: A ``.net.xml``, or a ``.sumocfg`` whose vehicles the routes replace.
        out: The route file. The other files are named after it.
        refining: Arguments of ``refine``, for counts that are coarse or gappy. ``survey`` may be a file.
        validate: A controller, such as ``"native"``, under which to simulate the routes in SUMO.
        seed: Seeds STDiff, the vehicles and SUMO.
        force: Whether to replace files that exist. An input is never replaced.
        settings: ``day``, ``start``, ``end``, ``at_signal``, ``match`` and the other settings of a scenario.
    """
    options = Options.of(settings)
    options.refuse("counts", "days", "window_s", "duration_s", because="one period of one day is written")
    refining = dict(refining or {})
    files = {"routes": Path(out)} | {kind: beside(Path(out), ending) for kind, ending in _ENDINGS.items()}
    inputs = SumoInputs(SumoFiles.read(Path(network)), with_traffic=False)
    if inputs.files.additional:
        files["additional"] = beside(Path(out), ".add.xml")
    read = [path for path in (counts, *refining.values()) if isinstance(path, str | os.PathLike)]
    guard_outputs(*files.values(), inputs=[*map(Path, read), *inputs.files_read], force=force)

    if is_sumo_counts(counts):
        if refining:
            raise InputError(f"`{next(iter(refining))}` does not apply: SUMO's counts are not refined.")
        settings["counts"] = counts
    else:
        settings |= _matched_and_fine(counts, inputs.files.net, options, refining | {"seed": seed})
    scenario = CountedNetwork(Path(network), Options.of(settings))
    episode = scenario.episode(seed)
    trips = episode.trips()
    if not len(trips.vehicles):
        raise InputError("No vehicle is counted in the period. Check `start`, `end` and `scale`.")
    models = {"routed": validation.at_speed_limit(trips)}
    measures = None
    if validate:
        log.info("Simulating %s vehicles in SUMO under %s.", f"{len(trips.vehicles):,}", validate)
        models["simulated"], measures = validation.simulated(scenario, validate, seed)
    compared = validation.comparison(scenario.match.places, episode.counts, models)

    with staged(files["routes"].parent) as stage:
        paths = {kind: stage / path.name for kind, path in files.items()}
        trips.write(paths["routes"])
        _write_scenario(paths, inputs.files, files["routes"].parent, episode.counts, seed)
        write_turn_counts(paths["turns"], scenario.match.places, episode.counts)
        write_edge_data(paths["edges"], scenario.match, scenario.roads, episode.counts)
        write_spreadsheet(compare_neighbours(scenario.legs, episode.counts), paths["neighbours"])
        write_spreadsheet(compared, paths["validation"])
        pictures.draw_match(paths["match"], scenario.roads, scenario.match, episode.counts)
        pictures.draw_validation(paths["plot"], compared)
    return WrittenRoutes(files, len(trips.vehicles), compared, measures)


def _matched_and_fine(counts: Any, net: Path, options: Options, refining: dict[str, Any]) -> dict[str, Any]:
    """The settings ``counts`` and ``at_signal``: only the sites that are on the network are refined."""
    table, refining = read_with_survey(counts, refining, options.reading)
    if options.site is not None:
        table = select_site(table, options.site)
    signals = signals_of_sites(list(table["site"].unique()), signal_ids(read_roads(net)), options.at_signal)
    table = fine_counts(table[table["site"].isin(list(signals))], options, refining)
    return {"counts": table, "at_signal": signals}


def _write_scenario(
    paths: dict[str, Path], files: SumoFiles, folder: Path, counts: RoadCounts, seed: int
) -> None:
    """The user's configuration without its vehicles and outputs, to be run from ``folder``."""
    read = {option: files.paths(option) for option in OTHER_INPUTS if option not in _REPLACED}
    names = {
        option: [_as_seen_from(folder, path) for path in inputs]
        for option, inputs in {"net-file": (files.net,), **read}.items()
        if inputs
    }
    names["route-files"] = [paths["routes"].name]
    if files.additional:
        root = ET.Element("additional")
        for path in files.additional:
            root.extend(read_whole(path))
        remove_travellers(root)
        rename_outputs(root, lambda name: NOWHERE)
        write_xml(root, paths["additional"])
        names["additional-files"] = [paths["additional"].name]
    kept = {
        option: value
        for option, value in files.options.items()
        if option not in (*SCENARIO_FILES, *OTHER_INPUTS, *_REPLACED) and not is_output(option)
    }
    write_config(
        paths["config"], names, {"time-to-teleport": -1, **kept, "begin": counts.clock_s, "seed": seed}
    )


def _as_seen_from(folder: Path, path: Path) -> str:
    """A relative name if the two lie close together, so that they can be moved together."""
    folder, path = folder.resolve(), path.resolve()
    is_near = any(path.is_relative_to(above) for above in [folder, *folder.parents[:-1]][:3])
    return os.path.relpath(path, folder) if is_near else str(path)
