"""The timing rules that an environment enforces."""

from collections.abc import Sequence

import msgspec

from dynalane.envs.control.cycle import Cycle, has_crossing
from dynalane.errors import InputError
from dynalane.settings import Settings
from dynalane.sumo_networks.topology import Signal

MAX_STEP_S = 60


class Timing(Settings, frozen=True):
    """Seconds. A field left at ``None`` takes the network's own programme, or else the default.

    Attributes:
        step_s: Between two decisions (5).
        min_green_s: The shortest green of a phase (10).
        yellow_s: After a green (3).
        all_red_s: Between that yellow and the next green (2).
        walk_clear_s: Between a crossing's red and the yellow of the traffic beside it (5).
        max_red_s: The longest red of a movement with a waiting vehicle (120).
        hold_s: The shortest time that a dynamic lane keeps a mode (300).
    """

    step_s: int = 5
    min_green_s: int | None = None
    yellow_s: int | None = None
    all_red_s: int | None = None
    walk_clear_s: int | None = None
    max_red_s: int = 120
    hold_s: int = 300

    def __post_init__(self) -> None:
        self.require(step_s=(1, MAX_STEP_S), min_green_s=(1, 120), yellow_s=(3, 10), all_red_s=(0, 20))
        self.require(walk_clear_s=(0, 60), max_red_s=(30, 3600), hold_s=(0, 86400))

    def resolved(self, programme: dict[str, int]) -> dict[str, int]:
        """Every field as a number, given the timings of a signal's own programme."""
        defaults = {"min_green_s": 10, "yellow_s": 3, "all_red_s": 2, "walk_clear_s": 5}
        stated = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        return defaults | programme | stated

    def check(self, signals: Sequence[Signal]) -> None:
        """Refuse timings that ``signals`` could not keep, or would have no use for."""
        if self.walk_clear_s and signals and not any(map(has_crossing, signals)):
            raise InputError(
                f"walk_clear_s is {self.walk_clear_s}, but no signal here has a pedestrian crossing. Leave it out; "
                "to allow for people on foot, lengthen min_green_s or all_red_s."
            )
        for signal in signals:
            seconds = self.resolved(signal.timing)
            cycle = Cycle(signal, seconds)
            if cycle.red_s > self.max_red_s:
                raise InputError(
                    f"max_red_s, {self.max_red_s}, cannot hold at signal {signal.id}: its movements need "
                    f"{len(cycle.phases)} phases, and with their minimum greens (min_green_s is "
                    f"{seconds['min_green_s']}), changes of {cycle.change_s} s and step_s {self.step_s}, "
                    f"a red lasts {cycle.red_s} s. Raise max_red_s to that, or shorten the others."
                )
