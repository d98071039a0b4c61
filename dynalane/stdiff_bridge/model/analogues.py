"""What survey frames with a similar coarse map say about a frame's shares.

A concert or a trade fair shows faintly in many coarse cells at once. A network needs years of frames to learn
such patterns without learning them by heart; kernel ridge regression finds them in weeks, in closed form.
"""

import numpy as np
from scipy.linalg import solve

from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.maps import Array, Maps, clock_hours, nearby_sum

MOST_FRAMES = 3600
_FOLDS = 8
# The kernel's two parts, in units of the noise variance, and the width of the second.
_ANY_TIME = 0.08
_SAME_TIME = 0.2
_SAME_TIME_H = 2.0


def signatures(coarse: Maps, typical: Array, calendar: Calendar) -> Array:
    """``[day, frame, feature]``: the hour, whether it is a day off, and how the coarse map is unusual."""
    seen = np.isfinite(coarse.values).astype(np.float32)
    counted = np.nan_to_num(coarse.values)
    overall = (counted.sum((2, 3, 4), keepdims=True) + 1) / (
        (typical * seen).sum((2, 3, 4), keepdims=True) + 1
    )
    departure = 2 * np.arcsinh((np.sqrt(counted + 1) - np.sqrt(typical * overall + 1)) / 2) * seen
    departure *= (typical.mean(axis=(0, 1)) + 1) ** 0.2  # busy cells say more about the rest of the city
    lasting = [2 * nearby_sum(departure, hours) / (nearby_sum(seen, hours) + 0.1) for hours in (1.0, 4.0)]
    when = (clock_hours(counted), calendar.days_off(coarse.days).reshape(-1, 1, 1, 1, 1))
    parts = [
        *(np.broadcast_to(part, overall.shape) for part in when),
        20 * np.log(overall),
        departure,
        *lasting,
    ]
    return np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=2, dtype=np.float32)


class Analogues:
    """A regression from signatures to the errors of the priors.

    Args:
        days: ``[day]`` the survey's dates.
        known: Their :func:`signatures`.
        errors: ``[day, frame, ...]`` fine counts less the priors' estimate, in standard deviations.
    """

    def __init__(self, days: Array, known: Array, errors: Array) -> None:
        latest = slice(-max(1, MOST_FRAMES // known.shape[1]), None)
        self._days = days[latest]
        self._shape = errors.shape[1:]
        self._known = known[latest].reshape(-1, known.shape[2])
        self._errors = np.nan_to_num(errors[latest]).clip(-4, 4).reshape(len(self._known), -1)
        self._folds = np.arange(len(self._days)) * _FOLDS // len(self._days)
        self._size = np.square(self._known[:, 2:]).sum(axis=1).mean() + 1
        self._coefficients: dict[int, Array] = {}

    def errors(self, days: Array, wanted: Array) -> Array:
        """The expected errors for signatures ``wanted``. A survey day's come from the other folds."""
        folds = np.where(days[:, None] == self._days, self._folds, -1).max(axis=1)
        result = np.empty((len(days), *self._shape), np.float32)
        for day, fold in enumerate(folds.tolist()):
            result[day] = (self._kernel(wanted[day]) @ self._fitted(fold)).reshape(self._shape)
        return result

    def _fitted(self, left_out: int) -> Array:
        if left_out not in self._coefficients:
            kept = (self._folds != left_out).repeat(self._shape[0])
            gram = self._kernel(self._known[kept])[:, kept] + np.eye(kept.sum(), dtype=np.float32)
            self._coefficients[left_out] = np.zeros_like(self._errors)
            self._coefficients[left_out][kept] = solve(gram, self._errors[kept], assume_a="pos")
        return self._coefficients[left_out]

    def _kernel(self, frames: Array) -> Array:
        known = self._known
        chord_h = np.sin((frames[:, :1] - known[:, 0]) * np.float32(np.pi / 24)) * np.float32(24 / np.pi)
        same_time = np.exp(-0.5 * (chord_h / _SAME_TIME_H) ** 2) * (
            1 - np.abs(frames[:, 1:2] - known[:, 1]) / 2
        )
        return np.asarray(frames[:, 2:] @ known[:, 2:].T / self._size * (_ANY_TIME + _SAME_TIME * same_time))
