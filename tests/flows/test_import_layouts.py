"""Layouts that vendors and cities export, each against counts worked out independently."""

import datetime as dt
import gzip
import logging

import pandas as pd
import pytest

from dynalane.errors import InputError
from dynalane.flows.importers import read_counts, sheets

DAY = "Date:,2024-05-14\n"


def totals(table, *more):
    sums = table.groupby(["approach", "turn", *more])["count"].sum()
    return {" ".join(key): count for key, count in sums.items() if count}


def starts(table):
    return sorted({f"{time:%d %H:%M}/{n}" for time, n in zip(table["time"], table["minutes"], strict=True)})


def rows(header, *counts):
    return DAY + header + "\n" + "".join(f"07:{15 * k:02d},{row}\n" for k, row in enumerate(counts))


@pytest.mark.parametrize(
    "label",
    ["NBL", "NB_L", "nb left", "N.B. Left", "Northbound Left", "North Bound LT", "From South Left", "S_L",
     "NBLT", "NorthboundLeft", "N/B Left Turn", "South Leg Left", "s_appr_l", "NB-L"],
)  # fmt: skip
def test_names_of_one_movement(read, label):
    assert totals(read(rows(f"time,{label},EBT", "3,1", "4,0"))) == {"S left": 7, "W straight": 1}


LAYOUTS = {
    "lanes and shared lanes": (
        rows("time,EBL2,EBL,EB_T,EB_TR,EBU", "1,2,30,40,0", "1,2,30,40,5"),
        {"W left": 6, "W straight": 140, "W uturn": 5},
    ),
    "leg, direction, totals and pedestrians": (
        DAY + "Leg,North St,,,,,,I-5 NB Ramp,,,,\nDirection,Southbound,,,,,,Westbound,,,,\n"
        "Start Time,Right,Right on Red,Thru,U-Turn,App Total,Peds CW,Bear Left,Left,Ped,App Total,Int Total\n"
        "7:00 AM,1,2,30,0,33,9,4,5,9,9,42\n7:15 AM,1,2,30,1,34,9,4,5,9,9,43\n"
        "Hourly Total,2,4,60,1,67,18,8,10,18,18,85\n% Approach,3%,6%,90%,1%,-,-,44%,56%,-,-,-\n",
        {"N right": 6, "N straight": 60, "N uturn": 1, "E left": 18},
    ),
    "approaches centred over their turns": (
        rows(",,Northbound,,,Eastbound,\ntime,L,S,R,L,S,R", "1,2,3,4,5,0", "0,0,0,0,0,6"),
        {"S left": 1, "S straight": 2, "S right": 3, "W left": 4, "W straight": 5, "W right": 6},
    ),
    "three arms": (
        rows(
            ",From North,,From East,,From South,\ntime,Thru,Left,Right,Left,Right,Thru",
            "1,2,3,4,5,6",
            "0,0,0,0,0,0",
        ),
        {"N straight": 1, "N left": 2, "E right": 3, "E left": 4, "S right": 5, "S straight": 6},
    ),
    "a row per approach": (
        DAY + "time,approach,left,thru,total\n7:00,NB,1,2,3\n7:00,WB,3,4,7\n7:15,NB,1,2,3\n7:15,WB,0,0,0\n",
        {"S left": 2, "S straight": 4, "E left": 3, "E straight": 4},
    ),
    "a table per approach": (
        rows("Northbound\ntime,Left,Thru", "1,2", "1,2") + rows("Eastbound\ntime,Left,Thru", "3,0", "3,1"),
        {"S left": 2, "S straight": 4, "W left": 6, "W straight": 1},
    ),
    "a column of movements": (
        DAY + "time,movement,volume\n7:00,NBL,2\n7:00,WBT,0\n7:15,NBL,3\n7:15,WBT,4\n7:15,Total,7\n",
        {"S left": 5, "E straight": 4},
    ),
    "entries and exits": (
        DAY + "time,from leg,to leg,count\n7:00,N,E,2\n7:00,N,W,3\n7:15,N,S,4\n7:15,N,N,5\n",
        {"N left": 2, "N right": 3, "N straight": 4, "N uturn": 5},
    ),
    "approach totals": (rows("time,NB,SB,Total", "1,2,3", "4,5,9"), {"S all": 5, "N all": 7}),
    "a peak hour below the table": (
        rows("time,NBL,NBT", "1,2", "3,4") + "\nAM Peak Hour\ntime,NBL,NBT\n07:00,4,6\n",
        {"S left": 4, "S straight": 6},
    ),
    "hourly rows among the others": (
        DAY + "time,NBL,NBT\n7:00-7:30,1,2\n7:30-8:00,3,4\n7:00-8:00,4,6\n",
        {"S left": 4, "S straight": 6},
    ),
    "two-letter movements": (
        rows("time,NL,ST,SR", "1,2,3", "0,0,0"),
        {"S left": 1, "N straight": 2, "N right": 3},
    ),
    "a printed report": (
        rows("time,NBL,NBT", "1,2", "3,4") + "*** BREAK ***\nPeak Hour\n07:00,1,2\n+15 mins.,3,4\n",
        {"S left": 4, "S straight": 6},
    ),
    "an empty fifth arm": (rows("time,NBL,NEL", "1,0", "2,0"), {"S left": 3}),
    "thousands": (rows("time,NBT,SBT", '"1,204",7.0', "1 100,0"), {"S straight": 2304, "N straight": 7}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(read, name):
    text, expected = LAYOUTS[name]
    assert totals(read(text)) == expected


def sheet(*counts):
    return rows("time,NBL,NBT", *counts)


CARS, HEAVY, BOTH, BIKES = (
    sheet("10,20", "10,20"),
    sheet("2,3", "2,3"),
    sheet("12,23", "12,23"),
    sheet("7,7", "7,7"),
)


@pytest.mark.parametrize(
    "content",
    [
        {"Cars": CARS, "Heavy Vehicles": HEAVY, "Bikes on Road": BIKES},
        {"Cars + HV": BOTH, "Cars": CARS, "Trucks": HEAVY},
        {"Sheet1": BOTH, "Lights": CARS, "Buses": HEAVY},
        {"All Vehicles": BOTH, "Trucks": HEAVY},
        {"Totals": sheet("19,30", "19,30"), "Lights": CARS, "Mediums": HEAVY, "Bicycles": BIKES},
        {
            "Cars": CARS,
            "Heavy": HEAVY,
            "Buses": sheet("1,1", "1,1"),
            "Articulated Trucks": sheet("1,2", "1,2"),
        },
        f"Groups Printed- Cars\n{CARS}Main St - Bicycles\n{BIKES}Single-Unit Trucks\n{HEAVY}",
        rows("time,nb_cars_l,nb_truck_l,nb_cars_t,nb_bus_t,nx_peds", "10,2,20,3,9", "10,2,20,3,9"),
        rows(",NB,,,,,\n,Left,,,Thru,,\ntime,Cars,HGV,Total,Cars,HGV,Total", *["10,2,12,20,3,23"] * 2),
    ],
)
def test_each_class_is_added_once(read, content):
    expected = {"S left car": 20, "S straight car": 40, "S left heavy": 4, "S straight heavy": 6}
    assert totals(read(content), "class") == expected


@pytest.mark.parametrize(
    ("header", "times", "expected"),
    [
        ("time", ["7:00-7:15", "7:15 - 7:30"], ["14 07:00/15", "14 07:15/15"]),
        ("time", ["0700-0714", "0715-0729"], ["14 07:00/15", "14 07:15/15"]),
        ("time", ["11:45-12:00 PM", "12:00-12:15 PM"], ["14 11:45/15", "14 12:00/15"]),
        ("time", ["2024-05-14 07:00-08:00", "2024-05-14 08:00-09:00"], ["14 07:00/60", "14 08:00/60"]),
        ("Period Ending", ["07:15", "07:30"], ["14 07:00/15", "14 07:15/15"]),
        ("time", ["23:00", "24:00"], ["14 22:00/60", "14 23:00/60"]),
        ("Start,End", ["7:00,7:05", "9:00,9:30"], ["14 07:00/5", "14 09:00/30"]),
        ("time", ["11:45 PM", "12:00 AM"], ["14 23:45/15", "15 00:00/15"]),
        ("time", ["12:30", "12:45", "1:00"], ["14 12:30/15", "14 12:45/15", "14 13:00/15"]),
        ("time", ["0", "15", "30"], ["14 00:00/15", "14 00:15/15", "14 00:30/15"]),
        ("Hour", ["7", "8"], ["14 07:00/60", "14 08:00/60"]),
        ("Interval,", ["1,7:00", "2,7:15"], ["14 07:00/15", "14 07:15/15"]),
        ("time", ["45426.2916667", "45426.3020833"], ["14 07:00/15", "14 07:15/15"]),
        ("Date,Time", ["20/05/2024,23:45", ",23:30"], ["20 23:30/15", "20 23:45/15"]),
        ("Date,Time", ["03.05.2024,7.00", "03.05.2024,7.15"], ["03 07:00/15", "03 07:15/15"]),
        ("time", ["2024-05-20 23:45", "2024-05-21"], ["20 23:45/15", "21 00:00/15"]),
        ("time", ['"Mon, May 20, 2024 7:00 am"', "20-May-24 07:15"], ["20 07:00/15", "20 07:15/15"]),
    ],
)
def test_times(read, header, times, expected):
    assert starts(read(f"{DAY}{header},NBL,NBT\n" + "".join(f"{time},1,0\n" for time in times))) == expected


def test_typed_cells_of_a_workbook(read):
    day = dt.date(2024, 3, 4)
    cells = [
        ["Date", "Time", "NBL"],
        [day, dt.time(6, 59, 59, 999000), 2.0],
        [day, dt.timedelta(hours=7.25), 3],
    ]
    table = read({"Counts": cells})
    assert starts(table) == ["04 07:00/15", "04 07:15/15"]
    assert list(table["count"]) == [2, 3]


def test_titles_give_sites_and_days(read):
    tables = (("007", "2024-05-14", 1), ("007", "2024-05-15", 2), ("008", "2024-05-14", 4))
    table = read(
        "".join(f"Site Code: {s}\nStart Date: {d}\ntime,NBL\n7:00,{n}\n7:15,0\n" for s, d, n in tables)
    )
    sums = table.groupby(["site", table["time"].dt.strftime("%F")])["count"].sum()
    assert sums.to_dict() == {(site, day): count for site, day, count in tables}


def test_missing_is_not_zero(read):
    assert read(sheet("0,", "*,5"))["count"].tolist() == [0, pd.NA, pd.NA, 5]
    assert read(sheet("40,", "50,60"))["count"].tolist() == [40, pd.NA, 50, 60]
    assert read(rows("time,NBL,NBL2", "1,", "0,2"))["count"].tolist() == [pd.NA, 2]


def test_a_file_that_never_writes_zero(read):
    text = sheet("1,", ",1", "2,", ",")
    assert read(text)["count"].tolist() == [1, 0, 0, 1, 2, 0, pd.NA, pd.NA]
    assert read(text, blanks="missing")["count"].isna().sum() == 5


def test_a_list_that_omits_zeros(read):
    counts = ["7:00,N,left,1", "7:01,N,thru,2", "7:03,N,left,1", "9:00,N,left,3"]
    table = read(DAY + "time,approach,turn,count\n" + "\n".join(counts))
    assert table["count"].tolist() == [1, 0, 0, 2, 0, 0, 1, 0, 3, 0]


def test_the_repeated_autumn_hour_keeps_its_vehicles(read):
    times = ("00:00", "01:00", "01:00", "02:00")
    table = read("time,NBL\n" + "".join(f"2023-11-05 {time},{k}\n" for k, time in enumerate(times)))
    assert table["count"].tolist() == [0, 3, 3]


AMBIGUOUS = [
    ("time,NBL\n03/04/2024 7:00,1\n03/04/2024 7:15,2\n", "date_order", {"date_order": "day-first"}, 3),
    ("7:00,1,2,3\n7:15,0,0,0\n", "`columns=", {"columns": ("time", "NBL", "NBT", "ignore")}, 3),
    (sheet("1,2", "3,4") + "07:00,9,2\n", "row 3.*row 5.*duplicates=", {"duplicates": "last"}, 18),
    (rows("time,NBL,NBL", "1,2", "3,4"), "duplicates=", {"duplicates": "sum"}, 10),
    ({"Main St": CARS, "Elm St": HEAVY}, "`sheets`", {"sheets": ("elm st",)}, 10),
    ({"Unshifted": CARS, "Bank 1": HEAVY}, "`labels=", {"labels": (("bank 1", "trucks"),)}, 70),
    (rows("time,NBL,NEL", "1,2", "3,4"), "diagonal.*`labels=", {"labels": (("NEL", "EBL"),)}, 10),
    (rows(",NB,\ntime,Left,Slip", "1,2", "3,4"), "Slip.*`labels=", {"labels": (("Slip", "Right"),)}, 10),
    (DAY + "time,direction,count\n7:00,N,2\n7:15,N,3\n", "compass=", {"compass": "heading"}, 5),
    (sheet("1,2"), "`minutes`", {"minutes": 15}, 3),
]  # fmt: skip


@pytest.mark.parametrize(("content", "message", "options", "vehicles"), AMBIGUOUS)
def test_the_named_option_settles_an_ambiguity(read, content, message, options, vehicles):
    with pytest.raises(InputError, match=message):
        read(content)
    assert read(content, **options)["count"].sum() == vehicles


def test_options_move_times_and_approaches(read):
    assert starts(read(CARS, day=dt.date(2020, 1, 2), time_marks="end")) == ["02 06:45/15", "02 07:00/15"]
    assert totals(read(rows("time,N_L,E_T", "1,2", "0,0"), compass="heading")) == {
        "S left": 1,
        "W straight": 2,
    }
    table = read("time,NBL\n2024-05-14T23:00Z,1\n2024-05-14T23:15Z,1\n", timezone="Europe/Berlin")
    assert starts(table) == ["15 01:00/15", "15 01:15/15"]
    assert set(table["utc_offset"]) == {120}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("name,colour\nbus,red\n", "no header"),
        (sheet("1,2", "1O,4"), "row 4, column 2: '1O' is not a count"),
        (sheet("1,2", "1.234,4"), "'1.234' is not a count"),
        (sheet("1,2", "3,4") + "7:75,1,1\n", "row 5.*'7:75' is not a time"),
        ("time,NBL\n2024-02-28 7:00,1\n2024-02-30 7:00,1\n", "row 3"),
        (rows("time,Left,Thru", "1,2", "3,4"), "names no approach"),
        (DAY + "time,NBL\n7:00-8:00,10\n7:15-8:15,12\n", "overlaps"),
        (DAY + "time,NBL\n" + "".join(f"{t},1\n" for t in (400, 500, 600, 700, 715, 730)), "step"),
        (DAY + "time,approach,turn,class,count\n7:00,N,left,tram,2\n", "'tram' is not understood"),
        (DAY + "time,approach,turn,count\n7:00,N,left,2\n7:15,N,le", "row 4.*'le' is not understood"),
        ("Bicycles\n" + BIKES, "no counts of motor vehicles"),
    ],
)
def test_refusals_name_the_place_and_cause(read, text, message):
    with pytest.raises(InputError, match=f"counts: .*{message}"):
        read(text)


def test_broken_and_oversized_files(tmp_path, monkeypatch):
    path = tmp_path / "counts.csv.gz"
    for data in (gzip.compress(CARS.encode())[:-12], b"PK\x03\x04 cut short", b"\xd0\xcf\x11\xe0 cut short"):
        path.write_bytes(data)
        with pytest.raises(InputError, match="damaged"):
            read_counts(path)
    monkeypatch.setattr(sheets, "MAX_TEXT_MB", 1)
    path.write_bytes(gzip.compress(CARS.encode() * 20_000))
    with pytest.raises(InputError, match="limit of 1 MB"):
        read_counts(path)


def test_the_summary_says_what_was_read_and_left_out(read, caplog):
    with caplog.at_level(logging.INFO):
        read("time,EB_TR,EB Peds,Weather\n7:00,5,9,rain\n7:15,6,9,rain\nTotal,11,18,\n")
    for remark in (
        "11 vehicles",
        "counted as straight: EB_TR",
        "EB Peds",
        "Weather",
        "Total",
        "`reading.day`",
    ):
        assert remark in caplog.text


def test_real_exports_match_their_expected_totals(real_data):
    expected = pd.read_csv(real_data / "exports" / "expected_totals.csv", dtype={"site": str})
    for name, wanted in expected.groupby("file"):
        keys = ["approach", "turn"] if wanted["site"].hasnans else ["site", "approach", "turn"]
        sums = read_counts(real_data / "exports" / name).groupby(keys)["count"].sum()
        assert sums[sums != 0].to_dict() == wanted.set_index(keys)["vehicles"].to_dict(), name
