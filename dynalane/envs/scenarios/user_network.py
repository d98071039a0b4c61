"""A scenario on a user's own SUMO network, with its routes or with counts at one of its signals."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dynalane.envs.episode import Episode, Flows
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.options import MAX_DURATION_S, Options, as_settings
from dynalane.envs.scenarios.traffic import counted_traffic
from dynalane.errors import InputError
from dynalane.flows.demand import Demand
from dynalane.flows.drivers import Drivers
from dynalane.flows.flow_file import stream_movements, write_flows
from dynalane.sumo_networks.config import SumoFiles, journeys, plain_path
from dynalane.sumo_networks.read import read_network
from dynalane.sumo_networks.tools import Scratch, run_tool
from dynalane.sumo_networks.topology import Network, Signal

_SLOT_S = 900
_DRAIN_S = 600  # with no end stated, an episode runs this long past the last departure

Journeys = Iterable[tuple[float, Sequence[str]]]
"""Each vehicle's departure time and edges."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RoutedEpisode(Episode):
    """An episode whose vehicles have routes through a network, which only SUMO runs."""

    inputs: Callable[[Path], list[str]]
    flows: Callable[[Signal], Flows]
    configured: Mapping[str, str] = field(default_factory=dict)

    def sumo_options(self, folder: Path) -> list[str]:
        return self.inputs(folder)

    def expected_flows(self, signal: Signal) -> Flows:
        return self.flows(signal)


def routed_flows(
    network: Network, vehicles: Journeys, begin_s: float, duration_s: int, scale: float = 1.0
) -> dict[Signal, Flows]:
    """The vehicles per hour on every movement, by the quarter hour in which they set out."""
    edges_s = np.append(np.arange(0, duration_s, _SLOT_S), duration_s)
    counts = {signal: np.zeros((len(edges_s) - 1, len(signal.movements))) for signal in network.signals}
    columns = {
        m.route[m.stop : m.stop + 2]: counts[s][:, n]
        for s in network.signals
        for n, m in enumerate(s.movements)
    }
    for depart_s, edges in vehicles:
        if 0 <= depart_s - begin_s < duration_s:
            for pair in columns.keys() & itertools.pairwise(edges):
                columns[pair][int(depart_s - begin_s) // _SLOT_S] += 1
    return {
        signal: Flows(edges_s, scale * 3600 * table / np.diff(edges_s)[:, None])
        for signal, table in counts.items()
    }


class NetworkScenario(Scenario):
    """A ``.sumocfg``, or a network and route files. Everything is read from them, and nothing is changed."""

    sumo_only = "a user's own network"

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(str(path), options)
        options.refuse("lanes", because="the network has its own; see `dynalane network add-dynamic-lanes`")
        self.files = SumoFiles.read(path, [Path(route) for route in options.routes or ()])
        self.network = read_network(self.files.net, self.files.additional)
        if not self.network.signals:
            raise InputError(f"{self.files.net} has no traffic lights, so there is nothing to control.")
        if (step_s := self.files.time_s("step-length")) and not math.isclose(
            1 / step_s, max(round(1 / step_s), 1)
        ):
            raise InputError(
                f"{path}: a second must be a whole number of steps, but step-length is {step_s:g}."
            )
        self.traffic = None
        if options.counts is None:
            options.refuse(
                "site", "day", "days", "drivers", "at_signal", because="the network's own routes are used"
            )
            if not self.files.routes and not self.files.additional:
                raise InputError(f"{path} comes with no routes. Give route files (--routes) or counts.")
            self._set_period()
        else:
            self.traffic = counted_traffic(options)
            self.site, self.days, self.passed_over = (
                self.traffic.site,
                self.traffic.days,
                self.traffic.passed_over,
            )
            self.signal = self.signal_named(options.at_signal)
            for demand in self.traffic.samples:
                stream_movements(self.signal, demand)

    def networks(self) -> Sequence[Network]:
        return [self.network]

    def files_read(self) -> list[Path]:
        return [*super().files_read(), *self.files.inputs]

    def signal_named(self, name: str | None) -> Signal:
        """The signal that counts were taken at."""
        signals = {signal.id: signal for signal in self.network.signals}
        if name not in signals and (name or len(signals) > 1):
            raise InputError(
                f"Say which signal the counts are from (--at-signal): one of {', '.join(signals)}."
            )
        return signals[name] if name else self.network.signals[0]

    def episode(self, seed: int) -> RoutedEpisode:
        if self.traffic:
            demand, _ = self.traffic(np.random.default_rng(seed))
            duration_s = int(self.options.duration_s or demand.duration_s)
            inputs, flows = (
                functools.partial(self._counted_inputs, demand, seed),
                functools.partial(self._counted_flows, demand),
            )
        else:
            duration_s = min(self.duration_s, self.options.window_s or self.duration_s)
            offset_s = int(np.random.default_rng(seed).integers(self.duration_s - duration_s + 1))
            inputs, flows = (
                functools.partial(self._own_inputs, self.begin_s + offset_s, duration_s),
                functools.partial(self._own_flows, offset_s),
            )
        return RoutedEpisode(
            **self._basics(self.network, seed, duration_s),
            inputs=inputs,
            flows=flows,
            configured=self.files.options,
        )

    def _set_period(self) -> None:
        start_s, end_s = self.options.period_s()
        self.begin_s = (self.files.time_s("begin") or 0) if start_s is None else start_s
        last_s = (
            self.begin_s + self.options.duration_s
            if self.options.duration_s
            else end_s or self.files.time_s("end")
        )
        last_s = last_s or max((depart_s for depart_s, _ in self._journeys), default=self.begin_s) + _DRAIN_S
        self.duration_s = math.ceil(last_s - self.begin_s)
        if not 0 < self.duration_s <= MAX_DURATION_S:
            raise InputError(
                f"{self.name} would run from {self.begin_s:g} s to {last_s:g} s; an episode lasts 1 s to 7 days."
            )

    @functools.cached_property
    def _journeys(self) -> list[tuple[float, list[str]]]:
        scratch = Scratch()
        quiet = [
            "--ignore-errors",
            "--no-warnings",
            "--no-step-log",
            "--alternatives-output",
            "NUL",
            "--unsorted-input",
        ]
        end = ["--end", self.files.options["end"]] if self.files.time_s("end") else []
        run_tool(
            "duarouter",
            *self.files.arguments(scratch.path),
            *quiet,
            *end,
            "--output-file",
            "routes.xml",
            cwd=scratch.path,
        )
        return list(journeys(scratch.path / "routes.xml"))

    @functools.cached_property
    def _flows(self) -> dict[Signal, Flows]:
        scale = (
            self.options.scale
            if self.options.scale is not None
            else float(self.files.options.get("scale", 1))
        )
        return routed_flows(self.network, self._journeys, self.begin_s, self.duration_s, scale)

    def _own_flows(self, offset_s: int, signal: Signal) -> Flows:
        return self._flows[signal]._replace(edges_s=self._flows[signal].edges_s - offset_s)

    def _inputs(self, folder: Path, routes: Sequence[Path] | None, begin_s: float, end_s: float) -> list[str]:
        config = ["--configuration-file", plain_path(self.files.config, folder)] if self.files.config else []
        end_s = max(end_s, self.files.time_s("end") or 86400)  # a flow with no end of its own runs to this
        return [
            *config,
            *self.files.arguments(folder, routes),
            "--begin",
            str(begin_s),
            "--end",
            str(end_s),
            "--random",
            "false",
        ]

    def _own_inputs(self, begin_s: float, duration_s: int, folder: Path) -> list[str]:
        scale = [] if self.options.scale is None else ["--scale", str(self.options.scale)]
        return self._inputs(folder, None, begin_s, begin_s + duration_s) + scale

    def _counted_inputs(self, demand: Demand, seed: int, folder: Path) -> list[str]:
        write_flows(
            folder / "flows.rou.xml",
            self.signal,
            demand,
            seed,
            as_settings(self.options.drivers, Drivers),
            demand.clock_s,
        )
        return [
            *self._inputs(
                folder, [folder / "flows.rou.xml"], demand.clock_s, demand.clock_s + MAX_DURATION_S
            ),
            "--scale",
            "1",
        ]

    def _counted_flows(self, demand: Demand, signal: Signal) -> Flows:
        flows = Flows.of(self.signal, demand)
        return (
            flows
            if signal is self.signal
            else Flows(flows.edges_s, np.zeros((len(demand.counts), len(signal.movements))))
        )
