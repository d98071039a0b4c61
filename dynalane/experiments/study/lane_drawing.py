"""A plan of a junction's lanes, as SVG."""

import math
import xml.etree.ElementTree as ET

from dynalane.sumo_networks.compass import LEFT, RIGHT, STRAIGHT
from dynalane.sumo_networks.junction import LANE_TURNS, Approach, Junction
from dynalane.sumo_networks.tools import element

_LANE = 16  # a lane's width; all sizes are in the drawing's own units
_ARM = 78
_BAY = 54
_MARGIN = 18
_DEGREES = {"S": 0, "W": 90, "N": 180, "E": 270}  # an arm is drawn as the southern one, and turned
_ROAD = "#59636e"
_CHANGED = "#1a8a5a"
_DYNAMIC = "#d9700f"
_ARROWS = {
    STRAIGHT: "M0 24V3M-3 7L0 2L3 7",
    LEFT: "M0 24V16Q0 12 -5.5 12M-3 9L-6 12L-3 15",
    RIGHT: "M0 24V16Q0 12 5.5 12M3 9L6 12L3 15",
}


def draw_lanes(junction: Junction, today: Junction, widest: Junction) -> bytes:
    """``junction`` from above, north up, with what differs from ``today`` in colour, at ``widest``'s scale."""
    lanes = max(max(len(arm.kinds), widest.exit_lanes(side)) for side, arm in widest.arms.items())
    core = lanes * _LANE + 8
    reach = core + _ARM + _MARGIN
    root = ET.Element(
        "svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"{-reach} {-reach} {2 * reach} {2 * reach}"
    )
    root.attrib |= {"font-family": "sans-serif", "text-anchor": "middle"}
    mouths = (
        _turned(side, x, core)
        for side, arm in junction.arms.items()
        for x in (len(arm.kinds) * _LANE + 0.6, -junction.exit_lanes(side) * _LANE - 0.6)
    )
    element(root, "polygon", points=" ".join(mouths), fill=_ROAD)
    for side, arm in junction.arms.items():
        group = element(root, "g", transform=f"rotate({_DEGREES[side]})")
        for lane in range(junction.exit_lanes(side)):
            _lane(
                group,
                -(lane + 1) * _LANE - 1,
                core,
                _ARM,
                _ROAD if lane < today.exit_lanes(side) else _CHANGED,
            )
        _approach(group, side, arm, today.arms[side], core)
        _label(group, side, side, 0, reach - _MARGIN / 2, "#1f2328", 13)
    return bytes(ET.tostring(root))


def _turned(side: str, x: float, y: float) -> str:
    """Where a point of the southern arm lies on the arm ``side``."""
    point = complex(x, y) * 1j ** (_DEGREES[side] // 90)
    return f"{point.real:.1f},{point.imag:.1f}"


def _approach(group: ET.Element, side: str, arm: Approach, today: Approach, core: float) -> None:
    for place, (lane, before) in enumerate(zip(arm.stop_lanes, today.kinds, strict=True)):
        x = place * _LANE + 1
        is_bay = math.isfinite(lane.length_m)
        colour = _DYNAMIC if lane.kind == "D" else _ROAD if lane.kind == before else _CHANGED
        _lane(group, x, core, _BAY if is_bay else _ARM, colour)
        arrows = "".join(_ARROWS[turn] for turn in LANE_TURNS[lane.kind])
        pen = {"stroke-width": 1.6, "stroke-linecap": "round", "stroke-linejoin": "round"}
        at = f"translate({x + _LANE / 2} {core + 5})"
        element(group, "path", d=arrows, transform=at, fill="none", stroke="#fff", **pen)
        if is_bay:
            _label(group, side, f"{lane.length_m:.0f}", x + _LANE / 2, core + _BAY - 11, "#fff", 8.5)
    element(group, "rect", x=1, y=core, width=len(arm.kinds) * _LANE, height=2, fill="#fff")


def _lane(group: ET.Element, x: float, core: float, length: float, colour: str) -> None:
    element(group, "rect", x=x + 0.4, y=core, width=_LANE - 0.8, height=length, fill=colour)


def _label(group: ET.Element, side: str, text: str, x: float, y: float, colour: str, size: float) -> None:
    """Text that stays upright in a turned arm."""
    upright = f"translate({x} {y}) rotate({-_DEGREES[side]})"
    element(group, "text", transform=upright, y=0.35 * size, fill=colour, **{"font-size": size}).text = text
