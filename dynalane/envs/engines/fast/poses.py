"""Where the fast engine's vehicles are on the map, for drawing."""

import cmath
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.engines.base import Pose
from dynalane.envs.engines.fast.overlaps import points_along
from dynalane.envs.engines.fast.traffic import Traffic
from dynalane.sumo_networks.compass import STRAIGHT


def vehicle_poses(traffic: Traffic, vehicles: Mapping[str, NDArray[Any]]) -> list[Pose]:
    """The pose of each of ``vehicles``, which are columns of ``records.VEHICLE``."""
    movements = (movement for signal in traffic.episode.network.signals for movement in signal.movements)
    turns = {movement.route[movement.stop : movement.stop + 2]: movement.turn for movement in movements}
    lanes = traffic.road_map.lanes
    trips = traffic.fixed["departures"]["trip"][vehicles["departure"]]
    columns = (trips, vehicles["track"], vehicles["position"], vehicles["length_m"])
    poses = []
    for trip, k, position, length_m in zip(*(column.tolist() for column in columns), strict=True):
        shares = np.array([position, position - length_m]) / max(lanes[k].length_m, 0.1)
        front, back = points_along(lanes[k], np.maximum(shares, [1e-3, 0])).tolist()
        heading = 90 - math.degrees(cmath.phase(front - back))
        target = traffic.road_map.tracks["target"][k]
        edges = traffic.trips.trips[trip].edges
        inside = lanes[k].edge not in edges
        at = edges.index(lanes[target if inside else k].edge) - inside
        poses.append(Pose(front.real, front.imag, heading, length_m, _turn(edges, at, turns)))
    return poses


def _turn(edges: Sequence[str], at: int, turns: Mapping[tuple[str, ...], int]) -> int:
    """The turn that a vehicle on edge ``at`` takes at its next signal or, past the last, took there."""
    ways = list(itertools.pairwise(edges))
    return next((turns[way] for way in (*ways[at:], *reversed(ways[:at])) if way in turns), STRAIGHT)
