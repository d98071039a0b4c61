"""The engineer's table against the Highway Capacity Manual and SUMO's own queue record."""

import math
import xml.etree.ElementTree as ET

import numpy as np
import pytest
import sumolib

import dynalane
from dynalane.experiments.study.movements import Records, level_of_service, movement_table, recording_options
from dynalane.sumo_networks.junction import Approach, Green, Junction

CHANGE_S = 5
WARM_UP_S = 300


def measured(folder, junction, seeds, sumo_args=(), **demand):
    """The table for the hour after the warm-up, under the junction's plan."""
    scenario = dynalane.load_scenario(lanes=junction, duration_s=4200, **demand)
    options = [*recording_options(scenario.networks()[0].signals[0], folder), *sumo_args]
    runs = []
    for seed in seeds:
        dynalane.run_episode(scenario, "native", seed, sumo_args=options)
        runs.append(Records(junction, scenario.episode(seed), folder).measure(WARM_UP_S, WARM_UP_S + 3600))
    return {f"{row['approach']} {row['turn']}": row for row in movement_table(runs)}


def hcm(volume, lanes, saturation_flow, green_s, cycle_s):
    """A lane group's v/c and control delay over one hour of fixed-time control."""
    capacity = lanes * saturation_flow * green_s / cycle_s
    x = volume / capacity
    uniform_s = 0.5 * cycle_s * (1 - green_s / cycle_s) ** 2 / (1 - min(x, 1) * green_s / cycle_s)
    return x, uniform_s + 900 * (x - 1 + math.sqrt((x - 1) ** 2 + 8 * 0.5 * x / capacity))


def check_against_hcm(table, junction):
    """Every movement under v/c 0.9 is within 20% or 5 s of the manual. Returns how many were."""
    cycle_s = sum(step.green_s + CHANGE_S for step in junction.plan)
    flows = [row["saturation_flow"] for row in table.values() if row["saturation_flow"]]
    checked = 0
    for name, row in table.items():
        side, turn = name.split()
        kinds = junction.arms[side].kinds
        group = ["straight", "right"] if "SR" in kinds and turn != "left" else [turn]
        lanes = sum(any(one[0].upper() in kind for one in group) for kind in kinds)
        served_by = ("alone", "left" if turn == "left" else "straight")
        (green_s,) = (s.green_s for s in junction.plan if side in s.phase and s.phase.endswith(served_by))
        volume = sum(table[f"{side} {one}"]["volume"] for one in group)
        x, delay_s = hcm(volume, lanes, row["saturation_flow"] or np.mean(flows), green_s, cycle_s)
        if x < 0.9:
            assert abs(row["delay_s"] - delay_s) <= max(0.2 * delay_s, 5), name
            assert row["v_c"] == pytest.approx(x, abs=0.1), name
            checked += 1
    return checked


def plan(greens_s):
    return tuple(Green(phase=phase, green_s=green_s) for phase, green_s in greens_s.items())


def real_approaches(network, signal):
    """Each approach's lanes and speed, from the connections of a real network."""
    arms = {}
    for edge in sumolib.net.readNet(str(network)).getTLS(signal).getEdges():
        (x0, y0), (x1, y1) = edge.getShape()[-2:]
        side = "NESW"[round(math.degrees(math.atan2(x0 - x1, y0 - y1)) / 90) % 4]
        turns = ({way.getDirection() for way in lane.getOutgoing()} for lane in reversed(edge.getLanes()))
        lanes = " ".join("".join(turn.upper() for turn in "lsr" if turn in own) for own in turns)
        phasing = "split" if side in "NS" else "protected"
        arms[side] = Approach(
            lanes=lanes, speed_kmh=3.6 * edge.getSpeed(), phasing=phasing, right_turns="signalled"
        )
    return arms


def test_a_real_junctions_delays_agree_with_the_manual(real_data, tmp_path):
    arms = real_approaches(real_data / "networks/chattanooga/chatt.net.xml", "2")
    assert [arms[side].lanes for side in "NESW"] == ["L S S R", "L S SR", "L L SR", "L S S R"]
    junction = Junction(**arms, plan=plan({"E+W left": 11, "E+W straight": 32, "N alone": 11, "S alone": 26}))
    counts = {
        "counts": real_data / "counts/chattanooga.csv.gz",
        "site": "2",
        "start": "16:55",
        "end": "18:00",
    }
    assert check_against_hcm(measured(tmp_path, junction, range(2), **counts), junction) >= 10


def test_queues_agree_with_sumos_own_record(tmp_path):
    arms = dict.fromkeys("NESW", Approach(lanes="L S R", solid_m=400, open_m=50, right_turns="signalled"))
    greens_s = {"N+S left": 12, "N+S straight": 26, "E+W left": 10, "E+W straight": 22}
    junction = Junction(**arms, plan=plan(greens_s))
    queues = ["--queue-output", str(tmp_path / "queues.xml")]
    table = measured(tmp_path, junction, [1], queues, scenario="balanced", scale=0.6, end="01:05")
    assert all(row["geh"] < 1 and row["storage_m"] == 450 for row in table.values())
    longest_m = {}
    for second in ET.parse(tmp_path / "queues.xml").iter("data"):
        for lane in second.iter("lane"):
            cycles = longest_m.setdefault(lane.get("id"), np.zeros(50))
            cycle = int(float(second.get("timestep")) + 40) // 90
            cycles[cycle] = max(cycles[cycle], float(lane.get("queueing_length")))
    sumos_m = [np.percentile(longest_m[f"{side}_solid_1"][4:44], 95) for side in "NESW"]
    ours_m = [table[f"{side} straight"]["queue_95_m"] for side in "NESW"]
    assert np.mean(ours_m) == pytest.approx(np.mean(sumos_m), rel=0.15)


@pytest.mark.parametrize(
    ("delay_s", "v_c", "level"),
    [(10, 0.5, "A"), (10.1, 0.5, "B"), (55, 1, "D"), (80.1, 0.9, "F"), (30, 1.01, "F")],
)
def test_levels_of_service_are_the_manuals(delay_s, v_c, level):
    assert level_of_service(delay_s, v_c) == level


def test_a_short_dynamic_lane_loses_the_saturation_flow_that_is_stated(tmp_path):
    junction = Junction.from_lanes("L D S R", solid_m=20)
    scenario = dynalane.load_scenario(lanes=junction, end="00:15", scale=1.2, saturation_loss=0.23)
    options = recording_options(scenario.networks()[0].signals[0], tmp_path)
    dynalane.run_episode(
        scenario, "actuated(max_green_s=30)+static(rank=0)", 1, sumo_args=options, tune=False
    )
    times_s = {}
    for passage in ET.parse(tmp_path / "passages.xml").iterfind("*[@state='enter']"):
        times_s.setdefault(int(passage.get("id")), []).append(float(passage.get("time")))
    north = [link for link in scenario.networks()[0].signals[0].links if link.movement == 1]
    dynamic_s, fixed_s = (np.median(np.diff(times_s[link.index])) for link in north)
    assert 1 - fixed_s / dynamic_s == pytest.approx(0.23, abs=0.04)
