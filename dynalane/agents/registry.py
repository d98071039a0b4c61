"""From a name to a controller. Torch is imported only for those that need it."""

import hashlib
from pathlib import Path

from dynalane import checkpoints
from dynalane.agents import user_code
from dynalane.agents.controller import Controller
from dynalane.agents.foresight.controller import Foresight
from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.heuristics.lanes import LANE_RULES
from dynalane.agents.heuristics.signals import SIGNAL_RULES
from dynalane.errors import InputError

SHIPPED = {name: Path(__file__).with_name("weights") / name for name in ("mtgad", "mtgad-plus")}


def model_folder(name: str) -> Path | None:
    """The checkpoint that ``name`` stands for: shipped weights, or a folder that ``train`` wrote."""
    if name in SHIPPED:
        return SHIPPED[name]
    return Path(name) if not _built_in(name) and Path(name).is_dir() else None


def make_controller(name: str | Path) -> Controller:
    """A rule pair with its defaults, a shipped agent, a trained folder, or a user's ``module:object``."""
    if isinstance(name, Path):
        return _load_agent(name)
    if controller := _built_in(name):
        return controller
    if folder := model_folder(name):
        return _load_agent(folder)
    if not user_code.is_user_code(name):
        raise InputError(
            f"There is no controller {name!r}. Use SIGNAL+LANES ({', '.join(SIGNAL_RULES)} + {', '.join(LANE_RULES)}), "
            f"{', '.join(SHIPPED)}, foresight, a folder written by training, or module:object."
        )
    return user_code.load_controller(name)


def fingerprint(name: str) -> str:
    """A digest that changes with the weights or the source file behind a controller; empty for a rule."""
    if folder := model_folder(name):
        record = checkpoints.describe(folder)
        return hashlib.sha256(repr((record["sha256"], record.get("settings"))).encode()).hexdigest()
    if _built_in(name):
        return ""
    if not user_code.is_user_code(name):
        make_controller(name)  # to say which controllers there are
    return user_code.held_digest(name)


def _built_in(name: str) -> Controller | None:
    """The controller that needs no file, if ``name`` is one."""
    return RuleController.parse(name) or Foresight.parse(name)


def _load_agent(folder: Path) -> Controller:
    from dynalane.agents.catalogue import load_agent

    return load_agent(folder)
