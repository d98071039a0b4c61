"""A benchmark's tables: every episode, and each controller against the best rule with paired intervals."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dynalane.agents.heuristics.controller import RuleController
from dynalane.experiments.episodes import MEASURES
from dynalane.experiments.statistics import Estimate

OVERALL = "all (geometric mean)"
_COMPARED = ("queue", "delay_s")


def episode_table(results: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """One row for each episode."""
    return pd.DataFrame(
        {"scenario": result["setting"], "controller": result["label"], "seed": result["seed"]}
        | {name: result[name] for name in (*MEASURES, "engine", "trained_on_this_day", "format")}
        | {"as_run": result["controller"], "synthetic": result["scenario"]["synthetic"], **result["versions"]}
        for result in results
    )


def summary_table(episodes: pd.DataFrame) -> pd.DataFrame:
    """Means over seeds, and the change from each scenario's reference on the same seeds.

    The reference is the rule with the shortest queue or, with no rule, the first controller. A change is the
    geometric mean of the seeds' ratios, less one.
    """
    rows = [row for name, runs in episodes.groupby("scenario", sort=False) for row in _compare(name, runs)]
    table = pd.DataFrame(rows)
    if (scenarios := table["scenario"].nunique()) > 1:
        for controller, own in table.groupby("controller", sort=False):
            if len(own) == scenarios:
                logs = {
                    key: pd.concat(list(own[f"{key}_logs"]), axis=1).dropna().mean(axis=1)
                    for key in _COMPARED
                }
                means = {key: float(np.exp(np.log(own[key].clip(lower=1e-9)).mean())) for key in _COMPARED}
                rows.append(
                    {
                        "scenario": OVERALL,
                        "controller": controller,
                        "reference": "each scenario's",
                        **means,
                        **_changes(logs),
                    }
                )
    return pd.DataFrame(rows).drop(columns=[f"{key}_logs" for key in _COMPARED])


def _compare(scenario: str, runs: pd.DataFrame) -> Iterator[dict[str, Any]]:
    by_controller = {name: own.set_index("seed") for name, own in runs.groupby("controller", sort=False)}
    rules = [name for name in by_controller if RuleController.parse(name)]
    reference = min(
        rules, key=lambda name: by_controller[name]["queue"].mean(), default=next(iter(by_controller))
    )
    for name, own in by_controller.items():
        logs = {
            key: np.log((own[key] + 1e-9) / (by_controller[reference][key] + 1e-9)).dropna()
            for key in _COMPARED
        }
        row = {"scenario": scenario, "controller": name, "reference": reference, "seeds": len(own)}
        for key in _COMPARED:
            row |= dict(zip((key, f"{key}_low", f"{key}_high"), Estimate.of(own[key]), strict=True))
        row |= {"max_wait_s": own["max_wait_s"].max(), "lane_switches": own["lane_switches"].mean()}
        yield (
            row
            | _changes(logs)
            | {"trained_on_this_day": own["trained_on_this_day"].any()}
            | {f"{key}_logs": logs[key] for key in logs}
        )


def _changes(logs: dict[str, pd.Series]) -> dict[str, float]:
    return {
        f"{key}_change{end}": float(np.expm1(value))
        for key in logs
        for end, value in zip(("", "_low", "_high"), Estimate.of(logs[key]), strict=True)
    }


def markdown(summary: pd.DataFrame) -> str:
    """The summary for reading, one table for each scenario, best first."""
    lines = []
    for scenario, rows in summary.groupby("scenario", sort=False):
        cells = [
            [
                "controller",
                "queue",
                "change (95% interval)",
                "delay_s",
                "change (95% interval)",
                "lane switches",
            ]
        ]
        for row in rows.sort_values("queue").to_dict("records"):
            name = _text(row["controller"]) + (
                " (trained on this day)" if row["trained_on_this_day"] is True else ""
            )
            changes = [
                "reference"
                if row["controller"] == row["reference"]
                else Estimate(*(row[f"{key}_change{end}"] for end in ("", "_low", "_high"))).text("+.1%")
                for key in _COMPARED
            ]
            switches = "" if scenario == OVERALL else f"{row['lane_switches']:.1f}"
            cells.append(
                [name, f"{row['queue']:.2f}", changes[0], f"{row['delay_s']:.1f}", changes[1], switches]
            )
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines += [
            f"## {_text(scenario)}",
            "",
            *("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells),
            "",
        ]
    return "\n".join(lines)


def _text(name: str) -> str:
    return name.translate({ord(mark): f"\\{mark}" for mark in "\\|<[*`"}).replace("\n", " ")
