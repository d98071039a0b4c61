"""The built-in ``corridor`` and ``grid``: copies of one junction, with synthetic traffic through them."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from dynalane.envs.episode import Flows
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.grid_routes import GridRoutes, GridTrips
from dynalane.envs.scenarios.overrides import Options, as_settings
from dynalane.envs.scenarios.traffic import synthetic_traffic
from dynalane.envs.scenarios.user_network import RoutedEpisode, routed_flows
from dynalane.errors import InputError
from dynalane.flows.demand import Demand
from dynalane.flows.drivers import Drivers
from dynalane.flows.flow_file import write_vehicles
from dynalane.flows.synthetic import PATTERNS
from dynalane.flows.vehicles import Vehicles, routed_vehicles, stream_movements
from dynalane.sumo_networks.build import build_network
from dynalane.sumo_networks.compass import SIDES
from dynalane.sumo_networks.junction import Junction
from dynalane.sumo_networks.topology import Network, Signal

MAX_JUNCTIONS = 400
NAME = re.compile(
    r"(?:(?P<corridor>corridor)(?:-(?P<length>\d{1,4}))?|grid(?:-(?P<columns>\d{1,4})x(?P<rows>\d{1,4}))?)"
    rf"(?:-(?P<pattern>{'|'.join(PATTERNS)}))?"
)
"""``corridor`` is ``corridor-3-tidal-medium``, and ``grid`` is ``grid-3x3-tidal-medium``."""
_PLANNING_SEED = 2**31  # no episode has this seed


class GridScenario(Scenario):
    """A pattern's demand enters by every outer approach, and turns at each junction by that pattern's shares."""

    synthetic = True

    def __init__(self, name: re.Match[str], options: Options) -> None:
        super().__init__(name[0], options)
        options.refuse("counts", "routes", "at_signal", because=f"{self.name} generates its own traffic")
        columns = int(name["length"] or name["columns"] or 3)
        rows = 1 if name["corridor"] else int(name["rows"] or 3)
        if not 1 <= columns * rows <= MAX_JUNCTIONS:
            raise InputError(f"A grid has 1 to {MAX_JUNCTIONS} junctions, not {columns * rows}.")
        junction = Junction.from_lanes("L D S R" if options.lanes is None else options.lanes)
        if len(junction.arms) < len(SIDES):
            raise InputError("The junctions of a grid have four arms.")
        self.traffic = synthetic_traffic(PATTERNS[name["pattern"] or "tidal-medium"].draw, options)
        self.drivers = as_settings(options.drivers, Drivers)
        seconds = self.timing.resolved({})
        self.network = build_network(junction, columns, rows, seconds["yellow_s"], seconds["all_red_s"])
        stream_movements(self.network.signals[0], self.traffic(np.random.default_rng(0))[0])
        self._routes = GridRoutes(self.network)
        self._planned: tuple[bytes, dict[Signal, Flows]] | None = None

    def networks(self) -> Sequence[Network]:
        return [self.network]

    def episode(self, seed: int) -> RoutedEpisode:
        demand, expected = self.traffic(np.random.default_rng(seed))
        duration_s = int(self.options.duration_s or demand.duration_s)
        trips = functools.partial(self._routes.draw, demand, seed, duration_s, self.drivers)
        return RoutedEpisode(
            **self._basics(self.network, seed, duration_s),
            inputs=functools.partial(self._sumo_inputs, trips),
            draw=functools.partial(self._vehicles, trips),
            flows=functools.partial(self._expected_flows, expected, duration_s),
        )

    def _sumo_inputs(self, trips: Callable[[], GridTrips], folder: Path) -> list[str]:
        routes, turns, vehicles = trips()
        named = {n: (f"route{n}", route, turns[n]) for n, route in enumerate(routes)}
        write_vehicles(folder / "flows.rou.xml", named, vehicles, self.drivers)
        return ["--net-file", str(self.network.path), "--route-files", str(folder / "flows.rou.xml")]

    def _vehicles(self, trips: Callable[[], GridTrips]) -> Vehicles:
        routes, _, vehicles = trips()
        return routed_vehicles(routes, vehicles, self.drivers)

    def _expected_flows(self, expected: Demand, duration_s: int, signal: Signal) -> Flows:
        """Episodes that expect the same demand, as most do, share one draw of it."""
        key = expected.edges_s.tobytes() + expected.counts.tobytes()
        if self._planned is None or self._planned[0] != key:
            routes, _, vehicles = self._routes.draw(expected, _PLANNING_SEED, duration_s, self.drivers)
            journeys = ((depart_s, routes[n]) for depart_s, n in vehicles[["depart_s", "stream"]].tolist())
            self._planned = (key, routed_flows(self.network, journeys, 0, duration_s))
        return self._planned[1][signal]
