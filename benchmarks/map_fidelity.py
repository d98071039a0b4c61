"""The fast engine against SUMO on whole maps: under their own programmes, a tuned rule and the shipped agent.

python benchmarks/map_fidelity.py A.sumocfg B.sumocfg ... --keep sumo-runs.json

SUMO's runs take nearly all of the time. With --keep they are stored, with the tuned rule, and not made again.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import dynalane
from dynalane.experiments.episodes import tuned_name

KEYS = ("delay_s", "arrived", "jammed", "collisions")
CONTROLLERS = ("native", "advanced-mp", "mtgad-plus")


def measures(scenario: Any, controller: str, engine: str, seeds: int) -> dict[str, list[float]]:
    runs = [dynalane.run_episode(scenario, controller, seed, engine, quiet=True) for seed in range(seeds)]
    return {key: [run[key] for run in runs] for key in KEYS}


def compare(path: Path, seeds: int, kept: dict[str, Any]) -> None:
    scenario = dynalane.load_scenario(path)
    delays_s = []
    for label in CONTROLLERS:
        key = f"{path.parent.name} {label} {seeds}"
        if key not in kept:
            controller = tuned_name(label, scenario)
            kept[key] = {"controller": controller, **measures(scenario, controller, "sumo", seeds)}
        sumo = kept[key]
        fast = measures(scenario, sumo["controller"], "fast", seeds)
        cells = []
        for name in ("delay_s", "arrived"):
            ours = np.median(fast[name])
            theirs = np.median(sumo[name])
            cells.append(f"{name} {ours:7.1f} / {theirs:7.1f} {ours / theirs - 1:+6.1%}")
        cells += [f"{name} {sum(fast[name])} / {sum(sumo[name])}" for name in ("jammed", "collisions")]
        print(f"{path.parent.name:<16}{label:<13}{'   '.join(cells)}", flush=True)
        delays_s.append([np.median(fast["delay_s"]), np.median(sumo["delay_s"])])
    ranks = np.argsort(delays_s, axis=0)
    print(f"{'':<16}ranked {'the same' if (ranks[:, 0] == ranks[:, 1]).all() else 'DIFFERENTLY'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("maps", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    stored = json.loads(arguments.keep.read_text()) if arguments.keep and arguments.keep.exists() else {}
    print("Medians, fast / SUMO; jams and collisions are sums over the seeds.")
    for config in arguments.maps:
        compare(config, arguments.seeds, stored)
        if arguments.keep:
            arguments.keep.write_text(json.dumps(stored))
