"""The roads into and out of each junction: how much they hold, and which signal's exit is which one's approach."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.sensing.lane_counts import driven_lanes
from dynalane.sumo_networks.topology import CROSSING, Lane, Movement, Network, Signal

NOWHERE = 0
"""The road of padding and of crossings, and the one ahead of traffic that comes to no other signal."""
_CAR_M = 7.5  # of road, in a queue


class Roads(NamedTuple):
    """Each array is ``[junction, movement]``. Approaches are numbered from 1, through all junctions of a batch."""

    approach: NDArray[np.int64]  # the one that the movement comes by
    ahead: NDArray[np.int64]  # the nearest one that its exit leads to
    approach_m: NDArray[np.float32]  # back to the signal before, or as far as the junction sees
    approach_lanes: NDArray[np.float32]  # before any bays
    bay_m: NDArray[np.float32]  # how far back the approach has all the lanes of its stop line
    speed_ms: NDArray[np.float32]
    exit_m: NDArray[np.float32]  # as far as the exit runs unbranched
    exit_lanes: NDArray[np.float32]
    ahead_m: NDArray[np.float32]  # to the stop line of ``ahead``; 0 without one

    @property
    def size(self) -> int:
        """The length of an array that has an entry for each approach."""
        return int(max(self.approach.max(), self.ahead.max())) + 1

    def totals(self, values: NDArray[Any], roads: NDArray[np.int64]) -> NDArray[np.float32]:
        """For each approach, the sum of the movements' ``values``, grouped by ``approach`` or by ``ahead``."""
        sums = np.bincount(roads.ravel(), values.ravel(), self.size).astype(np.float32)
        sums[NOWHERE] = 0
        return sums

    def fills(self, vehicles: NDArray[Any]) -> NDArray[np.float32]:
        """For each approach, the share of its room that the movements' ``vehicles`` take."""
        return self.totals(vehicles / room(self.approach_m, self.approach_lanes), self.approach)


def room(length_m: NDArray[np.float32], lanes: NDArray[np.float32] | int) -> NDArray[np.float32]:
    """The cars that a road holds."""
    return np.maximum(length_m * lanes / _CAR_M, 1)


def batch_roads(networks: Sequence[Network], rows: Sequence[int], movements: int) -> Roads:
    """The roads of a world's ``rows``, given the network of each. Other rows' approaches have no traffic in it."""
    signals = len(networks[0].signals)
    table = np.zeros((len(Roads._fields), len(rows), movements), np.float32)
    for j, (network, row) in enumerate(zip(networks, rows, strict=True)):
        own = _network_roads(network)[row % signals]
        table[:, j, : own.shape[1]] = own
    numbers = table[:2].astype(np.int64)
    members = np.array(rows)[:, None] // signals
    numbers += (numbers != NOWHERE) * members * numbers.max()
    return Roads(*numbers, *table[2:])


@functools.lru_cache(maxsize=512)
def _network_roads(network: Network) -> list[NDArray[Any]]:
    """For each signal, ``[field of Roads, movement]``."""
    on_edge = driven_lanes(network)
    stop_edges = dict.fromkeys(lane.edge for signal in network.signals for lane in signal.stop_lanes)
    numbers = {edge: number for number, edge in enumerate(stop_edges, NOWHERE + 1)}
    claims = [(s.zone[edge], edge, stop) for s in network.signals for edge, stop in s.leads_to.items()]
    nearest = {edge: (numbers[stop], metres) for metres, edge, stop in sorted(claims, reverse=True)}
    driven = [m for signal in network.signals for m in signal.movements if m.turn != CROSSING]
    ahead = {movement: _ahead(movement, nearest, on_edge) for movement in driven}
    fed_from_m = defaultdict(list)
    for number, metres in ahead.values():
        fed_from_m[number].append(metres)

    def fields(signal: Signal, movement: Movement) -> tuple[float, ...]:
        if movement.turn == CROSSING:
            return (NOWHERE,) * len(Roads._fields)
        before = [on_edge[edge] for edge in movement.route[movement.stop :: -1]]
        after = [on_edge[edge] for edge in movement.route[movement.stop + 1 :]]
        stop = movement.route[movement.stop]
        seen_m = max(signal.zone[edge] for edge, end in signal.leads_to.items() if end == stop)
        approach_m = min(fed_from_m[numbers[stop]], default=seen_m)
        narrow = next((n for n, lanes in enumerate(before) if len(lanes) < len(before[0])), None)
        values = {
            "approach": numbers[stop],
            "ahead": ahead[movement][0],
            "approach_m": approach_m,
            "approach_lanes": len(before[-1]),
            "bay_m": _length_m(before[:narrow]) if narrow else approach_m,
            "speed_ms": max((lane.speed_ms for lane in before[0]), default=0),
            "exit_m": _length_m(after),
            "exit_lanes": len(after[0]),
            "ahead_m": ahead[movement][1],
        }
        return tuple(values[name] for name in Roads._fields)

    return [np.array([fields(signal, one) for one in signal.movements]).T for signal in network.signals]


def _ahead(
    movement: Movement, nearest: dict[str, tuple[int, float]], on_edge: dict[str, list[Lane]]
) -> tuple[int, float]:
    """The approach that a movement's exit leads to, and the distance to its stop line."""
    after = movement.route[movement.stop + 1 :]
    for n, edge in enumerate(after):
        if edge in nearest:
            number, metres = nearest[edge]
            return number, metres + _length_m([on_edge[passed] for passed in after[:n]])
    return NOWHERE, 0.0


def _length_m(edges: Sequence[Sequence[Lane]]) -> float:
    return sum(lanes[0].length_m for lanes in edges if lanes)
