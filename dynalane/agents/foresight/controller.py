"""The controller that plays a searched plan."""

import re

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.controller import Controller
from dynalane.agents.foresight.search import ENGINE, plan_lanes, plan_phases
from dynalane.envs.engines.choice import engine_class
from dynalane.envs.spec import Spec, world_of
from dynalane.errors import InputError

_NAME = re.compile(r"\s*foresight\s*(?:\(([^()]*)\))?\s*")
_WIDTHS = range(32, 16385)
_USUAL_WIDTH = 512
_USUAL_STEPS = 3000  # a longer episode gets a narrower beam, so that it takes no longer
_MOST_LANES = 6


class Foresight(Controller):
    """A reference, not a controller that could be built: it searches the very episode that it is to play.

    Args:
        width: The candidates of the search; by default 512, and fewer in an episode of over 3,000 steps.
    """

    def __init__(self, width: int | None = None) -> None:
        if width is not None and width not in _WIDTHS:
            raise InputError(f"foresight's width is from {_WIDTHS[0]} to {_WIDTHS[-1]}, not {width}.")
        self.width = width

    @classmethod
    def parse(cls, name: str) -> "Foresight | None":
        """The controller ``foresight`` or ``foresight(width=N)``; None for any other name."""
        match = _NAME.fullmatch(name.lower())
        if not match:
            return None
        stated = re.fullmatch(r"\s*(?:width\s*=\s*(\d{1,9}))?\s*", match[1] or "")
        if not stated:
            raise InputError(f"foresight takes only a width, as in foresight(width=1024), not {match[1]!r}.")
        return cls(int(stated[1]) if stated[1] else None)

    def reset(self, spec: Spec, seed: int) -> None:
        world = world_of(spec)
        if not isinstance(world.engine, engine_class(ENGINE)):
            raise InputError(
                f'foresight searches the future of the {ENGINE} engine only. Use `engine="{ENGINE}"`.'
            )
        if world.signals > 1 or spec.shape.dynamic_lanes > _MOST_LANES:
            raise InputError(
                f"foresight searches one junction, with up to {_MOST_LANES} dynamic lanes, not a network."
            )
        if len(spec) != world.rows:
            raise InputError("foresight needs the spec of the whole batch.")
        self._spec = spec
        self._episodes = [world.episodes[member] for member in range(world.rows)]
        steps = (-(-spec.timing["duration_s"] // spec.timing["step_s"])).tolist()
        self._modes = [
            plan_lanes(episode, count, max(self._width(count) // 4, _WIDTHS[0]))
            for episode, count in zip(self._episodes, steps, strict=True)
        ]
        self._plan = np.zeros((len(spec), max(steps) + 1, len(spec.shape.choices)), np.int64)
        for plan, modes in zip(self._plan, self._modes, strict=True):
            plan[: len(modes), 1 : 1 + modes.shape[1]] = modes
        self.initial_modes = self._plan[:, 0, 1:]
        self._has_phases = False

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        seen = self._spec.view(np.atleast_2d(observations))
        if not self._has_phases:  # only now is it known which modes the lanes did start in
            if seen.elapsed_s.any():
                raise InputError("foresight plans whole episodes: reset it before an episode's first step.")
            for plan, episode, modes, first in zip(
                self._plan, self._episodes, self._modes, seen.mode, strict=True
            ):
                plan[: len(modes), 0] = plan_phases(
                    episode, modes, first[: modes.shape[1]], self._width(len(modes))
                )[1]
            self._has_phases = True
        steps = (seen.elapsed_s // self._spec.timing["step_s"]).astype(np.int64)
        return np.asarray(self._plan[np.arange(len(steps)), steps])

    def _width(self, steps: int) -> int:
        return self.width or max(_USUAL_WIDTH * min(_USUAL_STEPS, steps) // steps, _WIDTHS[0])
