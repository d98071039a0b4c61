"""What is learned from surveys: a model for each surveyed site, kept in one folder."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dynalane import checkpoints
from dynalane.errors import InputError
from dynalane.stdiff_bridge.junctions.day_counts import DayCounts
from dynalane.stdiff_bridge.junctions.sites import UNNAMED
from dynalane.stdiff_bridge.junctions.turning import ROWS, TurningSurvey
from dynalane.stdiff_bridge.model.conditions import Knowledge
from dynalane.stdiff_bridge.model.external import Calendar, WeatherScale
from dynalane.stdiff_bridge.model.maps import Factor
from dynalane.stdiff_bridge.model.model import KIND, Model
from dynalane.stdiff_bridge.model.priors import Survey
from dynalane.stdiff_bridge.model.training import Progress, Schedule, steps_for

SEVERAL_KIND = "stdiff-sites"
FEWEST_TRAINING_DAYS = 2.5
"""A shorter survey only feeds the priors: training on it would teach the network its noise."""

_PASSES = 30
_MOST_STEPS = 2000


@dataclass(frozen=True, eq=False)
class SiteModels:
    """The models of one or more junctions.

    Attributes:
        by_site: The key is ``UNNAMED`` where no file named the site.
    """

    by_site: dict[str, Model]

    def save(self, folder: Path) -> None:
        """Write all models, with their surveys, as one checkpoint."""
        if len(self.by_site) == 1:
            ((site, model),) = self.by_site.items()
            tensors, index = model.stored()
            checkpoints.save(Path(folder), KIND, tensors, index | {"site": site})
            return
        tensors = {}
        indexes = []
        for number, (site, model) in enumerate(self.by_site.items()):
            own, index = model.stored()
            tensors |= {f"{number}/{name}": tensor for name, tensor in own.items()}
            indexes.append(index | {"site": site})
        checkpoints.save(Path(folder), SEVERAL_KIND, tensors, {"sites": indexes})

    @classmethod
    def load(cls, folder: Path) -> "SiteModels":
        """Read what :meth:`save` wrote."""
        tensors, index = checkpoints.load(folder, KIND, SEVERAL_KIND)
        if index["kind"] == KIND:
            return cls({index.get("site", UNNAMED): Model.restored(tensors, index, folder)})
        by_site = {}
        for number, own_index in enumerate(index["sites"]):
            prefix = f"{number}/"
            own = {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}
            by_site[own_index["site"]] = Model.restored(own, own_index, folder)
        return cls(by_site)

    def train(self, calendar: Calendar, budget_s: float, seed: int, save: Callable[[], None]) -> None:
        """Train the models that :func:`given_survey` made. Each has its part of the time that is left."""
        models = [model for model in self.by_site.values() if model.progress.planned_steps]
        deadline = time.monotonic() + budget_s
        for done, model in enumerate(models):
            part_s = max(deadline - time.monotonic(), 1e-3) / (len(models) - done)
            survey = TurningSurvey(model.knowledge.survey.fine, model.record["survey_minutes"])
            model.train(calendar, survey_schedule(survey).limited(None, part_s), seed, save)


def survey_schedule(survey: TurningSurvey) -> Schedule:
    """How long to adapt the shipped model to a survey: the more counts, the longer and the bolder.

    A survey that is short, or coarser than the counts to be made, only feeds the priors.
    """
    days = survey.hours / 24
    if days < FEWEST_TRAINING_DAYS or survey.minutes > survey.step:
        return Schedule(0)
    steps = min(steps_for(survey.fine, _PASSES), _MOST_STEPS)
    return Schedule(steps, learning_rate=float(np.interp(days, (7, 200), (1e-3, 2e-3))))


def given_survey(
    start: Model, survey: TurningSurvey, factor: Factor, calendar: Calendar, steps: int, origin_s: int = 0
) -> Model:
    """A copy of the network of ``start`` that knows ``survey``, and is yet to train on it for ``steps``."""
    split = Survey.of(survey.fine).split * survey.used.reshape(1, ROWS, 1)
    weather = WeatherScale.of(calendar, survey.fine) if steps else WeatherScale()
    knowledge = Knowledge(Survey(survey.fine, split), weather=weather)
    record = {"step": survey.step, "origin_s": origin_s, "survey_minutes": survey.minutes}
    progress = Progress(planned_steps=steps, unfinished=steps > 0)
    return Model(copy.deepcopy(start.network), knowledge, factor, record, progress)


def survey_in(model: Model, step: int, daily: DayCounts) -> TurningSurvey:
    """The survey that ``model`` learned from, which must fit the counts to be made from ``daily``."""
    record = model.record
    if "step" not in record:
        raise InputError("The model was trained on a city grid. Use it with `dynalane stdiff infer`.")
    if record["step"] != step:
        raise InputError(f"The model was trained for `step={record['step']}`, not {step}.")
    if record["origin_s"] != daily.origin_s:
        raise InputError("The model was trained for intervals that start at other minutes. Give `survey`.")
    return TurningSurvey(model.knowledge.survey.fine, record["survey_minutes"])
