"""The search, on the fast engine: the signal rule's settings, the best fixed lanes and the best timetable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.heuristics.lanes import SLOT_S, Schedule, Static, Timetable
from dynalane.agents.heuristics.tuning import FIRST_TUNING_SEED, tune
from dynalane.agents.rollout import play
from dynalane.envs.world import World
from dynalane.envs.wrappers import joint_actions
from dynalane.experiments.study.options import DAY_SLOTS, Setup, Table, constant, switches, without
from dynalane.flows.demand import Demand

FIELD_LOSS = 0.23
"""The lower saturation flow measured on variable lanes by Zhao et al. (2017)."""
GROWTHS = (1.1, 1.2, 1.3)
MOST_SWITCHES = 4
"""A day, for one lane: two periods of the other mode still fit on a sign."""
_SWITCH_COSTS = (300, 1000, 3000, 10_000, 30_000)
_SWITCH_PENALTY = 0.002  # of the delay: a switch must earn this much
_SEED_VEHICLES = 80_000  # seeds are added until about this many vehicles have been simulated
_FIXED_RANKS = 2
_PEAK_S = 2 * 3600


@dataclass(frozen=True, eq=False)
class Found:
    """The result of a search. Delays are vehicle-seconds over all periods, on seeds that did not choose them."""

    setup: Setup
    fixed: Table
    timetable: Table
    fixed_delay_s: float
    timetable_delay_s: float


def seeds_for(periods: Sequence[Demand], first: int) -> list[int]:
    """Enough seeds to tell options apart."""
    count = int(np.clip(_SEED_VEHICLES // max(sum(period.total for period in periods), 1), 2, 8))
    return [FIRST_TUNING_SEED + first + n for n in range(count)]


def delays_s(
    setup: Setup, periods: Sequence[Demand], tables: Sequence[Table], seeds: Sequence[int], loss: float = 0.0
) -> NDArray[np.float64]:
    """Each timetable's total delay over ``periods``, as the mean of ``seeds``."""
    return _case_delays_s(setup, [(periods, table) for table in tables], seeds, loss)


def _case_delays_s(
    setup: Setup, cases: Sequence[tuple[Sequence[Demand], Table]], seeds: Sequence[int], loss: float = 0.0
) -> NDArray[np.float64]:
    scenarios = {
        period: setup.scenario(period, saturation_loss=loss) for periods, _ in cases for period in periods
    }
    members = [(table, period, seed) for periods, table in cases for period in periods for seed in seeds]
    controller = setup.following(
        [table for table, _, _ in members], [period.clock_s for _, period, _ in members]
    )
    with World([scenarios[period] for _, period, _ in members], "fast") as world:
        runs = play(world, controller, [seed for _, _, seed in members])
    totals = np.reshape([run["delay_s"] * run["demand"] for run in runs], (len(cases), -1))
    return np.asarray(totals.sum(1) / len(seeds))


def planned(setup: Setup, periods: Sequence[Demand], rules: Sequence[Timetable]) -> list[Table]:
    """The timetables that lane rules plan for the whole day, with no traffic outside ``periods``."""
    day = _whole_day(periods)
    with World([setup.scenario(day)], "fast") as world:
        world.reset({0: 0})
        spec = world.spec()
    tables = []
    for rule in rules:
        rule.reset(spec, 0)
        tables.append(rule.table[0, np.minimum(np.arange(DAY_SLOTS), rule.table.shape[1] - 1)])
    return tables


def _whole_day(periods: Sequence[Demand]) -> Demand:
    edges_s, counts = [0], []
    for period in periods:
        if period.clock_s > edges_s[-1]:
            edges_s.append(period.clock_s)
            counts.append(np.zeros_like(period.counts[0]))
        edges_s += (period.edges_s[1:] + edges_s[-1]).tolist()
        counts += list(period.counts)
    return Demand(np.array(edges_s), np.array(counts))


def busiest(period: Demand, length_s: int) -> Demand:
    """The stretch of ``period``, starting on one of its quarter hours, that has the most vehicles."""
    starts = np.arange(0, max(period.duration_s - length_s, 0) + 1, SLOT_S)
    start_s = int(starts[np.argmax(period.vehicles_by(starts + length_s) - period.vehicles_by(starts))])
    return period.window(start_s, min(start_s + length_s, period.duration_s))


def tuned(setup: Setup, periods: Sequence[Demand]) -> Setup:
    """``setup`` with its signal rule tuned for the peak on fixed lanes, which if anything favours those."""
    peak = max((busiest(period, _PEAK_S) for period in periods), key=lambda window: window.total)
    rules = RuleController.parse(f"{setup.signals}+static(rank=0)")
    assert rules
    return replace(setup, signals=tune(rules, setup.scenario(peak)).name.split("+")[0])


def search(setup: Setup, periods: Sequence[Demand]) -> Found:
    """Try every fixed assignment and several timetables; then drop, one by one, switches that do not earn."""
    fixed_options = [constant(modes) for modes in joint_actions((2,) * len(setup.sides))]
    plans = planned(setup, periods, [Schedule(switch_cost=cost) for cost in _SWITCH_COSTS])
    tables = fixed_options + _distinct(
        [table for table in plans if 0 < switches(table).max() <= MOST_SWITCHES]
    )
    totals = delays_s(setup, periods, tables, seeds_for(periods, 100))
    fixed, best = tables[int(totals[: len(fixed_options)].argmin())], _simplest(tables, totals)
    lanes = np.flatnonzero(switches(best)).tolist()
    if lanes:
        simpler = [without(best, fixed, lane) for lane in lanes] + [
            without(fixed, best, lane) for lane in lanes
        ]
        tables = _distinct([fixed, best, *simpler])
        best = _simplest(tables, delays_s(setup, periods, tables, seeds_for(periods, 200)))
    best = best if switches(best).any() else fixed
    fresh = delays_s(setup, periods, _distinct([fixed, best]), seeds_for(periods, 300))
    return Found(setup, fixed, best, fresh[0], fresh[-1])


def _distinct(tables: Sequence[Table]) -> list[Table]:
    return list({table.tobytes(): table for table in tables}.values())


def _simplest(tables: Sequence[Table], totals: NDArray[np.float64]) -> Table:
    return tables[int(np.argmin(totals * [1 + _SWITCH_PENALTY * switches(table).sum() for table in tables]))]


def with_growth(
    found: Found, periods: Sequence[Demand], growths: Sequence[float]
) -> list[tuple[float, float]]:
    """Delay per vehicle on fixed lanes and on a timetable with more traffic, each planned afresh for it."""
    days = [[period.scaled(growth) for period in periods] for growth in growths]
    cases = []
    for grown in days:
        rules = [*(Static(rank=rank) for rank in range(_FIXED_RANKS)), Schedule(switch_cost=3000)]
        cases += [
            (grown, table) for table in (found.fixed, *planned(found.setup, grown, rules), found.timetable)
        ]
    totals = _case_delays_s(found.setup, cases, seeds_for(periods, 400)).reshape(len(days), -1)
    per_vehicle = totals / [[max(sum(period.total for period in grown), 1)] for grown in days]
    return [(row[: 1 + _FIXED_RANKS].min(), row.min()) for row in per_vehicle]


def with_loss(found: Found, periods: Sequence[Demand]) -> tuple[float, float]:
    """The same for today's traffic, with the field's saturation loss on the lanes that switch."""
    vehicles, seeds = max(sum(period.total for period in periods), 1), seeds_for(periods, 300)
    if not switches(found.timetable).any():
        return found.fixed_delay_s / vehicles, found.fixed_delay_s / vehicles
    setup, table = found.setup.built(found.timetable)
    return found.fixed_delay_s / vehicles, delays_s(setup, periods, [table], seeds, FIELD_LOSS)[0] / vehicles
