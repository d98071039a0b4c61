"""One number in place of a signal's phase and lane modes, for DQN."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from dynalane.envs.spaces import MaskedDiscrete, MaskedMultiDiscrete
from dynalane.errors import InputError


@functools.cache
def joint_actions(choices: tuple[int, ...]) -> NDArray[np.int64]:
    """``[joint action, entry]``: every combination of entries with these numbers of choices."""
    return np.indices(choices, np.int64).reshape(len(choices), -1).T


def joint_masks(choices: tuple[int, ...], masks: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """From flat masks, whether each joint action is allowed in all its entries."""
    return np.asarray(masks[..., joint_actions(choices) + np.cumsum((0, *choices[:-1]))].all(-1))


class ActionNumbers:
    """Numbers the actions of a space for one signal, or for a row of signals each of its own size.

    Attributes:
        space: ``Discrete`` for one signal, and ``MultiDiscrete`` with an entry for each of several.
    """

    def __init__(self, actions: gym.Space[Any]) -> None:
        if not isinstance(actions, MaskedMultiDiscrete) or len(actions.choices) != actions.shape[-1]:
            raise InputError(
                f"DiscreteAction wraps an environment with Dynalane's own actions, not {actions}."
            )
        self._counts = np.asarray(actions.nvec.prod(-1))
        most = int(self._counts.max())
        self.space = MaskedMultiDiscrete(self._counts, [most]) if self._counts.ndim else MaskedDiscrete(most)
        rows = actions.nvec.reshape(self._counts.size, -1).tolist()
        # [signal and number, entry]. Past its own count, a signal's actions repeat.
        self._table = np.concatenate([np.resize(joint_actions(tuple(row)), (most, len(row))) for row in rows])
        self._firsts = most * np.arange(len(rows)).reshape(self._counts.shape)
        self._exists = np.arange(most) < self._counts[..., None]
        # [entry, signal and number]: its place among the flags of all signals.
        signal_starts = sum(actions.choices) * np.arange(len(rows)).repeat(most)
        self._flags = (self._table + np.cumsum((0, *actions.choices[:-1]))).T + signal_starts

    def actions(self, numbers: Any, leading: tuple[int, ...] = ()) -> NDArray[np.int64]:
        """The phases and modes that ``numbers`` stand for. ``leading`` are their axes before any for signals."""
        given = np.asarray(numbers)
        shape = leading + self._counts.shape
        if given.shape == (*shape, 1):
            given = given[..., 0]
        fits = given.shape == shape and given.dtype.kind in "iuf"
        if not fits or not ((given >= 0) & (given < self._counts) & (given == np.floor(given))).all():
            last = (self._counts - 1).squeeze()
            raise InputError(
                f"An action is a whole number from 0 to {last}, of shape {shape}; got {numbers!r:.120}."
            )
        return self._table.take(self._firsts + given.astype(np.int64), axis=0)

    def masks(self, masks: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """From the flags of phases and modes, whether each number is allowed."""
        leading = masks.shape[: masks.ndim - self._exists.ndim]
        allowed = masks.reshape(*leading, -1).take(self._flags, axis=-1).all(-2)
        return np.asarray(allowed.reshape(leading + self._exists.shape) & self._exists)

    def info(self, info: dict[str, Any]) -> dict[str, Any]:
        """``info`` with its mask for the numbers."""
        return info | {"action_mask": self.masks(info["action_mask"])}


class DiscreteAction(gym.ActionWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Numbers every combination of a signal's phase and lane modes: 128 on the default junction.

    It wraps any of the environments: single, vector or PettingZoo. In ``Network-v0``, an action becomes a number for
    each signal. ``action_masks()`` and ``info["action_mask"]`` have a flag for each number.
    """

    def __new__(cls, env: Any = None) -> Any:
        """Vector and PettingZoo environments need wrappers of their own kind."""
        if isinstance(env, VectorEnv):
            return _DiscreteVectorAction(env)
        if isinstance(env, ParallelEnv):
            return _DiscreteParallelAction(env)
        return super().__new__(cls)

    def __init__(self, env: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ActionWrapper.__init__(self, env)
        self._numbers = ActionNumbers(env.action_space)
        self.action_space = self._numbers.space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = super().reset(seed=seed, options=options)
        return observation, self._numbers.info(info)

    def step(self, action: Any) -> Any:
        *results, info = super().step(action)
        return *results, self._numbers.info(info)

    def action(self, action: Any) -> NDArray[np.int64]:
        """The phase and modes that a number stands for."""
        return self._numbers.actions(action)

    def action_masks(self) -> NDArray[np.bool_]:
        """Whether each number is allowed now."""
        return self._numbers.masks(self.env.get_wrapper_attr("action_masks")())


class _DiscreteVectorAction(VectorWrapper):
    """:class:`DiscreteAction` for a vector environment."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        self._numbers = ActionNumbers(env.single_action_space)
        self.single_action_space = self._numbers.space
        self.action_space = batch_space(self._numbers.space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        observations, info = self.env.reset(seed=seed, options=options)
        return observations, self._numbers.info(info)

    def step(self, actions: Any) -> Any:
        *results, info = self.env.step(self._numbers.actions(actions, (self.num_envs,)))
        return *results, self._numbers.info(info)

    def action_masks(self) -> NDArray[np.bool_]:
        """``[member, ...]`` whether each number is allowed now."""
        envs: Any = self.unwrapped
        masks = envs.action_masks() if hasattr(envs, "action_masks") else np.array(envs.call("action_masks"))
        return self._numbers.masks(masks)


class _DiscreteParallelAction(BaseParallelWrapper):  # type: ignore[misc]
    """:class:`DiscreteAction` for a PettingZoo environment."""

    def __init__(self, env: ParallelEnv) -> None:
        super().__init__(env)
        self._numbers = ActionNumbers(env.action_space(env.possible_agents[0]))
        self.action_spaces = {agent: copy.deepcopy(self._numbers.space) for agent in env.possible_agents}

    def action_space(self, agent: str) -> gym.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        return observations, self._with_masks(infos)

    def step(self, actions: Mapping[str, Any]) -> Any:
        *results, infos = self.env.step(
            {agent: self._numbers.actions(number) for agent, number in actions.items()}
        )
        return *results, self._with_masks(infos)

    def action_masks(self) -> NDArray[np.bool_]:
        """``[agent, number]`` whether it is allowed now."""
        return self._numbers.masks(self.env.unwrapped.action_masks())

    def _with_masks(self, infos: dict[str, Any]) -> dict[str, Any]:
        masks = dict(zip(self.possible_agents, self.action_masks().astype(np.int8), strict=True))
        return {agent: info | {"action_mask": masks[agent]} for agent, info in infos.items()}
