"""Giving a user's network dynamic lanes: the straight lane beside an approach's left-turn lanes."""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from dynalane.errors import InputError
from dynalane.files import guard_outputs
from dynalane.sumo_networks.approaches import Approach, Conversion, Unsuitable, Widening
from dynalane.sumo_networks.config import SumoFiles
from dynalane.sumo_networks.copying import ScenarioCopy
from dynalane.sumo_networks.inputs import SumoInputs
from dynalane.sumo_networks.plain_network import Connection, PlainNetwork
from dynalane.sumo_networks.read import parse_network, read_network
from dynalane.sumo_networks.tools import Scratch, element
from dynalane.sumo_networks.topology import DYNAMIC_KEY, Network
from dynalane.sumo_networks.widening import widen_network
from dynalane.sumo_networks.xml_files import tags

log = logging.getLogger(__name__)
_ROOMY_RADIUS_M = 15.0
"""In a junction with this corner radius, opposing double left turns clear each other."""
Work = TypeVar("Work", Conversion, Widening)


@dataclass(frozen=True)
class Converted:
    """What :func:`add_dynamic_lanes` did.

    Attributes:
        config: The ``.sumocfg`` of the copy.
        refused: The reason for each approach that does not qualify, by its edge.
        added_lanes: How many lanes each widened edge gained.
    """

    config: Path
    conversions: list[Conversion]
    refused: dict[str, str]
    added_lanes: dict[str, int]


def add_dynamic_lanes(
    scenario: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    routes: Sequence[str | os.PathLike[str]] = (),
    approaches: Collection[str] = (),
    widen: bool = False,
    force: bool = False,
) -> Converted:
    """Copy a ``.sumocfg`` or ``.net.xml`` into the folder ``out``, with dynamic lanes wherever they fit.

    Args:
        routes: The route files of a ``.net.xml``.
        approaches: Convert only these edges, and all of them or none.
        widen: Build the lanes that an approach or its exits lack.
        force: Replace an earlier copy.
    """
    files = SumoFiles.read(Path(scenario), [Path(route) for route in routes])
    copy = ScenarioCopy(files, Path(out))
    guard_outputs(*copy.paths, inputs=SumoInputs(files).files_read, force=force)
    converter = _Converter(files, approaches, widen)
    converter.run()
    for edge, reason in converter.refused.items():
        log.info("%s does not qualify: %s.", edge, reason)
    if approaches and converter.refused:
        edge, reason = next(iter(converter.refused.items()))
        raise InputError(f"Nothing was written, since {edge} does not qualify: {reason}.")
    if not converter.candidates:
        raise InputError("No approach qualifies; nothing was written.")
    copy.write(converter.net, converter.conversions)
    return Converted(copy.config, converter.conversions, converter.refused, converter.added_lanes)


def with_dynamic_lanes(files: SumoFiles) -> bytes:
    """The network's file with dynamic lanes wherever they fit without widening; as it is, if none does."""
    converter = _Converter(files, (), widen=False)
    converter.run()
    return (converter.net if converter.candidates else files.net).read_bytes()


class _Converter:
    """Converts the candidates. Some turn out unsuitable only once built; they are struck off, and it starts again.

    Attributes:
        candidates: The signal of each approach that may yet qualify.
        net: The network of the last attempt.
    """

    def __init__(self, files: SumoFiles, chosen: Collection[str], widen: bool) -> None:
        self.files = files
        self.widen = widen
        self.original = read_network(files.net, files.additional)
        if self.original.left_hand:
            raise InputError(
                f"{files.net} has left-hand traffic. Dynamic lanes switch between straight and left "
                "where traffic drives on the right; nothing was written."
            )
        signals = {lane.edge: signal for signal in self.original.signals for lane in signal.stop_lanes}
        if unknown := set(chosen) - set(signals):
            raise InputError(
                f"{min(unknown)} is not an edge that ends at a signal. Those are {', '.join(signals)}."
            )
        self.candidates = {
            edge: signal.id for edge, signal in signals.items() if not chosen or edge in chosen
        }
        self.refused: dict[str, str] = {}
        self.conversions: list[Conversion] = []
        self.added_lanes: dict[str, int] = {}
        self._enlarged: set[str] = set()
        self._placed = _placed_on(files)
        self._scratch = Scratch()
        self.net = self._scratch.path / "converted.net.xml"
        for lane in (lane for signal in self.original.signals for lane in signal.dynamic_lanes):
            if lane.lane.edge in self.candidates:
                self._refuse(lane.lane.edge, "it has a dynamic lane already")

    def run(self) -> None:
        """Build until an attempt succeeds, or no candidate is left."""
        while self.candidates and not self._attempt():
            pass

    def _attempt(self) -> bool:
        """Build the network with all candidates. Returns whether none had to be struck off afterwards."""
        network = self.original
        if self.widen:
            wide = self._scratch.path / "wide.net.xml"
            self.added_lanes = widen_network(network, self._plan(network, Approach.widening), wide)
            network = read_network(wide, self.files.additional) if self.added_lanes else network
        planned = len(self.candidates)
        self.conversions = self._plan(network, Approach.conversion)
        if not self.conversions or (self.added_lanes and len(self.conversions) < planned):
            return False  # no road stays widened for nothing
        plain = PlainNetwork(network.path)
        for conversion in self.conversions:
            _convert(plain, network, conversion)
            if conversion.signal in self._enlarged:
                junction = plain.nodes[plain.edges[conversion.solid_edge].attrib["to"]]
                junction.set("radius", str(max(float(junction.get("radius", 0)), _ROOMY_RADIUS_M)))
        plain.build(self.net)
        built = read_network(self.net, self.files.additional)
        clashes = list(_new_conflicts(self.original, built, self.conversions))
        for conversion in clashes:
            if self.widen and conversion.signal not in self._enlarged:
                self._enlarged.add(conversion.signal)
            else:
                self._refuse(conversion.edges[-1], "its new lane would cross traffic that has green with it")
        self.conversions = [
            replace(one, solid_m=built.lanes[f"{one.solid_edge}_{one.lane}"].length_m)
            for one in self.conversions
        ]
        return not clashes

    def _plan(self, network: Network, work: Callable[[Approach], Work]) -> list[Work]:
        roads = parse_network(network.path)[0]
        planned = []
        for edge, signal in list(self.candidates.items()):
            try:
                found = work(Approach(signal, roads.getEdge(edge)))
            except Unsuitable as reason:
                self._refuse(edge, str(reason))
                continue
            if taken := self._placed.keys() & found.edges:
                file = self._placed[min(taken)].name
                self._refuse(
                    edge, f"{file} places a stop, detector or the like on {min(taken)}, which would move"
                )
            else:
                planned.append(found)
        return planned

    def _refuse(self, edge: str, reason: str) -> None:
        del self.candidates[edge]
        self.refused[edge] = reason


def _placed_on(files: SumoFiles) -> Mapping[str, Path]:
    """The edges that something is placed on, each with the file that does so."""
    placed = {}
    for tag in (tag for path in (*files.routes, *files.additional) for tag in tags(path)):
        for lane in (tag.attributes.get("lane", ""), *tag.attributes.get("lanes", "").split()):
            placed[lane.rpartition("_")[0]] = tag.file
        placed[tag.attributes.get("edge", "")] = tag.file
    return placed


def _convert(plain: PlainNetwork, network: Network, conversion: Conversion) -> None:
    """Draw the solid lines, and give the dynamic lane one way straight on and one to the left."""
    solid = conversion.solid_edge
    if conversion.recut:
        last_lane = network.lanes[f"{conversion.edges[-1]}_{conversion.lane}"]
        plain.recut(conversion.edges, (conversion.open_edge, solid), last_lane, conversion.solid_m)
    ways = plain.connections[solid]
    lefts = [w for w in ways if w.target == conversion.left_exit and w.source_lane in conversion.left_lanes]
    straight = [w for w in ways if w.source_lane == conversion.lane and w not in lefts]
    ways[:] = [way for way in ways if way not in lefts and way not in straight]
    ways.append(max(straight, key=lambda way: way.target_lane))
    for source, target in zip(conversion.left_lanes, conversion.exit_lanes, strict=True):
        own = max(
            source, conversion.left_lanes[1]
        )  # the dynamic lane shares the signal of the lane beside it
        ways.append(next(way for way in lefts if way.source_lane == own).moved(source, target))
    lanes = plain.lanes(solid)
    for lane in lanes:
        lane.attrib.update(changeLeft="emergency", changeRight="emergency")
    element(lanes[conversion.lane], "param", key=DYNAMIC_KEY, value="true")
    # One lane to one lane, and none into a lane that leads nowhere, since nobody could leave it.
    plain.connections[conversion.open_edge] = [
        Connection(conversion.open_edge, solid, index, index, {}, {})
        for index in range(len(lanes))
        if any(way.source_lane == index for way in ways)
        or "pedestrian" in network.lanes[f"{conversion.edges[-1]}_{index}"].classes
    ]


def _new_conflicts(before: Network, after: Network, conversions: list[Conversion]) -> Iterator[Conversion]:
    """At each signal, a conversion whose lanes are now protected together with a foe that they did not have."""
    old = {signal.id: signal for signal in before.signals}
    by_edge = {conversion.solid_edge: conversion for conversion in conversions}
    for signal in after.signals:
        known = {(link.index, foe) for link in old[signal.id].links for foe in link.foes}
        for link in signal.links:
            foes = [foe for foe in link.foes if (link.index, foe) not in known and foe != link.index]
            states = (phase.state for phase in signal.phases if phase.state[link.index] == "G")
            if link.source.edge in by_edge and any(state[foe] == "G" for state in states for foe in foes):
                yield by_edge[link.source.edge]
                break
