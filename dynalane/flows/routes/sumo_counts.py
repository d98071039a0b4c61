"""SUMO's own files of counts, as ``routeSampler`` takes them: turn counts and edge data."""

import itertools
import os
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dynalane.errors import InputError
from dynalane.flows.period import clock
from dynalane.flows.routes.matching import Match
from dynalane.flows.routes.road_counts import Place, RoadCounts, prorated
from dynalane.flows.routes.roads import Roads, Way
from dynalane.sumo_networks.tools import element, write_xml
from dynalane.sumo_networks.xml_files import parse_xml, seconds

_LONGEST_S = 7 * 86400
_MOST_VEHICLES = 10**7
_MOST_CELLS = 20_000_000


def is_sumo_counts(counts: object) -> bool:
    """Whether ``counts`` names an XML file, as opposed to a spreadsheet or a count table."""
    return isinstance(counts, str | os.PathLike) and os.fspath(counts).lower().endswith((".xml", ".xml.gz"))


def read_sumo_counts(
    path: Path, roads: Roads, start_s: int | None, end_s: int | None
) -> tuple[Match, RoadCounts]:
    """Read ``<edgeRelation from to count>`` and ``<edge id entered>`` in intervals, between two times of day."""
    by_way: dict[Way, list[tuple[int, int, int]]] = {}
    for interval in parse_xml(path).iter("interval"):
        begin, end = (_time_s(interval, name) for name in ("begin", "end"))
        if begin >= end:
            raise InputError(f"the interval that begins at {begin} s does not end after that.")
        for way, vehicles in _entries(interval, roads):
            by_way.setdefault(way, []).append((begin, end, vehicles))
    if not by_way:
        raise InputError(
            'it has no counts. Give <edgeRelation from="a" to="b" count="9"/> or <edge id="a" entered="9"/> '
            'inside <interval begin="0" end="900">.'
        )
    counts = _on_one_grid(by_way)
    first_s = 0 if start_s is None else start_s - counts.clock_s
    last_s = counts.duration_s if end_s is None else end_s - counts.clock_s
    if not 0 <= first_s < last_s <= counts.duration_s:
        span = f"{clock(counts.clock_s)} to {clock(counts.clock_s + counts.duration_s)}"
        raise InputError(f"the period must lie within the counts, which run from {span}.")
    counts = counts.window(first_s, last_s)
    if (silent := ~counts.known.any(axis=1)).any():
        at = clock(counts.clock_s + int(counts.edges_s[silent.argmax()]))
        raise InputError(f"nothing is counted at {at}. Choose an unbroken period with `start` and `end`.")
    places = [_place(way, roads) for way in by_way]
    return Match(places=places, closed={(way[0], way[1]) for way in by_way if len(way) > 1}), counts


def write_turn_counts(path: Path, places: Sequence[Place], counts: RoadCounts) -> None:
    """Write the counted turns, for ``routeSampler --turn-files``."""
    root = ET.Element("data")
    for k, interval in _intervals(root, counts):
        for place, vehicles, known in zip(places, counts.vehicles[k].tolist(), counts.known[k], strict=True):
            if known and len(place.way) > 1:
                via = {"via": " ".join(place.way[1:-1])} if len(place.way) > 2 else {}
                element(interval, "edgeRelation", from_=place.way[0], to=place.way[-1], count=vehicles, **via)
    write_xml(root, path)


def write_edge_data(path: Path, match: Match, roads: Roads, counts: RoadCounts) -> None:
    """Write the counted roads and the wholly counted approaches, for ``routeSampler --edgedata-files``."""
    parts: dict[str, list[int]] = {}
    for k, (road, *rest) in enumerate(place.way for place in match.places):
        if rest and all((road, following) in match.closed for following in roads[road].after):
            parts.setdefault(road, []).append(k)
    parts |= {place.way[0]: [k] for k, place in enumerate(match.places) if len(place.way) == 1}
    root = ET.Element("data")
    for k, interval in _intervals(root, counts):
        for road, places in parts.items():
            if counts.known[k, places].all():
                element(interval, "edge", id=road, entered=counts.vehicles[k, places].sum())
    write_xml(root, path)


def _intervals(root: ET.Element, counts: RoadCounts) -> Iterator[tuple[int, ET.Element]]:
    for k, (begin, end) in enumerate(itertools.pairwise((counts.clock_s + counts.edges_s).tolist())):
        yield k, element(root, "interval", id="counts", begin=begin, end=end)


def _time_s(interval: ET.Element, name: str) -> int:
    try:
        time_s = round(seconds(interval.get(name, "")))
    except (ValueError, OverflowError):
        time_s = -1
    if not 0 <= time_s <= _LONGEST_S:
        raise InputError(f"an interval's {name} is {interval.get(name)!r}, which is no time of up to 7 days.")
    return time_s


def _entries(interval: ET.Element, roads: Roads) -> Iterator[tuple[Way, int]]:
    """The ways and counts of an interval. SUMO's own output lists unused footways too, which are passed over."""
    for entry in interval:
        if entry.tag == "edgeRelation":
            way = (entry.get("from", ""), *entry.get("via", "").split(), entry.get("to", ""))
        elif entry.tag == "edge":
            way = (entry.get("id", ""),)
        else:
            continue
        texts = [part.get("entered", part.get("count")) for part in entry.findall("lane") or [entry]]
        if None in texts or way[0].startswith(":"):
            continue
        place = f"{' to '.join(way)}, at {interval.get('begin')} s"
        try:
            vehicles = round(sum(float(text or "") for text in texts))
        except (ValueError, OverflowError):
            vehicles = -1
        if not 0 <= vehicles <= _MOST_VEHICLES:
            raise InputError(f"{place}: {texts[0]!r} is not a count.")
        if way[0] in roads and all(b in roads[a].after for a, b in itertools.pairwise(way)):
            yield way, vehicles
        elif vehicles:
            raise InputError(f"{place}: the network has no such road or turn for cars.")


def _on_one_grid(by_way: dict[Way, list[tuple[int, int, int]]]) -> RoadCounts:
    edges_s = np.unique([time_s for rows in by_way.values() for row in rows for time_s in row[:2]])
    if len(edges_s) * len(by_way) > _MOST_CELLS:
        raise InputError(f"it is over the limit of {_MOST_CELLS:,} places times intervals.")
    vehicles = np.zeros((len(edges_s) - 1, len(by_way)), np.int64)
    known = np.zeros(vehicles.shape, bool)
    for k, (way, rows) in enumerate(by_way.items()):
        begins, ends, counted = np.array(sorted(rows)).T
        if (twice := begins[1:] < ends[:-1]).any():
            raise InputError(f"{' to '.join(way)} is counted twice at {begins[1:][twice.argmax()]} s.")
        own_edges_s = np.unique([begins, ends])
        own = np.zeros((len(own_edges_s) - 1, 1), np.int64)
        own[np.searchsorted(own_edges_s, begins), 0] = counted
        vehicles[:, k] = prorated(own, own_edges_s, edges_s)[:, 0]
        known[:, k] = np.searchsorted(begins, edges_s[:-1], "right") > np.searchsorted(
            ends, edges_s[:-1], "right"
        )
    return RoadCounts(edges_s - edges_s[0], vehicles, np.zeros_like(vehicles), known, int(edges_s[0]))


def _place(way: Way, roads: Roads) -> Place:
    first = roads[way[0]]
    signal = max((joint.signal for joint in first.after.values()), default="")
    return Place(way, signal or first.end, way[0], f"to {way[-1]}" if len(way) > 1 else "all")
