"""Action spaces whose ``sample`` takes a mask just as the environments give it."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from dynalane.errors import InputError


class _Masked(spaces.Space[Any]):
    """Samples under an array of flags, as well as under any mask that Gymnasium's own space takes.

    Attributes:
        nvec: How many values each entry has.
        choices: The last axis of a mask has a part for each entry of one signal's action. These are their lengths.
    """

    nvec: NDArray[np.int64]
    choices: tuple[int, ...]

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """A random action, drawn evenly from those that ``mask`` allows."""
        if mask is None and probability is None:
            return (self.np_random.random(self.nvec.shape) * self.nvec).astype(np.int64)[()]
        if not isinstance(mask, np.ndarray) or probability is not None:
            return super().sample(mask, probability)
        rows = self.nvec.size // len(self.choices)
        flags = sum(self.choices)
        if mask.shape[-1:] != (flags,) or mask.size != rows * flags:
            raise InputError(
                f"`mask` needs {flags} flags for each of {rows} signals, not shape {mask.shape}."
            )
        scores = (1 + self.np_random.random(mask.shape)) * (mask != 0)
        parts = np.split(scores, np.cumsum(self.choices[:-1], dtype=int), axis=-1)
        return np.stack([part.argmax(-1) for part in parts], -1).reshape(self.nvec.shape)[()]


class MaskedDiscrete(_Masked, spaces.Discrete):
    """One number for one signal."""

    def __init__(self, n: int) -> None:
        spaces.Discrete.__init__(self, n)
        self.nvec = np.array(n, np.int64)
        self.choices = (n,)

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """A random number, drawn evenly from those that ``mask`` allows."""
        return spaces.Discrete.sample(self, None if mask is None else np.asarray(mask, np.int8), probability)


class MaskedMultiDiscrete(_Masked, spaces.MultiDiscrete):
    """The actions of one signal or several."""

    def __init__(self, nvec: ArrayLike, choices: Sequence[int]) -> None:
        spaces.MultiDiscrete.__init__(self, np.asarray(nvec))
        self.choices = tuple(choices)


class MaskedBox(_Masked, spaces.Box):
    """The actions of a vector environment. Gymnasium batches a ``MultiDiscrete`` as a ``Box`` of integers."""

    def __init__(self, nvec: NDArray[np.int64], choices: Sequence[int]) -> None:
        spaces.Box.__init__(self, 0, nvec - 1, nvec.shape, np.int64)
        self.nvec = nvec
        self.choices = tuple(choices)


@batch_space.register(MaskedDiscrete)
@batch_space.register(MaskedMultiDiscrete)
def _batched(space: MaskedDiscrete | MaskedMultiDiscrete, n: int = 1) -> _Masked:
    nvec = np.repeat(space.nvec[None], n, axis=0)
    batched = MaskedMultiDiscrete(nvec, space.choices) if nvec.ndim == 1 else MaskedBox(nvec, space.choices)
    batched._np_random = copy.deepcopy(space._np_random)
    return batched
