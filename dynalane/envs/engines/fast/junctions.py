"""Reading from a network file the ways across each junction, and who must heed whom on them."""

import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from dynalane.envs.engines.fast.driving.records import BAR, CROSS, MERGE, SPLIT
from dynalane.sumo_networks.topology import Lane


@dataclass(eq=False)
class Via:
    """A lane inside a junction, with the link that enters it.

    Attributes:
        connection: That link's attributes in the file.
        before: The id of the lane that it is entered from.
        yields_to: The vias whose traffic goes first, unless a signal gives this one priority.
        overlaps: The vias whose vehicles it must keep clear of, each with the kind of conflict.
    """

    lane: Lane
    connection: Mapping[str, str]
    before: str
    keeps_clear: bool = False
    yields_to: list["Via"] = field(default_factory=list)
    overlaps: list[tuple["Via", int]] = field(default_factory=list)


@dataclass(eq=False)
class Way:
    """From one lane to another across a junction: one via, or two with a waiting point between them."""

    source: str
    target: str
    vias: list[Via]


def read_junctions(root: ET.Element, lanes: Mapping[str, Lane], roads: set[str]) -> Iterator[list[Way]]:
    """The ways of each junction, in the order in which its table of right of way lists them.

    Args:
        roads: The ids of the lanes that are not inside a junction.
    """
    leaving = defaultdict(list)
    for connection in root.findall("connection"):
        leaving[f"{connection.attrib['from']}_{connection.attrib['fromLane']}"].append(connection.attrib)
    nodes = root.findall("junction")
    watched = {
        node.get("id"): node.get("incLanes", "").split()[1:]
        for node in nodes
        if node.get("type") == "internal"
    }
    for node in nodes:
        if node.get("type") == "internal":
            continue
        ways = [
            _way(source, connection, leaving, lanes)
            for source in node.get("incLanes", "").split()
            for connection in leaving[source]
            if source in roads and f"{connection['to']}_{connection['toLane']}" in roads
        ]
        for request in node.findall("request"):
            if (index := int(request.attrib["index"])) < len(ways):
                _relate(ways[index], ways, request.attrib, watched)
        if ways:
            yield ways


def _way(
    source: str,
    connection: dict[str, str],
    leaving: Mapping[str, list[dict[str, str]]],
    lanes: Mapping[str, Lane],
) -> Way:
    target = f"{connection['to']}_{connection['toLane']}"
    if "via" not in connection:  # a network without internal lanes: the junction has no length
        ends = (lanes[source].shape[-1], lanes[target].shape[0])
        point = replace(lanes[target], id=f":{source}>{target}", edge="", length_m=0.0, shape=ends)
        return Way(source, target, [Via(point, connection, source)])
    vias: list[Via] = []
    before = source
    while "via" in connection:
        vias.append(Via(lanes[connection["via"]], connection, before))
        before = connection["via"]
        connection = leaving[before][0]
    return Way(source, target, vias)


def _relate(
    way: Way, ways: list[Way], request: Mapping[str, str], watched: Mapping[str | None, list[str]]
) -> None:
    def marked(bits: str) -> list[Way]:
        return [
            other for other, bit in zip(ways, reversed(bits), strict=False) if bit == "1" and other is not way
        ]

    first = way.vias[0]
    last = way.vias[-1]
    priority = marked(request["response"])
    first.yields_to = [via for other in priority for via in other.vias]
    if last is not first:
        sources = watched.get(last.lane.id, ())
        last.yields_to = [via for other in priority if other.source in sources for via in other.vias]
    if not first.lane.length_m:
        return
    wanted = first.connection.get("keepClear", "1").lower() not in ("0", "false")
    first.keeps_clear = wanted and "1" in request["foes"]
    siblings = [
        via for other in ways if other.source == way.source and other is not way for via in other.vias
    ]
    for via in way.vias:
        via.overlaps += [(sibling, SPLIT) for sibling in siblings]
    if last is first:
        first.overlaps += [
            (other.vias[0], BAR) for other in priority if other.vias[1:] and other.source != way.source
        ]
    foes = marked(request["foes"])
    for other in ways:
        if other.source != way.source and (other.target == way.target or other in foes):
            last.overlaps.append((other.vias[-1], MERGE if other.target == way.target else CROSS))
