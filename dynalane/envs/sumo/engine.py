"""The SUMO engine: carries the rules' state to one simulation for each member, and measurements back."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.compiled import pinned
from dynalane.envs.engine import Engine, Pose, Totals
from dynalane.envs.episode import Episode
from dynalane.envs.rules.lanes import is_committed
from dynalane.envs.rules.state import CLEARING, OPEN, State
from dynalane.envs.rules.step import Outcome, end_all, tick_all
from dynalane.envs.sumo.hosts import Host, open_host
from dynalane.envs.sumo.overlay import VIEW_SETTINGS
from dynalane.envs.sumo.simulation import Gate, Report, Setup
from dynalane.errors import InputError, SimulatorError
from dynalane.flows.drivers import added_reaction_s
from dynalane.sumo_networks.tools import Scratch
from dynalane.sumo_networks.topology import ASPECT_LETTERS

_LETTERS = bytes.maketrans(bytes(range(len(ASPECT_LETTERS))), ASPECT_LETTERS.encode())
_DEFAULTS = {
    "--no-step-log": "true",
    "--xml-validation": "never",
    "--xml-validation.routes": "never",
    "--collision.action": "warn",
    "--precision": "4",
}
_FIXED = {"--time-to-teleport": "-1", "--device.tripinfo.probability": "1"}
_GUI = {
    "--start": "true",
    "--quit-on-end": "true",
    "--window-size": "1000,900",
    "--gui-settings-file": str(VIEW_SETTINGS),
}
_SHORT = {"-g": "--gui-settings-file", "-S": "--start", "-Q": "--quit-on-end", "-X": "--xml-validation"}


class SumoEngine(Engine):
    """Runs members in SUMO: one alone in this process if it can, several in workers, side by side.

    Args:
        signals: The number of rows of ``state`` that each member has.
        native: The rows of each member whose signals keep their own programmes.
    """

    def __init__(
        self, state: State, signals: int, *, gui: bool, sumo_args: Sequence[str], native: Collection[int]
    ) -> None:
        self.state, self.signals, self.gui, self.native = state, signals, gui, frozenset(native)
        self.members = len(state.junction) // signals
        self.hosts: dict[int, Host] = {}
        self._arguments = _with_defaults(sumo_args, gui)
        self._scratch: dict[int, Scratch] = {}
        self._halted = np.zeros(len(state.junction), np.int64)
        self._changed = np.zeros(len(state.junction), np.int64)
        self._stepped_s, self._links = state.junction["stepped_s"][::signals], state.junction["links"]
        self._dynamic_lanes = state.junction["dynamic_lanes"]
        self._switch = state.lane[["mode", "stage"]]
        self._tick_all, self._end_all = pinned(tick_all), pinned(end_all)
        self._shown: dict[int, bytes] = {}
        self._gated: dict[int, list[tuple[int, int]]] = {}

    def load(self, member: int, episode: Episode) -> None:
        scratch = self._scratch[member] = self._scratch.get(member) or Scratch()
        log = scratch.path / "errors.log"
        options = [*episode.sumo_options(scratch.path), *self._arguments]
        for option, value in {"--seed": episode.seed, "--error-log": log}.items():
            options += [] if option in map(_option_name, options) else [option, str(value)]
        if member not in self.hosts:
            self.hosts[member] = open_host(gui=self.gui, own_process=self.members > 1)
        for row in range(member * self.signals, (member + 1) * self.signals):
            self._shown.pop(row, None)
            self._gated.pop(row, None)
        setup = Setup(episode.network.signals, added_reaction_s(episode.saturation_loss), self.gui)
        self._call(member, "load", options, setup, log)

    def step(self, actions: NDArray[Any], out: Outcome) -> None:
        if len(self.hosts) < self.members:
            raise SimulatorError("SUMO is not running: call reset() first.")
        try:
            self._step(actions, out)
        except BaseException:  # replies may be left unread, so the next reset starts afresh
            self.close()
            raise

    def totals(self, member: int) -> Totals:
        return Totals(*self._call(member, "totals"))

    def poses(self, member: int) -> list[Pose]:
        return [Pose(*pose) for pose in self._call(member, "poses")]

    def close(self) -> None:
        while self.hosts:
            self.hosts.popitem()[1].close()
        while self._scratch:
            self._scratch.popitem()[1].remove()

    def _call(self, member: int, method: str, *args: Any) -> Any:
        if member not in self.hosts:
            raise SimulatorError("SUMO is not running: call reset() first.")
        try:
            self.hosts[member].send(method, *args)
            return self.hosts[member].receive()
        except BaseException:
            self.close()
            raise

    def _step(self, actions: NDArray[Any], out: Outcome) -> None:
        state, hosts, signals = self.state, self.hosts, self.signals
        changes = self._tick_all(state, 0, actions, self._halted, self._changed)
        seconds = self._stepped_s.tolist()
        running = [
            (member, hosts[member], self._halted[member * signals : (member + 1) * signals])
            for member in hosts
        ]
        for second in range(max(seconds)):
            orders = self._orders(changes) if changes else {}
            if second in seconds:
                running = [entry for entry in running if second < seconds[entry[0]]]
            for member, host, _ in running:
                host.send("tick", *orders.get(member, ((), ())))
            for member, host, halted in running:
                halted[:], reports = host.receive()
                if reports:
                    self._take(member, reports)
            changes = self._tick_all(state, second + 1, actions, self._halted, self._changed)
        for host in hosts.values():
            host.send("sightings")
        parts = [
            np.array(hosts[member].receive(), np.float64).reshape(-1, 4) for member in range(self.members)
        ]
        for member in range(1, self.members):
            parts[member][:, 0] += member * signals
        self._end_all(state, np.concatenate(parts) if self.members > 1 else parts[0], out)

    def _orders(self, changes: int) -> dict[int, tuple[list[tuple[int, str]], list[Gate]]]:
        """For each member, the signal states and gates that differ from before or are being watched."""
        orders: dict[int, tuple[list[tuple[int, str]], list[Gate]]] = {}
        for row in self._changed[:changes].tolist():
            member, s = divmod(row, self.signals)
            states, gates = orders.setdefault(member, ([], []))
            shown = self.state.link[row].tobytes()
            if shown != self._shown.get(row) and s not in self.native:
                self._shown[row] = shown
                states.append((s, shown[: self._links[row]].translate(_LETTERS).decode()))
            lanes, before = self._switch[row].tolist(), self._gated.get(row)
            self._gated[row] = lanes
            for d in range(self._dynamic_lanes[row]):
                mode, stage = lanes[d]
                if stage != OPEN or not before or lanes[d] != before[d]:
                    gates.append((s, d, mode, stage == CLEARING, stage != OPEN))
        return orders

    def _take(self, member: int, reports: list[Report]) -> None:
        committed = is_committed.py_func  # type: ignore[attr-defined]
        for s, d, occupied, before in reports:
            lane = self.state.lane[member * self.signals + s, d]
            lane["occupied"], lane["committed"] = occupied, any(committed(*vehicle) for vehicle in before)


def _option_name(argument: str) -> str:
    name = argument.split("=")[0]
    return _SHORT.get(name, name)


def _with_defaults(sumo_args: Sequence[str], gui: bool) -> list[str]:
    """The user's options and ours. SUMO refuses an option given twice, so theirs replace our defaults."""
    if isinstance(sumo_args, str):
        raise InputError('sumo_args is a list of words, such as ["--tripinfo-output", "trips.xml"].')
    theirs = [str(argument) for argument in sumo_args]
    given = set(map(_option_name, theirs))
    if clash := given & {*_FIXED, "--step-length"}:
        raise InputError(f"SUMO's {min(clash)} cannot be changed: the measures depend on it.")
    ours = _DEFAULTS | _FIXED | (_GUI if gui else {})
    return [
        word for option, value in ours.items() if option not in given for word in (option, value)
    ] + theirs
