"""``dynalane refine`` and ``dynalane stdiff``, from file to file."""

import json

import numpy as np
from click.testing import CliRunner

from dynalane.experiments.cli.main import cli
from dynalane.experiments.stdiff.benchmark import Comparison, split
from dynalane.flows.importers import read_counts
from dynalane.flows.period import day_demands
from dynalane.flows.table import write_table
from dynalane.stdiff_bridge.model.maps import pool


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
