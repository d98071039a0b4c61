"""Webster's cycle and splits, and the delay that they lead to. All arrays may have leading axes."""

from typing import Any

import numpy as np

from dynalane.agents.heuristics.base import Cycle, Floats
from dynalane.flows.drivers import SATURATION_HEADWAY_S

SATURATION_PER_HOUR = 3600 / SATURATION_HEADWAY_S
_MAX_RATIO = 0.95


def flow_ratios(cycle: Cycle, per_hour: Floats, lanes: Floats) -> Floats:
    """``[movement]`` flow over saturation flow, counting the traffic that shares its lanes."""
    lanes = np.maximum(lanes, 1)
    sharing = (cycle.shares @ (per_hour / lanes)[..., None])[..., 0]
    return np.asarray((per_hour + sharing) / (lanes * SATURATION_PER_HOUR))


def critical_ratios(cycle: Cycle, ratios: Floats, overlaps: Any = False, least: Any = 0.0) -> Floats:
    """``[phase]`` the largest flow ratio that each phase must serve.

    A phase among ``overlaps`` takes over what its movements need beyond the others of their basic phases,
    if that is at least ``least``.
    """
    relies = cycle.relies & cycle.basic[..., None]
    needs = relies * (ratios / np.maximum(relies.sum(-2), 1))[..., None, :]
    critical = needs.max(-1)
    for p in np.flatnonzero(np.reshape(overlaps & ~cycle.basic, (-1, critical.shape[-1])).any(0)):
        own = cycle.relies[..., p, None, :]
        touched = (relies & own).any(-1)
        excess = np.where(touched, critical - (needs * ~own).max(-1), np.inf).min(-1)
        taken = np.where(
            overlaps[..., p] & touched.any(-1) & ~cycle.basic[..., p] & (excess > least), excess, 0
        )
        critical -= taken[..., None] * touched
        critical[..., p] += taken
    return np.asarray(critical)


def green_times(
    cycle: Cycle, critical: Floats, change_s: Any, min_green_s: Any, longest_s: Any, stretch: Any = 1.0
) -> Floats:
    """``[phase]`` greens of the cycle ``stretch * (1.5 L + 5) / (1 - Y)``, split by critical ratio."""
    lost_s = cycle.basic.sum(-1) * change_s
    total = critical.sum(-1)
    cycle_s = np.minimum(stretch * (1.5 * lost_s + 5) / (1 - np.minimum(total, _MAX_RATIO)), longest_s)
    greens_s = critical * ((cycle_s - lost_s) / np.maximum(total, 1e-9))[..., None]
    return np.where(cycle.basic | (critical > 0), np.maximum(greens_s, np.asarray(min_green_s)[..., None]), 0)


def total_delay(
    cycle: Cycle, per_hour: Floats, lanes: Floats, change_s: float, min_green_s: float, longest_s: float
) -> Floats:
    """Vehicles delayed at any time under the basic cycle: the uniform and overflow terms of the HCM."""
    ratios = flow_ratios(cycle, per_hour, lanes)
    greens_s = green_times(cycle, critical_ratios(cycle, ratios), change_s, min_green_s, longest_s)
    cycle_s = (greens_s.sum(-1) + cycle.basic.sum() * change_s)[..., None]
    green = np.where(cycle.relies.any(0), (greens_s + 1) @ cycle.relies / cycle_s, 1).clip(0.01, 1)
    load = ratios / green
    capacity = green * np.maximum(lanes, 1) * SATURATION_PER_HOUR
    hours = 0.5
    uniform_s = 0.5 * cycle_s * (1 - green) ** 2 / np.maximum(1 - np.minimum(load, 1) * green, 0.01)
    overflow_s = 900 * hours * (load - 1 + np.sqrt((load - 1) ** 2 + 4 * load / (capacity * hours)))
    return np.asarray((per_hour * (uniform_s + overflow_s)).sum(-1) / 3600)
