"""How many vehicles take each leg: the fewest journeys that reproduce the counts.

This is a minimum-cost flow for each quarter hour, which SciPy's HiGHS solves in whole vehicles.
"""

import collections
import functools
import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from dynalane.flows.intervals import Flags, Floats, Ints
from dynalane.flows.routes.legs import OUTSIDE, REACH_M, Legs
from dynalane.flows.routes.road_counts import RoadCounts, running_total
from dynalane.flows.routes.roads import Way

BLOCK_S = 900
"""Neighbours are balanced over this long. In less, they differ by whole platoons that are on their way."""
_JOURNEY_COST_M = 2 * REACH_M
_MISS_COST_M = 10 * _JOURNEY_COST_M
_UNKNOWNS_PER_PROBLEM = 5000  # small blocks are solved together, which saves the solver's set-up


@dataclass(frozen=True, eq=False)
class Fit:
    """Flows that balance at every point.

    Attributes:
        counts: What passes each place. It differs from what was counted only where counts contradict one
            another, as a road's and those of its turns can.
        blocks: ``[blocks + 1]`` indices into ``counts.edges_s``.
        on_legs: ``[blocks, legs]`` vehicles.
    """

    legs: Legs
    counts: RoadCounts
    blocks: Ints
    on_legs: Ints

    @property
    def edges_s(self) -> Ints:
        """The boundaries of the blocks."""
        return self.counts.edges_s[self.blocks]

    @property
    def journeys(self) -> int:
        """How many vehicles there are."""
        return int(self.on_legs[:, [leg.start == OUTSIDE for leg in self.legs.legs]].sum())

    @functools.cached_property
    def on_joints(self) -> dict[Way, Floats]:
        """``[intervals]`` vehicles from each road into the next."""
        lengths_s = np.diff(self.counts.edges_s)
        block_of = np.repeat(np.arange(len(self.on_legs)), np.diff(self.blocks))
        on_legs = self.on_legs[block_of] * (lengths_s / np.diff(self.edges_s)[block_of])[:, None]
        ways = [place.way for place in self.legs.places] + [leg.way for leg in self.legs.legs]
        flows: dict[Way, Floats] = collections.defaultdict(lambda: np.zeros(len(lengths_s)))
        for way, vehicles in zip(ways, np.hstack([self.counts.vehicles, on_legs]).T, strict=True):
            for pair in itertools.pairwise(way):
                flows[pair] += vehicles
        return dict(flows)


def fit_counts(legs: Legs, counts: RoadCounts) -> Fit:
    """Join as many of the counted vehicles as possible to the next place along their road."""
    blocks = _blocks(counts)
    counted = np.add.reduceat(counts.vehicles, blocks[:-1])
    at_places, on_legs = _solve(legs, counted, counts.known[blocks[:-1]])
    if not np.array_equal(at_places, counted):
        counts = _adjusted(counts, blocks, at_places)
    return Fit(legs, counts, blocks, on_legs)


def _blocks(counts: RoadCounts) -> Ints:
    """Runs of intervals that last ``BLOCK_S``, and in which the same places are counted."""
    changes = np.r_[True, (counts.known[1:] != counts.known[:-1]).any(axis=1)]
    firsts = [0]
    for k in range(1, len(changes)):
        if changes[k] or counts.edges_s[k] - counts.edges_s[firsts[-1]] >= BLOCK_S:
            firsts.append(k)
    return np.array([*firsts, len(changes)])


def _solve(legs: Legs, counted: Ints, known: Flags) -> tuple[Ints, Ints]:
    """``[blocks, places]`` and ``[blocks, legs]`` vehicles. The unknowns are the legs, and each count's miss."""
    places = _incidence(legs.starts, legs.ends, legs.points)
    on_legs = _incidence([leg.start for leg in legs.legs], [leg.end for leg in legs.legs], legs.points)
    balance = sparse.hstack([on_legs, places, -places])
    leg_costs = [leg.cost_m + _JOURNEY_COST_M * (leg.start == OUTSIDE) for leg in legs.legs]
    trust = np.array(
        [2 if len(place.way) > 1 else 1 for place in legs.places]
    )  # a turn's count over a road's
    miss_costs = 1 + known * trust * _MISS_COST_M
    costs = np.hstack([np.tile(leg_costs, (len(counted), 1)), miss_costs, miss_costs])
    most = np.full(costs.shape, np.inf)
    most[:, -len(legs.places) :] = counted

    flows = np.zeros(costs.shape, np.int64)
    step = max(1, _UNKNOWNS_PER_PROBLEM // costs.shape[1])
    for first in range(0, len(counted), step):
        rows = slice(first, first + step)
        result = linprog(
            costs[rows].ravel(),
            A_eq=sparse.kron(sparse.identity(len(costs[rows])), balance, "csc"),
            b_eq=-(places @ counted[rows].T).T.ravel(),
            bounds=np.c_[np.zeros(most[rows].size), most[rows].ravel()],
            method="highs-ds",  # the simplex method ends on a vertex, and those of a flow problem are whole
        )
        flows[rows] = result.x.round().reshape(-1, costs.shape[1])
    more, fewer = np.split(flows[:, len(legs.legs) :], 2, axis=1)
    return counted + more - fewer, flows[:, : len(legs.legs)]


def _incidence(starts: list[int], ends: list[int], points: int) -> sparse.csr_array:
    """``[points, stretches]``: 1 where a stretch ends, and -1 where it starts."""
    rows = np.r_[starts, ends]
    columns = np.tile(np.arange(len(starts)), 2)
    signs = np.repeat([-1, 1], len(starts))
    inside = rows != OUTSIDE
    return sparse.csr_array((signs[inside], (rows[inside], columns[inside])), (points, len(starts)))


def _adjusted(counts: RoadCounts, blocks: Ints, totals: Ints) -> RoadCounts:
    """The counts with each block's sum changed to its total, and spread over its intervals as before."""
    vehicles = counts.vehicles.copy()
    for total, (first, last) in zip(totals, itertools.pairwise(blocks), strict=True):
        own = counts.vehicles[first:last]
        shape = running_total(np.where(own.any(axis=0), own, 1))
        vehicles[first:last] = np.diff(np.round(shape * total / shape[-1]), axis=0)
    return RoadCounts(
        counts.edges_s, vehicles, np.minimum(counts.heavy, vehicles), counts.known, counts.clock_s
    )
