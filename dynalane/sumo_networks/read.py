"""Reading any SUMO network into its topology, with sumolib."""

import functools
import heapq
import math
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.parsers import expat

from dynalane.errors import InputError
from dynalane.sumo_networks.compass import LEFT, RIGHT, SIDES, STRAIGHT, TURNS
from dynalane.sumo_networks.phases import derive_phases, programme_phases, programme_timing
from dynalane.sumo_networks.signal_plans import OFF, Programme, read_plans
from dynalane.sumo_networks.tools import sumo_module
from dynalane.sumo_networks.topology import (
    CROSSING,
    DERIVED_KEY,
    DYNAMIC_KEY,
    DynamicLane,
    Lane,
    Link,
    Movement,
    Network,
    Phase,
    Signal,
)
from dynalane.sumo_networks.xml_files import open_xml

APPROACH_RANGE_M = 300.0
"""Beyond a branch, an edge belongs to an approach if it ends within this distance of the stop line."""

_TURN_OF = {"s": STRAIGHT, "l": LEFT, "L": LEFT, "t": LEFT, "T": RIGHT, "r": RIGHT, "R": RIGHT}


def read_network(
    path: Path,
    additional: Sequence[Path] = (),
    begin_s: float = 0.0,
    end_s: float = math.inf,
    *,
    all_off: bool = False,
) -> Network:
    """Read the signals, lanes and shapes of a ``.net.xml``.

    Phases and timings are those of the programmes that SUMO runs from ``begin_s`` to ``end_s``, given the
    ``additional`` files. A signal that is off throughout, a rail signal or a level crossing is not among the signals.

    Args:
        all_off: SUMO's ``tls.all-off``.
    """
    if not path.is_file():
        raise InputError(f"The network {path} does not exist.")
    net, logics, left_hand = parse_network(path)
    plans = read_plans(logics, path, additional, begin_s, end_s)
    if all_off:
        plans = dict.fromkeys(plans, ((begin_s, OFF),))
    lanes = {lane.getID(): _lane(lane) for edge in net.getEdges() for lane in edge.getLanes()}
    controlled: dict[str, list[Any]] = {}
    for edge in net.getEdges():
        for connection in _outgoing(edge):
            if (
                connection.getTLSID()
                and connection.getTLLinkIndex() >= 0
                and edge.getFunction() != "internal"
            ):
                controlled.setdefault(connection.getTLSID(), []).append(connection)
    signals = []
    for name, connections in controlled.items():
        if running := [programme for _, programme in plans.get(name, ()) if not programme.is_off]:
            try:
                signals.append(_signal(net, name, connections, lanes, running))
            except InputError as error:
                raise InputError(f"{path}, signal {name}: {error}") from None
    outlines = tuple(tuple(node.getShape()) for node in net.getNodes() if len(node.getShape() or ()) > 2)
    return Network(path, tuple(signals), lanes, outlines, plans=plans, left_hand=left_hand)


def parse_network(path: Path) -> tuple[Any, list[ET.Element], bool]:
    """The roads as sumolib has them, the ``tlLogic`` elements, and whether traffic drives on the left.

    sumolib refuses programmes that SUMO accepts, so it is not shown them.
    """
    reader = sumo_module("sumolib").net.NetReader(withInternal=True, withPedestrianConnections=True)
    parser = expat.ParserCreate()
    logics: list[ET.Element] = []
    header: dict[str, str] = {}

    def start(name: str, attributes: dict[str, str]) -> None:
        if name == "tlLogic":
            logics.append(ET.Element(name, attributes))
            parser.StartElementHandler = lambda *child: ET.SubElement(logics[-1], *child)
            return
        if name == "net":
            header.update(attributes)
        try:
            reader.startElement(name, attributes)
        except (LookupError, ValueError, AttributeError) as error:
            stated = " ".join(f'{key}="{value}"' for key, value in attributes.items() if key != "shape")
            cause = (
                "names a lane that does not exist" if isinstance(error, IndexError) else f"fails on {error}"
            )
            raise InputError(f"{path}, line {parser.CurrentLineNumber}: <{name} {stated}> {cause}.") from None

    def end(name: str) -> None:
        if name == "tlLogic":
            parser.StartElementHandler = start
        reader.endElement(name)

    parser.StartElementHandler = start
    parser.EndElementHandler = end
    with open_xml(path) as file:
        parser.Parse(file.read(), True)
    return reader.getNet(), logics, header.get("lefthand", "").lower() in ("true", "1")


def _lane(lane: Any) -> Lane:
    return Lane(
        id=lane.getID(),
        edge=lane.getEdge().getID(),
        index=lane.getIndex(),
        length_m=lane.getLength(),
        speed_ms=lane.getSpeed(),
        width_m=lane.getWidth(),
        shape=tuple(lane.getShape()),
        classes=_shared(frozenset(lane.getPermissions())),
    )


@functools.lru_cache(maxsize=256)
def _shared(classes: frozenset[str]) -> frozenset[str]:
    """One object for each set of classes, however many lanes have it."""
    return classes


def _outgoing(edge: Any) -> Iterator[Any]:
    return (connection for lane in edge.getLanes() for connection in lane.getOutgoing())


def _signal(
    net: Any, name: str, connections: list[Any], lanes: dict[str, Lane], programmes: list[Programme]
) -> Signal:
    connections.sort(key=lambda connection: connection.getTLLinkIndex())
    size = connections[-1].getTLLinkIndex() + 1
    lengths = {len(step.state) for programme in programmes for step in programme.steps}
    letters = {letter for programme in programmes for step in programme.steps for letter in step.state}
    if min(lengths) < size or not letters <= set("rygGsuYoO"):
        raise InputError(f"its programme needs one of the letters r, y, g, G, s, u, o or O for {size} links.")
    derived = any(DERIVED_KEY in programme.parameters for programme in programmes)
    walks = {connection.getTLLinkIndex() for connection in connections if _turn(connection) == CROSSING}
    phases = () if derived else programme_phases(programmes, walks)
    phases = tuple(Phase(phase.name, phase.state.ljust(max(lengths), "r")) for phase in phases)
    groups = _movement_groups(connections, phases)
    movements = _movements(groups)
    movement_of = {connection: m for m, group in enumerate(groups) for connection in group}
    links = _links(net, connections, movement_of, lanes)
    dynamic = _dynamic_lanes(net, links, movements, lanes)
    timing = {} if derived else programme_timing(programmes, walks)
    xs, ys = zip(*{connection.getJunction().getCoord() for connection in connections}, strict=True)
    entries = list(dict.fromkeys(c.getFrom() for c in connections if _turn(c) != CROSSING))
    centre = (sum(xs) / len(xs), sum(ys) / len(ys))
    phases = phases or derive_phases(links, movements, dynamic)
    zone, leads_to = _zone(net, entries)
    return Signal(name, centre, links, movements, phases, dynamic, zone, timing, leads_to)


def _movement_groups(connections: list[Any], phases: Sequence[Phase]) -> list[list[Any]]:
    """The connections of each movement: those between two roads whose lanes have green in the same phases."""
    greens: dict[tuple[Any, Any], set[int]] = {}
    for connection in connections:
        index = connection.getTLLinkIndex()
        shown = {p for p, phase in enumerate(phases) if phase.state[index] in "gG"}
        greens.setdefault((connection.getFromLane(), connection.getTo()), set()).update(shown)
    groups: dict[tuple[Any, ...], list[Any]] = {}
    for connection in connections:
        shown = greens[connection.getFromLane(), connection.getTo()]
        groups.setdefault((connection.getFrom(), connection.getTo(), frozenset(shown)), []).append(connection)
    first_index = {key[:2]: group[0].getTLLinkIndex() for key, group in reversed(groups.items())}

    def order(group: list[Any]) -> tuple[Any, ...]:
        for_cars = any(connection.getFromLane().allows("passenger") for connection in group)
        return _movement_order(group[0]), first_index[group[0].getFrom(), group[0].getTo()], not for_cars

    return sorted(groups.values(), key=order)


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
    ways = [(first.getFrom(), first.getTo()) for first in firsts]
    movements = []
    for label, first, group in zip(labels, firsts, groups, strict=True):
        before = _road(first.getFrom(), upstream=True)
        after = _road(first.getTo(), upstream=False)
        shares_roads = ways.count((first.getFrom(), first.getTo())) > 1
        source = first.getFromLane().getID() if shares_roads else before[0]
        facing = {
            abs((_bearing(other) - _bearing(first)) % 360 - 180): m
            for m, other in enumerate(firsts)
            if _turn(other) == STRAIGHT and ways.index(ways[m]) == m
        }
        movements.append(
            Movement(
                name=label if labels.count(label) == 1 else f"{label} ({source} to {after[0]})",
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
        name = connection.getViaLaneID()
        try:
            inside.append(net.getLane(name))
            connection = inside[-1].getOutgoing()[0]
        except (LookupError, ValueError):
            raise InputError(
                f"a connection goes by lane {name}, which is missing or leads nowhere."
            ) from None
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
                f"dynamic lane {lane.id} needs one straight and one left connection, one lane feeding it, "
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


def _zone(net: Any, entries: list[Any]) -> tuple[dict[str, float], dict[str, str]]:
    """A signal's ``zone`` and ``leads_to``: the edges upstream of ``entries``, short of any other signal."""
    zone: dict[str, float] = {}
    leads_to: dict[str, str] = {}
    unbranched = {name for edge in entries for name in _road(edge, upstream=True)}
    frontier = sorted((0.0, edge.getID(), edge.getID()) for edge in entries)
    while frontier:
        end_m, name, entry = heapq.heappop(frontier)
        if name in zone:
            continue
        zone[name] = end_m + net.getEdge(name).getLength()
        leads_to[name] = entry
        for before, connections in _neighbours(net.getEdge(name), upstream=True).items():
            if zone[name] > APPROACH_RANGE_M and before.getID() not in unbranched:
                continue
            for connection in connections:
                distance_m = zone[name]
                for inside in reversed(_via(net, connection)):
                    distance_m += inside.getLength()
                    zone.setdefault(inside.getEdge().getID(), distance_m)
            heapq.heappush(frontier, (distance_m, before.getID(), entry))
    return zone, leads_to
