"""Going back in time on the fast engine gives exactly what happened the first time."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

import dynalane
from dynalane.errors import InputError

JUNCTION = "dynalane/Intersection-v0"
SETTINGS = {"engine": "fast", "duration_s": 400}


def played(env, steps, seed=0):
    """All that random actions bring, across the ends of episodes."""
    env.action_space.seed(seed)
    history = []
    for _ in range(steps):
        observation, reward, _, truncated, info = env.step(env.action_space.sample())
        history.append((observation, reward, truncated, info["action_mask"], info.get("metrics")))
        if truncated is True:
            history.append(env.reset()[0])
    return history


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (JUNCTION, {"scenario": "random"}),
        (JUNCTION, {"max_episode_steps": 50, "sensors": {"noise": 0.3, "delay_s": 10, "dead": 0.2}}),
        ("dynalane/Network-v0", {"scenario": "corridor-2"}),
    ],
)
def test_the_continuation_is_the_same_even_in_later_episodes(name, settings):
    env = gym.make(name, **SETTINGS, **settings)
    env.reset(seed=3)
    last = played(env, 40, seed=1)[-1][0]
    saved = env.unwrapped.snapshot()
    first = played(env, 100)
    for snapshot in (saved, saved, copy.deepcopy(saved)):
        np.testing.assert_array_equal(env.unwrapped.restore(snapshot)[0], last)
        np.testing.assert_equal(played(env, 100), first)


def test_one_environment_is_copied_into_members_of_another_batch():
    env = gym.make(JUNCTION, **SETTINGS)
    envs = gym.make_vec(JUNCTION, 3, **SETTINGS)
    env.reset(seed=5)
    envs.reset(seed=0)
    played(env, 50)
    played(envs, 70)
    untouched = envs.member(1).metrics()
    envs.restore(pickle.loads(pickle.dumps(env.unwrapped.snapshot())), [0, 2])
    assert envs.member(1).metrics() == untouched
    twin = copy.deepcopy(envs)
    for _ in range(20):
        action = env.action_space.sample()
        observation = env.step(action)[0]
        for batch in (envs, twin):
            observations = batch.step([action, action, [1, 1, 1, 1, 1]])[0]
            np.testing.assert_array_equal(observations[0], observation)
    assert envs.member(0).metrics() == env.unwrapped.metrics() != envs.member(2).metrics()


def test_a_batch_goes_back_and_one_member_is_copied_into_all():
    envs = gym.make_vec(JUNCTION, 4, scenario="random", **SETTINGS)
    envs.reset(seed=0)
    played(envs, 60)
    saved = envs.snapshot()
    first = played(envs, 60)
    envs.restore(saved)
    np.testing.assert_equal(played(envs, 60), first)
    envs.restore(envs.snapshot(2))
    for _ in range(60):
        observations = envs.step(np.tile(envs.single_action_space.sample(), (4, 1)))[0]
        assert (observations == observations[0]).all()


def test_pettingzoo_goes_back_from_an_episodes_end():
    env = dynalane.parallel_env("corridor-2", engine="fast", duration_s=100)
    env.reset(seed=0)
    saved = env.snapshot()
    ends = []
    for _ in range(2):
        env.restore(saved)
        while env.agents:
            last = env.step(dict.fromkeys(env.agents, (1, 0, 1, 0, 1)))
        ends.append(last)
    np.testing.assert_equal(*ends)


def test_what_cannot_be_restored_is_refused():
    env = gym.make(JUNCTION, **SETTINGS).unwrapped
    with pytest.raises(InputError, match="reset"):
        env.snapshot()
    env.reset(seed=0)
    with pytest.raises(InputError, match="other roads"):
        gym.make(JUNCTION, scenario="inner", **SETTINGS).unwrapped.restore(env.snapshot())
    with pytest.raises(InputError, match="no snapshots"):
        gym.make(JUNCTION, duration_s=400).unwrapped.restore(env.snapshot())
    envs = gym.make_vec(JUNCTION, 3, **SETTINGS)
    envs.reset(seed=0)
    with pytest.raises(InputError, match="cannot be restored into 3"):
        envs.restore(envs.snapshot([0, 1]))
    with pytest.raises(InputError, match="0 to 2"):
        envs.restore(env.snapshot(), 3)
