"""One SUMO simulation, driven through libsumo or TraCI. It knows nothing of the rules."""

from dataclasses import dataclass
from typing import Any

from dynalane.envs.control.state import CLEARING, CLOSING, OPEN
from dynalane.envs.engines.sumo.detectors import Detectors, direct
from dynalane.envs.engines.sumo.overlay import Overlay
from dynalane.sumo_networks.topology import DynamicLane, Signal

Gate = tuple[int, int, int, int]
"""(signal, dynamic lane, mode, stage)."""
Order = tuple[list[tuple[int, str]], list[Gate]]
"""The signals whose states change, each with its new one, and the gates that change."""
Report = tuple[int, int, bool, list[tuple[float, float]]]
"""(signal, dynamic lane, whether it is occupied, distance to the gate and speed of each vehicle before it)."""


@dataclass(frozen=True)
class Setup:
    """What a simulation is told of its episode."""

    signals: tuple[Signal, ...]
    added_reaction_s: float
    gui: bool


class Simulation:
    """Applies signal and gate states to a loaded SUMO, steps it, and reads it."""

    def __init__(self, sumo: Any, setup: Setup) -> None:
        self.sumo, self.setup = sumo, setup
        self.detectors = Detectors(sumo, setup.signals)
        self._overlay = Overlay(sumo, setup.signals) if setup.gui else None
        self._dynamic = [lane for signal in setup.signals for lane in signal.dynamic_lanes]
        self._gated: set[tuple[int, int]] = set()
        self._switching: dict[tuple[int, int], DynamicLane] = {}
        self._permissions = {
            part.id: sumo.lane.getDisallowed(lane.lane.id)
            for lane in self._dynamic
            for part in (lane.gate, *lane.links[0].via, *lane.links[1].via)
        }
        self._time_s, self._step = sumo.simulation.getTime(), direct(sumo, "simulation", "step")
        self._stale: set[str] = set()
        self._slowed: dict[str, float] = {}

    def run(
        self, seconds: int, orders: dict[int, Order], last: bool
    ) -> tuple[list[Report], list[float] | None]:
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
            self.detectors.count_halted()
        reports = (
            [(*at, *self._report(lane)) for at, lane in self._switching.items()] if self._switching else []
        )
        return reports, self.detectors.readings() if last else None

    def _carry_out(self, states: list[tuple[int, str]], gates: list[Gate]) -> None:
        for s, state in states:
            self.sumo.trafficlight.setRedYellowGreenState(self.setup.signals[s].id, state)
        for s, d, mode, stage in gates:
            signal = self.setup.signals[s]
            self._switching[s, d] = lane = signal.dynamic_lanes[d]
            if stage == OPEN:
                del self._switching[s, d]
            if stage != CLOSING or (s, d) not in self._gated:
                self._gated.add((s, d))
                self._set_gate(signal, lane, mode, stage == CLEARING)

    def totals(self) -> tuple[int, int, float, int, int, int]:
        """The fields of ``engine.Totals``, from SUMO's own trip statistics."""
        sumo, vehicle = self.sumo, self.sumo.vehicle

        def statistic(key: str) -> float:
            return float(sumo.simulation.getParameter("", key))

        arrived = int(statistic("device.tripinfo.count"))
        means = ("device.tripinfo.timeLoss", "device.tripinfo.departDelay")
        delay_s = arrived * sum(map(statistic, means)) if arrived else 0.0
        running, pending = vehicle.getIDList(), sumo.simulation.getPendingVehicles()
        delay_s += sum(map(vehicle.getTimeLoss, running)) + sum(
            map(vehicle.getDepartDelay, running + pending)
        )
        demand = int(statistic("stats.vehicles.inserted")) + len(pending)
        accidents = (int(statistic(key)) for key in ("stats.teleports.total", "stats.safety.collisions"))
        teleports, collisions = accidents
        return demand, arrived, delay_s, self.detectors.max_wait_s, teleports, collisions

    def poses(self) -> list[tuple[Any, ...]]:
        """The fields of ``engine.Pose`` for every vehicle."""
        vehicle = self.sumo.vehicle
        return [
            (*vehicle.getPosition(v), vehicle.getAngle(v), vehicle.getLength(v), self.detectors.turn(v))
            for v in vehicle.getIDList()
        ]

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
        vehicle, on_lane = self.sumo.vehicle, self.sumo.lane.getLastStepVehicleIDs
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

    def _report(self, lane: DynamicLane) -> tuple[bool, list[tuple[float, float]]]:
        vehicle, lanes = self.sumo.vehicle, self.sumo.lane
        inside = (lane.gate, lane.lane, *lane.links[0].via, *lane.links[1].via)
        before = [
            (lane.feeder.length_m - vehicle.getLanePosition(name), vehicle.getSpeed(name))
            for name in lanes.getLastStepVehicleIDs(lane.feeder.id)
        ]
        return any(lanes.getLastStepVehicleNumber(part.id) for part in inside), before
