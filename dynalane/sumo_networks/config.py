"""A user's SUMO scenario as files: a ``.sumocfg``, or a network and its routes."""

import gzip
import xml.etree.ElementTree as ET
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from dynalane.errors import InputError

MAX_FILE_MB = 1000
SYNONYMS = {"n": "net-file", "r": "route-files", "a": "additional-files", "b": "begin", "e": "end"}
"""SUMO's other names for the options that set a scenario."""
SYNONYMS |= {"net": "net-file", "routes": "route-files", "additional": "additional-files"}
DAMAGED_GZIP = (gzip.BadGzipFile, EOFError, zlib.error)


@dataclass(frozen=True)
class SumoFiles:
    """The inputs of a simulation.

    Attributes:
        options: Every option of the configuration, as written.
    """

    net: Path
    routes: tuple[Path, ...] = ()
    additional: tuple[Path, ...] = ()
    config: Path | None = None
    options: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, routes: Sequence[Path] = ()) -> "SumoFiles":
        """The files of a ``.sumocfg`` or a network. ``routes`` replace those of a configuration."""
        if not path.is_file():
            raise InputError(f"{path} does not exist.")
        if path.suffix.lower() != ".sumocfg":
            files = cls(path.absolute(), tuple(route.absolute() for route in routes))
        else:
            options = {
                SYNONYMS.get(e.tag, e.tag): e.get("value", e.get("v", ""))
                for e in parse_xml(path).iter()
                if e.get("value") or e.get("v")
            }
            net, listed, additional = (
                tuple(
                    (path.parent / unquote(name.strip())).absolute()
                    for name in options.get(option, "").split(",")
                    if name.strip()
                )
                for option in ("net-file", "route-files", "additional-files")
            )
            if not net:
                raise InputError(f"{path} names no net-file.")
            files = cls(
                net[0],
                tuple(route.absolute() for route in routes) or listed,
                additional,
                path.absolute(),
                options,
            )
        for file in files.inputs:
            if not file.is_file():
                raise InputError(f"{path} needs {file}, which does not exist.")
            if file.stat().st_size > MAX_FILE_MB * 10**6:
                raise InputError(
                    f"{file} is over the limit of {MAX_FILE_MB:,} MB. Cut out the part to study."
                )
        return files

    @property
    def inputs(self) -> tuple[Path, ...]:
        """Every file that the simulation reads."""
        return (*([self.config] if self.config else []), self.net, *self.routes, *self.additional)

    def time_s(self, option: str) -> float | None:
        """A time option, such as ``begin``, if it is set and not negative."""
        try:
            value = seconds(self.options.get(option, "-1"))
        except ValueError:
            raise InputError(
                f"{self.config}: {option} is {self.options[option]!r}, which is not a time."
            ) from None
        return value if value >= 0 else None

    def arguments(self, folder: Path, routes: Sequence[Path] | None = None) -> list[str]:
        """The options that name the network, routes and additional files to a SUMO program."""
        lists = {
            "--net-file": [self.net],
            "--route-files": self.routes if routes is None else routes,
            "--additional-files": self.additional,
        }
        return [
            word
            for option, paths in lists.items()
            if paths
            for word in (option, ",".join(plain_path(p, folder) for p in paths))
        ]


def plain_path(path: Path, folder: Path) -> str:
    """``path`` without commas, at which SUMO would split it: if need be, by way of a link in ``folder``."""
    if "," not in str(path):
        return str(path)
    target = path if "," in path.name else path.parent
    link = folder / f"{abs(hash(target))}{target.name.replace(',', '_')}"
    if not link.is_symlink():
        link.symlink_to(target)
    return str(link if target == path else link / path.name)


def seconds(text: str) -> float:
    """A SUMO time: seconds, or ``[days:]hours:minutes:seconds``."""
    return sum(
        float(part) * unit
        for part, unit in zip(reversed(text.split(":")), (1, 60, 3600, 86400), strict=False)
    )


def parse_xml(path: Path) -> ET.Element:
    """The root of an XML file, gzipped or not."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            return ET.parse(file).getroot()
    except (ET.ParseError, *DAMAGED_GZIP) as error:
        raise InputError(f"{path} is not readable XML: {error}") from None


def journeys(path: Path) -> Iterator[tuple[float, list[str]]]:
    """The departure time and edges of each vehicle in duarouter's output."""
    for _, vehicle in ET.iterparse(path):
        if vehicle.tag == "vehicle":
            route = vehicle.find(".//route")
            if route is not None and vehicle.attrib["depart"][0].isdigit():
                yield seconds(vehicle.attrib["depart"]), route.attrib["edges"].split()
            vehicle.clear()
