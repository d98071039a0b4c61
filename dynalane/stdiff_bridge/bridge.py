"""From a count table of coarse or gappy counts to one of fine turning counts.

A junction's day is a map of 12 movements by its time slots. Hourly approach totals are that map pooled by
3 x 12, and 15-minute turning counts are it pooled by 1 x 3.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.flows.intervals import MOVEMENTS
from dynalane.flows.table import listing, select_site
from dynalane.stdiff_bridge.junctions import fine_table
from dynalane.stdiff_bridge.junctions.day_counts import FILLED, INFERRED, OBSERVED, DayCounts
from dynalane.stdiff_bridge.junctions.fine_table import FineRows
from dynalane.stdiff_bridge.junctions.pretraining import SHIPPED
from dynalane.stdiff_bridge.junctions.turning import (
    ROWS,
    TOTAL,
    UTURN,
    Shares,
    TurningSurvey,
    by_side,
    check_shares,
    split_of_totals,
)
from dynalane.stdiff_bridge.model.conditions import Knowledge
from dynalane.stdiff_bridge.model.external import Calendar, WeatherScale
from dynalane.stdiff_bridge.model.maps import Array, Factor, Maps, pool, spread, whole_counts
from dynalane.stdiff_bridge.model.model import Model
from dynalane.stdiff_bridge.model.priors import Survey
from dynalane.stdiff_bridge.model.training import Schedule, steps_for
from dynalane.sumo_networks.compass import LEFT, SIDES, TURNS

STEPS_MIN = (5, 10, 15, 20, 30, 60)
BUDGET_S = 1800.0
MOST_ROWS = 20_000_000
FEWEST_TRAINING_DAYS = 2.5
"""A shorter survey only feeds the priors: training on it would teach the network its noise."""

_PASSES = 30
_MOST_STEPS = 2000


@dataclass(frozen=True, eq=False)
class Refined:
    """The result of :func:`refine`.

    Attributes:
        table: Fine turning counts, with the column ``source``, and ``sample`` if samples were asked for.
        problems: What was wrong with the data and what was done about it, a sentence each.
        shares_note: Where the turning shares came from.
        model: What was learned from the survey. Save it, or pass it to :func:`refine` again.
    """

    table: pd.DataFrame
    problems: list[str]
    shares_note: str
    model: Model


@dataclass(frozen=True, eq=False)
class _Layer:
    """Movements that are refined in one map, because they are counted in the same way.

    Attributes:
        counted: ``[coarse row]`` the entry of ``MOVEMENTS`` that each coarse row holds; -1 for none.
        made: ``[12]`` the entry of ``MOVEMENTS`` that each fine row becomes; -1 for none.
        split: ``[12]`` the usual size of each fine row; 0 if it never has a vehicle.
        surveyed: Whether the survey's rows are these movements.
    """

    counted: Array
    made: Array
    split: Array
    surveyed: bool = True

    def factor(self, daily: DayCounts, step: int) -> Factor:
        return ROWS // len(self.counted), daily.minutes // step

    def coarse(self, values: Array) -> Array:
        """Cut ``[day, 1, 1, coarse row, slot]`` out of a day counts' ``values``."""
        return np.where(self.counted[:, None] >= 0, values[:, self.counted], 0)[:, None, None]


def refine(
    counts: pd.DataFrame,
    *,
    survey: pd.DataFrame | None = None,
    shares: Shares | None = None,
    model: Model | Path | None = None,
    calendar: Calendar | None = None,
    site: str | None = None,
    step: int = 5,
    samples: int = 0,
    seed: int = 0,
    budget_s: float = BUDGET_S,
    save_model: Path | None = None,
) -> Refined:
    """Infer fine turning counts, and fill gaps.

    The result's counts are non-negative integers that sum, class by class, to every count that was observed.

    Args:
        counts: A count table of approach totals or turning counts, at one length of interval.
        survey: A count table of turning counts at the same junction, to learn from.
        shares: Left, straight and right for approach totals that no survey covers, such as
            ``{"all": (15, 70, 15), "N": (30, 60, 10)}``.
        model: An earlier result's model or its folder, in place of ``survey``.
        calendar: Holidays and weather.
        site: The site to refine, if ``counts`` has several.
        step: The minutes of the fine counts; one of ``STEPS_MIN``.
        samples: How many plausible alternatives to draw. With 0, the result is the best single estimate,
            which is smoother than real traffic.
        seed: Seeds training and sampling.
        budget_s: A limit on the time spent learning from ``survey``.
        save_model: A folder to write the model to as soon as it has learned, before the counts are refined.

    Raises:
        InputError: The counts cannot be refined as asked.
    """
    _check_request(survey is not None and model is not None, step, samples, shares or {})
    counts = select_site(counts, site)
    calendar = calendar or Calendar()
    daily = DayCounts.of(counts, step, "counts")
    site = str(counts["site"].iloc[0])
    problems = list(daily.problems)
    start = model if isinstance(model, Model) else Model.load(Path(model or SHIPPED))
    turning = _survey_in(start, step, daily)
    if survey is not None:
        survey = select_site(survey, site if survey["site"].nunique() > 1 else None)
        turning, found = TurningSurvey.of(survey, step, daily.origin_s)
        turning, left_out = turning.without_partial_overlap(daily, step)
        problems += found + left_out
    layers, notes = _layers(daily, turning, shares or {})
    _check_size(daily, layers, step, samples)
    if turning and survey is not None:
        schedule = survey_schedule(turning).limited(None, budget_s)
        start = adapt(start, turning, layers[0].factor(daily, step), calendar, schedule, seed)
        start.record |= {"step": step, "origin_s": daily.origin_s, "survey_minutes": turning.minutes}
    if save_model:
        start.save(save_model)

    rng = np.random.default_rng(seed)
    rows = [_refine_layer(layer, daily, start, turning, calendar, step, samples, rng) for layer in layers]
    problems += _gap_problems(daily, layers)
    if len(calendar.weather.columns) and start.knowledge.weather == WeatherScale():
        problems.append("The weather is not used: its effect needs a survey of three days that it covers.")
    if turning and (np.isfinite(turning.on(daily)).any(axis=(1, 2, 3)) & _fine_period(daily, step)).any():
        notes.append("Where the survey overlaps the counts, its own counts are used, scaled to their totals.")
    table = fine_table.assemble(site, daily, step, rows, numbered=samples > 0)
    return Refined(table, problems, " ".join(notes), start)


def survey_schedule(survey: TurningSurvey) -> Schedule:
    """How long to adapt the shipped model to a survey: the more counts, the longer and the bolder.

    A survey that is short, or coarser than the counts to be made, only feeds the priors.
    """
    days = survey.hours / 24
    if days < FEWEST_TRAINING_DAYS or survey.minutes * survey.fine.values.shape[-1] > 1440:
        return Schedule(0)
    steps = min(steps_for(survey.fine, _PASSES), _MOST_STEPS)
    return Schedule(steps, learning_rate=float(np.interp(days, (7, 200), (1e-3, 2e-3))))


def adapt(
    start: Model, survey: TurningSurvey, factor: Factor, calendar: Calendar, schedule: Schedule, seed: int
) -> Model:
    """Give the network of ``start`` a survey, and go on training it there."""
    split = Survey.of(survey.fine).split * survey.used.reshape(1, ROWS, 1)
    weather = WeatherScale.of(calendar, survey.fine) if schedule.steps else WeatherScale()
    model = Model(start.network, Knowledge(Survey(survey.fine, split), weather=weather), factor)
    if schedule.steps:
        model.train(calendar, schedule, seed)
    return model


def _fine_period(daily: DayCounts, step: int) -> Array:
    return daily.wanted.repeat(daily.minutes // step, axis=1)


def _check_request(survey_and_model: bool, step: int, samples: int, shares: Shares) -> None:
    if survey_and_model:
        raise InputError("Give `survey` or `model`, not both: a model already holds its survey.")
    if step not in STEPS_MIN:
        raise InputError(f"`step` must be one of {listing(STEPS_MIN)} minutes, not {step}.")
    if samples < 0:
        raise InputError(f"`samples` cannot be negative, as {samples} is.")
    check_shares(shares)


def _check_size(daily: DayCounts, layers: list[_Layer], step: int, samples: int) -> None:
    movements = sum((layer.made >= 0).sum() for layer in layers) * (1 if daily.heavy is None else 2)
    rows = int(_fine_period(daily, step).sum() * movements) * max(samples, 1)
    if rows > MOST_ROWS:
        raise InputError(
            f"The result would have {rows:,} rows, and the limit is {MOST_ROWS:,}. "
            "Ask for fewer `samples`, or refine fewer days at a time."
        )


def _survey_in(model: Model, step: int, daily: DayCounts) -> TurningSurvey | None:
    """The survey that ``model`` learned from, if it did."""
    fine = model.knowledge.survey.fine
    record = model.record
    if not len(fine.days):
        return None
    if "step" not in record:
        raise InputError("The model was trained on a city grid. Use it with `dynalane stdiff infer`.")
    if record["step"] != step:
        raise InputError(f"The model was trained for `step={record['step']}`, not {step}.")
    if record["origin_s"] != daily.origin_s:
        raise InputError("The model was trained for intervals that start at other minutes. Give `survey`.")
    return TurningSurvey(fine, record["survey_minutes"])


def _layers(daily: DayCounts, survey: TurningSurvey | None, shares: Shares) -> tuple[list[_Layer], list[str]]:
    """Approach totals, turning counts and U-turns, as far as ``daily`` has them, and the shares' origins."""
    index = by_side(np.arange(len(MOVEMENTS))[None])[0]
    listed = daily.listed[index]
    counted = np.isfinite(daily.counts).max(axis=(0, 2))[index]
    moving = (np.nansum(daily.counts, axis=(0, 2)) > 0)[index]
    used = survey.used if survey else np.zeros((len(SIDES), len(TURNS)), bool)
    turn_index = index[:, : len(TURNS)]
    has_turns = counted[:, :TOTAL].any(axis=1)
    if (both := has_turns & counted[:, TOTAL]).any():
        sides = listing(np.array(SIDES)[both])
        raise InputError(
            f"The counts give both totals and turns on {sides}. Put the turning counts in the `survey`."
        )

    totals = counted[:, TOTAL] | (listed[:, TOTAL] & ~has_turns & used.any(axis=1))
    empty = counted[:, TOTAL] & ~moving[:, TOTAL] & ~used.any(axis=1)  # all zeros: there is nothing to split
    split, notes = split_of_totals(totals & ~empty, moving.any(axis=1) | totals & ~empty, survey, shares)
    made = np.where((split > 0) | empty[:, None], turn_index, -1)
    layers = [_Layer(np.where(totals, index[:, TOTAL], -1), made.ravel(), split.ravel())]

    turns = counted[:, : len(TURNS)] | (listed[:, : len(TURNS)] & used & ~totals[:, None])
    made = np.where(turns, turn_index, -1).ravel()
    layers.append(_Layer(made, made, (turns & (moving[:, : len(TURNS)] | used)).ravel()))
    if turns.any():
        notes.append(f"Turning shares on {listing(np.array(SIDES)[turns.any(axis=1)])} were counted.")

    as_left = np.arange(len(TURNS)) == LEFT
    made = np.where(counted[:, [UTURN]] & as_left, index[:, [UTURN]], -1).ravel()
    layers.append(_Layer(made, made, (moving[:, [UTURN]] & as_left).ravel(), surveyed=False))
    return [layer for layer in layers if (layer.made >= 0).any()], notes


def _refine_layer(
    layer: _Layer,
    daily: DayCounts,
    model: Model,
    survey: TurningSurvey | None,
    calendar: Calendar,
    step: int,
    samples: int,
    rng: np.random.Generator,
) -> FineRows:
    factor = layer.factor(daily, step)
    coarse = layer.coarse(daily.counts)
    survey = survey if layer.surveyed else None
    exists = (layer.split > 0).reshape(1, ROWS, 1)
    split = np.broadcast_to(layer.split.reshape(1, ROWS, 1), (1, ROWS, 1440 // step)).astype(np.float32)
    known = Survey(replace(survey.fine, values=survey.fine.values * exists), split) if survey else None
    knowledge = replace(model.knowledge, survey=known or Survey.stated(split))
    inferred = replace(model, knowledge=knowledge).infer(
        Maps(daily.days, coarse), calendar, samples, seed=int(rng.integers(2**31))
    )
    fine = inferred.samples if samples else inferred.estimate[None]

    source = np.where(np.isnan(coarse), FILLED, OBSERVED if factor == (1, 1) else INFERRED)
    if survey:
        slots = max(1, survey.minutes // step)
        fine, agrees = _with_surveyed(fine, survey.on(daily) * exists, slots, coarse, factor)
        source = np.where(agrees & (slots == 1 and daily.heavy is None), OBSERVED, source)
    source = spread(np.maximum(source, layer.coarse(daily.source)), factor)
    heavy = (
        None if daily.heavy is None else fine_table.heavy_among(fine, layer.coarse(daily.heavy), factor, rng)
    )
    return FineRows(layer.made, fine, heavy, source)


def _with_surveyed(
    fine: Array, surveyed: Array, slots: int, coarse: Array, factor: Factor
) -> tuple[Array, Array]:
    """Put the survey's own counts in the coarse cells that it covers: those are not the model's to infer.

    ``fine`` only places the vehicles within each of the survey's intervals, which are ``slots`` long.

    Returns:
        The fine counts, and the coarse cells in which the survey needed no scaling.
    """
    total = pool(surveyed, factor).round()
    covered = np.isfinite(total) & ((total > 0) | ~(coarse > 0))
    days = covered.any(axis=(1, 2, 3, 4))
    if days.any():
        intervals = pool(np.nan_to_num(surveyed[days]), (1, slots))
        placed = whole_counts(fine[:, days] + 0.1, intervals, (1, slots))
        scaled = whole_counts(placed, coarse[days], factor)
        fine[:, days] = np.where(spread(covered[days], factor), scaled, fine[:, days])
    return fine, covered & ((total == coarse) | np.isnan(coarse))


def _gap_problems(daily: DayCounts, layers: list[_Layer]) -> Iterator[str]:
    names = np.array(MOVEMENTS)
    refined = np.isin(np.arange(len(names)), np.concatenate([layer.counted for layer in layers]))
    gaps = (np.isnan(daily.counts) & daily.wanted[:, None])[:, refined]
    if gaps.any():
        days = listing(np.unique(daily.days[gaps.any(axis=(1, 2))]), limit=4)
        share = f"{gaps.sum():,} of {daily.wanted.sum() * refined.sum():,}"
        yield f"Filled {share} counts, on {days}; their source is `filled`."
    if (dead := daily.listed & ~refined).any():
        yield f"Left out, because every count is missing: {listing(names[dead])}."
