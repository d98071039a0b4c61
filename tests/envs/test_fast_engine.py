"""Invariants of the fast engine under random actions, and its agreement with SUMO."""

import numpy as np
import pytest
from generated_maps import town

from dynalane.agents.registry import make_controller
from dynalane.agents.rollout import play
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World
from dynalane.experiments.episodes import run_episode
from dynalane.sumo_networks.junction import Junction
from dynalane.sumo_networks.topology import RED

LAYOUTS = ["D L S R", "L D S R", "L D SR", "D L L S S R", "L S SR"]


LONGEST = Junction.from_lanes("L D S R", open_m=2000, solid_m=1000, exit_m=2000)
TOWNS = {
    "irregular": "--rand --rand.iterations 30 --rand.min-distance 30 --rand.max-distance 140 -L 2 --random-lanenumber",
    "bays": "--grid --grid.number 3 --grid.length 110 --turn-lanes 1 --turn-lanes.length 25 -L 2",
    "left-hand": "--spider --spider.arm-number 5 --spider.circle-number 2 --spider.space-radius 90 -L 2 --lefthand",
    "equal roads": "--grid --grid.number 3 --grid.length 70 -j right_before_left --tls.set B1",
    "no inner lanes": "--grid --grid.number 3 --grid.length 100 -L 2 --no-internal-links",
}


def watch(world, seconds, seed):
    """Play at random, second by second, and check every vehicle's move. Returns how many passed a signal."""
    random = np.random.default_rng(seed)
    network = world.episodes[0].network
    traffic = world.engine.traffic[0]
    lanes = traffic.road_map.lanes
    trips = [traffic.trips.trips[trip] for trip in traffic.fixed["departures"]["trip"]]
    links = {
        (link.source.id, link.target.edge): (s, link)
        for s, one in enumerate(network.signals)
        for link in one.links
    }
    last_lane, reached, crossings = {}, {}, 0
    for _ in range(seconds):
        world.step(random.integers(world.choices))
        cars, measures = world.engine.vehicles(0), world.metrics(0)
        assert measures["unfinished"] == len(cars["track"]) + world.engine.records["waiting"][0]
        order = np.lexsort((cars["position"], cars["track"]))
        track, front, back = (
            cars["track"][order],
            cars["position"][order],
            (cars["position"] - cars["length_m"])[order],
        )
        assert (back[1:] >= front[:-1])[track[1:] == track[:-1]].all()
        for number, k in zip(cars["departure"].tolist(), cars["track"].tolist(), strict=True):
            edges, lane, before = trips[number].edges, lanes[k], last_lane.get(number)
            if lane.edge in edges:
                at = edges.index(
                    lane.edge, reached.get(number, 0)
                )  # fails if it is off its route, or goes back
                reached[number] = at
            last_lane[number] = lane
            if before and before.edge != lane.edge and before.edge in edges[:-1]:
                s, link = links.get((before.id, edges[edges.index(before.edge) + 1]), (None, None))
                if link:
                    crossings += 1
                    assert world.state.link[s, link.index] != RED
                    for d, dynamic in enumerate(network.signals[s].dynamic_lanes):
                        assert link != dynamic.links[1 - world.state.lane["mode"][s, d]]
    assert measures["collisions"] == 0 and measures["arrived"] > 0
    return crossings


@pytest.mark.parametrize("name", TOWNS)
def test_in_generated_towns_vehicles_are_conserved_keep_apart_obey_signals_and_follow_their_routes(
    name, tmp_path
):
    seed = list(TOWNS).index(name)
    world = World([load_scenario(town(tmp_path, seed, TOWNS[name]), timing={"step_s": 1})], "fast")
    world.reset({0: seed})
    assert watch(world, 400, seed) > 20


@pytest.mark.parametrize("seed", range(5))
def test_on_dynamic_lanes_they_obey_the_arrows_too(seed):
    demand = {"scenario": "day", "start": "07:30", "end": "07:40", "scale": 1.8}
    settings = {"timing": {"step_s": 1, "hold_s": 60}, "saturation_loss": 0.2 * (seed % 2)}
    world = World([load_scenario(lanes=LAYOUTS[seed], **demand, **settings)], "fast")
    world.reset({0: seed})
    assert watch(world, 600, seed) > 300
    assert world.metrics(0)["lane_switches"] > 4 or "D" not in LAYOUTS[seed]


def test_results_do_not_depend_on_batch_size_or_threads(tmp_path):
    scenario = load_scenario(town(tmp_path, 0, TOWNS["bays"]))
    controller = make_controller("max-pressure")
    alone = [play(World([scenario], "fast"), controller, [seed])[0] for seed in range(6)]
    assert len({run["delay_s"] for run in alone}) == 6
    for threads in (1, 3):
        with World([scenario] * 6, "fast", threads=threads) as world:
            assert play(world, controller, list(range(6))) == alone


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
        ("webster+random", {"scenario": "tidal", "scale": 1.3, "start": "00:50", "end": "01:05"}),
        ("advanced-mp", {"scenario": "tidal-light", "scale": 0.4, "end": "00:20", "lanes": LONGEST}),
    ],
)
def test_measures_are_close_to_sumos(controller, settings):
    fast, sumo = (
        run_episode(load_scenario(**settings), controller, 0, engine) for engine in ("fast", "sumo")
    )
    assert fast["demand"] == sumo["demand"]
    assert (fast["queue"], fast["delay_s"]) == pytest.approx((sumo["queue"], sumo["delay_s"]), rel=0.1)
