"""The fixed markings and the timetables that are worth simulating, by the delay formula."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.heuristics.lanes import SLOT_S, cheapest_path
from dynalane.envs.control.timing import Timing
from dynalane.experiments.study.critical_lanes import Floats, loading
from dynalane.experiments.study.designs import DAY_SLOTS, Choices, Design, Marking, dynamic_markings
from dynalane.flows.demand import Demand
from dynalane.sumo_networks.compass import SIDES

MOST_SWITCHES = 4
"""A day, for one lane: two periods of the other mode still fit on a sign."""
CHANGE_SHARE = 0.0025
"""In choosing between designs, each changed approach counts as this share of the delay, so ties go to today."""
_SWITCH_SHARES = (
    0.001,
    0.004,
)  # what a switch must earn, as a share of the delay; each gives its own timetables
_HOPELESS = 1.15  # a timetable with this many times the best design's delay is not worth simulating
_MOST_FIXED = 16
_MOST_TIMETABLES = 8


def slot_rates(period: Demand) -> tuple[NDArray[np.int64], Floats]:
    """A period's quarter hours: their edges on the clock, and ``[slot, side, turn]`` vehicles an hour."""
    end_s = period.clock_s + period.duration_s
    edges_s = np.unique(np.clip(np.arange(DAY_SLOTS + 1) * SLOT_S, period.clock_s, end_s))
    so_far = np.cumsum(period.counts.sum(-1).reshape(len(period.counts), -1), axis=0)
    totals = [
        np.interp(edges_s - period.clock_s, period.edges_s, np.append(0, column)) for column in so_far.T
    ]
    per_hour = np.diff(totals).T * 3600 / np.diff(edges_s)[:, None]
    return edges_s, per_hour.reshape(-1, *period.counts.shape[1:3])


def shortlists(
    choices: Choices, periods: Sequence[Demand], saturation_loss: float, timing: Timing
) -> tuple[list[Design], list[Design]]:
    """The fixed designs, today's among them, and the designs with timetables; each list has its best first."""
    edges_s, rates = zip(*map(slot_rates, periods), strict=True)
    slots = np.concatenate([edges[:-1] // SLOT_S for edges in edges_s])
    hours = np.concatenate([np.diff(edges) / 3600 for edges in edges_s])
    delayed = loading(choices, np.concatenate(rates), saturation_loss, timing).delayed
    delays_h = delayed * hours.reshape(-1, *[1] * len(SIDES))
    scores = {
        design: total_h * (1 + CHANGE_SHARE * len(choices.changes(design)))
        for states in itertools.product(*(_state_sets(choices, side) for side in SIDES))
        for design, total_h in _designs(choices, states, delays_h, slots)
    }
    ranked = sorted(scores, key=scores.__getitem__)
    hopeful = [design for design in ranked if scores[design] <= _HOPELESS * scores[ranked[0]]]
    timetabled = [design for design in hopeful if dynamic_markings(design)]
    fixed = [design for design in ranked if not dynamic_markings(design)]
    return list(dict.fromkeys([*fixed[:_MOST_FIXED], choices.today])), timetabled[:_MOST_TIMETABLES]


def _state_sets(choices: Choices, side: str) -> list[list[int]]:
    """For each marking of an approach, the states of ``Loading`` that it can be in."""
    fixed = len(choices.fixed.get(side, [""]))
    return [[n] for n in range(fixed)] + [[fixed, fixed + 1]] * (side in choices.dynamic)


def _designs(
    choices: Choices, states: Sequence[list[int]], delays_h: Floats, slots: NDArray[np.int64]
) -> Iterator[tuple[Design, float]]:
    """The designs in which each approach keeps to its ``states``, with their delays."""
    own_h = delays_h[np.ix_(range(len(slots)), *states)].reshape(len(slots), -1)
    modes = np.array(list(itertools.product(*(range(len(own)) for own in states))))
    dynamic = modes.max(0) > 0
    latest = np.maximum(np.searchsorted(slots, np.arange(DAY_SLOTS), side="right") - 1, 0)
    for share in _SWITCH_SHARES:
        path = _timetable(own_h, modes, share) if dynamic.any() else np.zeros(len(slots), np.intp)
        if (np.diff(modes[path], axis=0).any(0) != dynamic).any():
            continue
        design = tuple(
            Marking(side, choices.dynamic[side], tuple(modes[path[latest], n].tolist()))
            if dynamic[n]
            else Marking(side, choices.fixed[side][states[n][0]])
            for n, side in enumerate(SIDES)
            if side in choices.fixed
        )
        yield design, float(own_h[np.arange(len(slots)), path].sum())


def _timetable(delays_h: Floats, modes: NDArray[np.int64], share: float) -> NDArray[np.intp]:
    """The row of ``modes`` for each slot. Lanes that switch at the same time share half the cost of doing so."""
    lanes = (modes[:, None] != modes).sum(-1)
    costs_h = (lanes + (lanes > 0)) / 2 * share * (delays_h.min(1).sum() + 1e-9)
    while True:
        path = cheapest_path(delays_h, costs_h)
        if np.abs(np.diff(modes[path], axis=0)).sum(0).max(initial=0) <= MOST_SWITCHES:
            return path
        costs_h *= 2
