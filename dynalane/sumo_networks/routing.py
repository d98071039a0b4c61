"""The routes that SUMO gives to trips. It routes each as it departs, on the travel times of that moment.

So one whole run is made, under the signals' own programmes, and its routes are kept in the user's cache folder.
"""

import contextlib
import gzip
import hashlib
import logging

import msgspec
import platformdirs

from dynalane.files import atomic
from dynalane.sumo_networks.inputs import SumoInputs
from dynalane.sumo_networks.journeys import load_journeys
from dynalane.sumo_networks.tools import sumo_version
from dynalane.sumo_networks.xml_files import DAMAGED_GZIP

Routes = dict[str, tuple[str, ...]]
"""The edges of each vehicle, by its id."""
log = logging.getLogger(__name__)


def routes_in_traffic(inputs: SumoInputs, begin_s: float, end_s: float, scale: float | None) -> Routes:
    """The routes of the vehicles of a period. Those that never got onto the road have their routes on empty roads."""
    digest = hashlib.sha256(repr((sumo_version(), begin_s, end_s, scale, inputs.files.options)).encode())
    for path in inputs.files_read:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    kept = platformdirs.user_cache_path("dynalane") / "routes" / f"{digest.hexdigest()[:32]}.json.gz"
    with contextlib.suppress(OSError, msgspec.DecodeError, *DAMAGED_GZIP):
        return msgspec.json.decode(gzip.decompress(kept.read_bytes()), type=Routes)
    log.info("Routing the trips with one run of SUMO. The routes are kept for next time.")
    routes: Routes = {}
    for in_traffic in (False, True):
        journeys = load_journeys(inputs, begin_s, end_s, scale, in_traffic=in_traffic)
        routes |= {journey.id: tuple(journey.edges) for journey in journeys}
    with contextlib.suppress(OSError), atomic(kept) as scratch:  # without a cache folder, it is run each time
        scratch.write_bytes(gzip.compress(msgspec.json.encode(routes), compresslevel=3))
    return routes
