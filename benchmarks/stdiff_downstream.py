"""Does refining matter? The queue in SUMO from true five-minute counts, and from each way of inferring them.

python benchmarks/stdiff_downstream.py FINE_COUNTS [--survey-days 7] [--days 10] [--seeds 3]

The counts are pooled to hourly approach totals. The days are the first weekdays of the test split.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dynalane.envs.scenarios.load import load_scenario
from dynalane.experiments.episodes import run_episode
from dynalane.experiments.statistics import Estimate
from dynalane.experiments.stdiff import baselines
from dynalane.experiments.stdiff.benchmark import Comparison, junction_maps, split, trained
from dynalane.flows.importers import read_counts
from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.maps import Array, Maps, whole_counts
from dynalane.stdiff_bridge.synthetic import as_table

FACTOR = (3, 12)
TRUE, NOISE = "true counts", "true counts, other seeds"


def demands(history: Maps, truth: Maps, seeds: int) -> Iterator[tuple[str, int, Array]]:
    """Each method's name, a simulator seed and the fine maps to simulate with it."""
    coarse, rng = truth.pooled(FACTOR), np.random.default_rng(0)
    samples = trained(history, None, Calendar(), Comparison(FACTOR)).infer(coarse, Calendar(), seeds).samples
    estimates = {
        "historical shares": baselines.historical_shares(history, coarse),
        "even split": baselines.even_split(coarse, FACTOR),
    }
    for seed in range(seeds):
        yield TRUE, seed, truth.values
        yield NOISE, seeds + seed, truth.values
        yield "STDiff samples", seed, samples[seed]
        for name, estimate in estimates.items():
            unbiased_ties = estimate * (1 + 1e-4 * rng.random(estimate.shape))
            yield name, seed, whole_counts(unbiased_ties, coarse.values, FACTOR)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts")
    parser.add_argument("--survey-days", type=int, default=7)
    parser.add_argument("--days", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--period", nargs=2, default=["17:00", "18:00"])
    parser.add_argument("--lanes", default="L D S S R")
    parser.add_argument("--controller", default="advanced-mp")
    args = parser.parse_args()

    fine = junction_maps(read_counts(args.counts), None)
    history, test = split(fine, Comparison(FACTOR, survey_days=args.survey_days))
    usable = ~baselines.is_weekend(test.days) & np.isfinite(test.values).all(axis=(1, 2, 3, 4))
    truth = test[np.flatnonzero(usable)[: args.days]]
    period = dict(zip(("start", "end"), args.period, strict=True))
    rows = []
    for method, seed, values in demands(history, truth, args.seeds):
        for index, day in enumerate(truth.days):
            table = as_table(Maps(truth.days, values)[index : index + 1], "benchmark")
            scenario = load_scenario("day", counts=table, lanes=args.lanes, **period)
            rows.append((day, method, run_episode(scenario, args.controller, seed)["queue"]))

    queues = pd.DataFrame(rows, columns=["day", "method", "queue"]).pivot_table("queue", "day", "method")
    print(queues.round(3).to_string())
    for method, queue in queues.drop(columns=TRUE).items():
        error = 100 * (queue / queues[TRUE] - 1)
        print(
            f"{method}: bias {Estimate.of(error).text('+.1f')}%, mean absolute error {error.abs().mean():.1f}%"
        )


if __name__ == "__main__":
    main()
