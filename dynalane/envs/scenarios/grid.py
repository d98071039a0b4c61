"""The built-in ``corridor`` and ``grid``: copies of one junction, with synthetic tidal traffic through them."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dynalane.envs.episode import Flows
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.options import Options, as_settings
from dynalane.envs.scenarios.traffic import synthetic_traffic
from dynalane.envs.scenarios.user_network import RoutedEpisode, routed_flows
from dynalane.errors import InputError
from dynalane.flows.arrivals import VEHICLE, draw_vehicles
from dynalane.flows.demand import Demand
from dynalane.flows.drivers import Drivers
from dynalane.flows.flow_file import stream_movements, write_vehicles
from dynalane.flows.synthetic import PATTERNS
from dynalane.sumo_networks.build import build_network
from dynalane.sumo_networks.compass import SIDES, TURNS
from dynalane.sumo_networks.junction import Junction
from dynalane.sumo_networks.topology import Movement, Network, Signal

MAX_JUNCTIONS = 400
NAME = re.compile(r"(corridor)(?:-(\d{1,4}))?|grid(?:-(\d{1,4})x(\d{1,4}))?")
"""``corridor`` is ``corridor-3``, and ``grid`` is ``grid-3x3``."""
_PLANNING_SEED = 2**31  # no episode has this seed

Trip = tuple[int, tuple[str, ...], int, int, int]
"""Departure, edges, first turn, class and desired speed in percent."""


class GridScenario(Scenario):
    """``tidal-medium`` enters by every outer approach, and turns at each junction by that pattern's shares."""

    synthetic = True
    sumo_only = "a network of several junctions"

    def __init__(self, name: re.Match[str], options: Options) -> None:
        super().__init__(name[0], options)
        options.refuse("counts", "routes", "at_signal", because=f"{self.name} generates its own traffic")
        columns, rows = (int(name[2] or 3), 1) if name[1] else (int(name[3] or 3), int(name[4] or 3))
        if not 1 <= columns * rows <= MAX_JUNCTIONS:
            raise InputError(f"A grid has 1 to {MAX_JUNCTIONS} junctions, not {columns * rows}.")
        junction = Junction.from_lanes(options.lanes or "L D S R")
        if len(junction.arms) < len(SIDES):
            raise InputError("The junctions of a grid have four arms.")
        self.traffic = synthetic_traffic(PATTERNS["tidal-medium"].draw, options)
        self.network, self.drivers = (
            build_network(junction, columns, rows),
            as_settings(options.drivers, Drivers),
        )
        self._approaches: dict[str, tuple[int, dict[int, Movement]]] = {}
        for s, signal in enumerate(self.network.signals):
            stream_movements(signal, self.traffic(np.random.default_rng(0))[0])
            for movement in signal.movements:
                self._approaches.setdefault(movement.route[0], (s, {}))[1][movement.turn] = movement

    def networks(self) -> Sequence[Network]:
        return [self.network]

    def episode(self, seed: int) -> RoutedEpisode:
        demand, _ = self.traffic(np.random.default_rng(seed))
        duration_s = int(self.options.duration_s or demand.duration_s)

        @functools.cache
        def planned() -> dict[Signal, Flows]:
            return routed_flows(
                self.network,
                (trip[:2] for trip in self._trips(demand, _PLANNING_SEED, duration_s)),
                0,
                duration_s,
            )

        def inputs(folder: Path) -> list[str]:
            trips = sorted(self._trips(demand, seed, duration_s))
            numbers = {way: n for n, way in enumerate(dict.fromkeys(trip[1:3] for trip in trips))}
            vehicles = np.array([(trip[0], numbers[trip[1:3]], *trip[3:]) for trip in trips], VEHICLE)
            write_vehicles(
                folder / "flows.rou.xml",
                {n: (f"route{n}", *way) for way, n in numbers.items()},
                vehicles,
                self.drivers,
            )
            return ["--net-file", str(self.network.path), "--route-files", str(folder / "flows.rou.xml")]

        return RoutedEpisode(
            **self._basics(self.network, seed, duration_s),
            inputs=inputs,
            flows=lambda signal: planned()[signal],
        )

    def _trips(self, demand: Demand, seed: int, duration_s: int) -> Iterator[Trip]:
        random, rates = np.random.default_rng(seed), demand.per_hour().tolist()
        inner = {m.route[m.stop + 1] for _, turns in self._approaches.values() for m in turns.values()}
        for entry in (edge for edge in self._approaches if edge not in inner):
            turns = self._approaches[entry][1]
            vehicles = draw_vehicles(demand, int(random.integers(2**31)), self.drivers)
            own = vehicles["stream"] // len(TURNS) == SIDES.index(next(iter(turns.values())).side)
            vehicles = vehicles[own & (vehicles["depart_s"] < duration_s)]
            intervals = np.searchsorted(demand.edges_s, vehicles["depart_s"], side="right") - 1
            for (depart_s, stream, heavy, percent), interval in zip(
                vehicles.tolist(), intervals.tolist(), strict=True
            ):
                turn = stream % len(TURNS)
                yield depart_s, self._route(turns[turn], rates[interval], random), turn, heavy, percent

    def _route(
        self, movement: Movement, rates: list[list[float]], random: np.random.Generator
    ) -> tuple[str, ...]:
        """Turn at random until out of the grid, never back to a junction already passed if there is another way."""
        edges, passed = list(movement.route), {self._approaches[movement.route[0]][0]}
        while ahead := self._approaches.get(movement.route[movement.stop + 1]):
            passed.add(ahead[0])
            ways = [
                m
                for m in ahead[1].values()
                if self._approaches.get(m.route[m.stop + 1], (-1,))[0] not in passed
            ]
            ways = ways or list(ahead[1].values())
            weights = [rates[SIDES.index(m.side)][m.turn] + 1e-9 for m in ways]
            mark = random.random() * sum(weights)
            movement = next((m for n, m in enumerate(ways) if mark < sum(weights[: n + 1])), ways[-1])
            edges += movement.route[movement.stop + 1 :]
        return tuple(edges)
