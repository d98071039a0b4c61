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

PHASINGS = ("permitted", "lagging", "leading", "protected", "split", "every")
"""Left turns give way; also get a phase together; or one with their own arm; or have only their own phase.
Each arm has green alone. Every pair of movements that do not cross is a phase."""
_USUAL_CHANCE = 0.7
_MOST_PHASES = 8
_MOST_MOVEMENTS_TO_PAIR = 12


def write_signals(network: Network, phasing: str, random: np.random.Generator) -> None:
    """Replace netconvert's programmes in the network's file. Most signals take the town's ``phasing``."""
    root = ET.parse(network.path).getroot()
    logics = {logic.attrib["id"]: logic for logic in root.iter("tlLogic")}
    requests = {node.attrib["id"]: node.findall("request") for node in root.iter("junction")}
    yellow_s = int(random.choice([3, 3, 3, 4, 5]))
    all_red_s = int(random.choice([0, 0, 0, 1, 2, 2, 3]))
    min_green_s = random.choice([5, 5, 6, 7, 10, 10, 10, 15])
    for signal in network.signals:
        own = (
            phasing if random.random() < _USUAL_CHANCE or phasing == "every" else random.choice(PHASINGS[:-1])
        )
        phases = [Phase("", state) for state in dict.fromkeys(_states(signal, str(own), random))]
        give_way(signal, phases, requests[signal.id])
        logic = logics[signal.id]
        del logic[:]
        add_cycle(logic, [(phase, DEFAULT_GREEN_S) for phase in phases], yellow_s, all_red_s)
        for step in logic.iterfind("phase[@name]"):
            step.attrib |= {"minDur": str(min_green_s), "maxDur": str(DEFAULT_GREEN_S)}
            del step.attrib["name"]
    write_xml(root, network.path)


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
        else:
            stopped = {link.index for link in yielding if phasing == "protected" and _is_alone(signal, link)}
            through = "".join("r" if index in stopped else letter for index, letter in enumerate(phase.state))
            states += [through, _only(signal, yielding)]
    return states if len(states) <= _MOST_PHASES else [phase.state for phase in signal.phases]


def _arm(signal: Signal, link: Link) -> list[Link]:
    return [other for other in signal.links if other.source.edge == link.source.edge]


def _is_alone(signal: Signal, link: Link) -> bool:
    """Whether the link's lane serves nothing but left turns."""
    return all(
        signal.movements[one.movement].turn == LEFT for one in signal.links if one.source == link.source
    )


def _only(signal: Signal, links: Iterable[Link]) -> str:
    """Green for ``links``: with priority, but for those that give way to another of them."""
    chosen = {link.index: link for link in links}
    state = ["s" if letter == "s" else "r" for letter in map(max, *(p.state for p in signal.phases * 2))]
    for index, link in chosen.items():
        state[index] = "g" if link.yields_to & chosen.keys() else "G"
    return "".join(state)
