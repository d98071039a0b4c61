"""The rows of the fast engine's tables, and the functions by which kernels reach them.

A *track* is one SUMO lane. A *via* is a track inside a junction; it also stands for the link that enters it, so it
has that link's rule, foes and signal. A left turn with an inner waiting point is two vias. A *plan* row says, for one
lane of one edge of a route, where that lane leads and whether to leave it.

The tables of a network and of its trips never change, and members share them. The rest are each member's own.
Distances along a track are in metres from its start, and a vehicle's ``position`` is that of its front.
"""

from typing import Any

import numpy as np

from dynalane.compiled import kernel
from dynalane.envs.control.state import MEASURES
from dynalane.envs.engines.fast.driving.memory import table


def _row(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


FAR_M = np.float32(1e6)
NEVER = np.int32(2**31 - 1)

GO, YIELD, EQUAL, STOP_SIGN, ALL_WAY_STOP, ZIPPER, INNER, YELLOW, RED, GATE_STRAIGHT, GATE_LEFT = range(11)
"""The rules for entering a via. ``EQUAL`` is right before left, ``INNER`` is an inner waiting point, and a gate
admits a dynamic lane's one movement."""

TRACK = _row(
    length_m="f4",
    speed="f4",
    next="i4",  # the track after a via; -1 on a lane, where the plan says
    junction="i4",
    bit="u8",  # this via's in its junction's mask of occupied vias
    foes="u8",  # the bits of the vias that it conflicts with
    keeps_clear="?",  # whether drivers enter only if there is room beyond the junction
    waits_inside="?",  # whether they yield at the next via instead of here
    is_straight="?",
    dynamic="?",
    rule="i1",  # unless a signal or a gate sets another
    visibility_m="f4",  # a yielding driver is ready to stop until this near
    signal="i4",  # whose approach it is part of; the number of signals if it is nobody's
    line_m="f4",  # from its start to that signal's stop line
    exit="i4",  # the exit road that it is part of; the number of movements if there is none
    entry="i4",  # the first via of a via's way across the junction
    target="i4",  # and the lane that this way leads to
    movement="i4",  # of a via under a signal, numbered through the network; otherwise -1
    first_via="i4",  # the vias that leave a lane
    vias="i4",
    first_conflict="i4",
    conflicts="i4",
    first_foe="i4",
    priority_foes="i4",
    first_feeder="i4",
    feeders="i4",
    gate="i4",  # for a via out of a dynamic lane, the gate's rule that admits its traffic
)

CROSS, MERGE, SPLIT, BAR = range(4)
"""How two paths overlap. ``BAR`` crosses the way to an inner waiting point with priority: anyone on it bars entry."""
CONFLICT = _row(  # where a via's path overlaps another's
    bit="u8",
    other="i4",
    kind="i4",
    from_m="f4",  # for a split, where the two ways start, which is before a second via
    until_m="f4",
    other_from_m="f4",
    other_until_m="f4",
)
FOE = _row(track="i4")  # a via whose traffic goes first
FEEDER = _row(track="i4", distance_m="f4")  # a track upstream, and the metres from its start

SIGNAL = _row(
    first_link="i4",
    links="i4",
    first_gate="i4",
    gates="i4",
    first_movement="i4",
    movements="i4",
)
SIGNAL_LINK = _row(via="i4", index="i4", source="i4")
GATE = _row(via="i4", feeder="i4", lane="i4", first_beside="i4", lanes_beside="i4")
MOVEMENT = _row(index="i4", exit="i4")  # an exit road has the number of the first movement into it
PHASE = _row(duration_s="f8", first_rule="i4", next="i4")  # of a signal's own programme
RULE = _row(rule="i1")

DEAD_END, ARRIVAL, HALT = -1, -2, -3
"""A plan's ``link`` where it is no via: the lane leads nowhere, the trip ends, or a bus stop comes."""
RIGHT_SIDE, LEFT_SIDE = 1, 2

PLAN = _row(  # the lanes of an edge are neighbouring rows
    link="i4",
    next="i4",  # to add to a vehicle's plan, for the lane that the link leads to
    end_m="f4",
    reach_m="f4",  # how far the route can be followed without a lane change
    movement="i4",  # the one that it will use at the signal ahead, or -1
    offset="i1",  # lanes to the best one, left being positive
    escape="i1",  # the same while its gate does not admit it
    gate="i1",  # the rule that its gate must show, or 0
    sides="i1",  # to which a change is allowed
)
STEP = _row(first_plan="i4")  # an edge of a route; a route's steps are neighbouring rows
_LANE_BITS = 5
MOST_LANES = 1 << _LANE_BITS
"""A vehicle's ``plan`` is its step times this, plus its lane's index."""
PLANNED_EDGES = 8
"""Drivers plan their lanes this many edges ahead."""
KIND = _row(
    length_m="f4",
    gap_m="f4",
    accel="f4",
    decel="f4",
    reaction_s="f4",
    dawdle="f4",
    max_speed="f4",
    desired_speed="f4",
    strategic="f4",  # these four are SUMO's lcStrategic, lcCooperative, lcSpeedGain and lcKeepRight
    cooperative="f4",
    speed_gain="f4",
    keep_right="f4",
    time_gap_s="f4",  # wanted between leaving a junction and a foe's arrival
    impatience="f4",
)
LANE_CHOICES = ("given", "first", "random", "free", "best", "best_prob")
PLACE_CHOICES = ("given", "random", "free", "random_free", "last")
SPEED_CHOICES = ("given", "max", "desired", "speedLimit", "avg", "last", "random")
TRIP = _row(  # what the vehicles that go one way have in common
    kind="i4",
    plan="i4",  # on the first edge's first lane
    first_halt="i4",
    signal="i4",  # whose queue it counts in while it waits to enter
    track="i4",  # that first lane
    lanes="u4",  # a bit for each lane that it may start on
    lane_choice="i1",
    place_choice="i1",
    speed_choice="i1",
    position="f4",
    speed="f4",
    source="i4",  # the queue that it waits in to enter
    movement="i4",  # whose backlog it counts in meanwhile, or -1
)
BUS_STOP = _row(from_m="f4", duration_s="f4", until_s="f4")  # until_s counts from when the vehicle was due
DEPARTURE = _row(due_s="f4", trip="i4", speed_factor="f4", behind="i4")  # behind: the next of its source

LANE = _row(  # what is on a track
    first="i4",
    last="i4",
    rule="i4",
    load_m="f4",  # the vehicles' lengths and gaps
    leaver="i4",  # the last to leave by its end, whose back may still be on it
    leaver_departure="i4",
    left_at_m="f4",  # on the leaver's odometer
    unused="i4",
)
JUNCTION = _row(occupied="u8")  # a bit is set when a via is entered, and cleared by whoever finds it empty
SOURCE = _row(head="i4", waiting="i4", listed="i4")  # listed: the column of the sources that have a queue
SIGNAL_STATE = _row(  # the last row stands for no signal
    waited_s="i8",  # by the vehicles on its approaches, since the episode began
    halted="i8",  # the step's vehicle-seconds of queue, less waited_s
    backlog="i4",
    phase="i4",  # of its own programme, or -1 under control
    phase_ends_s="f8",
)
MOVEMENT_STATE = _row(  # the last row stands for no movement and no exit road
    measured=f"({MEASURES},)i4",
    arrivals="i4",
    backlog="i4",
    exit_queue="i4",
    passed="i4",  # vehicles that have left its approach, and their delay
    delay_s="f4",
)

_VEHICLE = _row(
    position="f4",
    speed="f4",
    tail_m="f4",  # where its back would stop if it braked now
    decel="f4",
    length_m="f4",
    gap_m="f4",
    ahead="i4",
    obstacle_m="f4",  # this second: where it must be able to stop, behind a leader
    safe_speed="f4",  # and the most that lines and lower limits ahead allow
    advised_speed="f4",  # to let someone change lane
    sight_m="f4",  # nothing beyond this can slow it in the coming second
    red_m="f4",  # an obstacle that holds until the signal changes
    watch_m="f4",  # it looks along its way once it sees this far
    end_m="f4",  # past this it leaves the track
    limit="f4",
    accel="f4",
    inverse_decel="f4",
    reaction_s="f4",
    dawdle="f4",
    pace="f4",  # its recent speed, by which it plans lane changes
    random="u4",
    driving="i4",  # 0 in a free slot and at a bus stop, where no time is lost
    lost_s="f4",
    wait_s="i4",
    longest_wait_s="i4",  # this and the next two go on counting for the slot's next vehicle
    stops="i4",
    halted_s="i4",  # since it was last added to a signal's
    think_s="i4",  # when it next considers its lane
    eager_s="i4",  # or from when on, if it is held up
    handle="i4",
    behind="i4",
    beside="i4",  # a vehicle once seen in the next lane, from which to search for a gap
    track="i4",
    plan="i4",
    kind="i4",
    departure="i4",  # or FREE
    speed_factor="f4",
    top_speed="f4",
    start_m="f4",  # its odometer at the start of the track
    signal="i4",
    movement="i4",  # this and exit are rows of the movements' states
    line_m="f4",
    exit="i4",
    shared_out_s="f4",  # the part of lost_s that movements have taken; at first, minus its wait to enter
    entered_s="i4",  # when it entered its via
    stopping_s="i4",  # when it was last told to stop at a line
    stop_m="f4",  # and where
    yields_at="i4",  # the via whose foes it waits or slows for, or -1
    next_yielding="i4",
    blocker="i4",  # the vehicle that it must wait for at a junction
    gain="f4",  # speed to be won by a lane change, added up over time; left is positive
    free_right_s="f4",  # how long the lane to its right has been as good
    thought_s="i4",
    asked_s="i4",  # when someone last asked it for room
    halt="i4",  # its next bus stop
    leaves_s="i4",  # and when it leaves the one that it is at
)
BLOCK = 16
"""Vehicles are stored in blocks, field by field, so that vector instructions move a block at a time."""
SLOT_BYTES = 4
_NAMES = _VEHICLE.names or ()
VEHICLE_BLOCK = np.dtype([(name, _VEHICLE[name], BLOCK) for name in _NAMES])
BLOCK_BYTES = VEHICLE_BLOCK.itemsize
VEHICLE = np.dtype(
    {
        "names": _NAMES,
        "formats": [_VEHICLE[name] for name in _NAMES],
        "offsets": [column * BLOCK * SLOT_BYTES for column in range(len(_NAMES))],
    }
)
"""One vehicle's fields within its block. Its *handle* is its distance in bytes from the first block's start."""
FREE = -1
NOBODY = 0
"""The handle of a vehicle that is always far ahead, so that a vehicle with no leader is no special case."""

TABLES = {
    "tracks": TRACK,
    "conflicts": CONFLICT,
    "foes": FOE,
    "feeders": FEEDER,
    "signals": SIGNAL,
    "signal_links": SIGNAL_LINK,
    "gates": GATE,
    "movements": MOVEMENT,
    "phases": PHASE,
    "rules": RULE,
    "plans": PLAN,
    "steps": STEP,
    "kinds": KIND,
    "trips": TRIP,
    "bus_stops": BUS_STOP,
    "departures": DEPARTURE,
    "lanes": LANE,
    "junctions": JUNCTION,
    "sources": SOURCE,
    "signal_states": SIGNAL_STATE,
    "movement_states": MOVEMENT_STATE,
    "vehicles": VEHICLE_BLOCK,
    "marks": _row(one="u8", other="u8"),  # room for two kinds of mark on four blocks
}
MEMBER = _row(
    **dict.fromkeys(TABLES, "u8"),  # their addresses
    random="u8",
    lost_s="f8",  # by those who have arrived, and by all in waiting to enter
    travel_s="f8",
    now_s="i4",
    signal_count="i4",
    movement_count="i4",
    mixed_braking="i4",  # whether its vehicles differ in how hard they brake
    departure_count="i4",
    due="i4",
    waiting="i4",
    running="i4",
    arrived="i4",
    collisions="i4",
    teleports="i4",
    listed_sources="i4",
    slots="i4",  # in use, free ones among them
    first_free_block="i4",  # no block before it has a free slot
    capacity="i4",  # the slots that are set up
    most_slots="i4",
    first_yielding="i4",
    longest_m="f4",  # of the vehicles
    added_reaction_s="f4",  # on dynamic lanes
    impatience_per_s="f4",  # of waiting
    blocker_s="f4",  # these two are SUMO's ignore-junction-blocker and time-to-teleport
    teleport_s="f4",
)


def _rows_of(name: str) -> Any:
    return table(name, TABLES[name])


track_at = _rows_of("tracks")
conflict_at = _rows_of("conflicts")
foe_at = _rows_of("foes")
feeder_at = _rows_of("feeders")
signal_at = _rows_of("signals")
signal_link_at = _rows_of("signal_links")
gate_at = _rows_of("gates")
movement_at = _rows_of("movements")
phase_at = _rows_of("phases")
rule_at = _rows_of("rules")
_plan_row_at = _rows_of("plans")
_step_at = _rows_of("steps")
kind_at = _rows_of("kinds")
trip_at = _rows_of("trips")
bus_stop_at = _rows_of("bus_stops")
departure_at = _rows_of("departures")
lane_at = _rows_of("lanes")
junction_at = _rows_of("junctions")
source_at = _rows_of("sources")
signal_state_at = _rows_of("signal_states")
movement_state_at = _rows_of("movement_states")
vehicle_at = table("vehicles", VEHICLE, stride=1)
word_at = table("vehicles", _row(bits="u4"))
block_marks_at = table("marks", _row(bits="u2"))
"""A bit for each vehicle of a block that needs attention."""
marks_at = table("marks", _row(bits="u8"))
"""The same, for four blocks at a time."""


@kernel
def plan_at(member: Any, plan: int) -> Any:
    """The row of a vehicle's ``plan``."""
    return _plan_row_at(member, _step_at(member, plan >> _LANE_BITS).first_plan + (plan & MOST_LANES - 1))
