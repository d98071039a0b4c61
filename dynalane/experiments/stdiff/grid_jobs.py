"""Training on a file of city grids, and inferring from one."""

import logging
from pathlib import Path

import numpy as np

from dynalane import checkpoints
from dynalane.errors import InputError
from dynalane.files import claim, guard_outputs
from dynalane.stdiff_bridge.calendar_files import read_calendar
from dynalane.stdiff_bridge.grids import city
from dynalane.stdiff_bridge.grids.grid_files import read_grid, write_grid
from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.maps import Factor
from dynalane.stdiff_bridge.model.model import Model
from dynalane.stdiff_bridge.model.training import BUDGET_S

log = logging.getLogger(__name__)


def train_grid(
    fine: Path,
    out: Path,
    *,
    factor: Factor | None = None,
    weather: Path | None = None,
    holidays: Path | None = None,
    date_order: str | None = None,
    steps: int | None = None,
    budget_s: float = BUDGET_S,
    seed: int = 0,
    force: bool = False,
    resume: bool = False,
) -> Model:
    """Train on the maps in the file ``fine``. The folder ``out`` gets the model now and then, and on Ctrl-C.

    With ``resume``, a model in ``out`` is trained on up to ``steps``, by default those that it was planned for.
    """
    index = out / checkpoints.INDEX
    if resume and force:
        raise InputError("Give `resume` or `force`, not both.")
    guard_outputs(index, inputs=[fine, weather, holidays], force=force, ours=[index] if resume else [])
    grid = read_grid(fine)
    calendar = _calendar(weather, holidays, date_order)
    model = city.untrained(grid.maps, grid.land, factor or city.FACTOR, calendar, seed)
    with claim(out):
        if resume and index.exists():
            model = _resumed(Model.load(out), model, out)
            steps = (model.progress.planned_steps or None) if steps is None else steps
        schedule = city.schedule(grid.maps).limited(steps, budget_s)
        if schedule.steps < model.progress.steps:
            raise InputError(f"The model in {out} has had {model.progress.steps} steps. Give more `steps`.")
        model.train(calendar, schedule, seed, lambda: model.save(out))
        model.save(out)
    return model


def infer_grid(
    coarse: Path,
    model: Path,
    out: Path,
    *,
    samples: int = 0,
    weather: Path | None = None,
    holidays: Path | None = None,
    date_order: str | None = None,
    seed: int = 0,
    force: bool = False,
) -> None:
    """Write the fine maps that the folder ``model`` infers from the file ``coarse``."""
    guard_outputs(out, inputs=[coarse, weather, holidays, *model.iterdir()], force=force)
    grid = read_grid(coarse)
    trained = Model.load(model)
    for warning in trained.warnings():
        log.warning(warning)
    inferred = city.infer(trained, grid.maps, _calendar(weather, holidays, date_order), samples, seed)
    write_grid(out, grid, inferred.estimate, inferred.samples, trained.factor)


def _calendar(weather: Path | None, holidays: Path | None, date_order: str | None) -> Calendar:
    if date_order and not (weather or holidays):
        raise InputError("`date_order` is for the dates in `weather` or `holidays`, and neither is given.")
    return read_calendar(weather, holidays, date_order)


def _resumed(saved: Model, fresh: Model, folder: Path) -> Model:
    """``saved``, if it was being trained on what ``fresh`` would be."""
    before = saved.knowledge.survey.fine
    now = fresh.knowledge.survey.fine
    same = {
        "maps": np.array_equal(before.days, now.days)
        and np.array_equal(before.values, now.values, equal_nan=True),
        "`factor`": saved.factor == fresh.factor,
        "`weather`": saved.knowledge.weather == fresh.knowledge.weather,
    }
    if changed := [name for name, equal in same.items() if not equal]:
        raise InputError(
            f"The training in {folder} cannot be resumed: it differs in its {' and '.join(changed)}. "
            "Give what it had, or choose another `out`."
        )
    return saved
