"""The rules, checked against SUMO's own logs under random actions in oversaturation."""

import collections
import itertools
import os
import xml.etree.ElementTree as ET

import gymnasium as gym
import numpy as np
import pytest
import sumo_logs

import dynalane  # noqa: F401

SEEDS = range(int(os.environ.get("DYNALANE_STRESS_SEEDS", 1)))
UNFINISHED = ["--tripinfo-output.write-unfinished", "--tripinfo-output.write-undeparted"]


def make(**settings):
    return gym.make("dynalane/Intersection-v0", **settings)


def play(env, seed, choose, done=lambda observation: False):
    env.reset(seed=seed)
    env.action_space.seed(seed)
    while True:
        observation, _, _, over, _ = env.step(choose())
        if over or done(env.unwrapped.view(observation)):
            metrics = env.unwrapped.world.metrics(0)
            env.close()
            return metrics


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("lanes", ["D L S R", "L D S R"])
def test_random_actions_are_safe_and_every_vehicle_drains(lanes, seed, tmp_path):
    outputs = {name: tmp_path / f"{name}.xml" for name in ("tripinfo", "statistic", "lanechange")}
    arguments = [word for name, path in outputs.items() for word in (f"--{name}-output", str(path))]
    arguments += [*sumo_logs.signal_log_arguments(tmp_path), "--collision.check-junctions"]
    env = make(lanes=lanes, start="00:52", end="01:08", scale=1.4, duration_s=9000, sumo_args=arguments)
    world = env.unwrapped.world

    def drained(seen):
        return seen.elapsed_s > 960 and seen.elapsed_s % 60 == 0 and world.metrics(0)["unfinished"] == 0

    metrics = play(env, seed, env.action_space.sample, drained)
    assert metrics["arrived"] == metrics["demand"] == world.episodes[0].demand.total
    assert metrics["lane_switches"] >= 8 and metrics["delay_s"] > 150
    statistics = ET.parse(outputs["statistic"]).getroot()
    assert statistics.find("teleports").get("total") == "0"
    assert [statistics.find("safety").get(name) for name in ("collisions", "emergencyStops")] == ["0", "0"]
    assert not [
        change for change in ET.parse(outputs["lanechange"]).getroot() if "solid" in change.get("from")
    ]
    delay_s, trips = sumo_logs.mean_delay(outputs["tripinfo"])
    assert metrics["delay_s"] == pytest.approx(delay_s, rel=1e-3)
    for trip in trips:
        turn = ("left", "straight", "right").index(trip.get("vType").split("_")[1])
        assert trip.get("arrivalLane")[0] == "NESW"[("NESW".index(trip.get("departLane")[0]) + 1 + turn) % 4]
    states = sumo_logs.signal_states(tmp_path)["J"]
    assert sumo_logs.check_timing(states, yellow_s=3, min_green_s=10) > 100
    sumo_logs.check_conflicts(states, sumo_logs.foe_pairs(world.episodes[0].network.path, "J"), all_red_s=2)


def test_measures_agree_with_sumo_when_the_episode_ends_in_a_jam(tmp_path):
    arguments = [
        "--tripinfo-output",
        str(tmp_path / "trips.xml"),
        *UNFINISHED,
        "--fcd-output",
        str(tmp_path / "fcd.xml"),
    ]
    arguments += ["--summary-output", str(tmp_path / "summary.xml"), "--fcd-output.attributes", "speed,lane"]
    metrics = play(make(scale=2, duration_s=402, sumo_args=arguments), 3, lambda: np.zeros(5, int))
    trips = [
        t
        for t in sumo_logs.mean_delay(tmp_path / "trips.xml")[1]
        if float(t.get("depart")) >= 0 or float(t.get("departDelay")) > 0
    ]
    assert metrics["demand"] == len(trips) == metrics["arrived"] + metrics["unfinished"]
    assert metrics["delay_s"] == pytest.approx(
        np.mean([float(t.get("timeLoss")) + float(t.get("departDelay")) for t in trips]), rel=1e-3
    )
    halted, waits, longest = 0, collections.Counter(), 0
    for step in ET.parse(tmp_path / "fcd.xml").getroot():
        for vehicle in step:
            stands = float(vehicle.get("speed")) < 0.1
            halted += (
                stands and not vehicle.get("lane").startswith(":J") and "exit" not in vehicle.get("lane")
            )
            waits[vehicle.get("id")] = (waits[vehicle.get("id")] + 1) * stands
        longest = max(longest, *waits.values(), 0)
    backlog = sum(int(step.get("waiting")) for step in ET.parse(tmp_path / "summary.xml").getroot())
    assert backlog > 1000
    assert metrics["queue"] == pytest.approx((halted + backlog) / 402 / 16, rel=1e-3)
    assert metrics["max_wait_s"] == longest


def test_a_controller_cannot_starve_a_movement(tmp_path):
    env = make(duration_s=900, sumo_args=sumo_logs.signal_log_arguments(tmp_path))
    play(env, 0, lambda: np.array([0, 1, 1, 1, 1]))
    for link in (1, 2, 6, 7, 11, 12, 16, 17):  # the fixed straight and left lanes
        greens = itertools.groupby(state[link] == "G" for state in sumo_logs.signal_states(tmp_path)["J"])
        assert max(len(list(run)) for green, run in greens if not green) <= 120


def stop_line_passages(tmp_path, choose, **settings):
    """When vehicles passed the stop line of each of N's lanes, by SUMO's own loops."""
    loops = "".join(
        f'<instantInductionLoop id="{n}" lane="N_solid_{n}" pos="-0.1" file="loops.xml"/>' for n in range(4)
    )
    (tmp_path / "loops.add.xml").write_text(f"<additional>{loops}</additional>")
    play(make(sumo_args=["--additional-files", str(tmp_path / "loops.add.xml")], **settings), 0, choose)
    passages = collections.defaultdict(list)
    for event in ET.parse(tmp_path / "loops.xml").getroot():
        if event.get("state") == "enter":
            passages[int(event.get("id"))].append((float(event.get("time")), event.get("type")))
    return passages


@pytest.mark.parametrize(
    ("lanes", "mode", "pair"),
    [("D L S R", 1, (2, 3)), ("D L S R", 0, (1, 3)), ("L D S R", 1, (2, 3)), ("L D S R", 0, (1, 2))],
)
def test_two_lanes_share_their_movement(lanes, mode, pair, tmp_path):
    steps = itertools.count()
    passages = stop_line_passages(
        tmp_path, lambda: np.array([next(steps) // 4 % 4, *[mode] * 4]), lanes=lanes, duration_s=900
    )
    assert {kind for lane in pair for _, kind in passages[lane]} == {("car_straight", "car_left")[mode]}
    first, second = (len(passages[lane]) for lane in pair)
    assert 0.25 <= first / (first + second) <= 0.75


def test_saturation_loss_lowers_the_dynamic_lanes_saturation_flow_by_that_share(tmp_path):
    (tmp_path / "heavy.toml").write_text(
        'lanes = "L D S R"\n[[demand.periods]]\nminutes = 25\nN.straight = 3000\n'
    )
    steps = itertools.count()
    passages = stop_line_passages(
        tmp_path,
        lambda: np.array([next(steps) // 9 % 2, 0, 0, 0, 0]),
        scenario=tmp_path / "heavy.toml",
        saturation_loss=0.23,
    )

    def saturation_headway(lane):
        times = np.array([time for time, _ in passages[lane]])
        greens = np.split(times, np.flatnonzero(np.diff(times) > 20) + 1)
        return np.mean(np.concatenate([np.diff(green[3:14]) for green in greens[2:]]))

    assert 1 - saturation_headway(1) / saturation_headway(2) == pytest.approx(0.23, abs=0.02)
