"""STDiff (Zheng and Wang, 2023): a conditional diffusion model of fine flow maps.

A first U-Net reads the coarse map, the priors, STTNet and the Extractor, and gives each fine cell a centre
and a spread. A second U-Net, the denoiser, models what is left: the residual on the square-root scale, where
counting noise has constant variance, divided by the spread. All parts are trained together.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dynalane.stdiff_bridge.model.conditions import FEATURES, SHARE_WEIGHTS, TOTAL_WEIGHTS, Batch
from dynalane.stdiff_bridge.model.extractor import Extractor
from dynalane.stdiff_bridge.model.maps import Factor
from dynalane.stdiff_bridge.model.sttnet import STTNet
from dynalane.stdiff_bridge.model.training import Trainable
from dynalane.stdiff_bridge.model.unet import UNet, resized, zeroed

DIFFUSION_STEPS = 120
SAMPLING_STEPS = 6
_CONDITION = 32
_HINTS = (len(SHARE_WEIGHTS), len(TOTAL_WEIGHTS))


@dataclass(frozen=True)
class Architecture:
    """The shape of a network.

    Attributes:
        channels: Flows in each cell, such as in and out.
        places: The grid of the weights that belong to a place. Maps of another size are resampled to it.
        land_layers: Layers of the land map.
        strides: The pooling between the U-Nets' resolutions.
        widths: Channels of the first U-Net at each resolution.
        denoiser_widths: The same for the denoiser.
        dropout: The share of the first U-Net's hidden channels dropped in training.
        sttnet: Whether to use STTNet.
        extractor: Whether to use the Extractor.
        mask: Whether the network is told of gaps, or sees them as zeros.
    """

    channels: int
    places: Factor
    land_layers: int
    strides: tuple[Factor, ...] = ((2, 2), (2, 2))
    widths: tuple[int, ...] = (16, 24, 24)
    denoiser_widths: tuple[int, ...] = (12, 16, 16)
    dropout: float = 0.1
    sttnet: bool = True
    extractor: bool = True
    mask: bool = True


class Estimate(NamedTuple):
    """The first U-Net's answer: fine maps of counts and of spread, and what conditions the denoiser."""

    centre: Tensor
    log_spread: Tensor
    guide: Tensor
    condition: Tensor


def enlarged(coarse: Tensor, factor: Factor) -> Tensor:
    """Repeat each coarse value of ``[batch, channel, height, width]`` over its fine cells."""
    result: Tensor = F.interpolate(coarse, scale_factor=(float(factor[0]), float(factor[1])))
    return result


def distribute(weights: Tensor, log_correction: Tensor, batch: Batch) -> Tensor:
    """Fine counts in proportion to ``weights`` that sum to each coarse count.

    In a gap they sum to the typical count, corrected by the cell's mean ``log_correction``.
    """
    guess = batch.typical * F.avg_pool2d(log_correction, batch.factor).clamp(-6, 4).exp()
    total = torch.where(batch.observed, batch.coarse, guess)
    summed = F.avg_pool2d(weights, batch.factor, divisor_override=1)
    return weights * enlarged(total / (summed + 1e-12), batch.factor)


def count_loss(centre: Tensor, fine: Tensor) -> Tensor:
    """The absolute error of each cell, rounded off within the counting noise to steady its gradient."""
    return ((centre - fine).square() + 0.25 * centre.detach() + 0.25).sqrt()


@cache
def _scheduler() -> Any:
    from diffusers.schedulers.scheduling_ddim import DDIMScheduler

    scheduler = DDIMScheduler(
        num_train_timesteps=DIFFUSION_STEPS,
        beta_schedule="squaredcos_cap_v2",
        prediction_type="v_prediction",
        timestep_spacing="trailing",
        clip_sample=False,
    )
    scheduler.set_timesteps(SAMPLING_STEPS)
    return scheduler


class STDiff(Trainable):
    """The whole model. Its methods take a :class:`Batch` and give ``[frame, channel, height, width]``."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = shape = architecture
        channels = shape.channels
        width = shape.widths[0]
        narrow = shape.denoiser_widths[0]
        self.sttnet = STTNet(channels, shape.places) if shape.sttnet else None
        self.extractor = Extractor(shape.land_layers, _CONDITION) if shape.extractor else None
        self.stem = nn.Conv2d(channels * (sum(_HINTS) + FEATURES + 3), width, 1)
        self.places = nn.Parameter(torch.zeros(1, 3 * width, *shape.places))
        self.unet = UNet(shape.widths, shape.strides, _CONDITION, shape.dropout)
        self.head = zeroed(nn.Conv2d(width, channels * (sum(_HINTS) + 3), 1))
        self.trust = nn.Parameter(torch.tensor(SHARE_WEIGHTS + TOTAL_WEIGHTS).reshape(-1, 1, 1, 1))

        self.guide = nn.Conv2d(width + 5 * channels, narrow, 1)
        self.step = nn.Sequential(nn.Linear(8, _CONDITION), nn.SiLU(), nn.Linear(_CONDITION, _CONDITION))
        self.noisy_stem = nn.Conv2d(2 * channels, narrow, 1)
        self.denoiser = UNet(shape.denoiser_widths, shape.strides, _CONDITION)
        self.velocity = zeroed(nn.Conv2d(narrow, channels, 1))

    def forward(self, batch: Batch) -> Estimate:
        size = batch.shares.shape[-2:]
        total_hints = enlarged(batch.total_hints.flatten(1, 2), batch.factor).unflatten(1, (_HINTS[1], -1))
        hints = torch.cat([batch.share_hints, total_hints], dim=1)
        history = resized(self.sttnet(batch.history), size) if self.sttnet else torch.zeros_like(batch.shares)
        condition = self.extractor(batch) if self.extractor else hints.new_zeros(len(hints), _CONDITION)
        coarse = enlarged(torch.where(batch.observed, batch.coarse, batch.typical), batch.factor)
        if not self.architecture.mask:
            coarse = enlarged(batch.coarse, batch.factor)
        sizes = [(coarse * batch.shares).log1p() / 2 - 1, (batch.shares + 1e-3).log() / 2 + 1]
        inputs = torch.cat(
            [5 * hints.flatten(1, 2), 2 * batch.features.flatten(1, 2), history, *sizes], dim=1
        )

        shift, gain, last_gain = (3 * resized(self.places, size)).chunk(3, dim=1)
        stem = self.stem(inputs.contiguous(memory_format=torch.channels_last))
        features = self.unet(torch.addcmul(shift, stem, 1 + gain), condition) * (1 + last_gain)
        outputs = self.head(features).contiguous().unflatten(1, (sum(_HINTS) + 3, -1))
        trust, free = outputs.split([sum(_HINTS), 3], dim=1)
        share, total = ((self.trust + 0.5 * trust) * hints).split(list(_HINTS), dim=1)
        weights = batch.shares * (share.sum(dim=1) + 0.1 * free[:, 0]).clamp(-10, 10).exp()
        centre = distribute(weights, total.sum(dim=1) + 0.1 * free[:, 1], batch)
        log_spread = (0.3 * free[:, 2] - 0.7).clamp(-2.5, 2.5)

        observed = enlarged(batch.observed.float(), batch.factor)
        known = [centre.detach().log1p() - 1, log_spread.detach(), coarse.log1p() / 3, observed, history]
        return Estimate(centre, log_spread, self.guide(torch.cat([features, *known], dim=1)), condition)

    def centre(self, batch: Batch) -> Tensor:
        """The best single estimate of the fine counts."""
        return self.forward(batch).centre

    def loss(self, batch: Batch, fine: Tensor) -> Tensor:
        """The joint loss against ``fine`` counts, which are NaN where unknown."""
        estimate = self.forward(batch)
        known = fine.isfinite() & (batch.shares > 0)
        fine = fine.nan_to_num()
        # Uniform noise makes the counts continuous; sampling rounds down again.
        residual = (fine + torch.rand_like(fine)).sqrt() - (estimate.centre.detach() + 0.5).sqrt()
        standard = residual * (-estimate.log_spread).exp()
        # Gaussian likelihood, with linear tails so that one faulty count cannot wreck a step.
        misfit = F.huber_loss(standard, torch.zeros_like(fine), reduction="none", delta=4.0)
        spread_loss = estimate.log_spread + misfit
        noise = torch.randn_like(fine)
        clean = torch.where(known, standard.detach().clamp(-8, 8), torch.randn_like(fine))
        step = torch.randint(DIFFUSION_STEPS, (len(fine),), device=fine.device)
        predicted = self._denoise(_scheduler().add_noise(clean, noise, step), step, estimate)
        diffusion_loss = (predicted - _scheduler().get_velocity(clean, noise, step)).square()
        total: Tensor = count_loss(estimate.centre, fine) + 0.2 * spread_loss + 0.3 * diffusion_loss
        return (total * known).mean()

    def sample(self, estimate: Estimate, generator: torch.Generator) -> Tensor:
        """One draw of whole fine counts. They are near, but not yet equal to, the coarse sums."""
        scheduler = _scheduler()
        residual = torch.randn(estimate.centre.shape, generator=generator).to(estimate.centre.device)
        angles = torch.cat([scheduler.alphas_cumprod[scheduler.timesteps], torch.ones(1)]).sqrt().acos()
        # A long DDIM step shrinks unit-variance data by the cosine of its angle. Undoing that keeps the
        # spread honest in few steps.
        for step, shrinkage in zip(scheduler.timesteps, angles.diff().cos().tolist(), strict=True):
            velocity = self._denoise(residual, step.to(residual.device).expand(len(residual)), estimate)
            residual = scheduler.step(velocity, step, residual).prev_sample / shrinkage
        root = (estimate.centre + 0.5).sqrt() + residual * estimate.log_spread.exp()
        return root.clamp(min=0).square().floor()

    def _denoise(self, noisy: Tensor, step: Tensor, estimate: Estimate) -> Tensor:
        phases = step[:, None] / DIFFUSION_STEPS * torch.tensor([1.5, 3, 6, 12], device=step.device)
        condition = estimate.condition + self.step(torch.cat([phases.sin(), phases.cos()], dim=1))
        # In vehicles too, because it is there that a coarse cell's residuals cancel.
        vehicles = noisy * estimate.log_spread.detach().exp() * (estimate.centre.detach() + 0.5).sqrt() / 4
        inputs = torch.cat([noisy, vehicles.asinh()], dim=1).contiguous(memory_format=torch.channels_last)
        velocity: Tensor = self.velocity(self.denoiser(self.noisy_stem(inputs) + estimate.guide, condition))
        return velocity
