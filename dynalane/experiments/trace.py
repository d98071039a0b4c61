"""Recording the queue and the lane modes of an episode, minute by minute, and writing tables."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dynalane.envs.control.step import Outcome
from dynalane.envs.world import World
from dynalane.files import write_text

if TYPE_CHECKING:
    import pandas as pd


class Trace:
    """Watches a world's first member. Pass it as ``watch``."""

    def __init__(self) -> None:
        self.minutes: list[float] = []
        self.queue: list[float] = []
        self.modes: list[list[int]] = []
        self.lanes: list[str] = []
        self._total, self._since_s = 0, 0

    def __call__(self, world: World, out: Outcome) -> None:
        now_s = int(world.state.junction["elapsed_s"][0])
        if now_s - self._since_s < 60 and not (world.over()[0] and now_s > self._since_s):
            return
        junctions, signals = world.state.junction[: world.signals], world.episodes[0].network.signals
        total = int(junctions["queue_total"].sum())
        self.minutes.append(round(now_s / 60, 2))
        self.queue.append(
            round((total - self._total) / (now_s - self._since_s) / int(junctions["stop_lanes"].sum()), 3)
        )
        self._total, self._since_s = total, now_s
        lanes = [
            (s, d, lane) for s, signal in enumerate(signals) for d, lane in enumerate(signal.dynamic_lanes)
        ]
        self.lanes = [
            lane.name if len(signals) == 1 else f"{signals[s].id} {lane.name}" for s, _, lane in lanes
        ]
        self.modes.append([int(world.state.lane["mode"][s, d]) for s, d, _ in lanes])

    def plain(self) -> dict[str, Any]:
        """The record as JSON values."""
        return {"minutes": self.minutes, "queue": self.queue, "modes": self.modes, "lanes": self.lanes}


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Write a table in which users' names stay text in a spreadsheet."""
    from dynalane.flows.table import escape_cell

    cells = table.map(lambda cell: escape_cell(cell) if isinstance(cell, str) else cell)
    write_text(path, cells.to_csv(index=False, float_format="%.6g", lineterminator="\n"))
