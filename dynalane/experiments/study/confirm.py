"""Confirming a search on SUMO: on other seeds, and on other days where there are any."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from dynalane.agents.heuristics.lanes import SLOT_S
from dynalane.agents.registry import fingerprint, make_controller
from dynalane.experiments.episodes import run_episode
from dynalane.experiments.resuming import JobStore, key_of
from dynalane.experiments.study.options import AGENT, Setup, Table, switches, without
from dynalane.experiments.study.search import Found
from dynalane.experiments.study.site import Site
from dynalane.experiments.trace import Trace
from dynalane.flows.demand import Demand

FIXED, TIMETABLE, ADAPTIVE, AGENT_ALONE = (
    "Best fixed lanes",
    "Lane timetable",
    "Adaptive lanes",
    "Adaptive lanes and signals",
)
_WINDOW_VEHICLES = 6500


class Window(NamedTuple):
    """A stretch of one of the site's periods, in seconds from that period's start."""

    period: int
    start_s: int
    end_s: int

    def of(self, periods: Sequence[Demand]) -> Demand:
        """Its demand on one day."""
        return periods[self.period].window(self.start_s, min(self.end_s, periods[self.period].duration_s))


class Run(NamedTuple):
    """One SUMO episode of a study."""

    option: str
    window: int
    seed: int
    day: str
    result: "Future[dict[str, Any]]"


def left_out(side: str) -> str:
    """The name of the option that shows what one approach's lane adds."""
    return f"{TIMETABLE} without {side}"


def choose_windows(periods: Sequence[Demand], found: Found) -> list[Window]:
    """The hours to confirm: all of a short count, or else the two busy stretches in which the options differ most."""
    if sum(period.total for period in periods) <= 2 * _WINDOW_VEHICLES:
        return [Window(p, 0, period.duration_s) for p, period in enumerate(periods)]
    differing, scored = (found.timetable != found.fixed).sum(1), []
    for p, period in enumerate(periods):
        edges_s = np.append(np.arange(0, period.duration_s, SLOT_S), period.duration_s)
        so_far = period.vehicles_by(edges_s)
        weights = np.diff(so_far) ** 3 * (1 + 10 * differing[(period.clock_s + edges_s[:-1]) // SLOT_S])
        for first in range(len(weights)):
            last = max(
                int(np.searchsorted(so_far, so_far[first] + _WINDOW_VEHICLES, side="right")) - 1, first + 1
            )
            scored.append((weights[first:last].sum(), Window(p, int(edges_s[first]), int(edges_s[last]))))
    _, best = max(scored)
    apart = [
        (score, w)
        for score, w in scored
        if w.period != best.period or w.end_s <= best.start_s or w.start_s >= best.end_s
    ]
    return sorted([best, *([max(apart)[1]] if apart else [])])


def start_runs(
    store: JobStore, site: Site, found: Found, windows: Sequence[Window], seeds: Sequence[int]
) -> list[Run]:
    """Submit every option on every window and seed. Options that are the same in a window share its runs."""
    lanes = np.flatnonzero(switches(found.timetable)).tolist()
    tables = {FIXED: found.fixed, TIMETABLE: found.timetable}
    tables |= {
        left_out(found.setup.sides[lane]): without(found.timetable, found.fixed, lane) for lane in lanes
    }
    days: list[tuple[Any, list[Demand]]] = [*site.checks.items()] or [(site.day, site.periods)]
    setup, runs, jobs = found.setup, [], {}
    shared = key_of(
        msgspec.to_builtins(setup.junction), setup.options.described(), setup.signals, fingerprint(AGENT)
    )
    for n, seed in enumerate(seeds):
        day, periods = days[n % len(days)]
        for w, window in enumerate(windows):
            demand = window.of(periods)
            traffic = key_of(shared, demand.clock_s, demand.edges_s.tolist(), demand.counts.tolist())
            slots = slice(demand.clock_s // SLOT_S, -(-(demand.clock_s + demand.duration_s) // SLOT_S))
            for option, table in (*tables.items(), (ADAPTIVE, found.fixed), (AGENT_ALONE, found.fixed)):
                key = (seed, w, table[slots].tobytes() if option in tables else option)
                if key not in jobs:
                    stored_as = key_of(traffic, option, table.tolist(), seed)
                    jobs[key] = store.submit(stored_as, _episode, setup, demand, option, table, seed)
                runs.append(Run(option, w, seed, str(day or ""), jobs[key]))
    return runs


def run_table(runs: Sequence[Run]) -> pd.DataFrame:
    """The finished runs as a table."""
    return pd.DataFrame(
        {**run.result.result(), "option": run.option, "window": run.window, "day": run.day} for run in runs
    )


def _episode(setup: Setup, demand: Demand, option: str, table: Table, seed: int) -> dict[str, Any]:
    controller: Any = setup.following([table], [demand.clock_s])
    if option == ADAPTIVE:
        controller = setup.adaptive(table, demand.clock_s)
    elif option == AGENT_ALONE:
        controller = make_controller(AGENT)
        controller.initial_modes = table[:1]
    trace = Trace()
    result = run_episode(setup.scenario(demand), controller, seed, sumo_args=["--no-warnings"], watch=trace)
    return result | {"trace": trace.plain()}
