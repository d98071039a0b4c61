"""Many junctions as one Gymnasium ``VectorEnv``: what ``gym.make_vec`` returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from dynalane.envs.control.features import View
from dynalane.envs.control.step import Outcome
from dynalane.envs.intersection import check_render_mode, single_junction
from dynalane.envs.scenarios.load import ScenarioLike, load_scenario
from dynalane.envs.spec import Spec
from dynalane.envs.task import ObservationFn, RewardFn, Task
from dynalane.envs.world import MAX_MEMBERS, SEEDS, World
from dynalane.errors import InputError


class IntersectionVectorEnv(VectorEnv[Any, Any, Any]):
    """``num_envs`` junctions, stepped together: in compiled threads, or on SUMO in worker processes.

    Member ``i`` of ``reset(seed=s)`` runs just as a single environment does after ``reset(seed=s + i)``.

    Args:
        members: For each member, the settings that differ from the shared ones, such as its own
            ``scenario``, ``scale`` or ``drivers``.
        threads: For the fast engine; by default, one for each core.
        autoreset_mode: Any of Gymnasium's three.
        max_episode_steps: Truncate episodes after this many steps.
        **settings: As for ``IntersectionEnv``.
    """

    def __init__(
        self,
        num_envs: int = 1,
        scenario: ScenarioLike = "tidal",
        *,
        engine: str = "sumo",
        members: Sequence[Mapping[str, Any]] | None = None,
        threads: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        sumo_args: Sequence[str] = (),
        observation: ObservationFn | None = None,
        reward: RewardFn | None = None,
        **settings: Any,
    ) -> None:
        if members is not None and len(members) != num_envs:
            raise InputError(f"members has {len(members)} entries for {num_envs} environments.")
        if num_envs > max(MAX_MEMBERS.values()):
            raise InputError(f"A batch has at most {max(MAX_MEMBERS.values())} environments, not {num_envs}.")
        shared = {"scenario": scenario, **settings}
        scenarios = [single_junction(load_scenario(**{**shared, **own})) for own in members or [{}]]
        self.num_envs, self.render_mode = num_envs, check_render_mode(render_mode)
        self.world = World(
            scenarios if members else scenarios * num_envs,
            engine,
            gui=render_mode == "human",
            sumo_args=sumo_args,
            threads=threads,
        )
        self._mode, self._max_steps = AutoresetMode(autoreset_mode), max_episode_steps
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 10, "autoreset_mode": self._mode}
        self._task = task = Task(self.world.shape, observation, reward)
        self.single_observation_space, self.single_action_space = task.observation_space, task.action_space
        self.observation_space = batch_space(task.observation_space, num_envs)
        self.action_space = batch_space(task.action_space, num_envs)
        self._generators: dict[int, np.random.Generator] = {}
        self._ended = np.zeros(num_envs, np.bool_)
        self._masks = np.ones((num_envs, task.action_space.nvec.sum()), np.bool_)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes: in every member, or in those of ``options["reset_mask"]``."""
        seeds = (
            seed
            if isinstance(seed, Sequence)
            else [None if seed is None else int(seed) + n for n in range(self.num_envs)]
        )
        if len(seeds) != self.num_envs:
            raise InputError(f"{len(seeds)} seeds were given for {self.num_envs} environments.")
        chosen = np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs))).tolist()
        out = self._restart({member: seeds[member] for member in chosen})
        return self._task.observations(out), self._info(out)

    def step(self, actions: Any) -> tuple[Any, Any, NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]:
        """Run every member until its next decision."""
        out = self.world.step(actions)
        rewards, ended = self._task.rewards(out), self.world.over()
        info: dict[str, Any] = {}
        if ended.any():
            ended, rewards, info = self._end_episodes(out, ended, rewards.copy())
        return (
            self._task.observations(out),
            rewards,
            np.zeros(self.num_envs, np.bool_),
            ended,
            self._info(out) | info,
        )

    def action_masks(self) -> NDArray[np.bool_]:
        """``[member, phases + 2 * dynamic lanes]``: what the next actions may choose."""
        return self._masks.copy()

    @property
    def junction_spec(self) -> Spec:
        """What a controller's ``reset`` takes. It holds until a member starts a new episode."""
        return self.world.spec()

    def view(self, observations: Any) -> View[Any]:
        """The default observations by name and in natural units."""
        return View(observations, self.world.shape)

    def render(self) -> Any:
        """A picture of each member, if ``render_mode`` is ``"rgb_array"``."""
        from dynalane.envs.drawing import draw

        return (
            tuple(draw(self.world, n) for n in range(self.num_envs))
            if self.render_mode == "rgb_array"
            else None
        )

    def close_extras(self, **kwargs: Any) -> None:
        """Stop the engine."""
        self.world.close()

    def _info(self, out: Outcome) -> dict[str, Any]:
        self._masks, everyone = out.mask, np.ones(self.num_envs, np.bool_)
        return {
            "applied": out.applied,
            "_applied": everyone,
            "action_mask": out.mask.copy(),
            "_action_mask": everyone,
        }

    def _end_episodes(self, out: Outcome, over: Any, rewards: Any) -> tuple[Any, Any, dict[str, Any]]:
        waiting, ended = self._ended.copy(), over & ~self._ended
        info: dict[str, Any] = {}
        self._ended = over.copy()
        finals = self._task.observations(out)
        for member in np.flatnonzero(ended).tolist():
            last: dict[str, Any] = {"metrics": self.world.metrics(member)}
            if self._mode == AutoresetMode.SAME_STEP:
                last = {"final_obs": finals[member].copy(), "final_info": last}
            info = self._add_info(info, last, member)
        if self._mode != AutoresetMode.DISABLED:
            restarted = ended if self._mode == AutoresetMode.SAME_STEP else waiting
            self._restart(dict.fromkeys(np.flatnonzero(restarted).tolist()), out)
        rewards[waiting] = 0
        return ended, rewards, info

    def _restart(self, seeds: dict[int, int | None], out: Outcome | None = None) -> Outcome:
        chosen = {}
        for member, seed in seeds.items():
            if seed is not None or member not in self._generators:
                self._generators[member] = seeding.np_random(None if seed is None else int(seed))[0]
            chosen[member] = int(self._generators[member].integers(SEEDS)) if seed is None else seed
        out = self.world.reset(chosen, out)
        self._ended[list(seeds)] = False
        if self._max_steps:
            junction = self.world.state.junction
            junction["duration_s"] = np.minimum(junction["duration_s"], junction["step_s"] * self._max_steps)
        return out
