import numpy as np
import pytest
import torch

from dynalane.agents.catalogue import agent_kind
from dynalane.agents.learning.inputs import BranchInput
from dynalane.agents.learning.learner import TrainingGround
from dynalane.agents.learning.predictor import HISTORY_MIN, HORIZON_MIN, ArrivalPredictor
from dynalane.agents.learning.replay import Replay
from dynalane.agents.mtgad.agent import MtGad, MtGadSettings
from dynalane.agents.mtgad.learner import MtGadLearner, joint_loss
from dynalane.agents.registry import make_controller
from dynalane.agents.rollout import play
from dynalane.agents.training import train
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World

KINDS = ("mtgad", "mtgad-plus", "frap")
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


@pytest.mark.parametrize("kind", KINDS)
def test_scores_turn_with_the_junction(kind):
    torch.manual_seed(0)
    agent, twin = (agent_kind(kind).controller(agent_kind(kind).defaults) for _ in range(2))
    moments = []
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
    agent, world = MtGad(MtGadSettings()), World([load_scenario()], "fast")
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


def test_the_loss_is_the_papers_on_a_worked_example():
    # With r = -2, the target is -2 + 0.5 * 0.8 * -10 + 0.5 * 0.99 * -40 = -25.8, and Q is (-10.4 - 40.4) / 2 = -25.4.
    phase_error = torch.tensor([-10.4 - (-2 + 0.8 * -10)])
    lane_error = torch.tensor([-40.4 - (-2 + 0.99 * -40)])
    assert joint_loss(phase_error, lane_error, 0).item() == pytest.approx(0.4**2 / 2, rel=1e-3)
    # Value that has drifted from one branch to the other shows only in the split.
    assert joint_loss(torch.tensor([0.5]), torch.tensor([-0.5]), 0) == 0
    assert joint_loss(torch.tensor([0.25]), torch.tensor([-0.25]), 1) == 0.25**2 / 2


def test_replay_sums_rewards_to_the_next_choice_and_stops_at_an_episodes_end():
    memory = Replay(64, 1, steps=2, slack=2)
    for row, free in enumerate([1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1]):
        number = torch.tensor([[float(row)]])
        state = BranchInput(number, number, number, number, torch.tensor([[[True, bool(free)]]]), number)
        memory.add(state, torch.zeros(1, 1), np.array([10.0 * row]), 0.5, row == 4)
    sample = memory.sample(np.random.default_rng(0), 50)
    targets = sample.reward + sample.discount * sample.after.movements[:, 0]
    assert dict(zip(sample.before.movements[:, 0].tolist(), targets.tolist(), strict=True)) == {
        0: 10 + 10 + 7.5 + 3 / 8,
        3: 40 + 4 / 2,
        5: 60 + 35 + 7 / 4,
        6: 70 + 40 + 8 / 4,
    }


def test_a_sampled_phase_was_chosen_while_its_lane_decision_stood():
    settings = MtGadSettings(envs=4, lane_commit_s=120, memory=1000, updates=0.01)
    learner = MtGadLearner(
        settings, TrainingGround([load_scenario(end="00:07")], "fast", np.random.default_rng(0))
    )
    agent = learner.agent
    phase_input = agent.phase_input
    lane_input = agent.lane_input

    def stamped(given, decisions):
        return given._replace(log_traffic=10.0 * decisions + torch.arange(4.0)[:, None])

    agent.lane_input = lambda: stamped(lane_input(), learner.lane_memory.rows + 1)
    agent.phase_input = lambda: stamped(phase_input(), learner.lane_memory.rows)
    outcomes = learner.learn(lambda: 0.0)
    for _ in range(400):  # several episodes, and more than the memory holds
        next(outcomes)
    phases, lanes = learner.sample(256)
    assert (phases.before.log_traffic.view(32, 8) == lanes.before.log_traffic).all()
    assert len(lanes.before.log_traffic.unique()) > 15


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


@pytest.mark.parametrize("kind", ["mtgad-plus", "frap"])
def test_it_learns_to_serve_the_only_traffic(kind, tmp_path):
    (tmp_path / "toy.toml").write_text("[demand]\nperiods = [{minutes=5, E.left=700, W.left=700}]")
    scenario = load_scenario(tmp_path / "toy.toml")
    settings = {"envs": 16, "batch": 64, "gamma_phase": 0.8}
    train(kind, tmp_path / "model", scenario, steps=11_000, settings=settings)

    def queue(controller):
        return np.mean([m["queue"] for m in play(World([scenario] * 4, "fast"), controller, [0, 1, 2, 3])])

    assert queue(make_controller(tmp_path / "model")) < 0.1 * queue(make_controller("random"))


def test_mtgad_learns_the_phases_and_the_lanes_that_the_traffic_needs(tmp_path):
    # One lane cannot carry either stream, so N needs its dynamic lane for left turns, and E for going straight.
    (tmp_path / "toy.toml").write_text("[demand]\nperiods = [{minutes=10, N.left=1200, E.straight=1200}]")
    scenario = load_scenario(tmp_path / "toy.toml", timing={"hold_s": 60})
    settings = {"envs": 64, "batch": 128, "hidden": 16, "learning_rate": 0.01, "lane_commit_s": 180}
    settings |= {
        "switch_margin": 0,
        "switch_evidence": 0,
        "gamma_phase": 0.9,
        "gamma_lane": 0.97,
        "phase_steps": 3,
    }
    train("mtgad", tmp_path / "model", scenario, steps=45_000, settings=settings)

    steps = []
    with World([scenario] * 4, "fast") as world:
        learned = play(world, make_controller(tmp_path / "model"), [0, 1, 2, 3], steps.append)
        unswitched = play(world, make_controller("actuated+queue(period_s=9999)"), [0, 1, 2, 3])
    north_left, east_left = np.mean([out.applied[:, 1:3] for out in steps[30:]], axis=(0, 1))
    assert north_left > 0.9
    assert east_left < 0.1
    assert sum(run["queue"] for run in learned) < 0.7 * sum(run["queue"] for run in unswitched)


@pytest.mark.parametrize(("kind", "share"), [("mtgad", 0.6), ("mtgad-plus", 0.55)])
def test_shipped_weights_beat_fixed_time_on_fixed_lanes(kind, share):
    world = World([load_scenario("tidal")] * 4, "fast")
    agent, rule = (
        sum(m["queue"] for m in play(world, make_controller(name), [0, 1, 2, 3]))
        for name in (kind, "webster+static")
    )
    assert agent < share * rule


@pytest.mark.parametrize("kind", ["mtgad", "mtgad-plus"])
def test_a_shipped_agent_leaves_lanes_alone_when_switching_cannot_help(kind):
    scenarios = [
        load_scenario("balanced", end="01:00"),
        load_scenario("day", start="11:00", end="12:00", lanes="L D S S R"),
        load_scenario("day", start="02:00", end="03:00", scale=0.2),
    ]
    seeds = list(range(64))
    world = World([scenario for scenario in scenarios for _ in seeds], "fast")
    runs = play(world, make_controller(kind), seeds * len(scenarios))
    switches = np.reshape([run["lane_switches"] for run in runs], (len(scenarios), len(seeds)))
    assert switches.mean(1).max() <= 1
