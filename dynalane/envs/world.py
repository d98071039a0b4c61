"""A batch of episodes under the rules, on one engine. Every environment is built on this."""

import copy
import functools
import hashlib
from collections.abc import Collection, Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynalane.compiled import pinned
from dynalane.envs.control.state import OPEN, Shape, State, allocate, initial_row
from dynalane.envs.control.step import Outcome, in_range, observe_all
from dynalane.envs.control.timing import Timing
from dynalane.envs.engines.base import EngineOptions, MovementTotals, Pose
from dynalane.envs.engines.choice import ENGINES, REFERENCE_ENGINE, engine_class, require_members
from dynalane.envs.episode import Episode
from dynalane.envs.jams import LOCKED_S, find_jam
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.sensing.lane_view import LaneReadings
from dynalane.envs.sight import Sight
from dynalane.envs.spec import Spec
from dynalane.errors import InputError
from dynalane.sumo_networks.topology import CROSSING, Network, Signal

SEEDS = 2**31
"""Seeds are taken modulo this, the range of SUMO's."""

_INT64 = np.dtype(np.int64)
_in_range = pinned(in_range)
_observe_all = pinned(observe_all)


class Display(NamedTuple):
    """What one signal shows at present."""

    signal: Signal
    phase: int
    aspects: list[int]  # [link index]
    modes: list[int]  # [dynamic lane]
    switching: list[bool]  # [dynamic lane] whether it is on its way to the other mode


class World:
    """Members, each running episodes of its own scenario. Row ``member * signals + s`` is a member's signal ``s``.

    A world can be copied and pickled: on the fast engine at any time, and on SUMO between episodes.

    Attributes:
        choices: ``[row, 1 + lanes]`` how many values each entry of an action may have. It may be lowered in place.
        tables: ``[member, byte]`` views of all that it holds of its members, apart from their episodes and vehicles.

    Args:
        native: The signals that keep their own programmes.
        threads: For an engine that can share out a step; by default, one for each core.
        quiet: Whether to hide the simulator's warnings.
        max_steps: Ends each episode after this many steps, if it has not ended by then.
    """

    def __init__(
        self,
        scenarios: Sequence[Scenario],
        engine: str = REFERENCE_ENGINE,
        *,
        gui: bool = False,
        sumo_args: Sequence[str] = (),
        native: Collection[int] = (),
        threads: int | None = None,
        quiet: bool = False,
        max_steps: int | None = None,
    ) -> None:
        require_members(engine, len(scenarios))
        if threads is not None and threads < 1:
            raise InputError(f"`threads` must be at least 1, not {threads}.")
        options = EngineOptions(gui, sumo_args, native, threads, quiet)
        distinct = list(dict.fromkeys(scenarios))
        for scenario in distinct:
            if lacking := engine_class(engine).cannot_run(scenario, options):
                able = [name for name in ENGINES if not engine_class(name).cannot_run(scenario, options)]
                advice = f" Use the {able[0]} engine." if able else ""
                raise InputError(f"The {engine} engine cannot run {lacking}.{advice}")
        timed = {(one.timing, one.signals(net)): None for one in distinct for net in one.networks()}
        for timing, signals in timed:
            timing.check([signal for s, signal in enumerate(signals) if s not in native])
        networks = list({network: None for scenario in distinct for network in scenario.networks()})
        if len({len(network.signals) for network in networks}) > 1:
            raise InputError("The scenarios of one batch must have the same number of signals.")
        self.scenarios = list(scenarios)
        self.max_steps = max_steps
        self.signals = len(networks[0].signals)
        self.networks = networks
        self.shape = Shape.of(signal for _, signals in timed for signal in signals)
        self.rows = len(scenarios) * self.signals
        self.state = allocate(self.rows, self.shape)
        self.episodes: dict[int, Episode] = {}
        self.engine = engine_class(engine)(self.state, networks, options)
        self.sight = Sight(self.engine, distinct, networks, self.shape)
        self.choices = np.tile(np.array(self.shape.choices, np.int64), (self.rows, 1))
        self._outcome = [(part.shape, part.dtype) for part in Outcome.empty(self.rows, self.shape)]
        self._make_views()

    @functools.cached_property
    def layout(self) -> tuple[Any, ...]:
        """What another world must share with this one for members to be moved between them."""
        sizes = [table.shape[1] for table in self.tables]
        return (*self.shape, *sizes, frozenset(self.engine.options.native), *map(_digest, self.networks))

    def reset(self, seeds: Mapping[int, int], out: Outcome | None = None) -> Outcome:
        """Start, for each member named, the episode of its seed. Their rows of ``out`` are replaced."""
        for member, seed in seeds.items():
            episode = self.episodes[member] = self.scenarios[member].episode(int(seed) % SEEDS)
            _set_rows(self.state, member * self.signals, episode, self.shape, self.max_steps)
            self.engine.load(member, episode)
            self.sight.start(member, episode)
        return self.observe(out, self.rows_of(list(seeds)) if out else None)

    def observe(
        self, out: Outcome | None = None, rows: NDArray[np.int64] | None = None, *, exact: bool = False
    ) -> Outcome:
        """The present observations and masks, without stepping. ``exact`` passes by the sensors."""
        out = out or Outcome._make(starmap(np.empty, self._outcome))
        rows = np.arange(self.rows) if rows is None else rows
        _observe_all(self.state, rows, out)
        if self.sight.readings and not exact:
            self.sight.readings.show(rows, out.observation)
        return out

    def lanes_behind(self, rows: ArrayLike, observations: Any) -> LaneReadings:
        """The counts by lane that go with ``observations``, which must be the present ones of ``rows``."""
        rows = np.array(rows, np.int64).ravel()
        present = self.observe(None, rows).observation[rows]
        if not np.array_equal(present.ravel(), np.asarray(observations).ravel()):
            raise InputError(
                "Counts by lane are not stored in the default observation, so only the view of the latest ones has "
                "them. To keep them, return them from the environment's `observation` function."
            )
        return self.sight.lanes(rows, exact=False)

    def start_in(
        self, modes: ArrayLike, members: Sequence[int] | None = None, out: Outcome | None = None
    ) -> Outcome:
        """Before their first step, put the dynamic lanes of ``members``, or of all, in ``modes``. That is no switch.

        Args:
            modes: ``[row of those members, lane]``, or ``[lane]`` for every row alike.
            out: Those members' rows of it are replaced.
        """
        rows = np.arange(self.rows) if members is None else self.rows_of(members)
        junctions = self.state.junction[rows]
        if junctions["elapsed_s"].any():
            raise InputError("Lanes can be preset only before an episode's first step.")
        lanes = self.shape.dynamic_lanes
        wanted = _whole_numbers(modes)
        fits = wanted is not None and wanted.shape in ((1, lanes), (len(rows), lanes))
        if wanted is None or not fits or not np.isin(wanted, (0, 1)).all():
            raise InputError(
                f"`modes` needs 0 (straight) or 1 (left) for each of {lanes} dynamic lanes; got {_shown(modes)}."
            )
        exists = np.arange(lanes) < junctions["dynamic_lanes"][:, None]
        self.state.lane["mode"][rows] = wanted * exists
        return self.observe(out, rows if out else None)

    def step(self, actions: ArrayLike) -> Outcome:
        """Take one action for each row. A member whose episode is over stands still."""
        chosen = _whole_numbers(actions)
        if chosen is None or chosen.shape != self.choices.shape or not _in_range(chosen, self.choices):
            phases = self.choices[:, 0]
            limit = phases[0] if (phases == phases[0]).all() else _shown(phases)
            raise InputError(
                f"An action is a phase below {limit}, then 0 or 1 for each of {self.shape.dynamic_lanes} "
                f"dynamic lanes, all whole numbers, for each of {self.rows} junctions; got {_shown(actions)}."
            )
        if len(self.episodes) < len(self.scenarios):
            raise InputError("Call reset() before step().")
        out = Outcome._make(starmap(np.empty, self._outcome))
        self.engine.step(chosen, out)
        if self.sight.readings:
            self.sight.after_step(out.observation)
        return out

    def over(self) -> NDArray[np.bool_]:
        """For each member, whether its episode has reached its end."""
        return self._elapsed_s >= self._duration_s  # type: ignore[no-any-return]

    def is_over(self, member: int) -> bool:
        """:meth:`over` for one member, at less cost."""
        return bool(self._elapsed_s.item(member) >= self._duration_s.item(member))

    def rows_of(self, members: ArrayLike) -> NDArray[np.int64]:
        """The rows of some members."""
        return (np.asarray(members, np.int64)[:, None] * self.signals + np.arange(self.signals)).ravel()

    def elapsed_s(self, member: int) -> int:
        """The time since a member's episode began."""
        return int(self._elapsed_s[member])

    def queue(self, member: int) -> float:
        """The measure ``queue`` of a member's episode so far, at far less cost than :meth:`metrics`."""
        junctions = self.state.junction[self.rows_of([member])]
        lane_seconds = int(junctions["stop_lanes"].sum()) * self.elapsed_s(member)
        return int(junctions["queue_total"].sum()) / max(lane_seconds, 1)

    def displays(self, member: int) -> list[Display]:
        """What each of a member's signals shows."""
        displays = []
        for row, signal in enumerate(self.episodes[member].signals, member * self.signals):
            junction = self.state.junction[row]
            lanes = self.state.lane[row, : junction["dynamic_lanes"]]
            aspects = self.state.link[row, : junction["links"]].tolist()
            switching = (lanes["stage"] != OPEN).tolist()
            displays.append(
                Display(signal, int(junction["phase"]), aspects, lanes["mode"].tolist(), switching)
            )
        return displays

    def poses(self, member: int) -> list[Pose]:
        """Where each of a member's vehicles is."""
        return self.engine.poses(member)

    def sumo(self, member: int) -> Any:
        """A member's own SUMO, with TraCI's domains and functions. It holds until the member's next reset."""
        return self.engine.sumo(member)

    def metrics(self, member: int) -> dict[str, Any]:
        """The measures of a member's episode so far. If it is ``jammed``, ``jam`` has the fields of a ``Jam``."""
        totals = self.engine.totals(member)
        vehicles = max(totals.demand, 1)
        standing = self.engine.standing(member, LOCKED_S) if totals.max_wait_s >= LOCKED_S else []
        jam = find_jam(standing, self.elapsed_s(member), self.episodes[member].network) if standing else None
        return {
            "queue": self.queue(member),
            "delay_s": totals.delay_s / vehicles,
            "travel_s": totals.travel_s / vehicles,
            "wait_s": totals.wait_s / vehicles,
            "stops": totals.stops / vehicles,
            "max_wait_s": totals.max_wait_s,
            "demand": totals.demand,
            "arrived": totals.arrived,
            "unfinished": totals.demand - totals.arrived,
            "teleports": totals.teleports,
            "collisions": totals.collisions,
            "lane_switches": int(self.state.junction["lane_switches"][self.rows_of([member])].sum()),
            "jammed": jam is not None,
            **({"jam": jam._asdict()} if jam else {}),
        }

    def breakdown(self, member: int) -> list[dict[str, Any]]:
        """A member's queue and delay so far: a row for each signal (movement ``"all"``), then one for each movement.

        ``queued`` is the mean number of vehicles that stand or wait to enter. ``delay_s`` is the mean, over its
        ``vehicles``, of the delay since the signal before.
        """
        totals = self.engine.movement_totals(member)
        elapsed_s = max(self.elapsed_s(member), 1)
        table = []
        for s, signal in enumerate(self.episodes[member].network.signals):
            row = member * self.signals + s
            driven = [m for m, movement in enumerate(signal.movements) if movement.turn != CROSSING]
            parts = [("all", driven, self.state.junction["queue_total"][row])]
            parts += [
                (signal.movements[m].name, [m], self.state.movement["queue_total"][row, m]) for m in driven
            ]
            for name, movements, queue_total in parts:
                line = {"signal": signal.id, "movement": name, "queued": int(queue_total) / elapsed_s}
                table.append(line | _mean_delay(totals, s, movements))
        return table

    def spec(self, rows: Sequence[int] | None = None) -> Spec:
        """What a controller may know of the present episodes, at all junctions or at ``rows``."""
        if len(self.episodes) < len(self.scenarios):
            raise InputError("The junction's spec is known once reset() has been called.")
        episodes = [self.episodes[member] for member in range(len(self.scenarios))]
        return Spec(self.state, self.shape, episodes, range(self.rows) if rows is None else rows, self)

    def close(self) -> None:
        """Release the engine. A later ``reset`` starts it again."""
        self.engine.close()

    def __enter__(self) -> "World":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """An episode is stored as its seed. Views of the state are left out: a copy of one is no view."""
        seeds = {member: (episode.scenario, episode.seed) for member, episode in self.episodes.items()}
        return vars(self) | {"episodes": seeds, "_elapsed_s": None, "_duration_s": None, "tables": None}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored)
        self._make_views()
        self.episodes = {
            member: origin.episode(seed) for member, (origin, seed) in stored["episodes"].items()
        }
        for member, episode in self.episodes.items():
            self.engine.resume(member, episode)

    def __deepcopy__(self, memo: dict[int, Any]) -> "World":
        """Scenarios and their networks never change, so a copy shares them."""
        for scenario in self.scenarios:
            memo.update({id(shared): shared for shared in (scenario, *scenario.networks())})
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def _make_views(self) -> None:
        arrays = (*self.state, self.sight.network_of, *(self.sight.readings or ()))
        self.tables = [
            array.reshape(len(self.scenarios), -1).view(np.uint8) for array in arrays if array.size
        ]
        self._elapsed_s = self.state.junction["elapsed_s"][:: self.signals]
        self._duration_s = self.state.junction["duration_s"][:: self.signals]


def episode_spec(scenario: Scenario, seed: int = 0) -> Spec:
    """What a controller would be told of the episode of ``seed``, with no engine started."""
    episode = scenario.episode(seed % SEEDS)
    signals = episode.signals
    episode.timing.check(signals)
    shape = Shape.of(signal for network in scenario.networks() for signal in scenario.signals(network))
    state = allocate(len(signals), shape)
    _set_rows(state, 0, episode, shape, None)
    return Spec(state, shape, [episode], range(len(signals)))


def _digest(network: Network) -> bytes:
    roads = [(lane.id, lane.length_m) for lane in network.lanes.values()]
    return hashlib.sha256(repr((roads, [signal.phases for signal in network.signals])).encode()).digest()


def _mean_delay(
    totals: Mapping[tuple[int, int], MovementTotals], s: int, movements: Sequence[int]
) -> dict[str, Any]:
    counted = [totals[s, m] for m in movements if (s, m) in totals]
    vehicles = sum(one.vehicles for one in counted)
    return {"vehicles": vehicles, "delay_s": sum(one.delay_s for one in counted) / max(vehicles, 1)}


def _set_rows(state: State, first: int, episode: Episode, shape: Shape, max_steps: int | None) -> None:
    """Put the rows from ``first`` as they are when ``episode`` starts."""
    duration_s = (
        min(episode.duration_s, max_steps * episode.timing.step_s) if max_steps else episode.duration_s
    )
    for row, signal in enumerate(episode.signals, first):
        for array, initial in zip(state, _initial_row(signal, episode.timing, shape), strict=True):
            array[row] = initial[0]
        state.junction["duration_s"][row] = duration_s


@functools.lru_cache(maxsize=4096)
def _initial_row(signal: Signal, timing: Timing, shape: Shape) -> State:
    return initial_row(signal, timing.resolved(signal.timing), shape)


def _whole_numbers(values: ArrayLike) -> NDArray[np.int64] | None:
    """``values`` as a table of integers that kernels can take, or None if that would change any of them."""
    if type(values) is np.ndarray and values.dtype is _INT64 and values.ndim == 2 and values.flags.carray:
        return values
    try:
        table = np.array(values, order="C", ndmin=2)
    except ValueError:  # rows of different lengths
        return None
    kind = table.dtype.kind
    if kind in "iub" or (kind == "f" and (np.abs(table) < 2**63).all() and (table % 1 == 0).all()):
        return table.astype(np.int64, copy=False)
    return None


def _shown(values: ArrayLike) -> str:
    return np.array2string(np.array(values, object), threshold=20)
