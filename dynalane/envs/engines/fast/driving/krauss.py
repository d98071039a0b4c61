"""The Krauss car-following model in one-second steps, with the safe speeds that SUMO defines for it.

Signals, junctions and lane changes only lower the bounds that :func:`move` obeys. It and :func:`prepare` are 32-bit
and free of branches, so that they compile to vector instructions.
"""

from typing import Any

import numpy as np

from dynalane.compiled import kernel
from dynalane.envs.control.state import HALTING_MS
from dynalane.envs.engines.fast.driving.memory import with_mark
from dynalane.envs.engines.fast.driving.records import BLOCK, FAR_M, NEVER, NOBODY, SLOT_BYTES, vehicle_at

ZERO = np.float32(0)
HALF = np.float32(0.5)
ONE = np.float32(1)
TWO = np.float32(2)
LINE_GAP_M = np.float32(1.0)
"""Vehicles stop this far before a signal."""
_MARGIN_M = np.float32(0.001)
_HELD_UP_MS = np.float32(0.5)  # a driver kept this far below the desired speed looks at the next lane
_PACE_MEMORY = np.float32(0.9)
_PER_CHANCE = np.float32(2.0**-24)


@kernel
def braking_distance(speed: Any, car: Any) -> Any:
    """The distance covered while braking from ``speed`` to a stop, as hard as ``car`` usually does."""
    steps = np.floor(speed * car.inverse_decel)
    return steps * (speed - HALF * car.decel * (steps + ONE))


@kernel
def stopping_distance(speed: Any, car: Any) -> Any:
    """The same, with the distance covered before the driver reacts."""
    return speed * car.reaction_s + braking_distance(speed, car)


@kernel
def safe_speed(room_m: Any, car: Any, reaction_s: Any) -> Any:
    """The highest speed from which, after ``reaction_s`` at that speed, ``car`` stops within ``room_m``."""
    room_m = max(room_m - _MARGIN_M, ZERO)
    lag = reaction_s - HALF
    steps = np.floor(np.sqrt(lag * lag + TWO * room_m * car.inverse_decel) - lag)
    return (room_m + HALF * car.decel * steps * (steps + ONE)) / (steps + reaction_s)


@kernel
def slowing_speed(room_m: Any, target: Any, car: Any) -> Any:
    """The highest speed from which ``car`` is down to ``target`` after ``room_m``."""
    lead = target * car.inverse_decel + HALF
    steps = np.floor(np.sqrt(lead * lead + TWO * max(room_m, ZERO) * car.inverse_decel) - lead)
    steps = max(steps, ZERO)
    return max(
        target + steps * car.decel, (room_m + HALF * car.decel * steps * (steps + ONE)) / (steps + ONE)
    )


@kernel
def place_behind(car: Any, leader: Any) -> Any:
    """Where on the leader's track ``car`` must be able to stop. It expects braking at least as hard as its own."""
    if car.decel > leader.decel:
        return leader.position - leader.length_m + braking_distance(leader.speed, car) - car.gap_m
    return leader.tail_m - car.gap_m


@kernel
def wanted_speed(car: Any) -> Any:
    """Its speed in the coming second, with nothing in the way."""
    return min(car.speed + car.accel, car.limit)


@kernel
def following_speed(car: Any) -> Any:
    """Its speed in the coming second, with only its leader in the way."""
    return min(wanted_speed(car), safe_speed(car.obstacle_m - car.position, car, car.reaction_s))


@kernel
def last_chance(car: Any) -> Any:
    """The driver's latest random number, from 0 to 1."""
    return np.float32(np.int32(car.random >> np.uint32(8))) * _PER_CHANCE


@kernel
def find_leaders(member: Any, block: int) -> None:
    """Make each vehicle's obstacle the place where the back of its leader on the same track would stop."""
    if member.mixed_braking:
        for slot in range(BLOCK):
            car = vehicle_at(member, block + SLOT_BYTES * slot)
            car.obstacle_m = place_behind(car, vehicle_at(member, car.ahead)) + car.gap_m
    else:
        for slot in range(BLOCK):
            car = vehicle_at(member, block + SLOT_BYTES * slot)
            car.obstacle_m = vehicle_at(member, car.ahead).tail_m


@kernel
def prepare(member: Any, block: int) -> int:
    """Finish a block's obstacles. Returns a bit for each vehicle that something past its own track could slow."""
    longest_m = member.longest_m
    looking = np.int32(0)
    for slot in range(BLOCK):
        car = vehicle_at(member, block + SLOT_BYTES * slot)
        collides = car.obstacle_m < car.position
        car.obstacle_m = min(car.obstacle_m - car.gap_m, car.red_m)
        car.safe_speed = FAR_M
        car.sight_m = car.position + stopping_distance(wanted_speed(car), car) + car.gap_m
        # The back of a vehicle that has left the track may be this far short of its end.
        watch_m = car.watch_m - (longest_m if car.ahead == NOBODY else LINE_GAP_M)
        looking = with_mark(looking, slot, (min(car.sight_m, car.obstacle_m) > watch_m) | collides)
    return int(looking)


@kernel
def move(member: Any, block: int) -> int:
    """Drive a block for a second. Returns a bit for each vehicle that has passed its end.

    The next ``BLOCK`` bits are for those whose time has come to consider their lanes.
    """
    now_s = member.now_s
    marks = np.int32(0)
    for slot in range(BLOCK):
        car = vehicle_at(member, block + SLOT_BYTES * slot)
        following = safe_speed(car.obstacle_m - car.position, car, car.reaction_s)
        speed = _next_speed(car, following)
        car.position += speed
        car.speed = speed
        car.tail_m = car.position - car.length_m + braking_distance(speed, car)
        car.pace = max(speed, speed + _PACE_MEMORY * (car.pace - speed))
        car.advised_speed = FAR_M
        _count_time(car, speed)
        car.think_s = min(car.think_s, car.eager_s if following < car.limit - _HELD_UP_MS else NEVER)
        marks = with_mark(marks, slot, car.position > car.end_m)
        marks = with_mark(marks, slot + BLOCK, car.think_s <= now_s)
    return int(marks)


@kernel
def _next_speed(car: Any, following: Any) -> Any:
    safe = min(following, car.safe_speed)
    best = min(wanted_speed(car), safe)
    car.random = np.uint32(car.random * np.uint32(1664525) + np.uint32(1013904223))
    chosen = min(best - car.dawdle * min(best, car.accel) * last_chance(car), car.advised_speed)
    # The driver dawdles or makes room, but brakes no harder than is usual or needed.
    return max(chosen, min(max(car.speed - car.decel, ZERO), safe))


@kernel
def _count_time(car: Any, speed: Any) -> None:
    stands = np.int32(np.int32(speed < HALTING_MS) & car.driving)
    wait_s = np.int32(np.int32(car.wait_s + 1) & np.int32(-stands))
    car.wait_s = wait_s
    car.longest_wait_s = max(car.longest_wait_s, wait_s)
    car.stops += np.int32(wait_s == np.int32(1))
    car.halted_s += stands
    car.lost_s += np.float32(car.driving) * max(ONE - speed / car.limit, ZERO)
