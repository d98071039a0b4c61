"""A benchmark's plots, each as a PNG to look at and as a PDF for a paper."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogFormatter

from dynalane.envs.palette import lane_look
from dynalane.experiments.bench.curves import Curve
from dynalane.experiments.bench.record import Played
from dynalane.experiments.statistics import half_width

_MODES = ListedColormap([np.array(lane_look(mode, False)[1]) / 255 for mode in (0, 1)])
_COLOURS = [*colormaps["tab20"].colors[::2], *colormaps["tab20"].colors[1::2]]  # type: ignore[attr-defined]
_SMOOTHING = 5  # points: minutes of an episode, or lines of a log
_DENSE = 50  # points; smoothing a sparser curve would change its shape
_IN_VIEW = 4  # the axis fits the controllers whose peak is within this factor of the best one's
_BAND = {"alpha": 0.18, "linewidth": 0}

Colours = Mapping[str, Any]


def colours_of(labels: Sequence[str]) -> Colours:
    """A colour for each label, to be the same in every plot."""
    return {label: _COLOURS[n % len(_COLOURS)] for n, label in enumerate(dict.fromkeys(labels))}


def queue_figure(title: str, played: Sequence[Played], colours: Colours) -> Figure:
    """Each controller's queue over time with its 95% interval, and its first episode's lane modes beneath."""
    by_label: dict[str, list[Played]] = {}
    for one in played:
        by_label.setdefault(one.label, []).append(one)
    traces = {label: own[0].result["trace"] for label, own in by_label.items()}
    strips = {label: trace for label, trace in traces.items() if trace["lanes"]}
    figure = Figure((10, 4.5 + 0.5 * len(strips)), layout="constrained")
    axes = figure.subplots(
        1 + len(strips), sharex=True, squeeze=False, height_ratios=[8] + [1] * len(strips)
    )[:, 0]
    _draw_queues(axes[0], by_label, colours)
    figure.legend(loc="outside lower center", ncols=3, fontsize=8)
    axes[0].set(title=_literal(title), ylabel=f"queue per lane\n({_SMOOTHING}-minute mean, 95% interval)")
    for axis, (label, trace) in zip(axes[1:], strips.items(), strict=True):
        _draw_modes(axis, label, trace)
    axes[-1].set_xlabel(
        "minutes" + "; dynamic lanes are blue when straight and orange when left" * bool(strips)
    )
    return figure


def learning_figure(curves: Mapping[str, Sequence[Curve]], colours: Colours) -> Figure:
    """The queue during training, exploration included, against steps and against time. Bands span a label's runs."""
    figure = Figure((10, 4.5), layout="constrained")
    by_steps, by_time = figure.subplots(1, 2, sharey=True)
    handles = {}
    for axis, clock, unit in ((by_steps, "steps", 1), (by_time, "trained_s", 60)):
        for label, runs in curves.items():
            timed = [(np.divide(getattr(run, clock), unit), run.queue) for run in runs if getattr(run, clock)]
            if timed:
                handles[_literal(label)] = _draw_runs(axis, timed, colours[label])
    by_steps.set(xlabel="steps of training", ylabel="queue per lane in training episodes", yscale="log")
    by_steps.set_xscale("log")  # learners differ a hundredfold in the steps that they take
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_steps.yaxis.set_major_formatter(_PlainLog(labelOnlyBase=False))
    by_steps.yaxis.set_minor_formatter(_PlainLog(labelOnlyBase=False, minor_thresholds=(2, 0.5)))
    by_time.set(xlabel="minutes of training")
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=4, fontsize=8)
    return figure


def save(figure: Figure, folder: Path, name: str) -> None:
    """Write ``name.png`` and ``name.pdf``."""
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=110)
    figure.set_layout_engine(
        "none"
    )  # the layout is found; finding it again would take as long as the drawing
    with rc_context({"pdf.fonttype": 42}):  # publishers refuse Type 3 fonts
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})


def smoothed(values: Any) -> Any:
    """A centred moving average."""
    window = np.ones(min(_SMOOTHING, len(values)))
    return np.convolve(values, window, "same") / np.convolve(np.ones(len(values)), window, "same")


class _PlainLog(LogFormatter):
    """Labels the ticks that ``LogFormatter`` does, as 0.5 and not as 5e-01."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def _draw_queues(axis: Axes, by_label: Mapping[str, Sequence[Played]], colours: Colours) -> None:
    grids = {label: _queues(own) for label, own in by_label.items()}
    means = {label: grid.mean((0, 1)) for label, grid in grids.items()}
    peaks = [mean.max() for mean in means.values()]
    top = 1.25 * max(peak for peak in peaks if peak <= _IN_VIEW * min(peaks)) or 1
    for label, mean in means.items():
        own = by_label[label]
        minutes = own[0].result["trace"]["minutes"][: len(mean)]
        half = half_width(grids[label])
        jams = sum(bool(one.result.get("jammed")) for one in own)
        name = _literal(label) + f", jammed in {jams} of {len(own)}" * bool(jams)
        name += f" (off the scale, up to {mean.max():,.0f})" * bool(mean.max() > top)
        axis.plot(minutes, mean, label=name, color=colours[label])
        if not jams:  # the interval of a mean with a jam in it says nothing, and would cover the others
            axis.fill_between(minutes, mean - half, mean + half, color=colours[label], **_BAND)  # type: ignore[arg-type]
    axis.set_ylim(0, top)


def _queues(own: Sequence[Played]) -> Any:
    """``[model, seed, minute]`` smoothed queues, on the seeds that every model has finished."""
    traces = {(one.name, one.result["seed"]): one.result["trace"]["queue"] for one in own}
    length = min(map(len, traces.values()))
    names = list(dict.fromkeys(name for name, _ in traces))
    seeds = [
        seed for name, seed in traces if name == names[0] and all((other, seed) in traces for other in names)
    ]
    keys = [[(name, seed) for seed in seeds] for name in names] if seeds else [list(traces)]
    return np.array([[smoothed(traces[key][:length]) for key in row] for row in keys])


def _draw_modes(axis: Axes, label: str, trace: Mapping[str, Any]) -> None:
    lanes = trace["lanes"]
    extent = (0, trace["minutes"][-1], len(lanes), 0)
    modes = np.transpose(trace["modes"])
    axis.imshow(modes, _MODES, aspect="auto", interpolation="none", vmin=0, vmax=1, extent=extent)
    named = lanes if len(lanes) <= 4 else []
    axis.set_yticks(np.arange(len(named)) + 0.5, list(map(_literal, named)), fontsize=6)
    axis.set_ylabel(_literal(label[-28:]), rotation=0, ha="right", va="center", fontsize=8)


def _draw_runs(axis: Axes, runs: Sequence[tuple[Any, Sequence[float]]], colour: Any) -> Any:
    """The mean and range of some runs, as far as all of them got."""
    points = np.unique(np.concatenate([clock for clock, _ in runs]))
    points = points[points <= min(clock[-1] for clock, _ in runs)]
    shown = [(clock, smoothed(queue) if len(queue) >= _DENSE else queue) for clock, queue in runs]
    queues = np.array([np.interp(points, clock, queue, left=np.nan) for clock, queue in shown])
    if len(runs) > 1:
        axis.fill_between(points, np.nanmin(queues, 0), np.nanmax(queues, 0), color=colour, **_BAND)  # type: ignore[arg-type]
    return axis.plot(points, np.nanmean(queues, 0), color=colour, marker="." if len(points) < 3 else "")[0]


def _literal(text: str) -> str:
    """``text`` as matplotlib will show it unchanged."""
    return " " + text.replace("$", r"\$")
