"""Building the lanes that approaches and their exits lack for a dynamic lane."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from dynalane.sumo_networks.approaches import Widening
from dynalane.sumo_networks.plain_network import Connection, PlainNetwork
from dynalane.sumo_networks.topology import Network


def widen_network(network: Network, widenings: Sequence[Widening], out: Path) -> dict[str, int]:
    """Write ``network`` to ``out`` with the lanes added, if there are any. Returns how many each edge gained.

    A new lane shares the signal of its movement, so the programmes stay as they are.
    """
    roads = _Roads(network)
    for widening in widenings:
        if widening.narrow:
            roads.extend_lanes(widening.narrow, widening.edges[len(widening.narrow)])
        if widening.straight_lane is not None:
            roads.add_lane(widening.edges, widening.straight_lane)
        if widening.left_exits:
            roads.add_lane(widening.edges, roads.car_lanes[widening.edges[-1]][-1] + 1)
    for widening in widenings:  # an exit may just have gained its lane as the approach to the next signal
        for edges, needed in widening.exits.items():
            while len(roads.car_lanes[edges[0]]) < needed:
                roads.add_lane(edges, roads.car_lanes[edges[0]][-1] + 1)
    for widening in widenings:
        roads.connect(widening)
    if roads.added:
        roads.plain.build(out)
    return dict(roads.added)


class _Roads:
    """A network that is being widened.

    Attributes:
        car_lanes: The indices of each edge's lanes for cars, from the kerb.
    """

    def __init__(self, network: Network) -> None:
        self.plain = PlainNetwork(network.path)
        self.added: Counter[str] = Counter()
        self.car_lanes: dict[str, list[int]] = {}
        for lane in network.lanes.values():
            if "passenger" in lane.classes:
                self.car_lanes.setdefault(lane.edge, []).append(lane.index)

    def add_lane(self, edges: Sequence[str], index: int) -> None:
        """Add a lane like the one to its right."""
        self.plain.add_lane(edges, index, like=index - 1)
        self.added.update(edges)
        for edge in edges:
            self.car_lanes[edge] = sorted([index, *(old + (old >= index) for old in self.car_lanes[edge])])

    def extend_lanes(self, narrow: Sequence[str], wide: str) -> None:
        """Give the road before ``wide`` as many lanes as that has, each leading into its own."""
        lanes = len(self.plain.lanes(wide))
        for index in range(len(self.plain.lanes(narrow[-1])), lanes):
            self.add_lane(narrow, index)
        self.plain.connections[narrow[-1]] = [
            Connection(narrow[-1], wide, n, n, {}, {}) for n in range(lanes)
        ]

    def connect(self, widening: Widening) -> None:
        """Give an approach's new lanes their ways through the junction."""
        edge = widening.edges[-1]
        ways = self.plain.connections[edge]
        if widening.left_exits:
            lane = 1 + max(widening.straight_lane or 0, *(way.source_lane for way in ways))
            lane = min(lane, self.car_lanes[edge][-1])
            for target in widening.left_exits:
                old = [
                    way for way in ways if way.target == target and way.source_lane in self.car_lanes[edge]
                ]
                innermost = max(old, key=lambda way: (way.source_lane, way.target_lane))
                ways[:] = [
                    *(way for way in ways if way not in old),
                    innermost.moved(lane, innermost.target_lane),
                ]
        if widening.straight_lane is not None:
            old = [
                w
                for w in ways
                if w.target == widening.straight_exit and w.source_lane in self.car_lanes[edge]
            ]
            by_lane = {way.source_lane: way for way in old}
            by_lane[widening.straight_lane] = by_lane[max(by_lane)]
            exits = self.car_lanes[widening.straight_exit]
            lowest = sum(index < min(way.target_lane for way in old) for index in exits)
            targets = exits[min(lowest, len(exits) - len(by_lane)) :]
            ways[:] = [way for way in ways if way not in old]
            ways += [
                by_lane[lane].moved(lane, to) for lane, to in zip(sorted(by_lane), targets, strict=False)
            ]
