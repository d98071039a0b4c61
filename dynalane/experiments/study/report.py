"""Writing a study's results: the page, the tables and a SUMO scenario for each peak."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from dynalane.agents.heuristics.lanes import SLOT_S
from dynalane.experiments.episodes import MEASURES
from dynalane.experiments.export import export_episode, scenario_files
from dynalane.experiments.study import pictures, wording
from dynalane.experiments.study.confirm import (
    ADAPTIVE,
    AGENT,
    AGENT_ALONE,
    FIXED,
    REPAINT,
    TIMETABLE,
    TODAY,
    TODAY_PLAN,
)
from dynalane.experiments.study.designs import dynamic_markings
from dynalane.experiments.study.movements import level_of_service
from dynalane.experiments.study.pages import write_page
from dynalane.experiments.study.site import FIELD_LOSS
from dynalane.experiments.study.summary import Findings, summarise, tables
from dynalane.experiments.study.verdict import CANNOT_TELL, DYNAMIC, KEEP, REPAINT_LANES
from dynalane.files import write_text
from dynalane.flows.table import write_spreadsheet

HEADLINES = {
    KEEP: "Keep today's lanes",
    REPAINT_LANES: "Repaint",
    DYNAMIC: "Build a dynamic lane",
    CANNOT_TELL: "Cannot tell",
}
_TABLES = ("verdicts", "options", "timetable", "movements", "what_if", "runs")
_MOST_PEAKS = 2


def outputs(folder: Path) -> list[Path]:
    """Every file that a study may write."""
    peaks = [path for n in range(_MOST_PEAKS) for path in scenario_files(_flow_file(folder, n)).values()]
    return [
        folder / "report.html",
        folder / "study.json",
        *(folder / f"{name}.csv" for name in _TABLES),
        *peaks,
    ]


def write_report(findings: Findings, folder: Path, animation: tuple[str, str]) -> dict[str, Any]:
    """Write everything to ``folder``, and return the summary that ``study.json`` holds."""
    own_tables = tables(findings)
    summary = summarise(findings, own_tables)
    runs = findings.confirmation.runs
    runs = runs.assign(hours=[stretch.words() for stretch in runs["stretch"]], engine="sumo")
    columns = ["option", "hours", "day", "seed", "engine", *MEASURES]
    for name, table in (own_tables | {"runs": runs[columns]}).items():
        write_spreadsheet(table, folder / f"{name}.csv")
    _export_peaks(findings, folder)
    write_text(folder / "study.json", json.dumps(summary, indent=2) + "\n")
    _write_page(findings, summary, animation, folder / "report.html")
    return summary


def summary_text(summary: dict[str, Any], folder: Path) -> str:
    """The answers and the comparison, for the terminal."""
    lines = [f"{HEADLINES[summary['answer']]}. {summary['verdict']}", ""]
    lines += [
        f"{one['approach']}: {HEADLINES[one['answer']]}. {one['verdict']}" for one in summary["verdicts"]
    ]
    lines += [f"To build: {line}" for line in summary["works"]]
    lines += [f"To settle it: {line}" for line in summary["would_settle"]]
    title = f"On SUMO, {summary['options_hours']}"
    lines += ["", f"{title:<46}{'queue':>7}{'delay_s':>9}{'jams':>6}"]
    controls = {ADAPTIVE: f"{AGENT}, actuated", AGENT_ALONE: AGENT, TODAY_PLAN: "fixed time"}
    for row in _shown_options(summary):
        label = f"{row['option']} ({controls.get(row['option'], 'actuated signals')})"
        lines.append(f"  {label:<44}{row['queue']:>7.2f}{row['delay_s']:>9.1f}{row['jams']:>6}")
    lines.append("")
    if summary["lanes_assumed"]:
        lines.append("The lanes are assumed; give the real ones with `today`.")
    elif summary["today_assumed"]:
        lines.append("Each D is taken to go straight today; if it does not, give `today`.")
    if summary["overloaded"]:
        lines.append(
            "Today's lanes, as described, cannot carry this traffic, so any saving may be overstated."
        )
    return "\n".join([*lines, f"Report: {folder / 'report.html'}"])


def _flow_file(folder: Path, peak: int) -> Path:
    return folder / "sumo" / f"peak-{peak + 1}.rou.xml"


def _export_peaks(findings: Findings, folder: Path) -> None:
    design = findings.verdict.design
    for n, peak in enumerate(findings.confirmation.peaks):
        slot = (peak.start_s + peak.end_s) // 2 // SLOT_S
        modes = np.array([marking.modes[slot] for marking in dynamic_markings(design)], np.int64)
        demand = peak.of(findings.site.periods)
        scenario = findings.found.conditions.scenario(design, demand, duration_s=demand.duration_s)
        export_episode(scenario, 0, _flow_file(folder, n), modes)


def _shown_options(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The options from today's onwards, without those that repeat an earlier one."""
    rows = {row["option"]: row for row in summary["options"]}
    order = (TODAY_PLAN, TODAY, FIXED, REPAINT, TIMETABLE, ADAPTIVE, AGENT_ALONE)
    shown: list[dict[str, Any]] = []
    for row in (rows[option] for option in order if option in rows):
        repeats = any((row["queue"], row["delay_s"]) == (other["queue"], other["delay_s"]) for other in shown)
        if not repeats or row["option"] not in (FIXED, REPAINT, TIMETABLE):
            shown.append(row)
    return shown


def _peak_table(summary: dict[str, Any], peak: str) -> dict[str, Any]:
    """One peak's movements with today's figures beside the proposed, and the junction's as a whole."""
    cases: dict[str, list[dict[str, Any]]] = {}
    for row in summary["movements"]:
        if row["peak"] == peak:
            cases.setdefault(row["case"], []).append(row)
    totals = []
    for rows in cases.values():
        volume = sum(row["volume"] for row in rows)
        delay_s = round(sum(row["volume"] * row["delay_s"] for row in rows) / max(volume, 1), 1)
        totals.append({"volume": volume, "delay_s": delay_s, "los": level_of_service(delay_s)})
    return {
        "hours": peak,
        "cases": list(cases),
        "rows": list(zip(*cases.values(), strict=True)),
        "totals": totals,
    }


def _write_page(findings: Findings, summary: dict[str, Any], animation: tuple[str, str], path: Path) -> None:
    site = findings.site
    confirmation = findings.confirmation
    design = findings.verdict.design
    options = _shown_options(summary)
    names = [row["option"] for row in options]
    write_page(
        "report.html",
        path,
        study=summary,
        headlines=HEADLINES,
        wording=wording,
        studied_h=sum(period.duration_s for period in site.periods) / 3600,
        savings=findings.verdict.savings,
        options=options,
        peaks=[table for peak in summary["peaks"] if (table := _peak_table(summary, peak))["rows"]],
        peak_stretches=[stretch.words() for stretch in confirmation.peak_stretches()],
        drawings=pictures.lane_drawings(site.choices, design),
        demand_charts={marking.side: pictures.demand_chart(site.periods, marking) for marking in design},
        queue_charts=[
            pictures.queue_chart(confirmation, one, names) for one in confirmation.peak_stretches()
        ],
        animation=animation,
        repainted=any(not one.modes or site.choices.works(one).exits for one in site.choices.changes(design)),
        timetabled=bool(dynamic_markings(confirmation.designs[TIMETABLE])),
        junction=site.choices.junction,
        built=site.choices.built(site.choices.today),
        timing=findings.found.conditions.scenario(design, site.periods[0]).timing.resolved({}),
        field_loss=FIELD_LOSS,
        priced=bool(findings.prices.value_of_time),
        agent=AGENT,
    )
