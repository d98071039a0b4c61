"""Models and grid files of format 1 open, and give what they gave.

Dynalane 0.1.0 wrote the folder ``format1`` from synthetic counts. Its two networks are narrow, to keep them small.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dynalane.flows.importers import read_counts
from dynalane.stdiff_bridge.bridge import refine
from dynalane.stdiff_bridge.grids import city
from dynalane.stdiff_bridge.grids.grid_files import read_grid
from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.model import Model

STORED = Path(__file__).with_name("format1")


def assert_same_counts(now, then):
    """Another processor may round a rare cell the other way."""
    assert now.shape == then.shape
    assert np.mean(now == then) > 0.98


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("junction_estimate", {"model": STORED / "junction_model", "estimate": True}),
        ("junction_samples", {"model": STORED / "junction_model", "samples": 2, "seed": 1}),
        ("shipped_samples", {"shares": {"all": (15, 70, 15)}, "samples": 2, "seed": 1}),
    ],
)
def test_a_junction_model(name, settings):
    now = refine(read_counts(STORED / "totals.csv"), step=15, **settings).table
    then = pd.read_csv(STORED / f"{name}.csv.gz", parse_dates=["time"])
    assert now.drop(columns="count").to_dict("list") == then.drop(columns="count").to_dict("list")
    assert_same_counts(now["count"].to_numpy(int), then["count"].to_numpy())


def test_a_grid_model_and_its_files():
    coarse = read_grid(STORED / "grid_coarse.npz")
    now = city.infer(Model.load(STORED / "grid_model"), coarse.maps, Calendar(), samples=2, seed=1)
    assert_same_counts(now.estimate, read_grid(STORED / "grid_inferred.npz").maps.values)
    with np.load(STORED / "grid_inferred.npz") as then:
        assert_same_counts(now.samples.reshape(then["samples"].shape), then["samples"])
