"""The fast engine's step: the rules and the vehicles of one member after another, all compiled."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dynalane.compiled import entry, kernel, routine
from dynalane.envs.control.state import State
from dynalane.envs.control.step import Outcome, begin_step, end_step, tick
from dynalane.envs.engines.fast.driving.entering import admit
from dynalane.envs.engines.fast.driving.krauss import LINE_GAP_M, find_leaders, move, prepare
from dynalane.envs.engines.fast.driving.lane_changes import consider_lane
from dynalane.envs.engines.fast.driving.looking import look
from dynalane.envs.engines.fast.driving.measuring import measure
from dynalane.envs.engines.fast.driving.memory import add_to
from dynalane.envs.engines.fast.driving.prefetching import prefetch_tables, prefetch_vehicles
from dynalane.envs.engines.fast.driving.records import (
    BLOCK,
    BLOCK_BYTES,
    FAR_M,
    FREE,
    NEVER,
    NOBODY,
    block_marks_at,
    departure_at,
    kind_at,
    marks_at,
    signal_at,
    signal_state_at,
    source_at,
    trip_at,
    vehicle_at,
)
from dynalane.envs.engines.fast.driving.right_of_way import wait_for_gap
from dynalane.envs.engines.fast.driving.signals import report_gate, run_programme, set_gate, show_aspects
from dynalane.envs.engines.fast.driving.stuck import teleport_stuck
from dynalane.envs.engines.fast.driving.tracks import add_block, handle_of, pass_end

_POLLS = 30_000  # times that a thread asks whether the others have finished, before it sleeps
_GROUP = 4  # blocks whose marks fill one word
_ONE_BIT = np.uint64(1)


@entry
def start(members: Any, n: int) -> None:
    """Set up the first block of member ``n``, chain each source's departures, and note what vehicles come."""
    member = members[n]
    add_block(member)
    nobody = vehicle_at(member, NOBODY)
    nobody.departure = FREE - 1  # neither a vehicle nor a free slot
    nobody.position = FAR_M
    nobody.tail_m = FAR_M
    nobody.decel = FAR_M
    member.slots = 1
    member.longest_m = LINE_GAP_M
    decel = np.float32(0)
    for number in range(member.departure_count - 1, -1, -1):
        departure = departure_at(member, number)
        source = source_at(member, trip_at(member, departure.trip).source)
        departure.behind = source.head
        source.head = number
        kind = kind_at(member, trip_at(member, departure.trip).kind)
        member.longest_m = max(member.longest_m, kind.length_m)
        member.mixed_braking |= decel > 0 and kind.decel != decel
        decel = kind.decel


@entry
def advance(state: State, members: Any, actions: Any, out: Outcome, counters: Any, share: int) -> bool:
    """Run one step of members that no other thread has taken, ``share`` at a time. Members share nothing.

    Args:
        counters: Two zeros for each step: the members taken, and those finished.

    Returns:
        Whether all were finished within a moment more. That wait is quicker than sleeping and being woken.
    """
    first = add_to(counters, 0, share)
    while first < len(members):
        last = min(first + share, len(members))
        for n in range(first, last):
            upcoming = members[min(n + 1, len(members) - 1)]
            _step(state, members[n], upcoming, n * upcoming.signal_count, actions, out)
        add_to(counters, 1, last - first)
        first = add_to(counters, 0, share)
    for _ in range(_POLLS):  # noqa: SIM110 (Numba has no generators)
        if add_to(counters, 1, 0) == len(members):
            return True
    return False


@kernel
def _step(state: State, member: Any, upcoming: Any, first_row: int, actions: Any, out: Outcome) -> None:
    seconds = 0
    for s in range(member.signal_count):
        seconds = begin_step(state, first_row + s, actions[first_row + s])
        signal_state = signal_state_at(member, s)
        signal_state.halted = signal_state.backlog * seconds - signal_state.waited_s
    for second in range(seconds):
        changed = False
        for s in range(member.signal_count):
            changed |= _tick_signal(state, member, first_row + s, s)
        prefetch_tables(state, upcoming, first_row + member.signal_count, second)
        _drive(member, upcoming, second, seconds - second)
        for s in range(member.signal_count if changed else 0):
            signal = signal_at(member, s)
            for d in range(signal.gates):
                report_gate(member, signal.first_gate + d, state.lane[first_row + s, d])
    measure(state, member, first_row)
    for s in range(member.signal_count):
        end_step(state, first_row + s, out)


@kernel
def _tick_signal(state: State, member: Any, row: int, s: int) -> bool:
    """Returns whether anything changed. While a lane is switching, the rules say so every second."""
    tick(state, row)
    junction = state.junction[row]
    signal = signal_at(member, s)
    signal_state = signal_state_at(member, s)
    native = signal_state.phase >= 0
    if native and (signal_state.phase_ends_s <= member.now_s or member.now_s == 0):
        run_programme(member, signal, signal_state)
    if not junction.changed:
        return False
    junction.changed = 0
    if not native:
        show_aspects(member, signal, state.link[row])
    for d in range(signal.gates):
        set_gate(member, signal.first_gate + d, state.lane[row, d])
    return True


@routine
def _drive(member: Any, upcoming: Any, second: int, seconds_left: int) -> None:
    """One second, in SUMO's order.

    Each loop over the blocks only marks the vehicles that need more. With no branch in it, the processor works on
    several blocks at once. There are two sets of marks, of ``groups`` words each: the first for vehicles that must
    look ahead, and later for those past the end of their track; the second for those that consider another lane.
    """
    blocks = (member.slots + BLOCK - 1) // BLOCK
    groups = (blocks + _GROUP - 1) // _GROUP
    marks_at(member, groups - 1).bits = 0
    marks_at(member, 2 * groups - 1).bits = 0
    _look_ahead(member, blocks, groups)
    _give_way(member)
    for block in range(blocks):
        both = move(member, block * BLOCK_BYTES)
        block_marks_at(member, block).bits = both
        block_marks_at(member, _GROUP * groups + block).bits = both >> BLOCK
        prefetch_vehicles(upcoming, block, blocks, second)
    _pass_ends(member, groups)
    _change_lanes(member, groups)
    if member.teleport_s < NEVER:
        teleport_stuck(member)
    admit(member, seconds_left)
    member.now_s += 1


@kernel
def _look_ahead(member: Any, blocks: int, groups: int) -> None:
    for block in range(blocks):
        find_leaders(member, block * BLOCK_BYTES)
    for block in range(blocks):
        block_marks_at(member, block).bits = prepare(member, block * BLOCK_BYTES)
    member.first_yielding = NOBODY
    for group in range(groups):
        marks = marks_at(member, group).bits
        while marks:
            look(member, _first_marked(member, group, marks))
            marks &= marks - _ONE_BIT


@kernel
def _give_way(member: Any) -> None:
    handle = member.first_yielding
    while handle != NOBODY:
        wait_for_gap(member, vehicle_at(member, handle))
        handle = vehicle_at(member, handle).next_yielding


@kernel
def _pass_ends(member: Any, groups: int) -> None:
    """Hand vehicles on to their next track, where the time to consider another lane is a new one."""
    for group in range(groups):
        marks = marks_at(member, group).bits
        while marks:
            car = _first_marked(member, group, marks)
            _hand_on(member, car)
            own = marks & ~(marks - _ONE_BIT)
            thinking = marks_at(member, groups + group)
            thinking.bits = thinking.bits | own if car.think_s <= member.now_s else thinking.bits & ~own
            marks ^= own


@kernel
def _change_lanes(member: Any, groups: int) -> None:
    for group in range(groups):
        marks = marks_at(member, groups + group).bits
        while marks:
            consider_lane(member, _first_marked(member, group, marks))
            marks &= marks - _ONE_BIT


@kernel
def _first_marked(member: Any, group: int, marks: Any) -> Any:
    slot = group * _GROUP * BLOCK + np.int64(trailing_zeros(marks))
    return vehicle_at(member, handle_of(np.uint32(slot)))


@kernel
def _hand_on(member: Any, car: Any) -> None:
    """Vehicles leave a track in their order on it, so those ahead of ``car`` may have to go first."""
    while car.position > car.end_m:
        first = car
        while vehicle_at(member, first.ahead).position > vehicle_at(member, first.ahead).end_m:
            first = vehicle_at(member, first.ahead)
        pass_end(member, first)
