import numpy as np
import pandas as pd
import pytest
import torch

from dynalane.stdiff_bridge.model.maps import Maps
from dynalane.stdiff_bridge.synthetic import synthetic_counts


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Tests run side by side, and torch slows badly when its threads compete."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def fine():
    """Ten days of five-minute turning counts, from Monday 2024-05-06."""
    return synthetic_counts("2024-05-06", 10, seed=3)


@pytest.fixture(scope="session")
def coarsen():
    """Add a count table up to longer intervals, and to approach totals unless ``turns``."""

    def add_up(table, minutes=60, turns=False):
        table = table.assign(time=table["time"].dt.floor(f"{minutes}min"), minutes=minutes)
        table = table if turns else table.assign(turn="all")
        keys = [name for name in table if name not in ("count", "source")]
        return table.groupby(keys, as_index=False)["count"].sum()

    return add_up


@pytest.fixture(scope="session")
def days():
    """The rows of the days from ``first`` up to ``last``, counted from the table's first."""

    def cut(table, first, last):
        day = (table["time"] - table["time"].min().normalize()) // pd.Timedelta(days=1)
        return table[(day >= first) & (day < last)].reset_index(drop=True)

    return cut


@pytest.fixture(scope="session")
def town():
    """Twenty days of two-hourly maps. A fair on some days fills one cell and shows in its coarse count."""
    rng = np.random.default_rng(0)
    rates = rng.uniform(5, 60, (2, 4, 6)) * (1.2 + np.sin(np.arange(12) / 2)).reshape(12, 1, 1, 1)
    rates = np.tile(rates, (20, 1, 1, 1, 1))
    rates[..., 0, 0] += 150 * (rng.random((20, 12, 1)) < 0.4)
    return Maps(np.datetime64("2024-05-06") + np.arange(20), rng.poisson(rates).astype(np.float32))
