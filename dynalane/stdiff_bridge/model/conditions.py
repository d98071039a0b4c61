"""Everything that the networks see of a period: its coarse maps, priors from other days, and the calendar.

The period's own fine counts are not an argument here, so they cannot reach a network as an input.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dynalane.stdiff_bridge.model import priors
from dynalane.stdiff_bridge.model.analogues import Analogues, signatures
from dynalane.stdiff_bridge.model.external import Calendar, WeatherScale
from dynalane.stdiff_bridge.model.maps import (
    Array,
    Factor,
    Maps,
    clock_axis,
    interpolate,
    nearby_sum,
    shares_of,
    spread,
)

RECENT_DAYS = (1, 2, 3, 4, 5, 6)
WEEKS_BACK_DAYS = (7, 14, 21)

SHARE_WEIGHTS = (*(scale.weight for scale in priors.SCALES), 0.8, 0.1, 0.4)
TOTAL_WEIGHTS = (0.4, 0.2, 0.4, 0.0)
"""The weights, before training, of the hints on a cell's share and on a missing coarse count."""

FEATURES = 11
_STEADY_VEHICLES = 10.0  # added to both sides of a ratio, so that small counts do not swing it


@dataclass(frozen=True)
class Batch:
    """Frames as tensors. Maps are ``[frame, channel, height, width]``; stacks have an axis after the first.

    Attributes:
        factor: Fine cells per coarse cell.
        coarse: Coarse counts, 0 in gaps.
        observed: Coarse map, true outside gaps.
        typical: The usual coarse counts.
        shares: Fine shares before any hint; 0 where a cell does not exist.
        share_hints: Fine stack of corrections to the log shares.
        total_hints: Coarse stack of estimates of log(count / typical).
        features: Fine stack of further inputs, the mask among them.
        history: Coarse stack for STTNet: log(count / typical), then the mask, on each earlier day.
        continuous: ``[frame, measure]`` weather.
        categorical: ``[frame, 4]`` kind of weather, holiday, weekday and hour.
        land: ``[1, layer, height, width]`` static map.
    """

    factor: Factor
    coarse: Tensor
    observed: Tensor
    typical: Tensor
    shares: Tensor
    share_hints: Tensor
    total_hints: Tensor
    features: Tensor
    history: Tensor
    continuous: Tensor
    categorical: Tensor
    land: Tensor


@dataclass(frozen=True, eq=False)
class Knowledge:
    """What a model knows of a place besides its weights.

    Attributes:
        survey: Fine counts from other days, or just a split.
        land: ``[layer, height, width]`` land use; without it, the survey's split stands in.
        weather: The scale of the weather in training.
    """

    survey: priors.Survey
    land: Array | None = None
    weather: WeatherScale = WeatherScale()  # noqa: RUF009 (frozen)

    def land_map(self) -> Array:
        """The land layers, each standardised."""
        land = np.sqrt(self.survey.split) if self.land is None else self.land
        centred = land - land.mean((1, 2), keepdims=True)
        return np.asarray(centred / (centred.std((1, 2), keepdims=True) + priors.TINY), np.float32)


class Conditions:
    """The inputs for every frame of ``coarse``.

    Args:
        coarse: The period's coarse maps, with gaps.
        knowledge: The survey and the land.
        calendar: Holidays and weather.
        masked: If false, gaps reach the network as zeros, as in the paper.
        apart: ``[day]`` survey days this near to each day are left out of its priors.
        analogues: The survey's :func:`analogues_of`, if it has them.
        ratios: Coarse maps that multiply the typical ones, where something else is known of the period.
    """

    def __init__(
        self,
        coarse: Maps,
        knowledge: Knowledge,
        calendar: Calendar,
        masked: bool = True,
        apart: Array | int = 0,
        analogues: Analogues | None = None,
        ratios: Array | None = None,
    ) -> None:
        survey = knowledge.survey
        self.factor = factor = factor_between(survey.split, coarse.values)
        self._frames_a_day = coarse.values.shape[1]
        self._coarse = _frames(coarse.values)
        self._land = knowledge.land_map()[None]
        self._continuous, self._categorical = knowledge.weather.encode(calendar, coarse)

        shown = coarse if masked else Maps(coarse.days, np.nan_to_num(coarse.values))
        surveyed = survey.fine.pooled(factor)
        known = shown.joined(surveyed[~np.isin(surveyed.days, coarse.days)])
        typical = priors.typical_counts(known, known.days, calendar)
        departure = np.stack([log_ratio(known.values, typical), np.isfinite(known.values)], axis=2)
        self._past = np.concatenate([np.nan_to_num(departure), np.zeros_like(departure[:1])])
        self._earlier = _earlier_days(coarse.days, known.days)

        typical = typical[: len(coarse.days)]
        then = priors.typical_counts(surveyed, coarse.days, calendar, apart)
        drift = log_ratio(typical, then) * np.isfinite(surveyed.values).any(axis=0)
        if ratios is not None:
            typical = typical * ratios
        self._typical = _frames(typical)
        self._shares = _frames(priors.smooth_shares(typical, survey.split, factor) * (survey.split > 0))
        self._total_hints, self._features = map(_frames, _coarse_features(shown.values, typical, drift))
        weights = priors.day_weights(coarse.days, survey.fine.days, calendar, apart)
        corrections, evidence = priors.share_corrections(survey, factor, weights)
        similar = np.zeros_like(corrections[:, :, 0])
        if analogues:
            errors = analogues.errors(coarse.days, signatures(shown, then, calendar))
            totals = np.where(np.isfinite(shown.values), shown.values, typical)
            similar = np.arcsinh(errors / np.sqrt(_prior_counts(totals, survey.split, corrections) + 1))
        self._corrections, self._evidence, self._similar = map(_frames, (corrections, evidence, similar))

    def __len__(self) -> int:
        return len(self._coarse)

    def batch(self, frames: Array, device: torch.device) -> Batch:
        """The tensors of ``frames``, which count through all days."""
        down, across = self.factor
        day, slot = np.divmod(frames, self._frames_a_day)
        features = self._features[frames]
        departure = features[:, :1]
        flat = spread(departure, self.factor)
        slopes = [
            spread(interpolate(departure, down, axis=-2), (1, across)) - flat,
            spread(interpolate(departure, across, axis=-1), (down, 1)) - flat,
        ]
        arrays = {
            "coarse": np.nan_to_num(self._coarse[frames]),
            "observed": np.isfinite(self._coarse[frames]),
            "typical": self._typical[frames],
            "shares": self._shares[frames],
            "share_hints": np.concatenate(
                [self._corrections[frames], self._similar[frames, None], *slopes], axis=1
            ),
            "total_hints": self._total_hints[frames],
            "features": np.concatenate(
                [spread(features, self.factor), self._evidence[frames] / 3 - 1], axis=1
            ),
            "history": self._past[self._earlier[day], slot[:, None]],
            "continuous": self._continuous[frames],
            "categorical": self._categorical[frames],
            "land": self._land,
        }
        return Batch(self.factor, **{name: torch.from_numpy(a).to(device) for name, a in arrays.items()})


def analogues_of(survey: priors.Survey, factor: Factor, calendar: Calendar) -> Analogues | None:
    """The regression on a survey's frames. It needs many, so one frame a day, as at a junction, has none."""
    fine = survey.fine
    coarse = survey.fine.pooled(factor)
    if clock_axis(fine.values) != 1:
        return None
    corrections, _ = priors.share_corrections(
        survey, factor, priors.day_weights(fine.days, fine.days, calendar, 1)
    )
    expected = _prior_counts(coarse.values, survey.split, corrections)
    known = signatures(coarse, priors.typical_counts(coarse, coarse.days, calendar), calendar)
    return Analogues(fine.days, known, (fine.values - expected) / np.sqrt(expected + 1))


def _prior_counts(coarse: Array, split: Array, corrections: Array) -> Array:
    """The fine counts that the priors alone expect."""
    factor = factor_between(split, coarse)
    trust = np.array([scale.weight for scale in priors.SCALES], np.float32)
    weights = split * np.exp(np.einsum("k,dfk...->df...", trust, corrections))
    return np.asarray(spread(coarse, factor) * shares_of(weights, factor))


def factor_between(fine: Array, coarse: Array) -> Factor:
    """The factor that pools maps of one shape into the other."""
    return fine.shape[-2] // coarse.shape[-2], fine.shape[-1] // coarse.shape[-1]


def _frames(values: Array) -> Array:
    return values.reshape(-1, *values.shape[2:])


def log_ratio(counted: Array, expected: Array) -> Array:
    """The log of ``counted`` over ``expected``, steadied where both are small."""
    ratio: Array = np.log((counted + _STEADY_VEHICLES) / (expected + _STEADY_VEHICLES))
    return ratio.clip(-3, 3)


def _earlier_days(days: Array, known: Array) -> Array:
    """``[day, lag]`` positions in ``known``; -1 where the history does not reach."""
    wanted = days[:, None] - np.array(RECENT_DAYS + WEEKS_BACK_DAYS)
    match = wanted[..., None] == known
    return np.where(match.any(axis=-1), match.argmax(axis=-1), -1)


def _coarse_features(coarse: Array, typical: Array, drift: Array) -> tuple[Array, Array]:
    """How the day departs from the typical one: hints on its totals, and features, the departure first.

    ``drift`` is how the typical day has changed since the survey.
    """
    seen = np.isfinite(coarse)
    counted = np.nan_to_num(coarse)
    expected = typical * seen
    axis = clock_axis(coarse)
    places = tuple(index for index in (2, 3, 4) if index != axis)
    everywhere = [part.sum(places, keepdims=True) for part in (counted, expected)]
    overall = [log_ratio(*(nearby_sum(part, hours) for part in everywhere)) for hours in (0.3, 5.0)]
    # A cell's own departure is measured against the whole map's, which is known even while the cell is not.
    adjusted = expected * np.exp(overall[0])
    own = [overall[0] + log_ratio(nearby_sum(counted, h), nearby_sum(adjusted, h)) for h in (0.7, 5.0)]
    total_hints = np.stack(np.broadcast_arrays(*own, *overall), axis=2)
    guess = np.tensordot(np.array(TOTAL_WEIGHTS, np.float32), total_hints, (0, 2))
    departure = np.where(seen, log_ratio(counted, typical), guess)
    deviations = np.arcsinh(np.sqrt(counted) - np.sqrt(expected)) / 3
    neighbours = [np.roll(part, shift, axis) for part in (departure, seen) for shift in (1, -1)]
    features = [departure, deviations, seen, np.log1p(typical) / 3 - 1, drift, *neighbours]
    return total_hints, np.stack(features, axis=2, dtype=np.float32)
