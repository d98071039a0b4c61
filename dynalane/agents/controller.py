"""The one interface that every controller has, and the adapter for models with SB3's ``predict``."""

import inspect
from typing import Any, Protocol, runtime_checkable

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from dynalane.envs.spec import Spec
from dynalane.envs.wrappers import joint_actions, joint_masks
from dynalane.errors import InputError


@runtime_checkable
class Controller(Protocol):
    """Chooses phases and lane modes for a batch of junctions; a single environment is a batch of one.

    After ``reset``, a controller may have ``initial_modes``, ``[junction, dynamic lane]``, for the lanes to
    start in. Otherwise they start straight.
    """

    def reset(self, spec: Spec, seed: int) -> None:
        """Prepare for new episodes."""

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> ArrayLike:
        """``[junction, 1 + dynamic lanes]`` actions."""


class Predicting:
    """A model with SB3's ``predict`` as a controller. It acts deterministically, with masks if it takes them."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._masked = "action_masks" in inspect.signature(model.predict).parameters
        self._discrete = isinstance(getattr(model, "action_space", None), spaces.Discrete)

    def reset(self, spec: Spec, seed: int) -> None:
        self._choices, self._state = spec.shape.choices, None

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> ArrayLike:
        space = getattr(self.model, "observation_space", None)
        if space is not None and space.shape != observations.shape[1:]:
            raise InputError(
                f"The model takes observations of shape {space.shape}, but this junction's are "
                f"{observations.shape[1:]}: it was trained on another layout or observation."
            )
        more = {} if self._state is None else {"state": self._state}
        if self._masked:
            more["action_masks"] = joint_masks(self._choices, masks) if self._discrete else masks
        actions, self._state = self.model.predict(observations, deterministic=True, **more)
        return joint_actions(self._choices)[actions] if self._discrete else np.asarray(actions)


def as_controller(thing: Any) -> Controller:
    """``thing`` as a controller. A class or a function is called first, with no arguments."""
    if inspect.isclass(thing) or inspect.isfunction(thing):
        thing = thing()
    if isinstance(thing, Controller):
        return thing
    if hasattr(thing, "predict"):
        return Predicting(thing)
    raise InputError(f"{type(thing).__name__} is not a controller: it needs reset and act, or SB3's predict.")
