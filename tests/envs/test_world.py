"""What a world refuses, how it is copied, and the limits that it keeps."""

import copy
import gc
import os
import pickle

import numpy as np
import pytest

from dynalane.envs.engines.choice import fastest_engine
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World, episode_spec
from dynalane.errors import InputError, SimulatorError

COPIES = pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda world: pickle.loads(pickle.dumps(world))])


def finish(world):
    """Play fixed actions to the episode's end, and return its measures."""
    for _ in range(1000):
        if world.is_over(0):
            return world.metrics(0)
        world.step([world.elapsed_s(0) // 20 % 4, 1, 0, 1, 0])
    raise AssertionError("the episode never ends")


@pytest.mark.parametrize(
    "action",
    [
        [0.5, 0, 0, 0, 0],
        [np.nan, 0, 0, 0, 0],
        [-1, 0, 0, 0, 0],
        [0, 2, 0, 0, 0],
        list("00000"),
        [0, [1]],
        None,
    ],
)
def test_a_wrong_action_is_refused(action):
    world = World([load_scenario("tidal")], "fast")
    world.reset({0: 0})
    with pytest.raises(InputError, match="An action is"):
        world.step(action)
    assert world.step([0.0, True, 0, 0, 0]).applied.tolist() == [[0, 1, 0, 0, 0]]


@pytest.mark.parametrize("modes", [[2, 0, 0, 0], [0.5, 0, 0, 0], [-1, 0, 0, 0], [1], 1, ["left"] * 4])
def test_wrong_modes_are_refused(modes):
    world = World([load_scenario("tidal")], "fast")
    world.reset({0: 0})
    with pytest.raises(InputError, match="modes"):
        world.start_in(modes)


@COPIES
def test_a_copy_on_the_fast_engine_goes_on_as_the_original_does(twin_of):
    world = World([load_scenario("tidal", duration_s=300)], "fast")
    world.reset({0: 3})
    for _ in range(20):
        world.step([1, 1, 1, 1, 1])
    twin = twin_of(world)
    measures = finish(twin)
    assert world.elapsed_s(0) == 100 and twin.elapsed_s(0) == 300
    assert finish(world) == measures


@COPIES
def test_a_copy_on_sumo_works_between_episodes(twin_of):
    with World([load_scenario("tidal", duration_s=100)]) as world:
        world.reset({0: 3})
        world.start_in([1, 1, 0, 0])
        before = twin_of(world)
        world.step([0, 1, 0, 1, 0])
        with pytest.raises(InputError, match="during an episode"):
            twin_of(world)
        measures = finish(world)
        after = twin_of(world)
    del world
    gc.collect()
    with before:
        assert finish(before) == measures
    with after:
        after.reset({0: 3})
        after.start_in([1, 1, 0, 0])
        assert finish(after) == measures


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_leaves_its_parent_alone():
    with World([load_scenario("tidal", duration_s=600)]) as world:
        world.reset({0: 3})
        expected = finish(world)
        world.reset({0: 3})
        if not (child := os.fork()):
            status = 1
            try:
                world.reset({0: 4})
                world.step([0, 0, 0, 0, 0])
                with pytest.raises(SimulatorError, match="not known"):
                    world.sumo(0).vehicle.getSpeed("no one")
                status = int(world.sumo(0).simulation.getTime() != 5)
                world.close()
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        assert finish(world) == expected


def test_timings_that_cannot_hold_are_refused():
    with pytest.raises(InputError, match="a red lasts 170 s"):
        World([load_scenario("tidal", timing={"min_green_s": 50})], "fast")
    with pytest.raises(InputError, match="walk_clear_s"):
        World([load_scenario("tidal", timing={"walk_clear_s": 8})], "fast")
    World([load_scenario("tidal", timing={"min_green_s": 50, "max_red_s": 170})], "fast")


@pytest.mark.parametrize("lanes", ["D L S R", "L D S R"])
@pytest.mark.parametrize(
    "timing",
    [{}, {"min_green_s": 20}, {"min_green_s": 30}, {"step_s": 7, "min_green_s": 23, "max_red_s": 95}],
)
def test_the_maximum_red_holds_under_any_timing_that_is_accepted(lanes, timing):
    members = 16 if timing else 256  # with time to spare, only a rare lane switch puts the maximum at risk
    scenario = load_scenario("tidal", lanes=lanes, scale=2, duration_s=1500, timing=timing)
    world = World([scenario] * members, "fast")
    out = world.reset({member: member for member in range(members)})
    spec = world.spec()
    random = np.random.default_rng(0)
    queued_since_red = np.zeros(spec.signalled.shape, bool)
    longest_s = 0
    while not world.is_over(0):
        actions = random.integers(world.choices)
        actions[: members // 2, 0] = np.arange(members // 2) % 8  # half ask for one phase, always
        out = world.step(actions)
        seen = spec.view(out.observation)
        is_red = spec.signalled & (seen.green == 0)
        queued_since_red = is_red & (seen.waiting > 0) & (queued_since_red | (seen.age_s <= 15))
        if world.elapsed_s(0) > 400:  # at first, vehicles come to reds that are already old
            longest_s = max(longest_s, seen.age_s[queued_since_red].max(initial=0))
    assert 80 < longest_s <= spec.timing["max_red_s"][0]


def test_the_spec_tells_which_junction_each_movement_feeds():
    spec = episode_spec(load_scenario("corridor-3", duration_s=60))
    assert spec.neighbours == [[1], [0, 2], [1]]
    feeds = {movement.name: spec.feeds[1, m] for m, movement in enumerate(spec.signals[1].movements)}
    assert {name for name, fed in feeds.items() if fed == 2} == {"W straight", "N left", "S right"}
    assert {name for name, fed in feeds.items() if fed == 0} == {"E straight", "S left", "N right"}


def test_both_engines_count_travel_and_waiting_alike():
    scenario = load_scenario("tidal-light", duration_s=900)
    assert fastest_engine(scenario) == "fast"
    measures = []
    for engine in ("sumo", "fast"):
        with World([scenario], engine) as world:
            world.reset({0: 0})
            measures.append(finish(world))
    for name in ("travel_s", "wait_s", "stops"):
        assert measures[1][name] == pytest.approx(measures[0][name], rel=0.1)
