import itertools

import pytest
import sumolib

from dynalane.errors import InputError
from dynalane.sumo_networks.build import build_network
from dynalane.sumo_networks.junction import Approach, Junction

PAPERS_PHASES = [
    {"N straight", "S straight"}, {"E straight", "W straight"}, {"N left", "S left"}, {"E left", "W left"},
    *({f"{side} straight", f"{side} left"} for side in "NESW"),
]  # fmt: skip


def protected(signal):
    return [
        {signal.movements[link.movement].name for link in signal.links if phase.state[link.index] == "G"}
        for phase in signal.phases
    ]


@pytest.mark.parametrize("lanes", ["D L S R", "L D S R", "L S SR", "L D S S R", "l, d, sr"])
def test_four_arms_give_the_papers_eight_phases(lanes):
    assert protected(build_network(Junction.from_lanes(lanes)).signals[0]) == PAPERS_PHASES


def test_three_arms_lose_the_lanes_that_lead_nowhere():
    junction = Junction.from_lanes("L D S SR", "ESW")
    assert {side: arm.lanes for side, arm in junction.arms.items()} == {
        "E": "L D S S",
        "S": "L L R",
        "W": "S S SR",
    }
    assert protected(build_network(junction).signals[0]) == [
        {"E straight", "W straight"},
        {"S left"},
        {"E straight", "E left"},
    ]


@pytest.mark.parametrize(
    ("lanes", "barred"), [("D L S R", [(4, 0), (5, 1), (6, 2), (7, 3)]), ("L D S R", [])]
)
def test_only_a_leftmost_lane_going_straight_bars_its_alone_phase(lanes, barred):
    (signal,) = build_network(Junction.from_lanes(lanes)).signals
    cases = itertools.product(enumerate(signal.phases), enumerate(signal.dynamic_lanes), (0, 1))
    assert [
        (p, d, mode) for (p, phase), (d, lane), mode in cases if not signal.allows(phase, lane, mode)
    ] == [(*b, 0) for b in barred]


def test_each_approach_has_its_own_lanes_lengths_and_speed():
    arms = {
        "N": Approach(lanes="L D S R", open_m=120, solid_m=60, speed_kmh=70),
        **dict.fromkeys("ESW", Approach(lanes="L SR")),
    }
    net = sumolib.net.readNet(str(build_network(Junction(**arms)).path))
    north, east = net.getEdge("N_solid"), net.getEdge("E_solid")
    assert (north.getLaneNumber(), north.getLength(), net.getEdge("N_open").getLength()) == (4, 60, 120)
    assert (north.getSpeed(), east.getSpeed(), east.getLaneNumber()) == pytest.approx((19.44, 13.89, 2))


@pytest.mark.parametrize(
    ("lanes", "cause"),
    [
        ("D S R", "left turns would have no lane"),
        ("L D R", "straight traffic would have no lane"),
        ("S L R", "would cross"),
        ("L D D S", "at most one D"),
        ("LDSR", "with spaces between"),
        ("", "1 to 7 lanes"),
        ("N: L S; S: L S", "three or four arms"),
        ("N: L S R; E: L S R; S: L S R", "no W arm"),
        ("N: L S; N: L S; S: L S", "twice"),
        ("X: L S; E: L S; S: L S", "arms are N, E, S and W"),
    ],
)
def test_impossible_layouts_are_refused_by_name(lanes, cause):
    with pytest.raises(InputError, match=cause):
        Junction.from_lanes(lanes)


def test_a_movement_may_not_have_more_lanes_than_its_exit():
    with pytest.raises(InputError, match="N left can have 2 lanes, more than the 1 of its exit, E"):
        Junction(N=Approach(), E=Approach(exit_lanes=1), S=Approach(), W=Approach())
