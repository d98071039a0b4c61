"""Clipped policy-gradient steps (Schulman et al., 2017) for decisions that come at uneven times."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_CLIP = 0.2
_MOST_ADVANTAGE = 5.0
_MOST_CLASSES = 16  # of decisions, by their queue
_LEAST_ALIKE = 200
_LEAST_SPREAD = 0.1  # of a class, as a share of that of all
_LEAST_QUEUE = 0.1  # added to a value that divides, so that an empty junction does not count without limit


class Decisions(NamedTuple):
    """The decisions taken at one time, and what followed until the next such time."""

    junctions: Tensor  # [decider] the junctions that had a choice
    state: Sequence[Tensor]  # its parts, each [decider, ...]
    choices: Tensor  # [decider, decision]
    log_chances: Tensor  # [decider, decision] of those choices
    queue: Tensor  # [junction] the mean queue that followed
    surplus: Tensor  # [junction] the vehicles that arrived meanwhile, less those expected


def returns(
    steps: Sequence[Decisions], values: Tensor, last: Tensor, gamma: float, trace: float
) -> tuple[Tensor, Tensor]:
    """Each decision's lambda-return of the queue, and the surplus arrivals that went into it.

    A junction without a choice passes its queue on to its previous decision. Queues are scaled by ``1 - gamma``,
    so that a value is the size of a queue whatever the horizon.

    Args:
        values: The critic's estimate for every decision, in order.
        last: ``[junction]`` its estimate after the last step.
    """
    queue_ahead = last
    surplus_ahead = torch.zeros_like(last)
    queues = []
    surpluses = []
    by_step = values.split([len(step.junctions) for step in steps])
    for step, value in zip(reversed(steps), reversed(by_step), strict=True):
        queue_ahead = step.queue.lerp(queue_ahead, gamma)
        surplus_ahead = step.surplus + gamma * surplus_ahead
        queues.append(queue_ahead[step.junctions])
        surpluses.append(surplus_ahead[step.junctions])
        queue_ahead[step.junctions] = value.lerp(queues[-1], trace)
        surplus_ahead[step.junctions] = trace * surpluses[-1]
    return torch.cat(queues[::-1]), torch.cat(surpluses[::-1])


def advantages(values: Tensor, queues: Tensor, surpluses: Tensor, log_traffic: Tensor) -> Tensor:
    """How much shorter each decision's queue was than expected, less what arrivals explain.

    No action changes who arrives, so taking out the regression on surplus arrivals adds no bias, and it removes over
    half of the variance. Decisions with a like queue share a regression, and the result is in units of their spread.
    Light traffic then counts as much as heavy, where a choice changes the queue by a very small share.
    """
    gains = (values - queues) / (values + _LEAST_QUEUE).sqrt()
    terms = torch.stack([torch.ones_like(gains), surpluses, surpluses * log_traffic], 1)
    classes = values.argsort().tensor_split(min(len(gains) // _LEAST_ALIKE + 1, _MOST_CLASSES))
    for alike in classes:
        own = terms[alike]
        gains[alike] -= own @ torch.linalg.solve(own.T @ own + 1e-3 * torch.eye(3), own.T @ gains[alike])
    least_spread = _LEAST_SPREAD * gains.square().mean().sqrt() + 1e-8
    for alike in classes:
        gains[alike] /= gains[alike].square().mean().sqrt().maximum(least_spread)
    return gains.clamp(-_MOST_ADVANTAGE, _MOST_ADVANTAGE)


def policy_loss(
    log_policy: Tensor, choices: Tensor, log_chances: Tensor, gains: Tensor, entropy: float
) -> Tensor:
    """The clipped surrogate and the entropy bonus, for ``[batch, decision, choice]`` log-probabilities."""
    ratio = (log_policy.gather(-1, choices[..., None])[..., 0] - log_chances).clamp(max=2).exp()
    surrogate = torch.minimum(ratio * gains, ratio.clamp(1 - _CLIP, 1 + _CLIP) * gains)
    return (entropy * (log_policy.exp() * log_policy).sum(-1) - surrogate).mean()


def value_loss(log_values: Tensor, queues: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """The gamma deviance: least at the mean queue, and the same for a tenth off in light and heavy traffic."""
    ratios = (queues + 1e-3) * (-log_values).exp()
    return (weights * (ratios - 1 - ratios.log())).mean()
