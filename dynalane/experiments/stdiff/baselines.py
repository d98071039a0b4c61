"""What STDiff is measured against. Each baseline gives real-valued fine maps."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from dynalane.stdiff_bridge.model import training
from dynalane.stdiff_bridge.model.conditions import Batch, Conditions, Knowledge, factor_between
from dynalane.stdiff_bridge.model.diffusion import count_loss, distribute
from dynalane.stdiff_bridge.model.external import Calendar, weekdays
from dynalane.stdiff_bridge.model.extractor import FactorEncoder
from dynalane.stdiff_bridge.model.maps import (
    Array,
    Factor,
    Maps,
    from_blocks,
    pool,
    shares_of,
    spread,
    to_blocks,
)
from dynalane.stdiff_bridge.model.model import batches
from dynalane.stdiff_bridge.model.unet import zeroed

_WIDTH = 48
_BLOCKS = 4
_PASSES = 16
_FEWEST_STEPS = 300


def is_weekend(days: Array) -> Array:
    """The day type of the historical baselines."""
    return weekdays(days) >= 5


def even_split(coarse: Maps, factor: Factor) -> Array:
    """The paper's "Mean": equal parts of each coarse count, and nothing in a gap."""
    return np.asarray(spread(np.nan_to_num(coarse.values), factor) / np.prod(factor))


def historical_average(history: Maps, days: Array, group: Callable[[Array], Array] = is_weekend) -> Array:
    """The mean fine map of the same slot on the days of the same ``group``; of all days, failing that."""

    def mean(values: Array, otherwise: Array | float) -> Array:
        seen = np.isfinite(values).sum(axis=0)
        return np.where(seen > 0, np.nansum(values, axis=0) / seen.clip(1), otherwise)

    overall = mean(history.values, 0.0)
    keys, of_day = np.unique(group(days), return_inverse=True)
    return np.stack([mean(history.values[group(history.days) == key], overall) for key in keys])[of_day]


def historical_shares(history: Maps, coarse: Maps, group: Callable[[Array], Array] = is_weekend) -> Array:
    """Split each coarse count as the historical average does. A gap takes it, scaled as its frame is."""
    average = historical_average(history, coarse.days, group)
    factor = factor_between(average, coarse.values)
    usual = pool(average, factor)
    seen = np.isfinite(coarse.values)
    counted, expected = (np.sum(v, (3, 4), keepdims=True, where=seen) + 1 for v in (coarse.values, usual))
    totals = np.where(seen, coarse.values, usual * counted / expected)
    return np.asarray(shares_of(average, factor) * spread(totals, factor))


def multinomial_draws(expected: Array, coarse: Maps, samples: int, rng: np.random.Generator) -> Array:
    """``[sample, ...]`` draws of each coarse count among its ``expected`` fine ones; Poisson in a gap."""
    factor = factor_between(expected, coarse.values)
    guessed = rng.poisson(pool(expected, factor), (samples, *coarse.values.shape))
    totals = np.where(np.isfinite(coarse.values), coarse.values, guessed).astype(np.int64)
    return from_blocks(rng.multinomial(totals, to_blocks(shares_of(expected, factor), factor)), factor)


def schedule(fine: Maps) -> training.Schedule:
    """The regressor's default training."""
    return training.Schedule(max(_FEWEST_STEPS, training.steps_for(fine, _PASSES)))


class Regressor(training.Trainable):
    """An SRResNet whose output is normalised to the coarse sums, as UrbanFM's is.

    It reads the coarse map, its mask, the typical coarse map, the calendar and the weather. It has weights
    of its own for each coarse and each fine cell, and starts from the survey's usual split.
    """

    def __init__(self, knowledge: Knowledge, factor: Factor) -> None:
        super().__init__()
        channels, height, width = knowledge.survey.split.shape
        self.knowledge = knowledge
        self.factor = factor
        self.stem = nn.Conv2d(4 * channels, _WIDTH, 3, padding=1)
        self.places = nn.Parameter(torch.randn(_WIDTH, height // factor[0], width // factor[1]) * 0.5)
        self.factors = nn.Sequential(FactorEncoder(_WIDTH), nn.Linear(_WIDTH, _WIDTH))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1),
                nn.PReLU(),
                zeroed(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)),
            )
            for _ in range(_BLOCKS)
        )
        self.upsample = nn.ConvTranspose2d(_WIDTH, 2 * channels, factor, stride=factor)  # sub-pixel
        self.cells = nn.Parameter(torch.zeros(channels, height, width))

    def forward(self, batch: Batch) -> Tensor:
        size = batch.coarse.log1p()
        usual = batch.typical.log1p()
        inputs = [size / 3, usual / 3, 3 * (size - usual) * batch.observed, batch.observed]
        features = self.stem(torch.cat(inputs, dim=1)) + self.places + self.factors(batch)[..., None, None]
        for block in self.blocks:
            features = features + block(features)
        share, total = (0.1 * self.upsample(features)).chunk(2, dim=1)
        return distribute(batch.shares * (share + self.cells).clamp(-10, 10).exp(), total, batch)

    def loss(self, batch: Batch, fine: Tensor) -> Tensor:
        """STDiff's own loss on counts."""
        return (count_loss(self.forward(batch), fine.nan_to_num()) * fine.isfinite()).mean()

    @torch.inference_mode()
    def infer(self, coarse: Maps, calendar: Calendar) -> Array:
        """The fine maps of ``coarse``."""
        frames = batches(Conditions(coarse, self.knowledge, calendar), self.knowledge)
        fine = torch.cat([self.forward(batch) for _, batch in frames]).cpu().numpy()
        return fine.reshape(*coarse.values.shape[:2], *fine.shape[1:])

    @classmethod
    def trained(
        cls, knowledge: Knowledge, factor: Factor, calendar: Calendar, schedule: training.Schedule, seed: int
    ) -> "Regressor":
        """Train on the survey, with the same gaps and optimiser as STDiff."""
        with training.seeded(seed):
            network = cls(knowledge, factor)
        examples = training.survey_examples(knowledge, calendar, factor, seed)
        training.fit(network, examples, schedule, seed, training.Progress())
        return network
