"""``dynalane.bench``: controllers x scenarios x seeds, with tables and plots in a folder."""

import logging
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from dynalane.agents.heuristics.tuning import FIRST_TUNING_SEED
from dynalane.envs.engines.choice import REFERENCE_ENGINE, engine_class
from dynalane.envs.scenarios.load import require_vehicles
from dynalane.errors import DynalaneError, InputError
from dynalane.experiments.bench import DEFAULT_CONTROLLERS, plots, tables, typesetting
from dynalane.experiments.bench.curves import Curve, curve_files, model_curve, read_curve
from dynalane.experiments.bench.entrants import BenchController, controllers_of, scenarios_of
from dynalane.experiments.bench.record import FORMAT, INDEX, Played, Record, outputs_in, read_record
from dynalane.experiments.bench.runner import Runner
from dynalane.experiments.resuming import file_digest
from dynalane.files import claim, guard_outputs, staged
from dynalane.flows.table import write_spreadsheet
from dynalane.workers import workers

_MOST_SEEDS = 1000
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Benchmark:
    """A benchmark's tables: ``episodes`` as in ``results.csv``, and ``summary`` as in ``summary.csv``."""

    episodes: pd.DataFrame
    summary: pd.DataFrame

    def __str__(self) -> str:
        return typesetting.markdown(self.summary, self.episodes)


class BenchmarkError(DynalaneError):
    """Some controllers failed. ``finished`` has the tables of the others, if any finished."""

    def __init__(self, message: str, finished: Benchmark | None = None) -> None:
        super().__init__(message)
        self.finished = finished


def bench(
    out: str | os.PathLike[str],
    controllers: Any = DEFAULT_CONTROLLERS,
    scenarios: Any = None,
    *,
    seeds: int = 5,
    first_seed: int = 0,
    engine: str = REFERENCE_ENGINE,
    tune: bool = True,
    curves: Any = (),
    keep_earlier: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    **settings: Any,
) -> Benchmark:
    """Play every controller on every scenario and seed, on identical vehicles, and write tables and plots.

    ``controllers``, ``scenarios`` and ``curves`` each take one thing, a list, or a dict by label. In a list, a
    label is written ``"LABEL=THING"``. Controllers, or curves, with the same label are training seeds of one method.

    Args:
        out: The folder. Name it again to resume or extend the benchmark: only what is new or changed is run.
        controllers: Names as for ``make_controller``, controllers, or models with SB3's ``predict``.
        scenarios: As for ``load_scenario``, or with a period: ``"day@07:00-09:00"``. By default ``tidal``, or the
            day of ``counts``.
        seeds: How many seeds, from ``first_seed`` up.
        first_seed: The first of them.
        engine: What moves the vehicles.
        tune: Whether to tune each rule to each scenario first, on other seeds.
        curves: Files with learning curves of your own, to plot beside those of the models.
        keep_earlier: Whether the tables keep the rows of earlier runs in ``out``.
        jobs: Local processes to run at once; by default, one for each core.
        scheduler: The address of a Dask scheduler, whose workers run the jobs instead.
        force: Whether to replace files in ``out`` that a benchmark did not write.
        **settings: For every scenario, as for ``load_scenario``.

    Raises:
        BenchmarkError: If a controller fails, once the others have finished and their tables are written.
    """
    folder = Path(out)
    chosen_seeds = _seed_range(first_seed, seeds)
    engine_class(engine)
    entered = controllers_of(controllers)
    if scenarios is None:
        scenarios = "tidal" if settings.get("counts") is None else "day"
    loaded = {scenario: scenario.load() for scenario in scenarios_of(scenarios, settings)}
    for scenario in loaded.values():
        require_vehicles(scenario)
    logs = curve_files(curves)
    own_curves = {label: [read_curve(path) for path in paths] for label, paths in logs.items()}
    inputs = [path for scenario in loaded.values() for path in scenario.files_read()]
    inputs += [path for paths in logs.values() for path in paths]
    with workers(jobs, scheduler) as executor, claim(folder):
        record = _opened(folder, inputs, force)
        runner = Runner(folder, executor, chosen_seeds, engine, tune)
        runner.run(entered, loaded)
        log.info("%d episodes, %d of them from an earlier run, in %s", len(runner.played), runner.reused, out)
        finished = None
        if runner.played:
            # Again, since hours may have passed, and only now is it known what the controllers read.
            _opened(folder, inputs + [Path(name) for one in runner.played for name in one.files], force)
            if not keep_earlier:
                record.played.clear()
                record.curves.clear()
            record.add(runner.played)
            record.curves |= _model_curves(entered, {one.name for one in runner.played}) | own_curves
            finished = _write(record, folder, {one.table for one in runner.played})
    if runner.failures:
        lines = (f"{name} failed on {scenario}: {why}" for (name, scenario), why in runner.failures.items())
        raise BenchmarkError("\n".join(lines), finished)
    assert finished
    return finished


def _seed_range(first: int, count: int) -> range:
    if not isinstance(count, int) or not 1 <= count <= _MOST_SEEDS:
        raise InputError(f"`seeds` is how many seeds to run, from 1 to {_MOST_SEEDS}, not {count!r}.")
    if not isinstance(first, int) or not 0 <= first <= FIRST_TUNING_SEED - count:
        raise InputError(
            f"`first_seed` must keep the seeds from 0 to {FIRST_TUNING_SEED - 1:,}, which {first!r} does not. "
            "Higher ones are for tuning and training."
        )
    return range(first, first + count)


def _opened(folder: Path, inputs: Sequence[Path], force: bool) -> Record:
    """The folder's record, once it is certain that writing there loses nothing."""
    record = read_record(folder)
    ours = [folder / INDEX, *record.own_files(folder)] if record else []
    guard_outputs(folder / INDEX, *outputs_in(folder), inputs=inputs, force=force, ours=ours)
    return record or Record(format=FORMAT, played=[])


def _model_curves(
    controllers: Sequence[BenchController], finished: Collection[str]
) -> dict[str, list[Curve]]:
    curves: dict[str, list[Curve]] = {}
    for controller in controllers:
        if controller.name in finished and controller.folder and (curve := model_curve(controller.folder)):
            curves.setdefault(controller.label, []).append(curve)
    return curves


def _write(record: Record, folder: Path, this_run: Collection[tuple[str, str, str]]) -> Benchmark:
    titles = record.titles()
    episodes = tables.episode_table(record)
    benchmark = Benchmark(episodes, tables.summary_table(episodes, [titles[table] for table in this_run]))
    for label in episodes.loc[episodes["outdated"], "controller"].unique():
        log.warning(
            "Files behind the earlier rows of %s have changed since. Name it again to rerun it.", label
        )
    earlier_files = record.own_files(folder)
    with staged(folder) as stage:
        write_spreadsheet(episodes, stage / "results.csv")
        write_spreadsheet(tables.movement_table(record), stage / "movements.csv")
        write_spreadsheet(benchmark.summary, stage / "summary.csv")
        (stage / "summary.md").write_text(str(benchmark), encoding="utf-8")
        (stage / "summary.tex").write_text(typesetting.latex(benchmark.summary), encoding="utf-8")
        _plot(record, stage / "plots")
        record.written = {path.relative_to(stage).as_posix(): file_digest(path) for path in outputs_in(stage)}
        (stage / INDEX).write_bytes(msgspec.json.encode(record))
    for path in earlier_files:
        if path.relative_to(folder).as_posix() not in record.written:
            path.unlink()
    return benchmark


def _plot(record: Record, folder: Path) -> None:
    colours = plots.colours_of([*(one.label for one in record.played), *record.curves])
    titles = record.titles()
    by_title: dict[str, list[Played]] = {}
    for one in record.played:
        by_title.setdefault(titles[one.table], []).append(one)
    for n, (title, played) in enumerate(by_title.items(), 1):
        name = re.sub(r"[^A-Za-z0-9]+", "-", Path(title).name)[:60].rstrip("-")
        plots.save(plots.queue_figure(title, played, colours), folder, f"queue-{n}-{name}")
    if record.curves:
        plots.save(plots.learning_figure(record.curves, colours), folder, "learning")
