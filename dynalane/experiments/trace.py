"""Recording the queue and the lane modes of an episode, minute by minute."""

from typing import Any

from dynalane.envs.control.step import Outcome
from dynalane.envs.world import World


class Trace:
    """Watches a world's first member. Pass it as ``watch``."""

    def __init__(self) -> None:
        self.minutes: list[float] = []
        self.queue: list[float] = []
        self.modes: list[list[int]] = []
        self.lanes: list[str] = []
        self._since_s = 0
        self._queue_seconds = 0.0

    def __call__(self, world: World, out: Outcome) -> None:
        now_s = world.elapsed_s(0)
        passed_s = now_s - self._since_s
        if passed_s < 60 and not (passed_s and world.is_over(0)):
            return
        queue_seconds = world.queue(0) * now_s
        self.minutes.append(round(now_s / 60, 2))
        self.queue.append(abs(round((queue_seconds - self._queue_seconds) / passed_s, 3)))
        self._since_s = now_s
        self._queue_seconds = queue_seconds
        displays = world.displays(0)
        self.modes.append([int(mode) for display in displays for mode in display.modes])
        self.lanes = [
            lane.name if len(displays) == 1 else f"{display.signal.id} {lane.name}"
            for display in displays
            for lane in display.signal.dynamic_lanes
        ]

    def plain(self) -> dict[str, Any]:
        """The record as JSON values."""
        return {"minutes": self.minutes, "queue": self.queue, "modes": self.modes, "lanes": self.lanes}
