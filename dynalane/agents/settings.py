"""The settings of the learning methods."""

import math
from typing import Literal

from dynalane.errors import InputError
from dynalane.settings import Settings


class QSettings(Settings, frozen=True, kw_only=True):
    """How an agent learns from replay.

    Attributes:
        envs: Environments stepped together on the fast engine.
        updates: Gradient steps for each step of them all.
        memory: Steps of single junctions kept for replay.
        target_rate: How far the target network moves towards the online one in each update.
        explore_phase: The chance of a random phase, at the start and from halfway; ``explore_lane`` likewise.
    """

    envs: int = 64
    batch: int = 256
    updates: float = 1.0
    memory: int = 300_000
    learning_rate: float = 2e-3
    target_rate: float = 0.02
    explore_phase: tuple[float, float] = (0.3, 0.02)
    explore_lane: tuple[float, float] = (0.2, 0.03)

    def __post_init__(self) -> None:
        self.require(envs=(1, 4096), batch=(8, 65536), updates=(0.01, 100), memory=(1000, 5_000_000))
        self.require(learning_rate=(0, 1), target_rate=(0, 1))


class Sb3Settings(Settings, frozen=True, kw_only=True):
    """One of Stable-Baselines3's algorithms.

    Attributes:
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


SB3_PRESETS = {
    "sb3-dqn": Sb3Settings(algorithm="dqn", envs=128, steps=6, batch=256, gamma=0.97, learning_rate=5e-4),
    "sb3-ppo": Sb3Settings(
        algorithm="ppo", envs=256, steps=32, batch=1024, epochs=1, gamma=0.98, learning_rate=2e-3, entropy=0.0
    ),
    "sb3-a2c": Sb3Settings(algorithm="a2c", envs=128, steps=8, learning_rate=2e-3, entropy=0.0),
    "sb3-maskable-ppo": Sb3Settings(
        algorithm="maskable-ppo", envs=256, steps=32, batch=1024, epochs=2, gamma=0.98
    ),
}
