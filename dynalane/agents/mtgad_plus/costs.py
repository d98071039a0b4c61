"""What ``mtgad-plus`` learns to keep down at each junction. It comes from the traffic itself, not from sensors."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dynalane.compiled import entry, record
from dynalane.envs.control.state import BACKLOG, HALTING_MS, VEHICLES, WAITING
from dynalane.envs.roads import Roads
from dynalane.envs.world import World
from dynalane.sumo_networks.topology import CROSSING, Network

HINDSIGHT = 5
"""The columns of :meth:`Costs.hindsight`."""
_FREE_SHARE = 0.8  # of the speed limit; above it, a vehicle is not held up
_BLOCKING_FILLS = (0.35, 0.7)  # an approach starts to hold up the signal before, and does so fully
_TAIL_SIGNALS = 4  # how far back a queue is followed
_RECENT_S = 120
_SMALL_QUEUE = 0.05
_LASTING_QUEUE = 4
_LANE = record(i4="inside exit_of", f4="free_ms")  # the first two are signals, or -1


class Costs:
    """A junction's queue, its slow vehicles, and the queues that it causes ahead and behind, for each stop lane.

    Args:
        slow_weight: What a second lost by a moving vehicle counts for, against a second of standing.
        exit_weight: What a second lost on an exit counts for, against one on an approach. At 1, a queue costs
            as much after it has been pushed to the next signal as before.
        tail_weight: What a queue counts for that a full approach holds up at the signals before. Without it, a full
            approach costs the same however it is served.
    """

    def __init__(self, world: World, slow_weight: float, exit_weight: float, tail_weight: float) -> None:
        self.world = world
        self.slow_weight = slow_weight
        self.exit_weight = exit_weight
        self.tail_weight = tail_weight
        tables = [_lane_table(network, world.engine.lane_ids(network)) for network in world.networks]
        self._lanes = np.concatenate(tables)
        self._first_lane = np.cumsum([0, *map(len, tables)])

    def start(self, roads: Roads) -> None:
        """Note that the world has begun new episodes, on these roads."""
        self.stop_lanes = np.maximum(self.world.state.junction["stop_lanes"], 1)
        self._roads = roads
        self._own = np.zeros(self.world.rows)
        self._exits = np.zeros(self.world.rows)
        self._recent = np.zeros(self.world.rows)

    def after_step(self, queue: NDArray[np.float64]) -> Tensor:
        """``[junction]`` the cost of the step just taken, which had this mean ``queue``."""
        self._own = queue
        if self.slow_weight or self.exit_weight:
            world = self.world
            own, exits = np.zeros((2, world.rows))
            first_lanes = self._first_lane[world.sight.network_of]
            cars = world.engine.sightings()
            _add_losses(cars, self._lanes, first_lanes, world.signals, self.slow_weight, own, exits)
            self._own = queue + own / self.stop_lanes
            self._exits = self.exit_weight * exits / self.stop_lanes
        if self.tail_weight and self._roads.ahead.any():
            self._own = self._own + self.tail_weight * self._tails() / self.stop_lanes
        cost = self._own + self._exits
        self._recent += (cost - self._recent) * (self.world.state.junction["step_s"] / _RECENT_S)
        return torch.tensor(cost, dtype=torch.float32)

    def hindsight(self) -> Tensor:
        """``[junction, HINDSIGHT]`` logarithms for the critic, which may know more than the sensors tell.

        The first is a rough guess of the cost to come.
        """
        measured = self.world.state.measured
        vehicles = (measured[..., VEHICLES] + measured[..., BACKLOG]).sum(-1) / self.stop_lanes
        passing = 0.6 / (1 + self._recent / _LASTING_QUEUE)  # the share of the present cost that is soon gone
        guess = (0.9 - passing) * (self._own + self._exits) + passing * self._recent + 0.1 * vehicles
        columns = np.stack([guess, self._own, self._exits, self._recent, vehicles], -1)
        return torch.tensor(np.log(columns + _SMALL_QUEUE), dtype=torch.float32)

    def _tails(self) -> NDArray[np.float64]:
        """``[junction]`` the vehicles that wait at other signals because its approaches are full."""
        roads = self._roads
        measured = self.world.state.measured
        queue = measured[..., WAITING] + measured[..., BACKLOG]
        blocking = np.interp(roads.fills(measured[..., VEHICLES]), _BLOCKING_FILLS, (0, 1))
        share = (queue + 0.01) / (roads.totals(queue + 0.01, roads.approach)[roads.approach] + 1e-6)
        tails = np.zeros_like(share)
        for _ in range(_TAIL_SIGNALS):
            tails = share * (blocking * roads.totals(queue + tails, roads.ahead))[roads.approach]
        return np.asarray(tails.sum(-1))


@entry
def _add_losses(
    cars: Any, lanes: Any, first_lanes: Any, signals: int, slow_weight: float, own: Any, exits: Any
) -> None:
    """Add the vehicles' worth of time being lost at each junction beyond its queue, and on its exits."""
    for n in range(len(cars)):
        car = cars[n]
        lane = lanes[first_lanes[car.member] + car.lane]
        stands = car.speed_ms < HALTING_MS
        lost = 1.0 if stands else slow_weight * max(1 - car.speed_ms / lane.free_ms, 0)
        first_row = car.member * signals
        if lane.inside >= 0:
            own[first_row + lane.inside] += lost
        elif car.movement >= 0 and not stands:
            own[first_row + car.signal] += lost
        if lane.exit_of >= 0:
            exits[first_row + lane.exit_of] += lost


def _lane_table(network: Network, lane_ids: list[str]) -> NDArray[np.void]:
    inside: dict[str, int] = {}
    exit_of: dict[str, int] = {}
    for s, signal in enumerate(network.signals):
        inside |= {lane.id: s for link in signal.links for lane in link.via}
        driven = (movement for movement in signal.movements if movement.turn != CROSSING)
        exit_of |= {edge: s for movement in driven for edge in movement.route[movement.stop + 1 :]}
    lanes = map(network.lanes.__getitem__, lane_ids)
    rows = [(inside.get(one.id, -1), exit_of.get(one.edge, -1), _FREE_SHARE * one.speed_ms) for one in lanes]
    return np.array(rows, _LANE)
