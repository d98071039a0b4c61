"""Which demand is truest? The queue from true five-minute counts, and from each way of inferring them.

python benchmarks/stdiff_downstream.py FINE_COUNTS [--missing 0.2] [--case "L D S R" 16:00 18:00]...

The last fifth of the days is cut into parts, and pooled to hourly approach totals. Each part has the week before
it as its survey, so that no one week decides the result. Weekdays from all over each part are simulated.
"""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from dynalane import load_scenario, make_controller, read_counts, refine
from dynalane.agents.rollout import play
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.world import World
from dynalane.experiments.statistics import Estimate
from dynalane.experiments.stdiff import baselines
from dynalane.experiments.stdiff.benchmark import junction_maps
from dynalane.stdiff_bridge.model.maps import Maps, random_gaps, whole_counts
from dynalane.stdiff_bridge.synthetic import as_table
from dynalane.sumo_networks.compass import SIDES

FACTOR = (3, 12)
SURVEY_DAYS = 7
TRUE = "true counts"
CASES = [
    ("L D S S R", "07:00", "09:00"),
    ("L D S R", "16:00", "18:00"),
    ("L S SR", "16:00", "18:00"),
    ("L S R", "16:00", "18:00"),
]


def table_of(maps: Maps) -> pd.DataFrame:
    """A count table, with empty counts in the gaps."""
    table = as_table(Maps(maps.days, np.nan_to_num(maps.values)), "benchmark")
    return table.assign(count=table["count"].mask(np.isnan(maps.values).swapaxes(-1, -2).ravel()))


def demands(survey: Maps, truth: Maps, missing: float, seeds: int) -> Iterator[tuple[str, int, pd.DataFrame]]:
    """Each method's name, a simulator seed and the count table to simulate with it."""
    fine = table_of(truth)
    rng = np.random.default_rng(0)
    coarse = truth.pooled(FACTOR)
    if missing:
        coarse = random_gaps(coarse, missing, rng)
    hours = pd.DatetimeIndex((truth.days[:, None] + np.arange(24).astype("timedelta64[h]")).ravel())
    totals = pd.MultiIndex.from_product([hours, SIDES], names=["time", "approach"]).to_frame(index=False)
    counted = pd.array(coarse.values.swapaxes(-1, -2).ravel(), "Int64")
    totals = totals.assign(site="benchmark", minutes=60, turn="all", count=counted)
    learned = refine(totals, survey=table_of(survey), estimate=True)
    simple = {
        "historical shares": baselines.historical_shares(survey, coarse),
        "even split": baselines.even_split(coarse, FACTOR),
    }
    for seed in range(seeds):
        yield TRUE, seed, fine
        yield "true counts, other seeds", seeds + seed, fine
        yield "default", seed, refine(totals, model=learned.model, seed=seed).table
        yield "estimate", seed, learned.table
        yield "samples", seed, refine(totals, model=learned.model, samples=1, seed=seed).table
        for name, expected in simple.items():
            unbiased_ties = expected * (1 + 1e-4 * rng.random(expected.shape))
            yield name, seed, table_of(Maps(truth.days, whole_counts(unbiased_ties, coarse.values, FACTOR)))


def days_to_simulate(truth: Maps, count: int) -> list[np.datetime64]:
    """Complete weekdays, evenly spread."""
    usable = truth.days[~baselines.is_weekend(truth.days) & np.isfinite(truth.values).all(axis=(1, 2, 3, 4))]
    return [part[0] for part in np.array_split(usable, count) if len(part)]


def simulated_queues(
    scenarios: Sequence[Scenario], seeds: Sequence[int], controller: str, engine: str
) -> list[float]:
    """Each scenario's queue. The fast engine takes them all at once."""
    size = len(scenarios) if engine == "fast" else 1
    queues = []
    for first in range(0, len(scenarios), size):
        batch = slice(first, first + size)
        with World(scenarios[batch], engine) as world:
            queues += [
                measures["queue"] for measures in play(world, make_controller(controller), seeds[batch])
            ]
    return queues


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts")
    parser.add_argument("--parts", type=int, default=3)
    parser.add_argument("--days", type=int, default=6, help="in each part")
    parser.add_argument("--missing", type=float, default=0, help="the share of hourly totals to lose")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--case", nargs=3, action="append", metavar=("LANES", "FROM", "TO"))
    parser.add_argument("--controller", default="advanced-mp")
    parser.add_argument("--engine", default="fast")
    args = parser.parse_args()

    fine = junction_maps(read_counts(args.counts), None)
    runs = []
    for part in np.array_split(np.arange(len(fine.days) * 8 // 10, len(fine.days)), args.parts):
        truth = fine[part]
        for method, seed, table in demands(
            fine[part[0] - SURVEY_DAYS : part[0]], truth, args.missing, args.seeds
        ):
            for day in days_to_simulate(truth, args.days):
                counts = table[table["time"].dt.normalize() == day]
                runs.append((day, method, 1000 * seed + int(day.astype(int)), counts))
    days, methods, seeds, tables = zip(*runs, strict=True)

    for lanes, start, end in args.case or CASES:
        scenarios = [
            load_scenario("day", counts=table, lanes=lanes, start=start, end=end) for table in tables
        ]
        queue = simulated_queues(scenarios, seeds, args.controller, args.engine)
        queues = pd.DataFrame({"day": days, "method": methods, "queue": queue}).pivot_table(
            "queue", "day", "method"
        )
        case = f"{lanes}, {start} to {end}"
        print(f"{case}: {len(queues)} days, with a true queue of {queues[TRUE].mean():.1f}")
        for method, queue in queues.drop(columns=TRUE).items():
            error = 100 * (queue / queues[TRUE] - 1)
            bias = Estimate.of(error).text("+.1f")
            print(f"  {method}: bias {bias}%, mean absolute error {error.abs().mean():.1f}%")


if __name__ == "__main__":
    main()
