"""Putting vehicles on tracks and taking them off. A track's vehicles are a linked list, front-most first."""

from typing import Any

import numpy as np

from dynalane.compiled import kernel, routine
from dynalane.envs.engines.fast.driving.records import (
    ARRIVAL,
    BLOCK,
    BLOCK_BYTES,
    FAR_M,
    HALT,
    NEVER,
    NOBODY,
    SLOT_BYTES,
    junction_at,
    kind_at,
    lane_at,
    movement_state_at,
    plan_at,
    signal_state_at,
    track_at,
    vehicle_at,
    word_at,
)

SHARED_BIT = np.uint64(1 << 63)
"""The vias of a junction beyond the 63rd share this bit, so it is never cleared."""
_BLOCK_BITS = BLOCK.bit_length() - 1
_ARRIVAL_GAP_M = np.float32(0.1)  # a trip ends this far before its arrival position


@kernel
def handle_of(slot: Any) -> Any:
    """The handle of the vehicle in a slot."""
    return (slot >> _BLOCK_BITS) * BLOCK_BYTES + (slot & BLOCK - 1) * SLOT_BYTES


@kernel
def next_track(member: Any, track: Any, plan: int) -> Any:
    """The track that follows ``track`` for a vehicle with this plan, or the plan's reason why none does."""
    return track.next if track.next >= 0 else plan_at(member, plan).link


@kernel
def vehicle_ahead(member: Any, k: int, position: Any, near: int) -> int:
    """The nearest vehicle on track ``k`` whose front is past ``position``. The search starts at ``near`` if it can."""
    lane = lane_at(member, k)
    handle = near if vehicle_at(member, near).track == k else lane.last
    while vehicle_at(member, handle).position <= position:
        handle = vehicle_at(member, handle).ahead
    behind = vehicle_behind(member, k, handle)
    while behind != NOBODY and vehicle_at(member, behind).position > position:
        handle = behind
        behind = vehicle_at(member, behind).behind
    return int(handle)


@kernel
def vehicle_behind(member: Any, k: int, handle: int) -> int:
    """The vehicle of track ``k`` that follows another or, for ``NOBODY``, its first."""
    return int(lane_at(member, k).first if handle == NOBODY else vehicle_at(member, handle).behind)


@kernel
def put_on(member: Any, car: Any, k: int, ahead: int) -> None:
    """Put ``car`` on track ``k``, behind ``ahead``."""
    lane = lane_at(member, k)
    behind = vehicle_behind(member, k, ahead)
    car.track = k
    car.ahead = ahead
    car.behind = behind
    vehicle_at(member, ahead).behind = car.handle
    vehicle_at(member, behind).ahead = NOBODY if behind == NOBODY else car.handle
    lane.first = car.handle if ahead == NOBODY else lane.first
    lane.last = car.handle if behind == NOBODY else lane.last
    lane.load_m += car.length_m + car.gap_m
    track = track_at(member, k)
    junction_at(member, track.junction).occupied |= track.bit
    settle(member, car)


@kernel
def take_off(member: Any, car: Any) -> None:
    """Take ``car`` off its track. It keeps its slot."""
    lane = lane_at(member, car.track)
    vehicle_at(member, car.ahead).behind = car.behind
    vehicle_at(member, car.behind).ahead = NOBODY if car.behind == NOBODY else car.ahead
    lane.first = car.behind if car.ahead == NOBODY else lane.first
    lane.last = car.ahead if car.behind == NOBODY else lane.last
    empty = lane.last == NOBODY
    lane.load_m = np.float32(0) if empty else lane.load_m - car.length_m - car.gap_m
    track = track_at(member, car.track)
    junction_at(member, track.junction).occupied &= ~(track.bit & ~SHARED_BIT if empty else np.uint64(0))


@kernel
def settle(member: Any, car: Any) -> None:
    """Set all that follows from the track and the plan of ``car``."""
    track = track_at(member, car.track)
    plan = plan_at(member, car.plan)
    car.limit = min(track.speed * car.speed_factor, car.top_speed)
    car.reaction_s = kind_at(member, car.kind).reaction_s + member.added_reaction_s * np.float32(
        track.dynamic
    )
    car.red_m = FAR_M
    car.line_m = track.line_m
    if track.next >= 0:
        car.end_m = track.length_m
        car.watch_m = -FAR_M if track.foes else track.length_m
        car.think_s = NEVER
        car.eager_s = NEVER
        movement = plan_at(member, car.plan + plan.next).movement
    else:
        car.end_m = plan.end_m
        car.watch_m = plan.end_m
        if plan.link == ARRIVAL:
            car.end_m -= _ARRIVAL_GAP_M
            car.watch_m = track.length_m if track.vias else 2 * FAR_M
        elif plan.link == HALT:
            car.watch_m = -FAR_M
        car.think_s = 0 if plan.sides else NEVER
        car.eager_s = car.think_s
        movement = plan.movement
    car.movement = movement if movement >= 0 and track.signal < member.signal_count else member.movement_count
    car.exit = track.exit
    if track.signal != car.signal:
        hand_in_halts(member, car)
        car.signal = track.signal
        movement_state_at(member, car.movement).arrivals += 1


@kernel
def hand_in_halts(member: Any, car: Any) -> None:
    """Add the seconds that ``car`` has stood to its signal's queue."""
    signal_state_at(member, car.signal).waited_s += car.halted_s
    car.halted_s = 0


@kernel
def wake(car: Any) -> None:
    """Have a vehicle that stops for a red light look along its way again."""
    if car.red_m < FAR_M:
        car.red_m = FAR_M
        car.watch_m = car.end_m


@routine
def pass_end(member: Any, car: Any) -> None:
    """Hand a vehicle that has passed its end on to the track that it is now on, or out of the network."""
    take_off(member, car)
    wake(vehicle_at(member, car.behind))
    k = car.track
    track = track_at(member, k)
    while True:
        after = next_track(member, track, car.plan)
        if after < 0:
            arrive(member, car)
            return
        lane = lane_at(member, k)
        car.position -= track.length_m
        car.tail_m -= track.length_m
        car.start_m += track.length_m
        lane.leaver = car.handle
        lane.leaver_departure = car.departure
        lane.left_at_m = car.start_m
        k = after
        track = track_at(member, k)
        end_m = track.length_m
        if track.next < 0:
            car.plan += plan_at(member, car.plan).next
            plan = plan_at(member, car.plan)
            end_m = plan.end_m - (_ARRIVAL_GAP_M if plan.link == ARRIVAL else np.float32(0))
        if car.position <= end_m:
            break
    car.entered_s = member.now_s
    put_on(member, car, k, vehicle_ahead(member, k, car.position, NOBODY))


@routine
def arrive(member: Any, car: Any) -> None:
    """End the trip of a vehicle that is on no track."""
    hand_in_halts(member, car)
    member.lost_s += car.lost_s
    member.arrived += 1
    member.running -= 1
    clear(car)
    slot = car.handle // BLOCK_BYTES * BLOCK + car.handle % BLOCK_BYTES // SLOT_BYTES
    member.lowest_free = min(member.lowest_free, slot)
    while member.slots > 1 and vehicle_at(member, handle_of(member.slots - 1)).departure < 0:
        member.slots -= 1


@kernel
def clear(car: Any) -> None:
    """Make a slot free: it is moved with its block, but stands still and never asks for attention."""
    car.departure = -1
    car.track = -1
    car.ahead = NOBODY
    car.driving = 0
    car.position = 0
    car.speed = 0
    car.accel = 0
    car.lost_s = 0
    car.wait_s = 0
    car.red_m = FAR_M
    car.watch_m = 4 * FAR_M
    car.end_m = 4 * FAR_M
    car.think_s = NEVER
    car.eager_s = NEVER


@kernel
def free_slot(member: Any) -> int:
    """The handle of the lowest free slot, which stays free until :func:`take_slot`."""
    while (
        member.lowest_free < member.slots and vehicle_at(member, handle_of(member.lowest_free)).departure >= 0
    ):
        member.lowest_free += 1
    member.lowest_free = min(member.lowest_free, member.slots)
    if member.lowest_free == member.capacity:
        add_block(member)
    return handle_of(member.lowest_free)


@kernel
def take_slot(member: Any) -> None:
    """Count the slot that :func:`free_slot` gave as in use."""
    member.lowest_free += 1
    member.slots = max(member.slots, member.lowest_free)
    member.running += 1


@routine
def add_block(member: Any) -> None:
    """Set up the next block. Until then its memory is untouched, and so costs nothing."""
    first = handle_of(member.capacity) // SLOT_BYTES
    for word in range(first, first + BLOCK_BYTES // SLOT_BYTES):
        word_at(member, word).bits = 0
    for slot in range(member.capacity, member.capacity + BLOCK):
        car = vehicle_at(member, handle_of(slot))
        clear(car)
        car.handle = handle_of(slot)
        car.limit = 1
        car.decel = 1
        car.inverse_decel = 1
        car.reaction_s = 1
        car.signal = member.signal_count
        car.movement = member.movement_count
    member.capacity += BLOCK
