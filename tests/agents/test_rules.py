import itertools

import numpy as np
import pytest

from dynalane.agents.heuristics.controller import RuleController
from dynalane.agents.heuristics.lanes import Static, cheapest_path
from dynalane.agents.heuristics.signals import AdvancedMaxPressure
from dynalane.agents.heuristics.tuning import tune
from dynalane.agents.registry import make_controller
from dynalane.agents.rollout import play
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World
from dynalane.errors import InputError


def watched(name, scenario, engine="fast", seed=0):
    """The measures, and the named view of every step."""
    steps = []
    with World([scenario], engine) as world:
        (measures,) = play(world, make_controller(name), [seed], lambda out: steps.append(out.observation[0]))
        return measures, world.spec().view(np.array(steps))


def scenario_of(tmp_path, demand, lanes="L D S R"):
    (tmp_path / "s.toml").write_text(f'lanes = "{lanes}"\n[demand]\nperiods = [{demand}]')
    return load_scenario(tmp_path / "s.toml")


def test_webster_on_a_worked_example(tmp_path):
    # Ratios 0.3, 0.15, 0.15, 0.15 of 1865 an hour: C = (1.5 * 20 + 5) / 0.25 = 140 s, held to 130; 110 s are split.
    scenario = scenario_of(
        tmp_path, "{minutes=60, N={straight=560, left=280}, E={straight=280, left=280}}", "L S R"
    )
    world, rules = World([scenario], "fast"), make_controller("webster")
    observation = world.reset({0: 0}).observation
    seen = world.spec().view(observation)
    rules.reset(world.spec(), 0)
    assert rules.signals.greens_s(0, seen.lanes, seen.mode)[0] == pytest.approx(
        [44, 22, 22, 22, 0, 0, 0, 0], abs=0.5
    )


def test_actuated_gaps_out_on_a_dynamic_lane_and_skips_empty_phases(tmp_path):
    scenario = scenario_of(tmp_path, "{minutes=15, N.left=500, E.straight=300}")
    _, seen = watched("actuated(max_green_s=60)+static", scenario, "sumo")
    greens = [(phase, 5 * len(list(run))) for phase, run in itertools.groupby(seen.phase.argmax(-1))][1:]
    assert seen.mode[:, 0].all() and {phase for phase, _ in greens} == {1, 2}
    assert np.median([seconds for phase, seconds in greens if phase == 2]) < 40


def test_max_pressure_takes_the_longest_queue():
    _, seen = watched("max-pressure(min_green_s=10)", load_scenario("tidal-light", end="00:20"))
    pressure = (seen.waiting + seen.backlog)[:, [[0, 4], [2, 6], [1, 5], [3, 7]]].sum(-1)
    free = (seen.green_s >= 10)[:-1] & (seen.age_s.max(-1) < 60)[:-1]
    taken = pressure[np.arange(len(free)), seen.phase.argmax(-1)[1:].clip(max=3)]
    assert free.sum() > 20 and (taken == pressure[:-1].max(-1))[free].all()


def test_the_schedule_follows_the_tide_and_leaves_balanced_traffic_alone():
    measures, seen = watched("advanced-mp+schedule", load_scenario("tidal"))
    assert seen.mode[[0, 700, 790]].tolist() == [[1, 0, 1, 0], [1, 0, 1, 0], [0, 1, 0, 1]]
    assert measures["lane_switches"] == 4
    assert watched("advanced-mp+schedule", load_scenario("balanced"))[1].mode.sum() == 0


def test_only_the_queue_rule_answers_a_surge():
    planned, reactive = (
        watched(f"advanced-mp(per_lane=1)+{rule}", load_scenario("surge"))[0]
        for rule in ("schedule", "queue(hysteresis=1.6,margin=2)")
    )
    assert (
        planned["lane_switches"] == 0 < reactive["lane_switches"]
        and reactive["queue"] < 0.8 * planned["queue"]
    )


def test_the_cheapest_path_is_the_cheapest_of_all():
    random = np.random.default_rng(0)
    costs, moves = random.random((5, 3)), random.random((3, 3)) * (1 - np.eye(3))

    def total(path):
        return costs[range(5), path].sum() + moves[path[:-1], path[1:]].sum()

    assert total(cheapest_path(costs, moves)) == pytest.approx(
        min(map(total, map(list, itertools.product(range(3), repeat=5))))
    )


def test_a_batch_with_its_own_parameters_matches_single_runs():
    scenario = load_scenario("tidal", end="00:10")
    batch = play(
        World([scenario] * 2, "fast"), RuleController(AdvancedMaxPressure(weight=[1, 6]), Static()), [3, 3]
    )
    assert batch == [watched(f"advanced-mp(weight={weight})", scenario, seed=3)[0] for weight in (1, 6)]


def test_tuning_helps_on_an_unseen_seed_and_keeps_what_was_stated():
    scenario = load_scenario("tidal-light", end="00:30")
    name = tune(RuleController.parse("max-pressure(per_lane=1)"), scenario).name
    assert "per_lane=1" in name and RuleController.parse(name).name == name
    assert watched(name, scenario)[0]["queue"] < watched("max-pressure(per_lane=1)", scenario)[0]["queue"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("webster+timetable", "no lane rule"),
        ("webster(cycle=3)", "no parameter 'cycle'"),
        ("webster(stretch=1,stretch=2)", "given twice"),
        ("best", "no controller"),
        ("nowhere:x", "no module"),
    ],
)
def test_a_mistaken_controller_is_named(name, cause):
    with pytest.raises(InputError, match=cause):
        make_controller(name)
