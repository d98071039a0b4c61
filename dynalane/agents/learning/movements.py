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

LANE_GROUPS = ("own", "other", "opposite", "rest")
"""A lane mode's groups: the movement that it serves, the other mode's, the same turn from opposite, the rest."""
_OWN, _OTHER, _OPPOSITE, _REST = range(len(LANE_GROUPS))


class MergedSignal(NamedTuple):
    """A signal in terms of merged movements. :func:`merged_signals` adds the junction as a first axis."""

    merges: Floats  # [merged, movement] 1 where the movement is part of it
    leads: Floats  # [merged, movement] 1 for its first part, whose colour and lanes stand for all
    present: Floats  # [merged] 1 unless it is padding
    fixed_lanes: Floats  # [merged]
    serves: Floats  # [phase, merged]
    protects: Floats  # [phase, merged]
    lane_groups: Floats  # [dynamic lane, mode, LANE_GROUPS, merged]
    crosses: Floats  # [dynamic lane]


def merged_width(signals: Iterable[Signal]) -> int:
    """The most merged movements that any of ``signals`` has."""
    return max(1, *(len(_merge(signal)) for signal in signals))


def merged_signals(signals: Iterable[Signal], shape: Shape, width: int) -> MergedSignal:
    """Every junction of a batch, padded to ``width`` merged movements."""
    each = [_merged_signal(signal, shape, width) for signal in signals]
    return MergedSignal(*map(np.stack, zip(*each, strict=True)))


def merged_view(observations: Floats, shape: Shape, merged: MergedSignal) -> View[Any]:
    """The named view of a batch, by merged movement."""
    seen = View(observations, shape)
    rows = merged.merges @ seen.movement_rows
    not_added = [GREEN, AGE, LANES]
    rows[..., not_added] = merged.leads @ seen.movement_rows[..., not_added]
    seen.movement_rows = rows
    return seen


@functools.lru_cache(maxsize=1024)
def _merge(signal: Signal) -> list[list[int]]:
    """The movements that make up each merged one."""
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


@functools.lru_cache(maxsize=1024)
def _merged_signal(signal: Signal, shape: Shape, width: int) -> MergedSignal:
    merges = np.zeros((width, shape.movements))
    leads = np.zeros((width, shape.movements))
    for index, parts in enumerate(_merge(signal)):
        merges[index, parts] = 1
        leads[index, parts[0]] = 1
    movements = len(signal.movements)
    aspects = np.zeros((shape.phases, shape.movements))
    aspects[: len(signal.phases), :movements] = [signal.aspects(phase) for phase in signal.phases]
    fixed_lanes = np.zeros(shape.movements)
    fixed_lanes[:movements] = [movement.lanes for movement in signal.movements]
    crosses = np.zeros(shape.dynamic_lanes)
    crosses[: len(signal.dynamic_lanes)] = [lane.crosses for lane in signal.dynamic_lanes]
    tables: dict[str, Any] = {
        "merges": merges,
        "leads": leads,
        "present": merges.any(1),
        "fixed_lanes": leads @ fixed_lanes,
        "serves": (aspects >= PERMITTED) @ leads.T,
        "protects": (aspects == PROTECTED) @ leads.T,
        "lane_groups": _lane_groups(signal, shape, merges),
        "crosses": crosses,
    }
    return MergedSignal(**{name: np.asarray(table, np.float32) for name, table in tables.items()})


def _lane_groups(signal: Signal, shape: Shape, merges: NDArray[Any]) -> NDArray[Any]:
    movements = signal.movements
    count = len(signal.dynamic_lanes)
    groups = np.zeros((shape.dynamic_lanes, 2, len(LANE_GROUPS), shape.movements))
    for d, mode in np.ndindex(count, 2):
        links = signal.dynamic_lanes[d].links
        own = movements[links[mode].movement]
        groups[d, mode, _OWN, links[mode].movement] = 1
        groups[d, mode, _OTHER, links[1 - mode].movement] = 1
        if own.opposite >= 0:
            facing = movements[own.opposite]
            road = facing.route[facing.stop]
            same_turn = [m.route[m.stop] == road and m.turn == own.turn for m in movements]
            groups[d, mode, _OPPOSITE, : len(movements)] = same_turn
    merged: NDArray[Any] = groups @ merges.T
    merged[:count, :, _REST] = merges.any(1) & ~merged[:count].any(2)
    return merged
