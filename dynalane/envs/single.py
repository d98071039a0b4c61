"""The environments that ``gym.make`` returns: one junction, or one network."""

import inspect
import math
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TimeLimit

from dynalane.envs.batch import RENDERING, Batch, as_seed, reset_options
from dynalane.envs.control.step import Outcome
from dynalane.envs.member import Member
from dynalane.envs.scenarios.load import ScenarioLike
from dynalane.envs.snapshots import Snapshot, take_snapshot
from dynalane.envs.world import SEEDS

_NOT_RUNNING = "No episode is running: call reset()."


class _SingleEnv(Member, gym.Env[Any, Any]):
    """A batch of one, with no axis for its members."""

    metadata = {**RENDERING}  # noqa: RUF012

    def __init__(self, scenario: ScenarioLike, network: bool, settings: dict[str, Any]) -> None:
        settings = {"max_episode_steps": _step_limit_of_make(), **settings}
        super().__init__(Batch(scenario, None, None, network, **settings), 0)
        self._task = self._batch.task
        self._running = False
        self._time_limit: TimeLimit[Any, Any] | None = None
        self.observation_space = self._task.observation_space(self._batch.leading)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start the episode of ``seed``, or else of the next seed drawn. ``options["modes"]`` presets the lanes."""
        modes = reset_options(options, ["modes"]).get("modes")
        seed = as_seed(seed)
        super().reset(seed=seed)
        out = self._batch.reset({0: int(self.np_random.integers(SEEDS)) if seed is None else seed}, modes)
        self._running = True
        if self.world.max_steps:
            self._time_limit = _calling_time_limit() or self._time_limit
        return self._presented(out)

    def snapshot(self) -> Snapshot:
        """The environment as it stands, for :meth:`restore`. It needs the fast engine."""
        return take_snapshot(self.world, [0], [self.np_random.bit_generator.state])  # type: ignore[list-item]

    def restore(self, saved: Snapshot) -> tuple[Any, dict[str, Any]]:
        """Go on from a snapshot of this environment or one like it. Returns the observation and info of then."""
        out = self._batch.restore(saved, [0])
        self.np_random.bit_generator.state = saved.seed_states[0]
        self._running = not self.world.is_over(0)
        if self._time_limit:
            steps = math.ceil(self.world.elapsed_s(0) / saved.episodes[0].timing.step_s)
            self._time_limit._elapsed_steps = steps  # type: ignore[assignment]
        return self._presented(out)

    def close(self) -> None:
        """Stop the simulator, which then finishes its output files."""
        self.world.close()

    def _presented(self, out: Outcome) -> tuple[Any, dict[str, Any]]:
        leading = self._batch.leading
        info = {"applied": out.applied.reshape(*leading, -1), "action_mask": self.action_masks()}
        return self._task.observations(out, leading), info

    def _end_episode(self) -> dict[str, Any]:
        """The measures of the episode that has just ended."""
        self._running = False
        return self.metrics()


class IntersectionEnv(_SingleEnv):
    """``dynalane/Intersection-v0``: signal and lane control of one junction.

    **Action:** ``MultiDiscrete([phases, 2, 2, ...])``: a phase, then 0 (straight) or 1 (left) for each dynamic lane.
    With no dynamic lane, a bare integer will do. Anything outside the space is an error. A request that the rules
    forbid (minimum green, maximum red, a lane's hold time) is overridden.

    **Observation:** a flat ``Box`` with values near 1. :meth:`view` gives its parts in natural units:

    ============ ==============================================================================================
    For each     Names
    ============ ==============================================================================================
    movement     ``waiting``, ``vehicles``, ``moving`` (by distance), ``arrivals``, ``rate_1min``, ``rate_5min``,
                 ``backlog``, ``exit_queue``, ``green``, ``age_s``, ``lanes``
    dynamic lane ``mode``, ``clearing``, ``target_mode``, ``hold_s``
    junction     ``phase`` (one-hot), ``green_s``, ``elapsed_s``
    ============ ==============================================================================================

    **Reward:** minus the halted vehicles per stop-line lane, averaged over the step. Those who wait to enter count.

    **Start:** empty roads, the first phase green and dynamic lanes straight, or as ``options={"modes": [...]}`` says.
    ``reset(seed=n)`` plays the vehicles of seed ``n``, and later resets draw their seeds from it.

    **End:** truncation at ``duration_s`` or ``max_episode_steps``. An episode never terminates.

    **Info:** ``applied`` is the action that stands, and ``action_mask`` is :meth:`action_masks`, which
    ``action_space.sample`` accepts. The last step's ``metrics`` holds the episode's measures.

    **Copies:** ``copy.deepcopy`` and ``pickle`` work at any time on the fast engine, and between episodes on SUMO.
    On the fast engine, :meth:`snapshot` and :meth:`restore` go back in time at far less cost.

    Args:
        scenario: A built-in name, a ``.toml`` or a ``.sumocfg`` with one signal.

    Keyword Args:
        engine: ``"sumo"``, the default, or ``"fast"``.
        threads: The most that the fast engine may use; by default, one for each core.
        max_episode_steps: Truncate episodes after this many steps.
        render_mode: ``"rgb_array"``, or ``"human"`` to run in SUMO-GUI.
        sumo_args: More options for SUMO, such as its own outputs.
        observation: ``observation(view)`` gives ``[junction, ...]``, or a dict of such arrays, from a batch's view.
        reward: ``reward(view, default)`` gives ``[junction]``, from a batch's view and its default rewards.
        **settings: Fields of ``scenarios.overrides.Options``: ``lanes``, ``counts``, ``duration_s``, ``timing``, ...

    Example:
        >>> env = IntersectionEnv("tidal", engine="fast", duration_s=10)
        >>> observation, info = env.reset(seed=0, options={"modes": [1, 0, 1, 0]})
        >>> observation, reward, terminated, truncated, info = env.step([2, 1, 0, 1, 0])
        >>> info["applied"].tolist()  # the first phase has not had its minimum green
        [0, 1, 0, 1, 0]
    """

    def __init__(self, scenario: ScenarioLike = "tidal", **settings: Any) -> None:
        super().__init__(scenario, False, settings)
        self.action_space = self._batch.padded_action_space()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Run until the next decision."""
        if not self._running:
            raise gym.error.ResetNeeded(_NOT_RUNNING)
        out = self._batch.step(action)
        info = {"applied": out.applied[0], "action_mask": out.mask[0].copy()}
        if over := self.world.is_over(0):
            info["metrics"] = self._end_episode()
        task = self._task
        observation = task.observations(out, ()) if task.observation_function else out.observation[0]
        return observation, task.rewards(out).item(), False, over, info


class NetworkEnv(_SingleEnv):
    """``dynalane/Network-v0``: one agent that controls many signals, with a row of every array for each.

    ``signal_ids`` names the rows, and ``neighbours`` says which signals a road joins. All that is not stated here is
    as in :class:`IntersectionEnv`.

    **Action:** ``MultiDiscrete`` of shape ``[signal, 1 + dynamic lanes]``. ``nvec`` holds each signal's own number of
    phases, then 2 for each dynamic lane that it has and 1 for the rest. With no dynamic lanes, ``[signal]`` will do.

    **Observation:** ``[signal, feature]``, padded with zeros to the largest junction.

    **Reward:** the network's: the mean of the signals' rewards, weighted by their stop-line lanes. By default that is
    minus the halted vehicles per lane.

    **Info:** ``rewards`` has each signal's reward. ``applied`` and ``action_mask`` have a row for each signal; masks
    are padded, and rule out what a signal lacks. ``metrics`` are the whole network's.

    Args:
        scenario: A built-in name, such as ``corridor`` or ``grid-4x4``, a ``.toml`` or a ``.sumocfg``.

    Keyword Args:
        signals: The ids to control; the others keep their own programmes. By default, all.
        **settings: As for :class:`IntersectionEnv`. ``options["modes"]`` is ``[lane]`` or ``[signal, lane]``.

    Example:
        >>> env = NetworkEnv("corridor", duration_s=10)
        >>> observations, info = env.reset(seed=0)
        >>> observations, reward, _, _, info = env.step(env.action_space.sample(info["action_mask"]))
        >>> env.action_space.shape, info["rewards"].shape, env.neighbours["J1_0"]
        ((3, 5), (3,), ['J0_0', 'J2_0'])
        >>> env.close()
    """

    def __init__(self, scenario: ScenarioLike = "grid", **settings: Any) -> None:
        super().__init__(scenario, True, settings)
        self.action_space = self._batch.network_action_space()
        self._lane_shares = self._batch.lane_shares()[0]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Run until the next decision."""
        if not self._running:
            raise gym.error.ResetNeeded(_NOT_RUNNING)
        out = self._batch.step(action)
        rewards = self._task.rewards(out)
        info = {"applied": out.applied, "action_mask": out.mask.copy(), "rewards": rewards}
        if over := self.world.is_over(0):
            info["metrics"] = self._end_episode()
        return self._task.observations(out), float(rewards.dot(self._lane_shares)), False, over, info


def _calling_time_limit() -> TimeLimit[Any, Any] | None:
    """The wrapper of ``gym.make`` through which ``reset`` was called. Going back in time must turn its count back."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not TimeLimit.reset.__code__:
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def _step_limit_of_make() -> int | None:
    """The ``max_episode_steps`` of the ``gym.make`` that is constructing this environment, if one is.

    ``gym.make`` keeps that argument for a wrapper, which would cut episodes short without the environment's knowing,
    and so without their measures. Gymnasium offers no way to learn of it but its caller's arguments.
    """
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    while frame and frame.f_code.co_name == "__init__":
        frame = frame.f_back
    if frame is None or frame.f_code is not gym.make.__code__:
        return None
    limit: int | None = frame.f_locals["max_episode_steps"] or frame.f_locals["env_spec"].max_episode_steps
    return None if limit == -1 else limit  # -1 asks for no limit
