"""Putting two neighbouring junctions of a town under one signal, with stop lines between them."""

import itertools
import xml.etree.ElementTree as ET

import numpy as np

from dynalane.sumo_networks.towns.streets import StreetPlan

_FARTHEST_M = 170
_MOST_PAIRS = 3
_MOST_PHASES = 6


def add_partners(plan: StreetPlan, random: np.random.Generator) -> dict[str, str]:
    """Give signals to some junctions that lie close to one. Returns the signal that each is to be joined to."""
    partners: dict[str, str] = {}
    for signal in map(str, random.permutation(plan.signals)):
        free = [node for node in plan.arms[signal] if node not in plan.signals and len(plan.arms[node]) > 2]
        near = [node for node in free if plan.length_m(signal, node) < _FARTHEST_M]
        if near and len(partners) < _MOST_PAIRS:
            partners[near[0]] = signal
            plan.signals.append(near[0])
    return partners


def joined_states(first: list[str], second: list[str], random: np.random.Generator) -> list[str]:
    """Phases in which each of two junctions shows every one of its states. Some have one junction change alone."""
    count = max(len(first), len(second))
    pairs = [(n * len(first) // count, n * len(second) // count) for n in range(count)]
    others = [pair for pair in itertools.product(range(len(first)), range(len(second))) if pair not in pairs]
    pairs += [others[n] for n in random.permutation(len(others))[: random.integers(3)]]
    return [first[a] + second[b] for a, b in sorted(pairs[: max(count, _MOST_PHASES)])]


def hand_over(root: ET.Element, partner: str, signal: str, first_index: int) -> None:
    """Make the links of ``partner`` those of ``signal`` from ``first_index`` on."""
    for connection in root.iter("connection"):
        if connection.get("tl") == partner:
            index = first_index + int(connection.attrib["linkIndex"])
            connection.attrib |= {"tl": signal, "linkIndex": str(index)}
    root.remove(next(logic for logic in root.iter("tlLogic") if logic.attrib["id"] == partner))
