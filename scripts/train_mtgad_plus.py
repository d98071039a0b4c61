"""Train the shipped ``mtgad-plus`` on synthetic towns and junctions. scripts/train-shipped.sh runs this.

    python scripts/train_mtgad_plus.py OUT

It takes 75 minutes on two cores. Run it again to resume.
"""

import sys

import dynalane
from dynalane import load_scenario

BUDGET_S = 72 * 60


def main(out: str) -> None:
    """Episodes differ in length, so that the scenarios are not all empty, or all full, at the same time."""
    ordinary = [
        load_scenario("towns-1-40", window_s=2400),
        load_scenario("centres-1-24", window_s=1800, scale=1.1),
        load_scenario("random-peaks", window_s=3600),
        load_scenario("random", window_s=3000),
    ]
    faulty = [
        load_scenario("towns-81-112", window_s=2700, sensors={"dead": 0.05}),
        load_scenario("towns-113-136", window_s=2100, sensors={"noise": 0.3}),
        load_scenario("random", window_s=3300, sensors={"dead": 0.05}),
    ]
    overloaded = [
        load_scenario("towns-41-80", window_s=3600, scale=1.8),
        load_scenario("towns-137-160", window_s=3000, scale=1.3, protocol="resco"),
        load_scenario("centres-25-44", window_s=3300, scale=1.6, sensors={"backlog": False}),
        load_scenario("centres-45-64", window_s=2700, scale=2.5),
    ]
    dynalane.train("mtgad-plus", out, ordinary + faulty + overloaded, budget_s=BUDGET_S, jobs=2, resume=True)


if __name__ == "__main__":
    main(sys.argv[1])
