"""Typed sheets and agencies' workbooks: their extra sheets, totals, encodings and other arrangements."""

import ast
import datetime as dt
import re

import pytest

from dynalane.errors import InputError
from dynalane.flows.importers import ReadOptions, read_counts, read_together

DAY = "Date,2025-06-03\n"
QUARTERS = ("7:00", "7:15", "7:30", "7:45")


def totals(table, *more):
    sums = table.groupby(["approach", "turn", *more])["count"].sum()
    return {" ".join(key): count for key, count in sums.items() if count}


def sheet(header, counts, times=QUARTERS):
    return f"{DAY}{header}\n" + "".join(f"{time},{counts}\n" for time in times)


TURNS = ",From North,,From East,\nStart,Left,Thru,Left,Thru"
CLASSES = {"Cars": sheet(TURNS, "10,20,30,40"), "Trucks": sheet(TURNS, "1,2,3,4")}
HOURLY = "Time,From North,From East"
EXTRA_SHEETS = {
    "Peds": sheet(",From North,,From East,\nStart,EB,WB,NB,SB", "1,1,1,1"),
    "Bikes": "Date,2025-06-04\nStart,NBL,NBT\n7:00,one,2\n7:75,1,1",
    "Joggers": sheet(TURNS, "5,5,5,5"),
    "PKW Std": sheet(HOURLY, "120,280", ["7:00-8:00"]),
    "Hvy. Veh. hr.": sheet(HOURLY, "12,28", ["7:00-8:00"]),
    "Sheet3": sheet(TURNS, "44,88,132,176", ["7:00-8:00"]),
    "By approach": sheet(HOURLY, "33,77"),
    "Hourly": sheet(HOURLY, "132,308", ["7:00"]),
    "Rolling": sheet(HOURLY, "99,99", ["7:00-8:00", "7:15-8:15"]),
    "Peak Summary": sheet("Time,NEL,Street", "4,4"),
}


@pytest.mark.parametrize("names", [*([name] for name in EXTRA_SHEETS), list(EXTRA_SHEETS)])
def test_extra_sheets_change_nothing(read, names):
    table = read(CLASSES | {name: EXTRA_SHEETS[name] for name in names})
    assert table.groupby("class")["count"].sum().to_dict() == {"car": 400, "heavy": 40}
    assert set(table["minutes"]) == {15} and any("Left out" in note for note in table.attrs["notes"])


def test_a_vendors_terse_sheet_names(read):
    hourly = {"All Motors hr.": "132,308", "Cars hr.": "120,280", "All Peds hr.": "9,9"}
    book = {name: sheet(HOURLY, counts, ["7:00-8:00"]) for name, counts in hourly.items()}
    book |= {"15' All Motors": sheet(TURNS, "11,22,33,44"), "H.V. - Oak Rd": CLASSES["Trucks"]}
    table = read(book | {"15' Bikes (Oak Rd)": sheet(TURNS, "1,0,0,1")})
    assert table.groupby("class")["count"].sum().to_dict() == {"car": 400, "heavy": 40}
    assert "do not add up" not in str(table.attrs["notes"])


def test_a_coarser_sheet_is_kept_if_it_alone_has_its_class_or_hours(read):
    trucks = {"Trucks hr": sheet(TURNS, "4,8,12,16", ["7:00-8:00"])}
    assert read({"Cars": CLASSES["Cars"]} | trucks)["count"].sum() == 440
    later = {"Later": sheet(TURNS, "4,8,12,16", ["9:00-10:00"])}
    assert read({"Cars": CLASSES["Cars"]} | later)["count"].sum() == 440


def test_a_sheet_shared_with_pedestrians_keeps_its_class(read):
    header = ",From North,,,\nStart,Left,Thru,Peds EB,Peds WB"
    table = read({"Cars & Peds": sheet(header, "10,20,7,7"), "Trucks & Bikes": sheet(header, "1,2,0,1")})
    assert totals(table, "class") == {
        "N left car": 40,
        "N left heavy": 4,
        "N straight car": 80,
        "N straight heavy": 8,
    }
    assert "pedestrians and bicycles (60)" in table.attrs["notes"][0]


EXPECTED = {"W left": 12, "W straight": 28, "E left": 36, "E straight": 32}
SLOTS = ",".join(f"V{k:02}" for k in range(96))
FORMS = {
    "numbered turns under a title": "Cars,,,,Date,3 June 2025\n"
    + sheet("Direction,E.B.,,W.B.,\n,1L,1T,3L,3T", "3,7,9,8")[len(DAY) :],
    "a date above a column of counts": sheet(",,,,,Date\n,EBL,EBT,WBL,WBT,", "3,7,9,8,"),
    "subtotals and a sum of all": sheet(
        ",EB,,,,WB,,,\n,1 Left,1 Thru,Peds,Tot.,2 Left,2 Thru,Tot.,Total", "3,7,5,15,9,8,17,32"
    )
    + "Hour Total,12,28,20,60,36,32,68,128\nGrand Total,12,28,20,60,36,32,68,128\n",
    "rolling total": f"{DAY}Time,EBL,EBT,WBL,WBT,Total\n7:00,3,7,9,8,\n7:15,3,7,9,8,\n7:30,3,7,9,8,\n7:45,3,7,9,8,108",
    "times across, with totals": f"{DAY}Time,7:00,7:15,7:30,7:45,Total\n"
    "EBL,3,3,3,3,12\nEBT,7,7,7,7,28\nWBL,9,9,9,9,36\nWBT,8,8,8,8,32\nTotal,27,27,27,27,108",
    "times across, an approach written once": f"{DAY},,0700,0730,0800,0830,Date\n"
    + "".join(f"{label},{n},{n},{n},{n},2025-06-03\n" for label, n in (("EB,L", 3), (",T", 7), ("WB,L", 9), (",T", 8))),
    "from and to in a header": sheet("Time,W-N,W-E,E-S,E-W", "3,7,9,8"),
    "from and to in words": sheet("Time,West to North,From West to East,East to South,E to W", "3,7,9,8"),
    "from and to in another language": "Zeit,Strom,Anzahl\n"
    + "".join(f"03.06.2025 {t},{m},{n}\n" for t in QUARTERS for m, n in (("WN", 3), ("WO", 7), ("OS", 9), ("OW", 8))),
    "unknown headers, with ends": "日期,开始,结束,流向,流量\n"
    + "".join(f"2025-06-03,7:00,8:00,{m},{n}\n" for m, n in (("WN", 12), ("WE", 28), ("ES", 36), ("EW", 32))),
}  # fmt: skip


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_one_count(read, name):
    table = read(FORMS[name])
    assert totals(table) == EXPECTED
    assert table["time"].min() == dt.datetime(2025, 6, 3, 7)


def test_scats_volumes(read):
    clocks = [dt.time(k // 4, k % 4 * 15) for k in range(96)]
    rows = [[None] * 4 + ["Start Time", *clocks]]
    rows.append(["SCATS Number", "Location", "NB_LATITUDE", "NB_TYPE_SURVEY", "Date", *SLOTS.split(",")])
    for place, factor in (("OAK_RD N of MILL_ST", 1), ("MILL_ST E OF OAK_RD", 2)):
        for day in (3, 4):
            counts = [factor * k for k in range(96)]
            rows.append(["S12", place, -37.8, 1, dt.datetime(2025, 6, day, 0, 15), *counts])
    for table in (read({"Data": rows}), read({"Data": rows[1:]})):
        assert totals(table, "site") == {"N all S12": 2 * 4560, "E all S12": 4 * 4560}
        assert table[table["time"] == "2025-06-04 07:15"]["count"].tolist() == [29, 58]


WRONG_TOTALS = [
    (sheet(",EB,,\nTime,Left,Thru,Total", "3,7,15"), "row 4, column 4 is 15, but the counts add up to 10"),
    (sheet("Time,EBL,EBT", "3,7") + "Total,12,50", "row 7, column 3 is 50, but the counts add up to 28"),
    (f"{DAY}Movement,7:00,7:15,Total\nEBL,3,3,6\nEBT,17,17,43", "row 4, column 4 is 43"),
]


@pytest.mark.parametrize(("text", "message"), WRONG_TOTALS)
def test_totals_that_contradict_the_counts_are_refused(read, text, message):
    with pytest.raises(InputError, match=f'{message}.*totals="ignore"'):
        read(text)
    assert read(text, totals="ignore")["count"].sum() == 40


def test_a_slip_in_a_total_is_noted(read):
    table = read(sheet("Time,EBL,EBT", "30,70") + "Total,120,281")
    assert "is 281, but the counts add up to 280" in " ".join(table.attrs["notes"])


@pytest.mark.parametrize(
    "content",
    [
        sheet("Direction,E.B.,,W.B.,\n,A1,A2,B1,B2", "3,7,9,8"),
        sheet(",Oak Rd,\nTime,Left,Thru", "3,7"),
        sheet(",From North,\nTime,Left,EB Thru", "3,7"),
        sheet("Time,movement,count", "NE,5") + "7:00,SW,3\n",
        "Nr,Zeit,Strom,Anzahl\n1,2025-06-03 07:00,NS,4\n2,2025-06-03 07:15,WE,5",
        {"Cars": CLASSES["Cars"], "LKW": CLASSES["Trucks"]},
        CLASSES | {"Notes 2": sheet(TURNS, "1,2,x1,4"), "Other": sheet(TURNS, "1,2,x1,4")},
    ],
)
def test_following_a_refusals_advice_reads_the_file(read, content):
    labels = {}
    with pytest.raises(InputError):
        read(content)
    for _ in range(5):
        try:
            assert read(content, labels=labels, duplicates="sum" if labels else None)["count"].sum() > 0
            return
        except InputError as error:
            labels |= ast.literal_eval(re.findall(r"`labels=(.*?)`", str(error))[0])
    pytest.fail(f"still refused with {labels}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[Lanes]\nLane Group Data\nRECORDNAME,INTID,NBL,NBT\nLanes,1,1,2\nVolume,1,7,9\n",
            "combined UTDF.*no times",
        ),
        (sheet("Time,EB,,WB,", "3,7,9,8"), "column 3: this column of counts has no header"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_excels_midnight(read):
    times = [dt.time(23, 30), dt.time(23, 45), dt.datetime(1900, 1, 1), dt.datetime(1900, 1, 1, 0, 15)]
    rows = [["Date", "2025-06-03"], ["Time", "NBL"], *([time, 1] for time in times)]
    assert [f"{time:%d %H:%M}" for time in read({"A": rows})["time"]][1:] == [
        "03 23:45",
        "04 00:00",
        "04 00:15",
    ]
    assert read({"A": rows[:-1]})["time"].max() == dt.datetime(2025, 6, 3, 23, 45)  # times that end at 24:00


@pytest.mark.parametrize(
    ("encoding", "sites"),
    [
        ("cp1252", ("Côte Église", "Côte Ésaïe")),
        ("gbk", ("南门", "北门")),
        ("utf-16", ("Łódź", "東京")),
        ("utf-8", ("Bägâ-Nuçfürä", "Sätä")),
    ],
)
def test_encodings(tmp_path, encoding, sites):
    rows = [f"{site},2025-06-03 {time},5" for site in sites for time in QUARTERS]
    (tmp_path / "c.csv").write_text("\n".join(["site,time,NBL", *rows]), encoding=encoding)
    assert set(read_counts(tmp_path / "c.csv")["site"]) == set(sites)


@pytest.mark.parametrize(
    "options",
    [{"day": dt.date(2020, 1, 1)}, {"timezone": "Europe/Oslo"}, {"labels": {"Nope": "NBL"}}, {"minutes": 5}],
)
def test_an_option_is_refused_unless_some_file_uses_it(tmp_path, options):
    (tmp_path / "a.csv").write_text("time,minutes,NBL\n2025-06-03 07:00,15,1\n")
    (tmp_path / "b.csv").write_text("time,NBT,Nope\n07:00Z,1,0\n07:05Z,1,0\n")
    with pytest.raises(InputError, match="does not apply"):
        read_counts(tmp_path / "a.csv", ReadOptions(**options))
    assert len(read_together([tmp_path / "a.csv", tmp_path / "b.csv"], ReadOptions(**options))) == 2
