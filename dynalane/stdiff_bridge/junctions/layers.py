"""Refining one site: its movements as maps of 12 rows, one map for each way in which they are counted."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dynalane.errors import InputError
from dynalane.flows.intervals import MOVEMENTS
from dynalane.flows.table import listing
from dynalane.stdiff_bridge.junctions.day_counts import FILLED, INFERRED, OBSERVED, DayCounts
from dynalane.stdiff_bridge.junctions.fine_table import FineRows, heavy_among
from dynalane.stdiff_bridge.junctions.turning import (
    ROWS,
    TOTAL,
    UTURN,
    Shares,
    TurningSurvey,
    by_side,
    split_of_totals,
)
from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.maps import Array, Factor, Maps, pool, spread, whole_counts
from dynalane.stdiff_bridge.model.model import Model
from dynalane.stdiff_bridge.model.priors import Survey
from dynalane.sumo_networks.compass import LEFT, SIDES, TURNS

VARIATION = 0.7
"""How much of a sample's departure from the estimate the demand to simulate has.

A simulator's queue is too short with none of it. With all of it, a movement near its capacity queues too long,
since a sample's busiest minutes can exceed what a real stop line lets through. docs/stdiff.md has the figures.
"""


@dataclass(frozen=True)
class Request:
    """The fine counts that are wanted.

    Attributes:
        step: Their minutes.
        samples: How many draws; with 0, one table.
        estimate: Whether that table is the estimate, and not the demand to simulate.
    """

    step: int
    samples: int
    estimate: bool


@dataclass(frozen=True, eq=False)
class Layer:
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


def layers_of(
    daily: DayCounts, survey: TurningSurvey | None, shares: Shares
) -> tuple[list[Layer], list[str], set[str]]:
    """Approach totals, turning counts and U-turns, as far as ``daily`` has them.

    Returns:
        The layers, where their turning shares came from, and the keys of ``shares`` that were needed.
    """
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
    stated = np.array(SIDES)[totals & ~empty & ~used.any(axis=1)]
    needed = {side if side in shares else "all" for side in stated.tolist()}
    made = np.where((split > 0) | empty[:, None], turn_index, -1)
    layers = [Layer(np.where(totals, index[:, TOTAL], -1), made.ravel(), split.ravel())]

    turns = counted[:, : len(TURNS)] | (listed[:, : len(TURNS)] & used & ~totals[:, None])
    made = np.where(turns, turn_index, -1).ravel()
    layers.append(Layer(made, made, (turns & (moving[:, : len(TURNS)] | used)).ravel()))
    if turns.any():
        notes.append(f"Turning shares on {listing(np.array(SIDES)[turns.any(axis=1)])} were counted.")

    as_left = np.arange(len(TURNS)) == LEFT
    made = np.where(counted[:, [UTURN]] & as_left, index[:, [UTURN]], -1).ravel()
    layers.append(Layer(made, made, (moving[:, [UTURN]] & as_left).ravel(), surveyed=False))
    return [layer for layer in layers if (layer.made >= 0).any()], notes, needed


def refine_layer(
    layer: Layer,
    daily: DayCounts,
    model: Model,
    survey: TurningSurvey | None,
    ratios: Array | None,
    calendar: Calendar,
    request: Request,
    rng: np.random.Generator,
) -> FineRows:
    """The fine counts of one layer. ``ratios`` is what the neighbours lead one to expect, if anything."""
    step = request.step
    factor = layer.factor(daily, step)
    coarse = layer.coarse(daily.counts)
    survey = survey if layer.surveyed else None
    exists = (layer.split > 0).reshape(1, ROWS, 1)
    split = np.broadcast_to(layer.split.reshape(1, ROWS, 1), (1, ROWS, 1440 // step)).astype(np.float32)
    known = Survey(replace(survey.fine, values=survey.fine.values * exists), split) if survey else None
    knowledge = replace(model.knowledge, survey=known or Survey.stated(split))
    if ratios is not None:
        ratios = ratios.repeat(len(layer.counted) // len(SIDES), axis=1)[:, None, None]
    draws = 0 if request.estimate else max(request.samples, 1)
    inferred = replace(model, knowledge=knowledge).infer(
        Maps(daily.days, coarse), calendar, draws, seed=int(rng.integers(2**31)), ratios=ratios
    )
    if request.estimate:
        fine = inferred.estimate[None]
    elif request.samples:
        fine = inferred.samples
    else:
        fine = _to_simulate(inferred.estimate, inferred.samples, coarse, factor, step)

    source = np.where(np.isnan(coarse), FILLED, OBSERVED if factor == (1, 1) else INFERRED)
    if survey:
        slots = max(1, survey.minutes // step)
        fine, agrees = _with_surveyed(fine, survey.on(daily) * exists, slots, coarse, factor)
        source = np.where(agrees & (slots == 1 and daily.heavy is None), OBSERVED, source)
    source = spread(np.maximum(source, layer.coarse(daily.source)), factor)
    heavy = None if daily.heavy is None else heavy_among(fine, layer.coarse(daily.heavy), factor, rng)
    return FineRows(layer.made, fine, heavy, source)


def _to_simulate(estimate: Array, sample: Array, coarse: Array, factor: Factor, step: int) -> Array:
    """The estimate's hourly total of each movement, spread over the hour almost as unevenly as in a sample."""
    hour = (1, math.lcm(factor[1], 60 // step))
    varied = whole_counts(estimate + VARIATION * (sample - estimate), pool(estimate, hour), hour)
    # Where counts are finer than the hour this restores their sums, and elsewhere it changes nothing.
    return whole_counts(varied + 1e-6 * estimate, coarse, factor)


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
