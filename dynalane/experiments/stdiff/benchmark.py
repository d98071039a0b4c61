"""STDiff against its baselines, on fine data that is pooled, given gaps and inferred again."""

import json
import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dynalane import __version__
from dynalane.errors import InputError
from dynalane.experiments.stdiff import baselines
from dynalane.experiments.stdiff.picture import draw_maps
from dynalane.experiments.stdiff.scores import point_scores, sample_scores
from dynalane.files import claim, guard_outputs, write_text
from dynalane.flows.importers import ReadOptions, read_counts
from dynalane.flows.table import select_site
from dynalane.stdiff_bridge.calendar_files import read_calendar
from dynalane.stdiff_bridge.grids import city
from dynalane.stdiff_bridge.grids.grid_files import check_factor, read_grid
from dynalane.stdiff_bridge.junctions.pretraining import SHIPPED
from dynalane.stdiff_bridge.junctions.site_models import given_survey, survey_schedule
from dynalane.stdiff_bridge.junctions.turning import TurningSurvey
from dynalane.stdiff_bridge.model.external import Calendar, weekdays
from dynalane.stdiff_bridge.model.maps import Array, Factor, Maps, clock_axis, outages, random_gaps
from dynalane.stdiff_bridge.model.model import Inference, Model
from dynalane.stdiff_bridge.model.training import BUDGET_S

log = logging.getLogger(__name__)

FORMAT = 1
FEWEST_DAYS = 10
GAPS: dict[str, Callable[..., Maps]] = {
    "complete": partial(random_gaps, share=0.0),
    "20% missing": partial(random_gaps, share=0.2),
    "40% missing": partial(random_gaps, share=0.4),
    "60% missing": partial(random_gaps, share=0.6),
    "half-day outages": partial(outages, share=0.4),
}
_SAMPLED = ("complete", "20% missing")
_PICTURED = "20% missing"
_STEP_MIN = 5
_GRID_SUFFIXES = (".npz", ".h5", ".hdf5")
_JUNCTION_FACTOR = (3, 12)
_GAP_SEED = 0  # every run and every method meets the same gaps


@dataclass(frozen=True)
class Comparison:
    """One benchmark.

    Attributes:
        factor: Fine cells per coarse cell.
        on: ``test``, the last fifth of the days, or ``validation``, the tenth before.
        survey_days: Train on only this many days, just before the scored ones, not on the first 70%.
        without: Parts of STDiff to leave out.
        steps: Optimiser steps; by default they follow from the amount of data.
        regressor_steps: The same for the learned baseline; 0 leaves it out.
        budget_s: A limit on each model's training time.
        samples: Draws for CRPS and coverage; 0 leaves those out.
        seed: Seeds training and sampling.
    """

    factor: Factor
    on: str = "test"
    survey_days: int | None = None
    without: tuple[str, ...] = ()
    steps: int | None = None
    regressor_steps: int | None = None
    budget_s: float = BUDGET_S
    samples: int = 19
    seed: int = 0

    def __post_init__(self) -> None:
        if self.samples == 1:
            raise InputError("One sample has no spread to score. Give `samples=0`, or 2 or more.")


def benchmark_file(
    fine: Path,
    out: Path,
    *,
    factor: Factor | None = None,
    site: str | None = None,
    weather: Path | None = None,
    holidays: Path | None = None,
    reading: ReadOptions | None = None,
    force: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Benchmark on a grid file or a count file; write ``results.json`` and ``maps.png`` in the folder ``out``.

    ``settings`` are fields of :class:`Comparison`.
    """
    guard_outputs(out / "results.json", out / "maps.png", inputs=[fine, weather, holidays], force=force)
    reading = reading or ReadOptions()
    if fine.suffix.lower() in _GRID_SUFFIXES:
        if site is not None or reading != ReadOptions(date_order=reading.date_order):
            raise InputError(
                f"{fine} is a grid, so `site` and the options of count files do not apply to it."
            )
        grid = read_grid(fine)
        maps = grid.maps
        land = grid.land
        comparison = Comparison(factor or city.FACTOR, **settings)
    else:
        maps = junction_maps(read_counts(fine, reading), site)
        land = None
        comparison = Comparison(factor or _JUNCTION_FACTOR, **settings)
    calendar = read_calendar(weather, holidays, reading.date_order)
    with claim(out):
        results = benchmark(maps, land, calendar, comparison, out, fine.name)
        write_text(out / "results.json", json.dumps(results, indent=2) + "\n")
    return results


def junction_maps(counts: pd.DataFrame, site: str | None) -> Maps:
    """Five-minute turning counts as fine maps. Faulty counts become gaps, so they are not scored."""
    survey, problems = TurningSurvey.of(select_site(counts, site), _STEP_MIN, origin_s=0)
    if survey.minutes != _STEP_MIN:
        raise InputError(
            f"A benchmark needs {_STEP_MIN}-minute turning counts, not {survey.minutes}-minute ones."
        )
    for problem in problems:
        log.warning(problem)
    return survey.fine


def split(fine: Maps, settings: Comparison) -> tuple[Maps, Maps]:
    """The days to train on and the days to score: by time, 7:1:2 for training, validation and test."""
    days = len(fine.days)
    if days < FEWEST_DAYS:
        raise InputError(f"A benchmark needs at least {FEWEST_DAYS} days of fine counts, not {days}.")
    validation = days * 7 // 10
    test = days * 8 // 10
    first, last = (test, days) if settings.on == "test" else (validation, test)
    if settings.survey_days is None:
        return fine[:validation], fine[first:last]
    if settings.survey_days > first:
        raise InputError(f"`survey_days` can be at most {first}: only those come before the scored days.")
    return fine[first - settings.survey_days : first], fine[first:last]


def benchmark(
    fine: Maps, land: Array | None, calendar: Calendar, settings: Comparison, folder: Path, caption: str
) -> dict[str, Any]:
    """Train and score every method; write the picture ``maps.png`` in ``folder``, and return the results."""
    check_factor(fine, settings.factor)
    history, truth = split(fine, settings)
    model = trained(history, land, calendar, settings)
    regressor = _regressor(model, calendar, settings)
    occurs = model.knowledge.survey.split > 0
    scored = np.where(occurs, truth.values, np.nan)
    whole = truth.pooled(settings.factor)
    rows = []
    for gaps, lose in GAPS.items():
        log.info("Scoring: %s", gaps)
        coarse = lose(whole, rng=np.random.default_rng(_GAP_SEED))
        inferred = model.infer(coarse, calendar, settings.samples * (gaps in _SAMPLED), settings.seed)
        learned = regressor.infer(coarse, calendar) if regressor else None
        for method, estimate, samples in _methods(history, coarse, inferred, learned, settings):
            spread = sample_scores(samples, scored) if samples is not None and len(samples) else {}
            rows.append({"gaps": gaps, "method": method, **point_scores(estimate, scored), **spread})
        if gaps == _PICTURED:
            draw_maps(folder / "maps.png", caption, truth, whole.values, coarse.values, inferred.estimate)
    return {
        "format": FORMAT,
        "dynalane": __version__,
        "settings": asdict(settings),
        "trained_on": [str(history.days[0]), str(history.days[-1])],
        "scored_on": [str(truth.days[0]), str(truth.days[-1])],
        "training": {"steps": model.progress.steps, "seconds": model.progress.seconds},
        "scores": rows,
    }


def as_text(results: dict[str, Any]) -> str:
    """The scores as a table."""
    table = pd.DataFrame(results["scores"]).set_index(["gaps", "method"]).astype(float)
    return str(table.to_string(float_format="{:.3f}".format, na_rep=""))


def trained(history: Maps, land: Array | None, calendar: Calendar, settings: Comparison) -> Model:
    """STDiff as ``stdiff train`` makes it for a grid, or as ``refine --survey`` does for a junction."""
    if clock_axis(history.values) == 1:
        schedule = city.schedule(history).limited(settings.steps, settings.budget_s)
        model = city.untrained(history, land, settings.factor, calendar, settings.seed, settings.without)
    elif settings.without:
        raise InputError(
            "`without` is for city grids: junctions start from the shipped model, which is whole."
        )
    else:
        survey = TurningSurvey(history, _STEP_MIN)
        schedule = survey_schedule(survey).limited(settings.steps, settings.budget_s)
        model = given_survey(Model.load(SHIPPED), survey, settings.factor, calendar, schedule.steps)
        calendar.refuse_unread_weather(model.knowledge.weather.reads(calendar, history))
    model.train(calendar, schedule, settings.seed)
    return model


def _regressor(model: Model, calendar: Calendar, settings: Comparison) -> baselines.Regressor | None:
    schedule = baselines.schedule(model.knowledge.survey.fine).limited(
        settings.regressor_steps, settings.budget_s
    )
    if not schedule.steps:
        return None
    return baselines.Regressor.trained(model.knowledge, model.factor, calendar, schedule, settings.seed)


def _methods(
    history: Maps, coarse: Maps, inferred: Inference, learned: Array | None, settings: Comparison
) -> Iterator[tuple[str, Array, Array | None]]:
    """Each method's name, estimate and samples."""
    yield "even split", baselines.even_split(coarse, settings.factor), None
    yield "historical average", baselines.historical_average(history, coarse.days), None
    shares = baselines.historical_shares(history, coarse)
    rng = np.random.default_rng(settings.seed)
    draws = (
        baselines.multinomial_draws(shares, coarse, settings.samples, rng) if len(inferred.samples) else None
    )
    yield "historical shares", shares, draws
    yield "shares by weekday", baselines.historical_shares(history, coarse, weekdays), None
    if learned is not None:
        yield "SRResNet", learned, None
    yield "STDiff", inferred.estimate, inferred.samples
    if len(inferred.samples):
        yield "STDiff, median of samples", np.median(inferred.samples, axis=0), None
