"""The quickest round of a signal's phases that serves everyone. It decides whether a maximum red can hold."""

import functools
import math
from collections.abc import Mapping

from dynalane.sumo_networks.topology import CROSSING, PERMITTED, Signal


class Cycle:
    """A signal's quickest round under timings given as ``Timing.resolved`` returns them.

    Attributes:
        change_s: The most time from the end of one green to the start of the next.
        turns_s: For each phase, its shortest turn: a change and its minimum green, up to the next decision.
        greens: For each phase, the movements that it serves.
        phases: The phases of the round, in no particular order.
    """

    def __init__(self, signal: Signal, timing: Mapping[str, int]) -> None:
        self.change_s = (
            timing["yellow_s"] + timing["all_red_s"] + timing["walk_clear_s"] * has_crossing(signal)
        )
        step_s = timing["step_s"]
        self.turns_s = [
            math.ceil((self.change_s + max(timing["min_green_s"], phase.min_green_s)) / step_s) * step_s
            for phase in signal.phases
        ]
        self.greens = [
            frozenset(m for m, aspect in enumerate(signal.aspects(phase)) if aspect >= PERMITTED)
            for phase in signal.phases
        ]
        self.phases = self._quickest_round(signal)

    @property
    def red_s(self) -> int:
        """The longest red if the round runs as fast as it can."""
        return self._red_s([self.turns_s[p] for p in self.phases])

    @property
    def slowest_red_s(self) -> int:
        """The longest red if every phase of the signal takes one turn in each round."""
        return self._red_s(self.turns_s)

    def _red_s(self, turns_s: list[int]) -> int:
        return sum(turns_s) - min(turns_s) + self.change_s if len(turns_s) > 1 else 0

    def _quickest_round(self, signal: Signal) -> tuple[int, ...]:
        always_allowed = [
            all(signal.allows(phase, lane, mode) for lane in signal.dynamic_lanes for mode in (0, 1))
            for phase in signal.phases
        ]

        def cost(phases: tuple[int, ...]) -> tuple[int, int]:
            """A phase that some lane mode bars cannot be counted on, so it is a last resort."""
            return sum(not always_allowed[p] for p in phases), sum(self.turns_s[p] for p in phases)

        @functools.cache
        def quickest(unserved: frozenset[int]) -> tuple[int, ...]:
            if not unserved:
                return ()
            first = min(unserved)  # some phase must serve it, so only those are tried
            rounds = (
                (p, *quickest(unserved - green)) for p, green in enumerate(self.greens) if first in green
            )
            return min(rounds, key=cost)

        return quickest(frozenset().union(*self.greens))


def has_crossing(signal: Signal) -> bool:
    """Whether the signal controls a pedestrian crossing."""
    return any(movement.turn == CROSSING for movement in signal.movements)
