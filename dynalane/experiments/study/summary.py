"""A study's findings as plain values: what ``study.json`` and the tables hold."""

import json
import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dynalane import __version__
from dynalane.errors import InputError
from dynalane.experiments.statistics import Estimate
from dynalane.experiments.study import hours, wording
from dynalane.experiments.study.confirm import FIXED, TODAY, TODAY_PLAN, Confirmation
from dynalane.experiments.study.designs import Design, painted
from dynalane.experiments.study.movements import HCM_SATURATION_PER_HOUR
from dynalane.experiments.study.search import Found
from dynalane.experiments.study.site import Site
from dynalane.experiments.study.verdict import DYNAMIC, RULE, Verdict
from dynalane.flows.period import clock
from dynalane.sumo_networks.tools import sumo_version
from dynalane.sumo_networks.topology import MODES

FORMAT = 1
_OVERLOADED_S = 180
_WEEKDAYS_A_YEAR = 250
_WEEKS_A_YEAR = 52
_NOTHING = Estimate(0, 0, 0)


@dataclass(frozen=True)
class Prices:
    """What the recommended works cost, and what a vehicle-hour is worth, in any one currency."""

    cost: float | None = None
    value_of_time: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"`{name}` must be a number above 0, not {value}.")
        if self.cost and not self.value_of_time:
            raise InputError("`cost` gives a payback only with `value_of_time`, the worth of a vehicle-hour.")


@dataclass(frozen=True, eq=False)
class Findings:
    """All that a report shows. ``what_if`` has, by case, the delay a vehicle today, fixed and timetabled."""

    site: Site
    found: Found
    confirmation: Confirmation
    verdict: Verdict
    what_if: dict[str, list[float]]
    prices: Prices


def tables(findings: Findings) -> dict[str, pd.DataFrame]:
    """The tables that are both in ``study.json`` and CSV files, by name."""
    what_if = [
        (case, fixed, timetable, today) for case, (today, fixed, timetable) in findings.what_if.items()
    ]
    return {
        "verdicts": _verdicts(findings),
        "options": _options(findings.confirmation),
        "timetable": _timetable(findings.site, findings.verdict.design),
        "movements": _movements(findings),
        "what_if": pd.DataFrame(
            what_if, columns=["case", "fixed_delay_s", "timetable_delay_s", "today_delay_s"]
        ),
    }


def summarise(findings: Findings, own_tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    """The document that ``study.json`` holds."""
    site = findings.site
    verdict = findings.verdict
    confirmation = findings.confirmation
    runs = confirmation.runs
    peak_delays_s = own_tables["options"].set_index("option")["delay_s"]
    comparisons = pd.DataFrame(
        {"option": option, "against": against, "needed_percent": saving.needed_percent, "pays": saving.pays}
        | _columns("saved_percent", saving.percent)
        | _columns("saved_vehicle_hours", saving.vehicle_hours)
        for (option, against), saving in verdict.savings.items()
    )
    return {
        "format": FORMAT,
        "site": site.name,
        "answer": verdict.answer,
        "worth_it": verdict.answer == DYNAMIC,
        "verdict": verdict.words,
        "rule": RULE,
        "works": wording.works(site, verdict.design),
        "would_settle": verdict.settle,
        "lanes": _lanes(site.choices.today) | site.choices.dynamic,
        "today_lanes": _lanes(site.choices.today),
        "best_fixed_lanes": _lanes(findings.found.fixed),
        "proposed_lanes": _lanes(verdict.design),
        "lanes_assumed": site.lanes_assumed,
        "today_assumed": site.today_assumed,
        "overloaded": bool(peak_delays_s[TODAY] > _OVERLOADED_S),
        "jams": int(runs["jammed"].sum()),
        "benefit": _benefit(findings),
        "day": str(site.days.day) if site.days.day else None,
        "check_days": sorted(set(runs["day"]) - {"", str(site.days.day)}),
        "hours_studied": [stretch.words() for stretch in hours.whole(site.periods)],
        "hours": [stretch.words() for stretch in confirmation.stretches],
        "options_hours": confirmation.busiest.words(),
        "peaks": [peak.words() for peak in confirmation.peaks],
        "seeds": sorted(set(runs["seed"])),
        "signals": findings.found.conditions.signals,
        "saturation_loss": site.saturation_loss,
        "saturation_flow": {"simulated": confirmation.saturation_flow(), "hcm": HCM_SATURATION_PER_HOUR},
        "comparisons": _records(comparisons),
        **{name: _records(table) for name, table in own_tables.items()},
        "problems": site.days.problems,
        "assumptions": site.days.assumptions,
        "versions": {"dynalane": __version__, "sumo": sumo_version()},
    }


def _records(table: pd.DataFrame) -> Any:
    return json.loads(table.to_json(orient="records"))


def _lanes(design: Design) -> dict[str, str]:
    return {marking.side: marking.lanes for marking in design}


def _columns(name: str, estimate: Estimate, factor: float = 1) -> dict[str, float]:
    names = (name, f"{name}_low", f"{name}_high")
    return {column: factor * value for column, value in zip(names, estimate, strict=True)}


def _verdicts(findings: Findings) -> pd.DataFrame:
    vehicles = sum(period.total for period in findings.site.periods)
    return pd.DataFrame(
        {
            "site": findings.site.name,
            "approach": one.side,
            "worth_it": one.answer == DYNAMIC,
            "verdict": one.words,
        }
        | _columns("saved_s", one.saving.vehicle_hours if one.saving else _NOTHING, 3600 / vehicles)
        | _columns("saved_vehicle_hours", one.saving.vehicle_hours if one.saving else _NOTHING)
        | _columns("saved_percent", one.saving.percent if one.saving else _NOTHING)
        | {"answer": one.answer}
        for one in findings.verdict.approaches
    )


def _options(confirmation: Confirmation) -> pd.DataFrame:
    """Each option around the busiest hour on SUMO, and what it saves there against the best fixed lanes."""
    stretches = [confirmation.busiest]
    fixed = confirmation.by_seed(FIXED, stretches)
    rows = []
    for option in confirmation.designs:
        own = confirmation.by_seed(option, stretches)
        saved_s = (fixed["total_s"] - own["total_s"]).to_numpy()
        rows.append(
            {"option": option, **own[["queue", "delay_s", "lane_switches"]].mean()}
            | {"saved_share": saved_s.mean() / max(fixed["total_s"].mean(), 1)}
            | _columns("saved_s", Estimate.of(saved_s / own["demand"].clip(lower=1)))
            | _columns("saved_vehicle_hours", Estimate.of(saved_s / 3600))
            | {"jams": int(own["jammed"].sum())}
        )
    return pd.DataFrame(rows)


def _timetable(site: Site, design: Design) -> pd.DataFrame:
    """The use of each candidate lane, dynamic or not, in the hours that were studied."""
    rows = []
    for marking in design:
        candidate = site.choices.dynamic.get(marking.side)
        spells = list(hours.timetable(site.periods, marking)) if marking.modes else []
        for mode in range(len(MODES)):
            if candidate and marking.lanes == painted(candidate, mode):
                spells = [(stretch, mode) for stretch in hours.whole(site.periods)]
        rows += [
            (marking.side, clock(spell.start_s), clock(spell.end_s), MODES[mode]) for spell, mode in spells
        ]
    return pd.DataFrame(rows, columns=["approach", "from", "to", "mode"])


def _movements(findings: Findings) -> pd.DataFrame:
    confirmation = findings.confirmation
    cases = {"today": TODAY_PLAN if TODAY_PLAN in confirmation.designs else TODAY}
    if findings.verdict.option != TODAY:
        cases["proposed"] = findings.verdict.option
    return pd.DataFrame(
        {"peak": peak.words(), "case": case} | row
        for peak in confirmation.peaks
        for case, option in cases.items()
        for row in confirmation.movements(option, peak)
    )


def _benefit(findings: Findings) -> dict[str, Any] | None:
    """What the recommended change saves against today's lanes, and when it has paid for itself."""
    saving = findings.verdict.savings.get((findings.verdict.option, TODAY))
    if not saving:
        return None
    day = findings.site.days.day
    prices = findings.prices
    days = _WEEKS_A_YEAR if day and day.weekday() >= 5 else _WEEKDAYS_A_YEAR
    value = days * saving.vehicle_hours.mean * prices.value_of_time if prices.value_of_time else None
    return {
        "vehicle_hours_a_day": saving.vehicle_hours.mean,
        "days_a_year": days,
        **_columns("vehicle_hours_a_year", saving.vehicle_hours, days),
        "value_of_time": prices.value_of_time,
        "value_a_year": value,
        "cost": prices.cost,
        "payback_years": prices.cost / value if prices.cost and value else None,
    }
