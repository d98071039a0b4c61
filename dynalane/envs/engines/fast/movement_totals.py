"""The fast engine's vehicles and delay by movement: those who have passed, are on their way, or wait to enter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynalane.envs.engines.base import MovementTotals
from dynalane.envs.engines.fast.traffic import Traffic


def totals_by_movement(
    traffic: Traffic, record: Any, vehicles: Mapping[str, NDArray[Any]]
) -> dict[tuple[int, int], MovementTotals]:
    """The totals so far by (signal, movement).

    Args:
        vehicles: Those on the road, as columns of ``records.VEHICLE``.
    """
    passed = traffic.own["movement_states"]
    due = traffic.fixed["departures"][: record["due"]]
    trips = traffic.fixed["trips"][due["trip"]]
    sources = traffic.own["sources"][trips["source"]]
    waits = (sources["waiting"] > 0) & (np.arange(len(due)) >= sources["head"]) & (trips["movement"] >= 0)
    present = np.concatenate([vehicles["movement"], trips["movement"][waits]])
    delays_s = np.concatenate(
        [vehicles["lost_s"] - vehicles["shared_out_s"], record["now_s"] - due["due_s"][waits]]
    )
    counts = passed["passed"] + np.bincount(present, minlength=len(passed))
    totals_s = passed["delay_s"] + np.bincount(present, delays_s, minlength=len(passed))
    signals = traffic.episode.network.signals
    places = [(s, m) for s, signal in enumerate(signals) for m in range(len(signal.movements))]
    return {
        place: MovementTotals(int(counts[n]), float(totals_s[n]))
        for n, place in enumerate(places)
        if counts[n]
    }
