"""Routes through a grid of junctions, made by turning at random at each."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.compiled import entry, kernel
from dynalane.flows.arrivals import draw_vehicles
from dynalane.flows.demand import Demand
from dynalane.flows.drivers import Drivers
from dynalane.sumo_networks.compass import SIDES, TURNS
from dynalane.sumo_networks.topology import Movement, Network

_NONE = -1
_LEAST_RATE = 1e-9  # so that a way with no demand is still taken if it is the only one
_WAY = np.dtype([("stream", "i4"), ("signal", "i4"), ("next", "i4", len(TURNS))])
"""A movement: its side and turn, its junction, and the movements of the approach that it leads to."""


class GridTrips(NamedTuple):
    """Vehicles in order of departure, whose ``stream`` is an index into the routes.

    Attributes:
        turns: The first turn of each route.
        vehicles: ``arrivals.VEHICLE`` records.
    """

    routes: list[tuple[str, ...]]
    turns: list[int]
    vehicles: NDArray[np.void]


class GridRoutes:
    """The movements of a grid, and how they follow each other."""

    def __init__(self, network: Network) -> None:
        self._movements: list[Movement] = [
            movement for signal in network.signals for movement in signal.movements
        ]
        approaches: dict[str, list[int]] = {}
        for number, movement in enumerate(self._movements):
            approaches.setdefault(movement.route[0], []).append(number)
        self._ways = np.full(len(self._movements), _NONE, _WAY)
        self._ways["signal"] = [s for s, signal in enumerate(network.signals) for _ in signal.movements]
        for way, movement in zip(self._ways, self._movements, strict=True):
            way["stream"] = SIDES.index(movement.side) * len(TURNS) + movement.turn
            ahead = approaches.get(movement.route[movement.stop + 1], [])
            way["next"][: len(ahead)] = ahead
        inner = {movement.route[movement.stop + 1] for movement in self._movements}
        self._entries = [ways for edge, ways in approaches.items() if edge not in inner]
        self._onward = [movement.route[movement.stop + 1 :] for movement in self._movements]
        self._signals = len(network.signals)

    def draw(self, demand: Demand, seed: int, duration_s: int, drivers: Drivers) -> GridTrips:
        """Each outer approach gets its side's ``demand``, and each junction turns it by that demand's shares."""
        random = np.random.default_rng(seed)
        rates = demand.per_hour().reshape(len(demand.counts), -1)
        parts = []
        walks: list[tuple[int, ...]] = []
        for ways in self._entries:
            way_of_stream = np.full(rates.shape[1], _NONE)
            way_of_stream[self._ways["stream"][ways]] = ways
            drawn = draw_vehicles(demand, int(random.integers(2**31)), drivers)
            drawn = drawn[(way_of_stream[drawn["stream"]] != _NONE) & (drawn["depart_s"] < duration_s)]
            intervals = np.searchsorted(demand.edges_s, drawn["depart_s"], side="right") - 1
            walks += self._walks(way_of_stream[drawn["stream"]], rates[intervals], random)
            parts.append(drawn)
        numbers = {walk: n for n, walk in enumerate(dict.fromkeys(walks))}
        routes = [self._edges(walk) for walk in numbers]
        vehicles = np.concatenate(parts)
        vehicles["stream"] = [numbers[walk] for walk in walks]
        ranks = np.argsort(sorted(range(len(routes)), key=routes.__getitem__))
        keys = (vehicles["speed_percent"], vehicles["heavy"], ranks[vehicles["stream"]], vehicles["depart_s"])
        return GridTrips(
            routes, [self._movements[walk[0]].turn for walk in numbers], vehicles[np.lexsort(keys)]
        )

    def _walks(
        self, firsts: NDArray[Any], rates: NDArray[Any], random: np.random.Generator
    ) -> list[tuple[int, ...]]:
        """The movements of each vehicle. One random number is used for each but its first."""
        before = random.bit_generator.state
        ends = np.zeros(len(firsts), np.int64)
        room = 8 * len(firsts)
        while True:
            taken = np.empty(room + len(firsts), np.int64)
            passed_by = np.full(self._signals, _NONE)
            used = _walk(self._ways, firsts, rates, random.random(room), passed_by, taken, ends)
            random.bit_generator.state = before
            if used != _NONE:
                break
            room *= 4
        random.random(used)
        ways = taken[: used + len(firsts)].tolist()
        return [tuple(ways[start:end]) for start, end in itertools.pairwise([0, *ends.tolist()])]

    def _edges(self, walk: tuple[int, ...]) -> tuple[str, ...]:
        first = self._movements[walk[0]]
        return (
            *first.route[: first.stop + 1],
            *itertools.chain.from_iterable(map(self._onward.__getitem__, walk)),
        )


@entry
def _walk(ways: Any, firsts: Any, rates: Any, chances: Any, passed_by: Any, taken: Any, ends: Any) -> int:
    """Turn until out of the grid. Returns how many ``chances`` were used, or -1 if there were too few.

    Args:
        passed_by: For each junction, the last vehicle that passed it.
        taken: Receives the movements of one vehicle after another, and ``ends`` where each vehicle's end.
    """
    used = 0
    for vehicle in range(len(firsts)):
        way = firsts[vehicle]
        passed_by[ways[way].signal] = vehicle
        taken[used + vehicle] = way
        while ways[way].next[0] != _NONE:
            if used == len(chances):
                return _NONE
            passed_by[ways[ways[way].next[0]].signal] = vehicle
            way = _turn(ways, ways[way].next, rates[vehicle], chances[used], passed_by, vehicle)
            used += 1
            taken[used + vehicle] = way
        ends[vehicle] = used + vehicle + 1
    return used


@kernel
def _turn(ways: Any, choices: Any, rates: Any, chance: float, passed_by: Any, vehicle: int) -> int:
    """One of ``choices``, by their rates; never back to a junction already passed, if there is another way."""
    exists = 0
    fresh = 0
    for n in range(len(choices)):
        if choices[n] != _NONE:
            after = ways[choices[n]].next[0]
            exists |= 1 << n
            fresh |= (after == _NONE or passed_by[ways[after].signal] != vehicle) << n
    allowed = fresh if fresh else exists
    total = 0.0
    for n in range(len(choices)):
        total += rates[ways[choices[n]].stream] + _LEAST_RATE if allowed >> n & 1 else 0.0
    running = 0.0
    chosen = _NONE
    for n in range(len(choices)):
        if allowed >> n & 1 and running <= chance * total:
            chosen = choices[n]
            running += rates[ways[chosen].stream] + _LEAST_RATE
    return int(chosen)
