"""A scenario on a user's own SUMO network, with its own vehicles."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.episode import Episode, Flows
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.overrides import MAX_DURATION_S, Options
from dynalane.envs.scenarios.own_vehicles import OwnVehicles, not_modelled
from dynalane.errors import InputError
from dynalane.flows.vehicles import Vehicles
from dynalane.sumo_networks.config import SumoFiles
from dynalane.sumo_networks.inputs import SumoInputs
from dynalane.sumo_networks.journeys import Journey, load_journeys, natural_end_s
from dynalane.sumo_networks.topology import CROSSING, Network, Signal

_SLOT_S = 900
_PUT_OFF_S = 120  # with `vary`, each departure is later by up to this

Journeys = Iterable[tuple[float, Sequence[str]]]
"""Each vehicle's departure time and edges."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RoutedEpisode(Episode):
    """An episode whose vehicles have routes through a network."""

    inputs: Callable[[Path], list[str]]
    draw: Callable[[], Vehicles]
    flows: Callable[[Signal], Flows]
    configured: Mapping[str, str] = field(default_factory=dict)

    def sumo_options(self, folder: Path) -> list[str]:
        return self.inputs(folder)

    def vehicles(self) -> Vehicles:
        return self.draw()

    def expected_flows(self, signal: Signal) -> Flows:
        return self.flows(signal)


def routed_flows(
    network: Network,
    vehicles: Journeys,
    begin_s: float,
    duration_s: int,
    classes: Iterable[str] | None = None,
) -> dict[Signal, Flows]:
    """The vehicles per hour on every movement, by the quarter hour in which they set out.

    Args:
        classes: The class of each vehicle, if they are not all cars.
    """
    edges_s = np.append(np.arange(0, duration_s, _SLOT_S), duration_s)
    signal_of = {m.route[m.stop : m.stop + 2]: s for s in network.signals for m in s.movements}
    passages: Counter[tuple[tuple[str, ...], str, int]] = Counter()
    for (depart_s, edges), vehicle_class in zip(
        vehicles, classes or itertools.repeat("passenger"), strict=False
    ):
        if 0 <= depart_s - begin_s < duration_s:
            slot = int(depart_s - begin_s) // _SLOT_S
            passages.update(
                (way, vehicle_class, slot) for way in itertools.pairwise(edges) if way in signal_of
            )
    counts = {signal: np.zeros((len(edges_s) - 1, len(signal.movements))) for signal in network.signals}
    shares = functools.cache(_movement_shares)
    for (way, vehicle_class, slot), number in passages.items():
        counts[signal_of[way]][slot] += number * shares(signal_of[way], way, vehicle_class)
    return {
        signal: Flows(edges_s, 3600 * table / np.diff(edges_s)[:, None]) for signal, table in counts.items()
    }


def _movement_shares(signal: Signal, way: tuple[str, ...], vehicle_class: str) -> NDArray[np.float64]:
    """How the vehicles of a class that go from one road to another divide among the movements: by their lanes."""
    links = [link for link in signal.links if (link.source.edge, link.target.edge) == way]
    links = [link for link in links if vehicle_class in link.source.classes] or links
    links = [link for link in links if "passenger" not in link.source.classes] or links  # a lane of their own
    return np.bincount([link.movement for link in links], minlength=len(signal.movements)) / len(links)


class UserNetwork(Scenario):
    """What the scenarios on a user's network share. Everything is read from their files, and none is changed.

    Args:
        path: A ``.sumocfg`` or a network.
        name: The scenario file that names it, if one does.
        with_traffic: Whether to keep the vehicles and people of its own files.

    Attributes:
        network: With the programmes of the period; a subclass sets it by calling :meth:`read_network`.
    """

    network: Network

    def __init__(self, path: Path, options: Options, name: str | None = None, *, with_traffic: bool) -> None:
        super().__init__(name or str(path), options)
        options.refuse("lanes", because="the network has its own; see `dynalane network add-dynamic-lanes`")
        if not with_traffic:
            options.refuse("routes", because="the counted vehicles replace those of route files")
        elif options.routes is not None and not options.routes:
            raise InputError("`routes` is empty. Name a route file, or leave it out.")
        self.files = SumoFiles.read(path, [Path(route) for route in options.routes or ()])
        step_s = self.files.time_s("step-length") or 1
        if not math.isclose(1 / step_s, max(round(1 / step_s), 1)):
            raise InputError(
                f"{path}: a second must be a whole number of steps, but step-length is {step_s:g}."
            )
        if self.files.is_on("mesosim"):
            raise InputError(
                f"{path} sets mesosim, but control needs SUMO's lanes and vehicles. Take it out."
            )
        self.inputs = SumoInputs(self.files, with_traffic=with_traffic)

    @property
    def sumo_only(self) -> str:
        return not_modelled(self.inputs)

    def read_network(self, begin_s: float, end_s: float) -> None:
        """Set ``network``, with the phases and timings that its signals run from ``begin_s`` to ``end_s``."""
        self.network = self.inputs.network(begin_s, end_s)
        if self.options.saturation_loss and not any(signal.dynamic_lanes for signal in self.network.signals):
            self.options.refuse("saturation_loss", because="the network has no dynamic lane")
        if not self.network.signals:
            state = f" that are on from {begin_s:g} s to {end_s:g} s" if self.network.plans else ""
            raise InputError(
                f"{self.files.net} has no traffic lights{state}, so there is nothing to control."
            )

    def networks(self) -> Sequence[Network]:
        return [self.network]

    def files_read(self) -> list[Path]:
        return [*super().files_read(), *self.inputs.files_read]

    def sumo_inputs(self, folder: Path, routes: Sequence[Path], begin_s: float, end_s: float) -> list[str]:
        """The options that make SUMO run a period, with more ``routes``, and write none of the user's outputs."""
        end_s = max(end_s, self.inputs.horizon_s(begin_s))  # a flow with no end of its own runs to this
        return [*self.inputs.arguments(folder, routes), "--begin", str(begin_s), "--end", str(end_s)]

    def refuse_blocked(self, flows: Callable[[Signal], Flows]) -> None:
        """Stop if vehicles are expected on a movement that no phase lets through."""
        for signal in self.network.signals:
            for m in signal.blocked_movements():
                movement = signal.movements[m]
                if movement.turn != CROSSING and flows(signal).per_hour[:, m].any():
                    source, target = movement.route[movement.stop : movement.stop + 2]
                    raise InputError(
                        f"{self.name}: vehicles go from {source} to {target} ({movement.name}), but the programme "
                        f"of signal {signal.id} never gives them green, so they would wait for good."
                    )


class NetworkScenario(UserNetwork):
    """A ``.sumocfg``, or a network and route files, with its own vehicles.

    Attributes:
        begin_s: The start of the period, on SUMO's clock.
        duration_s: Its length.
    """

    repeats_vehicles = True

    def __init__(self, path: Path, options: Options, name: str | None = None) -> None:
        super().__init__(path, options, name, with_traffic=True)
        options.refuse(
            "site",
            "day",
            "days",
            "drivers",
            "at_signal",
            "match",
            because="the network's own routes are used",
        )
        if not self.files.routes and not self.files.additional:
            raise InputError(f"{path} comes with no routes. Give `routes` or `counts`.")
        start_s, end_s = options.period_s()
        self.begin_s = self.files.begin_s if start_s is None else start_s
        self._stated_end_s = end_s or self.files.time_s("end")
        if options.duration_s:
            options.refuse("end", because="`duration_s` sets the period's end too")
            self._stated_end_s = self.begin_s + options.duration_s
        last_s = self._stated_end_s or natural_end_s(self.journeys, self.begin_s)
        self.duration_s = math.ceil(last_s - self.begin_s)
        if not 0 < self.duration_s <= MAX_DURATION_S:
            raise InputError(
                f"{self.name} would run from {self.begin_s:g} s to {last_s:g} s; an episode lasts 1 s to 7 days."
            )
        self.read_network(self.begin_s, last_s)
        self.refuse_blocked(functools.partial(self._expected_flows, 0))

    def episode(self, seed: int) -> RoutedEpisode:
        duration_s = min(self.duration_s, self.options.window_s or self.duration_s)
        offset_s = 0
        if (
            duration_s < self.duration_s and self.journeys
        ):  # centred on a random vehicle, so busy times come oftener
            centre_s = self.journeys[np.random.default_rng(seed).integers(len(self.journeys))].depart_s
            offset_s = int(np.clip(centre_s - self.begin_s - duration_s / 2, 0, self.duration_s - duration_s))
        begin_s = self.begin_s + offset_s
        changes = self._demand_options(seed)
        return RoutedEpisode(
            **self._basics(self.network, seed, duration_s),
            begin_s=begin_s,
            inputs=functools.partial(self._episode_inputs, begin_s, duration_s, changes),
            draw=functools.partial(self._own.draw, seed, begin_s, begin_s + duration_s, changes),
            flows=functools.partial(self._expected_flows, offset_s),
            configured=self.files.options,
        )

    @property
    def sumo_only(self) -> str:
        return self._own.not_modelled

    @functools.cached_property
    def _own(self) -> OwnVehicles:
        end_s = self.begin_s + self.duration_s
        return OwnVehicles(self.inputs, self.network, self.begin_s, end_s, self.options.scale)

    def _demand_options(self, seed: int) -> dict[str, str]:
        """SUMO's options that replace the configuration's, for ``scale`` and ``vary``."""
        scale = self.options.scale
        if not self.options.vary:
            return {} if scale is None else {"scale": str(scale)}
        if scale is None:
            scale = float(self.files.options.get("scale", 1))
        scale *= 1 + self.options.vary * np.random.default_rng([seed, 2]).uniform(-1, 1)
        return {"scale": f"{scale:.3f}", "random-depart-offset": str(_PUT_OFF_S)}

    @functools.cached_property
    def journeys(self) -> list[Journey]:
        """The vehicles of the period, as SUMO makes and routes them on empty roads."""
        found = load_journeys(self.inputs, self.begin_s, self._stated_end_s, self.options.scale)
        return [journey for journey in found if journey.depart_s < (self._stated_end_s or math.inf)]

    def require_vehicles(self) -> None:
        """Stop if no vehicle is due in the period. SUMO is asked only if the files do not plainly have one."""
        contents = self.inputs.contents.values()
        departures_s = np.concatenate([found.departures_s for found in contents])
        end_s = self.begin_s + self.duration_s
        scale = self.options.scale
        if scale is None:
            scale = float(self.files.options.get("scale", 1))
        all_run = scale >= 1 and not any(found.scaled for found in contents)
        if (all_run and ((departures_s >= self.begin_s) & (departures_s < end_s)).any()) or self.journeys:
            return
        hint = ""
        if departures_s.size:
            hint = f" Its vehicles set out from {departures_s.min():g} s to {departures_s.max():g} s."
        raise InputError(
            f"{self.name} has no vehicles from {self.begin_s:g} s to {end_s:g} s.{hint} "
            "Check its routes, begin and end, and `start`, `end` and `scale`."
        )

    @functools.cached_property
    def _flows(self) -> dict[Signal, Flows]:
        vehicles = ((journey.depart_s, journey.edges) for journey in self.journeys)
        classes = (journey.vehicle_class for journey in self.journeys)
        return routed_flows(self.network, vehicles, self.begin_s, self.duration_s, classes)

    def _expected_flows(self, offset_s: int, signal: Signal) -> Flows:
        return self._flows[signal]._replace(edges_s=self._flows[signal].edges_s - offset_s)

    def _episode_inputs(
        self, begin_s: float, duration_s: int, changes: Mapping[str, str], folder: Path
    ) -> list[str]:
        words = [word for option, value in changes.items() for word in (f"--{option}", value)]
        return self.sumo_inputs(folder, (), begin_s, begin_s + duration_s) + words
