"""Time and peak memory of refining a day, a year, and a day with a week's survey, on synthetic counts.

python benchmarks/stdiff_speed.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from dynalane.flows.table import write_table
from dynalane.stdiff_bridge.bridge import refine
from dynalane.stdiff_bridge.synthetic import synthetic_counts


def hourly_totals(fine: pd.DataFrame) -> pd.DataFrame:
    totals = fine.assign(time=fine["time"].dt.floor("h"), minutes=60, turn="all")
    return totals.groupby(["site", "time", "minutes", "approach", "turn"], as_index=False)["count"].sum()


def time_command(name: str, *args: object) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", "dynalane", "refine", *map(str, args), "--force"]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    print(f"{name}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 2**20:.2f} GB")


def main() -> None:
    fine = synthetic_counts("2022-12-25", 7 + 365, seed=0)
    survey, year = fine[fine["time"] < "2023-01-01"], hourly_totals(fine[fine["time"] >= "2023-01-01"])
    day = year[year["time"] < "2023-01-02"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for table, file in ((survey, "survey.csv"), (year, "year.csv"), (day, "day.csv")):
            write_table(table, folder / file)
        out, model = ("--out", folder / "fine.csv"), folder / "model"
        learning = ("--survey", folder / "survey.csv", "--save-model", model)
        time_command("command: a day, learning from a week's survey", folder / "day.csv", *learning, *out)
        time_command("command: a day", folder / "day.csv", "--model", model, *out)
        time_command("command: a year", folder / "year.csv", "--model", model, *out)
        time_command(
            "command: a year, one sample", folder / "year.csv", "--model", model, "--samples", 1, *out
        )
        for samples in (0, 10):
            refine(day, model=model, samples=samples)  # the first call pays for imports
            start = time.perf_counter()
            refine(day, model=model, samples=samples)
            print(f"Python: a day, {samples} samples: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
