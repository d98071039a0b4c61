"""Train the shipped ``mtgad-plus`` on synthetic towns and junctions. scripts/train-shipped.sh runs this.

python scripts/train_mtgad_plus.py OUT [STEPS]

Each scenario gets the same share of the steps. Run it again to resume.
"""

import sys

import dynalane
from dynalane import load_scenario

STEPS = 96_000_000
TOWN_S = 2400
HOUR_S = 3600

if __name__ == "__main__":
    scenarios = [
        load_scenario("towns-1-40", window_s=TOWN_S),
        load_scenario("towns-41-80", window_s=TOWN_S),
        load_scenario("towns-81-112", window_s=TOWN_S, sensors={"dead": 0.02}),
        load_scenario("towns-113-136", window_s=TOWN_S, sensors={"noise": 0.3}),
        load_scenario("towns-137-160", window_s=TOWN_S, protocol="resco"),
        load_scenario("random-peaks", window_s=HOUR_S),
        load_scenario("random", window_s=HOUR_S, sensors={"dead": 0.04}),
    ]
    steps = int(sys.argv[2]) if sys.argv[2:] else STEPS
    dynalane.train("mtgad-plus", sys.argv[1], scenarios, steps=steps, resume=True)
