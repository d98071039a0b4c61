"""Maps, priors, baselines and scores against worked examples."""

import numpy as np
import pytest
from scipy import stats

from dynalane.experiments.stdiff import baselines
from dynalane.experiments.stdiff.scores import point_scores, sample_scores
from dynalane.stdiff_bridge.model import priors
from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.maps import Maps, outages, pool, random_gaps, whole_counts
from dynalane.stdiff_bridge.model.training import Schedule


def test_largest_remainder_worked_example():
    weights = np.array([[5.0, 3.0, 1.4, 0.0], [2.0, 0.0, 0.3, 1.1]])
    counts = whole_counts(weights, np.array([[7.0, np.nan]]), (2, 2))
    assert counts.tolist() == [[4, 2, 2, 0], [1, 0, 0, 1]]  # 3.5, 2.1, 1.4; and the gap's 2.8 becomes 3


@pytest.mark.parametrize("factor", [(1, 1), (2, 2), (3, 12), (1, 3)])
def test_whole_counts_keep_every_sum(factor):
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=(5, 12, 24)) * (rng.random((5, 12, 24)) < 0.5)
    coarse = rng.integers(0, 100_000, pool(weights, factor).shape)
    counts = whole_counts(weights, coarse, factor)
    assert counts.min() >= 0
    assert (counts.reshape(5, -1, factor[0], 24 // factor[1], factor[1]).sum((2, 4)) == coarse).all()


def test_gaps_have_their_stated_size(town):
    rng = np.random.default_rng(0)
    assert np.isnan(random_gaps(town, 0.2, rng).values).mean() == pytest.approx(0.2, abs=0.02)
    lost = np.isnan(outages(town, 0.5, rng).values)
    assert set(lost.sum(axis=1).ravel()) == {0, 6}
    assert (np.diff(lost.astype(int), axis=1) == 1).sum(axis=1).max() == 1


def test_a_day_is_no_part_of_its_own_share_priors(town):
    survey = priors.Survey.of(town)
    altered = town.values.copy()
    altered[4] = altered[4, ..., ::-1]
    weights = priors.day_weights(town.days, town.days, Calendar())
    before, _ = priors.share_corrections(survey, (2, 2), weights)
    after, _ = priors.share_corrections(
        priors.Survey(Maps(town.days, altered), survey.split), (2, 2), weights
    )
    assert (before[4] == after[4]).all()
    assert (before[3] != after[3]).any()


def test_a_holiday_is_compared_with_weekends():
    days = np.datetime64("2024-12-23") + np.arange(7)
    christmas = days[2:3]
    assert priors.day_weights(christmas, days, Calendar(christmas))["type"].tolist() == [
        [0, 0, 0, 0, 0, 1, 1]
    ]


def test_historical_shares_worked_example():
    monday, tuesday, saturday = np.array(["2024-05-06", "2024-05-07", "2024-05-11"], "datetime64[D]")
    values = np.array([[30, 10, 49, 0], [1, 99, 7, 7]], np.float32).reshape(2, 1, 1, 1, 4)
    coarse = Maps(np.array([tuesday]), np.array([81, np.nan], np.float32).reshape(1, 1, 1, 1, 2))
    shares = baselines.historical_shares(Maps(np.array([monday, saturday]), values), coarse)
    assert shares.ravel() == pytest.approx([60.75, 20.25, 98, 0])  # the gap doubles, as its neighbour did
    assert baselines.even_split(coarse, (1, 2)).ravel().tolist() == [40.5, 40.5, 0, 0]


def test_point_scores_worked_example():
    scores = point_scores(np.array([3.0, 24, 5]), np.array([0, 20, np.nan]))
    assert scores == pytest.approx({"mae": 3.5, "rmse": 12.5**0.5, "mape": 20})


def test_sample_scores_of_a_perfect_forecast():
    rng = np.random.default_rng(0)
    normal = sample_scores(rng.normal(size=(19, 40_000)), rng.normal(size=40_000))
    assert normal["crps"] == pytest.approx(1 / np.sqrt(np.pi), rel=0.01)
    assert normal["coverage"] == pytest.approx(90, abs=0.5)
    sparse = sample_scores(rng.poisson(0.3, (19, 40_000)), rng.poisson(0.3, 40_000).astype(float))
    below = stats.poisson(0.3).cdf(np.arange(20))
    assert sparse["crps"] == pytest.approx((below * (1 - below)).sum(), rel=0.02)
    assert sparse["coverage"] > 95
    assert sparse["coverage_untied"] == pytest.approx(90, abs=0.5)


def test_a_budget_ends_training_but_does_not_disturb_a_quick_run():
    schedule = Schedule(100, budget_s=60)
    assert schedule.progress(10, 1) == schedule.progress(10, 14) == 0.1
    assert schedule.progress(10, 60) == 1
