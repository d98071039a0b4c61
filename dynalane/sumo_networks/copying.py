"""Writing a copy of a user's scenario into another folder, with another network."""

import itertools
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path, PurePath

from dynalane.errors import InputError
from dynalane.files import staged
from dynalane.sumo_networks.approaches import Conversion
from dynalane.sumo_networks.config import OTHER_INPUTS, SCENARIO_FILES, SumoFiles, is_output, write_config
from dynalane.sumo_networks.definitions import read_whole, rename_outputs
from dynalane.sumo_networks.tools import write_xml

_NOT_FILES = ("NUL", "nul", "/dev/null", "stdout", "STDOUT", "stderr", "STDERR", "-")


class ScenarioCopy:
    """A copy that stands alone in ``folder``: includes are put in place, and outputs are named beside it.

    Attributes:
        config: Its ``.sumocfg``.
        copies: The copy of the network and of each route and additional file.
    """

    def __init__(self, files: SumoFiles, folder: Path) -> None:
        self.files = files
        self.folder = folder
        self.config = folder / f"{(files.config or files.net).name.split('.')[0]}.sumocfg"
        self.copies: dict[Path, Path] = {}
        for path in (files.net, *files.routes, *files.additional):
            self.copies[path] = folder / self._unused(path.name.removesuffix(".gz").replace(",", "_"))
        if files.paths("load-state"):
            raise InputError(f"{files.config} loads a saved state, which would not fit a changed network.")

    @property
    def paths(self) -> list[Path]:
        """Every file that :meth:`write` writes."""
        return [self.config, *self.copies.values()]

    def write(self, net: Path, conversions: Sequence[Conversion]) -> None:
        """Write all of the copy or none, with the network ``net``, in which ``conversions`` have been made."""
        files = self.files
        roots = {path: read_whole(path) for path in (*files.additional, *files.routes)}
        follow = _Rerouter(conversions)
        for root in roots.values():
            follow.rewrite(root)
        roots[files.net] = read_whole(net)
        lists = zip(SCENARIO_FILES, ([files.net], files.routes, files.additional), strict=True)
        names = {option: [self.copies[path].name for path in paths] for option, paths in lists if paths}
        options = {option: value for option, value in files.options.items() if option not in SCENARIO_FILES}
        for option, value in options.items():
            if option in OTHER_INPUTS:
                names[option] = list(map(str, files.paths(option)))
            elif is_output(option) or option == "output-prefix":
                options[option] = ",".join(map(self._output_name, value.split(",")))
        with staged(self.folder) as stage:
            for path, root in roots.items():
                rename_outputs(root, self._output_name)
                write_xml(root, stage / self.copies[path].name)
            write_config(
                stage / self.config.name, names, {o: v for o, v in options.items() if o not in names}
            )

    def _output_name(self, name: str) -> str:
        """An output's name without folders, which the copy lacks, or which hold the original's results."""
        if name in _NOT_FILES:
            return name
        path = PurePath(name.replace("\\", "/"))
        parts = [path.name] if path.is_absolute() else [part for part in path.parts if part != ".."]
        return self._unused("_".join(parts))

    def _unused(self, name: str) -> str:
        while name.lower() in (path.name.lower() for path in self.paths):
            name = f"_{name}"
        return name


class _Rerouter:
    """Makes routes follow converted approaches. None may start between solid lines, where no lane can be changed."""

    def __init__(self, conversions: Sequence[Conversion]) -> None:
        self._conversion = {edge: conversion for conversion in conversions for edge in conversion.edges}
        self._route_ends: dict[str | None, list[tuple[str, str]]] = {}

    def rewrite(self, root: ET.Element) -> None:
        """Change a route or additional file. Give the files in the order that SUMO loads them."""
        for item in root.iter():
            self._drop_positions(item)
        for item in root.iter():
            edges = item.get("edges", "").split()
            if item.tag == "walk" and self._conversion.keys() & edges:  # people may walk against the edges
                del item.attrib["edges"]
                item.attrib.update({"from": edges[0], "to": edges[-1]})
            elif item.tag == "taz" and edges:
                item.set("edges", " ".join(dict.fromkeys(map(self._start, edges))))
            elif edges:
                ends_here = item.tag == "route" and "repeat" not in item.attrib
                item.set("edges", " ".join(self._route(edges, ends_here)))
            if item.tag in ("tazSource", "tazSink"):
                item.set("id", self._start(item.get("id", "")))
            for name, place in (("from", self._start), ("to", self._end), ("via", self._end)):
                if name in item.attrib:
                    item.set(name, " ".join(map(place, item.attrib[name].split())))

    def _start(self, edge: str) -> str:
        return self._conversion[edge].open_edge if edge in self._conversion else edge

    def _end(self, edge: str) -> str:
        return edge if self._start(edge) == edge else self._conversion[edge].solid_edge

    def _route(self, edges: list[str], ends_here: bool) -> list[str]:
        route = []
        for conversion, run in itertools.groupby(edges, self._conversion.get):
            route += [conversion.open_edge, conversion.solid_edge] if conversion else list(run)
        ends_before_solid_lines = edges[-1] in self._conversion and self._end(edges[-1]) != route[-1]
        return route[:-1] if ends_here and ends_before_solid_lines else route

    def _drop_positions(self, item: ET.Element) -> None:
        """A position on an old edge may lie beyond the new one."""
        ends = [(item.get("from", ""), item.get("to", "")), *self._route_ends.get(item.get("route", ""), [])]
        for route in item.iter("route"):
            if edges := route.get("edges", "").split():
                ends.append((edges[0], edges[-1]))
            ends += self._route_ends.get(route.get("refId", ""), [])
        if item.tag in ("route", "routeDistribution") and "id" in item.attrib:
            self._route_ends[item.get("id")] = ends
        for attribute, edges in zip(
            ("departPos", "arrivalPos"), map(list, zip(*ends, strict=True)), strict=True
        ):
            if any(map(self._has_moved, edges)):
                item.attrib.pop(attribute, None)

    def _has_moved(self, edge: str) -> bool:
        return edge in self._conversion and (self._conversion[edge].recut or edge != self._start(edge))
