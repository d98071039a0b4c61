"""A trained network together with what it knows of its place: inference, saving and loading."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from dynalane import checkpoints
from dynalane.errors import InputError
from dynalane.stdiff_bridge.model import training
from dynalane.stdiff_bridge.model.conditions import Batch, Conditions, Knowledge, analogues_of
from dynalane.stdiff_bridge.model.diffusion import Architecture, STDiff
from dynalane.stdiff_bridge.model.external import Calendar, WeatherScale
from dynalane.stdiff_bridge.model.maps import Array, Factor, Maps, whole_counts
from dynalane.stdiff_bridge.model.priors import Survey

KIND = "stdiff"
_INFERENCE_CELLS = 28_000  # per batch; larger ones fall out of the processor's cache


@dataclass(frozen=True, eq=False)
class Inference:
    """Whole fine counts that sum to every observed coarse count.

    Attributes:
        estimate: ``[day, frame, channel, height, width]`` the best single estimate.
        samples: ``[sample, day, frame, channel, height, width]`` plausible alternatives.
    """

    estimate: Array
    samples: Array


@dataclass(eq=False)
class Model:
    """STDiff for one grid or junction.

    Attributes:
        network: The weights.
        knowledge: The survey that the priors come from.
        factor: The factor that it was trained for.
        record: Notes that are saved with it, such as the intervals that it is for.
        progress: How far it has been trained.
    """

    network: STDiff
    knowledge: Knowledge
    factor: Factor
    record: dict[str, Any] = field(default_factory=dict)
    progress: training.Progress = field(default_factory=training.Progress)

    @classmethod
    def untrained(
        cls, architecture: Architecture, knowledge: Knowledge, factor: Factor, seed: int
    ) -> "Model":
        """A model with random weights."""
        with training.seeded(seed):
            return cls(STDiff(architecture).eval(), knowledge, factor)

    def train(
        self,
        calendar: Calendar,
        schedule: training.Schedule,
        seed: int,
        save: Callable[[], None] | None = None,
    ) -> None:
        """Learn from the survey, or go on doing so. ``save`` is called now and then, and on Ctrl-C."""
        seed += self.progress.steps  # a resumed run meets new examples
        masked = self.network.architecture.mask
        examples = training.survey_examples(self.knowledge, calendar, self.factor, seed, masked)
        training.fit(self.network, examples, schedule, seed, self.progress, save)

    @torch.inference_mode()
    def infer(
        self, coarse: Maps, calendar: Calendar, samples: int = 0, seed: int = 0, ratios: Array | None = None
    ) -> Inference:
        """Infer fine maps from ``coarse`` ones, which may have gaps. :class:`Conditions` explains ``ratios``."""
        network = self.network.to(training.device())
        analogues = analogues_of(self.knowledge.survey, self.factor, calendar)
        conditions = Conditions(
            coarse, self.knowledge, calendar, network.architecture.mask, 0, analogues, ratios
        )
        shape = self.knowledge.survey.split.shape
        results = np.empty((1 + samples, len(conditions), *shape), np.int32)
        totals = coarse.values.reshape(-1, *coarse.values.shape[2:])
        generator = torch.Generator().manual_seed(seed)
        rng = np.random.default_rng(seed)
        for frames, batch in batches(conditions, self.knowledge):
            estimate = network(batch)
            centre = estimate.centre.cpu().numpy()
            results[0, frames] = whole_counts(centre, totals[frames], batch.factor)
            for index in range(1, 1 + samples):
                drawn = network.sample(estimate, generator).cpu().numpy() * (centre > 0)
                # The trace of the centre places a coarse count for which the draw has no vehicles at all.
                weights = drawn + 1e-4 * centre * rng.exponential(size=centre.shape)
                results[index, frames] = whole_counts(weights, totals[frames], batch.factor)
        results = results.reshape(-1, *coarse.values.shape[:2], *shape)
        return Inference(results[0], results[1:])

    def save(self, folder: Path) -> None:
        """Write the model, with its survey, to ``folder``."""
        checkpoints.save(folder, KIND, *self.stored())

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The tensors and the index of a checkpoint."""
        survey = self.knowledge.survey
        land = self.knowledge.land
        arrays = {
            "days": survey.fine.days.astype(np.int64),
            "fine": survey.fine.values,
            "split": survey.split,
        }
        arrays |= {} if land is None else {"land": land}
        tensors = {f"knowledge.{name}": torch.tensor(array) for name, array in arrays.items()}
        record = self.record | {"training": self.progress}
        index = _Stored(self.network.architecture, self.factor, self.knowledge.weather, record)
        return self.network.state_dict() | tensors, msgspec.to_builtins(index)

    @classmethod
    def load(cls, folder: Path) -> "Model":
        """Read a model that :meth:`save` wrote."""
        return cls.restored(*checkpoints.load(folder, KIND), folder)

    @classmethod
    def restored(cls, tensors: dict[str, Tensor], index: dict[str, Any], folder: Path) -> "Model":
        """Undo :meth:`stored`. Messages name ``folder``."""
        names = [name for name in tensors if name.startswith("knowledge.")]
        arrays = {name.removeprefix("knowledge."): tensors.pop(name).numpy() for name in names}
        try:
            settings = msgspec.convert(index, _Stored)
            progress = msgspec.convert(settings.record.pop("training", {}), training.Progress)
            with training.seeded(0):
                network = STDiff(settings.architecture).eval()
            network.load_state_dict(tensors)
            survey = Survey(Maps(arrays["days"].astype("datetime64[D]"), arrays["fine"]), arrays["split"])
        except (msgspec.ValidationError, RuntimeError, LookupError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{folder} does not hold a model that this version can read: {cause}") from None
        knowledge = Knowledge(survey, arrays.get("land"), settings.weather)
        return cls(network, knowledge, settings.factor, settings.record, progress)

    def warnings(self) -> list[str]:
        """What a user of the model should know."""
        if not self.progress.unfinished:
            return []
        done = f"{self.progress.steps} of {self.progress.planned_steps} steps"
        return [f"The model's training was stopped after {done}, so it is less accurate than it could be."]


@dataclass(frozen=True)
class _Stored:
    architecture: Architecture
    factor: Factor
    weather: WeatherScale
    record: dict[str, Any]


def batches(conditions: Conditions, knowledge: Knowledge) -> Iterator[tuple[Array, Batch]]:
    """All frames in order, a few at a time, with their numbers."""
    size = max(1, _INFERENCE_CELLS // knowledge.survey.split.size)
    for first in range(0, len(conditions), size):
        frames = np.arange(first, min(first + size, len(conditions)))
        yield frames, conditions.batch(frames, training.device())
