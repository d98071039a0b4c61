import contextlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import dynalane
from dynalane.envs.scenarios.overrides import Options
from dynalane.errors import InputError
from dynalane.experiments.study import conduct, hours, wording
from dynalane.experiments.study.demo import demo_counts
from dynalane.experiments.study.designs import DAY_SLOTS, Choices, Marking, with_marking
from dynalane.experiments.study.savings import Saving
from dynalane.experiments.study.site import Site
from dynalane.flows import synthetic
from dynalane.flows.importers import read_counts
from dynalane.sumo_networks.junction import Junction
from dynalane.sumo_networks.tools import binary

NAME = "=1+1 <script>alert(1)</script>"
TURNS = ("left", "straight", "right")


def write_counts(path, rates_at, days=(6,), quarters=range(28, 32), turns=TURNS):
    rows = [
        (NAME, f"2024-05-{day:02} {quarter // 4:02}:{quarter % 4 * 15:02}", 15, side, turn, rate // 4)
        for day in days
        for quarter in quarters
        for side in "NESW"
        for turn, rate in zip(turns, rates_at(quarter, side), strict=False)
    ]
    pd.DataFrame(rows, columns=["site", "time", "minutes", "approach", "turn", "count"]).to_csv(
        path, index=False
    )
    return path


def tide_on_one_axis(quarter, side):
    return (120, 400, 80) if side in "EW" else (840, 200, 80) if quarter < 30 else (200, 840, 80)


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def study(monkeypatch, tmp_path):
    """``dynalane.study`` in this process, and without the charts and the agent's runs, on which no answer rests."""
    options_of = conduct.options_of
    monkeypatch.setattr(
        conduct,
        "options_of",
        lambda *given: {
            name: design for name, design in options_of(*given).items() if "Adaptive" not in name
        },
    )
    monkeypatch.setattr(conduct.pictures, "demand_chart", lambda *_: "data:,")
    monkeypatch.setattr(conduct, "workers", lambda jobs: ThreadPoolExecutor(1))
    monkeypatch.setattr(conduct.pictures, "peak_animation", lambda *_: ("data:,", "00:00"))
    return lambda counts, **more: dynalane.study(counts, tmp_path / "out", **{"jobs": 1, "seeds": 2} | more)


def answers(summary):
    return {row["approach"]: row["answer"] for row in summary["verdicts"]}


def test_a_tide_pays_on_its_own_axis_and_names_stay_text(dynalane_cli, tmp_path):
    counts = write_counts(tmp_path / "counts.csv", tide_on_one_axis, days=(6, 7, 8))
    out = tmp_path / "out"
    prices = ["--cost", 300_000, "--value-of-time", 20]
    study = json.loads(dynalane_cli("study", counts, "--out", out, "--jobs", 1, *prices, "--json").stdout)
    assert answers(study) == {"N": "dynamic", "E": "keep", "S": "dynamic", "W": "keep"}
    assert study["worth_it"] and [row["worth_it"] for row in study["verdicts"]] == [True, False, True, False]
    north = [(row["from"], row["to"], row["mode"]) for row in study["timetable"] if row["approach"] == "N"]
    assert north == [("07:00", "07:30", "left"), ("07:30", "08:00", "straight")]
    assert len(study["check_days"]) == 2 and study["day"] not in study["check_days"]
    counted, *_, lossless = study["what_if"]
    assert study["saturation_loss"] == 0.23 and lossless["timetable_delay_s"] < counted["timetable_delay_s"]

    runs = pd.read_csv(out / "runs.csv")
    hours_lost = (runs["delay_s"] * runs["demand"]).groupby(runs["option"]).mean() / 3600
    saved_h = hours_lost["Today's lanes"] - hours_lost["Lane timetable"]
    assert study["benefit"]["payback_years"] == pytest.approx(300_000 / (saved_h * 250 * 20), rel=1e-3)
    assert runs.loc[runs["option"] == "Lane timetable", "lane_switches"].tolist() == [2] * 4

    page = Tags((out / "report.html").read_text())
    first_page = page.text[: page.text.index("The lanes compared")]
    assert NAME in first_page and first_page.index("lanes are assumed") < first_page.index("Verdict")
    assert "1 of the day's 24 hours" in first_page
    assert not any(word in first_page for word in ("SUMO", "engine", "actuated", "mtgad", "--"))
    assert all(tag != "script" and more.get("src", "data:").startswith("data:") for tag, more in page.tags)
    assert pd.read_csv(out / "verdicts.csv")["site"][0] == f"counts.csv, site {NAME}"
    sumo = [binary("sumo"), "-c", "peak-1.sumocfg", "--end", "200"]
    done = subprocess.run(sumo, cwd=out / "sumo", capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    with pytest.raises(InputError, match="already exists"):
        dynalane.study(counts, out)


def test_balanced_demand_keeps_its_lanes(study):
    summary = study("balanced", end="00:15")
    assert summary["answer"] == "keep" and set(answers(summary).values()) == {"keep"}
    assert summary["best_fixed_lanes"] == dict.fromkeys("NESW", "L S S R") and not summary["benefit"]


def test_a_junction_that_only_needs_paint_says_so(study, tmp_path):
    def rates(quarter, side):
        return (900, 200, 80) if side == "N" else (120, 300, 80)

    counts = write_counts(tmp_path / "c.csv", rates, quarters=[28, 29])
    summary = study(counts, today="N: L S S R; E: L S R; S: L S R; W: L S R", seeds=4)
    assert summary["answer"] == "repaint" and summary["proposed_lanes"]["N"] == "L L S R"
    assert not summary["today_assumed"] and "out to the east from 1 to 2 lanes" in summary["works"][-1]
    assert summary["comparisons"][0]["needed_percent"] == 4


def test_totals_with_constant_shares_cannot_tell(study, tmp_path):
    counts = write_counts(tmp_path / "c.csv", lambda *_: [600], quarters=[28], turns=["all"])
    summary = study(counts, shares={"all": (30, 60, 10)})
    assert summary["answer"] == "cannot tell" and set(answers(summary).values()) == {"cannot tell"}
    assert "Count left turns" in summary["would_settle"][0]


@pytest.mark.parametrize(
    ("counts", "arguments", "cause"),
    [
        ("tidal", {"shares": {"all": (1, 1, 1)}}, "`shares` does not apply"),
        ("c.csv", {"shares": {"all": (1, 1, 1)}}, "already have every turn"),
        ("tidal", {"day": "2024-05-06"}, "day.? does not apply"),
        ("tidal", {"scenario": "long.toml"}, "duration_s.? does not apply"),
        ("long.toml", {"scenario": "long.toml"}, "a scenario file already"),
        ("tidal", {"cost": 5}, "only with `value_of_time`"),
        ("tidal", {"today": "L S R", "lanes": "L D S R"}, "same number"),
        ("tidal", {"today": "L D S R"}, "as they are painted now"),
        ("c.csv", {"start": "12:00", "end": "13:00"}, "no counts from 12:00"),
        ("out/runs.csv", {"force": True}, "also an input"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(counts, arguments, cause, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "long.toml").write_text("duration_s = 600")
    write_counts(tmp_path / (counts if counts.endswith(".csv") else "c.csv"), tide_on_one_axis)
    with contextlib.chdir(tmp_path), pytest.raises(InputError, match=cause):
        dynalane.study(counts, "out", **arguments)


def test_a_scenario_files_saturation_loss_is_obeyed(tmp_path, monkeypatch):
    (tmp_path / "own.toml").write_text("saturation_loss = 0.1 # Straße", encoding="utf-16")
    monkeypatch.setattr(conduct, "conduct", lambda site, *_: site.options.saturation_loss)
    assert dynalane.study("tidal", tmp_path / "out", scenario=tmp_path / "own.toml") == 0.1


@pytest.mark.parametrize(
    ("after", "pays", "too_small", "words"),
    [
        ([89, 90, 91], True, False, "cuts the junction's delay by 10.0% (7.5 to 12.5%)"),
        ([1, 10, 19], True, False, "cuts the junction's delay by 90.0% (67.6 to 100.0%)"),
        ([80, 90, 100], False, False, "cuts the junction's delay by 10.0% (-14.8 to 34.8%)"),
        ([98.3, 98.4, 98.5], False, True, "cuts the junction's delay by 1.6% (1.4 to 1.8%)"),
        ([112, 113, 114], False, True, "raises the junction's delay by 13.0% (10.5 to 15.5%)"),
        (
            [50, 50, np.nan],
            False,
            False,
            "has no known effect, since the junction locked up in the simulation",
        ),
    ],
)
def test_the_rule_judges_the_figure_that_is_printed(after, pays, too_small, words):
    saving = Saving.of(np.full(3, 100.0), np.array(after, float))
    assert (saving.pays, saving.too_small, saving.words()) == (pays, too_small, words)


def test_sumo_runs_the_peaks_every_switch_and_every_spell():
    day = [synthetic.day()]
    modes = tuple(int(26 <= slot < 40 or 84 <= slot < 92) for slot in range(DAY_SLOTS))
    stretches = hours.confirmed(day, (Marking("N", "L D S R", modes),))

    def on_sumo(hour):
        return any(stretch.start_s < hour * 3600 < stretch.end_s for stretch in stretches)

    assert all(map(on_sumo, [8, 17.5, 6.5, 10, 21, 23])) and not on_sumo(13)
    parts = sorted([*stretches, *hours.remainder(day, stretches)])
    assert [part.start_s for part in parts] == [0, *(part.end_s for part in parts[:-1])]
    assert sum(part.of(day).total for part in parts) == day[0].total


@pytest.mark.parametrize(
    ("lanes", "today", "fixed", "dynamic"),
    [
        ("D L S R", None, ["L S S R", "L L S R"], "D L S R"),
        ("L60 D S R", "L L S R", ["L60 L S R", "L60 S S R"], "L60 D S R"),
        ("L D S R", "L60 S S R", ["L60 S S R", "L60 L S R"], "L60 D S R"),
        ("L L SR", None, ["L L SR", "L S SR"], "L D SR"),
        ("L LS SR", None, ["L LS SR", "L S SR", "L L SR"], "L D SR"),
        ("L SR", None, ["L SR"], None),
    ],
)
def test_the_choices_follow_from_the_lanes(lanes, today, fixed, dynamic):
    choices = Choices.of(Junction.from_lanes(lanes), today, np.ones((4, 3)))
    assert (choices.fixed["N"], choices.dynamic.get("N")) == (fixed, dynamic)


def test_a_second_left_lane_is_charged_with_its_phase_and_its_exit():
    lanes = Junction.from_lanes("N: L D S; E: L SR; S: L S S; W: L SR", phasing="permitted")
    counts = pd.DataFrame({"site": "1", "time": pd.Timestamp("2024-05-06"), "minutes": 15, "count": [9, 9]})
    counts = counts.assign(approach="N", turn=["left", "straight"]).astype({"count": "Int64"})
    site = Site.counted("c", counts, Options(lanes=lanes), None, {})
    design = with_marking(site.choices.today, Marking("N", "L D S", (0, 1)))
    built = site.choices.built(design)
    assert (built.phasing("N"), built.phasing("S"), built.exit_lanes("E")) == ("protected", "permitted", 2)
    _, arrow, exit_road = wording.works(site, design)
    assert "left-turn arrow" in arrow and "east from 1 to 2 lanes" in exit_road


def test_the_demos_coarse_counts_with_a_gap_pass_through_stdiff():
    counts = demo_counts()
    site = Site.counted("demo", counts, Options(), None, {})
    (demand,) = site.periods
    assert (demand.clock_s, demand.duration_s, set(np.diff(demand.edges_s))) == (6 * 3600, 14 * 3600, {300})
    hourly = demand.counts.reshape(14, 12, 12, 2).sum((1, 3)).ravel()
    observed = counts["count"].notna().to_numpy()
    assert (hourly[observed] == counts["count"][observed]).all() and hourly[~observed].min() > 0
    assert f"filled with estimates: {hourly[~observed].sum():,} vehicles" in " ".join(site.days.assumptions)


def test_a_survey_of_two_peaks_with_no_right_turns_says_what_it_lacks(tmp_path):
    path = write_counts(tmp_path / "c.csv", tide_on_one_axis, quarters=[28, 29, 64, 65, 66], turns=TURNS[:2])
    site = Site.counted("survey", read_counts(path), Options(), None, {})
    assert [(period.clock_s / 3600, period.duration_s) for period in site.periods] == [(7, 1800), (16, 2700)]
    assert "N right, E right, S right, W right" in site.days.problems[-1]
