"""Made-up turning counts, for pre-training and for examples.

Each junction has its own volumes, daily curves and turning shares, and the things that make real counts
hard: shares that swing through the day and drift over weeks, shift changes, platoons and incidents.
"""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from dynalane.stdiff_bridge.model.external import weekdays
from dynalane.stdiff_bridge.model.maps import Array, Maps
from dynalane.sumo_networks.compass import SIDES, TURNS

SLOTS = 288
_HOURS = (np.arange(SLOTS) + 0.5) / 12


def synthetic_junction(days: Array, rng: np.random.Generator) -> Maps:
    """Five-minute counts ``[day, 1, 1, 12, 288]`` of a random junction on ``days``."""
    day_type = np.clip(weekdays(days) - 4, 0, 2)  # weekday, Saturday, Sunday
    shares = rng.dirichlet(np.array([2.0, rng.uniform(2, 14), 1.6]), 4) + 0.01
    peak_veh = np.exp(rng.uniform(np.log(12), np.log(110)) + rng.normal(0, 0.5, (4, 1)))
    usual = (peak_veh * shares)[..., None] * _daily_curves(rng) * np.exp(_habits(rng))
    rates = usual[day_type] * np.exp(_departures(days, rng))
    counts = _bunched(rng.poisson(rates.clip(max=400)), rng)
    return Maps(days, counts.reshape(len(days), 1, 1, 12, SLOTS).astype(np.float32))


def synthetic_counts(first_day: str, days: int, seed: int) -> pd.DataFrame:
    """A random junction's five-minute counts as a count table, from ``first_day`` (YYYY-MM-DD) on."""
    dates = np.datetime64(first_day, "D") + np.arange(days)
    return as_table(synthetic_junction(dates, np.random.default_rng(seed)), "synthetic")


def as_table(maps: Maps, site: str) -> pd.DataFrame:
    """A junction's complete five-minute maps as a count table."""
    times = (maps.days[:, None] + np.arange(SLOTS) * np.timedelta64(5, "m")).ravel().astype("datetime64[us]")
    keys = {"site": [site], "time": times, "minutes": [5], "approach": SIDES, "turn": TURNS}
    table = pd.MultiIndex.from_product(list(keys.values()), names=list(keys)).to_frame(index=False)
    return table.assign(count=pd.array(maps.values.swapaxes(-1, -2).ravel().astype(int), "Int64"))


def _wobble(shape: tuple[int, ...], hours: float, rng: np.random.Generator) -> Array:
    """``[*shape, slot]`` noise of deviation 1 that changes over about ``hours``."""
    spectrum = np.exp(-0.5 * (2 * np.pi * np.fft.rfftfreq(SLOTS) * hours * 12) ** 2)
    gain = np.sqrt((np.fft.irfft(spectrum) ** 2).sum())
    return np.asarray(np.fft.irfft(np.fft.rfft(rng.normal(size=(*shape, SLOTS))) * spectrum) / gain)


def _bump(hour: Array | float, width_h: Array | float) -> Array:
    return np.asarray(np.exp(-0.5 * ((_HOURS - hour) / width_h) ** 2))


def _daily_curves(rng: np.random.Generator) -> Array:
    """``[day type, approach, 1, slot]``: a quiet night, a plateau and, on weekdays, two peaks."""
    wake = rng.uniform(5.3, 7.3) + np.array([0, 1.8, 2.8]).reshape(3, 1, 1, 1)
    awake = 1 / (1 + np.exp((wake - _HOURS) / (wake / rng.uniform(7, 14))))
    evening = 1 / (1 + np.exp(((_HOURS - 4) % 24 + 4 - rng.uniform(19.5, 22.5)) / rng.uniform(1, 2)))
    plateau = np.where(_HOURS < 4, 1, awake) * evening * np.reshape([0.6, 0.6, 0.45], (3, 1, 1, 1))
    peaks = sum(
        rng.uniform(0, 0.7, (4, 1, 1)) * _bump(hour + rng.normal(0, 0.3, (4, 1, 1)), rng.uniform(*widths))
        for hour, widths in ((rng.uniform(7, 8.5), (0.5, 1.2)), (rng.uniform(16, 18), (0.8, 2)))
    )
    curves = plateau + peaks * np.reshape([1, 0.1, 0.1], (3, 1, 1, 1)) + rng.uniform(0.01, 0.06)
    return np.asarray(gaussian_filter1d(curves, 3, mode="wrap"))


def _habits(rng: np.random.Generator) -> Array:
    """``[day type, approach, turn, slot]`` log factors that come back every day."""

    def repeated(places: tuple[int, int], hours: float) -> Array:
        return 0.7 * _wobble((1, *places), hours, rng) + 0.7 * _wobble((3, *places), hours, rng)

    swings = rng.uniform(0.05, 0.45) * repeated((4, 3), 2.0) + rng.uniform(0, 0.15) * repeated((4, 3), 0.5)
    ripples = rng.uniform(0, 0.06) * repeated((1, 1), 0.08) + rng.uniform(0, 0.06) * repeated((4, 3), 0.08)
    # A coordinated signal's cycle beats against the five-minute clock in the same way each day.
    beat = np.cos(2 * np.pi * np.arange(SLOTS) * 300 / rng.uniform(60, 160) + rng.uniform(0, 7, (4, 3, 1)))
    beat = beat * rng.choice([0, 0.1, 0.25]) * rng.random((4, 1, 1)) * (_wobble((3, 1, 1), 3.0, rng) > -0.3)
    rushes = (rng.random((3, 4, 3, 1)) < [[[[0.2]]], [[[0.05]]], [[[0.05]]]]) * rng.uniform(
        0.2, 1.2, (4, 3, 1)
    )
    rushes = rushes * _bump(rng.uniform(6, 22, (4, 3, 1)), rng.uniform(0.08, 0.3))
    return np.asarray(swings + ripples + beat + rushes)


def _departures(days: Array, rng: np.random.Generator) -> Array:
    """``[day, approach, turn, slot]`` log factors of one day only, and a drift from week to week."""
    count = len(days)
    noise = rng.normal(0, 0.06, (count, 1, 1, 1)) + rng.normal(0, rng.uniform(0, 0.07), (count, 4, 3, 1))
    for places, hours, most in (
        ((1, 1), 1.5, 0.15),
        ((4, 1), 0.7, 0.1),
        ((4, 3), 1.0, 0.12),
        ((4, 1), 0.06, 0.1),
    ):
        noise = noise + rng.uniform(0, most) * _wobble((count, *places), hours, rng)
    elapsed = np.diff(days, prepend=days[:1]).astype(float).reshape(-1, 1, 1, 1)
    drift = np.cumsum(np.sqrt(elapsed) * rng.normal(0, rng.uniform(0, 0.02), (count, 4, 3, 1)), axis=0)
    struck = (rng.random((count, 4, 1, 1)) < 0.06) * (rng.random((count, 4, 3, 1)) < 0.6)
    when = _bump(rng.uniform(6, 23, (count, 4, 1, 1)), rng.uniform(0.15, 1.5, (count, 4, 1, 1)))
    holiday = (rng.random((count, 1, 1, 1)) < 0.04) * (0.3 * _wobble((count, 1, 1), 2.0, rng) - 0.4)
    return np.asarray(noise + drift + holiday + struck * when * rng.normal(0, 0.8, (count, 4, 1, 1)))


def _bunched(counts: Array, rng: np.random.Generator) -> Array:
    """Let a red light hold part of each slot's vehicles over to the next."""
    held = rng.binomial(counts, rng.uniform(0, 0.4) * rng.random((*counts.shape[:2], 1, SLOTS)))
    return np.asarray(counts - held + np.roll(held, 1, axis=-1))
