"""Which vehicles a cell counts, from its column's header, its row's labels and the titles above."""

import re
import unicodedata
from typing import NamedTuple

from dynalane.errors import InputError
from dynalane.flows.importers.blocks import TWO_SIDES, Column
from dynalane.flows.importers.captions import Caption
from dynalane.flows.importers.labels import (
    BARE,
    DIAGONAL,
    IGNORED,
    NOT_MOTOR,
    TOTAL,
    Meaning,
    meaning,
    opposite,
    turn_between,
    words,
)
from dynalane.flows.importers.notes import Notes, relabel
from dynalane.flows.table import CLASSES, SOURCES, unescape_cell
from dynalane.sumo_networks.compass import SIDES

ROW_LABELS = (
    "site",
    "site name",
    "approach",
    "direction",
    "exit",
    "turn",
    "class",
    "lane",
    "source",
    "sample",
)
NO_SAMPLE = -1
_UNASSIGNED = re.compile("unassigned|ignore", re.IGNORECASE)


class Stream(NamedTuple):
    """One series of counts as the file has it, before classes and lanes are added up.

    ``kind``, ``vehicles`` and ``part`` are as in ``Meaning``; an empty ``kind`` is an unlabelled count.
    """

    site: str
    sample: int
    approach: str
    turn: str
    kind: str
    vehicles: str
    part: str
    source: str


class LeftOut(NamedTuple):
    """A series that holds no counts of motor vehicles on an approach.

    Attributes:
        is_counted: Whether it counts something of its own, as opposed to being worked out from other cells.
    """

    topic: str
    name: str
    is_counted: bool


class UnclearError(InputError):
    """Labels that do not say which vehicles were counted. It matters only where there are any."""


class CellLabels:
    """All that is written about one cell.

    Args:
        row: The cells that describe its row, by the names in ``ROW_LABELS``.
        compass: As in ``ReadOptions``.
    """

    def __init__(self, column: Column, row: dict[str, str], caption: Caption, compass: str | None) -> None:
        self._column = column
        self._row = row
        self._caption = caption
        self._compass = compass
        self._title = Meaning(kind=caption.kind, vehicles=caption.vehicles)
        self._said = {
            name: meaning(row.get(name, ""), is_turn=name == "turn")
            for name in ("class", "turn", "approach", "direction")
        }

    def stream(self, notes: Notes) -> Stream | LeftOut:
        """The stream that the cell belongs to."""
        if left_out := self._other_than_vehicles():
            return left_out
        side = self._side()
        if not side and self._is_total():
            return LeftOut("totals", self._column.name, is_counted=False)
        self._refuse_unknown_words(side)
        self._refuse_unclear_side(side)

        turning, label = self._turning()
        turn = turning.turn or self._turn_to_exit(side)
        _note_part(turning, label, notes)
        kind = self._kind()
        source = self._row.get("source", "").lower()
        return Stream(
            site=self._site(),
            sample=self._sample(),
            approach=side,
            turn=turn,
            kind="" if turn == "all" and kind.kind == TOTAL else kind.kind,
            vehicles="" if kind.kind == TOTAL else kind.vehicles,
            part=" ".join([turning.part, words(self._row.get("exit", "")), self._row.get("lane", "")]),
            source=source if source in SOURCES else "",
        )

    def _other_than_vehicles(self) -> LeftOut | None:
        labels = [(f"tables of {self._caption.vehicles or 'ignore'}", self._title)]
        labels.append((self._column.name, self._column.says))
        labels += [(self._row[name], says) for name, says in self._said.items() if name in self._row]
        for name, says in labels:
            if says.kind == NOT_MOTOR:
                return LeftOut("pedestrians and bicycles", name, is_counted=True)
            if says.kind == IGNORED and _UNASSIGNED.search(name):
                return LeftOut("unassigned or ignored counts", name, is_counted=True)
            if says.kind == IGNORED:
                return LeftOut("other figures", name, is_counted=False)
        return None

    def _is_total(self) -> bool:
        labels = [self._column.says, self._said["approach"], self._said["direction"], self._said["turn"]]
        return any(says.kind == TOTAL for says in labels)

    def _site(self) -> str:
        code = self._row.get("site", "").removesuffix(".0")
        name = code or self._row.get("site name") or self._caption.code or self._caption.name
        name = re.sub(r"^(\d+)\.0$", r"\1", unicodedata.normalize("NFC", name).replace("\xa0", " "))
        return unescape_cell(name)

    def _sample(self) -> int:
        sample = self._row.get("sample", "").removesuffix(".0")
        if sample and not (sample.isdecimal() and len(sample) < 10):
            raise UnclearError(f"the sample {sample!r} is not a whole number.")
        return int(sample or NO_SAMPLE)

    def _side(self) -> str:
        """From the surest of the labels that name an approach, or else from the title or the location."""
        found = [(self._column.says, self._column.headed_direction)]
        found += [(says, name == "direction") for name, says in self._said.items()]
        says, is_direction = max(found, key=lambda entry: (entry[0].sureness, not entry[1]))
        if not says.side:
            return self._caption.side or meaning(self._location()).side
        if says.sureness != BARE:
            return says.side
        if is_direction and not self._compass:
            raise UnclearError(
                f"the direction {self._row.get('direction', self._column.name)!r} is ambiguous: traffic could "
                'come from there or be heading there. Say which with `compass="from"` or `compass="heading"`.'
            )
        return opposite(says.side) if self._compass == "heading" else says.side

    def _location(self) -> str:
        """Beside a site's code, a name such as "High St N of Mill Rd" says where the detector is."""
        return self._row.get("site name", "") if "site" in self._row else ""

    def _turning(self) -> tuple[Meaning, str]:
        """The label that names the turn, and its text."""
        if self._column.says.turn:
            return self._column.says, self._column.name
        turning = next((says for says in self._said.values() if says.turn), Meaning())
        return turning, self._row.get("turn", "")

    def _turn_to_exit(self, side: str) -> str:
        label = self._row.get("exit")
        if not label:
            if self._row.get("turn") == "":
                raise UnclearError("the turn is empty. Write all for the total of an approach.")
            return "all"
        says = meaning(label)
        if says.side not in SIDES:
            raise UnclearError(f"the exit {label!r} is not N, E, S or W. {_advice(label, 'N')}")
        is_heading = (
            says.sureness > BARE and "b" in label.lower()
        )  # what leaves northbound leaves by the north
        return turn_between(side, opposite(says.side) if is_heading else says.side)

    def _kind(self) -> Meaning:
        """The label that names the class of vehicle: a single class before a total of classes."""
        labels = [self._column.says, self._said["class"], self._said["turn"], self._title]
        single = [says for says in labels if says.kind in CLASSES]
        return single[0] if single else max(labels, key=lambda says: says.kind)

    def _refuse_unknown_words(self, side: str) -> None:
        movement = "left" if side else "NBL"
        for label, says, example in (
            (self._row.get("turn", ""), self._said["turn"], movement),
            (self._row.get("class", ""), self._said["class"], "trucks"),
            (self._column.cell, self._column.says, movement),
        ):
            if says.rest:
                raise UnclearError(f"{label!r} is not understood. {_advice(label, example)}")

    def _refuse_unclear_side(self, side: str) -> None:
        if side in SIDES:
            return
        own = self._row.get("approach") or self._row.get("direction") or self._row.get("turn")
        label = own or self._column.side_cell or self._location() or self._column.cell
        example = "NB Left" if meaning(label).turn else "NB"
        if side == TWO_SIDES:
            example = meaning(label).turn or "left"
            raise UnclearError(
                f"the header {self._column.name!r} names two approaches. {_advice(label, example)}"
            )
        if side == DIAGONAL:
            raise UnclearError(f"{label!r} is diagonal, not N, E, S or W. {_advice(label, example)}")
        problem = f'{label!r} names no approach, such as NB or "From South".'
        if own or self._column.side_cell or self._location():
            raise UnclearError(f"{problem} {_advice(label, example)}")
        raise UnclearError(
            f"{problem} Add the approaches in a row above the header, or in a column headed approach."
        )


def _advice(label: str, example: str) -> str:
    return (
        f"Say what it is, as in {relabel(label, example)}, or leave it out with {relabel(label, 'ignore')}."
    )


def _note_part(turning: Meaning, label: str, notes: Notes) -> None:
    if turning.part.rstrip("0123456789 ") and turning.turn == "straight":
        notes.add("Shared lanes, counted as straight", label)
    elif turning.part:
        notes.add(f"Added to the {turning.turn} count", label)
