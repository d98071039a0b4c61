import csv
import functools
import time

import numpy as np
import pytest
import torch

from dynalane.agents.catalogue import AGENTS
from dynalane.agents.learning.helpers import Helpers
from dynalane.agents.learning.learner import TrainingGround
from dynalane.agents.mtgad_plus.agent import MtGadPlus, MtGadPlusSettings
from dynalane.agents.mtgad_plus.learner import MtGadPlusLearner
from dynalane.agents.registry import make_controller
from dynalane.agents.rollout import play
from dynalane.agents.training import train
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World
from dynalane.errors import InputError
from dynalane.workers import cores

SHORT = {"scenario": "tidal", "end": "00:03"}


def small(agent):
    return {"envs": 8, "hidden": 8} | ({"steps": 8} if agent.startswith("sb3") else {"batch": 16})


@pytest.mark.parametrize("agent", AGENTS)
def test_agents_train_repeatably_resume_and_load_without_pickles(agent, tmp_path):
    def run(folder, steps=400, **more):
        return train(agent, tmp_path / folder, steps=steps, settings=small(agent), **SHORT, **more)

    first = run("a")
    assert run("b")["sha256"] == first["sha256"] != run("c", seed=1)["sha256"]
    assert 400 <= first["steps"] < 400 + 64
    second = run("a", 600, resume=True)
    assert second["steps"] >= 600
    assert second["log"][: len(first["log"])] == first["log"]
    suffixes = {path.suffix for path in (tmp_path / "a").iterdir() if path.is_file()}
    assert suffixes <= {".json", ".safetensors", ".csv", ""}
    assert any((tmp_path / "a" / "tensorboard").iterdir())
    with World([load_scenario(**SHORT)], "fast") as world:
        runs = [play(world, make_controller(str(tmp_path / "a")), [0]) for _ in range(2)]
    assert runs[0] == runs[1]
    assert runs[0][0]["arrived"] > 20


@pytest.mark.parametrize(
    ("agent", "columns"),
    [
        ("mtgad", ["loss", "phase_value", "lane_value"]),
        ("mtgad-plus", ["phase_critic_loss", "phase_value", "phase_entropy", "lane_entropy"]),
        ("sb3-ppo", ["policy_loss", "critic_loss", "entropy"]),
    ],
)
def test_the_log_has_losses_and_values_against_steps_and_time(agent, columns, tmp_path):
    train(agent, tmp_path, steps=400, settings=small(agent), **SHORT)
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert int(rows[-1]["steps"]) >= 400
    for column in ("trained_s", "queue", *columns):
        assert any(row[column] for row in rows), column


def test_no_model_or_file_of_the_users_is_replaced(tmp_path):
    def run(**more):
        return train("mtgad", tmp_path, **{"steps": 8, "settings": small("mtgad"), **SHORT, **more})

    (tmp_path / "log.csv").write_text("day,remark\n")
    for resume in (False, True):
        with pytest.raises(InputError, match="force=True"):
            run(resume=resume)
    assert (tmp_path / "log.csv").read_text() == "day,remark\n"
    run(force=True)
    with pytest.raises(InputError, match="resume=True"):
        run(force=True)
    with pytest.raises(InputError, match="other scenario"):
        run(scenario="balanced", resume=True)
    (tmp_path / "log.csv").write_text("day,remark\n")
    with pytest.raises(InputError, match="force=True"):
        run(steps=16, resume=True)


@pytest.mark.parametrize(
    ("agent", "arguments", "cause"),
    [
        ("mtgad-plus", {"settings": {"stickiness": 0.1}}, "no setting 'stickiness'"),
        ("sb3-dqn", {"settings": {"entropy": 0.1}}, "no setting 'entropy'"),
        ("sb3-ppo", {"settings": {"algorithm": "dqn"}}, "no setting 'algorithm'"),
        ("frap", {"settings": {"attention": False}}, "competition=false"),
        ("mtgad", {"settings": {"lane_commit_s": 90}}, "multiple of lane_every_s"),
        ("mtgad", {"settings": {"explore_lane": [2, 0]}}, "between 0 and 1"),
        ("mtgad", {"settings": {"memory": 1000}}, "memory must be at least"),
        ("mtgad", {"steps": 0}, "`steps`"),
        ("mtgad", {"init": "mtgad-plus"}, "kind mtgad-plus, not mtgad"),
    ],
)
def test_an_argument_that_cannot_be_obeyed_is_refused(agent, arguments, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        train(agent, tmp_path, **SHORT, **arguments)


@pytest.mark.skipif(cores() < 2, reason="needs two cores")
def test_a_helper_changes_the_same_weights_and_its_steps_count():
    ground = TrainingGround([load_scenario(**SHORT)], "fast", np.random.default_rng(0))
    settings = MtGadPlusSettings(**small("mtgad-plus"))
    network = MtGadPlus(settings).network
    before = network.phases.action.weight.clone()
    helpers = Helpers(1, ground, functools.partial(MtGadPlusLearner, settings))
    steps = 0
    with helpers.improving(network, 0):
        while steps < 1000:
            time.sleep(0.05)
            steps += helpers.report(0)
    assert not torch.equal(network.phases.action.weight, before)


def test_a_helpers_error_stops_the_training():
    helpers = Helpers(1, TrainingGround([], "fast", np.random.default_rng(0)), lambda ground: 1 / 0)
    with helpers.improving(torch.nn.Linear(1, 1), 0), pytest.raises(ZeroDivisionError):
        while True:
            time.sleep(0.05)
            helpers.report(0)


@pytest.mark.parametrize(
    ("agent", "more"),
    [("mtgad", {"jobs": 2}), ("mtgad-plus", {"jobs": 2, "engine": "sumo"}), ("mtgad-plus", {"jobs": 0})],
)
def test_jobs_that_cannot_be_used_are_refused(agent, more, tmp_path):
    with pytest.raises(InputError, match="`jobs`"):
        train(agent, tmp_path / "a", steps=100, **SHORT, **more)
