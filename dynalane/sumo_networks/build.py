"""Building a junction, or a grid of copies of it, with netconvert."""

import functools
import itertools
import math
import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dynalane.errors import InputError
from dynalane.sumo_networks.compass import LEFT, RIGHT, SIDES, STRAIGHT, TURNS, exit_side
from dynalane.sumo_networks.junction import Approach, Junction
from dynalane.sumo_networks.phasing import left_gives_way, planned_greens, stated_phases
from dynalane.sumo_networks.programme import write_programmes
from dynalane.sumo_networks.read import read_network
from dynalane.sumo_networks.tools import Scratch, element, run_tool, write_xml
from dynalane.sumo_networks.topology import DERIVED_KEY, DYNAMIC_KEY, Network, Phase, Signal

LANE_WIDTH_M = 3.2
_OUTWARD = {"N": (0, 1), "E": (1, 0), "S": (0, -1), "W": (-1, 0)}
Place = tuple[int, int]


@functools.lru_cache(maxsize=256)
def build_network(
    junction: Junction, columns: int = 1, rows: int = 1, yellow_s: int = 3, all_red_s: int = 2
) -> Network:
    """Build ``junction`` in a scratch folder and read it back. In a grid, exits feed the neighbours.

    The file's programme is the junction's plan, or else equal greens, with ``yellow_s`` and ``all_red_s``.
    """
    junction.check_buildable()
    scratch = Scratch()
    path = scratch.path / "junction.net.xml"
    # netconvert gives a left turn its waiting place only where it would itself permit the turn.
    options = ("--tls.minor-left.max-speed", "100") if junction.states_phasing else ()
    convert(_PlainXml(junction, columns, rows).files(), path, *options)
    network = _with_stated_phases(junction, path) if junction.states_phasing else _with_derived_phases(path)
    greens_s = {signal.id: planned_greens(junction, signal) for signal in network.signals}
    write_programmes(network, path, greens_s, yellow_s=yellow_s, all_red_s=all_red_s)
    return replace(network, keep=scratch)


def convert(plain: Mapping[str, ET.Element], path: Path, *more: str) -> None:
    """Build the network ``path`` from the document of each of netconvert's ``--*-files`` options."""
    options = ["--no-turnarounds", "--offset.disable-normalization", "--output-file", path.name, *more]
    for option, root in plain.items():
        write_xml(root, path.with_name(f"{option}.xml"))
        options += [f"--{option}-files", f"{option}.xml"]
    run_tool("netconvert", *options, cwd=path.parent)


def _with_derived_phases(path: Path) -> Network:
    root = ET.parse(path).getroot()
    for logic in root.iter("tlLogic"):
        element(logic, "param", key=DERIVED_KEY, value="true")
    write_xml(root, path)
    return read_network(path)


def _with_stated_phases(junction: Junction, path: Path) -> Network:
    network = read_network(path)
    phases = {signal.id: stated_phases(junction, signal) for signal in network.signals}
    root = ET.parse(path).getroot()
    requests = {node.attrib["id"]: node.findall("request") for node in root.iter("junction")}
    for signal in network.signals:
        give_way(signal, phases[signal.id], requests[signal.id])
    write_xml(root, path)
    network = read_network(path)
    signals = (replace(signal, phases=phases[signal.id], timing={}) for signal in network.signals)
    return replace(network, signals=tuple(signals))


def give_way(signal: Signal, phases: Sequence[Phase], requests: Sequence[ET.Element]) -> None:
    """Make each link give way to every foe that some phase ranks above it.

    netconvert ranks a pair once, but a right turn on red waits for the left turn that on green waits for it.
    """
    for link in signal.links:
        response = list(requests[link.index].attrib["response"])
        for foe in link.foes:
            if any(phase.state[link.index] in "gs" and phase.state[foe] == "G" for phase in phases):
                response[-1 - foe] = "1"
        requests[link.index].set("response", "".join(response))


class _PlainXml:
    """netconvert's plain XML for a grid of junctions, each at a place (column, row)."""

    def __init__(self, junction: Junction, columns: int, rows: int) -> None:
        self.junction = junction
        self.places = list(itertools.product(range(columns), range(rows)))
        self.nodes = ET.Element("nodes")
        self.edges = ET.Element("edges")
        self.connections = ET.Element("connections")
        arms = junction.arms.values()
        self.core_m = junction.radius_m + LANE_WIDTH_M * max(len(arm.kinds) for arm in arms)
        self.spacing_m = 2 * self.core_m + max(map(junction.approach_m, junction.arms))

    def files(self) -> dict[str, ET.Element]:
        on_red = any(arm.right_turns == "on-red" for arm in self.junction.arms.values())
        kind = "traffic_light_right_on_red" if on_red else "traffic_light"
        for place in self.places:
            self._node(self._centre(place), place, type=kind, radius=self.junction.radius_m)
            for side, arm in self.junction.arms.items():
                if arm.kinds:
                    self._approach(place, side, arm)
                self._exit(place, side, arm)
                self._turns(place, side, arm)
        return {"node": self.nodes, "edge": self.edges, "connection": self.connections}

    def _centre(self, place: Place) -> str:
        return "J" if len(self.places) == 1 else f"J{place[0]}_{place[1]}"

    def _name(self, place: Place, side: str, part: str) -> str:
        return f"{side}_{part}" if len(self.places) == 1 else f"{self._centre(place)}_{side}_{part}"

    def _neighbour(self, place: Place, side: str) -> Place | None:
        beside = (place[0] + _OUTWARD[side][0], place[1] + _OUTWARD[side][1])
        return beside if beside in self.places else None

    def _point(self, place: Place, side: str, out_m: float, lanes_right: int = 0) -> tuple[float, float]:
        """A point on an arm, ``lanes_right`` lanes to the right of its centre line as one drives in."""
        east, north = _OUTWARD[side]
        right_m = lanes_right * LANE_WIDTH_M
        x = place[0] * self.spacing_m + east * out_m - north * right_m
        y = place[1] * self.spacing_m + north * out_m + east * right_m
        return x, y

    def _node(self, name: str, place: Place, side: str = "N", out_m: float = 0, **more: object) -> str:
        x, y = self._point(place, side, out_m)
        element(self.nodes, "node", id=name, x=x, y=y, **more)
        return name

    def _edge(
        self, name: str, start: str, end: str, lanes: int, length_m: float, arm: Approach
    ) -> ET.Element:
        sizes = {"numLanes": lanes, "length": length_m, "speed": arm.speed_kmh / 3.6}
        return element(self.edges, "edge", id=name, from_=start, to=end, **sizes)

    def _approach(self, place: Place, side: str, arm: Approach) -> None:
        """The road in: an edge of open road, another from the start of each bay, and one between solid lines."""
        parts = ["open", *(f"bay{n + 1}" for n in range(len(arm.bays_m))), "solid"]
        names = [self._name(place, side, part) for part in parts]
        marks_m = [self.junction.approach_m(side), *arm.bays_m, self.junction.solid_m(side), 0]
        nodes = self._approach_nodes(place, side, marks_m)
        present = [_lanes_at(arm, start_m) for start_m in marks_m[:-1]]
        for n, name in enumerate(names):
            edge = self._edge(name, nodes[n], nodes[n + 1], len(present[n]), marks_m[n] - marks_m[n + 1], arm)
            if absent := present[n][-1]:  # keep its lanes in line with those beyond the start of a left bay
                points = (self._point(place, side, self.core_m + at_m, absent) for at_m in marks_m[n : n + 2])
                edge.set("shape", " ".join(f"{x},{y}" for x, y in points))
            if n:
                self._join(names[n - 1], present[n - 1], name, present[n])
        for index, kind in enumerate(reversed(arm.kinds)):
            lane = element(edge, "lane", index=index, changeLeft="emergency", changeRight="emergency")
            if kind == "D":
                element(lane, "param", key=DYNAMIC_KEY, value="true")

    def _approach_nodes(self, place: Place, side: str, marks_m: list[float]) -> list[str]:
        """The nodes at ``marks_m`` from the stop line."""
        start_m, *bays_m, gate_m, _ = (self.core_m + at_m for at_m in marks_m)
        gate = self._node(self._name(place, side, "gate"), place, side, gate_m, radius=0)
        if beside := self._neighbour(place, side):
            start = self._centre(beside)
        else:
            start = self._node(self._name(place, side, "start"), place, side, start_m)
        bays = [
            self._node(self._name(place, side, f"taper{n + 1}"), place, side, at_m, radius=0)
            for n, at_m in enumerate(bays_m)
        ]
        return [start, *bays, gate, self._centre(place)]

    def _join(self, before: str, lanes_before: list[int], after: str, lanes_after: list[int]) -> None:
        """Lead each lane into itself, and into the bays that open beside it.

        Before solid lines that is one lane to one: if a lane feeds two, SUMO sends all its traffic into the
        same one, and only lane changes spread it.
        """
        for index, position in enumerate(lanes_after):
            feeder = min(lanes_before, key=lambda other: abs(other - position))
            lanes = {"fromLane": lanes_before.index(feeder), "toLane": index}
            element(self.connections, "connection", from_=before, to=after, **lanes)

    def _exit(self, place: Place, side: str, arm: Approach) -> None:
        if not self._neighbour(place, side):
            end = self._node(self._name(place, side, "end"), place, side, self.core_m + arm.exit_m)
            name, lanes = self._way_out(place, side)
            self._edge(name, self._centre(place), end, lanes, arm.exit_m, arm)

    def _way_out(self, place: Place, side: str) -> tuple[str, int]:
        if beside := self._neighbour(place, side):
            facing = SIDES[SIDES.index(side) - 2]
            return self._name(beside, facing, "open"), len(_lanes_at(self.junction.arms[facing], math.inf))
        return self._name(place, side, "exit"), self.junction.exit_lanes(side)

    def _turns(self, place: Place, side: str, arm: Approach) -> None:
        solid = self._name(place, side, "solid")
        for turn in range(len(TURNS)):
            sources = sorted(len(arm.kinds) - 1 - position for position in arm.serving(turn))
            if not sources:
                continue
            out, width = self._way_out(place, exit_side(side, turn))
            if len(sources) > width:
                raise InputError(f"{side} {TURNS[turn]} has more lanes than the road to the next junction.")
            waits_inside = turn == LEFT and "permitted" in self.junction.phasing(side)
            more = {} if waits_inside else {"contPos": 0}
            first = width - len(sources) if turn == LEFT else 0
            for target, source in enumerate(sources, first):
                lanes = {"fromLane": source, "toLane": target}
                element(self.connections, "connection", from_=solid, to=out, **more, **lanes)
            if turn == RIGHT:
                self._yield_right(place, side, out)

    def _yield_right(self, place: Place, side: str, out: str) -> None:
        """Make a right turn give way to all other traffic into its exit, but for a permitted left turn."""
        for origin, arm in self.junction.arms.items():
            if origin == exit_side(side, STRAIGHT) and left_gives_way(self.junction, origin):
                continue
            if any(arm.serving(t) and exit_side(origin, t) == exit_side(side, RIGHT) for t in range(RIGHT)):
                major, minor = (f"{self._name(place, s, 'solid')}->{out}" for s in (origin, side))
                element(self.connections, "prohibition", prohibitor=major, prohibited=minor)


def _lanes_at(arm: Approach, distance_m: float) -> list[int]:
    """The lanes that reach back ``distance_m``, from right to left as SUMO counts, by position from the left."""
    return [position for position, lane in enumerate(arm.stop_lanes) if lane.length_m >= distance_m][::-1]
