"""Counted against simulated vehicles, for each movement and hour."""

import collections
import itertools
import xml.etree.ElementTree as ET
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynalane.envs.scenarios.counted_network import CountedNetwork
from dynalane.experiments.episodes import run_episode
from dynalane.flows.intervals import Floats, Ints
from dynalane.flows.period import clock
from dynalane.flows.routes.road_counts import Place, RoadCounts
from dynalane.flows.routes.roads import Way
from dynalane.flows.routes.trips import Trips
from dynalane.sumo_networks.tools import Scratch
from dynalane.sumo_networks.xml_files import seconds

GOOD_GEH = 5.0

Journeys = Iterable[tuple[Way, Floats]]
"""Each route with ``[vehicles, roads + 1]``: when its vehicles set out, and left each road; -1 for never."""


def geh(counted: Any, modelled: Any) -> Floats:
    """The GEH statistic of two hourly volumes; 0 where both are 0."""
    return np.asarray(np.abs(modelled - counted) * np.sqrt(2 / np.maximum(modelled + counted, 1)))


def comparison(places: Sequence[Place], counts: RoadCounts, models: dict[str, Journeys]) -> pd.DataFrame:
    """A row for each place and hour, with the vehicles of each model and their GEH against the count.

    GEH is defined on hourly volumes, so a part of an hour is scaled up to one.
    """
    hourly = counts.between(counts.hours_s())
    edges_s = hourly.clock_s + hourly.edges_s
    place, hour = np.nonzero(hourly.known.T)
    table = pd.DataFrame(places).assign(way=[" ".join(one.way) for one in places]).iloc[place]
    table = table.rename(columns={"way": "roads"})[["site", "approach", "turn", "roads"]].reset_index(
        drop=True
    )
    times = np.array([clock(second) for second in edges_s.tolist()])
    table = table.assign(start=times[hour], end=times[hour + 1], counted=hourly.vehicles[hour, place])
    to_hourly = 3600 / np.diff(edges_s)[hour]
    for name, journeys in models.items():
        table[name] = _passing(places, journeys, edges_s)[hour, place]
        table[f"{name}_geh"] = geh(table["counted"] * to_hourly, table[name] * to_hourly).round(2)
    return table


def share_within(table: pd.DataFrame, model: str) -> float:
    """The share of a comparison's rows whose GEH is below ``GOOD_GEH``."""
    return float((table[f"{model}_geh"] < GOOD_GEH).mean())


def at_speed_limit(trips: Trips) -> Journeys:
    """The journeys of a route file, if nothing held the vehicles up."""
    departures_s = pd.Series(trips.vehicles["depart_s"]).groupby(trips.vehicles["stream"])
    for number, times_s in departures_s:
        route = trips.routes[number]
        driving_s = [trips.roads[name].length_m / trips.roads[name].speed_ms for name in route]
        yield route, times_s.to_numpy()[:, None] + np.cumsum([0, *driving_s])


def simulated(scenario: CountedNetwork, controller: str, seed: int) -> tuple[Journeys, dict[str, Any]]:
    """The journeys of an episode in SUMO, by SUMO's own record, and the episode's measures."""
    scratch = Scratch()
    record = scratch.path / "vehicles.xml"
    wanted = [f"--vehroute-output.{name}" for name in ("exit-times", "write-unfinished", "last-route")]
    result = run_episode(
        scenario, controller, seed, "sumo", sumo_args=["--vehroute-output", str(record), *wanted]
    )
    by_route = collections.defaultdict(list)
    for route, times_s in _recorded(record).values():
        by_route[route].append(times_s)
    return [(route, np.array(times_s)) for route, times_s in by_route.items()], result


def _recorded(path: Path) -> dict[str, tuple[Way, list[float]]]:
    """By vehicle. SUMO lists those that have just arrived once more, among the unfinished."""
    found: dict[str, tuple[Way, list[float]]] = {}
    for _, vehicle in ET.iterparse(path):
        if vehicle.tag == "vehicle" and (route := vehicle.find(".//route")) is not None:
            roads = tuple(route.attrib["edges"].split())
            times = [vehicle.attrib["depart"], *route.get("exitTimes", "").split()]
            times += ["-1"] * (len(roads) + 1 - len(times))
            found.setdefault(vehicle.attrib["id"], (roads, list(map(seconds, times))))
            vehicle.clear()
    return found


def _passing(places: Sequence[Place], journeys: Journeys, edges_s: Ints) -> Ints:
    """``[intervals, places]`` vehicles: on a turn as they leave its first road, on a road as they enter it."""
    starting_on = collections.defaultdict(list)
    for k, place in enumerate(places):
        starting_on[place.way[0]].append(k)
    passed = [[np.empty(0)] for _ in places]
    for route, times_s in journeys:
        for at, road in enumerate(route):
            for k in starting_on.get(road, ()):
                way = places[k].way
                if route[at : at + len(way)] == way:
                    passed[k].append(times_s[:, at + (len(way) > 1)])
    in_order = (np.sort(np.fromiter(itertools.chain(*times_s), float)) for times_s in passed)
    return np.stack([np.diff(np.searchsorted(times_s, edges_s)) for times_s in in_order], axis=1)
