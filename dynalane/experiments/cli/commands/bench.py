"""``dynalane bench``."""

import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dynalane.errors import DynalaneError
from dynalane.experiments.cli import scenario_options, shared_options
from dynalane.files import claim, refuse_overwrite, write_text

if TYPE_CHECKING:
    from dynalane.experiments.bench.runner import Benchmark

log = logging.getLogger(__name__)
_DEFAULT_CONTROLLERS = (
    "webster+static",
    "advanced-mp+static",
    "advanced-mp+schedule",
    "advanced-mp+queue",
    "mtgad-plus",
)
_TABLES = ("results.csv", "summary.csv", "summary.md")


@click.command("bench")
@click.option(
    "--out",
    type=shared_options.NEW_FOLDER,
    required=True,
    help="The results' folder. Name it again to resume.",
)
@click.option(
    "--controller", "controllers", multiple=True, default=_DEFAULT_CONTROLLERS, help="As for run. Repeatable."
)
@click.option(
    "--scenario",
    "scenarios",
    multiple=True,
    help="As for run, or with a period: day@07:00-09:00. Repeatable; tidal by default.",
)
@scenario_options.scenario_options("days")
@click.option("--seeds", type=click.IntRange(1, 1000), default=5, help="How many seeds.")
@click.option("--first-seed", type=click.IntRange(0, 999_000), default=0)
@scenario_options.engine("sumo")
@click.option("--tune/--no-tune", default=True, help="Tune each rule to each scenario first, on other seeds.")
@shared_options.jobs
@click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask scheduler's workers.")
@shared_options.force
@shared_options.as_json
def command(
    out: Path,
    controllers: tuple[str, ...],
    scenarios: tuple[str, ...],
    settings: dict[str, Any],
    seeds: int,
    first_seed: int,
    engine: str,
    tune: bool,
    jobs: int | None,
    scheduler: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Compare controllers over scenarios and seeds, on identical vehicles."""
    from dynalane.experiments.bench.jobs import Setting
    from dynalane.experiments.bench.runner import JOBS, Benchmark
    from dynalane.experiments.workers import workers

    if not (out / JOBS).is_dir():
        refuse_overwrite(*(out / name for name in _TABLES), force=force)
    chosen = [
        Setting(name, settings)
        for name in dict.fromkeys(scenarios or ["day" if "counts" in settings else "tidal"])
    ]
    benchmark = Benchmark(
        out, list(dict.fromkeys(controllers)), chosen, range(first_seed, first_seed + seeds), engine, tune
    )
    with (
        claim(out),
        shared_options.if_stopped("Finished episodes are kept. To go on, run the same command again."),
    ):
        with scenario_options.stdout_to_stderr(), workers(jobs, scheduler) as executor:
            benchmark.run(executor)
        log.info(
            "%d episodes, %d of them from an earlier run, in %s",
            len(benchmark.results),
            benchmark.reused,
            out,
        )
        if benchmark.results:
            _report(benchmark, as_json)
    if benchmark.failures:
        raise DynalaneError(
            "\n".join(f"{c} failed on {s}: {why}" for (c, s), why in benchmark.failures.items())
        )


def _report(benchmark: "Benchmark", as_json: bool) -> None:
    from dynalane import checkpoints
    from dynalane.agents.registry import model_folder
    from dynalane.experiments.bench import plots, tables
    from dynalane.experiments.trace import write_csv

    out, episodes = benchmark.folder, tables.episode_table(benchmark.results)
    summary = tables.summary_table(episodes)
    write_csv(episodes, out / "results.csv")
    write_csv(summary, out / "summary.csv")
    write_text(out / "summary.md", tables.markdown(summary))
    for n, name in enumerate(episodes["scenario"].unique(), 1):
        own = [result for result in benchmark.results if result["setting"] == name]
        plots.plot_queues(
            name, own, out / "plots" / f"queue-{n}-{re.sub(r'[^A-Za-z0-9]+', '-', Path(name).name)[:60]}.png"
        )
    folders = {name: model_folder(name) for name in episodes["controller"].unique()}
    logs = {
        name: log
        for name, folder in folders.items()
        if folder and (log := checkpoints.describe(folder).get("log"))
    }
    if logs:
        plots.plot_learning(logs, out / "plots" / "learning.png")
    click.echo(summary.to_json(orient="records", indent=2) if as_json else tables.markdown(summary))
