"""One frame as coarse, gappy, inferred and true maps."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from dynalane.files import atomic
from dynalane.stdiff_bridge.model.maps import Array, Maps, clock_axis
from dynalane.sumo_networks.compass import SIDES, TURNS


def draw_maps(path: Path, caption: str, truth: Maps, coarse: Array, gappy: Array, inferred: Array) -> None:
    """Draw the first channel of the busiest frame of ``truth``; the arrays are shaped like its values."""
    busiest = np.nansum(truth.values, axis=(2, 3, 4))
    day, frame = np.unravel_index(busiest.argmax(), busiest.shape)
    titles = ("Coarse", "Input, with gaps (grey)", "Inferred by STDiff", "True")
    panels = [maps[day, frame, 0] for maps in (coarse, gappy, inferred, truth.values)]
    is_junction = clock_axis(truth.values) != 1
    figure = Figure(figsize=(10, 8.5) if is_junction else (13, 4.2), layout="constrained")
    axes = figure.subplots(*((4, 1) if is_junction else (1, 4)))
    colours = colormaps["viridis"].with_extremes(bad="0.8")
    for first in (0, 2):
        scale = PowerNorm(0.5, 0, max(1, np.nanmax(panels[first : first + 2])))
        for index in (first, first + 1):
            axis = axes[index]
            rows = len(panels[index])
            extent = (0, 24, rows - 0.5, -0.5) if is_junction else None
            aspect = "auto" if is_junction else "equal"
            image = axis.imshow(
                panels[index], colours, scale, aspect=aspect, extent=extent, interpolation="none"
            )
            axis.set(title=titles[index], xticks=range(0, 25, 3) if is_junction else [], yticks=[])
            if is_junction:
                axis.set_yticks(range(rows), _row_names(rows), fontsize=8)
        figure.colorbar(image, ax=axes[first : first + 2], label="vehicles per cell", shrink=0.8)
    if is_junction:
        axes[-1].set_xlabel("hour")
    minute = frame * 1440 // truth.values.shape[1]
    clock = "" if is_junction else f" {minute // 60:02d}:{minute % 60:02d}"
    figure.suptitle(f"{caption}, {truth.days[day]}{clock}", parse_math=False)
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=90)


def _row_names(rows: int) -> list[str]:
    return list(SIDES) if rows == len(SIDES) else [f"{side} {turn}" for side in SIDES for turn in TURNS]
