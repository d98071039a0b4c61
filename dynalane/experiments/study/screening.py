"""One site's approaches, judged by formula: could repainting or a dynamic lane cut its delay?"""

from typing import Any

import numpy as np
import pandas as pd

from dynalane.envs.control.timing import Timing
from dynalane.envs.scenarios.traffic import arms_in
from dynalane.errors import InputError
from dynalane.experiments.study.critical_lanes import Floats, loading
from dynalane.experiments.study.designs import ASSUMED_LANES, Choices, Lanes
from dynalane.flows.faults import find_faults
from dynalane.flows.intervals import DAY_S, HOUR_S, Intervals
from dynalane.flows.table import TABLE_TURNS
from dynalane.sumo_networks.compass import LEFT, SIDES, STRAIGHT, TURNS
from dynalane.sumo_networks.junction import Junction

FINDINGS = ("dynamic", "repaint", "cannot tell", "keep", "unreadable")
"""In the order of the ranking."""
WORTH_PERCENT = 1.0
"""Half of what a study asks, since the formula is rough and a missed site costs more than a needless study."""
_LOSS_COUNTED = 0.5  # of the saturation loss, for the same reason
_BUSY_SHARE = 0.5  # the left share's swing is taken over the hours with this much of the approach's busiest
_UTURN = TABLE_TURNS.index("uturn")


def screen_site(table: pd.DataFrame, lanes: Lanes | None, saturation_loss: float) -> list[dict[str, Any]]:
    """A row for each approach of one site's count table."""
    per_hour, hours, note = _typical_day(table)
    has_turns = np.isfinite(per_hour[0, :, LEFT] + per_hour[0, :, STRAIGHT])
    per_hour = np.nan_to_num(per_hour)
    has_traffic = per_hour.sum((0, 2)) > 0
    per_hour[..., LEFT] += per_hour[..., _UTURN]
    per_hour = per_hour[..., : len(TURNS)]
    volumes = np.tensordot(hours, per_hour, 1)
    choices = Choices.of(Junction.from_lanes(lanes or ASSUMED_LANES, arms_in(table)), None, volumes)
    _refuse_traffic_without_lanes(choices.junction, volumes)
    load = loading(choices, per_hour, _LOSS_COUNTED * saturation_loss, Timing())
    delays_h = np.tensordot(hours, _by_marking(choices, load.delayed), 1)
    peak_volumes = _by_marking(choices, load.critical_volume).max(0)
    fixed = tuple(slice(len(choices.fixed.get(side, [""]))) for side in SIDES)
    site = {"hours": round(float(hours.sum()), 2), "lanes_assumed": not lanes}
    if volumes.any():
        site["critical_volume_today"] = round(peak_volumes.flat[0])
        site["critical_volume_fixed"] = round(peak_volumes[fixed].flat[delays_h[fixed].argmin()])
        site["critical_volume_dynamic"] = round(peak_volumes.flat[delays_h.argmin()])
    rows = []
    for side, markings in choices.fixed.items():
        n = SIDES.index(side)
        row = {"approach": side, "lanes": markings[0], "note": note} | site
        if len(markings) > 1 and has_traffic[n] and not has_turns[n]:
            reason = "Its left turns and straight traffic are not counted apart."
            rows.append(row | {"finding": "cannot tell", "note": reason})
        else:
            rows.append(
                row | _left_shares(per_hour[:, n]) | _finding(choices, side, delays_h, delays_h[fixed])
            )
    return rows


def _typical_day(table: pd.DataFrame) -> tuple[Floats, Floats, str]:
    """The mean weekday, or the mean day if no weekday was counted, without faulty counts.

    Returns:
        ``[hour, side, TABLE_TURNS]`` vehicles an hour, for the hours of the day in which every movement was
        counted, and not a number for one that never was; the part of each hour counted; and what was left out.
    """
    if "sample" in table:
        table = table[table["sample"].fillna(table["sample"].min()) == table["sample"].min()]
    intervals = Intervals.of(table)
    faulty = find_faults(table).notna().to_numpy()
    usable = intervals.known.copy()
    usable.ravel()[intervals.cells[faulty]] = False
    weekday = (intervals.local_s // DAY_S + 3) % 7 < 5
    usable &= (weekday | ~weekday.any())[:, None]
    if intervals.length_s.max() > HOUR_S:
        raise InputError("Its counts are at intervals of more than an hour, which cannot show a tide.")
    hour = intervals.local_s % DAY_S // HOUR_S
    in_hour = (np.arange(24)[:, None] == hour).astype(float)
    vehicles = in_hour @ (intervals.counts.sum(-1) * usable)
    counted_s = in_hour @ (intervals.length_s[:, None] * usable)
    complete = (counted_s[:, usable.any(0)] > 0).all(1)
    if not vehicles[complete].any():
        raise InputError("It has no hour in which every movement was counted and some vehicle came.")
    per_hour = vehicles[complete] * HOUR_S / np.maximum(counted_s[complete], 1)
    per_hour[:, ~usable.any(0)] = np.nan
    days = np.array([len(np.unique(intervals.local_s[own > 0] // DAY_S)) for own in in_hour[complete]])
    hours = np.minimum((in_hour @ intervals.length_s)[complete] / days / HOUR_S, 1)
    notes = [f"Faulty counts left out: {faulty.sum():,}."] if faulty.any() else []
    if gappy := int((~complete & counted_s.any(1)).sum()):
        notes.append(f"Hours left out for gaps: {gappy}.")
    return per_hour.reshape(-1, len(SIDES), len(TABLE_TURNS)), hours, " ".join(notes)


def _refuse_traffic_without_lanes(junction: Junction, volumes: Floats) -> None:
    for n, turn in np.argwhere(volumes > 0):
        if SIDES[n] not in junction.arms or not junction.arms[SIDES[n]].serving(turn):
            raise InputError(f"It has traffic on {SIDES[n]} {TURNS[turn]}, but no lane for that movement.")


def _by_marking(choices: Choices, values: Floats) -> Floats:
    """``values`` of a ``Loading``, with each dynamic lane in its better mode in every hour, as the last marking."""
    for axis, side in enumerate(SIDES, 1):
        if side in choices.dynamic:
            values = np.minimum.reduceat(values, np.arange(values.shape[axis] - 1), axis)
    return values


def _left_shares(per_hour: Floats) -> dict[str, float]:
    """The least and the greatest left share, of left and straight traffic, in an approach's busy hours."""
    both = per_hour[:, LEFT] + per_hour[:, STRAIGHT]
    busy = both >= _BUSY_SHARE * both.max()
    shares = per_hour[busy, LEFT] / np.maximum(both[busy], 1)
    low, high = round(shares.min(), 2), round(shares.max(), 2)
    return {"left_share_low": low, "left_share_high": high, "swing": round(high - low, 2)}


def _finding(choices: Choices, side: str, delays_h: Floats, fixed_h: Floats) -> dict[str, Any]:
    """What a dynamic lane saves against the best fixed ones, and those against today's."""
    others = tuple(axis for axis, other in enumerate(SIDES) if other != side)
    own_h = delays_h.min(others)
    own_fixed_h = fixed_h.min(others)
    markings = choices.fixed[side]
    pairs_h = {"dynamic": (own_h[: len(markings)].min(), own_h.min())}
    # Repainting may pay on its own, or only beside another approach's dynamic lane.
    pairs_h["repaint"] = max(
        ((delays[0], delays[: len(markings)].min()) for delays in (own_fixed_h, own_h)),
        key=lambda pair: pair[0] - pair[1],
    )
    percents = {
        name: 100 * (1 - after / before) if before else 0.0 for name, (before, after) in pairs_h.items()
    }
    row: dict[str, Any] = {
        "finding": next((name for name in pairs_h if percents[name] >= WORTH_PERCENT), "keep")
    }
    for name, (before_h, after_h) in pairs_h.items():
        row[f"{name}_vehicle_hours"] = round(before_h - after_h, 1)
        row[f"{name}_percent"] = round(percents[name], 1)
    return row
