"""The demo: a study of synthetic hourly turning counts with a detector outage."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynalane.envs.scenarios.overrides import Options
from dynalane.experiments.study.conduct import conduct
from dynalane.experiments.study.report import outputs
from dynalane.experiments.study.site import Site
from dynalane.experiments.study.summary import Prices
from dynalane.files import claim, guard_outputs
from dynalane.flows import synthetic
from dynalane.flows.importers import read_counts
from dynalane.flows.table import COLUMNS, write_table
from dynalane.sumo_networks.compass import SIDES, TURNS

_DAY = "2025-03-04"
_HOURS = range(6, 20)
_OUTAGE_HOURS = (11, 12)
_SCALE = 1.15
_TODAY = "L S S R"
_SEEDS = range(3)


def demo(out: Path, jobs: int | None = None, force: bool = False) -> dict[str, Any]:
    """Write the demo's counts to ``out``, study them there, and return the summary."""
    counts = out / "counts.csv"
    guard_outputs(*outputs(out), counts, inputs=[], force=force)
    with claim(out):
        write_table(demo_counts(), counts)
        site = Site.counted(counts.name, read_counts(counts), Options(), _TODAY, {})
        site.days.assumptions.insert(0, "The counts are synthetic.")
        return conduct(site, out, _SEEDS, jobs, Prices())


def demo_counts() -> pd.DataFrame:
    """A count table of the built-in ``day`` from 06:00 to 20:00, with E's detectors down for two hours."""
    day = synthetic.day()
    random = np.random.default_rng(0)
    rows = []
    for hour in _HOURS:
        time = pd.Timestamp(f"{_DAY} {hour}:00")
        counts = random.poisson(_SCALE * day.window(hour * 3600, (hour + 1) * 3600).counts.sum((0, 3)))
        for (side, turn), count in np.ndenumerate(counts):
            missing = SIDES[side] == "E" and hour in _OUTAGE_HOURS
            rows.append(("synthetic", time, 60, SIDES[side], TURNS[turn], None if missing else count))
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype({"count": "Int64"})
