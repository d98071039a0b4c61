"""From a count table of many sites to counts on the roads of a network, day by day."""

import logging
from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.flows.demand import HEAVY, Demand
from dynalane.flows.intervals import Floats
from dynalane.flows.period import SiteDays, UnusableCountsError, clock
from dynalane.flows.routes.matching import COUNTED_TURNS, Match
from dynalane.flows.routes.road_counts import RoadCounts, prorated
from dynalane.flows.table import listing
from dynalane.sumo_networks.compass import SIDES

SiteDemands = dict[str, Demand]
"""Each site's demand over one period, with U-turns apart as a fourth turn."""

log = logging.getLogger(__name__)


def counted_days(
    table: pd.DataFrame,
    day: date | None,
    days: tuple[date, date] | None,
    period_s: tuple[int | None, int | None],
) -> tuple[dict[date, list[SiteDemands]], dict[date, str]]:
    """The demands of one day, or of those among ``days`` on which every site is whole.

    Returns:
        The usable days, each with its samples, and the days passed over, each with the reason.
    """
    sites = {str(name): SiteDays(rows, uturns=True) for name, rows in table.groupby("site", sort=False)}
    counted = sorted({one for site in sites.values() for one in site.days})
    extent = f"from {counted[0]} to {counted[-1]}"
    if not days:
        if not day and len(counted) > 1:
            raise InputError(f"The counts run {extent}. Choose a day with `day`.")
        return {day or counted[0]: _samples(sites, day or counted[0], period_s)}, {}
    usable = {}
    passed_over = {}
    for one in pd.date_range(max(days[0], counted[0]), min(days[1], counted[-1])).date:
        try:
            usable[one] = _samples(sites, one, period_s)
        except InputError as error:
            passed_over[one] = str(error)
    if not usable:
        reason = next(iter(passed_over.values()), f"The counts run {extent}.")
        raise InputError(f"None of the days can be simulated. {reason}")
    log.info("Using %d days; passing over %d with gaps or faulty counts.", len(usable), len(passed_over))
    return usable, passed_over


def _samples(
    sites: dict[str, SiteDays], day: date, period_s: tuple[int | None, int | None]
) -> list[SiteDemands]:
    drawn = {}
    for name, site in sites.items():
        try:
            drawn[name] = site.demands(day, *period_s)
        except UnusableCountsError as error:
            raise UnusableCountsError(f"Site {name}: {error.problem}", error.remedy) from None
        except InputError as error:
            raise InputError(f"Site {name}: {error}") from None
    samples = [
        {name: demands[k % len(demands)] for name, demands in drawn.items()}
        for k in range(max(map(len, drawn.values())))
    ]
    spans = {
        name: f"{clock(demand.clock_s)}-{clock(demand.clock_s + demand.duration_s)}"
        for name, demand in samples[0].items()
    }
    if len(set(spans.values())) > 1:
        raise InputError(
            f"On {day} the sites are counted at different times: "
            f"{listing(f'{name} {span}' for name, span in spans.items())}. "
            "Choose a period that they share with `start` and `end`, or fill them in with `dynalane refine`."
        )
    return samples


def site_totals(table: pd.DataFrame, samples: Sequence[SiteDemands]) -> dict[str, Floats]:
    """Each site's vehicles in ``samples``, ``[side, COUNTED_TURNS]``; NaN for a turn that it never counts."""
    totals = {name: np.full((len(SIDES), len(COUNTED_TURNS)), np.nan) for name in samples[0]}
    sums = {name: np.sum([one[name].counts.sum(axis=(0, 3)) for one in samples], axis=0) for name in totals}
    counted = table.loc[table["count"].notna(), ["site", "approach", "turn"]].drop_duplicates()
    for name, side, turn in counted[counted["turn"] != "all"].itertuples(index=False):
        cell = SIDES.index(side), COUNTED_TURNS.index(turn)
        totals[name][cell] = sums[name][cell]
    return totals


def road_counts(match: Match, demands: SiteDemands) -> RoadCounts:
    """The sites' demands by place. Where their intervals differ, the longer are divided."""
    edges_s = np.unique(np.concatenate([demand.edges_s for demand in demands.values()]))
    vehicles, heavy = np.zeros((2, len(edges_s) - 1, len(match.places)), np.int64)
    on_grid = {
        name: prorated(demand.counts.reshape(len(demand.counts), -1), demand.edges_s, edges_s).reshape(
            -1, *demand.counts.shape[1:]
        )
        for name, demand in demands.items()
    }
    for (name, side, turn), place in match.place_of.items():
        by_class = on_grid[name][:, SIDES.index(side), COUNTED_TURNS.index(turn)]
        vehicles[:, place] += by_class.sum(axis=1)
        heavy[:, place] += by_class[:, HEAVY]
    clock_s = next(iter(demands.values())).clock_s
    return RoadCounts(edges_s, vehicles, heavy, np.ones(vehicles.shape, bool), clock_s)
