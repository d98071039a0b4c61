"""Many signals as a PettingZoo parallel environment."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from dynalane.envs.control.features import View
from dynalane.envs.control.step import Outcome
from dynalane.envs.intersection import RENDERING, check_render_mode
from dynalane.envs.scenarios.load import ScenarioLike, load_scenario
from dynalane.envs.spec import Spec
from dynalane.envs.task import ObservationFn, RewardFn, Task
from dynalane.envs.world import SEEDS, World
from dynalane.errors import InputError

Infos = dict[str, dict[str, Any]]


class NetworkEnv(ParallelEnv):  # type: ignore[misc]
    """One agent for each signal, named by its id.

    All agents have the same spaces, padded to the largest junction, so one policy can serve them all.
    ``info["action_mask"]`` rules out what a junction lacks. An agent's reward is its own junction's queue; the
    last step's ``info["metrics"]`` are the whole network's.

    Args:
        signals: The ids to control; the others keep their own programmes. By default, all.
        **settings: As for ``IntersectionEnv``.
    """

    metadata = {"name": "dynalane_network_v0", **RENDERING}  # noqa: RUF012

    def __init__(
        self,
        scenario: ScenarioLike = "grid",
        *,
        signals: Sequence[str] | None = None,
        engine: str = "sumo",
        render_mode: str | None = None,
        sumo_args: Sequence[str] = (),
        observation: ObservationFn | None = None,
        reward: RewardFn | None = None,
        **settings: Any,
    ) -> None:
        loaded, self.render_mode = load_scenario(scenario, **settings), check_render_mode(render_mode)
        ids = [signal.id for signal in loaded.networks()[0].signals]
        self.possible_agents = (
            ids
            if signals is None
            else list(dict.fromkeys([signals] if isinstance(signals, str) else signals))
        )
        if not self.possible_agents or set(self.possible_agents) - set(ids):
            raise InputError(f"signals must be some of {', '.join(ids)}, not {signals}.")
        self._rows = {agent: ids.index(agent) for agent in self.possible_agents}
        native = set(range(len(ids))) - set(self._rows.values())
        self.world = World([loaded], engine, gui=render_mode == "human", sumo_args=sumo_args, native=native)
        self._task = Task(self.world.shape, observation, reward)
        tasks = {
            agent: Task(self.world.shape, observation) for agent in self.possible_agents
        }  # spaces seed apart
        self.observation_spaces = {agent: task.observation_space for agent, task in tasks.items()}
        self.action_spaces = {agent: task.action_space for agent, task in tasks.items()}
        self._parts = list(starmap(slice, pairwise(accumulate(self.world.shape.choices, initial=0))))
        self._ids, self._idle = ids, [0] * len(self.world.shape.choices)
        self.agents: list[str] = []
        self._random = seeding.np_random()[0]

    def observation_space(self, agent: str) -> spaces.Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.MultiDiscrete:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], Infos]:
        """Start the episode of ``seed``, or else of the next seed drawn."""
        if seed is not None:
            self._random = seeding.np_random(seed)[0]
        out = self.world.reset({0: int(self._random.integers(SEEDS)) if seed is None else seed})
        self.agents = list(self.possible_agents)
        return self._by_agent(self._task.observations(out)), self._infos(out)

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Run until the next decision, given an action for every agent."""
        if not self.agents or actions.keys() != self._rows.keys():
            raise InputError(
                f"step needs a running episode and an action for each of {', '.join(self._rows)}."
            )
        out = self.world.step([actions.get(signal, self._idle) for signal in self._ids])
        infos, over = self._infos(out), self.world.is_over(0)
        if over:
            self.agents, metrics = [], self.world.metrics(0)
            for info in infos.values():
                info["metrics"] = dict(metrics)
        observations, rewards = (
            self._by_agent(self._task.observations(out)),
            self._by_agent(self._task.rewards(out).tolist()),
        )
        return observations, rewards, dict.fromkeys(self._rows, False), dict.fromkeys(self._rows, over), infos

    @property
    def junction_spec(self) -> Spec:
        """What a controller's ``reset`` takes: a batch with one junction for each of ``possible_agents``."""
        return self.world.spec(list(self._rows.values()))

    def view(self, observation: NDArray[np.float32]) -> View[Any]:
        """A default observation by name and in natural units."""
        return View(observation, self.world.shape)

    def render(self) -> Any:
        """A picture of the network, if ``render_mode`` is ``"rgb_array"``."""
        from dynalane.envs.drawing import draw

        return draw(self.world, 0) if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """Stop the simulator."""
        self.world.close()

    def _by_agent(self, rows: Any) -> dict[str, Any]:
        return {agent: rows[row] for agent, row in self._rows.items()}

    def _infos(self, out: Outcome) -> Infos:
        """Masks are a tuple with a part for each entry of the action, as ``MultiDiscrete.sample`` takes them."""
        flags = out.mask.view(np.int8)
        return {
            agent: {
                "action_mask": tuple([flags[row, part] for part in self._parts]),
                "applied": out.applied[row],
            }
            for agent, row in self._rows.items()
        }
