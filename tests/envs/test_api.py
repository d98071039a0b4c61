"""The Gymnasium and SB3 environments of one junction, on both engines."""

import os
import signal
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from dynalane.envs.wrappers import DiscreteAction
from dynalane.errors import InputError, SimulatorError

ID = "dynalane/Intersection-v0"
ENGINES = pytest.mark.parametrize("engine", ["sumo", "fast"])


def actions(steps, *batch):
    return np.random.default_rng(0).integers([8, 2, 2, 2, 2], size=(steps, *batch, 5))


def rollout(env, seed, chosen):
    return np.array([env.reset(seed=seed)[0], *(env.step(action)[0] for action in chosen)])


@ENGINES
def test_both_checkers_pass_without_a_warning(engine):
    from stable_baselines3.common.env_checker import check_env as sb3_check_env

    with gym.make(ID, engine=engine, duration_s=100) as env, warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped)
        sb3_check_env(env)
        sb3_check_env(DiscreteAction(env))


def test_live_sumo_environments_are_independent_and_agree():
    with gym.make(ID) as first, gym.make(ID) as second, gym.make(ID, scenario="balanced") as other:
        for env, seed in ((first, 5), (second, 5), (other, 6)):
            env.reset(seed=seed)
        for action in actions(40):
            one, _, two = (env.step(action)[0] for env in (first, other, second))
            assert (one == two).all()
        assert first.unwrapped.view(one).vehicles.sum() > 50


def test_both_engines_get_the_same_vehicles():
    chosen = actions(60)
    with gym.make(ID) as sumo, gym.make(ID, engine="fast") as fast:
        arrivals = [env.unwrapped.view(rollout(env, 9, chosen)).arrivals for env in (sumo, fast)]
    assert arrivals[0].sum() > 300 and (arrivals[0] == arrivals[1]).all()


@ENGINES
def test_rewards_add_up_to_the_queue_and_no_traffic_is_finite(engine):
    with gym.make(ID, engine=engine, duration_s=300) as env:
        env.reset(seed=0)
        steps = [env.step(action) for action in actions(60)]
        assert [step[3] for step in steps] == [False] * 59 + [True] and not any(step[2] for step in steps)
        assert -np.mean([step[1] for step in steps]) == pytest.approx(steps[-1][4]["metrics"]["queue"])
    with gym.make(ID, engine=engine, duration_s=5, scale=0) as env:
        env.reset()
        assert set(env.step(np.zeros(5, int))[4]["metrics"].values()) == {0}


def test_forbidden_requests_are_overridden_and_masks_say_which():
    with gym.make(ID, engine="fast") as env:
        env.reset(seed=0)
        overridden = 0
        for action in actions(600):
            mask = env.unwrapped.action_masks()
            allowed = mask[action + np.array([0, 8, 10, 12, 14])]
            applied = env.step(action)[4]["applied"]
            assert ((applied == action) == allowed).all()
            overridden += (~allowed).sum()
        assert overridden > 500
        with pytest.raises(InputError, match="phase below 8"):
            env.step(np.array([8, 0, 0, 0, 0]))


def test_a_mode_is_held_and_the_alone_phase_waits_for_it():
    with gym.make(ID, engine="fast") as env:
        seen = env.unwrapped.view(env.reset(seed=0)[0])
        changes = []
        for step in range(700):
            before = seen.mode[0]
            observation, _, _, _, info = env.step(np.array([step // 4 % 4, 1 - before, 0, 0, 0], int))
            seen = env.unwrapped.view(observation)
            changes += [seen.elapsed_s] * int(seen.mode[0] != before)
            assert not info["action_mask"][4] or (seen.mode[0] and not seen.clearing[0]) or seen.phase[4]
    assert len(changes) > 5 and min(np.diff(changes)) >= 300


def test_own_observation_and_reward():
    hooks = {"observation": lambda seen: seen.waiting[:, :8], "reward": lambda seen, _: -seen.waiting.sum(-1)}
    with gym.make(ID, engine="fast", lanes="L S R", **hooks) as env:
        env.reset(seed=0)
        observation, reward, *_ = [env.step(np.array([0])) for _ in range(18)][-1]
    assert observation.shape == env.observation_space.shape == (8,) and reward <= -observation.sum() < 0


@pytest.mark.parametrize(
    ("engine", "members", "threads"), [("fast", 70, 2), ("fast", 3, 1), ("sumo", 2, None)]
)
def test_a_member_runs_as_a_single_environment_does_through_its_autoreset(engine, members, threads):
    settings = {"engine": engine, "duration_s": 100, "scenario": "random" if engine == "fast" else "tidal"}
    envs, chosen = gym.make_vec(ID, members, threads=threads, **settings), actions(30, members)
    batch = rollout(envs, 11, chosen)[:, -1]
    envs.close()
    with gym.make(ID, **settings) as env:
        assert (batch[:21] == rollout(env, 10 + members, chosen[:20, -1])).all()
        assert (batch[21:] == rollout(env, None, chosen[21:, -1])).all()


def test_members_have_their_own_demand_drivers_and_length():
    members = [{}, {"scale": 0.5}, {"drivers": {"reaction_s": 2.0}}, {"duration_s": 50}]
    envs = gym.make_vec(
        ID, 4, engine="fast", duration_s=1200, members=members, autoreset_mode=AutoresetMode.DISABLED
    )
    envs.reset(seed=[1] * 4)
    steps = [envs.step(np.tile([step // 4 % 4, 0, 0, 0, 0], (4, 1))) for step in range(240)]
    assert steps[9][3].tolist() == [False, False, False, True]
    metrics = steps[-1][4]["metrics"]
    assert metrics["demand"][0] == metrics["demand"][2] > 1.8 * metrics["demand"][1]
    assert metrics["queue"][1] < metrics["queue"][0] < metrics["queue"][2]


def test_the_sb3_adapter_bootstraps_from_the_true_last_observation():
    from dynalane.envs.sb3 import Sb3VecEnv

    envs, chosen = Sb3VecEnv(2, engine="fast", duration_s=50), actions(10, 2)
    envs.seed(3)
    envs.reset()
    observations, _, dones, infos = [envs.step(action) for action in chosen][-1]
    with gym.make(ID, engine="fast", duration_s=50) as env:
        assert (infos[1]["terminal_observation"] == rollout(env, 4, chosen[:, 1])[-1]).all()
    assert dones.all() and infos[1]["TimeLimit.truncated"] and infos[1]["metrics"]["demand"] > 0
    assert (envs.envs.view(observations).elapsed_s == 0).all()


def test_ppo_trains_with_an_evaluation_environment_on_sumo():
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.monitor import Monitor

    with gym.make(ID, duration_s=150) as env, Monitor(gym.make(ID, duration_s=150)) as judge:
        callback = EvalCallback(judge, eval_freq=50, n_eval_episodes=1, verbose=0)
        PPO("MlpPolicy", env, n_steps=64, batch_size=32, n_epochs=1).learn(128, callback)
    assert -200 < callback.last_mean_reward < 0


def test_a_dead_sumo_is_an_error_and_the_next_reset_recovers():
    envs = gym.make_vec(ID, 2)
    expected = rollout(envs, 0, actions(3, 2))
    pids = [host.process.pid for host in envs.world.engine.hosts.values()]
    os.kill(pids[0], signal.SIGKILL)
    with pytest.raises(SimulatorError, match="died"):
        envs.step(actions(1, 2)[0])
    assert not any(map(psutil.pid_exists, pids))
    assert (rollout(envs, 0, actions(3, 2)) == expected).all()
    envs.close()


def test_no_worker_outlives_a_killed_parent():
    script = f"import gymnasium, dynalane; e = gymnasium.make_vec('{ID}', 2); e.reset(); print(); input()"
    with subprocess.Popen(
        [sys.executable, "-u", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        parent.kill()
    _, alive = psutil.wait_procs(children, timeout=20)
    assert len(children) == 2 and all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


@ENGINES
def test_memory_and_descriptors_stay_flat_over_500_resets(engine):
    process = psutil.Process()
    with gym.make(ID, engine=engine, end="00:02") as env:
        sizes = []
        for resets in (50, 500):
            for _ in range(resets):
                rollout(env, None, actions(1))
            sizes.append((process.memory_info().rss, process.num_fds()))
    assert sizes[1][0] - sizes[0][0] < 15e6 and sizes[1][1] <= sizes[0][1]


@ENGINES
def test_a_frame_shows_vehicles_and_each_lanes_mode(engine):
    with gym.make(ID, engine=engine, render_mode="rgb_array") as env:
        env.reset(seed=0, options={"modes": [1, 0, 1, 0]})
        for _ in range(20):
            env.step(np.array([0, 1, 0, 1, 1]))
        frame = env.render()
    assert frame.shape == (720, 720, 3) and frame.dtype == np.uint8
    for colour in [(230, 120, 20), (40, 110, 220), (165, 205, 255), (255, 205, 140)]:
        assert (frame == colour).all(-1).sum() > 200


def test_importing_the_package_and_asking_for_help_load_nothing_heavy():
    script = (
        "import sys; from dynalane.experiments.cli.main import cli; cli(['--help'], standalone_mode=False);"
        "print(sorted({'torch', 'libsumo', 'numba', 'pandas', 'sumolib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith(
        "[]\n"
    )
