"""The movements that learned agents reason about, derived from the network.

Movements that share lanes and always show the same colour are one queue, so they are merged; those that no
phase stops are left out. On the default junction that leaves the eight movements of the MT-GAD paper.
"""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.control.features import AGE, GREEN, LANES, View
from dynalane.envs.control.state import Shape
from dynalane.sumo_networks.topology import PERMITTED, PROTECTED, Signal

Floats = NDArray[np.float32]


class Layout(NamedTuple):
    """A signal in terms of merged movements. :func:`layouts` adds the junction as a first axis."""

    merges: Floats  # [merged, movement] 1 where the movement is part of it
    leads: Floats  # [merged, movement] 1 for its first part, whose colour and lanes stand for all
    present: Floats  # [merged] 1 unless it is padding
    fixed_lanes: Floats  # [merged]
    serves: Floats  # [phase, merged]
    protects: Floats  # [phase, merged]
    lane_groups: (
        Floats  # [dynamic lane, mode, 4, merged]: the mode's movement, the other, the opposite, the rest
    )
    crosses: Floats  # [dynamic lane]


@functools.lru_cache(maxsize=1024)
def _merged(signal: Signal) -> list[list[int]]:
    green = np.array([signal.aspects(phase) for phase in signal.phases]).T >= PERMITTED
    dynamic = {lane.lane for lane in signal.dynamic_lanes}
    lanes = [
        {link.source for link in signal.links if link.movement == m} - dynamic for m in range(len(green))
    ]
    merged: list[list[int]] = []
    for m in np.flatnonzero(green.any(1) & ~green.all(1)).tolist():
        same = (
            group for group in merged if lanes[m] & lanes[group[0]] and (green[m] == green[group[0]]).all()
        )
        if group := next(same, None):
            group.append(m)
        else:
            merged.append([m])
    return merged


def merged_width(signals: Iterable[Signal]) -> int:
    """The most merged movements that any of ``signals`` has."""
    return max(1, *(len(_merged(signal)) for signal in signals))


@functools.lru_cache(maxsize=1024)
def _layout(signal: Signal, shape: Shape, width: int) -> Layout:
    merges, leads = np.zeros((2, width, shape.movements))
    for g, members in enumerate(_merged(signal)):
        merges[g, members] = leads[g, members[0]] = 1
    movements, count = signal.movements, len(signal.dynamic_lanes)
    aspects = np.zeros((shape.phases, shape.movements))
    aspects[: len(signal.phases), : len(movements)] = [signal.aspects(phase) for phase in signal.phases]
    groups = np.zeros((shape.dynamic_lanes, 2, 4, shape.movements))
    for d, mode in np.ndindex(count, 2):
        own, other = (signal.dynamic_lanes[d].links[m].movement for m in (mode, 1 - mode))
        groups[d, mode, 0, own] = groups[d, mode, 1, other] = 1
        if (facing := movements[own].opposite) >= 0:
            opposite = (movements[facing].route[movements[facing].stop], movements[own].turn)
            groups[d, mode, 2, : len(movements)] = [(m.route[m.stop], m.turn) == opposite for m in movements]
    groups = groups @ merges.T
    groups[:count, :, 3] = merges.any(1) & ~groups[:count].any(2)
    fixed = np.pad([movement.lanes for movement in movements], (0, shape.movements - len(movements)))
    crosses = np.pad([float(lane.crosses) for lane in signal.dynamic_lanes], (0, shape.dynamic_lanes - count))
    phases = (aspects >= PERMITTED) @ leads.T, (aspects == PROTECTED) @ leads.T
    parts = (
        merges,
        leads,
        merges.any(1),
        leads @ fixed,
        *phases,
        groups,
        crosses,
    )
    return Layout(*(np.asarray(part, np.float32) for part in parts))


def layouts(signals: Iterable[Signal], shape: Shape, width: int) -> Layout:
    """The layout of every junction of a batch, padded to ``width`` merged movements."""
    return Layout(*map(np.stack, zip(*(_layout(signal, shape, width) for signal in signals), strict=True)))


def merged_view(observations: Floats, shape: Shape, layout: Layout) -> View[Any]:
    """The named view of a batch, by merged movement."""
    seen = View(observations, shape)
    rows, shown = layout.merges @ seen.movement_rows, [GREEN, AGE, LANES]
    rows[..., shown] = layout.leads @ seen.movement_rows[..., shown]
    seen.movement_rows = rows
    return seen
