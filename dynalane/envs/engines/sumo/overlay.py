"""What SUMO-GUI shows beyond SUMO's own picture. It draws both arrows on a dynamic lane, so we mark the mode."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dynalane.envs.palette import lane_look
from dynalane.sumo_networks.topology import DynamicLane, Lane, Signal

VIEW_SETTINGS = Path(__file__).with_name("view.xml")
_VIEW_PX = np.array([990, 680])  # what the window that we open leaves for the map
_LABEL_PX = np.array([104, 24])  # the longest word, with some space around it
_TEXT_BELOW_PX = 13  # SUMO-GUI writes a point's type this far below it
_MARGIN_PX = np.array([140, 80])
_MARGIN_M = 110
_ROAD_M = 16  # from a dynamic lane to the far side of its road
_LABEL_AT = 0.35  # of the way from the stop line to the gate


class Overlay:
    """Frames the signals, and tints and labels each dynamic lane."""

    def __init__(self, sumo: Any, signals: Sequence[Signal]) -> None:
        self.sumo = sumo
        centres = np.array([signal.centre for signal in signals])
        span_m = np.ptp(centres, axis=0)
        pixel_m = max(*(span_m + 2 * _MARGIN_M) / _VIEW_PX, *span_m / (_VIEW_PX - 2 * _MARGIN_PX))
        middle = centres.min(0) + span_m / 2
        half_view_m = pixel_m * _VIEW_PX / 2
        sumo.gui.setBoundary("View #0", *(middle - half_view_m).tolist(), *(middle + half_view_m).tolist())
        for lane in (dynamic.lane for signal in signals for dynamic in signal.dynamic_lanes):
            sumo.polygon.add(lane.id, lane.shape, (0, 0, 0, 0), layer=5, lineWidth=lane.width_m * 0.45)
            sumo.poi.add(lane.id, *_label_place(lane, pixel_m), (0, 0, 0, 0), layer=200)

    def show(self, lane: DynamicLane, mode: int, clearing: bool) -> None:
        """Show a lane's new state."""
        label, colour = lane_look(mode, clearing)
        self.sumo.polygon.setColor(lane.lane.id, (*colour, 255))
        self.sumo.poi.setType(lane.lane.id, label.upper())


def _label_place(lane: Lane, pixel_m: float) -> list[float]:
    """Beside the road, and clear of the crossing one. Text keeps its size on the screen, so that is in pixels."""
    stop_line = np.array(lane.shape[-1])
    back = np.array(lane.shape[0]) - stop_line
    back /= np.linalg.norm(back)
    aside = np.array([back[1], -back[0]])
    half_label_m = pixel_m * _LABEL_PX / 2
    back_m = max(lane.length_m * _LABEL_AT, abs(back) @ half_label_m + abs(back[1]) * pixel_m * _LABEL_PX[1])
    aside_m = _ROAD_M + abs(aside) @ half_label_m
    place = stop_line + back * back_m + aside * aside_m + (0, pixel_m * _TEXT_BELOW_PX)
    return list(place.tolist())
