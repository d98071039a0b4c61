"""The learned agents by name."""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from dynalane.agents.controller import Controller
from dynalane.agents.frap import Frap, FrapLearner, FrapSettings
from dynalane.agents.learning import models
from dynalane.agents.learning.learner import Learner, TrainingGround
from dynalane.agents.mtgad.agent import MtGad, MtGadSettings
from dynalane.agents.mtgad.learner import MtGadLearner
from dynalane.agents.mtgad_plus.agent import MtGadPlus, MtGadPlusSettings
from dynalane.agents.mtgad_plus.learner import MtGadPlusLearner
from dynalane.errors import InputError
from dynalane.settings import Settings

AGENTS = ("mtgad", "mtgad-plus", "frap", "sb3-dqn", "sb3-ppo", "sb3-a2c", "sb3-maskable-ppo")


class AgentKind(NamedTuple):
    """How to make one kind of agent from its settings."""

    defaults: Settings
    controller: Callable[[Any], Any]  # a Controller with a ``network``
    learner: Callable[[Any, TrainingGround], Learner]
    fixed: tuple[str, ...] = ()  # fields of the settings that a user cannot change for this kind


def agent_kind(name: str) -> AgentKind:
    """The agent called ``name``."""
    if name == "mtgad":
        return AgentKind(MtGadSettings(), MtGad, MtGadLearner)
    if name == "mtgad-plus":
        return AgentKind(MtGadPlusSettings(), MtGadPlus, MtGadPlusLearner)
    if name == "frap":
        return AgentKind(FrapSettings(), Frap, FrapLearner)
    if name not in AGENTS:
        raise InputError(f"There is no agent {name!r}; there are {', '.join(AGENTS)}.")
    if not importlib.util.find_spec("sb3_contrib"):
        raise InputError('The SB3 agents need an extra. In the Dynalane folder, run: pip install ".[sb3]"')
    from dynalane.agents import sb3

    defaults = sb3.DEFAULTS[name]
    return AgentKind(defaults, sb3.Sb3Agent, sb3.Sb3Learner, defaults.fixed())


def load_agent(folder: Path) -> Controller:
    """The agent in a folder that training wrote."""
    name = models.describe(folder)["kind"]
    if name not in AGENTS:
        raise InputError(f"{folder} holds a model of kind {name}, which is not a controller.")
    kind = agent_kind(name)
    agent = kind.controller(models.stored_settings(folder, type(kind.defaults)))
    models.load_weights(agent.network, folder)
    assert isinstance(agent, Controller)
    return agent
