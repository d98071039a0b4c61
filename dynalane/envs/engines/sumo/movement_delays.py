"""Sharing out SUMO vehicles' delay among the movements that they use."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import Any

from dynalane.envs.engines.base import MovementTotals
from dynalane.envs.engines.sumo.calls import direct
from dynalane.envs.engines.sumo.movements import NOWHERE

Place = tuple[int, int]
"""A signal and one of its movements."""


class MovementDelays:
    """When a vehicle has left a signal's approach, its movement takes all its delay since the signal before."""

    def __init__(self, sumo: Any) -> None:
        self._vehicles: dict[Place, int] = defaultdict(int)
        self._delay_s: dict[Place, float] = defaultdict(float)
        self._shared_out: dict[
            str, tuple[Place, float]
        ] = {}  # each vehicle's last movement, and its delay by then
        self._discarded: dict[Place, int] = defaultdict(int)
        self._time_loss = direct(sumo, "vehicle", "getTimeLoss")
        self._depart_delay = direct(sumo, "vehicle", "getDepartDelay")

    def note_passed(self, s: int, before: Mapping[str, int], now: Mapping[str, int]) -> None:
        """Take the delay of those who were at signal ``s``, each with its movement, and are no longer."""
        for name in filterfalse(now.__contains__, before):
            if before[name] != NOWHERE:
                place = (s, before[name])
                is_new, delay_s, total_s = self._since_last(name, place)
                self._vehicles[place] += is_new
                self._delay_s[place] += delay_s
                self._shared_out[name] = (place, total_s)

    def note_discarded(self, name: str, place: Place, now_s: float) -> None:
        """Take a vehicle that SUMO is about to forget. Its delay goes on growing, as if it still waited."""
        self._vehicles[place] += 1
        self._delay_s[place] += self._depart_delay(name) - now_s
        self._discarded[place] += 1

    def forget(self, arrived: Iterable[str]) -> None:
        """Free what is kept of vehicles that have arrived."""
        for name in arrived:
            self._shared_out.pop(name, None)

    def totals(self, present: Sequence[Mapping[str, int]], now_s: float) -> dict[Place, MovementTotals]:
        """The totals so far, with the vehicles that are ``present`` at each signal."""
        vehicles = defaultdict(int, self._vehicles)
        delays_s = defaultdict(float, self._delay_s)
        for place, count in self._discarded.items():
            delays_s[place] += count * now_s
        for s, movement_of in enumerate(present):
            for name, movement in movement_of.items():
                is_new, delay_s, _ = self._since_last(name, (s, movement))
                vehicles[s, movement] += is_new
                delays_s[s, movement] += delay_s
        return {
            place: MovementTotals(vehicles[place], delays_s[place])
            for place in vehicles
            if place[1] != NOWHERE
        }

    def _since_last(self, name: str, place: Place) -> tuple[bool, float, float]:
        """Whether the vehicle is new to ``place``, its delay not yet shared out, and its whole delay.

        It is not new if it waited to enter, then drove some way to the same approach.
        """
        last_place, shared_s = self._shared_out.get(name, (None, 0.0))
        total_s = self._time_loss(name) + self._depart_delay(name)
        return last_place != place, total_s - shared_s, total_s
