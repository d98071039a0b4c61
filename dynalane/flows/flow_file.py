"""Writing demand as a SUMO flow file."""

import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dynalane.flows.arrivals import draw_vehicles
from dynalane.flows.demand import Demand
from dynalane.flows.drivers import Drivers
from dynalane.flows.vehicles import driver_types, stream_movements
from dynalane.sumo_networks.compass import TURNS
from dynalane.sumo_networks.tools import element
from dynalane.sumo_networks.topology import Signal

TURN_COLOURS = ((230, 120, 20), (40, 110, 220), (150, 150, 150))
"""Red, green and blue of vehicles that turn left, go straight and turn right."""
_TYPE_NAMES = ("car", "lorry")
_CHUNK = 4096


def _head(routes: Mapping[str, Sequence[str]], drivers: Drivers) -> str:
    """The start of a flow file: the types ``car_left``, ``lorry_left`` and so on, and the routes by name."""
    root = ET.Element("routes")
    for name, kind in zip(_TYPE_NAMES, driver_types(drivers), strict=True):
        model = {"accel": kind.accel_ms2, "decel": kind.decel_ms2, "tau": kind.reaction_s}
        model |= {"sigma": kind.imperfection, "length": kind.length_m, "minGap": kind.min_gap_m}
        keep_right = f"{kind.lc_keep_right:g}"
        for turn, colour in zip(TURNS, TURN_COLOURS, strict=True):
            rgb = ",".join(map(str, colour))
            element(
                root,
                "vType",
                id=f"{name}_{turn}",
                vClass=kind.vehicle_class,
                color=rgb,
                **model,
                lcKeepRight=keep_right,
            )
    for name, edges in routes.items():
        element(root, "route", id=name, edges=" ".join(edges))
    children = "".join(f"    {ET.tostring(child, encoding='unicode')}\n" for child in root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<routes>\n{children}'


def write_vehicles(
    path: Path,
    routes: Mapping[int, tuple[str, Sequence[str], int]],
    vehicles: NDArray[np.void],
    drivers: Drivers,
    arrivals_m: Mapping[int, float] | None = None,
) -> None:
    """Write a flow file.

    Args:
        routes: For each ``stream`` of the vehicles, a name, the edges, and the turn that colours its vehicles.
        vehicles: ``VEHICLE`` records in order of departure; out of order, SUMO would lose some.
        arrivals_m: For some streams, how far along the last edge their vehicles leave.
    """
    arrivals = {stream: f' arrivalPos="{metres:.0f}"' for stream, metres in (arrivals_m or {}).items()}
    middles = {
        stream: [
            f'" type="{kind}_{TURNS[turn]}" route="{name}" departLane="best" departSpeed="max"'
            f'{arrivals.get(stream, "")} depart="'
            for kind in _TYPE_NAMES
        ]
        for stream, (name, _, turn) in routes.items()
    }
    endings = [f'" speedFactor="{percent / 100}"/>\n' for percent in range(200)]
    with path.open("w", encoding="utf-8") as file:
        file.write(_head({name: edges for name, edges, _ in routes.values()}, drivers))
        for first in range(0, len(vehicles), _CHUNK):
            rows = enumerate(vehicles[first : first + _CHUNK].tolist(), first)
            file.write(
                "".join([f'    <vehicle id="{n}{middles[s][c]}{t}{endings[p]}' for n, (t, s, c, p) in rows])
            )
        file.write("</routes>\n")


def write_flows(
    path: Path, signal: Signal, demand: Demand, seed: int, drivers: Drivers, begin_s: int = 0
) -> None:
    """Write the flow file of ``demand`` at ``signal``, with its first interval starting at ``begin_s``."""
    movements = {
        stream: signal.movements[m] for stream, m in sorted(stream_movements(signal, demand).items())
    }
    vehicles = draw_vehicles(demand, seed, drivers)
    vehicles["depart_s"] += begin_s
    routes = {stream: (f"{m.side}_{TURNS[m.turn]}", m.route, m.turn) for stream, m in movements.items()}
    write_vehicles(path, routes, vehicles, drivers)
