"""The MT-GAD paper's own experiment and its ablations, in light and in congested traffic, judged on SUMO.

    python benchmarks/paper.py --out runs/paper

MT-GAD, FRAP and a plain DQN have the lane action, the same features, loss and steps, and the same search for a
learning rate. Whatever is finished stays in --out, so the script can be resumed.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from kept_runs import CHOOSING_SEEDS, Place

import dynalane
from dynalane.agents.mtgad.agent import MtGadSettings
from dynalane.experiments.statistics import Estimate

NETWORKS = ("mtgad", "frap", "dqn")
SCENARIOS = ("tidal-light", "tidal")
RATES = (0.001, 0.003, 0.009)
SMALL = {"envs": 128, "batch": 256}
TUNING_STEPS = 400_000
STEPS = 1_000_000
TUNING_SEED = 10
TRAINING_SEEDS = range(3)
SEEDS = range(3)
USUAL = MtGadSettings()
ABLATIONS = {
    "Means in place of attention": {"attention": False},
    "No predictor": {"predictor": False},
    "One discount": {"gamma_lane": USUAL.gamma_phase},
    "Swapped discounts": {"gamma_phase": USUAL.gamma_lane, "gamma_lane": USUAL.gamma_phase},
}


def trained(out: Path, steps: int, seed: int, **changes: Any) -> str:
    folder = out / "-".join([str(steps), str(seed), *(f"{name}={value}" for name, value in changes.items())])
    dynalane.train(
        "mtgad", folder, "random-peaks", steps=steps, seed=seed, settings=SMALL | changes, resume=True
    )
    return str(folder)


def best_rate(out: Path, network: str, places: list[Place]) -> float:
    def score(rate: float) -> float:
        model = trained(out, TUNING_STEPS, TUNING_SEED, network=network, learning_rate=rate)
        return np.log([place.runs(model, CHOOSING_SEEDS, "fast")["queue"] for place in places]).mean()

    return min(RATES, key=score)


def print_row(label: str, models: list[str], places: list[Place]) -> None:
    """The mean queue with its interval over models and seeds, then each model's own."""
    cells = []
    for place in places:
        queues = np.array([place.runs(model, SEEDS)["queue"] for model in models])
        each = ", ".join(f"{queue:.2f}" for queue in queues.mean(1))
        cells.append(f"{Estimate.pooled(queues).text('.2f')}: {each}")
    print("|", " | ".join([label, *cells]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--ablation-seeds", type=int, default=len(TRAINING_SEEDS))
    arguments = parser.parse_args()
    out = arguments.out
    places = [Place(out, name) for name in SCENARIOS]
    rates = {network: best_rate(out, network, places) for network in NETWORKS}
    for network, rate in rates.items():
        models = [trained(out, STEPS, seed, network=network, learning_rate=rate) for seed in TRAINING_SEEDS]
        print_row(f"{network}, at a rate of {rate}", models, places)
    for label, changes in ABLATIONS.items():
        seeds = range(arguments.ablation_seeds)
        print_row(
            label,
            [trained(out, STEPS, seed, learning_rate=rates["mtgad"], **changes) for seed in seeds],
            places,
        )


if __name__ == "__main__":
    main()
