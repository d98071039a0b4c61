"""The phases and timings of a synthetic town's signals."""

import xml.etree.ElementTree as ET
from collections.abc import Iterable

import numpy as np

from dynalane.sumo_networks.build import give_way
from dynalane.sumo_networks.compass import LEFT
from dynalane.sumo_networks.phases import derive_phases
from dynalane.sumo_networks.programme import DEFAULT_GREEN_S, add_cycle
from dynalane.sumo_networks.tools import write_xml
from dynalane.sumo_networks.topology import Link, Network, Phase, Signal
from dynalane.sumo_networks.towns.joining import hand_over, joined_states

PHASINGS = ("permitted", "lagging", "leading", "protected", "split", "every")
"""Left turns give way; also get a phase together; or one with their own arm; or have only their own phase.
Each arm has green alone. Every pair of movements that do not cross is a phase."""
CENTRE_PHASINGS = ("permitted", "lagging", "leading", "protected", "split", "overlapping", "overlapping")
"""In the last, left turns go only with their own arm, and stand in the way while both directions have green."""
_USUAL_CHANCE = 0.7
_MOST_PHASES = 8
_MOST_MOVEMENTS_TO_PAIR = 12


def write_signals(network: Network, phasing: str, random: np.random.Generator) -> None:
    """Replace netconvert's programmes in the network's file. Most signals take the town's ``phasing``."""
    root = ET.parse(network.path).getroot()
    yellow_s = random.choice([3, 3, 3, 4, 5])
    all_red_s = random.choice([0, 0, 0, 1, 2, 2, 3])
    min_green_s = random.choice([5, 5, 6, 7, 10, 10, 10, 15])
    for signal in network.signals:
        is_usual = random.random() < _USUAL_CHANCE or phasing == "every"
        own = phasing if is_usual else str(random.choice(PHASINGS[:-1]))
        states = _ranked_states(root, signal, own, random)
        _write_programme(root, signal.id, states, yellow_s, all_red_s, min_green_s)
    write_xml(root, network.path)


def write_centre_signals(network: Network, partners: dict[str, str], random: np.random.Generator) -> None:
    """The same for a centre. Each signal has a phasing and timings of its own, and takes over its partner."""
    root = ET.parse(network.path).getroot()
    states = {
        signal.id: _ranked_states(root, signal, str(random.choice(CENTRE_PHASINGS)), random)
        for signal in network.signals
    }
    for partner, name in partners.items():
        hand_over(root, partner, name, len(states[name][0]))
        states[name] = joined_states(states[name], states.pop(partner), random)
    for name, own in states.items():
        yellow_s = random.choice([3, 3, 4, 5])
        all_red_s = random.choice([0, 1, 2, 3, 4])
        min_green_s = random.choice([1, 3, 5, 6, 9, 12, 25 if len(own) == 2 else 10])
        _write_programme(root, name, own, yellow_s, all_red_s, min_green_s)
    write_xml(root, network.path)


def _ranked_states(root: ET.Element, signal: Signal, phasing: str, random: np.random.Generator) -> list[str]:
    """The states of its phases, with the junction's right of way set to match."""
    states = list(dict.fromkeys(_states(signal, phasing, random)))
    junction = next(node for node in root.iter("junction") if node.attrib["id"] == signal.id)
    give_way(signal, [Phase("", state) for state in states], junction.findall("request"))
    return states


def _write_programme(
    root: ET.Element, name: str, states: list[str], yellow_s: int, all_red_s: int, min_green_s: int
) -> None:
    logic = next(logic for logic in root.iter("tlLogic") if logic.attrib["id"] == name)
    del logic[:]
    add_cycle(logic, [(Phase("", state), DEFAULT_GREEN_S) for state in states], int(yellow_s), int(all_red_s))
    for step in logic.iterfind("phase[@name]"):
        step.attrib |= {"minDur": str(min_green_s), "maxDur": str(DEFAULT_GREEN_S)}
        del step.attrib["name"]


def _states(signal: Signal, phasing: str, random: np.random.Generator) -> list[str]:
    """The states of its phases. netconvert's have each road green together with the one opposite."""
    if phasing == "every" and len(signal.movements) <= _MOST_MOVEMENTS_TO_PAIR:
        derived = derive_phases(signal.links, signal.movements, ())
        if 1 < len(derived) <= _MOST_PHASES:
            return [phase.state for phase in derived]
    arms = {link.source.edge: _arm(signal, link) for link in signal.links}
    if phasing in ("split", "every"):
        return [_only(signal, links) for links in arms.values()]
    states = []
    for phase in signal.phases:
        yielding = [
            link
            for link in signal.links
            if phase.state[link.index] == "g" and signal.movements[link.movement].turn == LEFT
        ]
        if not yielding or phasing == "permitted":
            states.append(phase.state)
        elif phasing == "leading":
            states += [_only(signal, arms[yielding[random.integers(len(yielding))].source.edge]), phase.state]
        elif phasing == "overlapping":
            first, *others = dict.fromkeys(_only(signal, arms[link.source.edge]) for link in yielding)
            states += [first, _without(phase, yielding), *others]
        else:
            stopped = [link for link in yielding if phasing == "protected" and _is_alone(signal, link)]
            states += [_without(phase, stopped), _only(signal, yielding)]
    return states if len(states) <= _MOST_PHASES else [phase.state for phase in signal.phases]


def _arm(signal: Signal, link: Link) -> list[Link]:
    return [other for other in signal.links if other.source.edge == link.source.edge]


def _is_alone(signal: Signal, link: Link) -> bool:
    """Whether the link's lane serves nothing but left turns."""
    return all(
        signal.movements[one.movement].turn == LEFT for one in signal.links if one.source == link.source
    )


def _without(phase: Phase, links: Iterable[Link]) -> str:
    stopped = {link.index for link in links}
    return "".join("r" if index in stopped else letter for index, letter in enumerate(phase.state))


def _only(signal: Signal, links: Iterable[Link]) -> str:
    """Green for ``links``: with priority, but for those that give way to another of them."""
    chosen = {link.index: link for link in links}
    state = ["s" if letter == "s" else "r" for letter in map(max, *(p.state for p in signal.phases * 2))]
    for index, link in chosen.items():
        state[index] = "g" if link.yields_to & chosen.keys() else "G"
    return "".join(state)
