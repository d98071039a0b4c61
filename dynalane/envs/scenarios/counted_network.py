"""A scenario on a user's network, whose vehicles are fitted to counts at one or many of its junctions."""

import datetime as dt
import functools
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dynalane.envs.episode import Flows
from dynalane.envs.scenarios.overrides import MAX_DURATION_S, Options, as_date, as_settings
from dynalane.envs.scenarios.traffic import MAX_VEHICLES, busy_start
from dynalane.envs.scenarios.user_network import RoutedEpisode, UserNetwork
from dynalane.errors import InputError
from dynalane.flows.drivers import Drivers
from dynalane.flows.importers import read_counts
from dynalane.flows.routes.fit import Fit, fit_counts
from dynalane.flows.routes.legs import Legs
from dynalane.flows.routes.matching import Match, match_sites, signals_of_sites
from dynalane.flows.routes.neighbours import compare_neighbours, disagreements
from dynalane.flows.routes.road_counts import RoadCounts
from dynalane.flows.routes.roads import read_roads, signal_ids
from dynalane.flows.routes.sites import counted_days, road_counts, site_totals
from dynalane.flows.routes.sumo_counts import is_sumo_counts, read_sumo_counts
from dynalane.flows.routes.trips import Trips, draw_trips
from dynalane.flows.table import select_site
from dynalane.flows.vehicles import Vehicles
from dynalane.sumo_networks.topology import Signal

_KEPT_FITS = 1000  # a day of two signals takes 0.2 MB
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class CountedEpisode(RoutedEpisode):
    """An episode of counted traffic.

    Attributes:
        counts: Those of the day and sample that it was drawn from, times ``scale``.
        trips: Draws its vehicles.
    """

    counts: RoadCounts
    trips: Callable[[], Trips]


class CountedNetwork(UserNetwork):
    """A user's network whose vehicles are replaced by journeys that reproduce counts.

    Each episode draws a day and a sample of the counts, which is the same for all sites, and then the vehicles.

    Attributes:
        match: The roads on which the counts were taken.
        legs: The stretches to, between and from them.
    """

    def __init__(self, path: Path, options: Options, name: str | None = None) -> None:
        super().__init__(path, options, name, with_traffic=False)
        options.refuse("routes", because="the counts replace the vehicles")
        self.drivers = as_settings(options.drivers, Drivers)
        self.roads = read_roads(self.files.net)
        self.match, choices = self._read()
        if not self.match.places:
            raise InputError(f"None of the counts is on a road of {self.files.net}.")
        self._choices = [
            counts if options.scale is None else counts.scaled(options.scale) for counts in choices
        ]
        self._fits: dict[int, Fit] = {}
        self.legs = Legs(self.roads, self.match.places, self.match.closed)
        self.read_network(
            min(counts.clock_s for counts in choices),
            max(counts.clock_s + counts.duration_s for counts in choices),
        )
        self.refuse_blocked(self.episode(0).expected_flows)
        for sentence in disagreements(compare_neighbours(self.legs, self._choices[0])):
            log.warning("%s%s", f"On {self.days[0]}, " if len(self.days) > 1 else "", sentence)

    def episode(self, seed: int) -> CountedEpisode:
        random = np.random.default_rng(seed)
        choice = int(random.integers(len(self._choices)))
        counts = self._choices[choice]
        length_s = min(counts.duration_s, self.options.window_s or counts.duration_s)
        start_s = busy_start(counts.edges_s, counts.vehicles.sum(axis=1), length_s, random)
        fit = self._fit(choice)
        trips = functools.partial(draw_trips, fit, seed, self.drivers, start_s, start_s + length_s)
        begin_s = counts.clock_s + start_s
        return CountedEpisode(
            **self._basics(self.network, seed, self.options.duration_s or length_s),
            inputs=functools.partial(self._episode_inputs, trips, begin_s),
            flows=functools.partial(_expected_flows, fit, start_s, start_s + length_s),
            configured=self.files.options,
            counts=counts,
            trips=trips,
            begin_s=begin_s,
            draw=functools.partial(_vehicles, trips, begin_s),
        )

    def _read(self) -> tuple[Match, list[RoadCounts]]:
        counts = self.options.counts
        if not isinstance(counts, str | os.PathLike):
            return self._from_table(counts)
        table = None if is_sumo_counts(counts) else read_counts(counts, self.options.reading)
        try:
            return self._from_sumo_file(Path(counts)) if table is None else self._from_table(table)
        except InputError as error:
            raise InputError(f"{counts}: {error}") from None

    def _from_sumo_file(self, path: Path) -> tuple[Match, list[RoadCounts]]:
        unused = {"site", "day", "days", "at_signal", "match", "reading"} & self.options.described().keys()
        self.options.refuse(*sorted(unused), because="SUMO's counts name their roads, and have no dates")
        match, counts = read_sumo_counts(path, self.roads, *self.options.period_s())
        return match, [counts]

    def _from_table(self, table: pd.DataFrame) -> tuple[Match, list[RoadCounts]]:
        options = self.options
        if options.site is not None:
            table = select_site(table, options.site)
        signals = signals_of_sites(list(table["site"].unique()), signal_ids(self.roads), options.at_signal)
        table = table[table["site"].isin(list(signals))]
        days: tuple[dt.date, dt.date] | None = None
        if options.days:
            options.refuse("day", because="`days` is set too")
            days = as_date(options.days[0]), as_date(options.days[1])
        day = as_date(options.day) if options.day else None
        by_day, self.passed_over = counted_days(table, day, days, options.period_s())
        self.site = ", ".join(sorted(signals))
        self.days = list(by_day)
        samples = [sample for drawn in by_day.values() for sample in drawn]
        match = match_sites(self.roads, signals, site_totals(table, samples), options.match)
        return match, [road_counts(match, sample) for sample in samples]

    def _fit(self, choice: int) -> Fit:
        if choice not in self._fits:
            if len(self._fits) >= _KEPT_FITS:
                self._fits.popitem()
            fit = fit_counts(self.legs, self._choices[choice])
            if fit.journeys > MAX_VEHICLES:
                raise InputError(
                    f"An episode has at most {MAX_VEHICLES:,} vehicles; this has {fit.journeys:,}."
                )
            self._fits[choice] = fit
        return self._fits[choice]

    def _episode_inputs(self, trips: Callable[[], Trips], begin_s: int, folder: Path) -> list[str]:
        routes = folder / "flows.rou.xml"
        trips().write(routes)
        return [*self.sumo_inputs(folder, [routes], begin_s, begin_s + MAX_DURATION_S), "--scale", "1"]


def _vehicles(trips: Callable[[], Trips], begin_s: int) -> Vehicles:
    return trips().as_vehicles(begin_s)


def _expected_flows(fit: Fit, start_s: int, end_s: int, signal: Signal) -> Flows:
    """The fit's flows between two times. Of two movements between the same roads, the first is the cars'."""
    pairs = [movement.route[movement.stop : movement.stop + 2] for movement in signal.movements]
    edges_s = fit.counts.edges_s
    per_hour = np.zeros((len(edges_s) - 1, len(pairs)))
    for pair in fit.on_joints.keys() & pairs:
        per_hour[:, pairs.index(pair)] = fit.on_joints[pair] * 3600 / np.diff(edges_s)
    kept_s = np.unique(np.clip(edges_s, start_s, end_s))
    return Flows(kept_s - start_s, per_hour[np.searchsorted(edges_s, kept_s[:-1], "right") - 1])
