"""The demo's input: synthetic hourly turning counts with a detector outage."""

import numpy as np
import pandas as pd

from dynalane.flows import synthetic
from dynalane.sumo_networks.compass import SIDES, TURNS

_DAY, _HOURS, _OUTAGE_HOURS = "2025-03-04", range(6, 20), (11, 12)
_LEVEL = 1.15


def demo_counts() -> pd.DataFrame:
    """A count table of the built-in ``day`` from 06:00 to 20:00, with E's detectors down for two hours."""
    day, random = synthetic.day(), np.random.default_rng(0)
    rows = []
    for hour in _HOURS:
        counts = random.poisson(_LEVEL * day.window(hour * 3600, (hour + 1) * 3600).counts.sum((0, 3)))
        for (side, turn), count in np.ndenumerate(counts):
            missing = SIDES[side] == "E" and hour in _OUTAGE_HOURS
            rows.append(
                (
                    "synthetic",
                    pd.Timestamp(f"{_DAY} {hour}:00"),
                    60,
                    SIDES[side],
                    TURNS[turn],
                    None if missing else count,
                )
            )
    return pd.DataFrame(rows, columns=["site", "time", "minutes", "approach", "turn", "count"]).astype(
        {"count": "Int64"}
    )
