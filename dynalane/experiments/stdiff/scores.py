"""Errors of estimates and of samples, over the fine cells whose true count is known."""

import numpy as np

from dynalane.stdiff_bridge.model.maps import Array

MAPE_FLOOR = 10
"""MAPE is taken over cells with at least this many vehicles: it is undefined at 0 and says little near it."""


def point_scores(estimate: Array, truth: Array) -> dict[str, float | None]:
    """``mae``, ``rmse`` and ``mape`` (in percent; ``None`` if no cell is large enough)."""
    known = np.isfinite(truth)
    truth = truth[known].astype(np.float64)
    error = np.abs(estimate[known] - truth)
    large = truth >= MAPE_FLOOR
    mape = float(100 * np.mean(error[large] / truth[large])) if large.any() else None
    return {"mae": float(error.mean()), "rmse": float(np.sqrt(np.square(error).mean())), "mape": mape}


def sample_scores(samples: Array, truth: Array) -> dict[str, float | None]:
    """Scores of ``[sample, ...]`` draws.

    Returns:
        ``crps``, by the estimator that is unbiased for any number of samples; ``coverage``, the percentage of
        cells inside the samples' central 90% interval, ends included; and ``coverage_untied``, the same with
        ties between whole numbers broken evenly, which is 90 for perfect samples however small the counts.
    """
    known = np.isfinite(truth)
    truth = truth[known]
    ordered = np.sort(samples[:, known], axis=0).astype(np.float32)
    count = len(ordered)
    spread = (2 * np.arange(count) - count + 1) @ ordered / (count * (count - 1))
    low, high = np.quantile(ordered, (0.05, 0.95), axis=0, method="weibull")
    # of count + 1 ranks
    first = (ordered < truth).sum(axis=0)
    last = (ordered <= truth).sum(axis=0) + 1
    central = np.minimum(last, 0.95 * (count + 1)) - np.maximum(first, 0.05 * (count + 1))
    return {
        "crps": float(np.mean(np.abs(ordered - truth).mean(axis=0) - spread)),
        "coverage": float(100 * np.mean((low <= truth) & (truth <= high))),
        "coverage_untied": float(100 * np.mean(central.clip(0) / (last - first))),
    }
