"""Approaches, lanes and works in a manager's words."""

import itertools
from collections.abc import Iterable

from dynalane.experiments.study import hours
from dynalane.experiments.study.designs import Design, Marking
from dynalane.experiments.study.site import Site
from dynalane.sumo_networks.compass import SIDES
from dynalane.sumo_networks.junction import parse_lanes

COMPASS = {"N": "north", "E": "east", "S": "south", "W": "west"}
_LANES = {
    "L": "left",
    "D": "dynamic",
    "LS": "left-and-straight",
    "LSR": "shared",
    "LR": "left-and-right",
    "S": "straight",
    "SR": "straight-and-right",
    "R": "right",
}
_PLACES = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh")


def listed(words: Iterable[str]) -> str:
    """As ``a, b and c``."""
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def sides(letters: Iterable[str]) -> str:
    """As ``north and east``."""
    return listed(COMPASS[side] for side in letters)


def approach(side: str) -> str:
    """As ``From the north (southbound)``."""
    return f"From the {COMPASS[side]} ({COMPASS[SIDES[SIDES.index(side) - 2]]}bound)"


def lanes(text: str) -> str:
    """As ``2 left, 1 straight and 1 right``."""
    kinds = itertools.groupby(lane.kind for lane in parse_lanes(text))
    return listed([f"{len(list(same))} {_LANES[kind]}" for kind, same in kinds] or ["no lanes"])


def change(site: Site, marking: Marking) -> str:
    """What to do to one approach, as a sentence."""
    if not marking.modes:
        today = site.choices.fixed[marking.side][0]
        return f"Repaint its lanes as {lanes(marking.lanes)}; today they are {lanes(today)}."
    place = [lane.kind for lane in parse_lanes(marking.lanes)].index("D")
    spells = [spell.words() for spell, mode in hours.timetable(site.periods, marking) if mode]
    return (
        f"The {_PLACES[place]} lane from the left turns left from {listed(spells)}, "
        "and goes straight in the other hours studied."
    )


def works(site: Site, design: Design) -> list[str]:
    """What would have to be built for ``design``."""
    changes = site.choices.changes(design)
    needs = {marking.side: site.choices.works(marking) for marking in changes}
    junction = site.choices.junction
    lines = []
    if signed := [marking.side for marking in changes if marking.modes]:
        lines.append(f"Changeable lane signs and markings for traffic from the {sides(signed)}.")
    if repainted := [marking.side for marking in changes if not marking.modes]:
        lines.append(f"New lane arrows for traffic from the {sides(repainted)}.")
    if protected := [side for side, own in needs.items() if own.protection]:
        lines.append(
            f"A left-turn arrow with a phase of its own for traffic from the {sides(protected)}, since two lanes "
            "cannot turn through gaps. The delay that this adds is counted."
        )
    built = site.choices.built(design)
    for side in dict.fromkeys(side for own in needs.values() for side in own.exits):
        assumed = (
            "" if junction.arms[side].exit_lanes else " Today's width is assumed from the lanes that feed it."
        )
        lines.append(
            f"Widening the road out to the {COMPASS[side]} from {junction.exit_lanes(side)} to "
            f"{built.exit_lanes(side)} lanes.{assumed}"
        )
    return lines
