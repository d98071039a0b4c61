"""Do neighbours help? Each site's hourly approach totals in gaps, refined alone and with the other sites.

python benchmarks/stdiff_neighbours.py FINE_COUNTS FINE_COUNTS... [--history-days 0]

Each file holds one site's five-minute turning counts. The last fifth of the days is pooled to hourly approach
totals, and the week before is the survey. Every fifth day is lost in turn, so each day is scored once.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from dynalane import read_counts, refine
from dynalane.flows.faults import find_faults

KEYS = ["site", "time", "approach"]
EVERY_DAYS = 5


def hourly(fine: pd.DataFrame) -> pd.DataFrame:
    """Approach totals; missing where any part is."""
    groups = fine.assign(time=fine["time"].dt.floor("h")).groupby(KEYS, as_index=False)
    return groups["count"].sum(skipna=False).assign(minutes=60, turn="all")


def losses(totals: pd.DataFrame, site: str, first: pd.Timestamp) -> Iterator[tuple[str, pd.Series]]:
    """Each kind of gap, and the rows that it takes."""
    day = (totals["time"] - first).dt.days
    own = (totals["site"] == site) & (day >= 0)
    for offset in range(EVERY_DAYS):
        yield "whole days", own & (day % EVERY_DAYS == offset)
    yield "the middle three weeks", own & (abs(day - day.max() // 2) <= 10)
    yield "20% of all sites' counts", (day >= 0) & (np.random.default_rng(0).random(len(totals)) < 0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--history-days", type=int, default=0, help="earlier days of totals in the file")
    args = parser.parse_args()

    fine = pd.concat([read_counts(path).assign(site=path.name) for path in args.files], ignore_index=True)
    fine["count"] = fine["count"].mask(find_faults(fine).notna())
    days = np.unique(fine["time"].dt.normalize())
    first = pd.Timestamp(days[len(days) * 8 // 10])
    survey = fine[fine["time"].between(first - pd.Timedelta(days=7), first, inclusive="left")]
    totals = hourly(fine[fine["time"] >= first - pd.Timedelta(days=args.history_days)])
    model = refine(totals, survey=survey, estimate=True).model

    errors = []
    for site in totals["site"].unique():
        for gaps, lost in losses(totals, site, first):
            gappy = totals.assign(count=totals["count"].mask(lost))
            for method, table in (("alone", gappy[gappy["site"] == site]), ("together", gappy)):
                filled = hourly(refine(table, model=model, site=site).table)
                both = totals[lost].dropna().merge(filled, on=KEYS)
                error = (both["count_x"] - both["count_y"]).abs().astype(float)
                errors.append(pd.DataFrame({"gaps": gaps, "site": site, "method": method, "error": error}))
    table = pd.concat(errors).pivot_table("error", ["gaps", "site"], "method")
    table["lower by %"] = 100 * (1 - table["together"] / table["alone"])
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
