import shlex

import pandas as pd
import pytest
from click.testing import CliRunner

from dynalane.errors import InputError
from dynalane.experiments.cli.main import cli
from dynalane.experiments.study import conduct
from dynalane.experiments.study.lane_table import read_lanes
from dynalane.experiments.study.screen import screen

TIDE = "=tide <b>"


def rates(site, hour, side):
    if side == "N" and site == TIDE:
        return (700, 200, 80) if hour < 12 else (150, 800, 80)
    return (700, 200, 80) if side == "E" and site == "007" else (120, 350, 80)


def write_sites(path, sites):
    rows = [
        (site, f"2024-05-06 {hour:02}:00", 60, side, turn, rate)
        for site in sites
        for hour in (7, 8, 16, 17)
        for side in "NESW"
        for turn, rate in zip(("left", "straight", "right"), rates(site, hour, side), strict=True)
    ]
    pd.DataFrame(rows, columns=["site", "time", "minutes", "approach", "turn", "count"]).to_csv(
        path, index=False
    )


def test_sites_are_ranked_and_a_bad_one_does_not_stop_the_rest(tmp_path, monkeypatch):
    folder = tmp_path / "city counts"
    folder.mkdir()
    write_sites(folder / "a.csv", ["steady", "007", TIDE, "narrow"])
    (folder / "totals.csv").write_text(
        "site,time,minutes,approach,turn,count\nt,2024-05-06 07:00,60,N,all,500\n"
    )
    (folder / "broken.csv").write_text("nothing,to\nsee,here\n")
    (folder / "lanes.csv").write_text(
        f"Lanes\n\nSite;Lanes\n7;L S S R\n{TIDE};L S S R\nnarrow;S R\n", "utf-16"
    )
    words = ["screen", str(folder), "--lanes", str(folder / "lanes.csv"), "--out", str(folder / "out")]
    for again in ([], ["--force"]):
        assert CliRunner().invoke(cli, [*words, *again]).exit_code == 0
    ranking = pd.read_csv(folder / "out/ranking.csv", dtype={"site": str})
    worth = ranking.loc[ranking["worth_study"], ["site", "approach", "finding"]]
    assert worth.to_numpy().tolist() == [[f"'{TIDE}", "N", "dynamic"], ["007", "E", "repaint"]]
    assert ranking["swing"][0] == pytest.approx(700 / 900 - 150 / 950, abs=0.01)
    assert ranking["critical_volume_today"][0] == 700 + 350 / 2 + 120 + 350 / 2
    findings = ranking.drop_duplicates("site").set_index("site")["finding"]
    assert findings[["t", "steady", "broken", "narrow"]].tolist() == [
        "cannot tell",
        "keep",
        *["unreadable"] * 2,
    ]
    assert "<b>" not in (folder / "out/report.html").read_text()

    studied = []
    monkeypatch.setattr(conduct, "conduct", lambda site, *_: studied.append(site))
    monkeypatch.setattr(
        conduct.Site, "counted", lambda name, _, options, today, refining: (options.site, today)
    )
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(cli, [*shlex.split(ranking["command"][0])[1:], "--json"]).exit_code == 0
    assert studied == [(TIDE, "L S S R")]


@pytest.mark.parametrize(
    "text",
    [
        "site,approach,lanes\n1,SB,L60 S\n,Westbound,LS SR\n",
        "Site\tN\tE\tS\tW\n1\tL60 S\tLS SR\t\t\n",
        'site,lanes\n1,"N: L60 S; E: LS SR"\n',
    ],
)
def test_a_table_of_lanes_may_be_long_or_wide(text, tmp_path):
    (tmp_path / "lanes.csv").write_text(text)
    assert read_lanes(tmp_path / "lanes.csv") == {"1": "N: L60 S; E: LS SR"}


def test_lanes_for_other_sites_and_an_output_that_is_an_input_are_refused(tmp_path):
    write_sites(tmp_path / "ranking.csv", ["steady"])
    (tmp_path / "lanes.csv").write_text("site,lanes\nother,L S R\n")
    with pytest.raises(InputError, match="names none of the counted sites"):
        screen(tmp_path / "ranking.csv", tmp_path / "out", lanes=tmp_path / "lanes.csv")
    with pytest.raises(InputError, match="also an input"):
        screen(tmp_path / "ranking.csv", tmp_path, force=True)
