"""A scenario on one junction that Dynalane builds."""

from collections.abc import Sequence

import numpy as np

from dynalane.envs.episode import JunctionEpisode
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.overrides import Options, as_settings
from dynalane.envs.scenarios.traffic import counted_traffic, synthetic_traffic
from dynalane.flows.drivers import Drivers
from dynalane.flows.synthetic import Pattern
from dynalane.flows.vehicles import stream_movements
from dynalane.sumo_networks.build import build_network
from dynalane.sumo_networks.junction import PAPERS_SOLID_M, Junction
from dynalane.sumo_networks.topology import Network

_SETTLING_M = 4.0  # measured in SUMO: drivers take this far to open their gaps on a dynamic lane


class JunctionScenario(Scenario):
    """A built-in pattern, or the counts that replace its demand, on its lanes or the user's."""

    def __init__(self, name: str, pattern: Pattern, options: Options) -> None:
        super().__init__(name, options)
        options.refuse("routes", "at_signal", "match", because="the scenario is not a network of your own")
        self.synthetic = options.counts is None
        self.traffic = traffic = (
            synthetic_traffic(pattern.draw, options) if self.synthetic else counted_traffic(options)
        )
        self.site, self.days, self.passed_over = traffic.site, traffic.days, traffic.passed_over
        self.drivers = as_settings(options.drivers, Drivers)
        self.junctions = [
            Junction.from_lanes(lanes, traffic.sides)
            for lanes in (pattern.layouts if options.lanes is None else [options.lanes])
        ]
        seconds = self.timing.resolved({})
        self._networks = [
            build_network(junction, yellow_s=seconds["yellow_s"], all_red_s=seconds["all_red_s"])
            for junction in self.junctions
        ]
        for demand in traffic.samples or traffic(np.random.default_rng(0))[:1]:
            stream_movements(self._networks[0].signals[0], demand)

    def networks(self) -> Sequence[Network]:
        return self._networks

    def episode(self, seed: int) -> JunctionEpisode:
        random = np.random.default_rng(seed)
        demand, expected = self.traffic(random)
        network = self._networks[random.integers(len(self._networks))]
        basics = self._basics(network, seed, int(self.options.duration_s or demand.duration_s))
        basics["saturation_loss"] *= _short_lane_factor(network)
        return JunctionEpisode(**basics, demand=demand, expected=expected, drivers=self.drivers)


def _short_lane_factor(network: Network) -> float:
    """How much harder a short dynamic lane must slow its drivers, for its saturation flow to fall as stated."""
    lengths_m = [dynamic.lane.length_m for dynamic in network.signals[0].dynamic_lanes]
    length_m = min(float(np.mean(lengths_m or [PAPERS_SOLID_M])), PAPERS_SOLID_M)
    return (1 - _SETTLING_M / PAPERS_SOLID_M) / (1 - _SETTLING_M / max(length_m, 4 * _SETTLING_M))
