"""Which lane a vehicle enters by, and when it changes lane on the open road."""

from typing import Any

from dynalane.compiled import kernel
from dynalane.envs.fast.krauss import FAR_M, following_speed
from dynalane.envs.fast.roads import Roads
from dynalane.envs.fast.tracks import insert, place_of, remove
from dynalane.flows.arrivals import NEVER, STREAMS, next_vehicle, speed_percent

# SUMO's drivers move over once the speed that they would gain, as a share, has added up to 0.2 on the left
# or 2 on the right. These are the gains that do so within the few seconds of braking for a queue.
GAIN_TO_LEFT, GAIN_TO_RIGHT = 0.15, 0.6
GAIN_SCALE_MS = 10.0


@kernel
def admit(roads: Roads, n: int, now_s: int) -> None:
    """Add the vehicles that are due to the backlog, and let in those for whom a lane has room."""
    site = roads.site[n]
    if now_s < site.next_due_s and not site.waiting:
        return
    edges_s, counts = roads.edges_s[n], roads.counts[n, : site.intervals]
    site.next_due_s = NEVER
    for s in range(STREAMS):
        due = roads.due[n, s]
        while due.depart_s <= now_s:
            next_vehicle(due, s, edges_s, counts)
            site.backlog[s] += 1
            site.arrivals[s] += 1
            site.waiting += 1
            site.demand += 1
        site.next_due_s = min(site.next_due_s, due.depart_s)
        while site.backlog[s] and _enter(roads, n, s):
            site.backlog[s] -= 1
            site.waiting -= 1
            if site.backlog[s]:
                next_vehicle(roads.head[n, s], s, edges_s, counts)
            else:
                roads.head[n, s] = due
    site.delay_s += site.waiting


@kernel
def _enter(roads: Roads, n: int, s: int) -> bool:
    """Put a stream's next vehicle, as fast as is safe, in the lane for its turn that has the most room."""
    site, head = roads.site[n], roads.head[n, s]
    side, turn, kind = s // 3, s % 3, roads.kind[n, head.heavy]
    best, best_m = -1, -1.0
    for k in range(site.first_track[side], site.first_track[side + 1]):
        track = roads.track[n, k]
        if track.admits >> turn & 1:
            free_m = (
                min(roads.cars[n, k, track.count - 1].position, track.gate_m) if track.count else track.gate_m
            )
            if free_m > best_m:
                best, best_m = k, free_m
    track, position = roads.track[n, best], kind.length_m + 0.1
    gap_m, leader_speed = _ahead(roads, n, best, track.count, position, kind)
    if gap_m < 0:
        return False
    car = roads.cars[n, best, track.count]
    car.position, car.factor = position, speed_percent(head, kind.spread) / 100
    car.speed = min(track.speed * car.factor, following_speed(gap_m, leader_speed, kind, kind.reaction_s))
    car.wait_s, car.way, car.heavy = 0, turn, head.heavy
    track.count += 1
    return True


@kernel
def _ahead(roads: Roads, n: int, k: int, place: int, position: float, kind: Any) -> tuple[float, float]:
    """The gap to the vehicle before ``place`` on track ``k``, and that vehicle's speed."""
    if place == 0:
        return FAR_M, 0.0
    leader = roads.cars[n, k, place - 1]
    return leader.position - roads.kind[n, leader.heavy].length_m - position - kind.gap_m, float(leader.speed)


@kernel
def _possible_speed(roads: Roads, n: int, k: int, place: int, car: Any) -> Any:
    kind = roads.kind[n, car.heavy]
    gap_m, leader_speed = _ahead(roads, n, k, place, car.position, kind)
    return min(
        roads.track[n, k].speed * car.factor, following_speed(gap_m, leader_speed, kind, kind.reaction_s)
    )


@kernel
def _change(roads: Roads, n: int, k: int, i: int, to: int, place: int) -> bool:
    """Move a vehicle to track ``to`` if neither it nor its new follower would have to brake hard."""
    car = roads.cars[n, k, i]
    kind = roads.kind[n, car.heavy]
    gap_m, leader_speed = _ahead(roads, n, to, place, car.position, kind)
    if (
        gap_m < 0
        or following_speed(gap_m, leader_speed, kind, kind.reaction_s) < car.speed - 0.5 * kind.decel
    ):
        return False
    if place < roads.track[n, to].count:
        follower = roads.cars[n, to, place]
        its = roads.kind[n, follower.heavy]
        gap_m = car.position - kind.length_m - follower.position - its.gap_m
        if gap_m < 0 or following_speed(gap_m, car.speed, its, its.reaction_s) < follower.speed:
            return False
    insert(roads, n, to, place, car)
    remove(roads, n, k, i)
    return True


@kernel
def change_for_speed(roads: Roads, n: int, k: int, i: int) -> None:
    """Let a vehicle that is braking for the one ahead move to a freer lane for the same turn."""
    site, track, car = roads.site[n], roads.track[n, k], roads.cars[n, k, i]
    if car.position > track.gate_m:
        return
    for to, needed in ((k + 1, GAIN_TO_LEFT), (k - 1, GAIN_TO_RIGHT)):
        beside = site.first_track[track.side] <= to < site.first_track[track.side + 1]
        if beside and roads.track[n, to].admits >> car.way & 1:
            place = place_of(roads, n, to, car.position)
            there, here = _possible_speed(roads, n, to, place, car), _possible_speed(roads, n, k, i, car)
            if there - here > needed * max(there, GAIN_SCALE_MS) and _change(roads, n, k, i, to, place):
                return


@kernel
def rejoin(roads: Roads, n: int, k: int) -> None:
    """Move vehicles out of a lane that no longer admits them. The first one that cannot is given room."""
    track = roads.track[n, k]
    track.strays, i = 0, 0
    while i < track.count:
        car = roads.cars[n, k, i]
        if car.position <= track.gate_m and not track.admits >> car.way & 1:
            to = k + track.towards[car.way]
            beside = roads.track[n, to]
            if _change(roads, n, k, i, to, place_of(roads, n, to, car.position)):
                beside.strays = 1
                continue
            if not track.strays:
                beside.courtesy_m = max(beside.courtesy_m, car.position - roads.kind[n, car.heavy].length_m)
            track.strays = 1
        i += 1
