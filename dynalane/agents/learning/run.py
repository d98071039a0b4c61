"""A training run, whatever the agent: its length, its log and its checkpoints."""

import contextlib
import csv
import importlib.util
import io
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from tqdm import tqdm

from dynalane import checkpoints
from dynalane.agents.learning.helpers import Helpers
from dynalane.agents.learning.learner import Learner
from dynalane.agents.learning.models import NETWORK, load_weights
from dynalane.files import write_text

LOG = "log.csv"
LOG_COLUMNS = ("trained_s", "steps", "queue")
"""The columns that every log starts with. The learner's own follow."""

_FINE_TUNING_FROM = 0.75  # a trained model starts this far along the schedules, to keep what it knows
_LOG_ROWS = 100
_SAVE_EVERY_S = 30.0


@dataclass(frozen=True)
class Length:
    """Training ends at whichever of these comes first. With ``steps`` alone, nothing depends on the clock."""

    budget_s: float | None
    steps: int | None

    def share(self, trained_s: float, steps: int) -> float:
        """How much of the training is done."""
        of_time = trained_s / self.budget_s if self.budget_s else 0.0
        of_steps = steps / self.steps if self.steps else 0.0
        return min(max(of_time, of_steps), 1.0)


class TrainingRun:
    """Drives a learner, and keeps its model and log in ``folder``.

    Args:
        record: What is saved with the model. For a resumed run, it holds the time, steps and log so far.
    """

    def __init__(self, learner: Learner, folder: Path, length: Length, record: dict[str, Any]) -> None:
        self.learner = learner
        self.folder = folder
        self.length = length
        self.record = record
        self.trained_s: float = record.get("trained_s", 0.0)
        self.steps: int = record.get("steps", 0)
        self.columns = (*LOG_COLUMNS, *learner.logged)
        self.log = [dict(zip(LOG_COLUMNS, row, strict=True)) for row in record.get("log", [])]
        for name, figures in record.get("learning", {}).items():
            for row, figure in zip(self.log, figures, strict=True):
                row[name] = figure

    @property
    def done(self) -> float:
        """The share of the run that is behind it."""
        return self.length.share(self.trained_s, self.steps)

    @property
    def progress(self) -> float:
        """How far along its schedules the learner is."""
        head = _FINE_TUNING_FROM if self.record["started_from"] else 0.0
        return head + (1 - head) * self.done

    def restore(self) -> None:
        """Give the learner the weights and the optimiser's state that were saved last."""
        tensors = load_weights(self.learner.network, self.folder)
        state: dict[int, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            if not name.startswith(NETWORK):
                _, index, part = name.split(".")
                state.setdefault(int(index), {})[part] = tensor
        optimizer = self.learner.optimizer
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})

    def train(self, helpers: Helpers) -> None:
        """Train to the end. Ctrl-C keeps what has been learned."""
        outcomes = self.learner.learn(lambda: self.progress)
        rewards = next(outcomes)  # compiling and starting up are not training time
        began = time.monotonic() - self.trained_s
        saved_s = self.trained_s
        logged = self.done
        queues = []
        with contextlib.ExitStack() as closing:
            board = self._tensorboard(closing)
            bar = closing.enter_context(self._bar())
            closing.callback(self._save)
            closing.enter_context(helpers.improving(self.learner.network, self.progress))
            while True:
                self.trained_s = time.monotonic() - began
                self.steps += len(rewards) + helpers.report(self.progress)
                queues.append(-rewards.mean())
                if self.done - logged >= 1 / _LOG_ROWS or self.done == 1:
                    self._log(float(np.mean(queues)), bar, board)
                    logged = self.done
                    queues = []
                if self.done == 1:
                    return
                if self.trained_s - saved_s >= _SAVE_EVERY_S:
                    self._save()
                    saved_s = self.trained_s
                rewards = next(outcomes)

    def _bar(self) -> Any:
        look = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        return tqdm(desc=f"Training {self.record['kind']}", total=1.0, initial=self.done, bar_format=look)

    def _tensorboard(self, closing: contextlib.ExitStack) -> Any:
        if not importlib.util.find_spec("tensorboard"):
            return None
        from torch.utils.tensorboard import SummaryWriter

        return closing.enter_context(SummaryWriter(str(self.folder / "tensorboard")))

    def _log(self, queue: float, bar: Any, board: Any) -> None:
        noted = {"queue": queue, **self.learner.take_notes()}
        figures = {name: float(f"{figure:.4g}") for name, figure in noted.items() if figure is not None}
        self.log.append({"trained_s": round(self.trained_s, 1), "steps": self.steps, **figures})
        bar.set_postfix_str(f"{self.steps:,} steps, queue {queue:.2f}", refresh=False)
        bar.update(self.done - bar.n)
        if board:
            for name, figure in figures.items():
                board.add_scalar(f"train/{name}", figure, self.steps)

    def _save(self) -> None:
        tensors = {NETWORK + name: tensor for name, tensor in self.learner.network.state_dict().items()}
        for index, parts in self.learner.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{part}": tensor for part, tensor in parts.items()}
        rows = [[row.get(name) for name in self.columns] for row in self.log]
        spent: Mapping[str, Any] = {
            "trained_s": self.trained_s,
            "budget_s": self.length.budget_s,
            "steps": self.steps,
            "budget_steps": self.length.steps,
            "log": [row[: len(LOG_COLUMNS)] for row in rows],
            "learning": {name: [row.get(name) for row in self.log] for name in self.learner.logged},
        }
        checkpoints.save(self.folder, self.record["kind"], tensors, {**self.record, **spent})
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([self.columns, *rows])
        write_text(self.folder / LOG, text.getvalue())
