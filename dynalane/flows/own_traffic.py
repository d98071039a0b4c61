"""Drawing the vehicles of a user's own route files, seed by seed, as SUMO would make them."""

import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dynalane.flows.route_files import Kind, Listed, Way
from dynalane.flows.vehicles import Trip, TripList, Vehicles

_SCALE_STEPS = 1000  # SUMO rounds a scale to this


class OwnTraffic:
    """The vehicles and flows of route files, with every choice of type and route listed once.

    Args:
        found_ways: The routes that SUMO chose, by the id and the vehicle class that they are for. A vehicle with no
            route is left out.
    """

    def __init__(
        self, listed: Sequence[Listed], found_ways: Mapping[tuple[str, str], tuple[Way, ...]]
    ) -> None:
        self._numbers: dict[Trip, int] = {}
        choices = functools.cache(self._choices)
        self._listed: list[Listed] = []
        options = []
        for one in listed:
            ways = tuple(found_ways.get((one.id, kind.type.vehicle_class), one.ways) for kind in one.kinds)
            if not any(ways):
                continue
            stops = itertools.chain(one.trip.stops, *(way.stops for way in itertools.chain(*ways)))
            timed = any(stop.until_s >= 0 for stop in stops)
            self._listed.append(one)
            options.append(choices(one.kinds, ways, one.trip, one.timetable.begin_s if timed else 0.0))
        self.trips = TripList(list(self._numbers))
        self._trip = np.array([trip for trips, _ in options for trip in trips], np.int32)
        # Element n's choices divide the numbers from n to n + 1 among them.
        self._bounds = np.concatenate([[], *(n + shares for n, (_, shares) in enumerate(options))])
        self._factors = np.array([trip.type.speed_factor for trip in self.trips.trips]).reshape(-1, 4)
        self._scales = np.array([one.kinds[0].scale for one in self._listed])
        self._begins_s = np.array([one.timetable.begin_s for one in self._listed])
        is_flow = np.array([one.is_flow for one in self._listed], bool)
        self._flows = np.flatnonzero(is_flow)
        singles = np.flatnonzero(~is_flow)
        self._singles = singles[np.argsort(self._begins_s[singles], kind="stable")]

    def draw(
        self, seed: int, begin_s: float, end_s: float, scale: float = 1.0, put_off_s: float = 0.0
    ) -> Vehicles:
        """The vehicles that are due in a period.

        Args:
            scale: Single vehicles are repeated or left out, and flows are made denser, as by SUMO's option.
            put_off_s: Each departure is later by a random time up to this, as by SUMO's ``random-depart-offset``.
        """
        random = np.random.default_rng([seed, 1])
        elements, times_s = self._single_vehicles(begin_s, end_s, scale)
        for n in self._flows.tolist():
            times_s.append(self._listed[n].timetable.times_s(end_s, scale * self._scales[n], random))
            elements.append(np.full(len(times_s[-1]), n))
        due_s = np.concatenate(times_s) - begin_s
        inside = due_s >= 0
        due_s = due_s[inside] + np.floor(random.uniform(0, put_off_s, inside.sum()))
        order = np.argsort(due_s, kind="stable")
        element = np.concatenate(elements)[inside][order]
        trip = self._trip[np.searchsorted(self._bounds, element + random.random(len(element)), "right")]
        mean, deviation, least, most = self._factors[trip].T
        factor = np.clip(mean + deviation * random.standard_normal(len(trip)), least, most)
        return Vehicles(self.trips, trip, due_s[order], np.where(deviation > 0, factor, mean))

    def _single_vehicles(
        self, begin_s: float, end_s: float, scale: float
    ) -> tuple[list[NDArray[np.intp]], list[NDArray[np.float64]]]:
        first, last = np.searchsorted(self._begins_s[self._singles], [begin_s, end_s])
        singles = self._singles[first:last]
        whole, part = np.divmod(
            np.round(scale * self._scales[singles] * _SCALE_STEPS).astype(int), _SCALE_STEPS
        )
        marks = np.arange(len(singles)) * part
        repeated = np.repeat(singles, whole + (marks % _SCALE_STEPS < part))
        return [repeated], [self._begins_s[repeated]]

    def _choices(
        self, kinds: Sequence[Kind], ways_of_kinds: Sequence[Sequence[Way]], trip: Trip, begin_s: float
    ) -> tuple[list[int], NDArray[np.float64]]:
        """The trips that one element may make, and their running shares."""
        numbers = []
        weights = []
        for kind, ways in zip(kinds, ways_of_kinds, strict=True):
            total = sum(way.weight for way in ways)
            for way in ways:
                stops = tuple(
                    stop._replace(until_s=stop.until_s - begin_s) for stop in (*way.stops, *trip.stops)
                )
                one = trip._replace(edges=way.edges, type=kind.type, stops=stops)
                numbers.append(self._numbers.setdefault(one, len(self._numbers)))
                weights.append(kind.weight * way.weight / total)
        running = np.cumsum(weights)
        return numbers, running / running[-1]
