"""Where turning shares come from: a survey, or the user's word."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.flows.table import TABLE_TURNS
from dynalane.stdiff_bridge.junctions.day_counts import OBSERVED, DayCounts
from dynalane.stdiff_bridge.model.maps import Array, Maps, pool, spread
from dynalane.stdiff_bridge.model.priors import Survey, smooth_shares
from dynalane.sumo_networks.compass import LEFT, SIDES, TURNS, exit_side

Shares = Mapping[str, Sequence[float]]
"""Left, straight and right, in any unit, by approach. The key ``all`` stands for every other approach."""

UTURN = TABLE_TURNS.index("uturn")
TOTAL = TABLE_TURNS.index("all")
ROWS = len(SIDES) * len(TURNS)


@dataclass(frozen=True, eq=False)
class TurningSurvey:
    """A survey as maps of 12 movements, with U-turns among the left turns.

    Attributes:
        fine: ``[day, 1, 1, 12, slot]``, NaN where not surveyed, 0 for a turn that an approach lacks.
        minutes: The survey's own interval. If it is longer than a slot, its counts were spread smoothly.
    """

    fine: Maps
    minutes: int

    @classmethod
    def of(cls, table: pd.DataFrame, step: int, origin_s: int) -> tuple["TurningSurvey", list[str]]:
        """Lay out the observed rows of ``table`` in slots of ``step`` minutes; also list its problems."""
        daily = DayCounts.of(table, step, "survey", origin_s)
        counts = by_side(np.where(daily.source == OBSERVED, daily.counts, np.nan))
        turns = counts[:, :, : len(TURNS)]
        if not np.nansum(turns):
            raise InputError("The survey has no observed turning counts: it needs left, straight and right.")
        turns[:, :, LEFT] += np.nan_to_num(counts[:, :, UTURN])
        seen = np.isfinite(turns)
        lacking = ~seen.any(axis=(0, 3), keepdims=True) & seen.any(axis=2, keepdims=True)
        values = np.where(lacking, np.float32(0), turns).reshape(len(turns), 1, 1, ROWS, -1)
        factor = (1, daily.minutes // step)
        even = np.ones((1, ROWS, 1440 // step), np.float32)
        fine = Maps(daily.days, spread(values, factor) * smooth_shares(values, even, factor))
        return cls(fine[daily.first_pass & seen.any(axis=(1, 2, 3))], daily.minutes), daily.problems

    @property
    def used(self) -> Array:
        """``[side, turn]`` the movements on which the survey saw a vehicle."""
        return np.asarray(np.nansum(self.fine.values, axis=(0, 1, 2, 4)).reshape(len(SIDES), -1) > 0)

    @property
    def step(self) -> int:
        """The minutes of a slot."""
        return int(1440 // self.fine.values.shape[-1])

    @property
    def hours(self) -> float:
        """How long the survey counted for."""
        return float(np.isfinite(self.fine.values).any(axis=3).mean(axis=-1).sum() * 24)

    def on(self, daily: DayCounts) -> Array:
        """The survey's counts on the days of ``daily``; NaN elsewhere."""
        index = pd.Index(self.fine.days).get_indexer(daily.days)
        found = ((index >= 0) & daily.first_pass).reshape(-1, 1, 1, 1, 1)
        return np.where(found, self.fine.values[index], np.float32(np.nan))

    def without_partial_overlap(self, daily: DayCounts, step: int) -> tuple["TurningSurvey", list[str]]:
        """Drop what covers only part of an interval of ``daily``: that interval is still to be inferred."""
        factor = (1, daily.minutes // step)
        surveyed = self.on(daily)
        partial = np.isnan(pool(surveyed, factor))
        totals = by_side(daily.listed[None])[0, :, TOTAL].repeat(len(TURNS))[:, None]
        partial |= totals & spread(np.isnan(pool(surveyed, (len(TURNS), factor[1]))), (len(TURNS), 1))
        dropped = spread(partial & daily.wanted[:, None, None, None], factor) & np.isfinite(surveyed)
        values = self.fine.values.copy()
        day, *cell = np.nonzero(dropped)
        values[(np.searchsorted(self.fine.days, daily.days[day]), *cell)] = np.nan
        cause = "covers only part of an interval of the counts, and so may not be used to infer it"
        if np.isnan(values).all():
            raise InputError(f"All of the survey {cause}. State its turning shares with `shares` instead.")
        problems = [f"Left out what of the survey {cause}."] if dropped.any() else []
        return TurningSurvey(Maps(self.fine.days, values), self.minutes), problems

    def describe(self) -> str:
        """Its extent, for a sentence."""
        days = self.fine.days
        when = f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"
        return f"a survey of {self.hours:,.0f} hours {when}"


def by_side(values: Array) -> Array:
    """Split the second axis, in the order of ``MOVEMENTS``, into side and turn."""
    return values.reshape(len(values), len(SIDES), len(TABLE_TURNS), *values.shape[2:])


def check_shares(shares: Shares) -> None:
    """Refuse shares that are not three non-negative numbers for a known approach."""
    for side, values in shares.items():
        if side not in (*SIDES, "all"):
            raise InputError(f"`shares` names the approach {side!r}. Use {', '.join(SIDES)}.")
        if len(values) != len(TURNS) or not (min(values) >= 0 and 0 < sum(values) < np.inf):
            given = "/".join(f"{value:g}" for value in values)
            raise InputError(
                f"`shares` must be left/straight/right, none negative, as in 15/70/15, not {given}."
            )


def split_of_totals(
    sides: Array, arms: Array, survey: TurningSurvey | None, shares: Shares
) -> tuple[Array, list[str]]:
    """How the approaches that are counted as totals divide among their turns.

    Args:
        sides: ``[side]`` the approaches counted as totals.
        arms: ``[side]`` the approaches counted in any way.
        survey: It comes before ``shares`` on the approaches that it covers.
        shares: The user's word.

    Returns:
        ``[side, turn]`` relative sizes, 0 for a turn that is never made, and a sentence for each origin.
    """
    split = np.zeros((len(SIDES), len(TURNS)), np.float32)
    origins: dict[str, list[str]] = {}
    for index in np.flatnonzero(sides):
        side = SIDES[index]
        if survey and survey.used[index].any():
            split[index] = (Survey.of(survey.fine).split[0, :, 0].reshape(split.shape) * survey.used)[index]
            origin = f"come from {survey.describe()}"
        else:
            split[index] = _stated(side, arms, shares, surveyed=survey is not None)
            percentages = "/".join(f"{share:.0f}" for share in 100 * split[index])
            origin = f"were stated by the user, not measured: {percentages}% left/straight/right"
        origins.setdefault(origin, []).append(side)
    return split, [f"Turning shares on {', '.join(names)} {origin}." for origin, names in origins.items()]


def _stated(side: str, arms: Array, shares: Shares, surveyed: bool) -> Array:
    if side not in shares and "all" not in shares:
        cause = f"The survey has no vehicles on {side}" if surveyed else f"{side} is counted as one total"
        raise InputError(
            f"{cause}, and approach totals cannot reveal turning shares. Give a `survey` with turning counts, "
            f"or state left/straight/right as 15/70/15 in `shares`, for all approaches or for {side}."
        )
    stated = np.array(shares[side if side in shares else "all"], float)
    if side not in shares and arms.sum() == len(SIDES) - 1:  # a three-arm junction has no way out there
        possible = stated * [arms[SIDES.index(exit_side(side, turn))] for turn in range(len(TURNS))]
        stated = possible if possible.any() else stated
    return np.asarray(stated / stated.sum())
