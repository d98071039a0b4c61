"""Counting vehicles by lane, into and out of each junction. It is done only when something asks.

A lane runs the whole unbranched road. On its other edges, a lane of SUMO's counts for the one that is as far from
the kerb, or else for the innermost.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.compiled import entry, pinned, record
from dynalane.envs.control.state import HALTING_MS, Shape
from dynalane.sumo_networks.topology import CROSSING, Lane, Link, Network, Signal

IN, OUT = range(2)
VEHICLES, WAITING = range(2)

_PLACE = record(i4="signal lane", f4="start_m")  # start_m: from the junction, on a road out of it
_NOWHERE = (-1, -1, 0.0)


class LaneMap(NamedTuple):
    """The lanes of some networks. Their signals are numbered through all of them, and so are the engine's lanes."""

    first_place: Any  # [network] its first row of ``places``
    places: Any  # [engine's lane, IN or OUT] the junction's lane that it is part of
    uses: Any  # [signal, IN or OUT, movement, lane]; a dynamic lane is used by both its movements
    length_m: Any  # [signal, IN or OUT, lane], 0 for a lane that it lacks
    dynamic: Any  # [signal, lane] which dynamic lane it is, or -1
    road: Any  # [signal, movement] a number for the road that it comes by; -1 for a crossing


def lane_map(networks: Sequence[Network], shape: Shape, lane_ids: Callable[[Network], list[str]]) -> LaneMap:
    """Lay out the lanes of ``networks``, given the order in which an engine numbers SUMO's."""
    signals = [signal for network in networks for signal in network.signals]
    most = max(len(junction_lanes(signal, side)) for signal in signals for side in (IN, OUT))
    numbers = [{name: n for n, name in enumerate(lane_ids(network))} for network in networks]
    sizes = np.array([len(number) for number in numbers], np.int64)
    lanes = LaneMap(
        first_place=sizes.cumsum() - sizes,
        places=np.full((sizes.sum(), 2), np.array(_NOWHERE, _PLACE)),
        uses=np.zeros((len(signals), 2, shape.movements, most), np.bool_),
        length_m=np.zeros((len(signals), 2, most), np.float32),
        dynamic=np.full((len(signals), most), -1, np.int64),
        road=np.full((len(signals), shape.movements), -1, np.int64),
    )
    for n, network in enumerate(networks):
        on_edge = driven_lanes(network)
        for s, signal in enumerate(network.signals):
            row = n * len(network.signals) + s
            edges = [lane.edge for lane in signal.stop_lanes]
            for link in _driven_links(signal):
                lanes.road[row, link.movement] = edges.index(link.source.edge)
            for d, dynamic in enumerate(signal.dynamic_lanes):
                lanes.dynamic[row, signal.stop_lanes.index(dynamic.lane)] = d
            for side in (IN, OUT):
                lanes.uses[row, side] = _uses(signal, side, (shape.movements, most))
                for part, lane, start_m, adds_length in _parts(signal, side, on_edge):
                    lanes.places[lanes.first_place[n] + numbers[n][part.id], side] = (s, lane, start_m)
                    lanes.length_m[row, side, lane] += part.length_m * adds_length
    return lanes


def junction_lanes(signal: Signal, side: int) -> list[Lane]:
    """The lanes that end at a signal's stop lines, or that its links lead into."""
    return list(dict.fromkeys(_end(link, side) for link in _driven_links(signal)))


def count_lanes(
    lanes: LaneMap, network_of: NDArray[np.int64], sightings: NDArray[Any], ranges_m: NDArray[np.float32]
) -> NDArray[np.float32]:
    """``[row, IN or OUT, VEHICLES or WAITING, lane]``, of the vehicles within each row's range."""
    counts = np.zeros((len(ranges_m), 2, 2, lanes.length_m.shape[-1]), np.float32)
    _count(lanes, network_of, sightings, ranges_m, counts)
    return counts


def _tally(lanes: LaneMap, network_of: Any, sightings: Any, ranges_m: Any, counts: Any) -> None:
    signals = len(counts) // len(network_of)
    for n in range(len(sightings)):
        car = sightings[n]
        for side in (IN, OUT):
            place = lanes.places[lanes.first_place[network_of[car.member]] + car.lane, side]
            row = car.member * signals + place.signal
            distance_m = car.distance_m if side == IN else place.start_m + car.position_m
            if place.signal >= 0 and distance_m <= ranges_m[row]:
                counts[row, side, VEHICLES, place.lane] += 1
                counts[row, side, WAITING, place.lane] += car.speed_ms < HALTING_MS


_count = pinned(entry(_tally))


def _driven_links(signal: Signal) -> list[Link]:
    return [link for link in signal.links if signal.movements[link.movement].turn != CROSSING]


def _end(link: Link, side: int) -> Lane:
    return link.source if side == IN else link.target


def driven_lanes(network: Network) -> dict[str, list[Lane]]:
    """Each edge's lanes from the kerb, without pavements."""
    on_edge = defaultdict(list)
    for lane in sorted(network.lanes.values(), key=lambda lane: lane.index):
        if lane.classes - {"pedestrian"}:
            on_edge[lane.edge].append(lane)
    return on_edge


def _uses(signal: Signal, side: int, size: tuple[int, int]) -> NDArray[np.bool_]:
    """``[movement, lane]``: the lanes that its links start from, or all those of the road that it leads into."""
    uses = np.zeros(size, np.bool_)
    own = junction_lanes(signal, side)
    for link in _driven_links(signal):
        flags = [lane == link.source if side == IN else lane.edge == link.target.edge for lane in own]
        uses[link.movement, : len(own)] |= flags
    return uses


def _parts(
    signal: Signal, side: int, on_edge: dict[str, list[Lane]]
) -> Iterator[tuple[Lane, int, float, bool]]:
    """SUMO's lanes on the roads of one side.

    Each comes with the junction's lane that it counts for, the length of road between it and the junction, and
    whether it continues that lane rather than running beside it.
    """
    own = junction_lanes(signal, side)
    roads = {}
    for link in _driven_links(signal):
        movement = signal.movements[link.movement]
        road = movement.route[movement.stop :: -1] if side == IN else movement.route[movement.stop + 1 :]
        roads[_end(link, side).edge] = road
    for first, road in roads.items():
        at_junction = sorted((lane for lane in own if lane.edge == first), key=lambda lane: lane.index)
        start_m = 0.0
        for edge in road:
            for rank, part in enumerate(on_edge[edge]):
                is_own = part in at_junction
                lane = part if is_own else at_junction[min(rank, len(at_junction) - 1)]
                yield part, own.index(lane), start_m, is_own or (edge != first and rank < len(at_junction))
            start_m += max((part.length_m for part in on_edge[edge]), default=0)
