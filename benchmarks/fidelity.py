"""Run both engines over a grid of cases, and plot one against the other.

python benchmarks/fidelity.py --out docs/images/fidelity.png [--counts FILE --day YYYY-MM-DD ...]
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, NullFormatter
from scipy.stats import spearmanr

from dynalane.agents.heuristics.base import cycles, lanes_open
from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.heuristics.lanes import Static
from dynalane.agents.heuristics.signals import Webster
from dynalane.agents.heuristics.webster import critical_ratios, flow_ratios
from dynalane.agents.rollout import play
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World

RULES = (
    "webster+static",
    "webster+schedule",
    "actuated+queue",
    "max-pressure+schedule",
    "advanced-mp+static",
    "advanced-mp+schedule",
)
FLOORS = {"queue": 0.1, "delay_s": 2.0}


class EqualGreens(Webster):
    """The four phases, each green for the same time."""

    def __init__(self, green_s: int) -> None:
        super().__init__()
        self.green_s = green_s

    def greens_s(self, period: Any, lanes: Any, modes: Any) -> Any:
        return self.cycle.basic * float(self.green_s)


class Case(NamedTuple):
    name: str
    scenario: dict[str, Any]
    controllers: tuple[str | int, ...]  # a rule, or the seconds of equal greens


def cases(counts: list[Path], day: str) -> Iterator[Case]:
    swap = {"start": "00:30", "end": "01:30"}
    for lanes, name in itertools.product(("D L S R", "L D S R"), ("tidal-light", "tidal-medium", "tidal")):
        yield Case(
            f"{name}, {lanes}",
            {"scenario": name, "lanes": lanes, **swap},
            RULES if lanes[0] == "D" or name == "tidal" else RULES[-2:],
        )
    for scale in (0.5, 0.9, 1.25):
        yield Case(
            f"balanced x{scale}", {"scenario": "balanced", "scale": scale, "end": "01:00"}, (10, 20, 30)
        )
    yield Case(
        "balanced, L S SR",
        {"scenario": "balanced", "lanes": "L S SR", "end": "01:00"},
        (20, "actuated", "advanced-mp"),
    )
    yield Case(
        "tidal x1.3", {"scenario": "tidal", "scale": 1.3, **swap}, ("advanced-mp+schedule", "webster+random")
    )
    yield Case("tidal, 23% loss", {"scenario": "tidal", "saturation_loss": 0.23, **swap}, RULES[-1:])
    yield Case(
        "day, lorries", {"scenario": "day", "lanes": "L D S SR", "start": "07:00", "end": "08:00"}, RULES[2:4]
    )
    other = {"reaction_s": 1.3, "accel_ms2": 2.0}
    yield Case("other drivers", {"scenario": "tidal-medium", "drivers": other, **swap}, RULES[-1:])
    for path, (start, end) in itertools.product(counts, (("07:00", "08:00"), ("16:00", "17:00"))):
        settings = {
            "scenario": "day",
            "counts": path,
            "day": day,
            "lanes": "L D S S R",
            "start": start,
            "end": end,
        }
        yield Case(
            f"{path.name.split('.')[0]} {start}",
            settings,
            ("webster+static", "actuated+queue", "advanced-mp+schedule"),
        )


def saturation(world: World, controller: RuleController) -> float:
    """The highest degree of saturation in any quarter hour: under equal greens, or else the longest cycle."""
    spec = world.spec()
    cycle = cycles(spec)._make(part[0] for part in cycles(spec))
    modes = (
        controller.lanes.table[0]
        if hasattr(controller.lanes, "table")
        else np.zeros((1, spec.shape.dynamic_lanes))
    )
    per_hour = spec.expected(0).means(np.arange(0, spec.timing["duration_s"][0] + 1, 900))
    critical = critical_ratios(cycle, flow_ratios(cycle, per_hour, lanes_open(spec, 0, modes)))
    if isinstance(controller.signals, EqualGreens):
        return float(critical.max() * 4 * (controller.signals.green_s + 5) / controller.signals.green_s)
    return float(critical.sum(-1).max() / (1 - 20 / 130))


def measure(case: Case, seeds: list[int]) -> Iterator[dict[str, Any]]:
    scenario = load_scenario(**case.scenario)
    for name in case.controllers:
        controller = (
            RuleController.parse(name)
            if isinstance(name, str)
            else RuleController(EqualGreens(name), Static())
        )
        with World([scenario]) as sumo, World([scenario], "fast") as fast:
            runs = {
                label: [play(world, controller, [seed])[0] for seed in seeds]
                for label, world in (("fast", fast), ("sumo", sumo))
            }
            row = {"case": case.name, "controller": name, "saturation": saturation(sumo, controller)}
        yield row | {
            f"{key}_{label}": np.mean([run[key] for run in runs[label]]) for key in FLOORS for label in runs
        }


def summarise(table: pd.DataFrame) -> None:
    for key, floor in FLOORS.items():
        error = table[f"{key}_fast"] - table[f"{key}_sumo"]
        table[f"{key}_error"] = error / table[f"{key}_sumo"]
        table[f"{key}_ok"] = (
            table[f"{key}_error"].abs() <= np.where(table["saturation"] > 0.9, 0.2, 0.1)
        ) | (error.abs() <= floor)
    print(table.round(2).to_string(index=False))
    for (above, part), key in itertools.product(table.groupby(table["saturation"] > 0.9), FLOORS):
        errors = part[f"{key}_error"]
        print(
            f"{'above' if above else 'up to'} 90%, {key}: {part[f'{key}_ok'].sum()} of {len(part)} within the limit; "
            f"median error {errors.abs().median():.1%}, worst {errors.abs().max():.1%}, mean {errors.mean():+.1%}"
        )
    ranks = [
        spearmanr(p["queue_fast"], p["queue_sumo"])[0]
        for _, p in table.groupby("case")
        if len(p) == len(RULES)
    ]
    print("Spearman of six controllers in each case:", np.round(ranks, 2))


def plot(table: pd.DataFrame, out: Path) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
    for axis, key in zip(axes, FLOORS, strict=True):
        ends = np.array([table[f"{key}_sumo"].min() * 0.8, table[f"{key}_sumo"].max() * 1.2])
        axis.fill_between(ends, ends * 0.9, ends * 1.1, color="0.87", label="within 10%")
        for above, part in table.groupby(table["saturation"] > 0.9):
            axis.loglog(
                part[f"{key}_sumo"],
                part[f"{key}_fast"],
                "^" if above else "o",
                ms=4,
                label=f"{'above' if above else 'up to'} 90% saturation",
            )
        axis.set(title=key, xlabel="SUMO", ylabel="fast engine")
        for scale in (axis.xaxis, axis.yaxis):
            scale.set(
                major_locator=LogLocator(subs=(1, 2, 5)),
                major_formatter="{x:g}",
                minor_formatter=NullFormatter(),
            )
    axes[0].legend()
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--counts", type=Path, nargs="*", default=[])
    parser.add_argument("--day", default="2015-09-15")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    results = pd.DataFrame(
        row for case in cases(arguments.counts, arguments.day) for row in measure(case, arguments.seeds)
    )
    summarise(results)
    plot(results, arguments.out)
