"""What a user may set about a scenario, in Python, on the command line or in a scenario file."""

import dataclasses
import datetime as dt
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from dynalane.envs.control.timing import Timing
from dynalane.envs.scenarios.protocols import PROTOCOLS
from dynalane.envs.scenarios.sensors import Sensors
from dynalane.errors import InputError
from dynalane.flows.drivers import Drivers
from dynalane.flows.importers import ReadOptions
from dynalane.settings import require
from dynalane.sumo_networks.junction import Junction

MAX_DURATION_S = 7 * 86400
MAX_SCALE = 10
_NUMBERS = {"window_s": int, "duration_s": int, "scale": float, "vary": float, "saturation_loss": float}
_WORDS = {"protocol": tuple(PROTOCOLS), "phases": ("all", "basic")}
S = TypeVar("S", bound=msgspec.Struct)


@dataclass(frozen=True)
class Options:
    """Changes to a scenario. ``None`` leaves a thing as the scenario has it.

    Attributes:
        lanes: ``"L D S R"`` for every approach, ``"N: L D S R; E: ..."``, or a whole ``Junction``.
        counts: A count file or count table, whose vehicles replace the scenario's.
        site: The site to take from it.
        day: The day to take from it.
        days: The first and last of many days instead; each episode draws one that has no gaps.
        start: The time of day at which episodes start, as ``"07:00"``.
        end: And end.
        window_s: Each episode is a random stretch of this length, busy ones more often.
        scale: A factor on the demand.
        vary: On a user's own routes, each episode's demand is scaled by up to this share more or less, and
            each departure is put off by up to two minutes. Then an agent cannot learn the hour by heart.
        duration_s: The length of an episode. Time past the end of the demand lets the roads drain.
        saturation_loss: The share by which discharge is slower on dynamic lanes.
        drivers: ``Drivers``, or some of its fields.
        timing: ``Timing``, or some of its fields.
        protocol: ``"resco"`` or ``"cityflow"``: that benchmark's timing and phases, where those are not given.
        phases: ``"basic"`` leaves controllers only each signal's basic cycle, four phases on a usual junction.
        sensors: ``Sensors``, or some of its fields: noise, dead detectors, range and delay in what controllers see.
        reading: How to read an ambiguous count file.
        routes: The route files that go with a user's ``.net.xml``.
        at_signal: On a user's network, the signal of each site of ``counts``, as ``{site: signal}`` or
            ``"SITE=SIGNAL"``; a site that has a signal's id needs none.
        match: Corrections to the roads that counts are matched to, as ``{"8:S": edge}``.
    """

    lanes: str | Mapping[str, str] | Junction | None = None
    counts: Any = None
    site: str | None = None
    day: str | dt.date | None = None
    days: tuple[str | dt.date, str | dt.date] | None = None
    start: str | None = None
    end: str | None = None
    window_s: int | None = None
    scale: float | None = None
    duration_s: int | None = None
    saturation_loss: float | None = None
    drivers: Drivers | Mapping[str, float] | None = None
    timing: Timing | Mapping[str, int] | None = None
    reading: ReadOptions | None = None
    routes: Sequence[str | os.PathLike[str]] | None = None
    at_signal: str | Sequence[str] | Mapping[str, str] | None = None
    match: str | Sequence[str] | Mapping[str, str] | None = None
    vary: float | None = None
    protocol: str | None = None
    phases: str | None = None
    sensors: Sensors | Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.routes, str | os.PathLike):
            object.__setattr__(self, "routes", [self.routes])
        if isinstance(self.site, numbers.Integral):
            object.__setattr__(self, "site", str(self.site))
        for name, kind in _NUMBERS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, as_number(value, kind, name))
        for name, words in _WORDS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(value).strip().lower())
                if getattr(self, name) not in words:
                    raise InputError(f"`{name}` is {' or '.join(words)}, not {value!r}.")
        if self.days is not None and (isinstance(self.days, str | dt.date) or len(self.days) != 2):
            raise InputError(f"`days` is a first and a last day, not {self.days!r}.")
        if self.day is not None:
            as_date(self.day)
        if self.reading is not None and not isinstance(self.reading, ReadOptions):
            raise InputError(f"`reading` is a dynalane.flows.importers.ReadOptions, not {self.reading!r}.")
        require(self, scale=(0, MAX_SCALE), vary=(0, 0.9), saturation_loss=(0, 0.5))
        require(self, duration_s=(1, MAX_DURATION_S), window_s=(60, MAX_DURATION_S))

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Options":
        """Options from keywords; an unknown one is an error that lists those there are."""
        known = [field.name for field in dataclasses.fields(cls)]
        if unknown := sorted(set(settings) - set(known)):
            raise InputError(f"There is no setting {unknown[0]!r}. A scenario takes {', '.join(known)}.")
        return cls(**settings)

    def given(self) -> dict[str, Any]:
        """The options that are set."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def over(self, base: "Options") -> "Options":
        """``base`` with these options in place of its own."""
        merged = base.given() | self.given()
        for group in ("drivers", "timing", "sensors"):
            if getattr(self, group) is not None and getattr(base, group):
                merged[group] = _stated(getattr(base, group)) | _stated(getattr(self, group))
        if self.day or self.days:
            merged |= {"day": self.day, "days": self.days}
        return Options(**merged)

    def refuse(self, *names: str, because: str) -> None:
        """Stop if any of ``names`` is set, instead of ignoring it."""
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"`{name}` does not apply: {because}.")

    def described(self) -> dict[str, Any]:
        """The options that are set, as JSON values."""

        def plain(value: Any) -> str:
            return os.fspath(value) if isinstance(value, os.PathLike) else f"<{type(value).__name__}>"

        given = self.given()
        if self.reading == ReadOptions():
            del given["reading"]
        return dict(msgspec.to_builtins(given, enc_hook=plain))

    def period_s(self) -> tuple[int | None, int | None]:
        """``start`` and ``end`` in seconds after midnight."""
        start_s = _seconds(self.start, "start")
        end_s = _seconds(self.end, "end")
        if end_s is not None and (start_s or 0) >= end_s:
            raise InputError(
                f"The period must end after it starts, not run from {self.start or '00:00'} to {self.end}."
            )
        return start_s, end_s


def as_settings(value: Any, kind: type[S]) -> S:
    """``value`` as a ``kind``: itself, the defaults for ``None``, or a mapping of some fields."""
    if value is None or isinstance(value, kind):
        return value or kind()
    if not isinstance(value, Mapping):
        raise InputError(f"{kind.__name__} is given as a dict of some of its fields, not as {value!r}.")
    try:
        return msgspec.convert(msgspec.to_builtins(dict(value), enc_hook=lambda number: number.item()), kind)
    except msgspec.ValidationError as error:
        fields = (
            ""
            if value.keys() <= set(kind.__struct_fields__)
            else f". It has {', '.join(kind.__struct_fields__)}."
        )
        raise InputError(f"{kind.__name__}: {error}{fields}") from None


def _stated(group: Any) -> dict[str, Any]:
    """The fields that a group of settings states. One that is given as an object states those that are not None."""
    if isinstance(group, msgspec.Struct):
        return {name: value for name, value in msgspec.structs.asdict(group).items() if value is not None}
    if not isinstance(group, Mapping):
        raise InputError(f"A group of settings is given as a dict of some of its fields, not as {group!r}.")
    return dict(group)


def as_number(value: Any, kind: type, name: str) -> Any:
    """The argument ``name`` as a plain ``int`` or ``float``, if that changes nothing but its type."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or (kind is int and value % 1 != 0):
        raise InputError(f"`{name}` is a {'whole ' * (kind is int)}number, not {value!r}.")
    return kind(value)


def as_date(value: str | dt.date) -> dt.date:
    """A day given as a date or as ``YYYY-MM-DD``."""
    try:
        return dt.datetime.fromisoformat(str(value).strip()).date()
    except ValueError:
        raise InputError(f"{value!r} is not a day such as 2015-09-15.") from None


def _seconds(clock: str | None, name: str) -> int | None:
    if clock is None:
        return None
    match = re.fullmatch(r"(\d{1,2}):([0-5]\d)(:00)?", str(clock).strip())
    if not match or (seconds := int(match[1]) * 3600 + int(match[2]) * 60) > 86400:
        raise InputError(f"`{name}`: {clock!r} is not a time of day from 00:00 to 24:00.")
    return seconds
