"""Train the shipped ``mtgad-plus`` on synthetic towns and junctions. scripts/train-shipped.sh runs this.

    python scripts/train_mtgad_plus.py OUT

It takes 80 minutes on one core. Run it again to resume.
"""

import sys

import dynalane
from dynalane import load_scenario
from dynalane.agents.mtgad_plus.agent import MtGadPlusSettings
from dynalane.envs.scenarios.base import Scenario

TOWN_S = 2400
HOUR_S = 3600
FIRST_COST = {"slow_weight": 0.7, "exit_weight": 1.0, "tail_weight": 0.0}


def common_scenarios() -> list[Scenario]:
    return [
        load_scenario("towns-81-112", window_s=TOWN_S, sensors={"dead": 0.02}),
        load_scenario("towns-113-136", window_s=TOWN_S, sensors={"noise": 0.3}),
        load_scenario("towns-137-160", window_s=TOWN_S, protocol="resco"),
        load_scenario("random-peaks", window_s=HOUR_S),
        load_scenario("random", window_s=HOUR_S, sensors={"dead": 0.04}),
    ]


def main(out: str) -> None:
    """First ordinary traffic. Then overloaded towns, with the default cost, which follows queues that spill back."""
    common = common_scenarios()
    ordinary = [load_scenario(name, window_s=TOWN_S) for name in ("towns-1-40", "towns-41-80")]
    first = f"{out}-first"
    dynalane.train("mtgad-plus", first, ordinary + common, steps=96_000_000, settings=FIRST_COST, resume=True)

    overloaded = [
        load_scenario("towns-1-40", window_s=HOUR_S, scale=1.6),
        load_scenario("towns-41-80", window_s=TOWN_S, scale=2),
    ]
    cost = {name: getattr(MtGadPlusSettings(), name) for name in FIRST_COST}
    dynalane.train(
        "mtgad-plus", out, overloaded + common, steps=11_000_000, settings=cost, init=first, resume=True
    )


if __name__ == "__main__":
    main(sys.argv[1])
