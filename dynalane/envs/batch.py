"""What every environment is made of: a world, the signals that agents control in it, and their task."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynalane.envs.control.state import Shape
from dynalane.envs.control.step import Outcome
from dynalane.envs.engines.choice import REFERENCE_ENGINE, require_members
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.load import ScenarioLike, load_scenario
from dynalane.envs.scenarios.overrides import Options, as_number
from dynalane.envs.snapshots import Snapshot, restore_snapshot
from dynalane.envs.spaces import MaskedMultiDiscrete
from dynalane.envs.task import ObservationFn, RewardFn, Task, number_array
from dynalane.envs.world import World
from dynalane.errors import InputError
from dynalane.sumo_networks.tools import has_display
from dynalane.sumo_networks.topology import Signal

# Checkers open every mode that is declared, so SUMO-GUI is declared only where it can open.
RENDERING = {"render_modes": ["rgb_array", "human"] if has_display() else ["rgb_array"], "render_fps": 10}


class Batch:
    """A world that takes users' arguments, and has a row only for each controlled signal of each member.

    The keywords are those of the environments, which describe them.

    Args:
        num_envs: The number of members; ``None`` for an environment whose arrays have no axis for them.
        network: Whether arrays have an axis for signals. If not, a scenario must have just one. ``None`` gives
            them one if there are several.

    Attributes:
        leading: The axes that users' arrays have in place of the rows: member, signal, both or neither.
        signal_axis: ``leading`` without the members.
        world_rows: ``[member, signal]`` the row of the world that each of ours is.
        signal_ids: The controlled signals, in the order of their rows.
        signal_indices: Their places among the network's signals.
        nvec: ``[signal, 1 + dynamic lanes]`` how many values each entry of an action has at each of them.
        masks: The rows' present masks.
    """

    def __init__(
        self,
        scenario: ScenarioLike,
        num_envs: int | None,
        members: Sequence[Mapping[str, Any]] | None,
        network: bool | None,
        /,
        *,
        engine: str = REFERENCE_ENGINE,
        signals: Sequence[str] | None = None,
        threads: int | None = None,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        sumo_args: Sequence[str] = (),
        observation: ObservationFn | None = None,
        reward: RewardFn | None = None,
        **settings: Any,
    ) -> None:
        if render_mode not in (None, "rgb_array", "human"):
            raise InputError(f'`render_mode` is "rgb_array", "human" or None, not {render_mode!r}.')
        self.render_mode = render_mode
        self.members = _count(num_envs, "num_envs") or 1
        require_members(engine, self.members)
        scenarios = _load_members(scenario, settings, members, self.members)
        networks = [one for loaded in dict.fromkeys(scenarios) for one in loaded.networks()]
        ids = [signal.id for signal in networks[0].signals]
        if network is False and len(ids) != 1:
            raise InputError(
                f"{scenarios[0].name} has {len(ids)} signals. Use dynalane/Network-v0 or dynalane.parallel_env for it."
            )
        self.signal_ids = _chosen_signals(signals, ids)
        self.signal_indices = [ids.index(name) for name in self.signal_ids]
        if signals is not None and any([signal.id for signal in one.signals] != ids for one in networks):
            raise InputError("`signals` needs `members` whose networks have the same signals.")
        self.world = World(
            scenarios,
            engine,
            gui=render_mode == "human",
            sumo_args=sumo_args,
            native=set(range(len(ids))) - set(self.signal_indices),
            threads=_count(threads, "threads"),
            max_steps=_count(max_episode_steps, "max_episode_steps"),
        )
        self.signal_axis = (len(self.signal_ids),) if network or len(self.signal_ids) > 1 else ()
        self.leading = self.signal_axis if num_envs is None else (self.members, *self.signal_axis)
        self.choices = self.world.shape.choices
        versions = {one.signals(network) for one in set(scenarios) for network in one.networks()}
        self.nvec = np.array([_nvec([one[s] for one in versions], self.choices) for s in self.signal_indices])
        self.world_rows = self.world.rows_of(range(self.members)).reshape(self.members, -1)[
            :, self.signal_indices
        ]
        self.task = Task(self.world, self.world_rows.ravel(), observation, reward)
        self.masks = np.ones((self.world_rows.size, sum(self.choices)), np.bool_)
        self._all_signals = self.signal_ids == ids
        self._action_shape = (self.world_rows.size, len(self.choices))
        self._users_action_shape = (*self.leading, len(self.choices))

    def padded_action_space(self, leading: tuple[int, ...] = ()) -> MaskedMultiDiscrete:
        """A new space for the action of one signal, or of ``leading`` signals, as large as the largest needs."""
        return MaskedMultiDiscrete(np.tile(self.choices, (*leading, 1)), self.choices)

    def network_action_space(self) -> MaskedMultiDiscrete:
        """A space with a row of its own size for each signal. From now on, an action outside it is refused."""
        self.world.choices[self.world_rows] = self.nvec
        return MaskedMultiDiscrete(self.nvec, self.choices)

    def lane_shares(self) -> NDArray[np.float64]:
        """``[member, signal]`` each signal's share of the stop-line lanes, by which its queue counts in a network's."""
        lanes = {
            scenario: [len(scenario.networks()[0].signals[s].stop_lanes) for s in self.signal_indices]
            for scenario in set(self.world.scenarios)
        }
        table = np.array([lanes[scenario] for scenario in self.world.scenarios], np.float64)
        return np.asarray(table / table.sum(1, keepdims=True))

    def reset(
        self, seeds: Mapping[int, int], modes: ArrayLike | None = None, out: Outcome | None = None
    ) -> Outcome:
        """Start, for each member named, the episode of its seed.

        Args:
            modes: The modes that dynamic lanes start in; any leading axes that it lacks are repeated.
            out: The last outcome, if it may be written over. That saves observing the other members again.
        """
        table = None if modes is None else self._world_modes(modes)
        out = self.world.reset(seeds, out if self._all_signals else None)
        if table is not None:
            members = list(seeds)
            out = self.world.start_in(table[self.world.rows_of(members)], members)
        if not self._all_signals:
            out = self._controlled(out)
        self.masks = out.mask
        return out

    def restore(self, saved: Snapshot, members: list[int]) -> Outcome:
        """Put a snapshot into ``members``."""
        restore_snapshot(self.world, saved, members)
        out = self.world.observe()
        if not self._all_signals:
            out = self._controlled(out)
        self.masks = out.mask
        return out

    def step(self, actions: Any) -> Outcome:
        """Take an action for each controlled signal."""
        if type(actions) is not np.ndarray or actions.shape != self._users_action_shape:
            actions = self._action_rows(actions)
        elif actions.ndim > 2:
            actions = actions.reshape(self._action_shape)
        if self._all_signals:
            out = self.world.step(actions)
        else:
            table = np.zeros((self.world.rows, len(self.choices)), actions.dtype)
            table[self.world_rows.ravel()] = actions
            out = self._controlled(self.world.step(table))
        self.masks = out.mask
        return out

    def _action_rows(self, actions: Any) -> NDArray[Any]:
        """``actions`` with a row for each signal. With no dynamic lanes, a signal's action may be a bare phase."""
        table = number_array(actions, "An action is an array of whole numbers")
        if table.shape not in (self._users_action_shape, self._action_shape):
            phases_only = table.shape in (self.leading, self._action_shape[:1])
            if not phases_only or len(self.choices) > 1:
                hint = " To act with one number, wrap the environment in DiscreteAction." * phases_only
                raise InputError(
                    f"An action has the shape {self._users_action_shape}, not {table.shape}: a phase, then a mode "
                    f"for each of {len(self.choices) - 1} dynamic lanes.{hint}"
                )
        return table.reshape(self._action_shape)

    def _world_modes(self, modes: ArrayLike) -> NDArray[np.int64]:
        """``[row of the world, dynamic lane]`` from the modes that a user gave."""
        lanes = len(self.choices) - 1
        given = number_array(modes, "`modes` is an array of whole numbers")
        full = (*self.leading, lanes)
        shapes = [full[axis:] for axis in range(len(full))]
        if given.shape == (self.world_rows.size, lanes):
            given = given.reshape(full)
        if given.shape not in shapes or not np.isin(given, (0, 1)).all():
            raise InputError(
                f"`modes` needs 0 (straight) or 1 (left) for each of {lanes} dynamic lanes, in the shape "
                f"{' or '.join(map(str, reversed(shapes)))}; got {modes!r:.120}."
            )
        table = np.zeros((self.world.rows, lanes), np.int64)
        table[self.world_rows] = np.broadcast_to(given, full).reshape(*self.world_rows.shape, lanes)
        return table

    def _controlled(self, out: Outcome) -> Outcome:
        return Outcome._make(part[self.world_rows.ravel()] for part in out)


SETTINGS = {*Batch.__init__.__kwdefaults__, *vars(Options())}  # type: ignore[misc]
"""The names of all that an environment is made with."""


def reset_options(options: Mapping[str, Any] | None, known: Collection[str]) -> Mapping[str, Any]:
    """The ``options`` of a ``reset``, if all are ``known``."""
    for name in options or {}:
        if name not in known:
            raise InputError(f"`options` may have {' and '.join(map(repr, known))}, not {name!r}.")
    return options or {}


def as_seed(seed: Any) -> int | None:
    """A seed of any integer type as the ``int`` that Gymnasium asks for."""
    if seed is None:
        return None
    number: int = as_number(np.asarray(seed).item() if np.ndim(seed) == 0 else seed, int, "seed")
    if number < 0:
        raise InputError(f"`seed` is 0 or more, not {number}.")
    return number


def _count(value: Any, name: str) -> int | None:
    if value is None:
        return None
    number: int = as_number(value, int, name)
    if number < 1:
        raise InputError(f"`{name}` is 1 or more, not {number}.")
    return number


def _load_members(
    scenario: ScenarioLike,
    settings: Mapping[str, Any],
    members: Sequence[Mapping[str, Any]] | None,
    count: int,
) -> list[Scenario]:
    """Each member's scenario. Its own settings are laid over the shared ones, as those are over a file's."""
    if members is None:
        return [load_scenario(scenario, **settings)] * count
    if len(members) != count or not all(isinstance(own, Mapping) for own in members):
        raise InputError(f"`members` needs a dict of settings for each of {count} environments.")
    scenarios = []
    for own in map(dict, members):
        name = own.pop("scenario", scenario)
        kept = {setting: value for setting, value in settings.items() if own.get(setting, value) is not None}
        scenarios.append(load_scenario(name, **Options.of(own).over(Options.of(kept)).given()))
    return scenarios


def _chosen_signals(signals: Sequence[str] | None, ids: list[str]) -> list[str]:
    if signals is None:
        return ids
    chosen = list(dict.fromkeys([signals] if isinstance(signals, str) else signals))
    if not chosen or not set(chosen) <= set(ids):
        raise InputError(f"`signals` must be some of {', '.join(ids)}, not {signals}.")
    return chosen


def _nvec(versions: Sequence[Signal], choices: tuple[int, ...]) -> tuple[int, ...]:
    """The values of each entry at one signal, given its ``versions`` in the networks. A lane that it lacks has one."""
    own = Shape.of(versions).choices
    return own + (1,) * (len(choices) - len(own))
