"""Reading queues and approaching vehicles from SUMO, with as few calls as will do."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any

from dynalane.envs.rules.state import ARRIVALS, BACKLOG, EXIT_QUEUE, HALTED, MOVING
from dynalane.sumo_networks.compass import STRAIGHT
from dynalane.sumo_networks.topology import CROSSING, Signal

Heading = tuple[int, int]
"""The signal and the movement that a vehicle is about to use, or ``NOWHERE``."""
NOWHERE = (-1, -1)
_HALTING_MS = 0.1


def direct(sumo: Any, domain: str, name: str) -> Callable[..., Any]:
    """One of SUMO's functions. In libsumo, the extension's own: its Python wrapper doubles the cost of a call."""
    extension = getattr(sumo, "_libsumo", None)
    function: Callable[..., Any] = (
        getattr(extension, f"{domain}_{name}") if extension else getattr(getattr(sumo, domain), name)
    )
    return function


class Detectors:
    """Measures the approaches of every signal. An edge that leads to several counts for the nearest."""

    def __init__(self, sumo: Any, signals: Sequence[Signal]) -> None:
        self.sumo, self.signals = sumo, signals
        self.max_wait_s = 0
        self._owner = {
            edge: s
            for _, edge, s in sorted(
                (
                    (metres, edge, s)
                    for s, signal in enumerate(signals)
                    for edge, metres in signal.zone.items()
                ),
                reverse=True,
            )
        }
        zones = [[edge for edge in signal.zone if self._owner[edge] == s] for s, signal in enumerate(signals)]
        self._edges = [edge for zone in zones for edge in zone]
        self._places = [(s, signals[s].zone[edge]) for s, zone in enumerate(zones) for edge in zone]
        self._zones = list(starmap(slice, pairwise(accumulate(map(len, zones), initial=0))))
        self._standing = [0] * len(self._edges)
        movements = [
            ((s, m), mv) for s, signal in enumerate(signals) for m, mv in enumerate(signal.movements)
        ]
        self._heading_of = {
            mv.route[mv.stop : mv.stop + 2]: at for at, mv in movements if mv.turn != CROSSING
        }
        self._crossings = {mv.route[1]: at for at, mv in movements if mv.turn == CROSSING}
        self._exits: dict[tuple[str, ...], list[Heading]] = {}
        for at, movement in movements:
            if movement.turn != CROSSING:
                self._exits.setdefault(movement.route[movement.stop + 1 :], []).append(at)
        self._seen: list[dict[str, Heading]] = [{} for _ in signals]
        self._pending: dict[str, tuple[int, Heading]] = {}
        self._pending_names: tuple[str, ...] = ()
        self._backlog = [0] * len(signals)
        self._safe_s = 0
        self._halting, self._vehicles = (
            direct(sumo, "edge", f"getLastStep{what}") for what in ("HaltingNumber", "VehicleIDs")
        )
        self._position, self._speed, self._waiting_time = (
            direct(sumo, "vehicle", f"get{what}") for what in ("LanePosition", "Speed", "WaitingTime")
        )
        self._pending_vehicles = direct(sumo, "simulation", "getPendingVehicles")

    def halted(self) -> list[int]:
        """Vehicles that stand on each signal's approaches, or wait to enter them. Call it every second."""
        if (pending := self._pending_vehicles()) != self._pending_names:
            self._update_backlog(pending)
        self._safe_s -= 1
        if self._safe_s < 0:
            self._poll_waits()
        self._standing = standing = list(map(self._halting, self._edges))
        return [
            sum(standing[zone], backlog) for zone, backlog in zip(self._zones, self._backlog, strict=True)
        ]

    def sightings(self) -> list[float]:
        """Rows of (signal, movement, column, value), flattened, as ``rules.step.end_all`` takes them."""
        position, speed, rows = self._position, self._speed, list[float]()
        seen: list[dict[str, Heading]] = [{} for _ in self.signals]
        for names, standing, (s, start_m) in zip(
            map(self._vehicles, self._edges), self._standing, self._places, strict=True
        ):
            before, now = self._seen[s], seen[s]
            for name in names:
                heading = now[name] = before.get(name) or self._arrive(name, s, rows)
                if stands := standing and speed(name) < _HALTING_MS:
                    standing -= 1
                if heading is not NOWHERE:
                    rows += (
                        (s, heading[1], HALTED, 0)
                        if stands
                        else (s, heading[1], MOVING, start_m - position(name))
                    )
        for name, (s, heading) in self._pending.items():
            if heading is not NOWHERE:
                seen[s][name] = self._seen[s].get(name) or self._arrive(name, s, rows)
                rows += (*heading, BACKLOG, 1)
        self._seen = seen
        for road, headings in self._exits.items():
            if queue := sum(map(self._halting, road)):
                rows += [value for heading in headings for value in (*heading, EXIT_QUEUE, queue)]
        if self._crossings:
            self._add_pedestrians(rows)
        return rows

    def turn(self, name: str) -> int:
        """The turn that a vehicle takes at its next signal or, past the last, took there."""
        route, at = self.sumo.vehicle.getRoute(name), self.sumo.vehicle.getRouteIndex(name)
        for index in (*range(at, len(route)), *range(at - 1, -1, -1)):
            if heading := self._heading_of.get(route[index : index + 2]):
                return self.signals[heading[0]].movements[heading[1]].turn
        return STRAIGHT

    def _heading(self, route: tuple[str, ...], start: int, s: int) -> Heading:
        zone = self.signals[s].zone
        for index in range(max(start, 0), len(route) - 1):
            heading = self._heading_of.get(route[index : index + 2], NOWHERE)
            if heading[0] == s:
                return heading
            if index > start and route[index] not in zone:
                break
        return NOWHERE

    def _arrive(self, name: str, s: int, rows: list[float]) -> Heading:
        heading = self._heading(self.sumo.vehicle.getRoute(name), self.sumo.vehicle.getRouteIndex(name), s)
        if heading is not NOWHERE:
            rows += (*heading, ARRIVALS, 1)
        return heading

    def _update_backlog(self, names: tuple[str, ...]) -> None:
        self._pending_names, present = names, set(names)
        for name in self._pending.keys() - present:
            self._backlog[self._pending.pop(name)[0]] -= 1
        for name in present - self._pending.keys():
            route = self.sumo.vehicle.getRoute(name)
            # Every waiting vehicle counts somewhere, or holding traffic out of the network would pay.
            s = next((self._owner[edge] for edge in route if edge in self._owner), 0)
            self._pending[name] = s, self._heading(route, 0, s)
            self._backlog[s] += 1

    def _poll_waits(self) -> None:
        """Update ``max_wait_s``. No one can beat it before the longest present wait has grown to it."""
        longest = int(max(map(self._waiting_time, self.sumo.vehicle.getIDList()), default=0))
        self.max_wait_s = max(self.max_wait_s, longest)
        self._safe_s = self.max_wait_s - longest

    def _add_pedestrians(self, rows: list[float]) -> None:
        """People who stand at a crossing wait for its green as vehicles do; they are not part of the queue."""
        person = self.sumo.person
        for name in person.getIDList():
            if person.getWaitingTime(name) and (heading := self._crossings.get(person.getNextEdge(name))):
                rows += (*heading, HALTED, 0)
