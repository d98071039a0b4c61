"""What titles and sheet names say about the rows below them: the site, the day, the class of vehicle."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dynalane.flows.importers.labels import EXACT, TOTAL, field, meaning, without_keys, words
from dynalane.flows.importers.sheets import Sheet
from dynalane.flows.importers.values import DATE_IN_TEXT, is_numeric, parse_date

_OTHER_DATE = re.compile(r"\b(?:print|export|generat|creat|report|download|process|revis|updat|end|file|run)")
_ASIDE = r" [-\u2013] |: |\("
_LENGTH = re.compile(r"\b(\d{1,3}) ?min")
_CLASS_KEY = re.compile(r"groups? printed|(?:vehicle )?(?:class|classification|type)")


class Caption(NamedTuple):
    """All that the titles above a row have said; each field is empty until one says it.

    Attributes:
        code: The site's code.
        name: The site's name.
        day: The date as it is spelled.
        minutes: The length of an interval.
        side: The approach, where each has a table of its own.
        kind: As in ``Meaning``.
        vehicles: As in ``Meaning``.
        peak: Whether the rows are titled as a peak period, and so may repeat others.
    """

    code: str = ""
    name: str = ""
    day: str = ""
    minutes: str = ""
    side: str = ""
    kind: str = ""
    vehicles: str = ""
    peak: str = ""


def read_captions(sheet: Sheet, rows: list[int]) -> dict[int, Caption]:
    """The caption that holds from each of ``rows`` on. Row -1 stands for the sheet's name."""
    caption = Caption()._replace(**_of_sheet_name(sheet.name))
    captions = {-1: caption}
    day_is_labelled = False
    for row in rows:
        cells = [cell for cell in sheet.cells(row) if cell]
        keyed = _of_keys(cells)
        said = _of_text(cells, may_date=not day_is_labelled) | keyed
        day_is_labelled |= "day" in keyed
        if said.get("kind") == TOTAL and captions[-1].kind:  # "Totals" on a sheet of one class
            del said["kind"], said["vehicles"]
        if said:
            captions[row] = caption = caption._replace(**{"peak": "", **said})
    return captions


def _of_sheet_name(name: str) -> dict[str, str]:
    """A sheet's name is terse: its numbers say nothing of what is counted, and an aside may stand on either side."""
    said = _of_text([name], may_date=True)
    plain = re.sub(r"\d+ ?(?:min(?:ute)?s?\b)?|\b(?:peak|pk)\b", " ", DATE_IN_TEXT.sub(" ", name).lower())
    for part in (plain, *re.split(_ASIDE, plain)):
        if label := _of_label(part):
            return said | label
    return said


def _of_keys(cells: list[str]) -> dict[str, str]:
    """Read ``Start Date: 3/11/2014`` and the like, in one cell or two."""
    said: dict[str, str] = {}
    for key, value in _pairs(cells):
        name = field(key)
        if name in ("site", "site name"):
            said.setdefault("code" if name == "site" else "name", value)
        elif name in ("date", "time") or (re.search(r"\bdate\b", key) and not _OTHER_DATE.search(key)):
            found = DATE_IN_TEXT.search(value)
            day = found[0] if found else value
            if parse_date(day, True) or parse_date(day, False):
                said.setdefault("day", day)
        elif _CLASS_KEY.fullmatch(key) or (name in ("approach", "direction") and len(cells) <= 2):
            said |= _of_label(value)
    return said


def _pairs(cells: list[str]) -> Iterator[tuple[str, str]]:
    for cell, following in zip(cells, [*cells[1:], ""], strict=True):
        key, _, value = cell.partition(":")
        value = value.strip() or ("" if following.endswith(":") or field(following) else following)
        if value:
            yield words(key), value


def _of_text(cells: list[str], *, may_date: bool) -> dict[str, str]:
    """Read a free-standing title."""
    text = " ".join(cells)
    plain = words(text)
    free = without_keys(cells) if len(cells) > 1 else cells
    said = _of_label(free[0]) if len(free) == 1 and not is_numeric(free[0]) else {}
    if re.search(r"\bpeak\b", plain) and not any(map(is_numeric, cells)):
        said["peak"] = "peak"
    if length := _LENGTH.search(plain):
        said["minutes"] = length[1]
    dates = [day for day in DATE_IN_TEXT.findall(text) if parse_date(day, True) or parse_date(day, False)]
    if dates and not _OTHER_DATE.search(plain) and (may_date or len(plain) < len(dates[0]) + 12):
        said["day"] = dates[0]
    return said


def _of_label(text: str) -> dict[str, str]:
    says = meaning(text)
    if says.rest:  # "Main St - Bicycles"
        says = meaning(re.split(_ASIDE, text)[-1])
    said = {"side": says.side} if says.sureness == EXACT else {}
    if says.kind and not says.turn:
        said |= {"kind": says.kind, "vehicles": says.vehicles}
    return said
