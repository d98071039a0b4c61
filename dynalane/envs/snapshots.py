"""Saving members of a world as they stand, and putting them back, into themselves or into others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.episode import Episode
from dynalane.envs.world import World
from dynalane.errors import InputError

SeedState = dict[str, Any]
"""The state of the generator from which a member draws the seeds of its later episodes."""


class Snapshot(NamedTuple):
    """Some members at one moment. It never changes, and can be restored any number of times.

    Attributes:
        layout: That of the world; it fits any other that has the same.
        tables: Their rows of ``World.tables``.
        vehicles: What the engine keeps of them.
        seed_states: For each, if an environment took the snapshot.
    """

    layout: tuple[Any, ...]
    episodes: list[Episode]
    tables: list[NDArray[np.uint8]]
    vehicles: Any
    seed_states: Sequence[SeedState] = ()

    def __repr__(self) -> str:
        return f"<Snapshot of {len(self.episodes)} environment(s)>"


def take_snapshot(world: World, members: list[int], seed_states: Sequence[SeedState] = ()) -> Snapshot:
    """``members`` as they stand."""
    if not world.episodes.keys() >= set(members):
        raise InputError("Call reset() before snapshot().")
    index = _index(members)
    vehicles = world.engine.save(members)
    episodes = [world.episodes[member] for member in members]
    return Snapshot(
        world.layout, episodes, [table[index].copy() for table in world.tables], vehicles, seed_states
    )


def restore_snapshot(world: World, saved: Snapshot, members: list[int]) -> None:
    """Put each saved member into one of ``members`` or, if just one was saved, that one into them all."""
    if not isinstance(saved, Snapshot):
        raise InputError(f"restore takes what snapshot() gave, not {saved!r:.80}.")
    if len(saved.episodes) not in (1, len(members)):
        raise InputError(
            f"The snapshot has {len(saved.episodes)} environments, which cannot be restored into {len(members)}."
        )
    if saved.layout != world.layout:
        raise InputError(
            "The snapshot is of an environment with other roads, `signals`, `phases` or `sensors` than this one."
        )
    world.engine.restore(saved.vehicles, members)
    index = _index(members)
    for table, rows in zip(world.tables, saved.tables, strict=True):
        table[index] = rows
    world.episodes.update(zip(members, for_each(saved.episodes, members), strict=True))


def copy_members(world: World, sources: NDArray[np.int64], targets: NDArray[np.int64]) -> None:
    """Make each target the same as its source, at the least cost. No member may be among both.

    A target must be in its source's episode already, as after restoring one snapshot into both.
    """
    world.engine.copy_members(sources, targets)
    for table in world.tables:
        table[targets] = table[sources]


def for_each(saved: Sequence[Any], members: list[int]) -> Sequence[Any]:
    """``saved`` with an entry for each of ``members``: a single one is repeated."""
    return [*saved] * len(members) if len(saved) == 1 else saved


def _index(members: list[int]) -> slice | NDArray[np.int64]:
    return slice(members[0], members[0] + 1) if len(members) == 1 else np.array(members)
