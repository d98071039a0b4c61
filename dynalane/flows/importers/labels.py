"""What the words in a count file mean: approaches, turns, vehicle classes and the names of columns."""

import functools
import re
import unicodedata
from typing import NamedTuple

from dynalane.sumo_networks.compass import SIDES, TURNS

TOTAL, IGNORED, NOT_MOTOR = "total", "ignored", "not motor"
DIAGONAL = "diagonal"
BARE, EMBEDDED, EXACT = 1, 2, 3
"""How surely a label names an approach: ``North``, ``I-5 NB Ramp``, ``Northbound``."""


class Meaning(NamedTuple):
    """What one label says. Each field is empty if it says nothing on that matter.

    Attributes:
        side: One of ``SIDES`` or ``DIAGONAL``.
        sureness: ``BARE``, ``EMBEDDED`` or ``EXACT``, if there is a side.
        turn: A turn of the count table.
        part: Tells apart the columns that add up to one movement, such as ``EBL`` and ``EBL2``.
        kind: ``car``, ``heavy``, ``TOTAL`` (of all classes), ``NOT_MOTOR`` or ``IGNORED``.
        vehicles: The classes as the file names them.
        rest: The words that were not understood.
    """

    side: str = ""
    sureness: int = 0
    turn: str = ""
    part: str = ""
    kind: str = ""
    vehicles: str = ""
    rest: str = ""


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{text})\b")


_POINT = r"(?:north|south) ?(?:east|west)|north|south|east|west"
_THROUGH = r"(?:thru|through|straight)"
_GLUED = re.compile(r"\b([nsew]b|ne|nw|se|sw)(?=(?:[ltrsu]{1,3}|[lr]t|th|left|thru|through|right|rtor)\d?\b)")
_HEADING = _pattern(rf"({_POINT}) ?(?:bound|bnd|b)|([ns][ew]|[nsew]) ?b(?:ound|nd|d)?")
_ORIGIN = _pattern(rf"from (?:the )?({_POINT}|[nsew])|({_POINT}|[nsew]) (?:leg|arm|side|approach|appr?)")
_BESIDE = _pattern(rf"({_POINT}|[ns][ew]|[nsew]) of")
_BARE = re.compile(rf"^\s*({_POINT}|[ns][ew]|[nsew])\b")
_LEAVING = _pattern(rf"(?:to|towards?|exit(?:ing)?) (?:the )?({_POINT}|[nsew])")
_SHORT_MOVEMENT = re.compile("[NSEW][LTRU]", re.IGNORECASE)
_SIDE_WORD = "north|south|east|west|[nsewoz]"
_FROM_TO = re.compile(rf"({_SIDE_WORD})[\W_]*(?:to|2)?[\W_]*({_SIDE_WORD})", re.IGNORECASE)

# Pattern, turn, and whether the column is one of several that can make up the movement. First match wins.
_TURNS = [
    (_pattern(text), turn, is_part)
    for text, turn, is_part in (
        (r"u ?turns?|u tr|u trn|ut|u", "uturn", False),
        (r"rtor|ror|right (?:turns? )?on red", "right", True),
        (rf"[ts] ?r|l ?t ?r|tl|l t|(?:left )?{_THROUGH} (?:right|left)|left {_THROUGH}", "straight", True),
        (r"(?:hard|sharp|bear|slight|soft) left", "left", True),
        (r"(?:hard|sharp|bear|slight|soft) right", "right", True),
        (r"lefts?|lft|lt|l", "left", False),
        (r"rights?|rght|rgt|rt|r", "right", False),
        (r"straight (?:through|ahead|on)|thru|through|thr|straight|str|ahead|th|t|s", "straight", False),
    )
]
_NUMBERED_TURN = re.compile(rf"\d\d? ?(?:{'|'.join(pattern.pattern[2:] for pattern, _, _ in _TURNS)})")
_NOT_MOTOR = _pattern(
    r"(?:pedal|push) ?(?:cycles?|bikes?)|peds?|pedestrians?|bicycles?|bicyclists?|bikes?|cyclists?|cycles?"
    r"|pcl|cross ?walks?|x ?walks?|crossings?|c?cw|e ?scooters?|child(?:ren)?|kids|adults?|students?|pupils?"
    r"|school ?children|seniors?|elderly|wheel ?chairs?|walkers|on foot"
)
_CAR = _pattern(
    r"motor ?(?:cycles?|bikes?)|light (?:goods|trucks?|duty)|(?:passenger|private) cars?|work ?vans?"
    r"|pick ?ups?(?: trucks?)?|cars?|autos?|automobiles?|lights?|passenger|vans?|taxis?|lgvs?|lv|mcl?"
    r"|unshifted"
)
_HEAVY = _pattern(
    r"single ?units?(?: ?trucks?)?|articulated(?: ?trucks?)?|(?:school |transit )?bus(?:s?es)?|heavy"
    r"|heavies|hvy|h v|hvs?|hgvs?|ogv ?[12]?|psv|trucks?|lorry|lorries|mediums?|semis?"
    r"|tractor trailers?|coach(?:es)?"
)
_SUM = _pattern(r"totals?|tot|ttl|sum|subtotal|all|combined|summary|overall")
_IGNORED = _pattern(
    r"(?:int|intersection|junction|grand) total|ignore|unassigned|phf|percent|pct|pcus?|peak hour factor"
    r"|out|exiting|rolling|hourly? totals?"
)
_FILLER = _pattern(
    r"turns?|turning|movements?|vehicles?|vehs?|motors?|motori[sz]ed|volumes?|vol|counts?|traffic"
    r"|approach|appr?|class|classes|groups?|printed|and|on|in|only|road(?:way)?|direction|lanes?|data"
    r"|\d+ ?min(?:ute)?s?|am|pm|hrs?|hourly|(?:per|by) hour"
)

_FIELDS = {
    "site": r"(?:site|int|intersection|junction|study|signal|location|station|node|scats) ?(?:id|no|number|code)",
    "site name": r"(?:site|intersection|junction|study|signal|location|station|node)(?: name)?",
    "minutes": r"minutes|mins?|(?:interval|duration|bin|period) (?:length|size|minutes|mins?)|duration",
    "end": r"(?:\w+ )*(?:end|ends|ending)(?: \w+)*|endtime|to|until|time to",
    "date": r"(?:(?:count|start|survey|study|local) )?date|day",
    "time": r"(?:\w+ )*(?:time|timestamp|datetime|starttime|start|starts|starting|begin|beginning|interval"
    r"|period|hour|bin)(?: \w+)*|from",
    "approach": r"(?:entry|from) (?:dir|direction|leg|arm|approach)(?: name)?|entry|origin"
    r"|(?:approach|leg|arm)(?: name)?",
    "direction": r"(?:travel |approach )?(?:direction|dir)(?: of travel)?|bound|heading",
    "exit": r"(?:exit|to) (?:dir|direction|leg|arm|approach)(?: name)?|exit|destination",
    "turn": r"(?:turn|turning|movement|mvmt|turning movement|maneuver|manoeuvre)(?: type| name| direction)?",
    "class": r"(?:vehicle |veh )?(?:class|classification|category)(?: name)?|(?:vehicle|veh) type|mode",
    "lane": r"(?:lane|detector|channel)(?: id| no| number)?",
    "count": r"(?:vehicle |traffic |total )?(?:counts?|volumes?|vol)(?: veh\w*)?|vehicles|veh|value|flow",
    "source": "source",
    "sample": "sample",
}


def words(text: str) -> str:
    """Lower-case words with single spaces, whatever the label's case and punctuation."""
    spaced = re.sub(
        r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", text).replace("%", " percent ")
    )
    return " ".join(re.sub(r"[\W_]+", " ", spaced.casefold()).split())


@functools.lru_cache(4096)
def field(text: str) -> str:
    """Which of the row's properties a column with this header holds, or an empty string."""
    plain = words(text)
    name = next((name for name, pattern in _FIELDS.items() if re.fullmatch(pattern, plain)), "")
    is_other = name in ("time", "end") and (
        _SUM.search(plain) or re.search(r"\b(?:zone|peak|volume)\b", plain)
    )
    return "" if not name or is_other or meaning(text).sureness > BARE else name


@functools.lru_cache(4096)
def meaning(text: str, *, is_turn: bool = False) -> Meaning:
    """Interpret a label. With ``is_turn``, a lone ``S`` is straight and not south."""
    if "\n" in text:  # a street's name may stand above its direction
        lines = [line for line in text.splitlines() if not meaning(line).rest]
        if meaning(" ".join(lines)).sureness == EXACT:
            return meaning(" ".join(lines))
    plain = _GLUED.sub(r"\1 ", words(text))
    leaving = _LEAVING.search(plain)
    plain = _LEAVING.sub(" ", plain)
    side, sureness, plain = ("", 0, plain) if is_turn and plain == "s" else _take_side(plain)
    kind, vehicles, plain = _take_classes(plain)
    turn, part, plain = _take_turn(plain)
    if leaving and not turn and side in SIDES and _side_of(leaving[1]) in SIDES:
        turn = turn_between(side, _side_of(leaving[1]))
        sureness = EXACT
    if not kind and _SUM.search(plain):
        kind = TOTAL
    if _IGNORED.search(plain):
        kind = IGNORED
    rest = " ".join(_FILLER.sub(" ", _IGNORED.sub(" ", _SUM.sub(" ", plain))).split())
    if not rest:
        return Meaning(side, sureness, turn, part, kind, vehicles)
    # Among unknown words, "North", "Right" or "Bus" is as likely to belong to a street's name.
    sure_side = (side, EMBEDDED) if sureness == EXACT else ("", 0)
    return Meaning(*sure_side, kind=kind if kind == IGNORED else "", rest=rest)


def without_keys(cells: list[str]) -> list[str]:
    """The cells of a title that are not empty, less those that give the site or the date."""
    rest = []
    filled = iter(filter(None, cells))
    for cell in filled:
        key, _, value = cell.partition(":")
        if field(key) not in ("site", "site name", "date"):
            rest.append(cell)
        elif not value.strip():
            next(filled, None)
    return rest


def opposite(side: str) -> str:
    """The side that traffic heading for ``side`` comes from."""
    return SIDES[(SIDES.index(side) + 2) % 4] if side in SIDES else side


def turn_between(side: str, exit_side: str) -> str:
    """The turn that leads from one side to another."""
    return ("uturn", *TURNS)[(SIDES.index(exit_side) - SIDES.index(side)) % 4]


def in_context(cells: list[str]) -> list[str]:
    """Spell out the two-letter movements of a row or column, which only their company makes clear.

    Among ``NL`` and ``ET``, ``SR`` is southbound right. Among ``NS`` and ``WN``, ``NE`` is from north to east.
    """
    if len({cell[0].upper() for cell in cells if _SHORT_MOVEMENT.fullmatch(cell)}) > 1:
        return [f"{cell[0]}B {cell[1]}" if _SHORT_MOVEMENT.fullmatch(cell) else cell for cell in cells]
    pairs = {
        cell: (match[1][0] + match[2][0]).upper() for cell in cells if (match := _FROM_TO.fullmatch(cell))
    }
    letters = set("".join(pairs.values()))
    # O is Ost or Oost beside W, and Ouest or Oeste beside E. Z is Zuid.
    other = {"Z": "S"} | ({"O": "E" if "W" in letters else "W"} if len(letters & {"E", "W"}) == 1 else {})
    pairs = {cell: pair.translate(str.maketrans(other)) for cell, pair in pairs.items()}
    pairs = {cell: pair for cell, pair in pairs.items() if "O" not in pair}
    diagonals, streets, straights = {"NE", "NW", "SE", "SW"}, {"NS", "EW"}, {"NS", "ES", "SS", "WS"}
    if len(pairs) < 2 or any(set(pairs.values()) <= other for other in (diagonals, streets, straights)):
        return cells
    return [f"from {pairs[cell][0]} to {pairs[cell][1]}" if cell in pairs else cell for cell in cells]


def _side_of(point: str) -> str:
    return point[0].upper() if point in ("north", "south", "east", "west", *"nsew") else DIAGONAL


def _take_side(plain: str) -> tuple[str, int, str]:
    for pattern in (_BESIDE, _HEADING, _ORIGIN, _BARE):
        if match := pattern.search(plain):
            side = _side_of(next(group for group in match.groups() if group))
            rest = f"{plain[: match.start()]} {plain[match.end() :]}"
            return opposite(side) if pattern is _HEADING else side, BARE if pattern is _BARE else EXACT, rest
    return "", 0, plain


def _take_classes(plain: str) -> tuple[str, str, str]:
    found = {}
    for kind, pattern in (("car", _CAR), ("heavy", _HEAVY), (NOT_MOTOR, _NOT_MOTOR)):
        if names := pattern.findall(plain):
            found[kind] = " ".join(
                re.sub(r"^hvy?$", "heavy", name.replace(" ", "").removesuffix("s")) for name in names
            )
            plain = pattern.sub(" ", plain)
    if len(found) == 2:  # on a sheet of "Cars & Peds", the pedestrians have columns of their own
        found.pop(NOT_MOTOR, None)
    kind = TOTAL if len(found) > 1 else next(iter(found), "")
    return kind, " ".join(found.values()), plain


def _take_turn(plain: str) -> tuple[str, str, str]:
    plain = " ".join(re.sub(r"(?<=[a-z])(?=\d\b)", " ", plain).split())
    plain = plain.lstrip("0123456789 ") if _NUMBERED_TURN.fullmatch(plain) else plain  # 1L, 1T, 1R, 2L, ...
    for pattern, turn, is_part in _TURNS:
        if match := pattern.search(plain):
            lane = re.match(r"(?: lane)? (\d)\b", plain[match.end() :])
            part = " ".join([match[0]] * is_part + ([lane[1]] if lane else []))
            return (
                turn,
                part,
                f"{plain[: match.start()]} {plain[match.end() + (lane.end() if lane else 0) :]}",
            )
    return "", "", plain
