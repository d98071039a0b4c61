"""``refine`` on count tables: exact sums, honest marks, and no leak."""

import numpy as np
import pandas as pd
import pytest

from dynalane.errors import InputError
from dynalane.flows.period import period_demand
from dynalane.stdiff_bridge.bridge import refine
from dynalane.stdiff_bridge.model.external import Calendar

STATED = {"all": (20, 70, 10)}
RAIN = Calendar(weather=pd.DataFrame({"precipitation": [3.0]}, pd.DatetimeIndex(["2024-05-06"])))


def assert_sums_kept(result, coarse, coarsen):
    """Every observed row of ``coarse`` is the sum of its fine rows, in every sample."""
    summed = coarsen(result, int(coarse["minutes"].iloc[0]), turns=(coarse["turn"] != "all").any())
    keys = [name for name in coarse if name != "count"]
    both = coarse.dropna().merge(summed, on=keys, how="left")
    assert len(both) and (both["count_x"] == both["count_y"].fillna(-1)).all()
    assert result["count"].notna().all() and result["count"].min() >= 0


def error(result, truth):
    both = truth.merge(result, on=["time", "approach", "turn"], validate="1:m")
    return (both["count_x"] - both["count_y"]).abs().mean()


def at(table, approach, first, last):
    return (table["approach"] == approach) & (table["time"] >= first) & (table["time"] < last)


@pytest.fixture(scope="module")
def learned(fine, coarsen, days):
    return refine(coarsen(days(fine, 7, 10)), survey=days(fine, 0, 4), estimate=True)


def test_a_survey_beats_its_own_historical_shares(learned, fine, coarsen, days):
    truth, survey = days(fine, 7, 10), days(fine, 0, 4)
    assert_sums_kept(learned.table, coarsen(truth), coarsen)
    assert set(learned.table["source"]) == {"inferred"}
    assert "survey of 96 hours" in learned.shares_note

    usual = survey["count"].to_numpy(float).reshape(4, 24, 12, 4, 3).mean(axis=0) + 1e-9
    actual = truth["count"].to_numpy(float).reshape(3, 24, 12, 4, 3)
    shares = usual / usual.sum((1, 3), keepdims=True) * actual.sum((2, 4), keepdims=True)
    assert error(learned.table, truth) < 0.97 * np.abs(shares - actual).mean()


def test_a_saved_model_gives_the_same_counts(learned, fine, coarsen, days, tmp_path):
    learned.model.save(tmp_path)
    coarse = coarsen(days(fine, 7, 10))
    pd.testing.assert_frame_equal(refine(coarse, model=tmp_path, estimate=True).table, learned.table)
    with pytest.raises(InputError, match="step=5"):
        refine(coarse, model=tmp_path, step=15)


def test_the_default_has_the_estimates_hourly_turns_and_varies_within_the_hour(learned, fine, coarsen, days):
    truth = days(fine, 7, 10)
    default = refine(coarsen(truth), model=learned.model).table
    pd.testing.assert_frame_equal(coarsen(default, turns=True), coarsen(learned.table, turns=True))
    estimated, simulated, actual = (
        table["count"].to_numpy(float).reshape(72, 12, 12).std(axis=1).mean()
        for table in (learned.table, default, truth)
    )
    assert estimated < 0.6 * actual < simulated < actual


def test_samples_differ_repeat_by_seed_and_cover_the_truth(learned, fine, coarsen, days):
    truth = days(fine, 7, 8)
    first, again, other = (
        refine(coarsen(truth), model=learned.model, samples=n, seed=seed).table
        for n, seed in ((19, 1), (19, 1), (1, 2))
    )
    assert_sums_kept(first, coarsen(truth), coarsen)
    pd.testing.assert_frame_equal(first, again)
    drawn, actual = first["count"].to_numpy(int).reshape(19, -1), truth["count"].to_numpy(int)
    assert (drawn[0] != other["count"]).any()
    assert 0.85 < np.mean((drawn.min(axis=0) <= actual) & (actual <= drawn.max(axis=0))) < 0.98
    assert period_demand(first, None, None, None, sample=5).counts.sum() == actual.sum()


def test_fine_counts_of_the_inferred_period_cannot_leak(fine, coarsen, days):
    """A survey that reaches half an hour into the counts: scrambling that half hour changes nothing."""
    coarse = coarsen(days(fine, 1, 2))
    survey = fine[fine["time"] < "2024-05-07 00:30"]
    scrambled = survey.assign(count=survey["count"].mask(survey["time"] >= "2024-05-07", 9))
    results = [refine(coarse, survey=table).table for table in (survey, scrambled, days(fine, 0, 1))]
    pd.testing.assert_frame_equal(results[0], results[1])
    pd.testing.assert_frame_equal(results[0], results[2])


def test_surveyed_hours_are_passed_on_and_marked(fine, coarsen, days):
    day = days(fine, 0, 1)
    peak = day["time"].dt.hour.isin([7, 8, 17])
    result = refine(coarsen(day), survey=day[peak])
    assert (result.table["count"][peak] == day["count"][peak]).all()
    assert ((result.table["source"] == "observed") == peak).all()
    assert result.share_hours == {side: [7, 8, 17] for side in "NESW"}
    assert "overlaps" in result.shares_note
    assert_sums_kept(result.table, coarsen(day), coarsen)


def test_a_quarter_hourly_peak_survey_of_the_same_day_is_kept(fine, coarsen, days):
    day = days(fine, 0, 1)
    survey = coarsen(day[day["time"].dt.hour.isin([7, 8])], 15, turns=True)
    table = refine(coarsen(day), survey=survey, samples=2).table
    assert_sums_kept(table, survey, coarsen)
    assert_sums_kept(table, coarsen(day), coarsen)
    assert set(table["source"]) == {"inferred"}


def test_stated_shares_are_followed_and_declared(fine, coarsen, days):
    result = refine(coarsen(days(fine, 0, 1)), shares={**STATED, "N": (1, 1, 0)})
    totals = result.table.groupby(["approach", "turn"])["count"].sum()
    assert (totals["N"] / totals["N"].sum()).to_dict() == pytest.approx(
        {"left": 0.5, "straight": 0.5}, abs=0.015
    )
    assert (totals["E"] / totals["E"].sum()).tolist() == pytest.approx([0.2, 0.1, 0.7], abs=0.015)
    assert "stated by the user" in result.shares_note


def test_a_three_arm_junction_sends_nobody_down_the_fourth(fine, coarsen, days):
    coarse = coarsen(days(fine, 0, 1)).query("approach != 'N'")
    table = refine(coarse, shares=STATED, samples=2).table
    assert set(table["approach"] + " " + table["turn"]) == {
        *("E left", "E straight", "S left", "S right", "W straight", "W right")
    }
    assert_sums_kept(table, coarse, coarsen)


@pytest.mark.parametrize("minutes", [5, 15, 60])
def test_gaps_in_turning_counts_are_filled_and_marked(minutes, fine, coarsen, days):
    truth = days(fine, 0, 3)
    coarse = coarsen(truth, minutes, turns=True)
    coarse.loc[at(coarse, "N", "2024-05-07 08:00", "2024-05-07 20:00"), "count"] = pd.NA
    coarse = coarse[~coarse["time"].between("2024-05-08 10:00", "2024-05-08 11:59")]
    result = refine(coarse)
    lost = at(truth, "N", "2024-05-07 08:00", "2024-05-07 20:00")
    lost |= truth["time"].between("2024-05-08 10:00", "2024-05-08 11:59")
    assert ((result.table["source"] == "filled") == lost).all()
    assert set(result.table["source"][~lost]) == {"observed" if minutes == 5 else "inferred"}
    assert result.table["count"][lost].sum() == pytest.approx(truth["count"][lost].sum(), rel=0.15)
    assert_sums_kept(result.table, coarse, coarsen)


def test_faults_are_reported_and_treated_as_missing(fine, coarsen, days):
    truth = days(fine, 0, 5)
    coarse = coarsen(truth)
    faults = {
        0: ("N", "2024-05-07 07:00", "2024-05-07 19:00"),
        -4: ("E", "2024-05-08 09:00", "2024-05-08 10:00"),
        60_000: ("S", "2024-05-09 09:00", "2024-05-09 10:00"),
    }
    for count, place in faults.items():
        coarse.loc[at(coarse, *place), "count"] = count
    result = refine(coarse, shares=STATED)
    for place in faults.values():
        rows = result.table[at(result.table, *place)]
        assert set(rows["source"]) == {"filled"}
        assert rows["count"].sum() == pytest.approx(truth["count"][at(truth, *place)].sum(), rel=0.3)
    assert all(word in " ".join(result.problems) for word in ("stuck at zero", "negative", "impossibly high"))


def test_separate_peak_periods_stay_separate(fine, coarsen, days):
    day = days(fine, 0, 1)
    day = day[day["time"].dt.hour.isin([7, 8, 16, 17])]
    result = refine(coarsen(day, 15, turns=True))
    assert result.table["time"].tolist() == day["time"].tolist()
    assert not result.problems


def test_heavy_vehicles_and_u_turns_are_kept(fine, coarsen, days):
    cars = coarsen(days(fine, 0, 1), 15, turns=True).assign(**{"class": "car"})
    cars = pd.concat([cars, cars.query("approach == 'N' and turn == 'left'").assign(turn="uturn")])
    coarse = pd.concat([cars, cars.assign(count=cars["count"] // 7, **{"class": "heavy"})], ignore_index=True)
    coarse.loc[at(coarse, "E", "2024-05-06 09:00", "2024-05-06 12:00"), "count"] = pd.NA
    table = refine(coarse, samples=2).table
    assert_sums_kept(table, coarse, coarsen)
    filled = table[table["source"] == "filled"].groupby("class")["count"].sum()
    assert 0.05 < filled["heavy"] / filled["car"] < 0.2


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 23), ("2024-10-27", 25)])
@pytest.mark.parametrize("offsets", [True, False])
def test_daylight_saving_days_keep_all_their_vehicles(day, hours, offsets):
    times = pd.date_range(day, periods=hours, freq="h", tz="Europe/Berlin")
    coarse = pd.DataFrame({"site": "1", "time": times.tz_localize(None), "minutes": 60, "approach": "N"})
    coarse = coarse.assign(turn="all", count=pd.array(100 + np.arange(hours), "Int64"))
    if offsets:
        coarse["utc_offset"] = [time.utcoffset().seconds // 60 for time in times]
    table = refine(coarse, shares=STATED).table
    assert table["count"].sum() == coarse["count"].sum()
    assert set(table["source"]) == {"inferred"}
    if offsets:
        assert (
            table["count"].to_numpy(int).reshape(hours, -1).sum(axis=1).tolist() == coarse["count"].tolist()
        )


def test_hours_from_the_half_hour_and_other_steps(fine, coarsen, days):
    coarse = coarsen(days(fine, 2, 3))
    late = coarse.assign(time=coarse["time"] + pd.Timedelta(minutes=30))
    table = refine(late, survey=coarsen(days(fine, 0, 2), 30, turns=True), step=15).table
    assert set(table["minutes"]) == {15}
    assert_sums_kept(table.assign(time=table["time"] - pd.Timedelta(minutes=30)), coarse, coarsen)


def test_totals_on_some_approaches_and_turns_on_others(fine, coarsen, days):
    day = days(fine, 0, 1)
    totals, turns = coarsen(day.query("approach == 'N'")), coarsen(day.query("approach != 'N'"), turns=True)
    table = refine(pd.concat([totals, turns], ignore_index=True), shares=STATED).table
    assert_sums_kept(table, totals, coarsen)
    assert_sums_kept(table, turns, coarsen)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"shares": None}, "cannot reveal turning shares"),
        ({}, {"shares": {"all": (1, -1, 1)}}, "none negative"),
        ({}, {"shares": {"X": (1, 1, 1)}}, "approach 'X'"),
        ({}, {"step": 7}, "`step` must be"),
        ({}, {"samples": 10_000}, "the limit is"),
        ({}, {"samples": 2, "estimate": True}, "not both"),
        ({}, {"save_model": "model"}, "Give `survey` too"),
        ({}, {"survey_site": "7"}, "Give `survey` or `model` too"),
        ({}, {"calendar": RAIN}, "`weather` would have no effect"),
        ({"turn": "left"}, {}, "`shares` would not be used on any approach"),
        ({"minutes": 50}, {}, "do not divide a day"),
        ({"minutes": [60, 30] * 48}, {}, "one length of interval"),
        ({"count": pd.array([None] * 96, "Int64")}, {}, "empty or faulty"),
    ],
)
def test_mistakes_are_named(change, settings, message, fine, coarsen, days):
    with pytest.raises(InputError, match=message):
        refine(coarsen(days(fine, 0, 1)).assign(**change), **{"shares": STATED, **settings})
