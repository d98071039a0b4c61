"""Which vehicles a cell counts, from its column's header, its row's labels and the titles above."""

from typing import NamedTuple

from dynalane.errors import InputError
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
    words,
)
from dynalane.flows.importers.layout import Column
from dynalane.flows.importers.notes import Notes
from dynalane.flows.importers.options import ReadOptions
from dynalane.flows.table import SOURCES, unescape_cell
from dynalane.sumo_networks.compass import SIDES, TURNS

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


class UnclearError(InputError):
    """Labels that do not say which vehicles were counted. It matters only where there are any."""


def identify(
    column: Column, row: dict[str, str], caption: Caption, options: ReadOptions, notes: Notes
) -> Stream | None:
    """The stream of a cell, or ``None`` if it is left out, as the notes then say."""
    said = {
        name: meaning(row.get(name, ""), is_turn=name == "turn")
        for name in ("class", "turn", "approach", "direction")
    }
    titled = Meaning(kind=caption.kind, vehicles=caption.vehicles)
    named = [(column.name, column.says), *((row[name], says) for name, says in said.items() if name in row)]
    for name, says in ((f"tables of {caption.vehicles or 'ignore'}", titled), *named):
        if says.kind in (NOT_MOTOR, IGNORED):
            what = "pedestrians and bicycles" if says.kind == NOT_MOTOR else "other figures"
            notes.add(f"Left out, {what}", name)
            return None
    site = row.get("site", "").removesuffix(".0") or row.get("site name") or caption.code or caption.name
    side = _side(column, said, row, options) or caption.side
    turning = column.says if column.says.turn else next((s for s in said.values() if s.turn), Meaning())
    sums = any(
        says.kind == TOTAL for says in (column.says, said["approach"], said["direction"], said["turn"])
    )
    if sums and not side:
        notes.add("Left out, totals", column.name)
        return None
    _check(column, row, said, side)

    classes = (column.says, said["class"], said["turn"], titled)
    kind = next((s for s in classes if s.kind in ("car", "heavy")), max(classes, key=lambda s: s.kind))
    turn = turning.turn or _turn_between(side, row.get("exit", ""))
    if turn == "all" and "turn" in row and not row["turn"]:
        raise UnclearError("the turn is empty. Write all for the total of an approach.")
    _note_part(turning, column.name if column.says.turn else row.get("turn", ""), notes)
    part = " ".join([turning.part, words(row.get("exit", "")), row.get("lane", "")])
    vehicles = kind.vehicles if kind.kind != TOTAL else ""
    source = row.get("source", "").lower()
    sample = row.get("sample", "").removesuffix(".0")
    if sample and not (sample.isdecimal() and len(sample) < 10):
        raise UnclearError(f"the sample {sample!r} is not a whole number.")
    return Stream(
        unescape_cell(site),
        int(sample or NO_SAMPLE),
        side,
        turn,
        kind.kind if turn != "all" or kind.kind != TOTAL else "",
        vehicles,
        part,
        source if source in SOURCES else "",
    )


def _side(column: Column, said: dict[str, Meaning], row: dict[str, str], options: ReadOptions) -> str:
    """The surest of the labels that name an approach."""
    found = [
        (column.says, column.headed_direction),
        *((says, name == "direction") for name, says in said.items()),
    ]
    says, is_direction = max(found, key=lambda entry: (entry[0].sureness, not entry[1]))
    if says.sureness != BARE:
        return says.side
    if is_direction and not options.compass:
        raise UnclearError(
            f"the direction {row.get('direction', column.name)!r} is ambiguous: traffic could come from "
            "there or be heading there. Say which with --compass from or --compass heading."
        )
    return opposite(says.side) if options.compass == "heading" else says.side


def _check(column: Column, row: dict[str, str], said: dict[str, Meaning], side: str) -> None:
    unknown = [(row[name], like) for name, like in (("turn", "left"), ("class", "trucks")) if said[name].rest]
    if column.says.rest:
        unknown.append((column.name, "NBL"))
    if unknown:
        raise UnclearError(f"{unknown[0][0]!r} is not understood. {_relabel(unknown[0][1])}")
    label = row.get("approach") or row.get("direction") or column.name
    if side == DIAGONAL:
        raise UnclearError(f"{label!r} is diagonal, not N, E, S or W. {_relabel('NB')}")
    if not side:
        raise UnclearError(f'{label!r} names no approach, such as NB or "From South". {_relabel("NB")}')


def _relabel(like: str) -> str:
    return f'Say what it is with --label "OLD={like}", or leave it out with --label "OLD=ignore".'


def _turn_between(side: str, exit_label: str) -> str:
    if not exit_label:
        return "all"
    says = meaning(exit_label)
    if says.side not in SIDES:
        raise UnclearError(f"the exit {exit_label!r} is not N, E, S or W. {_relabel('N')}")
    # Traffic that leaves northbound leaves by the north side.
    leaves_by = opposite(says.side) if says.sureness > BARE and "b" in exit_label.lower() else says.side
    return ("uturn", *TURNS)[(SIDES.index(leaves_by) - SIDES.index(side)) % 4]


def _note_part(turning: Meaning, label: str, notes: Notes) -> None:
    if turning.part.rstrip("0123456789 ") and turning.turn == "straight":
        notes.add("Shared lanes, counted as straight", label)
    elif turning.part:
        notes.add(f"Added to the {turning.turn} count", label)
