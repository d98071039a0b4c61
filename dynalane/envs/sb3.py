"""The vector environments as Stable-Baselines3's ``VecEnv``."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from dynalane.envs.batch import Batch, reset_options
from dynalane.envs.scenarios.load import ScenarioLike
from dynalane.envs.task import each_array, select
from dynalane.envs.vector import BatchEnv
from dynalane.envs.wrappers import ActionNumbers
from dynalane.errors import InputError


class Sb3VecEnv(VecEnv):
    """Junctions or networks for SB3, with one of its environments for each signal: one policy serves them all.

    Row ``member * signals + s`` is a member's signal ``s``, so SB3's ``num_envs`` is ours times the signals. A row
    acts, observes and earns as in :class:`~dynalane.envs.single.IntersectionEnv`, padded to the largest junction.

    An episode's end is a time limit, so it is reported as one, with its last observation to bootstrap from. That
    step's info has the member's ``metrics`` and, as from a ``Monitor``, the row's ``episode`` return and length.
    After ``seed(s)``, member ``i`` plays seed ``s + i``. ``set_options({"modes": ...})`` holds for the next reset.

    Args:
        num_envs: The number of junctions or networks.
        discrete: Present one ``Discrete`` action, as DQN needs.
        **settings: As for ``gym.make_vec``, except ``autoreset_mode``: SB3 resets in the same step.

    Attributes:
        envs: The Gymnasium vector environment behind it.
    """

    def __init__(
        self,
        num_envs: int,
        *,
        scenario: ScenarioLike = "tidal",
        members: Sequence[dict[str, Any]] | None = None,
        discrete: bool = False,
        **settings: Any,
    ) -> None:
        batch = Batch(scenario, num_envs, members, None, **settings)
        self.envs = BatchEnv(batch, batch.padded_action_space(batch.signal_axis), AutoresetMode.DISABLED)
        action_space: gym.Space[Any] = batch.padded_action_space()
        self._numbers = ActionNumbers(action_space) if discrete else None
        self._signals = len(batch.signal_ids)
        self._actions: Any = None
        self._returns = np.zeros(batch.world_rows.size)
        self._lengths = np.zeros(batch.members, np.int64)
        self._started = time.time()
        action_space = self._numbers.space if self._numbers else action_space
        super().__init__(len(self._returns), batch.task.observation_space(), action_space)

    def reset(self) -> Any:
        observations, _ = self.envs.reset(seed=self._seeds[: self.envs.num_envs], options=self._reset_modes())
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = 0
        self._lengths[:] = 0
        return self._as_rows(observations)

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = self._numbers.actions(actions, (self.num_envs,)) if self._numbers else actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, _, ended, _ = self.envs.step(self._actions)
        observations = self._as_rows(observations)
        self._returns += rewards
        self._lengths += 1
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        if np.count_nonzero(ended):
            for member in np.flatnonzero(ended).tolist():
                self._report(member, observations, infos)
            observations = self._as_rows(self.envs.reset(options={"reset_mask": ended})[0])
        return observations, rewards.astype(np.float32), ended.repeat(self._signals), infos

    def action_masks(self) -> NDArray[np.bool_]:
        """Each row's mask, as MaskablePPO takes it."""
        masks = self.envs.action_masks().reshape(self.num_envs, -1)
        return self._numbers.masks(masks) if self._numbers else masks

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Sequence[NDArray[np.uint8] | None]:
        """A picture of each member."""
        return list(self.envs.call("render"))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """For each row, an attribute of its member, or else of the whole batch."""
        return [getattr(self._owner(attr_name, row), attr_name) for row in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Give the members of some rows an attribute of your own."""
        for row in self._get_indices(indices):
            self.envs.member(row // self._signals).set_wrapper_attr(attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """For each row, the result of a method of its member, or else of the whole batch. Each is called once."""
        rows = list(self._get_indices(indices))
        if method_name == "action_masks":
            return list(self.action_masks()[rows])
        if method_name in ("reset", "step"):
            raise InputError(
                f"Members reset and step together: call {method_name}() on the Sb3VecEnv itself."
            )
        owners = [self._owner(method_name, row) for row in rows]
        if self.envs in owners and len(set(rows)) < self.num_envs:
            raise InputError(f"{method_name}() acts on all members at once, so it takes no `indices`.")
        results = {owner: getattr(owner, method_name)(*args, **kwargs) for owner in dict.fromkeys(owners)}
        return [results[owner] for owner in owners]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        """No member is wrapped, but each reports its episodes as a ``Monitor`` does."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _owner(self, name: str, row: int) -> Any:
        """What has the attribute ``name`` for ``row``."""
        if name in ("observation_space", "action_space"):
            return self
        member = self.envs.member(row // self._signals)
        return member if name in vars(member) or hasattr(type(member), name) else self.envs

    def _as_rows(self, observations: Any) -> Any:
        axes = len(self.envs.batch.leading)
        return each_array(lambda array: array.reshape(self.num_envs, *array.shape[axes:]), observations)

    def _reset_modes(self) -> dict[str, Any]:
        """The options for the whole batch, from those that SB3 keeps for each row."""
        if not any(self._options) or all(options is self._options[0] for options in self._options):
            return dict(reset_options(self._options[0], ["modes"]))
        straight = [0] * self.envs.world.shape.dynamic_lanes
        return {
            "modes": [reset_options(options, ["modes"]).get("modes", straight) for options in self._options]
        }

    def _report(self, member: int, observations: Any, infos: list[dict[str, Any]]) -> None:
        """Fill in the infos of a member whose episode has ended."""
        metrics = self.envs.world.metrics(member)
        seconds = round(time.time() - self._started, 6)
        for row in range(member * self._signals, (member + 1) * self._signals):
            infos[row] = {
                "TimeLimit.truncated": True,
                "terminal_observation": select(observations, row),
                "metrics": dict(metrics),
                "episode": {"r": self._returns.item(row), "l": self._lengths.item(member), "t": seconds},
            }
            self._returns[row] = 0
        self._lengths[member] = 0
