"""A signal rule and a lane rule as one controller."""

import re

import numpy as np
from numpy.typing import NDArray

from dynalane.agents.controller import Controller
from dynalane.agents.heuristics.base import Rule
from dynalane.agents.heuristics.lanes import LANE_RULES
from dynalane.agents.heuristics.signals import SIGNAL_RULES, Native
from dynalane.envs.spec import Spec
from dynalane.errors import InputError

_RULE = r"\s*([a-z-]+)\s*(?:\(([^()]*)\))?\s*"
_NAME = re.compile(rf"{_RULE}(?:\+{_RULE})?")


class RuleController(Controller):
    """Runs two rules side by side."""

    def __init__(self, signals: Rule, lanes: Rule) -> None:
        self.signals = signals
        self.lanes = lanes
        self.native = isinstance(signals, Native)

    @classmethod
    def parse(cls, name: str) -> "RuleController | None":
        """The controller ``SIGNAL+LANES``, or ``None`` if ``name`` does not start with a signal rule.

        A rule may fix parameters, as in ``advanced-mp(weight=2,range_m=50)+queue``.
        """
        match = _NAME.fullmatch(name.lower())
        if not match or match[1] not in SIGNAL_RULES:
            return None
        lanes = match[3] or "static"
        if lanes not in LANE_RULES:
            raise InputError(f"There is no lane rule {lanes!r}; there are {', '.join(LANE_RULES)}.")
        if match[1] == "native" and match[3]:
            raise InputError("native leaves the network untouched, so it takes no lane rule.")
        lane_rule = Native() if match[1] == "native" else LANE_RULES[lanes](**_parameters(match[4]))
        return cls(SIGNAL_RULES[match[1]](**_parameters(match[2])), lane_rule)

    @property
    def name(self) -> str:
        """The name, with every parameter, that :meth:`parse` turns back into this controller."""
        rules = [(self.signals, SIGNAL_RULES), (self.lanes, LANE_RULES)]
        return "native" if self.native else "+".join(_spelled(rule, known) for rule, known in rules)

    def reset(self, spec: Spec, seed: int) -> None:
        self.spec = spec
        self.signals.reset(spec, 2 * seed)
        self.lanes.reset(spec, 2 * seed + 1)
        self.initial_modes = self.lanes.initial_modes

    def act(self, observations: NDArray[np.float32], masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        seen = self.spec.view(observations)
        phases, modes = self.spec.split(masks)
        actions = np.zeros((len(observations), 1 + self.spec.shape.dynamic_lanes), np.int64)
        if not self.native:
            actions[:, 0] = self.signals.choose(seen, phases)
            actions[:, 1:] = self.lanes.choose(seen, modes)
        return actions


def _parameters(text: str | None) -> dict[str, float]:
    try:
        pairs = [part.split("=") for part in (text or "").split(",") if part.strip()]
        parameters = {name.strip(): float(value) for name, value in pairs}
    except ValueError:
        raise InputError(
            f"Write a rule's parameters as name=number, with commas between, not {text!r}."
        ) from None
    if len(parameters) < len(pairs):
        raise InputError(f"A rule's parameter is given twice in {text!r}.")
    return parameters


def _spelled(rule: Rule, known: dict[str, type[Rule]]) -> str:
    name = next((name for name, kind in known.items() if type(rule) is kind), type(rule).__name__)
    values = ",".join(f"{key}={value:g}" for key, value in rule.parameters.items())
    return f"{name}({values})" if values else name
