"""A user's SB3 model is fed the inputs that it learned on, or is refused."""

import pickle

import cloudpickle
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.vec_env import VecNormalize

import dynalane
from dynalane.envs.sb3 import Sb3VecEnv
from dynalane.errors import InputError

SETTINGS = {"scenario": "tidal", "duration_s": 60}


def doubled(seen):
    return 2 * seen.flat  # of the default's size, so its shape does not give it away


def trained(observation=None, **normalizing):
    env = Sb3VecEnv(1, engine="fast", observation=observation, **SETTINGS)
    env = VecNormalize(env, **normalizing) if normalizing else env
    return A2C("MlpPolicy", env, seed=0).learn(10), env


def reloaded(model, folder):
    model.save(folder / "model.zip")
    return A2C.load(folder / "model.zip")


def inputs_in_play(controller, model):
    seen = []
    predict = model.predict
    model.predict = lambda inputs, **more: seen.append(inputs) or predict(inputs, **more)
    dynalane.run_episode(controller=controller, seed=7, engine="fast", **SETTINGS)
    return np.concatenate(seen)


def test_a_models_observation_and_normalisation_travel_with_it(tmp_path):
    model, env = trained(doubled, norm_obs=True)
    env.training = False
    env.seed(7)
    expected = [env.reset()]
    for _ in range(11):
        expected.append(env.step(model.predict(expected[-1], deterministic=True)[0])[0])
    sent = pickle.loads(cloudpickle.dumps(dynalane.Predicting(model)))
    np.testing.assert_array_equal(inputs_in_play(sent, sent.model), np.concatenate(expected))
    bare = reloaded(model, tmp_path)
    stated = dynalane.Predicting(bare, observation=doubled, normalize=env)
    np.testing.assert_array_equal(inputs_in_play(stated, bare), np.concatenate(expected))


@pytest.mark.parametrize(
    ("how", "cause"),
    [({"observation": doubled}, "another observation"), ({"norm_obs": True}, "VecNormalize")],
)
def test_a_saved_model_without_its_inputs_is_refused(how, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        dynalane.run_episode(controller=reloaded(trained(**how)[0], tmp_path), engine="fast", **SETTINGS)


def test_scaling_only_rewards_needs_nothing_said(tmp_path):
    assert dynalane.Predicting(reloaded(trained(norm_obs=False)[0], tmp_path)).normalize is False
