"""The spaces, observation and reward that an environment presents, with users' own plugged in."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from dynalane.envs.control.features import HIGH, View, observation_size
from dynalane.envs.control.state import Shape
from dynalane.envs.control.step import Outcome

ObservationFn = Callable[[View[Any]], ArrayLike]
"""From the named view of a batch to ``[junction, ...]`` observations."""
RewardFn = Callable[[View[Any], NDArray[np.float64]], ArrayLike]
"""From the named view of a batch and its default rewards to ``[junction]`` rewards."""

_CUSTOM_BOUND = 1e9


class Task:
    """Turns the rules' outcome into what one junction's agent sees and earns."""

    def __init__(
        self, shape: Shape, observation: ObservationFn | None = None, reward: RewardFn | None = None
    ) -> None:
        self.shape, self._observation, self._reward = shape, observation, reward
        self.action_space = spaces.MultiDiscrete(list(shape.choices))
        self.observation_space = spaces.Box(0, HIGH, (observation_size(shape),), np.float32)
        if observation:
            example = np.shape(observation(View(np.zeros((1, observation_size(shape)), np.float32), shape)))
            self.observation_space = spaces.Box(-_CUSTOM_BOUND, _CUSTOM_BOUND, example[1:], np.float32)

    def observations(self, out: Outcome) -> Any:
        """``[junction, ...]`` observations."""
        if self._observation:
            return np.array(self._observation(View(out.observation, self.shape)), np.float32)
        return out.observation

    def rewards(self, out: Outcome) -> Any:
        """``[junction]`` rewards."""
        if self._reward:
            return np.array(self._reward(View(out.observation, self.shape), out.reward), np.float64)
        return out.reward
