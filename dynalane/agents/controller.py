"""The one interface that every controller has."""

import abc
import inspect
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynalane.agents.predicting import Predicting
from dynalane.envs.spec import Spec
from dynalane.errors import InputError


class Controller(abc.ABC):
    """Chooses phases and lane modes for a batch of junctions; a single environment is a batch of one.

    A user's controller need not inherit from this: ``reset`` and ``act`` are enough.

    Attributes:
        native: Whether the signals keep their own programmes, so that its actions are not carried out.
        initial_modes: After ``reset``, ``[junction, dynamic lane]`` modes for the lanes to start in. With None
            they start straight.
    """

    native: bool = False
    initial_modes: NDArray[Any] | None = None

    @abc.abstractmethod
    def reset(self, spec: Spec, seed: int) -> None:
        """Prepare for new episodes."""

    @abc.abstractmethod
    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> ArrayLike:
        """``[junction, 1 + dynamic lanes]`` actions."""


class Adapted(Controller):
    """An object with ``reset`` and ``act``, given the parts of the interface that it leaves out."""

    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped
        self.native = getattr(wrapped, "native", False) is True

    def reset(self, spec: Spec, seed: int) -> None:
        self.wrapped.reset(spec, seed)
        self.initial_modes = getattr(self.wrapped, "initial_modes", None)

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> ArrayLike:
        actions: ArrayLike = self.wrapped.act(observations, masks)
        return actions


def as_controller(thing: Any) -> Controller:
    """``thing`` as a controller. A class or a function is called first, with no arguments."""
    if inspect.isclass(thing) or inspect.isfunction(thing):
        thing = thing()
    if isinstance(thing, Controller):
        return thing
    if hasattr(thing, "reset") and hasattr(thing, "act"):
        return Adapted(thing)
    if hasattr(thing, "predict"):
        return Adapted(Predicting(thing))
    raise InputError(f"{type(thing).__name__} is not a controller: it needs reset and act, or SB3's predict.")
