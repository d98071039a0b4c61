import subprocess
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from scipy import stats

from dynalane.flows.arrivals import draw_vehicles
from dynalane.flows.demand import Demand
from dynalane.flows.drivers import Drivers
from dynalane.flows.synthetic import PATTERNS
from dynalane.sumo_networks.tools import binary


def random_demand(seed):
    random = np.random.default_rng(seed)
    edges_s = np.append(0, random.choice([60, 300, 900], size=6).cumsum())
    return Demand(edges_s, random.poisson(random.exponential(6, size=(6, 4, 3, 2))))


@pytest.mark.parametrize("seed", range(20))
def test_vehicles_reproduce_every_count_in_order(seed):
    demand = random_demand(seed)
    vehicles = draw_vehicles(demand, seed, Drivers())
    counted = np.zeros((6, 12, 2), int)
    np.add.at(
        counted,
        (
            np.searchsorted(demand.edges_s, vehicles["depart_s"], "right") - 1,
            vehicles["stream"],
            vehicles["heavy"],
        ),
        1,
    )
    assert (counted.reshape(demand.counts.shape) == demand.counts).all()
    assert (np.diff(vehicles["depart_s"]) >= 0).all()


def test_a_seed_gives_uniform_times_and_spread_speeds_of_its_own():
    demand = Demand.from_rates([0, 3600], np.full((1, 4, 3), 500))
    first, again, other = (draw_vehicles(demand, seed, Drivers()) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()
    assert stats.kstest((first["depart_s"] + 0.5) / 3600, "uniform").pvalue > 0.01
    assert (first["speed_percent"].mean(), first["speed_percent"].std()) == pytest.approx((100, 10), abs=0.4)


@pytest.mark.parametrize("factor", [0.01, 0.33, 1.1, 2.5])
def test_scaling_keeps_each_movement_within_one_vehicle(factor):
    demand = random_demand(1)
    scaled = demand.scaled(factor)
    assert np.abs(scaled.counts.sum((0, 3)) - factor * demand.counts.sum((0, 3))).max() <= 1
    assert scaled.counts.min() >= 0


def test_tidal_swaps_its_turning_pattern_after_an_hour():
    demand, _ = PATTERNS["tidal"].draw(np.random.default_rng(0))
    turning, through = [680, 220, 100], [220, 680, 100]
    assert demand.per_hour().tolist() == [[turning, through] * 2, [through, turning] * 2]


def test_a_surge_depends_on_the_seed_and_is_never_expected():
    draws = [PATTERNS["surge"].draw(np.random.default_rng(seed)) for seed in range(12)]
    assert len({int(demand.counts.sum((0, 3))[:, 0].argmax()) for demand, _ in draws}) > 2
    assert all((expected.per_hour() == [180, 550, 100]).all() for _, expected in draws)


def test_plain_sumo_runs_a_flow_file_without_a_warning(dynalane_cli, tmp_path):
    counts = tmp_path / "counts.csv"
    counts.write_text(
        "time,NBL,NBT,NBR,SBT,EBT,WB_L\n2024-05-01 07:00,20,60,5,50,40,9\n2024-05-01 07:15,30,70,0,40,45,11\n"
    )
    flows = tmp_path / "Straße, neu" / "a b.rou.xml"
    dynalane_cli("flows", counts, "--out", flows, "--seed", 4)
    vehicles = [
        (v.get("route"), int(v.get("depart")) // 900) for v in ET.parse(flows).getroot().iter("vehicle")
    ]
    assert (len(vehicles), vehicles.count(("S_left", 0)), vehicles.count(("E_left", 1))) == (380, 20, 11)
    command = [binary("sumo"), "-c", "a b.sumocfg", "--no-step-log", "--duration-log.statistics"]
    done = subprocess.run(command, cwd=flows.parent, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and "Inserted: 380" in done.stdout
    assert "comma" in dynalane_cli("flows", counts, "--out", tmp_path / "a,b.rou.xml", ok=False).stderr
    assert "already exists" in dynalane_cli("flows", counts, "--out", flows, ok=False).stderr
