"""Lane switching: close the gate, let the lane empty by its old movement, change the arrow, reopen, hold."""

from typing import Any

from dynalane.compiled import kernel
from dynalane.envs.control.state import CLEARING, CLOSING, OPEN, State

_GENTLE_DECEL_MS2 = 4.0


@kernel
def is_committed(distance_m: float, speed_ms: float) -> bool:
    """Whether a vehicle this far from a gate would have to brake hard if the gate closed now."""
    return distance_m < speed_ms * (0.5 + speed_ms / (2 * _GENTLE_DECEL_MS2))


@kernel
def target_mode(lane: Any) -> int:
    """The mode that the lane is in, or is changing to."""
    return int(lane.mode if lane.stage == OPEN else 1 - lane.mode)


@kernel
def may_switch(lane: Any) -> bool:
    """Whether a request for the other mode would be granted."""
    return bool(lane.stage == OPEN and lane.hold_s == 0)


@kernel
def request_mode(lane: Any, mode: int) -> None:
    """Start the switch to ``mode`` if the rules allow it."""
    if mode == 1 - lane.mode and may_switch(lane):
        lane.stage = CLOSING
        lane.committed = 1  # until the engine says otherwise


@kernel
def tick_lanes(state: State, j: int) -> None:
    """Move each switch on, given what the engine last reported."""
    junction = state.junction[j]
    for d in range(junction.dynamic_lanes):
        lane = state.lane[j, d]
        if lane.stage == CLOSING and not lane.committed:
            lane.stage = CLEARING
            lane.occupied = 1  # until the engine says otherwise
        elif lane.stage == CLEARING and not (
            lane.occupied or state.barred[j, junction.phase, d] >> target_mode(lane) & 1
        ):
            lane.mode = 1 - lane.mode
            lane.stage = OPEN
            lane.hold_s = junction.hold_s + 1
            junction.lane_switches += 1
            junction.changed = 1
        lane.hold_s = max(lane.hold_s - 1, 0)
        junction.changed |= lane.stage != OPEN


@kernel
def count_lanes(state: State, j: int) -> None:
    """Set each movement's number of open lanes. A lane that is clearing counts for its old movement."""
    junction = state.junction[j]
    for m in range(junction.movements):
        state.movement[j, m].lanes = state.movement[j, m].fixed_lanes
    for d in range(junction.dynamic_lanes):
        lane = state.lane[j, d]
        state.movement[j, lane.left if lane.mode else lane.straight].lanes += 1
