"""Timing contenders side by side. Each has a process of its own, and they take turns of two simulated minutes,
so that a machine whose speed drifts treats them alike. Only stepping is timed.
"""

import contextlib
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World
from dynalane.sumo_networks.programme import write_programmes
from dynalane.sumo_networks.topology import ASPECT_LETTERS

SEED = 1
STEP_S = 5
TURN_STEPS = 24
States = list[list[tuple[str, str]]]
"""For each second, the signals whose states change, with their new ones."""


class Contender(NamedTuple):
    """How to take step ``n``, and how to count the vehicles that are on the road or waiting to enter."""

    step: Callable[[int], Any]
    vehicles: Callable[[], float] = lambda: 0


class Result(NamedTuple):
    """Calls of ``step`` a second, and the mean number of vehicles."""

    rate: float
    vehicles: float


_contender: Contender  # of this process


def signal_states(scenario: str, actions: np.ndarray, timing: dict[str, int]) -> States:
    """What the signals show if the phases ``[step, signal, entry]``, which the rules allow, are applied."""
    world = World([load_scenario(scenario, timing=timing | {"step_s": 1, "max_red_s": 3600})], "fast")
    world.reset({0: SEED})
    world.start_in(actions[0, :, 1:])
    shown: dict[str, str] = {}
    states = []
    for action in actions.repeat(STEP_S, axis=0):
        world.step(action)
        now = {one.signal.id: "".join(ASPECT_LETTERS[a] for a in one.aspects) for one in world.displays(0)}
        states.append(sorted(now.items() - shown.items()))
        shown = now
    return states


def plain_options(scenario: str, modes: list[int], folder: Path) -> dict[str, str]:
    """SUMO's options for a scenario, with its dynamic lanes fixed in ``modes``."""
    episode = load_scenario(scenario).episode(SEED)
    words = episode.sumo_options(folder)
    options = dict(zip(words[::2], words[1::2], strict=True))
    if any(signal.dynamic_lanes for signal in episode.network.signals):
        options["--net-file"] = str(folder / "fixed.net.xml")
        fixed = {signal.id: modes for signal in episode.network.signals}
        write_programmes(episode.network, folder / "fixed.net.xml", modes=fixed)
    return options


def bare(options: dict[str, str], states: States) -> Contender:
    """libsumo alone, replaying the signal states and reading nothing."""
    import libsumo

    quiet = ["--no-step-log", "--no-warnings", "--time-to-teleport", "-1", "--seed", str(SEED)]
    libsumo.start(["sumo", *(word for pair in options.items() for word in pair), *quiet])

    def step(n: int) -> None:
        for changes in states[n * STEP_S : (n + 1) * STEP_S]:
            for signal, state in changes:
                libsumo.trafficlight.setRedYellowGreenState(signal, state)
            libsumo.simulationStep()

    def vehicles() -> float:
        return sum(
            int(libsumo.simulation.getParameter("", f"stats.vehicles.{key}"))
            for key in ("running", "waiting")
        )

    return Contender(step, vehicles)


def _start(build: Callable[..., Contender], *arguments: Any) -> None:
    global _contender
    _contender = build(*arguments)


def _take_turn(first: int) -> tuple[float, float]:
    step = _contender.step
    began = time.perf_counter()
    for n in range(first, first + TURN_STEPS):
        step(n)
    return time.perf_counter() - began, _contender.vehicles()


@contextlib.contextmanager
def process() -> Iterator[ProcessPoolExecutor]:
    """A fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


def race(contenders: dict[str, tuple[Any, ...]], steps: int) -> dict[str, Result]:
    """Run contenders, each given as a function that makes it and its arguments. The first turn is not counted."""
    with contextlib.ExitStack() as stack:
        pools = {name: stack.enter_context(process()) for name in contenders}
        for started in [pools[name].submit(_start, *call) for name, call in contenders.items()]:
            started.result()
        turns = [
            [pool.submit(_take_turn, first).result() for pool in pools.values()]
            for first in range(0, steps, TURN_STEPS)
        ]
    means = np.mean(turns[1:], axis=0)
    return {name: Result(TURN_STEPS / mean[0], mean[1]) for name, mean in zip(contenders, means, strict=True)}
