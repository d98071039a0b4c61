"""The roads of a SUMO network that cars may use, as a graph."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from dynalane.sumo_networks.read import parse_network
from dynalane.sumo_networks.tools import sumo_module
from dynalane.sumo_networks.topology import Point

U_TURN_DEG = 180.0
STRAIGHT_WITHIN_DEG = 45.0
_HEADING_OVER_M = 30.0


class Joint(NamedTuple):
    """The way from one road into the next.

    Attributes:
        angle_deg: Negative to the left, and ``U_TURN_DEG`` for a U-turn.
        signal: The signal that controls it, if any.
        lorries: Whether lorries may use it.
    """

    angle_deg: float
    signal: str
    lorries: bool


@dataclass(frozen=True)
class Road:
    """An edge of the network.

    Attributes:
        start: The junction at which it starts; ``end`` is the other.
        heading_in_deg: The compass heading of traffic at its start; ``heading_out_deg`` is that at its end.
        after: The roads that it leads to; ``before`` has those that lead to it.
    """

    start: str
    end: str
    length_m: float
    speed_ms: float
    lanes: int
    shape: tuple[Point, ...]
    heading_in_deg: float
    heading_out_deg: float
    after: dict[str, Joint] = field(default_factory=dict)
    before: dict[str, Joint] = field(default_factory=dict)

    def joined(self, upstream: bool) -> dict[str, Joint]:
        """The roads at one end, but for U-turns."""
        joints = self.before if upstream else self.after
        return {name: joint for name, joint in joints.items() if joint.angle_deg != U_TURN_DEG}

    def straight_on(self, upstream: bool) -> str | None:
        """The road that continues this one at one end: the only one, or the straightest if it is no turn."""
        bends = {name: abs(joint.angle_deg) for name, joint in self.joined(upstream).items()}
        best = min(bends, key=bends.__getitem__, default=None)
        return best if best and (len(bends) == 1 or bends[best] < STRAIGHT_WITHIN_DEG) else None


Roads = dict[str, Road]
Way = tuple[str, ...]
"""Roads that follow one another, by their ids."""


def read_roads(path: Path) -> Roads:
    """The roads of a network file."""
    net, _, _ = parse_network(path)
    edges = [edge for edge in net.getEdges() if not edge.getFunction() and edge.allows("passenger")]
    roads = {edge.getID(): _road(edge) for edge in edges}
    for edge in edges:
        for following, connections in edge.getOutgoing().items():
            usable = [connection for connection in connections if _allows(connection, "passenger")]
            if usable and following.getID() in roads:
                first, second = roads[edge.getID()], roads[following.getID()]
                joint = Joint(
                    U_TURN_DEG if usable[0].getDirection() in "tT" else turning_deg(first, second),
                    max(connection.getTLSID() for connection in usable),
                    any(_allows(connection, "truck") for connection in usable),
                )
                first.after[following.getID()] = second.before[edge.getID()] = joint
    return roads


def signal_ids(roads: Roads) -> list[str]:
    """The signals that control any of the roads."""
    return sorted({joint.signal for road in roads.values() for joint in road.after.values()} - {""})


def turning_deg(first: Road, second: Road) -> float:
    """How far traffic turns from the end of one road to the start of another; negative to the left."""
    return difference_deg(second.heading_in_deg, first.heading_out_deg)


def difference_deg(heading_deg: float, other_deg: float) -> float:
    """One heading less another, from -180 to 180."""
    return (heading_deg - other_deg + 180) % 360 - 180


def _allows(connection: Any, vehicle_class: str) -> bool:
    parts = connection.getFromLane(), connection, connection.getToLane()
    return all(part.allows(vehicle_class) for part in parts)


def _road(edge: Any) -> Road:
    shape = tuple(edge.getLane(edge.getLaneNumber() // 2).getShape())
    return Road(
        edge.getFromNode().getID(),
        edge.getToNode().getID(),
        edge.getLength(),
        edge.getSpeed(),
        edge.getLaneNumber(),
        shape,
        _heading_deg(shape),
        (_heading_deg(shape[::-1]) + 180) % 360,
    )


def _heading_deg(shape: tuple[Point, ...]) -> float:
    """The heading over the first stretch of a line. Its very first piece is often bent into the junction."""
    x, y = sumo_module("sumolib").geomhelper.positionAtShapeOffset(shape, _HEADING_OVER_M)
    return math.degrees(math.atan2(x - shape[0][0], y - shape[0][1])) % 360
