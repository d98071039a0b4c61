"""Adding dynamic lanes to users' networks, and importing CityFlow's."""

import json
import xml.etree.ElementTree as ET

import pytest
from small_maps import build, configure, plain_sumo, snapshot

from dynalane.envs.scenarios.load import load_scenario
from dynalane.errors import InputError
from dynalane.experiments.episodes import run_episode
from dynalane.sumo_networks.cityflow import import_cityflow
from dynalane.sumo_networks.dynamic_lanes import add_dynamic_lanes

STRAIGHT_STRAIGHT_LEFT = [(0, "c-e", 0), (1, "c-e", 1), (2, "c-n", 1)]


def approach(
    folder, last_m, turns=STRAIGHT_STRAIGHT_LEFT, *, before=None, exits=2, side_lane=-1, options=(), **files
):
    """An approach from the west in two edges, ``w-m`` and ``m-c``, and a side road from the south."""
    lanes = 1 + max(lane for lane, _, _ in turns)
    nodes = {"c": (0, 0), "w": (-300, 0), "m": (-last_m, 0), "e": (150, 0), "s": (0, -60), "n": (0, 150)}
    edges = [
        ("w", "m", before or lanes),
        ("m", "c", lanes),
        ("c", "e", exits),
        ("c", "n", exits),
        ("s", "c", 1),
    ]
    build(
        folder,
        nodes,
        edges,
        [*(("m-c", *turn) for turn in turns), ("s-c", 0, "c-n", side_lane % exits)],
        *options,
    )
    routes = files.pop("routes", "") + (
        '<route id="late" edges="m-c c-n"/>'
        '<flow id="left" from="w-m" to="c-n" end="200" period="7"/>'
        '<flow id="straight" end="200" period="7"><route edges="w-m m-c c-e"/></flow>'
        '<flow id="joins" route="late" end="200" period="50" departPos="5"/>'
        '<flow id="parks" from="w-m" to="m-c" end="200" period="50"/>'
    )
    return configure(folder, routes, **files)


@pytest.mark.parametrize(
    ("shape", "widen", "solid_m"),
    [
        pytest.param({"last_m": 70}, False, 60, id="the last edge is the solid part"),
        pytest.param({"last_m": 20}, False, 130, id="two edges are cut anew"),
        pytest.param({"last_m": 70, "before": 2}, False, 30, id="a pocket, with room before it"),
        pytest.param(
            {"last_m": 200, "turns": [*STRAIGHT_STRAIGHT_LEFT, (1, "c-e", 0), (2, "c-n", 0)]},
            False,
            130,
            id="fans",
        ),
        pytest.param(
            {"last_m": 70, "turns": [(0, "c-e", 0), (1, "c-n", 0)], "exits": 1}, True, 60, id="one lane each"
        ),
        pytest.param(
            {"last_m": 200, "turns": [(0, "c-e", 0), (0, "c-n", 0)], "exits": 1}, True, 130, id="one lane"
        ),
        pytest.param({"last_m": 30, "before": 2}, True, 130, id="a short pocket"),
    ],
)
def test_a_converted_approach_keeps_its_programme_and_drains_under_random_switching(
    shape, widen, solid_m, tmp_path
):
    config = approach(tmp_path / "old", **shape)
    if widen:
        with pytest.raises(InputError, match="widen=True"):
            add_dynamic_lanes(config, tmp_path / "new", approaches=["m-c"])
    done = add_dynamic_lanes(config, tmp_path / "new", widen=widen)
    scenario = load_scenario(done.config, duration_s=700, timing={"hold_s": 20})
    (signal,) = scenario.network.signals
    (lane,) = signal.dynamic_lanes
    assert lane.lane.length_m == done.conversions[0].solid_m == pytest.approx(solid_m, abs=7)
    assert [signal.movements[link.movement].lanes for link in lane.links] == [1, 1]
    assert signal.phases == load_scenario(config, duration_s=9).network.signals[0].phases
    assert bool(done.added_lanes) == widen
    result = run_episode(scenario, "actuated+random")
    assert result["lane_switches"] > 5
    assert (result["demand"], result["unfinished"], result["collisions"]) == (66, 0, 0)


def test_what_is_not_converted_stays_as_it_was(tmp_path):
    config = approach(tmp_path / "old", 200)
    net = ET.parse(config.parent / "map.net.xml")
    net.find(".//lane[@id='s-c_0']").set("length", "77.00")
    net.find(".//connection[@from='w-m']").set("visibility", "3.00")
    net.write(config.parent / "map.net.xml")
    add_dynamic_lanes(config, tmp_path / "new")
    new = ET.parse(tmp_path / "new/map.net.xml")
    for part in ("lane[@id='w-m_0']", "junction[@id='m']", "connection[@from='w-m']"):
        assert new.find(f".//{part}").attrib == net.find(f".//{part}").attrib
    assert new.find(".//lane[@id='s-c_0']").get("length") == "77.00"


def test_the_copy_stands_alone_with_its_includes_and_outputs(tmp_path):
    old = tmp_path / "old"
    (old / "results").mkdir(parents=True)
    (old / "results/more.xml").write_text(
        '<routes><vehicle id="v" depart="0"><route edges="w-m m-c c-n"/></vehicle></routes>'
    )
    config = approach(
        old,
        200,
        routes='<include href="results/more.xml"/>',
        additional=f'<edgeData id="e" file="{old}/results/edges.xml"/>',
        tripinfo_output="results/trips.xml",
    )
    before = snapshot(old)
    plain_sumo(add_dynamic_lanes(config, tmp_path / "new").config)
    assert snapshot(old) == before
    assert len(ET.parse(tmp_path / "new/results_trips.xml").findall("tripinfo")) == 67


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ({"side_lane": 0}, "would cross traffic that has green with it"),
        ({"options": ["--lefthand"]}, "left-hand traffic"),
        ({"additional": '<busStop id="b" lane="m-c_0" endPos="20"/>'}, "more.add.xml places a stop"),
    ],
)
def test_a_refusal_gives_the_true_reason_and_writes_nothing(shape, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        add_dynamic_lanes(
            approach(tmp_path / "old", 70, **shape), tmp_path / "new", approaches=["m-c"], widen=True
        )
    assert not (tmp_path / "new").exists()


def test_cityflow_drivers_gaps_unroutable_and_endless_flows(tmp_path, caplog):
    points = {name: {"x": 200 * n, "y": 0} for n, name in enumerate("abcd")}
    lanes = [{"width": 3.5, "maxSpeed": 10}]
    roads = [
        {
            "id": a + b,
            "startIntersection": a,
            "endIntersection": b,
            "lanes": lanes,
            "points": [points[a], points[b]],
        }
        for a, b in ("ab", "bc", "cd")
    ]
    junctions = [{"id": name, "point": point} for name, point in points.items()]
    for junction, start, end in ((junctions[1], "ab", "bc"), (junctions[2], "bc", "cd")):
        pairs = [{"startLaneIndex": 0, "endLaneIndex": 0}]
        junction["roadLinks"] = [
            {"type": "go_straight", "startRoad": start, "endRoad": end, "laneLinks": pairs}
        ]
    vehicle = {"length": 5, "minGap": 2.5, "maxSpeed": 10, "headwayTime": 1.5}
    vehicle |= {"usualPosAcc": 1, "maxPosAcc": 3, "usualNegAcc": 4.5}
    flows = [
        {"vehicle": vehicle, "route": route, "interval": 600, "startTime": start, "endTime": -1}
        for route, start in ((["ab", "cd"], 0), (["cd", "ab"], 0), (["bc", "cd"], 1200))
    ]
    (tmp_path / "roadnet.json").write_text(json.dumps({"intersections": junctions, "roads": roads}), "utf-16")
    (tmp_path / "flow.json").write_text(json.dumps(flows))
    done = import_cityflow(tmp_path / "roadnet.json", tmp_path / "flow.json", tmp_path)
    assert (done.trips, done.end_s) == (9 + 7, 4801)
    assert "flow 1: cd ab" in caplog.text
    assert ET.parse(tmp_path / "scenario.rou.xml").find("vType").get("accel") == "3.0"
    plain_sumo(done.config, "--end", 5000, "--tripinfo-output", "trips.xml")
    trips = ET.parse(tmp_path / "trips.xml").findall("tripinfo")
    assert len(trips) == 16
    assert {(trip.get("timeLoss"), trip.get("speedFactor")) for trip in trips} == {("0.00", "1.00")}


def test_widened_hangzhou_has_a_dynamic_lane_on_every_approach(real_data, tmp_path):
    source = real_data / "cityflow/hangzhou"
    config = import_cityflow(source / "roadnet.json.gz", source / "flow.json.gz", tmp_path / "old").config
    done = add_dynamic_lanes(config, tmp_path / "new", widen=True)
    assert (len(done.conversions), done.refused) == (64, {})
