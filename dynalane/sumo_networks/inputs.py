"""Handing a user's scenario to SUMO so that all of it runs and none of the user's files is written."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path

from dynalane.sumo_networks.config import (
    OTHER_INPUTS,
    SCENARIO_FILES,
    SumoFiles,
    is_output,
    plain_path,
    write_config,
)
from dynalane.sumo_networks.definitions import (
    TRAVELLERS,
    Contents,
    read_whole,
    remove_travellers,
    rename_outputs,
    sort_by_departure,
)
from dynalane.sumo_networks.read import read_network
from dynalane.sumo_networks.topology import Network
from dynalane.sumo_networks.xml_files import open_xml

NOWHERE = "NUL"
"""The output name that SUMO takes, on every system, to mean that nothing is written."""
DRAIN_S = 600
"""With no end stated, a simulation runs this long past the last departure."""
_ENDLESS_FLOW_S = 86400  # how long SUMO runs a flow when neither it nor the configuration has an end
# Where and how outputs are written, printing to the caller's terminal, another client, and seeding by the clock.
_LEFT_OUT = (
    "output-prefix",
    "output-suffix",
    "output.format",
    "verbose",
    "print-options",
    "duration-log.statistics",
    "remote-port",
    "num-clients",
    "random",
)


class SumoInputs:
    """The files that SUMO loads for a scenario: the user's own, or corrected copies where those will not do.

    A copy names no outputs, and has its departures in order. It is kept in memory until a run needs it.

    Args:
        with_traffic: Whether to keep the scenario's own vehicles and people.

    Attributes:
        contents: What is in each route and additional file.
        endless: Whether a flow runs for as long as the simulation does.
    """

    def __init__(self, files: SumoFiles, *, with_traffic: bool = True) -> None:
        self.files = files
        self.with_traffic = with_traffic
        self.routes = files.routes if with_traffic else ()
        self.contents = {path: Contents.of(path) for path in (*self.routes, *files.additional)}
        self.endless = any(found.endless_from_s is not None for found in self.contents.values())
        self._copies = {path: copy for path in self.contents if (copy := self._corrected(path))}
        if _may_name_outputs(files.net):
            self._copies[files.net] = _silenced(read_whole(files.net))

    @property
    def files_read(self) -> list[Path]:
        """Every file of the user's that SUMO reads, included ones too."""
        included = (file for found in self.contents.values() for file in found.files)
        return list(dict.fromkeys((*self.files.inputs, *included)))

    def network(self, begin_s: float, end_s: float) -> Network:
        """The network, with the programmes that run in a period."""
        names = {"tlLogic", "WAUT", "wautJunction"}
        additional = [path for path in self.files.additional if self.contents[path].names & names]
        return read_network(
            self.files.net, additional, begin_s, end_s, all_off=self.files.is_on("tls.all-off")
        )

    def horizon_s(self, begin_s: float) -> float:
        """SUMO's ``end``: the configuration's, or else a time by which everyone has set out."""
        if stated_s := self.files.time_s("end"):
            return stated_s
        times_s = [begin_s]
        for found in self.contents.values():
            times_s.append(found.last_s + DRAIN_S)
            if found.endless_from_s is not None:
                times_s.append(max(found.endless_from_s, begin_s) + _ENDLESS_FLOW_S)
        return max(times_s)

    def paths(self, folder: Path) -> dict[str, list[str]]:
        """The network, route and additional files to load, by option, after writing any copies to ``folder``."""
        names = {}
        for number, (path, copy) in enumerate(self._copies.items()):
            names[path] = folder / f"{number}-{path.name.removesuffix('.gz').replace(',', '_')}"
            names[path].write_bytes(copy)
        lists = ([self.files.net], self.routes, self.files.additional)
        return {
            option: [plain_path(names.get(path, path), folder) for path in paths]
            for option, paths in zip(SCENARIO_FILES, lists, strict=True)
        }

    def arguments(
        self, folder: Path, more_routes: Sequence[Path] = (), without: Sequence[str] = ()
    ) -> list[str]:
        """The options that make SUMO load the scenario, after writing what they need to ``folder``.

        Args:
            without: Options of the configuration to leave out.
        """
        paths = self.paths(folder)
        paths["route-files"] += map(str, more_routes)
        words = self._configuration(folder, without)
        for option, names in paths.items():
            if names:
                words += [f"--{option}", ",".join(names)]
        return words

    def _configuration(self, folder: Path, without: Sequence[str]) -> list[str]:
        """The option that names a copy of the configuration, if anything is left of it."""
        left_out = {*SCENARIO_FILES, *_LEFT_OUT, *without, *(() if self.with_traffic else ["load-state"])}
        options = {
            option: value
            for option, value in self.files.options.items()
            if not (option in left_out or is_output(option) or option.startswith("save-state."))
        }
        fitted = any(option.startswith("device.ssm.") for option in self.files.options)
        if fitted or any(found.measures_conflicts for found in self.contents.values()):
            options["device.ssm.file"] = NOWHERE
        names = {}
        for option in options.keys() & OTHER_INPUTS:
            names[option] = [plain_path(path, folder) for path in self.files.paths(option)]
            del options[option]
        if not names and not options:
            return []
        path = folder / "scenario.sumocfg"
        write_config(path, names, options)
        return ["--configuration-file", str(path)]

    def _corrected(self, path: Path) -> bytes | None:
        found = self.contents[path]
        unsorted = found.unsorted and path in self.routes
        unwanted = not self.with_traffic and found.names & TRAVELLERS
        if not (found.writes or unsorted or unwanted or ("," in path.name and len(found.files) > 1)):
            return None
        root = read_whole(path)
        if unsorted:
            sort_by_departure(root)
        if unwanted:
            remove_travellers(root)
        return _silenced(root)


def _silenced(root: ET.Element) -> bytes:
    rename_outputs(root, lambda name: NOWHERE)
    document: bytes = ET.tostring(root, encoding="utf-8")
    return document


def _may_name_outputs(net: Path) -> bool:
    """Whether an actuated signal of the network may have a ``file`` for its detectors; found without parsing."""
    with open_xml(net) as file:
        text = file.read()
    marks = ('"file"', "'file'")
    if isinstance(text, bytes):
        text = text.replace(b"\0", b"").decode("latin-1")  # the marks are ASCII, in UTF-8 or UTF-16
    return any(mark in text for mark in marks)
