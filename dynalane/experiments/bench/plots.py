"""A benchmark's plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from dynalane.envs.palette import lane_look
from dynalane.files import atomic

_MODES = ListedColormap([np.array(lane_look(mode, False)[1]) / 255 for mode in (0, 1)])
_COLOURS = [*colormaps["tab20"].colors[::2], *colormaps["tab20"].colors[1::2]]  # type: ignore[attr-defined]
_SMOOTHING_MIN = 5


def literal(text: str) -> str:
    """``text`` as matplotlib will show it unchanged."""
    return " " + text.replace("$", r"\$")


def plot_queues(scenario: str, results: Sequence[dict[str, Any]], path: Path) -> None:
    """Each controller's queue over time, as the mean of its seeds, with its first seed's lane modes beneath."""
    traces: dict[str, list[dict[str, Any]]] = {}
    for result in results:
        traces.setdefault(result["label"], []).append(result["trace"])
    strips = {label: own[0] for label, own in traces.items() if own[0]["lanes"]}
    figure = Figure((10, 4 + 0.5 * len(strips)), layout="constrained")
    top, *beneath = figure.subplots(
        1 + len(strips), sharex=True, squeeze=False, height_ratios=[8] + [1] * len(strips)
    )[:, 0]
    for n, (label, own) in enumerate(traces.items()):
        length = min(len(trace["queue"]) for trace in own)
        top.plot(
            own[0]["minutes"][:length],
            smoothed(np.mean([trace["queue"][:length] for trace in own], 0)),
            label=literal(label),
            color=_COLOURS[n % 20],
        )
    top.set(title=literal(scenario), ylabel=f"queue per lane, {_SMOOTHING_MIN}-minute mean", ylim=(0, None))
    top.legend(fontsize=8, ncols=2)
    for axis, (label, trace) in zip(beneath, strips.items(), strict=True):
        lanes = trace["lanes"]
        axis.pcolormesh(
            [0, *trace["minutes"]],
            np.arange(len(lanes) + 1),
            np.transpose(trace["modes"]),
            cmap=_MODES,
            vmin=0,
            vmax=1,
        )
        named = len(lanes) <= 4
        axis.set_yticks(np.arange(len(lanes) * named) + 0.5, list(map(literal, lanes)) * named, fontsize=6)
        axis.set_ylabel(literal(label[-28:]), rotation=0, ha="right", va="center", fontsize=8)
        axis.invert_yaxis()
    [top, *beneath][-1].set_xlabel(
        "minutes" + "; dynamic lanes are blue when straight and orange when left" * bool(strips)
    )
    _save(figure, path)


def plot_learning(logs: Mapping[str, Sequence[Sequence[float]]], path: Path) -> None:
    """The queue during training, exploration included, against training time."""
    figure = Figure((8, 4.5), layout="constrained")
    axis = figure.subplots()
    for n, (label, log) in enumerate(logs.items()):
        seconds, _, queue = np.transpose(log)
        axis.semilogy(seconds / 60, smoothed(queue), label=literal(label), color=_COLOURS[n % 20])
    axis.set(
        xlabel="minutes of training", ylabel="queue per lane in training episodes", title="Learning curves"
    )
    axis.yaxis.set_major_formatter(LogFormatter(labelOnlyBase=False))
    axis.yaxis.set_minor_formatter(LogFormatter(labelOnlyBase=False))
    axis.legend(fontsize=8)
    _save(figure, path)


def smoothed(values: Any) -> Any:
    """A centred moving average."""
    window = np.ones(min(_SMOOTHING_MIN, len(values)))
    return np.convolve(values, window, "same") / np.convolve(np.ones(len(values)), window, "same")


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=110)
