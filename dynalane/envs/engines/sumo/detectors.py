"""Reading queues and approaching vehicles from SUMO, with as few calls as will do."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain, compress, pairwise, starmap
from operator import add
from typing import Any, NamedTuple

from dynalane.envs.control.state import ARRIVALS, BACKLOG, EXIT_QUEUE, HALTING_MS, WAITING
from dynalane.envs.engines.sumo.calls import direct
from dynalane.envs.engines.sumo.movement_delays import MovementDelays
from dynalane.envs.engines.sumo.movements import NOWHERE, MovementFinder
from dynalane.envs.spec import approach_owners
from dynalane.sumo_networks.topology import CROSSING, Signal

# Bits of SUMO's stop state. A parked vehicle is off the road.
_STOPPED = 1
_PARKED = 2
_REROUTING_STEPS = 6  # this often, everyone before a stop line is looked up again


class Approaches(NamedTuple):
    """The edges that are measured, in the order of their readings. Each field has an entry for each edge."""

    signal: Any
    start_m: Any  # from the edge's start to the stop line


class Readings(NamedTuple):
    """What was measured in one step. The fields are lists, or arrays of the same once a kernel takes them."""

    halted: Any  # [signal] vehicle-seconds of standing on its approaches, or of waiting to enter them
    on_edge: Any  # [edge] how many of the vehicles below, which are listed edge by edge, it has
    movement: Any  # [vehicle] at the edge's signal, or NOWHERE
    position_m: Any  # [vehicle] from the edge's start
    speed_ms: Any  # [vehicle]
    tallies: (
        Any  # signal, movement, column of ``State.measured`` and the number to add there, and so on in fours
    )


class Detectors:
    """Measures the approaches of every signal. An edge that leads to several counts for the nearest.

    Attributes:
        movement_of: For each signal, the vehicles on its approaches or waiting to enter them, as last read.
    """

    def __init__(self, sumo: Any, signals: Sequence[Signal]) -> None:
        self.sumo = sumo
        self.finder = MovementFinder(sumo, signals)
        self.delays = MovementDelays(sumo)
        self._owner = approach_owners(signals)
        zones = [[edge for edge in signal.zone if self._owner[edge] == s] for s, signal in enumerate(signals)]
        self._edges = list(chain(*zones))
        self._zones = list(starmap(slice, pairwise(accumulate(map(len, zones), initial=0))))
        self.approaches = Approaches(
            signal=[self._owner[edge] for edge in self._edges],
            start_m=[signals[self._owner[edge]].zone[edge] for edge in self._edges],
        )
        self._approach_of = dict(zip(self._edges, zip(*self.approaches, strict=True), strict=True))
        self._usual = [self.finder.usual_on(edge, self._owner[edge]) for edge in self._edges]
        self._stop_edges = {lane.edge for signal in signals for lane in signal.stop_lanes}
        self._steps = 0
        self._crossings: dict[str, tuple[int, int]] = {}
        self._exits: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for s, signal in enumerate(signals):
            for m, movement in enumerate(signal.movements):
                if movement.turn == CROSSING:
                    self._crossings[movement.route[1]] = (s, m)
                    continue
                for edge in movement.route[movement.stop + 1 :]:
                    self._exits[edge].append((s, m))

        self.movement_of: list[dict[str, int]] = [{} for _ in signals]
        self._pending_names: Sequence[str] = ()
        self._signal_of_pending: dict[str, int] = {}
        self._outside = [0] * len(signals)  # by signal, the vehicles that are due and have not entered
        self._halted = [0] * len(signals)  # by signal, this step's vehicle-seconds but for those below
        self._halting_by_second: list[list[int]] = []  # [second, edge]
        self._at_stops: dict[str, str] = {}  # the edge of each vehicle that stands at a stop of its own
        self._stopping: list[str] = []

        self._halting_on = direct(sumo, "edge", "getLastStepHaltingNumber")
        self._vehicles_on = direct(sumo, "edge", "getLastStepVehicleIDs")
        self._position = direct(sumo, "vehicle", "getLanePosition")
        self._speed = direct(sumo, "vehicle", "getSpeed")
        self._lane = direct(sumo, "vehicle", "getLaneID")
        self._stops_begun = direct(sumo, "simulation", "getStopStartingVehiclesIDList")

    def count_halted(self, pending: Sequence[str]) -> None:
        """Add up who stands on the approaches, or is ``pending`` to enter them. Call it every second."""
        self._halting_by_second.append(list(map(self._halting_on, self._edges)))
        if pending != self._pending_names:
            self._update_pending(pending)
        if any(self._outside):
            self._halted = list(map(add, self._halted, self._outside))
        if (begun := self._stops_begun()) or self._stopping:
            self._discount_stops(begun)

    def note_discarded(self, name: str, now_s: float) -> None:
        """No controller sees this vehicle any more. It stays in the queue, or shutting an entry would pay."""
        s = self._signal_of_pending.pop(name)
        self.movement_of[s].pop(name, None)
        self.delays.note_discarded(name, (s, self.finder.by_route(name, s)), now_s)

    def read(self) -> Readings:
        """The measurements since the last call."""
        tallies: list[int] = []
        on_edges = list(map(self._vehicles_on, self._edges))
        self._forget_outdated(on_edges)
        before = self.movement_of.copy()
        movements: list[int] = []
        for s, zone in enumerate(self._zones):
            movements += self._identify(list(chain.from_iterable(on_edges[zone])), s, tallies)
        self._tally_pending(before, tallies)
        for s, movement_of in enumerate(self.movement_of):
            self.delays.note_passed(s, before[s], movement_of)
        self._tally_exit_queues(tallies)
        if self._crossings:
            self._tally_pedestrians(tallies)
        names = list(chain.from_iterable(on_edges))
        if self._at_stops:
            movements = [
                NOWHERE if name in self._at_stops else m for name, m in zip(names, movements, strict=True)
            ]
        return Readings(
            halted=self._take_halted(),
            on_edge=list(map(len, on_edges)),
            movement=movements,
            position_m=list(map(self._position, names)),
            speed_ms=list(map(self._speed, names)),
            tallies=tallies,
        )

    def sightings(self) -> list[tuple[Any, ...]]:
        """For each vehicle on the road, the fields of a ``SIGHTING`` from ``lane`` on, with the lane's id."""
        found = []
        for name in self.sumo.vehicle.getIDList():
            if name not in self._at_stops:
                lane = self._lane(name)
                position_m = self._position(name)
                s, start_m = self._approach_of.get(lane.rpartition("_")[0], (0, 0.0))
                movement = self.movement_of[s].get(name, NOWHERE) if start_m else NOWHERE
                found.append((lane, s, movement, position_m, max(start_m - position_m, 0), self._speed(name)))
        return found

    def _take_halted(self) -> list[int]:
        by_edge = list(map(sum, zip(*self._halting_by_second, strict=True)))
        halted = [others + sum(by_edge[zone]) for others, zone in zip(self._halted, self._zones, strict=True)]
        self._halting_by_second = []
        self._halted = [0] * len(halted)
        return halted

    def _forget_outdated(self, on_edges: list[Sequence[str]]) -> None:
        """Make newcomers of those who have gone on to another stop line of the same signal, or changed their route."""
        self._steps += 1
        checks_routes = self._steps % _REROUTING_STEPS == 0
        places = zip(self._edges, self.approaches.signal, self._usual, on_edges, strict=True)
        for edge, s, usual, names in compress(places, on_edges):
            known = self.movement_of[s]
            if not usual.issuperset(map(known.get, names)) or (checks_routes and edge in self._stop_edges):
                for name in names:
                    if name in known and not self.finder.is_bound_for(name, s, known[name]):
                        self.delays.note_passed(s, {name: known.pop(name)}, {})

    def _identify(self, names: list[str], s: int, tallies: list[int]) -> list[int]:
        """The movement of each vehicle on the approaches of signal ``s``. Only newcomers are looked up."""
        movements: list[Any] = list(map(self.movement_of[s].get, names))
        at = -1
        for _ in range(movements.count(None)):
            at = movements.index(None, at + 1)
            movements[at] = self._arrive(names[at], s, tallies)
        if alternatives := self.finder.alternatives[s]:
            for at, movement in enumerate(movements):
                if movement in alternatives:  # it may have changed lanes
                    movements[at] = self.finder.by_lane(names[at], s, movement)
        self.movement_of[s] = dict(zip(names, movements, strict=True))
        return movements

    def _arrive(self, name: str, s: int, tallies: list[int]) -> int:
        """Count a vehicle that is new to signal ``s``, and return its movement."""
        movement = self.finder.by_route(name, s)
        if movement in self.finder.alternatives[s]:
            movement = self.finder.by_lane(name, s, movement)
        if movement != NOWHERE:
            tallies += (s, movement, ARRIVALS, 1)
        return movement

    def _tally_pending(self, before: list[dict[str, int]], tallies: list[int]) -> None:
        for name, s in self._signal_of_pending.items():
            movement = before[s][name] if name in before[s] else self._arrive(name, s, tallies)
            self.movement_of[s][name] = movement
            if movement != NOWHERE:
                tallies += (s, movement, BACKLOG, 1)

    def _tally_exit_queues(self, tallies: list[int]) -> None:
        queues = list(map(self._halting_on, self._exits))
        if not any(queues):
            return
        at_stops = Counter(self._at_stops.values())
        for (edge, movements), queue in zip(self._exits.items(), queues, strict=True):
            for s, m in movements if queue else ():
                tallies += (s, m, EXIT_QUEUE, queue - at_stops.get(edge, 0))

    def _tally_pedestrians(self, tallies: list[int]) -> None:
        """People who stand at a crossing wait for its green as vehicles do; they are not part of the queue."""
        person = self.sumo.person
        for name in person.getIDList():
            if person.getWaitingTime(name) and (crossing := self._crossings.get(person.getNextEdge(name))):
                tallies += (*crossing, WAITING, 1)

    def _update_pending(self, names: Sequence[str]) -> None:
        self._pending_names = names
        present = set(names)
        for name in self._signal_of_pending.keys() - present:
            self._outside[self._signal_of_pending.pop(name)] -= 1
        for name in present - self._signal_of_pending.keys():
            # Every waiting vehicle counts somewhere, or holding traffic out of the network would pay.
            route = self.sumo.vehicle.getRoute(name)
            s = next((self._owner[edge] for edge in route if edge in self._owner), 0)
            self._signal_of_pending[name] = s
            self._outside[s] += 1

    def _discount_stops(self, begun: Sequence[str]) -> None:
        """SUMO counts a bus at its stop among the halting vehicles, but it is no queue."""
        vehicle = self.sumo.vehicle
        self._stopping = [
            name
            for name in dict.fromkeys([*self._stopping, *begun])
            if vehicle.getStopState(name) & (_STOPPED | _PARKED) == _STOPPED
        ]
        self._at_stops = {
            name: vehicle.getRoadID(name) for name in self._stopping if self._speed(name) < HALTING_MS
        }
        for edge in self._at_stops.values():
            if edge in self._owner:
                self._halted[self._owner[edge]] -= 1
