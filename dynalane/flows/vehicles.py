"""An episode's vehicles as plain values, in the terms of SUMO's route files: what the fast engine is given."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.errors import InputError
from dynalane.flows.arrivals import STREAMS, draw_vehicles
from dynalane.flows.demand import Demand
from dynalane.flows.drivers import LORRY, Drivers
from dynalane.sumo_networks.compass import SIDES, TURNS
from dynalane.sumo_networks.topology import CROSSING, Signal

NO_LIMIT_MS = 1e4


class VehicleType(NamedTuple):
    """A ``vType``. The defaults are those of SUMO's passenger car.

    Attributes:
        desired_speed_ms: A limit that each driver's speed factor applies to, as it does to a lane's.
        speed_factor: The mean, deviation, least and most of the drivers' factors.
        time_gap_s: What a driver who gives way wants between leaving the junction and a foe's arrival.
    """

    vehicle_class: str = "passenger"
    length_m: float = 5.0
    min_gap_m: float = 2.5
    accel_ms2: float = 2.6
    decel_ms2: float = 4.5
    reaction_s: float = 1.0
    imperfection: float = 0.5
    max_speed_ms: float = 200 / 3.6
    desired_speed_ms: float = NO_LIMIT_MS
    lc_strategic: float = 1.0
    lc_cooperative: float = 1.0
    lc_speed_gain: float = 1.0
    lc_keep_right: float = 1.0
    time_gap_s: float = 1.0
    impatience: float = 0.0
    speed_factor: tuple[float, float, float, float] = (1.0, 0.1, 0.2, 2.0)


def _class(name: str, spread: float, *sizes: float, **more: Any) -> tuple[str, VehicleType]:
    """``sizes`` are the length, the gap, the acceleration, the deceleration and the top speed in km/h."""
    names = ("length_m", "min_gap_m", "accel_ms2", "decel_ms2", "max_speed_ms")
    stated: dict[str, Any] = dict(zip(names, sizes, strict=False))
    stated["max_speed_ms"] = stated.get("max_speed_ms", 200) / 3.6
    return name, VehicleType(name, speed_factor=(1.0, spread, 0.2, 2.0), **stated, **more)


CLASS_DEFAULTS = dict(
    [
        *(
            _class(name, 0.1)
            for name in ("passenger", "private", "vip", "hov", "evehicle", "custom1", "custom2")
        ),
        *(_class(name, 0.0) for name in ("army", "authority", "ignoring")),
        _class("taxi", 0.05),
        _class("emergency", 0.0, 6.5),
        _class("delivery", 0.05, 6.5),
        _class("truck", 0.05, LORRY["length_m"], 2.5, LORRY["accel_ms2"], LORRY["decel_ms2"], 130),
        _class("trailer", 0.05, 16.5, 2.5, 1.1, 4.0, 130),
        _class("bus", 0.0, 12.0, 2.5, 1.2, 4.0, 100),
        _class("coach", 0.05, 14.0, 2.5, 2.0, 4.0, 100),
        _class("motorcycle", 0.1, 2.2, 2.5, 6.0, 10.0),
        _class("moped", 0.1, 2.1, 2.5, 1.1, 7.0, 60),
        _class("bicycle", 0.1, 1.6, 0.5, 1.2, 3.0, 50, desired_speed_ms=20 / 3.6),
        _class("scooter", 0.1, 1.2, 0.5, 1.2, 3.0, 25, desired_speed_ms=20 / 3.6),
    ]
)
"""What SUMO assumes of each class of road vehicle."""


class BusStop(NamedTuple):
    """A ``stop`` on a lane. ``until_s`` counts from when the vehicle is due; without one it is negative."""

    lane: str
    from_m: float
    end_m: float
    duration_s: float
    until_s: float = -1e9


class Trip(NamedTuple):
    """What vehicles that go one way have in common. The texts are SUMO's ``departLane`` and so on."""

    edges: tuple[str, ...]
    type: VehicleType
    depart_lane: str = "best"
    depart_pos: str = "base"
    depart_speed: str = "max"
    arrival_pos: str = "max"
    stops: tuple[BusStop, ...] = ()


@dataclass(frozen=True, eq=False)
class TripList:
    """Trips that episodes can share, so that an engine prepares them once."""

    trips: Sequence[Trip]


class Vehicles(NamedTuple):
    """Every vehicle of an episode, in order of time."""

    trips: TripList
    trip: NDArray[Any]  # an index into the trips
    due_s: NDArray[Any]  # from the episode's start
    speed_factor: NDArray[Any]


@functools.cache
def driver_types(drivers: Drivers) -> tuple[VehicleType, ...]:
    """The car and the lorry of the vehicles that Dynalane generates."""
    return tuple(
        CLASS_DEFAULTS[name]._replace(
            length_m=kind.length_m,
            min_gap_m=kind.min_gap_m,
            accel_ms2=kind.accel_ms2,
            decel_ms2=kind.decel_ms2,
            reaction_s=kind.reaction_s,
            imperfection=kind.imperfection,
            lc_keep_right=0.0,  # SUMO's motorway rule would move half of an inner lane's traffic out of it
        )
        for name, kind in zip(("passenger", "truck"), drivers.classes(), strict=True)
    )


def stream_movements(signal: Signal, demand: Demand) -> dict[int, int]:
    """The movement that carries each stream (``side * 3 + turn``). Demand without one is an error."""
    found = {
        SIDES.index(movement.side) * len(TURNS) + movement.turn: m
        for m, movement in reversed(list(enumerate(signal.movements)))
        if movement.turn != CROSSING
    }
    totals = demand.counts.sum((0, 3)).ravel()
    for stream in np.flatnonzero(totals).tolist():
        if stream not in found:
            side, turn = divmod(stream, len(TURNS))
            raise InputError(
                f"The demand has {totals[stream]} vehicles on {SIDES[side]} {TURNS[turn]}, "
                "but the junction has no lane for that movement. Add one to its lanes."
            )
    return found


def junction_vehicles(signal: Signal, demand: Demand, seed: int, drivers: Drivers) -> Vehicles:
    """The vehicles that ``flow_file.write_flows`` lists."""
    movements = stream_movements(signal, demand)
    route_of = np.zeros(STREAMS, np.int32)
    route_of[list(movements)] = range(len(movements))
    drawn = draw_vehicles(demand, seed, drivers)
    drawn["stream"] = route_of[drawn["stream"]]
    return vehicles_on_routes(tuple(signal.movements[m].route for m in movements.values()), drawn, drivers)


def vehicles_on_routes(
    routes: tuple[tuple[str, ...], ...], drawn: NDArray[np.void], drivers: Drivers
) -> Vehicles:
    """``VEHICLE`` records whose ``stream`` is an index into a few ``routes``, which many episodes share."""
    trip = 2 * drawn["stream"] + drawn["heavy"]
    return Vehicles(_both_classes(routes, drivers), trip, drawn["depart_s"], drawn["speed_percent"] / 100)


@functools.lru_cache(maxsize=256)
def _both_classes(routes: tuple[tuple[str, ...], ...], drivers: Drivers) -> TripList:
    return TripList([Trip(edges, kind) for edges in routes for kind in driver_types(drivers)])


def routed_vehicles(
    routes: Sequence[tuple[str, ...]],
    drawn: NDArray[np.void],
    drivers: Drivers,
    arrivals_m: Mapping[int, float] | None = None,
    begin_s: float = 0,
) -> Vehicles:
    """The vehicles that ``flow_file.write_vehicles`` lists, for an episode that starts at ``begin_s``."""
    kinds = driver_types(drivers)
    used, trip = np.unique(2 * drawn["stream"] + drawn["heavy"], return_inverse=True)
    arrivals = {route: f"{metres:.0f}" for route, metres in (arrivals_m or {}).items()}
    trips = [
        Trip(routes[route], kinds[heavy], arrival_pos=arrivals.get(route, "max"))
        for route, heavy in zip((used // 2).tolist(), (used % 2).tolist(), strict=True)
    ]
    return Vehicles(TripList(trips), trip, drawn["depart_s"] - begin_s, drawn["speed_percent"] / 100)
