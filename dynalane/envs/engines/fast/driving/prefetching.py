"""Loading the next member's tables into the cache while this member drives, a part each second.

A batch is far larger than the cache, so each member would otherwise begin its step by waiting for memory.
"""

from typing import Any

import numpy as np

from dynalane.compiled import kernel
from dynalane.envs.control.state import State
from dynalane.envs.engines.fast.driving.memory import CACHE_LINE, fetch
from dynalane.envs.engines.fast.driving.records import BLOCK_BYTES, DEPARTURE, MOVEMENT_STATE

_DEPARTURE_BYTES = DEPARTURE.itemsize
_MOVEMENT_BYTES = MOVEMENT_STATE.itemsize
_PARTS = 5  # a block of vehicles is fetched over this many seconds
_PART_BYTES = -(-BLOCK_BYTES // (_PARTS * CACHE_LINE)) * CACHE_LINE
_MOST_BLOCKS = 64  # more would push this member's own out of the cache
_MOST_BYTES = 2560  # of each smaller table


@kernel
def prefetch_tables(state: State, upcoming: Any, row: int, second: int) -> None:
    """Ask for one part of the smaller tables of the member whose first signal is in ``row``."""
    if second == 1:
        fetch(upcoming.lanes, _MOST_BYTES)
    elif second == 2:
        fetch(upcoming.departures + np.uint64(upcoming.due * _DEPARTURE_BYTES), 2 * CACHE_LINE)
        fetch(upcoming.movement_states, min(_MOST_BYTES, (upcoming.movement_count + 1) * _MOVEMENT_BYTES))
        fetch(upcoming.signal_states, CACHE_LINE)
        fetch(upcoming.sources, 3 * CACHE_LINE)
        fetch(upcoming.junctions, CACHE_LINE)
        fetch(upcoming.marks, CACHE_LINE)
    elif second == 3:
        fetch(state.movement.ctypes.data + row * state.movement.strides[0], state.movement.strides[0])
        fetch(state.measured.ctypes.data + row * state.measured.strides[0], state.measured.strides[0])


@kernel
def prefetch_vehicles(upcoming: Any, block: int, blocks: int, second: int) -> None:
    """Ask for one part of one block of vehicles, unless this member's own ``blocks`` need the whole cache."""
    if second < _PARTS and blocks < _MOST_BLOCKS:
        fetch(upcoming.vehicles + np.uint64(block * BLOCK_BYTES + second * _PART_BYTES), _PART_BYTES)
