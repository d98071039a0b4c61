"""Writing a study's results: the page, the tables and a SUMO scenario."""

import json
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from dynalane import __version__
from dynalane.agents.heuristics.lanes import SLOT_S
from dynalane.experiments.episodes import MEASURES, RESULT_FORMAT
from dynalane.experiments.export import export_episode
from dynalane.experiments.statistics import Estimate
from dynalane.experiments.study import pictures
from dynalane.experiments.study.confirm import ADAPTIVE, AGENT_ALONE, FIXED, TIMETABLE
from dynalane.experiments.study.options import AGENT, switches
from dynalane.experiments.study.verdict import WORTH_SHARE, Findings
from dynalane.experiments.trace import write_csv
from dynalane.files import write_text
from dynalane.sumo_networks.tools import sumo_version

OPTIONS = (FIXED, TIMETABLE, ADAPTIVE, AGENT_ALONE)
OUTPUTS = (
    "report.html",
    "study.json",
    "verdicts.csv",
    "options.csv",
    "timetable.csv",
    "what_if.csv",
    "runs.csv",
    "sumo",
)
_OVERLOADED_S = 180


def option_table(findings: Findings) -> pd.DataFrame:
    """Each option on SUMO, and what it saves against the best fixed lanes."""
    rows = []
    for option in OPTIONS:
        (saved_s, saved_h, share), means = findings.saving(option), findings.by_seed(option).mean()
        row = {"option": option, **means[["queue", "delay_s", "lane_switches"]], "saved_share": share}
        rows.append(row | _columns("saved_s", saved_s) | _columns("saved_vehicle_hours", saved_h))
    return pd.DataFrame(rows)


def _columns(name: str, estimate: Estimate) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


def write_report(findings: Findings, folder: Path, animation: tuple[str, str]) -> dict[str, Any]:
    """Write everything to ``folder``, and return the summary that ``study.json`` holds."""
    site, found = findings.site, findings.found
    tables = {
        "verdicts": pd.DataFrame(
            {"site": site.name, "approach": v.side, "worth_it": v.worth_it, "verdict": v.words}
            | _columns("saved_s", v.saved_s)
            | _columns("saved_vehicle_hours", v.saved_h)
            for v in findings.verdicts()
        ),
        "options": option_table(findings),
        "timetable": findings.timetable(),
        "what_if": pd.DataFrame(findings.what_if, columns=["case", "fixed_delay_s", "timetable_delay_s"]),
    }
    runs = findings.runs.assign(hours=[findings.hours()[window] for window in findings.runs["window"]])
    for name, table in {
        **tables,
        "runs": runs[["option", "hours", "day", "seed", "engine", *MEASURES]],
    }.items():
        write_csv(table, folder / f"{name}.csv")
    for n, window in enumerate(findings.windows, 1):
        demand = window.of(site.periods)
        modes = found.timetable[(demand.clock_s + demand.duration_s // 2) // SLOT_S]
        export_episode(found.setup.scenario(demand), 0, folder / "sumo" / f"peak-{n}.rou.xml", modes)
    summary = {
        "format": RESULT_FORMAT,
        "site": site.name,
        "worth_it": bool(tables["verdicts"]["worth_it"].any()),
        "lanes": {side: arm.lanes for side, arm in site.junction.arms.items()},
        "lanes_assumed": site.lanes_assumed,
        "overloaded": bool(tables["options"]["delay_s"][0] > _OVERLOADED_S),
        "day": str(site.day) if site.day else None,
        "check_days": sorted(set(findings.runs["day"]) - {"", str(site.day)}),
        "hours": findings.hours(),
        "seeds": sorted(set(findings.runs["seed"])),
        "signals": found.setup.signals,
        **{name: json.loads(table.to_json(orient="records")) for name, table in tables.items()},
        "problems": site.problems,
        "assumptions": site.assumptions,
        "versions": {"dynalane": __version__, "sumo": sumo_version()},
    }
    write_text(folder / "study.json", json.dumps(summary, indent=2) + "\n")
    write_text(folder / "report.html", _page(findings, summary, animation))
    return summary


def _page(findings: Findings, summary: dict[str, Any], animation: tuple[str, str]) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    template = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    ).get_template("report.html")
    switching = bool(switches(findings.found.timetable).any())
    charted = [option for option in OPTIONS if switching or option != TIMETABLE]
    return template.render(
        study=summary,
        verdicts=findings.verdicts(),
        savings={option: findings.saving(option) for option in OPTIONS},
        switching=switching,
        day_saved_h=(findings.found.fixed_delay_s - findings.found.timetable_delay_s) / 3600,
        demand_charts={side: pictures.demand_chart(findings, side) for side in summary["lanes"]},
        queue_charts=[
            pictures.queue_chart(findings, window, charted) for window in range(len(findings.windows))
        ],
        animation=animation,
        junction=findings.site.junction,
        timing=findings.found.setup.scenario(findings.site.periods[0]).timing.resolved({}),
        worth_share=WORTH_SHARE,
        agent=AGENT,
    )
