"""The lanes of a synthetic town, as netconvert's plain XML: widths, speeds, bays and turn arrows."""

import math
import xml.etree.ElementTree as ET
from typing import NamedTuple

import numpy as np

from dynalane.sumo_networks.tools import element
from dynalane.sumo_networks.towns.streets import StreetPlan

_STRAIGHT_ON = math.radians(40)
_BEFORE_BAY_M = 55  # a street has this much beside its bay, the junctions at its ends included
_ODD_WIDTH_CHANCE = 0.08


class Style(NamedTuple):
    """What a town's streets have in common. Main streets run roughly east to west.

    Attributes:
        bays: The chance that a signal's approach has a bay for left turns.
        own_lanes: The chance that it keeps a full-length lane for each turn, where it has enough.
        one_way: The chance that a side street is one-way.
    """

    main_lanes: int
    side_lanes: int
    main_kmh: float
    side_kmh: float
    bays: float
    own_lanes: float
    one_way: float
    right_on_red: bool


class Lanes:
    """A town's nodes, edges and connections. The street from ``a`` to ``b`` starts with the edge ``a-b``."""

    def __init__(self, plan: StreetPlan, style: Style, random: np.random.Generator) -> None:
        self.plan = plan
        self.style = style
        self.random = random
        self.nodes = ET.Element("nodes")
        self.edges = ET.Element("edges")
        self.connections = ET.Element("connections")
        self.widths = self._widths()

    def files(self) -> dict[str, ET.Element]:
        """The document for each of netconvert's ``--*-files`` options."""
        signalled = "traffic_light_right_on_red" if self.style.right_on_red else "traffic_light"
        for node, (x, y) in self.plan.points.items():
            if node in self.plan.signals:
                element(
                    self.nodes, "node", id=node, x=x, y=y, type=signalled, radius=self.random.uniform(5, 12)
                )
            else:
                element(self.nodes, "node", id=node, x=x, y=y, type="priority")
        for start, end in self.widths:
            self._street(start, end)
        return {"node": self.nodes, "edge": self.edges, "connection": self.connections}

    def _is_main(self, start: str, end: str) -> bool:
        return abs(math.cos(self.plan.heading(start, end))) > 0.7

    def _widths(self) -> dict[tuple[str, str], int]:
        """The lanes of each street in each direction that it may be driven."""
        widths: dict[tuple[str, str], int] = {}
        for start, arms in self.plan.arms.items():
            for end in (end for end in arms if start < end):
                is_main = self._is_main(start, end)
                lanes = self.style.main_lanes if is_main else self.style.side_lanes
                if not is_main and not {start, end} & set(self.plan.signals):
                    lanes = 1
                elif self.random.random() < _ODD_WIDTH_CHANCE and self.style.own_lanes < 1:
                    lanes = int(self.random.integers(1, 4))
                ways = [(start, end), (end, start)]
                if not is_main and self.random.random() < self.style.one_way:
                    del ways[self.random.integers(2)]
                widths |= dict.fromkeys(ways, lanes)
        return widths

    def _edge(self, name: str, start: str, end: str, lanes: int, is_main: bool) -> None:
        speed = (self.style.main_kmh if is_main else self.style.side_kmh) / 3.6
        element(
            self.edges,
            "edge",
            id=name,
            from_=start,
            to=end,
            numLanes=lanes,
            speed=speed,
            priority=1 + is_main,
        )

    def _street(self, start: str, end: str) -> None:
        name = f"{start}-{end}"
        lanes = self.widths[start, end]
        is_main = self._is_main(start, end)
        rights, straight, lefts = self._exits(start, end)
        if end not in self.plan.signals or not (rights or straight or lefts):
            self._edge(name, start, end, lanes, is_main)
            return
        room_m = self.plan.length_m(start, end) - _BEFORE_BAY_M
        has_choice = bool(lefts and (straight or rights))
        has_bay = has_choice and room_m > 15 and self.random.random() < self.style.bays
        if has_bay:
            taper = self._taper(start, end, 15 + self.random.uniform(15, min(room_m, 110)))
            self._edge(name, start, taper, lanes, is_main)
            self._edge(f"{name}.bay", taper, end, lanes + 1, is_main)
            for lane in range(lanes + 1):
                self._connect(name, f"{name}.bay", min(lane, lanes - 1), lane)
        else:
            self._edge(name, start, end, lanes, is_main)
        self._arrows(start, end, has_bay)

    def _taper(self, start: str, end: str, before_end_m: float) -> str:
        heading = self.plan.heading(start, end)
        x, y = self.plan.points[end]
        place = {"x": x - before_end_m * math.cos(heading), "y": y - before_end_m * math.sin(heading)}
        return element(self.nodes, "node", id=f"{start}-{end}.taper", radius=0, **place).attrib["id"]

    def _exits(self, start: str, end: str) -> tuple[list[str], list[str], list[str]]:
        """The nodes that can be reached by turning right at ``end``, by going straight on, and by turning left."""
        coming = self.plan.heading(start, end)
        turns = {
            node: math.remainder(self.plan.heading(end, node) - coming, math.tau)
            for node in self.plan.arms[end]
            if node != start and (end, node) in self.widths
        }
        ahead = sorted(
            (node for node in turns if abs(turns[node]) < _STRAIGHT_ON), key=lambda n: abs(turns[n])
        )
        turning = [node for node in turns if node not in ahead[:1]]
        return [n for n in turning if turns[n] < 0], ahead[:1], [n for n in turning if turns[n] >= 0]

    def _arrows(self, start: str, end: str, has_bay: bool) -> None:
        """Share a signal's approach among its turns. Lanes count from the kerb."""
        edge = f"{start}-{end}.bay" if has_bay else f"{start}-{end}"
        lanes = self.widths[start, end] + has_bay
        rights, straight, lefts = self._exits(start, end)
        keeps_own = self.random.random() < self.style.own_lanes
        if straight:
            left_only = int(bool(lefts) and lanes > 1 and (has_bay or keeps_own))
            right_only = int(bool(rights) and lanes > 2 and keeps_own)
            surplus = max(lanes - left_only - right_only - self.widths[end, straight[0]], 0)
            if rights and not right_only and surplus:
                right_only = 1
                surplus -= 1
            left_only += surplus * bool(lefts)
        else:
            left_only = (lanes // 2 if rights else lanes) * bool(lefts)
            right_only = lanes - left_only
        for nodes, sources in (
            (rights, range(max(right_only, 1))),
            (straight, range(right_only, lanes - left_only)),
            (lefts, range(lanes - max(left_only, 1), lanes)),
        ):
            for node in nodes:
                width = self.widths[end, node]
                first = max(width - len(sources), 0) if nodes is lefts else 0
                for target, source in enumerate(sources, first):
                    self._connect(edge, f"{end}-{node}", source, min(target, width - 1))

    def _connect(self, source: str, target: str, source_lane: int, target_lane: int) -> None:
        element(
            self.connections, "connection", from_=source, to=target, fromLane=source_lane, toLane=target_lane
        )
