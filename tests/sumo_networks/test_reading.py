"""A user's scenario means what it means in SUMO, and none of its files is written."""

import gzip
import itertools
import os
import pickle
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest
from small_maps import build, configure, plain_sumo, snapshot

from dynalane.envs.scenarios.load import load_scenario, require_vehicles
from dynalane.errors import InputError
from dynalane.experiments.episodes import run_episode
from dynalane.sumo_networks.config import OTHER_INPUTS, SCENARIO_FILES, is_output
from dynalane.sumo_networks.phases import programme_phases
from dynalane.sumo_networks.programme import shortest_cycle
from dynalane.sumo_networks.signal_plans import Programme, Step
from dynalane.sumo_networks.tools import run_tool

NODES = {"c": (0, 0), "w": (-150, 0), "e": (150, 0), "s": (0, -150), "n": (0, 150)}
CYCLE_LANE = '<lane index="0" allow="bicycle"/><lane index="1" disallow="bicycle"/>'
EAST, NORTH = 'from="w-c" to="c-e"', 'from="s-c" to="c-n"'
FLOW = f'<flow id="f" {EAST} begin="0" end="60" number="5"/>'


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Two one-way roads. Link 0 goes north, link 1 is the cycle lane east, and link 2 the cars' lane east."""
    edges = [("w", "c", 2, CYCLE_LANE), ("c", "e", 2, CYCLE_LANE), ("s", "c", 1), ("c", "n", 1)]
    ways = [("w-c", 0, "c-e", 0), ("w-c", 1, "c-e", 1), ("s-c", 0, "c-n", 0)]
    return build(tmp_path_factory.mktemp("map"), NODES, edges, ways)


@pytest.fixture
def folder(built, tmp_path):
    (tmp_path / "mine").mkdir()
    shutil.copy(built, tmp_path / "mine")
    return tmp_path / "mine"


def logic(name, *states, more="", inner=""):
    phases = "".join(f'<phase duration="0:00:{4 if "y" in s else 20:02}" state="{s}"/>' for s in states)
    return f'<tlLogic id="c" type="static" programID="{name}" {more}>{inner}{phases}</tlLogic>'


def states_of(config, **settings):
    return [phase.state for phase in load_scenario(config, **settings).network.signals[0].phases]


def expected_vehicles(scenario):
    (signal,) = scenario.network.signals
    flows = scenario.episode(0).expected_flows(signal)
    return (flows.means([0, scenario.duration_s])[0] * scenario.duration_s / 3600).round(6).tolist()


@pytest.mark.parametrize(
    ("waut", "begin", "end"),
    [
        ('refTime="0"', 0, 90),
        ('refTime="0"', 100, 190),
        ('refTime="0"', 150, 400),
        ('refTime="0:01:00"', 120, 280),
        ('refTime="0" period="300"', 0, 750),
    ],
)
def test_a_day_plan_behind_an_include_runs_the_programmes_that_sumo_runs(waut, begin, end, folder):
    (folder / "plans").mkdir()
    programmes = logic("a", "Grr", "yrr", "rGG", "ryy") + logic(
        "b", "grr", "yrr", "rgg", "ryy", more='offset="begin"'
    )
    (folder / "plans/all.xml").write_text(f"<additional>{programmes}{logic('night', 'oOO')}</additional>")
    additional = (
        f'<include href="plans/all.xml"/><WAUT id="day" startProg="a" {waut}>'
        '<wautSwitch time="100" to="b"/><wautSwitch time="200" to="night"/></WAUT>'
        '<wautJunction wautID="day" junctionID="c"/><timedEvent type="SaveTLSStates" source="c" dest="log.xml"/>'
    )
    config = configure(folder, FLOW, additional, begin=begin, end=end)
    plain_sumo(config)
    log = ET.parse(folder / "log.xml").findall("tlsState")
    changes = [next(run) for _, run in itertools.groupby(log, lambda state: state.get("programID"))]
    network = load_scenario(config).network
    assert [(time_s, programme.id) for time_s, programme in network.plans["c"]] == [
        (float(change.get("time")), change.get("programID")) for change in changes
    ]
    shown = {state.get("state") for state in log if not set("yo") & set(state.get("state"))}
    assert {phase.state for phase in network.signals[0].phases} == shown
    assert network.signals[0].timing["yellow_s"] == 4


def test_a_signal_that_is_off_is_not_controlled(folder):
    with pytest.raises(InputError, match="no traffic lights that are on from 0 s to 90 s"):
        load_scenario(configure(folder, FLOW, logic("night", "oOO"), end=90))


@pytest.mark.parametrize(
    ("rings", "barriers", "names"),
    [
        (("1,2,3,4", "5,6,7,8"), "4,8", "1+5 1+6 2+5 2+6 3+7 3+8 4+7 4+8"),
        (("1,2,0,4", "0,6,0,4"), "4,4", "1+6 2+6 4"),
        (("1,2,4,3", "5,6,4,3"), "3,3", "1+5 1+6 2+5 2+6 4 3"),
    ],
)
def test_nema_rings_run_in_pairs(rings, barriers, names):
    steps = tuple(Step("r" * n + "G" + "r" * (7 - n), 30, str(n + 1)) for n in range(8))
    parameters = {"ring1": rings[0], "ring2": rings[1], "barrierPhases": barriers, "coordinatePhases": "2,6"}
    phases = programme_phases([Programme("p", "NEMA", 0, steps, parameters)], ())
    assert [phase.name for phase in phases] == names.split()
    for phase in phases:
        assert {str(n + 1) for n, letter in enumerate(phase.state) if letter == "G"} == set(
            phase.name.split("+")
        )


def test_a_nema_programme_has_its_own_yellow_and_red(folder):
    settings = {"ring1": "0,2,0,4", "ring2": "0,6,0,4", "barrierPhases": "4,4", "barrier2Phases": "2,6"}
    inner = "".join(f'<param key="{key}" value="{value}"/>' for key, value in settings.items())
    for name, state in (("2", "rGr"), ("6", "rrG"), ("4", "Grr")):
        inner += f'<phase name="{name}" duration="99" minDur="7" maxDur="30" yellow="3.6" red="1" state="{state}"/>'
    config = configure(folder, FLOW, f'<tlLogic id="c" type="NEMA" programID="n">{inner}</tlLogic>', end=90)
    assert states_of(config) == ["rGG", "Grr"]
    assert load_scenario(config).network.signals[0].timing == {
        "min_green_s": 7,
        "yellow_s": 4,
        "all_red_s": 1,
    }


def test_a_lane_with_its_own_signal_is_a_movement_and_gets_its_green(folder):
    routes = f'<flow id="cars" {EAST} end="300" number="60" departLane="1"/>'
    routes += f'<flow id="bikes" type="DEFAULT_BIKETYPE" {EAST} end="300" number="2" departLane="0"/>'
    config = configure(folder, routes, logic("x", "rrG", "rGG", "ryy", "Grr", "yrr"), end=400)
    scenario = load_scenario(config, timing={"max_red_s": 60})
    assert expected_vehicles(scenario) == [0, 60, 2]
    result = run_episode(scenario, "advanced-mp")
    assert result["max_wait_s"] <= 60 and result["arrived"] == 62


def test_a_green_that_shows_only_beside_a_yellow_is_a_phase(folder):
    assert states_of(configure(folder, FLOW, logic("x", "Grr", "yGr", "rrG", "rry"), end=90)) == [
        "Grr",
        "rrG",
        "rGr",
    ]


def test_a_used_movement_without_green_stops_the_scenario(folder):
    never_north = logic("x", "rGG", "ryy", "rrr")
    assert states_of(configure(folder, FLOW, never_north, end=90)) == ["rGG"]
    with pytest.raises(InputError, match=r"from s-c to c-n.*never gives them green"):
        load_scenario(configure(folder, f'<trip id="t" depart="0" {NORTH}/>', never_north, end=90))


@pytest.mark.parametrize("encoding", ["GBK", "UTF-16", "windows-1252"])
def test_valid_spellings_and_encodings_are_read(encoding, folder, monkeypatch):
    word = "Köln" if encoding == "windows-1252" else "路口"
    head = f'<?xml version="1.0" encoding="{encoding}"?><!-- {word} -->'
    net = ET.tostring(ET.parse(folder / "map.net.xml").getroot(), encoding="unicode")
    (folder / "map.net.xml").write_bytes((head + net.replace(' offset="0"', "")).encode(encoding))
    (folder / f"{word}.rou.xml.gz").write_bytes(gzip.compress(f"<routes>{FLOW}</routes>".encode()))
    body = f'<n>~/map.net.xml</n><routes value="${{TRIPS}}/{word}.rou.xml.gz"/><e v="0:02:00"/>'
    (folder.parent / "x.sumo.cfg").write_bytes(
        f"{head}<configuration>{body}</configuration>".encode(encoding)
    )
    for name in ("HOME", "USERPROFILE", "TRIPS"):
        monkeypatch.setenv(name, str(folder))
    scenario = load_scenario(folder.parent / "x.sumo.cfg")
    assert scenario.duration_s == 120 and sum(expected_vehicles(scenario)) == 5


@pytest.mark.parametrize(
    ("routes", "options"),
    [
        ('<trip id="t" depart="700" fromJunction="w" toJunction="e"/>', {"junction_taz": "true"}),
        (f'<flow id="f" {EAST} end="1300" period="50"/>', {"begin": 1000}),
        (f'<flow id="f" {EAST} begin="0" number="12"/>', {"begin": 0, "end": 600}),
        (
            f'<vType id="v" scale="3"/><flow id="f" type="v" {EAST} begin="0" end="200" number="4"/>',
            {"scale": 2},
        ),
        (
            f'<flow id="f" {EAST} begin="0" end="400" period="20"/><trip id="t" depart="50" {NORTH}/>',
            {"begin": 200},
        ),
    ],
)
def test_expected_demand_and_the_period_are_those_of_plain_sumo(routes, options, folder):
    config = configure(folder, routes, **options)
    plain_sumo(config, "--tripinfo-output", "trips.xml", "--tripinfo-output.write-unfinished")
    trips = ET.parse(folder / "trips.xml").findall("tripinfo")
    scenario = load_scenario(config)
    assert sum(expected_vehicles(scenario)) == len(trips) > 0
    last_s = max(float(trip.get("depart")) - float(trip.get("departDelay")) for trip in trips)
    assert scenario.begin_s + scenario.duration_s == pytest.approx(options.get("end", last_s + 600), abs=1)


def test_an_unsorted_route_file_runs_as_the_sorted_one_does(folder):
    def trips(times):
        return "".join(f'<trip id="{t}" type="v" depart="{t}" {NORTH if t % 20 else EAST}/>' for t in times)

    kind, flow = '<vType id="v"/>', f'<flow id="f" {EAST} number="3"/>'
    interval = f'<interval begin="5" end="50">{flow}</interval>'
    config = configure(folder, kind + trips([0]) + interval + trips(range(10, 300, 10)), end=400)
    ordered = run_episode(load_scenario(config), "actuated")
    (folder / "early.xml").write_text(f"<routes>{trips(range(0, 150, 10))}</routes>")
    configure(folder, kind + trips(range(150, 300, 10)) + '<include href="early.xml"/>' + interval, end=400)
    scenario = load_scenario(config)
    shuffled = run_episode(scenario, "actuated")
    assert ordered["demand"] == shuffled["demand"] == sum(expected_vehicles(scenario)) == 33
    assert ordered["delay_s"] == shuffled["delay_s"]
    assert folder / "early.xml" in scenario.files_read()


def test_a_period_with_no_vehicles_is_refused(folder):
    config = configure(folder, f'<trip id="t" depart="500" {EAST}/>', end=100)
    with pytest.raises(InputError, match=r"no vehicles from 0 s to 100 s.*set out from 500 s"):
        require_vehicles(load_scenario(config))
    require_vehicles(load_scenario(config, duration_s=600))
    for name in (config, "tidal"):
        with pytest.raises(InputError, match="no vehicles"):
            require_vehicles(load_scenario(name, duration_s=600, scale=0))


def test_counts_replace_the_vehicles_of_additional_files_too(folder):
    (folder / "counts.csv").write_text("time,NBT,EBT\n2024-05-01 00:00,3,4\n2024-05-01 00:05,2,0\n")
    scenario = load_scenario(configure(folder, "", FLOW), counts=folder / "counts.csv")
    assert run_episode(scenario, "actuated")["demand"] == 9


def test_a_run_writes_only_what_sumo_args_name(folder, tmp_path, monkeypatch):
    (folder / "sub").mkdir()
    (folder / "sub/loops.xml").write_text(
        '<additional><inductionLoop id="d" lane="w-c_1" pos="9" period="9" file="loop.xml"/></additional>'
    )
    additional = (
        '<include href="sub/loops.xml"/><edgeData id="e" file="edges.xml"/>'
        '<timedEvent type="SaveTLSStates" source="c" dest="signals.xml"/>'
        '<calibrator id="k" edge="s-c" pos="5" output="calibrator.xml"/>'
        + logic("x", "Grr", "yrr", "rGG", "ryy", inner='<param key="file" value="gaps.xml"/>').replace(
            "static", "actuated"
        )
    )
    net = (folder / "map.net.xml").read_text().replace('type="static"', 'type="actuated"')
    (folder / "map.net.xml").write_text(
        net.replace("</tlLogic>", '<param key="file" value="own.xml"/></tlLogic>')
    )
    routes = '<vType id="DEFAULT_VEHTYPE"><param key="has.ssm.device" value="true"/></vType>' + FLOW
    outputs = {"tripinfo": "trips.xml", "summary": "gone/sum.xml", "l": "log.txt", "save-state.times": 5}
    config = configure(folder, routes, additional, end=60, output_prefix="a_", **outputs)
    monkeypatch.chdir(folder)
    before = snapshot(folder)
    scenario = pickle.loads(pickle.dumps(load_scenario(config)))
    for controller in ("native", "webster"):
        run_episode(scenario, controller, sumo_args=["--tripinfo-output", str(tmp_path / "asked.xml")])
    assert snapshot(folder) == before
    assert ET.parse(tmp_path / "asked.xml").findall("tripinfo")


def test_every_file_option_of_sumo_is_known_as_an_input_or_an_output(tmp_path):
    template = ET.fromstring(run_tool("sumo", "--save-template", "stdout", cwd=tmp_path))
    files = {option.tag for option in template.iter() if option.get("type") == "FILE"}
    assert {name for name in files if not is_output(name)} == {
        "configuration-file",
        *SCENARIO_FILES,
        *OTHER_INPUTS,
    }


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            'fromLane="1" toLane="1" via',
            'fromLane="7" toLane="1" via',
            r"line \d+: <connection.*lane that does not",
        ),
        ('via=":c_0_0"', 'via=":c_9_0"', "lane :c_9_0, which is missing"),
        ('<phase duration="42"', '<phase duration="soon"', "tlLogic c cannot be read"),
    ],
)
def test_a_faulty_network_gets_a_message(old, new, cause, folder):
    (folder / "map.net.xml").write_text((folder / "map.net.xml").read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_scenario(configure(folder, FLOW, end=60))


def test_a_file_that_includes_itself_gets_a_message(folder):
    with pytest.raises(InputError, match="includes itself"):
        load_scenario(configure(folder, '<include href="trips.rou.xml"/>'))


def test_an_older_sumolib_on_the_path_is_passed_over_and_left_to_its_program(built, tmp_path):
    (tmp_path / "sumolib").mkdir()
    (tmp_path / "sumolib/__init__.py").write_text("old = True")
    program = (
        "import pathlib, sys, sumolib; from dynalane.sumo_networks.read import read_network; "
        f"assert read_network(pathlib.Path({str(built)!r})).signals and sys.modules['sumolib'].old"
    )
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": path}, check=True)


def test_the_basic_cycle_skips_phases_that_fuller_ones_cover(folder):
    config = configure(folder, FLOW, logic("x", "rrG", "rGG", "ryy", "Grr", "yrr"), end=90)
    assert shortest_cycle(load_scenario(config).network.signals[0]) == [1, 2]
