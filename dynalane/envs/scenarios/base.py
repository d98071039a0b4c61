"""What every scenario can do."""

import abc
import datetime as dt
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dynalane.envs.control.timing import Timing
from dynalane.envs.episode import Episode, with_basic_phases
from dynalane.envs.scenarios.overrides import Options, as_settings
from dynalane.envs.scenarios.protocols import PROTOCOLS
from dynalane.envs.scenarios.sensors import Sensors
from dynalane.flows.importers import ReadOptions
from dynalane.sumo_networks.topology import Network, Signal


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
        if options.protocol:
            protocol = PROTOCOLS[options.protocol]
            options = options.over(Options(timing=protocol.timing, phases=protocol.phases))
        self.timing = as_settings(options.timing, Timing)
        self.sensors = as_settings(options.sensors, Sensors)
        self.basic_phases = options.phases == "basic"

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

    def signals(self, network: Network) -> tuple[Signal, ...]:
        """The signals of one of its networks, with the phases that a controller may choose."""
        return with_basic_phases(network) if self.basic_phases else network.signals

    def _basics(self, network: Network, seed: int, duration_s: int) -> dict[str, Any]:
        """The fields that every kind of episode has."""
        return {
            "scenario": self,
            "network": network,
            "seed": seed,
            "duration_s": duration_s,
            "timing": self.timing,
            "basic_phases": self.basic_phases,
            "may_teleport": self.options.protocol is None,
            "saturation_loss": self.options.saturation_loss or 0.0,
        }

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
