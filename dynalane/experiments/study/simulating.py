"""Putting a design on the junction, and running many on the fast engine."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.heuristics.base import Flags, Rule
from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.heuristics.lanes import SLOT_S
from dynalane.agents.rollout import play
from dynalane.envs.control.features import View
from dynalane.envs.scenarios.junction import JunctionScenario
from dynalane.envs.scenarios.overrides import Options
from dynalane.envs.spec import Spec
from dynalane.envs.world import World
from dynalane.experiments.study.designs import DAY_SLOTS, Choices, Design, dynamic_markings
from dynalane.flows.demand import Demand
from dynalane.flows.synthetic import Pattern, known

DRAIN_S = 900
"""Each run goes on for this long after its last vehicle is due, so that their delays are whole."""


@dataclass(frozen=True, eq=False)
class Conditions:
    """What all designs run under.

    Attributes:
        options: The drivers, timing and saturation loss.
        signals: The signal rule.
    """

    choices: Choices
    options: Options
    signals: str = "actuated"

    def scenario(self, design: Design, demand: Demand, **changes: Any) -> JunctionScenario:
        """``demand`` on the junction as ``design`` has it, with ``changes`` to its options."""
        own: dict[str, Any] = {"lanes": self.choices.built(design), "duration_s": demand.duration_s + DRAIN_S}
        options = Options(**own | changes).over(self.options)
        return JunctionScenario("study", Pattern(known(demand)), options)

    def controller(self, designs: Sequence[Design], demands: Sequence[Demand]) -> RuleController:
        """The signal rule and the timetables, for a batch of designs that each have a demand."""
        rules = RuleController.parse(self.signals)
        assert rules
        return RuleController(rules.signals, _Timetables(designs, demands))


class Trial(NamedTuple):
    """One design under the periods of one day and one seed."""

    design: Design
    periods: Sequence[Demand]
    seed: int


def total_delays_s(conditions: Conditions, trials: Sequence[Trial]) -> list[float]:
    """Each trial's delay, summed over its vehicles. That of a trial that jammed is not a number."""
    members = [(n, trial, period) for n, trial in enumerate(trials) for period in trial.periods]
    totals = [0.0] * len(trials)
    if not members:
        return totals
    pairs = [(trial.design, period) for _, trial, period in members]
    scenarios = {pair: conditions.scenario(*pair) for pair in dict.fromkeys(pairs)}
    controller = conditions.controller([design for design, _ in pairs], [period for _, period in pairs])
    with World([scenarios[pair] for pair in pairs], "fast", threads=1) as world:
        runs = play(world, controller, [trial.seed for _, trial, _ in members])
    for (n, _, _), run in zip(members, runs, strict=True):
        totals[n] += np.nan if run["jammed"] else run["delay_s"] * run["demand"]
    return totals


class Pool(NamedTuple):
    """Worker processes, and how many there are."""

    executor: Executor
    size: int

    def delays_s(
        self, conditions: Conditions, designs: Sequence[Design], days: Sequence[tuple[Sequence[Demand], int]]
    ) -> dict[Design, NDArray[np.float64]]:
        """Each design's total delay on each of ``days``, which are periods with their seed."""
        shares = [designs[first :: self.size] for first in range(min(self.size, len(designs)))]
        jobs = [
            self.executor.submit(
                total_delays_s, conditions, [Trial(one, *day) for one in share for day in days]
            )
            for share in shares
        ]
        delays_s: dict[Design, NDArray[np.float64]] = {}
        for share, job in zip(shares, jobs, strict=True):
            delays_s.update(zip(share, np.reshape(job.result(), (len(share), len(days))), strict=True))
        return {design: delays_s[design] for design in designs}


class _Timetables(Rule):
    """Lane modes by the time of day, from a design for each junction of a batch."""

    def __init__(self, designs: Sequence[Design], demands: Sequence[Demand]) -> None:
        super().__init__()
        self._designs = designs
        self._clocks_s = np.array([demand.clock_s for demand in demands])
        self._last_s = self._clocks_s + [demand.duration_s - 1 for demand in demands]

    def reset(self, spec: Spec, seed: int) -> None:
        super().reset(spec, seed)
        self._modes = np.zeros((len(spec), DAY_SLOTS, spec.shape.dynamic_lanes), np.int64)
        for row, design in enumerate(self._designs):
            for lane, marking in enumerate(dynamic_markings(design)):
                self._modes[row, :, lane] = marking.modes
        self.initial_modes = self._at(self._clocks_s)

    def choose(self, seen: View[Any], allowed: Flags) -> NDArray[Any]:
        # A switch after the last vehicle is due belongs to the hours that follow.
        return self._at(np.minimum(self._clocks_s + seen.elapsed_s.astype(np.int64), self._last_s))

    def _at(self, clocks_s: NDArray[np.int64]) -> NDArray[np.int64]:
        return self._modes[self.rows, np.minimum(clocks_s // SLOT_S, DAY_SLOTS - 1)]
