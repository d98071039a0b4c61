"""Giving a user's network dynamic lanes: the straight lane beside an approach's left-turn lanes."""

import itertools
import xml.etree.ElementTree as ET
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from dynalane.errors import InputError
from dynalane.sumo_networks.compass import LEFT, STRAIGHT
from dynalane.sumo_networks.config import SumoFiles, plain_path
from dynalane.sumo_networks.read import read_network
from dynalane.sumo_networks.tools import Scratch, element, run_tool, write_xml
from dynalane.sumo_networks.topology import CROSSING, DYNAMIC_KEY, Link, Network, Signal
from dynalane.sumo_networks.xml_files import parse_xml

SOLID_M, SHORTEST_SOLID_M, SHORTEST_OPEN_M = 130.0, 30.0, 50.0
SOLID_SUFFIX = ".solid"
"""An approach keeps its id up to the solid lines; from there on it has this suffix."""


@dataclass(frozen=True)
class Conversion:
    """How one approach gains its dynamic lane.

    Attributes:
        lefts: Its left-turn links, from right to left.
        exit_lanes: The exit lanes for the dynamic lane and then for ``lefts``.
    """

    signal: str
    edge: str
    lane: int
    lanes: int
    solid_m: float
    lefts: tuple[Link, ...]
    exit_lanes: tuple[int, ...]


def plan_conversions(
    files: SumoFiles, network: Network, chosen: Collection[str] = ()
) -> tuple[list[Conversion], dict[str, str]]:
    """The approaches that qualify, among those ``chosen`` or else all, and the reason for each that does not."""
    approaches = {lane.edge: signal for signal in network.signals for lane in signal.stop_lanes}
    if unknown := set(chosen) - set(approaches):
        raise InputError(
            f"{min(unknown)} is not an edge that ends at a signal. Those are {', '.join(approaches)}."
        )
    placed = {
        name.rpartition("_")[0]: path.name
        for path in (*files.routes, *files.additional)
        for item in parse_xml(path).iter()
        for name in (item.get("lane", ""), *item.get("lanes", "").split(), item.get("edge", "") + "_")
    }
    driven = _driven_lanes(files.net)
    conversions, refused = [], {}
    for edge, signal in approaches.items():
        if not chosen or edge in chosen:
            found = _qualify(signal, edge, driven)
            if isinstance(found, Conversion) and edge in placed:
                found = (
                    f"{placed[edge]} places a stop, detector or the like on it, which splitting it would move"
                )
            if isinstance(found, str):
                refused[edge] = found
            else:
                conversions.append(found)
    return conversions, refused


def _driven_lanes(net: Path) -> dict[str, list[bool]]:
    """For each edge, whether cars may use each of its lanes."""
    from sumolib.net.lane import get_allowed

    edges = parse_xml(net).iter("edge")
    return {
        e.attrib["id"]: [
            "passenger" in get_allowed(lane.get("allow"), lane.get("disallow")) for lane in e.iter("lane")
        ]
        for e in edges
    }


def _qualify(signal: Signal, edge: str, driven: dict[str, list[bool]]) -> Conversion | str:
    links = [link for link in signal.links if link.source.edge == edge and driven[edge][link.source.index]]
    turns = {
        lane: {signal.movements[link.movement].turn for link in links if link.source == lane} - {CROSSING}
        for lane in {link.source for link in links}
    }
    if any(lane.lane.edge == edge for lane in signal.dynamic_lanes):
        return "it has a dynamic lane already"
    from_left = sorted(turns, key=lambda lane: -lane.index)
    left_lanes = list(itertools.takewhile(lambda lane: turns[lane] == {LEFT}, from_left))
    through = [lane for lane in from_left[len(left_lanes) :] if STRAIGHT in turns[lane]]
    if not left_lanes:
        return "it has no lane for left turns alone, so they would have none in straight mode"
    if len(through) < 2:
        return "it has fewer than two straight lanes, so straight traffic would have none in left mode"
    lane = through[0]
    own = [link for link in links if link.source == lane]
    if len(own) != 1 or lane.index != left_lanes[-1].index - 1:
        return "the lane beside its left-turn lanes has other connections than one straight on"
    if not own[0].via:
        return "the network has no internal lanes, by which a lane is closed"
    if lane.length_m < (needed_m := SHORTEST_SOLID_M + SHORTEST_OPEN_M):
        return f"it is {lane.length_m:.0f} m long; solid lines and room to change lanes need {needed_m:.0f} m"
    exit_edge = min(
        (link for link in links if link.source == left_lanes[-1]), key=lambda link: link.index
    ).target.edge
    lefts = sorted(
        (link for link in links if link.target.edge == exit_edge),
        key=lambda link: (link.source.index, link.target.index),
    )
    exits = [index for index, usable in enumerate(driven[exit_edge]) if usable]
    if len(exits) <= len(lefts):
        return f"its left turn leaves by {len(exits)} lane(s) of {exit_edge}, too few for {len(lefts) + 1}"
    solid_m = min(SOLID_M, lane.length_m / 2, lane.length_m - SHORTEST_OPEN_M)
    return Conversion(
        signal.id, edge, lane.index, len(driven[edge]), solid_m, tuple(lefts), tuple(exits[-len(lefts) - 1 :])
    )


def convert(files: SumoFiles, network: Network, conversions: list[Conversion], out: Path) -> dict[str, str]:
    """Write the network with ``conversions`` to ``out``. Those that would add a conflict are taken off the list.

    Returns:
        Their edges, each with the reason.
    """
    refused: dict[str, str] = {}
    while conversions:
        _rebuild(files, conversions, out)
        clash = next(_new_conflicts(network, read_network(out, files.additional), conversions), None)
        if not clash:
            break
        conversions.remove(clash)
        refused[clash.edge] = "a second left-turn lane would cross traffic that has green with it"
    return refused


def _new_conflicts(before: Network, after: Network, conversions: list[Conversion]) -> Iterator[Conversion]:
    """The conversions whose left turn is now protected together with a foe that it did not have."""
    old, new = ({signal.id: signal for signal in network.signals} for network in (before, after))
    for conversion in conversions:
        known = {(link.index, foe) for link in old[conversion.signal].links for foe in link.foes}
        signal = new[conversion.signal]
        pairs = {
            (link.index, foe)
            for link in signal.links
            if link.source.edge == conversion.edge + SOLID_SUFFIX
            for foe in link.foes
        }
        if any(phase.state[a] == phase.state[b] == "G" for a, b in pairs - known for phase in signal.phases):
            yield conversion


def _rebuild(files: SumoFiles, conversions: list[Conversion], out: Path) -> None:
    """Split each approach, then rewire its lanes. The new link shares its signal with the left turn's."""
    scratch = Scratch()
    splits = ET.Element("edges")
    for one in conversions:
        ids = {"id": f"{one.edge}.gate", "idBefore": one.edge, "idAfter": one.edge + SOLID_SUFFIX}
        element(element(splits, "edge", id=one.edge), "split", pos=-one.solid_m, radius=0, **ids)
    write_xml(splits, scratch.path / "splits.xml")
    keep = ["--offset.disable-normalization", "--no-warnings"]
    source = plain_path(files.net, scratch.path)
    run_tool(
        "netconvert",
        "--sumo-net-file",
        source,
        "--edge-files",
        "splits.xml",
        "--plain-output-prefix",
        "plain",
        *keep,
        cwd=scratch.path,
    )
    plain = {kind: parse_xml(scratch.path / f"plain.{kind}.xml") for kind in ("edg", "con", "tll")}
    edges = {edge.get("id"): edge for edge in plain["edg"].iter("edge")}
    for one in conversions:
        _mark_lanes(edges[one.edge + SOLID_SUFFIX], one)
    _add_left_turns(plain["con"], conversions)
    _add_left_turns(plain["tll"], conversions)
    _feed_one_to_one(plain["con"], conversions)
    for kind, root in plain.items():
        write_xml(root, scratch.path / f"plain.{kind}.xml")
    run_tool(
        "netconvert",
        "--configuration-file",
        "plain.netccfg",
        "--output-file",
        "new.net.xml",
        *keep,
        cwd=scratch.path,
    )
    write_xml(parse_xml(scratch.path / "new.net.xml"), out)


def _mark_lanes(edge: ET.Element, one: Conversion) -> None:
    lanes = {int(lane.attrib["index"]): lane for lane in edge.iter("lane")}
    for index in range(one.lanes):
        lane = lanes[index] if index in lanes else element(edge, "lane", index=index)
        lane.attrib.update(changeLeft="emergency", changeRight="emergency")
        if index == one.lane:
            element(lane, "param", key=DYNAMIC_KEY, value="true")


def _add_left_turns(connections: ET.Element, conversions: list[Conversion]) -> None:
    by_way: dict[tuple[str | None, str | None], list[ET.Element]] = {}
    for connection in connections.findall("connection"):
        by_way.setdefault((connection.get("from"), connection.get("to")), []).append(connection)
    for one in conversions:
        lefts = by_way[one.edge + SOLID_SUFFIX, one.lefts[0].target.edge]
        lefts.sort(key=lambda c: (int(c.attrib["fromLane"]), int(c.attrib["toLane"])))
        added = ET.SubElement(connections, "connection", {**lefts[0].attrib, "fromLane": str(one.lane)})
        for connection, lane in zip([added, *lefts], one.exit_lanes, strict=True):
            connection.set("toLane", str(lane))
            connection.attrib.pop("shape", None)


def _feed_one_to_one(connections: ET.Element, conversions: list[Conversion]) -> None:
    split = {one.edge for one in conversions}
    connections[:] = [c for c in connections if c.tag != "connection" or c.get("from") not in split]
    for one in conversions:
        for index in range(one.lanes):
            ends = {"from_": one.edge, "to": one.edge + SOLID_SUFFIX}
            element(connections, "connection", **ends, fromLane=index, toLane=index)


def reroute(root: ET.Element, edges: Collection[str]) -> None:
    """Make a route or additional file follow the split ``edges``. A vehicle that ends on one ends at its gate."""
    for item in root.iter():
        if "edges" in item.attrib:
            route = item.attrib["edges"].split()
            whole = [[edge, edge + SOLID_SUFFIX] if edge in edges else [edge] for edge in route]
            ends_early = (
                item.tag == "route" and route[-1:] and route[-1] in edges and "repeat" not in item.attrib
            )
            item.set("edges", " ".join([*itertools.chain(*whole)][: -1 if ends_early else None]))
        first, last = _ends(item)
        for attribute in [
            *(["departPos"] if first in edges else []),
            *(["arrivalPos"] if last in edges else []),
        ]:
            item.attrib.pop(attribute, None)  # a position on the old edge may lie beyond the new one


def _ends(item: ET.Element) -> tuple[str | None, str | None]:
    route = item.find("route")
    edges = route.get("edges", "").split() if route is not None else []
    return (edges[0], edges[-1]) if edges else (item.get("from"), item.get("to"))
