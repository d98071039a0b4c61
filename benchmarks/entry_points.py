"""Time and peak memory of every command and Python entry point, on a usual input and on ten times as much.

    python benchmarks/entry_points.py [WORD ...]

Words choose the cases whose names contain them. The inputs are synthetic. Each case runs in a new process, so its
time includes starting Python and importing; run it once before, so that the kernels are compiled.
"""

import itertools
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import xml.etree.ElementTree as ET
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from dynalane.sumo_networks.tools import run_tool

_DAYS = 30
_VECTOR = "import gymnasium as g, dynalane; e = g.make_vec('dynalane/Intersection-v0', {n}, engine='fast')"
_SINGLE = (
    "import gymnasium as g, dynalane; e = g.make('dynalane/Intersection-v0', scenario='day', duration_s={n})"
)
_NETWORK = "import gymnasium as g, dynalane; e = g.make('dynalane/Network-v0', scenario='corridor-{n}')"
_NETWORKS = (
    "import gymnasium as g, dynalane; e = g.make_vec('dynalane/Network-v0', 2, scenario='corridor-{n}')"
)
_SB3 = (
    "from dynalane.envs.sb3 import Sb3VecEnv; e = Sb3VecEnv(2, scenario='corridor-{n}'); e.reset(); "
    "[e.step([e.action_space.sample() for _ in range(e.num_envs)]) for _ in range(100)]"
)
_STEPS = "; e.reset(seed=0); [e.step(e.action_space.sample()) for _ in range(100)]"
_SNAPSHOTS = "; e.reset(seed=0); [e.restore(e.snapshot(n % e.num_envs)) for n in range(100)]"
_BY_LANE = "; e.reset(seed=0); [e.view(e.step(e.action_space.sample())[0]).lane_vehicles for _ in range(100)]"

# What {n} stands for, its usual value, and the command. A later case may read what an earlier one wrote.
CASES = {
    "import dynalane": ("", 0, "-c 'import dynalane'"),
    "--help": ("", 0, "--help"),
    "gym.make, 100 steps": ("s", 8640, f'-c "{_SINGLE}{_STEPS}"'),
    "make_vec, 100 steps": ("members", 256, f'-c "{_VECTOR}{_STEPS}"'),
    "snapshot and restore, 100 times": ("members", 256, f'-c "{_VECTOR}{_SNAPSHOTS}"'),
    "counts by lane, 100 steps": ("members", 256, f'-c "{_VECTOR}{_BY_LANE}"'),
    "Network-v0, 100 steps": ("signals", 3, f'-c "{_NETWORK}{_STEPS}"'),
    "Network-v0 by make_vec, 100 steps": ("signals", 3, f'-c "{_NETWORKS}{_STEPS}"'),
    "Sb3VecEnv on a corridor, 100 steps": ("signals", 3, f'-c "{_SB3}"'),
    "parallel_env, reset": (
        "signals",
        9,
        "-c \"import dynalane; dynalane.parallel_env('corridor-{n}').reset()\"",
    ),
    "counts": ("days", _DAYS, "counts fine-{n}.csv --out table.csv --force"),
    "flows": ("x a day", 1, "flows day --scale {n} --out day.rou.xml --force"),
    "refine --survey": (
        "days",
        _DAYS,
        "refine hourly-{n}.csv --survey week.csv --save-model m-{n} --out {n}.csv",
    ),
    "refine --model": ("days", _DAYS, "refine hourly-{n}.csv --model m-{n} --out {n}.csv --force"),
    "stdiff train, 20 steps": ("days", 7, "stdiff train city-{n}.npz --steps 20 --out city-{n}"),
    "stdiff infer": ("days", 7, "stdiff infer pooled-{n}.npz --model city-7 --out inferred-{n}.npz"),
    "run, a tuned rule": ("h", 2, "run day --from 02:00 --to {end}"),
    "run, mtgad-plus": ("h", 2, "run day --from 02:00 --to {end} --controller mtgad-plus"),
    "foresight": (
        "s",
        180,
        "-c \"import dynalane; dynalane.run_episode('tidal', 'foresight', engine='fast', duration_s={n})\"",
    ),
    "run --sensors": (
        "h",
        2,
        "run day --from 02:00 --to {end} --no-tune --sensors noise=0.2 --sensors range_m=100 --sensors delay_s=10",
    ),
    "run --protocol": ("signals", 3, "run corridor-{n} --protocol resco --no-tune --engine fast"),
    "train for 1 s": ("days", _DAYS, "train mtgad-plus --counts fine-{n}.csv --budget 1s --out agent-{n}"),
    "train for a number of steps": ("steps", 20_000, "train mtgad-plus --steps {n} --out stepped-{n}"),
    "bench, fast engine": (
        "seeds",
        5,
        "bench --engine fast --seeds {n} --controller actuated --out bench-{n}",
    ),
    "bench again, one more controller": (
        "seeds",
        5,
        "bench --engine fast --seeds {n} --controller webster --no-tune --out bench-{n}",
    ),
    "dynalane.bench, two pooled models": (
        "seeds",
        2,
        "-c \"import dynalane; dynalane.bench('pooled-{n}', ['a=mtgad', 'a=mtgad-plus'], seeds={n}, engine='fast')\"",
    ),
    "dynalane.run_episode": (
        "h",
        2,
        "-c \"import dynalane; dynalane.run_episode('day', 'actuated', engine='fast', start='02:00', end='{end}')\"",
    ),
    "study of a peak": ("days", _DAYS, "study fine-{n}.csv --from 07:00 --to 09:00 --out study-{n}"),
    "screen": ("sites", 20, "screen row-{n}.csv --out screen-{n}"),
    "network import-cityflow": (
        "trips",
        10_000,
        "network import-cityflow road.json flow-{n}.json --out cf-{n}",
    ),
    "network show": ("signals", 20, "network show row-{n}.net.xml"),
    "network add-dynamic-lanes": (
        "signals",
        20,
        "network add-dynamic-lanes row-{n}.net.xml --out dynamic-{n}",
    ),
    "network add-dynamic-lanes --widen": (
        "signals",
        20,
        "network add-dynamic-lanes row-{n}.net.xml --widen --out widened-{n}",
    ),
    "flows --network": ("signals", 20, "flows row-{n}.csv --network row-{n}.net.xml --out row-{n}.rou.xml"),
}


def write_counts(folder: Path) -> None:
    import pandas as pd

    from dynalane.flows.table import write_table
    from dynalane.stdiff_bridge.synthetic import synthetic_counts

    fine, first = synthetic_counts("2022-12-26", 7 + 10 * _DAYS, seed=0), pd.Timestamp("2023-01-02")
    write_table(fine[fine["time"] < first], folder / "week.csv")
    for days in (_DAYS, 10 * _DAYS):
        part = fine[fine["time"].between(first, first + pd.Timedelta(days=days), inclusive="left")]
        totals = part.assign(time=part["time"].dt.floor("h"), minutes=60, turn="all")
        keys = ["site", "time", "minutes", "approach", "turn"]
        write_table(part, folder / f"fine-{days}.csv")
        write_table(totals.groupby(keys, as_index=False)["count"].sum(), folder / f"hourly-{days}.csv")


def write_grids(folder: Path) -> None:
    from dynalane.stdiff_bridge.model.maps import pool

    random = np.random.default_rng(0)
    for days in (7, 70):
        flow = random.poisson(random.uniform(1, 40, (2, 16, 16)), (24 * days, 2, 16, 16))
        times = np.datetime64("2024-05-06T00:00") + 60 * np.arange(len(flow))
        np.savez(folder / f"city-{days}.npz", flow=flow, time=times)
        np.savez(folder / f"pooled-{days}.npz", flow=pool(flow, (2, 2)), time=times)


def write_signal_counts(network: Path, path: Path) -> None:
    """An hour of the same turning counts at every signal, each site named as its signal is."""
    sites = [logic.get("id") for logic in ET.parse(network).iter("tlLogic")]
    turns = {"left": 5, "straight": 20, "right": 5}
    rows = [
        f"{site},2024-05-06 07:{minute:02},5,{side},{turn},{count}\n"
        for site, minute, side, (turn, count) in itertools.product(
            sites, range(0, 60, 5), "NESW", turns.items()
        )
    ]
    path.write_text("site,time,minutes,approach,turn,count\n" + "".join(rows))


def write_networks(folder: Path) -> None:
    for signals in (20, 200):
        grid = f"--grid --grid.x-number {signals // 2} --grid.y-number 2 --grid.length 300 --grid.attach-length 300"
        lanes = "--default.lanenumber 3 --turn-lanes 1 --turn-lanes.length 120 --no-turnarounds --tls.guess"
        run_tool("netgenerate", *f"{grid} {lanes} -o row-{signals}.net.xml".split(), cwd=folder)
        write_signal_counts(folder / f"row-{signals}.net.xml", folder / f"row-{signals}.csv")
    points = [{"x": x, "y": 0} for x in (0, 300)]
    road = {"id": "r", "points": points, "lanes": [{"width": 3.2, "maxSpeed": 14}]}
    roads = [road | {"startIntersection": "0", "endIntersection": "1"}]
    ends = [{"id": str(n), "point": point, "virtual": True} for n, point in enumerate(points)]
    (folder / "road.json").write_text(json.dumps({"intersections": ends, "roads": roads}))
    car = {
        "length": 5,
        "minGap": 2.5,
        "maxSpeed": 14,
        "usualPosAcc": 2,
        "usualNegAcc": 4.5,
        "headwayTime": 1.5,
    }
    for trips in (10_000, 100_000):
        flows = [
            {"vehicle": car, "route": ["r"], "interval": 1, "startTime": n, "endTime": n}
            for n in range(trips)
        ]
        (folder / f"flow-{trips}.json").write_text(json.dumps(flows))


def measure(command: str, size: int, folder: Path) -> str:
    words = shlex.split(command.format(n=size, end=f"{2 + size:02}:00"))
    words = [sys.executable, *([] if words[0] == "-c" else ["-m", "dynalane"]), *words]
    with tempfile.TemporaryFile("w+") as said:
        start = time.perf_counter()
        child = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=said)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        said.seek(0)
        return (
            f"failed: {said.read()[-300:]}"
            if status
            else f"{seconds:.1f} s, {usage.ru_maxrss / 2**20:.2f} GB"
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        # A child starts with its parent's peak memory, so the inputs are made in a process of their own.
        with ProcessPoolExecutor(1) as maker:
            for write in (write_counts, write_grids, write_networks):
                maker.submit(write, Path(name)).result()
        print("| | Usual input | Time, memory | Ten times the input |\n|---|---|---|---|")
        for case, (unit, usual, command) in CASES.items():
            if not sys.argv[1:] or any(word in case for word in sys.argv[1:]):
                small = measure(command, usual, Path(name))
                large = measure(command, 10 * usual, Path(name)) if usual else ""
                print(
                    f"| `{case}` | {f'{usual:,} {unit}' if usual else ''} | {small} | {large} |", flush=True
                )


if __name__ == "__main__":
    main()
