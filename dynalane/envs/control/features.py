"""The observation: its layout, how it is filled, and its named view."""

from typing import Any, Generic, TypeVar

import numpy as np

from dynalane.compiled import kernel
from dynalane.envs.control.state import (
    ARRIVALS,
    BACKLOG,
    BAND_EDGES_M,
    FIRST_BAND,
    HALTING_MS,
    MEASURES,
    OPEN,
    VEHICLES,
    WAITING,
    Shape,
    State,
)
from dynalane.sumo_networks.topology import PERMITTED

# Values are stored in these units, which keeps them near 1 for networks that take them as they are.
# Powers of two make the named view exact.
VEHICLES_UNIT = 16.0
SECONDS_UNIT = 64.0
HOLD_UNIT = 256.0
ELAPSED_UNIT = 8192.0
HIGH = 4096.0

GREEN, AGE, LANES, RATE_1MIN, RATE_5MIN, MOVEMENT_FEATURES = range(MEASURES, MEASURES + 6)
LANE_FEATURES = 3
CLOCK_FEATURES = 2

_BAND_M = 25
_BAND_OF = np.append(
    FIRST_BAND + np.searchsorted(BAND_EDGES_M, range(0, BAND_EDGES_M[-1], _BAND_M), "right"), VEHICLES
)

Array = TypeVar("Array", bound=Any)


def observation_size(shape: Shape) -> int:
    """The length of one junction's observation."""
    return (
        shape.movements * MOVEMENT_FEATURES
        + shape.dynamic_lanes * LANE_FEATURES
        + shape.phases
        + CLOCK_FEATURES
    )


class View(Generic[Array]):
    """Observations by name and in natural units. Leading axes, such as the batch, are kept.

    Each attribute is ``[..., movement]``, ``[..., dynamic lane]`` or as stated. Arrays and tensors both work.
    """

    def __init__(self, observations: Array, shape: Shape) -> None:
        self.flat: Array = observations
        batch = observations.shape[:-1]
        lanes_at = shape.movements * MOVEMENT_FEATURES
        phases_at = lanes_at + shape.dynamic_lanes * LANE_FEATURES
        self.movement_rows: Array = observations[..., :lanes_at].reshape(
            *batch, shape.movements, MOVEMENT_FEATURES
        )
        self.lane_rows: Array = observations[..., lanes_at:phases_at].reshape(
            *batch, shape.dynamic_lanes, LANE_FEATURES
        )
        self._rest: Array = observations[..., phases_at:]

    @property
    def target_mode(self) -> Array:
        """The mode that each dynamic lane is in or, while it clears, is changing to."""
        modes: Array = abs(self.mode - self.clearing)
        return modes

    def __getattr__(self, name: str) -> Array:
        if name not in _NAMES:
            raise AttributeError(f"An observation has no {name!r}; it has {', '.join(_NAMES)}.")
        part, column, unit = _NAMES[name]
        values: Array = getattr(self, part)[..., column] * unit
        return values

    def __dir__(self) -> list[str]:
        return [*_NAMES, "target_mode"]


_COUNTS = ("waiting", "vehicles", "arrivals", "backlog", "exit_queue")
_NAMES: dict[str, tuple[str, int | slice, float]] = {
    **{name: ("movement_rows", column, VEHICLES_UNIT) for column, name in enumerate(_COUNTS)},
    "moving": ("movement_rows", slice(FIRST_BAND, MEASURES), VEHICLES_UNIT),
    "green": ("movement_rows", GREEN, 1.0),
    "age_s": ("movement_rows", AGE, SECONDS_UNIT),
    "lanes": ("movement_rows", LANES, 2.0),
    "rate_1min": ("movement_rows", RATE_1MIN, VEHICLES_UNIT),
    "rate_5min": ("movement_rows", RATE_5MIN, VEHICLES_UNIT),
    "mode": ("lane_rows", 0, 1.0),
    "clearing": ("lane_rows", 1, 1.0),
    "hold_s": ("lane_rows", 2, HOLD_UNIT),
    "phase": ("_rest", slice(None, -CLOCK_FEATURES), 1.0),
    "green_s": ("_rest", -2, SECONDS_UNIT),
    "elapsed_s": ("_rest", -1, ELAPSED_UNIT),
}


@kernel
def count_vehicle(measured: Any, distance_m: float, speed_ms: float) -> None:
    """Add a vehicle on the approach to its movement's row of ``State.measured``, in one column only."""
    band = _BAND_OF[np.uint32(min(distance_m * np.float32(1 / _BAND_M), np.float32(len(_BAND_OF) - 1)))]
    measured[np.uint8(WAITING if speed_ms < HALTING_MS else band)] += 1


@kernel
def total_vehicles(state: State, j: int) -> None:
    """After :func:`count_vehicle`, ``VEHICLES`` holds only those who move beyond the bands: add the others."""
    for m in range(state.junction[j].movements):
        total = state.measured[j, m, VEHICLES] + state.measured[j, m, WAITING]
        for band in range(FIRST_BAND, MEASURES):
            total += state.measured[j, m, band]
        state.measured[j, m, VEHICLES] = total


@kernel
def add_up_queues(state: State, j: int) -> None:
    """Count each movement's present queue for the whole of the last step."""
    junction = state.junction[j]
    for m in range(junction.movements):
        queue = state.measured[j, m, WAITING] + state.measured[j, m, BACKLOG]
        state.movement[j, m].queue_total += queue * junction.stepped_s


@kernel
def smooth_arrivals(state: State, j: int) -> None:
    """Fold the last step's arrivals into moving averages, in vehicles per minute."""
    junction = state.junction[j]
    step_s = junction.stepped_s
    if step_s:
        # Until a window has passed, the average is over the time so far.
        quick = step_s / min(60, junction.elapsed_s)
        slow = step_s / min(300, junction.elapsed_s)
        for m in range(junction.movements):
            movement = state.movement[j, m]
            rate = state.measured[j, m, ARRIVALS] * (60 / step_s)
            movement.rate_1min += quick * (rate - movement.rate_1min)
            movement.rate_5min += slow * (rate - movement.rate_5min)


@kernel
def write_observation(state: State, j: int, out: Any) -> None:
    """Fill ``out`` with junction ``j``'s observation; what the junction lacks is zero."""
    junction = state.junction[j]
    at = 0
    for m in range(state.movement.shape[1]):
        movement = state.movement[j, m]
        for column in range(MEASURES):
            out[at + column] = np.float32(min(state.measured[j, m, column], 65535)) * np.float32(
                1 / VEHICLES_UNIT
            )
        age_s = (junction.elapsed_s - movement.since_s) * movement.signalled
        out[at + GREEN] = movement.aspect >= PERMITTED
        out[at + AGE] = min(age_s, 256) * (1 / SECONDS_UNIT)
        out[at + LANES] = movement.lanes * 0.5
        out[at + RATE_1MIN] = min(movement.rate_1min * (1 / VEHICLES_UNIT), HIGH)
        out[at + RATE_5MIN] = min(movement.rate_5min * (1 / VEHICLES_UNIT), HIGH)
        at += MOVEMENT_FEATURES
    for d in range(state.lane.shape[1]):
        lane = state.lane[j, d]
        out[at] = lane.mode
        out[at + 1] = lane.stage != OPEN
        out[at + 2] = lane.hold_s * (1 / HOLD_UNIT)
        at += LANE_FEATURES
    for p in range(state.allowed.shape[1]):
        out[at + p] = p == junction.phase
    out[-2] = min(junction.green_s * (1 / SECONDS_UNIT), HIGH)
    out[-1] = junction.elapsed_s * (1 / ELAPSED_UNIT)
