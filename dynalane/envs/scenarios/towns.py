"""The built-in ``towns`` and ``centres``: generated networks with synthetic traffic, to train for real maps."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.overrides import Options, as_settings
from dynalane.envs.scenarios.town_traffic import SLOT_S, TownTraffic
from dynalane.envs.scenarios.user_network import RoutedEpisode
from dynalane.errors import InputError
from dynalane.flows.drivers import Drivers
from dynalane.flows.flow_file import write_vehicles
from dynalane.flows.synthetic import HOUR_S
from dynalane.flows.vehicles import vehicles_on_routes
from dynalane.sumo_networks.compass import STRAIGHT
from dynalane.sumo_networks.topology import Network
from dynalane.sumo_networks.towns.town import build_centre, build_town

MAX_TOWNS = 256
NAME = re.compile(r"(?P<kind>town|centre)(?:s(?:-(?P<first>\d{1,6})-(?P<last>\d{1,6}))?|-(?P<only>\d{1,6}))")
"""``towns`` is ``towns-1-24``, and ``centres`` likewise."""


class TownsScenario(Scenario):
    """Each episode is an hour in one of some towns, with demand of its own."""

    synthetic = True

    def __init__(self, name: re.Match[str], options: Options) -> None:
        super().__init__(name[0], options)
        own = ("lanes", "counts", "routes", "at_signal", "site", "day", "days", "start", "end")
        options.refuse(*own, because=f"{self.name} generates its own roads and traffic")
        numbers = range(int(name["only"] or name["first"] or 1), int(name["only"] or name["last"] or 24) + 1)
        if not 1 <= len(numbers) <= MAX_TOWNS:
            raise InputError(
                f"{self.name} names {len(numbers)} towns, from first to last; give 1 to {MAX_TOWNS}."
            )
        self._networks = list(map(build_town if name["kind"] == "town" else build_centre, numbers))
        if not any(signal.dynamic_lanes for network in self._networks for signal in network.signals):
            options.refuse("saturation_loss", because=f"{self.name} has no dynamic lane")
        self._traffic = list(map(TownTraffic, self._networks, numbers))
        self._drivers = [
            as_settings(options.over(Options(drivers=traffic.drivers)).drivers, Drivers)
            for traffic in self._traffic
        ]

    def networks(self) -> Sequence[Network]:
        return self._networks

    def episode(self, seed: int) -> RoutedEpisode:
        random = np.random.default_rng(seed)
        town = int(random.integers(len(self._networks)))
        traffic = self._traffic[town]
        drivers = self._drivers[town]
        demand_s = min(self.options.window_s or HOUR_S, HOUR_S)
        scale = 1 if self.options.scale is None else self.options.scale
        rates, expected = traffic.rates(random, -(-demand_s // SLOT_S))
        drawn = traffic.vehicles(rates * scale, drivers, random)
        drawn = drawn[drawn["depart_s"] < demand_s]
        return RoutedEpisode(
            **self._basics(self._networks[town], seed, self.options.duration_s or demand_s),
            inputs=functools.partial(self._sumo_inputs, town, drawn),
            draw=functools.partial(vehicles_on_routes, traffic.routes, drawn, drivers),
            flows=functools.partial(traffic.flows, expected * scale),
        )

    def _sumo_inputs(self, town: int, drawn: NDArray[np.void], folder: Path) -> list[str]:
        named = {n: (f"route{n}", route, STRAIGHT) for n, route in enumerate(self._traffic[town].routes)}
        write_vehicles(folder / "flows.rou.xml", named, drawn, self._drivers[town])
        return ["--net-file", str(self._networks[town].path), "--route-files", str(folder / "flows.rou.xml")]
