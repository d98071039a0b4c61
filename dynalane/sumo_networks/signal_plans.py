"""The programmes of a network's signals, and which of them SUMO runs when."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dynalane.errors import InputError
from dynalane.sumo_networks.definitions import read_whole
from dynalane.sumo_networks.xml_files import seconds


@dataclass(frozen=True)
class Step:
    """One ``<phase>`` of a programme. What it does not state is ``None``.

    Attributes:
        next: The steps that may follow it, if not simply the one after.
        yellow_s: In a NEMA programme, its own yellow.
        red_s: And its own red clearance.
    """

    state: str
    duration_s: float
    name: str = ""
    min_s: float | None = None
    max_s: float | None = None
    next: tuple[int, ...] = ()
    yellow_s: float | None = None
    red_s: float | None = None


@dataclass(frozen=True)
class Programme:
    """One ``<tlLogic>``.

    Attributes:
        type: ``static``, ``actuated``, ``delay_based``, ``NEMA``, ``off`` and so on.
        offset_s: A time at which its first step starts.
    """

    id: str
    type: str
    offset_s: float = 0.0
    steps: tuple[Step, ...] = ()
    parameters: dict[str, str] = field(default_factory=dict)

    @property
    def is_off(self) -> bool:
        """Whether it only blinks or is dark, so that the junction's own right of way holds."""
        return self.type == "off" or all(set(step.state) <= set("oOs") for step in self.steps)


OFF = Programme("off", "off")
Plan = tuple[tuple[float, Programme], ...]
"""The programmes that a signal runs in a period, each with the time at which it takes over."""
_Switches = list[tuple[float, str]]


def read_plans(
    own: Iterable[ET.Element], net: Path, additional: Sequence[Path], begin_s: float, end_s: float
) -> dict[str, Plan]:
    """Each signal's plan from ``begin_s`` to ``end_s``: the programme loaded last, unless a WAUT chooses.

    Args:
        own: The ``tlLogic`` elements of ``net``.
    """
    programmes: dict[str, dict[str, Programme]] = {}
    switches: dict[str, _Switches] = {}
    wauts: dict[str, _Switches] = {}
    for path, items in [(net, own), *((path, read_whole(path).iter()) for path in additional)]:
        for item in items:
            try:
                if item.tag == "tlLogic":
                    signal = item.attrib["id"]
                    loaded = programmes.setdefault(signal, {})
                    programme = _programme(item, loaded, begin_s)
                    if programme.id not in loaded:  # it takes over now, and any WAUT again at its next switch
                        switches[signal] = [(begin_s, programme.id), *switches.get(signal, [])[1:]]
                    loaded[programme.id] = programme
                elif item.tag == "WAUT":
                    wauts[item.attrib["id"]] = _switches(item, begin_s, end_s)
                elif item.tag == "wautJunction":
                    switches[item.attrib["junctionID"]] = wauts[item.attrib["wautID"]]
            except (KeyError, ValueError) as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else error
                raise InputError(
                    f"{path}: {item.tag} {item.get('id', '')} cannot be read: {cause}."
                ) from None
    plans = {}
    for signal, changes in switches.items():
        known = {"off": OFF} | programmes.get(signal, {})
        if missing := {name for _, name in changes} - known.keys():
            raise InputError(f"A WAUT switches signal {signal} to programme {min(missing)}, which it lacks.")
        plans[signal] = tuple((time_s, known[name]) for time_s, name in changes)
    return plans


def _programme(logic: ET.Element, loaded: dict[str, Programme], begin_s: float) -> Programme:
    name = logic.get("programID", "<unknown>")
    offset = logic.get("offset", "0")
    offset_s = begin_s if offset == "begin" else seconds(offset)
    steps = tuple(map(_step, logic.findall("phase")))
    parameters = {item.attrib["key"]: item.get("value", "") for item in logic.findall("param")}
    if not steps and name in loaded:  # it only adjusts a programme that is there
        return replace(loaded[name], offset_s=offset_s, parameters=loaded[name].parameters | parameters)
    kind = "off" if name == "off" else logic.get("type", "static")
    return Programme(name, kind, offset_s, steps, parameters)


def _step(phase: ET.Element) -> Step:
    def stated_s(attribute: str) -> float | None:
        return seconds(phase.attrib[attribute]) if attribute in phase.attrib else None

    return Step(
        state=phase.attrib["state"],
        duration_s=seconds(phase.attrib["duration"]),
        name=phase.get("name", ""),
        min_s=stated_s("minDur"),
        max_s=stated_s("maxDur"),
        next=tuple(map(int, phase.get("next", "").split())),
        yellow_s=stated_s("yellow"),
        red_s=stated_s("red"),
    )


def _switches(waut: ET.Element, begin_s: float, end_s: float) -> _Switches:
    """The programme that a WAUT has chosen by ``begin_s``, and its switches from then to ``end_s``."""
    reference_s = seconds(waut.get("refTime", "0"))
    period_s = seconds(waut.get("period", "0"))
    stated = [(reference_s + seconds(s.attrib["time"]), s.attrib["to"]) for s in waut.findall("wautSwitch")]
    if period_s > 0:
        last_s = begin_s + period_s if math.isinf(end_s) else end_s
        turns = range(max(int(begin_s // period_s) - 1, 0), int(last_s // period_s) + 1)
        stated = [(time_s % period_s + turn * period_s, name) for turn in turns for time_s, name in stated]
    stated.sort(key=lambda switch: switch[0])
    earlier = [waut.attrib["startProg"], *(name for time_s, name in stated if time_s <= begin_s)]
    return [(begin_s, earlier[-1]), *(switch for switch in stated if begin_s < switch[0] < end_s)]
