"""What control needs to know of a network: signals with their movements, phases and dynamic lanes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dynalane.sumo_networks.signal_plans import Plan
from dynalane.sumo_networks.tools import Scratch

Point = tuple[float, float]

RED, YELLOW, STOP, PERMITTED, PROTECTED = range(5)
"""What a signal shows, ordered by how freely traffic passes; ``PERMITTED`` and above are green."""
ASPECT_LETTERS = "rysgG"

MODES = ("straight", "left")
"""A dynamic lane's modes, in the order of its action entry."""

CROSSING = 3
"""The ``turn`` of a pedestrian crossing, after those of ``compass.TURNS``."""

DYNAMIC_KEY = "dynalane.dynamic"
"""The parameter that marks a lane of a SUMO network as dynamic."""
DERIVED_KEY = "dynalane.derivePhases"
"""The parameter that marks a signal whose phases come from its conflicts instead of its programme."""


@dataclass(frozen=True)
class Lane:
    """A lane of the SUMO network; ``index`` counts from the kerb, as SUMO does.

    Attributes:
        classes: The vehicle classes that may use it.
    """

    id: str
    edge: str
    index: int
    length_m: float
    speed_ms: float
    width_m: float
    shape: tuple[Point, ...]
    classes: frozenset[str] = field(default=frozenset({"passenger"}), compare=False, repr=False)


@dataclass(frozen=True)
class Link:
    """One lane-to-lane way through a signal.

    Attributes:
        index: Its place in the signal's state string, which links may share.
        via: The lanes inside the junction, in order.
        foes: Indices of the links whose paths it crosses or joins.
        yields_to: Those of the foes that go first when it is not protected.
    """

    index: int
    movement: int
    source: Lane
    via: tuple[Lane, ...]
    target: Lane
    foes: frozenset[int]
    yields_to: frozenset[int]


@dataclass(frozen=True)
class Movement:
    """Traffic from one road into another, or over one crossing.

    Lanes between the same two roads that have green at different times, such as a cycle lane with a signal of
    its own, are movements of their own. They follow each other, the one for cars first.

    Attributes:
        side: The compass side that it comes from, to the nearest quarter.
        turn: An index into ``TURNS``, or ``CROSSING``. A U-turn counts as left.
        lanes: Stop-line lanes that always serve it; a dynamic lane is not among them.
        route: The unbranched road that leads to it and away from it, as edges.
        stop: The place in ``route`` of the edge that ends at the stop line.
        opposite: The straight movement that comes the other way, or -1.
    """

    name: str
    side: str
    turn: int
    lanes: int
    route: tuple[str, ...]
    stop: int
    opposite: int


@dataclass(frozen=True)
class DynamicLane:
    """A stop-line lane that serves one of two movements. Pairs are indexed by mode.

    Attributes:
        feeder: The open-road lane before it.
        gate: The internal lane between the two, which is closed while it clears.
        crosses: Whether its straight link crosses a left-turn lane of its own approach.
    """

    name: str
    lane: Lane
    feeder: Lane
    gate: Lane
    links: tuple[Link, Link]
    crosses: bool


@dataclass(frozen=True)
class Phase:
    """A set of greens: ``state`` has one of ``ASPECT_LETTERS`` for each link index.

    Attributes:
        min_green_s: The least that it lasts, if pedestrians need more than the signal's minimum green.
    """

    name: str
    state: str
    min_green_s: int = 0


@dataclass(frozen=True, eq=False)
class Signal:
    """One traffic light, which may span several joined junctions.

    Attributes:
        zone: The edges that count as its approaches, each with the distance from its start to the stop line.
        timing: Seconds taken from its own programme, by the names of ``envs.control.timing.Timing``.
        leads_to: For each edge of ``zone`` outside junctions, the nearest edge that ends at a stop line.
    """

    id: str
    centre: Point
    links: tuple[Link, ...]
    movements: tuple[Movement, ...]
    phases: tuple[Phase, ...]
    dynamic_lanes: tuple[DynamicLane, ...]
    zone: dict[str, float]
    timing: dict[str, int]
    leads_to: dict[str, str]

    @property
    def stop_lanes(self) -> list[Lane]:
        """The vehicle lanes that end at its stop lines."""
        driven = (link.source for link in self.links if self.movements[link.movement].turn != CROSSING)
        return list(dict.fromkeys(driven))

    def aspects(self, phase: Phase) -> list[int]:
        """What each movement is shown in ``phase``: the freest aspect among its links."""
        shown = [RED] * len(self.movements)
        for link in self.links:
            shown[link.movement] = max(shown[link.movement], ASPECT_LETTERS.index(phase.state[link.index]))
        return shown

    def blocked_movements(self) -> list[int]:
        """The movements that no phase lets through."""
        shown = [self.aspects(phase) for phase in self.phases]
        return [m for m, aspects in enumerate(zip(*shown, strict=True)) if max(aspects) < STOP]

    def allows(self, phase: Phase, lane: DynamicLane, mode: int) -> bool:
        """Whether ``phase`` may run with ``lane`` in ``mode``: not if it serves the movement without the lane."""
        link = lane.links[mode]
        return phase.state[link.index] in "gG" or self.aspects(phase)[link.movement] < PERMITTED


@dataclass(frozen=True, eq=False)
class Network:
    """A SUMO network file, as read.

    Attributes:
        lanes: Every lane, internal ones included, by id.
        outlines: The shapes of the junctions.
        keep: Holds the scratch folder of a built network for as long as the network lives.
        plans: What every signal runs in the period, by id, even one that is off and so not among ``signals``.
        left_hand: Whether traffic drives on the left.
    """

    path: Path
    signals: tuple[Signal, ...]
    lanes: dict[str, Lane]
    outlines: tuple[tuple[Point, ...], ...]
    keep: object = field(default=None, repr=False)
    plans: dict[str, Plan] = field(default_factory=dict, repr=False)
    left_hand: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """A built network's file is in a scratch folder, which may be gone by the time a copy is used."""
        return vars(self) | {"keep": self.path.read_bytes() if self.keep else None}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored)
        if stored["keep"]:
            scratch = Scratch()
            vars(self).update(keep=scratch, path=scratch.path / self.path.name)
            self.path.write_bytes(stored["keep"])
