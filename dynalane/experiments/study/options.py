"""The lane options that a study compares, and how one is put on a junction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dynalane.agents.controller import Controller
from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.heuristics.lanes import SLOT_S, Timetable
from dynalane.agents.registry import make_controller
from dynalane.envs.scenarios.junction import JunctionScenario
from dynalane.envs.scenarios.overrides import Options
from dynalane.envs.spec import Spec
from dynalane.flows.demand import Demand
from dynalane.flows.synthetic import Pattern, known
from dynalane.sumo_networks.junction import Junction

AGENT = "mtgad-plus"
DAY_SLOTS = 25 * 3600 // SLOT_S  # the day on which clocks go back is the longest

Table = NDArray[np.int64]
"""``[slot of the day, dynamic lane]`` modes, with the lanes in the order of the junction's arms."""


@dataclass(frozen=True, eq=False)
class Setup:
    """What all options share: the junction, its drivers and timing, and the signal rule."""

    junction: Junction
    options: Options
    signals: str = "actuated"

    @property
    def sides(self) -> list[str]:
        """The approaches that have a candidate lane."""
        return [side for side, arm in self.junction.arms.items() if "D" in arm.kinds]

    def scenario(self, demand: Demand, **changes: Any) -> JunctionScenario:
        """``demand`` on the junction."""
        options = Options(lanes=self.junction, drivers=self.options.drivers, timing=self.options.timing)
        return JunctionScenario("study", Pattern(known(demand)), Options(**changes).over(options))

    def built(self, table: Table) -> tuple["Setup", Table]:
        """The junction as it would be built for ``table``, on which a lane that never switches is an ordinary one."""
        arms: dict[str, Any] = {}
        moves = switches(table) > 0
        for side, arm in self.junction.arms.items():
            kinds = arm.kinds
            if side in self.sides and not moves[d := self.sides.index(side)]:
                painted = ["SL"[table[0, d]] if kind == "D" else kind for kind in kinds]
                kinds = tuple(sorted(painted, key=("L", "S", "SR", "R").index))
            arms[side] = msgspec.structs.replace(
                arm, lanes=" ".join(kinds), exit_lanes=self.junction.exit_lanes(side)
            )
        return replace(self, junction=Junction(**arms, radius_m=self.junction.radius_m)), table[:, moves]

    def following(self, tables: Sequence[Table], clocks_s: Sequence[int]) -> RuleController:
        """The signal rule, with a timetable for each junction of a batch whose episode starts at its ``clocks_s``."""
        rules = RuleController.parse(self.signals)
        assert rules
        return RuleController(rules.signals, _Given(np.stack(tables), np.array(clocks_s)))

    def adaptive(self, table: Table, clock_s: int) -> Controller:
        """The signal rule, with the agent choosing the lanes, which start as ``table`` has them."""
        return _Joined(self.following([table], [clock_s]), make_controller(AGENT))


class _Given(Timetable):
    def __init__(self, tables: Table, clocks_s: NDArray[np.int64]) -> None:
        super().__init__()
        self.table, self._clocks_s = tables, clocks_s

    def reset(self, spec: Spec, seed: int) -> None:
        self.rows, self.value = np.arange(len(spec)), {"lead_s": self._clocks_s}
        self.initial_modes = self.table[self.rows, self._clocks_s // SLOT_S]


class _Joined:
    """One controller's phases and starting lanes, with another's lane switches."""

    def __init__(self, signals: RuleController, lanes: Any) -> None:
        self.signals, self.lanes = signals, lanes

    def reset(self, spec: Spec, seed: int) -> None:
        self.signals.reset(spec, seed)
        self.lanes.reset(spec, seed)
        self.initial_modes = self.signals.initial_modes

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        actions = self.signals.act(observations, masks)
        actions[:, 1:] = np.asarray(self.lanes.act(observations, masks))[:, 1:]
        return actions


def constant(modes: Sequence[int] | NDArray[Any]) -> Table:
    """The timetable of fixed lanes."""
    return np.tile(np.asarray(modes, np.int64), (DAY_SLOTS, 1))


def without(table: Table, fixed: Table, lane: int) -> Table:
    """``table`` with one lane as it is in ``fixed``."""
    return np.where(np.arange(table.shape[1]) == lane, fixed, table)


def switches(table: Table) -> NDArray[np.int64]:
    """How often each lane switches."""
    return np.asarray(np.abs(np.diff(table, axis=0)).sum(0))
