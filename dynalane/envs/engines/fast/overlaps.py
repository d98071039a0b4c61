"""Where the paths through a junction cross, join and part, from their shapes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.engines.fast.driving.records import BAR, CONFLICT, CROSS, MERGE, SPLIT
from dynalane.sumo_networks.topology import Lane

_SAMPLES = 24  # points along a path
_APART_M = 2.5  # vehicles on two paths from or to one lane pass each other once the paths are this far apart
_SHARPEST_SINE = 0.2
_PAIRS_AT_ONCE = 2048


def find_conflicts(
    lanes: Sequence[Lane], tracks: NDArray[np.void], pairs: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.void]]:
    """The ``CONFLICT`` rows of the pairs that do overlap, and the via that each belongs to.

    Args:
        pairs: ``[pair, 3]`` a via and another, as numbers of tracks, and the kind of their conflict.
    """
    # Two ways out of one lane are compared whole, across any inner waiting points.
    splits = pairs[:, 2] == SPLIT
    entries = tracks["entry"][pairs[splits, :2]]
    wholes, numbers = np.unique(entries, return_inverse=True)
    compared = pairs.copy()
    compared[splits, :2] = len(lanes) + numbers.reshape(-1, 2)
    rows, overlaps = _compare([*lanes, *(_whole_way(lanes, tracks, k) for k in wholes)], compared)
    before_m = np.where(entries == pairs[splits, :2], 0, tracks["length_m"][entries])
    for fields, part_m in zip(
        (("from_m", "until_m"), ("other_from_m", "other_until_m")), before_m.T, strict=True
    ):
        for field in fields:
            rows[field][splits] -= part_m
    rows["other"] = pairs[:, 1]
    overlaps &= (rows["until_m"] > 0) & (rows["other_until_m"] > 0)
    return pairs[overlaps, 0], rows[overlaps]


def _whole_way(lanes: Sequence[Lane], tracks: NDArray[np.void], k: int) -> Lane:
    after = tracks["next"][k]
    if after == tracks["target"][k]:
        return lanes[k]
    length_m = lanes[k].length_m + lanes[after].length_m
    return dataclasses.replace(lanes[k], length_m=length_m, shape=lanes[k].shape + lanes[after].shape)


def _compare(lanes: Sequence[Lane], pairs: NDArray[np.int64]) -> tuple[NDArray[np.void], NDArray[np.bool_]]:
    """A row for each pair, and whether the two overlap."""
    used, local = np.unique(pairs[:, :2], return_inverse=True)
    local = local.reshape(-1, 2)
    points = np.array(
        [points_along(lanes[k], np.linspace(0, 1, _SAMPLES)) for k in used], np.complex64
    ).reshape(-1, _SAMPLES)
    sizes = np.array([(lanes[k].length_m, lanes[k].width_m) for k in used]).reshape(-1, 2)
    rows = np.zeros(len(pairs), CONFLICT)
    rows["kind"] = pairs[:, 2]
    overlaps = np.ones(len(pairs), bool)
    for first in range(0, len(pairs), _PAIRS_AT_ONCE):
        part = slice(first, first + _PAIRS_AT_ONCE)
        own, other = local[part].T
        overlaps[part] = _locate(rows[part], points[own], points[other], sizes[own], sizes[other])
    return rows, overlaps


def points_along(lane: Lane, shares: NDArray[np.float64]) -> NDArray[Any]:
    """The points at some shares of a lane's length, as complex numbers."""
    corners = np.array([complex(*point[:2]) for point in lane.shape])
    along = np.append(0, np.abs(np.diff(corners)).cumsum())
    return np.asarray(np.interp(shares * along[-1], along, corners))


def _locate(rows: Any, own: Any, other: Any, own_size: Any, other_size: Any) -> NDArray[np.bool_]:
    """Fill in the stretches of ``rows``, and return which pairs overlap at all."""
    own_m, own_width_m = own_size.T
    other_m, other_width_m = other_size.T
    apart_m = np.abs(own[:, :, None] - other[:, None, :])
    own_at, other_at = np.divmod(apart_m.reshape(len(rows), -1).argmin(axis=1), _SAMPLES)
    # Paths that cross at a sharp angle overlap for longer than their widths, by SUMO's rule.
    sine = np.abs(np.sin(_heading(own, own_at) - _heading(other, other_at)))
    widening = 2 / np.maximum(sine, _SHARPEST_SINE) - 1
    own_width_m = np.minimum(own_width_m * widening, other_m)
    other_width_m = np.minimum(other_width_m * widening, own_m)
    own_at = own_at * own_m / (_SAMPLES - 1)
    other_at = other_at * other_m / (_SAMPLES - 1)
    shared_m = ((apart_m.min(axis=2) < _APART_M).sum(axis=1) - 0.5) * own_m / (_SAMPLES - 1)
    shared_m = np.minimum(shared_m, np.minimum(own_m, other_m))
    kinds = [np.isin(rows["kind"], (CROSS, BAR)), rows["kind"] == MERGE, rows["kind"] == SPLIT]
    rows["from_m"] = np.select(kinds, [np.maximum(own_at - other_width_m / 2, 0), own_m - shared_m, 0])
    rows["until_m"] = np.select(kinds, [own_at + other_width_m / 2, own_m, shared_m])
    rows["other_from_m"] = np.select(kinds, [other_at - own_width_m / 2, other_m - shared_m, 0])
    rows["other_until_m"] = np.select(kinds, [other_at + own_width_m / 2, other_m, shared_m])
    # Paths that cross have two samples within one spacing of each other.
    touch = apart_m.min(axis=(1, 2)) < 0.75 * np.maximum(own_m, other_m) / (_SAMPLES - 1)
    return np.asarray(touch | ~kinds[0])


def _heading(points: Any, at: Any) -> Any:
    """The direction of each path, in radians, at one of its points."""
    return np.angle(np.gradient(points, axis=1)[np.arange(len(at)), at])
