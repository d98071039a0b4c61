"""One ``Discrete`` action in place of the phase and the lane modes, for DQN."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray


@functools.cache
def joint_actions(choices: tuple[int, ...]) -> NDArray[np.int64]:
    """``[joint action, entry]``: every combination of entries with these numbers of choices."""
    return np.indices(choices, np.int64).reshape(len(choices), -1).T


def joint_masks(choices: tuple[int, ...], masks: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """From flat masks, whether each joint action is allowed in all its entries."""
    return np.asarray(masks[..., joint_actions(choices) + np.cumsum((0, *choices[:-1]))].all(-1))


class DiscreteAction(gym.ActionWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Numbers every combination of phase and lane modes: 128 on the default junction."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ActionWrapper.__init__(self, env)
        assert isinstance(env.action_space, gym.spaces.MultiDiscrete)
        self._choices = tuple(env.action_space.nvec.tolist())
        self.action_space = gym.spaces.Discrete(len(joint_actions(self._choices)))

    def action(self, action: Any) -> NDArray[np.int64]:
        """The phase and modes that a number stands for."""
        return np.array(joint_actions(self._choices)[int(action)])

    def action_masks(self) -> NDArray[np.bool_]:
        """Whether each number is allowed now."""
        return joint_masks(self._choices, self.env.get_wrapper_attr("action_masks")())
