"""The hours of a study: its peaks, and the stretches that run on SUMO."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dynalane.agents.heuristics.lanes import SLOT_S
from dynalane.experiments.study.designs import Design, Marking, dynamic_markings, switch_slots
from dynalane.flows.demand import Demand
from dynalane.flows.intervals import HOUR_S
from dynalane.flows.period import clock

_MORNING_ENDS_S = 10 * HOUR_S  # a morning peak starts before this
_ALL_ON_SUMO_VEHICLES = 10_000


class Stretch(NamedTuple):
    """Part of one of the study's periods, in seconds after midnight."""

    period: int
    start_s: int
    end_s: int

    def of(self, periods: Sequence[Demand]) -> Demand:
        """Its demand on one day."""
        period = periods[self.period]
        end_s = min(self.end_s - period.clock_s, period.duration_s)
        return period.window(max(min(self.start_s - period.clock_s, end_s - 1), 0), end_s)

    def overlaps(self, other: "Stretch") -> bool:
        """Whether the two have any time in common."""
        return self.start_s < other.end_s and other.start_s < self.end_s

    def words(self) -> str:
        """As ``07:00 to 09:00``."""
        return f"{clock(self.start_s)} to {clock(self.end_s)}"


def whole(periods: Sequence[Demand]) -> list[Stretch]:
    """A stretch for each period."""
    return [Stretch(p, one.clock_s, one.clock_s + one.duration_s) for p, one in enumerate(periods)]


def busiest(periods: Sequence[Demand], length_s: int) -> Stretch:
    """The stretch of at most ``length_s`` that has the most vehicles."""
    return _by_traffic(periods, whole(periods), length_s)[0]


def peaks(periods: Sequence[Demand]) -> list[Stretch]:
    """The busiest hour, and the busiest apart from it: one in the morning and one later, if both were counted."""
    first, *others = _by_traffic(periods, whole(periods), HOUR_S)
    apart = [other for other in others if not other.overlaps(first)]
    other_kind = [other for other in apart if _is_morning(other) != _is_morning(first)]
    return sorted([first, *(other_kind or apart)[:1]])


def confirmed(periods: Sequence[Demand], design: Design) -> list[Stretch]:
    """What runs on SUMO: all of a short count, or else the peaks, the switches, and each lane in each mode."""
    if sum(period.total for period in periods) <= _ALL_ON_SUMO_VEHICLES:
        return whole(periods)
    wanted = [peak._replace(start_s=peak.start_s - SLOT_S) for peak in peaks(periods)]
    markings = dynamic_markings(design)
    spells = [spell for marking in markings for spell, _ in timetable(periods, marking)]
    for spell in spells:
        if not any(spell.overlaps(peak) for peak in peaks(periods)):
            wanted.append(_by_traffic(periods, [spell], 2 * SLOT_S)[0])
    for slot in {slot for marking in markings for slot in switch_slots(marking)}:
        wanted += [Stretch(p, (slot - 1) * SLOT_S, (slot + 1) * SLOT_S) for p in range(len(periods))]
    return [part for period in whole(periods) for part in _merged(period, wanted)]


def remainder(periods: Sequence[Demand], taken: Sequence[Stretch]) -> list[Stretch]:
    """The hours of ``periods`` outside ``taken``."""
    rest = []
    for p, start_s, end_s in whole(periods):
        edges_s = [start_s, *(edge_s for one in taken if one.period == p for edge_s in one[1:]), end_s]
        rest += [
            Stretch(p, *pair) for pair in zip(edges_s[::2], edges_s[1::2], strict=True) if pair[0] < pair[1]
        ]
    return rest


def timetable(periods: Sequence[Demand], marking: Marking) -> Iterator[tuple[Stretch, int]]:
    """The spells of a dynamic lane within ``periods``, each with its mode."""
    for p, start_s, end_s in whole(periods):
        switches_s = (slot * SLOT_S for slot in switch_slots(marking))
        edges_s = [start_s, *(at_s for at_s in switches_s if start_s < at_s < end_s), end_s]
        for first_s, last_s in itertools.pairwise(edges_s):
            yield Stretch(p, first_s, last_s), marking.modes[first_s // SLOT_S]


def _is_morning(stretch: Stretch) -> bool:
    return stretch.start_s < _MORNING_ENDS_S


def _by_traffic(periods: Sequence[Demand], within: Iterable[Stretch], length_s: int) -> list[Stretch]:
    """The stretches of ``length_s``, a quarter hour apart, busiest first. Of equals, the earliest is first."""
    vehicles = {}
    for p, first_s, last_s in within:
        for start_s in range(first_s, max(last_s - length_s, first_s) + 1, SLOT_S):
            stretch = Stretch(p, start_s, min(start_s + length_s, last_s))
            so_far = periods[p].vehicles_by(np.array(stretch[1:]) - periods[p].clock_s)
            vehicles[stretch] = round(so_far[1] - so_far[0])
    return sorted(vehicles, key=lambda stretch: -vehicles[stretch])


def _merged(period: Stretch, stretches: Iterable[Stretch]) -> list[Stretch]:
    """The parts of ``period`` that ``stretches`` cover."""
    parts: list[Stretch] = []
    for _, start_s, end_s in sorted(
        one for one in stretches if one.period == period.period and one.overlaps(period)
    ):
        if parts and start_s <= parts[-1].end_s:
            start_s = parts[-1].start_s
            end_s = max(end_s, parts.pop().end_s)
        parts.append(Stretch(period.period, max(start_s, period.start_s), min(end_s, period.end_s)))
    return parts
