"""Trips as the fast engine's tables: the plans of each route, and how its vehicles depart."""

import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.engines.fast.driving import records
from dynalane.envs.engines.fast.driving.records import (
    DEAD_END,
    LANE_CHOICES,
    MOST_LANES,
    PLACE_CHOICES,
    SPEED_CHOICES,
)
from dynalane.envs.engines.fast.lane_plans import Part, planner_of
from dynalane.envs.engines.fast.road_map import RoadMap
from dynalane.errors import InputError
from dynalane.flows.route_files import position_on
from dynalane.flows.vehicles import Trip, TripList

_CLEARANCE_M = 0.1  # behind a vehicle that starts at the base of its lane
_made: "weakref.WeakKeyDictionary[TripList, dict[RoadMap, TripTables]]" = weakref.WeakKeyDictionary()
_planning = threading.Lock()  # environments in several threads share a road map's planner


class TripTables:
    """The tables of some trips on a road map.

    Attributes:
        tables: By the names of ``records.TABLES``.
        sources: How many queues vehicles may wait in to enter.
        most_vehicles: More than the map could hold at once.
    """

    def __init__(self, road_map: RoadMap, trips: Sequence[Trip]) -> None:
        self._map = road_map
        self._planner = planner_of(road_map)
        self._sources: dict[tuple[int, int], int] = {}
        self._starts: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        kinds = {kind: n for n, kind in enumerate(dict.fromkeys(trip.type for trip in trips))}
        steps: list[int] = []
        stops: list[tuple[float, ...]] = []
        rows = []

        @functools.cache
        def first_step(parts: tuple[str | Part, ...], vehicle_class: str) -> int:
            steps.extend(self._planner.route(parts, vehicle_class))
            return len(steps) - len(parts)

        for trip in trips:
            try:
                step = first_step(self._parts(trip), trip.type.vehicle_class)
            except KeyError as error:
                raise InputError(f"A route uses the edge {error}, which the network lacks.") from None
            start = self._start(trip, steps[step])
            rows.append((kinds[trip.type], step * MOST_LANES, len(stops), self._signal_ahead(trip), *start))
            stops += [(stop.from_m, stop.duration_s, stop.until_s) for stop in trip.stops]
        self.tables: dict[str, NDArray[Any]] = {
            "plans": self._planner.table(),
            "steps": np.array(steps, np.int32).view(records.STEP),
            "kinds": np.array([kind[1:-1] for kind in kinds], records.KIND),
            "trips": np.array(rows, records.TRIP),
            "bus_stops": np.array(stops, records.BUS_STOP),
        }
        self.sources = len(self._sources)
        shortest_m = min((kind.length_m for kind in kinds), default=1.0)
        self.most_vehicles = int((road_map.tracks["length_m"] // shortest_m + 2).sum())

    def _parts(self, trip: Trip) -> tuple[str | Part, ...]:
        """Its edges. One with a bus stop comes twice: up to the stop, and whole."""
        if trip.arrival_pos == "max" and not trip.stops:
            return trip.edges
        parts: list[str | Part] = list(trip.edges)
        at = 0
        for stop in trip.stops:
            lane = self._map.lanes[self._map.number[stop.lane]]
            if lane.edge not in parts[at:]:
                raise InputError(
                    f"A vehicle is to stop on {stop.lane}, which is not on the rest of its route."
                )
            at = parts.index(lane.edge, at)
            parts.insert(at, Part(lane.edge, stop.end_m, lane.index))
        if trip.arrival_pos != "max":
            last = self._map.lanes[self._map.edges[trip.edges[-1]][0]]
            middle = trip.arrival_pos in ("random", "center")  # a random place is the middle on average
            parts[-1] = Part(
                last.edge, position_on(last, last.length_m / 2 if middle else float(trip.arrival_pos))
            )
        return tuple(parts)

    def _signal_ahead(self, trip: Trip) -> int:
        """Every waiting vehicle counts somewhere, or holding traffic out of the network would pay."""
        return next((self._map.approaches[edge] for edge in trip.edges if edge in self._map.approaches), 0)

    def _start(self, trip: Trip, plan: int) -> tuple[Any, ...]:
        """The fields of a ``TRIP`` from ``track`` on."""
        first_stop = trip.stops[:1] if trip.depart_pos == "stop" else ()
        key = (plan, trip.type.length_m, trip.depart_lane, trip.depart_pos, trip.depart_speed, first_stop)
        if key not in self._starts:
            k = self._map.edges[trip.edges[0]][0]
            lane_choice, indices = self._lanes(trip, k, plan)
            lanes = sum(1 << index for index in indices)
            place_choice, position = self._place(trip, k)
            speed_choice, speed = _choice(trip.depart_speed, SPEED_CHOICES, "departSpeed")
            source = self._sources.setdefault((k, lanes), len(self._sources))
            movement = (
                self._planner.rows[plan + indices[0]].movement
                if trip.edges[0] in self._map.approaches
                else -1
            )
            self._starts[key] = (
                k,
                lanes,
                lane_choice,
                place_choice,
                speed_choice,
                position,
                speed,
                source,
                movement,
            )
        return self._starts[key]

    def _lanes(self, trip: Trip, k: int, plan: int) -> tuple[int, list[int]]:
        """How a vehicle chooses its first lane, and among which."""
        plans = self._planner.lanes(plan)
        dynamic = self._map.tracks["dynamic"]
        usable = [index for index, lane in enumerate(plans) if lane.is_usable and not dynamic[k + index]]
        if not usable:
            raise InputError(
                f"A {trip.type.vehicle_class} vehicle cannot drive its route from {trip.edges[0]} to "
                f"{trip.edges[-1]}: two of its edges are not connected, or not open to it."
            )
        if trip.depart_lane == "allowed":
            return LANE_CHOICES.index("free"), [i for i in usable if plans[i].link != DEAD_END] or usable
        choice, index = _choice(trip.depart_lane, LANE_CHOICES, "departLane")
        if LANE_CHOICES[choice] == "given":
            if index not in usable:
                raise InputError(f"A vehicle cannot start its route on lane {index:g} of {trip.edges[0]}.")
            return choice, [int(index)]
        if trip.depart_lane.startswith("best"):
            return choice, [i for i in usable if not plans[i].offset] or usable
        return choice, usable[:1] if trip.depart_lane == "first" else usable

    def _place(self, trip: Trip, k: int) -> tuple[int, float]:
        lane = self._map.lanes[k]
        if trip.depart_pos == "stop" and trip.stops:
            return 0, trip.stops[0].end_m
        if trip.depart_pos in ("base", "stop"):
            return 0, min(trip.type.length_m + _CLEARANCE_M, lane.length_m)
        choice, position = _choice(trip.depart_pos, PLACE_CHOICES, "departPos")
        return choice, position_on(lane, position)


def _choice(text: str, choices: Sequence[str], attribute: str) -> tuple[int, float]:
    """The number of a named choice; or that of ``given``, with the value."""
    if text in choices[1:]:
        return choices.index(text), 0.0
    try:
        return 0, float(text)
    except ValueError:
        raise InputError(f"The fast engine knows no {attribute} {text!r}.") from None


def trip_tables_of(road_map: RoadMap, trips: TripList) -> TripTables:
    """The tables of ``trips``, kept for as long as those are."""
    with _planning:
        made = _made.setdefault(trips, {})
        if road_map not in made:
            made[road_map] = TripTables(road_map, trips.trips)
        return made[road_map]
