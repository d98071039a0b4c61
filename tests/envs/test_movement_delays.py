"""Delay by signal and movement on the fast engine, against SUMO's for the same vehicles and signals."""

import pandas as pd
import pytest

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
