from datetime import date

import pandas as pd
import pytest

from dynalane.errors import InputError
from dynalane.flows import faults
from dynalane.flows.importers import read_counts
from dynalane.flows.period import covered_periods, day_demands, period_demand

H = 3600
DAY = date(2024, 5, 14)


def table_of(*rows, more=()):
    table = pd.DataFrame(rows, columns=["time", "minutes", "approach", "turn", "count", *more])
    return table.assign(site="a", time=pd.to_datetime(table["time"])).astype({"count": "Int64"})


def steady(first, hours, turn="straight", zone=None):
    """300 vehicles an hour from N, and 200 from E."""
    times = pd.date_range(first, periods=hours, freq="h", tz=zone)
    table = table_of(
        *((t.tz_localize(None), 60, s, turn, n) for t in times for s, n in (("N", 300), ("E", 200)))
    )
    offsets = [t.utcoffset().total_seconds() // 60 for t in times.repeat(2)] if zone else None
    return table.assign(utc_offset=offsets).astype({"utc_offset": int}) if zone else table


def changed(table, time, count, approach=("N", "E")):
    chosen = (table["time"] == time) & table["approach"].isin(list(approach))
    return table.assign(count=table["count"].mask(chosen, count))


def test_counts_land_on_their_movement_and_class():
    rows = [
        ("W", "left", 5, "car"),
        ("W", "uturn", 2, "car"),
        ("W", "left", 1, "heavy"),
        ("N", "right", 9, "car"),
    ]
    table = table_of(
        *(("2024-05-14 07:00", 15, *row) for row in [*rows, ("S", "left", None, "car")]), more=["class"]
    )
    demand = period_demand(table, None, None, None)
    assert (demand.clock_s, demand.edges_s.tolist(), demand.counts.sum()) == (7 * H, [0, 900], 17)
    assert demand.counts[0, 3, 0].tolist() == [7, 1]
    assert demand.counts[0, 0, 2].tolist() == [9, 0]


def test_mixed_lengths_and_cut_intervals_keep_exact_sums():
    thirds = [(f"2024-05-14 07:{m:02d}", 20, "E", "left", n) for m, n in ((0, 1), (20, 2), (40, 3))]
    table = table_of(("2024-05-14 07:00", 60, "N", "left", 100), *thirds)
    demand = period_demand(table, DAY, None, None)
    assert demand.counts[:, :2, 0, 0].T.tolist() == [[33, 34, 33], [1, 2, 3]]
    cut = 7 * H + 1800
    early, late = period_demand(table, DAY, None, cut), period_demand(table, DAY, cut, None)
    assert (early.counts.sum(), late.counts.sum()) == (52, 54)
    assert late.edges_s.tolist() == [0, 600, 1800]


@pytest.mark.parametrize(("day", "hours"), [(date(2023, 3, 12), 23), (date(2023, 11, 5), 25)])
def test_daylight_saving_days_with_offsets(day, hours):
    table = steady(pd.Timestamp(day) - pd.Timedelta(days=1), 80, zone="America/Denver")
    demand = period_demand(table, day, None, None)
    assert (demand.edges_s[-1], demand.counts.sum()) == (hours * H, hours * 500)
    assert covered_periods(table, day) == [(0, 24 * H)]


def test_the_skipped_spring_hour_is_no_gap_and_no_outage():
    table = steady("2023-03-11", 72)
    for variant in (changed(table, "2023-03-12 02:00", 0), table[table["time"] != "2023-03-12 02:00"]):
        assert period_demand(variant, date(2023, 3, 12), None, None).counts.sum() == 23 * 500
    with pytest.raises(InputError, match="zero across"):
        period_demand(changed(table, "2023-03-11 02:00", 0), date(2023, 3, 11), None, None)


@pytest.mark.parametrize("turn", ["straight", "all"])
@pytest.mark.parametrize(
    ("count", "approach", "reason"),
    [(-4, "N", faults.NEGATIVE), (4000, "N", faults.SPIKE), (0, "NE", faults.OUTAGE), (0, "N", faults.STUCK)],
)
def test_faults_are_found_and_nothing_else(turn, count, approach, reason):
    table = changed(steady("2024-05-13", 72, turn), "2024-05-14 09:00", count, approach).iloc[::-1]
    found = faults.find_faults(table).dropna()
    assert found.tolist() == [reason] * len(approach)
    assert set(table.loc[found.index, "count"]) == {count}


def test_a_quiet_night_is_no_outage():
    table = steady("2024-05-13", 72)
    table["count"] = table["count"].where(table["time"].dt.hour >= 5, 0)
    assert faults.find_faults(table).isna().all()


def test_bad_days_are_named_and_passed_over():
    table = changed(
        changed(steady("2024-05-13", 24 * 5 - 2), "2024-05-14 09:00", None, "E"), "2024-05-15 03:00", -1
    )
    usable, passed_over = day_demands(table, None, None)
    assert {day.day: [d.counts.sum() for d in demands] for day, demands in usable.items()} == {
        13: [12000],
        16: [12000],
    }
    assert "E straight from 2024-05-14 09:00 to 2024-05-14 10:00" in passed_over[DAY]
    assert "2024-05-15 03:00 is -1" in passed_over[date(2024, 5, 15)]
    assert "from 2024-05-17 22:00" in passed_over[date(2024, 5, 17)]
    assert period_demand(table, DAY, 10 * H, 12 * H).counts.sum() == 1000
    with pytest.raises(InputError, match=r"from 2024-05-13 to 2024-05-17.*`day`"):
        period_demand(table, None, None, None)
    with pytest.raises(InputError, match="no counts on 2024-06-01"):
        period_demand(table, date(2024, 6, 1), None, None)


def test_a_survey_of_separate_peaks():
    table = pd.concat([steady("2024-05-14 07:00", 2), steady("2024-05-14 16:00", 3)])
    assert covered_periods(table, DAY) == [(7 * H, 9 * H), (16 * H, 19 * H)]
    assert period_demand(table, None, 16 * H, None).counts.sum() == 1500
    with pytest.raises(InputError, match="07:00-09:00, 16:00-19:00"):
        period_demand(table, None, None, None)


def test_approach_totals_point_to_refine():
    with pytest.raises(InputError, match="dynalane refine"):
        period_demand(steady("2024-05-14", 2, "all"), None, None, None)


def test_samples_are_alternatives():
    table = table_of(*(("2024-05-14 07:00", 5, "N", "left", 10 + k, k) for k in range(3)), more=["sample"])
    assert period_demand(table, None, None, None).counts.sum() == 10
    assert period_demand(table, None, None, None, sample=2).counts.sum() == 12
    assert [demand.counts.sum() for demand in day_demands(table, None, None)[0][DAY]] == [10, 11, 12]


@pytest.mark.parametrize(("site", "vehicles"), [("03150", 49_977), ("01050", 52_876)])
def test_a_real_day(real_data, site, vehicles):
    table = read_counts(real_data / "counts" / f"muenster_{site}.csv.gz")
    assert period_demand(table, date(2015, 9, 15), None, None).counts.sum() == vehicles


def test_real_outages_stored_as_zeros(real_data):
    usable, passed_over = day_demands(read_counts(real_data / "counts" / "saltlake_7241.csv.gz"), None, None)
    assert date(2023, 3, 12) in usable
    assert "2023-06-18 08:45" in passed_over[date(2023, 6, 18)]


def test_zeros_that_were_inferred_are_no_outage():
    table = steady("2024-05-13", 96)
    silent = table["time"].between("2024-05-14 08:00", "2024-05-14 12:00")
    table = table.assign(count=table["count"].mask(silent, 0))
    assert faults.find_faults(table.assign(source="observed")).notna().sum() == 10
    assert faults.find_faults(table.assign(source="inferred")).isna().all()
