"""Building a junction, or a grid of copies of it, with netconvert."""

import dataclasses
import functools
import itertools
import xml.etree.ElementTree as ET

from dynalane.sumo_networks.compass import LEFT, RIGHT, SIDES, TURNS, exit_side
from dynalane.sumo_networks.junction import Approach, Junction
from dynalane.sumo_networks.programme import write_programmes
from dynalane.sumo_networks.read import read_network
from dynalane.sumo_networks.tools import Scratch, element, run_tool, write_xml
from dynalane.sumo_networks.topology import DERIVED_KEY, DYNAMIC_KEY, Network

LANE_WIDTH_M = 3.2
_OUTWARD = {"N": (0, 1), "E": (1, 0), "S": (0, -1), "W": (-1, 0)}
Place = tuple[int, int]


@functools.lru_cache(maxsize=256)
def build_network(junction: Junction, columns: int = 1, rows: int = 1) -> Network:
    """Build ``junction`` in a scratch folder and read it back. In a grid, exits feed the neighbours."""
    scratch = Scratch()
    plan = _Plan(junction, columns, rows)
    inputs = []
    for option, root in plan.files().items():
        write_xml(root, scratch.path / f"{option}.xml")
        inputs += [f"--{option}-files", f"{option}.xml"]
    path = scratch.path / "junction.net.xml"
    options = ["--no-turnarounds", "--offset.disable-normalization", "--output-file", path.name]
    run_tool("netconvert", *inputs, *options, cwd=scratch.path)
    root = ET.parse(path).getroot()
    for logic in root.iter("tlLogic"):
        element(logic, "param", key=DERIVED_KEY, value="true")
    write_xml(root, path)
    network = dataclasses.replace(read_network(path), keep=scratch)
    write_programmes(network, path)
    return network


class _Plan:
    """netconvert's plain XML for a grid of junctions, each at a place (column, row)."""

    def __init__(self, junction: Junction, columns: int, rows: int) -> None:
        self.junction = junction
        self.places = list(itertools.product(range(columns), range(rows)))
        self.nodes, self.edges = ET.Element("nodes"), ET.Element("edges")
        self.connections = ET.Element("connections")
        arms = junction.arms.values()
        self.core_m = junction.radius_m + LANE_WIDTH_M * max(len(arm.kinds) for arm in arms)
        self.spacing_m = 2 * self.core_m + max(arm.open_m + arm.solid_m for arm in arms)

    def files(self) -> dict[str, ET.Element]:
        for place in self.places:
            self._node(self._centre(place), place, type="traffic_light", radius=self.junction.radius_m)
            for side, arm in self.junction.arms.items():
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

    def _node(self, name: str, place: Place, side: str = "N", out_m: float = 0, **more: object) -> str:
        x, y = (at * self.spacing_m + way * out_m for at, way in zip(place, _OUTWARD[side], strict=True))
        element(self.nodes, "node", id=name, x=x, y=y, **more)
        return name

    def _edge(
        self, name: str, start: str, end: str, lanes: int, length_m: float, arm: Approach
    ) -> ET.Element:
        sizes = {"numLanes": lanes, "length": length_m, "speed": arm.speed_kmh / 3.6}
        return element(self.edges, "edge", id=name, from_=start, to=end, **sizes)

    def _approach(self, place: Place, side: str, arm: Approach) -> None:
        open_road, solid = self._name(place, side, "open"), self._name(place, side, "solid")
        gate_m, lanes = self.core_m + arm.solid_m, len(arm.kinds)
        gate = self._node(self._name(place, side, "gate"), place, side, gate_m, radius=0)
        if beside := self._neighbour(place, side):
            start = self._centre(beside)
        else:
            start = self._node(self._name(place, side, "start"), place, side, gate_m + arm.open_m)
        self._edge(open_road, start, gate, lanes, arm.open_m, arm)
        edge = self._edge(solid, gate, self._centre(place), lanes, arm.solid_m, arm)
        for index, kind in enumerate(reversed(arm.kinds)):
            lane = element(edge, "lane", index=index, changeLeft="emergency", changeRight="emergency")
            if kind == "D":
                element(lane, "param", key=DYNAMIC_KEY, value="true")
            # One lane to one lane: if a lane fed two, SUMO would send all its traffic into the same one.
            element(self.connections, "connection", from_=open_road, to=solid, fromLane=index, toLane=index)

    def _exit(self, place: Place, side: str, arm: Approach) -> None:
        if not self._neighbour(place, side):
            end = self._node(self._name(place, side, "end"), place, side, self.core_m + arm.exit_m)
            name, lanes = self._way_out(place, side)
            self._edge(name, self._centre(place), end, lanes, arm.exit_m, arm)

    def _way_out(self, place: Place, side: str) -> tuple[str, int]:
        if beside := self._neighbour(place, side):
            facing = SIDES[SIDES.index(side) - 2]
            return self._name(beside, facing, "open"), len(self.junction.arms[facing].kinds)
        return self._name(place, side, "exit"), self.junction.exit_lanes(side)

    def _turns(self, place: Place, side: str, arm: Approach) -> None:
        solid = self._name(place, side, "solid")
        for turn in range(len(TURNS)):
            sources = sorted(len(arm.kinds) - 1 - position for position in arm.serving(turn))
            if not sources:
                continue
            out, width = self._way_out(place, exit_side(side, turn))
            first = width - len(sources) if turn == LEFT else 0
            for target, source in enumerate(sources, first):
                lanes = {"fromLane": source, "toLane": target}
                element(self.connections, "connection", from_=solid, to=out, contPos=0, **lanes)
            if turn == RIGHT:
                self._yield_right(place, side, out)

    def _yield_right(self, place: Place, side: str, out: str) -> None:
        """Make a right turn give way to all other traffic into its exit, opposing left turns included."""
        for origin, arm in self.junction.arms.items():
            if any(arm.serving(t) and exit_side(origin, t) == exit_side(side, RIGHT) for t in range(RIGHT)):
                major, minor = (f"{self._name(place, s, 'solid')}->{out}" for s in (origin, side))
                element(self.connections, "prohibition", prohibitor=major, prohibited=minor)
