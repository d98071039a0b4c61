"""A beam search whose candidates are the members of one world on the fast engine."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.snapshots import copy_members, restore_snapshot, take_snapshot
from dynalane.envs.world import World


class Beam:
    """Candidates that all play the episode of ``seed`` on one junction. At first there is one.

    Attributes:
        alive: The members that hold a candidate. The others run on, and are ignored.
        cost: ``[member]`` what each has run up; the caller adds to it.
        trace: ``[member]`` a number that each candidate hands on to those that come from it.
    """

    def __init__(self, world: World, seed: int) -> None:
        self.world = world
        world.reset({0: seed})
        restore_snapshot(world, take_snapshot(world, [0]), list(range(world.rows)))
        self.alive = np.zeros(1, np.int64)
        self.cost = np.zeros(world.rows)
        self.trace = np.zeros(world.rows, np.uint64)
        self._history: list[tuple[NDArray[np.int16], NDArray[np.int16]]] = []

    def branch(self, ranked: NDArray[np.int64], options: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Give each of the first candidates of ``ranked`` a member for each of its options, while there is room.

        Args:
            options: ``[member, option]`` whether it has that option.

        Returns:
            ``[member]`` the option that it is to take.
        """
        members = self.world.rows
        kept = ranked[options[ranked].sum(1).cumsum() <= members]
        places, chosen = np.nonzero(options[kept])
        parents = kept[places]
        is_copy = np.diff(places, prepend=-1) == 0  # a candidate takes its first option where it is
        is_free = np.ones(members, np.bool_)
        is_free[kept] = False
        self.alive = parents.copy()
        self.alive[is_copy] = targets = np.flatnonzero(is_free)[: is_copy.sum()]
        copy_members(self.world, parents[is_copy], targets)
        self.cost[self.alive] = self.cost[parents]
        self.trace[self.alive] = self.trace[parents]
        came_from = np.zeros(members, np.int16)
        came_from[self.alive] = parents
        choices = np.zeros(members, np.int64)
        choices[self.alive] = chosen
        self._history.append((came_from, choices.astype(np.int16)))
        return choices

    def ranked(self, scores: NDArray[Any], groups: NDArray[Any], each: int) -> NDArray[np.int64]:
        """The candidates from the lowest score up, but with the best ``each`` of every group before all others.

        Of those with the same ``trace``, only the best is listed.
        """
        order = self.alive[np.argsort(scores[self.alive], kind="stable")]
        order = order[np.sort(np.unique(self.trace[order], return_index=True)[1])]
        by_group = np.argsort(groups[order], kind="stable")
        sorted_groups = groups[order][by_group]
        rank = np.empty(len(order), np.int64)
        rank[by_group] = np.arange(len(order)) - np.searchsorted(sorted_groups, sorted_groups)
        return np.asarray(order[np.argsort(np.minimum(rank, each), kind="stable")])

    def best_choices(self) -> NDArray[np.int64]:
        """The option that the cheapest candidate took at each branching."""
        member = self.alive[self.cost[self.alive].argmin()]
        taken = []
        for came_from, choices in reversed(self._history):
            taken.append(choices[member])
            member = came_from[member]
        return np.array(taken[::-1], np.int64)
