"""The vector environment as Stable-Baselines3's ``VecEnv``."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from dynalane.envs.vector import IntersectionVectorEnv
from dynalane.envs.wrappers import joint_actions, joint_masks


class Sb3VecEnv(VecEnv):
    """A batch of junctions for SB3. It takes the settings of ``gym.make_vec``.

    An episode's end is a time limit, so it is reported as one, with its last observation to bootstrap from.

    Args:
        discrete: Present one ``Discrete`` action, as DQN needs.
    """

    def __init__(self, num_envs: int, *, discrete: bool = False, **settings: Any) -> None:
        self.envs = IntersectionVectorEnv(num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **settings)
        space: gym.Space[Any] = self.envs.single_action_space
        self._choices = self.envs.world.shape.choices if discrete else None
        self._actions: Any = None
        if self._choices is not None:
            space = gym.spaces.Discrete(len(joint_actions(self._choices)))
        super().__init__(num_envs, self.envs.single_observation_space, space)

    def reset(self) -> NDArray[np.float32]:
        observations: NDArray[np.float32] = self.envs.reset(seed=list(self._seeds))[0]
        self._reset_seeds()
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions if self._choices is None else joint_actions(self._choices)[actions]

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, _, ended, info = self.envs.step(self._actions)
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": over} for over in ended.tolist()]
        for n in np.flatnonzero(ended).tolist():
            measures = info["final_info"]["metrics"].items()
            infos[n]["terminal_observation"] = info["final_obs"][n]
            infos[n]["metrics"] = {name: values[n].item() for name, values in measures if name[0] != "_"}
        return observations, rewards.astype(np.float32), ended, infos

    def action_masks(self) -> NDArray[np.bool_]:
        """Each member's mask, as MaskablePPO takes it."""
        masks = self.envs.action_masks()
        return masks if self._choices is None else joint_masks(self._choices, masks)

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Sequence[NDArray[np.uint8] | None]:
        return list(self.envs.render() or [None] * self.num_envs)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if indices is not None:
            raise NotImplementedError(
                "Members share their attributes; give each its own settings with members=."
            )
        setattr(self.envs, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method of the batch that gives one result for each member, such as ``action_masks``."""
        results = getattr(self if method_name == "action_masks" else self.envs, method_name)(*args, **kwargs)
        return list(results) if indices is None else [results[n] for n in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
