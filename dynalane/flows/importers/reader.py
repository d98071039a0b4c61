"""Reading the count table's own CSV, and wide CSV with a column per movement."""

from pathlib import Path

import pandas as pd

from dynalane.flows.importers.options import ReadOptions
from dynalane.flows.table import COLUMNS, OPTIONAL_COLUMNS

_SIDE = {"NB": "S", "SB": "N", "EB": "W", "WB": "E"}
_TURN = {"L": "left", "T": "straight", "TR": "straight", "R": "right", "U": "uturn"}


def read_file(path: Path, options: ReadOptions) -> pd.DataFrame:
    """Read ``path`` into the count table."""
    table = pd.read_csv(path, dtype={"site": str}, parse_dates=["time"])
    if "count" not in table:
        minutes = options.minutes or int(table["time"].diff().mode()[0].total_seconds() // 60)
        table = table.melt("time", var_name="label", value_name="count")
        table["approach"] = table["label"].map({n: _SIDE[n[:2]] for n in table["label"].unique()})
        table["turn"] = table["label"].map({n: _TURN[n[2:].strip("_")] for n in table["label"].unique()})
        table = table.groupby(["time", "approach", "turn"], as_index=False)["count"].sum(min_count=1)
        table = table.assign(site="1", minutes=minutes)
    return table[[name for name in (*COLUMNS, *OPTIONAL_COLUMNS) if name in table]].astype({"count": "Int64"})
