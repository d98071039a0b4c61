"""``dynalane bench``."""

from typing import TYPE_CHECKING, Any

import click

from dynalane.experiments.bench import DEFAULT_CONTROLLERS
from dynalane.experiments.cli import scenario_options, shared_options

if TYPE_CHECKING:
    from dynalane.experiments.bench.benchmark import Benchmark


@click.command("bench")
@click.option(
    "--out",
    type=shared_options.NEW_FOLDER,
    required=True,
    help="The results' folder. Name it again to resume or extend it.",
)
@click.option(
    "--controller",
    "controllers",
    multiple=True,
    default=DEFAULT_CONTROLLERS,
    metavar="[LABEL=]C",
    help='As for run. Repeatable. Those with one label, as in "Ours=runs/seed-*", are pooled into one row.',
)
@click.option(
    "--scenario",
    "scenarios",
    multiple=True,
    metavar="[LABEL=]S",
    help="As for run, or with a period: day@07:00-09:00. Repeatable; tidal by default.",
)
@scenario_options.scenario_options()
@click.option("--seeds", type=int, default=5, help="How many seeds.")
@click.option("--first-seed", type=int, default=0, help="The first of them.")
@scenario_options.engine("sumo")
@click.option("--tune/--no-tune", default=True, help="Tune each rule to each scenario first, on other seeds.")
@click.option(
    "--curve",
    "curves",
    multiple=True,
    metavar="[LABEL=]FILE",
    help="A learning curve of your own: a CSV with steps and queue, or SB3's monitor.csv. Repeatable.",
)
@click.option(
    "--keep-earlier/--no-keep-earlier", default=True, help="Keep the rows of earlier runs in --out."
)
@shared_options.jobs
@click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask scheduler's workers.")
@shared_options.force
@shared_options.as_json
def command(scenarios: tuple[str, ...], settings: dict[str, Any], as_json: bool, **arguments: Any) -> None:
    """Compare controllers over scenarios and seeds, on identical vehicles."""
    from dynalane.experiments.bench.benchmark import BenchmarkError, bench

    try:
        with (
            shared_options.if_stopped("Finished episodes are kept. To go on, run the same command again."),
            scenario_options.stdout_to_stderr(),
        ):
            benchmark = bench(scenarios=scenarios or None, **arguments, **settings)
    except BenchmarkError as error:
        if error.finished:
            _print(error.finished, as_json)
        raise
    _print(benchmark, as_json)


def _print(benchmark: "Benchmark", as_json: bool) -> None:
    click.echo(benchmark.summary.to_json(orient="records", indent=2) if as_json else str(benchmark))
