"""The rules under which the field's two benchmarks are published."""

from typing import NamedTuple

_NO_MAX_RED_S = 3600  # the length of both benchmarks' episodes


class Protocol(NamedTuple):
    """What a benchmark fixes. Under all of them, no vehicle is teleported.

    Attributes:
        timing: Fields of ``Timing``. A change and the minimum green fill one step, so every step is a free choice.
        phases: As the setting of that name.
    """

    timing: dict[str, int]
    phases: str


PROTOCOLS = {
    "resco": Protocol(
        {"step_s": 10, "yellow_s": 3, "all_red_s": 0, "min_green_s": 7, "max_red_s": _NO_MAX_RED_S}, "all"
    ),
    "cityflow": Protocol(
        {"step_s": 15, "yellow_s": 3, "all_red_s": 2, "min_green_s": 10, "max_red_s": _NO_MAX_RED_S}, "basic"
    ),
}
