"""Telling which movement of a signal a SUMO vehicle will use."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from dynalane.envs.engines.sumo.calls import direct
from dynalane.sumo_networks.compass import STRAIGHT
from dynalane.sumo_networks.topology import CROSSING, Signal

NOWHERE = -1
"""In place of a movement: the vehicle is on an approach, but will not pass its signal."""


class MovementFinder:
    """Finds a vehicle's movement from its route and, where lanes have signals of their own, from its lane.

    Attributes:
        alternatives: For each signal, the movements that join the same two roads as another, each with all of them.
    """

    def __init__(self, sumo: Any, signals: Sequence[Signal]) -> None:
        self.sumo = sumo
        self.signals = signals
        self._between: dict[tuple[str, ...], list[tuple[int, int]]] = defaultdict(list)
        for s, signal in enumerate(signals):
            for m, movement in enumerate(signal.movements):
                if movement.turn != CROSSING:
                    self._between[movement.route[movement.stop : movement.stop + 2]].append((s, m))
        self.alternatives: list[dict[int, list[int]]] = [{} for _ in signals]
        for group in self._between.values():
            for s, m in group if len(group) > 1 else ():
                self.alternatives[s][m] = [other for _, other in group]
        self._route = direct(sumo, "vehicle", "getRoute")
        self._route_index = direct(sumo, "vehicle", "getRouteIndex")

    def by_route(self, name: str, s: int) -> int:
        """The first movement of signal ``s`` between the roads that the vehicle will take there."""
        route = self._route(name)
        start = max(self._route_index(name), 0)
        for index in range(start, len(route) - 1):
            group = self._between.get(route[index : index + 2])
            if group and group[0][0] == s:
                return group[0][1]
            if index > start and route[index] not in self.signals[s].zone:
                break
        return NOWHERE

    def is_bound_for(self, name: str, s: int, movement: int) -> bool:
        """Whether ``movement``, or one of its alternatives, is still the vehicle's next at signal ``s``."""
        return self.by_route(name, s) in self.alternatives[s].get(movement, [movement])

    def usual_on(self, edge: str, s: int) -> set[int | None]:
        """The movements of the next stop line from ``edge``, and the values that stand for no movement."""
        signal = self.signals[s]
        stop_edges = [movement.route[movement.stop] for movement in signal.movements]
        ahead = (m for m, stop in enumerate(stop_edges) if signal.leads_to.get(edge, stop) == stop)
        return {None, NOWHERE, *ahead}

    def by_lane(self, name: str, s: int, movement: int) -> int:
        """Of ``movement`` and its alternatives, the one whose signal the vehicle is heading for."""
        signal = self.signals[s]
        links = [link for link in signal.links if link.movement in self.alternatives[s][movement]]
        ahead = [index for light, index, *_ in self.sumo.vehicle.getNextTLS(name) if light == signal.id]
        for index in ahead:
            for link in links:
                if link.index == index:
                    return link.movement
        # It has yet to enter, or to change lanes.
        kind = self.sumo.vehicle.getVehicleClass(name)
        open_to_it = (link for link in links if kind in link.source.classes)
        return next((link.movement for link in open_to_it), movement)

    def turn(self, name: str) -> int:
        """The turn that a vehicle takes at its next signal or, past the last, took there."""
        route = self._route(name)
        at = self._route_index(name)
        for index in (*range(at, len(route)), *range(at - 1, -1, -1)):
            if group := self._between.get(route[index : index + 2]):
                s, m = group[0]
                return self.signals[s].movements[m].turn
        return STRAIGHT
