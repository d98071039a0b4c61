"""A user's SUMO scenario as files: a ``.sumocfg``, or a network and its routes."""

import os
import re
import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from dynalane.errors import InputError, SimulatorError
from dynalane.sumo_networks.tools import element, run_tool, write_xml
from dynalane.sumo_networks.xml_files import seconds, tags

MAX_FILE_MB = 1000
CONFIG_ENDINGS = (".sumocfg", ".cfg")
SYNONYMS = {"n": "net-file", "r": "route-files", "a": "additional-files", "b": "begin", "e": "end"}
"""SUMO's other names for the options that set a scenario."""
SYNONYMS |= {"net": "net-file", "routes": "route-files", "additional": "additional-files"}
SCENARIO_FILES = ("net-file", "route-files", "additional-files")
OTHER_INPUTS = (
    "weight-files",
    "load-state",
    "fcd-output.filter-edges.input-file",
    "device.ssm.filter-edges.input-file",
    "astar.all-distances",
    "astar.landmark-distances",
    "phemlight-path",
    "device.fcd-replay.files",
    "gui-settings-file",
    "edgedata-files",
    "alternative-net-file",
    "selection-file",
)
"""The other options that name something for SUMO to read."""
_OUTPUT = re.compile(
    r".*[-.]output|netstate-dump|(message-|error-)?log|device\.(ssm|toc)\.file|save-state\.(prefix|files)"
    r"|pedestrian\.jupedsim\.(wkt|py)|save-(configuration|template|schema)"
)


@dataclass(frozen=True)
class SumoFiles:
    """The inputs of a simulation.

    Attributes:
        options: Every option that the configuration sets, by its long name, with ``${VARIABLES}`` filled in.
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
        given = tuple(route.absolute() for route in routes)
        if _is_configuration(path):
            options = _saved_options(path)
            net, listed, additional = (_paths(path, options.get(option, "")) for option in SCENARIO_FILES)
            if not net:
                raise InputError(f"{path} names no net-file.")
            files = cls(net[0], given or listed, additional, path.absolute(), options)
        else:
            files = cls(path.absolute(), given)
        for file in (files.net, *files.routes, *files.additional, *files.paths("load-state")):
            if not file.is_file():
                raise InputError(f"{path} needs {file}, which does not exist.")
            if file.stat().st_size > MAX_FILE_MB * 10**6:
                raise InputError(
                    f"{file} is over the limit of {MAX_FILE_MB:,} MB. Cut out the part to study."
                )
        return files

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The configuration, and every file that it names for SUMO to read."""
        others = [path for option in OTHER_INPUTS for path in self.paths(option) if path.is_file()]
        return (*([self.config] if self.config else []), self.net, *self.routes, *self.additional, *others)

    def paths(self, option: str) -> tuple[Path, ...]:
        """The files that an option of the configuration names."""
        return _paths(self.config, self.options.get(option, "")) if self.config else ()

    def time_s(self, option: str) -> float | None:
        """A time option, such as ``begin``, if it is set and not negative."""
        try:
            value = seconds(self.options.get(option, "-1"))
        except ValueError:
            raise InputError(
                f"{self.config}: {option} is {self.options[option]!r}, which is not a time."
            ) from None
        return value if value >= 0 else None

    def is_on(self, option: str) -> bool:
        """Whether the configuration switches an option on."""
        return self.options.get(option, "").lower() in ("true", "t", "1", "yes", "on", "x")

    @property
    def begin_s(self) -> float:
        """When the simulation begins: at ``begin``, or else at the time of a state that it loads."""
        if (stated_s := self.time_s("begin")) is not None:
            return stated_s
        for state in self.paths("load-state"):
            return seconds(next(tags(state)).attributes.get("time", "0"))
        return 0.0


def is_output(option: str) -> bool:
    """Whether an option names a file that SUMO writes."""
    return bool(_OUTPUT.fullmatch(option))


def write_config(path: Path, files: Mapping[str, Sequence[str]], options: Mapping[str, object]) -> None:
    """Write a ``.sumocfg``. ``files`` gives the names of files, from its folder, by option."""
    root = ET.Element("configuration")
    for option, names in files.items():
        element(root, option, value=",".join(map(quote, names)))
    for option, value in options.items():
        element(root, option, value=value)
    write_xml(root, path)


def plain_path(path: Path, folder: Path) -> str:
    """``path`` without commas, at which SUMO would split it: if need be, by way of a link in ``folder``."""
    if "," not in str(path):
        return str(path)
    target = path if "," in path.name else path.parent
    link = folder / f"{abs(hash(target))}{target.name.replace(',', '_')}"
    if not link.is_symlink():
        link.symlink_to(target)
    return str(link if target == path else link / path.name)


def _is_configuration(path: Path) -> bool:
    if path.name.lower().endswith(CONFIG_ENDINGS):
        return True
    if path.stat().st_size > MAX_FILE_MB * 10**6:
        return False
    return next(tags(path)).name.lower().endswith("configuration")


def _saved_options(path: Path) -> dict[str, str]:
    """The options as SUMO itself reads them, whatever their spelling and the file's encoding."""
    try:
        saved = run_tool(
            "sumo",
            "--configuration-file",
            f"./{path.name}",
            "--save-configuration",
            "stdout",
            cwd=path.parent,
        )
    except SimulatorError as error:
        raise InputError(f"{path}: {error}") from None
    found = {item.tag: item.get("value") for item in ET.fromstring(saved).iter()}
    found.pop("xml-validation", None)  # run_tool's own
    return {option: _substituted(value) for option, value in found.items() if value}


def _substituted(value: str) -> str:
    return re.sub(r"\$\{(.+?)\}", lambda match: os.environ.get(match[1], ""), value)


def _paths(config: Path, names: str) -> tuple[Path, ...]:
    stripped = filter(None, (name.strip() for name in names.split(",")))
    return tuple((config.parent / os.path.expanduser(unquote(name))).absolute() for name in stripped)
