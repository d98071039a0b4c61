"""What every kind of environment must do alike: single, vector, SB3 and PettingZoo, for a junction or a network."""

import copy
import doctest
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

import dynalane
from dynalane.envs import single
from dynalane.envs.sb3 import Sb3VecEnv
from dynalane.envs.wrappers import DiscreteAction
from dynalane.errors import InputError
from dynalane.sumo_networks.tools import run_tool

JUNCTION = "dynalane/Intersection-v0"
NETWORK = "dynalane/Network-v0"
KINDS = ["junction", "network", "junctions", "networks", "sb3", "parallel"]
every_kind = pytest.mark.parametrize("kind", KINDS)


class Driver:
    """Drives any kind of environment on one junction, and returns what its last member gives."""

    def __init__(self, kind, discrete=False, **settings):
        settings = {"scenario": "tidal", "engine": "fast", "duration_s": 50, **settings}
        self.kind = kind
        self.leading = {"network": (1,), "junctions": (2,), "networks": (2, 1), "sb3": (2,)}.get(kind, ())
        name = NETWORK if kind.startswith("network") else JUNCTION
        if kind == "sb3":
            self.env = Sb3VecEnv(2, discrete=discrete, **settings)
            return
        if kind == "parallel":
            self.env = dynalane.parallel_env(**settings)
        elif kind.endswith("s"):
            self.env = gym.make_vec(name, 2, **settings)
        else:
            self.env = gym.make(name, **settings)
        self.env = DiscreteAction(self.env) if discrete else self.env

    def reset(self, seed=1, **options):
        first = seed - 1 if self.leading[:1] == (2,) else seed
        if self.kind == "sb3":
            self.env.seed(first)
            self.env.set_options(options)
            return self.last(self.env.reset())
        observations, self.info = self.env.reset(seed=np.int64(first), options=options)
        return self.last(observations)

    def step(self, action):
        """The observation, the reward, whether the episode ended, and then its measures."""
        if self.kind == "parallel":
            seen, reward, _, ended, self.info = self.env.step(dict.fromkeys(self.env.agents, action))
            return self.last(seen), self.last(reward), self.last(ended), self.last(self.info).get("metrics")
        actions = np.broadcast_to(action, self.leading + np.shape(action)) if self.leading else action
        seen, reward, *_, ended, self.info = self.env.step(actions)
        ended = bool(np.ravel(ended)[-1])
        if self.kind == "sb3":
            seen = self.info[-1].get("terminal_observation", self.last(seen))
            return seen, reward[-1], ended, self.info[-1].get("metrics")
        metrics = {name: np.ravel(values)[-1] for name, values in self.info.get("metrics", {}).items()}
        return self.last(seen), np.ravel(reward)[-1], ended, metrics

    def last(self, values):
        if self.kind == "parallel":
            return values[self.env.possible_agents[-1]]
        if isinstance(values, dict):
            return {name: self.last(array) for name, array in values.items()}
        return values[(-1,) * len(self.leading)]

    def sample(self):
        """An action drawn under the mask that the environment gave."""
        if self.kind == "parallel":
            return self.env.action_space(self.env.agents[0]).sample(mask=self.last(self.info)["action_mask"])
        if self.kind == "sb3":
            return self.env.action_space.sample(mask=self.env.action_masks()[-1])
        actions = self.env.action_space.sample(mask=self.info["action_mask"])
        assert actions in self.env.action_space
        return self.last(actions)


def play(driver, steps):
    return [driver.step([step // 3 % 4, 1, 0, 1, 0]) for step in range(steps)]


def named(observation):
    return single.IntersectionEnv(engine="fast").view(observation)


@every_kind
def test_every_kind_plays_the_same_episode_to_its_step_limit(kind):
    limited = Driver(kind, duration_s=600, max_episode_steps=20)
    short = Driver("junction", duration_s=100)
    for driver in (limited, short):
        assert named(driver.reset(seed=4, modes=[1, 0, 1, 0])).mode.tolist() == [1, 0, 1, 0]
    for ours, theirs in zip(play(limited, 20), play(short, 20), strict=True):
        assert (ours[0] == theirs[0]).all() and ours[1:3] == pytest.approx(theirs[1:3])
    assert ours[2] and theirs[3]["demand"] > 50 and theirs[3].items() <= ours[3].items()


@every_kind
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def test_a_copy_goes_on_as_its_original_does_and_apart_from_it(kind, clone):
    original = Driver(kind, scenario="surge", start="00:10")
    original.reset()
    play(original, 4)
    twin = clone(original)
    ours = play(twin, 6)
    theirs = play(original, 6)
    assert [step[2] for step in ours] == [False] * 5 + [True]
    assert (ours[-1][0] == theirs[-1][0]).all() and ours[-1][3] == theirs[-1][3]


@every_kind
def test_wrong_input_is_refused_and_the_episode_goes_on(kind):
    driver = Driver(kind)
    for modes in ([2, 0, 0, 0], [0.5, 0, 0, 0], [1], 1, ["left"] * 4, [[1, 0, 1, 0]] * 3):
        with pytest.raises(InputError, match="modes"):
            driver.reset(modes=modes)
    with pytest.raises(InputError, match="not 'mode'"):
        driver.reset(mode=[1, 0, 1, 0])
    driver.reset()
    for action in ([0.5, 0, 0, 0, 0], [-1, 0, 0, 0, 0], [0, 2, 0, 0, 0], [0, 0], [np.nan] * 5, ["0"] * 5, 3):
        with pytest.raises(InputError, match="An action"):
            driver.step(action)
    assert named(driver.step([0.0, 0, 0, 0, 1.0])[0]).elapsed_s == 5


@every_kind
def test_a_users_function_of_the_wrong_shape_is_refused(kind):
    for observation in (lambda seen: seen.waiting[0], lambda seen: None, lambda seen: {"a": 1}, "flat"):
        with pytest.raises(InputError, match="`observation`"):
            Driver(kind, observation=observation)
    changing = Driver(kind, observation=lambda seen: seen.waiting[:, : 1 + int(seen.elapsed_s[0])])
    wide = Driver(kind, reward=lambda seen, _: -seen.waiting)
    for driver, cause in ((changing, "keep its shape"), (wide, "`reward` must return one number")):
        driver.reset()
        with pytest.raises(InputError, match=cause):
            play(driver, 1)


@every_kind
def test_dict_observations_and_bare_phases(kind):
    def observation(seen):
        return {"bands": seen.moving, "clock": seen.elapsed_s[:, None], "phase": seen.phase}

    driver = Driver(kind, lanes="L S R", observation=observation)
    driver.reset()
    seen, _, ended, _ = [driver.step(3) for _ in range(10)][-1]
    assert ended and seen["clock"] == [50] and seen["phase"].argmax() == 3 and seen["bands"].shape == (12, 6)
    if kind not in ("parallel", "sb3"):
        assert driver.env.reset()[0] in driver.env.observation_space


@every_kind
@pytest.mark.parametrize("discrete", [False, True])
def test_what_is_sampled_under_the_mask_is_applied(kind, discrete):
    driver = Driver(kind, discrete, duration_s=1000)
    driver.reset()
    phases = set()
    for _ in range(90):
        action = driver.sample()
        seen = named(driver.step(action)[0])
        expected = np.unravel_index(action, (8, 2, 2, 2, 2)) if discrete else action
        assert [seen.phase.argmax(), *seen.target_mode] == list(expected)
        phases.add(seen.phase.argmax())
    assert len(phases) > 3
    for number in (-1, 128, 1.5) * discrete:
        with pytest.raises(InputError, match="from 0 to 127"):
            driver.step(number)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_episode_steps": 0}, "`max_episode_steps` is 1 or more"),
        ({"threads": 1.5}, "`threads` is a whole number"),
        ({"duration_s": 99.5}, "`duration_s` is a whole number"),
        ({"scale": "2"}, "`scale` is a number"),
        ({"timing": 5}, "Timing is given as a dict"),
        ({"days": "2024-05-01..2024-05-09"}, "`days` is a first and a last day"),
        ({"end": "00:00"}, "must end after it starts"),
        ({"autoreset_mode": "never"}, "`autoreset_mode` is one of"),
        ({"members": [{}]}, "`members` needs"),
        ({"signals": ["nowhere"]}, "`signals` must be some of"),
        ({"scenario": "corridor"}, "Use dynalane/Network-v0"),
    ],
)
def test_a_setting_that_cannot_be_obeyed_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        gym.make_vec(JUNCTION, 2, engine="fast", **settings)


def test_vector_seeds_modes_and_calls_reach_each_member():
    members = [{}, {"timing": {"hold_s": 60}}, {"scale": None}]
    envs = gym.make_vec(JUNCTION, 3, engine="fast", scale=0.5, timing={"step_s": 10}, members=members)
    envs.reset(seed=np.array([7, 7, 7]), options={"modes": np.eye(3, 4)})
    for _ in range(12):
        observations, *_, info = envs.step(np.eye(3, 5, 1))
    assert envs.view(observations).elapsed_s.tolist() == [120] * 3
    assert [spec.timing["hold_s"].item() for spec in envs.get_attr("junction_spec")] == [300, 60, 300]
    demands = [metrics["demand"] for metrics in envs.call("metrics")]
    assert demands[0] == demands[1] < 0.7 * demands[2]
    assert (np.array(envs.call("action_masks")) == info["action_mask"]).all()
    assert (envs.state() == observations).all() and envs.state() in envs.state_space
    seen = envs.view(envs.reset(options={"reset_mask": np.arange(3) == 1, "modes": [1, 1, 1, 1]})[0])
    assert seen.mode.tolist() == [[1, 0, 0, 0], [1, 1, 1, 1], [0, 0, 1, 0]]
    envs.set_attr("label", ["a", "b", "c"])
    assert envs.get_attr("label") == ("a", "b", "c")
    with pytest.raises(InputError, match="`scale` is fixed"):
        envs.set_attr("scale", 2)
    with pytest.raises(InputError, match="`reset_mask` needs a flag for each"):
        envs.reset(options={"reset_mask": [0, 2]})


def test_same_step_autoreset_keeps_a_dict_observation():
    settings = {"observation": lambda seen: {"clock": seen.elapsed_s}, "duration_s": 5, "engine": "fast"}
    envs = gym.make_vec(NETWORK, 2, scenario="tidal", autoreset_mode=AutoresetMode.SAME_STEP, **settings)
    envs.reset()
    observations, *_, info = envs.step(envs.action_space.sample())
    assert observations["clock"].tolist() == [[0], [0]] and info["final_obs"][1]["clock"].tolist() == [5]


def test_sb3_gets_each_episodes_return_and_can_call_any_method():
    envs = Sb3VecEnv(2, engine="fast", members=[{"duration_s": 60}, {"duration_s": 100}])
    model = PPO("MlpPolicy", envs, n_steps=40, batch_size=80, n_epochs=1).learn(80)
    assert [episode["l"] for episode in model.ep_info_buffer] == [12, 20, 12, 12, 20]
    queues = []

    def note(names, _):
        queues.extend([names["info"]["metrics"]["queue"]] if names["done"] else [])

    returns, lengths = evaluate_policy(model, envs, 4, return_episode_rewards=True, callback=note)
    assert min(queues) > 0 and returns == pytest.approx(-np.multiply(queues, lengths))
    assert envs.env_method("render") == envs.env_method("close") == [None, None]
    assert envs.env_method("metrics", indices=1)[0]["unfinished"] >= 0 and not envs.has_attr("nothing")


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    """Settings for a row of three signals, the last with more phases than the others."""
    folder = tmp_path_factory.mktemp("town")
    places = {"a": (0, 0), "b": (200, 0), "c": (400, 0)}
    ends = {
        "w": (-200, 0),
        "e": (600, 0),
        "an": (0, 200),
        "bn": (200, 200),
        "cn": (400, 200),
        "cs": (400, -200),
    }
    nodes = [
        f'<node id="{name}" x="{x}" y="{y}" type="{"traffic_light" if name in places else "priority"}"/>'
        for name, (x, y) in (places | ends).items()
    ]
    roads = [
        ("w", "a"),
        ("a", "b"),
        ("b", "c"),
        ("c", "e"),
        ("a", "an"),
        ("b", "bn"),
        ("c", "cn"),
        ("c", "cs"),
    ]
    edges = [
        f'<edge id="{start}-{end}" from="{start}" to="{end}" numLanes="{3 if "c" in road else 1}"/>'
        for road in roads
        for start, end in (road, road[::-1])
    ]
    flows = [
        f'<flow id="{n}" from="{start}" to="{end}" begin="0" end="600" period="5"/>'
        for n, (start, end) in enumerate([("w-a", "c-e"), ("bn-b", "a-w"), ("cs-c", "c-cn"), ("an-a", "a-w")])
    ]
    for name, tag, parts in (("nod", "nodes", nodes), ("edg", "edges", edges), ("rou", "routes", flows)):
        (folder / f"town.{name}.xml").write_text(f"<{tag}>{''.join(parts)}</{tag}>")
    run_tool(
        "netconvert",
        "--tls.layout=incoming",
        "-n",
        "town.nod.xml",
        "-e",
        "town.edg.xml",
        "-o",
        "town.net.xml",
        cwd=folder,
    )
    scenario = dynalane.load_scenario(folder / "town.net.xml", routes=folder / "town.rou.xml", duration_s=100)
    return {"scenario": scenario}


def test_a_network_has_each_signals_own_phases_and_the_networks_reward(town):
    with gym.make(NETWORK, **town) as env:
        phases = [len(signal.phases) for signal in town["scenario"].networks()[0].signals]
        assert env.action_space.nvec.tolist() == [[count] for count in phases] and phases[0] < phases[2]
        assert env.unwrapped.neighbours == {"a": ["b"], "b": ["a", "c"], "c": ["b"]}
        observations, info = env.reset(seed=0)
        with pytest.raises(InputError, match="phase below"):
            env.step([phases[0], 0, 0])
        numbered = DiscreteAction(env)
        assert (numbered.action_masks() == info["action_mask"]).all()
        rewards = []
        for _ in range(20):
            observations, reward, _, ended, info = numbered.step(numbered.action_space.sample())
            rewards.append(reward)
        assert ended and -np.mean(rewards) == pytest.approx(info["metrics"]["queue"]) != 0
        assert len(set(info["rewards"])) > 1 and (env.unwrapped.state() == observations.ravel()).all()
        assert env.unwrapped.sumo.vehicle.getIDCount() > 0 and env.unwrapped.sumo.simulation.getTime() == 100
        assert {row["signal"] for row in env.unwrapped.breakdown()} == {"a", "b", "c"}
        check_env(env.unwrapped, skip_render_check=True)


def test_rows_are_the_same_in_every_kind_of_network_environment(town):
    settings = {**town, "signals": ["c", "a"]}
    chosen = np.random.default_rng(0).integers(2, size=(20, 2))
    many = dynalane.parallel_env(**settings)
    many.reset(seed=6)
    for c, a in chosen:
        seen, rewards, *_ = many.step({"a": a, "c": [c]})
    assert many.state() in many.state_space and (many.state().reshape(3, -1)[2] == seen["c"]).all()
    assert many.neighbours == {"c": [], "a": []}
    many.close()
    envs = gym.make_vec(NETWORK, 2, **settings)
    envs.reset(seed=5)
    observations, *_, info = [envs.step([action, action]) for action in chosen][-1]
    envs.close()
    assert (observations[1] == [seen["c"], seen["a"]]).all()
    assert info["rewards"][1].tolist() == [rewards["c"], rewards["a"]]
    rows = Sb3VecEnv(1, discrete=True, **settings)
    rows.seed(6)
    rows.reset()
    _, earned, dones, infos = [rows.step(action) for action in chosen][-1]
    rows.close()
    assert dones.tolist() == [True, True] and earned == pytest.approx(info["rewards"][1])
    assert (infos[1]["terminal_observation"] == seen["a"]).all()


def test_supersuit_and_ppo_train_on_whole_episodes_that_differ_between_copies():
    import supersuit
    from stable_baselines3.common.vec_env import VecMonitor

    rows = supersuit.pettingzoo_env_to_vec_env_v1(dynalane.parallel_env("corridor", duration_s=60))
    envs = supersuit.concat_vec_envs_v1(rows, 2, base_class="stable_baselines3")
    model = PPO("MlpPolicy", VecMonitor(envs), n_steps=24, batch_size=72, n_epochs=1).learn(144)
    seeds = {copied.par_env.world.episodes[0].seed for copied in envs.venv.vec_envs}
    envs.close()
    assert [episode["l"] for episode in model.ep_info_buffer] == [12] * 12 and len(seeds) == 2


def test_the_docstrings_examples_hold():
    results = doctest.testmod(single)
    assert results.attempted > 0 and not results.failed
