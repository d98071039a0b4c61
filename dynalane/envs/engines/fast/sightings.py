"""Listing where every vehicle of a batch is, for counts by lane and for sensors."""

from typing import Any

import numpy as np

from dynalane.compiled import entry
from dynalane.envs.engines.fast.driving.records import movement_at, vehicle_at
from dynalane.envs.engines.fast.driving.tracks import handle_of


@entry
def list_vehicles(members: Any, sightings: Any) -> int:
    """Fill ``sightings``, which has room for every slot in use, and return how many there are."""
    count = 0
    for n in range(len(members)):
        member = members[n]
        for slot in range(member.slots):
            car = vehicle_at(member, handle_of(np.uint32(slot)))
            if car.driving:
                seen = sightings[count]
                seen.member = n
                seen.lane = car.track
                seen.signal = min(car.signal, member.signal_count - 1)
                approaching = car.movement < member.movement_count
                seen.movement = movement_at(member, car.movement).index if approaching else -1
                seen.position_m = car.position
                seen.distance_m = max(car.line_m - car.position, np.float32(0))
                seen.speed_ms = car.speed
                count += 1
    return count
