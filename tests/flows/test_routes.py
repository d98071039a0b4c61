"""Routes from counts, checked against the route file itself and SUMO's own tools."""

import collections
import itertools
import logging
import pickle
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from dynalane.envs.scenarios.load import load_scenario
from dynalane.errors import InputError
from dynalane.experiments.cli.commands.flows import command
from dynalane.experiments.routes.output import write_routes
from dynalane.experiments.routes.validation import geh
from dynalane.flows.table import write_table
from dynalane.sumo_networks.tools import binary

# Two signals. B's south arm is a ramp from the south-west, and A's right turn from the west is a slip road.
NODES = {"A": (0, 0), "B": (300, 0), "w": (-300, 0), "v": (-60, 0), "e": (600, 0), "an": (0, 200)}
NODES |= {"u": (0, -60), "as": (0, -200), "bn": (300, 200), "bs": (100, -140)}
TWO_WAY = ["w v", "v A", "A B", "B e", "A an", "A u", "u as", "B bn", "B bs"]
COUNTS = {  # in each quarter hour, with the first two roads of each turn
    ("A", "W", "straight"): (60, "v_A A_B"),
    ("A", "W", "right"): (9, "w_v v_u"),
    ("A", "N", "left"): (20, "an_A A_B"),
    ("A", "E", "straight"): (30, "B_A A_v"),
    ("A", "E", "left"): (10, "B_A A_u"),
    ("B", "W", "straight"): (50, "A_B B_e"),
    ("B", "W", "left"): (10, "A_B B_bn"),
    ("B", "E", "straight"): (25, "e_B B_A"),
    ("B", "S", "left"): (15, "bs_B B_A"),
    ("B", "S", "straight"): (7, "bs_B B_bn"),
}
EXPECTED = {roads: 4 * vehicles for vehicles, roads in COUNTS.values()}


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    folder = tmp_path_factory.mktemp("net")
    nodes = [
        f'<node id="{name}" x="{x}" y="{y}" type="{"traffic_light" if name.isupper() else "priority"}"/>'
        for name, (x, y) in NODES.items()
    ]
    pairs = [pair for road in TWO_WAY for pair in itertools.permutations(road.split())] + [("v", "u")]
    edges = [f'<edge id="{a}_{b}" from="{a}" to="{b}" numLanes="2"/>' for a, b in pairs]
    (folder / "n.nod.xml").write_text(f"<nodes>{''.join(nodes)}</nodes>")
    (folder / "n.edg.xml").write_text(f"<edges>{''.join(edges)}</edges>")
    (folder / "n.con.xml").write_text('<connections><delete from="v_A" to="A_u"/></connections>')
    words = ["-n", "n.nod.xml", "-e", "n.edg.xml", "-x", "n.con.xml", "-o", "n.net.xml", "--no-turnarounds"]
    subprocess.run([binary("netconvert"), *words], cwd=folder, check=True, capture_output=True)
    return folder / "n.net.xml"


def table(days=("2024-05-14",), **more):
    counts = {key: vehicles for key, (vehicles, _) in COUNTS.items()}
    counts |= {tuple(key.split("_")): vehicles for key, vehicles in more.items()}
    rows = [
        (site, pd.Timestamp(f"{day} 07:{minute:02}"), 15, side, turn, vehicles * (1 + n))
        for n, day in enumerate(days)
        for minute in (0, 15, 30, 45)
        for (site, side, turn), vehicles in counts.items()
    ]
    columns = ["site", "time", "minutes", "approach", "turn", "count"]
    return pd.DataFrame(rows, columns=columns).astype({"count": "Int64"})


def routes_in(path):
    root = ET.parse(path).getroot()
    edges = {route.get("id"): route.get("edges") for route in root.iter("route")}
    return [edges[vehicle.get("route")] if vehicle.get("route") else vehicle[0].get("edges")
            for vehicle in root.iter("vehicle")]  # fmt: skip


def routes_of(scenario, seed=0):
    trips = scenario.episode(seed).trips()
    return [" ".join(trips.routes[k]) for k in trips.vehicles["stream"]]


def passing(routes, ways=EXPECTED):
    distinct = collections.Counter(routes)
    return {way: sum(n * f" {route} ".count(f" {way} ") for route, n in distinct.items()) for way in ways}


@pytest.fixture(scope="module")
def written(net, tmp_path_factory):
    return write_routes(table(), net, tmp_path_factory.mktemp("out") / "f.rou.xml", validate="native")


def test_routes_reproduce_every_count_and_pass_both_signals(written):
    routes = routes_in(written.files["routes"])
    assert passing(routes) == EXPECTED
    eastbound = [route for route in routes if "A_B" in route]
    assert sum(route.endswith("A_B") for route in eastbound) == 4 * (80 - 60)  # only the surplus turns off
    assert not any(route.startswith(("A_B", "B_A")) or route.endswith("B_A") for route in routes)


def test_disagreeing_neighbours_are_named(written, net, caplog):
    rows = pd.read_csv(written.files["neighbours"])[["road", "leaving", "arriving", "difference"]]
    assert rows.to_numpy().tolist() == [["A_B", 320, 240, -80], ["B_A", 160, 160, 0]]
    with caplog.at_level(logging.WARNING):
        load_scenario(net, counts=table())
    assert "320 vehicles leave site A towards site B and 240 arrive (-25%)" in caplog.text
    assert "leave site B" not in caplog.text


def test_validation_agrees_with_plain_sumo(written, tmp_path):
    (tmp_path / "d.xml").write_text('<additional><edgeData id="d" file="out.xml"/></additional>')
    words = ["-c", written.files["config"], "-a", tmp_path / "d.xml", "--end", "08:00:00"]
    subprocess.run([binary("sumo"), *words], check=True, capture_output=True)
    left = {edge.get("id"): int(edge.get("left")) for edge in ET.parse(tmp_path / "out.xml").iter("edge")}
    rows = pd.read_csv(written.files["validation"])
    simulated = rows.groupby(rows["roads"].str.split().str[0])["simulated"].sum()
    for road in ("v_A", "an_A", "A_B", "B_A", "e_B", "bs_B"):
        assert abs(simulated[road] - left[road]) <= 2
    assert rows["simulated_geh"].max() < 2
    assert geh(np.array([100, 0]), np.array([150, 0])).round(2).tolist() == [4.47, 0]


def test_sumos_count_files_go_both_ways(written, net, tmp_path):
    assert passing(routes_of(load_scenario(net, counts=written.files["turns"]))) == EXPECTED
    approaches = {"v_A": 240, "an_A": 80, "A_B": 240, "B_A": 160, "e_B": 100, "bs_B": 88}
    assert passing(routes_of(load_scenario(net, counts=written.files["edges"])), approaches) == approaches

    sampler = Path(binary("sumo")).parents[1] / "tools" / "routeSampler.py"
    known = "".join(f'<route edges="{route}"/>' for route in sorted(set(routes_in(written.files["routes"]))))
    (tmp_path / "known.xml").write_text(f"<routes>{known}</routes>")
    words = ["-r", tmp_path / "known.xml", "-t", written.files["turns"], "-o", tmp_path / "s.rou.xml"]
    subprocess.run([sys.executable, sampler, *words], check=True, capture_output=True)
    assert passing(routes_in(tmp_path / "s.rou.xml")) == pytest.approx(EXPECTED, rel=0.3)


def test_a_turn_is_trusted_over_its_road_and_uncounted_intervals_are_free(net, tmp_path):
    (tmp_path / "c.xml").write_text(
        '<data><interval begin="0" end="0:15:00"><edge id="B_e" entered="3"/>'
        '<edgeRelation from="A_B" to="B_e" count="8"/></interval>'
        '<interval begin="900" end="1800"><edge id="B_e" entered="5"/></interval></data>'
    )
    assert passing(routes_of(load_scenario(net, counts=tmp_path / "c.xml")), ["B_e"]) == {"B_e": 13}


def test_the_match_can_be_corrected(net):
    counts = table(B_E_uturn=3, A_S_uturn=0)
    with pytest.raises(InputError, match=r'12 vehicles on E uturn.*"B:E uturn": "ignore"'):
        load_scenario(net, counts=counts)
    match = {"B:E uturn": "ignore", "B:S": "bn_B", "B:S left": "B_e", "B:S straight": "ignore"}
    ways = {"bn_B B_e": 60, "bs_B B_bn": 0, "e_B": 100}
    assert passing(routes_of(load_scenario(net, counts=counts, match=match)), ways) == ways


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"at_signal": "A"}, "hold 2 sites"),
        ({"at_signal": ["A=C"]}, "signal 'C'"),
        ({"at_signal": {"A": "B", "B": "B"}}, "two sites at one signal"),
        ({"match": "B:S=nowhere"}, "end at signal B"),
        ({"match": "C:S=bs_B"}, "The sites are A, B"),
        ({"start": "06:00"}, "Site A: .*gap"),
    ],
)
def test_mistakes_are_named(net, settings, message):
    with pytest.raises(InputError, match=message):
        load_scenario(net, counts=table(), **settings)


def test_episodes_draw_whole_days_and_expect_their_counts(net):
    counts = table(("2024-05-14", "2024-05-15", "2024-05-16")).replace({"site": {"A": "7241"}})
    counts.loc[len(counts) - 1, "count"] = pd.NA
    scenario = load_scenario(net, counts=counts, at_signal="7241=A", days=("2024-05-01", "2024-05-31"))
    scenario = pickle.loads(pickle.dumps(scenario))
    assert [day.day for day in scenario.passed_over] == [16]
    factors = set()
    for seed in range(6):
        passed = passing(routes_of(scenario, seed))
        factors |= {tuple({passed[way] / EXPECTED[way] for way in EXPECTED})}
        signal = scenario.network.signals[0]
        per_hour = scenario.episode(seed).expected_flows(signal).per_hour.mean(axis=0)
        for movement, vehicles in zip(signal.movements, per_hour, strict=True):
            assert vehicles == passed.get(" ".join(movement.route[movement.stop :][:2]), 0)
    assert factors == {(1,), (2,)}

    episode = load_scenario(net, counts=table(), window_s=600, scale=2).episode(3)
    departures_s = episode.trips().vehicles["depart_s"]
    assert episode.duration_s == 600 > np.ptp(departures_s) > 550
    assert len(departures_s) == pytest.approx(2 * 136 * 600 / 900, rel=0.2)


def test_a_ring_of_turns_keeps_its_vehicles(net, tmp_path):
    turns = ["v_u u_A", "u_A A_v", "A_v v_u"]
    relations = "".join('<edgeRelation from="{}" to="{}" count="6"/>'.format(*way.split()) for way in turns)
    (tmp_path / "c.xml").write_text(f'<data><interval begin="0" end="900">{relations}</interval></data>')
    assert set(passing(routes_of(load_scenario(net, counts=tmp_path / "c.xml")), turns).values()) == {6}


def test_the_command_fills_gaps_and_never_writes_over_an_input(net, tmp_path):
    counts = table()
    counts.loc[0, "count"] = pd.NA
    write_table(counts, tmp_path / "f.validation.csv")
    words = [str(tmp_path / "f.validation.csv"), "--network", str(net), "--force", "--out"]
    refused = CliRunner().invoke(command, [*words, str(tmp_path / "f.rou.xml")])
    assert "also an input" in str(refused.exception)

    assert CliRunner().invoke(command, [*words, str(tmp_path / "g.rou.xml")]).exit_code == 0
    passed = passing(routes_in(tmp_path / "g.rou.xml"))
    assert passed.pop("v_A A_B") == pytest.approx(240, rel=0.2)
    assert passed.items() <= EXPECTED.items()


def test_chattanoogas_skewed_ramps(real_data):
    net = real_data / "networks" / "chattanooga" / "chatt.net.xml"
    scenario = load_scenario(net, counts=real_data / "counts" / "chattanooga.csv.gz")
    ramp = {"-310 -2851": 2975 + 1, "-310 -287": 258, "-310 -286": 8387}  # the file's sums; one U-turn
    assert passing(routes_of(scenario), ramp) == ramp
