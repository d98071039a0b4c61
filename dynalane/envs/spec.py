"""What a controller is told of the junctions that it controls."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.control.features import Array, View
from dynalane.envs.control.state import Shape, State
from dynalane.envs.episode import Flows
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
        timing: For each field of ``Timing``, and ``duration_s``, an array over junctions.
    """

    def __init__(
        self, state: State, shape: Shape, signals: Sequence[Signal], flows: Sequence[Callable[[], Flows]]
    ) -> None:
        self.shape, self.signals, self._flows = shape, list(signals), [functools.cache(get) for get in flows]
        junction, lanes = state.junction, state.lane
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
        names = ("step_s", "min_green_s", "yellow_s", "all_red_s", "max_red_s", "hold_s", "duration_s")
        self.timing: dict[str, NDArray[np.int64]] = {name: junction[name].astype(np.int64) for name in names}

    def __len__(self) -> int:
        return len(self.signals)

    def expected(self, junction: int) -> Flows:
        """The demand that a planner would expect at one junction of the batch."""
        return self._flows[junction]()

    def view(self, observations: Array) -> View[Array]:
        """Observations by name and in natural units."""
        return View(observations, self.shape)

    def split(self, masks: Array) -> tuple[Array, Array]:
        """Flat masks as ``[..., phase]`` and ``[..., dynamic lane, mode]``."""
        phases = self.shape.phases
        return masks[..., :phases], masks[..., phases:].reshape(
            *masks.shape[:-1], self.shape.dynamic_lanes, 2
        )
