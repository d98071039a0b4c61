"""Weather and holiday files."""

import h5py
import numpy as np
import pytest

from dynalane.errors import InputError
from dynalane.stdiff_bridge.calendar_files import read_calendar
from dynalane.stdiff_bridge.model.external import WeatherScale
from dynalane.stdiff_bridge.model.maps import Maps


def write(tmp_path, text):
    (tmp_path / "file.csv").write_text(text, encoding="utf-8")
    return tmp_path / "file.csv"


@pytest.mark.parametrize(
    "text",
    [
        "date,maximum temperature,average temperature,precipitation,holiday\n"
        "12-1-2016,9,-1.5,T,0\n13-1-2016,9,4,0.25,1\n",
        "\ufeffStation 7\n\nDate;Temp (°C);Rain [mm];Holiday\r\n"
        "13.01.2016;4;0,25;yes\r\n12.01.2016;-1,5;0;\r\n",
        "STATION,DATE,PRCP,TAVG,TMAX,holiday\nX,2016-01-12,0,-1.5,9,False\nX,2016-01-13,.25,4,9,True\n",
    ],
)
def test_spellings_of_the_same_weather(text, tmp_path):
    calendar = read_calendar(write(tmp_path, text), None)
    assert calendar.weather.index.strftime("%F").tolist() == ["2016-01-12", "2016-01-13"]
    assert calendar.weather.to_dict("list") == {"temperature": [-1.5, 4], "precipitation": [0, 0.25]}
    assert calendar.holidays.astype(str).tolist() == ["2016-01-13"]


@pytest.mark.parametrize(
    "text", ["20240101\n20241225\n", "Holidays 2024\ndate,name\n25/12/2024,Christmas\n01/01/2024,New Year\n"]
)
def test_spellings_of_the_same_holidays(text, tmp_path):
    assert read_calendar(None, write(tmp_path, text)).holidays.astype(str).tolist() == [
        "2024-01-01",
        "2024-12-25",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,temperature\n01/02/2024,3\n", "row 2, column 1: 01/02/2024 is ambiguous"),
        ("date,temperature\n2024-02-01,warm\n", "row 2, column 2: 'warm' is not a number"),
        ("date,temperature\n2024-02-31,3\n", "is not a date"),
        ("a,b\n1,2\n", "no row names a date column"),
    ],
)
def test_bad_weather_is_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_calendar(write(tmp_path, text), None)


def test_taxibj_meteorology_reaches_the_right_frames(tmp_path):
    with h5py.File(tmp_path / "weather.h5", "w") as file:
        file["date"] = [b"2015030101", b"2015030125"]
        file["Temperature"], file["WindSpeed"], file["Weather"] = [0.0, 10.0], [3.0, 3.0], np.eye(17)[[2, 5]]
    calendar = read_calendar(tmp_path / "weather.h5", None)
    maps = Maps(np.array(["2015-03-01", "2015-03-02"], "datetime64[D]"), np.zeros((2, 2, 1, 1, 1)))
    continuous, categorical = WeatherScale.of(calendar, maps).encode(calendar, maps)
    assert continuous[:, 0] == pytest.approx([-(0.5**0.5), 0.5**0.5, 0, 0])  # the second day has no readings
    assert categorical.tolist() == [[1, 0, 6, 6], [2, 0, 6, 18], [0, 0, 0, 6], [0, 0, 0, 18]]


@pytest.mark.parametrize("as_weather", [True, False])
@pytest.mark.parametrize(
    ("no", "yes", "encoding"),
    [
        ("Workday", "Holiday", "utf-16"),
        ("nein", "ja", "utf-8"),
        ("non", "sí", "cp1252"),
        ("否", "是", "gbk"),
        ("None", "New Year's Day", "utf-8"),
        ("0.0", "1.0", "utf-8"),
    ],
)
def test_a_holiday_column_says_yes_or_no(no, yes, encoding, as_weather, tmp_path):
    path = tmp_path / "days.csv"
    path.write_text(f"date,holiday\n2023-12-29,{no}\n2024-01-01,{yes}\n2024-01-02,{no}\n", encoding=encoding)
    calendar = read_calendar(path, None) if as_weather else read_calendar(None, path)
    assert calendar.holidays.astype(str).tolist() == ["2024-01-01"]


def test_an_unknown_word_is_no_holiday_flag(tmp_path):
    with pytest.raises(InputError, match="row 2, column 2: 'Schultag' does not say whether"):
        read_calendar(write(tmp_path, "date,holiday\n2024-01-08,Schultag\n"), None)
    with pytest.raises(InputError, match=r"line 3: .* seems to be no holiday"):
        read_calendar(None, write(tmp_path, "date,type\n2024-01-01,Holiday\n2024-01-02,Workday\n"))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_list_of_named_holidays(encoding, tmp_path):
    (tmp_path / "list.csv").write_text("date,holiday\n2024-12-25,Noël\n2024-07-14,Fête nationale\n", encoding)
    assert read_calendar(None, tmp_path / "list.csv").holidays.astype(str).tolist() == [
        "2024-07-14",
        "2024-12-25",
    ]
