"""STTNet: features from the same slot on the previous six days and in the previous three weeks.

Section 3.2 of Zheng and Wang (2023).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dynalane.stdiff_bridge.model.conditions import RECENT_DAYS, WEEKS_BACK_DAYS
from dynalane.stdiff_bridge.model.maps import Factor
from dynalane.stdiff_bridge.model.unet import resized

_CONVOLVED = 8
_TOKEN = 32
_PATCH = (4, 4)


class VisionTransformer(nn.Module):
    """Attention between patches of a map of ``size``, with learned positions."""

    def __init__(self, channels: int, size: Factor) -> None:
        super().__init__()
        self.padding = (0, -size[1] % _PATCH[1], 0, -size[0] % _PATCH[0])
        patches = -(-size[0] // _PATCH[0]) * -(-size[1] // _PATCH[1])
        self.patchify = nn.Conv2d(_CONVOLVED, _TOKEN, _PATCH, stride=_PATCH)
        self.positions = nn.Parameter(0.02 * torch.randn(patches, _TOKEN))
        self.encoder = nn.TransformerEncoderLayer(_TOKEN, 2, 2 * _TOKEN, dropout=0.0, batch_first=True)
        self.unpatchify = nn.ConvTranspose2d(_TOKEN, channels, _PATCH, stride=_PATCH)

    def forward(self, maps: Tensor) -> Tensor:
        patches = self.patchify(F.pad(maps, self.padding))
        tokens = self.encoder(patches.flatten(2).mT + self.positions)
        result: Tensor = self.unpatchify(tokens.mT.reshape(patches.shape))
        return result[..., : maps.shape[-2], : maps.shape[-1]]


class Branch(nn.Module):
    """One history: a residual convolution block and a Vision Transformer, beside a skip summed over time."""

    def __init__(self, days: int, channels: int, size: Factor) -> None:
        super().__init__()
        inputs = 2 * days * channels
        self.convolutions = nn.Sequential(
            nn.Conv2d(inputs, _CONVOLVED, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(_CONVOLVED, _CONVOLVED, 3, padding=1),
        )
        self.shortcut = nn.Conv2d(inputs, _CONVOLVED, 1)
        self.transformer = VisionTransformer(channels, size)

    def forward(self, history: Tensor) -> list[Tensor]:
        """Turn ``[batch, day, value or mask, channel, height, width]`` into two maps."""
        stacked = history.flatten(1, 3)
        local = self.convolutions(stacked) + self.shortcut(stacked)
        return [self.transformer(local), history[:, :, 0].sum(dim=1)]


class STTNet(nn.Module):
    """Both branches, fused by learned weights for each cell of a map of ``size``."""

    def __init__(self, channels: int, size: Factor) -> None:
        super().__init__()
        self.size = size
        self.recent = Branch(len(RECENT_DAYS), channels, size)
        self.weekly = Branch(len(WEEKS_BACK_DAYS), channels, size)
        self.fusion = nn.Parameter(torch.full((4, 1, channels, *size), 0.25))

    def forward(self, history: Tensor) -> Tensor:
        """Turn a batch's coarse ``history`` into ``[batch, channel, *size]``."""
        history = resized(history.flatten(1, 3), self.size).unflatten(1, history.shape[1:4])
        recent, weekly = history.split([len(RECENT_DAYS), len(WEEKS_BACK_DAYS)], dim=1)
        return (self.fusion * torch.stack(self.recent(recent) + self.weekly(weekly))).sum(dim=0)
