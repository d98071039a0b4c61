"""What the rules are told of the vehicles at the end of each step."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dynalane.compiled import kernel
from dynalane.envs.control.features import count_vehicle
from dynalane.envs.control.state import ARRIVALS, BACKLOG, EXIT_QUEUE, MEASURES, State
from dynalane.envs.engines.fast.driving.memory import with_mark
from dynalane.envs.engines.fast.driving.records import (
    BLOCK,
    BLOCK_BYTES,
    SLOT_BYTES,
    movement_at,
    movement_state_at,
    signal_at,
    signal_state_at,
    vehicle_at,
)
from dynalane.envs.engines.fast.driving.tracks import hand_in_halts


@kernel
def measure(state: State, member: Any, first_row: int) -> None:
    """Write ``State.measured`` and each junction's ``halted``."""
    for m in range(member.movement_count + 1):
        counts = movement_state_at(member, m)
        counts.exit_queue = 0
        for column in range(MEASURES):
            counts.measured[column] = 0
    for block in range((member.slots + BLOCK - 1) // BLOCK):
        _count_block(member, block * BLOCK_BYTES)
    for s in range(member.signal_count):
        signal = signal_at(member, s)
        state.junction[first_row + s].halted = (
            signal_state_at(member, s).halted + signal_state_at(member, s).waited_s
        )
        for m in range(signal.movements):
            counts = movement_state_at(member, signal.first_movement + m)
            exit_road = movement_at(member, signal.first_movement + m).exit
            measured = state.measured[first_row + s, m]
            for column in range(MEASURES):
                measured[column] = counts.measured[column]
            measured[ARRIVALS] = counts.arrivals
            measured[BACKLOG] = counts.backlog
            measured[EXIT_QUEUE] = movement_state_at(member, exit_road).exit_queue
            counts.arrivals = 0


@kernel
def _count_block(member: Any, block: int) -> None:
    nowhere = member.movement_count
    on_exits = np.int32(0)
    for slot in range(BLOCK):
        car = vehicle_at(member, block + SLOT_BYTES * slot)
        on_exits = with_mark(on_exits, slot, (car.wait_s > 0) & (car.exit != nowhere))
    while on_exits:
        car = vehicle_at(member, block + SLOT_BYTES * trailing_zeros(on_exits))
        movement_state_at(member, car.exit).exit_queue += 1
        on_exits = np.int32(on_exits & (on_exits - 1))
    for slot in range(BLOCK):
        car = vehicle_at(member, block + SLOT_BYTES * slot)
        hand_in_halts(member, car)
        distance_m: Any = max(car.line_m - car.position, np.float32(0))
        count_vehicle(movement_state_at(member, car.movement).measured, distance_m, car.speed)
