"""The lane rules."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.heuristics.base import Flags, Floats, Grid, Rule, cycle, lanes_open
from dynalane.agents.heuristics.signals import RandomChoice
from dynalane.agents.heuristics.webster import total_delay
from dynalane.envs.control.features import View
from dynalane.envs.spec import Spec
from dynalane.envs.wrappers import joint_actions

SLOT_S = 900
"""A timetable changes on the quarter hour."""


class Timetable(Rule):
    """Lane modes by the clock, planned from expected demand with Webster's delay.

    Attributes:
        table: ``[junction, slot, dynamic lane]`` the mode in each ``SLOT_S`` of the episode.
    """

    def reset(self, spec: Spec, seed: int) -> None:
        super().reset(spec, seed)
        slots = -(-int(spec.timing["duration_s"].max()) // SLOT_S)
        self.assignments = (
            joint_actions((2,) * spec.shape.dynamic_lanes)
            if spec.shape.dynamic_lanes
            else np.zeros((1, 0), np.int64)
        )
        self.table = np.zeros((len(spec), slots, spec.shape.dynamic_lanes), np.int64)
        delays: dict[Any, Floats] = {}
        for j in np.flatnonzero(spec.has_lane.any(-1)).tolist():
            edges_s = np.minimum(np.arange(slots + 1) * SLOT_S, spec.timing["duration_s"][j])
            per_hour = spec.expected(j).means(edges_s)
            if (key := (spec.signals[j], per_hour.tobytes())) not in delays:
                delays[key] = self._delays(j, per_hour) * np.diff(edges_s)[:, None]
            self.table[j] = self.assignments[self.plan(j, delays[key])] * spec.has_lane[j]
        self.initial_modes = self.table[:, 0]

    def plan(self, j: int, delays: Floats) -> NDArray[Any]:
        """The assignment for each slot, given ``[slot, assignment]`` vehicle-seconds of delay."""
        raise NotImplementedError

    def choose(self, seen: View[Any], allowed: Flags) -> NDArray[Any]:
        slot = ((seen.elapsed_s + self.value.get("lead_s", 0)) // SLOT_S).astype(np.int64)
        return np.asarray(self.table[self.rows, slot.clip(0, self.table.shape[1] - 1)])

    def _delays(self, j: int, per_hour: Floats) -> Floats:
        spec = self.spec
        timing = {name: int(values[j]) for name, values in spec.timing.items()}
        flows = np.pad(per_hour, [(0, 0), (0, spec.shape.movements - per_hour.shape[1])])[:, None]
        times = (
            timing["yellow_s"] + timing["all_red_s"],
            timing["min_green_s"],
            timing["max_red_s"] + timing["min_green_s"],
        )
        return total_delay(
            cycle(spec.signals[j], spec.shape), flows, lanes_open(spec, j, self.assignments), *times
        )


class Static(Timetable):
    """One assignment for the whole episode: the best by Webster's delay, or the ``rank``-th after it."""

    grid: ClassVar[Grid] = {"rank": tuple(range(16))}

    def plan(self, j: int, delays: Floats) -> NDArray[Any]:
        order = np.argsort(delays.sum(0).round(3), kind="stable")
        return np.full(len(delays), order[int(self.value["rank"][j]) % len(order)])


class Schedule(Timetable):
    """The timetable with the least delay, if a switch costs ``switch_cost`` vehicle-seconds.

    Switches are requested ``lead_s`` early, or late if that is negative.
    """

    grid: ClassVar[Grid] = {"switch_cost": (1000, 200, 5000, 25000), "lead_s": (0, -60, 60, 120)}

    def plan(self, j: int, delays: Floats) -> NDArray[Any]:
        switches = (self.assignments[:, None] != self.assignments).sum(-1) * self.value["switch_cost"][j]
        return cheapest_path(delays, switches)


def cheapest_path(costs: Floats, moves: Floats) -> NDArray[np.intp]:
    """The sequence of choices with the least sum of ``costs[slot, choice]`` and ``moves[from, to]``."""
    totals = costs[0]
    came_from = []
    for cost in costs[1:]:
        options = totals[:, None] + moves
        came_from.append(options.argmin(0))
        totals = options.min(0) + cost
    path = [totals.argmin()]
    for step in reversed(came_from):
        path.append(step[path[-1]])
    return np.array(path[::-1])


class Queue(Rule):
    """Every ``period_s``, the mode that leaves the worse of its two movements fewer waiting vehicles per lane.

    Waiting is averaged over the period, and the other mode must win by the factor ``hysteresis`` plus
    ``margin`` vehicles.
    """

    grid: ClassVar[Grid] = {
        "period_s": (180, 90, 300, 600),
        "hysteresis": (1.3, 1.05, 1.6, 2.2),
        "margin": (0.5, 0, 2),
    }

    def reset(self, spec: Spec, seed: int) -> None:
        super().reset(spec, seed)
        self._waiting = np.zeros(spec.fixed_lanes.shape)
        self._steps = np.zeros(len(spec))

    def choose(self, seen: View[Any], allowed: Flags) -> NDArray[Any]:
        self._waiting += seen.waiting + seen.backlog
        self._steps += 1
        modes = seen.target_mode
        due = self._steps * self.spec.timing["step_s"] >= self.value["period_s"]
        if not due.any():
            return np.asarray(modes)
        pairs = (self.rows[:, None, None], self.spec.lane_movements)
        waiting = (self._waiting / self._steps[:, None])[pairs]
        fixed = self.spec.fixed_lanes[pairs]
        extra = np.stack([1 - modes, modes], -1)
        now, other = ((waiting / np.maximum(fixed + lanes, 1)).max(-1) for lanes in (extra, 1 - extra))
        better = other * self.value["hysteresis"][:, None] + self.value["margin"][:, None] < now
        self._waiting[due] = 0
        self._steps[due] = 0
        return np.asarray(np.where(better & due[:, None], 1 - modes, modes))


LANE_RULES: dict[str, type[Rule]] = {
    "static": Static,
    "schedule": Schedule,
    "queue": Queue,
    "random": RandomChoice,
}
