"""Passing coarse or gappy counts through STDiff on their way to a flow file."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from dynalane.envs.scenarios.overrides import Options, as_date
from dynalane.errors import InputError
from dynalane.flows.importers import ReadOptions, read_together
from dynalane.flows.period import UnusableCountsError
from dynalane.flows.routes.sites import counted_days

_FINE_MIN = 15
_HISTORY_DAYS = 21  # on either side of the day: what its gaps are filled from
log = logging.getLogger(__name__)


def read_with_survey(
    counts: Any, refining: Mapping[str, Any], reading: ReadOptions | None
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The counts, and ``refining`` with its survey, each read if it is a file."""
    given = {"counts": counts, **refining}
    files = {
        name: given[name] for name in ("counts", "survey") if isinstance(given.get(name), str | os.PathLike)
    }
    if files:
        given |= zip(files, read_together(list(files.values()), reading), strict=True)
    return given.pop("counts"), given


def fine_counts(table: pd.DataFrame, options: Options, refining: Mapping[str, Any]) -> pd.DataFrame:
    """``table`` if it can be simulated as it is and nothing is asked of STDiff, or else its refined form.

    Args:
        options: The day and period that are needed.
        refining: Arguments of ``refine``.
    """
    dates = table["time"].dt.normalize()
    if not options.day and dates.nunique() > 1:
        raise InputError(f"The counts run from {dates.min().date()} to {dates.max().date()}. Choose a `day`.")
    day = as_date(options.day or dates.min().date())
    if not dates.min() <= pd.Timestamp(day) <= dates.max():
        raise InputError(
            f"There are no counts on {day}; they run from {dates.min().date()} to {dates.max().date()}."
        )
    that_day = table[dates == pd.Timestamp(day)]
    if (that_day["turn"] == "all").any() or (that_day["minutes"] > _FINE_MIN).any():
        log.info("The counts are coarse, so STDiff refines them.")
    elif not refining.keys() - {"seed"}:
        try:
            counted_days(table, day, None, options.period_s())
            return table
        except UnusableCountsError as error:
            log.warning("%s STDiff fills it in.", error.problem)

    from dynalane.stdiff_bridge.bridge import refine

    refined = refine(table[(dates - pd.Timestamp(day)).dt.days.abs() <= _HISTORY_DAYS], **refining)
    for sentence in filter(None, [*refined.problems, refined.shares_note]):
        log.warning("%s", sentence)
    return refined.table
