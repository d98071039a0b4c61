"""A model with SB3's ``predict`` as a controller, fed the inputs that it learned on."""

import copy
import inspect
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from dynalane.envs.control.features import HIGH
from dynalane.envs.spec import Spec
from dynalane.envs.task import ObservationFn
from dynalane.envs.wrappers import joint_actions, joint_masks
from dynalane.errors import InputError

_ONLY_FOR_TRAINING = ("env", "_vec_normalize_env", "replay_buffer", "rollout_buffer", "_logger")


class Predicting:
    """Acts deterministically, with masks if the model takes them.

    An SB3 model that still has its environment brings that environment's observation function and
    ``VecNormalize``. One that shows signs of having learned on inputs that are not given here is refused.

    Args:
        model: Anything with SB3's ``predict``.
        observation: The ``observation`` function of the environment that it learned in.
        normalize: The ``VecNormalize`` that it learned behind, or False if that left observations alone.
    """

    def __init__(self, model: Any, observation: ObservationFn | None = None, normalize: Any = None) -> None:
        if normalize not in (None, False) and not hasattr(normalize, "normalize_obs"):
            raise InputError(f"`normalize` takes a VecNormalize or False, not {normalize!r}.")
        self.model = model
        self.observation = observation
        self.normalize = normalize
        self._masked = "action_masks" in inspect.signature(model.predict).parameters
        self._discrete = isinstance(getattr(model, "action_space", None), spaces.Discrete)
        if _is_sb3(model):
            self.observation = observation or _learned_observation(model)
            if normalize is None:
                self.normalize = _learned_normalizer(model)

    def reset(self, spec: Spec, seed: int) -> None:
        self._spec = spec
        self._state = None

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> ArrayLike:
        choices = self._spec.shape.choices
        more = {} if self._state is None else {"state": self._state}
        if self._masked:
            more["action_masks"] = joint_masks(choices, masks) if self._discrete else masks
        actions, self._state = self.model.predict(self._inputs(observations), deterministic=True, **more)
        return joint_actions(choices)[actions] if self._discrete else np.asarray(actions)

    def __getstate__(self) -> dict[str, Any]:
        """What a worker process needs: the model without its environment, memory or log."""
        model = self.model
        if _is_sb3(model):
            model = copy.copy(model)
            vars(model).update({name: None for name in _ONLY_FOR_TRAINING if name in vars(model)})
        return vars(self) | {"model": model, "_spec": None}

    def _inputs(self, observations: NDArray[np.float32]) -> Any:
        inputs: Any = self.observation(self._spec.view(observations)) if self.observation else observations
        if isinstance(inputs, dict):
            inputs = {name: np.asarray(part, np.float32) for name, part in inputs.items()}
        else:
            inputs = np.asarray(inputs, np.float32)
            space = getattr(self.model, "observation_space", None)
            if space is not None and space.shape != inputs.shape[1:]:
                raise InputError(
                    f"The model takes observations of shape {space.shape}, but this junction's are "
                    f"{inputs.shape[1:]}: it was trained on another layout or observation."
                )
        return self.normalize.normalize_obs(inputs) if self.normalize else inputs


def _is_sb3(model: Any) -> bool:
    return any(kind.__module__.startswith("stable_baselines3.") for kind in type(model).__mro__)


def _is_default(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and bool((space.low == 0).all() and (space.high == HIGH).all())


def _learned_observation(model: Any) -> ObservationFn | None:
    """The observation function of an SB3 model's environment, or None for the default observation."""
    env = getattr(model, "env", None)
    wrapped = env is not None and any(env.env_is_wrapped(gym.ObservationWrapper))
    if not wrapped and _is_default(model.observation_space):
        return None
    if not wrapped and env is not None and env.has_attr("observation_function"):
        function: ObservationFn | None = env.get_attr("observation_function")[0]
        if function:
            return function
    raise InputError(
        "The model learned on another observation than the default one. Give its function with it: "
        "dynalane.Predicting(model, observation=FUNCTION)."
    )


def _learned_normalizer(model: Any) -> Any:
    """The ``VecNormalize`` of an SB3 model's environment, or False if its observations were not scaled."""
    if normalizer := getattr(model, "_vec_normalize_env", None):
        return normalizer
    # SB3 saves an unscaled observation only with a model that learned behind a VecNormalize.
    if getattr(model, "_last_original_obs", None) is None:
        return False
    # The default observation is never negative, and a standardised one has negative entries.
    last = model._last_obs
    if _is_default(model.observation_space) and last is not None and (last >= 0).all():
        return False
    raise InputError(
        "The model learned behind a VecNormalize, which is not in its file. Load it with that environment, or "
        "give dynalane.Predicting(model, normalize=VEC_NORMALIZE); normalize=False if only rewards were scaled."
    )
