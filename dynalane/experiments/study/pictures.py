"""A report's charts and its animation, each as a data URL."""

import base64
import io
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from dynalane.agents.heuristics.lanes import SLOT_S
from dynalane.envs.palette import lane_look
from dynalane.experiments.animation import as_gif, film
from dynalane.experiments.bench.plots import smoothed
from dynalane.experiments.study.search import Found, busiest
from dynalane.experiments.study.verdict import Findings
from dynalane.flows.demand import Demand
from dynalane.flows.flow_file import TURN_COLOURS
from dynalane.flows.period import clock
from dynalane.sumo_networks.compass import LEFT, SIDES, STRAIGHT, TURNS

_OPTION_COLOURS = ("#555555", "#e67814", "#1a8a5a", "#8a4fc7")
_FILM_S, _WARM_UP_S = 120, 600


def demand_chart(findings: Findings, side: str) -> str:
    """One approach's traffic and left share through the day, shaded where the timetable turns its lane left."""
    figure = Figure((4.6, 3.4), layout="constrained")
    flows, share = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    for n, period in enumerate(findings.site.periods):
        edges_s = np.append(np.arange(0, period.duration_s, SLOT_S), period.duration_s)
        counts = np.array(
            [
                period.window(a, b).counts[:, SIDES.index(side)].sum((0, 2))
                for a, b in itertools.pairwise(edges_s)
            ]
        )
        rates, hours = counts * 3600 / np.diff(edges_s)[:, None], (period.clock_s + edges_s) / 3600
        for turn, name in enumerate(TURNS):
            flows.stairs(
                rates[:, turn],
                hours,
                baseline=None,
                color=_rgb(TURN_COLOURS[turn]),
                label=None if n else name,
                lw=1.5,
            )
        through = rates[:, LEFT] + rates[:, STRAIGHT]
        share.stairs(
            np.where(through > 0, rates[:, LEFT] / np.maximum(through, 1), np.nan),
            hours,
            baseline=None,
            color=_rgb(TURN_COLOURS[LEFT]),
        )
        if side in findings.found.setup.sides:
            modes = findings.found.timetable[
                (period.clock_s + edges_s[:-1]) // SLOT_S, findings.found.setup.sides.index(side)
            ]
            share.stairs(modes, hours, fill=True, color=_rgb(lane_look(1, False)[1]), alpha=0.5, zorder=0)
    flows.set(title=f"From {side}", ylabel="vehicles an hour", ylim=(0, 1.15 * max(flows.dataLim.y1, 1)))
    flows.legend(frameon=False, fontsize=8)
    share.set(ylabel="left share", ylim=(0, 1))
    share.yaxis.set_major_formatter(PercentFormatter(1))
    return _chart(figure, share)


def queue_chart(findings: Findings, window: int, options: Sequence[str]) -> str:
    """The queue under each option through one confirmed window, as the mean of the seeds."""
    figure = Figure((4.6, 3.4), layout="constrained")
    axis, start_s = figure.subplots(), findings.windows[window].of(findings.site.periods).clock_s
    for option, colour in zip(options, _OPTION_COLOURS, strict=False):
        traces = findings.runs.query("option == @option and window == @window")["trace"].tolist()
        length = min(len(trace["queue"]) for trace in traces)
        queue = smoothed(np.mean([trace["queue"][:length] for trace in traces], 0))
        axis.plot(
            start_s / 3600 + np.array(traces[0]["minutes"][:length]) / 60, queue, color=colour, label=option
        )
    axis.set(title=findings.hours()[window], ylabel="waiting vehicles per lane", ylim=(0, None))
    axis.legend(frameon=False, fontsize=8)
    return _chart(figure, axis)


def peak_animation(found: Found, periods: Sequence[Demand]) -> tuple[str, str]:
    """Two minutes of the busiest quarter hour under the timetable, and the time at which they start."""
    setup, length_s = found.setup, _WARM_UP_S + SLOT_S
    peak = max((busiest(period, length_s) for period in periods), key=lambda window: window.total)
    start_s = max(min(_WARM_UP_S + SLOT_S // 2, peak.duration_s - _FILM_S), 0)
    frames = film(
        setup.scenario(peak, timing={"step_s": 1}, duration_s=start_s + _FILM_S),
        setup.following([found.timetable], [peak.clock_s]),
        start_s,
    )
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
