"""Writing demand as a SUMO flow file, and the configuration that runs it."""

import xml.etree.ElementTree as ET
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from dynalane.errors import InputError
from dynalane.flows.arrivals import draw_vehicles
from dynalane.flows.demand import Demand
from dynalane.flows.drivers import Drivers
from dynalane.sumo_networks.compass import SIDES, TURNS
from dynalane.sumo_networks.tools import element, write_xml
from dynalane.sumo_networks.topology import CROSSING, Signal

TURN_COLOURS = ((230, 120, 20), (40, 110, 220), (150, 150, 150))
"""Red, green and blue of vehicles that turn left, go straight and turn right."""
_CLASSES = (("car", "passenger"), ("lorry", "truck"))


def stream_movements(signal: Signal, demand: Demand) -> dict[int, int]:
    """The movement that carries each stream (``side * 3 + turn``). Demand without one is an error."""
    found = {
        SIDES.index(movement.side) * len(TURNS) + movement.turn: m
        for m, movement in reversed(list(enumerate(signal.movements)))
        if movement.turn != CROSSING
    }
    totals = demand.counts.sum((0, 3)).ravel()
    for stream in np.flatnonzero(totals).tolist():
        if stream not in found:
            side, turn = divmod(stream, len(TURNS))
            raise InputError(
                f"The demand has {totals[stream]} vehicles on {SIDES[side]} {TURNS[turn]}, "
                "but the junction has no lane for that movement. Add one to its lanes."
            )
    return found


def route_definitions(routes: Mapping[str, tuple[Sequence[str], int]], drivers: Drivers) -> str:
    """The XML of the types ``car_left``, ``lorry_left`` and so on, and of routes given as (edges, turn)."""
    root = ET.Element("routes")
    for (name, vehicle_class), kind in zip(_CLASSES, drivers.classes(), strict=True):
        model = {"accel": kind.accel_ms2, "decel": kind.decel_ms2, "tau": kind.reaction_s}
        model |= {"sigma": kind.imperfection, "length": kind.length_m, "minGap": kind.min_gap_m}
        for turn, colour in zip(TURNS, TURN_COLOURS, strict=True):
            rgb = ",".join(map(str, colour))
            element(root, "vType", id=f"{name}_{turn}", vClass=vehicle_class, color=rgb, **model)
    for name, (edges, _) in routes.items():
        element(root, "route", id=name, edges=" ".join(edges))
    return "".join(f"    {ET.tostring(child, encoding='unicode')}\n" for child in root)


def flow_text(signal: Signal, demand: Demand, seed: int, drivers: Drivers, begin_s: int = 0) -> Iterator[str]:
    """The flow file of ``demand`` at ``signal``, in pieces. It is sorted, or SUMO would lose vehicles."""
    movements = {
        stream: signal.movements[m] for stream, m in sorted(stream_movements(signal, demand).items())
    }
    names = {stream: f"{m.side}_{TURNS[m.turn]}" for stream, m in movements.items()}
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<routes>\n'
    yield route_definitions({names[s]: (m.route, m.turn) for s, m in movements.items()}, drivers)
    kinds = {
        stream: [
            f'" type="{name}_{TURNS[m.turn]}" route="{names[stream]}" departLane="best" departSpeed="max" depart="'
            for name, _ in _CLASSES
        ]
        for stream, m in movements.items()
    }
    endings = [f'" speedFactor="{percent / 100}"/>\n' for percent in range(200)]
    vehicles = draw_vehicles(demand, seed, drivers)
    vehicles["depart_s"] += begin_s
    for first in range(0, len(vehicles), 4096):
        rows = enumerate(vehicles[first : first + 4096].tolist(), first)
        yield "".join([f'    <vehicle id="{n}{kinds[s][c]}{t}{endings[p]}' for n, (t, s, c, p) in rows])
    yield "</routes>\n"


def write_flows(
    path: Path, signal: Signal, demand: Demand, seed: int, drivers: Drivers, begin_s: int = 0
) -> None:
    """Write the flow file of ``demand`` at ``signal``, with its first interval starting at ``begin_s``."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(flow_text(signal, demand, seed, drivers, begin_s))


def write_config(path: Path, files: Mapping[str, str], **options: object) -> None:
    """Write a ``.sumocfg`` that names ``files`` (option to file name) beside it, with teleporting off."""
    root = ET.Element("configuration")
    for option, name in files.items():
        element(root, option, value=quote(name))  # SUMO would split a name at its commas
    for option, value in {"time-to-teleport": -1, **options}.items():
        element(root, option.replace("_", "-"), value=value)
    write_xml(root, path)
