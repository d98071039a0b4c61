"""A benchmark's summary for reading: as Markdown, and as LaTeX for a paper."""

from typing import Any

import numpy as np
import pandas as pd

from dynalane.experiments.bench.tables import COMPARED, OVERALL
from dynalane.experiments.statistics import Estimate

_CAPTIONS = {"queue": "Queue per lane", "delay_s": "Delay (s)", "travel_s": "Travel time (s)"}
_FORMS = {"queue": ".2f", "delay_s": ".1f", "travel_s": ".1f"}
_REMARKS = {
    "trained_on_this_day": "trained on this day",
    "outdated": "its files have changed since",
    "knows_future": "a reference that knows the future",
}
_SCENARIOS_ABREAST = 4
_EQUAL_STEPS = 1.05  # a learner overshoots its steps by up to one batch
_MARKDOWN = {ord(mark): f"\\{mark}" for mark in "\\|<[*`"} | {ord("\n"): " "}
_LATEX = {ord(mark): f"\\{mark}" for mark in "&%$#_{}"} | str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after a row's end, it and the star would be read as options
        "*": "{*}",
        "\n": " ",
    }
)

Row = dict[str, Any]


def markdown(summary: pd.DataFrame, episodes: pd.DataFrame) -> str:
    """One table for each scenario, best first, with each jam's time and place beneath."""
    lines = []
    for scenario, rows in summary.groupby("scenario", sort=False):
        ranked = sorted(rows.to_dict("records"), key=lambda row: (row["jammed"] > 0, row["queue"]))
        cells = [_markdown_cells(row) for row in ranked]
        heading = ["controller", "queue", "change (95% interval)", "delay_s", "change (95% interval)"]
        heading += ["travel_s", "lane switches", "episodes", "jammed"]
        widths = [max(map(len, column)) for column in zip(heading, *cells, strict=True)]
        table = [heading, ["-" * width for width in widths], *cells]
        lines += [f"## {scenario.translate(_MARKDOWN)}", ""]
        lines += ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in table]
        lines += ["", *_jam_lines(episodes[episodes["scenario"] == scenario])]
    lines += _training_lines(episodes)
    return "\n".join(lines)


def latex(summary: pd.DataFrame) -> str:
    """For each measure, controllers by scenarios. It needs the ``booktabs`` package."""
    rows = summary[summary["scenario"] != OVERALL]
    lines = [r"% Needs \usepackage{booktabs}."]
    for key in COMPARED:
        scenarios = list(rows.dropna(subset=key)["scenario"].unique())
        for first in range(0, len(scenarios), _SCENARIOS_ABREAST):
            lines += _latex_table(
                rows[rows["scenario"].isin(scenarios[first : first + _SCENARIOS_ABREAST])], key
            )
    return "\n".join(lines) + "\n"


def _markdown_cells(row: Row) -> list[str]:
    remarks = "".join(f" ({text})" for flag, text in _REMARKS.items() if row[flag])
    return [
        row["controller"].translate(_MARKDOWN) + remarks,
        _number(row["queue"], ".2f"),
        _change(row, "queue"),
        _number(row["delay_s"], ".1f"),
        _change(row, "delay_s"),
        _number(row["travel_s"], ".1f"),
        _number(row["lane_switches"], ".1f"),
        f"{row['episodes']}" + (f" of {row['models']} models" if row["models"] > 1 else ""),
        _number(row["jammed"], ".0f"),
    ]


def _number(value: float, form: str) -> str:
    return "" if np.isnan(value) else format(value, form)


def _change(row: Row, key: str) -> str:
    if row["jammed"] > 0:
        return f"jammed in {row['jammed']:.0f} of {row['episodes']}"
    if row["controller"] == row["reference"]:
        return "reference"
    change = Estimate(row[f"{key}_change"], row[f"{key}_change_low"], row[f"{key}_change_high"])
    return "not comparable" if np.isnan(change.mean) else change.text("+.1%")


def _jam_lines(episodes: pd.DataFrame) -> list[str]:
    lines = []
    for one in episodes[episodes["jammed"].eq(True)].to_dict("records"):
        text = f"{one['model']} jammed on seed {one['seed']}, from {one['jam_since_s']:.0f} s, at {one['jam_where']}."
        lines.append(f"- {text.translate(_MARKDOWN)}")
    return [*lines, ""] if lines else []


def _training_lines(episodes: pd.DataFrame) -> list[str]:
    steps = (
        episodes.dropna(subset="training_steps").groupby("controller", sort=False)["training_steps"].mean()
    )
    if steps.empty or steps.max() <= _EQUAL_STEPS * steps.min():
        return []
    each = "; ".join(f"{label.translate(_MARKDOWN)}, {count:,.0f}" for label, count in steps.items())
    return [f"The learners were not trained for equal steps: {each}.", ""]


def _latex_table(rows: pd.DataFrame, key: str) -> list[str]:
    scenarios = list(rows["scenario"].unique())
    best = rows[~(rows["jammed"] > 0) & ~rows["knows_future"]].groupby("scenario")[key].min()
    cells = {
        (row["controller"], row["scenario"]): _latex_cell(row, key, best) for row in rows.to_dict("records")
    }
    body = [
        " & ".join([label.translate(_LATEX), *(cells.get((label, name), "--") for name in scenarios)])
        + r" \\"
        for label in rows["controller"].unique()
    ]
    over = "training and evaluation seeds" if (rows["models"] > 1).any() else "evaluation seeds"
    caption = rf"{_CAPTIONS[key]}: the mean and its 95\% interval over {over}. The lowest is in bold."
    for n, (flag, text) in enumerate(_REMARKS.items()):
        caption += f" $^{'abc'[n]}${text.capitalize()}." * bool(rows[flag].any())
    return [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{l{'r' * len(scenarios)}}}",
        r"\toprule",
        " & ".join(["Controller", *(name.translate(_LATEX) for name in scenarios)]) + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]


def _latex_cell(row: Row, key: str, best: pd.Series) -> str:
    if row["jammed"] > 0:
        return _change(row, key)
    if np.isnan(row[key]):
        return "--"
    text = format(row[key], _FORMS[key])
    if row[key] == best.get(row["scenario"]):
        text = rf"\mathbf{{{text}}}"
    if half := _number(row[f"{key}_high"] - row[key], _FORMS[key]):
        text += rf" \pm {half}"
    marks = "".join(mark for mark, flag in zip("abc", _REMARKS, strict=True) if row[flag])
    return f"${text}^{{{marks}}}$" if marks else f"${text}$"
