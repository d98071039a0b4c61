"""Checks of SUMO's own output files, written without the product's code."""

import itertools
import xml.etree.ElementTree as ET

import sumolib


def signal_log_arguments(folder):
    """Options that make SUMO write every signal's state each second to ``folder/signals.xml``."""
    request = folder / "log.add.xml"
    request.write_text('<additional><timedEvent type="SaveTLSStates" dest="signals.xml"/></additional>')
    return ["--additional-files", str(request)]


def signal_states(folder):
    states = {}
    for entry in ET.parse(folder / "signals.xml").getroot():
        states.setdefault(entry.get("id"), []).append(entry.get("state"))
    return states


def foe_pairs(net_file, signal):
    """The pairs of link indices whose paths meet, according to the network."""
    net = sumolib.net.readNet(str(net_file))
    links = [
        c
        for edge in net.getEdges()
        for cs in edge.getOutgoing().values()
        for c in cs
        if c.getTLSID() == signal
    ]
    return {
        (a.getTLLinkIndex(), b.getTLLinkIndex())
        for a, b in itertools.permutations(links, 2)
        if a.getJunction() is b.getJunction()
        and a.getJunction().areFoes(a.getJunctionIndex(), b.getJunctionIndex())
    }


def check_timing(states, yellow_s, min_green_s, links=None):
    """Every green lasts its minimum and ends in a full yellow, then red. Returns how many greens ended."""
    ended = 0
    for link in links or range(len(states[0])):
        runs = [
            (colour, len(list(run))) for colour, run in itertools.groupby(s[link].lower() for s in states)
        ]
        for (colour, seconds), (then, then_s), (last, _) in zip(runs, runs[1:], runs[2:], strict=False):
            if colour == "g":
                assert seconds >= min_green_s
                assert (then, then_s) == ("y", yellow_s) and last in "rsg"
                ended += 1
    return ended


def check_conflicts(states, foes, all_red_s):
    """No protected green starts, or runs, until its foes' protected greens and yellows are ``all_red_s`` past."""
    for second, state in enumerate(states):
        if second and state == states[second - 1]:
            continue
        for a, b in foes:
            if state[a] == "G":
                assert all(
                    before[b] not in "Gy" for before in states[max(second - all_red_s, 0) : second + 1]
                )


def mean_delay(tripinfo):
    trips = list(ET.parse(tripinfo).getroot().iter("tripinfo"))
    return sum(float(trip.get("timeLoss")) + float(trip.get("departDelay")) for trip in trips) / len(
        trips
    ), trips
