"""Signals' own fixed-time programmes as the fast engine's tables."""

import functools
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.engines.fast.driving import records
from dynalane.envs.engines.fast.driving.signals import RULE_OF_LETTER
from dynalane.sumo_networks.topology import Network


class Programmes:
    """The programme that each of some signals starts the period with.

    Attributes:
        tables: By the names of ``records.TABLES``.
    """

    def __init__(self, network: Network, native: frozenset[int]) -> None:
        self._programmes = {s: network.plans[network.signals[s].id][0][1] for s in native}
        self._first: dict[int, int] = {}
        phases: list[tuple[float, int, int]] = []
        rules: list[tuple[int]] = []
        for s, programme in self._programmes.items():
            self._first[s] = len(phases)
            for n, step in enumerate(programme.steps):
                after = step.next[0] if step.next else (n + 1) % len(programme.steps)
                phases.append((step.duration_s, len(rules), self._first[s] + after))
                rules += [(RULE_OF_LETTER[letter],) for letter in step.state]
        self.tables: dict[str, NDArray[Any]] = {
            "phases": np.array(phases, records.PHASE),
            "rules": np.array(rules, records.RULE),
        }

    def start(self, signal_states: NDArray[Any], clock_s: float) -> None:
        """Put each signal where it is in its cycle at ``clock_s``. The others are marked as under control."""
        signal_states["phase"] = -1
        for s, programme in self._programmes.items():
            into_cycle_s = (clock_s - programme.offset_s) % sum(step.duration_s for step in programme.steps)
            signal_states["phase"][s] = self._first[s]
            signal_states["phase_ends_s"][s] = programme.steps[0].duration_s - into_cycle_s


@functools.lru_cache(maxsize=256)
def programmes_of(network: Network, native: frozenset[int]) -> Programmes:
    """The tables of the ``native`` signals' programmes."""
    return Programmes(network, native)


def not_fixed_time(network: Network, native: Collection[int]) -> str:
    """The first of the ``native`` signals that has no single fixed-time programme, in words; empty if none."""
    for s in sorted(native):
        name = network.signals[s].id
        (_, programme), *later = network.plans[name]
        if programme.type != "static":
            return f"signal {name} on its own {programme.type} programme"
        if later:
            return f"signal {name} on a time-of-day plan that switches within the period"
    return ""
