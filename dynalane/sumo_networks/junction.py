"""The typed description of a three- or four-arm junction, and the layouts that it refuses."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from dynalane.errors import InputError
from dynalane.settings import Settings
from dynalane.sumo_networks.compass import LEFT, RIGHT, SIDES, STRAIGHT, TURNS, exit_side

DEFAULT_LANES = "D L S R"
MAX_LANES = 7  # the fast engine keeps a junction's lanes, in and out, in the bits of one integer
LANE_TURNS = {"L": (LEFT,), "D": (LEFT, STRAIGHT), "S": (STRAIGHT,), "SR": (STRAIGHT, RIGHT), "R": (RIGHT,)}
_LANE_ORDER = re.compile(r"(D (L )+|(L )*(D )?)(S )*(SR )?(R )*")


class Approach(Settings, frozen=True):
    """One arm: the road in, and the road out beside it.

    Attributes:
        lanes: Stop-line lanes from left to right: ``L`` left, ``D`` dynamic, ``S`` straight,
            ``SR`` shared straight and right, ``R`` right.
        open_m: Road on which vehicles may change lanes.
        solid_m: Road between solid lines, up to the stop line.
        exit_m: Length of the road out.
        exit_lanes: Lanes of the road out; by default as many as the widest movement into it needs.
        speed_kmh: The limit on both roads.
    """

    lanes: str = DEFAULT_LANES
    open_m: float = 300.0
    solid_m: float = 130.0
    exit_m: float = 150.0
    exit_lanes: int | None = None
    speed_kmh: float = 50.0

    def __post_init__(self) -> None:
        self.require(open_m=(50, 2000), solid_m=(20, 1000), exit_m=(20, 2000), speed_kmh=(20, 90))
        self.require(exit_lanes=(1, MAX_LANES))
        _check_lanes(self.kinds)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The lanes' letters, from left to right."""
        return _split(self.lanes)

    def serving(self, turn: int) -> list[int]:
        """Positions, counted from the left, of the lanes that can serve ``turn``."""
        return [place for place, kind in enumerate(self.kinds) if turn in LANE_TURNS[kind]]


class Junction(Settings, frozen=True):
    """A signalled junction. An arm is named by the side that its traffic comes from; one may be absent."""

    N: Approach | None = None
    E: Approach | None = None
    S: Approach | None = None
    W: Approach | None = None
    radius_m: float = 15.0

    def __post_init__(self) -> None:
        self.require(radius_m=(8, 20))  # outside this range, opposing double left turns become foes
        arms = self.arms
        if len(arms) < 3:
            raise InputError(f"A junction needs three or four arms, not {len(arms)} ({', '.join(arms)}).")
        for side, arm in arms.items():
            for turn, name in enumerate(TURNS):
                self._check_exit(f"{side} {name}", len(arm.serving(turn)), exit_side(side, turn))

    @classmethod
    def from_lanes(
        cls, lanes: "str | Mapping[str, str] | Junction", sides: Iterable[str] = SIDES, **shared: Any
    ) -> "Junction":
        """Describe a junction by its lanes.

        Args:
            lanes: One layout for every arm, such as ``"L D S R"``, or one for each arm, as a mapping or
                as ``"N: L D S R; E: L S SR; S: ...; W: ..."``. A whole junction is returned as it is.
            sides: The arms that a single layout applies to. With three, it loses the lanes that lead nowhere.
            **shared: Other fields of :class:`Approach`, for every arm.
        """
        if isinstance(lanes, Junction):
            return lanes
        if isinstance(lanes, str) and not re.search("[:=]", lanes):
            _check_lanes(_split(lanes))
            present = tuple(sides)
            lanes = {side: _fit(_split(lanes), side, present) for side in present}
        elif isinstance(lanes, str):
            _, *parts = re.split(r"(\w*)\s*[:=]", lanes)
            lanes = {side.upper(): text for side, text in zip(parts[::2], parts[1::2], strict=True)}
            if 2 * len(lanes) != len(parts):
                raise InputError("The lanes name an arm twice.")
        if unknown := set(lanes) - set(SIDES):
            raise InputError(f"The lanes name an arm {min(unknown)!r}; the arms are N, E, S and W.")
        arms: dict[str, Any] = {s: Approach(lanes=" ".join(_split(t)), **shared) for s, t in lanes.items()}
        return cls(**arms)

    @property
    def arms(self) -> dict[str, Approach]:
        """The arms that exist, clockwise from north."""
        return {side: arm for side in SIDES if (arm := getattr(self, side))}

    def exit_lanes(self, side: str) -> int:
        """The number of lanes that leave by ``side``."""
        into = (
            len(arm.serving(turn))
            for origin, arm in self.arms.items()
            for turn in range(len(TURNS))
            if exit_side(origin, turn) == side
        )
        return self.arms[side].exit_lanes or max(1, *into)

    def _check_exit(self, movement: str, lanes: int, side: str) -> None:
        if lanes and side not in self.arms:
            raise InputError(f"Movement {movement} has a lane, but there is no {side} arm to leave by.")
        if lanes and lanes > self.exit_lanes(side):
            raise InputError(
                f"Movement {movement} can have {lanes} lanes, more than the {self.exit_lanes(side)} "
                f"of its exit, {side}. Raise exit_lanes on {side}."
            )


def _split(lanes: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s,;|]+", lanes.upper()))


def _check_lanes(kinds: tuple[str, ...]) -> None:
    text = " ".join(kinds)
    if not 1 <= len(kinds) <= MAX_LANES:
        raise InputError(f"An approach has 1 to {MAX_LANES} lanes, not {len(kinds)}.")
    if unknown := [kind for kind in kinds if kind not in LANE_TURNS]:
        raise InputError(
            f'Lanes "{text}": {unknown[0]} is not one of L, D, S, SR and R, with spaces between.'
        )
    if not _LANE_ORDER.fullmatch(text + " "):
        raise InputError(
            f'Lanes "{text}" would cross. List them from left to right: L, S, at most one SR, then R, '
            "with at most one D, either first or after the last L."
        )
    if "D" in kinds and "L" not in kinds:
        raise InputError(f'Lanes "{text}": left turns would have no lane while D is straight. Add an L.')
    if "D" in kinds and not {"S", "SR"} & set(kinds):
        raise InputError(f'Lanes "{text}": straight traffic would have no lane while D is left. Add an S.')


def _fit(kinds: tuple[str, ...], side: str, sides: tuple[str, ...]) -> str:
    """The same lanes with only the turns that have an exit."""
    letters = {turns: kind for kind, turns in LANE_TURNS.items()}
    kept = (tuple(t for t in LANE_TURNS[kind] if exit_side(side, t) in sides) for kind in kinds)
    return " ".join(letters[turns] for turns in kept if turns)
