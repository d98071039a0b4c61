import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from dynalane import checkpoints
from dynalane.agents.registry import make_controller
from dynalane.agents.training import train
from dynalane.envs.scenarios.load import load_scenario
from dynalane.envs.world import World
from dynalane.errors import InputError

FORMAT_1 = Path(__file__).with_name("format-1")
MODELS = sorted(path.name for path in FORMAT_1.iterdir() if path.is_dir())


def actions_of(folder):
    played = np.load(FORMAT_1 / "played.npz")
    with World([load_scenario("tidal", end="00:15")], "fast") as world:
        world.reset({0: 0})
        agent = make_controller(str(folder))
        agent.reset(world.spec(), 0)
    return np.array([agent.act(*step) for step in zip(played["observations"], played["masks"], strict=True)])


@pytest.mark.parametrize("name", MODELS)
def test_a_format_1_model_takes_the_actions_that_it_took(name):
    assert np.array_equal(actions_of(FORMAT_1 / name), np.load(FORMAT_1 / "played.npz")[name])


@pytest.mark.parametrize(
    ("name", "agent", "today"), [("q-learning-mtgad-plus", "mtgad-plus", "frap"), ("mtgad", "mtgad", "mtgad")]
)
def test_a_format_1_model_resumes(name, agent, today, tmp_path):
    model = shutil.copytree(FORMAT_1 / name, tmp_path / "model")
    before = checkpoints.describe(model)
    scenario = "random" if today == "frap" else load_scenario("tidal", end="00:10")
    after = train(agent, model, scenario, steps=before["steps"] + 200, resume=True)
    assert (after["format"], after["kind"]) == (checkpoints.FORMAT, today)
    assert after["steps"] > before["steps"]
    assert after["log"][0][:3] == before["log"][0]
    assert after["settings"]["gamma_phase"] == before["settings"]["gamma_phase"]
    assert len(actions_of(model)) == 180


def test_a_damaged_model_is_refused(tmp_path):
    model = shutil.copytree(FORMAT_1 / "mtgad", tmp_path / "model")
    index = model / checkpoints.INDEX
    record = json.loads(index.read_text())
    for settings, cause in (({"hidden": 8}, "do not fit"), ({"lane_every_s": 0}, "bad settings")):
        index.write_text(json.dumps(record | {"settings": settings}))
        with pytest.raises(InputError, match=cause):
            make_controller(str(model))
    index.write_text(json.dumps(record))
    (weights,) = model.glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(InputError, match="truncated"):
        make_controller(str(model))
