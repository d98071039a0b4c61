import random

import pytest

from dynalane.envs.scenarios.file import read_scenario_file
from dynalane.envs.scenarios.load import load_scenario
from dynalane.errors import InputError
from dynalane.experiments.episodes import run_episode

FILE = """format = 1
saturation_loss = 0.1

[junction.N]
lanes = "S SR"
solid_m = 80
[junction.W]
lanes = "L R"
[junction.S]
lanes = "L D S"

[timing]
min_green_s = 15

[drivers]
reaction_s = 1.2

[demand]
heavy_share = 0.1
[[demand.periods]]
minutes = 10
N = { straight = 600 }
W = { left = 120, right = 60 }
"""
COUNTS = "time,NBL,NBT,SBT,EBL,WBT\n" + "".join(
    f"2024-05-0{day} {hour:02}:00,{'' if (day, hour) == (2, 8) else 10 * day},20,30,5,7\n"
    for day in (1, 2, 3)
    for hour in range(24)
)


@pytest.mark.parametrize("engine", ["sumo", "fast"])
def test_a_three_arm_scenario_file_runs(engine, tmp_path):
    (tmp_path / "t.toml").write_text(FILE.replace("\n", "\r\n"), encoding="utf-8-sig")
    scenario = load_scenario(tmp_path / "t.toml", duration_s=900, timing={"yellow_s": 4})
    episode = scenario.episode(0)
    assert (episode.timing.min_green_s, episode.timing.yellow_s, episode.drivers.reaction_s) == (15, 4, 1.2)
    assert episode.demand.counts.sum((0, 1, 2)).tolist() == [117, 13]
    assert run_episode(scenario, "actuated+queue", engine=engine)["arrived"] == 130


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("solid_m", "solid", r"unknown field `solid` - at `\$.junction.N`"),
        ("= 80", "= -3", "solid_m` must be between 20 and 1000"),
        ("= 80", "= nan", "solid_m` must be between"),
        ("format = 1", "format = 2", "format 2"),
        ("minutes = 10", "minutes = ten", "line 21"),
        ("straight = 600", "left = 600", "100 vehicles on N left"),
    ],
)
def test_a_mistake_in_a_file_is_named(old, new, cause, tmp_path):
    (tmp_path / "t.toml").write_text(FILE.replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_scenario(tmp_path / "t.toml")


def test_any_damage_to_a_file_gives_a_scenario_or_an_input_error(tmp_path):
    chance, refused = random.Random(0), 0
    junk = [
        "",
        "-1",
        "1e99",
        "inf",
        '"x"',
        "[]",
        "{}",
        "true",
        "2024-05-01",
        "07:00:00",
        "\0",
        "[[",
        "=",
        "9" * 30,
    ]
    for _ in range(600):
        words = FILE.replace("\n", " \n ").split(" ")
        words[chance.randrange(len(words))] = chance.choice(junk + words)
        (tmp_path / "t.toml").write_text(" ".join(words))
        try:
            pattern = read_scenario_file(tmp_path / "t.toml").pattern
            assert pattern.draw(None)[0].counts.min() >= 0
        except InputError as error:
            refused += "t.toml" in str(error)
    assert 300 < refused < 600


def test_counts_with_a_gap_are_named_or_passed_over_never_zero(tmp_path):
    (tmp_path / "counts.csv").write_text(COUNTS)
    with pytest.raises(InputError, match=r"S left.*08:00|08:00.*S left"):
        load_scenario(counts=tmp_path / "counts.csv", day="2024-05-02")
    assert (
        load_scenario(counts=tmp_path / "counts.csv", day="2024-05-02", start="09:00", end="11:00")
        .episode(0)
        .demand.total
        == 164
    )
    many = load_scenario(counts=tmp_path / "counts.csv", days=("2024-05-01", "2024-05-03"))
    assert ([day.day for day in many.days], [day.day for day in many.passed_over]) == ([1, 3], [2])
    assert {many.episode(seed).demand.total for seed in range(20)} == {24 * 72, 24 * 92}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"scenario": "tidel"}, "no scenario 'tidel'"),
        ({"lane": "L S"}, "no setting 'lane'"),
        ({"day": "2024-05-01"}, "no counts"),
        ({"start": "01:00", "end": "03:00"}, "00:00 to 02:00"),
        ({"duration_s": 10**9}, "duration_s` must be between"),
        ({"scale": float("nan")}, "scale` must be between"),
        ({"lanes": "L S"}, "N right"),
        ({"drivers": {"tau": 1}}, "unknown field `tau`"),
    ],
)
def test_a_mistaken_setting_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(**settings)


def test_a_real_day_is_simulated_whole(real_data):
    scenario = load_scenario(
        counts=real_data / "counts/muenster_03150.csv.gz", day="2015-09-15", lanes="L D S S R"
    )
    result = run_episode(scenario, "actuated", engine="fast")
    assert result["demand"] == 49_977 and result["unfinished"] < 50
