"""The engineer's table: each movement's volume, v/c, delay and queue in a peak hour, from SUMO's own records."""

import itertools
import xml.etree.ElementTree as ET
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynalane.envs.episode import JunctionEpisode
from dynalane.flows.arrivals import draw_vehicles
from dynalane.flows.drivers import SATURATION_HEADWAY_S
from dynalane.sumo_networks.compass import LEFT, SIDES, TURNS
from dynalane.sumo_networks.junction import Junction
from dynalane.sumo_networks.tools import element, write_xml
from dynalane.sumo_networks.topology import Link, Signal

HCM_SATURATION_PER_HOUR = 1900
"""The Highway Capacity Manual's base saturation flow for one lane."""
_LEVELS_S = {"A": 10, "B": 20, "C": 35, "D": 55, "E": 80}  # the most control delay of each level of service
_GAPS_S = {
    "g": (4.5, 2.5),
    "s": (6.2, 3.3),
}  # the manual's critical gap and follow-up time, rolling and from a stop
_SNEAKERS = 2  # left turns that clear at the end of a permitted green
_STARTING_VEHICLES = 4  # a queue discharges at saturation flow after these
_FEWEST_HEADWAYS = 15
_UNSIGNALLED_CYCLE_S = 90

Floats = NDArray[np.float64]


def recording_options(signal: Signal, folder: Path) -> list[str]:
    """The options that make SUMO write its trips, signal states and stop-line passages to ``folder``."""
    root = ET.Element("additional")
    element(root, "timedEvent", type="SaveTLSSwitchStates", source=signal.id, dest="signals.xml")
    for link in signal.links:
        element(root, "instantInductionLoop", id=link.index, lane=link.via[0].id, pos=1, file="passages.xml")
    write_xml(root, folder / "records.add.xml")
    return [
        *("--additional-files", str(folder / "records.add.xml")),
        *("--tripinfo-output", str(folder / "trips.xml")),
        *("--tripinfo-output.write-unfinished", "true"),
        *("--tripinfo-output.write-undeparted", "true"),
    ]


class Records:
    """What SUMO recorded of one episode, under :func:`recording_options`.

    Attributes:
        vehicles: A row for each vehicle: ``stream``, ``due_s``, ``delay_s``, ``stopped``, ``spacing_m``, and
            the ``link`` that it took at ``passed_s``.
        shown: ``[second, link]`` the signal's letter.
    """

    def __init__(self, junction: Junction, episode: JunctionEpisode, folder: Path) -> None:
        self.junction = junction
        self.signal = episode.network.signals[0]
        self.vehicles = _vehicles(episode, folder)
        changes = ET.parse(folder / "signals.xml").findall("tlsState")
        times_s = [float(change.attrib["time"]) for change in changes]
        states = np.array([list(change.attrib["state"]) for change in changes])
        self.shown = states[np.searchsorted(times_s, np.arange(episode.duration_s + 1), side="right") - 1]
        self._passed = dict(list(self.vehicles.sort_values("passed_s").groupby("link")))
        self._headways_s = {link: self._queue_headways_s(link) for link in self.signal.links}

    def measure(self, start_s: int, end_s: int) -> list[dict[str, Any]]:
        """A row for each movement that has vehicles due between two times of the episode."""
        due = self.vehicles[self.vehicles["due_s"].between(start_s, end_s, inclusive="left")]
        return [self._row(stream, own, start_s, end_s) for stream, own in due.groupby("stream")]

    def _row(self, stream: int, due: pd.DataFrame, start_s: int, end_s: int) -> dict[str, Any]:
        side, turn = SIDES[stream // len(TURNS)], stream % len(TURNS)
        arm = self.junction.arms[side]
        approach_m = self.junction.approach_m(side)
        driving_s = round(approach_m / (arm.speed_kmh / 3.6))
        seconds = range(start_s + driving_s, min(end_s + driving_s, len(self.shown)))
        movements = self.signal.movements
        links = [
            k
            for k in self.signal.links
            if (movements[k.movement].side, movements[k.movement].turn) == (side, turn)
        ]
        served = np.array([len(self._passages_s(link, seconds)) for link in links])
        used = [link for link, count in zip(links, served, strict=True) if count] or links[:1]
        loads = [self._lane_load(link, seconds) for link in links]
        headways_s = np.concatenate([self._headways_s[link] for link in links])
        lengths_m = [min(lane.length_m, approach_m) for lane in reversed(arm.stop_lanes)]
        return {
            "approach": side,
            "turn": TURNS[turn],
            "counted": len(due) * 3600 / (end_s - start_s),
            "simulated": int(served.sum()) * 3600 / (end_s - start_s),
            "delay_s": float(due["delay_s"].mean()),
            # What was served over capacity, times what was due over what was served.
            "v_c": float(served @ loads * max(len(due), 1) / max(served.sum(), 1) ** 2),
            "headways": [len(headways_s), float(headways_s.sum())],
            "lanes": [
                {
                    "lane": link.source.id,
                    "storage_m": lengths_m[link.source.index],
                    "queues_m": self._queues_m(link, seconds),
                }
                for link in used
            ],
        }

    def _passages(self, links: Iterable[Link]) -> pd.DataFrame:
        parts = [self._passed[link.index] for link in links if link.index in self._passed]
        return pd.concat(parts).sort_values("passed_s") if parts else self.vehicles[:0]

    def _passages_s(self, link: Link, seconds: range) -> Floats:
        times_s = self._passed.get(link.index, self.vehicles[:0])["passed_s"].to_numpy()
        return np.asarray(times_s[(times_s >= seconds.start) & (times_s < seconds.stop)])

    def _sharing(self, link: Link) -> list[Link]:
        return [other for other in self.signal.links if other.source == link.source]

    def _queue_headways_s(self, link: Link) -> Floats:
        """The headways of the link's vehicles that had queued, once their lane's protected green is under way."""
        lane = self._passages(self._sharing(link))
        times_s = lane["passed_s"].to_numpy()
        counts = (lane["link"] == link.index).to_numpy()
        stopped = lane["stopped"].to_numpy()
        headways_s: list[float] = []
        for first_s, last_s in _spells(self.shown[:, link.index] == "G"):
            first, last = np.searchsorted(times_s, (first_s, last_s))
            queue = itertools.takewhile(stopped.__getitem__, range(first, last))
            gaps_s = (
                (n, times_s[n] - times_s[n - 1]) for n in itertools.islice(queue, _STARTING_VEHICLES, None)
            )
            # A long gap means that the lane has run dry, as a bay does when its entry is blocked.
            flowing = itertools.takewhile(lambda gap: gap[1] < 3 * SATURATION_HEADWAY_S, gaps_s)
            headways_s += [gap_s for n, gap_s in flowing if counts[n]]
        return np.array(headways_s)

    def _headway_s(self, link: Link) -> float:
        """The link's saturation headway; or, if it had few queues, the junction's."""
        for headways_s in (self._headways_s[link], np.concatenate(list(self._headways_s.values()))):
            if len(headways_s) >= _FEWEST_HEADWAYS:
                return float(headways_s.mean())
        return SATURATION_HEADWAY_S

    def _lane_load(self, link: Link, seconds: range) -> float:
        """The share of its capacity that a link's lane used."""
        served = {other: len(self._passages_s(other, seconds)) for other in self._sharing(link)}
        return sum(count / max(self._capacity(other, seconds), 1) for other, count in served.items() if count)

    def _capacity(self, link: Link, seconds: range) -> float:
        """The vehicles that could have passed: at saturation flow when protected, and otherwise in the gaps."""
        shown = self.shown[seconds.start : seconds.stop, link.index]
        headway_s = self._headway_s(link)
        capacity = float((shown == "G").sum() / headway_s)
        foes_s = self._passages(k for k in self.signal.links if k.index in link.yields_to)[
            "passed_s"
        ].to_numpy()
        foes_s = foes_s - seconds.start
        turns_left = self.signal.movements[link.movement].turn == LEFT
        for letter, (critical_s, follow_s) in _GAPS_S.items():
            for first_s, last_s in _spells(shown == letter):
                passing_s = foes_s[slice(*np.searchsorted(foes_s, (first_s, last_s)))]
                gaps_s = np.diff([first_s, *passing_s, last_s])
                capacity += ((gaps_s[gaps_s >= critical_s] - critical_s) // follow_s + 1).sum()
                capacity += _SNEAKERS * turns_left
        return capacity

    def _queues_m(self, link: Link, seconds: range) -> list[float]:
        """For each cycle, how far from the stop line the last vehicle to stop for the link's lane stood.

        A vehicle stops behind all those that have not left yet and, during a green, those that have left in it.
        """
        lane = self._passages(self._sharing(link))
        passed_s = lane["passed_s"].to_numpy()
        arrived_s = passed_s - lane["delay_s"].to_numpy()
        since_s = arrived_s.copy()
        shown = self.shown[:, link.index]
        greens = _spells((shown == "G") | ((shown == "g") & (shown == "r").any()))
        for first_s, last_s in greens:
            since_s[(arrived_s >= first_s) & (arrived_s < last_s)] = first_s
        so_far_m = np.append(0, lane["spacing_m"].cumsum())
        back_m = (so_far_m[1:] - so_far_m[np.searchsorted(passed_s, since_s)]) * lane["stopped"].to_numpy()
        ends_s = [last_s for _, last_s in greens if last_s in seconds]
        if len(ends_s) < 2:
            ends_s = [*seconds[::_UNSIGNALLED_CYCLE_S], seconds.stop]
        return [
            float(back_m[(arrived_s >= first_s) & (arrived_s < last_s)].max(initial=0))
            for first_s, last_s in itertools.pairwise(ends_s)
        ]


def _vehicles(episode: JunctionEpisode, folder: Path) -> pd.DataFrame:
    """The flow file numbers its vehicles as ``draw_vehicles`` lists them."""
    drawn = draw_vehicles(episode.demand, episode.seed, episode.drivers)
    spacings_m = np.array([kind.length_m + kind.min_gap_m for kind in episode.drivers.classes()])
    delay_s = np.zeros(len(drawn))
    stopped = np.zeros(len(drawn), bool)
    for trip in ET.parse(folder / "trips.xml").iter("tripinfo"):
        n = int(trip.attrib["id"])
        delay_s[n] = float(trip.attrib["timeLoss"]) + float(trip.attrib["departDelay"])
        stopped[n] = int(trip.attrib["waitingCount"]) > 0
    link = np.full(len(drawn), -1)
    passed_s = np.full(len(drawn), np.inf)
    for passage in ET.parse(folder / "passages.xml").iterfind("instantOut[@state='enter']"):
        n = int(passage.attrib["vehID"])
        link[n] = int(passage.attrib["id"])
        passed_s[n] = float(passage.attrib["time"])
    columns = {"stream": drawn["stream"], "due_s": drawn["depart_s"], "spacing_m": spacings_m[drawn["heavy"]]}
    return pd.DataFrame(
        columns | {"delay_s": delay_s, "stopped": stopped, "link": link, "passed_s": passed_s}
    )


def _spells(flags: NDArray[np.bool_]) -> list[list[int]]:
    """The start and end of each run of true values."""
    spells: list[list[int]] = (
        np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    )
    return spells


def movement_table(runs: Sequence[Sequence[dict[str, Any]]]) -> list[dict[str, Any]]:
    """A row for each movement, from the rows that :meth:`Records.measure` gave for one peak in several runs."""
    by_movement: dict[tuple[int, int], list[dict[str, Any]]] = {}
    for row in itertools.chain(*runs):
        by_movement.setdefault((SIDES.index(row["approach"]), TURNS.index(row["turn"])), []).append(row)
    return [_over_runs(rows, len(runs)) for _, rows in sorted(by_movement.items())]


def saturation_flow(rows: Sequence[dict[str, Any]]) -> int | None:
    """Vehicles an hour of green in one lane, if the rows' queues were long enough to measure it."""
    headways = sum(row["headways"][0] for row in rows)
    if headways < _FEWEST_HEADWAYS:
        return None
    return round(3600 * headways / float(sum(row["headways"][1] for row in rows)))


def level_of_service(delay_s: float, v_c: float = 0.0) -> str:
    """The Highway Capacity Manual's level of service at a signal."""
    return next((level for level, most_s in _LEVELS_S.items() if delay_s <= most_s and v_c <= 1), "F")


def _over_runs(rows: Sequence[dict[str, Any]], runs: int) -> dict[str, Any]:
    volumes = [row["counted"] for row in rows]
    counted = sum(volumes) / runs
    simulated = sum(row["simulated"] for row in rows) / runs
    delay_s = round(float(np.average([row["delay_s"] for row in rows], weights=volumes)), 1)
    v_c = round(float(np.mean([row["v_c"] for row in rows])), 2)
    queues_m: dict[tuple[str, float], list[float]] = {}
    for lane in (lane for row in rows for lane in row["lanes"]):
        queues_m.setdefault((lane["lane"], lane["storage_m"]), []).extend(lane["queues_m"])
    lanes = [(round(np.percentile(own or [0], 95)), storage_m) for (_, storage_m), own in queues_m.items()]
    queue_m, storage_m = max(lanes, key=lambda lane: (lane[0] > lane[1], lane[0]))
    return {
        "approach": rows[0]["approach"],
        "turn": rows[0]["turn"],
        "volume": round(counted),
        "v_c": v_c,
        "delay_s": delay_s,
        "los": level_of_service(delay_s, v_c),
        "queue_95_m": queue_m,
        "storage_m": round(storage_m),
        "simulated_volume": round(simulated),
        "geh": round((2 * (simulated - counted) ** 2 / (simulated + counted)) ** 0.5, 1),
        "saturation_flow": saturation_flow(rows),
    }
