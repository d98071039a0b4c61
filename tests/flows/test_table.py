import csv
import gzip
import io

import pandas as pd
import pytest

from dynalane.errors import InputError
from dynalane.flows.importers import read_counts
from dynalane.flows.table import csv_chunks, select_site, write_table

PLAIN = """site,time,minutes,approach,turn,count,class,source,sample
007,2023-11-05 01:00-04:00,60,N,left,3,car,observed,0
007,2023-11-05 01:00-04:00,60,N,left,-1,heavy,observed,0
007,2023-11-05 01:00-05:00,60,N,left,,car,filled,0
007,2023-11-05 01:00-05:00,60,W,all,0,car,inferred,1
"""


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "plain.csv").write_text(PLAIN)
    return tmp_path / "plain.csv"


def test_the_plain_form_is_read_and_written_unchanged(plain):
    table = read_counts(plain)
    assert table["count"].tolist() == [3, -1, pd.NA, 0]
    assert table["utc_offset"].tolist() == [-240, -240, -300, -300]
    assert set(table["time"]) == {pd.Timestamp("2023-11-05 01:00")}
    assert "".join(csv_chunks(table)) == PLAIN


@pytest.mark.parametrize(
    "name", ["=1+1", "@Main", "-5", "'=x", "'t Hoekje", 'A, "B"; Straße', "NA", "All", "Total"]
)
def test_names_stay_text_and_come_back(plain, tmp_path, name):
    table = read_counts(plain).assign(site=name)
    write_table(table, tmp_path / "out.csv.gz")
    cells = list(csv.reader(io.StringIO(gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode())))
    assert cells[1][0][0] not in "=+-@"
    pd.testing.assert_frame_equal(read_counts(tmp_path / "out.csv.gz"), table)


def test_choosing_a_site(plain):
    table = read_counts(plain).assign(site=["01", "01", "1", "1"])
    assert select_site(table, "01")["count"].tolist() == [3, -1]
    for site in (None, "001"):
        with pytest.raises(InputError, match="`site`: 01, 1"):
            select_site(table, site)


def test_the_command_prints_the_table_and_keeps_existing_files(dynalane_cli, plain, tmp_path):
    done = dynalane_cli("counts", plain)
    assert done.stdout == PLAIN
    assert "site 007" in done.stderr

    bare, out = tmp_path / "bare.csv", tmp_path / "out.csv"
    bare.write_text("7:00,4\n")
    out.write_text("mine")
    options = [
        "--columns",
        "time,x",
        "--label",
        "x=NBL",
        "--minutes",
        5,
        "--date",
        "2024-05-14",
        "--out",
        out,
    ]
    assert "--force" in dynalane_cli("counts", bare, *options, ok=False).stderr
    assert "--columns" in dynalane_cli("counts", bare, "--out", out, "--force", ok=False).stderr
    assert out.read_text() == "mine"
    dynalane_cli("counts", bare, *options, "--force")
    assert out.read_text() == "site,time,minutes,approach,turn,count\n1,2024-05-14 07:00,5,S,left,4\n"
