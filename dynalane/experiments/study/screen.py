"""Screening many sites for the approaches that are worth a study."""

import logging
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from dynalane import __version__
from dynalane.envs.scenarios.overrides import Options
from dynalane.errors import InputError
from dynalane.experiments.study.lane_table import read_lanes, site_key
from dynalane.experiments.study.pages import write_page
from dynalane.experiments.study.screening import FINDINGS, WORTH_PERCENT, screen_site
from dynalane.experiments.study.site import FIELD_LOSS
from dynalane.files import guard_outputs, staged
from dynalane.flows.importers import ReadOptions
from dynalane.flows.importers.reader import read_file
from dynalane.flows.table import listing, write_spreadsheet
from dynalane.workers import cores, workers

COLUMNS = (
    *("rank", "site", "approach", "worth_study", "finding"),
    *("dynamic_vehicle_hours", "dynamic_percent", "repaint_vehicle_hours", "repaint_percent"),
    *("left_share_low", "left_share_high", "swing"),
    *("critical_volume_today", "critical_volume_fixed", "critical_volume_dynamic"),
    *("hours", "lanes", "lanes_assumed", "note", "file", "command"),
)
_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ods")
_FILES_PER_PROCESS = 60  # with fewer, starting a process costs more than it saves
log = logging.getLogger(__name__)

Row = dict[str, Any]


class _Request(NamedTuple):
    """What every file is screened with. ``lanes`` is by ``site_key``."""

    lanes: Mapping[str, str]
    reading: ReadOptions
    saturation_loss: float | None


class _Screened(NamedTuple):
    """One file's rows and, if it could be read, the reading options that it had no use for."""

    rows: list[Row]
    unused: Mapping[str, str] | None


def screen(
    counts: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    lanes: str | os.PathLike[str] | None = None,
    saturation_loss: float | None = None,
    reading: ReadOptions | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Rank the approaches of many sites by what a dynamic lane, or repainting, could save.

    It writes ``ranking.csv`` and ``report.html``. A site that cannot be screened gets a row that says why.

    Args:
        counts: A count file with any number of sites, or a folder of count files.
        lanes: A table of the sites' lanes as they are. A site that it lacks is taken to have ``L S S R``.
        saturation_loss: Of a dynamic lane; by default, the field's.
        jobs: Processes to read a large folder with; by default, one for each core.
        force: Whether to replace the files of an earlier screen.

    Returns:
        The ranking: a row for each approach, the best candidate first.
    """
    Options(saturation_loss=saturation_loss)  # refuses one that is out of range
    folder = Path(out)
    table = Path(lanes) if lanes else None
    files = _files(Path(counts), folder, table)
    guard_outputs(folder / "ranking.csv", folder / "report.html", inputs=[*files, table], force=force)
    by_site = read_lanes(table) if table else {}
    keyed = {site_key(site): own for site, own in by_site.items()}
    results = _screen_files(files, _Request(keyed, reading or ReadOptions(), saturation_loss), jobs)
    _refuse_if_of_no_use(results)
    ranking = _ranked([row for result in results for row in result.rows])
    counted = set(map(site_key, ranking["site"]))
    uncounted = [site for site in by_site if site_key(site) not in counted]
    if uncounted and len(uncounted) == len(by_site):
        raise InputError(f"{table} names none of the counted sites, {listing(ranking['site'])}.")
    if uncounted:
        log.warning("%s has lanes for sites that have no counts: %s.", table, listing(uncounted))
    with staged(folder) as stage:
        write_spreadsheet(ranking, stage / "ranking.csv")
        write_page(
            "screen.html",
            stage / "report.html",
            name=Path(counts).resolve().name,
            sites=_by_site(ranking),
            uncounted=uncounted,
            worth_percent=WORTH_PERCENT,
            version=__version__,
        )
    return ranking


def _files(counts: Path, out: Path, lanes: Path | None) -> list[Path]:
    """The count files: one, or those in a folder and below it, but for the table of lanes and the outputs."""
    if not counts.is_dir():
        return [counts]
    results = out.resolve() if counts.resolve() in out.resolve().parents else None
    files = [
        path
        for path in sorted(counts.rglob("*"))
        if path.is_file()
        and path.suffix.lower() in _SUFFIXES
        and not any(part.startswith((".", "~$")) for part in path.relative_to(counts).parts)
        and results not in path.resolve().parents
        and not (lanes and lanes.exists() and path.samefile(lanes))
    ]
    if not files:
        raise InputError(f"{counts} holds no count file ({', '.join(_SUFFIXES)}).")
    return files


def _screen_files(files: Sequence[Path], request: _Request, jobs: int | None) -> list[_Screened]:
    processes = min(jobs or cores(), len(files) // _FILES_PER_PROCESS)
    if processes < 2:
        return _screen_each(files, request)
    with workers(processes) as executor:
        shares = [executor.submit(_screen_each, files[n::processes], request) for n in range(processes)]
        return [result for share in shares for result in share.result()]


def _screen_each(files: Sequence[Path], request: _Request) -> list[_Screened]:
    return [_screen_file(path, request) for path in files]


def _screen_file(path: Path, request: _Request) -> _Screened:
    stem = Path(path.name.removesuffix(".gz")).stem
    try:
        table = read_file(path, request.reading)
    except InputError as error:
        return _Screened([_unreadable(path, stem, error)], None)
    summary = table.attrs
    table.attrs = {}  # pandas would copy them at every step
    left_out = [note for note in summary["notes"] if re.match(r"Left out.*\(\d", note)]
    loss = FIELD_LOSS if request.saturation_loss is None else request.saturation_loss
    rows = []
    for site, own in table.groupby("site", sort=False, observed=True):
        name = stem if summary["unnamed_site"] else site
        lanes = request.lanes.get(site_key(name))
        try:
            found = screen_site(own, lanes, loss)
        except InputError as error:
            rows.append(_unreadable(path, name, error))
            continue
        words = [
            "dynalane",
            "study",
            str(path.resolve()),
            *([] if summary["unnamed_site"] else ["--site", site]),
        ]
        words += [
            *_lane_flags(lanes, request.saturation_loss),
            *_reading_flags(request.reading, summary["unused"]),
        ]
        words += ["--out", "-".join(re.findall(r"\w+", f"study {stem} {name if name != stem else ''}"))]
        known = {"site": name, "file": str(path), "command": shlex.join(words)}
        rows += [row | known | {"note": " ".join([row["note"], *left_out]).strip()} for row in found]
    return _Screened(rows, summary["unused"])


def _unreadable(path: Path, site: str, error: InputError) -> Row:
    return {"site": site, "file": str(path), "finding": "unreadable", "note": str(error)}


def _lane_flags(lanes: str | None, saturation_loss: float | None) -> Iterator[str]:
    if lanes:
        yield from ("--lanes" if "D" in lanes.upper() else "--today", lanes)
    if saturation_loss is not None:
        yield from ("--saturation-loss", f"{saturation_loss:g}")


def _reading_flags(reading: ReadOptions, unused: Mapping[str, str]) -> Iterator[str]:
    """The reading options that a file had a use for; a study refuses the others."""
    for old, new in reading.labels:
        if f"labels={ {old: new}!r}" not in unused:
            yield from ("--label", f"{old}={new}")
    for sheet in reading.sheets:
        yield from ("--sheet", sheet)
    if reading.columns:
        yield from ("--columns", ",".join(reading.columns))
    if reading.day and "reading.day" not in unused:
        yield from ("--date", str(reading.day))
    for name, value in vars(reading).items():
        if isinstance(value, str | int) and name not in unused:
            yield from (f"--{name.replace('_', '-')}", str(value))


def _refuse_if_of_no_use(results: Sequence[_Screened]) -> None:
    """Stop if nothing could be read, or if no file had a use for one of the reading options."""
    read = [result.unused for result in results if result.unused is not None]
    if not read:
        raise InputError(results[0].rows[0]["note"])
    for name, reason in read[0].items():
        if all(name in unused for unused in read):
            raise InputError(f"`{name}` does not apply: {reason}.")


def _ranked(rows: list[Row]) -> pd.DataFrame:
    """Candidates for a dynamic lane first, then those for repainting; each by the hours that it could save."""

    def place(row: Row) -> tuple[int, float, str, str]:
        saved_h = row.get(
            "repaint_vehicle_hours" if row["finding"] == "repaint" else "dynamic_vehicle_hours", 0
        )
        return FINDINGS.index(row["finding"]), -saved_h, row["file"], row["site"]

    rows.sort(key=place)
    ranking = pd.DataFrame(rows, columns=list(COLUMNS))
    ranking["rank"] = range(1, len(rows) + 1)
    ranking["worth_study"] = ranking["finding"].isin(("dynamic", "repaint"))
    return ranking


def _by_site(ranking: pd.DataFrame) -> list[list[Row]]:
    """The ranking's rows, site by site, in the order of each site's best approach."""
    sites: dict[tuple[str, str], list[Row]] = {}
    for row in ranking.astype(object).where(ranking.notna(), None).to_dict("records"):
        sites.setdefault((row["file"], row["site"]), []).append(row)
    return list(sites.values())
