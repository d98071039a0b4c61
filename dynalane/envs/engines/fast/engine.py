"""The fast engine as Python sees it: loading episodes, and sharing a step among threads."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from dynalane.compiled import pinned
from dynalane.envs.control.state import State
from dynalane.envs.control.step import Outcome
from dynalane.envs.engines.base import Engine, EngineOptions, Pose, Totals
from dynalane.envs.engines.fast.roads import allocate, lay_out
from dynalane.envs.engines.fast.step import advance, start
from dynalane.envs.episode import Episode, JunctionEpisode
from dynalane.envs.jams import Standing
from dynalane.envs.scenarios.base import Scenario
from dynalane.errors import InputError
from dynalane.flows.arrivals import STREAMS
from dynalane.flows.drivers import added_reaction_s
from dynalane.sumo_networks.topology import Lane, Network

_MEMBERS_PER_THREAD = 32  # with fewer, waking a thread costs more than it saves
_SHARE = 16  # members that a thread takes at a time
_MAX_COUNT = np.iinfo(np.uint16).max


class FastEngine(Engine):
    """Steps a batch of junctions, on as many threads as there are cores unless told otherwise."""

    max_members = 65536

    def __init__(self, state: State, networks: Sequence[Network], options: EngineOptions) -> None:
        super().__init__(state, networks, options)
        members = self.members
        self.roads = allocate(members, [lay_out(network) for network in networks], state.link.shape[1])
        self._advance = pinned(advance)
        self._episodes: dict[int, JunctionEpisode] = {}
        threads = options.threads or min(numba.config.NUMBA_NUM_THREADS, members // _MEMBERS_PER_THREAD)
        self._helpers = min(max(threads, 1), members) - 1
        self._share = min(_SHARE, members // (self._helpers + 1)) if self._helpers else members
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by process, since threads do not survive a fork

    @classmethod
    def cannot_run(cls, scenario: Scenario, options: EngineOptions) -> str:
        asked = {
            "SUMO-GUI": options.gui,
            "sumo_args": options.sumo_args,
            "a native programme": options.native,
        }
        return scenario.sumo_only or next((name for name, used in asked.items() if used), "")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_advance": None, "_pools": {}, "_episodes": {}}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored, _advance=pinned(advance))

    def resume(self, member: int, episode: Episode) -> None:
        assert isinstance(episode, JunctionEpisode)
        self._episodes[member] = episode

    def load(self, member: int, episode: Episode) -> None:
        assert isinstance(episode, JunctionEpisode)
        demand, layout = episode.demand, lay_out(episode.network)
        if demand.counts.max(initial=0) > _MAX_COUNT:
            raise InputError(
                f"The fast engine takes at most {_MAX_COUNT} vehicles a movement in one interval."
            )
        intervals = len(demand.counts)
        if (more := intervals - self.roads.counts.shape[1]) > 0:
            edges_s = np.pad(self.roads.edges_s, [(0, 0), (0, more)])
            counts = np.pad(self.roads.counts, [(0, 0), (0, more), (0, 0), (0, 0)])
            self.roads = self.roads._replace(edges_s=edges_s, counts=counts)
        roads = self.roads
        roads.site[member] = layout.site
        roads.site["intervals"][member] = intervals
        roads.site["added_reaction_s"][member] = added_reaction_s(episode.saturation_loss)
        roads.track[member, : len(layout.track)] = layout.track
        roads.link[member, : len(layout.link)] = layout.link
        roads.edges_s[member, : intervals + 1] = demand.edges_s
        roads.counts[member, :intervals] = demand.counts.reshape(intervals, STREAMS, 2)
        for heavy, kind in enumerate(episode.drivers.classes()):
            driving = kind.accel_ms2, kind.decel_ms2, 1 / kind.decel_ms2, kind.reaction_s, kind.imperfection
            roads.kind[member, heavy] = *driving, kind.length_m, kind.min_gap_m, kind.speed_spread
        start(roads, member, episode.seed)
        self._episodes[member] = episode

    def step(self, actions: NDArray[Any], out: Outcome) -> None:
        work = self.state, self.roads, actions, out, np.zeros(2, np.int64), self._share
        jobs = [self._pool().submit(self._advance, *work) for _ in range(self._helpers)]
        if not self._advance(*work):
            for job in jobs:
                job.result()

    def totals(self, member: int) -> Totals:
        site = self.roads.site[member]
        totals = Totals(*site[list(Totals._fields[:7])].item())
        return totals._replace(travel_s=totals.travel_s + int(site["vehicles"]))  # the second now ending

    def standing(self, member: int, at_least_s: int) -> list[Standing]:
        return []  # Exits are free to their ends and no one waits inside the junction, so only signals hold vehicles.

    def poses(self, member: int) -> list[Pose]:
        network = self._episodes[member].network
        fleet, lengths_m = self.roads.fleet[member], self.roads.kind["length_m"][member].tolist()
        columns = (
            fleet[name][: self.roads.site["vehicles"][member]].tolist()
            for name in ("track", "way", "position", "heavy")
        )
        return [
            _pose(network, k, way, position, lengths_m[heavy])
            for k, way, position, heavy in zip(*columns, strict=True)
        ]

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.shutdown()

    def _pool(self) -> ThreadPoolExecutor:
        if os.getpid() not in self._pools:
            self._pools[os.getpid()] = ThreadPoolExecutor(self._helpers, "dynalane")
        return self._pools[os.getpid()]


def _pose(network: Network, k: int, way: int, position: float, length_m: float) -> Pose:
    layout = lay_out(network)
    lanes, turn = layout.lanes[k], way
    if k >= layout.site["approaches"]:
        link = network.signals[0].links[way]
        lanes, turn = [link.source, *link.via, *lanes], int(layout.link["turn"][way])
        position += sum(lane.length_m for lane in lanes[:-1])
    (x, y), (back_x, back_y) = _point(lanes, position), _point(lanes, position - length_m)
    return Pose(x, y, math.degrees(math.atan2(x - back_x, y - back_y)), length_m, turn)


def _point(lanes: Sequence[Lane], position: float) -> tuple[float, float]:
    for lane in lanes[:-1]:
        if position <= lane.length_m:
            break
        position -= lane.length_m
    else:
        lane = lanes[-1]
    shape = np.array(lane.shape)
    along = np.concatenate([[0], np.hypot(*np.diff(shape, axis=0).T).cumsum()])
    x, y = (float(np.interp(position / lane.length_m * along[-1], along, axis)) for axis in shape.T)
    return x, y
