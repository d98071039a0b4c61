"""The pictures that go with routes from counts: the match of roads, and the validation."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from dynalane.experiments.routes.validation import GOOD_GEH, share_within
from dynalane.flows.routes.matching import Match
from dynalane.flows.routes.road_counts import Place, RoadCounts
from dynalane.flows.routes.roads import Road, Roads
from dynalane.sumo_networks.compass import SIDES

MOST_PANELS = 100
_SIDE_COLOURS = dict(zip(SIDES, ("#0072b2", "#d55e00", "#009e73", "#b05090"), strict=True))
_ARM_M = 20.0
_TITLES = {"routed": "The routes, at the speed limit", "simulated": "Simulated in SUMO"}


def draw_match(path: Path, roads: Roads, match: Match, counts: RoadCounts) -> None:
    """A panel for each site, north up: each approach with its side and road, and where its turns go."""
    by_site: dict[str, list[tuple[Place, int]]] = {}
    for place, vehicles in zip(match.places, counts.vehicles.sum(axis=0).tolist(), strict=True):
        by_site.setdefault(place.site, []).append((place, vehicles))
    shown = list(by_site.items())[:MOST_PANELS]
    columns = math.ceil(math.sqrt(len(shown)))
    rows = math.ceil(len(shown) / columns)
    figure = Figure((4.6 * columns, 4.8 * rows))
    starts, ends = (np.array([road.shape[k] for road in roads.values()]) for k in (0, -1))
    shapes = [road.shape for road in roads.values()]
    for k, (site, places) in enumerate(shown):
        row, column = divmod(k, columns)
        axes = figure.add_axes(
            ((column + 0.02) / columns, 1 - (row + 0.99) / rows, 0.96 / columns, 0.92 / rows)
        )
        corners = np.array([roads[place.way[0]].shape[-1] for place, _ in places])
        centre = (corners.min(axis=0) + corners.max(axis=0)) / 2
        reach_m = np.abs(corners - centre).max() + 1.55 * _ARM_M
        near = np.minimum(*(np.abs(points - centre).max(axis=1) for points in (starts, ends))) < 5 * reach_m
        axes.add_collection(LineCollection([shapes[n] for n in np.flatnonzero(near)], color="0.85", lw=5))
        _draw_site(axes, roads, places)
        signal = f" at signal {match.signals[site]}" if site in match.signals else ""
        axes.set_title(f"Site {site}{signal}", parse_math=False, y=1)
        axes.set(xticks=[], yticks=[], aspect="equal")
        axes.set(xlim=centre[0] + (-reach_m, reach_m), ylim=centre[1] + (-reach_m, reach_m))
    figure.savefig(path, dpi=100 if len(shown) <= 16 else 70)


def _draw_site(axes: Any, roads: Roads, places: list[tuple[Place, int]]) -> None:
    approaches = list(dict.fromkeys(place.approach for place, _ in places))
    for k, approach in enumerate(approaches):
        colour = _SIDE_COLOURS.get(approach, f"C{k}")
        own = [(place, vehicles) for place, vehicles in places if place.approach == approach]
        name = max((place.way[0] for place, _ in own), key=[place.way[0] for place, _ in own].count)
        stop = np.array(roads[name].shape[-1])
        back = stop - _ARM_M * _direction(roads[name].heading_out_deg)
        axes.plot(*np.c_[back, stop], color=colour, lw=3)
        lines = [name if approach == name else f"{approach}: {name}"]
        lines += [f"{place.turn} {vehicles:,}" for place, vehicles in own]
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": colour, "alpha": 0.9}
        axes.text(*back, "\n".join(lines), size=8, ha="center", va="center", bbox=box, parse_math=False)
        for place, _ in own:
            if len(place.way) > 1:
                _draw_turn(axes, roads[place.way[0]], roads[place.way[-1]], place.turn, colour)


def _draw_turn(axes: Any, first: Road, last: Road, turn: str, colour: str) -> None:
    start, end = np.array(first.shape[-1]), np.array(last.shape[0])
    pull_m = np.linalg.norm(end - start) / 2.5
    handles = (
        start + pull_m * _direction(first.heading_out_deg),
        end - pull_m * _direction(last.heading_in_deg),
    )
    t = np.linspace(0, 1, 20)[:, None]
    curve = (1 - t) ** 3 * start + 3 * t * (1 - t) * ((1 - t) * handles[0] + t * handles[1]) + t**3 * end
    axes.plot(*curve.T, color=colour, lw=1)
    axes.plot(*end, marker=(3, 0, -last.heading_in_deg), color="0.3", ms=8)
    if not turn.startswith("to "):
        box = {"boxstyle": "circle,pad=0.1", "facecolor": "white", "edgecolor": "none"}
        axes.text(*curve[8], turn[0].upper(), color=colour, size=7, ha="center", va="center", bbox=box)


def _direction(heading_deg: float) -> Any:
    return np.array([math.sin(math.radians(heading_deg)), math.cos(math.radians(heading_deg))])


def draw_validation(path: Path, table: pd.DataFrame) -> None:
    """Modelled against counted vehicles, with the band of good GEH, and a panel for each model in ``table``."""
    models = [name for name in _TITLES if name in table]
    figure = Figure((5.2 * len(models), 5.2), layout="constrained")
    most = 1.05 * max(table[["counted", *models]].to_numpy().max(), 10)
    counted = np.linspace(0, most, 200)
    middle, half = counted + GOOD_GEH**2 / 4, GOOD_GEH * np.sqrt(counted + GOOD_GEH**2 / 16)
    for axes, model in zip(figure.subplots(1, len(models), squeeze=False)[0], models, strict=True):
        good = table[f"{model}_geh"] < GOOD_GEH
        axes.fill_between(counted, middle - half, middle + half, color="0.9", label=f"GEH below {GOOD_GEH:g}")
        axes.plot([0, most], [0, most], color="0.6", lw=0.8)
        axes.scatter(table["counted"], table[model], s=9, c=np.where(good, "#0072b2", "#d55e00"), lw=0)
        axes.set(xlim=(0, most), ylim=(0, most), xlabel="Counted, by movement and hour", ylabel=model.title())
        axes.set_title(f"{_TITLES[model]}: {share_within(table, model):.1%} within")
        axes.legend(loc="upper left")
    figure.savefig(path, dpi=110)
