"""The SUMO engine: carries the rules' state to one simulation for each member, and measurements back."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from dynalane.compiled import pinned
from dynalane.envs.control.lanes import is_committed
from dynalane.envs.control.state import State
from dynalane.envs.control.step import Outcome
from dynalane.envs.control.timing import MAX_STEP_S
from dynalane.envs.engines.base import SIGHTING, Engine, EngineOptions, MovementTotals, Pose, Totals
from dynalane.envs.engines.sumo.command_line import command_line, users_words
from dynalane.envs.engines.sumo.detectors import Approaches, Readings
from dynalane.envs.engines.sumo.hosts import Host, open_host
from dynalane.envs.engines.sumo.simulation import Gate, LaneReport, Order, Setup
from dynalane.envs.engines.sumo.stepping import end_member, tick_all
from dynalane.envs.episode import Episode
from dynalane.envs.jams import Standing
from dynalane.envs.scenarios.base import Scenario
from dynalane.errors import InputError, SimulatorError
from dynalane.flows.drivers import added_reaction_s
from dynalane.sumo_networks.tools import Scratch
from dynalane.sumo_networks.topology import ASPECT_LETTERS, Network

_LETTERS = bytes.maketrans(bytes(range(len(ASPECT_LETTERS))), ASPECT_LETTERS.encode())
_READING_TYPES = Readings(np.int64, np.int64, np.int64, np.float64, np.float64, np.int64)

_tick_all = pinned(tick_all)
_end_member = pinned(end_member)


@functools.lru_cache(maxsize=64)
def _lane_numbers(network: Network) -> dict[str, int]:
    return {name: n for n, name in enumerate(network.lanes)}


class SumoEngine(Engine):
    """Runs members in SUMO: one alone in this process if it can, several in workers, side by side."""

    max_members = 64

    def __init__(self, state: State, networks: Sequence[Network], options: EngineOptions) -> None:
        super().__init__(state, networks, options)
        users_words(options.sumo_args)  # refuses a mistake now, not at the first reset
        self._start_empty()

    @classmethod
    def cannot_run(cls, scenario: Scenario, options: EngineOptions) -> str:
        return "on several `threads`" if (options.threads or 1) > 1 else ""

    @classmethod
    def batch_size(cls, wanted: int) -> int:
        """Each member is a process, so there is one for each core at most."""
        return min(wanted, cls.max_members, int(numba.config.NUMBA_NUM_THREADS))

    def load(self, member: int, episode: Episode) -> None:
        self._leave_to_parent()
        self._not_started.pop(member, None)
        if member not in self._scratch:
            self._scratch[member] = Scratch()
        prefix = f"{member}-" if self.members > 1 else ""  # or all would write the same output files at once
        words, log, max_depart_delay_s = command_line(
            episode, self.options, self._scratch[member].path, prefix
        )
        if member not in self.hosts:
            # On some maps SUMO's course depends on where its objects lie in memory. To repeat plain SUMO,
            # a native run starts in a fresh process, as that does.
            own_process = self.members > 1 or len(self._native) == self.signals
            self.hosts[member] = open_host(gui=self.options.gui, own_process=own_process)
        for row in range(member * self.signals, (member + 1) * self.signals):
            self._sizes[row] = self.state.junction[row][["links", "dynamic_lanes"]].item()
            self._shown.pop(row, None)
            self._gated.pop(row, None)
        self._networks[member] = episode.network
        reaction_s = added_reaction_s(episode.saturation_loss)
        setup = Setup(episode.network.signals, reaction_s, max_depart_delay_s, self.options.gui)
        signals, starts_m = self._call(member, "load", words, setup, log)
        self._approaches[member] = Approaches(np.array(signals, np.int64), np.array(starts_m, np.float64))

    def resume(self, member: int, episode: Episode) -> None:
        """An episode that has not begun is loaded when it is first needed. One that is over stays behind."""
        if not self.state.junction["elapsed_s"][member * self.signals]:
            self._not_started[member] = episode

    def step(self, actions: NDArray[Any], out: Outcome) -> None:
        self._leave_to_parent()
        if len(self.hosts) < self.members:
            for member in range(self.members):
                self._host(member)
        try:
            self._step(actions, out)
        except BaseException:  # replies may be left unread, so the next reset starts afresh
            self.close()
            raise

    def totals(self, member: int) -> Totals:
        totals: Totals = self._call(member, "totals")
        return totals

    def movement_totals(self, member: int) -> dict[tuple[int, int], MovementTotals]:
        return dict(self._call(member, "movement_totals"))

    def standing(self, member: int, at_least_s: int) -> list[Standing]:
        return list(self._call(member, "standing", at_least_s))

    def poses(self, member: int) -> list[Pose]:
        return list(self._call(member, "poses"))

    def lane_ids(self, network: Network) -> list[str]:
        return list(network.lanes)

    def sightings(self) -> NDArray[Any]:
        rows = []
        for member in list(self.hosts):
            number = _lane_numbers(self._networks[member])
            rows += [
                (member, number[lane], *rest)
                for lane, *rest in self._call(member, "sightings")
                if lane in number
            ]
        return np.array(rows, SIGHTING)

    def sumo(self, member: int) -> Any:
        return self._host(member).handle()

    def close(self) -> None:
        self._not_started.clear()
        while self.hosts:
            self.hosts.popitem()[1].close()
        while self._scratch:
            self._scratch.popitem()[1].remove()

    def __getstate__(self) -> dict[str, Any]:
        junctions = self.state.junction[:: self.signals]
        under_way = (junctions["elapsed_s"] > 0) & (junctions["elapsed_s"] < junctions["duration_s"])
        if under_way[list(self.hosts)].any():
            raise InputError(
                "An environment on SUMO cannot be copied or pickled during an episode. Do so before its first step "
                'or after its last, or use `engine="fast"`.'
            )
        return {name: getattr(self, name) for name in ("state", "options", "signals", "members")}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored)
        self._start_empty()

    def _start_empty(self) -> None:
        """Set up all that belongs to one process."""
        self._process = os.getpid()
        self._native = frozenset(self.options.native)
        self.hosts: dict[int, Host] = {}
        self._scratch: dict[int, Scratch] = {}
        self._not_started: dict[int, Episode] = {}
        self._networks: dict[int, Network] = {}
        self._approaches: dict[int, Approaches] = {}
        # By row: its numbers of links and dynamic lanes, and the aspects and gates that SUMO was last sent.
        self._sizes: dict[int, tuple[int, int]] = {}
        self._shown: dict[int, bytes] = {}
        self._gated: dict[int, list[tuple[int, int]]] = {}
        self._changes = np.zeros((MAX_STEP_S * len(self.state.junction), 2), np.int64)
        self._aspects = np.zeros((len(self._changes), self.state.link.shape[1]), np.int8)
        self._stepped_s = self.state.junction["stepped_s"][:: self.signals]
        self._modes = self.state.lane["mode"]
        self._stages = self.state.lane["stage"]

    def _leave_to_parent(self) -> None:
        """In a forked child, forget the parent's simulations and folders."""
        if self._process != os.getpid():
            not_started = self._not_started
            self._start_empty()
            self._not_started = not_started

    def _host(self, member: int) -> Host:
        self._leave_to_parent()
        if member in self._not_started:
            self.load(member, self._not_started[member])
        if member not in self.hosts:
            raise SimulatorError("SUMO is not running: call reset() first.")
        return self.hosts[member]

    def _call(self, member: int, method: str, *args: Any) -> Any:
        host = self._host(member)
        try:
            host.send(method, *args)
            return host.receive()
        except BaseException:
            self.close()
            raise

    def _step(self, actions: NDArray[Any], out: Outcome) -> None:
        first = 0
        is_last = False
        while not is_last:
            until, changes = _tick_all(self.state, first, actions, self._changes, self._aspects)
            seconds = self._stepped_s.tolist()
            is_last = until >= max(seconds)
            orders = self._orders(first, changes) if changes else {}
            for member, host in self.hosts.items():
                host.send("run", min(until, seconds[member]) - first, orders.get(member, {}), is_last)
            for member, host in self.hosts.items():
                reports, readings = host.receive()
                if reports:
                    self._take_reports(member, reports)
                if is_last:
                    arrays = Readings._make(map(np.fromiter, readings, _READING_TYPES, map(len, readings)))
                    _end_member(self.state, member * self.signals, self._approaches[member], arrays, out)
            first = until

    def _orders(self, first: int, changes: int) -> dict[int, dict[int, Order]]:
        """For each member and second from ``first``, the signal states and gates that differ from before."""
        orders: dict[int, dict[int, Order]] = {}
        for n, (second, row) in enumerate(self._changes[:changes].tolist()):
            member, s = divmod(row, self.signals)
            links, lanes = self._sizes[row]
            states, gates = orders.setdefault(member, {}).setdefault(second - first, ([], []))
            shown = self._aspects[n, :links].tobytes()
            if shown != self._shown.get(row) and s not in self._native:
                self._shown[row] = shown
                states.append((s, shown.translate(_LETTERS).decode()))
            if lanes:
                gates += self._changed_gates(row, lanes)
        return orders

    def _changed_gates(self, row: int, lanes: int) -> list[Gate]:
        """Gates change only in the first of the seconds that are ticked together, so the state has them."""
        now = list(zip(self._modes[row].tolist(), self._stages[row].tolist(), strict=True))[:lanes]
        before = self._gated.get(row)
        if now == before:
            return []
        self._gated[row] = now
        return [
            Gate(row % self.signals, d, *lane)
            for d, lane in enumerate(now)
            if not before or lane != before[d]
        ]

    def _take_reports(self, member: int, reports: list[LaneReport]) -> None:
        committed = is_committed.py_func  # type: ignore[attr-defined]
        for report in reports:
            lane = self.state.lane[member * self.signals + report.signal, report.lane]
            lane["occupied"] = report.occupied
            lane["committed"] = any(committed(*vehicle) for vehicle in report.before_gate)
