"""Drawing a member of a world as a picture, with no display."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from dynalane.envs.engines.base import Pose
from dynalane.envs.palette import Colour, lane_look
from dynalane.envs.world import Display, World
from dynalane.flows.flow_file import TURN_COLOURS
from dynalane.sumo_networks.compass import TURNS
from dynalane.sumo_networks.topology import CROSSING, Lane, Network, Point

SIZE_PX = 720
_OVERSAMPLING = 2
_MARGIN_M = 115
_GROUND = (240, 242, 236)
_ROAD = (70, 72, 78)
_PAINT = (235, 235, 235)
_INK = (30, 30, 30)
_ASPECT_COLOURS = ((225, 40, 40), (250, 210, 0), (225, 40, 40), (120, 215, 130), (0, 200, 70))


class _Canvas:
    """An image on which shapes are placed in the network's metres."""

    def __init__(self, network: Network, image: Image.Image) -> None:
        centres = np.array([signal.centre for signal in network.signals])
        self.middle = (centres.min(0) + centres.max(0)) / 2
        self.scale = image.width / (np.ptp(centres, axis=0).max() + 2 * _MARGIN_M)
        self.image = image
        self.pen = ImageDraw.Draw(image)

    def pixels(self, points: Iterable[Any]) -> list[Point]:
        half = self.image.width / 2
        x0, y0 = self.middle
        return [(half + (x - x0) * self.scale, half - (y - y0) * self.scale) for x, y in points]

    def line(self, points: Iterable[Any], colour: Colour, width_m: float) -> None:
        self.pen.line(self.pixels(points), colour, max(round(width_m * self.scale), 1), joint="curve")

    def text(self, at: Point, words: str, colour: Colour = _INK, anchor: str = "mm") -> None:
        self.pen.text(at, words, colour, _font(), anchor)

    def arrow(self, lane: Lane, turn: int, colour: Colour) -> None:
        tip = (0, 1) if turn == 1 else (turn - 1, 0.35)
        stem = [(0, -8.5), (0, -5.5), (tip[0] * 0.7, -5.5 + tip[1] * 2)]
        head = (
            [(-0.8, -4), (0.8, -4), (0, -2)]
            if turn == 1
            else [(tip[0] * 0.3, -3.7), (tip[0] * 0.7, -6), (tip[0] * 1.6, -4.4)]
        )
        self.line(_beside(lane, stem), colour, 0.45)
        self.pen.polygon(self.pixels(_beside(lane, head)), colour)


def _beside(lane: Lane, offsets: Iterable[Point]) -> list[Any]:
    """Points given as metres to the right of, and beyond, the end of ``lane``."""
    before, end = np.array((lane.shape * 2)[-2:])
    ahead = (end - before) / (np.hypot(*(end - before)) or 1)
    return [end + right * np.array([ahead[1], -ahead[0]]) + beyond * ahead for right, beyond in offsets]


@functools.cache
def _font() -> Any:
    return ImageFont.load_default(15 * _OVERSAMPLING)


@functools.lru_cache(maxsize=4)
def _roads(network: Network) -> Image.Image:
    canvas = _Canvas(network, Image.new("RGB", (SIZE_PX * _OVERSAMPLING,) * 2, _GROUND))
    lanes = [lane for lane in network.lanes.values() if not lane.id.startswith(":")]
    for colour, extra_m in ((_PAINT, 0.15), (_ROAD, -0.25)):
        for lane in lanes:
            canvas.line(lane.shape, colour, lane.width_m + extra_m)
    for outline in network.outlines:
        canvas.pen.polygon(canvas.pixels(outline), _ROAD)
    for signal in network.signals:
        for link in signal.links:
            if (turn := signal.movements[link.movement].turn) != CROSSING:
                canvas.arrow(link.source, turn, _PAINT)
    for turn, (name, colour) in enumerate(zip(TURNS, TURN_COLOURS, strict=True)):
        top = canvas.image.height - (66 - 20 * turn) * _OVERSAMPLING
        canvas.pen.rectangle((24, top - 8, 60, top + 8), colour)
        canvas.text((74, top), name, anchor="lm")
    return canvas.image


def draw(world: World, member: int) -> NDArray[np.uint8]:
    """``[SIZE_PX, SIZE_PX, 3]``: the roads, the signals, each dynamic lane's state, and vehicles by turn."""
    network = world.episodes[member].network
    displays = world.displays(member)
    canvas = _Canvas(network, _roads(network).copy())
    for display in displays:
        _draw_signal(canvas, display, labelled=world.signals == 1)
    for pose in world.poses(member):
        _draw_vehicle(canvas, pose)
    minutes, seconds = divmod(world.elapsed_s(member), 60)
    phase = displays[0].signal.phases[displays[0].phase].name if world.signals == 1 else ""
    canvas.text((24, 32), f"{minutes // 60}:{minutes % 60:02}:{seconds:02}   {phase}", anchor="lm")
    return np.array(canvas.image.reduce(_OVERSAMPLING))


def _draw_signal(canvas: _Canvas, display: Display, labelled: bool) -> None:
    signal = display.signal
    unused = set()
    for dynamic, mode, switching in zip(signal.dynamic_lanes, display.modes, display.switching, strict=True):
        lane = dynamic.lane
        label, colour = lane_look(mode, switching)
        canvas.line(lane.shape, colour, lane.width_m - 0.3)
        canvas.arrow(lane, 1 - mode, _INK)
        unused.add(dynamic.links[1 - mode])
        if labelled:
            ((x, y),) = canvas.pixels(_beside(lane, [(30, -35)]))
            canvas.pen.rounded_rectangle((x - 96, y - 22, x + 96, y + 22), 10, colour)
            canvas.text((x, y), f"{dynamic.name[0]}: {label}")
    for link in sorted(signal.links, key=lambda link: -signal.movements[link.movement].turn):
        if link not in unused:
            half = link.source.width_m / 2 - 0.15
            canvas.line(
                _beside(link.source, [(-half, 0.6), (half, 0.6)]),
                _ASPECT_COLOURS[display.aspects[link.index]],
                1.4,
            )


def _draw_vehicle(canvas: _Canvas, pose: Pose) -> None:
    angle = math.radians(pose.heading)
    back = pose.x - pose.length_m * math.sin(angle), pose.y - pose.length_m * math.cos(angle)
    canvas.line([(pose.x, pose.y), back], TURN_COLOURS[pose.turn], 2.0)
