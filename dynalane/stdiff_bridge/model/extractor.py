"""The Extractor: weather, calendar and land as one vector that conditions the U-Nets.

Section 3.3 of Zheng and Wang (2023).
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dynalane.stdiff_bridge.model.conditions import Batch
from dynalane.stdiff_bridge.model.external import MEASURES, WEATHER_KINDS

_CATEGORIES = (WEATHER_KINDS, 2, 7, 24)  # kind of weather, holiday, weekday, hour
_EMBEDDING = 6
_LAND_WIDTHS = (4, 4, 4, 8, 8, 12, 12, 16, 16)  # the stem, then four stages of two blocks
_WEATHER_DROPOUT = 0.5  # daily weather names the day, which a network would otherwise learn by heart


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    # Group norm, because the batch is a single map.
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(1, outputs))


class BasicBlock(nn.Module):
    """ResNet's two-layer block; it halves the map where it widens."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.body = nn.Sequential(
            _convolution(inputs, outputs, 3, stride), nn.ReLU(), _convolution(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return F.relu(self.body(maps) + self.shortcut(maps))


def resnet18(layers: int, outputs: int) -> nn.Module:
    """A narrow ResNet-18 from ``[batch, layers, height, width]`` to ``[batch, outputs]``."""
    return nn.Sequential(
        _convolution(layers, _LAND_WIDTHS[0], 7, 2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        *(BasicBlock(*widths) for widths in pairwise(_LAND_WIDTHS)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(_LAND_WIDTHS[-1], outputs),
    )


class FactorEncoder(nn.Module):
    """Weather and embedded calendar through a Swish MLP, to ``[batch, width]``."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(nn.Embedding(size, _EMBEDDING) for size in _CATEGORIES)
        for table in self.embeddings.parameters():
            nn.init.normal_(table, std=0.1)  # a category that training never met then does little
        inputs = len(MEASURES) + len(_CATEGORIES) * _EMBEDDING
        self.mlp = nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())

    def forward(self, batch: Batch) -> Tensor:
        weather = batch.continuous
        kind, *calendar = batch.categorical.unbind(dim=1)
        if self.training:
            kept = torch.rand_like(weather[:, 0]) > _WEATHER_DROPOUT
            weather = weather * kept[:, None]
            kind = kind * kept
        embedded = [table(index) for table, index in zip(self.embeddings, [kind, *calendar], strict=True)]
        result: Tensor = self.mlp(torch.cat([0.1 * weather, *embedded], dim=1))
        return result


class Extractor(nn.Module):
    """Joins the factor and land encoders with a two-layer MLP, to ``[batch, width]``."""

    def __init__(self, land_layers: int, width: int) -> None:
        super().__init__()
        self.factors = nn.Sequential(FactorEncoder(width), nn.Linear(width, width), nn.LayerNorm(width))
        self.land = nn.Sequential(resnet18(land_layers, width), nn.LayerNorm(width))
        self.join = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, batch: Batch) -> Tensor:
        factors = self.factors(batch)
        result: Tensor = self.join(torch.cat([factors, self.land(batch.land).expand_as(factors)], dim=1))
        return result
