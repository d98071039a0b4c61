"""``dynalane/Intersection-v0``: one junction as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from dynalane.envs.control.features import View
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.load import ScenarioLike, load_scenario
from dynalane.envs.spec import Spec
from dynalane.envs.task import ObservationFn, RewardFn, Task
from dynalane.envs.world import SEEDS, World
from dynalane.errors import InputError
from dynalane.sumo_networks.tools import has_display

# Checkers open every mode that is declared, so SUMO-GUI is declared only where it can open.
RENDERING = {"render_modes": ["rgb_array", "human"] if has_display() else ["rgb_array"], "render_fps": 10}


class IntersectionEnv(gym.Env[NDArray[np.float32], NDArray[np.int64]]):
    """Signal and lane control of one junction; ``docs/environment.md`` is the full reference.

    **Action:** ``[phase, mode, mode, ...]``, with 0 (straight) or 1 (left) for each dynamic lane. A request that
    the rules forbid is overridden, and ``info["applied"]`` shows what stands. **Observation:** a flat ``Box``;
    :meth:`view` names its parts. **Reward:** minus the halted vehicles per stop-line lane, averaged over the
    step, counting those who wait to enter. **End:** truncation at ``duration_s``, with ``info["metrics"]``.

    Args:
        scenario: A built-in name, a ``.toml`` or a ``.sumocfg``.
        engine: ``"sumo"`` or ``"fast"``.
        render_mode: ``"rgb_array"``, or ``"human"`` to run in SUMO-GUI.
        sumo_args: More options for SUMO, such as its own outputs.
        observation: Your own observation, as a function of the named view.
        reward: Your own reward, as a function of the named view and the default reward.
        **settings: Fields of ``scenarios.overrides.Options``: ``lanes``, ``counts``, ``day``, ``duration_s``, ...
    """

    metadata = {**RENDERING}  # noqa: RUF012

    def __init__(
        self,
        scenario: ScenarioLike = "tidal",
        *,
        engine: str = "sumo",
        render_mode: str | None = None,
        sumo_args: Sequence[str] = (),
        observation: ObservationFn | None = None,
        reward: RewardFn | None = None,
        **settings: Any,
    ) -> None:
        self.render_mode = check_render_mode(render_mode)
        loaded = single_junction(load_scenario(scenario, **settings))
        self.world = World([loaded], engine, gui=render_mode == "human", sumo_args=sumo_args)
        self._task = Task(self.world.shape, observation, reward)
        self.observation_space, self.action_space = self._task.observation_space, self._task.action_space
        self._mask = np.ones(self._task.action_space.nvec.sum(), np.bool_)
        self._over = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        """Start the episode of ``seed``, or else of the next seed drawn. ``options["modes"]`` presets the lanes."""
        super().reset(seed=seed)
        out = self.world.reset({0: int(self.np_random.integers(SEEDS)) if seed is None else seed})
        if options and "modes" in options:
            out = self.world.start_in([options["modes"]])
        self._mask, self._over = out.mask[0], False
        return self._task.observations(out)[0], {
            "applied": out.applied[0],
            "action_mask": self.action_masks(),
        }

    def step(
        self, action: NDArray[np.int64]
    ) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        """Run until the next decision."""
        if self._over:
            raise gym.error.ResetNeeded("The episode is over: call reset().")
        out = self.world.step(action)
        self._mask, self._over = out.mask[0], self.world.is_over(0)
        info: dict[str, Any] = {"applied": out.applied[0], "action_mask": self._mask.copy()}
        if self._over:
            info["metrics"] = self.world.metrics(0)
        return self._task.observations(out)[0], self._task.rewards(out).item(0), False, self._over, info

    def action_masks(self) -> NDArray[np.bool_]:
        """What the next action may choose: one flag for each phase, then two for each dynamic lane."""
        return self._mask.copy()

    @property
    def junction_spec(self) -> Spec:
        """What a controller's ``reset`` takes, as a batch of one."""
        return self.world.spec()

    def view(self, observation: NDArray[np.float32]) -> View[Any]:
        """The default observation by name and in natural units, such as ``view(obs).waiting``."""
        return View(observation, self.world.shape)

    def render(self) -> Any:
        """A picture of the junction, if ``render_mode`` is ``"rgb_array"``. It needs no display."""
        from dynalane.envs.drawing import draw

        return draw(self.world, 0) if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """Stop the simulator, which then finishes its output files."""
        self.world.close()


def check_render_mode(mode: str | None) -> str | None:
    """``mode``, if it is one that the environments have."""
    if mode not in (None, "rgb_array", "human"):
        raise InputError(f'render_mode is "rgb_array", "human" or None, not {mode!r}.')
    return mode


def single_junction(scenario: Scenario) -> Scenario:
    """``scenario``, if it has exactly one signal."""
    if (signals := len(scenario.networks()[0].signals)) != 1:
        raise InputError(f"{scenario.name} has {signals} signals. Use dynalane.parallel_env for it.")
    return scenario
