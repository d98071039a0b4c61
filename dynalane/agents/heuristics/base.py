"""What the rules share: parameters that can differ across a batch, and each signal's cycle."""

import abc
import functools
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dynalane.envs.control.features import View
from dynalane.envs.control.state import BAND_EDGES_M, Shape
from dynalane.envs.spec import Spec
from dynalane.errors import InputError
from dynalane.sumo_networks.programme import shortest_cycle
from dynalane.sumo_networks.topology import PERMITTED, Signal

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Grid = dict[str, tuple[float, ...]]


class Rule(abc.ABC):
    """A signal or lane rule. A parameter is one number, or one for each junction, which tuning relies on."""

    grid: ClassVar[Grid] = {}
    """The values that tuning tries for each parameter; the first is the default."""
    initial_modes: NDArray[Any] | None = None
    """After ``reset``, the modes that a lane rule wants the lanes to start in."""

    def __init__(self, **parameters: ArrayLike) -> None:
        for name, value in parameters.items():
            if name not in self.grid:
                raise InputError(
                    f"The rule has no parameter {name!r}; it has {', '.join(self.grid) or 'none'}."
                )
            if not np.all(np.isfinite(value)):
                raise InputError(f"{name} must be a finite number.")
        self.stated = parameters
        self.parameters = {name: values[0] for name, values in self.grid.items()} | parameters

    def reset(self, spec: Spec, seed: int) -> None:
        """Prepare for new episodes."""
        self.spec = spec
        self.rows = np.arange(len(spec))
        self.value = {
            name: np.broadcast_to(np.asarray(v, float), len(spec)) for name, v in self.parameters.items()
        }

    @abc.abstractmethod
    def choose(self, seen: View[Any], allowed: Flags) -> NDArray[Any]:
        """Phases, ``[junction]``, or modes, ``[junction, dynamic lane]``, given that part of the mask."""

    def within(self, name: str) -> Floats:
        """``[junction, band, 1]``: 1 for the distance bands inside the range that parameter ``name`` sets."""
        return (np.array(BAND_EDGES_M) <= self.value[name][:, None]).astype(np.float32)[..., None]


class Cycle(NamedTuple):
    """A signal's phases as a cyclic controller uses them. :func:`cycles` adds the junction as a first axis."""

    basic: Flags  # [phase] in the shortest cycle that serves everything: four of the paper's eight
    place: NDArray[np.int64]  # [phase] its position in the order of service
    relies: Flags  # [phase, movement] the phase gives a signalled movement its best green
    shares: Floats  # [movement, movement] how many fixed lanes two movements have in common


@functools.lru_cache(maxsize=1024)
def cycle(signal: Signal, shape: Shape) -> Cycle:
    """Order a signal's phases so that one which overlaps two basic phases runs between them."""
    aspects = np.zeros((shape.phases, shape.movements), np.int64)
    phases = len(signal.phases)
    aspects[:phases, : len(signal.movements)] = [signal.aspects(phase) for phase in signal.phases]
    relies = (aspects == aspects.max(0)) & (aspects >= PERMITTED) & (aspects[:phases].min(0) < PERMITTED)
    basic = np.isin(np.arange(shape.phases), shortest_cycle(signal))
    overlaps = relies @ relies.T
    order: list[Any] = []
    for first in np.flatnonzero(basic):
        between = overlaps[first] & ~basic
        order += [first, *np.flatnonzero(between), *np.flatnonzero(overlaps[between].any(0) & basic)]
    place = np.argsort(list(dict.fromkeys([*order, *range(shape.phases)])))
    dynamic = {lane.lane for lane in signal.dynamic_lanes}
    lanes = signal.stop_lanes
    uses = np.zeros((shape.movements, len(lanes)))
    for link in signal.links:
        if link.source in lanes and link.source not in dynamic:
            uses[link.movement, lanes.index(link.source)] = 1
    return Cycle(basic, place, relies, uses @ uses.T * (1 - np.eye(shape.movements)))


def cycles(spec: Spec) -> Cycle:
    """The cycle of every junction of a batch."""
    return Cycle(*map(np.stack, zip(*(cycle(signal, spec.shape) for signal in spec.signals), strict=True)))


def best(scores: NDArray[Any], allowed: Flags, preferred: Flags | bool = True) -> NDArray[np.intp]:
    """The highest-scoring allowed choice, among those preferred if any of them is allowed."""
    return np.asarray(np.where(allowed, scores + 1e7 * np.float64(preferred), -np.inf).argmax(-1))


def lanes_open(spec: Spec, rows: Any, modes: NDArray[Any]) -> Floats:
    """``[..., movement]`` lanes of junctions ``rows`` with their dynamic lanes in ``modes``, ``[..., lane]``."""
    served = np.where(modes, spec.lane_movements[rows, :, 1], spec.lane_movements[rows, :, 0])
    extra = (served[..., None] == np.arange(spec.shape.movements)) & spec.has_lane[rows][..., None]
    return np.asarray(spec.fixed_lanes[rows] + extra.sum(-2), float)
