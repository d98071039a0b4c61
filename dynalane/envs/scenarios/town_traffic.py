"""A synthetic town's traffic: trips between its edges, from night to over capacity, with tides and surges."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.episode import Flows
from dynalane.flows.arrivals import VEHICLE
from dynalane.flows.drivers import SATURATION_HEADWAY_S, Drivers
from dynalane.sumo_networks.compass import STRAIGHT
from dynalane.sumo_networks.programme import shortest_cycle
from dynalane.sumo_networks.read import parse_network
from dynalane.sumo_networks.topology import PERMITTED, Network, Signal

Floats = NDArray[np.float64]

SLOT_S = 300
_MOST_ROUTES = 300
_INNER_ENDS = 6  # streets within the town on which trips start and end too
_LOADS = (
    (0.03, 0.25),
    (0.25, 0.55),
    (0.55, 0.95),
)  # the share of the time that the busiest signal needs green
_LOAD_CHANCES = (0.25, 0.45, 0.3)
_GIVING_WAY = 0.5  # the share of a lane's flow that is left to a movement that never has priority
_MOST_PER_LANE = 1500  # vehicles an hour on the road by which they enter
_MOST_FROM_SIDE_ROAD = 250  # where that road ends without a signal, and has to give way


class TownTraffic:
    """The routes of one town, and its drivers.

    Attributes:
        routes: The fastest way between some pairs of its streets.
    """

    def __init__(self, network: Network, number: int) -> None:
        random = np.random.default_rng([number, 18])
        self.drivers = _drivers(random)
        self.heavy_share = random.choice([0, random.uniform(0, 0.12)])
        paths = _fastest_paths(network, random)
        self.routes = tuple(tuple(edge.getID() for edge in path) for path in paths)
        self._origins = np.unique([route[0] for route in self.routes], return_inverse=True)[1]
        self._ends = np.unique([route[-1] for route in self.routes], return_inverse=True)[1]
        self._sizes = np.array([_size(path[0]) * _size(path[-1]) for path in paths])
        self._most_per_hour = np.array([_most_per_hour(path[0]) for path in paths])
        self._passes = {signal: _passes(signal, self.routes) for signal in network.signals}
        self._turns = sum(
            passes @ [movement.turn != STRAIGHT for movement in signal.movements]
            for signal, passes in self._passes.items()
        )
        self._needs = {signal: _green_needs(signal) for signal in network.signals}

    def rates(self, random: np.random.Generator, slots: int) -> tuple[Floats, Floats]:
        """``[slot, route]`` vehicles an hour, and what a planner would expect, who knows of no surge."""
        first = self._pattern(random)
        last = self._pattern(random) if random.random() < 0.5 else first
        turned = (np.arange(slots) - random.uniform(0, slots)) / random.uniform(0.5, 6) + 0.5
        rates = first + turned.clip(0, 1)[:, None] * (last - first)
        rates *= random.uniform(*_LOADS[random.choice(len(_LOADS), p=_LOAD_CHANCES)])
        at_start, at_end = random.uniform(0.7, 1.05, 2)
        rates *= np.linspace(at_start, at_end, slots)[:, None]
        expected = self._within_entries(rates)
        if random.random() < 0.3:
            start = random.integers(slots)
            rates[start : start + random.integers(2, 6), self._origins == random.choice(self._origins)] *= 2.5
        return self._within_entries(rates), expected

    def vehicles(self, rates: Floats, drivers: Drivers, random: np.random.Generator) -> NDArray[np.void]:
        """``VEHICLE`` records in order of departure, whose ``stream`` is an index into the routes."""
        counts = random.poisson(rates * SLOT_S / 3600)
        slots, routes = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), len(self.routes))
        drawn = np.zeros(len(routes), VEHICLE)
        drawn["depart_s"] = slots * SLOT_S + random.integers(SLOT_S, size=len(drawn))
        drawn["stream"] = routes
        drawn["heavy"] = random.random(len(drawn)) < self.heavy_share
        spreads = np.array([kind.speed_spread for kind in drivers.classes()])[drawn["heavy"]]
        drawn["speed_percent"] = np.rint(100 + 100 * spreads * random.standard_normal(len(drawn)).clip(-3, 3))
        return drawn[np.argsort(drawn["depart_s"], kind="stable")]

    def flows(self, rates: Floats, signal: Signal) -> Flows:
        """``rates`` by the movements of one signal."""
        return Flows(np.arange(len(rates) + 1) * SLOT_S, rates @ self._passes[signal])

    def _pattern(self, random: np.random.Generator) -> Floats:
        """Each route's vehicles an hour, when the busiest signal needs green all the time."""
        spread = random.uniform(0.1, 1)
        origins, ends = random.lognormal(0, spread, (2, len(self.routes)))
        shares = self._sizes * origins[self._origins] * ends[self._ends]
        shares *= random.lognormal(0, random.uniform(0.2, 1.3), len(shares))
        shares *= random.uniform(0.12, 1) ** self._turns
        busiest = max(
            (needs @ (shares @ self._passes[signal])).max(1).sum() for signal, needs in self._needs.items()
        )
        return np.asarray(shares / busiest)

    def _within_entries(self, rates: Floats) -> Floats:
        """No more than can get into the town, since no signal could help those who cannot."""
        from_origin = rates @ (self._origins[:, None] == self._origins)
        return np.asarray(rates * np.minimum(self._most_per_hour / from_origin, 1))


def _drivers(random: np.random.Generator) -> Drivers:
    if random.random() < 0.3:
        return Drivers()
    return Drivers(
        accel_ms2=round(random.uniform(1.6, 3.0), 1),
        reaction_s=round(max(random.uniform(0.6, 1.7), 1), 1),
        imperfection=round(random.uniform(0, 0.7), 1),
        length_m=round(random.uniform(4.2, 5.3), 1),
        min_gap_m=round(random.uniform(1.4, 2.8), 1),
        speed_spread=round(random.uniform(0, 0.13), 2),
    )


def _is_outer(edge: Any) -> bool:
    return any(len(node.getNeighboringNodes()) == 1 for node in (edge.getFromNode(), edge.getToNode()))


def _fastest_paths(network: Network, random: np.random.Generator) -> list[list[Any]]:
    roads = parse_network(network.path)[0]
    stop_edges = {lane.edge for signal in network.signals for lane in signal.stop_lanes}
    streets = roads.getEdges(withInternal=False)
    inner = [edge for edge in streets if not _is_outer(edge) and edge.getID() not in stop_edges]
    inner = [edge for edge in inner if edge.getLength() > 40]
    inner = [inner[n] for n in random.permutation(len(inner))[:_INNER_ENDS]]
    origins = [edge for edge in streets if not edge.getIncoming() and edge.getLength() > 15] + inner
    ends = [edge for edge in streets if not edge.getOutgoing()] + inner
    found = (roads.getFastestPath(origin, end)[0] for origin, end in itertools.product(origins, ends))
    paths = [path for path in found if path and any(edge.getID() in stop_edges for edge in path[:-1])]
    paths = [path for path in paths if path[0].getFromNode() != path[-1].getToNode()]
    return [paths[n] for n in sorted(random.permutation(len(paths))[:_MOST_ROUTES])]


def _size(edge: Any) -> float:
    """How much traffic a street at the end of a trip draws, against others."""
    return float(edge.getLaneNumber() * edge.getPriority() if _is_outer(edge) else 0.3)


def _most_per_hour(edge: Any) -> float:
    gives_way = any(way.getState() == "m" for ways in edge.getOutgoing().values() for way in ways)
    is_side_road = gives_way and edge.getPriority() == 1
    return float(_MOST_FROM_SIDE_ROAD if is_side_road else _MOST_PER_LANE * edge.getLaneNumber())


def _passes(signal: Signal, routes: tuple[tuple[str, ...], ...]) -> Floats:
    """``[route, movement]`` 1 where the route takes the movement."""
    movement_of = {one.route[one.stop : one.stop + 2]: m for m, one in enumerate(signal.movements)}
    passes = np.zeros((len(routes), len(signal.movements)))
    for n, route in enumerate(routes):
        passes[n, [movement_of[way] for way in itertools.pairwise(route) if way in movement_of]] = 1
    return passes


def _green_needs(signal: Signal) -> Floats:
    """``[phase of the cycle, lane, movement]`` the share of an hour that one vehicle needs that lane green."""
    aspects = np.array([signal.aspects(signal.phases[p]) for p in shortest_cycle(signal)])
    lanes = signal.stop_lanes
    uses = np.zeros((len(lanes), len(signal.movements)))
    for link in signal.links:
        uses[lanes.index(link.source), link.movement] = 1
    seconds = SATURATION_HEADWAY_S / np.where(aspects.max(0) > PERMITTED, 1, _GIVING_WAY)
    relies = (np.arange(len(aspects))[:, None] == aspects.argmax(0)) & (aspects.min(0) < PERMITTED)
    return np.asarray(relies[:, None] * uses / uses.sum(0) * seconds / 3600)
