"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import click
import pytest

from dynalane.envs.scenarios.load import load_scenario
from dynalane.experiments.cli.main import cli

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def blocks(language, pages=PAGES):
    return [
        pytest.param(code, id=f"{page.stem}-{n}")
        for page in pages
        for n, code in enumerate(code_in(page, language))
    ]


def test_the_tutorial_ends_with_a_trained_agent_in_a_table(tmp_path, monkeypatch, bench_in_process):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(code_in(TUTORIAL, "python")), {"__name__": "__main__"})
    assert all(
        f"| {row} " in Path("runs/bench/summary.md").read_text() for row in ("rule", "busiest", "mine")
    )


@pytest.mark.parametrize("code", blocks("python", [page for page in PAGES if page != TUTORIAL]))
def test_python_examples_run(code, tmp_path, monkeypatch, bench_in_process):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "city.csv").write_text(
        "site,time,NBL,NBT\n7,14/05/2024 07:00,10,90\n7,14/05/2024 08:00,12,80\n"
    )
    names = {}
    exec(code, names)
    assert len(names) > 1


@pytest.mark.parametrize("text", blocks("toml"))
def test_scenario_files_load(text, tmp_path):
    (tmp_path / "example.toml").write_text(text)
    assert load_scenario(tmp_path / "example.toml").episode(0).demand.total > 0


@pytest.mark.parametrize("script", blocks("(?:sh|bash)"))
def test_commands_and_their_options_exist(script):
    for line in script.replace("\\\n", " ").splitlines():
        words, command = shlex.split(line, comments=True), cli
        if words[:1] != ["dynalane"]:
            continue
        while isinstance(command, click.Group):
            words = words[1:]
            command = command.get_command(None, words[0])
        known = {
            name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)
        }
        assert {word.split("=")[0] for word in words if re.match(r"--\S+$", word)} <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }
