"""A network as the fast engine's flat tables. It is made once, and every member on that network shares it."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.engines.fast.driving import records
from dynalane.envs.engines.fast.driving.records import (
    GATE_STRAIGHT,
    GO,
    INNER,
    LEFT_SIDE,
    MOST_LANES,
    RIGHT_SIDE,
)
from dynalane.envs.engines.fast.driving.signals import RULE_OF_LETTER
from dynalane.envs.engines.fast.junctions import Via, Way, read_junctions
from dynalane.envs.engines.fast.overlaps import find_conflicts
from dynalane.envs.spec import approach_owners
from dynalane.sumo_networks.topology import CROSSING, Network
from dynalane.sumo_networks.xml_files import parse_xml

MAY_DRIVE = 4
"""With ``RIGHT_SIDE`` and ``LEFT_SIDE``, the bits of a vehicle class's permissions on a track."""
_VISIBILITY_M = 4.5
_ZIPPER_VISIBILITY_M = 100.0
_WATCHED_S = 5.0  # drivers heed those who come from this far upstream at the speed limit
_SHORTEST_WATCH_M = 40.0
_MASK_BITS = 64
_NOT_MODELLED = {
    "edge/lane/neigh": "overtaking on the opposite lane",
    "type/restriction": "speed limits by vehicle class",
    "edge[@bidi]": "rail or roads that both directions share",
}


class RoadMap:
    """The tracks, junctions and signals of a network.

    Attributes:
        lanes: The SUMO lane of each track. An edge's lanes are neighbours, and the vias come after all of them.
        number: Each track, by its lane's id.
        edges: The first track and the number of lanes of each edge.
        approaches: The signal that each approach edge counts for.
        tables: By the names of ``records.TABLES``.
        junctions: How many there are. Number 0 stands for none.
        not_modelled: What in the network only SUMO runs, in words that follow "cannot run"; empty if nothing.
    """

    def __init__(self, network: Network) -> None:
        root = parse_xml(network.path)
        roads = [edge for edge in root.findall("edge") if edge.get("function", "normal") == "normal"]
        self.not_modelled = next(
            (words for path, words in _NOT_MODELLED.items() if root.find(path) is not None), ""
        )
        self._stated = {lane.attrib["id"]: lane.attrib for edge in roads for lane in edge.findall("lane")}
        junctions = list(read_junctions(root, network.lanes, set(self._stated)))
        ways = list(itertools.chain(*junctions))
        vias = [*(way.vias[0] for way in ways), *(via for way in ways for via in way.vias[1:])]
        self.lanes = [*(network.lanes[name] for name in self._stated), *(via.lane for via in vias)]
        self.number = {lane.id: k for k, lane in enumerate(self.lanes)}
        self.edges: dict[str, tuple[int, int]] = {}
        for k, lane in enumerate(self.lanes[: len(self._stated)]):
            self.edges[lane.edge] = (k - lane.index, lane.index + 1)
        if max(lanes for _, lanes in self.edges.values()) >= MOST_LANES:
            self.not_modelled = f"an edge with {MOST_LANES} lanes or more"
        self.junctions = len(junctions) + 1
        self.tracks = np.zeros(len(self.lanes), records.TRACK)
        self.tables: dict[str, NDArray[Any]] = {"tracks": self.tracks}
        self._lay_tracks(junctions)
        self._add_signals(network, vias)
        self._add_approaches(network)
        self._add_right_of_way(vias)
        self._add_feeders(vias)
        self._permits: dict[str, list[int]] = {}

    def permits(self, vehicle_class: str) -> list[int]:
        """For each track, whether a class may drive on it, and change from it to the right and the left."""
        if vehicle_class not in self._permits:
            ignores = vehicle_class == "ignoring"
            bits = np.array(
                [MAY_DRIVE * (ignores or vehicle_class in lane.classes) for lane in self.lanes], np.int8
            )
            for name, bit in (("changeRight", RIGHT_SIDE), ("changeLeft", LEFT_SIDE)):
                allowed = [
                    {"all", vehicle_class} & set(lane.get(name, "all").split())
                    for lane in self._stated.values()
                ]
                bits[: len(allowed)] |= bit * np.array([ignores or bool(found) for found in allowed], np.int8)
            self._permits[vehicle_class] = bits.tolist()
        return self._permits[vehicle_class]

    def _numbers(self, vias: Iterable[Via]) -> list[int]:
        return [self.number[via.lane.id] for via in vias]

    def _lay_tracks(self, junctions: Sequence[list[Way]]) -> None:
        tracks = self.tracks
        tracks["length_m"] = [lane.length_m for lane in self.lanes]
        tracks["speed"] = [lane.speed_ms for lane in self.lanes]
        for name in ("next", "movement", "entry"):
            tracks[name] = -1
        for junction, ways in enumerate(junctions, 1):
            bits = itertools.count()
            for way in ways:
                numbers = self._numbers(way.vias)
                source = tracks[self.number[way.source]]
                source["first_via"] = numbers[0] - source["vias"]
                source["vias"] += 1
                for via, k, after in zip(
                    way.vias, numbers, [*numbers[1:], self.number[way.target]], strict=True
                ):
                    track = tracks[k]
                    track["next"] = after
                    track["entry"] = numbers[0]
                    track["target"] = self.number[way.target]
                    track["junction"] = junction
                    track["bit"] = 1 << min(next(bits), _MASK_BITS - 1)
                    self._set_rule(track, via, is_first=k == numbers[0], is_last=k == numbers[-1])
        # Nothing stands on a lane that leads out of the network, so there is always room on it.
        tracks["keeps_clear"] &= tracks["vias"][tracks["target"]] > 0

    def _set_rule(self, track: Any, via: Via, *, is_first: bool, is_last: bool) -> None:
        letter = via.connection.get("state", "M")
        track["rule"] = RULE_OF_LETTER[letter] if is_first or letter == "M" else INNER
        track["keeps_clear"] = via.keeps_clear
        track["is_straight"] = via.connection.get("dir") == "s"
        track["waits_inside"] = not is_last
        usual_m = _ZIPPER_VISIBILITY_M if letter == "Z" else _VISIBILITY_M
        track["visibility_m"] = float(via.connection.get("visibility", usual_m))

    def _add_signals(self, network: Network, vias: Sequence[Via]) -> None:
        links: dict[str, list[tuple[int, ...]]] = {signal.id: [] for signal in network.signals}
        for via, k in zip(vias, self._numbers(vias), strict=True):
            name = via.connection.get("tl", "")
            index = int(via.connection.get("linkIndex", -1))
            if index >= 0 and name in links:
                links[name].append((k, index, self.number[via.before]))
            elif index >= 0 and name in network.plans:  # a signal that is off
                for step in network.plans[name][0][1].steps[:1]:
                    self.tracks["rule"][k] = RULE_OF_LETTER[step.state[index]]
        gates = [[self._gate(lane) for lane in signal.dynamic_lanes] for signal in network.signals]
        signals = np.zeros(len(network.signals), records.SIGNAL)
        self._add_lists("signal_links", list(links.values()), signals, "first_link", "links")
        self._add_lists("gates", gates, signals, "first_gate", "gates")
        signals["movements"] = [len(signal.movements) for signal in network.signals]
        signals["first_movement"] = signals["movements"].cumsum() - signals["movements"]
        self.tables["signals"] = signals

    def _gate(self, lane: Any) -> tuple[int, ...]:
        self.tracks["dynamic"][self.number[lane.lane.id]] = True
        for mode, link in enumerate(lane.links):
            self.tracks["gate"][self.number[link.via[0].id]] = GATE_STRAIGHT + mode
        numbers = (self.number[part.id] for part in (lane.gate, lane.feeder, lane.lane))
        return (*numbers, *self.edges[lane.feeder.edge])

    def _add_approaches(self, network: Network) -> None:
        tracks = self.tracks
        self.approaches = approach_owners(network.signals)
        places = {edge: (s, network.signals[s].zone[edge]) for edge, s in self.approaches.items()}
        owners = [places.get(lane.edge, (len(network.signals), 0.0)) for lane in self.lanes]
        tracks["signal"], tracks["line_m"] = zip(*owners, strict=True)
        movements: list[tuple[int, int]] = []
        exits: dict[str, int] = {}
        for signal in network.signals:
            for link in signal.links:
                if signal.movements[link.movement].turn != CROSSING:
                    name = link.via[0].id if link.via else f":{link.source.id}>{link.target.id}"
                    tracks["movement"][self.number[name]] = len(movements) + link.movement
            for index, movement in enumerate(signal.movements):
                road = movement.route[movement.stop + 1 :] if movement.turn != CROSSING else ()
                number = exits.get(road[0], len(movements)) if road else len(movements)
                exits |= dict.fromkeys(road, number)
                movements.append((index, number))
        tracks["exit"] = [exits.get(lane.edge, len(movements)) for lane in self.lanes]
        self.tables["movements"] = np.array(movements, records.MOVEMENT)

    def _add_right_of_way(self, vias: Sequence[Via]) -> None:
        tracks = self.tracks
        first = len(tracks) - len(vias)
        foes = [[(k,) for k in self._numbers(via.yields_to)] for via in vias]
        self._add_lists("foes", foes, tracks[first:], "first_foe", "priority_foes")
        pairs = [
            (k, self.number[other.lane.id], kind)
            for k, via in enumerate(vias, first)
            for other, kind in via.overlaps
        ]
        owners, conflicts = find_conflicts(self.lanes, tracks, np.array(pairs, np.int64).reshape(-1, 3))
        # From an inner waiting point, a driver sets off only when all paths across the way are clear.
        conflicts["from_m"][(tracks["entry"][owners] != owners) & (conflicts["kind"] == records.CROSS)] = 0
        conflicts["bit"] = tracks["bit"][conflicts["other"]]
        np.bitwise_or.at(tracks["foes"], owners, conflicts["bit"])
        tracks["conflicts"] = np.bincount(owners, minlength=len(tracks))
        tracks["first_conflict"] = tracks["conflicts"].cumsum() - tracks["conflicts"]
        self.tables["conflicts"] = conflicts[np.lexsort((conflicts["bit"], owners))]

    def _add_feeders(self, vias: Sequence[Via]) -> None:
        before: list[list[int]] = [[] for _ in self.lanes]
        nexts = self.tracks["next"].tolist()
        for via, k in zip(vias, self._numbers(vias), strict=True):
            before[k] = [self.number[via.before]]
            if nexts[k] < len(self._stated):
                before[nexts[k]].append(k)
        signalled = set(self.tables["signal_links"]["via"].tolist())
        open_way = [rule == GO or k in signalled for k, rule in enumerate(self.tracks["rule"].tolist())]

        def upstream(k: int, distance_m: float, range_m: float) -> Iterator[tuple[int, float]]:
            """No one comes at speed through a link without priority, so the search ends at one."""
            for other in before[k]:
                start_m = distance_m + self.lanes[other].length_m
                yield other, start_m
                if start_m < range_m and open_way[other]:
                    yield from upstream(other, max(start_m, distance_m + 0.01), range_m)

        feeders = []
        for k, lane in enumerate(self.lanes):
            speed_ms = max([lane.speed_ms, *(self.lanes[other].speed_ms for other in before[k])])
            feeders.append(list(upstream(k, 0.0, max(speed_ms * _WATCHED_S, _SHORTEST_WATCH_M))))
        self._add_lists("feeders", feeders, self.tracks, "first_feeder", "feeders")

    def _add_lists(
        self, name: str, lists: Sequence[Sequence[Any]], owners: Any, first: str, count: str
    ) -> None:
        """Store one list for each of ``owners`` in the table ``name``, and its place in two of their fields."""
        self.tables[name] = np.array(list(itertools.chain(*lists)), records.TABLES[name])
        owners[count] = list(map(len, lists))
        owners[first] = owners[count].cumsum() - owners[count]


@functools.lru_cache(maxsize=256)
def road_map_of(network: Network) -> RoadMap:
    """The tables of ``network``."""
    return RoadMap(network)
