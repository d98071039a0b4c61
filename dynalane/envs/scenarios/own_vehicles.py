"""The vehicles of a user's own SUMO scenario as the fast engine takes them, and what in one only SUMO runs."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from dynalane.flows.own_traffic import OwnTraffic
from dynalane.flows.route_files import Kind, Listed, NotModelledError, RouteFiles, Way
from dynalane.flows.vehicles import Vehicles
from dynalane.sumo_networks.config import SumoFiles, is_output
from dynalane.sumo_networks.inputs import SumoInputs
from dynalane.sumo_networks.routing import Request, routes_in_traffic, routes_on_empty_roads
from dynalane.sumo_networks.topology import Network
from dynalane.sumo_networks.xml_files import seconds

_ELEMENTS = {
    **dict.fromkeys(("person", "personFlow"), "walkers"),
    **dict.fromkeys(("container", "containerFlow"), "containers"),
    "rerouter": "rerouters",
    "calibrator": "calibrators",
    "variableSpeedSign": "variable speed signs",
    "vaporizer": "vaporizers",
}
_OBEYED = (
    "net-file|route-files|additional-files|begin|end|scale|random-depart-offset|tls.all-off|time-to-teleport"
    "|time-to-impatience|ignore-junction-blocker|default.(departlane|departspeed|speeddev)"
)
_FOR_ROUTING = (
    r"routing-\S+|weight\S+|astar\.\S+|device\.rerouting\.\S+|junction-taz|with-taz|ignore-route-errors"
)
_NOT_DRIVING = (  # output, reports, the GUI, seeds, and what concerns only collisions, people or actuated signals
    r"\S*(output|log|warning|precision|validation|gui|window|statistic|collision|pedestrian|persontrip)\S*|verbose"
    r"|(device\.)?(emissions|fcd|tripinfo|vehroute|ssm|battery|save-state|tls\.actuated|tls\.delay_based)\S*"
    r"|seed|random|thread\S+|route-steps|start|quit-on-end|delay|game|demo|breakpoints|human-readable-time"
    r"|write-license|print-options|language|default\.emergencydecel|ignore-accidents|time-to-teleport\.bidi"
)
_ACCEPTED = re.compile(f"{_OBEYED}|{_FOR_ROUTING}|{_NOT_DRIVING}")
_USUAL_VALUES = {
    "step-length": 1,
    "default.action-step-length": 0,
    "lanechange.duration": 0,
    "time-to-teleport.highways": 0,
}
_OPTION_NAMES = {"lateral-resolution": "sublanes", "default.carfollowmodel": "another car-following model"}


def not_modelled(inputs: SumoInputs) -> str:
    """What in the options and additional files only SUMO runs, in words that follow "cannot run"; empty if nothing."""
    names = {name for found in inputs.contents.values() for name in found.names}
    for name, words in _ELEMENTS.items():
        if name in names and (inputs.with_traffic or name in ("rerouter", "variableSpeedSign", "vaporizer")):
            return words
    for option, value in inputs.files.options.items():
        if not (_ACCEPTED.fullmatch(option) or is_output(option) or _is_usual(inputs.files, option)):
            setting = f"SUMO's {option} {value}"
            return f"{_OPTION_NAMES[option]} ({setting})" if option in _OPTION_NAMES else setting
    return ""


def _is_usual(files: SumoFiles, option: str) -> bool:
    value = files.options[option]
    if option in _USUAL_VALUES:
        return files.time_s(option) in (None, _USUAL_VALUES[option])
    return value.lower() in ("false", "krauss") or value.startswith("-1")


class OwnVehicles:
    """The vehicles and flows of a scenario's own files in a period.

    Attributes:
        not_modelled: What in them only SUMO runs, in words that follow "cannot run"; empty if nothing.
    """

    def __init__(
        self, inputs: SumoInputs, network: Network, begin_s: float, end_s: float, scale: float | None
    ) -> None:
        self._routing = (inputs, begin_s, end_s, scale)
        self._options = inputs.files.options
        self._listed: list[Listed] = []
        self.not_modelled = not_modelled(inputs)
        paths = [*inputs.files.additional, *inputs.routes]
        period_s = (inputs.files.begin_s, inputs.horizon_s(begin_s))
        try:
            listed = (
                [] if self.not_modelled else RouteFiles(paths, network.lanes, self._options, period_s).listed
            )
        except NotModelledError as error:
            self.not_modelled = str(error)
        else:
            self._listed = [one for one in listed if one.timetable.touches(begin_s, end_s)]

    def draw(self, seed: int, begin_s: float, end_s: float, changes: Mapping[str, str]) -> Vehicles:
        """The vehicles of one episode, with ``changes`` to the configuration's options."""
        options = {**self._options, **changes}
        put_off_s = max(seconds(options.get("random-depart-offset", "0")), 0)
        return self._traffic.draw(seed, begin_s, end_s, float(options.get("scale", 1)), put_off_s)

    @functools.cached_property
    def _traffic(self) -> OwnTraffic:
        """Ready to draw from. If any vehicle has no route, or may change it, SUMO is asked for the routes."""
        rerouted = float(self._options.get("device.rerouting.probability", 0)) > 0
        if not rerouted and all(one.ways for one in self._listed):
            return OwnTraffic(self._listed, {})
        wanted = {one.id: one for one in self._listed if not one.ways or (rerouted and not one.ways[0].stops)}
        taken: dict[tuple[str, str], Counter[tuple[str, ...]]] = defaultdict(Counter)
        for name, (vehicle_class, edges) in routes_in_traffic(*self._routing).items():
            # SUMO numbers the vehicles of a flow, and the copies that a scale makes, after a dot.
            owner = name if name in wanted else name.rpartition(".")[0]
            if owner in wanted:
                taken[owner, vehicle_class][edges] += 1
        found = {
            key: tuple(Way(edges, (), count) for edges, count in counts.items())
            for key, counts in taken.items()
        }
        # That run's scale, its draw or a jam may have kept some off the road.
        missing = {
            (name, kind.type.vehicle_class): _request(one, kind)
            for name, one in wanted.items()
            for kind in one.kinds
            if not (one.ways or (name, kind.type.vehicle_class) in found)
        }
        routes = routes_on_empty_roads(self._routing[0].files, list(dict.fromkeys(missing.values())))
        found |= {key: (Way(routes[request]),) for key, request in missing.items() if request in routes}
        return OwnTraffic(self._listed, found)


def _request(one: Listed, kind: Kind) -> Request:
    return Request(kind.type.vehicle_class, one.ends, tuple(stop.lane for stop in one.trip.stops))
