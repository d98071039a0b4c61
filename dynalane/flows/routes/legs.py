"""The legs that journeys are made of: to a first counted place, between places, and away from the last."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dynalane.flows.routes.road_counts import Place
from dynalane.flows.routes.roads import STRAIGHT_WITHIN_DEG, Roads, Way

REACH_M = 3000.0
"""Two places are neighbours up to this far apart, straight on."""
_TURN_M = (
    2700.0  # what an uncounted turn adds: a leg may have one if it is short, and never goes round a block
)
_LEAD_M = 500.0  # room for a queue before the first place, and as much road after the last
OUTSIDE = -1


class Leg(NamedTuple):
    """A stretch on which nothing is counted.

    Attributes:
        start: The point at which it starts, or ``OUTSIDE`` if journeys begin with it.
        end: The point at which it ends, or ``OUTSIDE`` if journeys end with it.
        way: Its roads, of which it shares the first and the last with the places that it joins.
        cost_m: Its length between those, with an allowance for turns.
    """

    start: int
    end: int
    way: Way
    cost_m: float = 0.0


class Legs:
    """All legs around some places.

    A point is where legs and places meet. Turns that leave one road start at one point, and turns that enter
    one road end at one point.

    Attributes:
        starts: The point at which each place starts; ``ends`` has that at which it ends.
        points: How many there are.
        legs: Those from outside, then those between places, then those to the outside.
    """

    def __init__(self, roads: Roads, places: Sequence[Place], closed: set[tuple[str, str]]) -> None:
        self.roads = roads
        self.places = places
        self._closed = closed
        self._counted = {place.way[0] for place in places if len(place.way) == 1}
        firsts = dict.fromkeys((place.way[0], len(place.way) > 1) for place in places)
        lasts = dict.fromkeys((place.way[-1], len(place.way) > 1) for place in places)
        self._start_of = {key: number for number, key in enumerate(firsts)}
        self._end_of = {key: number for number, key in enumerate(lasts, len(firsts))}
        self.points = len(firsts) + len(lasts)
        self.starts = [self._start_of[place.way[0], len(place.way) > 1] for place in places]
        self.ends = [self._end_of[place.way[-1], len(place.way) > 1] for place in places]
        self.legs = [*self._from_outside(), *self._between(), *self._to_outside()]

    def _from_outside(self) -> Iterator[Leg]:
        for (road, is_turn), point in self._start_of.items():
            if not (
                is_turn and road in self._counted
            ):  # whatever turns there has passed the road's own count
                yield Leg(OUTSIDE, point, self._lead(road, upstream=True)[::-1])

    def _to_outside(self) -> Iterator[Leg]:
        for (road, is_turn), point in self._end_of.items():
            if not (is_turn and road in self._counted):
                yield Leg(point, OUTSIDE, self._lead(road, upstream=False))

    def _between(self) -> Iterator[Leg]:
        """Dijkstra's search from the end of each place, as far as the next places."""
        for (first, is_turn), point in self._end_of.items():
            seen = set()
            frontier: list[tuple[float, Way]] = [(0.0, (first,))]
            while frontier:
                cost_m, way = heapq.heappop(frontier)
                name, road = way[-1], self.roads[way[-1]]
                if name in seen:
                    continue
                seen.add(name)
                if name in self._counted and (is_turn or len(way) > 1):
                    yield Leg(point, self._start_of[name, False], way, cost_m)
                    continue
                if (name, True) in self._start_of:
                    yield Leg(point, self._start_of[name, True], way, cost_m)
                onward = road.joined(upstream=False)
                for following, joint in onward.items():
                    turns = len(onward) > 1 and abs(joint.angle_deg) >= STRAIGHT_WITHIN_DEG
                    further_m = cost_m + road.length_m * (len(way) > 1) + _TURN_M * turns
                    if further_m <= REACH_M and (name, following) not in self._closed:
                        heapq.heappush(frontier, (further_m, (*way, following)))

    def _lead(self, road: str, upstream: bool) -> Way:
        """The way out from a place. Towards another place it takes a side road, or else ends on the way."""
        way, blocked = self.straight_from(road, upstream)
        if not blocked:
            return way
        side_ways = []
        for k, name in enumerate(way):
            for side in self.roads[name].joined(upstream):
                onward, side_blocked = self.straight_from(side, upstream)
                if self._is_open(name, side, upstream) and not side_blocked:
                    side_ways.append((self.roads[side].lanes, way[: k + 1] + onward))
        if side_ways:
            return max(side_ways, key=lambda entry: entry[0])[1]
        return way if upstream else way[:1]

    def straight_from(self, road: str, upstream: bool, reach_m: float = _LEAD_M) -> tuple[Way, bool]:
        """The roads straight on from ``road``, and whether a counted place stops them."""
        way = [road]
        length_m = self.roads[road].length_m
        while (following := self.roads[way[-1]].straight_on(upstream)) and following not in way:
            if not self._is_open(way[-1], following, upstream):
                return tuple(way), True
            if length_m >= reach_m:
                break
            way.append(following)
            length_m += self.roads[following].length_m
        joined = self.roads[way[-1]].joined(upstream)
        return tuple(way), bool(joined) and not any(self._is_open(way[-1], name, upstream) for name in joined)

    def _is_open(self, road: str, following: str, upstream: bool) -> bool:
        pair = (following, road) if upstream else (road, following)
        return pair not in self._closed and following not in self._counted
