import xml.etree.ElementTree as ET

import numpy as np
import pytest

from dynalane.agents.registry import make_controller
from dynalane.agents.rollout import play
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World, episode_spec
from dynalane.errors import InputError
from dynalane.experiments.episodes import run_episode
from dynalane.sumo_networks.topology import PERMITTED, PROTECTED
from dynalane.sumo_networks.towns.town import build_town

NAME = "towns-1-9"


def test_towns_have_what_real_maps_have():
    networks = load_scenario(NAME).networks()
    signals = [signal for network in networks for signal in network.signals]
    assert {len({lane.edge for lane in signal.stop_lanes}) for signal in signals} >= {3, 4, 5}
    assert {len(signal.phases) for signal in signals} >= {2, 3, 4, 8}
    assert len({tuple(sorted(signal.timing.items())) for signal in signals}) > 4
    left_turns = {
        max(signal.aspects(phase)[m] for phase in signal.phases)
        for signal in signals
        for m, movement in enumerate(signal.movements)
        if "left" in movement.name
    }
    assert left_turns == {PERMITTED, PROTECTED}
    assert any(signal.dynamic_lanes for signal in signals)
    assert any(len({link.source for link in signal.links}) < len(signal.links) - 4 for signal in signals)
    assert any(lane.edge.endswith(".bay") and lane.length_m < 50 for s in signals for lane in s.stop_lanes)
    assert not any(signal.blocked_movements() for signal in signals)
    junctions = [node for network in networks for node in ET.parse(network.path).iter("junction")]
    assert any(node.get("type") == "priority" and len(node.findall("request")) > 5 for node in junctions)


def test_no_phase_protects_two_paths_that_cross():
    for signal in (signal for network in load_scenario(NAME).networks() for signal in network.signals):
        exits = {link.index: link.target.edge for link in signal.links}
        for phase in signal.phases:
            for link in (link for link in signal.links if phase.state[link.index] == "G"):
                assert all(phase.state[foe] != "G" or exits[foe] == link.target.edge for foe in link.foes)


def test_a_number_always_gives_the_same_town():
    assert build_town.__wrapped__(4).lanes == build_town(4).lanes != build_town(12).lanes


def test_demand_runs_from_night_to_over_capacity():
    scenario = load_scenario("town-3", window_s=900)
    runs = [run_episode(scenario, "actuated", seed, "fast") for seed in range(16)]
    assert max(run["demand"] for run in runs) > 6 * min(run["demand"] for run in runs)
    assert min(run["delay_s"] for run in runs) < 25
    assert max(run["unfinished"] / run["demand"] for run in runs) > 0.25


@pytest.mark.parametrize("town", ["town-1", "town-7"])
def test_both_engines_run_the_same_vehicles(town):
    scenario = load_scenario(town, window_s=300, scale=0.6)
    sumo, fast = (run_episode(scenario, "native", 1, engine, quiet=True) for engine in ("sumo", "fast"))
    assert sumo["demand"] == fast["demand"] > 15
    assert sumo["collisions"] == 0
    assert fast["delay_s"] == pytest.approx(sumo["delay_s"], rel=0.15)


def test_expected_flows_are_those_of_the_vehicles():
    episode = load_scenario("town-5").episode(4)
    vehicles = episode.vehicles()
    signal = episode.network.signals[0]
    entries = {lane.edge for lane in signal.stop_lanes}
    passing = np.array([bool(entries.intersection(trip.edges[:-1])) for trip in vehicles.trips.trips])
    expected = episode.expected_flows(signal).per_hour.mean(0).sum()
    assert passing[vehicles.trip].sum() == pytest.approx(expected, rel=0.15)


def test_roads_join_each_exit_to_the_next_approach():
    spec = episode_spec(load_scenario("corridor-2"))
    west, east = ([movement.name for movement in signal.movements] for signal in spec.signals)
    roads = spec.roads
    onward = west.index("W straight")
    assert (
        roads.ahead[0, onward]
        == roads.ahead[0, west.index("N left")]
        == roads.approach[1, east.index("W left")]
    )
    assert roads.ahead[1, east.index("W straight")] == 0
    lanes = load_scenario("corridor-2").networks()[0].lanes
    between_m = lanes["J1_0_W_open_0"].length_m + lanes["J1_0_W_solid_0"].length_m
    assert roads.ahead_m[0, onward] == pytest.approx(between_m, abs=1)
    assert roads.approach_m[1, east.index("W left")] == roads.ahead_m[0, onward]


def test_roads_know_a_bay():
    spec = episode_spec(load_scenario("tidal", lanes="L40 S SR"))
    left = [movement.name for movement in spec.signals[0].movements].index("N left")
    assert spec.roads.bay_m[0, left] == pytest.approx(40, abs=1)
    assert spec.roads.approach_lanes[0, left] == 2


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("towns-1-9999", {}, "1 to 256"),
        ("towns-9-1", {}, "1 to 256"),
        ("town-1", {"lanes": "L S R"}, "`lanes` does not apply"),
        ("town-1", {"start": "07:00"}, "`start` does not apply"),
        ("town-1", {"saturation_loss": 0.2}, "no dynamic lane"),
    ],
)
def test_what_does_not_apply_is_refused(name, settings, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(name, **settings)


def test_centres_have_joined_signals_with_timings_of_their_own():
    for network in load_scenario("centres-1-2").networks():
        assert len({tuple(signal.timing.items()) for signal in network.signals}) > 3
        assert not any(signal.blocked_movements() for signal in network.signals)
        assert any(
            link.target.edge in signal.zone and link.source.edge in signal.zone
            for signal in network.signals
            for link in signal.links
        )


@pytest.mark.parametrize("engine", ["sumo", "fast"])
def test_a_vehicle_at_a_joined_signals_second_stop_line_counts_there(engine):
    with World([load_scenario("centre-2", window_s=400)], engine, quiet=True) as world:
        network = world.networks[0]
        lanes = world.engine.lane_ids(network)
        stop_edges = {lane.edge for signal in network.signals for lane in signal.stop_lanes}
        places = []

        def watch(_):
            for car in world.engine.sightings():
                edge = network.lanes[lanes[car["lane"]]].edge
                if edge in stop_edges and car["movement"] >= 0:
                    movement = network.signals[car["signal"]].movements[car["movement"]]
                    places.append((edge, movement.route[movement.stop]))

        play(world, make_controller("actuated"), [0], watch)
    assert len(places) > 200
    assert all(edge == counted_at for edge, counted_at in places)
