"""What can be asked of one environment, whether it stands alone or is a member of a vector environment."""

import functools
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from dynalane.envs.batch import Batch
from dynalane.envs.control.features import HIGH, View, observation_size
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.sensing.lane_view import LaneView
from dynalane.envs.spec import Spec
from dynalane.envs.world import episode_spec
from dynalane.errors import InputError


class Member:
    """One member of a batch.

    Attributes:
        signal_ids: The controlled signals, in the order of their rows.
        observation_function: The ``observation`` that the environment was made with, if any.
    """

    def __init__(self, batch: Batch, member: int) -> None:
        self.world = batch.world
        self.render_mode = batch.render_mode
        self.observation_function = batch.task.observation_function
        self._batch = batch
        self._member = member
        signals = self.scenario.networks()[0].signals
        self.signal_ids = [signals[s].id for s in batch.signal_indices]

    @property
    def scenario(self) -> Scenario:
        """The scenario that its episodes come from."""
        return self.world.scenarios[self._member]

    @property
    def junction_spec(self) -> Spec:
        """What a controller's ``reset`` takes: a batch with a junction for each controlled signal."""
        return self.world.spec(self._batch.world_rows[self._member].tolist())

    @functools.cached_property
    def neighbours(self) -> dict[str, list[str]]:
        """For each controlled signal, the controlled signals that it sends traffic to or takes traffic from."""
        joined = episode_spec(self.scenario).neighbours
        id_of = dict(zip(self._batch.signal_indices, self.signal_ids, strict=True))
        return {name: [id_of[other] for other in joined[s] if other in id_of] for s, name in id_of.items()}

    @property
    def sumo(self) -> Any:
        """The running SUMO, with TraCI's domains: ``env.unwrapped.sumo.vehicle.getIDList()``."""
        return self.world.sumo(self._member)

    @functools.cached_property
    def state_space(self) -> spaces.Box:
        """The space of :meth:`state`."""
        return spaces.Box(0, HIGH, (self.world.signals * observation_size(self.world.shape),), np.float32)

    def state(self) -> NDArray[np.float32]:
        """For a central critic: the default observation of every signal, controlled or not, with no sensors between."""
        rows = self._running_rows("state")
        return np.ravel(self.world.observe(None, rows, exact=True).observation[rows])

    def metrics(self) -> dict[str, Any]:
        """The measures of the episode so far."""
        self._running_rows("metrics")
        return self.world.metrics(self._member)

    def breakdown(self) -> list[dict[str, Any]]:
        """Queue and delay in the episode so far, with a row for each signal and each of its movements."""
        self._running_rows("breakdown")
        return self.world.breakdown(self._member)

    def action_masks(self) -> NDArray[np.bool_]:
        """What the next action may choose: for each signal, a flag for each phase, then two for each dynamic lane."""
        flags = self._batch.masks.shape[1]
        return self._batch.masks.reshape(-1, *self._batch.signal_axis, flags)[self._member].copy()  # type: ignore[no-any-return]

    def view(self, observation: Any = None) -> View[Any]:
        """Default observations, or else the present ones, by name and in natural units: ``view().waiting``."""
        rows = self._batch.world_rows[self._member]
        if observation is None:
            self._running_rows("view")
            observation = (
                self.world.observe(None, rows.copy()).observation[rows].reshape(*self._batch.signal_axis, -1)
            )
        return LaneView(observation, self.world.shape, functools.partial(self.world.lanes_behind, rows))

    def render(self) -> Any:
        """A picture of the roads, if ``render_mode`` is ``"rgb_array"``. It needs no display."""
        if self.render_mode != "rgb_array":
            return None
        from dynalane.envs.drawing import draw

        self._running_rows("render")
        return draw(self.world, self._member)

    def _running_rows(self, method: str) -> NDArray[np.int64]:
        if self._member not in self.world.episodes:
            raise InputError(f"Call reset() before {method}().")
        return self.world.rows_of([self._member])
