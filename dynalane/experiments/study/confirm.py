"""Confirming a search: the peaks and the switches on SUMO, with other seeds, and other days if there are any."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm import tqdm

from dynalane.agents.controller import Controller
from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.registry import fingerprint, make_controller
from dynalane.agents.rollout import play
from dynalane.envs.control.step import Outcome
from dynalane.envs.scenarios.junction import JunctionScenario
from dynalane.envs.spec import Spec
from dynalane.envs.world import World
from dynalane.experiments.resuming import JobStore, key_of
from dynalane.experiments.study import hours
from dynalane.experiments.study.designs import DAY_SLOTS, Design, Marking, dynamic_markings, painted
from dynalane.experiments.study.hours import Stretch
from dynalane.experiments.study.movements import Records, movement_table, recording_options, saturation_flow
from dynalane.experiments.study.search import Found
from dynalane.experiments.study.simulating import Conditions, Pool, Trial, total_delays_s
from dynalane.experiments.study.site import Site
from dynalane.experiments.trace import Trace
from dynalane.flows.demand import Demand
from dynalane.flows.intervals import HOUR_S
from dynalane.sumo_networks.tools import Scratch

AGENT = "mtgad-plus"
TODAY = "Today's lanes"
TODAY_PLAN = "Today's lanes and signal plan"
FIXED = "Best fixed lanes"
REPAINT = "Repainted lanes"
TIMETABLE = "Lane timetable"
ADAPTIVE = "Adaptive lanes"
AGENT_ALONE = "Adaptive lanes and signals"
_AGENTS = (ADAPTIVE, AGENT_ALONE)
_PEAKS_ONLY = (TODAY_PLAN, *_AGENTS)
"""These options have another control than the rest, so no verdict rests on them."""


@dataclass(frozen=True, eq=False)
class Confirmation:
    """Every option over the whole period.

    Attributes:
        stretches: The hours that ran on SUMO. ``busiest`` is the one with the busiest hour, which every option ran.
        runs: One row for each option, stretch and seed on SUMO.
        elsewhere_s: Each design's total delay in the other hours, by seed, from the fast engine.
    """

    designs: dict[str, Design]
    peaks: list[Stretch]
    stretches: list[Stretch]
    busiest: Stretch
    runs: pd.DataFrame
    elsewhere_s: dict[Design, NDArray[np.float64]]

    def delays_s(self, option: str) -> NDArray[np.float64]:
        """An option's total delay over the whole period, by seed; not a number where a run jammed."""
        on_sumo_s = self.by_seed(option, self.stretches)["total_s"]
        return np.asarray(on_sumo_s + self.elsewhere_s[self.designs[option]])

    def by_seed(self, option: str, stretches: Sequence[Stretch]) -> pd.DataFrame:
        """An option's measures over some of the stretches. ``total_s`` is not a number where a run jammed."""
        own = self.runs[(self.runs["option"] == option) & self.runs["stretch"].isin(stretches)]
        how = {"demand": "sum", "total_s": "sum", "queue": "mean", "lane_switches": "sum", "jammed": "sum"}
        seeds = own.assign(total_s=own["delay_s"] * own["demand"]).groupby("seed").agg(how)
        seeds["delay_s"] = seeds["total_s"] / seeds["demand"].clip(lower=1)
        return seeds.assign(total_s=seeds["total_s"].mask(seeds["jammed"] > 0))

    def peak_stretches(self) -> list[Stretch]:
        """The stretches that hold a peak."""
        return [stretch for stretch in self.stretches if any(map(stretch.overlaps, self.peaks))]

    def saturation_flow(self) -> int | None:
        """The simulated saturation flow of a lane of today's junction, over all movements and peaks."""
        own = self.runs.loc[self.runs["option"].isin([TODAY, TODAY_PLAN]), "movements"]
        return saturation_flow([row for tables in own for rows in tables.values() for row in rows])

    def movements(self, option: str, peak: Stretch) -> list[dict[str, Any]]:
        """The engineer's table for one option in one peak."""
        own = self.runs.loc[self.runs["option"] == option, "movements"]
        return movement_table([tables[peak.words()] for tables in own if peak.words() in tables])


class _Run(NamedTuple):
    option: str
    stretch: Stretch
    seed: int
    day: str
    result: "Future[dict[str, Any]]"


def confirm(
    site: Site, found: Found, designs: dict[str, Design], seeds: Sequence[int], pool: Pool, store: JobStore
) -> Confirmation:
    """Run the options ``designs`` over the whole period. ``store`` keeps each SUMO run as it finishes."""
    peaks = hours.peaks(site.periods)
    stretches = hours.confirmed(site.periods, found.dynamic.design)
    compared = list(dict.fromkeys(design for option, design in designs.items() if option not in _PEAKS_ONLY))
    trials = [
        Trial(
            design, [rest.of(site.check_day(n)[1]) for rest in hours.remainder(site.periods, stretches)], seed
        )
        for design in compared
        for n, seed in enumerate(seeds)
    ]
    elsewhere = pool.executor.submit(total_delays_s, found.conditions, trials)
    runs = list(_submitted(site, found.conditions, designs, stretches, seeds, store))
    jobs = {run.result for run in runs}
    for job in tqdm(as_completed(jobs), "Confirming on SUMO", len(jobs), unit="run", mininterval=1):
        job.result()
        store.keep(job)
    table = pd.DataFrame(run.result.result() | run._asdict() for run in runs).drop(columns="result")
    elsewhere_s = dict(zip(compared, np.reshape(elsewhere.result(), (-1, len(seeds))), strict=True))
    busiest = next(filter(hours.busiest(site.periods, HOUR_S).overlaps, stretches))
    return Confirmation(designs, peaks, stretches, busiest, table, elsewhere_s)


def _submitted(
    site: Site,
    conditions: Conditions,
    designs: dict[str, Design],
    stretches: Sequence[Stretch],
    seeds: Sequence[int],
    store: JobStore,
) -> Iterator[_Run]:
    """Submit each option on each stretch and seed. Options that are the same design share their runs."""
    junction = msgspec.to_builtins(site.choices.junction)
    shared = key_of(junction, conditions.options.described(), conditions.signals, fingerprint(AGENT))
    busiest = hours.busiest(site.periods, HOUR_S)
    jobs: dict[str, Future[dict[str, Any]]] = {}
    for (n, seed), stretch in itertools.product(enumerate(seeds), stretches):
        day, periods = site.check_day(n)
        demand = stretch.of(periods)
        peaks = [peak for peak in hours.peaks(site.periods) if peak.overlaps(stretch)]
        traffic = key_of(shared, demand.clock_s, demand.edges_s.tolist(), demand.counts.tolist(), peaks)
        for option, design in designs.items():
            control = option if option in _PEAKS_ONLY else ""
            if (control and not peaks) or (control in _AGENTS and not stretch.overlaps(busiest)):
                continue
            key = key_of(traffic, design, control, seed)
            if key not in jobs:
                jobs[key] = store.submit(key, _episode, conditions, design, control, demand, peaks, seed)
            yield _Run(option, stretch, seed, day, jobs[key])


def options_of(site: Site, found: Found) -> dict[str, Design]:
    """The design of each option that a study reports."""
    choices = site.choices
    designs = {FIXED: found.fixed, TIMETABLE: found.dynamic.design}
    if choices.dynamic:
        adaptive = (
            found.dynamic.design
            if dynamic_markings(found.dynamic.design)
            else _all_dynamic(site, found.fixed)
        )
        designs |= {ADAPTIVE: adaptive, AGENT_ALONE: adaptive}
    designs |= {TODAY: choices.today, REPAINT: found.repaint.design}
    if choices.junction.plan:
        designs[TODAY_PLAN] = choices.today
    return designs


def _all_dynamic(site: Site, fixed: Design) -> Design:
    """Every candidate lane dynamic, and starting as the best fixed lanes have it."""
    design = []
    for marking in fixed:
        if lanes := site.choices.dynamic.get(marking.side):
            marking = Marking(marking.side, lanes, (int(marking.lanes == painted(lanes, 1)),) * DAY_SLOTS)
        design.append(marking)
    return tuple(design)


def _episode(
    conditions: Conditions, design: Design, control: str, demand: Demand, peaks: Sequence[Stretch], seed: int
) -> dict[str, Any]:
    """One run on SUMO: its measures, its queue minute by minute, and the movements in each of its peaks."""
    scenario = conditions.scenario(design, demand)
    controller: Controller = conditions.controller([design], [demand])
    if control == TODAY_PLAN:
        scenario = conditions.scenario(design, demand, lanes=conditions.choices.junction)
        controller = make_controller("native")
    elif control:
        controller = _Adaptive(conditions.controller([design], [demand]), signals_too=control == AGENT_ALONE)
    scratch = Scratch()
    measured = [] if control in _AGENTS else peaks
    recording = recording_options(scenario.networks()[0].signals[0], scratch.path) if measured else []
    trace = Trace()
    before_draining: dict[str, Any] = {}

    def watch(out: Outcome) -> None:
        if not before_draining:
            trace(world, out)
            if world.elapsed_s(0) >= demand.duration_s:
                measures = world.metrics(0)
                before_draining.update(queue=measures["queue"], lane_switches=measures["lane_switches"])

    with World([scenario], sumo_args=recording, native=[0] * controller.native, quiet=True) as world:
        (result,) = play(world, controller, [seed], watch)
    result |= before_draining
    return result | {"trace": trace.plain(), "movements": _movements(scenario, seed, scratch, measured)}


def _movements(
    scenario: JunctionScenario, seed: int, scratch: Scratch, peaks: Sequence[Stretch]
) -> dict[str, list[dict[str, Any]]]:
    if not peaks:
        return {}
    episode = scenario.episode(seed)
    records = Records(scenario.junctions[0], episode, scratch.path)
    clock_s = episode.demand.clock_s
    return {peak.words(): records.measure(peak.start_s - clock_s, peak.end_s - clock_s) for peak in peaks}


class _Adaptive(Controller):
    """The agent switches the lanes, which start as the timetable has them. The signals are its own or the rule's."""

    def __init__(self, rules: RuleController, signals_too: bool) -> None:
        self._rules = rules
        self._agent = make_controller(AGENT)
        self._signals_too = signals_too

    def reset(self, spec: Spec, seed: int) -> None:
        self._rules.reset(spec, seed)
        self._agent.reset(spec, seed)
        self.initial_modes = self._rules.initial_modes

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        actions = np.array(self._agent.act(observations, masks))
        if not self._signals_too:
            actions[:, 0] = self._rules.act(observations, masks)[:, 0]
        return actions
