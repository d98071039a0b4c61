"""What every scenario can do."""

import abc
import datetime as dt
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dynalane.envs.control.timing import Timing
from dynalane.envs.episode import Episode
from dynalane.envs.scenarios.overrides import Options, as_settings
from dynalane.flows.importers import ReadOptions
from dynalane.sumo_networks.topology import Network


class Scenario(abc.ABC):
    """A family of episodes, one for each seed.

    Attributes:
        synthetic: Whether the demand is made up rather than counted or supplied.
        days: The counted days that episodes draw from.
        passed_over: The days that were asked for but cannot be simulated, each with the reason.
        repeats_vehicles: Whether every seed has much the same vehicles, unless ``vary`` is set.
    """

    synthetic = False
    days: Sequence[dt.date] = ()
    passed_over: Mapping[dt.date, str] = {}
    site: str | None = None
    repeats_vehicles = False

    def __init__(self, name: str, options: Options) -> None:
        if options.counts is None:
            options.refuse("match", because="there are no `counts`")
        if not isinstance(options.counts, str | os.PathLike) and options.reading != ReadOptions():
            options.refuse("reading", because="`counts` names no file to read")
        if not self.repeats_vehicles:
            options.refuse("vary", because="each seed draws its own vehicles already")
        self.name = name
        self.options = options
        self.timing = as_settings(options.timing, Timing)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Scenario":
        """A scenario never changes, so copies of an environment share it."""
        return self

    @property
    def sumo_only(self) -> str:
        """What in its files only SUMO runs, in words that follow "cannot run"; empty if nothing."""
        return ""

    @abc.abstractmethod
    def networks(self) -> Sequence[Network]:
        """Every network that an episode may use. They all have the same number of signals."""

    @abc.abstractmethod
    def episode(self, seed: int) -> Episode:
        """The episode of ``seed``."""

    def _basics(self, network: Network, seed: int, duration_s: int) -> dict[str, Any]:
        """The fields that every kind of episode has."""
        own = {"timing": self.timing, "saturation_loss": self.options.saturation_loss or 0.0}
        return {"network": network, "seed": seed, "duration_s": duration_s, **own}

    def files_read(self) -> list[Path]:
        """The user's files that the scenario depends on."""
        return [
            Path(name)
            for name in (self.name, self.options.counts)
            if isinstance(name, str | Path) and Path(name).is_file()
        ]

    def described(self) -> dict[str, Any]:
        """The scenario's name and settings, as JSON values."""
        return {"name": self.name, "synthetic": self.synthetic, **self.options.described()}
