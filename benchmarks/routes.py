"""Routes from counts: how true they are when the counts are coarse and gappy, and how their time grows.

python benchmarks/routes.py scaling
python benchmarks/routes.py coarse NETWORK FILE=SIGNAL... --out DIR [--simulate DAYS]
python benchmarks/routes.py control NETWORK MODEL --out DIR

``coarse`` takes a file of five-minute turning counts for each signal. The last fifth of the days is pooled to hourly
approach totals, of which a fifth is removed, and the week before is the survey. The routes of ten whole weekdays
are compared with the true counts. The inputs are left in DIR, for training on.

``control`` tunes the rules on the true counts of a model's training days, which ``coarse`` left in DIR. It then plays
the best two and the model in SUMO, on the true evening peaks of ten later weekdays.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from dynalane import checkpoints, load_scenario, read_counts, refine, run_episode
from dynalane.experiments.episodes import tuned_name
from dynalane.experiments.routes import validation
from dynalane.experiments.routes.output import write_routes
from dynalane.flows.faults import find_faults
from dynalane.flows.table import write_table
from dynalane.sumo_networks.compass import SIDES, TURNS
from dynalane.sumo_networks.tools import binary

PERIOD = {"start": "06:00", "end": "20:00"}
MISSING_SHARE = 0.2
TEST_DAYS = 10
PEAK = {"start": "16:00", "end": "18:00"}
RULES = ("webster", "actuated", "max-pressure", "advanced-mp")


def scaling(folder: Path) -> None:
    """CPU time for a row of signals 300 m apart, with synthetic 15-minute counts of 14 hours."""
    for signals in (1, 5, 50):  # the first loads the libraries
        net = folder / f"{signals}.net.xml"
        words = f"--grid --grid.x-number {max(signals, 2)} --grid.y-number 1 --grid.length 300 -L 2".split()
        words += [
            "--grid.attach-length",
            "300",
            "-j",
            "traffic_light",
            "--no-turnarounds",
            "--alphanumerical-ids",
            "false",
        ]
        subprocess.run([binary("netgenerate"), *words, "-o", net], check=True, capture_output=True)
        times = pd.date_range("2024-05-14 06:00", periods=56, freq="15min")
        sites = [f"{k}/0" for k in range(signals)]
        keys = pd.MultiIndex.from_product(
            [sites, times, SIDES, TURNS], names=["site", "time", "approach", "turn"]
        )
        table = keys.to_frame(index=False).assign(minutes=15)
        main_road = table["approach"].isin(["E", "W"]) & (table["turn"] == "straight")
        table["count"] = pd.array(np.random.default_rng(0).poisson(np.where(main_road, 200, 20)), "Int64")
        started = time.process_time()
        written = write_routes(table, net, folder / f"{signals}.rou.xml")
        if signals > 1:
            print(f"{signals} sites, {written.vehicles:,} vehicles: {time.process_time() - started:.1f} s")


def coarse(net: Path, files: list[str], out: Path, simulate: int) -> None:
    """Print the share of hourly movements within GEH 5 of the true counts, day by day."""
    pairs = (text.rsplit("=", 1) for text in files)
    true = pd.concat([read_counts(path).assign(site=signal) for path, signal in pairs], ignore_index=True)
    true.attrs = {}
    days = true["time"].dt.normalize()
    first = days.min() + (days.max() - days.min()) * 0.8
    survey = true[(days < first) & (days >= first - pd.Timedelta(days=7))]
    later = true[days >= first]
    sound = later.assign(
        time=later["time"].dt.floor("h"), count=later["count"].mask(find_faults(later).notna())
    )
    totals = sound.groupby(["site", "time", "approach"], as_index=False)["count"].sum(skipna=False)
    totals = totals.assign(minutes=60, turn="all")
    totals["count"] = totals["count"].mask(np.random.default_rng(0).random(len(totals)) < MISSING_SHARE)
    for name, table in {"true": later, "survey": survey, "hourly": totals}.items():
        write_table(table, out / f"{name}.csv.gz")
    model = refine(totals, survey=survey, save_model=out / "model", force=True).model

    whole = load_scenario(net, counts=later, days=(days.min(), days.max()), **PERIOD).days
    weekdays = [day for day in whole if day.weekday() < 5]
    simulated = np.linspace(0, TEST_DAYS - 1, simulate).round()
    for number, k in enumerate(np.linspace(0, len(weekdays) - 1, TEST_DAYS).astype(int)):
        day = weekdays[k]
        truth = load_scenario(net, counts=later, day=day, **PERIOD)
        written = write_routes(
            totals, net, out / "f.rou.xml", refining={"model": model}, day=day, force=True, **PERIOD
        )
        inferred = load_scenario(net, counts=written.files["turns"])
        models = {"routed": validation.at_speed_limit(inferred.episode(0).trips())}
        if number in simulated:
            models["simulated"], _ = validation.simulated(inferred, "advanced-mp", 0)
        table = validation.comparison(truth.match.places, truth.episode(0).counts, models)
        shares = ", ".join(f"{name} {validation.share_within(table, name):.1%}" for name in models)
        print(f"{day}: {shares} of {len(table)}", flush=True)


def control(net: Path, model: str, out: Path) -> None:
    """Print each controller's measures by day, their means, and the model's lead over the best rule."""
    true = read_counts(out / "true.csv.gz")
    trained = checkpoints.describe(Path(model))["days"]
    training = load_scenario(net, counts=true, days=(min(trained), max(trained)), **PEAK)
    queues = {
        name: np.mean([run_episode(training, name, seed, "fast")["queue"] for seed in range(3)])
        for name in (tuned_name(rule, training) for rule in RULES)
    }
    print(queues, flush=True)
    rules = sorted(queues, key=queues.__getitem__)[:2]
    true = true[true["time"].dt.normalize() > max(trained)]
    whole = load_scenario(net, counts=true, days=(true["time"].min(), true["time"].max()), **PEAK).days
    weekdays = [day for day in whole if day.weekday() < 5]
    rows = []
    for k in np.linspace(0, len(weekdays) - 1, TEST_DAYS).astype(int):
        scenario = load_scenario(net, counts=true, day=weekdays[k], **PEAK)
        for name in (*rules, model):
            result = run_episode(scenario, name, int(k))
            rows.append((weekdays[k], name, result["queue"], result["delay_s"], result["jammed"]))
            print(*rows[-1], flush=True)
    table = pd.DataFrame(rows, columns=["day", "controller", "queue", "delay_s", "jammed"])
    for measure in ("queue", "delay_s"):
        by_day = table.pivot(index="day", columns="controller", values=measure)
        best = by_day[rules].mean().idxmin()
        change = 100 * (by_day[model] / by_day[best] - 1)
        print(by_day.mean().round(3).to_string())
        print(f"{measure} against {best}: {change.mean():+.1f}% +- {2.26 * change.sem():.1f} (95%)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["scaling", "coarse", "control"])
    parser.add_argument("network", type=Path, nargs="?")
    parser.add_argument("files", nargs="*")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--simulate", type=int, default=0, help="how many of the days to run in SUMO as well")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "scaling":
            scaling(Path(scratch))
        elif arguments.what == "control":
            control(arguments.network, arguments.files[0], arguments.out)
        else:
            coarse(arguments.network, arguments.files, arguments.out or Path(scratch), arguments.simulate)
