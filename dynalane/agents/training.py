"""Training an agent: from a user's arguments to a run, or to a message that says what is wrong with them."""

import functools
import logging
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from dynalane import checkpoints
from dynalane.agents.catalogue import AgentKind, agent_kind
from dynalane.agents.fine_tuning import undo_if_worse
from dynalane.agents.learning import models
from dynalane.agents.learning.helpers import Helpers
from dynalane.agents.learning.learner import TrainingGround
from dynalane.agents.learning.run import LOG, LOG_COLUMNS, Length, TrainingRun
from dynalane.agents.registry import model_folder
from dynalane.agents.rollout import practice_engine
from dynalane.envs.engines.choice import ENGINES
from dynalane.envs.scenarios.base import Scenario
from dynalane.envs.scenarios.load import ScenarioLike, load_scenario
from dynalane.envs.world import SEEDS
from dynalane.errors import InputError
from dynalane.files import claim, guard_outputs
from dynalane.settings import Settings
from dynalane.workers import cores

DEFAULT_BUDGET_S = 600
_EPISODE_S = 3600  # training plays random stretches of this length, so that a batch spans the whole day
_VARY = 0.2  # so that a map's one set of trips is not learned by heart
log = logging.getLogger(__name__)


def train(
    agent: str,
    out: str | os.PathLike[str],
    scenario: ScenarioLike | Sequence[ScenarioLike] | None = None,
    *,
    budget_s: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    engine: str | None = None,
    jobs: int = 1,
    settings: Mapping[str, Any] | None = None,
    init: str | os.PathLike[str] | None = None,
    resume: bool = False,
    force: bool = False,
    **overrides: Any,
) -> dict[str, Any]:
    """Train an agent, and save it in the folder ``out``, which then names it as a controller.

    Args:
        agent: ``mtgad``, ``mtgad-plus``, ``frap``, ``sb3-dqn``, ``sb3-ppo``, ``sb3-a2c`` or ``sb3-maskable-ppo``.
        scenario: What to train on, in random hours. By default the counts if there are any, or else ``random``.
            ``mtgad-plus`` also takes a list, and gives each of those the same share of its steps.
        budget_s: The time to train, that before a resume included. Ten minutes, unless ``steps`` is given.
        steps: The steps of single signals to train for. With these and one job, a seed always gives the same weights.
        engine: By default the fastest that can run the scenario.
        jobs: The cores on which ``mtgad-plus`` trains with the fast engine.
        settings: Changes to the agent's settings.
        init: A shipped agent or a trained folder, whose weights and settings to start from.
        resume: Continue the model in ``out``, if there is one.
        force: Replace a ``log.csv`` in ``out`` that training did not write. A model is never replaced.
        overrides: Changes to the scenario, as for ``load_scenario``.

    Returns:
        The model's record, as in its ``checkpoint.json``.
    """
    folder = Path(out)
    length = _length(budget_s, steps)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"`seed` must be a whole number from 0 up, not {seed!r}.")
    start = _model_to_start_from(init)
    earlier = _model_to_resume(folder, resume)
    agent, chosen = _settings(agent, dict(settings or {}), folder if earlier else start)
    loaded = _scenarios(scenario, overrides, earlier)
    _guard_log(folder, loaded, bool(earlier), force)
    engine = engine or earlier.get("engine") or _fastest_for_all(loaded)
    _check_jobs(jobs, agent, engine)
    counted = next((one for one in loaded if one.days), loaded[0])

    random = np.random.default_rng([seed, earlier.get("steps", 0)])
    exact_batch = "envs" in (settings or {}) or earlier.get("exact_batch", False)
    ground = TrainingGround(loaded, engine, random, exact_batch)
    with claim(folder), ground.closing:
        ground.closing.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # the networks are too small to gain from more
        torch.manual_seed(int(random.integers(SEEDS)))
        make_learner = functools.partial(agent_kind(agent).learner, chosen)
        learner = make_learner(ground)
        record = _as_stored(
            kind=agent,
            settings=learner.settings,
            scenario=loaded[0].described(),
            more_scenarios=[one.described() for one in loaded[1:]] or None,
            site=counted.site,
            days=list(counted.days),
            engine=engine,
            seed=int(seed),
        )
        if earlier:
            _require_same(folder, earlier, record, type(chosen), start)
        record |= {
            "days_passed_over": len(counted.passed_over),
            "exact_batch": exact_batch,
            "started_from": (earlier.get("started_from") or []) if earlier else _lineage(start),
        }
        so_far = {key: earlier[key] for key in ("trained_s", "steps", "log", "learning") if key in earlier}
        run = TrainingRun(learner, folder, length, record | so_far)
        if earlier:
            run.restore()
        elif start:
            models.load_weights(learner.network, start)
        if run.done < 1:
            run.train(Helpers(jobs - 1, ground, make_learner))
            if start and agent == "mtgad-plus" and engine == ENGINES[-1]:
                undo_if_worse(folder, start, ground)
    return checkpoints.describe(folder)


def _length(budget_s: float | None, steps: int | None) -> Length:
    if budget_s is not None and not 0 < budget_s < math.inf:
        raise InputError(f"`budget_s` must be above 0, not {budget_s}.")
    if steps is not None and not (1 <= steps < math.inf and steps == int(steps)):
        raise InputError(f"`steps` must be a whole number from 1 up, not {steps}.")
    return Length(budget_s, int(steps)) if steps else Length(budget_s or DEFAULT_BUDGET_S, None)


def _check_jobs(jobs: int, agent: str, engine: str) -> None:
    if not isinstance(jobs, int | np.integer) or not 1 <= jobs <= cores():
        raise InputError(
            f"`jobs` must be a whole number from 1 to this machine's {cores()} cores, not {jobs!r}."
        )
    if jobs > 1 and (agent != "mtgad-plus" or engine != ENGINES[-1]):
        raise InputError(
            f"`jobs` is for mtgad-plus on the {ENGINES[-1]} engine, not for {agent} on the {engine} one."
        )


def _model_to_start_from(init: str | os.PathLike[str] | None) -> Path | None:
    if init is None:
        return None
    if folder := model_folder(os.fspath(init)):
        return folder
    raise InputError(f"`init` names {init}, which is neither a shipped agent nor a folder.")


def _model_to_resume(folder: Path, resume: bool) -> dict[str, Any]:
    """The record of the model in ``folder``; empty if there is none."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a model needs a folder. Choose another `out`.")
    if not (folder / checkpoints.INDEX).exists():
        return {}
    if not resume:
        raise InputError(
            f"{folder} already holds a model. Continue it with `resume=True`, or choose another `out`."
        )
    return models.describe(folder)


def _settings(agent: str, changes: dict[str, Any], model: Path | None) -> tuple[str, Settings]:
    """The kind of agent, and its defaults, or else the settings of ``model``, with the user's ``changes``."""
    kind: AgentKind = agent_kind(agent)
    base = kind.defaults
    if model:
        record = models.describe(model)
        if agent not in (record["kind"], record["stored_kind"]):
            raise InputError(f"{model} holds a model of kind {record['kind']}, not {agent}.")
        if agent != record["kind"]:
            log.info("%s has the network of today's %s, and goes on as that.", model, record["kind"])
            agent = record["kind"]
            kind = agent_kind(agent)
        base = models.stored_settings(model, type(kind.defaults))
    known = [name for name in base.__struct_fields__ if name not in kind.fixed]
    if unknown := [name for name in changes if name not in known]:
        raise InputError(f"{agent} has no setting {unknown[0]!r}. Its settings are {', '.join(known)}.")
    if changes.get("raw_counts", getattr(base, "raw_counts", False)) and "range_m" in changes:
        raise InputError("range_m does not apply with raw_counts=true, which counts the whole approach.")
    if changes.get("raw_counts", getattr(base, "raw_counts", False)) and changes.get("surroundings"):
        raise InputError(
            "surroundings=true does not go with raw_counts=true, which reads five features only."
        )
    try:
        stated = msgspec.to_builtins(changes, enc_hook=lambda number: number.item())
        return agent, msgspec.convert(msgspec.to_builtins(base) | stated, type(base))
    except msgspec.ValidationError as error:
        raise InputError(f"A setting of {agent} is wrong: {error}") from None


def _scenarios(
    named: ScenarioLike | Sequence[ScenarioLike] | None, overrides: dict[str, Any], earlier: dict[str, Any]
) -> list[Scenario]:
    """The scenarios of a run. One that is resumed varies its trips only if it did so before."""
    names: list[Any] = list(named) if isinstance(named, list | tuple) else [named]
    before = [earlier.get("scenario", {}), *(earlier.get("more_scenarios") or [])]
    may_vary = not earlier or any("vary" in one for one in before)
    loaded = [_scenario(name, overrides, may_vary) for name in names or [None]]
    if sum(bool(one.days) for one in loaded) > 1:
        raise InputError("Only one of the scenarios may have counts, since a model records one site's days.")
    return loaded


def _fastest_for_all(scenarios: Sequence[Scenario]) -> str:
    return min((practice_engine(scenario, "Training") for scenario in scenarios), key=ENGINES.index)


def _scenario(scenario: ScenarioLike | None, overrides: dict[str, Any], may_vary: bool) -> Scenario:
    if isinstance(scenario, Scenario):
        return load_scenario(scenario, **overrides)
    counted = overrides.get("counts") is not None
    defaults: dict[str, Any] = {"window_s": _EPISODE_S}
    if counted and not (overrides.get("day") or overrides.get("days")):
        overrides = overrides | {"days": ("0001-01-01", "9999-12-31")}
    name = scenario or ("day" if counted else "random")
    loaded = load_scenario(name, **defaults | overrides)
    if may_vary and loaded.repeats_vehicles and "vary" not in overrides:
        return load_scenario(name, vary=_VARY, **defaults | overrides)
    return loaded


def _guard_log(folder: Path, scenarios: Sequence[Scenario], resuming: bool, force: bool) -> None:
    """A log is ours only if it lies beside the model that is resumed, and starts as ours do."""
    path = folder / LOG
    ours = resuming and path.is_file() and path.read_bytes().startswith(",".join(LOG_COLUMNS).encode())
    inputs = [file for scenario in scenarios for file in scenario.files_read()]
    guard_outputs(path, inputs=inputs, force=force, ours=[path] if ours else [])


def _require_same(
    folder: Path, earlier: dict[str, Any], record: dict[str, Any], kind: type[Settings], start: Path | None
) -> None:
    """Refuse to resume with arguments that would have started another run."""
    before = earlier | _as_stored(settings=models.stored_settings(folder, kind))
    different = [key for key, value in record.items() if not _agree(before.get(key), value)]
    if start and (earlier.get("started_from") or [])[-1:] != _lineage(start)[-1:]:
        different.append("started_from")
    if different:
        raise InputError(
            f"{folder} was trained with other {different[0]}: {before.get(different[0])}. Resume with the "
            "arguments that started it (only `budget_s`, `steps` and `jobs` may change), or choose another `out`."
        )


def _agree(stored: Any, now: Any) -> bool:
    """Whether two records are the same, but for fields that a junction's description has gained since."""
    if not (isinstance(stored, dict) and isinstance(now, dict)):
        return bool(stored == now)
    if isinstance(stored.get("lanes"), dict) and "plan" not in stored["lanes"]:
        stored = stored | {"lanes": now.get("lanes")}
    return bool(stored == now)


def _as_stored(**record: Any) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(record), type=dict[str, Any])


def _lineage(folder: Path | None) -> list[dict[str, Any]]:
    """The models that a model started from, itself last, each with the counted days that it saw."""
    if not folder:
        return []
    record = checkpoints.describe(folder)
    return [*(record.get("started_from") or []), {key: record.get(key) for key in ("sha256", "site", "days")}]
