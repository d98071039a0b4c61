"""The shipped junction model, which has seen synthetic demand only.

Every example comes from a new junction, with its own length of survey and kind of detector, so the network
learns how far to trust a survey rather than any one place. Remake it with ``dynalane stdiff pretrain``.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from dynalane import checkpoints
from dynalane.files import claim, guard_outputs
from dynalane.stdiff_bridge.model import training
from dynalane.stdiff_bridge.model.conditions import Conditions, Knowledge
from dynalane.stdiff_bridge.model.diffusion import Architecture
from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.maps import Array, Maps, clock_hours
from dynalane.stdiff_bridge.model.model import Model
from dynalane.stdiff_bridge.model.priors import Survey
from dynalane.stdiff_bridge.synthetic import SLOTS, synthetic_junction

SHIPPED = Path(__file__).parents[1] / "pretrained"
JUNCTION = Architecture(1, (12, 24), 1, strides=((1, 3), (3, 4)), widths=(16, 24, 32), dropout=0.0)
SCHEDULE = training.Schedule(5000)

_SURVEY_DAYS = (0, 1, 2, 3, 5, 7, 7, 7, 7, 14, 21, 42)
_COARSE_DAYS = (1, 1, 2, 4, 7, 14, 28)
_DETECTORS = (  # slots of the output in five minutes, and the factor
    *[(1, (3, 12))] * 8,
    *[(1, (3, 3)), (1, (1, 12)), (1, (1, 3))] * 2,
    (1, (1, 1)),
    (1, (3, 1)),
    (1, (3, 6)),
    (3, (3, 4)),
    (3, (1, 1)),
)


def pretrain(
    out: Path,
    *,
    steps: int | None = None,
    budget_s: float = training.BUDGET_S,
    seed: int = 0,
    force: bool = False,
) -> Model:
    """Train a junction model from scratch on synthetic junctions, and write it to the folder ``out``."""
    guard_outputs(out / checkpoints.INDEX, inputs=[], force=force)
    nowhere = Knowledge(Survey.stated(np.ones((1, 12, SLOTS), np.float32)))
    model = Model.untrained(JUNCTION, nowhere, (3, 12), seed)
    examples = _examples(np.random.default_rng(seed))
    schedule = SCHEDULE.limited(steps, budget_s)
    with claim(out):
        training.fit(model.network, examples, schedule, seed, model.progress, lambda: model.save(out))
        model.save(out)
    return model


def _examples(rng: np.random.Generator) -> Iterator[training.Example]:
    while True:
        pool = [example for _ in range(16) for example in islice(_one_junction(rng), 2)]
        yield from (pool[index] for index in rng.permutation(len(pool)))


def _one_junction(rng: np.random.Generator) -> Iterator[training.Example]:
    surveyed = rng.choice(_SURVEY_DAYS)
    counted = rng.choice(_COARSE_DAYS)
    offsets = np.r_[np.arange(surveyed), surveyed + rng.integers(60) + np.arange(counted)]
    slots, factor = _DETECTORS[rng.integers(len(_DETECTORS))]
    counts = synthetic_junction(np.datetime64("2030-01-01") + rng.integers(7) + offsets, rng)
    exists = _movements(rng)
    counts = Maps(counts.days, counts.values * exists).pooled((1, slots))
    survey = counts[:surveyed]
    fine = counts[surveyed:]
    if surveyed <= 3 and rng.random() < 0.4:
        survey = _peak_hours(survey)
    if counted <= 2 and rng.random() < 0.2:
        fine = _peak_hours(fine)
    if surveyed:
        split = Survey.of(survey).split
    else:  # shares as someone might state them
        split = Survey.of(fine).split * rng.lognormal(0, 0.25, (1, 12, 1)).astype(np.float32)
    coarse = training.with_training_gaps(fine.pooled(factor), rng)
    conditions = Conditions(coarse, Knowledge(Survey(survey, split * exists)), Calendar())
    return training.one_pass(conditions, fine, rng)


def _movements(rng: np.random.Generator) -> Array:
    """``[1, 12, 1]`` which movements exist: most junctions have all, some have three arms or banned turns."""
    exists = np.ones((4, 3), np.float32)
    if rng.random() < 0.15:
        arm = rng.integers(4)
        exists[arm] = 0
        exists[(arm - 1 - np.arange(3)) % 4, np.arange(3)] = 0
    elif rng.random() < 0.2:
        exists[rng.integers(4, size=2), rng.choice([0, 2], 2)] = 0
    return exists.reshape(1, 12, 1)


def _peak_hours(counts: Maps) -> Maps:
    peaks = np.isin(clock_hours(counts.values).astype(int), (7, 8, 16, 17, 18))
    return Maps(counts.days, np.where(peaks, counts.values, np.float32(np.nan)))
