"""A benchmark's folder from run to run: nothing stale is reused, and nothing is lost. Jobs run in this process."""

import json
import logging
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import dynalane
from dynalane.errors import DynalaneError, InputError
from dynalane.experiments.bench import benchmark, entrants, jobs

AGENT = """
import json, numpy as np
class Fixed:
    def __init__(self, more=0):
        self.more = more
    def reset(self, spec, seed):
        from parts import helper
        self.phase = helper.PHASE + json.load(open("config.json")) + self.more
    def act(self, observations, masks):
        return np.array([[self.phase, 0, 0, 0, 0]])
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, bench_in_process):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python's own cache misses an edit within a second
    monkeypatch.setattr(benchmark, "_plot", lambda *_: None)
    Path("mine.py").write_text(AGENT)
    Path("parts").mkdir()
    Path("parts/helper.py").write_text("PHASE = 0")
    Path("config.json").write_text("0")


def bench(controllers, scenarios="tidal@00:00-00:02", **more):
    return dynalane.bench(
        "out", controllers, scenarios, **({"seeds": 1, "engine": "fast", "tune": False} | more)
    )


def queue_of(controller):
    return bench(controller, keep_earlier=False).episodes["queue"].item()


@pytest.mark.parametrize(("name", "text"), [("parts/helper.py", "PHASE = 1"), ("config.json", "1")])
def test_a_change_to_anything_that_a_controller_reads_runs_it_again(name, text, caplog):
    caplog.set_level(logging.INFO)
    expected = queue_of("mine:Fixed(more=1)")
    before = queue_of("mine:Fixed")
    assert queue_of("mine:Fixed") == before != expected
    assert "1 of them from an earlier run" in caplog.messages[-1]
    Path(name).write_text(text)
    beside_a_rule = bench("webster")
    assert beside_a_rule.episodes["outdated"].tolist() == [True, False]
    assert "mine:Fixed (its files have changed since)" in str(beside_a_rule)
    again = bench("mine:Fixed").episodes.set_index("controller")
    assert again.loc["mine:Fixed", "queue"] == expected
    assert not again["outdated"].any()


def test_a_copied_project_is_judged_by_its_own_files(tmp_path, tmp_path_factory):
    before = queue_of("mine:Fixed")
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("other") / "copy")
    os.chdir(copy)
    Path("parts/helper.py").write_text("PHASE = 1")
    assert queue_of("mine:Fixed") != before


def test_earlier_rows_stay_and_other_conditions_are_not_mixed_in():
    bench("webster", seeds=2)
    bench("webster", first_seed=2)
    both = bench("actuated")
    assert both.summary.set_index("controller")["episodes"].to_dict() == {"webster": 3, "actuated": 1}
    heavier = bench("max-pressure", scale=2).summary.set_index("controller")
    assert heavier.loc["max-pressure", ["scenario", "reference"]].tolist() == [
        "tidal@00:00-00:02 (scale=2.0)",
        "max-pressure",
    ]
    assert len(pd.read_csv("out/results.csv")) == 5
    assert len(bench("actuated", keep_earlier=False).episodes) == 1


def test_count_tables_in_memory_are_told_apart():
    def demand(count):
        Path("counts.csv").write_text(f"time,NBT\n2024-05-01 07:00,{count}\n2024-05-01 07:05,{count}\n")
        counts = dynalane.read_counts("counts.csv")
        return bench("webster", None, counts=counts).episodes["demand"].tolist()

    assert (demand(10), demand(20)) == ([20], [40])


@pytest.mark.parametrize("name", ["results.csv", "summary.tex", "benchmark.json", "plots/learning.png"])
def test_a_file_that_bench_did_not_write_needs_force(name):
    bench("webster")
    Path("out", name).parent.mkdir(exist_ok=True)
    Path("out", name).write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        bench("webster")
    assert Path("out", name).read_text() == "mine"
    bench("webster", force=True)


def test_an_input_is_not_replaced_even_by_force():
    Path("out").mkdir()
    Path("out/results.csv").write_text("steps,queue\n1,2\n")
    with pytest.raises(InputError, match="also an input"):
        bench("webster", curves="out/results.csv", force=True)


def test_a_folder_of_the_first_release_keeps_its_rows():
    shutil.copytree(Path(__file__).with_name("bench-format-1"), "out")
    old = pd.read_csv("out/results.csv")
    bench("actuated", engine="sumo")
    new = pd.read_csv("out/results.csv")
    assert new["controller"].tolist() == ["webster", "actuated"]
    pd.testing.assert_frame_equal(new.loc[:0, old.columns.drop("scenario")], old.drop(columns="scenario"))
    assert new["scenario"].nunique() == 2  # another version's episodes are not compared with today's
    assert bench("webster", engine="sumo").episodes["scenario"].nunique() == 1


def test_a_newer_format_is_refused():
    Path("out").mkdir()
    Path("out/benchmark.json").write_text(json.dumps({"format": 99, "played": []}))
    with pytest.raises(InputError, match="newer Dynalane"):
        bench("webster", force=True)


def test_a_worker_refuses_a_scenario_whose_file_differs():
    Path("counts.csv").write_text("time,NBT\n2024-05-01 07:00,10\n2024-05-01 07:05,10\n")
    scenario = entrants.BenchScenario("day", "day", {"counts": "counts.csv"})
    venue = jobs.Venue(os.getcwd(), scenario, entrants.scenario_digest(scenario.load()))
    assert jobs.tune_job(venue, "native") == {"controller": "native"}
    Path("counts.csv").write_text("time,NBT\n2024-05-01 07:00,99\n2024-05-01 07:05,10\n")
    with pytest.raises(DynalaneError, match="differs on the worker"):
        jobs.tune_job(venue, "native")


def test_labels_pool_and_an_equals_sign_in_a_path_or_argument_is_no_label():
    for name in ("runs/gamma=0.9", "runs/seed-0", "runs/seed-1"):
        Path(name).mkdir(parents=True)
        Path(name, "checkpoint.json").touch()
    given = [
        "runs/gamma=0.9",
        "Ours = runs/seed-*",
        "advanced-mp(weight=2)",
        "MP (w=2)=advanced-mp(weight=2)",
    ]
    assert [(one.label, one.name) for one in entrants.controllers_of(given)] == [
        ("runs/gamma=0.9", "runs/gamma=0.9"),
        ("Ours", "runs/seed-0"),
        ("Ours", "runs/seed-1"),
        ("advanced-mp(weight=2)", "advanced-mp(weight=2)"),
        ("MP (w=2)", "advanced-mp(weight=2)"),
    ]
    (row,) = bench({"Ours": ["mine:Fixed", "mine:Fixed(1)"]}, seeds=2).summary.to_dict("records")
    assert (row["controller"], row["models"], row["seeds"], row["episodes"]) == ("Ours", 2, 2, 4)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"scale": 0}, "no vehicles"), ({"end": "00:10"}, "its own period"), ({"seeds": 0}, "how many seeds")],
)
def test_a_mistake_is_refused_before_any_folder_is_made(settings, cause):
    with pytest.raises(InputError, match=cause):
        bench("webster", **settings)
    assert not Path("out").exists()
