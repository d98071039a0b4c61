"""The SUMO engine: carries the rules' state to one simulation for each member, and measurements back."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.compiled import pinned
from dynalane.envs.control.lanes import is_committed
from dynalane.envs.control.state import State
from dynalane.envs.control.step import Outcome, end_rows, tick_all
from dynalane.envs.control.timing import MAX_STEP_S
from dynalane.envs.engines.base import Engine, Pose, Totals
from dynalane.envs.engines.sumo.hosts import Host, open_host
from dynalane.envs.engines.sumo.overlay import VIEW_SETTINGS
from dynalane.envs.engines.sumo.simulation import Order, Report, Setup
from dynalane.envs.episode import Episode
from dynalane.errors import InputError, SimulatorError
from dynalane.flows.drivers import added_reaction_s
from dynalane.sumo_networks.config import SYNONYMS
from dynalane.sumo_networks.tools import Scratch
from dynalane.sumo_networks.topology import ASPECT_LETTERS

_LETTERS = bytes.maketrans(bytes(range(len(ASPECT_LETTERS))), ASPECT_LETTERS.encode())
_DEFAULTS = {
    "--no-step-log": "true",
    "--duration-log.disable": "true",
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
# A programme's order of phases may be what clears permitted turns out of the junction. In another order they can
# block each other for good, so drivers edge past one who has stood inside the junction this long.
_UNDER_CONTROL = {"--ignore-junction-blocker": "20"}
_EPISODES_OWN = ("--step-length", "--net-file", "--configuration-file", "--begin", "--end")
_FILE_LISTS = ("--additional-files", "--route-files")
_SHORT = {"-g": "--gui-settings-file", "-S": "--start", "-Q": "--quit-on-end", "-X": "--xml-validation"}
_SHORT |= {"-c": "--configuration-file"}
_SHORT |= {"-" * min(len(name), 2) + name: f"--{option}" for name, option in SYNONYMS.items()}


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
        self._arguments = _checked(sumo_args)
        self._scratch: dict[int, Scratch] = {}
        self._changes = np.zeros((MAX_STEP_S * len(state.junction), 2), np.int64)
        self._aspects = np.zeros((len(self._changes), state.link.shape[1]), np.int8)
        self._stepped_s = state.junction["stepped_s"][::signals]
        self._sizes: dict[int, tuple[int, int]] = {}
        self._places: dict[int, NDArray[np.float64]] = {}
        self._modes, self._stages = state.lane["mode"], state.lane["stage"]
        self._tick_all, self._end_rows = pinned(tick_all), pinned(end_rows)
        self._shown: dict[int, bytes] = {}
        self._gated: dict[int, list[tuple[int, int]]] = {}

    def load(self, member: int, episode: Episode) -> None:
        scratch = self._scratch[member] = self._scratch.get(member) or Scratch()
        log = scratch.path / "errors.log"
        words = episode.sumo_options(scratch.path)
        ours = dict(zip(words[::2], words[1::2], strict=True)) | {
            "--seed": str(episode.seed),
            "--error-log": str(log),
        }
        if len(self.native) < self.signals:
            ours |= _UNDER_CONTROL
        options = _merged(_DEFAULTS | _FIXED | (_GUI if self.gui else {}) | ours, self._arguments)
        if member not in self.hosts:
            # On some maps SUMO's course depends on where its objects lie in memory. To repeat plain SUMO,
            # a native run starts in a fresh process, as that does.
            fresh = self.members > 1 or len(self.native) == self.signals
            self.hosts[member] = open_host(gui=self.gui, own_process=fresh)
        for row in range(member * self.signals, (member + 1) * self.signals):
            self._sizes[row] = self.state.junction[row][["links", "dynamic_lanes"]].item()
            self._shown.pop(row, None)
            self._gated.pop(row, None)
        setup = Setup(episode.network.signals, added_reaction_s(episode.saturation_loss), self.gui)
        self._places[member] = np.array(self._call(member, "load", options, setup, log), np.float64).reshape(
            -1, 2
        )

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
        first, last, seconds = 0, False, list[int]()
        while not last:
            until, changes = self._tick_all(self.state, first, actions, self._changes, self._aspects)
            seconds = seconds or self._stepped_s.tolist()
            last, orders = until >= max(seconds), self._orders(first, changes) if changes else {}
            for member, host in self.hosts.items():
                host.send("run", min(until, seconds[member]) - first, orders.get(member, {}), last)
            for member, host in self.hosts.items():
                reports, readings = host.receive()
                if reports:
                    self._take(member, reports)
                if last:
                    row, values = member * self.signals, np.fromiter(readings, np.float64, len(readings))
                    self._end_rows(self.state, row, row + self.signals, self._places[member], values, out)
            first = until

    def _orders(self, first: int, changes: int) -> dict[int, dict[int, Order]]:
        """For each member and second from ``first``, the signal states and gates that differ from before."""
        orders: dict[int, dict[int, Order]] = {}
        for n, (second, row) in enumerate(self._changes[:changes].tolist()):
            (member, s), (links, lanes) = divmod(row, self.signals), self._sizes[row]
            states, gates = orders.setdefault(member, {}).setdefault(second - first, ([], []))
            shown = self._aspects[n, :links].tobytes()
            if shown != self._shown.get(row) and s not in self.native:
                self._shown[row] = shown
                states.append((s, shown.translate(_LETTERS).decode()))
            # Gates change only in the first of the seconds that are ticked together, so the state has them.
            if lanes and (now := self._lanes(row)[:lanes]) != (before := self._gated.get(row)):
                self._gated[row] = now
                gates += [(s, d, *lane) for d, lane in enumerate(now) if not before or lane != before[d]]
        return orders

    def _lanes(self, row: int) -> list[tuple[int, int]]:
        return list(zip(self._modes[row].tolist(), self._stages[row].tolist(), strict=True))

    def _take(self, member: int, reports: list[Report]) -> None:
        committed = is_committed.py_func  # type: ignore[attr-defined]
        for s, d, occupied, before in reports:
            lane = self.state.lane[member * self.signals + s, d]
            lane["occupied"], lane["committed"] = occupied, any(committed(*vehicle) for vehicle in before)


def _checked(sumo_args: Sequence[str]) -> list[str]:
    """The user's options as separate words, with long names."""
    if isinstance(sumo_args, str):
        raise InputError('sumo_args is a list of words, such as ["--tripinfo-output", "trips.xml"].')
    split = (word.split("=", 1) if word.startswith("--") else [word] for word in map(str, sumo_args))
    theirs = [_SHORT.get(word, word) for words in split for word in words]
    changed = {option for option, value in pairwise([*theirs, ""]) if _FIXED.get(option, value) != value}
    if clash := changed | set(theirs) & set(_EPISODES_OWN):
        raise InputError(
            f"SUMO's {min(clash)} cannot be given in sumo_args: the scenario or the measures set it."
        )
    return theirs


def _merged(ours: dict[str, str], theirs: list[str]) -> list[str]:
    """SUMO refuses an option given twice. So the user's replace ours, or join them if they are lists of files."""
    words = [
        f"{ours[before]},{word}" if before in _FILE_LISTS and before in ours else word
        for before, word in pairwise(["", *theirs])
    ]
    return [
        word for option, value in ours.items() if option not in theirs for word in (option, value)
    ] + words
