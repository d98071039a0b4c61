"""What imperfect sensors make of the traffic. They read the state and the vehicles, and change neither."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.compiled import entry, kernel, pinned, record
from dynalane.envs.control.features import HIGH, MOVEMENT_FEATURES, RATE_1MIN, RATE_5MIN, VEHICLES_UNIT
from dynalane.envs.control.state import (
    ARRIVALS,
    BACKLOG,
    BAND_EDGES_M,
    EXIT_QUEUE,
    FIRST_BAND,
    HALTING_MS,
    MEASURES,
    VEHICLES,
    WAITING,
    State,
)
from dynalane.envs.episode import Episode
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.sensing import lane_counts
from dynalane.envs.sensing.lane_counts import IN, OUT, LaneMap, count_lanes

UNLIMITED_M = 1e9
_QUICK_RATE, _SLOW_RATE, _COLUMNS = range(
    MEASURES, MEASURES + 3
)  # a movement's reading has these after its counts

_SENSOR = record(
    u8="random",
    f4="noise range_m",
    i4="sees_turns sees_backlog delay_steps steps layout",  # layout: its signal's number in the LaneMap
)
_TOTALS = record(f8="arrived counted")  # since the episode began: in truth, and as the sensors have it


class Readings(NamedTuple):
    """The sensors of a batch of junctions. Every array's first axis is the junction."""

    sensor: Any  # _SENSOR records
    totals: Any  # [movement] _TOTALS records
    alive: Any  # [movement]
    movements: Any  # [step, movement, _COLUMNS] a ring of the last few steps
    lanes: Any  # [step, IN or OUT, VEHICLES or WAITING, lane] likewise

    @classmethod
    def allocate(cls, scenarios: Sequence[Scenario], rows: int, lanes: LaneMap) -> "Readings":
        """Room for the longest delay of any of ``scenarios``."""
        steps = 1 + max(_delay_steps(scenario) for scenario in scenarios)
        movements, width = lanes.uses.shape[2:]
        return cls(
            np.zeros(rows, _SENSOR),
            np.zeros((rows, movements), _TOTALS),
            np.zeros((rows, movements), np.bool_),
            np.zeros((rows, steps, movements, _COLUMNS), np.float32),
            np.zeros((rows, steps, 2, 2, width), np.float32),
        )

    def start(self, member: int, episode: Episode, network: int) -> None:
        """Set up a member's sensors for an episode on the ``network``-th of the lane map."""
        signals = episode.network.signals
        rows = slice(member * len(signals), (member + 1) * len(signals))
        for array in self:
            array[rows] = 0
        sensors = episode.scenario.sensors
        sensor = self.sensor[rows]
        sensor["random"] = np.random.SeedSequence([episode.seed, 4]).generate_state(len(signals), np.uint64)
        sensor["noise"] = sensors.noise
        sensor["range_m"] = sensors.range_m or UNLIMITED_M
        sensor["sees_turns"] = sensors.turns
        sensor["sees_backlog"] = sensors.backlog and sensors.range_m is None
        sensor["delay_steps"] = _delay_steps(episode.scenario)
        sensor["layout"] = network * len(signals) + np.arange(len(signals))
        for alive, dead in zip(self.alive[rows], sensors.dead_movements(signals, episode.seed), strict=True):
            alive[: len(dead)] = ~dead

    def take(
        self, state: State, lanes: LaneMap, network_of: NDArray[np.int64], sightings: NDArray[Any]
    ) -> None:
        """Take the readings at the end of a step."""
        counts = count_lanes(lanes, network_of, sightings, self.sensor["range_m"].copy())
        _take(self, state, lanes, network_of, sightings, counts)

    def show(self, rows: NDArray[np.int64], observations: NDArray[np.float32]) -> None:
        """Put the readings in place of the exact counts in ``rows`` of ``observations``."""
        _show(self, rows, observations)

    def lane_counts(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """The counts by lane that go with what :meth:`show` shows."""
        steps = self.sensor["steps"][rows] - self.sensor["delay_steps"][rows]
        return np.asarray(self.lanes[rows, steps % self.lanes.shape[1]])


def _delay_steps(scenario: Scenario) -> int:
    return math.ceil(scenario.sensors.delay_s / scenario.timing.step_s)


def _take_all(
    readings: Readings, state: State, lanes: LaneMap, network_of: Any, sightings: Any, counts: Any
) -> None:
    signals = len(counts) // len(network_of)
    for j in range(len(counts)):
        if state.junction[j].stepped_s:
            _begin(readings, state, lanes, j)
    for n in range(len(sightings)):
        car = sightings[n]
        j = car.member * signals + car.signal
        if car.movement >= 0 and state.junction[j].stepped_s and _recounts(readings.sensor[j]):
            place = lanes.places[lanes.first_place[network_of[car.member]] + car.lane, IN]
            _add_vehicle(readings, state, lanes, j, car, place.lane if place.signal == car.signal else -1)
    for j in range(len(counts)):
        if state.junction[j].stepped_s:
            for m in range(state.junction[j].movements):
                _finish_movement(readings, state, lanes, j, m, counts[j])
            _finish_lanes(readings, lanes, j, counts[j])


@kernel
def _recounts(sensor: Any) -> bool:
    """Whether the engine's counts by movement will not do, so that each vehicle must be looked at."""
    return bool(sensor.range_m < UNLIMITED_M or not sensor.sees_turns)


@kernel
def _slot(readings: Readings, j: int, steps_ago: int) -> Any:
    """The place of a step in the rings."""
    return (readings.sensor[j].steps - steps_ago) % readings.movements.shape[1]


@kernel
def _begin(readings: Readings, state: State, lanes: LaneMap, j: int) -> None:
    """Start a new reading, with the counts that need no look at single vehicles. ``VEHICLES`` has the far ones."""
    sensor = readings.sensor[j]
    before = readings.movements[j, _slot(readings, j, 0)]
    sensor.steps += 1
    now = readings.movements[j, _slot(readings, j, 0)]
    for m in range(state.junction[j].movements):
        exact = state.measured[j, m]
        is_crossing = lanes.road[sensor.layout, m] < 0
        for column in range(MEASURES):
            now[m, column] = exact[column] if is_crossing or not _recounts(sensor) else 0
        for column in range(FIRST_BAND, MEASURES):
            now[m, VEHICLES] -= now[m, column]
        now[m, VEHICLES] -= now[m, WAITING]
        now[m, BACKLOG] = 0
        now[m, EXIT_QUEUE] = exact[EXIT_QUEUE]
        now[m, _QUICK_RATE] = before[m, _QUICK_RATE]
        now[m, _SLOW_RATE] = before[m, _SLOW_RATE]
    for m in range(state.junction[j].movements if sensor.sees_backlog else 0):
        if sensor.sees_turns:
            now[m, BACKLOG] = state.measured[j, m, BACKLOG]
        elif state.measured[j, m, BACKLOG]:
            _share_on_road(state, lanes, sensor.layout, j, m, now[:, BACKLOG], state.measured[j, m, BACKLOG])


@kernel
def _add_vehicle(readings: Readings, state: State, lanes: LaneMap, j: int, car: Any, lane: int) -> None:
    """Count a vehicle on the approach, which is in one of the junction's lanes or, with -1, further back."""
    sensor = readings.sensor[j]
    if car.distance_m > sensor.range_m:
        return
    column = VEHICLES
    for band in range(len(BAND_EDGES_M) - 1, -1, -1):
        column = FIRST_BAND + band if car.distance_m < BAND_EDGES_M[band] else column
    counts = readings.movements[j, _slot(readings, j, 0)][:, WAITING if car.speed_ms < HALTING_MS else column]
    if sensor.sees_turns:
        counts[car.movement] += 1
    elif lane < 0:
        _share_on_road(state, lanes, sensor.layout, j, car.movement, counts, 1)
    elif lanes.dynamic[sensor.layout, lane] >= 0:
        dynamic = state.lane[j, lanes.dynamic[sensor.layout, lane]]
        counts[dynamic.left if dynamic.mode else dynamic.straight] += 1
    else:
        users = 0
        for m in range(len(counts)):
            users += lanes.uses[sensor.layout, IN, m, lane]
        for m in range(len(counts)):
            counts[m] += lanes.uses[sensor.layout, IN, m, lane] / users


@kernel
def _share_on_road(
    state: State, lanes: LaneMap, layout: int, j: int, m: int, counts: Any, vehicles: int
) -> None:
    """Share ``vehicles`` among the movements that come by the same road as ``m``, by their lanes."""
    roads = lanes.road[layout]
    total = 0
    for other in range(len(counts)):
        total += state.movement[j, other].lanes * (roads[other] == roads[m])
    for other in range(len(counts)):
        counts[other] += (
            vehicles * state.movement[j, other].lanes * (roads[other] == roads[m]) / max(total, 1)
        )


@kernel
def _finish_movement(readings: Readings, state: State, lanes: LaneMap, j: int, m: int, counts: Any) -> None:
    """Work out arrivals and the exit's queue, add noise, and bring the moving averages up to date."""
    sensor = readings.sensor[j]
    junction = state.junction[j]
    exact = state.measured[j, m]
    now = readings.movements[j, _slot(readings, j, 0)][m]
    # All that have ever come into sight are those in sight now and those that have crossed the line.
    totals = readings.totals[j, m]
    totals.arrived += exact[ARRIVALS]
    counted = totals.arrived - exact[VEHICLES] - exact[BACKLOG] + _on_approach(now) + now[BACKLOG]
    now[ARRIVALS] = max(counted - totals.counted, 0)
    totals.counted = max(counted, totals.counted)
    if sensor.range_m < UNLIMITED_M:
        now[EXIT_QUEUE] = 0
        for lane in range(counts.shape[2]):
            now[EXIT_QUEUE] += (
                lanes.uses[sensor.layout, OUT, m, lane] * counts[OUT, lane_counts.WAITING, lane]
            )
    for column in range(MEASURES):
        now[column] = _noisy(sensor, now[column]) * (readings.alive[j, m] or column == EXIT_QUEUE)
    now[VEHICLES] = _on_approach(now)
    rate = now[ARRIVALS] * (60 / junction.stepped_s)
    now[_QUICK_RATE] += junction.stepped_s / min(60, junction.elapsed_s) * (rate - now[_QUICK_RATE])
    now[_SLOW_RATE] += junction.stepped_s / min(300, junction.elapsed_s) * (rate - now[_SLOW_RATE])


@kernel
def _on_approach(reading: Any) -> Any:
    total = reading[WAITING] + reading[VEHICLES]
    for band in range(FIRST_BAND, MEASURES):
        total += reading[band]
    return total


@kernel
def _finish_lanes(readings: Readings, lanes: LaneMap, j: int, counts: Any) -> None:
    """A lane's detector is dead if that of any movement which uses it is."""
    sensor = readings.sensor[j]
    now = readings.lanes[j, _slot(readings, j, 0)]
    for side in (IN, OUT):
        for lane in range(counts.shape[2]):
            alive = True
            for m in range(readings.alive.shape[1] if side == IN else 0):
                alive &= readings.alive[j, m] or not lanes.uses[sensor.layout, IN, m, lane]
            waiting = counts[side, lane_counts.WAITING, lane]
            moving = counts[side, lane_counts.VEHICLES, lane] - waiting
            waiting = _noisy(sensor, waiting) * alive
            now[side, lane_counts.WAITING, lane] = waiting
            now[side, lane_counts.VEHICLES, lane] = waiting + _noisy(sensor, moving) * alive


@kernel
def _noisy(sensor: Any, count: Any) -> Any:
    if count == 0 or sensor.noise == 0:
        return count
    normal = math.sqrt(-2 * math.log(_uniform(sensor))) * math.cos(
        2 * math.pi * _uniform(sensor)
    )  # Box and Muller
    return count * max(1 + sensor.noise * normal, 0)


@kernel
def _uniform(sensor: Any) -> Any:
    """A number above 0 and at most 1, from Knuth's 64-bit linear congruential generator."""
    sensor.random = sensor.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (np.float64(sensor.random >> np.uint64(32)) + 1) * 2.0**-32


def _show_all(readings: Readings, rows: Any, observations: Any) -> None:
    for j in rows:
        shown = readings.movements[j, _slot(readings, j, readings.sensor[j].delay_steps)]
        for m in range(len(shown)):
            at = m * MOVEMENT_FEATURES
            for column in range(MEASURES):
                observations[j, at + column] = min(shown[m, column] / VEHICLES_UNIT, HIGH)
            observations[j, at + RATE_1MIN] = min(shown[m, _QUICK_RATE] / VEHICLES_UNIT, HIGH)
            observations[j, at + RATE_5MIN] = min(shown[m, _SLOW_RATE] / VEHICLES_UNIT, HIGH)


_take = pinned(entry(_take_all))
_show = pinned(entry(_show_all))
