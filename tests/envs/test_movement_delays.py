"""Delay by signal and movement on the fast engine, against SUMO's for the same vehicles and signals."""

import gymnasium as gym
import pandas as pd
import pytest
import small_maps

import dynalane


def test_each_movement_has_sumos_vehicles_and_nearly_its_delay():
    scenario = dynalane.load_scenario("corridor-2", lanes="L S S R", duration_s=400)
    sumo, fast = (
        pd.DataFrame(dynalane.run_episode(scenario, "webster", engine=engine)["movements"])
        for engine in ("sumo", "fast")
    )
    is_signal = sumo["movement"] == "all"
    for column in ("vehicles", "delay_s"):
        assert list(fast[column][is_signal]) == pytest.approx(list(sumo[column][is_signal]), rel=0.15)
        assert fast[column][~is_signal].corr(sumo[column][~is_signal]) > 0.9


def test_a_vehicle_that_is_rerouted_on_the_approach_counts_for_its_new_turn(tmp_path):
    nodes = {"c": (0, 0), "w": (-200, 0), "e": (200, 0), "n": (0, 200), "s": (0, -200)}
    small_maps.build(tmp_path, nodes, [("w", "c", 1), ("c", "e", 1), ("c", "n", 1), ("s", "c", 1)])
    car = '<vehicle id="car" depart="0"><route edges="w-c c-e"/></vehicle>'
    env = gym.make("dynalane/Intersection-v0", scenario=small_maps.configure(tmp_path, car, end=100))
    with env:
        env.reset(seed=0)
        spec = env.unwrapped.world.spec()
        signal = spec.signals[0]
        names = [movement.name for movement in signal.movements]
        red = next(p for p, one in enumerate(signal.phases) if not signal.aspects(one)[names.index("W left")])
        observation, *_ = env.step(red)
        assert spec.view(observation).vehicles[names.index("W straight")] == 1
        env.unwrapped.sumo.vehicle.changeTarget("car", "c-n")
        for _ in range(8):
            observation, *_ = env.step(red)
    assert spec.view(observation).waiting.tolist() == [name == "W left" for name in names]
