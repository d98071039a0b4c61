"""Steps per second beside sumo-rl and bare libsumo, on the same network, vehicles and signal cycle.

    python benchmarks/speed.py [--networks A.sumocfg B.sumocfg ...]

``race.py`` says how they are timed. Use an otherwise idle machine.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from race import SEED, Contender, States, bare, plain_options, process, race, signal_states

import dynalane
from dynalane.envs.world import World

ID = "dynalane/Intersection-v0"
MODES = [1, 0, 1, 0]  # the lanes that suit tidal's first hour; sumo-rl cannot switch them
GREEN_STEPS = 4
TIMING = {"yellow_s": 3, "all_red_s": 0}  # sumo-rl has no all-red


def phase_at(step: int, phases: int = 4) -> int:
    """The fixed cycle that every contender runs."""
    return step // GREEN_STEPS % min(phases, 4)


def single(engine: str) -> Contender:
    env = gym.make(ID, engine=engine, timing=TIMING)
    actions = [np.array([phase, *MODES]) for phase in range(4)]
    env.reset(seed=SEED, options={"modes": MODES})
    return Contender(lambda n: env.step(actions[phase_at(n)]))


def batch(members: int, threads: int) -> Contender:
    envs = gym.make_vec(ID, members, engine="fast", threads=threads, timing=TIMING)
    actions = [np.tile([phase, *MODES], (members, 1)) for phase in range(4)]
    envs.reset(seed=SEED, options={"modes": MODES})
    return Contender(lambda n: envs.step(actions[phase_at(n)]))


def network(scenario: str, actions: np.ndarray) -> Contender:
    """``parallel_env`` on SUMO."""
    env = dynalane.parallel_env(scenario, timing=TIMING, sumo_args=["--no-warnings"])
    env.reset(seed=SEED)
    by_agent = [dict(zip(env.agents, step, strict=True)) for step in actions]
    return Contender(lambda n: env.step(by_agent[n]))


def inputs(scenario: str, steps: int, folder: Path) -> tuple[dict[str, str], States, np.ndarray]:
    """SUMO's options, and the signal states and the actions that the rules make of the fixed cycle."""
    world = World([dynalane.load_scenario(scenario, timing=TIMING)], "fast")
    world.reset({0: SEED})
    modes = MODES if scenario == "tidal" else [0] * world.shape.dynamic_lanes
    world.start_in(modes)
    signals = world.episodes[0].network.signals
    asked = ([[phase_at(n, len(signal.phases)), *modes] for signal in signals] for n in range(steps))
    actions = np.array([world.step(action).applied for action in asked])
    return plain_options(scenario, modes, folder), signal_states(scenario, actions, TIMING), actions


def sumo_rl(options: dict[str, str], fastest: bool) -> Contender:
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
    return Contender(
        lambda n: env.step({name: cycle[phase_at(n, len(cycle))] for name, cycle in cycles.items()})
    )


def reset_ms(scenario: str) -> float:
    with gym.make(ID, scenario=scenario) as env:
        env.reset(seed=0)
        began = time.perf_counter()
        for seed in range(10):
            env.reset(seed=seed)
        return (time.perf_counter() - began) * 100


def junction_table(folder: Path, steps: int = 720) -> None:
    options, states, _ = inputs("tidal", steps, folder)
    contenders = {
        "sumo-rl as installed": (sumo_rl, options, False),
        "sumo-rl at its fastest": (sumo_rl, options, True),
        "libsumo alone": (bare, options, states),
        "gym.make, SUMO": (single, "sumo"),
        "gym.make, fast": (single, "fast"),
        "make_vec(64), 1 thread": (batch, 64, 1),
        "make_vec(256), 1 thread": (batch, 256, 1),
        "make_vec(256), 2 threads": (batch, 256, 2),
        "make_vec(1024), 1 thread": (batch, 1024, 1),
    }
    rates = {
        name: result.rate * (contenders[name][1] if contenders[name][0] is batch else 1)
        for name, result in race(contenders, steps).items()
    }
    print(f"{'tidal':<28}{'steps/s':>10}{'x sumo-rl':>12}{'x its fastest':>15}{'x libsumo':>12}")
    for name, rate in rates.items():
        first, second, third = (rate / rates[other] for other in list(rates)[:3])
        print(f"{name:<28}{rate:>10,.0f}{first:>12.1f}{second:>15.2f}{third:>12.2f}")
    with process() as pool:
        tidal_ms, day_ms = pool.map(reset_ms, ["tidal", "day"])
    print(f"reset on SUMO: tidal {tidal_ms:.0f} ms, day {day_ms:.0f} ms")


def network_table(folder: Path, scenarios: list[str]) -> None:
    print(f"{'on SUMO':<14}{'steps/s':>9}{'x sumo-rl at its fastest':>26}{'x libsumo':>11}")
    for scenario in scenarios:
        steps = 720 if scenario.endswith(".sumocfg") else 144
        options, states, actions = inputs(scenario, steps, folder)
        contenders = {
            "ours": (network, scenario, actions),
            "theirs": (sumo_rl, options, True),
            "bare": (bare, options, states),
        }
        ours, theirs, limit = (result.rate for result in race(contenders, steps).values())
        print(f"{Path(scenario).stem:<14}{ours:>9.0f}{ours / theirs:>26.2f}{ours / limit:>11.2f}")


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
