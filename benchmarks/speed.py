"""Steps per second beside sumo-rl and bare libsumo, on the same network, vehicles and signal cycle.

    python benchmarks/speed.py [--networks A.sumocfg B.sumocfg ...]

Each contender has a process of its own. They take turns, two simulated minutes at a time, so that a machine whose
speed drifts treats them alike. Only stepping is timed. Use an otherwise idle machine.
"""

import argparse
import contextlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import dynalane

ID, SEED, STEP_S = "dynalane/Intersection-v0", 1, 5
MODES = [1, 0, 1, 0]  # the lanes that suit tidal's first hour; sumo-rl cannot switch them
GREEN_STEPS, TURN_STEPS = 4, 24
TIMING = {
    "yellow_s": 3,
    "all_red_s": 0,
}  # sumo-rl has no all-red, and longer greens would give it less traffic to move

Step = Callable[[int], Any]
States = list[list[tuple[str, str]]]
_step: Step  # the contender of this process


def phase_at(step: int, phases: int = 4) -> int:
    """The fixed cycle that every contender runs."""
    return step // GREEN_STEPS % min(phases, 4)


def single(engine: str) -> Step:
    env, actions = (
        gym.make(ID, engine=engine, timing=TIMING),
        [np.array([phase, *MODES]) for phase in range(4)],
    )
    env.reset(seed=SEED, options={"modes": MODES})
    return lambda n: env.step(actions[phase_at(n)])


def batch(members: int, threads: int, kernel_only: bool = False) -> Step:
    envs = gym.make_vec(ID, members, engine="fast", threads=threads, timing=TIMING)
    actions = [np.tile([phase, *MODES], (members, 1)) for phase in range(4)]
    envs.reset(seed=SEED)
    out = envs.world.start_in([MODES] * members)
    if kernel_only:
        return lambda n: envs.world.engine.step(actions[phase_at(n)], out)
    return lambda n: envs.step(actions[phase_at(n)])


def network(scenario: str, states: States | None = None) -> Step:
    """``parallel_env``. If ``states`` is given, it receives the signal states that are set in each second."""
    env = dynalane.parallel_env(scenario, timing=TIMING, sumo_args=["--no-warnings"])
    env.reset(seed=SEED)
    signals, lanes = env.junction_spec.signals, modes_of(scenario)[: env.world.shape.dynamic_lanes]
    env.world.start_in([lanes] * len(signals))
    simulation = env.world.engine.hosts[0].session.simulation
    run = simulation.run

    def recording(seconds: int, orders: Any, last: bool) -> Any:
        states.extend([(signals[s].id, state) for s, state in orders.get(n, [[]])[0]] for n in range(seconds))
        return run(seconds, orders, last)

    if states is not None:
        simulation.run = recording
    actions = [
        {s.id: np.array([phase_at(n, len(s.phases)), *lanes]) for s in signals}
        for n in range(12 * GREEN_STEPS)
    ]
    return lambda n: env.step(actions[n % len(actions)])


def modes_of(scenario: str) -> list[int]:
    return MODES if scenario == "tidal" else [0] * len(MODES)


def inputs(scenario: str, steps: int, folder: Path) -> tuple[dict[str, str], States]:
    """SUMO's options for the scenario with its dynamic lanes fixed, and the signal states of our own run."""
    from dynalane.envs.scenarios.load import load_scenario
    from dynalane.sumo_networks.programme import write_programmes

    episode, states = load_scenario(scenario).episode(SEED), []
    words = episode.sumo_options(folder)
    options = dict(zip(words[::2], words[1::2], strict=True))
    if not scenario.endswith(".sumocfg"):
        options["--net-file"] = str(folder / "fixed.net.xml")
        modes = {signal.id: modes_of(scenario) for signal in episode.network.signals}
        write_programmes(episode.network, folder / "fixed.net.xml", modes=modes)
    step = network(scenario, states)
    for n in range(steps):
        step(n)
    return options, states


def bare(options: dict[str, str], states: States) -> Step:
    """libsumo alone, replaying the signal states and reading nothing."""
    import libsumo

    quiet = ["--no-step-log", "--no-warnings", "--time-to-teleport", "-1", "--seed", str(SEED)]
    libsumo.start(["sumo", *(word for pair in options.items() for word in pair), *quiet])

    def step(n: int) -> None:
        for changes in states[n * STEP_S : (n + 1) * STEP_S]:
            for signal, state in changes:
                libsumo.trafficlight.setRedYellowGreenState(signal, state)
            libsumo.simulationStep()

    return step


def sumo_rl(options: dict[str, str], fastest: bool) -> Step:
    """As installed (TraCI, infos on), or at its fastest (libsumo, infos off)."""
    if fastest:
        os.environ["LIBSUMO_AS_TRACI"] = "quiet"
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    import sumo  # noqa: F401  (sets the SUMO_HOME that sumo-rl needs)
    import sumo_rl

    env = sumo_rl.SumoEnvironment(
        options["--net-file"],
        options["--route-files"],
        begin_time=int(float(options.get("--begin", 0))),
        num_seconds=10**6,
        yellow_time=3,
        sumo_seed=SEED,
        sumo_warnings=False,
        add_system_info=not fastest,
        add_per_agent_info=not fastest,
        additional_sumo_cmd="--no-step-log",
    )
    env.reset()
    cycles = {  # sumo-rl takes all-red intervals for phases; leave those out
        name: [n for n, phase in enumerate(signal.green_phases) if "G" in phase.state]
        for name, signal in env.traffic_signals.items()
    }
    return lambda n: env.step({name: cycle[phase_at(n, len(cycle))] for name, cycle in cycles.items()})


def reset_ms(scenario: str) -> float:
    with gym.make(ID, scenario=scenario) as env:
        env.reset(seed=0)
        began = time.perf_counter()
        for seed in range(10):
            env.reset(seed=seed)
        return (time.perf_counter() - began) * 100


def _start(build: Callable[..., Step], *arguments: Any) -> None:
    global _step
    _step = build(*arguments)


def _take_turn(first: int) -> float:
    began = time.perf_counter()
    for n in range(first, first + TURN_STEPS):
        _step(n)
    return time.perf_counter() - began


def process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with process() as pool:
        return pool.submit(function, *arguments).result()


def race(contenders: dict[str, tuple[Any, ...]], steps: int) -> dict[str, float]:
    """Each contender's calls of ``step`` a second. The first turn, which fills the roads, is not counted."""
    with contextlib.ExitStack() as stack:
        pools = {name: stack.enter_context(process()) for name in contenders}
        for started in [pools[name].submit(_start, *call) for name, call in contenders.items()]:
            started.result()
        turns = [
            [pool.submit(_take_turn, first).result() for pool in pools.values()]
            for first in range(0, steps, TURN_STEPS)
        ]
    return dict(zip(contenders, TURN_STEPS / np.mean(turns[1:], axis=0), strict=True))


def junction_table(folder: Path, steps: int = 720) -> None:
    options, states = alone(inputs, "tidal", steps, folder)
    contenders = {
        "sumo-rl as installed": (sumo_rl, options, False),
        "sumo-rl at its fastest": (sumo_rl, options, True),
        "libsumo alone": (bare, options, states),
        "gym.make, SUMO": (single, "sumo"),
        "gym.make, fast": (single, "fast"),
        "make_vec(256), 1 thread": (batch, 256, 1),
        "make_vec(256), 2 threads": (batch, 256, 2),
        "its kernel alone, 1 thread": (batch, 256, 1, True),
        "make_vec(1024), 1 thread": (batch, 1024, 1),
    }
    rates = {
        name: rate * (contenders[name][1] if contenders[name][0] is batch else 1)
        for name, rate in race(contenders, steps).items()
    }
    print(f"{'tidal':<28}{'steps/s':>10}{'x sumo-rl':>12}{'x its fastest':>15}{'x libsumo':>12}")
    for name, rate in rates.items():
        first, second, third = (rate / rates[other] for other in list(rates)[:3])
        print(f"{name:<28}{rate:>10,.0f}{first:>12.1f}{second:>15.2f}{third:>12.2f}")
    print(f"reset on SUMO: tidal {alone(reset_ms, 'tidal'):.0f} ms, day {alone(reset_ms, 'day'):.0f} ms")


def network_table(folder: Path, scenarios: list[str]) -> None:
    print(
        f"{'network':<14}{'steps/s':>9}{'x sumo-rl at its fastest':>26}{'x libsumo':>11}  us a junction: all, ours"
    )
    for scenario in scenarios:
        steps = 720 if scenario.endswith(".sumocfg") else 144
        options, states = alone(inputs, scenario, steps, folder)
        contenders = {
            "ours": (network, scenario),
            "theirs": (sumo_rl, options, True),
            "bare": (bare, options, states),
        }
        ours, theirs, limit = race(contenders, steps).values()
        each = 1e6 / len(states[0])
        ratios = f"{ours:>9.0f}{ours / theirs:>26.2f}{ours / limit:>11.2f}"
        print(f"{Path(scenario).stem:<14}{ratios}{each / ours:>20.0f}{each / ours - each / limit:>6.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="*", default=["grid-2x2", "grid-10x10"])
    parser.add_argument("--only", choices=["junction", "networks"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "networks":
            junction_table(Path(scratch))
        if arguments.only != "junction":
            network_table(Path(scratch), arguments.networks)
