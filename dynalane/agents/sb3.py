"""Stable-Baselines3's agents as baselines: the same observation, lane action, engine and budget as MT-GAD.

SB3's own files are pickles, so only the policy's tensors and our settings are saved.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize

from dynalane.agents.controller import Predicting
from dynalane.agents.q_learning import log_reward
from dynalane.agents.settings import Sb3Settings
from dynalane.agents.trained import load_model
from dynalane.agents.training import Learner, Progress, Rewards, TrainingRun, rate_share
from dynalane.envs.control.features import HIGH, View
from dynalane.envs.sb3 import Sb3VecEnv
from dynalane.envs.world import SEEDS

_ALGORITHMS: dict[str, Any] = {"dqn": DQN, "ppo": PPO, "a2c": A2C, "maskable-ppo": MaskablePPO}
_DQN_STEPS = 8  # of every environment, in one call of learn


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


def _policy_options(settings: Sb3Settings) -> dict[str, Any]:
    return {
        "net_arch": [settings.hidden] * 2,
        "activation_fn": torch.nn.ReLU,
        "features_extractor_class": Standardised,
    }


class Sb3Agent(Predicting):
    """A trained SB3 policy as a controller."""

    def __init__(self, settings: Sb3Settings) -> None:
        observations = spaces.Box(0, HIGH, (settings.features,), np.float32)
        choices = list(settings.choices)
        actions = (
            spaces.Discrete(int(np.prod(choices)))
            if settings.algorithm == "dqn"
            else spaces.MultiDiscrete(choices)
        )
        policy = _ALGORITHMS[settings.algorithm].policy_aliases["MlpPolicy"]
        self.network = policy(observations, actions, lambda _: 0.0, **_policy_options(settings))
        super().__init__(self.network)

    @classmethod
    def load(cls, folder: Path) -> "Sb3Agent":
        """The agent in a folder that ``dynalane train`` wrote."""
        return load_model(folder, tuple(f"sb3-{name}" for name in _ALGORITHMS), Sb3Settings, cls)


class Sb3Learner(Learner):
    """Runs SB3's own ``learn`` in short stretches."""

    settings: Sb3Settings

    def __init__(self, settings: Sb3Settings, run: TrainingRun) -> None:
        dqn, members = settings.algorithm == "dqn", run.members(settings.envs)
        envs = Sb3VecEnv(
            members, discrete=dqn, scenario=run.scenario, engine=run.engine, threads=1, reward=self._reward
        )
        run.closing.callback(envs.close)
        shape = {"features": envs.observation_space.shape[0], "choices": envs.envs.world.shape.choices}  # type: ignore[index]
        self.settings = settings = msgspec.structs.replace(settings, **shape)
        self._rewards: list[Rewards] = []
        self._done = 0.0
        options: dict[str, Any] = {
            "gamma": settings.gamma,
            "learning_rate": self._learning_rate,
            "device": "cpu",
        }
        if dqn:
            options |= {
                "buffer_size": 300_000,
                "learning_starts": 5000,
                "batch_size": settings.batch,
                "train_freq": 1,
            }
            options |= {"target_update_interval": 100 * members, "n_steps": settings.steps}
        else:
            options |= {
                "n_steps": settings.steps,
                "ent_coef": settings.entropy,
                "gae_lambda": 0.9,
                "normalize_advantage": True,
            }
            options |= (
                {}
                if settings.algorithm == "a2c"
                else {
                    "batch_size": min(settings.batch, settings.steps * members),
                    "n_epochs": settings.epochs,
                }
            )
        scaled = envs if dqn else VecNormalize(envs, norm_obs=False, gamma=settings.gamma)
        self.model = _ALGORITHMS[settings.algorithm](
            "MlpPolicy", scaled, policy_kwargs=_policy_options(settings), **options
        )
        self.model.set_logger(Logger(None, []))
        seeds = run.next_seeds(envs.envs.world)
        self.model.set_random_seed(min(seeds[0], SEEDS - 1 - members))
        self.network, self.optimizer = self.model.policy, self.model.policy.optimizer
        self._stretch = members * (_DQN_STEPS if dqn else settings.steps)

    def learn(self, progress: Progress) -> Iterator[Rewards]:
        self.model.exploration_schedule = lambda _: float(np.interp(self._done, (0, 0.5), (0.2, 0.01)))
        scalers = [module for module in self.network.modules() if isinstance(module, Standardised)]
        stretches = 0
        while True:
            self._done, stretches = progress(), stretches + 1
            self.model.learn(self._stretch, reset_num_timesteps=False, log_interval=None)
            for scaler in (
                scalers if self._done < 0.3 else ()
            ):  # then they stand still, so that the policy can settle
                scaler.track(self._seen, max(1 / stretches, 0.01))
            rewards, self._rewards = self._rewards, []
            yield np.concatenate(rewards)

    def _learning_rate(self, _: float) -> float:
        return self.settings.learning_rate * rate_share(self._done)

    def _reward(self, seen: View[Any], rewards: Rewards) -> Any:
        self._rewards.append(rewards)
        self._seen = torch.as_tensor(seen.flat)
        scale = 1 - self.settings.gamma if self.settings.algorithm == "dqn" else 1
        return log_reward(torch.as_tensor(-rewards)).numpy() * scale
