"""The pieces that MT-GAD's branches are made of."""

import itertools

import torch
from torch import Tensor, nn


def dense(*sizes: int, last: bool = False) -> nn.Sequential:
    """Dense layers with a ReLU between them, and after the ``last`` one too if asked."""
    layers = [part for pair in itertools.pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU(True))]
    return nn.Sequential(*(layers if last else layers[:-1]))


def attend(encoded: Tensor, groups: Tensor, score: nn.Module | None) -> Tensor:
    """Pool ``[batch, movement, hidden]`` over each of ``[batch, group, movement]`` flags.

    A group's movements are weighted by the softmax of ``score`` or, without one, equally.
    """
    shares = groups.view(torch.uint8).float()
    if score:
        shares = shares * score(encoded).clamp(-8, 8).exp().transpose(1, 2)
    return torch.bmm(shares / (shares.sum(-1, keepdim=True) + 1e-9), encoded)
