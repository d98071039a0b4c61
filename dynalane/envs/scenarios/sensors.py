"""The faults and limits of the sensors through which controllers see the traffic."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dynalane.errors import InputError
from dynalane.settings import Settings
from dynalane.sumo_networks.topology import Signal

MAX_DELAY_S = 300


class Sensors(Settings, frozen=True):
    """They change the counts in the observation, and nothing else. By default those are exact.

    Attributes:
        noise: The standard deviation of each count, as a share of it.
        dead: The detectors that read zero: a movement (``"N left"``), an approach (``"N"``) or ``"all"``, at every
            signal or at one (``"J1:N left"``); a list of those; or the chance that each is dead in an episode.
        range_m: Only vehicles this near the junction are seen. Those that wait to enter the map are not.
        delay_s: Counts are at least this old. They are taken once in a step.
        turns: Whether each vehicle's turn is known. If not, it counts for the movements that its lane leads to.
        backlog: Whether vehicles that wait to enter the map are seen.
    """

    noise: float = 0.0
    dead: float | str | tuple[str, ...] = ()
    range_m: float | None = None
    delay_s: float = 0.0
    turns: bool = True
    backlog: bool = True

    def __post_init__(self) -> None:
        self.require(noise=(0, 1), range_m=(1, 10_000), delay_s=(0, MAX_DELAY_S))
        if isinstance(self.dead, int | float):
            self.require(dead=(0, 1))

    def dead_movements(self, signals: Sequence[Signal], seed: int) -> list[NDArray[np.bool_]]:
        """For each signal, which movements' detectors are dead in the episode of ``seed``."""
        if isinstance(self.dead, int | float):
            random = np.random.default_rng([seed, 3])
            return [random.random(len(signal.movements)) < self.dead for signal in signals]
        dead = [np.zeros(len(signal.movements), np.bool_) for signal in signals]
        for text in [self.dead] if isinstance(self.dead, str) else self.dead:
            for name in text.split(","):
                named = [_named(name, signal) for signal in signals]
                if not any(flags.any() for flags in named):
                    raise InputError(_no_such_detector(name, signals))
                dead = [before | flags for before, flags in zip(dead, named, strict=True)]
        return dead


def _named(name: str, signal: Signal) -> NDArray[np.bool_]:
    signal_id, _, part = name.rpartition(":")
    wanted = " ".join(part.lower().split())
    matches = [wanted in ("all", one.name.lower(), one.side.lower()) for one in signal.movements]
    return np.array(matches, np.bool_) & (signal_id.strip() in ("", signal.id))


def _no_such_detector(name: str, signals: Sequence[Signal]) -> str:
    signal_id = name.rpartition(":")[0].strip()
    signal = next((one for one in signals if one.id == signal_id), signals[0])
    if signal_id and signal.id != signal_id:
        return f"`sensors`: there is no signal {signal_id!r}; there are {', '.join(one.id for one in signals):.400}."
    names = ", ".join(movement.name for movement in signal.movements)
    return f"`sensors`: there is no detector {name.strip()!r}. Name a side, all, or a movement: {names}."
