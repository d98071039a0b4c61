"""The fast engine on users' own scenarios, against SUMO on the same files."""

import numpy as np
import pytest
from generated_maps import TYPES, crossroads, write_scenario

from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World
from dynalane.errors import InputError
from dynalane.flows.vehicles import CLASS_DEFAULTS
from dynalane.sumo_networks.tools import run_tool

STEADY = '<vType id="DEFAULT_VEHTYPE" sigma="0" speedDev="0"/>'


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def native(scenario, engine, seed=0):
    signals = range(len(scenario.networks()[0].signals))
    with World([scenario], engine, native=signals, quiet=True) as world:
        world.reset({0: seed})
        while not world.is_over(0):
            world.step(np.zeros_like(world.choices))
        return world.metrics(0)


def both(path, **settings):
    scenario = load_scenario(path, **settings)
    return native(scenario, "fast"), native(scenario, "sumo")


def flows(periods_s, more=""):
    """Evenly spaced vehicles at the crossroads, such as ``{"WE": 7}`` for one from west to east every 7 s."""
    return "".join(
        f'<flow id="{way}{period}" begin="0" period="{period}" {more}><route edges="{way[0]}C C{way[1]}"/></flow>'
        for way, period in periods_s.items()
    )


@pytest.mark.parametrize(
    ("kind", "lanes", "periods_s"),
    [
        ("priority", 1, {"WE": 11, "EW": 17, "SN": 3}),
        ("priority", 1, {"WE": 9, "ES": 3}),
        ("priority_stop", 1, {"WE": 13, "SE": 3}),
        ("allway_stop", 1, {"WE": 13, "NS": 17, "SN": 3}),
        ("right_before_left", 1, {"WE": 13, "SN": 11, "EW": 3}),
        ("traffic_light", 2, {"WE": 4, "WN": 23, "EW": 5, "ES": 19, "NS": 7}),
        ("traffic_light_right_on_red", 1, {"WE": 8, "SE": 3}),
    ],
)
def test_each_kind_of_junction_passes_as_many_as_in_sumo(kind, lanes, periods_s, tmp_path):
    crossroads(tmp_path, kind, lanes)
    fast, sumo = both(write_scenario(tmp_path, flows(periods_s), 900))
    assert fast["demand"] == sumo["demand"]
    assert fast["arrived"] == pytest.approx(sumo["arrived"], rel=0.1)


def test_steady_drivers_lose_what_they_do_in_sumo_at_a_signal_with_an_offset_and_a_bus_stop(tmp_path):
    crossroads(tmp_path, "traffic_light")
    (tmp_path / "more.add.xml").write_text(
        '<additional><tlLogic id="C" programID="0" offset="31"/>'
        '<busStop id="halt" lane="CE_0" startPos="60" endPos="90"/></additional>'
    )
    buses = """<vType id="bus" vClass="bus" sigma="0"/>
        <flow id="line" type="bus" begin="120" period="100"><route edges="WC CE"/>
        <stop busStop="halt" duration="15" until="190"/></flow>"""
    cars = flows({"WE": 9, "NS": 14}, 'departPos="20" departSpeed="5" arrivalPos="-30"')
    fast, sumo = both(
        write_scenario(tmp_path, STEADY + cars + buses, 700, begin=115, additional_files="more.add.xml")
    )
    for key in ("demand", "arrived", "delay_s", "travel_s", "wait_s", "queue"):
        assert fast[key] == pytest.approx(sumo[key], rel=0.04), key
    assert fast["stops"] == pytest.approx(sumo["stops"], rel=0.1)


@pytest.mark.parametrize("scale", [0.5, 1, 2.5])
def test_trips_flows_and_distributions_make_as_many_vehicles_as_in_sumo(scale, tmp_path):
    crossroads(tmp_path, "traffic_light", 2)
    routes = """<routeDistribution id="either"><route id="one" edges="WC CE" probability="3"/>
        <route id="two" edges="WC CS" probability="1"/></routeDistribution>
        <flow id="spread" type="mixed" route="either" begin="0" end="200" number="20"/>
        <interval begin="10" end="0:02:10"><flow id="hourly" from="NC" to="CS" vehsPerHour="360"/></interval>"""
    routes += "".join(f'<trip id="t{n}" depart="{20 + 7 * n}" from="SC" to="CW"/>' for n in range(10))
    fast, sumo = both(write_scenario(tmp_path, TYPES + routes, 600), scale=scale)
    assert fast["demand"] == fast["arrived"] == sumo["demand"] == 42 * scale


def test_random_flows_and_varied_demand_differ_by_seed_around_their_mean(tmp_path):
    crossroads(tmp_path, "traffic_light")
    routes = '<route id="r" edges="WC CE"/><flow id="a" route="r" probability="0.1"/>'
    random = load_scenario(
        write_scenario(tmp_path, routes + '<flow id="b" route="r" period="exp(0.05)"/>', 2000)
    )
    counts = [len(random.episode(seed).vehicles().trip) for seed in range(60)]
    assert np.mean(counts) == pytest.approx(300, rel=0.03) and 10 < np.std(counts) < 25
    varied = load_scenario(write_scenario(tmp_path, flows({"WE": 10}, 'end="1000"'), 1200), vary=0.3)
    demands = [native(varied, "fast", seed)["demand"] for seed in range(8)]
    assert min(demands) >= 70 and max(demands) <= 130 and len(set(demands)) > 4
    assert native(varied, "sumo", 3)["demand"] == pytest.approx(demands[3], abs=1)


def test_rare_flows_that_sumos_one_run_never_saw_are_routed_too(tmp_path):
    crossroads(tmp_path, "traffic_light")
    ways = [(start, end) for start in "NSEW" for end in "NSEW" if start != end]
    rare = "".join(f'<flow id="{a}{b}" from="{a}C" to="C{b}" probability="0.002"/>' for a, b in ways)
    scenario = load_scenario(write_scenario(tmp_path, rare, 200))
    draws = [scenario.episode(seed).vehicles() for seed in range(200)]
    assert np.mean([len(draw.trip) for draw in draws]) == pytest.approx(12 * 0.002 * 200, rel=0.1)
    assert {trip.edges for trip in draws[0].trips.trips} == {(f"{a}C", f"C{b}") for a, b in ways}


def test_each_class_of_a_type_distribution_takes_a_route_that_is_open_to_it(tmp_path):
    nodes = "".join(f'<node id="{n}" x="{100 * n}" y="0"/>' for n in (0, 2, 3))
    nodes += '<node id="1" x="100" y="0" type="traffic_light"/><node id="side" x="150" y="60"/>'
    edges = """<edge id="in" from="0" to="1"/><edge id="out" from="2" to="3"/>
        <edge id="road" from="1" to="2" allow="passenger"/>
        <edge id="up" from="1" to="side" allow="bicycle"/><edge id="down" from="side" to="2" allow="bicycle"/>"""
    (tmp_path / "map.nod.xml").write_text(f"<nodes>{nodes}</nodes>")
    (tmp_path / "map.edg.xml").write_text(f"<edges>{edges}</edges>")
    run_tool("netconvert", "-n", "map.nod.xml", "-e", "map.edg.xml", "-o", "map.net.xml", cwd=tmp_path)
    routes = """<vTypeDistribution id="both">
            <vType id="car" probability="3"/><vType id="bike" vClass="bicycle" probability="1"/>
        </vTypeDistribution>
        <trip id="one" type="both" from="in" to="out" depart="0"/>
        <flow id="many" type="both" from="in" to="out" begin="0" period="10"/>"""
    scenario = load_scenario(write_scenario(tmp_path, routes, 200))
    draws = [scenario.episode(seed).vehicles() for seed in range(50)]
    trips = [draw.trips.trips[number] for draw in draws for number in draw.trip]
    assert len(trips) == 50 * 21
    assert {(trip.type.vehicle_class, trip.edges[1]) for trip in trips} == {
        ("passenger", "road"),
        ("bicycle", "up"),
    }
    assert np.mean([trip.edges[1] == "up" for trip in trips]) == pytest.approx(0.25, abs=0.04)


def test_a_blocked_road_is_a_jam_unless_the_configuration_teleports(tmp_path):
    crossroads(tmp_path, "priority")
    routes = """<vehicle id="broken" depart="0"><route edges="WC CE"/><stop lane="WC_0" endPos="150" duration="999"/>
        </vehicle>""" + flows({"WE": 50})
    fast, sumo = both(write_scenario(tmp_path, routes, 600))
    assert fast["jammed"] and fast["jam"]["where"] == sumo["jam"]["where"] and fast["arrived"] == 0
    fast, sumo = both(write_scenario(tmp_path, routes, 600, time_to_teleport=60))
    assert not fast["jammed"] and fast["teleports"] == pytest.approx(sumo["teleports"], abs=1)
    assert fast["arrived"] == pytest.approx(sumo["arrived"], abs=1)


def test_each_class_has_sumos_defaults(tmp_path):
    crossroads(tmp_path, "priority")
    types = "".join(f'<vType id="{name}" vClass="{name}"/>' for name in CLASS_DEFAULTS)
    with World([load_scenario(write_scenario(tmp_path, types + flows({"WE": 9}), 10))]) as world:
        world.reset({0: 0})
        sumo = world.sumo(0).vehicletype
        getters = (
            sumo.getLength,
            sumo.getMinGap,
            sumo.getAccel,
            sumo.getDecel,
            sumo.getTau,
            sumo.getImperfection,
        )
        for name, kind in CLASS_DEFAULTS.items():
            theirs = [get(name) for get in (*getters, sumo.getMaxSpeed, sumo.getSpeedDeviation)]
            assert [*kind[1:8], kind.speed_factor[1]] == pytest.approx(theirs, abs=0.01), name


@pytest.mark.parametrize(
    ("elements", "options", "named"),
    [
        ('<person id="p" depart="0"><walk edges="WC"/></person>', {}, "walkers"),
        ('<vType id="DEFAULT_VEHTYPE" vClass="tram"/>', {"ignore_route_errors": "true"}, "rail"),
        ('<vType id="DEFAULT_VEHTYPE" carFollowModel="IDM"/>', {}, "car-following model IDM"),
        ('<vType id="DEFAULT_VEHTYPE" jmDriveAfterRedTime="3"/>', {}, "jmDriveAfterRedTime"),
        ("", {"lateral_resolution": 0.8}, "sublanes"),
        ("", {"step_length": 0.5}, "step-length 0.5"),
    ],
)
def test_what_it_does_not_model_is_refused_by_name(elements, options, named, tmp_path):
    crossroads(tmp_path, "traffic_light")
    scenario = load_scenario(write_scenario(tmp_path, elements + flows({"WE": 9}), 60, **options))
    with pytest.raises(InputError, match=f"cannot run .*{named}.*Use the sumo engine"):
        World([scenario], "fast")


def test_an_actuated_programme_is_refused_only_where_it_would_run(tmp_path):
    crossroads(tmp_path, "traffic_light")
    net = tmp_path / "map.net.xml"
    net.write_text(net.read_text().replace('id="C" type="static"', 'id="C" type="actuated"'))
    scenario = load_scenario(write_scenario(tmp_path, flows({"WE": 9}), 60))
    World([scenario], "fast")
    with pytest.raises(InputError, match="signal C on its own actuated programme"):
        World([scenario], "fast", native=[0, 1])
    with pytest.raises(InputError, match="cannot run sumo_args"):
        World([scenario], "fast", sumo_args=["--verbose"])
