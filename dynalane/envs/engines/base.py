"""The seam between the rules and whatever moves the vehicles."""

import abc
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dynalane.envs.control.step import Outcome
from dynalane.envs.episode import Episode


class Totals(NamedTuple):
    """What an engine has counted since the episode began."""

    demand: int
    arrived: int
    delay_s: float  # summed over all vehicles due
    max_wait_s: int
    teleports: int = 0
    collisions: int = 0


class Pose(NamedTuple):
    """Where a vehicle is, for drawing."""

    x: float  # of its front
    y: float
    heading: float  # degrees clockwise from north
    length_m: float
    turn: int


class Engine(abc.ABC):
    """Moves the vehicles of a batch of episodes, its members, under the signals and gates of a ``State``."""

    @abc.abstractmethod
    def load(self, member: int, episode: Episode) -> None:
        """Start ``episode``, whose rows of the state are already set."""

    @abc.abstractmethod
    def step(self, actions: NDArray[Any], out: Outcome) -> None:
        """Run one step of every member: each second a tick of the rules, then one of the vehicles."""

    @abc.abstractmethod
    def totals(self, member: int) -> Totals:
        """The counts so far."""

    @abc.abstractmethod
    def poses(self, member: int) -> list[Pose]:
        """Every vehicle on the road."""

    @abc.abstractmethod
    def close(self) -> None:
        """Release processes, threads and files. A later ``load`` takes new ones."""
