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
from dynalane.sumo_networks.compass import LEFT, RIGHT, STRAIGHT
from dynalane.sumo_networks.topology import PERMITTED, PROTECTED, Signal

Floats = NDArray[np.float32]

LANE_GROUPS = ("own", "other", "opposite", "rest")
"""A lane mode's groups: the movement that it serves, the other mode's, the same turn from opposite, the rest."""
_OWN, _OTHER, _OPPOSITE, _REST = range(len(LANE_GROUPS))
_BACKWARDS = -0.9  # the cosine of a turn of about 155 degrees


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
    mains: Floats  # [merged, movement] 1 for the part that is likely to carry most: straight on, and not back
    is_left: Floats  # [merged] whether that part turns left
    is_right: Floats  # [merged]
    yielding: (
        Floats  # [merged, movement] 1 for each part that has to give way to crossing traffic on some green
    )
    gives_way_to: Floats  # [merged, movement] 1 for that traffic
    lane_mates: Floats  # [merged, merged] the share of the first's lanes that the second uses too
    opposite: Floats  # [merged, merged] 1 for the same turn from the road opposite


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


@functools.lru_cache(maxsize=4096)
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


@functools.lru_cache(maxsize=4096)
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
        **_relations(signal, merges),
    }
    return MergedSignal(**{name: np.asarray(table, np.float32) for name, table in tables.items()})


def _same_turn_opposite(signal: Signal, m: int) -> list[int]:
    own = signal.movements[m]
    if own.opposite < 0:
        return []
    facing = signal.movements[own.opposite]
    road = facing.route[facing.stop]
    return [
        n for n, one in enumerate(signal.movements) if one.route[one.stop] == road and one.turn == own.turn
    ]


def _relations(signal: Signal, merges: NDArray[Any]) -> dict[str, Any]:
    """How the merged movements stand to each other: the fields of ``MergedSignal`` from ``mains`` on."""
    movements = signal.movements
    turns = np.full(merges.shape[1], STRAIGHT)
    turns[: len(movements)] = [movement.turn for movement in movements]
    mains = np.zeros_like(merges)
    opposite = np.zeros_like(merges)
    for index, parts in enumerate(_merge(signal)):
        main = max(
            parts, key=lambda m: (turns[m] == STRAIGHT, not _turns_back(signal, m), movements[m].lanes)
        )
        mains[index, main] = 1
        opposite[index, _same_turn_opposite(signal, main)] = 1
    gives_way = np.zeros((merges.shape[1],) * 2)
    for link in signal.links:
        states = [phase.state for phase in signal.phases if phase.state[link.index] == "g"]
        foes = (other for other in signal.links if other.index in link.yields_to)
        gives_way[link.movement, [f.movement for f in foes if any(s[f.index] in "gG" for s in states)]] = 1
    dynamic = {lane.lane for lane in signal.dynamic_lanes}
    lanes = [lane for lane in signal.stop_lanes if lane not in dynamic]
    uses = np.zeros((merges.shape[1], len(lanes)))
    for link in (link for link in signal.links if link.source in lanes):
        uses[link.movement, lanes.index(link.source)] = 1
    uses = (merges @ uses).clip(max=1)
    return {
        "mains": mains,
        "is_left": mains @ (turns == LEFT),
        "is_right": mains @ (turns == RIGHT),
        "yielding": merges * gives_way.any(1),
        "gives_way_to": merges @ gives_way > 0,
        "lane_mates": uses @ uses.T / uses.sum(1, keepdims=True).clip(min=1) * (1 - np.eye(len(merges))),
        "opposite": opposite @ merges.T > 0,
    }


def _turns_back(signal: Signal, m: int) -> bool:
    """Whether a movement is a U-turn."""
    link = next(link for link in signal.links if link.movement == m)
    before = np.diff(link.source.shape * 2, axis=0)[-1]
    after = np.diff(link.target.shape * 2, axis=0)[0]
    return bool(before @ after < _BACKWARDS * np.linalg.norm(before) * np.linalg.norm(after))


def _lane_groups(signal: Signal, shape: Shape, merges: NDArray[Any]) -> NDArray[Any]:
    count = len(signal.dynamic_lanes)
    groups = np.zeros((shape.dynamic_lanes, 2, len(LANE_GROUPS), shape.movements))
    for d, mode in np.ndindex(count, 2):
        links = signal.dynamic_lanes[d].links
        groups[d, mode, _OWN, links[mode].movement] = 1
        groups[d, mode, _OTHER, links[1 - mode].movement] = 1
        groups[d, mode, _OPPOSITE, _same_turn_opposite(signal, links[mode].movement)] = 1
    merged: NDArray[Any] = groups @ merges.T
    merged[:count, :, _REST] = merges.any(1) & ~merged[:count].any(2)
    return merged
