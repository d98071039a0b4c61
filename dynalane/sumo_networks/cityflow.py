"""Importing CityFlow's ``roadnet.json`` and ``flow.json`` as a SUMO network and routes."""

import gzip
import itertools
import math
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from dynalane.errors import InputError
from dynalane.sumo_networks.programme import add_cycle
from dynalane.sumo_networks.tools import Scratch, element, run_tool, write_xml
from dynalane.sumo_networks.topology import Phase
from dynalane.sumo_networks.xml_files import DAMAGED_GZIP, parse_xml
from dynalane.text import decode

MAX_BYTES, MAX_VEHICLES = 500_000_000, 2_000_000
ENDLESS_S = 3600
"""A flow with no end (``endTime`` -1) runs this long."""
SHORTEST_GREEN_S = 10
"""CityFlow files made for learning list each phase with a token time; the programme gives it at least this."""
T = TypeVar("T")


class _Point(Struct):
    x: float
    y: float


class _Lane(Struct, rename="camel"):
    width: float
    max_speed: float


class _Road(Struct, rename="camel"):
    id: str
    points: list[_Point]
    lanes: list[_Lane]  # from the inside out, the reverse of SUMO's order
    start_intersection: str
    end_intersection: str


class _LaneLink(Struct, rename="camel"):
    start_lane_index: int
    end_lane_index: int


class _RoadLink(Struct, rename="camel"):
    type: str
    start_road: str
    end_road: str
    lane_links: list[_LaneLink]


class _Phase(Struct, rename="camel"):
    time: float
    available_road_links: list[int]


class _Light(Struct):
    lightphases: list[_Phase] = []


class _Intersection(Struct, rename="camel"):
    id: str
    point: _Point
    virtual: bool = False
    road_links: list[_RoadLink] = []
    traffic_light: _Light | None = None


class _Roadnet(Struct):
    intersections: list[_Intersection]
    roads: list[_Road]


class _Vehicle(Struct, rename="camel", frozen=True):
    length: float
    min_gap: float
    max_speed: float
    usual_pos_acc: float
    usual_neg_acc: float
    headway_time: float


class _Flow(Struct, rename="camel"):
    vehicle: _Vehicle
    route: list[str]
    interval: float
    start_time: float = 0
    end_time: float = -1


def _load(path: Path, kind: type[T]) -> T:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
        return msgspec.json.decode(decode(data, path), type=kind)
    except (msgspec.DecodeError, *DAMAGED_GZIP) as error:
        raise InputError(f"{path} is not a CityFlow file of this kind: {error}") from None


def import_cityflow(roadnet: Path, flow: Path, net: Path, routes: Path) -> tuple[int, int]:
    """Write the network and the routes. Returns the number of vehicles, and the second by which all have set out."""
    model, scratch = _load(roadnet, _Roadnet), Scratch()
    trips = _trips(_load(flow, list[_Flow]), model, flow)
    try:
        plain = _plain_files(model)
    except (KeyError, IndexError) as error:
        raise InputError(
            f"{roadnet} refers to a road, lane or link that it does not define: {error}"
        ) from None
    for option, root in plain.items():
        write_xml(root, scratch.path / f"{option}.xml")
    inputs = [word for option in plain for word in (f"--{option}-files", f"{option}.xml")]
    run_tool(
        "netconvert",
        *inputs,
        "--no-turnarounds",
        "--no-warnings",
        "--output-file",
        "new.net.xml",
        cwd=scratch.path,
    )
    write_xml(parse_xml(scratch.path / "new.net.xml"), net)
    write_xml(trips, routes)
    departures = [float(item.attrib["depart"]) for item in trips if item.tag != "vType"]
    return len(departures), math.ceil(max(departures, default=0)) + 1


def _plain_files(model: _Roadnet) -> dict[str, ET.Element]:
    nodes, edges, connections, lights = map(ET.Element, ("nodes", "edges", "connections", "tlLogics"))
    roads = {road.id: road for road in model.roads}
    for road in model.roads:
        shape = " ".join(f"{point.x},{point.y}" for point in road.points)
        edge = element(
            edges,
            "edge",
            id=road.id,
            from_=road.start_intersection,
            to=road.end_intersection,
            numLanes=len(road.lanes),
            shape=shape,
        )
        for index, lane in enumerate(reversed(road.lanes)):
            element(edge, "lane", index=index, speed=lane.max_speed, width=lane.width)
    linked = {link.start_road for junction in model.intersections for link in junction.road_links}
    for name in sorted(roads.keys() - linked):
        element(connections, "connection", from_=name)  # a dead end stays one
    signal_links = []
    for junction in model.intersections:
        phases = _green_phases(junction)
        element(
            nodes,
            "node",
            id=junction.id,
            x=junction.point.x,
            y=junction.point.y,
            type="traffic_light" if phases else "priority",
            radius=15,
        )
        pairs = [
            (n, link, lanes)
            for n, link in enumerate(junction.road_links)
            for lanes in _lane_pairs(link, roads)
        ]
        for index, (_, link, (source, target)) in enumerate(pairs):
            ends = {"from_": link.start_road, "to": link.end_road, "fromLane": source, "toLane": target}
            element(connections, "connection", **ends)
            signal_links += [{**ends, "tl": junction.id, "linkIndex": index}] if phases else []
        if phases:
            _write_programme(
                element(lights, "tlLogic", id=junction.id, type="static", programID=0, offset=0),
                junction,
                [n for n, _, _ in pairs],
            )
    for attributes in signal_links:
        element(lights, "connection", **attributes)
    return {"node": nodes, "edge": edges, "connection": connections, "tllogic": lights}


def _lane_pairs(link: _RoadLink, roads: dict[str, _Road]) -> Iterator[tuple[int, int]]:
    """One exit lane for each entry lane, in SUMO's numbering. CityFlow links every lane to every lane."""
    start, end = len(roads[link.start_road].lanes), len(roads[link.end_road].lanes)
    sources = sorted({start - 1 - pair.start_lane_index for pair in link.lane_links})
    targets = sorted({end - 1 - pair.end_lane_index for pair in link.lane_links})
    spare = max(len(targets) - len(sources), 0)
    first = {"turn_left": spare, "turn_right": 0}.get(link.type, spare // 2)
    return ((source, targets[min(first + n, len(targets) - 1)]) for n, source in enumerate(sources))


def _green_phases(junction: _Intersection) -> list[_Phase]:
    """The phases, less the one that CityFlow uses between them, in which only what is always green is."""
    phases = junction.traffic_light.lightphases if junction.traffic_light and not junction.virtual else []
    always = set.intersection(*(set(phase.available_road_links) for phase in phases)) if phases else set()
    return [phase for phase in phases if set(phase.available_road_links) - always]


def _write_programme(logic: ET.Element, junction: _Intersection, road_links: list[int]) -> None:
    """Right turns yield, and so do left turns that have green together with a straight from another road."""
    links, states = junction.road_links, []
    phases = _green_phases(junction)
    for phase in phases:
        straights = {
            links[n].start_road for n in phase.available_road_links if links[n].type == "go_straight"
        }
        yields = [
            link.type == "turn_right" or (link.type == "turn_left" and bool(straights - {link.start_road}))
            for link in links
        ]
        states.append(
            "".join(
                "r" if n not in phase.available_road_links else "g" if yields[n] else "G" for n in road_links
            )
        )
    add_cycle(
        logic,
        [
            (Phase("", state), max(phase.time, SHORTEST_GREEN_S))
            for state, phase in zip(states, phases, strict=True)
        ],
    )


def _trips(flows: list[_Flow], model: _Roadnet, path: Path) -> ET.Element:
    """One vehicle for each departure, in order. A route that skips roads becomes a trip by way of those it names."""
    links = {
        (link.start_road, link.end_road) for junction in model.intersections for link in junction.road_links
    }
    roads, root = {road.id for road in model.roads}, ET.Element("routes")
    kinds = {kind: f"type{n}" for n, kind in enumerate(dict.fromkeys(flow.vehicle for flow in flows))}
    for kind, name in kinds.items():
        driving = {
            "accel": kind.usual_pos_acc,
            "decel": kind.usual_neg_acc,
            "tau": max(kind.headway_time, 1.0),
        }
        element(
            root,
            "vType",
            id=name,
            length=kind.length,
            minGap=kind.min_gap,
            maxSpeed=kind.max_speed,
            **driving,
        )
    departures: list[tuple[float, int]] = []
    for n, flow in enumerate(flows):
        if not flow.route or set(flow.route) - roads or flow.interval <= 0:
            raise InputError(
                f"{path}: flow {n} needs an interval above 0 and a route of known roads, not {flow.route}."
            )
        length_s = (flow.start_time + ENDLESS_S if flow.end_time < 0 else flow.end_time) - flow.start_time
        if len(departures) + length_s / flow.interval > MAX_VEHICLES:
            raise InputError(f"{path} has more than the limit of {MAX_VEHICLES:,} vehicles.")
        departures += [
            (flow.start_time + k * flow.interval, n) for k in range(int(length_s / flow.interval + 1e-9) + 1)
        ]
    for number, (depart_s, n) in enumerate(sorted(departures)):
        route = flows[n].route
        common = {
            "id": number,
            "type": kinds[flows[n].vehicle],
            "depart": round(depart_s, 2),
            "departLane": "best",
            "departSpeed": "max",
        }
        if links.issuperset(itertools.pairwise(route)):
            element(element(root, "vehicle", **common), "route", edges=" ".join(route))
        else:
            element(
                root,
                "trip",
                from_=route[0],
                to=route[-1],
                **common,
                **({"via": " ".join(route[1:-1])} if route[2:] else {}),
            )
    return root
