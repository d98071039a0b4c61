"""What the other sites of a file saw, as a guide to the counts that one site lost.

Rain, a holiday or a match moves all junctions of a corridor together. So a site's hourly departures from its
usual day are regressed on its neighbours', over the hours that both counted. With few such hours, the site
simply follows the others' total. What the regression leaves unexplained on the nearest days is carried over.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dynalane.stdiff_bridge.junctions.day_counts import DayCounts
from dynalane.stdiff_bridge.junctions.turning import TOTAL, TurningSurvey, by_side
from dynalane.stdiff_bridge.model.conditions import log_ratio
from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.maps import Array, Maps, nearby_sum, pool
from dynalane.stdiff_bridge.model.priors import TINY, typical_counts
from dynalane.sumo_networks.compass import SIDES, TURNS

MOST_NEIGHBOURS = 3
"""So many sites, the most alike, enter the regression approach by approach. The rest count in the total."""

_FOLLOWING = 0.8  # the coefficient of the others' total before any hour is seen
_RIDGE = 0.3
_OUTLIER = 0.1  # the log ratio beyond which an hour's error counts in proportion, and not squared
_REWEIGHTINGS = 5
_NEARBY_H = 2.0
_MEMORY_DAYS = 1.5
_LARGEST_CARRIED = 0.3  # a log ratio; more is an incident of that day alone
_SITE_AXIS = 2
_SIDE_AXIS = 3


class _Compared(NamedTuple):
    """Vehicles counted, and those of a usual day, as ``[day, 1, site, side, hour]``. Both are 0 in a gap."""

    counted: Array
    usual: Array

    @classmethod
    def of(cls, totals: Maps, history: Array, calendar: Calendar) -> "_Compared":
        """Take the usual day from the cells that ``history`` marks."""
        usual = typical_counts(
            Maps(totals.days, np.where(history, totals.values, np.nan)), totals.days, calendar
        )
        return cls(np.nan_to_num(totals.values), usual * np.isfinite(totals.values))


def hourly_totals(daily: DayCounts, survey: TurningSurvey | None, calendar: Calendar) -> Maps:
    """A site's approach totals ``[day, 1, 1, side, hour]``, on the days of its counts and of its survey.

    A total of which a part is missing is scaled up from the rest, if that is usually most of it.
    """
    known = Maps(daily.days, daily.counts[:, None, None])[daily.first_pass]
    if survey:
        surveyed = _as_counted(survey, daily)
        known = known.joined(surveyed[~np.isin(surveyed.days, known.days)])
    seen = np.isfinite(known.values)
    usual = typical_counts(known, known.days, calendar) * seen.any(axis=(0, 4), keepdims=True)
    to_hours = _hours_of_slots(daily)

    def hourly(values: Array) -> Array:
        return np.asarray(by_side(values[:, 0, 0]).sum(axis=2) @ to_hours)[:, None, None]

    share = hourly(usual * seen) / (hourly(usual) + TINY)
    return Maps(known.days, hourly(np.nan_to_num(known.values)) / np.where(share > 0.5, share, np.nan))


def expected_ratios(daily: DayCounts, own: Maps, others: Sequence[Maps], calendar: Calendar) -> Array | None:
    """How many times its usual traffic each approach of a site is expected to have.

    Args:
        daily: The site's counts.
        own: Its :func:`hourly_totals`.
        others: Those of the other sites.
        calendar: The holidays.

    Returns:
        ``[day, side, slot]``, or ``None`` if no other site counted during a gap. It is 1 on days without such a
        gap, which are thus refined as if the site were alone.
    """
    theirs = Maps(own.days, np.concatenate([_on(other, own.days) for other in others], axis=_SITE_AXIS))
    day = pd.Index(own.days).get_indexer(daily.days)
    to_slots = _hours_of_slots(daily).T
    watched = np.isfinite(theirs.values[day]).sum(axis=(1, 2, 3)) @ to_slots > 0
    helped = (daily.outages.any(axis=1) & watched).any(axis=1)
    if not helped.any():
        return None

    # All usual days come from the same hours, or an odd day in the gap would shift only the neighbours'.
    history = np.isfinite(own.values).sum(axis=_SIDE_AXIS, keepdims=True) > 0
    site = _Compared.of(own, history, calendar)
    predictors = _predictors(site, _Compared.of(theirs, history, calendar))
    departures = log_ratio(site.counted, site.usual)
    expected = np.empty_like(departures)
    for side in range(len(SIDES)):
        coefficients = _regression(predictors, departures[:, 0, 0, side], site.usual[:, 0, 0, side])
        expected[:, 0, 0, side] = predictors @ coefficients
    expected += _carried_over(departures - expected, own.days, site.usual)
    return np.where(helped[:, None, None], np.exp(expected[day, 0, 0] @ to_slots), np.float32(1))


def _on(totals: Maps, days: Array) -> Array:
    """The values on ``days``; NaN on those that ``totals`` lacks."""
    index = pd.Index(totals.days).get_indexer(days)
    return np.where((index >= 0).reshape(-1, 1, 1, 1, 1), totals.values[index], np.nan)


def _hours_of_slots(daily: DayCounts) -> Array:
    """``[slot, hour]`` the share of each slot that lies in each hour of the clock."""
    minute = np.arange(1440)
    hour = (minute + daily.origin_s // 60) // 60 % 24
    shares = np.zeros((1440 // daily.minutes, 24), np.float32)
    np.add.at(shares, (minute // daily.minutes, hour), 1 / daily.minutes)
    return shares


def _as_counted(survey: TurningSurvey, daily: DayCounts) -> Maps:
    """The survey as the site's own detectors would have counted it."""
    slots = daily.counts.shape[-1]
    turns = pool(survey.fine.values, (1, survey.fine.values.shape[-1] // slots))
    turns = turns.reshape(-1, len(SIDES), len(TURNS), slots)
    counts = np.full((len(turns), *daily.counts.shape[1:]), np.nan, np.float32)
    by_side(counts)[:, :, : len(TURNS)] = turns
    by_side(counts)[:, :, TOTAL] = turns.sum(axis=2)
    counts[:, ~daily.listed] = np.nan
    return Maps(survey.fine.days, counts[:, None, None])


def _predictors(site: _Compared, others: _Compared) -> Array:
    """``[day, hour, predictor]``. The first is the departure of all other sites together.

    The rest are measured against it, so that they are 0 where a neighbour has a gap of its own.
    """
    all_counted = others.counted.sum(axis=(_SITE_AXIS, _SIDE_AXIS), keepdims=True)
    all_usual = others.usual.sum(axis=(_SITE_AXIS, _SIDE_AXIS), keepdims=True)
    lasting = _lasting_departure(all_counted, all_usual)
    overall = lasting + log_ratio(all_counted, all_usual * np.exp(lasting))
    predictors = [overall, lasting - overall]
    for index in _most_alike(site, others):
        counted = others.counted[:, :, [index]]
        adjusted = others.usual[:, :, [index]] * np.exp(overall)
        predictors += [log_ratio(counted, adjusted), _lasting_departure(counted, adjusted)]
    return np.concatenate(predictors, axis=_SIDE_AXIS)[:, 0, 0].swapaxes(1, 2)


def _lasting_departure(counted: Array, usual: Array) -> Array:
    return log_ratio(nearby_sum(counted, _NEARBY_H), nearby_sum(usual, _NEARBY_H))


def _most_alike(site: _Compared, others: _Compared) -> Array:
    """The sites whose departures go most closely with the site's: a count table does not say which are near."""

    def departures(sites: _Compared) -> Array:
        roots = np.sqrt(sites.counted.sum(axis=_SIDE_AXIS)) - np.sqrt(sites.usual.sum(axis=_SIDE_AXIS))
        return np.asarray(np.moveaxis(roots, _SITE_AXIS, 0).reshape(roots.shape[_SITE_AXIS], -1))

    theirs = departures(others)
    likeness = theirs @ departures(site)[0] / (np.linalg.norm(theirs, axis=1) + TINY)
    return np.argsort(-likeness, kind="stable")[:MOST_NEIGHBOURS]


def _regression(predictors: Array, departures: Array, usual: Array) -> Array:
    """Ridge coefficients under Huber's loss, with busy hours weighted most."""
    prior = np.zeros(predictors.shape[-1])
    prior[0] = _FOLLOWING
    seen = usual > 0
    if not seen.any():
        return prior
    inputs = predictors[seen]
    unexplained = departures[seen] - inputs @ prior
    importance = usual[seen] / usual[seen].mean()
    change = np.zeros_like(prior)
    for _ in range(_REWEIGHTINGS):
        errors = np.abs(unexplained - inputs @ change)
        weighted = inputs.T * (importance / np.maximum(1, errors / _OUTLIER))
        change = np.linalg.solve(weighted @ inputs + _RIDGE * np.eye(len(prior)), weighted @ unexplained)
    return np.asarray(prior + change)


def _carried_over(errors: Array, days: Array, usual: Array) -> Array:
    """The mean of ``errors`` at about the same hour of the nearest other days, shrunk towards 0."""
    apart = np.abs(days[:, None] - days).astype(np.float32)
    closeness = np.exp((1 - apart) / _MEMORY_DAYS) * (apart > 0)
    weights = nearby_sum(usual, _NEARBY_H)
    summed = nearby_sum(usual * errors.clip(-_LARGEST_CARRIED, _LARGEST_CARRIED), _NEARBY_H)
    one_day = weights.mean(axis=0) + TINY
    return np.asarray(np.tensordot(closeness, summed, 1) / (np.tensordot(closeness, weights, 1) + one_day))
