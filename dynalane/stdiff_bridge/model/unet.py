"""The conditional U-Net."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dynalane.stdiff_bridge.model.maps import Factor


def zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    """Start ``layer`` at zero, so that training begins from what the rest of the model says."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Bring ``[batch, channel, height, width]`` to ``size``, by averaging or repeating cells."""
    if maps.shape[-2:] == tuple(size):
        return maps
    result: Tensor = F.interpolate(maps, tuple(size), mode="area" if maps.shape[-1] > size[1] else "nearest")
    return result


class Block(nn.Module):
    """A residual block whose hidden layer is scaled and shifted by the condition."""

    def __init__(self, width: int, condition: int, dropout: float) -> None:
        super().__init__()
        self.wide = nn.Conv2d(width, width, 3, padding=1)
        self.modulation = nn.Linear(condition, 2 * width)
        self.dropout = nn.Dropout2d(dropout)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, maps: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.modulation(condition)[..., None, None].chunk(2, dim=1)
        hidden = torch.addcmul(shift, self.wide(F.silu(maps)), 1 + scale)
        result: Tensor = maps + self.mix(self.dropout(F.silu(hidden)))
        return result


class UNet(nn.Module):
    """Maps ``[batch, widths[0], height, width]`` to the same shape, for any height and width.

    Args:
        widths: Channels at each resolution, finest first.
        strides: The pooling from each resolution to the next.
        condition: The length of the vector that conditions every block.
        dropout: The share of hidden channels dropped in training.
    """

    def __init__(
        self, widths: Sequence[int], strides: Sequence[Factor], condition: int, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.strides = strides
        self.encoder = nn.ModuleList(Block(width, condition, dropout) for width in widths[:-1])
        self.widen = nn.ModuleList(nn.Conv2d(fine, coarse, 1) for fine, coarse in pairwise(widths))
        self.middle = Block(widths[-1], condition, dropout)
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.decoder = nn.ModuleList(Block(width, condition, dropout) for width in widths[:-1])

    def forward(self, maps: Tensor, condition: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block, widen, stride in zip(self.encoder, self.widen, self.strides, strict=True):
            skips.append(block(maps, condition))
            maps = widen(F.avg_pool2d(skips[-1], stride, ceil_mode=True))
        decoded: Tensor = self.middle(maps, condition)
        for block, narrow, skip in reversed(list(zip(self.decoder, self.narrow, skips, strict=True))):
            decoded = block(skip + resized(narrow(decoded), skip.shape[-2:]), condition)
        return decoded
