"""The check after fine-tuning. Each junction learns to cut its own cost, and together they can lock a full map."""

import logging
from pathlib import Path

from dynalane import checkpoints
from dynalane.agents.catalogue import load_agent
from dynalane.agents.learning.learner import TrainingGround
from dynalane.agents.learning.models import NETWORK
from dynalane.agents.rollout import play
from dynalane.envs.world import World

REJECTED = "rejected"
_EPISODES = 4  # of each scenario
_CLEARLY_WORSE = 1.1
log = logging.getLogger(__name__)


def undo_if_worse(folder: Path, start: Path, ground: TrainingGround) -> None:
    """If the model in ``folder`` has clearly more delay than ``start``, set it aside and take ``start``'s weights."""
    seeds = ground.seeds(_EPISODES)
    before_s, after_s = (_mean_delay_s(model, ground, seeds) for model in (start, folder))
    if after_s <= _CLEARLY_WORSE * before_s:
        return
    record = checkpoints.describe(folder)
    kind = record["kind"]
    trained, _ = checkpoints.load(folder, kind)
    checkpoints.save(folder / REJECTED, kind, trained, record)
    tensors, _ = checkpoints.load(start, checkpoints.describe(start)["kind"])
    weights = {name: tensor for name, tensor in tensors.items() if name.startswith(NETWORK)}
    checkpoints.save(folder, kind, weights, record | {"undone": {"before_s": before_s, "after_s": after_s}})
    log.warning(
        "Training raised the delay from %.0f s to %.0f s, so %s keeps the weights that it started from. "
        "The trained ones are in %s.",
        *(before_s, after_s, folder, folder / REJECTED),
    )


def _mean_delay_s(model: Path, ground: TrainingGround, seeds: list[int]) -> float:
    agent = load_agent(model)
    delays_s = []
    for scenario in ground.scenarios:
        with World([scenario] * len(seeds), ground.engine, threads=1, quiet=True) as world:
            delays_s += [run["delay_s"] for run in play(world, agent, seeds)]
    return float(sum(delays_s) / len(delays_s))
