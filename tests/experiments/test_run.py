"""``dynalane run``'s options, in this process."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

from dynalane.experiments import episodes
from dynalane.experiments.cli.main import cli

SHORT = ["run", "tidal", "--to", "00:03", "--no-tune"]


def invoke(*words):
    return CliRunner().invoke(cli, list(words))


def test_timing_reaches_the_signals():
    usual, slow = (
        json.loads(invoke(*SHORT, "--engine", "fast", "--json", *timing).stdout)
        for timing in ([], ["--timing", "yellow_s=9", "--timing", "all-red-s = 8"])
    )
    assert slow["scenario"]["timing"] == {"yellow_s": 9, "all_red_s": 8}
    assert slow["arrived"] < usual["arrived"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--timing yellow=4", "yellow"),
        ("--timing yellow_s=3.5", "whole seconds"),
        ("--timing yellow_s=4 --timing yellow_s=5", "given twice"),
        ("--scale 0", "no vehicles in the period. Check --from, --to and --scale"),
        ("--controller native --timing yellow_s=4", "--timing does not apply"),
        ("--controller native --tune", "--tune is for a named rule"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(words, cause):
    result = invoke("run", "tidal", *words.split())
    assert result.exit_code != 0
    assert cause in result.stderr


def test_sumo_args_keep_backslashes_and_a_jam_is_told(monkeypatch):
    result = episodes.run_episode("tidal", "webster", engine="fast", duration_s=5)
    result |= {"jammed": True, "jam": {"since_s": 87, "where": "junction J", "vehicles": 12}}
    calls = []
    monkeypatch.setattr(episodes, "run_episode", lambda *_, **given: calls.append(given) or result)
    said = invoke(*SHORT, "--sumo-args", r'--log C:\new\#1.txt -a "\\host\my files\a.xml"').stdout
    assert calls[0]["sumo_args"] == ["--log", r"C:\new\#1.txt", "-a", r"\\host\my files\a.xml"]
    assert "Jammed from 87 s at junction J" in said


def test_movements_are_written_but_never_over_an_input(tmp_path):
    counts = tmp_path / "counts.csv"
    counts.write_text("time,NBT\n2024-05-01 07:00,30\n2024-05-01 07:05,30\n")
    run = ["run", "day", "--counts", str(counts), "--controller", "webster", "--no-tune", "--json", "--force"]
    assert (
        "also an input, so it is never replaced. Choose another --movements"
        in invoke(*run, "--movements", str(counts)).stderr
    )
    result = json.loads(invoke(*run, "--movements", str(tmp_path / "m.csv")).stdout)
    table = pd.read_csv(tmp_path / "m.csv")
    assert table["movement"].tolist() == [row["movement"] for row in result["movements"]]
    assert (
        table.query("queued > 0")["movement"].nunique() == 2
    )  # the signal's total, and the one with traffic
