"""Where a scenario's demand comes from, cut and scaled as the options say."""

import datetime as dt
import functools
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.scenarios.overrides import MAX_DURATION_S, Options, as_date
from dynalane.errors import InputError
from dynalane.flows.demand import Demand
from dynalane.flows.synthetic import Draw
from dynalane.sumo_networks.compass import SIDES, TURNS, exit_side

if TYPE_CHECKING:
    import pandas as pd

MAX_VEHICLES = 2_000_000
log = logging.getLogger(__name__)


@dataclass
class Traffic:
    """Draws the demand of an episode.

    Attributes:
        sides: The arms that it uses.
        samples: Demands that between them use every movement that any episode does; empty if all may be.
    """

    draw: Draw
    options: Options
    sides: tuple[str, ...] = SIDES
    samples: list[Demand] = field(default_factory=list)
    site: str | None = None
    days: list[dt.date] = field(default_factory=list)
    passed_over: dict[dt.date, str] = field(default_factory=dict)

    def __call__(self, random: np.random.Generator) -> tuple[Demand, Demand]:
        """An episode's demand, and the demand expected."""
        demand, expected = self.draw(random)
        length_s = self.options.window_s
        if length_s and length_s < demand.duration_s:
            start_s = busy_start(demand.edges_s, demand.counts.sum((1, 2, 3)), length_s, random)
            demand, expected = (part.window(start_s, start_s + length_s) for part in (demand, expected))
        if (scale := self.options.scale) is not None:
            demand, expected = demand.scaled(scale), expected.scaled(scale)
        if demand.total > MAX_VEHICLES or demand.duration_s > MAX_DURATION_S:
            raise InputError(
                f"An episode has at most {MAX_VEHICLES:,} vehicles and 7 days; "
                f"this one has {demand.total:,} in {demand.duration_s:,} s."
            )
        return demand, expected


def busy_start(
    edges_s: NDArray[Any], vehicles: NDArray[Any], length_s: int, random: np.random.Generator
) -> int:
    """A start, to the minute, whose window is centred on a time drawn in proportion to the traffic.

    Args:
        edges_s: ``[intervals + 1]`` boundaries, from 0.
        vehicles: ``[intervals]`` the number in each.
    """
    so_far = np.append(0, np.cumsum(vehicles)) + edges_s * 1e-9
    centre_s = np.interp(random.uniform(0, so_far[-1]), so_far, edges_s)
    return int(np.clip(centre_s - length_s / 2, 0, edges_s[-1] - length_s)) // 60 * 60


def synthetic_traffic(draw: Draw, options: Options) -> Traffic:
    """Generated demand, whose clock starts at 00:00."""
    options.refuse("site", "day", "days", because="there are no counts to take it from")
    start_s, end_s = options.period_s()
    if start_s is None and end_s is None:
        return Traffic(draw, options)
    return Traffic(functools.partial(_draw_period, draw, start_s or 0, end_s), options)


def _draw_period(
    draw: Draw, start_s: int, end_s: int | None, random: np.random.Generator
) -> tuple[Demand, Demand]:
    demand, expected = draw(random)
    end_s = end_s or demand.duration_s
    if not start_s < end_s <= demand.duration_s:
        hours, minutes = divmod(demand.duration_s // 60, 60)
        raise InputError(
            f"The period must lie within the scenario's demand, 00:00 to {hours:02}:{minutes:02}."
        )
    return demand.window(start_s, end_s), expected.window(start_s, end_s)


def _draw_one_of(demands: Sequence[Demand], random: np.random.Generator) -> tuple[Demand, Demand]:
    demand = demands[int(random.integers(len(demands)))]
    return demand, demand


def counted_traffic(options: Options) -> Traffic:
    """The demand of one counted day, or of a random one among many. Refined days give a random sample."""
    from dynalane.flows.importers import read_counts

    if not isinstance(options.counts, str | os.PathLike):
        return _table_traffic(options.counts, options)
    table = read_counts(Path(options.counts), options.reading)
    try:
        return _table_traffic(table, options)
    except InputError as error:
        raise InputError(f"{options.counts}: {error}") from None


def _table_traffic(table: "pd.DataFrame", options: Options) -> Traffic:
    from dynalane.flows.period import day_demands, period_demand
    from dynalane.flows.table import select_site

    table = select_site(table, options.site)
    passed_over: dict[dt.date, str] = {}
    if options.days:
        options.refuse("day", because="`days` is set too")
        first, last = map(as_date, options.days)
        by_day, passed_over = day_demands(table, first, last, *options.period_s())
        if not by_day:
            raise InputError(f"None of the days can be simulated. {next(iter(passed_over.values()))}")
        log.info("Using %d days; passing over %d with gaps or faulty counts.", len(by_day), len(passed_over))
    else:
        day = as_date(options.day) if options.day else None
        samples = sorted(table["sample"].dropna().unique()) if "sample" in table else []
        demands = [period_demand(table, day, *options.period_s(), sample=n) for n in samples or [None]]
        by_day = {day or table["time"].min().date(): demands}
    choices = [demand for demands in by_day.values() for demand in demands]
    draw = functools.partial(_draw_one_of, choices)
    return Traffic(
        draw, options, arms_in(table), choices, str(table["site"].iloc[0]), list(by_day), passed_over
    )


def arms_in(table: "pd.DataFrame") -> tuple[str, ...]:
    """The three arms of a count table in which no vehicle ever uses the fourth, or else all four."""
    used = table.loc[table["count"].fillna(0) > 0, ["approach", "turn"]].drop_duplicates()
    turns = {name: turn for turn, name in enumerate(TURNS)} | {"uturn": 0}
    arms = {
        *used["approach"],
        *(exit_side(side, turns[turn]) for side, turn in used.to_numpy() if turn in turns),
    }
    return tuple(side for side in SIDES if side in arms) if len(arms) == 3 else SIDES
