"""The measures on a user's network, against SUMO's own trip file and worked examples."""

import subprocess
import xml.etree.ElementTree as ET

import numpy as np
import pytest

from dynalane.agents.registry import make_controller
from dynalane.agents.rollout import play
from dynalane.envs.jams import Standing, find_jam
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World
from dynalane.sumo_networks.tools import binary

UNFINISHED = ["--tripinfo-output.write-unfinished", "--tripinfo-output.write-undeparted"]
CARS = '<flow id="we" from="w" to="e" end="600" period="9"/><flow id="ns" from="n" to="s" end="600" period="13"/>'
BREAKDOWN = (
    '<trip id="broken" depart="0" from="w" to="e"><stop lane="e_0" endPos="90" duration="9000"/></trip>'
)


def convert(folder, nodes, edges):
    (folder / "n.nod.xml").write_text(f"<nodes>{nodes}</nodes>")
    (folder / "n.edg.xml").write_text(f"<edges>{edges}</edges>")
    command = [binary("netconvert"), "-n", "n.nod.xml", "-e", "n.edg.xml", "-o", "n.net.xml"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "n.net.xml"


@pytest.fixture(scope="module")
def crossing(tmp_path_factory):
    """Two one-way streets of one lane, west to east and north to south."""
    ends = {"W": (-150, 0), "E": (150, 0), "N": (0, 150), "S": (0, -150)}
    nodes = '<node id="c" x="0" y="0" type="traffic_light"/>'
    nodes += "".join(f'<node id="{name}" x="{x}" y="{y}"/>' for name, (x, y) in ends.items())
    edges = "".join(f'<edge id="{end.lower()}" from="{end}" to="c"/>' for end in "WN")
    edges += "".join(f'<edge id="{end.lower()}" from="c" to="{end}"/>' for end in "ES")
    return convert(tmp_path_factory.mktemp("crossing"), nodes, edges)


def configure(folder, net, routes, end=600, **options):
    (folder / "n.rou.xml").write_text(f"<routes>{routes}</routes>")
    values = {"net_file": net, "route_files": "n.rou.xml", "end": end, **options}
    lines = "".join(f'<{name.replace("_", "-")} value="{value}"/>' for name, value in values.items())
    (folder / "n.sumocfg").write_text(f"<configuration>{lines}</configuration>")
    return folder / "n.sumocfg"


def run(config, controller="actuated", **options):
    with World([load_scenario(config)], quiet=True, **options) as world:
        (measures,) = play(world, make_controller(controller), [1])
        return measures, world.breakdown(0)


def trips_due(path):
    trips = ET.parse(path).getroot().iter("tripinfo")
    return [trip for trip in trips if float(trip.get("depart")) >= 0 or float(trip.get("departDelay")) > 0]


def total(trips, *names):
    return sum(float(trip.get(name)) for trip in trips for name in names)


@pytest.mark.parametrize(
    ("routes", "options"),
    [
        ('<vType id="b" vClass="bicycle"/><flow id="b" type="b" from="w" to="s" end="600" period="4"/>', {}),
        (BREAKDOWN, {"time_to_teleport": 40}),
        ("", {"step_length": 0.25}),
    ],
    ids=["bicycles", "teleports", "short steps"],
)
def test_every_measure_agrees_with_the_trip_file(crossing, tmp_path, routes, options):
    config = configure(tmp_path, crossing, routes + CARS, **options)
    measures, _ = run(config, sumo_args=["--tripinfo-output", str(tmp_path / "trips.xml"), *UNFINISHED])
    trips = trips_due(tmp_path / "trips.xml")
    assert measures["demand"] == len(trips)
    assert measures["arrived"] == sum(float(trip.get("arrival")) >= 0 for trip in trips) > 10
    columns = {
        "delay_s": ("timeLoss", "departDelay"),
        "travel_s": ("duration", "departDelay"),
        "wait_s": ("waitingTime",),
        "stops": ("waitingCount",),
    }
    for measure, names in columns.items():
        assert measures[measure] == pytest.approx(total(trips, *names) / len(trips), rel=0.005)
    assert (measures["teleports"] > 0) == ("time_to_teleport" in options)
    assert not measures["jammed"]


@pytest.mark.parametrize("limit_s", [0, 7])
def test_a_discarded_vehicle_counts_as_one_that_never_entered(crossing, tmp_path, limit_s):
    flow = '<flow id="f" from="w" to="e" end="300" period="1.5"/>'
    config = configure(tmp_path, crossing, flow, end=300, max_depart_delay=limit_s)
    plain = [binary("sumo"), "-c", config, "--seed", "1", "--tripinfo-output", tmp_path / "plain.xml"]
    subprocess.run([*plain, *UNFINISHED], check=True, capture_output=True)
    entered = [trip for trip in trips_due(tmp_path / "plain.xml") if float(trip.get("depart")) >= 0]
    never_entered = set(range(200)) - {int(trip.get("id")[2:]) for trip in entered}
    measures, table = run(
        config, "native", native=[0], sumo_args=["--tripinfo-output", str(tmp_path / "t.xml")]
    )
    finished = [trip.get("id") for trip in entered if float(trip.get("arrival")) >= 0]
    assert [trip.get("id") for trip in trips_due(tmp_path / "t.xml")] == finished
    assert measures["demand"] == 200 == table[0]["vehicles"] and len(never_entered) > 50
    assert measures["arrived"] == len(finished)
    delay_s = total(entered, "timeLoss", "departDelay") + sum(300 - 1.5 * n for n in never_entered)
    assert measures["delay_s"] == pytest.approx(delay_s / 200, rel=1e-3)


def test_the_configuration_holds_under_any_controller(crossing, tmp_path):
    own = {"ignore_junction_blocker": 45, "collision.action": "teleport"}
    for options, expected in [({}, ["-1", "warn"]), (own, ["45", "teleport"])]:
        with World([load_scenario(configure(tmp_path, crossing, CARS, **options))]) as world:
            world.reset({0: 0})
            asked = map(world.sumo(0).simulation.getOption, ["ignore-junction-blocker", "collision.action"])
            assert list(asked) == expected


def test_a_bus_at_its_stop_is_no_queue(crossing, tmp_path):
    bus = '<trip id="bus" depart="0" from="w" to="e"><stop lane="w_0" endPos="60" duration="500"/></trip>'
    with World([load_scenario(configure(tmp_path, crossing, bus, end=100))]) as world:
        world.reset({0: 0})
        for _ in range(20):
            out = world.step([0])
        assert world.sumo(0).vehicle.isStopped("bus")
        assert not world.spec().view(out.observation).waiting.any()
        assert world.queue(0) * 100 * 2 <= 1  # only the second in which it entered, at a standstill


def test_movements_share_out_the_queue_and_the_delay(crossing, tmp_path):
    config = configure(tmp_path, crossing, CARS, end=700)
    _, table = run(config, "webster", sumo_args=["--tripinfo-output", str(tmp_path / "trips.xml")])
    rows = {row["movement"]: row for row in table}
    for movement, flow in [("W straight", "we"), ("N straight", "ns")]:
        trips = [trip for trip in trips_due(tmp_path / "trips.xml") if trip.get("id").startswith(flow)]
        assert rows[movement]["vehicles"] == len(trips)
        # Drivers lose a few seconds more on the road beyond the signal.
        assert 0 < total(trips, "timeLoss", "departDelay") / len(trips) - rows[movement]["delay_s"] < 3
    assert rows["all"]["queued"] == pytest.approx(
        total(trips_due(tmp_path / "trips.xml"), "waitingTime") / 700, rel=0.05
    )
    assert sum(row["queued"] for row in table[1:]) == pytest.approx(rows["all"]["queued"], rel=0.35)


def test_a_breakdown_is_a_jam_and_a_long_red_is_not(crossing, tmp_path):
    measures, _ = run(configure(tmp_path, crossing, BREAKDOWN + CARS))
    assert measures["jammed"] and measures["jam"]["where"] == "road e"
    assert 20 < measures["jam"]["since_s"] < 80
    with World([load_scenario(configure(tmp_path, crossing, CARS), timing={"max_red_s": 3600})]) as world:
        world.reset({0: 0})
        while not world.is_over(0):
            world.step([0])
        assert world.metrics(0)["max_wait_s"] > 500 and not world.metrics(0)["jammed"]


def test_a_locked_block_is_a_jam(tmp_path):
    corners = [(0, 0), (40, 0), (40, 40), (0, 40)]
    nodes = edges = routes = ""
    for n, (x, y) in enumerate(corners):
        nodes += f'<node id="c{n}" x="{x}" y="{y}" type="traffic_light"/>'
        nodes += f'<node id="o{n}" x="{5 * x - 80}" y="{5 * y - 80}"/>'
        edges += (
            f'<edge id="in{n}" from="o{n}" to="c{n}"/><edge id="side{n}" from="c{n}" to="c{(n + 1) % 4}"/>'
        )
        routes += f'<flow id="f{n}" from="in{n}" to="side{(n + 3) % 4}" end="400" period="3"/>'
    measures, _ = run(configure(tmp_path, convert(tmp_path, nodes, edges), routes, end=400))
    assert measures["jammed"] and measures["jam"]["since_s"] < 200
    assert "side" in measures["jam"]["where"] or "junction c" in measures["jam"]["where"]


def test_only_a_ring_or_a_lasting_obstacle_is_a_jam():
    (network,) = load_scenario("tidal").networks()
    queue = [Standing("a", 900, "x_0", awaits_turn=True), Standing("b", 900, "x_0", ["a"])]
    creeping = [Standing("c", 900, "x_0", ["has moved lately"])]
    assert find_jam([*queue, *creeping, Standing("d", 299, "x_0")], 1000, network) is None
    assert find_jam([*queue, Standing("d", 300, "x_y_0")], 1000, network) == (700, "road x_y", 1)
    ring = [Standing("p", 130, ":J_4_0", ["q", "a"]), Standing("q", 125, "x_0", ["p"], awaits_turn=True)]
    held_up = [Standing("r", 500, "x_0", ["q"])]
    assert find_jam([*queue, *ring, *held_up], 1000, network) == (870, "junction J", 3)


def test_pressure_is_per_lane_on_both_sides():
    with World([load_scenario("tidal", lanes="L S S R")], "fast") as world:
        out = world.reset({0: 0})
        spec = world.spec()
    names = [movement.name for movement in spec.signals[0].movements]
    north, east = names.index("N straight"), names.index("E straight")
    exit_lanes = spec.exit_lanes[0, east]
    controller = make_controller("advanced-mp")
    controller.reset(spec, 0)
    rows = spec.view(out.observation).movement_rows[0]
    for exit_queue, served in [
        (3 * exit_lanes, east),
        (5 * exit_lanes, north),
    ]:  # a lane: 10 - 3 > 6 > 10 - 5
        rows[[north, east], 0] = np.array([12, 20]) / 16  # on two lanes each
        rows[east, 4] = exit_queue / 16
        phase = controller.act(out.observation, np.ones_like(out.mask))[0, 0]
        assert exit_lanes > 1 and spec.serves[0, phase, served]
