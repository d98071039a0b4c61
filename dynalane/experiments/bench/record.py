"""What a benchmark's folder remembers from run to run: its episodes, its curves and the files that it wrote."""

import csv
import functools
import io
import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from dynalane.errors import InputError
from dynalane.experiments.bench.curves import Curve
from dynalane.experiments.resuming import file_digest

FORMAT = 1
INDEX = "benchmark.json"
JOBS = "jobs"
"""The subfolder that holds one JSON file for each finished job."""
_FIRST_OUTPUTS = ("results.csv", "summary.csv", "summary.md", ".png")
log = logging.getLogger(__name__)


class Played(msgspec.Struct, frozen=True, kw_only=True):
    """One finished episode.

    Attributes:
        scenario: The scenario's label.
        conditions: Its name and settings, and the engine.
        scenario_version: A digest of those, of its files and of Dynalane. Only equal ones are compared.
        label: The row that the controller belongs to.
        name: The controller as it was given.
        controller_version: A digest of its parameters or weights.
        files: The digests that the scenario's and the controller's files had, by absolute path.
        result: What ``run_episode`` gave, with the episode's ``trace``.
    """

    scenario: str
    conditions: dict[str, Any]
    scenario_version: str = ""
    label: str
    name: str
    controller_version: str = ""
    files: dict[str, str] = {}
    result: dict[str, Any]

    @property
    def table(self) -> tuple[str, str, str]:
        """What the episodes that may be compared with this one have in common."""
        return self.scenario, json.dumps(self.conditions, sort_keys=True), self.scenario_version

    @property
    def row(self) -> tuple[str, str, str]:
        """What a later run must name again to replace this episode."""
        return *self.table[:2], self.label


class Record(msgspec.Struct, kw_only=True):
    """The contents of ``benchmark.json``. ``written`` has each output's digest, by its path in the folder."""

    format: int
    played: list[Played]
    curves: dict[str, list[Curve]] = {}
    written: dict[str, str] = {}

    def own_files(self, folder: Path) -> list[Path]:
        """The outputs that are still as a benchmark wrote them."""
        present = {path.relative_to(folder).as_posix(): path for path in outputs_in(folder) if path.is_file()}
        return [path for name, path in present.items() if self.written.get(name) == file_digest(path)]

    def add(self, new: Sequence[Played]) -> None:
        """Add episodes. A row that is run again keeps its other seeds, unless anything else about it changed."""
        rows = {one.row for one in new}
        versions = {(one.row, one.scenario_version, one.controller_version) for one in new}
        names = {(one.row, one.name) for one in new}
        repeated = {(one.row, one.name, one.result["seed"]) for one in new}
        outdated = outdated_test()

        def stays(one: Played) -> bool:
            return one.row not in rows or (
                (one.row, one.name) in names
                and (one.row, one.scenario_version, one.controller_version) in versions
                and (one.row, one.name, one.result["seed"]) not in repeated
                and not outdated(one)
            )

        for label, name in dict.fromkeys(
            (o.label, o.name) for o in self.played if o.row in rows and (o.row, o.name) not in names
        ):
            log.warning(
                "The row %s no longer holds the episodes of %s, which was not named this time.", label, name
            )
        labels = _positions(one.label for one in [*self.played, *new])
        self.played = [*filter(stays, self.played), *new]
        tables = _positions(one.table for one in self.played)
        self.played.sort(key=lambda one: (tables[one.table], labels[one.label], one.name, one.result["seed"]))

    def titles(self) -> dict[tuple[str, str, str], str]:
        """A heading for each table: the scenario's label, and what sets it apart from others of that label."""
        conditions = {one.table: one.conditions for one in self.played}
        titles: dict[tuple[str, str, str], str] = {}
        for table, own in reversed(conditions.items()):
            namesakes = [other for key, other in conditions.items() if key[0] == table[0]]
            apart = [f"{k}={v}" for k, v in own.items() if any(other.get(k) != v for other in namesakes)]
            title = f"{table[0]} ({', '.join(apart)})" if apart else table[0]
            while title in titles.values():
                title += ", earlier"
            titles[table] = title
        return titles


def outdated_test() -> Callable[[Played], bool]:
    """A test of whether a file behind an episode has been changed since. One that was moved away has not."""

    @functools.cache
    def differs(name: str, digest: str) -> bool:
        return Path(name).is_file() and file_digest(Path(name)) != digest

    return lambda one: any(differs(name, digest) for name, digest in one.files.items())


def outputs_in(folder: Path) -> list[Path]:
    """The files in ``folder`` whose names a benchmark writes, but for its index."""
    patterns = ["results.csv", "movements.csv", "summary.csv", "summary.md", "summary.tex"]
    patterns += [f"plots/{name}.{kind}" for name in ("queue-[0-9]*-*", "learning") for kind in ("png", "pdf")]
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def read_record(folder: Path) -> Record | None:
    """The folder's record; None if it has a ``benchmark.json`` that is not one."""
    path = folder / INDEX
    if not path.is_file():
        return _rebuilt(folder)
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if "played" in stored and stored["format"] > FORMAT:
            raise InputError(f"{path} has format {stored['format']}, which needs a newer Dynalane.")
        return msgspec.convert(stored, Record)
    except (msgspec.DecodeError, KeyError, TypeError):
        return None


def _rebuilt(folder: Path) -> Record:
    """The record of a folder that Dynalane 0.1 wrote without one, from its results and the jobs behind them."""
    if not (folder / "results.csv").is_file():
        return Record(format=FORMAT, played=[])
    try:
        results = (json.loads(path.read_bytes()) for path in (folder / JOBS).glob("[0-9a-f]*.json"))
        by_row = {_signature(result["controller"], result): result for result in results if "trace" in result}
        played = []
        for row in csv.DictReader(io.StringIO((folder / "results.csv").read_text("utf-8"))):
            result = by_row[_signature(row["as_run"], row)]
            conditions = result["scenario"] | {"engine": result["engine"]}
            name = row["controller"]
            played.append(
                Played(scenario=row["scenario"], conditions=conditions, label=name, name=name, result=result)
            )
    except (ValueError, KeyError, TypeError, csv.Error):  # someone else's results.csv
        played = []
    outputs = [path for path in outputs_in(folder) if played and path.name.endswith(_FIRST_OUTPUTS)]
    written = {path.relative_to(folder).as_posix(): file_digest(path) for path in outputs}
    return Record(format=FORMAT, played=played, written=written)


def _signature(controller: str, episode: Mapping[str, Any]) -> tuple[str, ...]:
    numbers = (f"{float(episode[name]):.6g}" for name in ("seed", "queue", "delay_s", "demand"))
    return controller.lstrip("'"), episode["engine"], *numbers


def _positions(things: Iterable[Any]) -> dict[Any, int]:
    return {thing: n for n, thing in enumerate(dict.fromkeys(things))}
