"""One member's tables: those that it shares with others, and its own, which hold its vehicles."""

from collections.abc import Mapping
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

_COUNTERS = tuple(name for name in records.MEMBER.names or () if name not in records.TABLES)


class Traffic:
    """The tables of an episode. The kernels reach them by address, so they must live as long as it runs.

    Attributes:
        fixed: The tables that stay as they are while it runs, by the names of ``records.TABLES``.
        own: Those that change.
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
            "lanes": len(self.road_map.tracks),
            "junctions": self.road_map.junctions,
            "sources": self._trip_tables.sources,
            "signal_states": len(episode.network.signals) + 1,
            "movement_states": len(self.fixed["movements"]) + 1,
            "marks": blocks // 4 + 1,
        }
        self.own: dict[str, NDArray[Any]] = {
            name: np.zeros(size, records.TABLES[name]) for name, size in sizes.items()
        }
        self.own["vehicles"] = _untouched_blocks(blocks)
        self.own["lanes"]["rule"] = self.road_map.tracks["rule"]
        programmes.start(self.own["signal_states"], episode.begin_s)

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
        values["teleport_s"] = teleport_s if teleport_s > 0 else NEVER
        tables = self.fixed | self.own
        return (*(tables[name].ctypes.data for name in records.TABLES), *values.values())

    def blocks(self, record: Any) -> NDArray[np.void]:
        """The blocks of vehicles that have been used."""
        return self.own["vehicles"][: record["capacity"] // BLOCK]

    def in_use(self, record: Any) -> dict[str, NDArray[Any]]:
        """Its own tables, as far as they have been used."""
        return self.own | {"vehicles": self.blocks(record)}

    def overwrite(self, tables: Mapping[str, NDArray[Any]]) -> None:
        """Take over what :meth:`in_use` gave for the same episode."""
        for name, table in tables.items():
            self.own[name][: len(table)] = table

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


def _untouched_blocks(count: int) -> NDArray[np.void]:
    """Blocks on cache lines of their own. They take up memory only once written, so a full map's worth is cheap."""
    memory = np.empty(count * BLOCK_BYTES + CACHE_LINE, np.uint8)
    first = -memory.ctypes.data % CACHE_LINE
    return memory[first : first + count * BLOCK_BYTES].view(records.VEHICLE_BLOCK)
