"""Asking SUMO which vehicles a scenario has, and which way they go."""

import xml.etree.ElementTree as ET
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dynalane.sumo_networks.inputs import DRAIN_S, SumoInputs
from dynalane.sumo_networks.tools import Scratch, run_tool

# SUMO's mesoscopic model, with no signals and next to no headways: nobody is held up, and an hour takes a moment.
_FREE_FLOW = {
    "mesosim": "true",
    "meso-junction-control": "false",
    "meso-ignore-lanes-by-vclass": "pedestrian",
    **{f"meso-tau{states}": "0.01" for states in ("ff", "fj", "jf", "jj")},
    "tls.all-off": "true",
    "step-length": "1",
    "time-to-teleport": "10",
    "pedestrian.model": "nonInteracting",
}
_IN_TRAFFIC = {"time-to-teleport": "300"}  # a gridlock would send everyone on detours
_RECORDING = {
    "ignore-route-errors": "true",
    "seed": str(2**31 - 1),  # where flows are random, a draw that is no episode's own
    "no-warnings": "true",
    "no-step-log": "true",
    "human-readable-time": "false",
    "vehroute-output": "journeys.xml",
    "vehroute-output.last-route": "true",
    "vehroute-output.intended-depart": "true",
    "vehroute-output.write-unfinished": "true",
}
_HINDRANCES = (
    "load-state",
    "max-depart-delay",
    "max-num-vehicles",
    "max-num-teleports",
    "lateral-resolution",
)
_BUILT_IN_CLASSES = {"DEFAULT_BIKETYPE": "bicycle", "DEFAULT_TAXITYPE": "taxi", "DEFAULT_RAILTYPE": "rail"}


class Journey(NamedTuple):
    """One vehicle."""

    depart_s: float
    edges: list[str]
    vehicle_class: str
    id: str


def load_journeys(
    inputs: SumoInputs,
    begin_s: float,
    end_s: float | None = None,
    scale: float | None = None,
    *,
    in_traffic: bool = False,
    more_routes: Sequence[Path] = (),
) -> list[Journey]:
    """The vehicles that SUMO makes of a scenario from ``begin_s`` on, routed on empty roads.

    Args:
        end_s: Later vehicles are not needed.
        scale: In place of the configuration's.
        in_traffic: Route them in a full simulation instead. That is slow, and misses those that never get in.
        more_routes: Route files to load beside the scenario's.
    """
    horizon_s = inputs.horizon_s(begin_s)
    if end_s is None or (inputs.endless and not in_traffic):
        end_s = max(end_s or 0.0, horizon_s)
    options = (
        (_IN_TRAFFIC if in_traffic else _FREE_FLOW)
        | _RECORDING
        | {"begin": str(int(begin_s)), "end": str(end_s)}
    )
    if scale is not None:
        options["scale"] = str(scale)
    scratch = Scratch()
    recording = [name for name in inputs.files.options if name.startswith(("vehroute-", "device.vehroute."))]
    words = inputs.arguments(scratch.path, more_routes, without=(*_HINDRANCES, *recording))
    run_tool("sumo", *words, *(f"--{name}={value}" for name, value in options.items()), cwd=scratch.path)
    classes = dict(_BUILT_IN_CLASSES)
    for found in inputs.contents.values():
        classes |= found.classes
    return list(_read(scratch.path / "journeys.xml", classes))


def natural_end_s(journeys: list[Journey], begin_s: float) -> float:
    """The end of a simulation that states none."""
    return max((journey.depart_s for journey in journeys), default=begin_s) + DRAIN_S


def _read(path: Path, classes: Mapping[str, str]) -> Iterator[Journey]:
    for _, vehicle in ET.iterparse(path):
        if vehicle.tag == "vehicle":
            route = vehicle.find(".//route")
            depart = vehicle.attrib["depart"]
            if route is not None and depart[0].isdigit():
                vehicle_class = classes.get(vehicle.get("type", "").partition("@")[0], "passenger")
                yield Journey(
                    float(depart), route.attrib["edges"].split(), vehicle_class, vehicle.attrib["id"]
                )
            vehicle.clear()
