"""Scenario files: TOML, in which an unknown key is an error."""

import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dynalane.envs.control.timing import Timing
from dynalane.envs.scenarios.overrides import MAX_DURATION_S, Options
from dynalane.errors import InputError
from dynalane.flows.demand import Demand
from dynalane.flows.drivers import Drivers
from dynalane.flows.synthetic import PATTERNS, Pattern, known
from dynalane.settings import Settings
from dynalane.sumo_networks.compass import SIDES, TURNS
from dynalane.sumo_networks.junction import Junction
from dynalane.text import read_text

FORMAT = 1
MAX_BYTES = 1_000_000
_MAX_RATE = 10_000


class _Rates(Settings, frozen=True):
    left: float = 0
    straight: float = 0
    right: float = 0

    def __post_init__(self) -> None:
        self.require(**dict.fromkeys(TURNS, (0, _MAX_RATE)))


class _Period(Settings, frozen=True):
    minutes: int
    N: _Rates = _Rates()
    E: _Rates = _Rates()
    S: _Rates = _Rates()
    W: _Rates = _Rates()

    def __post_init__(self) -> None:
        self.require(minutes=(1, MAX_DURATION_S // 60))


class _Demand(Settings, frozen=True):
    pattern: str | None = None
    counts: str | None = None
    periods: tuple[_Period, ...] = ()
    heavy_share: float | None = None
    site: str | None = None
    day: str | None = None
    start: str | None = None
    end: str | None = None
    scale: float | None = None
    at_signal: str | None = None

    def __post_init__(self) -> None:
        self.require(heavy_share=(0, 1))
        if sum(map(bool, (self.pattern, self.counts, self.periods))) > 1:
            raise InputError("Give only one of pattern, counts and periods.")
        if self.heavy_share is not None and not self.periods:
            raise InputError("heavy_share applies only to periods.")
        if self.pattern and self.pattern not in PATTERNS:
            raise InputError(f"There is no pattern {self.pattern!r}; there are {', '.join(PATTERNS)}.")


class _File(Settings, frozen=True):
    format: int = FORMAT
    network: str | None = None
    routes: tuple[str, ...] = ()
    lanes: str | None = None
    duration_s: int | None = None
    saturation_loss: float | None = None
    junction: Junction | None = None
    demand: _Demand = _Demand()
    timing: Timing | None = None
    drivers: Drivers | None = None
    protocol: str | None = None
    phases: str | None = None
    sensors: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.lanes and self.junction:
            raise InputError("Give lanes, for every approach, or a table for each under junction, not both.")
        if self.network and (self.lanes or self.junction or self.demand.pattern or self.demand.periods):
            raise InputError(
                "A network has its own lanes and traffic: it takes no lanes, junction, pattern or periods."
            )
        if not self.network and (self.routes or self.demand.at_signal):
            raise InputError("routes and at_signal go with a network; name one.")


class ScenarioFile(NamedTuple):
    """What a scenario file states.

    Attributes:
        pattern: Its own synthetic demand, if it has one.
        network: The ``.sumocfg`` or ``.net.xml`` that it names, in place of a junction.
    """

    pattern: Pattern | None
    options: Options
    network: Path | None


def read_scenario_file(path: Path) -> ScenarioFile:
    """Read a scenario file. The files that it names are found from its folder."""
    if not path.is_file():
        raise InputError(f"The scenario file {path} does not exist.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a scenario file.")
    text = read_text(path)
    try:
        document = tomllib.loads(text)
        if isinstance(document.get("format"), int) and document["format"] != FORMAT:
            raise InputError(f"It has format {document['format']}; this Dynalane reads format {FORMAT}.")
        file = msgspec.convert(msgspec.to_builtins(document), _File)
        network = path.parent / file.network if file.network else None
        return ScenarioFile(_pattern(file.demand), _options(file, path.parent), network)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:  # ours and TOML's are ValueErrors
        raise InputError(f"{path}: {error}") from None


def _options(file: _File, folder: Path) -> Options:
    if file.lanes:
        Junction.from_lanes(file.lanes)
    demand = file.demand
    return Options(
        lanes=file.junction or file.lanes,
        counts=folder / demand.counts if demand.counts else None,
        site=demand.site,
        day=demand.day,
        start=demand.start,
        end=demand.end,
        scale=demand.scale,
        duration_s=file.duration_s,
        saturation_loss=file.saturation_loss,
        drivers=file.drivers,
        timing=file.timing,
        protocol=file.protocol,
        phases=file.phases,
        sensors=file.sensors,
        routes=[folder / name for name in file.routes] or None,
        at_signal=demand.at_signal,
    )


def _pattern(demand: _Demand) -> Pattern | None:
    if not demand.periods:
        return PATTERNS.get(demand.pattern or "")
    edges_s = np.cumsum([0, *(60 * period.minutes for period in demand.periods)])
    rates = [[msgspec.structs.astuple(getattr(period, side)) for side in SIDES] for period in demand.periods]
    return Pattern(known(Demand.from_rates(edges_s, rates, demand.heavy_share or 0.0)))
