"""Invariants of the fast engine under random actions, and its agreement with SUMO."""

import itertools

import numpy as np
import pytest

from dynalane.agents.registry import make_controller
from dynalane.agents.rollout import play
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World
from dynalane.errors import InputError
from dynalane.experiments.episodes import run_episode
from dynalane.sumo_networks.topology import RED

LAYOUTS = ["D L S R", "L D S R", "L D SR", "D L L S S R", "L S SR"]


def snapshot(world):
    """Each vehicle's track, place, way and class, by its random state, from which the next second's follows."""
    fleet, count = world.engine.roads.fleet[0], world.engine.roads.site["vehicles"][0]
    columns = {
        name: fleet[name][:count].copy() for name in ("random", "track", "position", "way", "heavy", "speed")
    }
    return {
        int(key): {name: column[n] for name, column in columns.items()}
        for n, key in enumerate(columns["random"])
    }


@pytest.mark.parametrize("seed", range(6))
def test_vehicles_are_conserved_keep_apart_and_obey_signals_and_arrows(seed):
    random = np.random.default_rng(seed)
    demand = {"scenario": "day", "start": "07:30", "end": "07:45", "scale": 1.8}
    lanes = LAYOUTS[seed % len(LAYOUTS)]
    settings = {
        "timing": {"step_s": 1, "hold_s": 60},
        "saturation_loss": 0.2 * (seed % 2),
        "duration_s": 1000,
    }
    world = World([load_scenario(lanes=lanes, **demand, **settings)], "fast")
    world.reset({0: seed})
    roads, before, crossings = world.engine.roads, {}, 0
    approaches, links = roads.site["approaches"][0], world.episodes[0].network.signals[0].links
    for _ in range(1000):
        world.step(random.integers(world.shape.choices))
        now, site = snapshot(world), roads.site[0]
        assert site["demand"] == site["arrived"] + len(now) + site["backlog"].sum()
        for key, was in before.items():
            car = now.get((key * 1664525 + 1013904223) % 2**32)
            if car and was["track"] < approaches <= car["track"]:
                crossings += 1
                assert world.state.link[0, car["way"]] != RED
                assert (
                    roads.link["turn"][0, car["way"]] == was["way"]
                    and roads.link["source"][0, car["way"]] == was["track"]
                )
                for d, lane in enumerate(world.episodes[0].network.signals[0].dynamic_lanes):
                    assert links[car["way"]] != lane.links[1 - world.state.lane["mode"][0, d]]
        cars = sorted(now.values(), key=lambda car: (car["track"], car["position"]))
        for behind, ahead in itertools.pairwise(cars):
            merging = behind["position"] < 0 and behind["way"] != ahead["way"]  # still on separate paths
            if behind["track"] == ahead["track"] and not merging:
                assert ahead["position"] - (5.0, 7.1)[ahead["heavy"]] >= behind["position"]
        before = now
    assert crossings > 500 and (world.metrics(0)["lane_switches"] > 8 or "D" not in lanes)


@pytest.mark.parametrize("lanes", LAYOUTS)
def test_every_vehicle_drains_after_random_switching_in_a_jam(lanes):
    scenario = load_scenario("tidal", lanes=lanes, start="00:50", end="01:10", scale=1.5, duration_s=14_000)

    with World([scenario] * 20, "fast") as world:
        runs = play(world, make_controller("random+random"), list(range(20)))
    assert all(run["arrived"] == run["demand"] > 1900 for run in runs)


@pytest.mark.parametrize(
    ("controller", "settings"),
    [
        ("webster+schedule", {"scenario": "tidal-medium", "start": "00:45", "end": "01:15"}),
        ("webster", {"scenario": "day", "lanes": "L D S SR", "start": "17:00", "end": "17:30"}),
        ("webster", {"scenario": "balanced", "scale": 2, "end": "00:10", "saturation_loss": 0.23}),
    ],
)
def test_measures_are_close_to_sumos(controller, settings):
    fast, sumo = (
        run_episode(load_scenario(**settings), controller, 0, engine) for engine in ("fast", "sumo")
    )
    assert fast["demand"] == sumo["demand"]
    assert (fast["queue"], fast["delay_s"]) == pytest.approx((sumo["queue"], sumo["delay_s"]), rel=0.1)


def test_what_it_cannot_model_is_refused_by_name():
    with pytest.raises(InputError, match="cannot run a network of several junctions"):
        World([load_scenario("corridor-2")], "fast")
    with pytest.raises(InputError, match="cannot run sumo_args"):
        World([load_scenario()], "fast", sumo_args=["--verbose"])
