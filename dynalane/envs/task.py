"""The observation and reward that an environment presents: the default ones, or a user's functions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from dynalane.envs.control.features import HIGH, View, observation_size
from dynalane.envs.control.step import Outcome
from dynalane.envs.sensing.lane_view import LaneView
from dynalane.envs.world import World
from dynalane.errors import InputError

ObservationFn = Callable[[View[Any]], ArrayLike | Mapping[str, ArrayLike]]
"""From the named view of a batch to ``[junction, ...]`` observations, or to a dict of such arrays."""
RewardFn = Callable[[View[Any], NDArray[np.float64]], ArrayLike]
"""From the named view of a batch and its default rewards to ``[junction]`` rewards."""

_CUSTOM_BOUND = 1e9


class Task:
    """Turns the rules' outcome for some ``rows`` of a world into what their agents see and earn."""

    def __init__(
        self,
        world: World,
        rows: NDArray[np.int64],
        observation: ObservationFn | None,
        reward: RewardFn | None,
    ) -> None:
        for name, function in (("observation", observation), ("reward", reward)):
            if function is not None and not callable(function):
                raise InputError(f"`{name}` is a function of the named view, not {function!r}.")
        self.world = world
        self.shape = shape = world.shape
        self.world_rows = rows
        self.rows = len(rows)
        self.observation_function = observation
        self.reward_function = reward
        self._shapes: Any = None
        if observation:
            with np.errstate(all="ignore"):
                example = self._observe(
                    observation, np.zeros((self.rows, observation_size(shape)), np.float32)
                )
            self._shapes = each_array(np.shape, example)

    def observation_space(self, leading: tuple[int, ...] = ()) -> spaces.Box | spaces.Dict:
        """A new space for one junction's observation, or for an array of ``leading`` junctions."""
        if self._shapes is None:
            return spaces.Box(0, HIGH, (*leading, observation_size(self.shape)), np.float32)

        def box(shape: tuple[int, ...]) -> spaces.Box:
            return spaces.Box(-_CUSTOM_BOUND, _CUSTOM_BOUND, (*leading, *shape[1:]), np.float32)

        boxes = each_array(box, self._shapes)
        return spaces.Dict(boxes) if isinstance(boxes, dict) else boxes

    def observations(self, out: Outcome, leading: tuple[int, ...] | None = None) -> Any:
        """``[junction, ...]`` observations, or with the junctions arranged as ``leading``."""
        if self.observation_function is None:
            return out.observation if leading is None else out.observation.reshape((*leading, -1))
        seen = self._observe(self.observation_function, out.observation)
        if (shapes := each_array(np.shape, seen)) != self._shapes:
            raise InputError(f"`observation` must keep its shape: it gave {self._shapes}, and now {shapes}.")
        if leading is None:
            return seen
        return each_array(lambda array: array.reshape(leading + array.shape[1:]), seen)

    def rewards(self, out: Outcome) -> Any:
        """``[junction]`` rewards. Sensors never change them."""
        if self.reward_function is None:
            return out.reward
        exact = out.observation
        if self.world.sight.readings:
            exact = self.world.observe(None, self.world_rows, exact=True).observation[self.world_rows]
        given = self.reward_function(self._view(exact, exact=True), out.reward)
        rewards = number_array(given, "`reward` must return an array of numbers")
        if np.atleast_1d(rewards).shape != (self.rows,):
            raise InputError(
                f"`reward` must return one number for each junction, of shape ({self.rows},), not {rewards.shape}."
            )
        return rewards.astype(np.float64).reshape(self.rows)

    def _observe(self, function: ObservationFn, default: NDArray[np.float32]) -> Any:
        return each_array(self._with_rows, function(self._view(default, exact=False)))

    def _view(self, observations: NDArray[np.float32], *, exact: bool) -> View[Any]:
        return LaneView(observations, self.shape, lambda _: self.world.sight.lanes(self.world_rows, exact))

    def _with_rows(self, values: Any) -> NDArray[np.float32]:
        array = number_array(values, "`observation` must return an array of numbers")
        if array.shape[:1] != (self.rows,):
            raise InputError(
                f"`observation` must return a row for each junction, of shape ({self.rows}, ...), not {array.shape}."
            )
        return array.astype(np.float32)


def each_array(function: Callable[[Any], Any], observations: Any) -> Any:
    """``function`` of ``observations`` or, if they are a dict, of each of its values."""
    if isinstance(observations, Mapping):
        return {name: function(values) for name, values in observations.items()}
    return function(observations)


def select(observations: Any, index: Any) -> Any:
    """A copy of the part of ``observations`` at ``index`` of their first axis."""
    return each_array(lambda array: np.array(array[index]), observations)


def number_array(values: Any, rule: str) -> NDArray[Any]:
    """A user's values as an array of numbers. If they are not one, the error begins with ``rule``."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{rule}, not rows of different lengths: {values!r:.120}.") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{rule}, not {values!r:.120}.")
    return array
