"""A batch of episodes under the rules, on one engine. Every environment is a front for this."""

import functools
from collections.abc import Collection, Mapping, Sequence
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynalane.compiled import pinned
from dynalane.envs.control.state import Shape, State, allocate, initial_row
from dynalane.envs.control.step import Outcome, in_range, observe_all
from dynalane.envs.control.timing import Timing
from dynalane.envs.engines.base import Engine
from dynalane.envs.episode import Episode
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.spec import Spec
from dynalane.errors import InputError
from dynalane.sumo_networks.topology import Signal

ENGINES = ("sumo", "fast")
SEEDS = 2**31
"""Seeds are taken modulo this, the range of SUMO's."""
MAX_MEMBERS = {"sumo": 64, "fast": 65536}


class World:
    """Members, each running episodes of its own scenario. Row ``member * signals + s`` is a member's signal ``s``.

    Args:
        native: The signals that keep their own programmes.
        threads: For the fast engine; by default, one for each core.
    """

    def __init__(
        self,
        scenarios: Sequence[Scenario],
        engine: str = "sumo",
        *,
        gui: bool = False,
        sumo_args: Sequence[str] = (),
        native: Collection[int] = (),
        threads: int | None = None,
    ) -> None:
        if engine not in ENGINES:
            raise InputError(f"There is no engine {engine!r}; there are {' and '.join(ENGINES)}.")
        if not 1 <= len(scenarios) <= MAX_MEMBERS[engine]:
            raise InputError(
                f"The {engine} engine runs 1 to {MAX_MEMBERS[engine]} environments, not {len(scenarios)}."
            )
        self.scenarios = list(scenarios)
        networks = list({network: None for scenario in set(scenarios) for network in scenario.networks()})
        if len({len(network.signals) for network in networks}) > 1:
            raise InputError("The scenarios of one batch must have the same number of signals.")
        self.signals = len(networks[0].signals)
        self.shape = Shape.of(signal for network in networks for signal in network.signals)
        self.rows = len(scenarios) * self.signals
        self.state = allocate(self.rows, self.shape)
        self.episodes: dict[int, Episode] = {}
        self._action_shape, self._in_range = (self.rows, len(self.shape.choices)), pinned(in_range)
        self._outcome = [(part.shape, part.dtype) for part in Outcome.empty(self.rows, self.shape)]
        self._elapsed_s, self._duration_s = (
            self.state.junction[n][:: self.signals] for n in ("elapsed_s", "duration_s")
        )
        self.engine: Engine
        if engine == "sumo":
            from dynalane.envs.engines.sumo.engine import SumoEngine

            self.engine = SumoEngine(self.state, self.signals, gui=gui, sumo_args=sumo_args, native=native)
        else:
            from dynalane.envs.engines.fast.engine import FastEngine

            _refuse_on_fast(
                scenarios, {"SUMO-GUI": gui, "sumo_args": sumo_args, "a native programme": native}
            )
            self.engine = FastEngine(self.state, networks, threads)

    def reset(self, seeds: Mapping[int, int], out: Outcome | None = None) -> Outcome:
        """Start, for each member named, the episode of its seed. Their rows of ``out`` are replaced."""
        for member, seed in seeds.items():
            episode = self.episodes[member] = self.scenarios[member].episode(int(seed) % SEEDS)
            for row, signal in enumerate(episode.network.signals, member * self.signals):
                for array, initial in zip(
                    self.state, _initial_row(signal, episode.timing, self.shape), strict=True
                ):
                    array[row] = initial[0]
                self.state.junction["duration_s"][row] = episode.duration_s
            self.engine.load(member, episode)
        return self.observe(out, self.rows_of(list(seeds)) if out else None)

    def observe(self, out: Outcome | None = None, rows: NDArray[np.int64] | None = None) -> Outcome:
        """The present observations and masks, without stepping."""
        out = out or Outcome.empty(self.rows, self.shape)
        observe_all(self.state, np.arange(self.rows) if rows is None else rows, out)
        return out

    def start_in(self, modes: ArrayLike) -> Outcome:
        """Before the first step, put the dynamic lanes in ``modes`` (``[row, lane]``), which is no switch."""
        if self._elapsed_s.any():
            raise InputError("Lanes can be preset only before an episode's first step.")
        exists = np.arange(self.shape.dynamic_lanes) < self.state.junction["dynamic_lanes"][:, None]
        self.state.lane["mode"] = (np.asarray(modes) != 0) & exists
        return self.observe()

    def step(self, actions: ArrayLike) -> Outcome:
        """Take one action for each row. A member whose episode is over stands still."""
        chosen = np.array(actions, np.int64, order="C", ndmin=2)
        if chosen.shape != self._action_shape or not self._in_range(chosen, self.shape.phases):
            raise InputError(
                f"An action is a phase below {self.shape.phases}, then 0 or 1 for each of {self.shape.dynamic_lanes} "
                f"dynamic lanes, for each of {self.rows} junctions; got {np.array2string(chosen, threshold=20)}."
            )
        if len(self.episodes) < len(self.scenarios):
            raise InputError("Call reset() before step().")
        out = Outcome._make(starmap(np.empty, self._outcome))
        self.engine.step(chosen, out)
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

    def metrics(self, member: int) -> dict[str, float]:
        """The measures of a member's episode so far."""
        totals, rows = self.engine.totals(member), self.state.junction[self.rows_of([member])]
        lane_seconds = int(rows["stop_lanes"].sum()) * int(rows["elapsed_s"][0])
        return {
            "queue": int(rows["queue_total"].sum()) / max(lane_seconds, 1),
            "delay_s": totals.delay_s / max(totals.demand, 1),
            "max_wait_s": totals.max_wait_s,
            "demand": totals.demand,
            "arrived": totals.arrived,
            "unfinished": totals.demand - totals.arrived,
            "teleports": totals.teleports,
            "collisions": totals.collisions,
            "lane_switches": int(rows["lane_switches"].sum()),
        }

    def spec(self, rows: Sequence[int] | None = None) -> Spec:
        """What a controller may know of the present episodes, at all junctions or at ``rows``."""
        if len(self.episodes) < len(self.scenarios):
            raise InputError("The junction's spec is known once reset() has been called.")
        pairs = [(e, signal) for _, e in sorted(self.episodes.items()) for signal in e.network.signals]
        chosen = list(range(self.rows) if rows is None else rows)
        pairs = [pairs[row] for row in chosen]
        flows = [functools.partial(episode.expected_flows, signal) for episode, signal in pairs]
        return Spec(
            State(*(array[chosen] for array in self.state)),
            self.shape,
            [signal for _, signal in pairs],
            flows,
        )

    def close(self) -> None:
        """Release the engine. A later ``reset`` starts it again."""
        self.engine.close()

    def __enter__(self) -> "World":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@functools.lru_cache(maxsize=1024)
def _initial_row(signal: Signal, timing: Timing, shape: Shape) -> State:
    return initial_row(signal, timing.resolved(signal.timing), shape)


def _refuse_on_fast(scenarios: Sequence[Scenario], features: Mapping[str, Any]) -> None:
    reasons = [scenario.sumo_only for scenario in scenarios] + [
        name for name, used in features.items() if used
    ]
    if reason := next(filter(None, reasons), None):
        raise InputError(f"The fast engine cannot run {reason}. Use the sumo engine.")
