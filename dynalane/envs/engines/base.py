"""The seam between the rules and whatever moves the vehicles."""

import abc
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from dynalane.compiled import record
from dynalane.envs.control.state import State
from dynalane.envs.control.step import Outcome
from dynalane.envs.episode import Episode
from dynalane.envs.jams import Standing
from dynalane.envs.scenarios.base import Scenario
from dynalane.errors import InputError
from dynalane.sumo_networks.topology import Network

SIGHTING = record(i4="member lane signal movement", f4="position_m distance_m speed_ms")
"""A vehicle on the road. ``lane`` is a place in ``Engine.lane_ids``, and ``position_m`` is from its start. On an
approach, it has a ``movement`` of a ``signal``, at ``distance_m`` from the stop line; elsewhere ``movement`` is -1."""

_NO_SNAPSHOTS = 'This engine has no snapshots. Use `engine="fast"`.'


class Totals(NamedTuple):
    """What an engine has counted since the episode began. Times and stops are sums over all vehicles due."""

    demand: int
    arrived: int
    delay_s: float
    max_wait_s: int
    travel_s: float
    wait_s: float
    stops: int
    teleports: int = 0
    collisions: int = 0


class MovementTotals(NamedTuple):
    """The vehicles that have come to one movement, and the sum of their delay since the signal before."""

    vehicles: int
    delay_s: float


class Pose(NamedTuple):
    """Where a vehicle is, for drawing."""

    x: float  # of its front
    y: float
    heading: float  # degrees clockwise from north
    length_m: float
    turn: int


class EngineOptions(NamedTuple):
    """How the user wants an engine to run. ``World`` describes the fields."""

    gui: bool = False
    sumo_args: Sequence[str] = ()
    native: Collection[int] = ()
    threads: int | None = None
    quiet: bool = False


class Engine(abc.ABC):
    """Moves the vehicles of a batch of episodes, its members, under the signals and gates of a ``State``.

    An engine is copied and pickled with its world. One that cannot be at present raises ``InputError``.

    Args:
        networks: Every network that an episode may use. They have the same number of signals.
    """

    max_members: ClassVar[int]

    def __init__(self, state: State, networks: Sequence[Network], options: EngineOptions) -> None:
        self.state = state
        self.options = options
        self.signals = len(networks[0].signals)
        self.members = len(state.junction) // self.signals

    @classmethod
    def cannot_run(cls, scenario: Scenario, options: EngineOptions) -> str:
        """What it lacks for ``scenario`` with ``options``, in words that follow "cannot run"; empty if nothing."""
        return ""

    @classmethod
    def batch_size(cls, wanted: int) -> int:
        """How many of ``wanted`` members are worth running side by side."""
        return min(wanted, cls.max_members)

    @abc.abstractmethod
    def load(self, member: int, episode: Episode) -> None:
        """Start ``episode``, whose rows of the state are already set."""

    def resume(self, member: int, episode: Episode) -> None:  # noqa: B027 (a copy usually has all that it needs)
        """Tell a fresh copy of an engine which episode a member was in."""

    def save(self, members: list[int]) -> Any:
        """All that it holds of ``members``, apart from their rows of the state."""
        raise InputError(_NO_SNAPSHOTS)

    def restore(self, saved: Any, members: list[int]) -> None:
        """Put each member that was saved into one of ``members``, or a single one into them all."""
        raise InputError(_NO_SNAPSHOTS)

    def copy_members(self, sources: NDArray[Any], targets: NDArray[Any]) -> None:
        """Make each target the same as its source, whose episode it is in already."""
        raise InputError(_NO_SNAPSHOTS)

    @abc.abstractmethod
    def step(self, actions: NDArray[Any], out: Outcome) -> None:
        """Run one step of every member: each second a tick of the rules, then one of the vehicles."""

    @abc.abstractmethod
    def totals(self, member: int) -> Totals:
        """The counts so far."""

    @abc.abstractmethod
    def movement_totals(self, member: int) -> Mapping[tuple[int, int], MovementTotals]:
        """The counts so far by (signal, movement), where there are any."""

    @abc.abstractmethod
    def standing(self, member: int, at_least_s: int) -> list[Standing]:
        """The vehicles that have now stood for ``at_least_s`` without a break, and what holds each."""

    @abc.abstractmethod
    def poses(self, member: int) -> list[Pose]:
        """Every vehicle on the road."""

    @abc.abstractmethod
    def lane_ids(self, network: Network) -> list[str]:
        """The lanes of ``network``, in the order in which :meth:`sightings` numbers them."""

    @abc.abstractmethod
    def sightings(self) -> NDArray[Any]:
        """A ``SIGHTING`` of every vehicle on the roads of every member, but for buses at their stops."""

    def sumo(self, member: int) -> Any:
        """The member's own SUMO, with TraCI's domains and functions."""
        raise InputError('This engine runs no SUMO. Use `engine="sumo"`.')

    @abc.abstractmethod
    def close(self) -> None:
        """Release processes, threads and files. A later ``load`` takes new ones."""
