"""Reading any SUMO network into its topology, with sumolib."""

import functools
import heapq
import math
import xml.etree.ElementTree as ET
import xml.sax
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dynalane.errors import InputError
from dynalane.sumo_networks.compass import LEFT, RIGHT, SIDES, STRAIGHT, TURNS
from dynalane.sumo_networks.config import DAMAGED_GZIP, parse_xml
from dynalane.sumo_networks.phases import derive_phases, programme_phases, programme_timing
from dynalane.sumo_networks.topology import (
    CROSSING,
    DERIVED_KEY,
    DYNAMIC_KEY,
    DynamicLane,
    Lane,
    Link,
    Movement,
    Network,
    Signal,
)

APPROACH_RANGE_M = 300.0
"""Beyond a branch, an edge belongs to an approach if it ends within this distance of the stop line."""

_TURN_OF = {"s": STRAIGHT, "l": LEFT, "L": LEFT, "t": LEFT, "T": RIGHT, "r": RIGHT, "R": RIGHT}


def read_network(path: Path, additional: Sequence[Path] = ()) -> Network:
    """Read the signals, lanes and shapes of a ``.net.xml``. Programmes in ``additional`` files replace its own."""
    import sumolib

    if not path.is_file():
        raise InputError(f"The network {path} does not exist.")
    try:
        net = sumolib.net.readNet(
            str(path), withLatestPrograms=True, withInternal=True, withPedestrianConnections=True, lxml=False
        )
        for programmes in (item for file in additional for item in parse_xml(file).iter("tlLogic")):
            if programmes.find("phase") is not None:
                xml.sax.parseString(
                    ET.tostring(programmes), sumolib.net.NetReader(net=net, withLatestPrograms=True)
                )
    except (xml.sax.SAXException, KeyError, ValueError, *DAMAGED_GZIP) as error:
        raise InputError(f"{path} is not a readable SUMO network: {error}") from None
    lanes = {lane.getID(): _lane(lane) for edge in net.getEdges() for lane in edge.getLanes()}
    controlled: dict[str, list[Any]] = {}
    for edge in net.getEdges():
        for connection in _outgoing(edge):
            if connection.getTLSID() and edge.getFunction() != "internal":
                controlled.setdefault(connection.getTLSID(), []).append(connection)
    signals = [
        _signal(net, name, found, lanes) for name, found in controlled.items() if _programme(net, name)
    ]
    outlines = tuple(tuple(node.getShape()) for node in net.getNodes() if len(node.getShape() or ()) > 2)
    return Network(path, tuple(signals), lanes, outlines)


def _lane(lane: Any) -> Lane:
    sizes = lane.getLength(), lane.getSpeed(), lane.getWidth()
    return Lane(lane.getID(), lane.getEdge().getID(), lane.getIndex(), *sizes, tuple(lane.getShape()))


def _outgoing(edge: Any) -> Iterator[Any]:
    return (connection for lane in edge.getLanes() for connection in lane.getOutgoing())


def _programme(net: Any, name: str) -> Any:
    """The programme that SUMO runs; rail signals and level crossings have none."""
    return next(reversed(net.getTLS(name).getPrograms().values()), None)


def _signal(net: Any, name: str, connections: list[Any], lanes: dict[str, Lane]) -> Signal:
    connections.sort(key=lambda connection: connection.getTLLinkIndex())
    groups: dict[tuple[Any, Any], list[Any]] = {}
    for connection in connections:
        groups.setdefault((connection.getFrom(), connection.getTo()), []).append(connection)
    ordered = sorted(groups.values(), key=lambda group: _movement_order(group[0]))
    movements = _movements(ordered)
    movement_of = {connection: m for m, group in enumerate(ordered) for connection in group}
    links = _links(net, connections, movement_of, lanes)
    dynamic = _dynamic_lanes(net, links, movements, lanes)
    programme = _programme(net, name)
    if min((len(step.state) for step in programme.getPhases()), default=0) <= links[-1].index:
        raise InputError(
            f"The programme of signal {name} needs a state for each of its {links[-1].index + 1} links."
        )
    if programme.getParam(DERIVED_KEY):
        phases, timing = derive_phases(links, movements, dynamic), {}
    else:
        phases = programme_phases(programme.getPhases(), links, movements)
        timing = programme_timing(programme.getPhases(), links, movements)
    xs, ys = zip(*{connection.getJunction().getCoord() for connection in connections}, strict=True)
    entries = list(dict.fromkeys(c.getFrom() for c in connections if _turn(c) != CROSSING))
    centre = (sum(xs) / len(xs), sum(ys) / len(ys))
    return Signal(name, centre, links, movements, phases, dynamic, _zone(net, entries), timing)


def _turn(connection: Any) -> int:
    if connection.getFrom().getFunction() in ("walkingarea", "crossing"):
        return CROSSING
    return _TURN_OF.get(connection.getDirection(), STRAIGHT)


def _bearing(connection: Any) -> float:
    """Degrees clockwise from north of the side that a connection's traffic comes from."""
    (x0, y0), (x1, y1) = (connection.getFromLane().getShape() * 2)[-2:]
    return math.degrees(math.atan2(x0 - x1, y0 - y1)) % 360


def _side(connection: Any) -> int:
    return round(_bearing(connection) / 90) % 4


def _movement_order(connection: Any) -> tuple[int, int, str, int]:
    """Straight and left of each side, clockwise from north; then right turns; then crossings."""
    turn = _turn(connection)
    return max(turn, STRAIGHT), _side(connection), connection.getFrom().getID(), -turn


def _movements(groups: list[list[Any]]) -> tuple[Movement, ...]:
    firsts = [group[0] for group in groups]
    labels = [f"{SIDES[_side(c)]} {(*TURNS, 'crossing')[_turn(c)]}" for c in firsts]
    movements = []
    for label, first, group in zip(labels, firsts, groups, strict=True):
        before, after = _road(first.getFrom(), upstream=True), _road(first.getTo(), upstream=False)
        facing = {
            abs((_bearing(other) - _bearing(first)) % 360 - 180): m
            for m, other in enumerate(firsts)
            if _turn(other) == STRAIGHT
        }
        movements.append(
            Movement(
                name=label if labels.count(label) == 1 else f"{label} ({before[0]} to {after[0]})",
                side=SIDES[_side(first)],
                turn=_turn(first),
                lanes=len({c.getFromLane() for c in group if not c.getFromLane().getParam(DYNAMIC_KEY)}),
                route=(*reversed(before), *after),
                stop=len(before) - 1,
                opposite=facing[min(facing)] if min(facing, default=180) < 45 else -1,
            )
        )
    return tuple(movements)


def _neighbours(edge: Any, upstream: bool) -> dict[Any, list[Any]]:
    """The roads that join ``edge`` at one end without a signal or a U-turn, with their connections."""
    joined = edge.getIncoming() if upstream else edge.getOutgoing()
    return {
        other: connections
        for other, connections in joined.items()
        if not other.getFunction() and not any(c.getTLSID() or c.getDirection() in "tT" for c in connections)
    }


def _road(edge: Any, upstream: bool) -> list[str]:
    """``edge`` and the edges that continue it up to a branch or a signal."""
    road = [edge]
    while not edge.getFunction() and len(ahead := list(_neighbours(road[-1], upstream))) == 1:
        if ahead[0] in road or len(_neighbours(ahead[0], not upstream)) != 1:
            break
        road.append(ahead[0])
    return [part.getID() for part in road]


def _via(net: Any, connection: Any) -> list[Any]:
    inside = []
    while connection.getViaLaneID():
        inside.append(net.getLane(connection.getViaLaneID()))
        connection = inside[-1].getOutgoing()[0]
    return inside


def _links(
    net: Any, connections: list[Any], movement_of: dict[Any, int], lanes: dict[str, Lane]
) -> tuple[Link, ...]:
    for node in {connection.getJunction() for connection in connections}:
        # sumolib searches anew for every pair of links.
        node.getLinkIndex = functools.cache(node.getLinkIndex)
    places = {connection: connection.getJunctionIndex() for connection in connections}
    links = []
    for connection, place in places.items():
        node = connection.getJunction()
        peers = [o for o in connections if o.getJunction() is node and min(place, places[o]) >= 0]
        foes = [other for other in peers if node.hasFoes() and node.areFoes(place, places[other])]
        links.append(
            Link(
                index=connection.getTLLinkIndex(),
                movement=movement_of[connection],
                source=lanes[connection.getFromLane().getID()],
                via=tuple(lanes[lane.getID()] for lane in _via(net, connection)),
                target=lanes[connection.getToLane().getID()],
                foes=frozenset(other.getTLLinkIndex() for other in foes),
                yields_to=frozenset(o.getTLLinkIndex() for o in foes if node.forbids(o, connection)),
            )
        )
    return tuple(links)


def _dynamic_lanes(
    net: Any, links: tuple[Link, ...], movements: tuple[Movement, ...], lanes: dict[str, Lane]
) -> tuple[DynamicLane, ...]:
    found = []
    for lane in dict.fromkeys(link.source for link in sorted(links, key=lambda link: link.movement)):
        marked = net.getLane(lane.id)
        if not marked.getParam(DYNAMIC_KEY):
            continue
        own = {movements[link.movement].turn: link for link in links if link.source == lane}
        entries = [c for c in marked.getIncomingConnections() if c.getViaLaneID()]
        if set(own) != {LEFT, STRAIGHT} or len(entries) != 1 or not all(link.via for link in own.values()):
            raise InputError(
                f"Dynamic lane {lane.id} needs one straight and one left connection, one lane feeding it, "
                "and a network with internal lanes."
            )
        lefts = (link.source.index for link in links if link.movement == own[LEFT].movement)
        found.append(
            DynamicLane(
                name=movements[own[STRAIGHT].movement].name.replace(" straight", ""),
                lane=lane,
                feeder=lanes[entries[0].getFromLane().getID()],
                gate=lanes[entries[0].getViaLaneID()],
                links=(own[STRAIGHT], own[LEFT]),
                crosses=min(lefts) < lane.index,
            )
        )
    return tuple(found)


def _zone(net: Any, entries: list[Any]) -> dict[str, float]:
    """The edges upstream of ``entries``, internal ones included, short of any other signal."""
    zone: dict[str, float] = {}
    unbranched = {name for edge in entries for name in _road(edge, upstream=True)}
    frontier = sorted((0.0, edge.getID()) for edge in entries)
    while frontier:
        end_m, name = heapq.heappop(frontier)
        if name in zone:
            continue
        zone[name] = end_m + net.getEdge(name).getLength()
        for before, connections in _neighbours(net.getEdge(name), upstream=True).items():
            if zone[name] > APPROACH_RANGE_M and before.getID() not in unbranched:
                continue
            for connection in connections:
                distance_m = zone[name]
                for inside in reversed(_via(net, connection)):
                    distance_m += inside.getLength()
                    zone.setdefault(inside.getEdge().getID(), distance_m)
            heapq.heappush(frontier, (distance_m, before.getID()))
    return zone
