"""Learning curves, from a model's folder or from a user's own log."""

import io
import os
import re
import warnings
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from dynalane import checkpoints
from dynalane.errors import InputError
from dynalane.experiments.bench.entrants import labelled, matching
from dynalane.text import read_text

_MOST_POINTS = 500
_HEADER = re.compile(r'(^|[,;\t])[ "]*queue[ "]*([,;\t]|$)', re.IGNORECASE)


class Curve(msgspec.Struct, frozen=True):
    """The queue during one training run. One of the two clocks may be empty."""

    queue: list[float]
    steps: list[float]
    trained_s: list[float]


def model_curve(folder: Path) -> Curve | None:
    """The curve in a checkpoint, if it has one."""
    rows = checkpoints.describe(folder).get("log")
    if not rows:
        return None
    trained_s, steps, queue = np.transpose([row[:3] for row in rows]).tolist()
    return Curve(queue, steps, trained_s)


def curve_files(given: Any) -> dict[str, list[Path]]:
    """The files that ``bench`` was given as ``curves``, by label."""
    files: dict[str, list[Path]] = {}
    for label, path in labelled(given):
        for name in matching(os.fspath(path)):
            files.setdefault(label or name, []).append(Path(name))
    return files


def read_curve(path: Path) -> Curve:
    """A CSV with ``queue`` and with ``steps``, ``trained_s`` or both; or the file of SB3's ``Monitor``."""
    if not path.is_file():
        raise InputError(f"The learning curve {path} does not exist.")
    table = _read_table(path)
    if {"r", "l", "t"} <= set(table):
        # The default reward is minus the queue, so an episode's return over its length is its mean queue.
        table = _numbers(table[["r", "l", "t"]], path)
        table = pd.DataFrame(
            {"queue": -table["r"] / table["l"], "steps": table["l"].cumsum(), "trained_s": table["t"]}
        )
    clocks = [name for name in ("steps", "trained_s") if name in table]
    if "queue" not in table or not clocks:
        raise InputError(
            f"{path} needs the column queue, and steps or trained_s; it has {', '.join(map(str, table))[:200]}."
        )
    table = _numbers(table[["queue", *clocks]], path).sort_values(clocks[0], kind="stable")
    if (table["queue"] < 0).any():
        raise InputError(
            f"{path} gives a negative queue. A curve is of the queue, which is minus the default reward."
        )
    means = table.groupby(np.arange(len(table)) * _MOST_POINTS // len(table)).mean()
    return Curve(**{name: means[name].tolist() if name in means else [] for name in Curve.__struct_fields__})


def _read_table(path: Path) -> pd.DataFrame:
    lines = [line for line in read_text(path).splitlines() if line.strip() and not line.startswith("#")]
    lines = lines[next((n for n, line in enumerate(lines) if _HEADER.search(line)), 0) :]
    separator = max(",;\t", key=lines[0].count) if lines else ","
    text = io.StringIO("\n".join(lines))
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):  # a row is too long
            table = pd.read_csv(text, sep=separator, dtype=str, index_col=False, skipinitialspace=True)
    except (ValueError, pd.errors.ParserWarning) as error:
        raise InputError(f"{path} is not a CSV table: {error}") from None
    table.columns = ["_".join(name.lower().split()) for name in table]
    if "steps" in table and table["steps"].str.fullmatch(r"\d{1,3}[.,]\d{3}").any():
        raise InputError(f"{path}: write steps as whole numbers, with no mark between the thousands.")
    if table.columns.has_duplicates:
        raise InputError(f"{path} has two columns called {table.columns[table.columns.duplicated()][0]}.")
    # Where a semicolon separates the cells, the comma is the decimal mark.
    return table.replace(",", ".", regex=True) if separator == ";" else table


def _numbers(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The rows that have every value. A logger leaves a cell empty where it had nothing to say."""
    filled = table.dropna()
    numbers = filled.apply(pd.to_numeric, errors="coerce").astype(float)
    if numbers.empty:
        raise InputError(f"{path} has no row with all of {', '.join(table)}.")
    for row, column in np.argwhere(~np.isfinite(numbers.to_numpy()))[:1]:
        raise InputError(
            f"{path}: {filled.iat[row, column]!r} under {filled.columns[column]} is not a number."
        )
    return numbers
