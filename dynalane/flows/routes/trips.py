"""Drawing the vehicles of a fit, and writing them as a route file.

Every counted vehicle is a passage of a place, at a random time within its interval. Legs chain passages into
journeys: the first to leave along a leg is the first to arrive. A journey sets out at its first passage's time.
"""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dynalane.flows.arrivals import VEHICLE
from dynalane.flows.drivers import Drivers
from dynalane.flows.flow_file import write_vehicles
from dynalane.flows.intervals import Flags, Floats, Ints
from dynalane.flows.routes.fit import Fit
from dynalane.flows.routes.legs import OUTSIDE, Legs
from dynalane.flows.routes.roads import Roads, Way
from dynalane.flows.vehicles import Vehicles, routed_vehicles
from dynalane.sumo_networks.compass import LEFT, STRAIGHT, TURNS

_NONE = -1


@dataclass(frozen=True, eq=False)
class Trips:
    """Vehicles with routes.

    Attributes:
        routes: The distinct routes.
        turns: For each route, the first counted turn, which gives its vehicles their colour.
        vehicles: ``VEHICLE`` records in order of departure, by the time of day; ``stream`` is the route.
    """

    routes: list[Way]
    turns: list[int]
    vehicles: np.ndarray
    drivers: Drivers
    roads: Roads

    def write(self, path: Path) -> None:
        """Write the route file."""
        routes = {k: (f"r{k}", route, self.turns[k]) for k, route in enumerate(self.routes)}
        write_vehicles(path, routes, self.vehicles, self.drivers, self._arrivals_m())

    def as_vehicles(self, begin_s: int) -> Vehicles:
        """What the route file lists, for an episode that starts at ``begin_s``."""
        return routed_vehicles(self.routes, self.vehicles, self.drivers, self._arrivals_m(), begin_s)

    def _arrivals_m(self) -> dict[int, float]:
        """A route that ends before a signal leaves its last road half-way, and not at the stop line."""
        lasts = enumerate(self.roads[route[-1]] for route in self.routes)
        return {
            k: road.length_m / 2 for k, road in lasts if any(joint.signal for joint in road.after.values())
        }


def draw_trips(fit: Fit, seed: int, drivers: Drivers, start_s: int = 0, end_s: int | None = None) -> Trips:
    """The vehicles of ``seed`` that set out between two times, in seconds from the start of the counts."""
    random = np.random.default_rng(seed)
    end_s = fit.counts.duration_s if end_s is None else end_s
    blocks = np.flatnonzero((fit.edges_s[1:] > start_s) & (fit.edges_s[:-1] < end_s))
    place, block, time_s, heavy = _passages(fit, blocks, random)
    legs, on_legs = fit.legs, fit.on_legs[blocks]
    leg_in = _deal(np.array(legs.starts)[place], block, [leg.end for leg in legs.legs], on_legs, random)
    leg_out = _deal(np.array(legs.ends)[place], block, [leg.start for leg in legs.legs], on_legs, random)

    is_between = np.array([OUTSIDE not in (leg.start, leg.end) for leg in legs.legs])
    by_time = np.argsort(time_s)
    leaving, arriving = (by_time[is_between[leg[by_time]]] for leg in (leg_out, leg_in))
    following = np.full(len(place), _NONE)
    following[leaving[np.argsort(leg_out[leaving], kind="stable")]] = arriving[
        np.argsort(leg_in[arriving], kind="stable")
    ]
    is_first = ~is_between[leg_in]
    _open_circles(following, is_first)
    firsts = by_time[is_first[by_time] & (time_s[by_time] >= start_s) & (time_s[by_time] < end_s)]

    steps = place * len(legs.legs) + leg_out
    _, examples, route_of = np.unique(
        _route_keys(firsts, following, leg_in[firsts], steps), return_index=True, return_inverse=True
    )
    routes = [_route(legs, first, following, place, leg_in, leg_out) for first in firsts[examples].tolist()]
    takes_lorries = np.array([_takes_lorries(legs, route) for route in routes], bool)

    vehicles = np.zeros(len(firsts), VEHICLE)
    vehicles["depart_s"] = fit.counts.clock_s + time_s[firsts]
    vehicles["stream"] = route_of
    vehicles["heavy"] = heavy[firsts] & takes_lorries[route_of]
    spread = np.array([kind.speed_spread for kind in drivers.classes()])[vehicles["heavy"]]
    vehicles["speed_percent"] = np.round(100 + 100 * spread * random.standard_normal(len(firsts)).clip(-3, 3))
    colours = {turn: k for k, turn in enumerate(TURNS)} | {"uturn": LEFT}
    turns = [colours.get(legs.places[k].turn, STRAIGHT) for k in place[firsts[examples]].tolist()]
    return Trips(routes, turns, vehicles, drivers, legs.roads)


def _passages(fit: Fit, blocks: Ints, random: np.random.Generator) -> tuple[Ints, Ints, Floats, Flags]:
    """Each passage's place, its block among ``blocks``, its time, and whether it is a lorry's."""
    counts = fit.counts
    intervals = np.arange(fit.blocks[blocks[0]], fit.blocks[blocks[-1] + 1])
    per_cell = counts.vehicles[intervals].ravel()
    cell = np.repeat(np.arange(len(per_cell)), per_cell)
    row, place = np.divmod(cell, len(fit.legs.places))
    interval = intervals[row]
    time_s = counts.edges_s[interval] + random.random(len(cell)) * np.diff(counts.edges_s)[interval]
    rank = np.arange(len(cell)) - (per_cell.cumsum() - per_cell)[cell]
    block = np.searchsorted(fit.blocks, interval, "right") - 1 - blocks[0]
    return place, block, time_s, rank < counts.heavy[interval, place]


def _deal(
    point: Ints, block: Ints, leg_points: list[int], on_legs: Ints, random: np.random.Generator
) -> Ints:
    """Give each passage at random one of the legs that meet it at its ``point``, as many of each as take it."""
    points = np.array(leg_points)
    legs = np.flatnonzero(points != OUTSIDE)
    legs = legs[np.argsort(points[legs], kind="stable")]
    order = np.argsort(block * (points.max() + 1) + point + random.random(len(point)) / 2)
    dealt = np.empty(len(point), np.int64)
    dealt[order] = np.repeat(np.tile(legs, len(on_legs)), on_legs[:, legs].ravel())
    return dealt


def _open_circles(following: Ints, is_first: Flags) -> None:
    """Passages round a block of the network can chain into a ring with no beginning. Give each ring one."""
    reached = np.zeros(len(following), bool)
    current = np.flatnonzero(is_first)
    while current.size:
        reached[current] = True
        current = following[current]
        current = current[current != _NONE]
    for first in np.flatnonzero(~reached).tolist():
        if not reached[first]:
            is_first[first] = reached[first] = True
            last = first
            while following[last] != first:
                last = following[last]
                reached[last] = True
            following[last] = _NONE


def _route_keys(firsts: Ints, following: Ints, first_legs: Ints, steps: Ints) -> Ints:
    """A number that journeys share if they take the same legs and places."""
    keys = first_legs.copy()
    going = np.arange(len(firsts))
    current = firsts
    while going.size:
        _, numbers = np.unique(keys[going] * (steps.max() + 1) + steps[current], return_inverse=True)
        keys[going] = keys.max() + 1 + numbers
        current = following[current]
        going = going[current != _NONE]
        current = current[current != _NONE]
    return keys


def _route(legs: Legs, passage: int, following: Ints, place: Ints, leg_in: Ints, leg_out: Ints) -> Way:
    first = legs.legs[leg_in[passage]]
    route = list(first.way if first.start == OUTSIDE else first.way[-1:])
    while passage != _NONE:
        route += legs.places[place[passage]].way[1:]
        leg = legs.legs[leg_out[passage]]
        passage = following[passage]
        if passage != _NONE or leg.end == OUTSIDE:
            route += leg.way[1:]
    return tuple(route)


def _takes_lorries(legs: Legs, route: Way) -> bool:
    joints = [legs.roads[first].after[second] for first, second in itertools.pairwise(route)]
    return bool(joints) and all(joint.lorries for joint in joints)
