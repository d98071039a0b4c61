"""Asking SUMO what holds each vehicle that has stood for long. ``envs.jams`` decides what that means."""

from collections.abc import Iterator
from typing import Any

from dynalane.envs.jams import Standing

_CLOSE_M = 3.0  # a leader this near, beyond the gap that the driver keeps, is what holds the vehicle
_AT_END_M = 15.0  # a vehicle this near its lane's end may be waiting to enter the junction
_SIGHT_M = 100.0  # a full road is looked for this far beyond a junction
_FREE_TO_GO = "GMO"  # SUMO's states of a link whose traffic neither stops nor gives way
_BLOCKING_NEIGHBOURS = (4, 5, 6, 7)  # modes of getNeighbors: left and right, behind and ahead


def standing_vehicles(sumo: Any, at_least_s: int) -> list[Standing]:
    """The vehicles that have stood for ``at_least_s``. SUMO counts no wait at a vehicle's own stop."""
    waits_s = {name: sumo.vehicle.getWaitingTime(name) for name in sumo.vehicle.getIDList()}
    return [_examine(sumo, name, wait_s) for name, wait_s in waits_s.items() if wait_s >= at_least_s]


def _examine(sumo: Any, name: str, stood_s: float) -> Standing:
    vehicle = sumo.vehicle
    lane = vehicle.getLaneID(name)
    behind = set()
    leader, gap_m = vehicle.getLeader(name, _CLOSE_M) or ("", 0.0)
    if leader and gap_m < _CLOSE_M:
        behind.add(leader)
    awaits_turn = False
    if not leader or gap_m >= _CLOSE_M or vehicle.getLaneID(leader) != lane:
        links = vehicle.getNextLinks(name)
        to_end_m = sumo.lane.getLength(lane) - vehicle.getLanePosition(name)
        if links and (to_end_m < _AT_END_M or lane.startswith(":")):
            behind.update(_filling_the_way(sumo, name, links))
            behind.update(_across_the_way(sumo, lane, links))
        awaits_turn = _must_wait(links, to_end_m)
        if not behind:
            behind.update(_in_the_next_lane(sumo, name))
    behind = {other for other in behind if other != name and not vehicle.isStopped(other)}
    return Standing(name, stood_s, lane, behind, awaits_turn)


def _must_wait(links: Any, to_end_m: float) -> bool:
    """Whether a link just ahead makes its traffic stop or give way. A stop line may be set well back."""
    return to_end_m < 2 * _AT_END_M and any(link[5] not in _FREE_TO_GO for link in links[:2])


def _filling_the_way(sumo: Any, name: str, links: Any) -> Iterator[str]:
    """The next vehicle beyond the junction, if those who stand there leave no room for this one."""
    vehicle = sumo.vehicle
    room_m = -vehicle.getLength(name) - vehicle.getMinGap(name)
    seen_m = 0.0
    nearest = ""
    for lane, _, _, _, inside, *_ in links:
        for other in sumo.lane.getLastStepVehicleIDs(inside) if inside else ():
            nearest = nearest or other
            room_m -= vehicle.getLength(other) + vehicle.getMinGap(other)
        if others := sumo.lane.getLastStepVehicleIDs(lane):
            last = others[0]
            if room_m + vehicle.getLanePosition(last) - vehicle.getLength(last) < _CLOSE_M:
                yield nearest or last
            return
        room_m += sumo.lane.getLength(lane)
        seen_m += sumo.lane.getLength(lane)
        if room_m >= _CLOSE_M or seen_m > _SIGHT_M:
            return


def _across_the_way(sumo: Any, lane: str, links: Any) -> Iterator[str]:
    """The vehicles inside the junction on paths that cross this one's."""
    for inside in (lane, links[0][4]):
        if inside.startswith(":"):
            for foe in sumo.lane.getInternalFoes(inside):
                yield from sumo.lane.getLastStepVehicleIDs(foe)


def _in_the_next_lane(sumo: Any, name: str) -> Iterator[str]:
    """The vehicles beside it that keep it from changing lanes, or that it is letting in."""
    for mode in _BLOCKING_NEIGHBOURS:
        for other, _ in sumo.vehicle.getNeighbors(name, mode):
            yield other
