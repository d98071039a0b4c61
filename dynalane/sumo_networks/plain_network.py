"""A network taken apart into netconvert's plain files, edited, and built again."""

import copy
import itertools
import math
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dynalane.sumo_networks.config import plain_path
from dynalane.sumo_networks.splicing import splice
from dynalane.sumo_networks.tools import Scratch, element, run_tool, sumo_module, write_xml
from dynalane.sumo_networks.topology import Lane
from dynalane.sumo_networks.xml_files import parse_xml

_AS_IT_IS = ("--offset.disable-normalization", "--ignore-errors.edge-type", "--no-warnings")
_ENDS = ("from", "to", "fromLane", "toLane")
_Point = tuple[float, ...]


@dataclass
class Connection:
    """A way from one lane into another.

    Attributes:
        attributes: Whatever else the network says of it.
        signal: Its signal and place in that signal's state, as attributes; empty if it has none.
    """

    source: str
    target: str
    source_lane: int
    target_lane: int
    attributes: dict[str, str]
    signal: dict[str, str]

    def moved(self, source_lane: int, target_lane: int) -> "Connection":
        """The same way, under the same signal, between other lanes."""
        attributes = {
            name: value for name, value in self.attributes.items() if name not in ("shape", "length")
        }
        return Connection(self.source, self.target, source_lane, target_lane, attributes, self.signal)


class PlainNetwork:
    """The nodes, edges and connections of a network.

    Attributes:
        connections: By the edge that they leave.
    """

    def __init__(self, net: Path) -> None:
        self._net = net
        self._scratch = Scratch()
        folder = self._scratch.path
        source = plain_path(net.absolute(), folder)
        run_tool(
            "netconvert", "--sumo-net-file", source, "--plain-output-prefix", "plain", *_AS_IT_IS, cwd=folder
        )
        if (types := folder / "plain.typ.xml").is_file():
            _forget_extra_lanes(types)
        self._roots = {kind: parse_xml(folder / f"plain.{kind}.xml") for kind in ("nod", "edg", "con", "tll")}
        self.nodes = {node.attrib["id"]: node for node in self._roots["nod"].findall("node")}
        self.edges = {edge.attrib["id"]: edge for edge in self._roots["edg"].findall("edge")}
        signals = dict(self._take_connections("tll"))
        self.connections: dict[str, list[Connection]] = {name: [] for name in self.edges}
        for ends, attributes in self._take_connections("con"):
            source, target, source_lane, target_lane = ends
            self.connections[source].append(
                Connection(
                    source, target, int(source_lane), int(target_lane), attributes, signals.get(ends, {})
                )
            )
        self._ending_at: dict[str, list[str]] = {name: [] for name in self.nodes}
        for name, edge in self.edges.items():
            self._ending_at[edge.attrib["to"]].append(name)
        self._before = self._descriptions()

    def build(self, out: Path) -> None:
        """Write the network to ``out``. What was not edited stays exactly as it was."""
        edges, junctions = (
            {name for name in before | now if before.get(name) != now.get(name)}
            for before, now in zip(self._before, self._descriptions(), strict=True)
        )
        for connection in itertools.chain(*self.connections.values()):
            values = (connection.source, connection.target, connection.source_lane, connection.target_lane)
            ends = dict(zip(_ENDS, map(str, values), strict=True))
            ET.SubElement(self._roots["con"], "connection", ends | connection.attributes)
            if connection.signal:
                ET.SubElement(self._roots["tll"], "connection", ends | connection.signal)
        self._roots["con"][:] = sorted(self._roots["con"], key=lambda item: item.tag != "connection")
        self._roots["edg"][:] = [*self.edges.values(), *(e for e in self._roots["edg"] if e.tag != "edge")]
        folder = self._scratch.path
        for kind, root in self._roots.items():
            write_xml(root, folder / f"plain.{kind}.xml")
        run_tool("netconvert", "-c", "plain.netccfg", "--output-file", "new.net.xml", *_AS_IT_IS, cwd=folder)
        write_xml(splice(parse_xml(self._net), parse_xml(folder / "new.net.xml"), edges, junctions), out)

    def lanes(self, edge: str) -> list[ET.Element]:
        """An element for each lane of ``edge``, from the kerb."""
        parent = self.edges[edge]
        stated = {int(lane.attrib["index"]): lane for lane in parent.findall("lane")}
        indices = range(int(parent.get("numLanes", "1")))
        return [
            stated[index] if index in stated else element(parent, "lane", index=index) for index in indices
        ]

    def incoming(self, edge: str) -> list[Connection]:
        """The connections into ``edge``."""
        before = self._ending_at[self.edges[edge].attrib["from"]]
        return [way for name in before for way in self.connections[name] if way.target == edge]

    def add_lane(self, edges: Sequence[str], index: int, like: int) -> None:
        """Put a copy of lane ``like`` at ``index`` on a road of one or more edges. It has no way in or out yet."""
        for edge in edges:
            lanes = self.lanes(edge)
            self.edges[edge].append(added := copy.deepcopy(lanes[like]))
            self.edges[edge].set("numLanes", str(len(lanes) + 1))
            for number, lane in enumerate([*lanes[:index], added, *lanes[index:]]):
                lane.set("index", str(number))
                _forget_place(lane)
            for way in self.connections[edge]:
                way.source_lane += way.source_lane >= index
            for way in self.incoming(edge):
                way.target_lane += way.target_lane >= index
        for before, after in itertools.pairwise(edges):
            self.connections[before].append(Connection(before, after, index, index, {}, {}))

    def recut(self, edges: Sequence[str], names: tuple[str, str], last_lane: Lane, last_m: float) -> None:
        """Join the edges of a road and cut it anew into two, with no connection between them yet.

        Args:
            last_lane: A lane of the last edge, as it was built.
            last_m: The length of the second new edge.
        """
        geometry = sumo_module("sumolib").geomhelper
        shape = [point for point, _ in itertools.groupby(p for edge in edges for p in self._shape(edge))]
        flat = [point[:2] for point in shape]
        end_m = geometry.polygonOffsetWithMinimumDistanceToPoint(last_lane.shape[-1], flat)
        drawn_m = last_m * geometry.polyLength(last_lane.shape) / last_lane.length_m
        halves = _cut(shape, max(end_m - drawn_m, end_m / 10))
        old = [self.edges.pop(edge) for edge in edges]
        gate = f"{names[0]}.gate"
        place = dict(zip("xyz", halves[1][0], strict=False))
        self.nodes[gate] = element(self._roots["nod"], "node", id=gate, radius=0, type="priority", **place)
        first, second = (copy.deepcopy(edge) for edge in (old[0], old[-1]))
        first.attrib.update(to=gate)
        first.attrib.pop("endOffset", None)
        second.attrib.update({"from": gate})
        stated = all("length" in edge.attrib for edge in old)  # otherwise lengths follow from the shapes
        for edge in (first, second):
            edge.attrib.pop("length", None)
        if stated:
            first.set("length", str(sum(float(edge.attrib["length"]) for edge in old) - last_m))
            second.set("length", str(last_m))
        for name, edge, points in zip(names, (first, second), halves, strict=True):
            edge.attrib.update(id=name, shape=" ".join(",".join(map(str, point)) for point in points))
            self.edges[name] = edge
            for lane in self.lanes(name):
                _forget_place(lane)
        for holder in (first, *self.lanes(names[0])):
            holder[:] = [item for item in holder if item.tag != "stopOffset"]
        onward = [self.connections.pop(edge) for edge in edges][-1]
        for way in onward:
            way.source = names[1]
        self.connections |= {names[0]: [], names[1]: onward}
        for name, edge in zip(edges, old, strict=True):
            self._ending_at[edge.attrib["to"]].remove(name)
        self._ending_at[second.attrib["to"]].append(names[1])
        self._ending_at[gate] = [names[0]]
        self._rename_at_junction(edges[-1], names[1], second.attrib["to"])

    def _descriptions(self) -> tuple[dict[str, object], dict[str, object]]:
        """Of each edge and each junction, something that changes if it is edited."""
        junctions: dict[str, list[str]] = {name: [str(node.attrib)] for name, node in self.nodes.items()}
        for name, edge in self.edges.items():
            for end in ("from", "to"):
                junctions[edge.attrib[end]].append(f"{name} {edge.get('numLanes')}")
            junctions[edge.attrib["to"]] += map(str, self.connections[name])
        edges: dict[str, object] = {name: ET.tostring(edge) for name, edge in self.edges.items()}
        return edges, {name: sorted(parts) for name, parts in junctions.items()}

    def _take_connections(self, kind: str) -> list[tuple[tuple[str, ...], dict[str, str]]]:
        """Move a file's lane-to-lane connections out of it: the ends of each, and its other attributes."""
        root = self._roots[kind]
        taken = {item: None for item in root.findall("connection") if "fromLane" in item.attrib}
        root[:] = [item for item in root if item not in taken]
        return [(tuple(item.attrib.pop(name) for name in _ENDS), item.attrib) for item in taken]

    def _shape(self, edge: str) -> list[_Point]:
        attributes = self.edges[edge].attrib
        if "shape" in attributes:
            points = [tuple(map(float, point.split(","))) for point in attributes["shape"].split()]
        else:
            ends = (self.nodes[attributes[end]] for end in ("from", "to"))
            points = [tuple(float(node.get(axis, "0")) for axis in "xyz") for node in ends]
        return [(*point, 0.0)[:3] for point in points]

    def _rename_at_junction(self, old: str, new: str, junction: str) -> None:
        """Make crossings, roundabouts and rules of right of way follow an edge whose end has a new name."""
        for item in (*self._roots["con"], *self._roots["edg"].findall("roundabout")):
            edges = item.get("edges", "").split()
            if old in edges and item.get("node", junction) == junction:
                kept = [old] if item.tag == "roundabout" else []
                item.set("edges", " ".join([*kept, *(new if edge == old else edge for edge in edges)]))
            for role in ("prohibitor", "prohibited"):
                if item.get(role, "").startswith(f"{old}->"):
                    item.set(role, new + item.attrib[role].removeprefix(old))


def _forget_extra_lanes(types: Path) -> None:
    """The edges have their sidewalks and cycle lanes already. netconvert would add those of their types again."""
    root = parse_xml(types)
    for kind in root.iter("type"):
        kind.attrib.pop("sidewalkWidth", None)
        kind.attrib.pop("bikeLaneWidth", None)
    write_xml(root, types)


def _forget_place(lane: ET.Element) -> None:
    """Drop what held only while the lane lay where it did."""
    lane.attrib.pop("shape", None)
    lane[:] = [item for item in lane if item.tag != "neigh"]


def _cut(shape: list[_Point], at_m: float) -> tuple[list[_Point], list[_Point]]:
    for number, (start, end) in enumerate(itertools.pairwise(shape), 1):
        length_m = math.dist(start[:2], end[:2])
        if at_m < length_m:
            point = tuple(a + (b - a) * at_m / length_m for a, b in zip(start, end, strict=True))
            return [*shape[:number], point], [point, *shape[number:]]
        at_m -= length_m
    raise AssertionError("The cut lies beyond the road's end.")
