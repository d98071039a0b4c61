"""One member's tables: those that it shares with others, and its own, which hold its vehicles."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.engines.base import Totals
from dynalane.envs.engines.fast.driving import records
from dynalane.envs.engines.fast.driving.memory import CACHE_LINE
from dynalane.envs.engines.fast.driving.records import BLOCK, BLOCK_BYTES, NEVER
from dynalane.envs.engines.fast.programmes import programmes_of
from dynalane.envs.engines.fast.road_map import road_map_of
from dynalane.envs.engines.fast.trip_tables import trip_tables_of
from dynalane.envs.episode import Episode
from dynalane.flows.drivers import added_reaction_s
from dynalane.sumo_networks.xml_files import seconds

FIRST_OWN = "lanes"
"""The table at the start of ``Traffic.memory``."""
_COUNTERS = tuple(name for name in records.MEMBER.names or () if name not in records.TABLES)


class Traffic:
    """The tables of an episode. The kernels reach them by address, so they must live as long as it runs.

    Attributes:
        fixed: The tables that stay as they are while it runs, by the names of ``records.TABLES``.
        memory: Those that change, one after another. The vehicles are last, and take up memory only once written.
    """

    def __init__(self, episode: Episode, native: frozenset[int]) -> None:
        vehicles = episode.vehicles()
        self.episode = episode
        self.trips = vehicles.trips
        self.road_map = road_map_of(episode.network)
        self._trip_tables = trip_tables_of(self.road_map, vehicles.trips)
        programmes = programmes_of(episode.network, native)
        departures = np.empty(np.searchsorted(vehicles.due_s, episode.duration_s), records.DEPARTURE)
        for name in ("due_s", "trip", "speed_factor"):
            departures[name] = getattr(vehicles, name)[: len(departures)]
        self.fixed = (
            self.road_map.tables | self._trip_tables.tables | programmes.tables | {"departures": departures}
        )
        blocks = min(len(departures), self._trip_tables.most_vehicles) // BLOCK + 2
        sizes = {
            FIRST_OWN: len(self.road_map.tracks),
            "junctions": self.road_map.junctions,
            "sources": self._trip_tables.sources,
            "signal_states": len(episode.network.signals) + 1,
            "movement_states": len(self.fixed["movements"]) + 1,
            "marks": blocks // 4 + 1,
        }
        self._places = _lay_out(sizes | {"vehicles": blocks})
        self._find_fixed()
        self._allocate()
        self.memory[: self._places["vehicles"].start] = 0
        self.own["lanes"]["rule"] = self.road_map.tracks["rule"]
        programmes.start(self.own["signal_states"], episode.begin_s)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the same fixed tables, and its memory is yet to be written."""
        return {name: value for name, value in vars(self).items() if name not in ("memory", "own")}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored)
        self._find_fixed()
        self._allocate()

    def twin(self) -> "Traffic":
        """Tables for another member in the same episode. They share the fixed ones; the rest are yet to be written."""
        twin = object.__new__(Traffic)
        vars(twin).update(vars(self))
        vars(twin).pop("own", None)
        twin._allocate()
        return twin

    @functools.cached_property
    def own(self) -> dict[str, NDArray[Any]]:
        """The tables in ``memory``."""
        return {name: self.memory[place].view(records.TABLES[name]) for name, place in self._places.items()}

    def addresses(self) -> NDArray[np.uint64]:
        """Where each of ``records.TABLES`` is."""
        return self._offsets + self._is_own * np.uint64(self._start)

    def first_record(self) -> tuple[Any, ...]:
        """Its ``MEMBER`` record as the episode starts."""
        episode = self.episode
        values: dict[str, Any] = dict.fromkeys(_COUNTERS, 0)
        values["random"] = episode.seed
        values["signal_count"] = len(episode.network.signals)
        values["movement_count"] = len(self.fixed["movements"])
        values["departure_count"] = len(self.fixed["departures"])
        values["most_slots"] = len(self.own["vehicles"]) * BLOCK
        values["added_reaction_s"] = added_reaction_s(episode.saturation_loss)
        patience_s = seconds(episode.configured.get("time-to-impatience", "180"))
        values["impatience_per_s"] = 1 / patience_s if patience_s > 0 else 0
        blocker_s = seconds(episode.configured.get("ignore-junction-blocker", "-1"))
        values["blocker_s"] = blocker_s if blocker_s >= 0 else NEVER
        teleport_s = seconds(episode.configured.get("time-to-teleport", "-1"))
        values["teleport_s"] = teleport_s if teleport_s > 0 and episode.may_teleport else NEVER
        return (*self.addresses().tolist(), *values.values())

    def blocks(self, record: Any) -> NDArray[np.void]:
        """The blocks of vehicles that have been used."""
        return self.own["vehicles"][: record["capacity"] // BLOCK]

    def in_use(self, capacity: int) -> NDArray[np.uint8]:
        """``memory`` as far as it has been used, given the record's ``capacity``."""
        return self.memory[: self._places["vehicles"].start + capacity // BLOCK * BLOCK_BYTES]

    def totals(self, record: Any) -> Totals:
        """The counts so far."""
        blocks = self.blocks(record)
        return Totals(
            demand=int(record["due"]),
            arrived=int(record["arrived"]),
            delay_s=float(record["lost_s"] + blocks["lost_s"].sum(dtype=np.float64)),
            max_wait_s=int(blocks["longest_wait_s"].max()),
            travel_s=float(record["travel_s"]),
            wait_s=float(self.own["signal_states"]["waited_s"].sum()),
            stops=int(blocks["stops"].sum()),
            teleports=int(record["teleports"]),
            collisions=int(record["collisions"]),
        )

    def _find_fixed(self) -> None:
        """Note the address of each fixed table, and the place of each other one in ``memory``."""
        places = self._places
        found = [
            places[name].start if name in places else self.fixed[name].ctypes.data for name in records.TABLES
        ]
        self._offsets = np.array(found, np.uint64)
        self._is_own = np.array([name in places for name in records.TABLES], np.uint64)

    def _allocate(self) -> None:
        memory = np.empty(self._places["vehicles"].stop + CACHE_LINE, np.uint8)
        address = memory.ctypes.data
        skipped = -address % CACHE_LINE
        self.memory = memory[skipped:]
        self._start = address + skipped


def _lay_out(sizes: dict[str, int]) -> dict[str, slice]:
    """The bytes that tables with these numbers of rows take, if each starts on a cache line."""
    places = {}
    start = 0
    for name, rows in sizes.items():
        stop = start + rows * records.TABLES[name].itemsize
        places[name] = slice(start, stop)
        start = stop + -stop % CACHE_LINE
    return places
