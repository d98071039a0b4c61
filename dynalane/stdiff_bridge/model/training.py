"""Training on fine maps, with gaps drawn afresh for every pass over them."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from dynalane.stdiff_bridge.model.conditions import Batch, Conditions, Knowledge, analogues_of
from dynalane.stdiff_bridge.model.external import Calendar
from dynalane.stdiff_bridge.model.maps import Factor, Maps, outages, random_gaps

log = logging.getLogger(__name__)

BUDGET_S = 1800.0
BATCH_CELLS = 6500
SAVE_EVERY_S = 30
_WARM_UP_STEPS = 30
Example = tuple[Batch, Tensor]


class Trainable(torch.nn.Module):
    """A network that :func:`fit` can train."""

    def loss(self, batch: Batch, fine: Tensor) -> Tensor:
        """The loss against ``fine`` counts, which are NaN where unknown."""
        raise NotImplementedError


@dataclass(frozen=True)
class Schedule:
    """How long to train.

    Attributes:
        steps: Optimiser steps. The same seed gives the same model when they fit in the budget.
        budget_s: A limit on the time. A slow machine runs through the learning rates faster to meet it.
        learning_rate: The peak rate.
        weight_decay: AdamW's.
    """

    steps: int
    budget_s: float = math.inf
    learning_rate: float = 4e-3
    weight_decay: float = 0.1

    def limited(self, steps: int | None, budget_s: float) -> "Schedule":
        """This schedule under a budget, and with other ``steps`` if they are given."""
        return replace(self, steps=self.steps if steps is None else steps, budget_s=budget_s)

    def progress(self, steps: int, seconds: float) -> float:
        """From 0 to 1. The clock is ignored while it is far from binding, so that a seed repeats."""
        return max(steps / self.steps, (seconds / self.budget_s - 0.25) / 0.75) if self.steps else 1.0


@dataclass
class Progress:
    """How far a network's training has come.

    Attributes:
        steps: Optimiser steps taken.
        seconds: The time that they took.
        planned_steps: The steps of the whole schedule.
        unfinished: Whether the training is under way, or was stopped.
    """

    steps: int = 0
    seconds: float = 0.0
    planned_steps: int = 0
    unfinished: bool = False


def device() -> torch.device:
    """A GPU if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for the block, and leave the caller's random state as it was."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        yield


def frames_per_batch(fine: Maps) -> int:
    """How many frames one optimiser step takes."""
    return max(2, round(BATCH_CELLS / math.prod(fine.values.shape[2:])))


def steps_for(fine: Maps, passes: float) -> int:
    """The optimiser steps that go ``passes`` times through the counted part of ``fine``."""
    frames = float(np.isfinite(fine.values).mean(axis=(2, 3, 4)).sum())
    return math.ceil(passes * frames / frames_per_batch(fine))


def with_training_gaps(coarse: Maps, rng: np.random.Generator) -> Maps:
    """Leave some days whole; give the others random gaps or half-day outages."""
    days = (len(coarse.days), 1, 1, 1, 1)
    coarse = random_gaps(coarse, rng.choice([0, 0, 0, 0, 0.1, 0.2, 0.3, 0.6], days), rng)
    return outages(coarse, rng.choice([0, 0, 0, 0, 0, 0, 0.2, 0.5, 1], days, p=[0.14] * 7 + [0.01] * 2), rng)


def one_pass(conditions: Conditions, fine: Maps, rng: np.random.Generator) -> Iterator[Example]:
    """Batches of the frames that have fine counts, in random order."""
    targets = fine.values.reshape(-1, *fine.values.shape[2:])
    frames = rng.permutation(np.flatnonzero(np.isfinite(targets).any(axis=(1, 2, 3))))
    for chosen in np.array_split(frames, math.ceil(len(frames) / frames_per_batch(fine))):
        yield conditions.batch(chosen, device()), torch.from_numpy(targets[chosen]).to(device())


def survey_examples(
    knowledge: Knowledge, calendar: Calendar, factor: Factor, seed: int, masked: bool = True
) -> Iterator[Example]:
    """Endless batches in which each survey day is inferred from its coarse counts and the other days."""
    rng = np.random.default_rng(seed)
    fine = knowledge.survey.fine
    coarse = fine.pooled(factor)
    analogues = analogues_of(knowledge.survey, factor, calendar)
    while True:
        # In use the survey is weeks old, so the days next to a training day are often kept from it too.
        apart = rng.integers(0, max(1, len(fine.days) // 6), len(fine.days))
        conditions = Conditions(
            with_training_gaps(coarse, rng), knowledge, calendar, masked, apart, analogues
        )
        yield from one_pass(conditions, fine, rng)


def fit(
    network: Trainable,
    examples: Iterator[Example],
    schedule: Schedule,
    seed: int,
    progress: Progress,
    save: Callable[[], None] | None = None,
) -> None:
    """Train ``network`` in place, from where ``progress`` stands, and keep that up to date.

    ``save`` is called every ``SAVE_EVERY_S`` seconds, and before Ctrl-C ends the training.
    """
    progress.planned_steps = schedule.steps
    progress.unfinished = True
    saved = time.monotonic()
    try:
        with seeded(seed):
            for _ in _steps(network.to(device()).train(), examples, schedule, progress):
                if save and time.monotonic() - saved > SAVE_EVERY_S:
                    save()
                    saved = time.monotonic()
    except KeyboardInterrupt:
        if save:
            save()
        raise
    if progress.steps < schedule.steps:
        log.info("The budget allowed %d of %d training steps.", progress.steps, schedule.steps)
    progress.unfinished = False
    network.eval()


def _steps(
    network: Trainable, examples: Iterator[Example], schedule: Schedule, progress: Progress
) -> Iterator[None]:
    """Take the optimiser's steps, and pause after each."""
    optimiser = _optimiser(network, schedule.weight_decay)
    start = time.monotonic()
    earlier = replace(progress)
    quiet = None if log.isEnabledFor(logging.INFO) else True
    with tqdm(
        desc="Training", initial=progress.steps, total=schedule.steps, leave=False, disable=quiet
    ) as bar:
        while (share := schedule.progress(progress.steps, time.monotonic() - start)) < 1:
            warm_up = (progress.steps - earlier.steps + 1) / _WARM_UP_STEPS
            for group in optimiser.param_groups:
                group["lr"] = schedule.learning_rate * min(warm_up, 1, 1.25 * (1 - share))
            optimiser.zero_grad()
            network.loss(*next(examples)).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            optimiser.step()
            progress.steps += 1
            progress.seconds = round(earlier.seconds + time.monotonic() - start, 1)
            bar.update()
            yield


def _optimiser(network: torch.nn.Module, weight_decay: float) -> torch.optim.Optimizer:
    """AdamW, with no decay on biases or on the trust in each hint."""
    groups: dict[float, list[Tensor]] = {0.0: [], weight_decay: []}
    for name, parameter in network.named_parameters():
        groups[weight_decay if parameter.ndim > 1 and name != "trust" else 0.0].append(parameter)
    settings = [{"params": parameters, "weight_decay": decay} for decay, parameters in groups.items()]
    return torch.optim.AdamW(settings, betas=(0.9, 0.98), fused=True)
