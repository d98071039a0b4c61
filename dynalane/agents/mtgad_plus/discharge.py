"""How well each green has lately moved its queue, which shows what no map tells: a blocked lane, or a full exit."""

import numpy as np

from dynalane.agents.learning.inputs import Named, Perception
from dynalane.agents.learning.movements import Floats, MergedSignal

FEATURES = ("discharge", "green_share")
ACTIONS = ("phase_discharge", "likely_flow", "likely_flow_share", "time_share")

_LANE_PER_S = 0.45  # vehicles that leave a queue
_MEMORY_S = 300
_BENEFIT_OF_DOUBT = 4  # vehicles, taken to have passed freely
_BEST = 1.5
_LOOK_AHEAD_S = 10


class Discharge:
    """Follows a batch of junctions through an episode.

    A discharge is the vehicles that passed on green, over those that would have on a free road.
    """

    def __init__(self, signal: MergedSignal, step_s: Floats) -> None:
        self._serves = signal.serves
        self._step_s = step_s
        self._kept = np.exp(-step_s / _MEMORY_S)
        self._passed = np.zeros_like(signal.serves)  # [junction, phase, movement], as is the next
        self._possible = np.zeros_like(signal.serves)
        self._green_s = np.zeros_like(signal.present)
        self._shown_s = np.zeros(signal.serves.shape[:2], np.float32)
        self._due = np.zeros_like(signal.present)

    def perceive(self, now: Perception, passed: Floats) -> None:
        """Take in one step, in which ``[junction, movement]`` vehicles have ``passed``."""
        seen = now.seen
        phase = seen.phase
        green_s = seen.green * np.minimum(seen.age_s, self._step_s)
        self._per_s = np.maximum(seen.lanes, 1) * _LANE_PER_S
        possible = np.minimum(self._due, self._per_s * green_s)
        shown = np.arange(len(phase)), phase.argmax(-1)
        self._passed *= self._kept[..., None]
        self._possible *= self._kept[..., None]
        self._passed[shown] += passed * (possible > 0)
        self._possible[shown] += possible
        self._green_s = self._green_s * self._kept + green_s
        self._shown_s = self._shown_s * self._kept + phase * self._step_s
        self._due = seen.waiting + np.einsum("jmb->jm", seen.moving[..., :2])

    def features(self) -> Named:
        """``[junction, movement]`` for each of ``FEATURES``."""
        totals = (np.einsum("jpm->jm", part) for part in (self._passed, self._possible))
        return {
            "discharge": 2 * (_ratio(*totals) - 1),
            "green_share": 2 * self._green_s / self._shown_s.sum(-1, keepdims=True),
        }

    def actions(self) -> Named:
        """``[junction, phase]`` for each of ``ACTIONS``."""
        ready = self._serves * np.minimum(self._due, self._per_s * _LOOK_AHEAD_S)[:, None]
        likely = np.einsum("jpm,jpm->jp", ready, _ratio(self._passed, self._possible))
        return {
            "phase_discharge": 2 * ((likely + 1) / (np.einsum("jpm->jp", ready) + 1) - 1),
            "likely_flow": np.log1p(likely / _LOOK_AHEAD_S) * 2,
            "likely_flow_share": 2 * likely / (likely.max(-1, keepdims=True) + 2),
            "time_share": 2 * self._shown_s / self._shown_s.sum(-1, keepdims=True),
        }


def _ratio(passed: Floats, possible: Floats) -> Floats:
    return np.asarray(((passed + _BENEFIT_OF_DOUBT) / (possible + _BENEFIT_OF_DOUBT)).clip(0, _BEST))
