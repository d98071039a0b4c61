"""The fast engine's arrays, and how a network is laid out in them.

Vehicles stand on tracks, front-most first. An *approach track* is one lane from the edge of the network to
the stop line. An *exit track* is one lane out, together with every way across the junction that leads to it:
positions inside the junction are negative, so streams that merge follow each other in order of distance.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.flows.arrivals import STREAM, STREAMS
from dynalane.sumo_networks.compass import SIDES, TURNS
from dynalane.sumo_networks.topology import Lane, Network

SHORTEST_SPACING_M = 4.0
"""The least room that ``Drivers`` lets a standing vehicle take."""

CAR = np.dtype(
    [
        ("position", "f4"),  # of the front
        ("speed", "f4"),
        ("factor", "f4"),  # desired speed over the limit
        ("wait_s", "u2"),
        ("way", "u1"),  # the turn on an approach track; the link on an exit track
        ("heavy", "u1"),
    ]
)
TRACK = np.dtype(
    [
        *[(name, "f4") for name in ("gate_m", "end_m", "speed", "courtesy_m")],
        ("count", "i4"),
        ("braking", "i4"),  # a vehicle on the open road that might do better in another lane, or -1
        *[
            (name, "i1") for name in ("side", "dynamic", "turns", "admits", "strays")
        ],  # turns, admits: bit masks
        ("link", "i1", 3),  # by turn, as the next two
        ("movement", "i1", 3),
        ("towards", "i1", 3),  # the way, +1 left or -1 right, to a lane that always serves the turn
    ],
    align=True,
)
LINK = np.dtype(
    [
        ("length_m", "f4"),
        ("speed", "f4"),
        ("yields_to", "u8"),
        ("source", "i4"),
        ("exit", "i4"),
        ("turn", "i4"),
    ],
    align=True,
)
KIND = np.dtype(
    [
        (name, "f8")
        for name in ("accel", "decel", "inverse_decel", "reaction_s", "dawdle", "length_m", "gap_m", "spread")
    ]
)
SITE = np.dtype(
    [
        ("random", "u8"),
        *[(name, "f8") for name in ("delay_s", "added_reaction_s")],
        *[(name, "i8") for name in ("approaches", "tracks", "intervals", "demand", "arrived", "max_wait_s")],
        *[(name, "i8") for name in ("waiting", "next_due_s")],
        ("first_track", "i4", len(SIDES) + 1),
        *[(name, "i4", STREAMS) for name in ("movement", "backlog", "arrivals")],
    ],
    align=True,
)


class Roads(NamedTuple):
    """The traffic of a batch. Every array's first axis is the member."""

    site: Any  # SITE records
    track: Any  # [track] TRACK records: approaches by side, each from the right, then exits
    link: Any  # [link] LINK records
    cars: Any  # [track, place] CAR records
    kind: Any  # [class] KIND records
    due: Any  # [stream] on the next vehicle that will be due
    head: Any  # [stream] on the next vehicle to enter; it trails ``due`` by the backlog
    edges_s: Any  # [interval + 1]
    counts: Any  # [interval, stream, class]


def allocate(members: int, tracks: int, links: int, places: int, intervals: int) -> Roads:
    """Empty roads."""

    def zeros(kind: Any, *size: int) -> NDArray[Any]:
        return np.zeros((members, *size), kind)

    streams = zeros(STREAM, STREAMS), zeros(STREAM, STREAMS)
    demand = zeros(np.int32, intervals + 1), zeros(np.uint16, intervals, STREAMS, 2)
    layout = zeros(SITE), zeros(TRACK, tracks), zeros(LINK, links)
    return Roads(*layout, zeros(CAR, tracks, places), zeros(KIND, 2), *streams, *demand)


class Layout(NamedTuple):
    """One network's part of :class:`Roads`, and the SUMO lanes that each track stands for."""

    site: Any
    track: Any
    link: Any
    places: int
    lanes: list[list[Lane]]


@functools.lru_cache(maxsize=256)
def lay_out(network: Network) -> Layout:
    """Describe a junction that Dynalane built."""
    (signal,) = network.signals
    movement_of = {link.source: signal.movements[link.movement] for link in signal.links}
    stops = sorted(movement_of, key=lambda lane: (SIDES.index(movement_of[lane].side), lane.index))
    exits = list(dict.fromkeys(link.target for link in signal.links))
    lanes = [[network.lanes[f"{movement_of[lane].route[0]}_{lane.index}"], lane] for lane in stops]
    lanes += [[lane] for lane in exits]
    site, track, links = np.zeros((), SITE), np.zeros(len(lanes), TRACK), np.zeros(len(signal.links), LINK)
    track["gate_m"] = [parts[0].length_m for parts in lanes]
    track["end_m"] = [sum(part.length_m for part in parts) for parts in lanes]
    track["speed"] = [parts[0].speed_ms for parts in lanes]
    track["side"][: len(stops)] = [SIDES.index(movement_of[lane].side) for lane in stops]
    track["dynamic"] = track["link"] = -1
    site["approaches"], site["tracks"], site["movement"] = len(stops), len(lanes), -1
    site["first_track"] = np.searchsorted(track["side"][: len(stops)], range(len(SIDES) + 1))
    for link in signal.links:
        k, turn = stops.index(link.source), signal.movements[link.movement].turn
        track["turns"][k] |= 1 << turn
        track["link"][k, turn], track["movement"][k, turn] = link.index, link.movement
        site["movement"][track["side"][k] * len(TURNS) + turn] = link.movement
        inside = sum(via.length_m for via in link.via), min(via.speed_ms for via in link.via)
        foes = sum(1 << foe for foe in link.yields_to)
        links[link.index] = *inside, foes, k, len(stops) + exits.index(link.target), turn
    for d, dynamic in enumerate(signal.dynamic_lanes):
        track["dynamic"][stops.index(dynamic.lane)] = d
    track["admits"] = track["turns"]
    _point_strays(track[: len(stops)], site["movement"])
    longest_m = max(track["end_m"]) + 2 * max(links["length_m"])
    return Layout(site, track, links, int(longest_m / SHORTEST_SPACING_M) + 2, lanes)


def _point_strays(track: Any, movements: Any) -> None:
    """Show a vehicle in a lane that does not admit it the way to the nearest lane that always does."""
    for k, side in enumerate(track["side"]):
        for turn in range(len(TURNS)):
            serving = (track["side"] == side) & (track["dynamic"] < 0) & (track["turns"] >> turn & 1 == 1)
            if serving.any():
                offsets = np.flatnonzero(serving) - k
                track["towards"][k, turn] = np.sign(offsets[np.abs(offsets).argmin()])
                track["movement"][k, turn] = movements[side * len(TURNS) + turn]
