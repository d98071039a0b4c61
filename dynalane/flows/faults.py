"""Counts that cannot be true: negative ones, spikes, and outages stored as zeros."""

import numpy as np
import pandas as pd

from dynalane.flows.intervals import DAY_S, HOUR_S, Flags, Floats, Intervals, Ints, is_skipped_hour
from dynalane.sumo_networks.compass import SIDES

NEGATIVE = "a negative count"
SPIKE = "an impossibly high count"
OUTAGE = "zero across the whole junction at a normally busy time"
STUCK = "stuck at zero at a normally busy time"

_LANE_VEH_H = 1800
_MOST_LANES = np.tile([3, 6, 3, 1, 8], len(SIDES))  # in the order of MOVEMENTS
_PLATOON_VEH = 60  # one green can put this many above the hourly rate into a short interval
_SPIKE_OVER_PEAK = 2.5
_BUSY_VEH_H = 120
_SHORTEST_OUTAGE_S = 300  # longer than any signal cycle
_OUTAGE_LOST_VEH = 40
_STUCK_LOST_VEH = 200
_DAYTIME_H = (6, 22)


def find_faults(table: pd.DataFrame) -> pd.Series:
    """Say why each row of a count table cannot be true, or NA if it can.

    Each site and sample is judged against its own usual traffic at that hour. An empty count is a gap, not a
    fault. The hour that daylight saving skips may hold zeros.

    Returns:
        ``NEGATIVE``, ``SPIKE``, ``OUTAGE``, ``STUCK`` or NA, with the table's index.
    """
    reasons = np.zeros(len(table), np.int8)
    keys = [name for name in ("site", "sample") if name in table]
    for rows in table.groupby(keys, observed=True, dropna=False).indices.values():
        intervals = Intervals.of(table if len(rows) == len(table) else table.iloc[rows])
        reasons[rows] = _judge(intervals).ravel()[intervals.cells]
    if "source" in table:  # a zero that STDiff inferred is a quiet five minutes, not a silent detector
        reasons[(reasons > 2) & table["source"].isin(("inferred", "filled")).to_numpy()] = 0
    reasons[table["count"].fillna(0).to_numpy(np.int64) < 0] = 1
    reasons[table["count"].isna().to_numpy()] = 0
    names = pd.array([None, NEGATIVE, SPIKE, OUTAGE, STUCK], dtype="string")
    return pd.Series(names.take(reasons), index=table.index, name="fault")


def _judge(intervals: Intervals) -> Ints:
    """``[intervals, movement]``: 0 if plausible, 2 for a spike, 3 for an outage, 4 if stuck."""
    counts = np.where(intervals.known, intervals.counts.sum(axis=2), np.nan)
    hours = intervals.length_s[:, None] / HOUR_S
    slot = _slots(intervals.local_s)
    usual = pd.DataFrame(counts / hours).groupby(slot).median().reindex(range(48)).to_numpy()

    beyond_habit = np.fmax(_SPIKE_OVER_PEAK * np.fmax.reduce(usual), _LANE_VEH_H)
    spike = counts > np.minimum(beyond_habit, _MOST_LANES * _LANE_VEH_H) * hours + _PLATOON_VEH

    stuck = np.zeros_like(spike)
    for movement in np.flatnonzero((usual >= _BUSY_VEH_H).any(axis=0)):
        zero = counts[:, movement] == 0
        stuck[:, movement] = _silences(intervals, zero, usual[slot, movement], _STUCK_LOST_VEH)

    total = np.nansum(np.abs(counts), axis=1)
    zero = (total == 0) & intervals.known.any(axis=1)
    usual_total = _usual_while_working(total / hours[:, 0], slot)
    outage = _silences(intervals, zero, usual_total[slot], _OUTAGE_LOST_VEH)
    return np.select([spike, outage[:, None], stuck], [2, 3, 4], 0)


def _slots(local_s: Ints) -> Ints:
    """The hour of the day: 0 to 23 on weekdays and 24 to 47 at weekends."""
    weekend = (local_s // DAY_S + 3) % 7 >= 5
    return np.asarray(local_s % DAY_S // HOUR_S + 24 * weekend)


def _usual_while_working(rates: Floats, slot: Ints) -> Floats:
    """A low estimate of each slot's rate. A daytime hour that is never above zero takes its neighbours'."""
    usual = pd.Series(rates[rates > 0]).groupby(slot[rates > 0]).quantile(0.25).reindex(range(48))
    by_day = usual.groupby(usual.index // 24)
    daytime = pd.Series(usual.index % 24).between(*_DAYTIME_H, inclusive="left")
    return np.asarray(usual.fillna(np.minimum(by_day.ffill(), by_day.bfill()).where(daytime)))


def _silences(intervals: Intervals, zero: Flags, usual_veh_h: Floats, lost_veh: int) -> Flags:
    """Which zeros lie in a run so long, at such busy hours, that ``lost_veh`` vehicles were due in it."""
    found = np.zeros_like(zero)
    at = np.flatnonzero(zero)
    if at.size:
        start, length = intervals.local_s[at], intervals.length_s[at]
        begins = np.r_[True, start[1:] != (start + length)[:-1]]
        run = np.cumsum(begins) - 1
        due = np.where(usual_veh_h[at] >= _BUSY_VEH_H, usual_veh_h[at] * length / HOUR_S, 0)
        run_s = np.bincount(run, length).astype(np.int64)
        telling = (np.bincount(run, due) >= lost_veh) & (run_s >= _SHORTEST_OUTAGE_S)
        found[at] = (telling & ~is_skipped_hour(start[begins], start[begins] + run_s))[run]
    return found
