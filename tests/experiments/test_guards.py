"""What every command shares: outputs that lose nothing, flags in messages, and options given once."""

import os

import click
import pytest
from click.testing import CliRunner

from dynalane.errors import InputError
from dynalane.experiments.cli import flags
from dynalane.experiments.cli.main import cli
from dynalane.files import guard_outputs


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_never_an_output_under_any_name(tmp_path, link):
    source = tmp_path / "counts.csv"
    source.write_text("mine")
    link(source, tmp_path / "other.csv")
    for out in (source, tmp_path / "other.csv"):
        with pytest.raises(InputError, match="also an input"):
            guard_outputs(out, inputs=[None, "tidal", str(source)], force=True, ours=[out])


def test_a_file_is_replaced_only_if_it_is_ours_or_by_force(tmp_path):
    out = tmp_path / "results.csv"
    guard_outputs(out, inputs=[], force=False)
    out.write_text("mine")
    with pytest.raises(InputError, match="`force=True`"):
        guard_outputs(out, inputs=[], force=False)
    guard_outputs(out, inputs=[], force=True)
    guard_outputs(out, inputs=[], force=False, ours=[out])


@pytest.mark.parametrize(
    ("python", "shown"),
    [
        ("`start` and `end`", "--from and --to"),
        ("`force=True`", "--force"),
        ("`tune=False`", "--no-tune"),
        ('`lanes="L D S R"`', '--lanes "L D S R"'),
        ('`labels={"Bank 1": "trucks"}`', '--label "Bank 1=trucks"'),
        ('`columns=("time", "NBL")`', "--columns time,NBL"),
        ("`day`, `reading.day`, `date_order`", "--day, --date, --date-order"),
        ("`no_such_flag=3`", "`no_such_flag=3`"),
    ],
)
def test_messages_show_the_running_commands_flags(python, shown):
    with click.Context(cli) as ctx:
        flags.read_call(ctx, cli, ["bench"])
        assert flags.as_flags(python) == shown
    assert flags.as_flags(python) == python


@pytest.mark.parametrize(
    "words",
    ["run tidal --seed 1 --seed=2", "run tidal --tune --no-tune", "stdiff train --out a --out b"],
)
def test_a_second_value_is_refused(words):
    result = CliRunner().invoke(cli, words.split())
    assert result.exit_code == 2
    assert "is given 2 times" in result.output
