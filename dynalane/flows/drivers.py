"""Vehicles and their drivers: the parameters of SUMO's Krauss model, which both engines use."""

import msgspec

from dynalane.settings import Settings

LORRY = {"accel_ms2": 1.3, "decel_ms2": 4.0, "length_m": 7.1}
"""How SUMO's ``truck`` differs from its car."""


class Drivers(Settings, frozen=True):
    """Cars and their drivers. The defaults are SUMO's.

    Attributes:
        reaction_s: The time gap that drivers keep (SUMO's ``tau``).
        imperfection: How much they dawdle, from 0 to 1 (SUMO's ``sigma``).
        speed_spread: The standard deviation of their desired speed, as a share of the limit.
    """

    accel_ms2: float = 2.6
    decel_ms2: float = 4.5
    reaction_s: float = 1.0
    imperfection: float = 0.5
    length_m: float = 5.0
    min_gap_m: float = 2.5
    speed_spread: float = 0.1

    def __post_init__(self) -> None:
        self.require(accel_ms2=(0.5, 5), decel_ms2=(4, 7), reaction_s=(1, 3), imperfection=(0, 1))
        self.require(length_m=(3, 20), min_gap_m=(1, 6), speed_spread=(0, 0.15))

    def classes(self) -> tuple["Drivers", "Drivers"]:
        """Cars, then lorries: SUMO's ``truck`` with the same drivers."""
        return self, msgspec.structs.replace(self, **LORRY, speed_spread=self.speed_spread / 2)


SATURATION_HEADWAY_S = 1.93
"""The headway of a discharging queue of default cars in SUMO, from its fifth car on."""
_REACTION_PER_HEADWAY_S = 2.5
"""Measured in SUMO: each second added to drivers' time gap lengthens that headway by two fifths."""


def added_reaction_s(saturation_loss: float) -> float:
    """The extra time gap that lowers a lane's saturation flow by the share ``saturation_loss``."""
    return _REACTION_PER_HEADWAY_S * saturation_loss / (1 - saturation_loss)
