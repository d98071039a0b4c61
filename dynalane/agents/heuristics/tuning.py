"""Tuning a rule controller to a scenario, on seeds that no reported result uses."""

import itertools
from collections.abc import Sequence

import numpy as np

from dynalane.agents.heuristics.base import Grid, Rule
from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.rollout import play, practice_engine
from dynalane.envs.engines.choice import REFERENCE_ENGINE
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.world import World

FIRST_TUNING_SEED = 1_000_000
_FINALISTS = 6
_FINAL_SEEDS = 6
_SLOW_FINAL_SEEDS = 2
_LEADERS = 4
_MOST_ROWS = 1024  # signals in one batch
_LONG_S = 4 * 3600  # a longer episode holds several seeds' worth of traffic

Values = dict[str, float]
Candidate = tuple[Values, Values]


def tune(controller: RuleController, scenario: Scenario, measure: str = "queue") -> RuleController:
    """The same rules with the parameters, of those not stated, that give the least of ``measure``.

    Each rule's grid is searched with the other held: signals, then lanes, then signals again if the
    lanes changed. The best few then meet on more seeds. It all runs on the fast engine. Where that cannot run
    the scenario, SUMO tries one parameter at a time.
    """
    search = _Search(controller, scenario, measure)
    signals, lanes = (_open(rule) for rule in (controller.signals, controller.lanes))
    if not any(signal.dynamic_lanes for network in scenario.networks() for signal in network.signals):
        lanes = {}
    if search.one_by_one:
        for part, grid in enumerate((signals, lanes)):
            for name in reversed(grid):
                search.vary(part, {name: grid[name]})
    else:
        search.cover(0, signals)
        if search.cover(1, lanes):
            search.cover(0, signals)
    return search.controller([search.best], 1) if len(search.scores) < 2 else search.finish()


def _open(rule: Rule) -> Grid:
    return {name: values for name, values in rule.grid.items() if name not in rule.stated}


class _Search:
    def __init__(self, controller: RuleController, scenario: Scenario, measure: str) -> None:
        self.scenario = scenario
        self.measure_name = measure
        self.engine = practice_engine(scenario, "Tuning")
        self.one_by_one = self.engine == REFERENCE_ENGINE
        self.kinds = (type(controller.signals), type(controller.lanes))
        signals, lanes = (
            {k: float(np.asarray(v)) for k, v in rule.parameters.items()}
            for rule in (controller.signals, controller.lanes)
        )
        self.best: Candidate = (signals, lanes)
        self.scores: dict[str, tuple[float, Candidate]] = {}

    def cover(self, part: int, grid: Grid) -> bool:
        """Search one rule's grid: its first two parameters, then the others for the best few of those.

        Returns:
            Whether the best candidate changed.
        """
        before = self.best
        names = list(grid)
        self.vary(part, {name: grid[name] for name in names[:2]})
        self.vary(part, {name: grid[name] for name in names[2:]}, _LEADERS)
        return self.best != before

    def ranked(self) -> list[Candidate]:
        """The candidates tried, best first."""
        return [candidate for _, candidate in sorted(self.scores.values(), key=lambda entry: entry[0])]

    def vary(self, part: int, grid: Grid, leaders: int = 1) -> None:
        """Try every combination of ``grid`` in one rule of each of the best candidates."""
        if not grid:
            return
        candidates = []
        for base, values in itertools.product(
            self.ranked()[:leaders] or [self.best], itertools.product(*grid.values())
        ):
            changed = base[part] | dict(zip(grid, map(float, values), strict=True))
            candidates.append((base[0], changed) if part else (changed, base[1]))
        new = [candidate for candidate in candidates if repr(candidate) not in self.scores]
        for candidate, score in zip(new, self.measure(new, [FIRST_TUNING_SEED]), strict=True):
            self.scores[repr(candidate)] = score, candidate
        self.best = self.ranked()[0]

    def finish(self) -> RuleController:
        """Choose among the best few, on fresh seeds."""
        slow = self.one_by_one or self.scenario.episode(FIRST_TUNING_SEED).duration_s > _LONG_S
        finalists = self.ranked()[: _FINALISTS // 2 if slow else _FINALISTS]
        seeds = FIRST_TUNING_SEED + 1 + np.arange(_SLOW_FINAL_SEEDS if slow else _FINAL_SEEDS)
        return self.controller([finalists[int(np.argmin(self.measure(finalists, seeds.tolist())))]], 1)

    def controller(self, candidates: Sequence[Candidate], rows: int) -> RuleController:
        """A controller that gives each candidate ``rows`` junctions of a batch."""

        def column(part: int, name: str) -> float | np.ndarray:
            values = [candidate[part][name] for candidate in candidates]
            return values[0] if len(values) == 1 else np.repeat(values, rows)

        signals, lanes = (
            kind(**{name: column(part, name) for name in self.best[part]})
            for part, kind in enumerate(self.kinds)
        )
        return RuleController(signals, lanes)

    def measure(self, candidates: Sequence[Candidate], seeds: list[int]) -> list[float]:
        """Each candidate's mean score over ``seeds``."""
        signals = len(self.scenario.networks()[0].signals)
        members = 1 if self.one_by_one else max(_MOST_ROWS // signals, 1)
        episodes = list(itertools.product(candidates, seeds))
        scores: list[float] = []
        for first in range(0, len(episodes), members):
            batch, batch_seeds = zip(*episodes[first : first + members], strict=True)
            with World([self.scenario] * len(batch), self.engine, quiet=True) as world:
                runs = play(world, self.controller(batch, signals), batch_seeds)
            scores += [run[self.measure_name] for run in runs]
        return list(np.reshape(scores, (len(candidates), len(seeds))).mean(1))
