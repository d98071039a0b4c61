"""Many signals as a PettingZoo parallel environment."""

from collections.abc import Mapping
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding
from pettingzoo import ParallelEnv

from dynalane.envs.batch import RENDERING, Batch, as_seed, reset_options
from dynalane.envs.control.step import Outcome
from dynalane.envs.member import Member
from dynalane.envs.scenarios.load import ScenarioLike
from dynalane.envs.snapshots import Snapshot, take_snapshot
from dynalane.envs.task import select
from dynalane.envs.world import SEEDS
from dynalane.errors import InputError

Infos = dict[str, dict[str, Any]]


class ParallelNetworkEnv(Member, ParallelEnv):  # type: ignore[misc]
    """``dynalane.parallel_env``: one agent for each signal, named by its id.

    An agent acts, observes and earns as in :class:`~dynalane.envs.single.IntersectionEnv`. All agents have the same
    spaces, padded to the largest junction, so one policy can serve them all. A request for a phase or a lane that a
    junction lacks is overridden, like any other that its mask rules out. All agents are truncated together.

    **Info:** ``applied``; ``action_mask``, a tuple with a part for each entry of the action; and on the last step the
    whole network's ``metrics``.

    **Between agents:** ``neighbours`` lists the agents that a road joins each one to. ``state()``, in
    ``state_space``, is what a central critic sees.

    Args:
        scenario: A built-in name, such as ``corridor`` or ``grid-4x4``, a ``.toml`` or a ``.sumocfg``.

    Keyword Args:
        signals: The ids to control; the others keep their own programmes. By default, all.
        **settings: As for ``IntersectionEnv``. ``options["modes"]`` is ``[lane]``, ``[agent, lane]``, or a dict
            with the ``[lane]`` of some agents.
    """

    metadata = {"name": "dynalane_network_v0", **RENDERING}  # noqa: RUF012

    def __init__(self, scenario: ScenarioLike = "grid", **settings: Any) -> None:
        batch = Batch(scenario, None, None, True, **settings)
        super().__init__(batch, 0)
        self.possible_agents = list(self.signal_ids)
        self.agents: list[str] = []
        self.observation_spaces = {agent: batch.task.observation_space() for agent in self.signal_ids}
        self.action_spaces = {agent: batch.padded_action_space() for agent in self.signal_ids}
        self._mask_parts = list(starmap(slice, pairwise(accumulate(batch.choices, initial=0))))
        # Made at the first reset, so that copies of a new environment do not all play the same episodes.
        self._random: np.random.Generator | None = None

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], Infos]:
        """Start the episode of ``seed``, or else of the next seed drawn. ``options["modes"]`` presets the lanes."""
        given = {
            name: value for name, value in (options or {}).items() if name != "options"
        }  # PettingZoo's own test
        modes = reset_options(given, ["modes"]).get("modes")
        if isinstance(modes, Mapping):
            if not modes.keys() <= set(self.signal_ids):
                raise InputError(f"`modes` may name {', '.join(self.signal_ids)}, not {list(modes)}.")
            straight = [0] * self.world.shape.dynamic_lanes
            modes = [modes.get(agent, straight) for agent in self.signal_ids]
        seed = as_seed(seed)
        if seed is not None or self._random is None:
            self._random = seeding.np_random(seed)[0]
        out = self._batch.reset({0: int(self._random.integers(SEEDS)) if seed is None else seed}, modes)
        self.agents = list(self.signal_ids)
        return self._observations(out), self._infos(out)

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Run until the next decision, given an action for every agent."""
        agents = self.signal_ids
        if not self.agents or actions.keys() != self.action_spaces.keys():
            raise InputError(f"step needs a running episode and an action for each of {', '.join(agents)}.")
        rows = [actions[agent] for agent in agents]
        if not self.world.shape.dynamic_lanes:  # some agents may give a bare phase, and some a list of one
            rows = [row if isinstance(row, list) else np.atleast_1d(row) for row in rows]
        out = self._batch.step(rows)
        infos = self._infos(out)
        over = self.world.is_over(0)
        if over:
            self.agents = []
            metrics = self.metrics()
            for info in infos.values():
                info["metrics"] = dict(metrics)
                info["TimeLimit.truncated"] = True  # SuperSuit passes it to SB3, which only then bootstraps
        rewards = dict(zip(agents, self._batch.task.rewards(out).tolist(), strict=True))
        return (
            self._observations(out),
            rewards,
            dict.fromkeys(agents, False),
            dict.fromkeys(agents, over),
            infos,
        )

    def snapshot(self) -> Snapshot:
        """The environment as it stands, for :meth:`restore`. It needs the fast engine."""
        return take_snapshot(self.world, [0], [self._random.bit_generator.state] if self._random else [])  # type: ignore[list-item]

    def restore(self, saved: Snapshot) -> tuple[dict[str, Any], Infos]:
        """Go on from a snapshot of this environment or one like it. Returns the observations and infos of then."""
        out = self._batch.restore(saved, [0])
        self._random = self._random or np.random.default_rng()
        self._random.bit_generator.state = saved.seed_states[0]
        self.agents = [] if self.world.is_over(0) else list(self.signal_ids)
        return self._observations(out), self._infos(out)

    def close(self) -> None:
        """Stop the simulator."""
        self.world.close()

    def _observations(self, out: Outcome) -> dict[str, Any]:
        rows = self._batch.task.observations(out)
        if isinstance(rows, dict) or rows.ndim == 1:
            return {agent: select(rows, row) for row, agent in enumerate(self.signal_ids)}
        return dict(zip(self.signal_ids, rows, strict=True))

    def _infos(self, out: Outcome) -> Infos:
        flags = out.mask.astype(np.int8)
        masks = zip(*[flags[:, part] for part in self._mask_parts], strict=True)
        return {
            agent: {"action_mask": mask, "applied": applied}
            for agent, mask, applied in zip(self.signal_ids, masks, out.applied, strict=True)
        }
