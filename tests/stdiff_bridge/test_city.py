"""STDiff on grids: it learns, every part is trained, and files are read and written."""

import h5py
import numpy as np
import pytest
import torch

from dynalane.errors import InputError
from dynalane.experiments.stdiff import baselines
from dynalane.experiments.stdiff.scores import point_scores
from dynalane.stdiff_bridge.grids import city
from dynalane.stdiff_bridge.grids.grid_files import read_grid
from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.maps import pool, random_gaps
from dynalane.stdiff_bridge.model.model import Model
from dynalane.stdiff_bridge.model.training import Schedule, survey_examples


@pytest.fixture(scope="module")
def model(town):
    model = city.untrained(town[:16], None, (2, 2), Calendar())
    model.train(Calendar(), Schedule(25), seed=0)
    return model


def test_it_learns_where_a_surge_belongs(model, town):
    coarse = town[16:].pooled((2, 2))
    ours = point_scores(model.infer(coarse, Calendar()).estimate, town[16:].values)
    shares = point_scores(baselines.historical_shares(town[:16], coarse), town[16:].values)
    assert ours["mae"] < 0.9 * shares["mae"]


def test_samples_keep_observed_sums_and_survive_saving(model, town, tmp_path):
    coarse = random_gaps(town[16:].pooled((2, 2)), 0.4, np.random.default_rng(0))
    model.save(tmp_path)
    first, second = (m.infer(coarse, Calendar(), samples=2, seed=1) for m in (model, Model.load(tmp_path)))
    seen = np.isfinite(coarse.values)
    assert (pool(first.samples, (2, 2))[:, seen] == coarse.values[seen]).all()
    assert first.samples.min() >= 0
    assert (first.samples == second.samples).all()


def test_all_parts_are_trained_together(model):
    model.network.zero_grad()
    model.network.loss(*next(survey_examples(model.knowledge, Calendar(), (2, 2), seed=0))).backward()
    assert [name for name, weights in model.network.named_parameters() if not weights.grad.any()] == []


def test_an_untrained_sampler_keeps_the_stated_spread(town):
    """With no learned correction, few-step sampling must return the normal residual that it began with."""
    model = city.untrained(town[:3], None, (2, 2), Calendar())
    batch, _ = next(survey_examples(model.knowledge, Calendar(), (2, 2), seed=0))
    with torch.no_grad():
        estimate = model.network(batch)
        estimate = estimate._replace(centre=torch.full_like(estimate.centre, 400.0))
        drawn = model.network.sample(estimate, torch.Generator().manual_seed(0))
    assert drawn.std().item() == pytest.approx(2 * 20 * estimate.log_spread.exp().mean().item(), rel=0.05)


def test_the_wrong_shape_is_named(model, town):
    with pytest.raises(InputError, match=r"\(12, 2, 2, 3\), but these have \(12, 2, 4, 6\)"):
        city.infer(model, town, Calendar())


def test_taxibj_slots_and_absent_frames(tmp_path):
    with h5py.File(tmp_path / "bj.h5", "w") as file:
        file["date"] = [b"2015030101", b"2015030102", b"2015030348"]
        file["data"] = np.arange(3.0).reshape(3, 1, 1, 1) + np.zeros((2, 4, 4))
    grid = read_grid(tmp_path / "bj.h5")
    counted = np.isfinite(grid.maps.values[:, :, 0, 0, 0])
    assert grid.times()[counted].astype(str).tolist() == [
        "2015-03-01T00:00",
        "2015-03-01T00:30",
        "2015-03-03T23:30",
    ]
    assert grid.maps.values[counted][:, 1, 3, 3].tolist() == [0, 1, 2]


TIMES = np.array(["2024-01-01T00:00", "2024-01-01T01:00"], "datetime64[m]")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"flow": np.ones((2, 2, 2))}, "no array `time`"),
        ({"flow": np.ones((3, 2, 2)), "time": TIMES}, "for its 2 times"),
        ({"flow": np.ones((2, 2, 2)), "time": TIMES[[0, 0]]}, "two frames"),
        ({"flow": np.ones((2, 2, 2)), "time": np.arange(2)}, "datetime64"),
        ({"flow": np.ones((2, 2, 2)), "time": TIMES.astype(object)}, "cannot be read"),
        ({"flow": np.ones((2, 2, 2)), "time": TIMES, "format": 99}, "newer"),
    ],
)
def test_bad_grids_are_named(arrays, message, tmp_path):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_grid(tmp_path / "bad.npz")


def test_historical_shares_match_the_reference_on_nyc(real_data):
    maps = read_grid(real_data / "grids/nyc_taxi/flows.npz").maps
    shares = baselines.historical_shares(maps[:63], maps[72:].pooled((2, 2)))
    assert point_scores(shares, maps[72:].values)["mae"] == pytest.approx(2.87, abs=0.005)
