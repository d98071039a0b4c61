import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from dynalane import checkpoints
from dynalane.agents.mtgad.agent import MtGad
from dynalane.agents.mtgad.learner import joint_target
from dynalane.agents.mtgad.predictor import HISTORY_MIN, HORIZON_MIN, ArrivalPredictor
from dynalane.agents.mtgad.settings import PRESETS
from dynalane.agents.registry import learner_factory, make_controller
from dynalane.agents.replay import Replay, discounted
from dynalane.agents.rollout import play
from dynalane.agents.training import TrainingRun
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World
from dynalane.errors import InputError

torch.set_num_threads(1)


def turned(spec, observations, masks):
    """The same moment with the junction turned a quarter, so that N's traffic comes from E."""
    (signal,), seen = spec.signals, spec.view(observations)
    names = [movement.name for movement in signal.movements]
    source = [names.index(name.translate(str.maketrans("ESWN", "NESW"))) for name in names]
    phases = [1, 0, 3, 2, 7, 4, 5, 6]
    parts = (
        seen.movement_rows[:, source],
        np.roll(seen.lane_rows, 1, 1),
        seen.phase[:, phases],
        observations[:, -2:],
    )
    flags = masks[:, phases], np.roll(masks[:, 8:], 2, 1)
    return np.hstack([part.reshape(1, -1) for part in parts]), np.hstack(flags), phases


@pytest.mark.parametrize("kind", PRESETS)
def test_scores_turn_with_the_junction(kind):
    torch.manual_seed(0)
    agent, twin, moments = MtGad(PRESETS[kind]), MtGad(PRESETS[kind]), []
    world = World([load_scenario("day", start="08:00", end="08:10")], "fast")
    play(world, make_controller("actuated+random"), [0], moments.append)
    spec = world.spec()
    agent.reset(spec, 0)
    twin.network = agent.network
    twin.reset(spec, 0)
    for out in moments[:109]:
        agent.perceive(out.observation, out.mask)
        *moment, phases = turned(spec, out.observation, out.mask)
        twin.perceive(*moment)
    unmasked = (one.phase_input()._replace(allowed=torch.ones(1, 1, 8).bool()) for one in (agent, twin))
    q_phase, q_turned = (agent.network.phases(given)[0, 0] for given in unmasked)
    torch.testing.assert_close(q_turned, q_phase[phases])
    q_lane, q_turned = (agent.network.lanes(one.lane_input())[0] for one in (agent, twin))
    torch.testing.assert_close(q_turned, q_lane.roll(1, 0))
    assert len(q_phase.unique()) == 8 and len(q_lane[:, 1].unique()) > 1


def test_the_papers_groups():
    agent, world = MtGad(PRESETS["mtgad"]), World([load_scenario()], "fast")
    out = world.reset({0: 0})
    agent.reset(world.spec(), 0)
    agent.perceive(out.observation, out.mask)
    names = np.array([movement.name for movement in world.spec().signals[0].movements[:8]])
    straight, left = (
        [names[group].tolist() for group in mode[:3].numpy()] for mode in agent.lane_input().groups[0, 0]
    )
    assert straight == [["N straight"], ["N left"], ["S straight"]] and left == [
        ["N left"],
        ["N straight"],
        ["S left"],
    ]
    assert agent.lane_input().groups[0, 0, 0, 3].sum() == 5
    served, rest = agent.phase_input().groups[0, 0, 0].numpy()
    assert names[served].tolist() == ["N straight", "S straight"] and (rest == ~served).all()


def test_the_two_discount_target_on_a_worked_example():
    # -2 + 0.5 * 0.8 * -10 + 0.5 * 0.99 * -40 = -25.8
    assert joint_target(*torch.tensor([-2.0, -10.0, -40.0]), 0.8, 0.99).item() == pytest.approx(-25.8)


def test_replay_sums_rewards_to_the_next_choice_and_stops_at_an_episodes_end():
    torch.manual_seed(0)
    memory = Replay(64, 1)
    for row, free in enumerate([1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1]):
        memory.add(
            [torch.tensor([row])],
            torch.zeros(1, 1),
            torch.tensor([10.0 * row]),
            torch.tensor([bool(free)]),
            row == 4,
        )
    sample = memory.sample(50, steps=2, slack=2)
    targets = dict(
        zip(sample.before[0].tolist(), discounted(sample, 0.5, sample.after[0].float()).tolist(), strict=True)
    )
    assert targets == {
        0: 0.5 * (10 + 10 + 7.5) + 3 / 8,
        3: 0.5 * 40 + 4 / 2,
        5: 0.5 * (60 + 35) + 7 / 4,
        6: 0.5 * (70 + 40) + 8 / 4,
    }


def test_the_predictor_beats_persistence_on_unseen_traffic():
    def minutes(count):
        levels = torch.rand(count, 2) * 12
        changed = torch.arange(HISTORY_MIN + HORIZON_MIN) > torch.randint(-20, HISTORY_MIN - 2, (count, 1))
        return torch.poisson(torch.where(changed, levels[:, :1], levels[:, 1:]))

    torch.manual_seed(0)
    predictor = ArrivalPredictor()
    optimizer = torch.optim.Adam(predictor.parameters(), 0.02)
    for _ in range(150):
        optimizer.zero_grad()
        predictor.loss(minutes(128)).backward()
        optimizer.step()
    past, future = minutes(4000).split([HISTORY_MIN, HORIZON_MIN], -1)
    guesses = predictor(past), past[:, -1], past[:, -HORIZON_MIN:].mean(-1), past.mean(-1)
    ours, *simple = ((guess - future.mean(-1)).square().mean() for guess in guesses)
    assert ours < min(simple)


def test_predictions_cannot_know_a_change_that_is_still_to_come(tmp_path):
    predictions = []
    for later in (100, 1500):
        (tmp_path / "s.toml").write_text(
            f"[demand]\nperiods = [{{minutes=8, N.left=600}}, {{minutes=4, N.left={later}}}]"
        )
        agent, seen = make_controller("mtgad"), []
        world = World([load_scenario(tmp_path / "s.toml")], "fast")
        play(
            world,
            agent,
            [0],
            lambda _, agent=agent, seen=seen: seen.append(agent.lane_input().movements[0, 1, 1].item()),
        )
        predictions.append(seen)
    assert (
        predictions[0][:97] == predictions[1][:97]
        and predictions[0][-1] < predictions[0][96] < predictions[1][-1]
    )


@pytest.mark.parametrize("kind", PRESETS)
def test_it_learns_to_serve_the_only_traffic(kind, tmp_path):
    (tmp_path / "toy.toml").write_text("[demand]\nperiods = [{minutes=5, E.left=700, W.left=700}]")
    scenario = load_scenario(tmp_path / "toy.toml")
    run = TrainingRun(kind, scenario, tmp_path, 1)
    run.random = np.random.default_rng(0)
    torch.manual_seed(0)
    learner = learner_factory(kind, {"envs": 16, "batch": 64, "gamma_phase": 0.8})(run)

    def queue(controller):
        return np.mean([m["queue"] for m in play(World([scenario] * 4, "fast"), controller, [0, 1, 2, 3])])

    step = 0
    outcomes = learner.learn(lambda: step / 700)
    for step in range(700):  # noqa: B007
        next(outcomes)
    assert queue(learner.agent) < 0.1 * queue(make_controller("random"))


@pytest.mark.parametrize(("kind", "share"), [("mtgad", 1.0), ("mtgad-plus", 0.55)])
def test_shipped_weights_beat_fixed_time_on_fixed_lanes(kind, share):
    world = World([load_scenario("tidal")] * 4, "fast")
    agent, rule = (
        sum(m["queue"] for m in play(world, make_controller(name), [0, 1, 2, 3]))
        for name in (kind, "webster+static")
    )
    assert agent < share * rule


@pytest.mark.parametrize("kind", ["mtgad-plus", "frap", "sb3-dqn", "sb3-ppo", "sb3-a2c", "sb3-maskable-ppo"])
def test_agents_train_resume_and_load_without_pickles(kind, tmp_path):
    scenario, build = load_scenario("tidal", end="00:05"), learner_factory(kind, {"envs": 8})
    first = TrainingRun(kind, scenario, tmp_path, 0.2).train(build)
    second = TrainingRun(kind, scenario, tmp_path, first["trained_s"] + 0.2).train(build, resume=True)
    assert second["steps"] > first["steps"] and second["log"][0] == first["log"][0]
    assert {path.suffix for path in tmp_path.iterdir() if path.is_file()} <= {
        ".json",
        ".safetensors",
        ".csv",
        "",
    }
    assert any((tmp_path / "tensorboard").iterdir())
    runs = [play(World([scenario], "fast"), make_controller(str(tmp_path)), [0]) for _ in range(2)]
    assert runs[0] == runs[1] and runs[0][0]["arrived"] > 50


def test_a_model_is_never_overwritten_mixed_up_or_loaded_damaged(tmp_path):
    scenario, build = load_scenario("tidal", end="00:05"), learner_factory("mtgad", {"envs": 4})
    TrainingRun("mtgad", scenario, tmp_path, 0.1).train(build)
    with pytest.raises(InputError, match="--resume"):
        TrainingRun("mtgad", scenario, tmp_path, 1).train(build)
    with pytest.raises(InputError, match="other scenario"):
        TrainingRun("mtgad", load_scenario("balanced"), tmp_path, 1).train(build, resume=True)
    index = tmp_path / checkpoints.INDEX
    record = json.loads(index.read_text())
    index.write_text(json.dumps(record | {"settings": {"hidden": 8}}))
    with pytest.raises(InputError, match="do not fit"):
        make_controller(str(tmp_path))
    (weights,) = tmp_path.glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(InputError, match="truncated"):
        make_controller(str(tmp_path))


def test_an_mtgad_plus_that_learned_q_values_still_plays_and_resumes(dynalane_cli, tmp_path):
    model = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "model")
    (run,) = play(World([load_scenario("tidal", end="00:30")], "fast"), make_controller(str(model)), [0])
    assert run["queue"] == pytest.approx(1.87, rel=0.1) and run["lane_switches"] == 2
    before = checkpoints.describe(model)
    dynalane_cli(
        "train", "mtgad-plus", "--out", model, "--resume", "--budget", f"{before['trained_s'] + 0.2}s"
    )
    after = checkpoints.describe(model)
    assert after["steps"] > before["steps"] and after["settings"].items() >= before["settings"].items()


def test_a_setting_that_would_be_ignored_is_refused():
    with pytest.raises(InputError, match="stickiness needs policy_gradient=false"):
        learner_factory("mtgad-plus", {"stickiness": 0.1})


def test_the_shipped_agent_leaves_lanes_alone_when_switching_cannot_help():
    scenarios = [
        load_scenario("balanced", end="01:00"),
        load_scenario("day", start="11:00", end="12:00", lanes="L D S S R"),
    ]
    runs = play(World(scenarios, "fast"), make_controller("mtgad-plus"), [0, 0])
    assert max(run["lane_switches"] for run in runs) <= 1
