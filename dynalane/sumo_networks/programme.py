"""Writing fixed-time programmes and lane modes into a network, so that plain SUMO can run it."""

import xml.etree.ElementTree as ET
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from dynalane.sumo_networks.tools import element, write_xml
from dynalane.sumo_networks.topology import PROTECTED, Network, Phase, Signal

DEFAULT_GREEN_S = 25


def shortest_cycle(signal: Signal) -> list[int]:
    """Few phases that between them give every movement its best aspect, in order: four on the default junction.

    They are the first that do so, unless taking the fullest first needs fewer, as with NEMA's overlapping pairs.
    """
    shown = [signal.aspects(phase) for phase in signal.phases]
    best = [max(column) for column in zip(*shown, strict=True)]
    serves = {
        p: {m for m, aspect in enumerate(aspects) if aspect == best[m]}
        for p, aspects in enumerate(shown)
        if PROTECTED in aspects or p == 0
    }

    def cycle(choose: Callable[[dict[int, int]], int]) -> list[int]:
        chosen: list[int] = []
        served: set[int] = set()
        while gains := {p: len(serves[p] - served) for p in serves if serves[p] - served}:
            chosen.append(choose(gains))
            served |= serves[chosen[-1]]
        return sorted(chosen)

    return min(cycle(min), cycle(lambda gains: max(gains, key=gains.__getitem__)), key=len) or [0]


def write_programmes(
    network: Network,
    path: Path,
    greens_s: Mapping[str, Mapping[int, float]] | None = None,
    modes: Mapping[str, Sequence[int]] | None = None,
    yellow_s: int = 3,
    all_red_s: int = 2,
) -> None:
    """Write ``network`` to ``path`` with a fixed-time programme on every signal.

    Args:
        greens_s: For each signal id, the green time of each phase of the cycle, in order.
            By default, the shortest cycle with equal greens.
        modes: For each signal id, the mode of each dynamic lane; its other connection is closed.
    """
    root = ET.parse(network.path).getroot()
    signals = {signal.id: signal for signal in network.signals}
    for logic in root.iter("tlLogic"):
        signal = signals[logic.attrib["id"]]
        greens = (greens_s or {}).get(signal.id) or dict.fromkeys(shortest_cycle(signal), DEFAULT_GREEN_S)
        parameters = logic.findall("param")
        del logic[:]
        add_cycle(logic, [(signal.phases[p], green_s) for p, green_s in greens.items()], yellow_s, all_red_s)
        logic.extend(parameters)
    closed = {
        via.id
        for name, chosen in (modes or {}).items()
        for lane, mode in zip(signals[name].dynamic_lanes, chosen, strict=False)
        for via in lane.links[1 - mode].via
    }
    for lane in root.iter("lane"):
        if lane.attrib["id"] in closed:
            lane.set("disallow", "all")
    write_xml(root, path)


def add_cycle(
    logic: ET.Element, greens: Sequence[tuple[Phase, float]], yellow_s: int = 3, all_red_s: int = 2
) -> None:
    """Add phases, each with its green time, to a ``tlLogic``, with yellow and all-red between them."""
    for (phase, green_s), (after, _) in zip(greens, [*greens[1:], greens[0]], strict=True):
        element(
            logic,
            "phase",
            duration=round(max(green_s, phase.min_green_s)),
            state=phase.state,
            name=phase.name or "green",
        )
        for letter, seconds in (("y", yellow_s), ("r", all_red_s)):
            if seconds and (state := _between(phase, after, letter)) != phase.state:
                element(logic, "phase", duration=seconds, state=state)


def _between(phase: Phase, after: Phase, ending: str) -> str:
    pairs = zip(phase.state, after.state, strict=True)
    return "".join(ending if now in "gG" and then not in "gG" else now for now, then in pairs)
