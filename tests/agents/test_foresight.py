"""The search that knows the future."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

import dynalane
from dynalane.agents.foresight.controller import Foresight
from dynalane.agents.foresight.search import plan_phases
from dynalane.errors import InputError


def test_on_a_short_episode_it_finds_the_best_of_all_plans_and_knows_its_cost():
    scenario = dynalane.load_scenario("balanced", lanes="L S R", protocol="cityflow", duration_s=90)
    plans = np.array([(0, *rest) for rest in itertools.product(range(4), repeat=5)])
    envs = gym.make_vec("dynalane/Intersection-v0", len(plans), scenario=scenario, engine="fast")
    envs.reset(seed=0)
    envs.restore(envs.snapshot(0))
    least = min(-sum(envs.step(phases)[1] for phases in plans.T)) / 6
    halted_s, _ = plan_phases(scenario.episode(0), np.zeros((6, 0), np.int64), np.zeros(0), 256)
    result = dynalane.run_episode(scenario, Foresight(256), engine="fast")
    assert result["queue"] == pytest.approx(least)
    assert result["queue"] == pytest.approx(halted_s / (12 * 90))
    assert result["knows_future"]


def test_it_beats_a_good_rule_with_lanes_too():
    scenario = dynalane.load_scenario("tidal", duration_s=400)
    rule, search = (
        dynalane.run_episode(scenario, controller, engine="fast")
        for controller in ("advanced-mp+schedule", "foresight(width=128)")
    )
    assert search["queue"] < 0.95 * rule["queue"]
    assert not rule["knows_future"]


@pytest.mark.parametrize(
    ("scenario", "controller", "engine", "message"),
    [
        ("tidal", "foresight", "sumo", 'engine="fast"'),
        ("corridor-2", "foresight", "fast", "one junction"),
        ("tidal", "foresight(depth=3)", "fast", "only a width"),
    ],
)
def test_what_it_cannot_search_is_refused(scenario, controller, engine, message):
    with pytest.raises(InputError, match=message):
        dynalane.run_episode(scenario, controller, engine=engine, duration_s=60)
