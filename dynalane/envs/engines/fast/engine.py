"""The fast engine as Python sees it: loading episodes, and sharing a step among threads."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from dynalane.compiled import pinned
from dynalane.envs.control.state import State
from dynalane.envs.control.step import Outcome
from dynalane.envs.engines.base import SIGHTING, Engine, EngineOptions, MovementTotals, Pose, Totals
from dynalane.envs.engines.fast.copying import copy_bytes
from dynalane.envs.engines.fast.driving import records
from dynalane.envs.engines.fast.driving.step import advance, start
from dynalane.envs.engines.fast.driving.stuck import HOLDERS, list_holders
from dynalane.envs.engines.fast.movement_totals import totals_by_movement
from dynalane.envs.engines.fast.poses import vehicle_poses
from dynalane.envs.engines.fast.programmes import not_fixed_time
from dynalane.envs.engines.fast.road_map import road_map_of
from dynalane.envs.engines.fast.sightings import list_vehicles
from dynalane.envs.engines.fast.traffic import FIRST_OWN, Traffic
from dynalane.envs.episode import Episode
from dynalane.envs.jams import Standing
from dynalane.envs.scenarios.base import Scenario
from dynalane.sumo_networks.topology import Network

_ROWS_PER_THREAD = 32  # with fewer signals to step, waking a thread costs more than it saves
_SHARE_ROWS = 16  # the signals of the members that a thread takes at a time
_ADDRESSES = len(records.TABLES)  # a member's record starts with these
_advance = pinned(advance)
_copy_bytes = pinned(copy_bytes)
_list_vehicles = pinned(list_vehicles)


class SavedMembers(NamedTuple):
    """What the engine keeps of some members. Each field has an entry for each."""

    traffic: list[Traffic]  # only for its fixed tables
    memories: list[NDArray[np.uint8]]
    counters: NDArray[np.uint64]  # the record after its addresses


class FastEngine(Engine):
    """Steps a batch of networks, on as many threads as there are cores unless told otherwise.

    Attributes:
        records: Each member's ``MEMBER`` record, which is all that the kernels are given.
        traffic: The tables that those records point to.
    """

    max_members = 65536

    def __init__(self, state: State, networks: Sequence[Network], options: EngineOptions) -> None:
        super().__init__(state, networks, options)
        self.records = np.zeros(self.members, records.MEMBER)
        self.traffic: dict[int, Traffic] = {}
        useful = min(numba.config.NUMBA_NUM_THREADS, len(state.junction) // _ROWS_PER_THREAD)
        threads = min(max(options.threads or useful, 1), self.members)
        self._helpers = threads - 1
        self._share = max(min(_SHARE_ROWS // self.signals, self.members // threads), 1)
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by process, since threads do not survive a fork
        self._copied: dict[int, NDArray[np.uint8]] = {}

    @classmethod
    def cannot_run(cls, scenario: Scenario, options: EngineOptions) -> str:
        if options.gui or options.sumo_args:
            return "SUMO-GUI" if options.gui else "sumo_args"
        reasons = (
            not_fixed_time(network, options.native) or road_map_of(network).not_modelled
            for network in scenario.networks()
        )
        return scenario.sumo_only or next(filter(None, reasons), "")

    def __getstate__(self) -> dict[str, Any]:
        """Only the tables that change are stored. ``resume`` makes the others anew, from the episode."""
        copied = {member: self._in_use(member) for member in self.traffic}
        return vars(self) | {"traffic": {}, "_pools": {}, "_copied": copied}

    def resume(self, member: int, episode: Episode) -> None:
        counters = self._words()[[member], _ADDRESSES:]
        self.load(member, episode)
        self.restore(SavedMembers([self.traffic[member]], [self._copied.pop(member)], counters), [member])

    def save(self, members: list[int]) -> SavedMembers:
        traffic = [self.traffic[member] for member in members]
        memories = [self._in_use(member).copy() for member in members]
        return SavedMembers(traffic, memories, self._words().take(members, 0)[:, _ADDRESSES:])

    def restore(self, saved: SavedMembers, members: list[int]) -> None:
        words = self._words()
        for n, member in enumerate(members):
            source = n % len(saved.traffic)
            traffic = self.traffic.get(member)
            if traffic is None or traffic.fixed is not saved.traffic[source].fixed:
                traffic = self.traffic[member] = saved.traffic[source].twin()
                words[member, :_ADDRESSES] = traffic.addresses()
            traffic.memory[: len(saved.memories[source])] = saved.memories[source]
        words[members, _ADDRESSES:] = saved.counters

    def copy_members(self, sources: NDArray[np.int64], targets: NDArray[np.int64]) -> None:
        if (self.records["departures"][sources] != self.records["departures"][targets]).any():
            raise ValueError(
                "Members can be copied only within one episode; restore a snapshot into them first."
            )
        starts = self.records[FIRST_OWN].astype(np.int64)
        blocks = self.records["capacity"][sources].astype(np.int64) // records.BLOCK
        ends = self.records["vehicles"][sources].astype(np.int64) + blocks * records.BLOCK_BYTES
        _copy_bytes(starts[targets], starts[sources], ends - starts[sources])
        words = self._words()
        words[targets, _ADDRESSES:] = words[sources, _ADDRESSES:]

    def load(self, member: int, episode: Episode) -> None:
        traffic = Traffic(episode, frozenset(self.options.native))
        self.records[member] = traffic.first_record()
        self.traffic[member] = traffic
        start(self.records, member)

    def step(self, actions: NDArray[Any], out: Outcome) -> None:
        work = (self.state, self.records, actions, out, np.zeros(2, np.int64), self._share)
        if not self._helpers:
            _advance(*work)
            return
        jobs = [self._pool().submit(_advance, *work) for _ in range(self._helpers)]
        if not _advance(*work):
            for job in jobs:
                job.result()

    def totals(self, member: int) -> Totals:
        return self.traffic[member].totals(self.records[member])

    def movement_totals(self, member: int) -> dict[tuple[int, int], MovementTotals]:
        return totals_by_movement(self.traffic[member], self.records[member], self.vehicles(member))

    def standing(self, member: int, at_least_s: int) -> list[Standing]:
        rows = np.zeros(self.records["slots"][member], HOLDERS)
        found = rows[: list_holders(self.records, member, at_least_s, rows)].tolist()
        lanes = self.traffic[member].road_map.lanes
        return [
            Standing(vehicle, wait_s, lanes[track].id, set(behind.tolist()) - {records.NOBODY}, awaits_turn)
            for vehicle, wait_s, track, awaits_turn, behind in found
        ]

    def poses(self, member: int) -> list[Pose]:
        return vehicle_poses(self.traffic[member], self.vehicles(member))

    def lane_ids(self, network: Network) -> list[str]:
        return [lane.id for lane in road_map_of(network).lanes]

    def sightings(self) -> NDArray[Any]:
        sightings = np.empty(self.records["slots"].sum(), SIGHTING)
        return sightings[: _list_vehicles(self.records, sightings)]

    def vehicles(self, member: int) -> dict[str, NDArray[Any]]:
        """A copy of each field of ``records.VEHICLE``, for the vehicles on the road."""
        blocks = self.traffic[member].blocks(self.records[member])
        on_road = blocks["departure"] >= 0
        return {name: blocks[name][on_road] for name in records.VEHICLE.names or ()}

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.shutdown()

    def _words(self) -> NDArray[np.uint64]:
        """``[member, word]`` the records as plain numbers, which NumPy copies much faster."""
        return self.records.view(np.uint64).reshape(self.members, -1)

    def _in_use(self, member: int) -> NDArray[np.uint8]:
        return self.traffic[member].in_use(self.records["capacity"].item(member))

    def _pool(self) -> ThreadPoolExecutor:
        if os.getpid() not in self._pools:
            self._pools[os.getpid()] = ThreadPoolExecutor(self._helpers, "dynalane")
        return self._pools[os.getpid()]
