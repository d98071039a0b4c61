"""The Krauss car-following model in one-second steps, with the safe speeds that SUMO defines for it.

Everything here is 32-bit and free of branches, so that :func:`move` compiles to vector instructions.
"""

from typing import Any

import numpy as np

from dynalane.compiled import kernel
from dynalane.envs.control.state import HALTING_MS
from dynalane.envs.engines.fast.roads import Roads

FAR_M = np.float32(1e6)
_HINDERED_MS = np.float32(1.5)  # a moving driver held this far below the desired speed looks at the next lane
_ZERO, _HALF, _ONE, _TWO, _MARGIN_M = np.array([0, 0.5, 1, 2, 0.001], np.float32)
_TICKS = np.float32(2**14)  # time lost is summed in whole numbers of these a second
_PER_CHANCE = np.float32(2.0**-24)


@kernel
def braking_distance(speed: Any, decel: Any, inverse_decel: Any) -> Any:
    """The distance covered while braking to a stop, one second at a time."""
    steps = np.floor(speed * inverse_decel)
    return steps * (speed - _HALF * decel * (steps + _ONE))


@kernel
def stopping_speed(room_m: Any, decel: Any, inverse_decel: Any, reaction_s: Any) -> Any:
    """The highest speed from which, after ``reaction_s`` at that speed, a vehicle stops within ``room_m``."""
    room_m = max(room_m - _MARGIN_M, _ZERO)
    lag = reaction_s - _HALF
    steps = np.floor(np.sqrt(lag * lag + _TWO * room_m * inverse_decel) - lag)
    return (room_m + _HALF * decel * steps * (steps + _ONE)) / (steps + reaction_s)


@kernel
def safe_speed(room_m: Any, kind: Any) -> Any:
    """:func:`stopping_speed` for a class of vehicle."""
    return stopping_speed(np.float32(room_m), kind.decel, kind.inverse_decel, kind.reaction_s)


@kernel
def look_ahead(roads: Roads, n: int) -> None:
    """Make each vehicle's obstacle the place where its leader would stop, less the gap that it keeps."""
    fleet, gap_m = roads.fleet[n], roads.kind[n, 0].gap_m
    for i in range(roads.site[n].vehicles):
        fleet.obstacle[i] = fleet.reach[fleet.leader[i]] - gap_m


@kernel
def move(roads: Roads, n: int) -> int:
    """Drive every vehicle for a second, as fast as it wants and its obstacle allows. Returns how many queue."""
    site, fleet, car, lorry = roads.site[n], roads.fleet[n], roads.kind[n, 0], roads.kind[n, 1]
    accels, decels, lengths = (
        (car.accel, lorry.accel),
        (car.decel, lorry.decel),
        (car.length_m, lorry.length_m),
    )
    inverses, reaction_s, dawdle = (car.inverse_decel, lorry.inverse_decel), car.reaction_s, car.dawdle
    slow_reaction_s = reaction_s + site.added_reaction_s
    halted, lost, longest_s = np.int32(0), np.int32(0), np.int32(0)
    standing, stops = np.int32(0), np.int32(0)
    for i in range(site.vehicles):
        heavy, position, speed = fleet.heavy[i] != 0, fleet.position[i], fleet.speed[i]
        accel, decel = accels[1] if heavy else accels[0], decels[1] if heavy else decels[0]
        inside, outside = fleet.inside_limit[i], fleet.limit[i]
        limit = inside if position < 0 else outside
        lag_s = slow_reaction_s if position > fleet.slow_from_m[i] else reaction_s
        safe = stopping_speed(
            fleet.obstacle[i] - position, decel, inverses[1] if heavy else inverses[0], lag_s
        )
        random = np.uint32(fleet.random[i] * np.uint32(1664525) + np.uint32(1013904223))
        chance = np.float32(np.int32(random >> np.uint32(8))) * _PER_CHANCE
        best = min(min(speed + accel, limit), safe)
        # The driver dawdles, but brakes no harder than is usual or needed.
        speed = max(best - dawdle * min(best, accel) * chance, min(max(speed - decel, _ZERO), safe))
        position += speed
        stands = np.int32(speed < HALTING_MS)
        fleet.position[i], fleet.speed[i], fleet.random[i] = position, speed, random
        back = position - (lengths[1] if heavy else lengths[0])
        fleet.reach[i] = back + braking_distance(speed, decels[0], inverses[0])
        fleet.hindered[i] = (
            (safe < limit - _HINDERED_MS) & (speed > _HINDERED_MS) & (position < fleet.free_until_m[i])
        )
        wait_s = np.int32((fleet.wait_s[i] + 1) & -stands)
        fleet.wait_s[i], longest_s = wait_s, max(longest_s, wait_s)
        standing = np.int32(standing + stands)
        stops = np.int32(stops + (wait_s == 1))
        halted = np.int32(halted + (stands & fleet.queues[i]))
        lost = np.int32(lost + np.int32((_ONE - speed / limit) * _TICKS + _HALF))
    site.delay_s += lost / np.float64(_TICKS)
    site.travel_s += site.vehicles
    site.wait_s += standing
    site.stops += stops
    site.max_wait_s = max(site.max_wait_s, longest_s)
    return int(halted)
