"""One SUMO simulation, through libsumo or TraCI: it shows the signals and gates that the rules order, and reports."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from dynalane.envs.control.state import CLEARING, CLOSING, OPEN
from dynalane.envs.engines.base import MovementTotals, Pose, Totals
from dynalane.envs.engines.sumo.calls import direct
from dynalane.envs.engines.sumo.detectors import Detectors, Readings
from dynalane.envs.engines.sumo.obstacles import standing_vehicles
from dynalane.envs.engines.sumo.overlay import Overlay
from dynalane.envs.engines.sumo.trips import Trips
from dynalane.envs.jams import Standing
from dynalane.sumo_networks.topology import DynamicLane, Signal


class Gate(NamedTuple):
    """The new state of a dynamic lane."""

    signal: int
    lane: int
    mode: int
    stage: int


Order = tuple[list[tuple[int, str]], list[Gate]]
"""The signals whose states change, each with its new one, and the gates that change."""


class LaneReport(NamedTuple):
    """The traffic at a dynamic lane that is switching."""

    signal: int
    lane: int
    occupied: bool
    before_gate: list[tuple[float, float]]  # each vehicle's distance to the gate, and speed


@dataclass(frozen=True)
class Setup:
    """What a simulation is told of its episode."""

    signals: tuple[Signal, ...]
    added_reaction_s: float
    max_depart_delay_s: float | None
    gui: bool


class Simulation:
    """Applies signal and gate states to a loaded SUMO, steps it, and reads it."""

    def __init__(self, sumo: Any, setup: Setup) -> None:
        self.sumo = sumo
        self.setup = setup
        self.detectors = Detectors(sumo, setup.signals)
        self._trips = Trips(sumo, setup.max_depart_delay_s)
        self._overlay = Overlay(sumo, setup.signals) if setup.gui else None
        self._dynamic = [lane for signal in setup.signals for lane in signal.dynamic_lanes]
        self._gated: set[tuple[int, int]] = set()
        self._switching: set[tuple[int, int]] = set()
        self._permissions = {
            part.id: sumo.lane.getDisallowed(lane.lane.id)
            for lane in self._dynamic
            for part in (lane.gate, *lane.links[0].via, *lane.links[1].via)
        }
        self._time_s = sumo.simulation.getTime()
        self._step = direct(sumo, "simulation", "step")
        self._pending = direct(sumo, "simulation", "getPendingVehicles")
        self._stale: set[str] = set()
        self._slowed: dict[str, float] = {}

    def run(
        self, seconds: int, orders: dict[int, Order], last: bool
    ) -> tuple[list[LaneReport], Readings | None]:
        """Run some seconds, carrying out the orders for each.

        Returns:
            A report on each lane that is switching and, if these were a step's ``last``, the detectors' readings.
        """
        for second in range(seconds):
            if second in orders:
                self._carry_out(*orders[second])
            self._time_s += 1
            self._step(self._time_s)
            if self._stale:
                self._refresh_departed()
            if self.setup.added_reaction_s:
                self._slow_dynamic_lanes()
            pending = self._pending()
            self.detectors.count_halted(pending)
            self._trips.note_second(self._time_s)
            if pending and self.setup.max_depart_delay_s is not None:
                for name in self._trips.too_late(pending):
                    self.detectors.note_discarded(name, self._time_s)
                    self._trips.discard(name, self._time_s)
        reports = [self._report(s, d) for s, d in self._switching] if self._switching else []
        if not last:
            return reports, None
        readings = self.detectors.read()
        if arrived := self._trips.add_arrivals(self._time_s):
            self.detectors.delays.forget(arrived)
        return reports, readings

    def totals(self) -> Totals:
        """The counts so far."""
        return self._trips.totals()

    def movement_totals(self) -> dict[tuple[int, int], MovementTotals]:
        """The counts so far by signal and movement."""
        return self.detectors.delays.totals(self.detectors.movement_of, self._time_s)

    def standing(self, at_least_s: int) -> list[Standing]:
        """The vehicles that have stood for ``at_least_s``, and what holds each."""
        return standing_vehicles(self.sumo, at_least_s)

    def poses(self) -> list[Pose]:
        """Every vehicle on the road."""
        vehicle = self.sumo.vehicle
        poses = []
        for name in vehicle.getIDList():
            x, y = vehicle.getPosition(name)
            poses.append(
                Pose(x, y, vehicle.getAngle(name), vehicle.getLength(name), self.detectors.finder.turn(name))
            )
        return poses

    def sightings(self) -> list[tuple[Any, ...]]:
        """See ``Detectors.sightings``."""
        return self.detectors.sightings()

    def _carry_out(self, states: list[tuple[int, str]], gates: list[Gate]) -> None:
        for s, state in states:
            self.sumo.trafficlight.setRedYellowGreenState(self.setup.signals[s].id, state)
        for s, d, mode, stage in gates:
            signal = self.setup.signals[s]
            if stage == OPEN:
                self._switching.discard((s, d))
            else:
                self._switching.add((s, d))
            if stage != CLOSING or (s, d) not in self._gated:
                self._gated.add((s, d))
                self._set_gate(signal, signal.dynamic_lanes[d], mode, stage == CLEARING)

    def _set_gate(self, signal: Signal, lane: DynamicLane, mode: int, closed: bool) -> None:
        """SUMO cannot change a connection, so the lane has both, and the unused one admits no one."""
        sumo = self.sumo
        shut = [*lane.links[1 - mode].via, *([lane.gate] if closed else [])]
        for part in (lane.gate, *lane.links[0].via, *lane.links[1].via):
            sumo.lane.setDisallowed(part.id, ["all"] if part in shut else self._permissions[part.id])
        for edge in signal.zone:
            for name in sumo.edge.getLastStepVehicleIDs(edge):
                sumo.vehicle.updateBestLanes(name)
        # A vehicle that waits to enter keeps the lanes that it chose before, and would block the wrong one.
        self._stale.update(sumo.simulation.getPendingVehicles())
        if self._overlay:
            self._overlay.show(lane, mode, closed)

    def _refresh_departed(self) -> None:
        for name in self._stale.intersection(self.sumo.simulation.getDepartedIDList()):
            self.sumo.vehicle.updateBestLanes(name)
            self._stale.remove(name)

    def _slow_dynamic_lanes(self) -> None:
        """Lengthen drivers' time gap for as long as they are on a dynamic lane."""
        vehicle = self.sumo.vehicle
        on_lane = self.sumo.lane.getLastStepVehicleIDs
        present = dict.fromkeys(name for lane in self._dynamic for name in on_lane(lane.lane.id))
        gone = self.sumo.simulation.getArrivedIDList()
        for name in [name for name in self._slowed if name not in present]:
            reaction_s = self._slowed.pop(name)
            if name not in gone:
                vehicle.setTau(name, reaction_s)
        for name in present:
            if name not in self._slowed:
                self._slowed[name] = vehicle.getTau(name)
                vehicle.setTau(name, self._slowed[name] + self.setup.added_reaction_s)

    def _report(self, s: int, d: int) -> LaneReport:
        vehicle = self.sumo.vehicle
        lanes = self.sumo.lane
        lane = self.setup.signals[s].dynamic_lanes[d]
        inside = (lane.gate, lane.lane, *lane.links[0].via, *lane.links[1].via)
        before = [
            (lane.feeder.length_m - vehicle.getLanePosition(name), vehicle.getSpeed(name))
            for name in lanes.getLastStepVehicleIDs(lane.feeder.id)
        ]
        return LaneReport(s, d, any(lanes.getLastStepVehicleNumber(part.id) for part in inside), before)
