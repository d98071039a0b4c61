"""A study from start to finish."""

import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, as_completed
from pathlib import Path
from typing import Any

from tqdm import tqdm

from dynalane.envs.scenarios.file import read_scenario
from dynalane.envs.scenarios.overrides import Options
from dynalane.experiments.resuming import JobStore
from dynalane.experiments.study import pictures
from dynalane.experiments.study.confirm import choose_windows, run_table, start_runs
from dynalane.experiments.study.options import Setup
from dynalane.experiments.study.report import OUTPUTS, write_report
from dynalane.experiments.study.search import FIELD_LOSS, GROWTHS, search, tuned, with_growth, with_loss
from dynalane.experiments.study.site import Site, counted_site, synthetic_site
from dynalane.experiments.study.verdict import Findings
from dynalane.experiments.workers import workers
from dynalane.files import claim, guard_outputs, staged
from dynalane.flows.importers import read_counts
from dynalane.flows.synthetic import PATTERNS

UNFINISHED = ".unfinished"
"""The subfolder that holds the SUMO runs of a study until its report is written."""
log = logging.getLogger(__name__)


def study(
    counts: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    scenario: Path | None = None,
    survey: Path | None = None,
    model: Path | None = None,
    shares: Mapping[str, Sequence[float]] | None = None,
    seeds: int = 4,
    seed: int = 0,
    jobs: int | None = None,
    force: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Find out whether a dynamic lane pays at a counted junction, and write the report to ``out``."""
    source = os.fspath(counts)
    folder = Path(out)
    given = Options.of(settings)
    path = None if source in PATTERNS else Path(source)
    if path and path.suffix.lower() == ".toml":
        scenario = path
        path = read_scenario(scenario)[1].counts
    outputs = [folder / name for name in OUTPUTS if name != "sumo"]
    guard_outputs(*outputs, inputs=[path, scenario, survey], force=force)
    if path:
        surveyed = read_counts(survey, given.reading) if survey else None
        refining = {"survey": surveyed, "model": model, "shares": shares, "seed": seed}
        site = counted_site(path.name, read_counts(path, given.reading), scenario, given, refining)
    else:
        site = synthetic_site(source, scenario, given)
    with claim(folder):
        return conduct(site, folder, range(seed, seed + seeds), jobs)


def conduct(site: Site, folder: Path, seeds: range, jobs: int | None = None) -> dict[str, Any]:
    """Search on the fast engine, confirm on SUMO with ``seeds``, and write the report. Returns its summary."""
    log.info("Tuning the signals on the fast engine")
    setup = tuned(Setup(site.junction, site.options), site.periods)
    log.info("Searching fixed lanes and timetables")
    found = search(setup, site.periods)
    windows, vehicles = (
        choose_windows(site.periods, found),
        max(sum(period.total for period in site.periods), 1),
    )
    with workers(jobs) as executor:
        growing = executor.submit(with_growth, found, site.periods, GROWTHS)
        slowed = executor.submit(with_loss, found, site.periods)
        filmed = executor.submit(pictures.peak_animation, found, site.periods)
        store = JobStore(folder / UNFINISHED, executor)
        runs = start_runs(store, site, found, windows, seeds)
        waiting: set[Future[Any]] = {growing, slowed, filmed, *(run.result for run in runs)}
        for job in tqdm(as_completed(waiting), "Confirming on SUMO", len(waiting), unit="run", mininterval=1):
            job.result()
            store.keep(job)
    what_if = [
        ("As counted", found.fixed_delay_s / vehicles, found.timetable_delay_s / vehicles),
        *(
            (f"{growth - 1:.0%} more traffic", *delays)
            for growth, delays in zip(GROWTHS, growing.result(), strict=True)
        ),
        (f"{FIELD_LOSS:.0%} saturation loss", *slowed.result()),
    ]
    with staged(folder) as stage:
        summary = write_report(
            Findings(site, found, windows, run_table(runs), what_if), stage, filmed.result()
        )
    shutil.rmtree(store.folder)
    return summary


def summary_text(summary: dict[str, Any], folder: Path) -> str:
    """The verdicts and the comparison, for the terminal."""
    lines = [
        f"{v['approach']}: {'Worth it' if v['worth_it'] else 'Not worth it'}. {v['verdict']}"
        for v in summary["verdicts"]
    ]
    lines += ["", f"On SUMO, {' and '.join(summary['hours'])}:", f"  {'':<42}{'queue':>7}{'delay_s':>9}"]
    by = (" (actuated signals)", " (actuated signals)", " (mtgad-plus, actuated)", " (mtgad-plus)")
    lines += [
        f"  {row['option'] + note:<42}{row['queue']:>7.2f}{row['delay_s']:>9.1f}"
        for row, note in zip(summary["options"], by, strict=True)
    ]
    notices = {
        "lanes_assumed": "The lanes are assumed; give the real ones with --lanes.",
        "overloaded": "These lanes cannot carry this traffic, so the savings are overstated.",
    }
    return "\n".join(
        [
            *lines,
            "",
            *(text for key, text in notices.items() if summary[key]),
            f"Report: {folder / 'report.html'}",
        ]
    )
