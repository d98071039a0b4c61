"""Building a synthetic town. Its number decides everything about it."""

import functools
from dataclasses import replace

import numpy as np

from dynalane.sumo_networks.build import convert
from dynalane.sumo_networks.config import SumoFiles
from dynalane.sumo_networks.dynamic_lanes import with_dynamic_lanes
from dynalane.sumo_networks.read import read_network
from dynalane.sumo_networks.tools import Scratch
from dynalane.sumo_networks.topology import Network
from dynalane.sumo_networks.towns.joining import add_partners
from dynalane.sumo_networks.towns.lanes import Lanes, Style
from dynalane.sumo_networks.towns.signals import PHASINGS, write_centre_signals, write_signals
from dynalane.sumo_networks.towns.streets import SIGNALS, street_plan

_KINDS = ("arterial", "irregular", "grid", "arterial", "irregular", "boulevards", "grid", "dynamic")
"""Towns take these in turn. The two last named have long, wide streets, and a lane for each turn."""
_WIDTHS = ((1, 1), (1, 1), (2, 1), (2, 1), (2, 1), (2, 2), (3, 1), (3, 2))  # lanes of main and side streets
_PHASING_CHANCES = (0.2, 0.3, 0.25, 0.1, 0.05, 0.1)
_NETCONVERT = ("--tls.left-green.time", "0", "--tls.minor-left.max-speed", "100")  # every left turn gives way


@functools.lru_cache(maxsize=256)
def build_town(number: int) -> Network:
    """The town of that number, in a scratch folder."""
    random = np.random.default_rng([number, 17])
    kind = _KINDS[number % len(_KINDS)]
    spacious = kind in ("boulevards", "dynamic")
    layout = str(random.choice(["grid", "grid", "arterial"])) if spacious else kind
    scratch = Scratch()
    path = scratch.path / "town.net.xml"
    while True:  # one-way streets can leave a signal with nothing to control
        style = _wide_style(kind, random) if spacious else _style(random)
        plan = street_plan(layout, spacious, random, scratch.path)
        convert(Lanes(plan, style, random).files(), path, *_NETCONVERT)
        network = read_network(path)
        if sum(len(signal.phases) > 1 for signal in network.signals) == SIGNALS:
            break
    phasing = (
        random.choice(["every", "every", "protected"])
        if spacious
        else random.choice(PHASINGS, p=_PHASING_CHANCES)
    )
    write_signals(network, str(phasing), random)
    if kind == "dynamic":
        path.write_bytes(with_dynamic_lanes(SumoFiles.read(path, [])))
    return replace(read_network(path), keep=scratch)


@functools.lru_cache(maxsize=256)
def build_centre(number: int) -> Network:
    """The centre of that number: a town of joined junctions, whose signals were not planned together."""
    random = np.random.default_rng([number, 19])
    scratch = Scratch()
    path = scratch.path / "centre.net.xml"
    while True:
        plan = street_plan(_KINDS[number % 3], False, random, scratch.path)
        partners = add_partners(plan, random)
        if not partners:
            continue
        style = _style(random)._replace(one_way=random.choice([0, 0.25, 0.5]))
        convert(Lanes(plan, style, random).files(), path, *_NETCONVERT)
        network = read_network(path)
        if sum(len(signal.phases) > 1 for signal in network.signals) == len(plan.signals):
            break
    write_centre_signals(network, partners, random)
    return replace(read_network(path), keep=scratch)


def _style(random: np.random.Generator) -> Style:
    main_kmh = random.choice([30, 40, 50, 50, 50, 50, 60, 70])
    return Style(
        *_WIDTHS[random.integers(len(_WIDTHS))],
        main_kmh=main_kmh,
        side_kmh=min(main_kmh, random.choice([30, 50, 50])),
        bays=random.choice([0, 0.3, 0.8]),
        own_lanes=random.choice([0, 0.3, 0.8]),
        one_way=random.choice([0, 0, 0.25]),
        right_on_red=random.random() < 0.12,
    )


def _wide_style(kind: str, random: np.random.Generator) -> Style:
    lanes = 4 if kind == "dynamic" else 3
    kmh = random.choice([40, 40, 50, 60])
    return Style(lanes, lanes, kmh, kmh, bays=0, own_lanes=1, one_way=0, right_on_red=False)
