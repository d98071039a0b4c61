"""Keeping the parts of a network that an edit did not touch.

netconvert works out every junction anew, with other lengths and rights of way than the version that made the
network, or than its author set by hand. So only what was edited is taken from the rebuilt network.
"""

import xml.etree.ElementTree as ET
from collections.abc import Collection

_ORDER = ("location", "type", "edge", "tlLogic", "junction", "connection")


def splice(
    old: ET.Element, new: ET.Element, edges: Collection[str], junctions: Collection[str]
) -> ET.Element:
    """The network ``old``, with ``edges`` and ``junctions`` as in ``new``, or gone if that lacks them."""
    kept = [item for item, edited in _marked(old, edges, junctions) if not edited]
    taken = [item for item, edited in _marked(new, edges, junctions) if edited]
    shapes = {lane.get("id"): lane.attrib["shape"] for lane in new.iter("lane")}
    for edge in kept:
        if edge.tag == "edge" and (edge.get("from") in junctions or edge.get("to") in junctions):
            for lane in edge.iter("lane"):  # drawn up to the new junction, but as long as before
                lane.set("shape", shapes[lane.get("id")])
    root = ET.Element(old.tag, old.attrib)
    root[:] = sorted(
        [*kept, *taken], key=lambda item: _ORDER.index(item.tag) if item.tag in _ORDER else len(_ORDER)
    )
    return root


def _marked(
    net: ET.Element, edges: Collection[str], junctions: Collection[str]
) -> list[tuple[ET.Element, bool]]:
    """Each element of a network, and whether it belongs to the edit."""
    junction_after = {
        edge.attrib["id"]: edge.get("to") or edge.attrib["id"][1:].rpartition("_")[0]
        for edge in net.findall("edge")
    }

    def is_edited(item: ET.Element) -> bool:
        name = item.get("id", "")
        if item.tag == "edge":
            return junction_after[name] in junctions if name.startswith(":") else name in edges
        if item.tag == "junction":
            return (name[1:].rsplit("_", 2)[0] if item.get("type") == "internal" else name) in junctions
        if item.tag == "connection":
            return junction_after[item.attrib["from"]] in junctions
        return item.tag in ("roundabout", "prohibition")

    return [(item, is_edited(item)) for item in net]
