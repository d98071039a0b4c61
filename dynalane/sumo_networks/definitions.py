"""Route and additional files: what they hold, and the edits that Dynalane makes to copies of them."""

import math
import xml.etree.ElementTree as ET
from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dynalane.sumo_networks.xml_files import included_file, parse_xml, seconds, tags

VEHICLES = ("vehicle", "trip", "flow")
FLOWS = ("flow", "personFlow", "containerFlow")
TRAVELLERS = frozenset((*VEHICLES, *FLOWS, "person", "container"))
_READS_ITS_FILE = ("variableSpeedSign", "rerouter", "calibrator")
_INPUT_ATTRIBUTES = ("edgesFile", "imgFile", "osgFile")
_OUTPUT_ATTRIBUTES = {"timedEvent": "dest", "calibrator": "output"}
_OUTPUT_PARAMETERS = ("device.ssm.file", "device.toc.file")


@dataclass
class Contents:
    """What one pass over a route or additional file, with its includes, finds.

    Attributes:
        files: The file, those that it includes, and others that it has SUMO read.
        names: The kinds of element in it.
        writes: Whether it names an output file.
        measures_conflicts: Whether it fits SUMO's SSM device, which writes files without being given a name.
        unsorted: Whether SUMO, reading it as a route file, would drop a departure for being out of order.
        departures_s: Those of its single vehicles.
        last_s: The latest departure or end of a flow that it states.
        endless_from_s: The latest start of a flow that states no end, if there is one.
        classes: The vehicle class of each type.
        scaled: Whether a type has a ``scale`` of its own.
    """

    files: dict[Path, None] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    writes: bool = False
    measures_conflicts: bool = False
    unsorted: bool = False
    departures_s: "array[float]" = field(default_factory=lambda: array("d"))
    last_s: float = 0.0
    endless_from_s: float | None = None
    classes: dict[str, str] = field(default_factory=dict)
    scaled: bool = False

    @classmethod
    def of(cls, path: Path) -> "Contents":
        """Go through ``path`` without holding it in memory."""
        contents = cls()
        interval: dict[str, str] = {}
        latest_s = -math.inf
        for name, attributes, parent, file in tags(path):
            contents.names.add(name)
            if not parent:
                contents.files[file] = None
            elif name == "interval":
                interval = attributes
            elif name in TRAVELLERS:
                timed = interval | attributes if parent == "interval" else attributes
                depart_s = contents._add_traveller(name, timed)
                if depart_s is not None and parent != "calibrator":
                    contents.unsorted |= depart_s < latest_s
                    if "line" not in attributes:  # SUMO reads on past public transport
                        latest_s = depart_s
            elif name != "route":
                contents._add_other(name, attributes, parent, file)
        return contents

    def _add_traveller(self, name: str, attributes: Mapping[str, str]) -> float | None:
        depart_s = _departure_s(name, attributes)
        self.last_s = max(self.last_s, depart_s or 0.0, _time_s(attributes.get("end", "0")) or 0.0)
        if name in FLOWS and "end" not in attributes:
            self.endless_from_s = max(self.endless_from_s or 0.0, depart_s or 0.0)
        elif name in ("vehicle", "trip") and depart_s is not None:
            self.departures_s.append(depart_s)
        return depart_s

    def _add_other(self, name: str, attributes: Mapping[str, str], parent: str, file: Path) -> None:
        self.writes |= bool(output_attribute(name, attributes, parent))
        self.measures_conflicts |= name == "param" and "ssm" in attributes.get("key", "").split(".")
        if name == "vType":
            self.classes[attributes.get("id", "")] = attributes.get("vClass", "passenger")
            self.scaled |= "scale" in attributes
        if name in _READS_ITS_FILE and (other := file.parent / attributes.get("file", "")).is_file():
            self.files[other] = None


def output_attribute(name: str, attributes: Mapping[str, str], parent: str) -> str | None:
    """The attribute by which an element names a file for SUMO to write, if it has one."""
    if name == "param":
        key = attributes.get("key")
        return "value" if key in _OUTPUT_PARAMETERS or (key, parent) == ("file", "tlLogic") else None
    attribute = _OUTPUT_ATTRIBUTES.get(name, None if name in _READS_ITS_FILE else "file")
    return attribute if attribute in attributes else None


def read_whole(path: Path, depth: int = 0) -> ET.Element:
    """A file as a document that means the same in any folder: includes in place, other inputs by full path."""
    root = parse_xml(path)
    for item in list(root.iter()):
        reads = ("file", *_INPUT_ATTRIBUTES) if item.tag in _READS_ITS_FILE else _INPUT_ATTRIBUTES
        for attribute in reads:
            if item.get(attribute):
                item.set(attribute, str(path.parent.absolute() / item.attrib[attribute]))
        if item.find("include") is not None:
            item[:] = [part for child in item for part in _in_place_of(child, path, depth)]
    return root


def _in_place_of(item: ET.Element, path: Path, depth: int) -> list[ET.Element]:
    if item.tag != "include":
        return [item]
    root = read_whole(included_file(path, item.get("href", ""), depth), depth + 1)
    is_a_definition = "id" in root.attrib or root.tag == "interval"
    return [root] if is_a_definition else list(root)


def rename_outputs(root: ET.Element, rename: Callable[[str], str]) -> None:
    """Give every output file of a document the name that ``rename`` makes of its own."""
    for parent in root.iter():
        for item in parent:
            if attribute := output_attribute(item.tag, item.attrib, parent.tag):
                item.set(attribute, rename(item.get(attribute, "")))


def remove_travellers(root: ET.Element) -> None:
    """Take out every vehicle and person, and the calibrators, which would add their own."""
    for parent in (root, *root.findall("interval")):
        parent[:] = [item for item in parent if item.tag not in TRAVELLERS and item.tag != "calibrator"]


def sort_by_departure(root: ET.Element) -> None:
    """Put a route file in the order that SUMO needs: types and routes first, then departures by time."""
    items = [part for item in root for part in (_flows_of(item) if item.tag == "interval" else [item])]
    times_s = {}
    before_s = -math.inf
    for item in items:
        depart_s = _departure_s(item.tag, item.attrib) if item.tag in TRAVELLERS else -math.inf
        if depart_s is None:
            # A vehicle that waits for a passenger must be there first; a passenger follows their vehicle.
            depart_s = -math.inf if item.tag in VEHICLES else before_s
        if item.tag in VEHICLES:
            before_s = depart_s
        times_s[item] = depart_s
    root[:] = sorted(items, key=times_s.__getitem__)


def _flows_of(interval: ET.Element) -> list[ET.Element]:
    period = {name: value for name, value in interval.items() if name in ("begin", "end")}
    for item in interval:
        if item.tag in FLOWS:
            item.attrib = period | item.attrib
    return list(interval)


def _departure_s(name: str, attributes: Mapping[str, str]) -> float | None:
    """When a traveller sets out; ``None`` if that waits for an event."""
    return _time_s(attributes.get("begin" if name in FLOWS else "depart", "begin"))


def _time_s(text: str) -> float | None:
    try:
        return 0.0 if text == "begin" else seconds(text)
    except ValueError:  # "triggered" and the like; SUMO refuses any other word itself
        return None
