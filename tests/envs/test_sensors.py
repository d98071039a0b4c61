"""Counts by lane and sensors, against SUMO's own vehicles and against exact observations of the same traffic."""

import json

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner

import dynalane
from dynalane.errors import InputError
from dynalane.experiments.cli.commands.run import command

JUNCTION = "dynalane/Intersection-v0"
N_LEFT = 1
SENSORS = {
    "exact": {},
    "far": {"range_m": 5000},
    "noisy": {"noise": 0.2},
    "dead": {"dead": ["n  Left", "E"]},
    "late": {"delay_s": 7},
    "near": {"range_m": 50},
    "roadside": {"turns": False, "backlog": False},
}


@pytest.fixture(scope="module")
def runs():
    """For each kind of sensors, what happens under the same actions in the same overloaded traffic."""
    envs = gym.make_vec(
        JUNCTION,
        len(SENSORS),
        members=[{"sensors": sensors} for sensors in SENSORS.values()],
        engine="fast",
        scale=2,
        duration_s=900,
        reward=lambda seen, default: default - seen.waiting.sum(-1) - seen.lane_vehicles.sum(-1),
    )
    envs.reset(seed=[1] * len(SENSORS))
    envs.single_action_space.seed(0)
    steps = []
    for _ in range(180):
        observations, rewards, _, _, info = envs.step([envs.single_action_space.sample()] * len(SENSORS))
        steps.append((observations, envs.view(observations).lane_vehicles, rewards, info["action_mask"]))
    observations, lanes, rewards, masks = (np.stack(part, 1) for part in zip(*steps, strict=True))
    views = {name: envs.view(observations[n]) for n, name in enumerate(SENSORS)}
    return views, dict(zip(SENSORS, lanes, strict=True)), (rewards, masks, envs.call("metrics"))


def test_sensors_change_no_reward_mask_or_measure(runs):
    for by_member in runs[2]:
        for own in by_member:
            np.testing.assert_equal(own, by_member[0])


def test_sensors_that_reach_everywhere_see_all_but_the_backlog(runs):
    exact, far = runs[0]["exact"], runs[0]["far"]
    for name in ("waiting", "vehicles", "moving", "exit_queue"):
        np.testing.assert_array_equal(getattr(far, name), getattr(exact, name))
    assert exact.backlog[-1].sum() > 50
    assert not far.backlog.any()
    np.testing.assert_array_equal(far.arrivals.sum(0), exact.arrivals.sum(0) - exact.backlog[-1])


def test_noise_has_the_stated_spread_and_no_bias(runs):
    exact, noisy = runs[0]["exact"].waiting, runs[0]["noisy"].waiting
    ratios = noisy[exact > 0] / exact[exact > 0]
    assert ratios.mean() == pytest.approx(1, abs=0.02)
    assert ratios.std() == pytest.approx(0.2, abs=0.02)


def test_dead_detectors_read_zero_and_the_rest_are_exact(runs):
    exact, dead = runs[0]["exact"], runs[0]["dead"]
    is_dead = np.isin(np.arange(12), [N_LEFT, 2, 3, 9])
    for name in ("waiting", "vehicles", "arrivals", "backlog", "rate_1min"):
        np.testing.assert_array_equal(getattr(dead, name), getattr(exact, name) * ~is_dead)
    assert (runs[1]["dead"].max(0) == 0).sum() == 6  # N's left and dynamic lanes, and all of E's


def test_a_delay_holds_back_the_counts_but_not_the_signals_own_state(runs):
    exact, late = runs[0]["exact"], runs[0]["late"]
    np.testing.assert_array_equal(late.waiting[2:], exact.waiting[:-2])
    np.testing.assert_array_equal(runs[1]["late"][2:], runs[1]["exact"][:-2])
    np.testing.assert_array_equal(late.phase, exact.phase)


def test_range_and_unknown_turns(runs):
    exact, near, roadside = (runs[0][name] for name in ("exact", "near", "roadside"))
    np.testing.assert_array_equal(near.moving[..., :2], exact.moving[..., :2])
    assert not near.moving[..., 2:].any()
    assert runs[1]["near"].max() == 7  # cars stand 7.5 m apart
    np.testing.assert_allclose(roadside.vehicles.sum(-1), exact.vehicles.sum(-1), rtol=1e-5)
    assert (roadside.vehicles != exact.vehicles).any()
    assert not roadside.backlog.any()


def test_on_sumo_the_counts_are_those_of_its_own_lanes():
    env = gym.make("dynalane/Network-v0", scenario="corridor-2", sensors={"range_m": 60, "turns": False})
    env.reset(seed=0)
    for _ in range(30):
        seen = env.unwrapped.view(env.step(np.zeros((2, 5), int))[0])
    sumo = env.unwrapped.sumo
    for j, signal in enumerate(env.unwrapped.junction_spec.signals):
        near = [
            sum(
                lane.length_m - sumo.vehicle.getLanePosition(name) <= 60
                for name in sumo.lane.getLastStepVehicleIDs(lane.id)
            )
            for lane in signal.stop_lanes
        ]
        assert sum(near) > 20
        assert seen.lane_vehicles[j].tolist() == near
        np.testing.assert_array_equal(seen.vehicles[j], seen.uses_lane[j] @ near)
    env.close()


@pytest.mark.parametrize("engine", ["sumo", "fast"])
def test_counts_by_lane_add_up_to_those_by_movement(engine):
    env = gym.make("dynalane/Network-v0", scenario="corridor-2", engine=engine)
    old = env.reset(seed=0, options={"modes": [1, 0, 1, 0]})[0]
    for _ in range(30):
        env.step(np.zeros((2, 5), int))
    seen = env.unwrapped.view()
    np.testing.assert_array_equal(seen.lane_waiting.sum(-1), seen.waiting.sum(-1))
    np.testing.assert_array_equal(
        np.vecdot(seen.uses_exit_lane, seen.exit_lane_waiting[:, None]), seen.exit_queue
    )
    np.testing.assert_array_equal(seen.uses_lane.sum(-1), seen.lanes)
    np.testing.assert_array_equal(seen.exit_lanes, env.unwrapped.junction_spec.exit_lanes)
    assert seen.exit_vehicles.sum() > seen.exit_queue.sum() > 0
    with pytest.raises(InputError, match="latest"):
        _ = env.unwrapped.view(old).lane_vehicles
    env.close()


def test_a_rule_is_blind_to_a_dead_detector_but_the_maximum_red_still_holds():
    arguments = [
        "tidal",
        "--to",
        "00:15",
        "--engine",
        "fast",
        "--no-tune",
        "--controller",
        "actuated",
        "--json",
    ]
    results = [
        CliRunner().invoke(command, [*arguments, *more], catch_exceptions=False).stdout
        for more in ([], ["--sensors", "dead=N left", "--sensors", "dead=S left", "--sensors", "turns=no"])
    ]
    exact, dead = map(json.loads, results)
    assert dead["scenario"]["sensors"] == {"dead": ["N left", "S left"], "turns": False}
    assert dead["queue"] > 1.2 * exact["queue"]
    assert dead["max_wait_s"] < 130


@pytest.mark.parametrize(
    ("sensors", "message"),
    [
        ({"dead": "N lft"}, "N left"),
        ({"dead": "J9:N"}, "no signal"),
        ({"range": 5}, "range_m"),
        ({"noise": 20}, "0 and 1"),
    ],
)
def test_wrong_sensors_are_refused(sensors, message):
    with pytest.raises(InputError, match=message):
        dynalane.run_episode("tidal", "actuated", engine="fast", sensors=sensors)
