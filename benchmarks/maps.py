"""The shipped mtgad-plus against tuned rules on published maps, on SUMO and on seeds 0 to 4.

    python benchmarks/maps.py PART DATA --out runs/maps [--maps cologne1 hangzhou] [--agent runs/mine]

PART is one of:
    untrained   the agent as it is, against the best of the map's own programmes and the tuned rules
    trained     the same after five minutes of `train --init` on each map
    resco       the agent as it is under RESCO's protocol, beside the best published learner
    fidelity    the fast engine's delay against SUMO's, under those three controllers
    faults      a dead detector, or noise, on tidal and cologne8
    lanes       dynamic against fixed lanes, on a corridor and on Hangzhou widened

DATA holds the maps, as for protocols.py. Whatever is finished stays in --out, so a part can be resumed, or shared
among processes by --maps.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from kept_runs import CHOOSING_SEEDS, Place
from protocols import TABLES, find_map

import dynalane
from dynalane.agents.registry import make_controller
from dynalane.agents.rollout import play
from dynalane.envs.scenarios.grid_routes import GridRoutes
from dynalane.envs.world import World
from dynalane.experiments.statistics import Estimate
from dynalane.flows.drivers import Drivers
from dynalane.flows.flow_file import write_vehicles
from dynalane.flows.synthetic import tidal

MAPS = (
    *("cologne1", "cologne3", "cologne8", "ingolstadt1", "ingolstadt7", "ingolstadt21"),
    *("grid4x4", "arterial4x4", "hangzhou", "jinan", "bologna_acosta"),
)
WITHOUT_CHANCE = ("hangzhou", "jinan")  # every seed gives the same episode
RULES = ("webster", "actuated", "max-pressure", "advanced-mp")
RULES_ON_SUMO = 2
SEEDS = range(5)
TRAINING_S = 300
WORST_DETECTORS = 2
Rows = Iterator[list[str]]


def seeds_of(place: Place) -> range:
    return SEEDS[:1] if place.name in WITHOUT_CHANCE else SEEDS


def cell(place: Place, controller: str) -> str:
    """The mean delay, with the number of seeds that jammed."""
    runs = place.runs(controller, seeds_of(place))
    return f"{np.mean(runs['delay_s']):.1f}" + (
        f" ({sum(runs['jammed'])} jammed)" if any(runs["jammed"]) else ""
    )


def best_rule(place: Place, rules: tuple[str, ...] = RULES) -> str:
    """Of the rules that lead on the fast engine, the one with the least delay on SUMO."""
    return min(place.leaders(rules, RULES_ON_SUMO), key=lambda rule: place.delay_s(rule, seeds_of(place)))


def change(ours: list[float], theirs: list[float]) -> str:
    """The change in the mean, with its paired interval."""
    return Estimate.of(np.subtract(ours, theirs) / np.mean(theirs)).text("+.0%")


def against_rules(places: list[Place], agents: Iterator[str]) -> Rows:
    yield ["Map", "native", "Best rule", "Its delay", "Agent", "Against the better"]
    ratios = []
    for place, agent in zip(places, agents, strict=False):
        rule = best_rule(place)
        rivals = (place.runs(name, seeds_of(place))["delay_s"] for name in ("native", rule))
        theirs = min(rivals, key=np.mean)
        ours = place.runs(agent, seeds_of(place))["delay_s"]
        ratios.append(np.mean(ours) / np.mean(theirs))
        delays = [cell(place, name) for name in ("native", rule, agent)]
        yield [place.name, delays[0], rule.partition("(")[0], *delays[1:], change(ours, theirs)]
    yield ["Geometric mean", "", "", "", "", f"{np.exp(np.log(ratios).mean()) - 1:+.1%}"]


def trained_on(place: Place, agent: str) -> str:
    folder = place.folder / "trained" / place.name
    dynalane.train("mtgad-plus", folder, place.path, budget_s=TRAINING_S, init=agent, resume=True)
    return str(folder)


def under_resco(places: list[Place], agent: str) -> Rows:
    yield ["Map", "Agent", "Best published learner"]
    published = TABLES["resco"].published
    for place in (place for place in places if place.name in published):
        yield [
            place.name,
            cell(Place(place.folder, place.path, protocol="resco"), agent),
            published[place.name][1],
        ]


def fidelity(places: list[Place], agent: str) -> Rows:
    yield ["Map", "native", "Best rule", "Agent", "Same ranking", "Worst in arrived", "Jams, fast / SUMO"]
    for place in places:
        controllers = ("native", best_rule(place), agent)
        runs = [
            [place.runs(name, seeds_of(place), engine) for name in controllers] for engine in ("fast", "sumo")
        ]
        delays_s, arrived, jams = (
            np.array([[one[measure] for one in of_engine] for of_engine in runs])
            for measure in ("delay_s", "arrived", "jammed")
        )
        fast, sumo = np.median(delays_s, -1)
        yield [
            place.name,
            *(f"{error:+.1%}" for error in fast / sumo - 1),
            "Yes" if (fast.argsort() == sumo.argsort()).all() else "No",
            f"{max((np.divide(*np.median(arrived, -1)) - 1).tolist(), key=abs):+.1%}",
            f"{jams[0].sum()} / {jams[1].sum()}",
        ]


def with_faults(place: Place, agent: str, rules: tuple[str, ...]) -> Rows:
    """Every detector fails in turn on the fast engine. Those that suit the agent least then fail on SUMO."""
    signals = place.scenario.networks()[0].signals
    detectors = [f"{signal.id}:{movement.name}" for signal in signals for movement in signal.movements]
    scenarios = [dynalane.load_scenario(place.path, sensors={"dead": name}) for name in detectors]

    def delays_s(controller: str) -> list[float]:
        with World(scenarios, "fast", threads=1) as world:
            runs = play(world, make_controller(controller), [CHOOSING_SEEDS[0]] * len(scenarios))
        return [run["delay_s"] for run in runs]

    ratios = delays_s(agent) / np.min([delays_s(place.tuned(rule)) for rule in rules], 0)
    summary = f"{(ratios > 1).sum()} of {len(ratios)} lose; median {np.median(ratios) - 1:+.0%}"
    yield [place.name, "Each detector dead, fast engine", "", "", "", summary]
    worst = [{"dead": detectors[n]} for n in np.argsort(-ratios)[:WORST_DETECTORS]]
    for sensors in ({"noise": 0.3}, *worst):
        faulty = Place(place.folder, place.path, sensors=sensors)
        rule = best_rule(faulty, rules)
        delays = [faulty.runs(name, SEEDS)["delay_s"] for name in (agent, rule)]
        yield [
            place.name,
            str(sensors),
            rule.partition("(")[0],
            cell(faulty, rule),
            cell(faulty, agent),
            change(*delays),
        ]


def faults(out: Path, cologne8: Path, agent: str) -> Rows:
    yield ["Scenario", "Fault", "Best rule", "Its delay", "Agent", "Change"]
    yield from with_faults(Place(out, "tidal"), agent, tuple(f"{rule}+schedule" for rule in RULES))
    yield from with_faults(Place(out, cologne8), agent, RULES)


def tidal_hangzhou(out: Path, hangzhou: Path) -> Place:
    """Hangzhou's roads, widened, with the hour of the synthetic ``tidal-medium`` in which its tide turns."""
    folder = out / "maps" / "hangzhou-widened"
    if not folder.exists():
        dynalane.add_dynamic_lanes(hangzhou, folder, widen=True)
    network = dynalane.load_scenario(folder / hangzhou.name).networks()[0]
    routes, turns, vehicles = GridRoutes(network).draw(tidal(550, 180).window(1800, 5400), 0, 3600, Drivers())
    named = {n: (f"route{n}", route, turns[n]) for n, route in enumerate(routes)}
    write_vehicles(folder / "tidal.rou.xml", named, vehicles, Drivers())
    return Place(out, network.path, routes=[str(folder / "tidal.rou.xml")], duration_s=3600)


def lanes(out: Path, hangzhou: Path, agent: str) -> Rows:
    """The fixed lanes are the best of each junction's few best by Webster's delay, under the agent's phases."""
    yield ["Scenario", "Fixed lanes", "Dynamic lanes", "Change in delay", "Switches"]
    for place in (Place(out, "corridor-3-tidal"), tidal_hangzhou(out, hangzhou)):
        choices = [f"static(rank={rank})" for rank in range(4)]
        best = min(choices, key=lambda rule: place.runs(agent, CHOOSING_SEEDS[:1], "fast", rule)["delay_s"])
        fixed = place.runs(agent, SEEDS, lanes=best)
        dynamic = place.runs(agent, SEEDS)
        yield [
            place.name,
            *(f"{np.mean(runs['delay_s']):.1f} ({sum(runs['jammed'])} jammed)" for runs in (fixed, dynamic)),
            change(dynamic["delay_s"], fixed["delay_s"]),
            f"{np.mean(dynamic['lane_switches']):.0f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("untrained", "trained", "resco", "fidelity", "faults", "lanes"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--maps", nargs="+", choices=MAPS, default=MAPS)
    parser.add_argument("--agent", default="mtgad-plus")
    arguments = parser.parse_args()
    out = arguments.out
    agent = arguments.agent

    def path_of(name: str) -> Path:
        return find_map(name, arguments.data, out) or parser.error(f"{arguments.data} lacks {name}.")

    if arguments.part == "faults":
        rows = faults(out, path_of("cologne8"), agent)
    elif arguments.part == "lanes":
        rows = lanes(out, path_of("hangzhou"), agent)
    else:
        places = [Place(out, path_of(name)) for name in arguments.maps]
        rows = {
            "untrained": against_rules(places, (agent for _ in places)),
            "trained": against_rules(places, (trained_on(place, agent) for place in places)),
            "resco": under_resco(places, agent),
            "fidelity": fidelity(places, agent),
        }[arguments.part]
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
