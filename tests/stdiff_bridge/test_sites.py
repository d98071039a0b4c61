"""``refine`` on several sites: neighbours fill outages, and each site gets its own survey."""

import numpy as np
import pandas as pd
import pytest

from dynalane.errors import InputError
from dynalane.flows.importers import read_counts
from dynalane.flows.table import write_table
from dynalane.stdiff_bridge.bridge import refine

STATED = {"all": (20, 70, 10)}
KEYS = ["site", "time", "approach"]
QUIET_DAY = pd.Timestamp("2024-05-15")


@pytest.fixture(scope="module")
def corridor(fine):
    """Sites A, B and C, which split the same traffic at random. On the last day there is half as much."""
    rng = np.random.default_rng(0)
    kept = np.where(fine["time"] >= QUIET_DAY, 0.4, 0.8)
    sites = [fine.assign(site=name, count=rng.binomial(fine["count"].to_numpy(int), kept)) for name in "ABC"]
    return pd.concat(sites, ignore_index=True).astype({"count": "Int64"})


def outage(table, site="A"):
    return (table["site"] == site) & (table["time"] >= QUIET_DAY)


def hourly_error(result, truth, coarsen):
    both = truth.merge(coarsen(result), on=KEYS, how="left")
    assert both["count_y"].notna().all()
    return (both["count_x"] - both["count_y"]).abs().mean()


@pytest.mark.parametrize("stored_as", ["empty", "zero", "absent"])
def test_neighbours_fill_a_whole_days_outage(stored_as, corridor, coarsen):
    totals = coarsen(corridor)
    lost = outage(totals)
    empty = totals.assign(count=totals["count"].mask(lost))
    given = {"empty": empty, "zero": empty.fillna(0), "absent": empty.dropna()}[stored_as]
    together = refine(given, shares=STATED)
    alone = refine(empty[empty["site"] == "A"], shares=STATED).table
    assert hourly_error(together.table, totals[lost], coarsen) < 0.3 * hourly_error(
        alone, totals[lost], coarsen
    )
    assert hourly_error(together.table, totals[~lost], coarsen) == 0
    assert ((together.table["source"] == "filled") == outage(together.table)).all()
    assert (
        "Site A: Filled 96 of 960 counts, on 2024-05-15, with what the other sites saw"
        in together.problems[-1]
    )


def test_one_chosen_site_is_still_helped_and_its_whole_days_are_as_if_alone(corridor, coarsen):
    totals = coarsen(corridor)
    lost = outage(totals)
    lost &= totals["approach"] != "W"  # an arm that is listed, and never counted, is no gap
    gappy = totals.assign(count=totals["count"].mask(lost | (totals["approach"] == "W")))
    helped = refine(gappy, shares=STATED, site="A", estimate=True).table
    alone = refine(gappy[gappy["site"] == "A"], shares=STATED, estimate=True).table
    assert helped["count"][outage(helped)].sum() == pytest.approx(totals["count"][lost].sum(), rel=0.1)
    pd.testing.assert_frame_equal(helped[~outage(helped)], alone[~outage(alone)])


@pytest.mark.parametrize("stored_as", [pd.NA, 0])
def test_a_site_that_is_out_for_the_files_only_day_needs_a_survey(stored_as, corridor, coarsen, days):
    totals = coarsen(days(corridor, 9, 10))
    lost = outage(totals)
    gappy = totals.assign(count=totals["count"].mask(lost, stored_as))
    table = refine(gappy, survey=days(corridor, 7, 9)).table
    assert table["count"][outage(table)].sum() == pytest.approx(totals["count"][lost].sum(), rel=0.2)
    if stored_as is pd.NA:
        result = refine(gappy, shares=STATED)
        assert set(result.table["site"]) == {"B", "C"}
        assert "Left out site A" in result.problems[0]


def test_sites_keep_their_own_intervals_and_occasions(corridor, coarsen, days):
    a, b, c = (corridor[corridor["site"] == name] for name in "ABC")
    given = [coarsen(days(a, 0, 3)), coarsen(days(b, 0, 3), 15, turns=True), coarsen(days(c, 7, 8))]
    result = refine(pd.concat(given, ignore_index=True), shares=STATED, samples=2)
    assert not result.problems
    sums = result.table.groupby(["sample", "site"])["count"].sum()
    assert sums.tolist() == [part["count"].sum() for part in given] * 2
    assert "Sites A, C: Turning shares on N, E, S, W were stated" in result.shares_note


def test_each_site_follows_its_own_survey_and_one_folder_keeps_them(corridor, coarsen, days, tmp_path):
    survey = days(corridor, 0, 1).query("site != 'C'")
    survey = survey.assign(
        count=survey["count"].mask((survey["site"] == "B") & (survey["turn"] == "left"), 0)
    )
    totals = coarsen(days(corridor, 1, 2))
    table = refine(totals, survey=survey, shares=STATED, save_model=tmp_path).table
    assert set(table.query("turn == 'left'")["site"]) == {"A", "C"}
    pd.testing.assert_frame_equal(refine(totals, model=str(tmp_path), shares=STATED).table, table)
    with pytest.raises(InputError, match=r"Site C: .* cannot reveal turning shares"):
        refine(totals, model=tmp_path)
    with pytest.raises(InputError, match="already exists"):
        refine(totals, survey=survey, shares=STATED, save_model=tmp_path)


def test_another_sites_survey_or_model_is_refused(fine, coarsen, days, tmp_path):
    totals = coarsen(days(fine, 1, 2)).assign(site="0015")
    survey = days(fine, 0, 1)
    learned = refine(totals, survey=survey.assign(site="15"), save_model=tmp_path)
    with pytest.raises(InputError, match="survey is of site 1, but the counts are of site 0015"):
        refine(totals, survey=survey.assign(site="1"))
    with pytest.raises(InputError, match="model is of site 0015, but the counts are of site 16"):
        refine(totals.assign(site="16"), model=tmp_path)
    renamed = refine(totals, survey=survey.assign(site="Main St"), survey_site="Main St")
    pd.testing.assert_frame_equal(renamed.table, learned.table)


def test_a_survey_that_names_no_site_fits_one_site(corridor, coarsen, days, tmp_path):
    write_table(days(corridor, 0, 1).query("site == 'A'"), tmp_path / "survey.csv")
    pd.read_csv(tmp_path / "survey.csv").drop(columns="site").to_csv(tmp_path / "survey.csv", index=False)
    survey = read_counts(tmp_path / "survey.csv")
    totals = coarsen(days(corridor, 1, 2))
    assert "survey of 24 hours" in refine(totals, survey=survey, site="B").shares_note
    with pytest.raises(InputError, match="names no site"):
        refine(totals, survey=survey)
