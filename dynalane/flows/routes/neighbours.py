"""Where the vehicles that leave one site are not those that arrive at the next."""

from collections.abc import Iterator

import pandas as pd

from dynalane.flows.period import clock
from dynalane.flows.routes.legs import REACH_M, Legs
from dynalane.flows.routes.road_counts import RoadCounts

COLUMNS = ("from_site", "to_site", "road", "start", "end", "leaving", "arriving", "difference")
NOTABLE_SHARE = 0.05
_NOTABLE_VEHICLES = 20


def compare_neighbours(legs: Legs, counts: RoadCounts) -> pd.DataFrame:
    """For each road from one counted junction straight to another, both ends' vehicles in each hour."""
    hourly = counts.between(counts.hours_s())
    times = [clock(second) for second in (hourly.clock_s + hourly.edges_s).tolist()]
    turns = [(k, place) for k, place in enumerate(legs.places) if len(place.way) > 1]
    rows = []
    done: set[str] = set()
    for _, place in turns:
        way, blocked = legs.straight_from(place.way[-1], upstream=False, reach_m=REACH_M)
        if not blocked or way[-1] in done:
            continue
        done.add(way[-1])
        road = {*way, *legs.straight_from(way[-1], upstream=True, reach_m=REACH_M)[0]}
        leaving = [k for k, other in turns if other.way[-1] in road and other.site == place.site]
        arriving = [k for k, other in turns if other.way[0] in road and other.site != place.site]
        for hour, vehicles in enumerate(hourly.vehicles if arriving else ()):
            if hourly.known[hour, leaving + arriving].all():
                left, arrived = vehicles[leaving].sum(), vehicles[arriving].sum()
                names = place.site, legs.places[arriving[0]].site, way[-1]
                rows.append((*names, times[hour], times[hour + 1], left, arrived, arrived - left))
    return pd.DataFrame(rows, columns=COLUMNS)


def disagreements(compared: pd.DataFrame) -> Iterator[str]:
    """A sentence for each road whose ends differ notably over the period, the worst first."""
    roads = compared.groupby(["from_site", "to_site", "road"], sort=False)[["leaving", "arriving"]].sum()
    roads["gap"] = (roads["arriving"] - roads["leaving"]).abs()
    for (first, second, road), left, arrived, gap in roads.sort_values("gap", ascending=False).itertuples():
        if gap >= _NOTABLE_VEHICLES and gap > NOTABLE_SHARE * max(left, arrived):
            share = f" ({(arrived - left) / left:+.0%})" if left else ""
            yield (
                f"{left:,} vehicles leave site {first} towards site {second} and {arrived:,} arrive{share}, so "
                f"{gap:,} {'join' if arrived > left else 'turn off'} on the way (road {road})."
            )
