"""Which approaches of a user's network can have a dynamic lane, what each would take, and why the others cannot."""

import itertools
from dataclasses import dataclass
from typing import Any

SOLID_M = 130.0
"""The length of the solid lines, where there is room."""
SHORTEST_SOLID_M = 30.0
SHORTEST_OPEN_M = 50.0
"""The road before the solid lines, on which drivers choose their lane."""
SHORTEST_FEEDER_M = 20.0
"""The part of that road that must have all of the approach's lanes."""
SHORTEST_MERGE_M = 40.0
"""An added exit lane that ends again must be this long."""
SOLID_SUFFIX = ".solid"
"""An edge that is cut in two keeps its id up to the solid lines; from there on it has this suffix."""
_SHORTEST_STRETCH_M = SHORTEST_SOLID_M + SHORTEST_FEEDER_M
_LEFT = frozenset("lL")
_LEFT_OR_BACK = frozenset("lLt")
_WIDEN = "; `widen=True` builds it"


class Unsuitable(Exception):
    """An approach cannot have a dynamic lane. The message is the reason."""


@dataclass(frozen=True)
class Conversion:
    """How one approach gains its dynamic lane.

    Attributes:
        edges: The edges that become the open road and the solid lines. The last ends at the signal.
        recut: Whether they are joined and cut at ``solid_m``. If not, they are two, and keep their shapes.
        lane: The index of the dynamic lane.
        left_lanes: Those that turn left with it, itself first.
        exit_lanes: The lane of ``left_exit`` for each of them.
    """

    signal: str
    edges: tuple[str, ...]
    recut: bool
    solid_m: float
    lane: int
    left_lanes: tuple[int, ...]
    left_exit: str
    exit_lanes: tuple[int, ...]

    @property
    def open_edge(self) -> str:
        """The edge before the solid lines, in the new network."""
        return self.edges[0]

    @property
    def solid_edge(self) -> str:
        """The edge between the solid lines, in the new network."""
        return self.edges[-1] if len(self.edges) > 1 else self.edges[0] + SOLID_SUFFIX


@dataclass(frozen=True)
class Widening:
    """What must be built before an approach can have a dynamic lane.

    Attributes:
        edges: The edges that would gain lanes. The last ends at the signal.
        narrow: Those of ``edges`` that come before its left-turn lane opens, and must gain that lane first.
        straight_lane: The index that a new straight lane takes, if one is needed.
        left_exits: If a lane for left turns alone is needed, on the far left: the edges that it leads to.
        exits: The edges of the left and the straight exit, with the lanes for cars that each needs.
    """

    edges: tuple[str, ...]
    narrow: tuple[str, ...]
    straight_lane: int | None
    left_exits: tuple[str, ...]
    straight_exit: str
    exits: dict[tuple[str, ...], int]


class Approach:
    """The lanes for cars on an edge that ends at a signal, and the road before it.

    Args:
        edge: As sumolib has it.

    Attributes:
        stretch: The edges, up to this one, that have the same lanes and no branch.
        lefts: The lanes for left turns alone, from the left.
        others: The rest, from the left.
    """

    def __init__(self, signal: str, edge: Any) -> None:
        self.signal = signal
        self.edge = edge
        self.stretch = _stretch(edge, upstream=True)
        lanes = [lane for lane in reversed(edge.getLanes()) if lane.allows("passenger") and _ways(lane)]
        self.lefts = list(itertools.takewhile(lambda lane: _turns(lane) <= _LEFT_OR_BACK, lanes))
        self.others = lanes[len(self.lefts) :]
        self.left_exit = _exit([*reversed(self.lefts), *self.others], _LEFT)
        self.straight_exit = _exit(self.others, frozenset("s"))

    def conversion(self) -> Conversion:
        """How to convert it as it is. Raises ``Unsuitable`` if that cannot be done."""
        self._require_turns()
        edges, recut, solid_m = _solid_lines(self.stretch)
        turning = _leading_to(self.lefts, self.left_exit)
        if not turning:
            raise Unsuitable(f"it has no lane for left turns alone, which straight mode needs{_WIDEN}")
        if len(_leading_to(self.others, self.straight_exit)) < 2:
            raise Unsuitable(f"it has no second straight lane, which left mode needs{_WIDEN}")
        if not self._has_a_lane_to_convert():
            raise Unsuitable(
                f"it has no lane beside its left-turn lanes that only goes straight or left{_WIDEN}"
            )
        sources = [lane.getIndex() for lane in (self.others[0], *reversed(turning))]
        exits = _car_lanes(self.left_exit)
        if len(exits) < len(sources):
            raise Unsuitable(
                f"its left turn leaves by {len(exits)} lane(s) of {self.left_exit.getID()}, "
                f"and needs one more{_WIDEN}"
            )
        return Conversion(
            signal=self.signal,
            edges=edges,
            recut=recut,
            solid_m=solid_m,
            lane=sources[0],
            left_lanes=tuple(sources),
            left_exit=self.left_exit.getID(),
            exit_lanes=tuple(exits[-len(sources) :]),
        )

    def widening(self) -> Widening:
        """The lanes that it lacks, if any. Raises ``Unsuitable`` if no lane would help."""
        self._require_turns()
        narrow = _before_short_pocket(self.stretch)
        _solid_lines([*narrow, *self.stretch])
        turning = len(_leading_to(self.lefts, self.left_exit))
        through = len(_leading_to(self.others, self.straight_exit))
        exits = {self.left_exit: max(turning, 1) + 1}
        straight_lane = None
        if through < 2 or not self._has_a_lane_to_convert():
            straight_lane = self.others[0].getIndex() + 1
            exits[self.straight_exit] = through + 1
        for edge, lanes in exits.items():
            if len(_car_lanes(edge)) < lanes and _is_too_short_to_merge(edge):
                raise Unsuitable(f"its exit {edge.getID()} is too short for a lane that ends again")
        ways = [way for lane in (*self.lefts, *self.others) for way in _ways(lane)]
        turned_into = [way.getTo() for way in ways if way.getDirection() in _LEFT_OR_BACK]
        return Widening(
            edges=_ids([*narrow, *self.stretch]),
            narrow=_ids(narrow),
            straight_lane=straight_lane,
            left_exits=() if turning else tuple(dict.fromkeys(_ids(turned_into))),
            straight_exit=self.straight_exit.getID(),
            exits={_ids(_stretch(edge, upstream=False)): lanes for edge, lanes in exits.items()},
        )

    def _require_turns(self) -> None:
        if not self.left_exit:
            raise Unsuitable("cars cannot turn left from it")
        if not self.straight_exit:
            raise Unsuitable("cars cannot go straight from it")
        ways = [way for lane in (*self.lefts, *self.others) for way in _ways(lane)]
        if not all(way.getViaLaneID() for way in ways):
            raise Unsuitable("the network has no internal lanes, by which a lane is closed")
        if not all(way.getTLSID() for way in ways if way.getTo() in (self.left_exit, self.straight_exit)):
            raise Unsuitable("its left or straight traffic bypasses the signal")

    def _has_a_lane_to_convert(self) -> bool:
        lane = self.others[0]
        targets = {
            way.getTo() for way in _ways(lane) if self.lefts or way.getDirection() not in _LEFT_OR_BACK
        }
        beside = not self.lefts or lane.getIndex() == self.lefts[-1].getIndex() - 1
        return beside and targets - {self.left_exit} == {self.straight_exit}


def _solid_lines(stretch: list[Any]) -> tuple[tuple[str, ...], bool, float]:
    """The ``edges``, ``recut`` and ``solid_m`` of a conversion."""
    lengths_m = [edge.getLength() for edge in stretch]
    stretch_m = sum(lengths_m)
    road_m = stretch_m + _room_before(stretch[0])
    if road_m < (needed_m := SHORTEST_SOLID_M + SHORTEST_OPEN_M):
        raise Unsuitable(
            f"it is {road_m:.0f} m long, from the last signal or the map's edge; "
            f"solid lines and room to change lanes need {needed_m:.0f} m"
        )
    if stretch_m < _SHORTEST_STRETCH_M:
        advice = _WIDEN if _before_short_pocket(stretch) else ""
        raise Unsuitable(
            f"it has all its lanes for only {stretch_m:.0f} m past a branch or change of width; "
            f"solid lines and their entry need {_SHORTEST_STRETCH_M:.0f} m{advice}"
        )
    longest_m = min(SOLID_M, road_m - SHORTEST_OPEN_M)
    if (
        lengths_m[1:]
        and lengths_m[-2] >= SHORTEST_FEEDER_M
        and SHORTEST_SOLID_M <= lengths_m[-1] <= longest_m
    ):
        return _ids(stretch[-2:]), False, lengths_m[-1]
    solid_m = min(longest_m, max(stretch_m / 2, SHORTEST_SOLID_M))
    count = 1
    while count < len(lengths_m) and sum(lengths_m[-count:]) < solid_m + SHORTEST_FEEDER_M:
        count += 1
    return _ids(stretch[-count:]), True, solid_m


def _before_short_pocket(stretch: list[Any]) -> list[Any]:
    """If ``stretch`` is too short because lanes open on its left, the narrower road before it."""
    if sum(edge.getLength() for edge in stretch) >= _SHORTEST_STRETCH_M:
        return []
    narrow, pairs = _continuation(stretch[0], upstream=True)
    lanes = _car_lanes(narrow) if narrow else []
    kept = lanes == _car_lanes(stretch[0])[: len(lanes)] and pairs >= {(index, index) for index in lanes}
    if lanes and kept and lanes[-1] + 1 == narrow.getLaneNumber() < stretch[0].getLaneNumber():
        return _stretch(narrow, upstream=True)
    return []


def _ids(edges: list[Any]) -> tuple[str, ...]:
    return tuple(edge.getID() for edge in edges)


def _car_lanes(edge: Any) -> list[int]:
    return [lane.getIndex() for lane in edge.getLanes() if lane.allows("passenger")]


def _ways(lane: Any) -> list[Any]:
    """A lane's connections to other roads."""
    return [way for way in lane.getOutgoing() if not way.getTo().getFunction()]


def _turns(lane: Any) -> set[str]:
    return {way.getDirection() for way in _ways(lane)}


def _exit(lanes: list[Any], directions: frozenset[str]) -> Any:
    """The first road for cars that ``lanes`` lead to in one of ``directions``, or ``None``."""
    ways = (way for lane in lanes for way in _ways(lane) if way.getDirection() in directions)
    return next((way.getTo() for way in ways if way.getToLane().allows("passenger")), None)


def _leading_to(lanes: list[Any], edge: Any) -> list[Any]:
    return [lane for lane in lanes if any(way.getTo() is edge for way in _ways(lane))]


def _roads(edge: Any, upstream: bool) -> dict[Any, list[Any]]:
    joined = edge.getIncoming() if upstream else edge.getOutgoing()
    return {other: ways for other, ways in joined.items() if not other.getFunction()}


def _continuation(edge: Any, upstream: bool) -> tuple[Any, set[tuple[int, int]]]:
    """The edge before or after ``edge``, and the lanes that join; ``None`` at a branch, signal or crossing."""
    beyond = _roads(edge, upstream)
    if len(beyond) == 1:
        ((other, ways),) = beyond.items()
        crossed = any(part.getFunction() == "crossing" for part in ways[0].getJunction().getIncoming())
        interrupted = any(way.getTLSID() or way.getDirection() == "t" for way in ways)
        if len(_roads(other, not upstream)) == 1 and not crossed and not interrupted:
            return other, {(way.getFromLane().getIndex(), way.getToLane().getIndex()) for way in ways}
    return None, set()


def _stretch(edge: Any, upstream: bool) -> list[Any]:
    """``edge`` and those before or after it that are the same road drawn in pieces, in driving order."""
    found = [edge]
    lanes = _car_lanes(edge)
    while True:
        other, pairs = _continuation(found[-1], upstream)
        same = other and other.getLaneNumber() == edge.getLaneNumber() and _car_lanes(other) == lanes
        one_to_one = all(a == b for a, b in pairs) and pairs >= {(index, index) for index in lanes}
        if other in found or not (same and one_to_one):
            return found[::-1] if upstream else found
        found.append(other)


def _room_before(edge: Any) -> float:
    """The metres of road that lead straight on to ``edge`` without a signal, counted as far as is of use."""
    room_m = 0.0
    while room_m < SOLID_M + SHORTEST_OPEN_M:
        before = _roads(edge, upstream=True)
        straight = [
            other for other, ways in before.items() if ways[0].getDirection() == "s" or len(before) == 1
        ]
        if not straight or before[straight[0]][0].getTLSID() or before[straight[0]][0].getDirection() == "t":
            break
        edge = straight[0]
        room_m += max(edge.getLength(), 0.1)
    return room_m


def _is_too_short_to_merge(edge: Any) -> bool:
    stretch = _stretch(edge, upstream=False)
    onward = [ways for ways in _roads(stretch[-1], upstream=False).values() if ways[0].getDirection() != "t"]
    return bool(onward) and sum(part.getLength() for part in stretch) < SHORTEST_MERGE_M
