"""Reading queues and approaching vehicles from SUMO, with as few calls as will do."""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain, pairwise, starmap
from operator import add, mul
from typing import Any

from dynalane.envs.control.state import ARRIVALS, BACKLOG, EXIT_QUEUE, WAITING
from dynalane.sumo_networks.compass import STRAIGHT
from dynalane.sumo_networks.topology import CROSSING, Signal

NOWHERE = -1
"""In place of a movement: the vehicle is on an approach, but will not pass its signal."""


def direct(sumo: Any, domain: str, name: str) -> Callable[..., Any]:
    """One of SUMO's functions. In libsumo, the extension's own: its Python wrapper doubles the cost of a call."""
    extension = getattr(sumo, "_libsumo", None)
    function: Callable[..., Any] = (
        getattr(extension, f"{domain}_{name}") if extension else getattr(getattr(sumo, domain), name)
    )
    return function


class Detectors:
    """Measures the approaches of every signal. An edge that leads to several counts for the nearest.

    Attributes:
        places: For each approach edge, its signal and the metres from its start to the stop line.
    """

    def __init__(self, sumo: Any, signals: Sequence[Signal]) -> None:
        self.sumo, self.signals, self.max_wait_s = sumo, signals, 0
        claims = (
            (metres, edge, s) for s, signal in enumerate(signals) for edge, metres in signal.zone.items()
        )
        self._owner = {edge: s for _, edge, s in sorted(claims, reverse=True)}
        zones = [[edge for edge in signal.zone if self._owner[edge] == s] for s, signal in enumerate(signals)]
        self.places = [(s, signals[s].zone[edge]) for s, zone in enumerate(zones) for edge in zone]
        self._edges = list(chain(*zones))
        self._zones = list(starmap(slice, pairwise(accumulate(map(len, zones), initial=0))))
        movements = [
            ((s, m), mv) for s, signal in enumerate(signals) for m, mv in enumerate(signal.movements)
        ]
        self._ways = {mv.route[mv.stop : mv.stop + 2]: at for at, mv in movements if mv.turn != CROSSING}
        self._crossings = {mv.route[1]: at for at, mv in movements if mv.turn == CROSSING}
        self._exits: dict[str, list[int]] = {}
        for at, movement in movements:
            for edge in movement.route[movement.stop + 1 :] if movement.turn != CROSSING else ():
                self._exits.setdefault(edge, []).extend((*at, EXIT_QUEUE))
        self._seen: list[dict[str, int]] = [{} for _ in signals]
        self._pending: dict[str, int] = {}
        self._pending_names: tuple[str, ...] = ()
        self._backlog, self._halted = [0] * len(signals), [0] * len(signals)
        self._standing: list[list[int]] = []
        self._safe_s = 0
        self._halting, self._vehicles = (
            direct(sumo, "edge", f"getLastStep{what}") for what in ("HaltingNumber", "VehicleIDs")
        )
        self._position, self._speed, self._waiting_time, self._route, self._route_index = (
            direct(sumo, "vehicle", f"get{what}")
            for what in ("LanePosition", "Speed", "WaitingTime", "Route", "RouteIndex")
        )
        self._pending_vehicles = direct(sumo, "simulation", "getPendingVehicles")

    def count_halted(self) -> None:
        """Add up who stands on the approaches, or waits to enter them. Call it every second."""
        self._standing.append(list(map(self._halting, self._edges)))
        if (pending := self._pending_vehicles()) != self._pending_names:
            self._update_backlog(pending)
        if pending:
            self._halted = list(map(add, self._halted, self._backlog))
        self._safe_s -= 1
        if self._safe_s < 0:
            self._poll_waits()

    def readings(self) -> list[float]:
        """The measurements since the last call, as ``rules.step.end_rows`` takes them."""
        standing, on_edges = (
            list(map(sum, zip(*self._standing, strict=True))),
            list(map(self._vehicles, self._edges)),
        )
        halted, movements, ones, before = self._halted, list[Any](), list[int](), self._seen.copy()
        self._standing, self._halted = [], [0] * len(halted)
        for s, zone in enumerate(self._zones):
            halted[s] += sum(standing[zone])
            names = list(chain.from_iterable(on_edges[zone]))
            known, at = list(map(before[s].get, names)), -1
            for _ in range(known.count(None)):
                at = known.index(None, at + 1)
                known[at] = self._arrive(names[at], s, ones)
            self._seen[s] = dict(zip(names, known, strict=True))  # type: ignore[arg-type]
            movements += known
        for name, s in self._pending.items():
            self._seen[s][name] = movement = (
                before[s][name] if name in before[s] else self._arrive(name, s, ones)
            )
            if movement != NOWHERE:
                ones += s, movement, BACKLOG
        if any(queues := list(map(self._halting, self._exits))):
            ones += chain.from_iterable(map(mul, self._exits.values(), queues))
        if self._crossings:
            self._add_pedestrians(ones)
        names = list(chain.from_iterable(on_edges))
        return [
            *halted,
            *map(len, on_edges),
            *movements,
            *map(self._position, names),
            *map(self._speed, names),
            *ones,
        ]

    def turn(self, name: str) -> int:
        """The turn that a vehicle takes at its next signal or, past the last, took there."""
        route, at = self._route(name), self._route_index(name)
        for index in (*range(at, len(route)), *range(at - 1, -1, -1)):
            if way := self._ways.get(route[index : index + 2]):
                return self.signals[way[0]].movements[way[1]].turn
        return STRAIGHT

    def _arrive(self, name: str, s: int, ones: list[int]) -> int:
        """Count a vehicle that is new to signal ``s``, and return the movement that it will use."""
        route, start = self._route(name), max(self._route_index(name), 0)
        for index in range(start, len(route) - 1):
            way = self._ways.get(route[index : index + 2])
            if way and way[0] == s:
                ones += s, way[1], ARRIVALS
                return way[1]
            if index > start and route[index] not in self.signals[s].zone:
                break
        return NOWHERE

    def _update_backlog(self, names: tuple[str, ...]) -> None:
        self._pending_names, present = names, set(names)
        for name in self._pending.keys() - present:
            self._backlog[self._pending.pop(name)] -= 1
        for name in present - self._pending.keys():
            # Every waiting vehicle counts somewhere, or holding traffic out of the network would pay.
            self._pending[name] = s = next(
                (self._owner[edge] for edge in self._route(name) if edge in self._owner), 0
            )
            self._backlog[s] += 1

    def _poll_waits(self) -> None:
        """Update ``max_wait_s``. No one can beat it before the longest present wait has grown to it."""
        longest = int(max(map(self._waiting_time, self.sumo.vehicle.getIDList()), default=0))
        self.max_wait_s = max(self.max_wait_s, longest)
        self._safe_s = self.max_wait_s - longest

    def _add_pedestrians(self, ones: list[int]) -> None:
        """People who stand at a crossing wait for its green as vehicles do; they are not part of the queue."""
        person = self.sumo.person
        for name in person.getIDList():
            if person.getWaitingTime(name) and (way := self._crossings.get(person.getNextEdge(name))):
                ones += *way, WAITING
