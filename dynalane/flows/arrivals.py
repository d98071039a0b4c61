"""The vehicles that a demand and a seed stand for.

Each movement is a stream that yields its vehicles in order of time, in constant memory. Within an interval
the departures are uniform, and exactly as many as were counted. The flow file lists what the streams yield,
and the fast engine reads them as it goes, so both engines get the same vehicles.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.compiled import entry, kernel
from dynalane.flows.demand import CAR, HEAVY, Demand
from dynalane.flows.drivers import Drivers

STREAMS = 12
"""One for each side and turn: ``side * 3 + turn``."""
NEVER = 2**31 - 1

STREAM = np.dtype(
    [
        ("random", "u8"),
        ("time_s", "f8"),
        ("interval", "i4"),
        ("remaining", "i4"),
        ("remaining_heavy", "i4"),
        ("depart_s", "i4"),  # this and the next two describe the vehicle that is next
        ("heavy", "i4"),
        ("haste", "f4"),  # standard deviations above the usual desired speed
    ],
    align=True,
)
VEHICLE = np.dtype([("depart_s", "i4"), ("stream", "i4"), ("heavy", "i4"), ("speed_percent", "i4")])


@kernel
def mix(state: Any) -> Any:
    """SplitMix64's output function (Steele, Lea and Flood, 2014)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def random_bits(stream: Any) -> Any:
    """The next 64 bits of any record that has a field ``random``."""
    stream.random += np.uint64(0x9E3779B97F4A7C15)
    return mix(stream.random)


@kernel
def _field(bits: Any, shift: int, width: int) -> Any:
    """Some of the bits, as a uniform number strictly between 0 and 1."""
    return (np.int64((bits >> np.uint64(shift)) & np.uint64((1 << width) - 1)) + 0.5) / (1 << width)


@kernel
def start_stream(stream: Any, index: int, seed: int, edges_s: Any, counts: Any) -> None:
    """Put a stream on its first vehicle; ``counts`` is ``[interval, stream, class]``."""
    stream.random = mix(np.uint64(seed) * np.uint64(STREAMS + 1) + np.uint64(index + 1))
    stream.interval = -1
    stream.remaining = 0
    next_vehicle(stream, index, edges_s, counts)


@kernel
def next_vehicle(stream: Any, index: int, edges_s: Any, counts: Any) -> None:
    """Move a stream on by one vehicle; past the last, ``depart_s`` is ``NEVER``."""
    while stream.remaining == 0:
        if stream.interval + 1 >= len(counts):
            stream.depart_s = NEVER
            return
        stream.interval += 1
        stream.time_s = edges_s[stream.interval]
        stream.remaining_heavy = counts[stream.interval, index, HEAVY]
        stream.remaining = stream.remaining_heavy + counts[stream.interval, index, CAR]
    end_s, bits = edges_s[stream.interval + 1], random_bits(stream)
    # The earliest of the n uniform times that are left.
    stream.time_s = end_s - (end_s - stream.time_s) * np.exp(np.log(_field(bits, 0, 32)) / stream.remaining)
    stream.depart_s = min(int(stream.time_s), end_s - 1)
    stream.heavy = _field(bits, 32, 32) * stream.remaining < stream.remaining_heavy
    stream.remaining_heavy -= stream.heavy
    stream.remaining -= 1
    bits = random_bits(stream)  # three uniforms add up to a bell with unit variance that ends at +-3
    stream.haste = 2 * (_field(bits, 0, 20) + _field(bits, 20, 20) + _field(bits, 40, 20)) - 3


@kernel
def speed_percent(stream: Any, spread: float) -> int:
    """The next vehicle's desired speed, in percent of the limit."""
    return int(100.5 + 100 * spread * stream.haste)


@entry
def _list(streams: Any, seed: int, edges_s: Any, counts: Any, spreads: Any, out: Any) -> None:
    n = 0
    for index in range(STREAMS):
        stream = streams[index]
        start_stream(stream, index, seed, edges_s, counts)
        while stream.depart_s != NEVER:
            out[n].depart_s, out[n].stream, out[n].heavy = stream.depart_s, index, stream.heavy
            out[n].speed_percent = speed_percent(stream, spreads[stream.heavy])
            next_vehicle(stream, index, edges_s, counts)
            n += 1


def draw_vehicles(demand: Demand, seed: int, drivers: Drivers) -> NDArray[np.void]:
    """Every vehicle of ``demand``, as ``VEHICLE`` records in order of departure."""
    vehicles = np.empty(demand.total, VEHICLE)
    counts = np.ascontiguousarray(demand.counts.reshape(-1, STREAMS, 2), dtype=np.int64)
    spreads = np.array([kind.speed_spread for kind in drivers.classes()])
    _list(
        np.zeros(STREAMS, STREAM), seed, np.array(demand.edges_s, dtype=np.int64), counts, spreads, vehicles
    )
    return vehicles[np.argsort(vehicles["depart_s"], kind="stable")]
