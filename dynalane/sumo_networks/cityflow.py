"""Importing CityFlow's ``roadnet.json`` and ``flow.json`` as a SUMO network and routes."""

import functools
import gzip
import heapq
import itertools
import logging
import math
import os
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from dynalane.errors import InputError
from dynalane.files import guard_outputs, staged
from dynalane.sumo_networks.config import write_config
from dynalane.sumo_networks.programme import add_cycle
from dynalane.sumo_networks.tools import Scratch, element, run_tool, write_xml
from dynalane.sumo_networks.topology import Phase
from dynalane.sumo_networks.xml_files import DAMAGED_GZIP, parse_xml
from dynalane.text import decode

log = logging.getLogger(__name__)
MAX_BYTES = 500_000_000
MAX_VEHICLES = 2_000_000
ENDLESS_S = 3600
"""Flows with no end (``endTime`` -1) run as long as any other, and at least this long after the last of them starts."""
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
    max_pos_acc: float | None = None
    width: float = 2.0


class _Flow(Struct, rename="camel"):
    vehicle: _Vehicle
    route: list[str]
    interval: float
    start_time: float = 0
    end_time: float = -1


@dataclass(frozen=True)
class Imported:
    """An imported scenario: its ``.sumocfg``, its number of trips, and the second by which all have set out."""

    config: Path
    trips: int
    end_s: int


def _load(path: Path, kind: type[T]) -> T:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
        return msgspec.json.decode(decode(data, path), type=kind)
    except (msgspec.DecodeError, *DAMAGED_GZIP) as error:
        raise InputError(f"{path} is not a CityFlow file of this kind: {error}") from None


def import_cityflow(
    roadnet: str | os.PathLike[str],
    flow: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    force: bool = False,
) -> Imported:
    """Convert CityFlow's two files, gzipped or not, into a SUMO scenario in the folder ``out``."""
    net, routes, config = (Path(out, f"scenario.{ending}") for ending in ("net.xml", "rou.xml", "sumocfg"))
    guard_outputs(net, routes, config, inputs=[Path(roadnet), Path(flow)], force=force)
    model = _load(Path(roadnet), _Roadnet)
    flows = _routable(_load(Path(flow), list[_Flow]), model, Path(flow))
    trips, end_s = _trips(flows, Path(flow))
    with staged(Path(out)) as stage:
        _write_network(model, Path(roadnet), stage / net.name)
        write_xml(trips, stage / routes.name)
        names = {"net-file": [net.name], "route-files": [routes.name]}
        write_config(stage / config.name, names, {"time-to-teleport": -1, "begin": 0, "end": end_s})
    return Imported(config, len(trips.findall("vehicle")), end_s)


def _write_network(model: _Roadnet, roadnet: Path, net: Path) -> None:
    scratch = Scratch()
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
    start = len(roads[link.start_road].lanes)
    end = len(roads[link.end_road].lanes)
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
    links = junction.road_links
    states = []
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


def _routable(flows: list[_Flow], model: _Roadnet, path: Path) -> list[_Flow]:
    """The flows with whole routes. As in CityFlow, a gap takes the shortest way; a flow with none is dropped."""
    lengths_m = {
        road.id: sum(math.dist((a.x, a.y), (b.x, b.y)) for a, b in itertools.pairwise(road.points))
        for road in model.roads
    }
    onward: dict[str, list[str]] = {}
    for link in (link for junction in model.intersections for link in junction.road_links if link.lane_links):
        onward.setdefault(link.start_road, []).append(link.end_road)
    between = functools.cache(functools.partial(_shortest_way, onward, lengths_m))
    kept = []
    dropped = []
    for n, flow in enumerate(flows):
        if not flow.route or set(flow.route) - lengths_m.keys() or flow.interval <= 0:
            raise InputError(
                f"{path}: flow {n} needs an interval above 0 and a route of known roads, not {flow.route}."
            )
        legs = [between(a, b) for a, b in itertools.pairwise(flow.route) if a != b]
        if all(legs):
            kept.append(msgspec.structs.replace(flow, route=[flow.route[0], *itertools.chain(*legs)]))
        else:
            dropped.append(n)
    if not kept:
        raise InputError(f"{path} has no flow whose route can be driven.")
    if dropped:
        log.warning(
            "%s: leaving out %d flow(s) whose route cannot be driven, as CityFlow does. The first is flow %d: %s.",
            *(path, len(dropped), dropped[0], " ".join(flows[dropped[0]].route)),
        )
    return kept


def _shortest_way(
    onward: dict[str, list[str]], lengths_m: dict[str, float], start: str, end: str
) -> tuple[str, ...]:
    """The roads after ``start``, up to and with ``end``; none if there is no way."""
    frontier: list[tuple[float, str, tuple[str, ...]]] = [(0.0, start, ())]
    reached = set()
    while frontier:
        distance_m, road, way = heapq.heappop(frontier)
        if end in onward.get(road, ()):
            return (*way, end)
        if road not in reached:
            reached.add(road)
            for after in onward.get(road, ()):
                heapq.heappush(frontier, (distance_m + lengths_m.get(after, 0), after, (*way, after)))
    return ()


def _trips(flows: list[_Flow], path: Path) -> tuple[ET.Element, int]:
    """One vehicle for each departure, in order, and the second by which all have set out."""
    root = ET.Element("routes")
    kinds = {kind: f"type{n}" for n, kind in enumerate(dict.fromkeys(flow.vehicle for flow in flows))}
    for kind, name in kinds.items():
        element(root, "vType", id=name, **_vehicle_type(kind))
    last_s = max(flow.start_time + ENDLESS_S if flow.end_time < 0 else flow.end_time for flow in flows)
    departures: list[tuple[float, int]] = []
    for n, flow in enumerate(flows):
        length_s = (last_s if flow.end_time < 0 else flow.end_time) - flow.start_time
        count = math.floor(length_s / flow.interval + 1e-9) + 1
        if len(departures) + count > MAX_VEHICLES:
            raise InputError(f"{path} has more than the limit of {MAX_VEHICLES:,} vehicles.")
        departures += [(flow.start_time + k * flow.interval, n) for k in range(count)]
    departures.sort()
    entry = {"departLane": "best", "departSpeed": "max"}
    for number, (depart_s, n) in enumerate(departures):
        vehicle = element(
            root, "vehicle", id=number, type=kinds[flows[n].vehicle], depart=round(depart_s, 2), **entry
        )
        element(vehicle, "route", edges=" ".join(flows[n].route))
    return root, math.ceil(departures[-1][0] if departures else 0) + 1


def _vehicle_type(kind: _Vehicle) -> dict[str, float]:
    """CityFlow's drivers are all alike, never dawdle, and speed up as hard as they can."""
    return {
        "length": kind.length,
        "width": kind.width,
        "minGap": kind.min_gap,
        "maxSpeed": kind.max_speed,
        "accel": kind.max_pos_acc or kind.usual_pos_acc,
        "decel": kind.usual_neg_acc,
        "tau": max(kind.headway_time, 1.0),
        "sigma": 0,
        "speedDev": 0,
    }
