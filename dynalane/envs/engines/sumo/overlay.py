"""What SUMO-GUI shows beyond SUMO's own picture. It draws both arrows on a dynamic lane, so we mark the mode."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dynalane.envs.palette import lane_look
from dynalane.sumo_networks.topology import DynamicLane, Signal

VIEW_SETTINGS = Path(__file__).with_name("view.xml")
_MARGIN_M = 110
_LABEL_AT = 0.35  # of the way from the stop line to the gate


class Overlay:
    """Frames the signals, and tints and labels each dynamic lane."""

    def __init__(self, sumo: Any, signals: Sequence[Signal]) -> None:
        self.sumo = sumo
        xs, ys = zip(*(signal.centre for signal in signals), strict=True)
        corners = min(xs) - _MARGIN_M, min(ys) - _MARGIN_M, max(xs) + _MARGIN_M, max(ys) + _MARGIN_M
        sumo.gui.setBoundary("View #0", *corners)
        for lane in (dynamic.lane for signal in signals for dynamic in signal.dynamic_lanes):
            sumo.polygon.add(lane.id, lane.shape, (0, 0, 0, 0), layer=5, lineWidth=lane.width_m * 0.45)
            (x0, y0), (x1, y1) = lane.shape[-1], lane.shape[0]
            along_x, along_y = (x1 - x0) / lane.length_m, (y1 - y0) / lane.length_m
            back_m, aside_m = lane.length_m * _LABEL_AT, 20 + 6 * abs(along_y)
            x, y = x0 + along_x * back_m + along_y * aside_m, y0 + along_y * back_m - along_x * aside_m
            sumo.poi.add(lane.id, x, y, (0, 0, 0, 0), layer=200)

    def show(self, lane: DynamicLane, mode: int, clearing: bool) -> None:
        """Show a lane's new state."""
        label, colour = lane_look(mode, clearing)
        self.sumo.polygon.setColor(lane.lane.id, (*colour, 255))
        self.sumo.poi.setType(lane.lane.id, label.upper())
