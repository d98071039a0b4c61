"""The sites of a count table: the period that they share, and which survey belongs to each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.flows.intervals import DAY_S, seconds
from dynalane.flows.table import listing

UNNAMED = ""
"""Stands for the site of a file that names none."""


def by_site(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each site's rows, in the table's order."""
    groups = table.groupby("site", sort=False, observed=True).indices
    if len(groups) == 1:
        return dict.fromkeys(map(str, groups), table)
    return {str(site): table.iloc[rows].reset_index(drop=True) for site, rows in groups.items()}


def is_unnamed(table: pd.DataFrame) -> bool:
    """Whether the table's site has only the name that the reader gives where a file states none."""
    return bool(table.attrs.get("unnamed_site") and (table["site"] == "1").all())


@contextmanager
def naming(site: str, among: int) -> Iterator[None]:
    """Say which site an error is about, if it is one ``among`` several."""
    try:
        yield
    except InputError as error:
        if among == 1:
            raise
        raise InputError(f"Site {site}: {error}") from None


def match_surveys(
    sites: Sequence[str],
    chosen: Sequence[str],
    surveyed: Sequence[str],
    *,
    unnamed: bool,
    survey_site: str | None,
    source: str,
) -> dict[str, str]:
    """For each site that was surveyed, its name among ``surveyed``. Case and leading zeros may differ.

    Args:
        sites: All sites of the counts.
        chosen: Those to refine. At least one must have a survey.
        surveyed: The sites of the survey or the model.
        unnamed: Whether the counts name no site.
        survey_site: The user's word on which of ``surveyed`` is the one chosen site.
        source: What messages call the survey or the model.
    """
    known = {_folded(name): name for name in surveyed} | {name: name for name in surveyed}
    matched = {site: name for site in sites if (name := known.get(site, known.get(_folded(site))))}
    if survey_site is not None:
        if len(chosen) > 1:
            raise InputError("`survey_site` is the survey's name for one site. Say which with `site`.")
        if survey_site not in surveyed:
            named = listing(filter(None, surveyed)) or "none"
            raise InputError(f"The {source} has no site {survey_site!r}. The sites that it names: {named}.")
        return matched | {chosen[0]: survey_site}
    if any(site in matched for site in chosen):
        return matched
    if len(chosen) == len(surveyed) == 1 and (unnamed or surveyed[0] == UNNAMED):
        return {chosen[0]: surveyed[0]}
    if list(surveyed) == [UNNAMED]:
        raise InputError(
            f"The {source} names no site, and the counts have several. Say which it is of with `site`: "
            f"{listing(chosen)}."
        )
    raise InputError(
        f"The {source} is of site {listing(surveyed)}, but the counts are of site {listing(chosen)}. "
        "If that is one junction under two names, give the first as `survey_site`."
    )


def _folded(name: str) -> str:
    return name.strip().casefold().lstrip("0") or name


def over_shared_period(tables: dict[str, pd.DataFrame], chosen: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Give each ``chosen`` site an empty count wherever it has no row while half of its partners have.

    An export often leaves out the rows of a site that is down. But sites may also have been counted on separate
    occasions, so another site is a partner only if this one has rows on half of its days.
    """
    if len(tables) == 1:
        return tables
    intervals = {site: table.drop_duplicates("time") for site, table in tables.items()}
    days = {site: set((seconds(own["time"]) // DAY_S).tolist()) for site, own in intervals.items()}
    completed = dict(tables)
    for site in chosen:
        others = [other for other in tables if other != site]
        partners = [
            intervals[other] for other in others if 2 * len(days[other] & days[site]) >= len(days[other])
        ]
        if partners and len(absent := _absent_rows(intervals[site], partners)):
            completed[site] = pd.concat([tables[site], absent], ignore_index=True)
    return completed


def _absent_rows(own: pd.DataFrame, partners: list[pd.DataFrame]) -> pd.DataFrame:
    """An empty count for each interval that ``own`` lacks; none if it lacks most. Each table has a row an interval."""
    theirs = pd.concat(partners).sort_values("time")
    starts_s = seconds(theirs["time"])
    ends_s = np.sort(starts_s + 60 * theirs["minutes"].to_numpy())
    own_s = seconds(own["time"])
    length_s = 60 * int(own["minutes"].iloc[0])
    midnights_s = np.unique(starts_s // DAY_S) * DAY_S
    slots_s = (midnights_s[:, None] + np.arange(own_s[0] % length_s, DAY_S, length_s)).ravel()
    begun = np.searchsorted(starts_s, slots_s + length_s // 2, "right")
    ended = np.searchsorted(ends_s, slots_s + length_s // 2, "right")
    shared = 2 * (begun - ended) >= len(partners)
    absent = shared & ~np.isin(slots_s, own_s)
    if 2 * absent.sum() > shared.sum():
        return own.iloc[:0]
    rows = own.iloc[np.zeros(absent.sum(), int)].copy()
    rows["time"] = slots_s[absent].astype("datetime64[s]")
    rows["count"] = pd.array([pd.NA] * len(rows), "Int64")
    if "utc_offset" in rows:
        rows["utc_offset"] = theirs["utc_offset"].to_numpy()[begun[absent] - 1]
    return rows
