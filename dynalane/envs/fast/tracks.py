"""Keeping each track's vehicles in order, front-most first."""

from typing import Any

from dynalane.compiled import kernel
from dynalane.envs.fast.roads import Roads


@kernel
def place_of(roads: Roads, n: int, k: int, position: float) -> int:
    """How many vehicles of track ``k`` are ahead of ``position``."""
    place = int(roads.track[n, k].count)
    while place and roads.cars[n, k, place - 1].position < position:
        place -= 1
    return place


@kernel
def insert(roads: Roads, n: int, k: int, place: int, car: Any) -> None:
    """Copy ``car`` into track ``k``."""
    track, cars = roads.track[n, k], roads.cars[n, k]
    for i in range(track.count, place, -1):
        cars[i] = cars[i - 1]
    cars[place] = car
    track.count += 1


@kernel
def remove(roads: Roads, n: int, k: int, place: int) -> None:
    """Take a vehicle out of track ``k``."""
    track, cars = roads.track[n, k], roads.cars[n, k]
    track.count -= 1
    for i in range(place, track.count):
        cars[i] = cars[i + 1]
