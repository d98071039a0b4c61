"""Whether vehicles are stuck for good. An engine reports who stands and behind whom; the verdict is made here."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from dynalane.sumo_networks.topology import Network

LOCKED_S = 120
"""Vehicles that wait for each other in a ring are locked once each has stood this long."""
BLOCKED_S = 300
"""With no ring, a vehicle is stuck once it has stood this long. SUMO would teleport it then, by default."""


class Standing(NamedTuple):
    """A vehicle that stands still, other than at a stop of its own.

    Attributes:
        vehicle: Any value that tells it from the others.
        stood_s: For how long, without a break.
        lane: The id of the SUMO lane that it is on.
        behind: The vehicles that would hold it whatever the signals showed: one just ahead, one across its way,
            or the last in a full lane that it needs next. A vehicle at a stop of its own is not listed.
        awaits_turn: Whether it is at a red light, or must give way.
    """

    vehicle: Hashable
    stood_s: float
    lane: str
    behind: Collection[Hashable] = ()
    awaits_turn: bool = False


class Jam(NamedTuple):
    """Vehicles that no control could move.

    Attributes:
        since_s: When the first of those that cause it stopped, in seconds from the episode's start.
        where: The place of that vehicle, in words.
        vehicles: How many are stuck and have stood for ``LOCKED_S`` or more.
    """

    since_s: int
    where: str
    vehicles: int


def find_jam(standing: Sequence[Standing], now_s: int, network: Network) -> Jam | None:
    """The jam, if any, among the vehicles that have stood for ``LOCKED_S``.

    Follow a vehicle to those that hold it, and so on. If every trail ends at one that awaits its turn, or that has
    moved lately, it is in a queue. It is stuck if a trail runs into a ring, or ends at a vehicle that has stood
    for ``BLOCKED_S`` with nothing to wait for: behind a breakdown, or in a lane that does not lead its way.
    """
    waits_for = {one.vehicle: set(one.behind) for one in standing}
    for one in standing:
        if not one.behind and not one.awaits_turn and one.stood_s >= BLOCKED_S:
            waits_for[one.vehicle] = {one.vehicle}  # a ring of one
    stuck = _leading_to_rings(waits_for)
    if not stuck:
        return None
    holds_up = _reversed({vehicle: waits_for[vehicle] & stuck for vehicle in stuck})
    causes = _leading_to_rings(holds_up)
    first = max((one for one in standing if one.vehicle in causes), key=lambda one: one.stood_s)
    return Jam(max(round(now_s - first.stood_s), 0), _place(first.lane, network), len(stuck))


def _leading_to_rings(graph: Mapping[Hashable, set[Hashable]]) -> set[Hashable]:
    """The nodes from which a path goes on for ever: what is left when dead ends are cut off, again and again."""
    ways_on = {node: sum(after in graph for after in afters) for node, afters in graph.items()}
    before = _reversed(graph)
    dead_ends = [node for node, count in ways_on.items() if not count]
    while dead_ends:
        for node in before.get(dead_ends.pop(), ()):
            ways_on[node] -= 1
            if not ways_on[node]:
                dead_ends.append(node)
    return {node for node, count in ways_on.items() if count}


def _reversed(graph: Mapping[Hashable, set[Hashable]]) -> dict[Hashable, set[Hashable]]:
    before = defaultdict(set)
    for node, afters in graph.items():
        for after in afters:
            before[after].add(node)
    return before


def _place(lane: str, network: Network) -> str:
    """SUMO names a lane ``EDGE_INDEX``, and an edge inside a junction ``:JUNCTION_INDEX``."""
    edge = lane.rpartition("_")[0]
    if edge.startswith(":"):
        return f"junction {edge[1:].rpartition('_')[0]}"
    ahead = [(signal.zone[edge], signal.id) for signal in network.signals if edge in signal.zone]
    return f"road {edge}, before signal {min(ahead)[1]}" if ahead else f"road {edge}"
