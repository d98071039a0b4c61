"""Reading a table of many sites' lanes."""

from pathlib import Path

from dynalane.errors import InputError
from dynalane.experiments.study.wording import COMPASS
from dynalane.flows.importers import ReadOptions
from dynalane.flows.importers.sheets import Sheet, load_sheets
from dynalane.flows.table import unescape_cell
from dynalane.sumo_networks.compass import SIDES

_APPROACHES = {
    spelling: side
    for side, name in COMPASS.items()
    for heading in [SIDES[SIDES.index(side) - 2]]
    for spelling in (side.lower(), name, f"from {name}", f"{heading.lower()}b", f"{COMPASS[heading]}bound")
}
_FORMS = "site and lanes; site, approach and lanes; or site, N, E, S and W"


def site_key(site: str) -> str:
    """A site's name as a spreadsheet may have changed it: in any case, and without leading zeros."""
    return site.casefold().lstrip("0")


def read_lanes(path: Path) -> dict[str, str]:
    """Each site's lanes, as ``lanes`` takes them, from a CSV file or workbook. They are checked site by site."""
    try:
        tables = [rows for sheet in load_sheets(path, ReadOptions()) if (rows := _rows(sheet))]
        if not tables:
            raise InputError(f"no table of lanes was found. Its columns are {_FORMS}.")
        by_site: dict[str, list[str]] = {}
        for site, lanes in (row for rows in tables for row in rows):
            by_site.setdefault(site, []).append(lanes)
        for site, parts in by_site.items():
            if len(set(parts)) > 1 and not all(":" in part for part in parts):
                raise InputError(f"site {site} has several rows, and no column approach tells them apart.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return {site: "; ".join(dict.fromkeys(parts)) for site, parts in by_site.items()}


def _rows(sheet: Sheet) -> list[tuple[str, str]]:
    """The sites below a sheet's header, each with the lanes of one approach or of all."""
    first = next((row for row in range(len(sheet.codes)) if _is_header(sheet.cells(row))), None)
    if first is None:
        return []
    names = [cell.casefold() for cell in sheet.cells(first)]
    rows = []
    site = ""
    for row in range(first + 1, len(sheet.codes)):
        cells = dict(zip(names, map(unescape_cell, sheet.cells(row)), strict=True))
        if cells["site"].casefold() == "site":
            continue
        own = _lanes(cells, sheet.place(row))
        site = cells["site"] or (site if "approach" in cells else "")  # a site's name may span its rows
        if own and not site:
            raise InputError(f"{sheet.place(row)} has lanes but no site.")
        rows += [(site, lanes) for lanes in own]
    return rows


def _is_header(cells: list[str]) -> bool:
    names = {cell.casefold() for cell in cells}
    return "site" in names and bool(names & {"lanes", *_APPROACHES})


def _lanes(cells: dict[str, str], place: str) -> list[str]:
    if "lanes" not in cells:
        return [
            f"{_APPROACHES[name]}: {text}" for name, text in cells.items() if name in _APPROACHES and text
        ]
    if not cells["lanes"] or "approach" not in cells:
        return [cells["lanes"]] if cells["lanes"] else []
    if cells["approach"].casefold() not in _APPROACHES:
        raise InputError(
            f"{place}: {cells['approach']!r} is no approach. Use N, E, S and W, or SB, WB, NB and EB."
        )
    return [f"{_APPROACHES[cells['approach'].casefold()]}: {cells['lanes']}"]
