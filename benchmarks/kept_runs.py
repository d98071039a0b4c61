"""Episodes and tuned rules for the benchmarks on maps, kept in a folder so that none is worked out twice."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

import dynalane
from dynalane import checkpoints
from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.heuristics.tuning import FIRST_TUNING_SEED, tune
from dynalane.agents.registry import make_controller, model_folder
from dynalane.envs.spec import Spec
from dynalane.files import write_text

MEASURES = ("delay_s", "queue", "arrived", "jammed", "collisions", "lane_switches")
CHOOSING_SEEDS = range(FIRST_TUNING_SEED + 10, FIRST_TUNING_SEED + 13)


class WithLaneRule:
    """One controller's phases, with the lanes of a rule."""

    def __init__(self, phases: str, lanes: str) -> None:
        self.phases = make_controller(phases)
        self.lanes = make_controller(f"random+{lanes}")

    def reset(self, spec: Spec, seed: int) -> None:
        self.phases.reset(spec, seed)
        self.lanes.reset(spec, seed)
        self.initial_modes = self.lanes.initial_modes

    def act(self, observations: Any, masks: Any) -> Any:
        actions = np.array(self.lanes.act(observations, masks))
        actions[:, 0] = np.array(self.phases.act(observations, masks))[:, 0]
        return actions


class Place:
    """One scenario with its settings. Several processes may share the folder."""

    def __init__(self, folder: Path, scenario: str | Path, **settings: Any) -> None:
        self.folder = folder
        self.path = scenario
        self.name = Path(scenario).parent.name or str(scenario)
        self.scenario = dynalane.load_scenario(scenario, **settings)
        self._key = (self.name, sorted(settings.items()))

    def tuned(self, rule: str) -> str:
        """The rule's name with the parameters that the fast engine's search finds best for delay."""
        rules = RuleController.parse(rule)
        return self._kept(("tuned", rule, "delay_s"), lambda: tune(rules, self.scenario, "delay_s").name)

    def leaders(self, rules: Iterable[str], count: int) -> list[str]:
        """The best few of ``rules``, each tuned, by their delay on the fast engine and further tuning seeds."""
        return sorted(map(self.tuned, rules), key=lambda rule: self.delay_s(rule, CHOOSING_SEEDS, "fast"))[
            :count
        ]

    def delay_s(self, controller: str, seeds: Iterable[int], engine: str = "sumo") -> float:
        """The mean delay, jams included."""
        return float(np.mean(self.runs(controller, seeds, engine)["delay_s"]))

    def runs(
        self, controller: str, seeds: Iterable[int], engine: str = "sumo", lanes: str | None = None
    ) -> dict[str, list[float]]:
        """Each measure, with a value for each seed. ``lanes`` is a lane rule that overrules the controller."""
        model = model_folder(controller)
        identity = checkpoints.describe(model)["sha256"] if model else controller
        playing = WithLaneRule(controller, lanes) if lanes else controller

        def run(seed: int) -> dict[str, float]:
            result = dynalane.run_episode(self.scenario, playing, seed, engine, quiet=True)
            return {name: result[name] for name in MEASURES}

        runs = [self._kept((identity + (lanes or ""), engine, seed), run, seed) for seed in seeds]
        return {name: [one[name] for one in runs] for name in MEASURES}

    def _kept(self, key: tuple[Any, ...], work: Callable[..., Any], *arguments: Any) -> Any:
        digest = hashlib.sha256(repr((self._key, key)).encode()).hexdigest()
        path = self.folder / "kept" / f"{self.name}-{digest[:16]}.json"
        if not path.exists():
            write_text(path, json.dumps(work(*arguments)))
        return json.loads(path.read_text())
