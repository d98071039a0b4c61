"""A study from start to finish."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from dynalane import checkpoints
from dynalane.envs.scenarios.file import ScenarioFile, read_scenario_file
from dynalane.envs.scenarios.overrides import Options
from dynalane.errors import InputError
from dynalane.experiments.resuming import JobStore
from dynalane.experiments.study import pictures
from dynalane.experiments.study.confirm import (
    FIXED,
    REPAINT,
    TIMETABLE,
    TODAY,
    Confirmation,
    confirm,
    options_of,
)
from dynalane.experiments.study.designs import Lanes
from dynalane.experiments.study.report import outputs, write_report
from dynalane.experiments.study.search import Found, search, what_if
from dynalane.experiments.study.simulating import Conditions, Pool
from dynalane.experiments.study.site import Site
from dynalane.experiments.study.summary import Findings, Prices
from dynalane.experiments.study.verdict import Verdict, decide
from dynalane.files import claim, guard_outputs, staged
from dynalane.flows.importers import ReadOptions, read_together
from dynalane.flows.synthetic import PATTERNS
from dynalane.sumo_networks.junction import Junction
from dynalane.workers import cores, workers

UNFINISHED = ".unfinished"
"""The subfolder that holds the SUMO runs of a study until its report is written."""
MOST_SEEDS = 100
SETTINGS = (
    "lanes",
    "site",
    "day",
    "days",
    "start",
    "end",
    "scale",
    "saturation_loss",
    "timing",
    "drivers",
    "reading",
)

PathLike = str | os.PathLike[str]


def study(
    counts: PathLike | pd.DataFrame,
    out: PathLike,
    *,
    today: Lanes | None = None,
    scenario: PathLike | None = None,
    survey: PathLike | pd.DataFrame | None = None,
    survey_site: str | None = None,
    model: PathLike | None = None,
    shares: Mapping[str, Sequence[float]] | None = None,
    cost: float | None = None,
    value_of_time: float | None = None,
    seeds: int = 4,
    seed: int = 0,
    jobs: int | None = None,
    force: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Find out whether a junction should keep its lanes, be repainted or get a dynamic lane.

    Args:
        counts: A count file or count table, a built-in scenario, or a scenario file that has its own demand.
        out: The folder for ``report.html`` and its tables.
        today: The lanes as they are, in the form of ``lanes``. By default a lane marked ``D`` goes straight.
        scenario: A scenario file that describes the junction.
        survey: Turning counts, if ``counts`` has only approach totals. It, ``survey_site``, ``model`` and
            ``shares`` are as for ``refine``.
        cost: Of the recommended works. With ``value_of_time``, the worth of a vehicle-hour, it gives a payback.
        seeds: How often each option runs on SUMO, from ``seed`` up.
        jobs: Processes to run at once; by default, one for each core.
        force: Whether to replace the files of an earlier study.
        **settings: ``lanes``, ``site``, ``day``, ``days``, ``start``, ``end``, ``scale``, ``saturation_loss``,
            ``timing``, ``drivers`` and ``reading``, as for a scenario.

    Returns:
        What ``study.json`` holds. Its ``answer`` is ``keep``, ``repaint``, ``dynamic`` or ``cannot tell``.
    """
    prices = Prices(cost, value_of_time)
    if not 2 <= seeds <= MOST_SEEDS:
        raise InputError(f"`seeds` must be between 2 and {MOST_SEEDS}, not {seeds}.")
    name, scenario, file = _source(counts, scenario)
    if isinstance(file.options.lanes, Junction) and settings.get("lanes"):
        raise InputError(
            f"`lanes` would replace the whole junction of {scenario}, with its signals and exits. "
            "Mark the candidates D in that file, or leave `lanes` out."
        )
    options = Options.of(settings).over(file.options)
    others = [name for name in options.given() if name not in ("counts", *SETTINGS)]
    options.refuse(*others, because=f"a study takes only {', '.join(SETTINGS)}")
    folder = Path(out)
    sources = {"counts": options.counts, "survey": survey}
    files = {key: Path(source) for key, source in sources.items() if isinstance(source, str | os.PathLike)}
    if not files and options.reading != ReadOptions():
        options.refuse("reading", because="there is no count file to read")
    inputs = [
        *files.values(),
        Path(scenario) if scenario else None,
        Path(model, checkpoints.INDEX) if model else None,
    ]
    guard_outputs(*outputs(folder), inputs=inputs, force=force)
    if files:
        sources |= zip(files, read_together(list(files.values()), options.reading), strict=True)
    refining = {
        "survey": sources["survey"],
        "survey_site": survey_site,
        "model": Path(model) if model else None,
        "shares": shares or None,
    }
    if options.counts is not None:
        site = Site.counted(name, sources["counts"], options, today, refining | {"seed": seed})
    elif not file.pattern:
        raise InputError(f"{name} has no demand of its own. Study a count file, with this as its `scenario`.")
    elif given := [key for key, value in refining.items() if value is not None]:
        raise InputError(f"`{given[0]}` does not apply: {name} has synthetic demand, and no counts.")
    else:
        site = Site.synthetic(name, file.pattern, options, today, seed)
    with claim(folder):
        return conduct(site, folder, range(seed, seed + seeds), jobs, prices)


def conduct(site: Site, folder: Path, seeds: range, jobs: int | None, prices: Prices) -> dict[str, Any]:
    """Search on the fast engine, confirm on SUMO with ``seeds``, and write the report. Returns its summary."""
    for period in site.periods:  # a mistake in the junction or its plan shows before any work
        Conditions(site.choices, site.options).scenario(
            site.choices.today, period, lanes=site.choices.junction
        )
    with workers(jobs) as executor:
        pool = Pool(executor, jobs or cores())
        found = search(site, pool)
        designs = (site.choices.today, found.fixed, found.dynamic.design)
        cases = executor.submit(what_if, site, found.conditions, designs)
        confirmation, verdict = _judged(site, found, seeds, pool, JobStore(folder / UNFINISHED, executor))
        animation = executor.submit(pictures.peak_animation, found.conditions, verdict.design, site.periods)
        findings = Findings(site, found, confirmation, verdict, cases.result(), prices)
        with staged(folder) as stage:
            summary = write_report(findings, stage, animation.result())
            stale = set(outputs(folder)) - {folder / path.relative_to(stage) for path in stage.rglob("*")}
    for path in stale:
        path.unlink(missing_ok=True)
    shutil.rmtree(folder / UNFINISHED)
    return summary


def _judged(
    site: Site, found: Found, seeds: range, pool: Pool, store: JobStore
) -> tuple[Confirmation, Verdict]:
    """Confirm the options and decide. Beside a timetable, repainting is run only if the timetable fails."""
    designs = options_of(site, found)
    if designs[REPAINT] not in (designs[TODAY], designs[FIXED], designs[TIMETABLE]):
        others = {option: design for option, design in designs.items() if option != REPAINT}
        confirmation = confirm(site, found, others, seeds, pool, store)
        verdict = decide(site, found, confirmation)
        if verdict.option == TIMETABLE:
            return confirmation, verdict
    confirmation = confirm(site, found, designs, seeds, pool, store)
    return confirmation, decide(site, found, confirmation)


def _source(
    counts: PathLike | pd.DataFrame, scenario: PathLike | None
) -> tuple[str, PathLike | None, ScenarioFile]:
    """The study's name, its scenario file, and what that states with ``counts`` in place of its own demand."""
    name = "counts" if isinstance(counts, pd.DataFrame) else os.fspath(counts)
    is_scenario = name.lower().endswith(".toml")
    if is_scenario and scenario:
        raise InputError(f"{name} is a scenario file already, so `scenario` does not apply.")
    scenario = name if is_scenario else scenario
    file = read_scenario_file(Path(scenario)) if scenario else ScenarioFile(None, Options(), None)
    if file.network or name.lower().endswith((".sumocfg", ".net.xml")):
        raise InputError(
            f"{scenario or name}: a study is of one junction, described by its lanes, not of a network."
        )
    if is_scenario:
        return Path(name).name, scenario, file
    if not isinstance(counts, pd.DataFrame) and name.lower() in PATTERNS:
        return (
            name,
            scenario,
            file._replace(pattern=PATTERNS[name.lower()], options=replace(file.options, counts=None)),
        )
    return Path(name).name, scenario, file._replace(options=replace(file.options, counts=counts))
