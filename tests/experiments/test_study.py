import json
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from dynalane.envs.scenarios.overrides import Options
from dynalane.errors import InputError
from dynalane.experiments.study.demo import demo_counts
from dynalane.experiments.study.options import Setup, constant
from dynalane.experiments.study.site import counted_site
from dynalane.flows.importers import read_counts
from dynalane.sumo_networks.junction import Junction
from dynalane.sumo_networks.tools import binary

NAME = "=1+1 <script>alert(1)</script>"


def write_counts(path, rates_at, days=(6,), quarters=range(28, 34)):
    rows = [
        (NAME, f"2024-05-{day:02} {quarter // 4:02}:{quarter % 4 * 15:02}", 15, side, turn, rate // 4)
        for day in days
        for quarter in quarters
        for side in "NESW"
        for turn, rate in zip(("left", "straight", "right"), rates_at(quarter, side), strict=True)
    ]
    pd.DataFrame(rows, columns=["site", "time", "minutes", "approach", "turn", "count"]).to_csv(
        path, index=False
    )
    return path


def tide_on_one_axis(quarter, side):
    return (120, 400, 80) if side in "EW" else (840, 200, 80) if quarter < 31 else (200, 840, 80)


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_a_tide_pays_on_its_own_axis_and_names_stay_text(dynalane_cli, tmp_path):
    counts = write_counts(tmp_path / "counts.csv", tide_on_one_axis, days=(6, 7, 8))
    study = json.loads(
        dynalane_cli("study", counts, "--out", tmp_path / "out", "--seeds", 3, "--json").stdout
    )
    assert {v["approach"]: v["worth_it"] for v in study["verdicts"]} == {
        "N": True,
        "E": False,
        "S": True,
        "W": False,
    }
    north = [(row["from"], row["to"], row["mode"]) for row in study["timetable"] if row["approach"] == "N"]
    assert north == [("07:00", "07:45", "left"), ("07:45", "08:30", "straight")]
    assert len(study["check_days"]) == 2 and study["day"] not in study["check_days"]
    counted, *_, slowed = study["what_if"]
    assert counted["timetable_delay_s"] < slowed["timetable_delay_s"]
    page = Tags((tmp_path / "out/report.html").read_text())
    assert NAME in page.text and page.text.index("lanes are assumed") < page.text.index("Verdict")
    assert all(tag != "script" and more.get("src", "data:").startswith("data:") for tag, more in page.tags)
    assert pd.read_csv(tmp_path / "out/verdicts.csv")["site"][0] == f"counts.csv, site {NAME}"
    done = subprocess.run(
        [binary("sumo"), "-c", "peak-1.sumocfg", "--end", "200"],
        cwd=tmp_path / "out/sumo",
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert "already exists" in dynalane_cli("study", counts, "--out", tmp_path / "out", ok=False).stderr


def test_balanced_demand_is_not_worth_it(dynalane_cli, tmp_path):
    done = dynalane_cli("study", "balanced", "--to", "00:30", "--seeds", 2, "--out", tmp_path)
    assert done.stdout.count("Not worth it") == 4
    assert "not worth it here" in (tmp_path / "report.html").read_text()


def test_the_demos_coarse_counts_with_a_gap_pass_through_stdiff():
    counts = demo_counts()
    site = counted_site("demo", counts, None, Options(), {})
    (demand,) = site.periods
    assert (demand.clock_s, demand.duration_s, set(np.diff(demand.edges_s))) == (6 * 3600, 14 * 3600, {300})
    hourly, observed = (
        demand.counts.reshape(14, 12, 12, 2).sum((1, 3)).ravel(),
        counts["count"].notna().to_numpy(),
    )
    assert (
        (hourly[observed] == counts["count"][observed]).all()
        and hourly[~observed].min() > 0
        and site.problems
    )


def test_a_survey_of_two_peaks_is_studied_as_two_periods(tmp_path):
    counts = read_counts(write_counts(tmp_path / "c.csv", tide_on_one_axis, quarters=[28, 29, 64, 65, 66]))
    site = counted_site("survey", counts, None, Options(), {})
    assert [(period.clock_s / 3600, period.duration_s) for period in site.periods] == [(7, 1800), (16, 2700)]
    with pytest.raises(InputError, match="No lane is marked D"):
        counted_site("survey", counts, None, Options(lanes="L S R"), {})


def test_a_lane_that_never_switches_is_built_as_an_ordinary_one():
    table = constant([0, 1, 0, 0])
    table[40:, 2] = 1
    setup, kept = Setup(Junction.from_lanes("D L S R"), Options()).built(table)
    assert [arm.lanes for arm in setup.junction.arms.values()] == ["L S S R", "L L S R", "D L S R", "L S S R"]
    assert (kept == table[:, 2:3]).all()
