"""What ``mtgad-plus`` reads of real junctions: priority, storage, exits, platoons, and detectors that fall silent."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.learning.inputs import PER_MINUTE, Named, Perception, squash
from dynalane.agents.learning.movements import Floats, MergedSignal
from dynalane.agents.mtgad_plus import discharge
from dynalane.envs.control.features import View
from dynalane.envs.roads import NOWHERE, room
from dynalane.envs.spec import Spec

PHASE_FEATURES = (
    *("is_left", "is_right", "oncoming", "yielding_queue", "shares_lanes", "lane_mates_queue"),
    *("speed", "short_bay", "bay_fill", "short_approach", "approach_fill", "backlog"),
    *("exit_fill", "signal_ahead", "fill_ahead", "green_ahead"),
    *("released", "released_near", "held_near", "passed", "stalled", "waiting_before"),
    *("silence", "unseen_vehicles", "unseen_rate", "unexplained_rate", *discharge.FEATURES),
)
PHASE_GROUPS = ("protected", "permitted", "blocked", "rest")
"""What a phase serves with priority; without it; from a lane that it shares with a red; and what it stops."""
PHASE_ACTIONS = ("change_s", "min_green_s", "green_s", "step_s", *discharge.ACTIONS)
LANE_FEATURES = ("silence", "unseen_rate", "short_approach")

_SHORT_BAY_M = 50
_NEAR_M = 150
_USUAL_MS = 13.9
_NEAR_BANDS = 3  # those up to 75 m
_FULLEST = 1.5
_STALLED_S = 30
_SILENT_VEHICLES = 20
_MOST_BACKLOG = 8  # vehicles a lane


class Surroundings:
    """Follows a batch of junctions through an episode. Neighbours count only if they are in the batch."""

    def __init__(self, spec: Spec, signal: MergedSignal) -> None:
        self.spec = spec
        self.signal = signal
        self._main = signal.mains.argmax(-1) + spec.shape.movements * np.arange(len(spec))[:, None]
        self._roads = roads = spec.roads
        self._step_s = spec.timing["step_s"][:, None].astype(np.float32)
        self._approach = self._of_main(roads.approach)
        self._ahead = self._of_main(roads.ahead)
        self._exit_room = room(self._of_main(roads.exit_m), self._of_main(roads.exit_lanes))
        self._bay_room = room(self._of_main(roads.bay_m), 1)
        self._fixed = {
            "is_left": signal.is_left,
            "is_right": signal.is_right,
            "shares_lanes": signal.lane_mates.sum(-1).clip(max=1),
            "speed": 2 * (self._of_main(roads.speed_ms) / _USUAL_MS - 1).clip(-0.5, 0.6),
            "short_bay": np.exp(-self._of_main(roads.bay_m) / _SHORT_BAY_M),
            "short_approach": np.exp(-self._of_main(roads.approach_m) / _NEAR_M),
            "signal_ahead": (self._ahead != NOWHERE) * np.exp(-self._of_main(roads.ahead_m) / _NEAR_M),
        }
        behind_red = (1 - signal.serves) @ signal.lane_mates.transpose(0, 2, 1) >= 1
        self.groups = {
            "protected": signal.protects * ~behind_red,
            "permitted": (signal.serves - signal.protects) * ~behind_red,
            "blocked": signal.serves * behind_red,
        }
        aspects = signal.serves + signal.protects
        self._ends_a_green = (aspects[:, :, None] > aspects[:, None]).any(-1).astype(np.float32)
        self._vehicles = np.zeros_like(signal.present)
        self._waiting = np.zeros_like(signal.present)
        self._stalled_s = np.zeros_like(signal.present)
        self._unheard = np.zeros_like(signal.present)
        self._discharge = discharge.Discharge(signal, self._step_s)

    def perceive(self, observations: Floats, now: Perception) -> None:
        """Take in one step."""
        self._now = now
        self._single = View(observations, self.spec.shape)
        seen = now.seen
        vehicles = seen.vehicles + seen.backlog
        arrivals = seen.arrivals
        # This is below 0 only by noise, which then cancels over a green.
        passed = self._vehicles + arrivals - vehicles
        self._discharge.perceive(now, passed)
        self._passed = np.maximum(passed, 0)
        self._vehicles = vehicles
        self._waiting_before = self._waiting
        self._waiting = seen.waiting
        stalled = seen.green * (self._waiting > 0) * (self._passed < 0.5)
        self._stalled_s = (self._stalled_s + self._step_s) * stalled
        silent = self._of_main(self._single.vehicles) == 0
        self._unheard = (self._unheard + arrivals.sum(-1, keepdims=True)) * silent

    def within_reach(self) -> Perception:
        """The step last perceived, with no more of each backlog than one green could serve.

        The rest changes nothing about the best phase, and would drown the counts near the stop line.
        """
        seen = copy.copy(self._now.seen)
        most = _MOST_BACKLOG * np.maximum(seen.lanes, 1)
        vars(seen)["backlog"] = most * np.tanh(seen.backlog / most)
        return self._now._replace(seen=seen)

    def phase_features(self) -> Named:
        """``[junction, movement]`` for each of ``PHASE_FEATURES``."""
        seen = self._now.seen
        single = self._single
        signal = self.signal
        lanes = np.maximum(seen.lanes, 1)
        due = single.waiting + np.einsum("jmb->jm", single.moving[..., :_NEAR_BANDS])
        silence = self._silence()
        return {
            **self._fixed,
            **self._neighbours(due, silence["silence"]),
            **silence,
            **self._discharge.features(),
            "oncoming": squash(2 * _times(signal.gives_way_to, due)),
            "yielding_queue": squash(4 * _times(signal.yielding, due)),
            "lane_mates_queue": squash(4 * _times(signal.lane_mates, self._waiting)),
            "bay_fill": np.minimum(self._waiting / (lanes * self._bay_room), _FULLEST),
            "backlog": seen.backlog / (self._vehicles + 1),
            "exit_fill": np.minimum(self._of_main(single.exit_queue) / self._exit_room, _FULLEST),
            "passed": np.minimum(self._passed * 2 / (lanes * self._step_s), _FULLEST),
            "stalled": np.minimum(self._stalled_s / _STALLED_S, _FULLEST),
            "waiting_before": squash(2 * self._waiting_before / lanes),
        }

    def phase_actions(self) -> Named:
        """``[junction, phase]`` for each of ``PHASE_ACTIONS``: the times that choosing the phase would take."""
        seen = self._now.seen
        timing = self.spec.timing
        current = seen.phase
        ends_a_green = (current[:, None] @ self._ends_a_green)[:, 0]
        change_s = ends_a_green * (timing["yellow_s"] + timing["all_red_s"])[:, None]
        return {
            **self._discharge.actions(),
            "change_s": change_s / 5,
            "min_green_s": np.minimum(self.spec.min_green_s / 10, 2.5) * (1 - current),
            "green_s": np.minimum(seen.green_s[:, None] / 40, 2) * current,
            "step_s": np.minimum(self._step_s / 5 - 1, 2),
        }

    def lane_features(self) -> Named:
        """``[junction, movement]`` for each of ``LANE_FEATURES``."""
        return {**self._fixed, **self._silence()}

    def _neighbours(self, due: Floats, silence: Floats) -> Named:
        """The state of each movement's own approach and of the one ahead, and what the signal before is sending."""
        single = self._single
        roads = self._roads
        vehicles = single.vehicles
        green = single.green
        total = roads.totals
        fill = np.minimum(roads.fills(vehicles), _FULLEST)
        shown_green = total(green * (vehicles + 0.1), roads.approach)
        green_share = shown_green / (total(vehicles + 0.1, roads.approach) + 1e-6)
        rate = total(single.rate_5min + 0.1, roads.approach)[self._approach]
        own_share = np.minimum((self._now.seen.rate_5min + 0.1) / (rate + 1e-6), 1)
        released = squash(3 * own_share * total(due * green, roads.ahead)[self._approach])
        held = squash(3 * own_share * total(due * (1 - green), roads.ahead)[self._approach])
        sent = total(single.rate_5min, roads.ahead)[self._approach]
        return {
            "unexplained_rate": silence * np.maximum(sent - rate, 0) / PER_MINUTE,
            "approach_fill": fill[self._approach],
            "fill_ahead": fill[self._ahead],
            "green_ahead": (2 * green_share[self._ahead] - 1) * self._fixed["signal_ahead"],
            "released": released,
            "released_near": 2 * released * self._fixed["short_approach"],
            "held_near": 2 * held * self._fixed["short_approach"],
        }

    def _silence(self) -> Named:
        """A dead detector reads as an empty road. The longer that lasts, the more the turn opposite stands in."""
        silence = np.minimum(np.log1p(self._unheard / _SILENT_VEHICLES) / 3, 1.2)
        opposite = self.signal.opposite
        return {
            "silence": silence,
            "unseen_vehicles": silence * squash(2 * _times(opposite, self._vehicles)),
            "unseen_rate": silence * _times(opposite, self._now.seen.rate_5min) / PER_MINUTE,
        }

    def _of_main(self, values: NDArray[Any]) -> NDArray[Any]:
        """From ``[junction, movement]``, the value of each merged movement's main part."""
        return np.asarray(values.take(self._main))


def _times(weights: Floats, values: Floats) -> Floats:
    """``[junction, a, b]`` times ``[junction, b]``."""
    return np.asarray(np.einsum("jab,jb->ja", weights, values))
