"""What is seen of a world: its counts by lane, and what its sensors, if it has any, make of all counts."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.control.state import Shape
from dynalane.envs.engines.base import Engine
from dynalane.envs.episode import Episode
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.sensors import Sensors
from dynalane.envs.sensing.lane_counts import IN, LaneMap, count_lanes, lane_map
from dynalane.envs.sensing.lane_view import LaneReadings
from dynalane.envs.sensing.readings import UNLIMITED_M, Readings
from dynalane.sumo_networks.topology import Network


class Sight:
    """Sits above an engine. Without sensors it does nothing until counts by lane are asked for.

    Attributes:
        network_of: ``[member]`` the place of its episode's network among ``networks``.
        readings: None if every count is exact.
    """

    def __init__(
        self, engine: Engine, scenarios: Sequence[Scenario], networks: Sequence[Network], shape: Shape
    ) -> None:
        self.engine = engine
        self.networks = list(networks)
        self.shape = shape
        self.network_of = np.zeros(engine.members, np.int64)
        self.readings: Readings | None = None
        if any(scenario.sensors != Sensors() for scenario in scenarios):
            for scenario in scenarios:
                for network in scenario.networks():
                    scenario.sensors.dead_movements(network.signals, 0)  # refuses a wrong name now
            self.readings = Readings.allocate(scenarios, engine.members * engine.signals, self._lanes)

    def start(self, member: int, episode: Episode) -> None:
        """Note that a member has begun ``episode``."""
        network = self.network_of[member] = self.networks.index(episode.network)
        if self.readings:
            self.readings.start(member, episode, network)

    def after_step(self, observations: NDArray[np.float32]) -> None:
        """Take the sensors' readings, and put them in the step's ``observations``."""
        assert self.readings
        self.readings.take(self.engine.state, self._lanes, self.network_of, self.engine.sightings())
        self.readings.show(np.arange(len(observations)), observations)

    def lanes(self, rows: NDArray[np.int64], exact: bool) -> LaneReadings:
        """The lanes of ``rows`` at present: as the sensors have them, or ``exact``."""
        lanes = self._lanes
        signals = self.engine.signals
        if self.readings and not exact:
            counts = self.readings.lane_counts(rows)
        else:
            ranges_m = np.full(self.engine.members * signals, UNLIMITED_M, np.float32)
            counts = count_lanes(lanes, self.network_of, self.engine.sightings(), ranges_m)[rows]
        layouts = self.network_of[rows // signals] * signals + rows % signals
        uses = lanes.uses[layouts]
        junctions, places = np.nonzero(lanes.dynamic[layouts] >= 0)
        dynamic = self.engine.state.lane[rows[junctions], lanes.dynamic[layouts[junctions], places]]
        uses[junctions, IN, np.where(dynamic["mode"], dynamic["straight"], dynamic["left"]), places] = False
        return LaneReadings(counts, uses, lanes.length_m[layouts])

    @functools.cached_property
    def _lanes(self) -> LaneMap:
        return lane_map(self.networks, self.shape, self.engine.lane_ids)
