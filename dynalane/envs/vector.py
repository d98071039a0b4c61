"""The environments that ``gym.make_vec`` returns: many junctions, or many networks, stepped together."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from dynalane.envs.batch import RENDERING, SETTINGS, Batch, as_seed, reset_options
from dynalane.envs.control.features import View
from dynalane.envs.control.step import Outcome
from dynalane.envs.member import Member
from dynalane.envs.scenarios.load import ScenarioLike
from dynalane.envs.sensing.lane_view import LaneView
from dynalane.envs.snapshots import SeedState, Snapshot, for_each, take_snapshot
from dynalane.envs.spec import Spec
from dynalane.envs.task import select
from dynalane.envs.world import SEEDS
from dynalane.errors import InputError

Info = dict[str, Any]


class VectorMember(Member):
    """A member of a vector environment, with the attributes that Gymnasium's and SB3's tools ask one for."""

    def __init__(self, envs: "BatchEnv", member: int) -> None:
        super().__init__(envs.batch, member)
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space
        self.metadata = envs.metadata
        self.spec = envs.spec
        self._envs = envs

    def snapshot(self) -> Snapshot:
        """This member as it stands."""
        return self._envs.snapshot(self._member)

    def restore(self, saved: Snapshot) -> tuple[Any, Info]:
        """Put a snapshot of one environment into this member. Returns its observation and info."""
        observations, info = self._envs.restore(saved, self._member)
        own = {name: info[name][self._member] for name in ("applied", "action_mask")}
        return select(observations, self._member), own

    def get_wrapper_attr(self, name: str) -> Any:
        """The attribute ``name``."""
        return getattr(self, name)

    def set_wrapper_attr(self, name: str, value: Any) -> None:
        """Set an attribute of the user's own. A setting is refused, since it would change nothing."""
        if name in SETTINGS or name in ("scenario", "observation_function"):
            raise InputError(
                f"`{name}` is fixed when the environment is made. `members` gives each its own settings."
            )
        setattr(self, name, value)


class BatchEnv(VectorEnv[Any, Any, Any]):
    """A batch with an axis for its members, and a reward for each of its rows."""

    def __init__(self, batch: Batch, action_space: Any, autoreset_mode: AutoresetMode | str) -> None:
        try:
            self._mode = AutoresetMode(autoreset_mode)
        except ValueError:
            modes = ", ".join(repr(mode.value) for mode in AutoresetMode)
            raise InputError(f"`autoreset_mode` is one of {modes}, not {autoreset_mode!r}.") from None
        self.metadata = {**RENDERING, "autoreset_mode": self._mode}
        self.world = batch.world
        self.num_envs = batch.members
        self.render_mode = batch.render_mode
        self.signal_ids = batch.signal_ids
        self.observation_function = batch.task.observation_function
        self.single_observation_space = batch.task.observation_space(batch.signal_axis)
        self.single_action_space = action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(action_space, self.num_envs)
        self.batch = batch
        self._members: dict[int, VectorMember] = {}
        self._seed_states: dict[int, SeedState] = {}  # never changed in place, so snapshots share them
        self._generator = np.random.default_rng(0)  # takes on one of those states to draw from it
        self._ended = np.zeros(self.num_envs, np.bool_)
        self._everyone = np.ones(self.num_envs, np.bool_)
        self._rows_shape = (*batch.leading, -1)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """Start new episodes: in every member, or in those of ``options["reset_mask"]``."""
        given = reset_options(options, ["modes", "reset_mask"])
        if np.ndim(seed) == 0:
            first = as_seed(seed)
            seeds = [None if first is None else first + member for member in range(self.num_envs)]
        else:
            seeds = [as_seed(one) for one in seed]
        if len(seeds) != self.num_envs:
            raise InputError(f"`seed` has {len(seeds)} entries for {self.num_envs} environments.")
        chosen = np.asarray(given.get("reset_mask", self._everyone))
        if chosen.shape != (self.num_envs,) or not np.isin(chosen, (0, 1)).all():
            raise InputError(
                f"`reset_mask` needs a flag for each of {self.num_envs} environments, not {chosen}."
            )
        out = self._restart(
            {member: seeds[member] for member in np.flatnonzero(chosen).tolist()}, given.get("modes")
        )
        return self.batch.task.observations(out, self.batch.leading), self._info(out)

    def step(self, actions: Any) -> tuple[Any, Any, NDArray[np.bool_], NDArray[np.bool_], Info]:
        """Run every member until its next decision."""
        batch = self.batch
        out = batch.step(actions)
        rewards = batch.task.rewards(out)
        truncated = self.world.over()
        if np.count_nonzero(truncated):
            rewards = np.where(self._ended.repeat(len(self.signal_ids)), 0, rewards)
            out, truncated, info = self._end_episodes(out, truncated)
        else:
            info = self._info(out)
        observations = batch.task.observations(out, batch.leading)
        terminated = np.zeros(self.num_envs, np.bool_)
        return observations, self._member_rewards(rewards, info), terminated, truncated, info

    def snapshot(self, members: ArrayLike | None = None) -> Snapshot:
        """One member, a list of them or by default all, as they stand. It needs the fast engine."""
        chosen = self._chosen(members)
        return take_snapshot(self.world, chosen, [self._seed_states.get(member, {}) for member in chosen])

    def restore(self, saved: Snapshot, members: ArrayLike | None = None) -> tuple[Any, Info]:
        """Put a snapshot into ``members``, by default all. A snapshot of one environment is copied into each.

        Returns:
            The observations and info of the whole batch, as ``reset`` does.
        """
        chosen = self._chosen(members)
        out = self.batch.restore(saved, chosen)
        self._seed_states.update(zip(chosen, for_each(saved.seed_states, chosen), strict=True))
        self._ended[chosen] = self.world.over()[chosen]
        return self.batch.task.observations(out, self.batch.leading), self._info(out)

    def action_masks(self) -> NDArray[np.bool_]:
        """``[member, ...]`` what the next actions may choose."""
        return self.batch.masks.reshape(self._rows_shape).copy()

    @property
    def junction_spec(self) -> Spec:
        """What a controller's ``reset`` takes. It holds until a member starts a new episode."""
        return self.world.spec(self.batch.world_rows.ravel().tolist())

    @property
    def neighbours(self) -> dict[str, list[str]]:
        """For each controlled signal of the first member, those that a road joins it to."""
        return self.member(0).neighbours

    @property
    def state_space(self) -> Any:
        """The space of :meth:`state`."""
        return batch_space(self.member(0).state_space, self.num_envs)

    def state(self) -> NDArray[np.float32]:
        """``[member, ...]`` the default observation of every signal, controlled or not, with no sensors between."""
        if len(self.world.episodes) < self.num_envs:
            raise InputError("Call reset() before state().")
        return np.reshape(self.world.observe(exact=True).observation, (self.num_envs, -1))

    def view(self, observations: Any = None) -> View[Any]:
        """Default observations, or else the present ones, by name and in natural units."""
        rows = self.batch.world_rows
        if observations is None:
            if len(self.world.episodes) < self.num_envs:
                raise InputError("Call reset() before view().")
            observations = self.world.observe().observation[rows].reshape(self._rows_shape)
        return LaneView(observations, self.world.shape, functools.partial(self.world.lanes_behind, rows))

    def render(self) -> Any:
        """A picture of each member, if ``render_mode`` is ``"rgb_array"``."""
        return self.call("render") if self.render_mode == "rgb_array" else None

    def member(self, index: int) -> VectorMember:
        """One member, with a single environment's attributes: ``member(3).metrics()``, ``member(0).sumo``."""
        index = range(self.num_envs)[index]
        if index not in self._members:
            self._members[index] = VectorMember(self, index)
        return self._members[index]

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """For each member, the result of its method ``name``, or the value of that attribute."""
        values = tuple(getattr(self.member(index), name) for index in range(self.num_envs))
        is_method = callable(getattr(VectorMember, name, None))
        return tuple(method(*args, **kwargs) for method in values) if is_method else values

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """For each member, its attribute ``name``. As in Gymnasium, a method is called."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Give each member an attribute of your own: one value for all, or a list or tuple with one for each."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise InputError(f"`values` has {len(values)} entries for {self.num_envs} environments.")
        for index, value in enumerate(values):
            self.member(index).set_wrapper_attr(name, value)

    def close_extras(self, **kwargs: Any) -> None:
        """Stop the engine."""
        self.world.close()

    def _chosen(self, members: ArrayLike | None) -> list[int]:
        if members is None:
            return list(range(self.num_envs))
        numbers = np.atleast_1d(members)
        if numbers.dtype == np.bool_ and numbers.shape == (self.num_envs,):
            numbers = np.flatnonzero(numbers)
        valid = numbers.dtype.kind in "iu" and numbers.ndim == 1 and numbers.size > 0
        if not valid or numbers.min() < 0 or numbers.max() >= self.num_envs:
            raise InputError(f"`members` is one or more of 0 to {self.num_envs - 1}, not {members!r:.80}.")
        return list(numbers.tolist())

    def _member_rewards(self, rewards: NDArray[np.float64], info: Info) -> NDArray[np.float64]:
        """The rewards that ``step`` returns, from those of the rows."""
        return rewards

    def _info(self, out: Outcome) -> Info:
        everyone = self._everyone.copy()
        return {
            "applied": out.applied.reshape(self._rows_shape),
            "_applied": everyone,
            "action_mask": out.mask.reshape(self._rows_shape).copy(),
            "_action_mask": everyone,
        }

    def _end_episodes(self, out: Outcome, over: NDArray[np.bool_]) -> tuple[Outcome, NDArray[np.bool_], Info]:
        """Report the episodes that this step ended, and start those that ``autoreset_mode`` asks for."""
        ended_before = self._ended
        ended_now = over & ~ended_before
        self._ended = over.copy()
        same_step = self._mode == AutoresetMode.SAME_STEP
        finals = self.batch.task.observations(out, self.batch.leading) if same_step else None
        info: Info = {}
        for member in np.flatnonzero(ended_now).tolist():
            last: Info = {"metrics": self.world.metrics(member)}
            if same_step:
                last = {"final_obs": select(finals, member), "final_info": last}
            info = self._add_info(info, last, member)
        restarted = np.flatnonzero(ended_now if same_step else ended_before).tolist()
        if restarted and self._mode != AutoresetMode.DISABLED:
            out = self._restart(dict.fromkeys(restarted), out=out)
        return out, ended_now, self._info(out) | info

    def _restart(
        self, seeds: Mapping[int, int | None], modes: ArrayLike | None = None, out: Outcome | None = None
    ) -> Outcome:
        chosen = {}
        for member, seed in seeds.items():
            if seed is not None or member not in self._seed_states:
                generator = seeding.np_random(seed)[0]
            else:
                generator = self._generator
                generator.bit_generator.state = self._seed_states[member]
            chosen[member] = int(generator.integers(SEEDS)) if seed is None else seed
            self._seed_states[member] = dict(generator.bit_generator.state)
        out = self.batch.reset(chosen, modes, out)
        self._ended[list(seeds)] = False
        return out


class IntersectionVectorEnv(BatchEnv):
    """``num_envs`` of ``dynalane/Intersection-v0``: in compiled threads, or on SUMO in worker processes.

    Every array of :class:`~dynalane.envs.single.IntersectionEnv` gains a first axis for the members. Member ``i`` of
    ``reset(seed=s)`` runs just as a single environment does after ``reset(seed=s + i)``; ``seed`` may also be a list
    or an array. ``options["modes"]`` is ``[lane]`` or ``[member, lane]``, and holds for that reset alone.
    :meth:`call`, :meth:`get_attr` and :meth:`member` reach what a single environment has.

    Args:
        members: For each member, the settings that differ from the shared ones, such as its own
            ``scenario``, ``scale`` or ``drivers``.
        autoreset_mode: Any of Gymnasium's three. With ``DISABLED``, a member whose episode is over stands still until
            ``options["reset_mask"]`` names it.
        **settings: As for ``IntersectionEnv``.
    """

    def __init__(
        self,
        num_envs: int = 1,
        scenario: ScenarioLike = "tidal",
        *,
        members: Sequence[Mapping[str, Any]] | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        batch = Batch(scenario, num_envs, members, False, **settings)
        super().__init__(batch, batch.padded_action_space(), autoreset_mode)


class NetworkVectorEnv(BatchEnv):
    """``num_envs`` of ``dynalane/Network-v0``, as :class:`IntersectionVectorEnv` is of one junction.

    Observations are ``[member, signal, feature]``, actions ``[member, signal, 1 + dynamic lanes]``, rewards
    ``[member]`` and ``info["rewards"]`` ``[member, signal]``. ``members`` must have the same number of signals.
    ``junction_spec``, and the views that ``observation`` and ``reward`` are given, have all the signals of the first
    member, then those of the next.

    Args:
        **settings: As for :class:`~dynalane.envs.single.NetworkEnv`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        scenario: ScenarioLike = "grid",
        *,
        members: Sequence[Mapping[str, Any]] | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        batch = Batch(scenario, num_envs, members, True, **settings)
        super().__init__(batch, batch.network_action_space(), autoreset_mode)
        self._lane_shares = batch.lane_shares()

    def _member_rewards(self, rewards: NDArray[np.float64], info: Info) -> NDArray[np.float64]:
        info["rewards"] = by_signal = rewards.reshape(self._lane_shares.shape)
        info["_rewards"] = info["_applied"]
        return np.vecdot(by_signal, self._lane_shares)  # type: ignore[no-any-return]
