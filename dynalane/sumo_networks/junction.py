"""The typed description of a three- or four-arm junction, and the layouts that it refuses."""

import functools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dynalane.errors import InputError
from dynalane.settings import Settings
from dynalane.sumo_networks.compass import LEFT, RIGHT, SIDES, STRAIGHT, TURNS, exit_side

DEFAULT_LANES = "D L S R"
MAX_LANES = 7
LANE_TURNS = {
    "L": (LEFT,),
    "D": (LEFT, STRAIGHT),
    "LS": (LEFT, STRAIGHT),
    "LSR": (LEFT, STRAIGHT, RIGHT),
    "LR": (LEFT, RIGHT),
    "S": (STRAIGHT,),
    "SR": (STRAIGHT, RIGHT),
    "R": (RIGHT,),
}
NO_LANES = "-"
"""The lanes of an arm that only leads out."""
PAPERS_SOLID_M = 130.0
"""Solid lines on the MT-GAD paper's kind of junction. Drivers choose a lane before they can see its queue."""
REAL_SOLID_M = 20.0
"""Solid lines on any other. Drivers can join the shorter queue, so lanes fill evenly, as they do in the street."""
SHORTEST_BAY_M = 20
_CHANGING_M = 10  # the least open road in which a driver can move into or out of a bay
_LANE_ORDER = re.compile(r"(D (L )+|(L )*(D |LS )?)(S )*(SR )?(R )*|(L )*(LSR |LR )(R )*")
_LANE = re.compile(r"([A-Z]+)(?:(\d+(?:\.\d+)?)M?)?")

PHASINGS = ("protected", "permitted", "protected-permitted", "split")
RIGHT_TURNS = ("yield", "signalled", "on-red")


class StopLane(NamedTuple):
    """A lane at the stop line: one of ``LANE_TURNS``, and its length, which is finite for a bay."""

    kind: str
    length_m: float = math.inf

    def __str__(self) -> str:
        return self.kind if math.isinf(self.length_m) else f"{self.kind}{self.length_m:g}"


class Approach(Settings, frozen=True):
    """One arm: the road in, and the road out beside it.

    Attributes:
        lanes: Stop-line lanes from left to right: ``L`` left, ``D`` dynamic, ``S`` straight, ``R`` right, and
            the shared ``LS``, ``SR``, ``LR`` and ``LSR``. A number makes a lane a bay: ``L60`` is 60 m long.
        open_m: Road on which vehicles may change lanes.
        solid_m: Road between solid lines, up to the stop line; see :meth:`Junction.solid_m` for the default.
        exit_m: Length of the road out.
        exit_lanes: Lanes of the road out; by default as many as the widest movement into it needs.
        speed_kmh: The limit on both roads.
        phasing: How left turns get their green. By default they are protected. If they share a lane they are
            permitted, or split if they have a second lane.
        right_turns: ``yield`` never stops a right-turn lane; ``signalled`` goes with straight traffic;
            ``on-red`` may also go on red, after stopping.
        pedestrian_green_s: The shortest green of a phase in which pedestrians walk beside this approach.
    """

    lanes: str = DEFAULT_LANES
    open_m: float = 300.0
    solid_m: float | None = None
    exit_m: float = 150.0
    exit_lanes: int | None = None
    speed_kmh: float = 50.0
    phasing: str | None = None
    right_turns: str = "yield"
    pedestrian_green_s: int = 0

    def __post_init__(self) -> None:
        self.require(open_m=(50, 2000), solid_m=(20, 1000), exit_m=(20, 2000), speed_kmh=(20, 90))
        self.require(exit_lanes=(1, MAX_LANES), pedestrian_green_s=(0, 60))
        self._check_bays()
        if self.phasing not in (None, *PHASINGS):
            raise InputError(f"phasing is one of {', '.join(PHASINGS)}, not {self.phasing!r}.")
        if self.right_turns not in RIGHT_TURNS:
            raise InputError(f"right_turns is one of {', '.join(RIGHT_TURNS)}, not {self.right_turns!r}.")
        if self.phasing == "protected" and self.shares_left:
            raise InputError(
                f'Lanes "{self.lanes}": left turns share a lane, so they cannot have a phase of their own. '
                "Set phasing to permitted, protected-permitted or split."
            )

    @property
    def stop_lanes(self) -> tuple[StopLane, ...]:
        """The lanes, from left to right."""
        return parse_lanes(self.lanes)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The lanes' letters, from left to right."""
        return tuple(lane.kind for lane in self.stop_lanes)

    @property
    def bays_m(self) -> list[float]:
        """The distinct lengths of its bays, longest first."""
        return sorted({lane.length_m for lane in self.stop_lanes} - {math.inf}, reverse=True)

    @property
    def shares_left(self) -> bool:
        """Whether left turns share a lane with straight traffic."""
        return bool({"LS", "LSR"} & set(self.kinds))

    @property
    def left_phasing(self) -> str:
        """``phasing``, or its default."""
        if self.phasing or not self.shares_left:
            return self.phasing or "protected"
        return "split" if len(self.serving(LEFT)) > 1 else "permitted"

    def serving(self, turn: int) -> list[int]:
        """Positions, counted from the left, of the lanes that can serve ``turn``."""
        return [place for place, kind in enumerate(self.kinds) if turn in LANE_TURNS[kind]]

    def _check_bays(self) -> None:
        if not self.bays_m:
            return
        if self.solid_m and self.solid_m > self.bays_m[-1] - _CHANGING_M:
            raise InputError(
                f"solid_m must be at least {_CHANGING_M} m less than the shortest bay, {self.bays_m[-1]:g} m, "
                "so that drivers can enter it."
            )
        if self.bays_m[0] > self.open_m - _CHANGING_M + (self.solid_m or 0):
            raise InputError(
                f"A bay of {self.bays_m[0]:g} m takes up the whole approach. Raise open_m, or leave its length out."
            )


class Green(Settings, frozen=True):
    """One step of a fixed-time plan: a phase's name, such as ``N+S left``, and its green time."""

    phase: str
    green_s: int

    def __post_init__(self) -> None:
        self.require(green_s=(1, 300))


class Junction(Settings, frozen=True):
    """A signalled junction. An arm is named by the side that its traffic comes from; one may be absent.

    Attributes:
        plan: The fixed-time plan that its signals run, if it is known.
    """

    N: Approach | None = None
    E: Approach | None = None
    S: Approach | None = None
    W: Approach | None = None
    radius_m: float = 15.0
    plan: tuple[Green, ...] = ()

    def __post_init__(self) -> None:
        self.require(radius_m=(8, 20))  # outside this range, opposing double left turns become foes
        arms = self.arms
        if len(arms) < 3:
            raise InputError(f"A junction needs three or four arms, not {len(arms)} ({', '.join(arms)}).")
        if not any(arm.kinds for arm in arms.values()):
            raise InputError("No arm of the junction has a lane that leads into it.")
        for side, arm in arms.items():
            for turn, name in enumerate(TURNS):
                if arm.serving(turn) and (way_out := exit_side(side, turn)) not in arms:
                    raise InputError(
                        f"Movement {side} {name} has a lane, but there is no {way_out} arm to leave by."
                    )
            if arm.phasing not in (None, "split") and self.phasing(side) == "split":
                raise InputError(
                    f"{exit_side(side, STRAIGHT)} has split phasing, so {side} opposite it cannot be {arm.phasing}."
                )

    @classmethod
    def from_lanes(
        cls, lanes: "str | Mapping[str, str] | Junction", sides: Iterable[str] = SIDES, **shared: Any
    ) -> "Junction":
        """Describe a junction by its lanes.

        Args:
            lanes: As for :func:`lanes_by_side`. A whole junction is returned as it is.
            sides: The arms that a single layout applies to.
            **shared: Other fields of :class:`Approach`, for every arm.
        """
        if isinstance(lanes, Junction):
            return lanes
        by_side = lanes_by_side(lanes, sides)
        arms: dict[str, Any] = {side: Approach(lanes=text, **shared) for side, text in by_side.items()}
        return cls(**arms)

    @property
    def arms(self) -> dict[str, Approach]:
        """The arms that exist, clockwise from north."""
        return {side: arm for side in SIDES if (arm := getattr(self, side))}

    @property
    def states_phasing(self) -> bool:
        """Whether it needs other phases than the protected ones that its conflicts alone would give."""
        return bool(self.plan) or any(
            self.phasing(side) != "protected"
            or arm.right_turns != "yield"
            or arm.pedestrian_green_s
            or "LR" in arm.kinds
            for side, arm in self.arms.items()
        )

    def solid_m(self, side: str) -> float:
        """The solid lines of an approach. Unless stated, they are short on a junction with bays or stated phasing."""
        arm = self.arms[side]
        real = self.states_phasing or any(other.bays_m for other in self.arms.values())
        default_m = (
            min([REAL_SOLID_M, *(length_m / 2 for length_m in arm.bays_m)]) if real else PAPERS_SOLID_M
        )
        return arm.solid_m or default_m

    def approach_m(self, side: str) -> float:
        """The whole length of the road in."""
        return self.arms[side].open_m + self.solid_m(side)

    def phasing(self, side: str) -> str:
        """How left turns from ``side`` get their green. If one approach is split, so is the one opposite."""
        opposite = self.arms.get(exit_side(side, STRAIGHT))
        return "split" if opposite and opposite.left_phasing == "split" else self.arms[side].left_phasing

    def movements_into(self, side: str) -> dict[str, int]:
        """The movements that leave by ``side``, by name, each with the most lanes that it can have."""
        return {
            f"{origin} {name}": len(arm.serving(turn))
            for origin, arm in self.arms.items()
            for turn, name in enumerate(TURNS)
            if exit_side(origin, turn) == side
        }

    def exit_lanes(self, side: str) -> int:
        """The number of lanes that leave by ``side``."""
        return self.arms[side].exit_lanes or max(1, *self.movements_into(side).values())

    def check_buildable(self) -> None:
        """Refuse a movement that is wider than its exit, and two left lanes that are not protected.

        A description may have either, since a study is told of a lane that is not built yet.
        """
        for side, arm in self.arms.items():
            for movement, lanes in self.movements_into(side).items():
                if lanes > self.exit_lanes(side):
                    raise InputError(
                        f"Movement {movement} can have {lanes} lanes, more than the {self.exit_lanes(side)} "
                        f"of its exit, {side}. Raise exit_lanes on {side}."
                    )
            if len(arm.serving(LEFT)) > 1 and "permitted" in self.phasing(side):
                raise InputError(
                    f"{side} can have two left lanes, so its phasing must be protected or split."
                )


def lanes_by_side(lanes: str | Mapping[str, str], sides: Iterable[str] = SIDES) -> dict[str, str]:
    """Each arm's lanes, checked and in their plain spelling.

    Args:
        lanes: One layout for every arm, such as ``"L D S R"``, or one for each arm, as a mapping or
            as ``"N: L D S R; E: L S SR; S: ...; W: ..."``.
        sides: The arms that a single layout applies to. With three, it loses the lanes that lead nowhere.
    """
    if isinstance(lanes, str) and not re.search("[:=]", lanes):
        present = tuple(sides)
        lanes = {side: spell_lanes(_fit(parse_lanes(lanes), side, present)) for side in present}
    elif isinstance(lanes, str):
        before, *parts = re.split(r"(\w*)\s*[:=]", lanes)
        if before.strip():
            raise InputError(f'The lanes "{before.strip()}" belong to no arm. Write "N: L S R; E: ...".')
        lanes = {side.upper(): text for side, text in zip(parts[::2], parts[1::2], strict=True)}
        if 2 * len(lanes) != len(parts):
            raise InputError("The lanes name an arm twice.")
    if unknown := set(lanes) - set(SIDES):
        raise InputError(f"The lanes name an arm {min(unknown)!r}; the arms are N, E, S and W.")
    return {side: spell_lanes(parse_lanes(text)) for side, text in lanes.items()}


@functools.lru_cache(maxsize=1024)
def parse_lanes(text: str) -> tuple[StopLane, ...]:
    """One approach's lanes, from text such as ``"L60 S SR"``. A layout that could not work is an error."""
    words = re.findall(r"[^\s,;|]+", text.upper())
    if words == [NO_LANES]:
        return ()
    if not 1 <= len(words) <= MAX_LANES:
        raise InputError(f"An approach has 1 to {MAX_LANES} lanes, not {len(words)}.")
    lanes = []
    for word in words:
        match = _LANE.fullmatch(word)
        if not match or match[1] not in LANE_TURNS:
            raise InputError(
                f'Lanes "{" ".join(words)}": {word} is not one of {", ".join(LANE_TURNS)}, with spaces between. '
                "A bay has its metres after its letters, as in L60."
            )
        lanes.append(StopLane(match[1], float(match[2] or math.inf)))
    if problem := _order_problem([lane.kind for lane in lanes]) or _bay_problem(lanes):
        raise InputError(f'Lanes "{spell_lanes(lanes)}"{problem}')
    return tuple(lanes)


def spell_lanes(lanes: Iterable[StopLane]) -> str:
    """The text that :func:`parse_lanes` turns into ``lanes``."""
    return " ".join(map(str, lanes)) or NO_LANES


def _order_problem(kinds: Sequence[str]) -> str:
    if not _LANE_ORDER.fullmatch(" ".join(kinds) + " "):
        return (
            " would cross. List them from left to right: L, at most one D or LS, S, at most one SR, then R. "
            "D may also come first, and LSR or LR stands between L and R."
        )
    if "D" in kinds and "L" not in kinds:
        return ": left turns would have no lane while D is straight. Add an L."
    if "D" in kinds and not {"S", "SR"} & set(kinds):
        return ": straight traffic would have no lane while D is left. Add an S."
    return ""


def _bay_problem(lanes: Sequence[StopLane]) -> str:
    lengths_m = [lane.length_m for lane in lanes]
    if min(lengths_m) < SHORTEST_BAY_M:
        return f": a bay is at least {SHORTEST_BAY_M} m long. For two left lanes, write L L."
    if math.inf not in lengths_m:
        return ": every lane is a bay. Leave the length off those that run the whole approach."
    first_full = lengths_m.index(math.inf)
    left, right = lengths_m[:first_full], lengths_m[first_full:]
    if left != sorted(left) or right != sorted(right, reverse=True):
        return ": a lane is shorter than those on both sides of it. Bays get shorter towards the outside."
    return ""


def _fit(lanes: Sequence[StopLane], side: str, sides: tuple[str, ...]) -> list[StopLane]:
    """The same lanes with only the turns that have an exit."""
    letters = {turns: kind for kind, turns in LANE_TURNS.items()}
    fitted = []
    for lane in lanes:
        turns = tuple(turn for turn in LANE_TURNS[lane.kind] if exit_side(side, turn) in sides)
        if turns:
            fitted.append(lane if turns == LANE_TURNS[lane.kind] else lane._replace(kind=letters[turns]))
    return fitted
