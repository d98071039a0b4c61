import numpy as np
import pytest
import torch

from dynalane.agents.mtgad_plus.agent import MtGadPlus, MtGadPlusSettings
from dynalane.agents.mtgad_plus.costs import Costs
from dynalane.agents.mtgad_plus.surroundings import Surroundings
from dynalane.agents.registry import make_controller
from dynalane.agents.rollout import play
from dynalane.agents.training import train
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World
from dynalane.errors import InputError

torch.set_num_threads(1)
NORTH_SOUTH, EAST_WEST = 0, 1  # the phases that go straight


def corridor_of_two():
    """Its world, its first outcome, and the movement that runs through both junctions from the west."""
    world = World([load_scenario("corridor-2-balanced", lanes="L S S R", timing={"max_red_s": 900})], "fast")
    out = world.reset({0: 0})
    return world, out, [movement.name for movement in world.spec().signals[0].movements].index("W straight")


def test_a_queue_costs_as_much_after_it_is_pushed_downstream():
    world, _, _ = corridor_of_two()
    with_exits, without = (
        Costs(world, slow_weight=0, exit_weight=weight, tail_weight=0) for weight in (1, 0)
    )
    with_exits.start(world.spec().roads)
    without.start(world.spec().roads)
    for _ in range(60):
        out = world.step([[EAST_WEST], [NORTH_SOUTH]])
    queue = -out.reward
    assert without.after_step(queue).tolist() == pytest.approx(queue)
    first, second = world.spec().signals
    from_west = [m for m, movement in enumerate(second.movements) if movement.side == "W"]
    pushed = world.spec().view(out.observation).waiting[1, from_west].sum()
    assert pushed > 20
    assert (with_exits.after_step(queue)[0] - queue[0]) * len(first.stop_lanes) == pytest.approx(
        pushed, abs=2
    )


def features_after(world, out, actions, steps):
    agent = MtGadPlus(MtGadPlusSettings())
    agent.reset(world.spec(), 0)
    around = Surroundings(world.spec(), agent.signal)
    for _ in range(steps):
        out = world.step(actions)
        agent.perceive(out.observation, out.mask)
        around.perceive(out.observation, agent.now)
    return around.phase_features(), agent.signal.mains.argmax(-1)[0].tolist()


def test_it_sees_a_full_exit_and_its_neighbours_platoon():
    world, out, through = corridor_of_two()
    features, mains = features_after(world, out, [[EAST_WEST], [NORTH_SOUTH]], 170)
    m = mains.index(through)
    assert features["exit_fill"][0, m] > 0.4 > features["exit_fill"][1, m] == 0
    assert features["fill_ahead"][0, m] == features["approach_fill"][1, m] > 0.4
    assert features["green_ahead"][0, m] < 0
    assert features["released"][1, m] > 0 == features["released"][0, m]


def test_a_dead_detector_is_silent_and_the_one_opposite_stands_in():
    world = World([load_scenario("balanced", lanes="L S S R", sensors={"dead": "N straight"})], "fast")
    features, mains = features_after(world, world.reset({0: 0}), [[EAST_WEST]], 60)
    names = [world.spec().signals[0].movements[m].name for m in mains]
    assert [names[m] for m in np.flatnonzero(features["silence"][0] > 0.5)] == ["N straight"]
    assert names[features["unseen_rate"][0].argmax()] == "N straight"


def test_only_permitted_turns_see_oncoming_traffic(tmp_path):
    arms = "".join(f'[junction.{side}]\nlanes = "L S SR"\n' for side in "EW")
    arms += "".join(f'[junction.{side}]\nlanes = "L S SR"\nphasing = "permitted"\n' for side in "NS")
    (tmp_path / "j.toml").write_text(f'{arms}[demand]\npattern = "balanced"')
    world = World([load_scenario(tmp_path / "j.toml")], "fast")
    out = world.reset({0: 0})
    signal = world.spec().signals[0]
    red_for_them = [phase.name for phase in signal.phases].index("E+W straight")
    features, mains = features_after(world, out, [[red_for_them]], 20)
    oncoming = {signal.movements[m].name: features["oncoming"][0, n] for n, m in enumerate(mains)}
    assert oncoming["N left"] > 0 == oncoming["E left"]


def test_cropping_the_padding_changes_no_score():
    torch.manual_seed(0)
    agent = MtGadPlus(MtGadPlusSettings())
    world = World([load_scenario("towns-1-4", window_s=120)] * 4, "fast")
    play(world, agent, [0, 1, 2, 3])
    given = agent.phase_input()
    choices, movements = given.extent()
    rows = torch.nonzero((choices < 5) & (movements < given.weights.shape[1]))[:, 0]
    cropped = given.cropped(rows, int(choices[rows].max()), int(movements[rows].max()))
    assert cropped.groups.numel() < given.of(rows).groups.numel()
    torch.testing.assert_close(agent.phases(cropped), agent.phases(given)[rows, :, : choices[rows].max()])


def test_it_trains_and_resumes_on_several_scenarios(tmp_path):
    scenarios = [load_scenario("town-1", window_s=120), load_scenario("tidal", end="00:02", protocol="resco")]
    settings = {"envs": 12, "hidden": 8, "batch": 16}
    first = train("mtgad-plus", tmp_path / "a", scenarios, steps=700, settings=settings)
    assert [one["name"] for one in (first["scenario"], *first["more_scenarios"])] == ["town-1", "tidal"]
    assert train("mtgad-plus", tmp_path / "a", scenarios, steps=900, resume=True)["steps"] >= 900
    with pytest.raises(InputError, match="other more_scenarios"):
        train("mtgad-plus", tmp_path / "a", scenarios[:1], steps=1000, resume=True)
    with pytest.raises(InputError, match="Only mtgad-plus"):
        train("mtgad", tmp_path / "b", scenarios, steps=100)


def mean_delay_s(scenario, controller, seeds):
    runs = play(World([scenario] * len(seeds), "fast"), make_controller(controller), seeds)
    return np.exp(np.log([run["delay_s"] for run in runs]).mean())


def test_shipped_weights_beat_the_rules_in_towns_that_they_never_saw():
    scenario = load_scenario("towns-1000-1003", window_s=900)
    agent, *rules = (
        mean_delay_s(scenario, name, range(12)) for name in ("mtgad-plus", "actuated", "advanced-mp")
    )
    assert agent < 0.9 * min(rules)


def test_shipped_weights_cope_with_a_dead_detector():
    scenario = load_scenario("tidal", end="00:30", sensors={"dead": "E straight"})
    assert mean_delay_s(scenario, "mtgad-plus", range(2)) < 60


def test_a_full_approach_is_charged_for_the_queue_that_it_holds_up():
    world, _, _ = corridor_of_two()
    costs = Costs(world, slow_weight=0, exit_weight=0, tail_weight=1)
    costs.start(world.spec().roads)
    charged = []
    for _ in range(170):
        out = world.step([[EAST_WEST], [NORTH_SOUTH]])
        charged.append((costs.after_step(-out.reward).numpy() + out.reward) * 16)
    spec = world.spec()
    seen = spec.view(out.observation)
    bound_for_it = (seen.waiting + seen.backlog)[0, spec.feeds[0] == 1].sum()
    assert charged[10] == pytest.approx([0, 0], abs=1e-3)
    assert 0.2 * bound_for_it < charged[-1][1] <= bound_for_it + 1e-3


def test_a_green_into_a_full_exit_is_remembered_as_moving_no_one():
    world, out, through = corridor_of_two()
    free, mains = features_after(world, out, [[EAST_WEST], [EAST_WEST]], 240)
    world, out, through = corridor_of_two()
    blocked, _ = features_after(world, out, [[EAST_WEST], [NORTH_SOUTH]], 400)
    m = mains.index(through)
    assert blocked["discharge"][0, m] < -1.5 < -0.5 < free["discharge"][0, m]
    assert free["green_share"][0, m] == pytest.approx(2, abs=0.3)  # the maximum red takes a little
    assert blocked["green_share"][1, m] < 0.3


def test_shipped_weights_keep_an_overloaded_real_junction_moving(real_data):
    scenario = load_scenario(real_data / "networks/cologne1/cologne1.sumocfg", scale=1.9)
    agent, rule = (
        mean_delay_s(scenario, name, range(4))
        for name in ("mtgad-plus", "actuated(range_m=25,max_green_s=60,platoon=2)")
    )
    assert agent < 1.15 * rule


@pytest.mark.parametrize(("learning_rate", "is_undone"), [(1.0, True), (1e-6, False)])
def test_fine_tuning_that_does_harm_is_undone(learning_rate, is_undone, tmp_path):
    scenario = load_scenario("balanced", end="00:10")
    settings = {"envs": 8, "batch": 64, "learning_rate": learning_rate}
    record = train("mtgad-plus", tmp_path / "a", scenario, steps=1200, settings=settings, init="mtgad-plus")
    assert ("undone" in record) == (tmp_path / "a" / "rejected").exists() == is_undone
    shipped_s = mean_delay_s(scenario, "mtgad-plus", [0, 1])
    assert mean_delay_s(scenario, str(tmp_path / "a"), [0, 1]) == pytest.approx(shipped_s, rel=0.05)
    if is_undone:
        assert mean_delay_s(scenario, str(tmp_path / "a" / "rejected"), [0, 1]) > 1.1 * shipped_s
