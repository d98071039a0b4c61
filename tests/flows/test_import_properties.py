"""Seeded random files: any spelling gives the same counts, and any damage gives a message."""

import csv
import datetime as dt
import io
import random

import pytest

from dynalane.errors import InputError
from dynalane.flows.importers import read_counts

APPROACHES = {
    "S": ["NB", "Northbound", "N.B.", "From South"],
    "N": ["SB", "Southbound", "S.B.", "From North"],
    "W": ["EB", "Eastbound", "E.B.", "From West"],
    "E": ["WB", "Westbound", "W.B.", "From East"],
}
TURNS = {"left": ["L", "Left", "LT"], "straight": ["T", "Thru", "Through"], "right": ["R", "Right", "RT"]}
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%A, %B %d, %Y", "%Y%m%d"]
CLOCKS = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%H%M"]


def random_file(rng):
    """CSV text, and the counts that it holds."""
    step = rng.choice([5, 15, 60])
    first = dt.datetime(2024, rng.randint(1, 12), rng.randint(13, 27), rng.randint(0, 23))
    times = [first + dt.timedelta(minutes=step * k) for k in range(rng.randint(2, 9))]
    sides = {side: rng.choice(APPROACHES[side]) for side in rng.sample(list(APPROACHES), rng.randint(3, 4))}
    turns = {turn: rng.choice(TURNS[turn]) for turn in rng.sample(list(TURNS), 3)}
    moves = [(side, turn) for side in sides for turn in turns]
    counts = {(time, step, *move): rng.randint(0, 300) for time in times for move in moves}

    spellings = [rng.choice(DATES), rng.choice(CLOCKS)]
    when, spellings = rng.choice([(["Date", "Time"], spellings), (["Start Time"], [" ".join(spellings)])])
    stamps = {time: [time.strftime(spelling) for spelling in spellings] for time in times}
    body = [[*stamps[time], *(counts[time, step, *move] for move in moves)] for time in times]
    header = [[*when, *(f"{sides[side]} {turns[turn]}" for side, turn in moves)]]
    layout = rng.choice(["long", "one header row", "two header rows"])
    if layout == "long":
        header = [[*when, "Approach", "Movement", "Volume"]]
        body = [[*stamps[time], sides[side], turns[turn], n] for (time, _, side, turn), n in counts.items()]
    elif layout == "two header rows":
        upper = [cell for side in sides for cell in (sides[side], "", "")]
        header = [[""] * len(when) + upper, [*when, *(turns[turn] for _, turn in moves)]]
    rng.shuffle(body)

    rows = [*rng.choice([[], [["Turning counts; North Road, spring"], ["Printed 1/2/2025"]]]), *header, *body]
    for _ in range(rng.randint(0, 3)):
        rows.insert(rng.randint(0, len(rows)), rng.choice([[], ["", ""]]))
    text = io.StringIO()
    csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=rng.choice([0, csv.QUOTE_ALL])).writerows(rows)
    return rng.choice(["", "\ufeff"]) + rng.choice([str, str.upper, str.lower])(text.getvalue()), counts


@pytest.mark.parametrize("seed", range(60))
def test_any_spelling_gives_the_same_counts(tmp_path, seed):
    text, counts = random_file(random.Random(seed))
    (tmp_path / "counts.csv").write_bytes(text.encode())
    table = read_counts(tmp_path / "counts.csv")
    assert table.set_index(["time", "minutes", "approach", "turn"])["count"].to_dict() == counts


@pytest.mark.parametrize("seed", range(60))
def test_damage_gives_a_valid_table_or_a_message(tmp_path, seed):
    rng = random.Random(seed)
    text, _ = random_file(rng)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(text))
        junk = rng.choice(["", '"', ",", "\n", "-", ":", "9" * 30, "NB", "total", "\0", "\u00b2"])
        text = text[:at] + junk + text[at + rng.choice([0, 1, 40]) :]
    (tmp_path / "counts.csv").write_bytes(text.encode())
    try:
        table = read_counts(tmp_path / "counts.csv")
    except InputError as error:
        assert "counts.csv" in str(error)
    else:
        assert not table.duplicated(["site", "time", "approach", "turn"]).any()
        assert table["minutes"].between(1, 1440).all()
