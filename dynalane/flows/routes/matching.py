"""Which signal each site is, and which roads its approaches and turns are.

Compass sides are matched to a signal's approaches one to one, and so are each approach's turns to its exits, by
the least sum of squared angles. A skewed arm thus gets the side that is left over, even if another is nearer.
"""

import collections
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from dynalane.errors import InputError
from dynalane.flows.intervals import Floats, Ints
from dynalane.flows.routes.road_counts import Place
from dynalane.flows.routes.roads import U_TURN_DEG, Roads, Way, difference_deg, turning_deg
from dynalane.flows.table import listing
from dynalane.sumo_networks.compass import SIDES, TURNS

COUNTED_TURNS = (*TURNS, "uturn")
IGNORE = "ignore"
NOISE_SHARE = 0.01
"""Up to this share of a site's vehicles may be counted on a turn that does not exist, as detectors do."""

_TURN_DEG = dict(zip(COUNTED_TURNS, (-90.0, 0.0, 90.0, U_TURN_DEG), strict=True))
_MOST_SKEW_DEG = 75.0
_DOUBTFUL_SKEW_DEG = 35.0
_SLIP_ROAD_WITHIN_M = 150.0
# What it costs to leave a turn or a side unmatched. A match at the most skew costs 1.
_UNUSED_COST = 0.3
_USED_COST = 3.0
_MINOR_COST = 0.3  # of two roads from one side, the counted one is likely the wider, and has a signal

Pairs = str | Sequence[str] | Mapping[str, str] | None
log = logging.getLogger(__name__)


@dataclass
class Match:
    """The places of all sites.

    Attributes:
        signals: The signal of each site.
        place_of: The place of each ``(site, side, turn)``. Turns that are driven together share one.
        closed: The pairs of roads that no vehicle takes, other than as a counted turn.
    """

    signals: dict[str, str] = field(default_factory=dict)
    places: list[Place] = field(default_factory=list)
    place_of: dict[tuple[str, str, str], int] = field(default_factory=dict)
    closed: set[tuple[str, str]] = field(default_factory=set)


def signals_of_sites(sites: Sequence[str], signals: Sequence[str], at_signal: Pairs) -> dict[str, str]:
    """The signal of each site that has one: as ``at_signal`` says, or else the one with the site's id."""
    stated = _pairs(at_signal, "at_signal")
    if "" in stated:
        if len(sites) > 1:
            raise InputError(
                f"The counts hold {len(sites)} sites: {listing(sites)}. Say which is at that signal, as in "
                f'`at_signal={{"{sites[0]}": "{stated[""]}"}}`, or choose one with `site`.'
            )
        stated[sites[0]] = stated.pop("")
    for site, signal in stated.items():
        if site not in sites:
            raise InputError(f"`at_signal` names site {site!r}, but the counts have {listing(sites)}.")
        if signal not in signals:
            raise InputError(f"`at_signal` names signal {signal!r}, but the network has {listing(signals)}.")
    if len(set(stated.values())) < len(stated):
        raise InputError("`at_signal` puts two sites at one signal.")
    if len(sites) == len(signals) == 1:
        return {sites[0]: signals[0]}
    # A file that names no site calls it 1, which says nothing about a signal of that id.
    free = set(signals) - set(stated.values()) if list(sites) != ["1"] else set()
    found = {site: stated.get(site, site) for site in sites if site in stated or site in free}
    if not found:
        raise InputError(
            f'Say which signal each site is, as in `at_signal={{"{sites[0]}": "{signals[0]}"}}`. '
            f"The counts have {listing(sites)}, and the network has {listing(signals)}."
        )
    if left_out := [site for site in sites if site not in found]:
        log.warning("Left out, sites with no signal of their id (see `at_signal`): %s.", listing(left_out))
    return found


def match_sites(
    roads: Roads, signals: dict[str, str], totals: Mapping[str, Floats], corrections: Pairs
) -> Match:
    """Find the roads of every counted turn.

    Args:
        roads: The network.
        signals: The signal of each site.
        totals: Each site's vehicles, ``[side, COUNTED_TURNS]``; NaN for a turn that is not counted.
        corrections: ``"8:S"`` to the road of an approach, or ``"8:S left"`` to the road that a turn leaves by.
            ``IGNORE`` leaves its counts out.
    """
    stated = _corrections(corrections, signals)
    controlled = collections.defaultdict(list)
    for name, road in roads.items():
        for signal in {joint.signal for joint in road.after.values()}:
            controlled[signal].append(name)
    match = Match(signals)
    for site, signal in signals.items():
        _Site(site, signal, roads, controlled[signal], totals[site], stated.get(site, {})).add_to(match)
    return match


class _Site:
    """The matching of one site's counts to one signal's roads."""

    def __init__(
        self,
        name: str,
        signal: str,
        roads: Roads,
        controlled: list[str],
        totals: Floats,
        stated: dict[str, str],
    ) -> None:
        self._name = name
        self._signal = signal
        self._roads = roads
        self._stated = stated
        self._noise = NOISE_SHARE * np.nansum(totals)
        self._counts = {
            side: {turn: n for turn, n in zip(COUNTED_TURNS, row, strict=True) if not np.isnan(n)}
            for side, row in zip(SIDES, totals, strict=True)
            if not np.isnan(row).all() and stated.get(side) != IGNORE
        }
        self._junctions = {roads[road].end for road in controlled}
        self._ways = self._ways_through()
        headings = np.radians([roads[entry].heading_out_deg for entry in self._ways])
        self._rotation_deg = (
            float(np.degrees(np.angle(np.exp(4j * headings).sum()))) / 4
        )  # against the compass

    def add_to(self, match: Match) -> None:
        approaches = self._approaches()
        for side, counts in self._counts.items():
            entry = approaches.get(side)
            ways = self._turns(side, entry)[0] if entry else {}
            if entry:
                match.closed |= {(entry, following) for following in self._roads[entry].after}
            if entry and "uturn" not in counts and f"{side} left" not in self._stated:
                # Counts that have no U-turns include them in the left turns, also where those are all there is.
                for exit_, joint in self._roads[entry].after.items():
                    if joint.angle_deg == U_TURN_DEG:
                        ways.setdefault("left", (entry, exit_))
            if "left" in ways and self._stated.get(f"{side} uturn") != IGNORE:
                ways.setdefault("uturn", ways["left"])
            numbers: dict[Way, int] = {}
            for turn in (turn for turn in COUNTED_TURNS if turn in ways and turn in counts):
                if ways[turn] not in numbers:
                    numbers[ways[turn]] = len(match.places)
                    match.places.append(Place(ways[turn], self._name, side, turn))
                    match.closed.add((ways[turn][0], ways[turn][1]))
                match.place_of[self._name, side, turn] = numbers[ways[turn]]
        self._report(match, approaches)

    def _ways_through(self) -> dict[str, dict[str, Way]]:
        """For each road that ends at the signal, the way to each road that leaves it."""
        inside = self._junctions
        entries = [
            name for name, road in self._roads.items() if road.end in inside and road.start not in inside
        ]
        exits = [
            name for name, road in self._roads.items() if road.start in inside and road.end not in inside
        ]
        ways = {}
        for entry in entries:
            direct = {way[-1]: way for way in self._spread(entry, exits, within=inside)}
            for exit_ in exits:
                if exit_ not in direct and (slip := self._slip_road(entry, exit_)):
                    direct[exit_] = slip
            ways[entry] = direct
        return ways

    def _spread(self, start: str, ends: Sequence[str], within: set[str] | None = None) -> Iterator[Way]:
        """The way of fewest roads to each of ``ends``: over the junctions ``within``, or else a short one."""
        seen = {start}
        queue: collections.deque[tuple[Way, float]] = collections.deque([((start,), 0.0)])
        while queue:
            way, length_m = queue.popleft()
            last = self._roads[way[-1]]
            for name in last.after if within else last.joined(upstream=False):
                if name in seen:
                    continue
                seen.add(name)
                further_m = length_m + self._roads[name].length_m
                if name in ends:
                    yield (*way, name)
                elif self._roads[name].end in within if within else further_m < _SLIP_ROAD_WITHIN_M:
                    queue.append(((*way, name), further_m))

    def _slip_road(self, entry: str, exit_: str) -> Way | None:
        """A way that branches off shortly before the signal, and joins the exit at or shortly after it."""
        if abs(turning_deg(self._roads[entry], self._roads[exit_])) > U_TURN_DEG - _DOUBTFUL_SKEW_DEG:
            return None
        before, after = self._arm(entry, upstream=True), self._arm(exit_, upstream=False)
        ways = (way for start in before[1:] for way in self._spread(start, after))
        return next((way for way in ways if not set(way[1:]) & set(before)), None)

    def _arm(self, road: str, upstream: bool) -> list[str]:
        arm = [road]
        while sum(self._roads[name].length_m for name in arm) < _SLIP_ROAD_WITHIN_M:
            following = self._roads[arm[-1]].straight_on(upstream)
            if following is None or following in arm:
                break
            arm.append(following)
        return arm

    def _skew_deg(self, side: str, entry: str) -> float:
        return difference_deg(self._roads[entry].heading_out_deg + 180, 90 * SIDES.index(side))

    def _angle_deg(self, side: str, entry: str, exit_: str) -> float:
        """How far traffic turns, as it would if the approach lay square to the rest of the junction."""
        joint = self._roads[entry].after.get(exit_)
        if joint and joint.angle_deg == U_TURN_DEG:
            return U_TURN_DEG
        own_skew_deg = self._skew_deg(side, entry) - self._rotation_deg
        angle_deg = turning_deg(self._roads[entry], self._roads[exit_])
        return angle_deg + own_skew_deg if abs(own_skew_deg) <= _MOST_SKEW_DEG else angle_deg

    def _approaches(self) -> dict[str, str]:
        """The road of each side."""
        stated = {side: self._stated[side] for side in self._counts if side in self._stated}
        for side, road in stated.items():
            if road not in self._ways or list(stated.values()).count(road) > 1:
                raise InputError(
                    f"`match` puts {self._name}:{side} on {road!r}. Each side needs a road of its own among "
                    f"those that end at signal {self._signal}: {listing(self._ways)}."
                )
        sides = [side for side in self._counts if side not in stated]
        entries = [entry for entry in self._ways if entry not in stated.values()]
        costs = np.zeros((len(sides), len(entries)))
        for (i, side), (j, entry) in itertools.product(enumerate(sides), enumerate(entries)):
            costs[i, j] = _skew_cost(self._skew_deg(side, entry)) + self._turns(side, entry, trying=True)[1]
            approach = self._roads[entry]
            has_signal = any(joint.signal for joint in approach.after.values())
            costs[i, j] += _MINOR_COST * (1 / approach.lanes + (not has_signal))
        unmatched = [
            self._unmatched_cost(sum(counts.values())) + sum(map(self._unmatched_cost, counts.values()))
            for counts in (self._counts[side] for side in sides)
        ]
        rows, columns, _ = _assign(costs, unmatched)
        return stated | {sides[i]: entries[j] for i, j in zip(rows, columns, strict=True)}

    def _turns(self, side: str, entry: str, trying: bool = False) -> tuple[dict[str, Way], float]:
        """The way of each turn if ``side`` is on ``entry``, and how badly they fit."""
        ways = self._ways[entry]
        stated = {turn: self._stated.get(f"{side} {turn}") for turn in self._counts[side]}
        for turn, road in stated.items():
            if road and road != IGNORE and road not in ways:
                if trying:
                    return {}, np.inf
                raise InputError(
                    f"`match` sends {self._name}:{side} {turn} to {road!r}, but {entry} leads to {listing(ways)}."
                )
        turns = [turn for turn, road in stated.items() if not road]
        exits = list(ways)
        costs = np.zeros((len(turns), len(exits)))
        for (i, turn), (j, exit_) in itertools.product(enumerate(turns), enumerate(exits)):
            costs[i, j] = _skew_cost(difference_deg(self._angle_deg(side, entry, exit_), _TURN_DEG[turn]))
        rows, columns, cost = _assign(
            costs, [self._unmatched_cost(self._counts[side][turn]) for turn in turns]
        )
        found = {turns[i]: ways[exits[j]] for i, j in zip(rows, columns, strict=True)}
        return found | {turn: ways[road] for turn, road in stated.items() if road in ways}, cost

    def _unmatched_cost(self, vehicles: float) -> float:
        """A turn with hardly any vehicles must not push a busy one off its road."""
        return _USED_COST if vehicles > self._noise / 10 else _UNUSED_COST

    def _report(self, match: Match, approaches: dict[str, str]) -> None:
        lost = {
            (side, turn): vehicles
            for side, counts in self._counts.items()
            for turn, vehicles in counts.items()
            if vehicles
            and (self._name, side, turn) not in match.place_of
            and self._stated.get(f"{side} {turn}") != IGNORE
        }
        if sum(lost.values()) > self._noise:
            side, turn = max(lost, key=lost.__getitem__)
            key = f"{self._name}:{side}" + (f" {turn}" if side in approaches else "")
            roads = self._ways[approaches[side]] if side in approaches else self._ways
            raise InputError(
                f"Site {self._name} has {lost[side, turn]:,.0f} vehicles on {side} {turn}, but signal "
                f"{self._signal} has no road for that. Its approaches are matched as "
                f"{listing(f'{side}={road}' for side, road in approaches.items()) or 'none'}. Name one of "
                f'{listing(roads)} with `match={{"{key}": "ROAD"}}`, or leave those vehicles out with '
                f'`match={{"{key}": "{IGNORE}"}}`.'
            )
        if lost:
            turns = listing(f"{n:,.0f} on {side} {turn}" for (side, turn), n in lost.items())
            log.warning("Site %s: left out, vehicles on turns that the network lacks: %s.", self._name, turns)
        guessed = [abs(self._skew_deg(side, road)) for side, road in approaches.items()]
        if not self._stated and min(guessed, default=0) > _DOUBTFUL_SKEW_DEG:
            log.warning(
                "Site %s: every arm is diagonal, so check its sides, and correct them with `match`: %s.",
                self._name,
                listing(f"{side}={road}" for side, road in approaches.items()),
            )


def _skew_cost(skew_deg: float) -> float:
    return (skew_deg / _MOST_SKEW_DEG) ** 2 if abs(skew_deg) <= _MOST_SKEW_DEG else np.inf


def _assign(costs: Floats, unmatched: Sequence[float]) -> tuple[Ints, Ints, float]:
    """The cheapest one-to-one match of rows to columns, in which a row may pay to stay unmatched."""
    padded = np.hstack([costs, np.where(np.eye(len(unmatched), dtype=bool), unmatched, np.inf)])
    rows, columns = linear_sum_assignment(padded)
    real = columns < costs.shape[1]
    return rows[real], columns[real], float(padded[rows, columns].sum())


def _pairs(given: Pairs, name: str) -> dict[str, str]:
    """``KEY=VALUE`` texts, or a mapping, as a dict. A text without ``=`` has the empty key."""
    if isinstance(given, Mapping):
        return {str(key): str(value) for key, value in given.items()}
    texts = [given] if isinstance(given, str) else given or ()
    pairs = {key.strip(): value.strip() for key, _, value in (str(text).rpartition("=") for text in texts)}
    if len(pairs) < len(texts):
        raise InputError(f"`{name}` says twice where one thing is: {listing(texts)}.")
    return pairs


def _corrections(given: Pairs, signals: dict[str, str]) -> dict[str, dict[str, str]]:
    """By site, what ``S`` or ``S left`` is said to be."""
    known = {*SIDES, *(f"{side} {turn}" for side in SIDES for turn in COUNTED_TURNS)}
    stated: dict[str, dict[str, str]] = {}
    for key, road in _pairs(given, "match").items():
        site, _, movement = key.rpartition(":")
        site = site.strip() or (next(iter(signals)) if len(signals) == 1 else "")
        movement = " ".join(movement.split()).capitalize()
        if site not in signals or movement not in known:
            raise InputError(
                f"`match` names {key or road!r}. Write SITE:SIDE=ROAD or SITE:SIDE TURN=ROAD, as in "
                f'`match={{"{next(iter(signals))}:S left": "ROAD"}}`. The sites are {listing(signals)}.'
            )
        stated.setdefault(site, {})[movement] = road
    return stated
