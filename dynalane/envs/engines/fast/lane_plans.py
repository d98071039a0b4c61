"""Working out, from the end of a route backwards, where each lane leads and which lanes are best.

The plan of an edge depends only on that of the next, and drivers see only so far. So few plans differ: each is made
once for a road map, and a route is a list of their numbers.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.engines.fast.driving import records
from dynalane.envs.engines.fast.driving.records import (
    ARRIVAL,
    DEAD_END,
    HALT,
    LEFT_SIDE,
    MOST_LANES,
    PLANNED_EDGES,
    RIGHT_SIDE,
)
from dynalane.envs.engines.fast.road_map import MAY_DRIVE, RoadMap

_SIGHT_S = 60.0  # at the limit, past the next edge's start: enough for three changes to the left
_URBAN_SIGHT_M = 370.0  # drivers see this far at least, even if it is more than PLANNED_EDGES
_OUT_OF_SIGHT_M = 3000.0  # the reach of a lane whose end is not in sight
_SIDES = ((-1, RIGHT_SIDE), (1, LEFT_SIDE))
_NO_PLAN = -1


class Part(NamedTuple):
    """An edge up to a bus stop on one of its lanes, or up to the place where a trip ends."""

    edge: str
    end_m: float
    stop_lane: int = -1


class LanePlan(NamedTuple):
    """The fields of ``records.PLAN``, and two that only planning needs.

    Attributes:
        edges: How many the reach spans.
        changes: How many lane changes are needed where it ends.
    """

    link: int
    next: int
    end_m: float
    reach_m: float
    movement: int = -1
    offset: int = 0
    escape: int = 0
    gate: int = 0
    sides: int = 0
    edges: int = 0
    changes: int = 0

    @property
    def is_usable(self) -> bool:
        """Whether the route can be driven from this lane: it leads on, or it can be left for one that does."""
        return self.link != DEAD_END or self.offset != 0

    @property
    def rank(self) -> tuple[int, int]:
        """Higher for a lane that leads further, or as far and then needs fewer changes."""
        return round(self.reach_m - self.end_m), -self.changes


class Planner:
    """The plans of a road map, for all the routes that it has been asked about.

    Attributes:
        rows: An edge's plan is one row for each of its lanes, and is known by the number of the first.
    """

    def __init__(self, road_map: RoadMap) -> None:
        self.rows: list[LanePlan] = []
        self._map = road_map
        self._tracks = {name: road_map.tracks[name].tolist() for name in records.TRACK.names or ()}
        self._numbers: dict[tuple[LanePlan, ...], int] = {}
        self._before: dict[str, dict[tuple[str | Part, int], int]] = {}
        self._first_track: dict[int, int] = {}
        self._table = np.zeros(0, records.PLAN)

    def route(self, parts: Sequence[str | Part], vehicle_class: str) -> list[int]:
        """The plan of each edge of a route, or part of an edge."""
        known = self._before.setdefault(vehicle_class, {})
        plans = []
        after = _NO_PLAN
        for part in reversed(parts):
            key = (part, after)
            if key not in known:
                known[key] = self._add(
                    part if isinstance(part, Part) else Part(part, np.inf), vehicle_class, after
                )
            after = known[key]
            plans.append(after)
        return plans[::-1]

    def lanes(self, number: int) -> list[LanePlan]:
        """The rows of one plan."""
        return self.rows[
            number : number + self._map.edges[self._map.lanes[self._first_track[number]].edge][1]
        ]

    def table(self) -> NDArray[np.void]:
        """All rows so far. A table that was given out earlier stays as it was."""
        more = [row[: len(records.PLAN.names or ())] for row in self.rows[len(self._table) :]]
        if more:
            self._table = np.concatenate([self._table, np.array(more, records.PLAN)])
        return self._table

    def _add(self, part: Part, vehicle_class: str, after: int) -> int:
        first, count = self._map.edges[part.edge]
        permits = self._map.permits(vehicle_class)
        lanes = []
        for index in range(count):
            k = first + index
            end_m = min(part.end_m, self._tracks["length_m"][k])
            plan = LanePlan(DEAD_END, 0, end_m, end_m)
            if permits[k] & MAY_DRIVE:
                beside = [(k + side, bit) for side, bit in _SIDES if 0 <= index + side < count]
                sides = sum(
                    bit for other, bit in beside if permits[k] & bit and self._is_open(other, permits)
                )
                plan = self._continued(plan._replace(sides=sides), k, part, after, permits)
            lanes.append(plan)
        rows = tuple(_pointed_to_best(lanes, index) for index in range(count))
        key: Any = (first, rows)
        if key not in self._numbers:
            self._numbers[key] = len(self.rows)
            self._first_track[len(self.rows)] = first
            self.rows += rows
        return self._numbers[key]

    def _is_open(self, k: int, permits: Sequence[int]) -> bool:
        """A dynamic lane is entered only by its gate."""
        return bool(permits[k] & MAY_DRIVE) and not self._tracks["dynamic"][k]

    def _continued(self, plan: LanePlan, k: int, part: Part, after: int, permits: Sequence[int]) -> LanePlan:
        """``plan`` with the best link from its lane to the next edge, if there is one."""
        if after == _NO_PLAN:
            return plan._replace(link=ARRIVAL)
        tracks = self._tracks
        index = self._map.lanes[k].index
        nexts = self.lanes(after)
        if part.stop_lane >= 0:
            stopping = plan._replace(
                link=HALT, next=MOST_LANES, reach_m=plan.end_m + 1, movement=nexts[index].movement
            )
            return stopping if index == part.stop_lane else plan
        choices = []
        for via in range(tracks["first_via"][k], tracks["first_via"][k] + tracks["vias"][k]):
            target = tracks["target"][via]
            lane = target - self._first_track[after]
            if not (0 <= lane < len(nexts) and permits[via] & MAY_DRIVE and nexts[lane].is_usable):
                continue
            if not tracks["dynamic"][target] or nexts[lane].link >= 0:
                choices.append(
                    self._through(plan, k, via, nexts[lane])._replace(next=MOST_LANES + lane - index)
                )
        return max(choices, key=lambda choice: choice.rank, default=plan)

    def _through(self, plan: LanePlan, k: int, via: int, after: LanePlan) -> LanePlan:
        tracks = self._tracks
        target = tracks["target"][via]
        movement = tracks["movement"][via]
        if movement < 0 and tracks["signal"][target] == tracks["signal"][k]:
            movement = after.movement
        gate = tracks["gate"][after.link] if tracks["dynamic"][target] else 0
        plan = plan._replace(link=via, movement=movement, gate=gate)
        sight_m = _URBAN_SIGHT_M
        if after.edges < PLANNED_EDGES:
            sight_m = max(sight_m, _SIGHT_S * tracks["speed"][k], after.end_m)
        if after.reach_m > min(sight_m, _OUT_OF_SIGHT_M):
            return plan._replace(reach_m=plan.end_m + _OUT_OF_SIGHT_M)
        edges = min(after.edges + 1, PLANNED_EDGES)
        return plan._replace(reach_m=plan.end_m + after.reach_m, edges=edges, changes=after.changes)


def _pointed_to_best(lanes: Sequence[LanePlan], index: int) -> LanePlan:
    """A lane's plan with the way to the nearest of the best lanes that it can change to, bar those with a gate."""
    plan = lanes[index]
    others = []
    for side, bit in _SIDES:
        other = index
        while lanes[other].sides & bit:
            other += side
            if lanes[other].link != DEAD_END and not lanes[other].gate:
                others.append(other)
    if not others:
        return plan
    best = max(others, key=lambda other: (lanes[other].rank, -abs(other - index)))
    if plan.link != DEAD_END and lanes[best].rank <= plan.rank:
        return plan._replace(escape=best - index if plan.gate else 0)
    movement = lanes[best].movement if plan.link == DEAD_END else plan.movement
    return plan._replace(
        offset=best - index, escape=best - index, changes=abs(best - index), movement=movement
    )


@functools.lru_cache(maxsize=256)
def planner_of(road_map: RoadMap) -> Planner:
    """The one planner of a road map."""
    return Planner(road_map)
