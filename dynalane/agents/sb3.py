"""Stable-Baselines3's agents as baselines: the same observation, lane action, engine and budget as MT-GAD.

SB3's own files are pickles, so only the policy's tensors and our settings are saved.
"""

import math
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize

from dynalane.agents.controller import Controller
from dynalane.agents.learning.learner import (
    Learner,
    Progress,
    Rewards,
    TrainingGround,
    log_reward,
    rate_share,
)
from dynalane.agents.predicting import Predicting
from dynalane.envs.control.features import HIGH, View
from dynalane.envs.sb3 import Sb3VecEnv
from dynalane.envs.world import SEEDS
from dynalane.errors import InputError
from dynalane.settings import Settings

_ALGORITHMS: dict[str, Any] = {"dqn": DQN, "ppo": PPO, "a2c": A2C, "maskable-ppo": MaskablePPO}
_UNREAD = {"dqn": ("epochs", "entropy"), "a2c": ("epochs", "batch")}
_DQN_STEPS = 8  # of every environment, in one call of learn
_SCALING_UNTIL = 0.3  # of the training; then the statistics stand still, so that the policy can settle


class Sb3Settings(Settings, frozen=True, kw_only=True):
    """One of Stable-Baselines3's algorithms.

    Attributes:
        envs: Signals that are simulated together. On SUMO the default is one environment for each core.
        steps: Of each environment in a rollout; for DQN, of reward in a target.
        features: The size of the observation, and ``choices`` that of the action. Training fills these in.
    """

    algorithm: Literal["dqn", "ppo", "a2c", "maskable-ppo"]
    hidden: int = 128
    envs: int = 64
    steps: int = 64
    batch: int = 512
    epochs: int = 4
    gamma: float = 0.95
    learning_rate: float = 1e-3
    entropy: float = 0.003
    features: int = 0
    choices: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self.require(hidden=(4, 1024), envs=(1, 4096), steps=(1, 4096), batch=(8, 65536), epochs=(1, 100))
        self.require(gamma=(0, 0.9999), learning_rate=(0, 1), entropy=(0, 1), features=(0, 10_000))
        if math.prod(self.choices) > 10_000:
            raise InputError(f"An action with choices {self.choices} is too large.")

    def fixed(self) -> tuple[str, ...]:
        """The fields that are not the user's to choose, or that this algorithm does not read."""
        return ("algorithm", "features", "choices", *_UNREAD.get(self.algorithm, ()))


DEFAULTS = {
    "sb3-dqn": Sb3Settings(algorithm="dqn", envs=128, steps=6, batch=256, gamma=0.97, learning_rate=5e-4),
    "sb3-ppo": Sb3Settings(
        algorithm="ppo", envs=256, steps=32, batch=1024, epochs=1, gamma=0.98, learning_rate=2e-3, entropy=0.0
    ),
    "sb3-a2c": Sb3Settings(algorithm="a2c", envs=128, steps=8, learning_rate=2e-3, entropy=0.0),
    "sb3-maskable-ppo": Sb3Settings(
        algorithm="maskable-ppo", envs=256, steps=32, batch=1024, epochs=2, gamma=0.98
    ),
}


class Standardised(BaseFeaturesExtractor):
    """Scales observations by running statistics that are saved with the policy."""

    mean: torch.Tensor
    variance: torch.Tensor

    def __init__(self, observation_space: spaces.Box) -> None:
        super().__init__(observation_space, observation_space.shape[0])
        self.register_buffer("mean", torch.zeros(self.features_dim))
        self.register_buffer("variance", torch.ones(self.features_dim))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return ((observations.log1p() - self.mean) * (self.variance + 0.01).rsqrt()).clamp(-8, 8)

    def track(self, observations: torch.Tensor, rate: float) -> None:
        """Move the statistics towards those of a batch."""
        values = observations.log1p()
        self.mean.lerp_(values.mean(0), rate)
        self.variance.lerp_((values - self.mean).square().mean(0), rate)


class Sb3Agent(Predicting, Controller):
    """A trained SB3 policy as a controller."""

    def __init__(self, settings: Sb3Settings) -> None:
        observations = spaces.Box(0, HIGH, (settings.features,), np.float32)
        actions: spaces.Space[Any] = spaces.MultiDiscrete(list(settings.choices))
        if settings.algorithm == "dqn":
            actions = spaces.Discrete(math.prod(settings.choices))
        policy = _ALGORITHMS[settings.algorithm].policy_aliases["MlpPolicy"]
        self.network = policy(observations, actions, lambda _: 0.0, **_policy_options(settings))
        super().__init__(self.network)


class Sb3Learner(Learner):
    """Runs SB3's own ``learn`` in short stretches."""

    logged = ("loss", "policy_loss", "critic_loss", "entropy")
    settings: Sb3Settings

    def __init__(self, settings: Sb3Settings, ground: TrainingGround) -> None:
        is_dqn = settings.algorithm == "dqn"
        members = ground.members(settings.envs)
        envs = Sb3VecEnv(
            members,
            discrete=is_dqn,
            scenario=ground.scenario,
            engine=ground.engine,
            threads=1,
            reward=self._reward,
        )
        ground.closing.callback(envs.close)
        assert envs.observation_space.shape
        settings = msgspec.structs.replace(
            settings, features=envs.observation_space.shape[0], choices=envs.envs.world.shape.choices
        )
        self._rewards: list[Rewards] = []
        self._done = 0.0
        self._stretch = envs.num_envs * (_DQN_STEPS if is_dqn else settings.steps)
        self.model = _ALGORITHMS[settings.algorithm](
            "MlpPolicy",
            envs if is_dqn else VecNormalize(envs, norm_obs=False, gamma=settings.gamma),
            gamma=settings.gamma,
            learning_rate=lambda _: settings.learning_rate * rate_share(self._done),
            policy_kwargs=_policy_options(settings),
            device="cpu",
            **_algorithm_options(settings, envs.num_envs),
        )
        self.model.set_logger(Logger(None, []))
        self.model.set_random_seed(min(ground.seeds(1)[0], SEEDS - 1 - envs.num_envs))
        super().__init__(settings, self.model.policy, self.model.policy.optimizer)

    def learn(self, progress: Progress) -> Iterator[Rewards]:
        self.model.exploration_schedule = lambda _: float(np.interp(self._done, (0, 0.5), (0.2, 0.01)))
        scalers = [module for module in self.network.modules() if isinstance(module, Standardised)]
        stretches = 0
        while True:
            self._done = progress()
            stretches += 1
            self.model.learn(self._stretch, reset_num_timesteps=False, log_interval=None)
            self._note_losses()
            if self._done < _SCALING_UNTIL:
                for scaler in scalers:
                    scaler.track(self._seen, max(1 / stretches, 0.01))
            rewards = np.concatenate(self._rewards)
            self._rewards = []
            yield rewards

    def _note_losses(self) -> None:
        recorded = self.model.logger.name_to_value
        for ours, theirs, sign in (
            ("loss", "train/loss", 1),
            ("policy_loss", "train/policy_loss", 1),
            ("policy_loss", "train/policy_gradient_loss", 1),
            ("critic_loss", "train/value_loss", 1),
            ("entropy", "train/entropy_loss", -1),
        ):
            if theirs in recorded:
                self.note(**{ours: sign * float(recorded[theirs])})

    def _reward(self, seen: View[Any], rewards: Rewards) -> Any:
        self._rewards.append(rewards)
        self._seen = torch.as_tensor(seen.flat)
        scale = 1 - self.settings.gamma if self.settings.algorithm == "dqn" else 1
        return log_reward(-rewards) * scale


def _policy_options(settings: Sb3Settings) -> dict[str, Any]:
    return {
        "net_arch": [settings.hidden] * 2,
        "activation_fn": torch.nn.ReLU,
        "features_extractor_class": Standardised,
    }


def _algorithm_options(settings: Sb3Settings, rows: int) -> dict[str, Any]:
    if settings.algorithm == "dqn":
        return {
            "n_steps": settings.steps,
            "buffer_size": 300_000,
            "learning_starts": 5000,
            "batch_size": settings.batch,
            "train_freq": 1,
            "target_update_interval": 100 * rows,
        }
    options = {
        "n_steps": settings.steps,
        "ent_coef": settings.entropy,
        "gae_lambda": 0.9,
        "normalize_advantage": True,
    }
    if settings.algorithm == "a2c":
        return options
    return options | {"batch_size": min(settings.batch, settings.steps * rows), "n_epochs": settings.epochs}
