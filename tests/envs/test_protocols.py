"""The benchmarks' protocols, and the restriction to basic phases."""

import itertools

import gymnasium as gym
import pytest

import dynalane
from dynalane.errors import InputError


@pytest.mark.parametrize(
    ("protocol", "phases", "yellow_red_green"), [("resco", 8, [3, 0, 7]), ("cityflow", 4, [3, 2, 10])]
)
def test_every_step_is_a_free_choice_with_the_protocols_change(protocol, phases, yellow_red_green, tmp_path):
    log = tmp_path / "states.xml"
    event = tmp_path / "event.add.xml"
    env = gym.make("dynalane/Intersection-v0", lanes="L S R", protocol=protocol)
    signal = env.unwrapped.signal_ids[0]
    event.write_text(
        f'<additional><timedEvent type="SaveTLSStates" source="{signal}" dest="{log}"/></additional>'
    )
    env = gym.make("dynalane/Intersection-v0", lanes="L S R", protocol=protocol, sumo_args=["-a", str(event)])
    env.reset(seed=0)
    assert env.action_space.nvec.tolist() == [phases]
    for phase in [0] * 20 + [1]:  # far longer than the usual maximum red
        assert env.step(phase)[4]["action_mask"].all()
    env.close()
    states = [
        line.split('state="')[1].split('"')[0]
        for line in log.read_text().splitlines()
        if "<tlsState " in line
    ]
    seconds = [len(list(run)) for _, run in itertools.groupby(states)]
    assert seconds == [20 * sum(yellow_red_green), *filter(None, yellow_red_green)]


def test_basic_phases_are_the_four_pairs_and_own_settings_lie_over_a_protocol():
    env = gym.make(
        "dynalane/Network-v0",
        scenario="corridor-2",
        engine="fast",
        protocol="RESCO",
        phases="basic",
        timing={"yellow_s": 4},
    )
    env.reset(seed=0)
    spec = env.unwrapped.junction_spec
    assert [phase.name for phase in spec.signals[1].phases] == [
        "N+S straight",
        "E+W straight",
        "N+S left",
        "E+W left",
    ]
    assert (spec.timing["step_s"][0], spec.timing["yellow_s"][0]) == (10, 4)
    assert spec.expected(1).per_hour.any()
    with pytest.raises(InputError, match="resco or cityflow"):
        dynalane.load_scenario("tidal", protocol="sumo-rl")
