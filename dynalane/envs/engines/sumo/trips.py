"""Adding up the trips of every vehicle that is due: finished, under way, waiting to enter, or discarded.

SUMO's own statistics leave out bicycles, stops and discarded vehicles, so each vehicle is asked for itself.
"""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

from dynalane.envs.control.timing import MAX_STEP_S
from dynalane.envs.engines.base import Totals
from dynalane.envs.engines.sumo.calls import direct

_BATCH_S = 30  # finished trips are added up together, which costs less than doing so at every step
KEPT_AFTER_ARRIVAL_S = _BATCH_S + MAX_STEP_S + 2
"""SUMO must answer for a vehicle this long after it has arrived: to the end of the step that fills a batch."""
_ROUNDING_S = 1e-6


class _Sums(NamedTuple):
    """Sums over some vehicles that have departed."""

    vehicles: int = 0
    delay_s: float = 0.0
    due_at_s: float = 0.0
    wait_s: float = 0.0
    stops: int = 0


class Trips:
    """The totals of one simulation.

    Args:
        max_depart_delay_s: A vehicle that has waited longer to enter is discarded. That is done here, by SUMO's
            rule but once a second, because SUMO would do it without a trace.
    """

    def __init__(self, sumo: Any, max_depart_delay_s: float | None) -> None:
        self.sumo = sumo
        self.max_depart_delay_s = max_depart_delay_s
        self._step_length_s = sumo.simulation.getDeltaT()
        self._just_arrived: list[str] = []
        self._next_batch_s = 0.0
        self._arrived = _Sums()
        self._arrived_at_s = 0.0
        self._discarded = 0
        self._discarded_due_at_s = 0.0
        self._max_wait_s = 0
        self._record_holder = ""  # the vehicle that set it in the last second, if any did
        self._next_poll_s = 0
        self._arrivals = direct(sumo, "simulation", "getArrivedIDList")
        self._time_loss = direct(sumo, "vehicle", "getTimeLoss")
        self._depart_delay = direct(sumo, "vehicle", "getDepartDelay")
        self._departure = direct(sumo, "vehicle", "getDeparture")
        self._waiting_time = direct(sumo, "vehicle", "getWaitingTime")
        self._parameter = direct(sumo, "vehicle", "getParameter")

    def note_second(self, now_s: float) -> None:
        """Note who arrived in the second before ``now_s``, and the longest wait."""
        if names := self._arrivals():
            self._just_arrived += names
            # An arrival bears the time at which its step began. With several steps a second, this is their mean.
            self._arrived_at_s += len(names) * (now_s - (1 + self._step_length_s) / 2)
        self._next_poll_s -= 1
        if self._next_poll_s < 0:
            self._poll_waits()

    def add_arrivals(self, now_s: float) -> list[str]:
        """If a batch is due, add up the trips that have ended while SUMO still knows them. Returns their vehicles."""
        if now_s < self._next_batch_s:
            return []
        names = self._just_arrived
        self._arrived = self._plus(self._arrived, names)
        self._just_arrived = []
        self._next_batch_s = now_s + _BATCH_S
        return names

    def too_late(self, pending: Sequence[str]) -> list[str]:
        """Those of ``pending`` whose next try to enter would come after the greatest delay allowed."""
        assert self.max_depart_delay_s is not None
        limit_s = self.max_depart_delay_s + _ROUNDING_S
        return [name for name in pending if self._depart_delay(name) > limit_s]

    def discard(self, name: str, now_s: float) -> None:
        """Take away a vehicle that waits to enter."""
        self._discarded += 1
        self._discarded_due_at_s += now_s - self._depart_delay(name)
        self.sumo.vehicle.remove(name)

    def totals(self) -> Totals:
        """The counts so far. A discarded vehicle counts as one that is still waiting to enter."""
        simulation = self.sumo.simulation
        now_s = simulation.getTime()
        under_way = self._under_way()
        departed = self._plus(self._arrived, self._just_arrived + under_way)
        pending = simulation.getPendingVehicles()
        outside_s = sum(map(self._depart_delay, pending)) + self._discarded * now_s - self._discarded_due_at_s
        return Totals(
            demand=departed.vehicles + len(pending) + self._discarded,
            arrived=departed.vehicles - len(under_way),
            delay_s=departed.delay_s + outside_s,
            max_wait_s=self._max_wait_s,
            travel_s=self._arrived_at_s + len(under_way) * now_s - departed.due_at_s + outside_s,
            wait_s=departed.wait_s,
            stops=departed.stops,
            teleports=int(simulation.getParameter("", "stats.teleports.total")),
            collisions=int(simulation.getParameter("", "stats.safety.collisions")),
        )

    def _under_way(self) -> list[str]:
        """SUMO lists as teleporting all that have departed and are on no road, even those that have arrived."""
        off_road = self.sumo.vehicle.getTeleportingIDList()
        unfinished = (
            name for name in off_road if self._parameter(name, "device.tripinfo.arrivalTime")[0] == "-"
        )
        return sorted({*self.sumo.vehicle.getIDList(), *unfinished})

    def _plus(self, sums: _Sums, names: Sequence[str]) -> _Sums:
        depart_delay_s = sum(map(self._depart_delay, names))
        waits_s = map(self._parameter, names, repeat("device.tripinfo.waitingTime"))
        stops = map(self._parameter, names, repeat("device.tripinfo.waitingCount"))
        return _Sums(
            sums.vehicles + len(names),
            sums.delay_s + sum(map(self._time_loss, names)) + depart_delay_s,
            sums.due_at_s + sum(map(self._departure, names)) - depart_delay_s,
            sums.wait_s + sum(map(float, waits_s)),
            sums.stops + sum(map(int, stops)),
        )

    def _poll_waits(self) -> None:
        """Update the longest wait. No one can beat it before the longest present wait has grown to it."""
        if (
            self._record_holder
            and (wait_s := int(self._waiting_time(self._record_holder))) > self._max_wait_s
        ):
            self._max_wait_s = wait_s  # while that vehicle still stands, no other need be asked
            return
        names = self.sumo.vehicle.getIDList()
        waits_s = list(map(self._waiting_time, names))
        longest_s = max(waits_s, default=0)
        self._record_holder = names[waits_s.index(longest_s)] if longest_s > self._max_wait_s else ""
        self._max_wait_s = max(self._max_wait_s, int(longest_s))
        self._next_poll_s = self._max_wait_s - int(longest_s)
