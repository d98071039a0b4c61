"""The fast engine beside bare libsumo and SUMO's mesoscopic mode, on whole maps. Use an otherwise idle machine.

python benchmarks/map_speed.py A.sumocfg B.sumocfg grid-4x4 ...

All run the same fixed-time plan, by Webster's formula. The fast engine's times include observations and rewards.
"""

import argparse
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
from race import SEED, STEP_S, Contender, bare, plain_options, race, signal_states

import dynalane
from dynalane.agents.rollout import play
from dynalane.envs.world import World

ID = "dynalane/Network-v0"
MESOSCOPIC = {"--mesosim": "true", "--meso-junction-control": "true"}


def fixed_plan(scenario: str, steps: int) -> np.ndarray:
    """The actions ``[step, signal, entry]`` that Webster's rule takes."""
    applied = []
    world = World([dynalane.load_scenario(scenario)], "fast", max_steps=steps)
    play(world, dynalane.make_controller("webster"), [SEED], lambda out: applied.append(out.applied))
    return np.array(applied)


def fast(scenario: str, actions: np.ndarray, members: int | None) -> Contender:
    """One environment, or a batch on one thread. Episodes are cut a step late, so that no reset is timed."""
    settings = {"scenario": scenario, "engine": "fast", "duration_s": (len(actions) + 1) * STEP_S}
    env = gym.make(ID, **settings) if members is None else gym.make_vec(ID, members, threads=1, **settings)
    env.reset(seed=SEED)
    world = env.unwrapped.world
    world.start_in(np.tile(actions[0, :, 1:], (members or 1, 1)))
    plan = list(actions if members is None else actions[:, None].repeat(members, axis=1))

    def vehicles() -> float:
        return float(np.mean([world.metrics(member)["unfinished"] for member in range(members or 1)]))

    return Contender(lambda n: env.step(plan[n]), vehicles)


def compare(scenario: str, members: int, steps: int, folder: Path) -> float:
    actions = fixed_plan(scenario, steps)
    options = plain_options(scenario, actions[0, 0, 1:].tolist(), folder)
    states = signal_states(scenario, actions, {})
    contenders = {
        "sumo": (bare, options, states),
        "mesoscopic": (bare, options | MESOSCOPIC, states),
        "batch": (fast, scenario, actions, members),
        "single": (fast, scenario, actions, None),
    }
    sumo, mesoscopic, batch, single = race(contenders, steps).values()
    times = batch.rate * members / sumo.rate
    nanoseconds = 1e9 / (batch.rate * members * STEP_S * batch.vehicles)
    print(
        f"{Path(scenario).parent.name or scenario:<16}{sumo.vehicles:>9.0f}{times:>9.0f}{single.rate / sumo.rate:>8.0f}"
        f"{batch.vehicles / sumo.vehicles - 1:>+8.0%}{nanoseconds:>11.1f}"
        f"{mesoscopic.rate / sumo.rate:>12.0f}{mesoscopic.vehicles / sumo.vehicles - 1:>+8.0%}",
        flush=True,
    )
    return times


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("maps", nargs="+")
    parser.add_argument("--members", type=int, default=64)
    parser.add_argument("--steps", type=int, default=720)
    arguments = parser.parse_args()
    print("Speeds are times libsumo alone; errors are in the mean number of vehicles on the road or waiting.")
    print(" " * 17 + "vehicles    batch  single   error  ns a move  mesoscopic   error")
    with tempfile.TemporaryDirectory() as scratch:
        ratios = [compare(name, arguments.members, arguments.steps, Path(scratch)) for name in arguments.maps]
    print(f"The batch's geometric mean: {np.exp(np.log(ratios).mean()):.0f}")
