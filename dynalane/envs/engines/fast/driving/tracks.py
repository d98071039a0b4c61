"""Putting vehicles on tracks and taking them off. A track's vehicles are a linked list, front-most first."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dynalane.compiled import kernel, routine
from dynalane.envs.engines.fast.driving.memory import with_mark
from dynalane.envs.engines.fast.driving.records import (
    ARRIVAL,
    BLOCK,
    BLOCK_BYTES,
    FAR_M,
    FREE,
    HALT,
    NEVER,
    NOBODY,
    RIGHT_SIDE,
    SLOT_BYTES,
    conflict_at,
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
def overhang(member: Any, lane: Any) -> tuple[Any, Any]:
    """Whether the back of a track's leaver is still on it, and the shift that measures it from the track's end."""
    leaver = vehicle_at(member, lane.leaver)
    shift_m = leaver.start_m - lane.left_at_m
    overhangs = (leaver.departure == lane.leaver_departure) & (leaver.position + shift_m < leaver.length_m)
    return overhangs, shift_m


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


@kernel
def settle(member: Any, car: Any) -> None:
    """Set all that follows from the track and the plan of ``car``."""
    track = track_at(member, car.track)
    plan = plan_at(member, car.plan)
    kind = kind_at(member, car.kind)
    car.limit = min(track.speed * car.speed_factor, car.top_speed)
    car.reaction_s = kind.reaction_s + member.added_reaction_s * np.float32(track.dynamic)
    car.red_m = FAR_M
    car.line_m = track.line_m
    if track.next >= 0:
        car.end_m = track.length_m
        car.watch_m = track.length_m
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
        keeps_right = (plan.sides & RIGHT_SIDE != 0) & (kind.keep_right > 0)
        car.think_s = 0 if (plan.escape != 0) | keeps_right else NEVER
        car.eager_s = 0 if plan.sides else NEVER
        movement = plan.movement
    movement = movement if movement >= 0 and track.signal < member.signal_count else member.movement_count
    if track.signal != car.signal:
        _leave_approach(member, car)
        car.signal = track.signal
        movement_state_at(member, movement).arrivals += 1
    car.movement = movement
    car.exit = track.exit


@kernel
def _leave_approach(member: Any, car: Any) -> None:
    """The movement that ``car`` has used takes all its delay since the signal before."""
    hand_in_halts(member, car)
    if car.movement != member.movement_count:
        counts = movement_state_at(member, car.movement)
        counts.passed += 1
        counts.delay_s += car.lost_s - car.shared_out_s
        car.shared_out_s = car.lost_s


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
        junction_at(member, track.junction).occupied |= track.bit
        end_m = track.length_m
        if track.next < 0:
            car.plan += plan_at(member, car.plan).next
            plan = plan_at(member, car.plan)
            end_m = plan.end_m - (_ARRIVAL_GAP_M if plan.link == ARRIVAL else np.float32(0))
        if car.position <= end_m:
            break
    car.entered_s = member.now_s
    put_on(member, car, k, vehicle_ahead(member, k, car.position, NOBODY))
    if junction_at(member, track.junction).occupied & track.foes:
        _alert(member, car, track)


@routine
def _alert(member: Any, car: Any, via: Any) -> None:
    """Have ``car``, and those on the vias that overlap its own, look out every second while they are on them."""
    car.watch_m = -FAR_M
    for row in range(via.first_conflict, via.first_conflict + via.conflicts):
        handle = lane_at(member, conflict_at(member, row).other).last
        while handle != NOBODY:
            vehicle_at(member, handle).watch_m = -FAR_M
            handle = vehicle_at(member, handle).ahead


@routine
def arrive(member: Any, car: Any) -> None:
    """End the trip of a vehicle that is on no track."""
    hand_in_halts(member, car)
    member.lost_s += car.lost_s
    member.arrived += 1
    member.running -= 1
    clear(member, car)
    member.first_free_block = min(member.first_free_block, np.uint32(car.handle) // np.uint32(BLOCK_BYTES))
    while vehicle_at(member, handle_of(member.slots - 1)).departure == FREE:
        member.slots -= 1


@kernel
def clear(member: Any, car: Any) -> None:
    """Make a slot free: it is moved with its block, but stands still and never asks for attention."""
    car.departure = FREE
    car.track = -1
    car.movement = member.movement_count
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
    """The lowest free slot, which stays free until :func:`take_slot`."""
    while True:
        if member.first_free_block * BLOCK == member.capacity:
            add_block(member)
        free = np.int32(0)
        for slot in range(BLOCK):
            car = vehicle_at(member, member.first_free_block * BLOCK_BYTES + SLOT_BYTES * slot)
            free = with_mark(free, slot, car.departure == FREE)
        if free:
            return int(member.first_free_block * BLOCK + trailing_zeros(free))
        member.first_free_block += 1


@kernel
def take_slot(member: Any, slot: int) -> None:
    """Count the slot that :func:`free_slot` gave as in use."""
    member.slots = max(member.slots, slot + 1)
    member.running += 1


@routine
def add_block(member: Any) -> None:
    """Set up the next block. Until then its memory is untouched, and so costs nothing."""
    first = handle_of(member.capacity) // SLOT_BYTES
    for word in range(first, first + BLOCK_BYTES // SLOT_BYTES):
        word_at(member, word).bits = 0
    for slot in range(member.capacity, member.capacity + BLOCK):
        car = vehicle_at(member, handle_of(slot))
        clear(member, car)
        car.handle = handle_of(slot)
        car.limit = 1
        car.decel = 1
        car.inverse_decel = 1
        car.reaction_s = 1
        car.signal = member.signal_count
    member.capacity += BLOCK
