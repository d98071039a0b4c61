"""Steps per second beside sumo-rl and bare libsumo, on the same network, vehicles and signals.

    python benchmarks/speed.py [--networks A.sumocfg B.sumocfg ...]

Every contender runs in a process of its own, in turn, several times; the median counts. Use an idle machine.
"""

import argparse
import multiprocessing
import os
import statistics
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
GREEN_STEPS = 4


def timed(step: Callable[[int], Any], steps: int) -> float:
    """Steps per second."""
    began = time.perf_counter()
    for n in range(steps):
        step(n)
    return steps / (time.perf_counter() - began)


def phase_at(step: int, phases: int = 4) -> int:
    """The fixed cycle that every contender runs."""
    return step // GREEN_STEPS % phases


def single(engine: str, steps: int) -> float:
    with gym.make(ID, engine=engine) as env:
        actions = [np.array([phase_at(n), *MODES]) for n in range(steps)]
        for _ in range(2):  # the first pass loads the compiled code
            env.reset(seed=SEED, options={"modes": MODES})
            rate = timed(lambda n: env.step(actions[n]), steps if engine == "fast" or _ else 2)
    return rate


def batch(members: int, threads: int, steps: int, kernel_only: bool = False) -> float:
    envs = gym.make_vec(ID, members, engine="fast", threads=threads)
    actions = [np.tile([phase, *MODES], (members, 1)) for phase in range(4)]
    for length in (2, steps):
        envs.reset(seed=SEED)
        out = envs.world.start_in([MODES] * members)
        if kernel_only:
            rate = timed(lambda n, out=out: envs.world.engine.step(actions[phase_at(n)], out), length)
        else:
            rate = timed(lambda n: envs.step(actions[phase_at(n)]), length)
    return members * rate


def reset_ms(scenario: str) -> float:
    with gym.make(ID, scenario=scenario) as env:
        env.reset(seed=0)
        return 1000 / timed(lambda n: env.reset(seed=n), 5)


def network(scenario: str, steps: int) -> tuple[float, list[list[tuple[str, str]]]]:
    """``parallel_env``'s rate on a fixed cycle, and the signal states that it set in each second."""
    env = dynalane.parallel_env(scenario=scenario, sumo_args=["--no-warnings"])
    signals = env.world.scenarios[0].networks()[0].signals
    lanes = [0] * env.world.shape.dynamic_lanes
    actions = [{s.id: [phase_at(n, min(len(s.phases), 4)), *lanes] for s in signals} for n in range(steps)]
    env.reset(seed=SEED)
    env.step(actions[0])
    env.reset(seed=SEED)
    rate = timed(lambda n: env.step(actions[n]), steps)
    env.reset(seed=SEED)
    states = record_states(env.world)
    for action in actions:
        env.step(action)
    env.close()
    return rate, states


def record_states(world: Any) -> list[list[tuple[str, str]]]:
    simulation, states = world.engine.hosts[0].session.simulation, []
    run, signals = simulation.run, world.episodes[0].network.signals

    def recording(seconds: int, orders: Any, last: bool) -> Any:
        states.extend([(signals[s].id, state) for s, state in orders.get(n, [[]])[0]] for n in range(seconds))
        return run(seconds, orders, last)

    simulation.run = recording
    return states


def tidal_states(steps: int) -> list[list[tuple[str, str]]]:
    with gym.make(ID) as env:
        env.reset(seed=SEED, options={"modes": MODES})
        states = record_states(env.unwrapped.world)
        for n in range(steps):
            env.step(np.array([phase_at(n), *MODES]))
    return states


def files(scenario: str, folder: Path) -> dict[str, str]:
    """SUMO's options for the scenario, with the dynamic lanes fixed."""
    from dynalane.envs.scenarios.load import load_scenario
    from dynalane.sumo_networks.programme import write_programmes

    episode = load_scenario(scenario).episode(SEED)
    words = episode.sumo_options(folder)
    options = dict(zip(words[::2], words[1::2], strict=True))
    if not scenario.endswith(".sumocfg"):
        modes = {signal.id: MODES if scenario == "tidal" else [0] * 4 for signal in episode.network.signals}
        options["--net-file"] = str(folder / "fixed.net.xml")
        write_programmes(episode.network, folder / "fixed.net.xml", modes=modes)
    return options


def bare(options: dict[str, str], states: list[list[tuple[str, str]]]) -> float:
    """libsumo alone, replaying the signal states and reading nothing."""
    import libsumo

    quiet = ["--no-step-log", "--no-warnings", "--time-to-teleport", "-1", "--seed", str(SEED)]
    libsumo.start(["sumo", *(word for pair in options.items() for word in pair), *quiet])

    def second(n: int) -> None:
        for signal, state in states[n]:
            libsumo.trafficlight.setRedYellowGreenState(signal, state)
        libsumo.simulationStep()

    return timed(second, len(states)) / STEP_S


def sumo_rl(options: dict[str, str], steps: int, fastest: bool) -> float:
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
    cycles = {name: cycle_of(signal) for name, signal in env.traffic_signals.items()}
    rate = timed(
        lambda n: env.step({name: cycle[phase_at(n, len(cycle))] for name, cycle in cycles.items()}), steps
    )
    env.close()
    return rate


def cycle_of(signal: Any) -> list[int]:
    """sumo-rl takes all-red intervals for phases; leave those out."""
    return [n for n, phase in enumerate(signal.green_phases) if "G" in phase.state][:4]


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def medians(contenders: dict[str, tuple[Any, ...]], rounds: int) -> dict[str, float]:
    runs = [{name: alone(*call) for name, call in contenders.items()} for _ in range(rounds)]
    return {
        name: statistics.median(run[name] if np.isscalar(run[name]) else run[name][0] for run in runs)
        for name in contenders
    }


def junction_table(folder: Path, rounds: int, steps: int = 480) -> None:
    options = files("tidal", folder)
    rates = medians(
        {
            "sumo-rl as installed": (sumo_rl, options, steps // 4, False),
            "sumo-rl at its fastest": (sumo_rl, options, steps, True),
            "libsumo alone": (bare, options, alone(tidal_states, steps)),
            "gym.make, SUMO": (single, "sumo", steps),
            "gym.make, fast": (single, "fast", steps),
            "make_vec(256), 1 thread": (batch, 256, 1, steps),
            "make_vec(256), 2 threads": (batch, 256, 2, steps),
            "its kernel alone, 1 thread": (batch, 256, 1, steps, True),
            "make_vec(1024), 1 thread": (batch, 1024, 1, steps),
        },
        rounds,
    )
    print(f"{'tidal':<28}{'steps/s':>10}{'x sumo-rl':>12}{'x its fastest':>15}{'x libsumo':>12}")
    for name, rate in rates.items():
        first, second, third = (rate / rates[other] for other in list(rates)[:3])
        print(f"{name:<28}{rate:>10,.0f}{first:>12.1f}{second:>15.2f}{third:>12.2f}")
    print(f"reset on SUMO: tidal {alone(reset_ms, 'tidal'):.0f} ms, day {alone(reset_ms, 'day'):.0f} ms")


def network_table(folder: Path, rounds: int, scenarios: list[str]) -> None:
    print(
        f"{'network':<16}{'steps/s':>9}{'x sumo-rl at its fastest':>26}"
        f"{'x libsumo':>11}{'us a junction':>15}{'of it ours':>12}"
    )
    for scenario in scenarios:
        steps, options = 600 if scenario.endswith(".sumocfg") else 120, files(scenario, folder)
        states = alone(network, scenario, steps)[1]
        contenders = {
            "ours": (network, scenario, steps),
            "theirs": (sumo_rl, options, steps, True),
            "bare": (bare, options, states),
        }
        ours, theirs, limit = medians(contenders, rounds).values()
        each = 1e6 / len({signal for second in states for signal, _ in second})
        print(
            f"{Path(scenario).stem:<16}{ours:>9.0f}{ours / theirs:>26.2f}{ours / limit:>11.2f}"
            f"{each / ours:>15.0f}{each / ours - each / limit:>12.0f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="*", default=["grid-2x2", "grid-10x10"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["junction", "networks"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "networks":
            junction_table(Path(scratch), arguments.rounds)
        if arguments.only != "junction":
            network_table(Path(scratch), arguments.rounds, arguments.networks)
