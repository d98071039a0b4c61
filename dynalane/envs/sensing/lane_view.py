"""The named view of a running environment, which also has the counts by lane that the flat observation lacks."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.control.features import Array, View
from dynalane.envs.control.state import Shape
from dynalane.envs.sensing.lane_counts import IN, OUT, VEHICLES, WAITING


class LaneReadings(NamedTuple):
    """The lanes of some junctions at present. Each array's first axis is the junction."""

    counts: NDArray[np.float32]  # [IN or OUT, VEHICLES or WAITING, lane]
    uses: NDArray[np.bool_]  # [IN or OUT, movement, lane]
    length_m: NDArray[np.float32]  # [IN or OUT, lane]


_NAMES: dict[str, Callable[[LaneReadings], Any]] = {
    "lane_vehicles": lambda lanes: lanes.counts[:, IN, VEHICLES],
    "lane_waiting": lambda lanes: lanes.counts[:, IN, WAITING],
    "lane_length_m": lambda lanes: lanes.length_m[:, IN],
    "uses_lane": lambda lanes: lanes.uses[:, IN],
    "exit_lane_vehicles": lambda lanes: lanes.counts[:, OUT, VEHICLES],
    "exit_lane_waiting": lambda lanes: lanes.counts[:, OUT, WAITING],
    "exit_lane_length_m": lambda lanes: lanes.length_m[:, OUT],
    "uses_exit_lane": lambda lanes: lanes.uses[:, OUT],
    "exit_vehicles": lambda lanes: np.vecdot(lanes.uses[:, OUT], lanes.counts[:, OUT, VEHICLES, None]),
    "exit_lanes": lambda lanes: lanes.uses[:, OUT].sum(-1, np.float32),
}


class LaneView(View[Array]):
    """A view of the latest observations.

    Args:
        read: Gives the lanes of the junctions that ``observations`` are of. It is called at most once.
    """

    def __init__(self, observations: Array, shape: Shape, read: Callable[[Array], LaneReadings]) -> None:
        super().__init__(observations, shape)
        self._read = read

    @functools.cached_property
    def _lanes(self) -> LaneReadings:
        return self._read(self.flat)

    def __getattr__(self, name: str) -> Any:
        if name in _NAMES:
            values = _NAMES[name](self._lanes)
            return values.reshape(*self.flat.shape[:-1], *values.shape[1:])
        try:
            return super().__getattr__(name)
        except AttributeError:
            raise AttributeError(f"An observation has no {name!r}; it has {', '.join(dir(self))}.") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_NAMES]
