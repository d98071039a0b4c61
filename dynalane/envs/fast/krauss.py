"""The Krauss car-following model in one-second steps, with the safe speeds that SUMO defines for it."""

from typing import Any

import numpy as np

from dynalane.compiled import kernel

HALTING_MS = 0.1
FAR_M = 1e6


@kernel
def braking_distance(speed: float, kind: Any) -> Any:
    """The distance covered while braking to a stop, one second at a time."""
    steps = np.floor(speed * kind.inverse_decel)
    return steps * (speed - 0.5 * kind.decel * (steps + 1))


@kernel
def stopping_speed(room_m: float, kind: Any, reaction_s: float) -> Any:
    """The highest speed from which, after ``reaction_s`` at that speed, a vehicle stops within ``room_m``."""
    room_m = max(room_m - 0.001, 0.0)
    lag = reaction_s - 0.5
    steps = np.floor(np.sqrt(lag * lag + 2 * room_m * kind.inverse_decel) - lag)
    return (room_m + 0.5 * kind.decel * steps * (steps + 1)) / (steps + reaction_s)


@kernel
def following_speed(gap_m: float, leader_speed: float, kind: Any, reaction_s: float) -> Any:
    """The highest speed that is safe behind a leader who may brake at any moment."""
    return stopping_speed(gap_m + braking_distance(leader_speed, kind), kind, reaction_s)


@kernel
def next_random(state: Any) -> Any:
    """Step a 64-bit linear congruential generator (Knuth's MMIX constants)."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@kernel
def dawdled(speed: float, wanted: float, safe: float, kind: Any, random: Any) -> Any:
    """The next speed: what is wanted and safe, less the driver's imperfection, braking no harder than needed."""
    chance = np.int64(random >> np.uint64(40)) * (1 / 2**24)
    best = min(wanted, safe)
    return max(best - kind.dawdle * min(best, kind.accel) * chance, min(max(speed - kind.decel, 0.0), safe))
