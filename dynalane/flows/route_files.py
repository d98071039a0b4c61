"""Reading the vehicle types, routes, vehicles and flows of SUMO's route and additional files."""

import math
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynalane.errors import InputError
from dynalane.flows.vehicles import CLASS_DEFAULTS, BusStop, Trip, VehicleType
from dynalane.sumo_networks.definitions import VEHICLES, read_whole
from dynalane.sumo_networks.topology import Lane
from dynalane.sumo_networks.xml_files import seconds

_TYPE_FIELDS = {
    "length": "length_m",
    "minGap": "min_gap_m",
    "accel": "accel_ms2",
    "decel": "decel_ms2",
    "tau": "reaction_s",
    "sigma": "imperfection",
    "maxSpeed": "max_speed_ms",
    "desiredMaxSpeed": "desired_speed_ms",
    "lcStrategic": "lc_strategic",
    "lcCooperative": "lc_cooperative",
    "lcSpeedGain": "lc_speed_gain",
    "lcKeepRight": "lc_keep_right",
    "jmTimegapMinor": "time_gap_s",
    "impatience": "impatience",
}
_ONLY_VALUES = {
    "carFollowModel": ("Krauss",),
    "laneChangeModel": ("LC2013", "default"),
    "actionStepLength": ("0", "1", "1.0", "1.00"),
}
_READ = {"id", "vClass", "speedFactor", "speedDev", "probability", "scale", *_TYPE_FIELDS, *_ONLY_VALUES}
_NOT_DRIVING = re.compile(  # attributes of a type that change nothing where there are no sublanes, people or crashes
    r"color|gui\w+|\w+File|width|height|mass|emissionClass|\w+Capacity|\w+Duration|boardingFactor|emergencyDecel"
    r"|collisionMinGapFactor|\w+Lat|latAlignment|lcSublane|lcPushy\w*|carriage\w+|locomotiveLength|parkingBadges"
)
_NOT_MODELLED = ("departEdge", "arrivalEdge", "arrivalLane", "arrivalSpeed", "insertionChecks")
_STOP_ATTRIBUTES = {
    "busStop",
    "trainStop",
    "lane",
    "edge",
    "startPos",
    "endPos",
    "duration",
    "until",
    "friendlyPos",
}
_STOP_ATTRIBUTES |= {"actType", "line", "tripId", "arrival", "index"}
_SHORTEST_STOP_M = 0.2


class NotModelledError(Exception):
    """The scenario uses something that only SUMO runs. The message names it, in words that follow "cannot run"."""


class Kind(NamedTuple):
    """A vehicle type, as one choice of a distribution."""

    type: VehicleType
    weight: float = 1.0
    scale: float = 1.0


class Way(NamedTuple):
    """A route, as one choice of a distribution. Its stops' ``until_s`` are still on SUMO's clock."""

    edges: tuple[str, ...]
    stops: tuple[BusStop, ...] = ()
    weight: float = 1.0


class Timetable(NamedTuple):
    """When the vehicles of one element are due: evenly spaced, or at random.

    Attributes:
        per_s: Their mean number in a second; 0 for a single vehicle, or several at once.
        randomness: ``even``, ``poisson``, or ``chance`` for one draw each second.
    """

    begin_s: float
    end_s: float = math.inf
    number: float = 1
    per_s: float = 0.0
    randomness: str = "even"

    def touches(self, begin_s: float, end_s: float) -> bool:
        """Whether any of them can be due in a period."""
        return self.begin_s < end_s and (self.end_s if self.per_s else self.begin_s) >= begin_s

    def times_s(self, until_s: float, scale: float, random: np.random.Generator) -> NDArray[np.float64]:
        """Departures before ``until_s``, with the rate times ``scale``."""
        span_s = max(min(self.end_s, until_s) - self.begin_s, 0)
        per_s = self.per_s * scale
        most = int(min(self.number * scale, 2**62) + 0.5)
        after_s: NDArray[Any]
        if self.randomness == "poisson":
            after_s = np.sort(random.uniform(0, span_s, random.poisson(span_s * per_s)))
        elif self.randomness == "chance":
            each_s = max(math.ceil(scale), 1)  # draws in a second
            draws = math.ceil(span_s) * each_s
            hits = random.choice(draws, random.binomial(draws, min(per_s / each_s, 1)), replace=False)
            after_s = np.sort(hits) // each_s
        elif self.per_s:
            after_s = np.arange(min(math.ceil(span_s * per_s - 1e-6), most)) / (per_s or 1)
        else:
            after_s = np.zeros(most)
        return np.asarray(self.begin_s + after_s[:most], float)


class Listed(NamedTuple):
    """A ``vehicle``, ``trip`` or ``flow``.

    Attributes:
        ways: Empty if SUMO is to find the route.
        trip: Its ways of departing and arriving, and its own stops.
        ends: Its origin, destination and the like, as attributes.
    """

    id: str
    is_flow: bool
    timetable: Timetable
    kinds: tuple[Kind, ...]
    ways: tuple[Way, ...]
    trip: Trip
    ends: tuple[tuple[str, str], ...]


class RouteFiles:
    """The traffic that some files define.

    Args:
        options: Those of the SUMO configuration, for its defaults.
        period_s: SUMO's ``begin`` and ``end``, which flows without their own take.

    Raises:
        NotModelledError: For anything that changes how vehicles drive and has no place in a ``Trip``.
    """

    def __init__(
        self,
        paths: Iterable[Path],
        lanes: Mapping[str, Lane],
        options: Mapping[str, str],
        period_s: tuple[float, float],
    ) -> None:
        self.listed: list[Listed] = []
        self._lanes = lanes
        self._options = options
        self._period_s = period_s
        built_in = {"DEFAULT_VEHTYPE": "passenger", "DEFAULT_BIKETYPE": "bicycle", "DEFAULT_TAXITYPE": "taxi"}
        self._kinds: dict[str, tuple[Kind, ...] | NotModelledError] = {}
        for name, vehicle_class in built_in.items():
            self._add_type(ET.Element("vType", id=name, vClass=vehicle_class))
        self._ways: dict[str, tuple[Way, ...]] = {}
        self._platforms: dict[str, dict[str, str]] = {}
        for path in paths:
            for item in read_whole(path):
                try:
                    self._add(item, {})
                except (KeyError, ValueError, ZeroDivisionError) as error:
                    cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
                    raise InputError(
                        f"{path}: {item.tag} {item.get('id', '')} cannot be read: {cause}."
                    ) from None

    def _add(self, item: ET.Element, interval: dict[str, str]) -> None:
        if item.tag in VEHICLES:
            self.listed.append(self._vehicle(item, interval | item.attrib))
        elif item.tag == "interval":
            for inner in item:
                self._add(
                    inner, {name: item.attrib[name] for name in ("begin", "end") if name in item.attrib}
                )
        elif item.tag == "vType":
            self._add_type(item)
        elif item.tag == "vTypeDistribution":
            for inner in item.findall("vType"):
                self._add_type(inner)
            self._kinds[item.attrib["id"]] = self._mixed_kinds(item)
        elif item.tag in ("route", "routeDistribution"):
            self._routes(item)
        elif item.tag in ("busStop", "trainStop"):
            self._platforms[item.attrib["id"]] = item.attrib

    def _add_type(self, item: ET.Element) -> None:
        """A type that is not modelled is an obstacle only once a vehicle has it."""
        attributes = dict(item.attrib)
        for model in item:
            if model.tag.startswith("carFollowing-"):
                attributes |= model.attrib | {"carFollowModel": model.tag.removeprefix("carFollowing-")}
        try:
            kind = Kind(
                self._type(attributes), float(item.get("probability", 1)), float(item.get("scale", 1))
            )
            self._kinds[item.attrib["id"]] = (kind,)
        except NotModelledError as error:
            self._kinds[item.attrib["id"]] = error

    def _type(self, attributes: dict[str, str]) -> VehicleType:
        vehicle_class = attributes.get("vClass", "passenger")
        if vehicle_class not in CLASS_DEFAULTS:
            rail = "rail: " if vehicle_class in ("tram", "subway") or "rail" in vehicle_class else ""
            raise NotModelledError(f"{rail}vehicles of class {vehicle_class}")
        for name, value in attributes.items():
            if value not in _ONLY_VALUES.get(name, (value,)) or not (
                name in _READ or _NOT_DRIVING.fullmatch(name)
            ):
                what = (
                    "the car-following model" if name == "carFollowModel" else f"a vehicle type with {name}"
                )
                raise NotModelledError(f"{what} {value}")
        if attributes.get("impatience") == "off":
            attributes = attributes | {"impatience": "-1e9"}
        stated: dict[str, Any] = {
            field: float(attributes[name]) for name, field in _TYPE_FIELDS.items() if name in attributes
        }
        if stated.get("reaction_s", 1) < 1:
            raise NotModelledError("a vehicle type with tau under 1 s, which collides in steps of 1 s")
        if min(stated.get(field, 1) for field in ("length_m", "accel_ms2", "decel_ms2", "max_speed_ms")) <= 0:
            raise ValueError("its length, accel, decel and maxSpeed must be above 0")
        usual = CLASS_DEFAULTS[vehicle_class]
        if "maxSpeed" in attributes:  # in SUMO, a bicycle's stated maxSpeed is its desired one too
            stated.setdefault("desired_speed_ms", max(stated["max_speed_ms"], usual.desired_speed_ms))
        return usual._replace(**stated, speed_factor=self._speed_factor(attributes, usual.speed_factor))

    def _speed_factor(self, attributes: Mapping[str, str], usual: tuple[float, ...]) -> Any:
        factor = list(usual)
        if float(self._options.get("default.speeddev", -1)) >= 0:
            factor[1] = float(self._options["default.speeddev"])
        numbers = re.sub(r"^normc?\(|\)$", "", attributes.get("speedFactor", "1").strip()).split(",")
        factor[: len(numbers)] = map(float, numbers)
        factor[1] = float(attributes.get("speedDev", factor[1]))
        return tuple(factor)

    def _mixed_kinds(self, item: ET.Element) -> tuple[Kind, ...] | NotModelledError:
        names = [*item.get("vTypes", "").split(), *(inner.attrib["id"] for inner in item.findall("vType"))]
        weights = dict(zip(names, map(float, item.get("probabilities", "").split()), strict=False))
        kinds: list[Kind] = []
        for name in names:
            found = self._kinds[name]
            if isinstance(found, NotModelledError):
                return found
            kinds += [kind._replace(weight=weights.get(name, kind.weight)) for kind in found]
        return tuple(kinds)

    def _routes(self, item: ET.Element) -> tuple[Way, ...]:
        weight = float(item.get("probability", 1))
        if item.tag == "routeDistribution":
            names = item.get("routes", "").split()
            weights = dict(zip(names, map(float, item.get("probabilities", "").split()), strict=False))
            named = [way._replace(weight=weights.get(name, 1)) for name in names for way in self._ways[name]]
            ways = (*named, *(way for inner in item.findall("route") for way in self._routes(inner)))
        elif "refId" in item.attrib:
            ways = tuple(way._replace(weight=weight) for way in self._ways[item.attrib["refId"]])
        elif int(item.get("repeat", 0)):
            raise NotModelledError("a route that repeats")
        else:
            ways = (Way(tuple(item.attrib["edges"].split()), self._stops(item), weight),)
        if "id" in item.attrib:
            self._ways[item.attrib["id"]] = ways
        return ways

    def _stops(self, parent: ET.Element) -> tuple[BusStop, ...]:
        stops = []
        for item in parent.findall("stop"):
            stated = {name: value for name, value in item.items() if value.lower() not in ("false", "0")}
            if unknown := stated.keys() - _STOP_ATTRIBUTES:
                raise NotModelledError(f"a stop with {min(unknown)}")
            platform = item.get("busStop") or item.get("trainStop")
            place = self._platforms[platform] if platform else item.attrib
            lane = self._lanes[place.get("lane") or self._first_road_lane(place["edge"])]
            end_m = position_on(lane, float(place.get("endPos", lane.length_m)))
            from_m = position_on(
                lane, float(place.get("startPos", 0 if platform else end_m - _SHORTEST_STOP_M))
            )
            until_s = seconds(item.get("until", "-1e9"))
            stops.append(BusStop(lane.id, from_m, end_m, seconds(item.get("duration", "0")), until_s))
        return tuple(stops)

    def _first_road_lane(self, edge: str) -> str:
        index = 0
        while not self._lanes[f"{edge}_{index}"].classes & {"passenger", "bus"}:
            index += 1
        return f"{edge}_{index}"

    def _vehicle(self, item: ET.Element, attributes: dict[str, str]) -> Listed:
        for name in _NOT_MODELLED:
            if attributes.get(name, "current") != "current":
                raise NotModelledError(f"a vehicle with {name}")
        kinds = self._kinds[attributes.get("type", "DEFAULT_VEHTYPE")]
        if isinstance(kinds, NotModelledError):
            raise kinds
        if "speedFactor" in attributes:
            factor = (float(attributes["speedFactor"]), 0.0, 0.0, math.inf)
            kinds = tuple(kind._replace(type=kind.type._replace(speed_factor=factor)) for kind in kinds)
        ways = self._ways[attributes["route"]] if "route" in attributes else ()
        for inner in item:
            if inner.tag in ("route", "routeDistribution"):
                ways = self._routes(inner)
        trip = Trip(
            (),
            kinds[0].type,
            attributes.get("departLane") or self._options.get("default.departlane", "best_prob"),
            attributes.get("departPos", "base"),
            attributes.get("departSpeed") or self._options.get("default.departspeed", "avg"),
            attributes.get("arrivalPos", "max"),
            self._stops(item),
        )
        ends = tuple((name, value) for name, value in item.items() if name.startswith(("from", "to", "via")))
        is_flow = item.tag == "flow"
        timetable = (
            self._flow_timetable(attributes) if is_flow else Timetable(self._time_s(attributes["depart"]))
        )
        return Listed(attributes["id"], is_flow, timetable, kinds, ways, trip, ends)

    def _time_s(self, text: str) -> float:
        if text in ("triggered", "containerTriggered", "split"):
            raise NotModelledError(f"a vehicle whose departure is {text}")
        return self._period_s[0] if text == "begin" else seconds(text)

    def _flow_timetable(self, attributes: Mapping[str, str]) -> Timetable:
        begin_s = self._time_s(attributes.get("begin", "begin"))
        end_s = seconds(attributes["end"]) if "end" in attributes else math.inf
        number = float(attributes.get("number", math.inf))
        period = attributes.get("period", "")
        if "probability" in attributes:
            return Timetable(begin_s, end_s, number, float(attributes["probability"]), "chance")
        if period.startswith("exp("):
            return Timetable(begin_s, end_s, number, float(period[4:-1]), "poisson")
        if period:
            return Timetable(begin_s, end_s, number, 1 / seconds(period))
        if per_hour := attributes.get("vehsPerHour") or attributes.get("perHour"):
            return Timetable(begin_s, end_s, number if float(per_hour) else 0, float(per_hour) / 3600)
        span_s = (end_s if end_s < math.inf else self._period_s[1]) - begin_s
        number = int(attributes["number"])
        return Timetable(begin_s, end_s, number, number / span_s if span_s > 0 else 0.0)


def position_on(lane: Lane, position_m: float) -> float:
    """A position as SUMO reads it: a negative one counts back from the lane's end."""
    return min(max(position_m + lane.length_m * (position_m < 0), 0.0), lane.length_m)
