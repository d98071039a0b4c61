import itertools

import pytest
import sumolib

from dynalane.errors import InputError
from dynalane.sumo_networks.build import build_network
from dynalane.sumo_networks.junction import Approach, Green, Junction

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
        ("L D LS S", "would cross"),
        ("L2 S", "at least 20 m"),
        ("L60 S60", "every lane is a bay"),
        ("L S60 R", "shorter than those on both sides"),
        ("L900 S", "takes up the whole approach"),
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
        build_network(Junction(N=Approach(), E=Approach(exit_lanes=1), S=Approach(), W=Approach()))


def test_bays_have_their_lengths_and_open_from_the_lane_beside_them():
    net = sumolib.net.readNet(str(build_network(Junction.from_lanes("L60 L90 S R40m")).path))
    lengths_m = []
    for lane in reversed(net.getEdge("N_solid").getLanes()):
        length_m = lane.getLength()
        while before := [one for one in lane.getIncoming() if one.getShape()[-1] == lane.getShape()[0]]:
            lane = before[0]
            length_m += lane.getLength()
        assert lane.getIncoming() or lane.getEdge().getID() == "N_open"
        lengths_m.append(length_m)
    assert lengths_m == [60, 90, 320, 40]


@pytest.mark.parametrize(
    ("lanes", "settings", "north", "phases"),
    [
        ("L S R", {"phasing": "permitted"}, {"gGg", "grr"}, 2),
        ("L S R", {"phasing": "split", "right_turns": "signalled"}, {"GGG", "rrr"}, 4),
        (
            "L S R",
            {"phasing": "protected-permitted", "right_turns": "on-red"},
            {"srG", "GGg", "srr", "GGG"},
            8,
        ),
        ("LSR", {}, {"GGg", "rrr"}, 2),
        ("L LS SR", {}, {"GGGGG", "rrrrr"}, 4),
    ],
)
def test_phasing_shows_what_it_says_and_the_lesser_green_gives_way(lanes, settings, north, phases):
    network = build_network(Junction.from_lanes(lanes, **settings))
    states = [phase.state for phase in network.signals[0].phases]
    assert ({state[: len(state) // 4] for state in states}, len(states)) == (north, phases)
    node = sumolib.net.readNet(str(network.path)).getNode("J")
    for state, (a, b) in itertools.product(states, itertools.permutations(node.getConnections(), 2)):
        mine, theirs = state[a.getTLLinkIndex()], state[b.getTLLinkIndex()]
        if theirs == "G" and mine != "r" and node.areFoes(a.getJunctionIndex(), b.getJunctionIndex()):
            assert mine != "G" and node.forbids(b, a)


def test_an_arm_may_only_lead_out():
    (signal,) = build_network(
        Junction.from_lanes("N: L R; E: L S; S: -; W: S R", right_turns="on-red")
    ).signals
    assert [phase.name for phase in signal.phases] == ["N alone", "E alone", "E+W straight"]


def planned(*steps, **settings):
    arms = dict.fromkeys("NESW", Approach(lanes="L S R", phasing="permitted", **settings))
    return Junction(**arms, plan=tuple(Green(phase=phase, green_s=seconds) for phase, seconds in steps))


def test_a_plan_is_the_networks_programme():
    network = build_network(planned(("e+w Straight", 31), ("S+N straight", 17)), yellow_s=4, all_red_s=1)
    (programme,) = (
        sumolib.net.readNet(str(network.path), withPrograms=True).getTLS("J").getPrograms().values()
    )
    steps = [(step.duration, step.state[1]) for step in programme.getPhases()]
    assert steps == [(31, "r"), (4, "r"), (1, "r"), (17, "G"), (4, "y"), (1, "r")]


@pytest.mark.parametrize(
    ("junction", "cause"),
    [
        (planned(("N+S straight", 20)), "gives E straight no green"),
        (planned(("N+S left", 20)), r"this junction has N\+S straight, E\+W straight"),
        (planned(("N+S straight", 20), pedestrian_green_s=25), "less than its pedestrian_green_s"),
        (Junction.from_lanes("L D S", phasing="permitted"), "two left lanes"),
        (Junction.from_lanes("D L S", phasing="split"), "Write L D"),
    ],
)
def test_signals_that_could_not_work_are_refused(junction, cause):
    with pytest.raises(InputError, match=cause):
        build_network(junction)
