"""An episode: the network, the traffic and the settings that one ``reset`` puts in an engine."""

import abc
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.control.timing import Timing
from dynalane.flows.demand import Demand
from dynalane.flows.drivers import Drivers
from dynalane.flows.flow_file import write_flows
from dynalane.flows.vehicles import Vehicles, junction_vehicles, stream_movements
from dynalane.sumo_networks.programme import shortest_cycle
from dynalane.sumo_networks.topology import Network, Signal


class Flows(NamedTuple):
    """Expected demand at one signal."""

    edges_s: NDArray[np.int64]  # [intervals + 1], from the episode's start
    per_hour: NDArray[np.float64]  # [intervals, movement]

    @classmethod
    def of(cls, signal: Signal, demand: Demand) -> "Flows":
        """``demand`` by the movements of ``signal``."""
        streams = demand.per_hour().reshape(len(demand.counts), -1)
        per_hour = np.zeros((len(streams), len(signal.movements)))
        for stream, m in stream_movements(signal, demand).items():
            per_hour[:, m] = streams[:, stream]
        return cls(demand.edges_s, per_hour)

    def means(self, edges_s: NDArray[Any]) -> NDArray[np.float64]:
        """``[interval, movement]`` vehicles per hour between other boundaries."""
        so_far = np.cumsum(np.diff(self.edges_s)[:, None] * self.per_hour, axis=0)
        totals = [np.interp(edges_s, self.edges_s, np.append(0, column)) for column in so_far.T]
        return np.asarray(np.diff(totals).T / np.maximum(np.diff(edges_s), 1)[:, None])


@functools.lru_cache(maxsize=64)
def with_basic_phases(network: Network) -> tuple[Signal, ...]:
    """Its signals, each with only the phases of its basic cycle: four on a usual junction."""
    return tuple(
        replace(signal, phases=tuple(signal.phases[p] for p in shortest_cycle(signal)))
        for signal in network.signals
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Episode(abc.ABC):
    """What any engine needs to know of an episode.

    Attributes:
        scenario: The ``Scenario`` that makes it again from its seed.
        seed: SUMO's seed, and that of the vehicles where they are drawn.
        begin_s: Its start on SUMO's clock, by which signals' own programmes run.
        basic_phases: Whether controllers have only the phases of each signal's basic cycle.
        may_teleport: Whether the configuration's ``time-to-teleport`` holds.
        saturation_loss: The share by which discharge is slower on dynamic lanes.
        configured: The options that the user's SUMO configuration sets, by their long names without dashes.
    """

    scenario: Any = field(default=None, repr=False)
    network: Network
    seed: int
    duration_s: int
    begin_s: float = 0.0
    timing: Timing = field(default_factory=Timing)
    saturation_loss: float = 0.0
    basic_phases: bool = False
    may_teleport: bool = True
    configured: Mapping[str, str] = field(default_factory=dict)

    @property
    def signals(self) -> tuple[Signal, ...]:
        """The network's signals, with the phases that a controller may choose."""
        return with_basic_phases(self.network) if self.basic_phases else self.network.signals

    @abc.abstractmethod
    def sumo_options(self, folder: Path) -> list[str]:
        """The options that make SUMO load this episode, after writing any files they need to ``folder``."""

    @abc.abstractmethod
    def vehicles(self) -> Vehicles:
        """Its vehicles as plain values, for an engine that reads no files."""

    @abc.abstractmethod
    def expected_flows(self, signal: Signal) -> Flows:
        """The demand that a planner would expect at ``signal``: never this seed's own draw."""


@dataclass(frozen=True, eq=False, kw_only=True)
class JunctionEpisode(Episode):
    """An episode on a junction that Dynalane built."""

    demand: Demand
    expected: Demand
    drivers: Drivers

    def sumo_options(self, folder: Path) -> list[str]:
        flows = folder / "flows.rou.xml"
        write_flows(flows, self.network.signals[0], self.demand, self.seed, self.drivers)
        return ["--net-file", str(self.network.path), "--route-files", str(flows)]

    def vehicles(self) -> Vehicles:
        return junction_vehicles(self.network.signals[0], self.demand, self.seed, self.drivers)

    def expected_flows(self, signal: Signal) -> Flows:
        return Flows.of(signal, self.expected)
