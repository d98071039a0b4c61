"""The routes that SUMO gives to trips. It routes each as it departs, on the travel times of that moment.

So one whole run is made, under the signals' own programmes, and its routes are kept in the user's cache folder.
"""

import contextlib
import gzip
import hashlib
import logging
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import platformdirs

from dynalane.files import atomic
from dynalane.sumo_networks.config import SumoFiles
from dynalane.sumo_networks.inputs import SumoInputs
from dynalane.sumo_networks.journeys import load_journeys
from dynalane.sumo_networks.tools import Scratch, element, sumo_version, write_xml
from dynalane.sumo_networks.xml_files import DAMAGED_GZIP

Routes = dict[str, tuple[str, tuple[str, ...]]]
"""The class and the edges of each vehicle, by its id."""
_SPREAD_S = 3600  # requests set out over this time, and have as long again to get onto the road
log = logging.getLogger(__name__)


class Request(NamedTuple):
    """A trip to route.

    Attributes:
        ends: Its ``from``, ``to``, ``via`` and the like, as attributes.
        stops: The lanes that it must stop on.
    """

    vehicle_class: str
    ends: tuple[tuple[str, str], ...]
    stops: tuple[str, ...]


def routes_in_traffic(inputs: SumoInputs, begin_s: float, end_s: float, scale: float | None) -> Routes:
    """The routes of the vehicles that get onto the road in one run of a period."""
    digest = hashlib.sha256(repr((sumo_version(), begin_s, end_s, scale, inputs.files.options)).encode())
    for path in inputs.files_read:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    kept = platformdirs.user_cache_path("dynalane") / "routes" / f"{digest.hexdigest()[:32]}.json.gz"
    with contextlib.suppress(OSError, msgspec.DecodeError, *DAMAGED_GZIP):
        return msgspec.json.decode(gzip.decompress(kept.read_bytes()), type=Routes)
    log.info("Routing the trips with one run of SUMO. The routes are kept for next time.")
    journeys = load_journeys(inputs, begin_s, end_s, scale, in_traffic=True)
    routes = {journey.id: (journey.vehicle_class, tuple(journey.edges)) for journey in journeys}
    with contextlib.suppress(OSError), atomic(kept) as scratch:  # without a cache folder, it is run each time
        scratch.write_bytes(gzip.compress(msgspec.json.encode(routes), compresslevel=3))
    return routes


def routes_on_empty_roads(files: SumoFiles, requests: Sequence[Request]) -> dict[Request, tuple[str, ...]]:
    """The fastest route of each request that has one."""
    if not requests:
        return {}
    root = ET.Element("routes")
    for name in {request.vehicle_class for request in requests}:
        element(root, "vType", id=f"dynalane.{name}", vClass=name)
    for n, request in enumerate(requests):
        depart_s = n * _SPREAD_S // len(requests)
        trip = element(root, "trip", id=n, type=f"dynalane.{request.vehicle_class}", depart=depart_s)
        trip.attrib |= dict(request.ends)
        for lane in request.stops:
            element(trip, "stop", lane=lane, duration=0)
    scratch = Scratch()
    path = scratch.path / "requests.rou.xml"
    write_xml(root, path)
    journeys = load_journeys(SumoInputs(files, with_traffic=False), 0, 2 * _SPREAD_S, 1, more_routes=[path])
    return {requests[int(journey.id)]: tuple(journey.edges) for journey in journeys}
