"""The signal rules. With ``all_phases`` at 0 a rule keeps to the basic cycle: four of the paper's eight."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.heuristics.base import Flags, Floats, Grid, Rule, best, cycles
from dynalane.agents.heuristics.webster import critical_ratios, flow_ratios, green_times
from dynalane.envs.control.features import View
from dynalane.envs.spec import Spec


class SignalRule(Rule):
    """A rule that chooses phases."""

    def reset(self, spec: Spec, seed: int) -> None:
        super().reset(spec, seed)
        self.cycle = cycles(spec)
        self.usable = spec.has_phase & (self.cycle.basic | (self.value["all_phases"] > 0)[:, None])
        self._serves = (spec.serves & spec.signalled[:, None]).astype(np.float32)

    def by_phase(self, values: NDArray[Any]) -> Floats:
        """Sum ``[junction, movement]`` over the signalled movements that each phase serves."""
        return np.asarray(np.einsum("jpm,jm->jp", self._serves, values.astype(np.float32)))

    def near(self, seen: View[Any]) -> Floats:
        """``[junction, movement]`` vehicles moving within ``range_m`` of the stop line."""
        return np.asarray(np.einsum("jmb,jb->jm", seen.moving, self.within("range_m")[..., 0]))

    def following(self, current: NDArray[Any], allowed: Flags, wanted: Flags) -> NDArray[np.intp]:
        """The next phase in the cycle after ``current`` that is allowed and, if possible, wanted."""
        ahead = (
            self.cycle.place - self.cycle.place[self.rows, current][:, None] - 1
        ) % self.spec.shape.phases
        return best(-ahead, allowed, wanted)


class Webster(SignalRule):
    """Fixed time: Webster's cycle and splits for each plan period's expected demand and the lanes open."""

    grid: ClassVar[Grid] = {"stretch": (1, 0.6, 0.8, 1.25), "plan_s": (900, 3600), "all_phases": (0, 1)}

    def reset(self, spec: Spec, seed: int) -> None:
        super().reset(spec, seed)
        self._plan_s = np.maximum(self.value["plan_s"], 60)
        periods = int(np.ceil(spec.timing["duration_s"] / self._plan_s).max()) + 1
        self._flows = np.zeros((len(spec), periods, spec.shape.movements))
        for j, plan_s in enumerate(self._plan_s):
            per_hour = spec.expected(j).means(np.arange(periods + 1) * plan_s)
            self._flows[j, :, : per_hour.shape[1]] = per_hour
        self._planned_for: Any = None

    def greens_s(self, period: Any, lanes: Floats, modes: NDArray[Any]) -> Floats:
        """``[junction, phase]`` green times, zero for a phase that is left out."""
        timing, barred = self.spec.timing, self.spec.barred
        change_s = timing["yellow_s"] + timing["all_red_s"]
        ratios = flow_ratios(self.cycle, self._flows[self.rows, period], lanes)
        overlaps = self.usable & ~np.where(modes[:, None] > 0, barred[..., 1], barred[..., 0]).any(-1)
        longest_s = timing["max_red_s"] + timing["min_green_s"]
        critical = critical_ratios(self.cycle, ratios, overlaps, timing["min_green_s"] / longest_s)
        return green_times(
            self.cycle, critical, change_s, timing["min_green_s"], longest_s, self.value["stretch"]
        )

    def choose(self, seen: View[Any], allowed: Flags) -> NDArray[Any]:
        period = (seen.elapsed_s // self._plan_s).astype(np.int64)
        if (key := period.tobytes() + seen.mode.tobytes()) != self._planned_for:
            self._planned_for, self._greens_s = key, self.greens_s(period, seen.lanes, seen.mode)
        current = seen.phase.argmax(-1)
        done = seen.green_s + self.spec.timing["step_s"] / 2 >= self._greens_s[self.rows, current]
        keep = ~done & allowed[self.rows, current]
        return np.where(keep, current, self.following(current, allowed, self._greens_s > 0))


class Actuated(SignalRule):
    """Cyclic: a green lasts until a gap of ``range_m`` or ``max_green_s``, and empty phases are skipped."""

    grid: ClassVar[Grid] = {
        "range_m": (50, 25, 75, 100),
        "max_green_s": (40, 15, 25, 60),
        "all_phases": (0, 1),
        "platoon": (1, 2, 3),
    }

    def choose(self, seen: View[Any], allowed: Flags) -> NDArray[Any]:
        current, basic = seen.phase.argmax(-1), self.cycle.basic
        present = self.near(seen) + seen.waiting
        calls, active = present + seen.backlog > 0, present >= self.value["platoon"][:, None]
        relies = self.cycle.relies
        flowing, idle = (relies & active[:, None]).any(-1), (relies & ~active[:, None]).any(-1)
        # An overlap runs only while all its movements flow. It takes over from a basic phase that is half idle.
        called = self.usable & np.where(basic, (relies & (calls & (seen.green == 0))[:, None]).any(-1), ~idle)
        called[self.rows, current] = False
        following = self.following(current, allowed, called)
        carries_on = ~(relies[self.rows, current] & active & ~relies[self.rows, following]).any(-1)
        gapped = ~flowing[self.rows, current] | (idle[self.rows, current] & carries_on)
        done = (gapped | (seen.green_s >= self.value["max_green_s"])) & called[self.rows, following]
        return np.where(done | ~allowed[self.rows, current], following, current)


class MaxPressure(SignalRule):
    """The phase with the largest queue less downstream queue (Varaiya, 2013), kept for ``min_green_s`` at least."""

    grid: ClassVar[Grid] = {"min_green_s": (15, 5, 10, 20, 25, 30), "all_phases": (0, 1), "per_lane": (0, 1)}

    def weights(self, seen: View[Any]) -> Floats:
        """What one vehicle of each movement counts for."""
        return np.where(self.value["per_lane"][:, None] > 0, 1 / np.maximum(seen.lanes, 1), np.float32(1))

    def keeps(self, seen: View[Any], current: NDArray[Any], highest: Floats) -> Flags:
        """Whether to keep the current phase whatever its pressure."""
        return np.asarray(seen.green_s < self.value["min_green_s"])

    def choose(self, seen: View[Any], allowed: Flags) -> NDArray[Any]:
        current = seen.phase.argmax(-1)
        # Both sides count by the lane: each of a movement's lanes is set against one lane of its exit.
        downstream = seen.exit_queue * seen.lanes / np.maximum(self.spec.exit_lanes, 1)
        pressure = self.by_phase((seen.waiting + seen.backlog - downstream) * self.weights(seen))
        chosen = best(pressure + 1e-3 * seen.phase, allowed, self.usable)
        keep = self.keeps(seen, current, pressure[self.rows, chosen]) & allowed[self.rows, current]
        return np.where(keep, current, chosen)


class AdvancedMaxPressure(MaxPressure):
    """Max-pressure that keeps a phase while ``weight`` times its vehicles moving within ``range_m`` match the
    best pressure (Zhang et al., ICML 2022)."""

    grid: ClassVar[Grid] = {
        "weight": (4, 0.5, 1, 1.5, 2, 3, 6, 10),
        "range_m": (75, 25, 50, 100, 150),
        "all_phases": (0, 1),
        "per_lane": (1, 0),
    }

    def keeps(self, seen: View[Any], current: NDArray[Any], highest: Floats) -> Flags:
        running = self.by_phase(self.near(seen) * self.weights(seen))[self.rows, current]
        return np.asarray(self.value["weight"] * running >= highest)


class RandomChoice(Rule):
    """Any choice, allowed or not: a stress test of the environment's own rules."""

    def reset(self, spec: Spec, seed: int) -> None:
        super().reset(spec, seed)
        self._random = np.random.default_rng(seed)

    def choose(self, seen: View[Any], allowed: Flags) -> NDArray[Any]:
        return self._random.integers(allowed.shape[-1], size=allowed.shape[:-1])


class Native(Rule):
    """The network's own programme, untouched: the engine is told to ignore what this rule chooses."""

    def choose(self, seen: View[Any], allowed: Flags) -> NDArray[Any]:
        return np.zeros(len(allowed), np.int64)


SIGNAL_RULES: dict[str, type[Rule]] = {
    "webster": Webster,
    "actuated": Actuated,
    "max-pressure": MaxPressure,
    "advanced-mp": AdvancedMaxPressure,
    "native": Native,
    "random": RandomChoice,
}
