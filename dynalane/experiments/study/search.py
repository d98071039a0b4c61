"""The search, on the fast engine: the signal rule's settings, the best fixed lanes and the best timetable."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.heuristics.tuning import FIRST_TUNING_SEED, tune
from dynalane.envs.control.timing import Timing
from dynalane.envs.scenarios.overrides import as_settings
from dynalane.experiments.study.designs import Choices, Design, Marking, dynamic_markings, with_marking
from dynalane.experiments.study.hours import busiest
from dynalane.experiments.study.planning import CHANGE_SHARE, shortlists
from dynalane.experiments.study.savings import Saving
from dynalane.experiments.study.simulating import Conditions, Pool, Trial, total_delays_s
from dynalane.experiments.study.site import Site
from dynalane.flows.demand import Demand

GROWTHS = (1.1, 1.2, 1.3)
_SEED_VEHICLES = 50_000  # seeds are added until about this many vehicles have been simulated
_TUNING_S = 2 * 3600
log = logging.getLogger(__name__)

Delays = Mapping[Design, NDArray[np.float64]]


@dataclass(frozen=True, eq=False)
class Proposal:
    """A design in which every change pays.

    Attributes:
        savings: For each marking that was weighed, dropped ones included, what the design loses without it.
    """

    design: Design
    savings: dict[Marking, Saving]


@dataclass(frozen=True, eq=False)
class Found:
    """The result of a search.

    Attributes:
        fixed: The best fixed lanes, whether or not they are worth their paint.
        repaint: The part of them that is.
        dynamic: The best design with timetables. If none of those pays, it is ``repaint``'s design.
    """

    conditions: Conditions
    fixed: Design
    repaint: Proposal
    dynamic: Proposal


def search(site: Site, pool: Pool) -> Found:
    """Choose markings and timetables on the planning day; then drop those that do not pay on the check days."""
    timing = as_settings(site.options.timing, Timing)
    fixed_designs, timetabled = shortlists(site.choices, site.periods, site.saturation_loss, timing)
    log.info("Tuning the signals")
    conditions = _tuned(Conditions(site.choices, site.options), fixed_designs[0], site.periods)
    log.info("Trying %d fixed markings and %d timetables", len(fixed_designs), len(timetabled))
    days = [(site.periods, seed) for seed in _seeds(site.periods, first=100, fewest=1)]
    delays_s = pool.delays_s(conditions, fixed_designs + timetabled, days)
    fixed = _best(site.choices, fixed_designs, delays_s)
    proposals = [Proposal(fixed, {}), Proposal(_best(site.choices, timetabled or [fixed], delays_s), {})]
    log.info("Weighing each approach's change")
    repaint, dynamic = _pruned(site, conditions, fixed, proposals, pool)
    if not dynamic_markings(dynamic.design):
        dynamic = replace(dynamic, design=repaint.design)
    return Found(conditions, fixed, repaint, dynamic)


def what_if(site: Site, conditions: Conditions, designs: Sequence[Design]) -> dict[str, list[float]]:
    """Each design's delay a vehicle: as counted, with more traffic, and with no saturation loss."""
    cases = {"As counted": site.periods}
    for growth in GROWTHS:
        cases[f"{growth - 1:.0%} more traffic"] = [period.scaled(growth) for period in site.periods]
    delays_s = _mean_delays_s(conditions, designs, cases, _seeds(site.periods, first=300, fewest=1))
    if site.saturation_loss and any(map(dynamic_markings, designs)):
        lossless = replace(conditions, options=replace(conditions.options, saturation_loss=0.0))
        cases = {"No saturation loss": site.periods}
        delays_s |= _mean_delays_s(lossless, designs, cases, _seeds(site.periods, first=300, fewest=1))
    return delays_s


def _mean_delays_s(
    conditions: Conditions, designs: Sequence[Design], cases: Mapping[str, list[Demand]], seeds: Sequence[int]
) -> dict[str, list[float]]:
    distinct = list(dict.fromkeys(designs))
    trials = [Trial(one, periods, seed) for periods in cases.values() for one in distinct for seed in seeds]
    totals_s = np.reshape(total_delays_s(conditions, trials), (len(cases), len(distinct), -1)).mean(-1)
    return {
        case: [float(row[distinct.index(design)]) / max(_vehicles(periods), 1) for design in designs]
        for (case, periods), row in zip(cases.items(), totals_s, strict=True)
    }


def _vehicles(periods: Sequence[Demand]) -> int:
    return sum(period.total for period in periods)


def _seeds(periods: Sequence[Demand], first: int, fewest: int) -> list[int]:
    """Enough seeds to tell designs apart."""
    count = int(np.clip(round(_SEED_VEHICLES / max(_vehicles(periods), 1)), fewest, 8))
    return [FIRST_TUNING_SEED + first + n for n in range(count)]


def _tuned(conditions: Conditions, design: Design, periods: Sequence[Demand]) -> Conditions:
    """``conditions`` with the signal rule tuned for the peak on fixed lanes, which if anything favours those."""
    peak = busiest(periods, _TUNING_S).of(periods)
    rules = RuleController.parse(conditions.signals)
    assert rules
    tuned = tune(rules, conditions.scenario(design, peak, duration_s=peak.duration_s))
    return replace(conditions, signals=tuned.name.split("+")[0])


def _best(choices: Choices, designs: Sequence[Design], delays_s: Delays) -> Design:
    """The design with the least delay. One that jammed comes last."""
    scores = [delays_s[one].mean() * (1 + CHANGE_SHARE * len(choices.changes(one))) for one in designs]
    return designs[int(np.argmin(np.nan_to_num(scores, nan=np.inf)))]


def _pruned(
    site: Site, conditions: Conditions, fixed: Design, proposals: list[Proposal], pool: Pool
) -> list[Proposal]:
    """Take out of each proposal the changes that do not pay, until all that remain do."""
    seeds = _seeds(site.periods, first=200, fewest=4)
    days = [(site.check_day(n)[1], seed) for n, seed in enumerate(seeds)]
    delays_s: dict[Design, NDArray[np.float64]] = {}
    while True:
        needed = [
            design
            for proposal in proposals
            for marking in site.choices.changes(proposal.design)
            for design in (proposal.design, *_rivals(site.choices, fixed, proposal.design, marking))
        ]
        delays_s |= pool.delays_s(conditions, [d for d in dict.fromkeys(needed) if d not in delays_s], days)
        weighed = [_weighed(site.choices, fixed, proposal, delays_s) for proposal in proposals]
        if [one.design for one in weighed] == [one.design for one in proposals]:
            return weighed
        proposals = weighed


def _rivals(choices: Choices, fixed: Design, design: Design, marking: Marking) -> list[Design]:
    """``design`` with one approach as it is today and, if it is dynamic, as on the best fixed lanes."""
    bases = (choices.today, fixed) if marking.modes else (choices.today,)
    return [with_marking(design, base[design.index(marking)]) for base in bases]


def _weighed(choices: Choices, fixed: Design, proposal: Proposal, delays_s: Delays) -> Proposal:
    """``proposal`` with the saving of each change, and without those that do not pay."""
    kept = proposal.design
    savings = dict(proposal.savings)
    for marking in choices.changes(proposal.design):
        rivals = _rivals(choices, fixed, proposal.design, marking)
        rival = rivals[int(np.argmin([delays_s[one].mean() for one in rivals]))]
        widens = bool(choices.works(marking).exits)
        savings[marking] = Saving.of(delays_s[rival], delays_s[proposal.design], widens)
        if not savings[marking].pays:
            kept = with_marking(kept, rival[proposal.design.index(marking)])
    return Proposal(kept, savings)
