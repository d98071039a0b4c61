"""What a controller is told of the junctions that it controls."""

import functools
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.control.features import Array, View
from dynalane.envs.control.state import Shape, State
from dynalane.envs.episode import Episode, Flows
from dynalane.envs.roads import NOWHERE, Roads, batch_roads
from dynalane.envs.sensing.lane_view import LaneReadings, LaneView
from dynalane.errors import InputError
from dynalane.sumo_networks.topology import PERMITTED, PROTECTED, Signal


class Spec:
    """The layout, timing and *expected* demand of a batch of junctions; never a seed's own vehicles.

    Arrays have the junction as their first axis and are padded to ``shape``.

    Attributes:
        signals: Each junction's names, links and geometry.
        serves: ``[phase, movement]`` whether the phase gives the movement green.
        protects: ``[phase, movement]`` whether that green has priority.
        has_phase: ``[phase]`` whether the junction has this phase; ``has_movement`` and ``has_lane`` likewise.
        signalled: ``[movement]`` whether some phase stops it.
        fixed_lanes: ``[movement]`` the lanes that always serve it.
        lane_movements: ``[dynamic lane, mode]`` the movement that the lane serves.
        barred: ``[phase, dynamic lane, mode]`` whether the phase may not run with the lane in that mode.
        min_green_s: ``[phase]`` the shortest green, which is above ``timing``'s where pedestrians need more.
        timing: For each field of ``Timing``, and ``duration_s``, an array over junctions.

    Args:
        episodes: One for each member. ``state`` has a row for each of their signals.
        rows: The rows that make up this batch.
        world: The world in which the episodes run, if they do.
    """

    def __init__(
        self, state: State, shape: Shape, episodes: Sequence[Episode], rows: Sequence[int], world: Any = None
    ) -> None:
        self._world = world and weakref.ref(world)
        per_member = len(episodes[0].network.signals)
        self.shape = shape
        self._rows = list(rows)
        self._episodes = [episodes[row // per_member] for row in rows]
        self.signals: list[Signal] = [
            episode.signals[row % per_member] for episode, row in zip(self._episodes, rows, strict=True)
        ]
        self._expected: dict[int, Flows] = {}
        state = State(*(array[self._rows] for array in state))
        junction = state.junction
        lanes = state.lane
        self.serves: NDArray[np.bool_] = state.phase_movement >= PERMITTED
        self.protects: NDArray[np.bool_] = state.phase_movement == PROTECTED
        self.has_phase: NDArray[np.bool_] = np.arange(shape.phases) < junction["phases"][:, None]
        self.has_movement: NDArray[np.bool_] = np.arange(shape.movements) < junction["movements"][:, None]
        self.has_lane: NDArray[np.bool_] = np.arange(shape.dynamic_lanes) < junction["dynamic_lanes"][:, None]
        self.signalled: NDArray[np.bool_] = state.movement["signalled"] > 0
        self.fixed_lanes: NDArray[np.int64] = state.movement["fixed_lanes"].astype(np.int64)
        self.lane_movements: NDArray[np.int64] = np.stack([lanes["straight"], lanes["left"]], -1).astype(
            np.int64
        )
        self.barred: NDArray[np.bool_] = state.barred[..., None] & np.array([1, 2]) > 0
        self.min_green_s: NDArray[np.int64] = state.phase["min_green_s"].astype(np.int64)
        names = ("step_s", "min_green_s", "yellow_s", "all_red_s", "max_red_s", "hold_s", "duration_s")
        self.timing: dict[str, NDArray[np.int64]] = {name: junction[name].astype(np.int64) for name in names}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_world": None}

    def __len__(self) -> int:
        return len(self.signals)

    def expected(self, junction: int) -> Flows:
        """The demand that a planner would expect at one junction of the batch."""
        if junction not in self._expected:
            episode = self._episodes[junction]
            signals = episode.network.signals
            self._expected[junction] = episode.expected_flows(signals[self._rows[junction] % len(signals)])
        return self._expected[junction]

    @functools.cached_property
    def exit_lanes(self) -> NDArray[np.int64]:
        """``[junction, movement]`` the lanes of the road that the movement leads into."""
        lanes = np.zeros(self.has_movement.shape, np.int64)
        for j, signal in enumerate(self.signals):
            lanes[j, : len(signal.movements)] = _exit_lanes(signal)
        return lanes

    @functools.cached_property
    def roads(self) -> Roads:
        """The size of each movement's approach and exit, and the approach that the exit leads to."""
        return batch_roads([episode.network for episode in self._episodes], self._rows, self.shape.movements)

    @functools.cached_property
    def feeds(self) -> NDArray[np.int64]:
        """``[junction, movement]`` the junction that the movement's traffic comes to next, or -1 for none.

        Where its road forks towards several signals, this is the nearest. Only junctions of this batch count.
        """
        roads = self.roads
        junction_of = np.full(roads.size, -1)
        junction_of[roads.approach] = np.arange(len(self))[:, None]
        junction_of[NOWHERE] = -1
        return junction_of[roads.ahead]

    @functools.cached_property
    def neighbours(self) -> list[list[int]]:
        """For each junction, the others that it feeds or is fed by, in rising order."""
        joined: list[set[int]] = [set() for _ in self.signals]
        for j, fed in enumerate(self.feeds.tolist()):
            for other in set(fed) - {-1, j}:
                joined[j].add(other)
                joined[other].add(j)
        return [sorted(others) for others in joined]

    def view(self, observations: Array) -> View[Array]:
        """Observations by name and in natural units. That of the latest ones also has counts by lane."""
        return LaneView(observations, self.shape, self._lanes_behind)

    def split(self, masks: Array) -> tuple[Array, Array]:
        """Flat masks as ``[..., phase]`` and ``[..., dynamic lane, mode]``."""
        phases = self.shape.phases
        return masks[..., :phases], masks[..., phases:].reshape(
            *masks.shape[:-1], self.shape.dynamic_lanes, 2
        )

    def _lanes_behind(self, observations: Any) -> LaneReadings:
        lanes: LaneReadings = world_of(self).lanes_behind(self._rows, observations)
        return lanes


def world_of(spec: Spec) -> Any:
    """The ``World`` that ``spec`` is of. A controller that reads it knows more than any real one could."""
    world = spec._world and spec._world()
    if world is None:
        raise InputError("This needs the spec of a running environment.")
    return world


@functools.lru_cache(maxsize=1024)
def _exit_lanes(signal: Signal) -> list[int]:
    """For each movement, how many lanes of its exit some link of the signal leads into. Pavements are not."""
    lanes_of = Counter(lane.edge for lane in {link.target for link in signal.links})
    exit_of = {link.movement: link.target.edge for link in signal.links}
    return [lanes_of[exit_of[m]] for m in range(len(signal.movements))]


def approach_owners(signals: Sequence[Signal]) -> dict[str, int]:
    """The signal that each approach edge counts for: the nearest, if it leads to several."""
    claims = [(metres, edge, s) for s, signal in enumerate(signals) for edge, metres in signal.zone.items()]
    return {edge: s for _, edge, s in sorted(claims, reverse=True)}
