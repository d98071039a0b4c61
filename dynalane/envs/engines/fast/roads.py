"""The fast engine's arrays, and how a network is laid out in them.

Vehicles stand on tracks. An *approach track* is one lane from the edge of the network to
the stop line. An *exit track* is one lane out, together with every way across the junction that leads to it:
positions inside the junction are negative, so streams that merge follow each other in order of distance.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.compiled import record
from dynalane.flows.arrivals import STREAM, STREAMS
from dynalane.sumo_networks.compass import SIDES, TURNS
from dynalane.sumo_networks.topology import Lane, Network

SHORTEST_SPACING_M = 4.0
"""The least room that ``Drivers`` lets a standing vehicle take."""

TRACK = record(
    f4="gate_m end_m speed",
    i4="count first",  # first: the slot of the front-most vehicle
    i1="side dynamic turns admits shared strays",  # turns, admits and shared are masks with a bit for each turn
    by_turn=(
        "i1",
        3,
        "link movement towards",
    ),  # towards: +1 left or -1 right, to a lane that always serves it
)
LINK = record(u8="yields_to", f4="length_m speed", i4="source exit turn")
KIND = record(f4="accel decel inverse_decel reaction_s dawdle length_m gap_m", f8="spread")
SITE = record(
    u8="random",
    f8="delay_s",
    f4="added_reaction_s",
    i8="approaches tracks intervals vehicles demand arrived max_wait_s waiting backlogged merging unstopped "
    "travel_s wait_s stops",
    by_side=("i4", len(SIDES) + 1, "first_track"),
    by_stream=("i4", STREAMS, "movement backlog arrivals"),
)


def fleet_record(slots: int) -> np.dtype[np.void]:
    """A junction's vehicles, one array for each field, so that they all move in one vectorised loop.

    The slots in use are the first ``SITE.vehicles``. Each track has one more, counted from the end, for what is
    ahead of its front vehicle: the empty road, or a red light.
    Each size is compiled anew, so sizes come in large steps; the odd 16 keeps fields out of each other's cache sets.
    """
    size = next(4**power + 16 for power in range(6, 12) if 4**power > slots)
    return record(
        motion=("f4", size, "position speed"),  # of the front
        wishes=(
            "f4",
            size,
            "factor limit inside_limit",
        ),  # desired speed: over the limit, on the road, in the junction
        room=(
            "f4",
            size,
            "reach obstacle",
        ),  # where its back would stop if it braked now; what it must stop before
        zones=(
            "f4",
            size,
            "slow_from_m free_until_m",
        ),  # where saturation is lost; where it may change lane for speed
        numbers=("i4", size, "heavy queues wait_s hindered track"),
        ways=("i4", size, "way"),  # the turn on an approach track; the link on an exit track
        unsigned=("u4", size, "random leader listed"),
    )


class Roads(NamedTuple):
    """The traffic of a batch. Every array's first axis is the member."""

    site: Any  # SITE records
    fleet: Any  # fleet records
    track: Any  # [track] TRACK records: approaches by side, each from the right, then exits
    order: Any  # [track, place] the slots of a track's vehicles, front-most first
    link: Any  # [link] LINK records
    kind: Any  # [class] KIND records
    due: Any  # [stream] on the next vehicle that will be due
    head: Any  # [stream] on the next vehicle to enter; it trails ``due`` by the backlog
    edges_s: Any  # [interval + 1]
    counts: Any  # [interval, stream, class]


def allocate(members: int, layouts: Sequence["Layout"], links: int) -> Roads:
    """Empty roads with room for any of ``layouts``, and for one interval of demand."""

    def zeros(kind: Any, *size: int) -> NDArray[Any]:
        return np.zeros((members, *size), kind)

    tracks, places = max(len(one.track) for one in layouts), max(one.places.max() for one in layouts)
    return Roads(
        site=zeros(SITE),
        fleet=zeros(fleet_record(max(one.places.sum() + tracks for one in layouts))),
        track=zeros(TRACK, tracks),
        order=zeros(np.uint32, tracks, places),
        link=zeros(LINK, links),
        kind=zeros(KIND, 2),
        due=zeros(STREAM, STREAMS),
        head=zeros(STREAM, STREAMS),
        edges_s=zeros(np.int32, 2),
        counts=zeros(np.uint16, 1, STREAMS, 2),
    )


class Layout(NamedTuple):
    """One network's part of :class:`Roads`, and the SUMO lanes that each track stands for."""

    site: Any
    track: Any
    link: Any
    places: Any  # [track] the most vehicles that it can hold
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
        links[link.index] = foes, *inside, k, len(stops) + exits.index(link.target), turn
    for d, dynamic in enumerate(signal.dynamic_lanes):
        track["dynamic"][stops.index(dynamic.lane)] = d
    track["admits"] = track["turns"]
    _point_strays(track[: len(stops)], site["movement"])
    lengths_m = track["end_m"] + max(links["length_m"]) * (np.arange(len(lanes)) >= len(stops))
    return Layout(site, track, links, (lengths_m / SHORTEST_SPACING_M).astype(int) + 4, lanes)


def _point_strays(track: Any, movements: Any) -> None:
    """Show a vehicle in a lane that does not admit it the way to the nearest lane that always does."""
    for k, side in enumerate(track["side"]):
        for turn in range(len(TURNS)):
            serving = (track["side"] == side) & (track["dynamic"] < 0) & (track["turns"] >> turn & 1 == 1)
            if serving.any():
                offsets = np.flatnonzero(serving) - k
                track["towards"][k, turn] = np.sign(offsets[np.abs(offsets).argmin()])
                track["movement"][k, turn] = movements[side * len(TURNS) + turn]
