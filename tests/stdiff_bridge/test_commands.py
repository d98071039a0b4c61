"""``dynalane refine`` and ``dynalane stdiff``, from file to file."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from dynalane.experiments.cli.main import cli
from dynalane.experiments.stdiff.benchmark import Comparison, split
from dynalane.flows.importers import read_counts
from dynalane.flows.period import day_demands
from dynalane.flows.table import write_table
from dynalane.stdiff_bridge.model.diffusion import STDiff
from dynalane.stdiff_bridge.model.maps import pool
from dynalane.stdiff_bridge.model.model import Model


def run(*args, ok=True):
    """In this process, which has torch loaded already."""
    result = CliRunner().invoke(cli, [str(arg) for arg in args], catch_exceptions=False)
    assert (result.exit_code == 0) == ok, result.output
    return result


def save_grid(path, values):
    flow = values.reshape(-1, *values.shape[2:])
    np.savez(path, flow=flow, time=np.datetime64("2024-05-06T00:00") + 120 * np.arange(len(flow)))
    return path


def test_refine_writes_counts_that_training_can_draw_on(fine, coarsen, days, tmp_path):
    coarse, survey, out = (tmp_path / name for name in ("coarse, é.csv", "survey.csv", "fine.csv"))
    write_table(coarsen(days(fine, 1, 2)), coarse)
    write_table(days(fine, 0, 1), survey)
    result = run("refine", coarse, "--survey", survey, "--out", out, "--samples", 3, "--json")
    assert "survey of 24 hours" in json.loads(result.stdout)["shares"]
    (demands,) = day_demands(read_counts(out), None, None)[0].values()
    assert [demand.counts.sum() for demand in demands] == [days(fine, 1, 2)["count"].sum()] * 3

    assert "--force" in run("refine", coarse, "--shares", "1/2/1", "--out", out, ok=False).output
    assert "--shares" in run("refine", coarse, "--out", out, "--force", ok=False).output
    assert "25/50/25%" in run("refine", coarse, "--shares", "1/2/1", "--out", out, "--force").stdout


def test_train_then_infer_a_grid(town, tmp_path):
    run(
        "stdiff",
        "train",
        save_grid(tmp_path / "fine.npz", town.values[:5]),
        "--out",
        tmp_path / "m",
        "--steps",
        2,
    )
    coarse = pool(town.values[5:7], (2, 2))
    coarse[0, 3, :, 0, 1] = np.nan
    path = save_grid(tmp_path / "coarse.npz", coarse)
    run("stdiff", "infer", path, "--model", tmp_path / "m", "--out", tmp_path / "out.npz", "--samples", 2)
    with np.load(tmp_path / "out.npz") as out:
        assert out["samples"].shape == (2, 24, 2, 4, 6)
        assert np.argwhere(out["filled"][:, 0]).tolist() == [[3, 0, 2], [3, 0, 3], [3, 1, 2], [3, 1, 3]]
        assert out["flow"][~out["filled"]].sum() == np.nansum(coarse)


def test_the_benchmark_never_learns_from_the_scored_days(town, tmp_path):
    for settings in (Comparison((2, 2)), Comparison((2, 2), "validation"), Comparison((2, 2), survey_days=7)):
        history, scored = split(town, settings)
        assert history.days.max() < scored.days.min()

    path = save_grid(tmp_path / "fine.npz", town.values[:10])
    quick = ("--steps", 2, "--regressor-steps", 2, "--samples", 2, "--without", "mask")
    results = json.loads(run("stdiff", "benchmark", path, "--out", tmp_path, *quick, "--json").stdout)
    assert (results["trained_on"][1], results["scored_on"]) == ("2024-05-12", ["2024-05-14", "2024-05-15"])
    even = np.abs(pool(town.values[8:10], (2, 2)).repeat(2, -1).repeat(2, -2) / 4 - town.values[8:10]).mean()
    assert np.isclose(results["scores"][0]["mae"], even)
    assert (tmp_path / "maps.png").stat().st_size > 0


@pytest.fixture
def ctrl_c_in_the_third_step(monkeypatch):
    loss = STDiff.loss
    steps = iter(range(1, 1000))

    def interrupted(*args):
        if next(steps) == 3:
            raise KeyboardInterrupt
        return loss(*args)

    monkeypatch.setattr(STDiff, "loss", interrupted)


@pytest.mark.usefixtures("ctrl_c_in_the_third_step")
def test_a_stopped_training_is_kept_and_resumed(town, tmp_path):
    train = ["stdiff", "train", save_grid(tmp_path / "fine.npz", town.values[:3]), "--out", tmp_path / "m"]
    assert "--resume" in run(*train, "--steps", 4, ok=False).output
    stopped = Model.load(tmp_path / "m")
    assert stopped.network.head.weight.any()  # it starts at zero
    assert "after 2 of 4 steps" in stopped.warnings()[0]
    assert "differs in its --factor" in run(*train, "--resume", "--factor", "1x2", ok=False).output
    assert "Trained for 4 steps" in run(*train, "--resume").stdout
    assert not Model.load(tmp_path / "m").warnings()


@pytest.mark.usefixtures("ctrl_c_in_the_third_step")
def test_refine_keeps_a_model_that_was_stopped_while_learning(fine, coarsen, days, tmp_path):
    write_table(coarsen(days(fine, 3, 4)), tmp_path / "totals.csv")
    write_table(days(fine, 0, 3), tmp_path / "survey.csv")
    refine = ["refine", tmp_path / "totals.csv", "--out", tmp_path / "fine.csv"]
    run(*refine, "--survey", tmp_path / "survey.csv", "--save-model", tmp_path / "m", ok=False)
    result = json.loads(run(*refine, "--model", tmp_path / "m", "--json").stdout)
    assert "stopped after 2 of" in result["problems"][0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("refine c.csv --shares 1/2/1 --out c.csv --force", "is also an input"),
        ("refine c.csv --survey s.csv --out s.csv --force", "is also an input"),
        ("refine c.csv --shares 1/2/1 --weather w.csv --out w.csv --force", "is also an input"),
        ("stdiff infer g.npz --model . --out g.npz --force", "is also an input"),
        ("refine c.csv --shares 1/2/1 --shares 1/3/1 --out o.csv", "given twice"),
        ("refine c.csv --survey s.csv --shares N=1/2/1 --out o.csv", "--shares would not be used on N"),
        ("stdiff train g.npz --weather w.csv --out m", "--weather would have no effect"),
        ("stdiff train g.npz --date-order day-first --out m", "neither is given"),
        ("stdiff benchmark g.npz --site 7 --out m", "is a grid"),
        ("stdiff benchmark g.npz --minutes 15 --out m", "is a grid"),
    ],
)
def test_no_input_is_lost_and_no_setting_ignored(
    words, message, fine, coarsen, days, town, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_table(coarsen(days(fine, 1, 2)), tmp_path / "c.csv")
    write_table(days(fine, 0, 1), tmp_path / "s.csv")
    save_grid("g.npz", town.values[:3])
    (tmp_path / "w.csv").write_text("date,temperature\n2020-01-01,3\n2020-01-02,5\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in run(*words.split(), ok=False).output
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
