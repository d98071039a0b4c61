"""A synthetic town's street plan, from netgenerate: a grid, an arterial, or an irregular web."""

import math
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dynalane.sumo_networks.tools import run_tool
from dynalane.sumo_networks.topology import Point

SIGNALS = 6
"""Every town has this many, so that towns can share a batch."""
_MOST_ARMS = 5
_ROOM_FOR_AN_ARM = math.radians(125)


@dataclass
class StreetPlan:
    """Nodes, the streets between them, and the nodes that have signals."""

    points: dict[str, Point]
    arms: dict[str, list[str]]
    signals: list[str]

    def heading(self, start: str, end: str) -> float:
        """The direction from one node to another, anticlockwise from east, in radians."""
        (x0, y0), (x1, y1) = self.points[start], self.points[end]
        return math.atan2(y1 - y0, x1 - x0)

    def length_m(self, start: str, end: str) -> float:
        """The distance between two nodes."""
        return math.dist(self.points[start], self.points[end])


def street_plan(kind: str, spacious: bool, random: np.random.Generator, folder: Path) -> StreetPlan:
    """A ``"grid"``, ``"arterial"`` or ``"irregular"`` town. A ``spacious`` one has no short streets."""
    while True:
        plan = _irregular(random, folder) if kind == "irregular" else _grid(kind, spacious, random, folder)
        junctions = [node for node, arms in plan.arms.items() if 3 <= len(arms) <= _MOST_ARMS]
        if len(junctions) >= SIGNALS:
            ranks = [len(plan.arms[node]) + random.uniform(0, 2.5) for node in junctions]
            plan.signals = sorted(junctions[n] for n in np.argsort(ranks)[-SIGNALS:])
            return plan


def _generate(options: dict[str, object], random: np.random.Generator, folder: Path) -> StreetPlan:
    words = [f"--{name}={value}" for name, value in options.items()]
    words += [f"--seed={random.integers(2**31)}", "--plain-output-prefix=streets", "--no-internal-links"]
    run_tool("netgenerate", *words, cwd=folder)
    nodes = ET.parse(folder / "streets.nod.xml").iter("node")
    points = {node.attrib["id"]: (float(node.attrib["x"]), float(node.attrib["y"])) for node in nodes}
    arms: dict[str, list[str]] = {node: [] for node in points}
    for edge in ET.parse(folder / "streets.edg.xml").iter("edge"):
        arms[edge.attrib["from"]].append(edge.attrib["to"])
    return StreetPlan(points, arms, [])


def _grid(kind: str, spacious: bool, random: np.random.Generator, folder: Path) -> StreetPlan:
    """Blocks of uneven size. Some of the arms at its edge are missing, which leaves T-junctions."""
    sizes = [(3, 2), (3, 2), (3, 3)] if kind == "grid" else [(6, 1), (8, 1), (10, 1)]
    columns, rows = sizes[0 if spacious else random.integers(len(sizes))]
    numbers = {"grid.x-number": columns, "grid.y-number": rows}
    plan = _generate({"grid": True, **numbers, "grid.length": 100, "grid.attach-length": 100}, random, folder)

    usual_m = random.uniform(260, 600) if spacious else math.exp(random.uniform(4.4, 5.8))
    spread = 0.15 if spacious else random.uniform(0, 0.6)
    lengths_m = np.clip(usual_m * random.lognormal(0, spread, (2, columns + 2)), 42, 800)
    east_m, north_m = lengths_m.cumsum(1)
    skew_m = 0 if spacious else random.uniform(0, 0.12) * lengths_m.min()
    for node, (x, y) in plan.points.items():
        dx, dy = random.normal(0, skew_m, 2)
        plan.points[node] = (east_m[round(x / 100)] + dx, north_m[round(y / 100)] + dy)

    missing = 0 if spacious else random.choice([0, 0.2, 0.5])
    for node, (inner, *others) in list(plan.arms.items()):
        beside = abs(math.sin(plan.heading(inner, node))) > 0.7 or kind == "grid"
        if not others and beside and len(plan.arms[inner]) > 3 and random.random() < missing:
            plan.arms[inner].remove(node)
            del plan.arms[node], plan.points[node]
    return plan


def _irregular(random: np.random.Generator, folder: Path) -> StreetPlan:
    """netgenerate's web has few ways in, so a road from outside joins each node that has room for one."""
    shortest_m = random.uniform(50, 150)
    options = {"rand.iterations": random.integers(8, 14), "rand.min-angle": 52}
    distances = {"rand.min-distance": shortest_m, "rand.max-distance": 2.5 * shortest_m}
    plan = _generate({"rand": True, **options, **distances}, random, folder)
    for node, arms in list(plan.arms.items()):
        headings = np.sort([plan.heading(node, other) for other in arms])
        gaps = np.diff(headings, append=headings[:1] + 2 * math.pi)
        if 1 < len(arms) < _MOST_ARMS and gaps.max() > _ROOM_FOR_AN_ARM:
            heading = headings[gaps.argmax()] + gaps.max() * random.uniform(0.42, 0.58)
            length_m = random.uniform(50, 350)
            x, y = plan.points[node]
            outer = f"{node}x"
            plan.points[outer] = (x + length_m * math.cos(heading), y + length_m * math.sin(heading))
            plan.arms[outer] = [node]
            arms.append(outer)
    return plan
