"""External factors: the calendar and the weather of each frame."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dynalane.errors import InputError
from dynalane.stdiff_bridge.model.maps import Array, Maps

MEASURES = ("temperature", "wind", "precipitation", "snow")
WEATHER_KINDS = 32
"""Kinds of weather that a model tells apart, "unknown" included."""


def weekdays(days: Array) -> Array:
    """Monday is 0."""
    return (days.astype("datetime64[D]").astype(np.int64) + 3) % 7


@dataclass(frozen=True, eq=False)
class Calendar:
    """Holidays and weather, both optional.

    Attributes:
        holidays: Dates as ``datetime64[D]``.
        weather: Readings indexed by local time, with any of ``MEASURES`` and the text column ``kind``.
    """

    holidays: Array = field(default_factory=lambda: np.array([], "datetime64[D]"))
    weather: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(index=pd.DatetimeIndex([])))

    def days_off(self, days: Array) -> Array:
        """Which of ``days`` are weekends or holidays."""
        return (weekdays(days) >= 5) | np.isin(days, self.holidays)

    def refuse_unread_weather(self, is_read: bool) -> None:
        """Stop if weather was given, and no model reads any of it."""
        if len(self.weather.columns) and not is_read:
            raise InputError(
                "The `weather` would have no effect: a model must be trained with it, on three days or more, "
                "and it must cover the days at hand. Leave it out, and give any holidays as `holidays`."
            )

    def readings(self, maps: Maps) -> pd.DataFrame:
        """One row for each frame: the day's latest reading by the frame's middle, or nothing."""
        frames = maps.values.shape[1]
        middles = ((np.arange(frames) + 0.5) * 86400 / frames).astype("timedelta64[s]")
        times = pd.DatetimeIndex((maps.days[:, None] + middles).ravel())
        weather = self.weather.reindex(columns=[*MEASURES, "kind"]).assign(day=self.weather.index.normalize())
        latest = weather.reindex(times, method="ffill")
        return latest.where(latest["day"] == times.normalize(), axis=0)


@dataclass(frozen=True)
class WeatherScale:
    """The weather that a model was trained in: each measure's mean and deviation, and the kinds seen."""

    measures: dict[str, tuple[float, float]] = field(default_factory=dict)
    kinds: tuple[str, ...] = ()

    @classmethod
    def of(cls, calendar: Calendar, maps: Maps) -> "WeatherScale":
        """Measure the weather on the days of ``maps``."""
        readings = calendar.readings(maps)
        varied = [name for name in MEASURES if readings[name].nunique() > 1]
        measures = {name: (float(readings[name].mean()), float(readings[name].std())) for name in varied}
        return cls(measures, tuple(readings["kind"].value_counts().index[: WEATHER_KINDS - 1]))

    def reads(self, calendar: Calendar, maps: Maps) -> bool:
        """Whether any of the calendar's weather on the days of ``maps`` is of a sort that the model knows."""
        readings = calendar.readings(maps)
        measured = readings[list(self.measures)].notna().to_numpy().any()
        return bool(measured or readings["kind"].isin(self.kinds).any())

    def encode(self, calendar: Calendar, maps: Maps) -> tuple[Array, Array]:
        """The Extractor's inputs. Unknown weather is 0 in both.

        Returns:
            Standardised ``[frame, measure]``, and ``[frame, 4]``: kind of weather, holiday, weekday, hour.
        """
        readings = calendar.readings(maps)
        continuous = np.zeros((len(readings), len(MEASURES)), np.float32)
        for name, (mean, deviation) in self.measures.items():
            standard = (readings[name].to_numpy(float) - mean) / deviation
            continuous[:, MEASURES.index(name)] = np.nan_to_num(standard).clip(-3, 3)
        days = maps.days.repeat(maps.values.shape[1])
        kind = pd.Index(self.kinds, dtype=object).get_indexer(readings["kind"]) + 1
        columns = [kind, np.isin(days, calendar.holidays), weekdays(days), readings.index.hour]
        return continuous, np.stack(columns, axis=1).astype(np.int64)
