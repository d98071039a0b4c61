"""A report's drawings, charts and animation, each as a data URL."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from dynalane.agents.heuristics.lanes import SLOT_S
from dynalane.envs.palette import lane_look
from dynalane.experiments.animation import as_gif, film
from dynalane.experiments.bench.plots import smoothed
from dynalane.experiments.study.confirm import Confirmation
from dynalane.experiments.study.designs import Choices, Design, Marking
from dynalane.experiments.study.hours import Stretch, busiest
from dynalane.experiments.study.lane_drawing import draw_lanes
from dynalane.experiments.study.planning import slot_rates
from dynalane.experiments.study.simulating import Conditions
from dynalane.experiments.study.wording import COMPASS
from dynalane.flows.demand import Demand
from dynalane.flows.flow_file import TURN_COLOURS
from dynalane.flows.period import clock
from dynalane.sumo_networks.compass import LEFT, SIDES, STRAIGHT, TURNS

_OPTION_COLOURS = ("#555555", "#e67814", "#1a8a5a", "#8a4fc7", "#286edc", "#c2185b", "#9a8a00")
_SIZE_IN = (4.6, 2.9)
_FILM_S = 120
_WARM_UP_S = 600


def lane_drawings(choices: Choices, design: Design) -> list[str]:
    """Today's lanes and those of ``design``, at one scale."""
    today = choices.built(choices.today)
    proposed = choices.built(design)
    return [_url("image/svg+xml", draw_lanes(junction, today, proposed)) for junction in (today, proposed)]


def demand_chart(periods: Sequence[Demand], marking: Marking) -> str:
    """One approach's traffic and left share through the day, shaded where its dynamic lane turns left."""
    figure = Figure(_SIZE_IN, layout="constrained")
    flows, share = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    for n, (edges_s, per_hour) in enumerate(map(slot_rates, periods)):
        rates = per_hour[:, SIDES.index(marking.side)]
        hours = edges_s / 3600
        for turn, name in enumerate(TURNS):
            colour = _rgb(TURN_COLOURS[turn])
            flows.stairs(
                rates[:, turn], hours, baseline=None, color=colour, label=None if n else name, lw=1.5
            )
        both = rates[:, LEFT] + rates[:, STRAIGHT]
        shares = np.where(both > 0, rates[:, LEFT] / np.maximum(both, 1), np.nan)
        share.stairs(shares, hours, baseline=None, color=_rgb(TURN_COLOURS[LEFT]))
        if marking.modes:
            modes = np.take(marking.modes, edges_s[:-1] // SLOT_S)
            share.stairs(modes, hours, fill=True, color=_rgb(lane_look(1, False)[1]), alpha=0.5, zorder=0)
    flows.set(title=f"From the {COMPASS[marking.side]}", ylabel="vehicles an hour")
    flows.set_ylim(0, 1.25 * max(flows.dataLim.y1, 1))
    flows.legend(frameon=False, fontsize=8, ncols=3, loc="upper center", borderaxespad=0)
    share.set(ylabel="left share", ylim=(0, 1))
    share.yaxis.set_major_formatter(PercentFormatter(1))
    return _chart(figure, share)


def queue_chart(confirmation: Confirmation, stretch: Stretch, options: Sequence[str]) -> str:
    """The queue under each option through one stretch, as the mean of the seeds."""
    figure = Figure(_SIZE_IN, layout="constrained")
    axis = figure.subplots()
    runs = confirmation.runs[confirmation.runs["stretch"].isin([stretch])]
    for option, colour in zip(options, _OPTION_COLOURS, strict=False):
        traces = runs.loc[runs["option"] == option, "trace"].tolist()
        if not traces:
            continue
        hours = stretch.start_s / 3600 + np.array(min((trace["minutes"] for trace in traces), key=len)) / 60
        queue = smoothed(np.mean([trace["queue"][: len(hours)] for trace in traces], 0))
        axis.plot(hours, queue, color=colour, label=option)
    axis.set(title=stretch.words(), ylabel="waiting vehicles per lane")
    axis.set_ylim(0, 1.4 * max(axis.dataLim.y1, 0.1))
    axis.legend(frameon=False, fontsize=7, ncols=2, loc="upper left", borderaxespad=0.2)
    return _chart(figure, axis)


def peak_animation(conditions: Conditions, design: Design, periods: Sequence[Demand]) -> tuple[str, str]:
    """Two minutes of the busiest quarter hour, and the time at which they start."""
    peak = busiest(periods, _WARM_UP_S + SLOT_S).of(periods)
    start_s = max(min(_WARM_UP_S + SLOT_S // 2, peak.duration_s - _FILM_S), 0)
    scenario = conditions.scenario(design, peak, timing={"step_s": 1}, duration_s=start_s + _FILM_S)
    frames = film(scenario, conditions.controller([design], [peak]), start_s)
    return _url("image/gif", as_gif(frames)), clock(peak.clock_s + start_s)


def _rgb(colour: tuple[int, int, int]) -> str:
    return "#" + bytes(colour).hex()


def _chart(figure: Figure, time_axis: Any) -> str:
    time_axis.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 4, 5, 10]))
    time_axis.xaxis.set_major_formatter(
        FuncFormatter(lambda hours, _: clock(round(hours * 60) * 60) if hours >= 0 else "")
    )
    for axis in figure.axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.margins(x=0)
    data = io.BytesIO()
    figure.savefig(data, format="svg", metadata={"Date": None})
    return _url("image/svg+xml", data.getvalue())


def _url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
