"""Carrying the signals and gates of the rules to the vias, and telling the rules what the gates need to know."""

from typing import Any

import numpy as np

from dynalane.compiled import kernel, routine
from dynalane.envs.control.lanes import is_committed
from dynalane.envs.control.state import CLEARING, OPEN
from dynalane.envs.engines.fast.driving.records import (
    ALL_WAY_STOP,
    EQUAL,
    GATE_STRAIGHT,
    GO,
    NOBODY,
    RED,
    STOP_SIGN,
    YELLOW,
    YIELD,
    ZIPPER,
    gate_at,
    lane_at,
    phase_at,
    rule_at,
    signal_link_at,
    track_at,
    vehicle_at,
)
from dynalane.envs.engines.fast.driving.tracks import wake
from dynalane.sumo_networks.topology import ASPECT_LETTERS

RULE_OF_LETTER = {
    **dict.fromkeys("GMO", GO),
    **dict.fromkeys("gmo", YIELD),
    "=": EQUAL,
    **dict.fromkeys("yY", YELLOW),
    **dict.fromkeys("ru-", RED),
    "s": STOP_SIGN,
    "w": ALL_WAY_STOP,
    "Z": ZIPPER,
}
"""The rule for each of SUMO's letters for the state of a link."""
_RULE_OF_ASPECT = np.array([RULE_OF_LETTER[letter] for letter in ASPECT_LETTERS], np.int8)


@kernel
def show_aspects(member: Any, signal: Any, aspects: Any) -> None:
    """Show what the rules have chosen for each link index."""
    for row in range(signal.first_link, signal.first_link + signal.links):
        link = signal_link_at(member, row)
        _show(member, link, _RULE_OF_ASPECT[np.uint8(aspects[np.uint32(link.index)])])


@routine
def run_programme(member: Any, signal: Any, signal_state: Any) -> None:
    """Show the phase of a signal's own programme that is due now."""
    while signal_state.phase_ends_s <= member.now_s:
        signal_state.phase = phase_at(member, signal_state.phase).next
        signal_state.phase_ends_s += phase_at(member, signal_state.phase).duration_s
    first = phase_at(member, signal_state.phase).first_rule
    for row in range(signal.first_link, signal.first_link + signal.links):
        link = signal_link_at(member, row)
        _show(member, link, rule_at(member, first + link.index).rule)


@kernel
def _show(member: Any, link: Any, rule: int) -> None:
    lane = lane_at(member, link.via)
    if lane.rule == RED and rule != RED:
        _wake_all(member, link.source)
    lane.rule = rule


@routine
def _wake_all(member: Any, k: int) -> None:
    handle = lane_at(member, k).first
    while handle != NOBODY:
        wake(vehicle_at(member, handle))
        handle = vehicle_at(member, handle).behind


@routine
def set_gate(member: Any, row: int, dynamic: Any) -> None:
    """Have a gate admit its lane's movement, or nobody. After a change, those before it think about their lanes."""
    gate = gate_at(member, row)
    rule = RED if dynamic.stage == CLEARING else GATE_STRAIGHT + dynamic.mode
    if lane_at(member, gate.via).rule == rule:
        return
    lane_at(member, gate.via).rule = rule
    for k in range(gate.first_beside, gate.first_beside + gate.lanes_beside):
        handle = lane_at(member, k).first
        while handle != NOBODY:
            car = vehicle_at(member, handle)
            wake(car)
            car.think_s = member.now_s if car.driving else car.think_s
            handle = car.behind


@routine
def report_gate(member: Any, row: int, dynamic: Any) -> None:
    """Say of a lane that is switching whether anyone is committed to its gate, or still in it."""
    if dynamic.stage == OPEN:
        return
    gate = gate_at(member, row)
    dynamic.committed = 0
    handle = lane_at(member, gate.feeder).first
    while handle != NOBODY:
        car = vehicle_at(member, handle)
        dynamic.committed |= is_committed(track_at(member, gate.feeder).length_m - car.position, car.speed)
        handle = car.behind
    occupied = lane_at(member, gate.via).last != NOBODY or lane_at(member, gate.lane).last != NOBODY
    lane = track_at(member, gate.lane)
    for via in range(lane.first_via, lane.first_via + lane.vias):
        k = via
        while track_at(member, k).next >= 0:
            occupied |= lane_at(member, k).last != NOBODY
            k = track_at(member, k).next
    dynamic.occupied = occupied
