"""A benchmark's intervals, tables, curves and plots, from made-up episodes."""

import numpy as np
import pytest
from scipy import stats

from dynalane.errors import InputError
from dynalane.experiments.bench import plots, tables, typesetting
from dynalane.experiments.bench.curves import read_curve
from dynalane.experiments.bench.record import Played, Record
from dynalane.experiments.episodes import MEASURES
from dynalane.experiments.statistics import half_width

JAM = 600


def played(queues):
    """Episodes from each ``(scenario, label[, model])``'s queues by seed. A queue of ``JAM`` is a jam."""
    common = {"engine": "sumo", "trained_on_this_day": False, "format": 1, "versions": {}}
    return [
        Played(
            scenario=key[0],
            conditions={},
            label=key[1],
            name=key[-1],
            result=dict.fromkeys(MEASURES, queue)
            | common
            | {"seed": seed, "controller": key[-1], "scenario": {"synthetic": True}, "jammed": queue == JAM}
            | ({"jam": {"since_s": 90, "where": "junction J"}} if queue == JAM else {})
            | {"trace": {"minutes": [1, 2], "queue": [queue] * 2, "lanes": [], "modes": [[], []]}},
        )
        for key, own in queues.items()
        for seed, queue in enumerate(own)
    ]


def summed_up(queues):
    episodes = tables.episode_table(Record(format=1, played=played(queues)))
    return tables.summary_table(episodes), episodes


def test_changes_are_paired_against_each_scenarios_best_rule():
    queues = {("a", "webster"): [4, 8, 6], ("a", "actuated"): [2, 4, 3], ("a", "agent"): [1, 2.2, 1.4]}
    queues |= {("b", "webster"): [1, 2, 3], ("b", "actuated"): [5, 5, 5], ("b", "agent"): [2, 4, 6]}
    agent = summed_up(queues)[0].query("controller == 'agent'")
    logs = np.log(np.divide([1, 2.2, 1.4], [2, 4, 3]))
    assert agent["reference"].tolist()[:2] == ["actuated", "webster"]
    assert agent.iloc[0][["queue_change_low", "queue_change_high"]].tolist() == pytest.approx(
        np.expm1(stats.ttest_1samp(logs, 0).confidence_interval())
    )
    assert agent["queue_change"].iloc[2] == pytest.approx(np.sqrt(np.exp(logs.mean()) * 2) - 1)


def test_no_change_is_stated_to_or_from_a_mean_with_a_jam():
    queues = {("a", "webster"): [900, 900], ("a", "actuated"): [1, JAM], ("a", "agent"): [2, 3]}
    queues |= {("b", "webster"): [JAM, 1], ("b", "actuated"): [JAM, 2], ("b", "agent"): [2, 3]}
    summary, episodes = summed_up(queues)
    assert summary["jammed"].tolist() == [0, 1, 0, 1, 1, 0, 1, 2, 0]
    assert summary["reference"][0] == "webster"
    assert summary.filter(like="_change").notna().any(axis=1).tolist() == [True, False, True] + [False] * 6
    assert "- actuated jammed on seed 1, from 90 s, at junction J." in typesetting.markdown(summary, episodes)
    assert r"actuated & jammed in 1 of 2 & jammed in 1 of 2 \\" in typesetting.latex(summary)


@pytest.mark.parametrize("spreads", [(1, 0.1, 0.1), (0.1, 1, 0.1), (1, 1, 1), (0.3, 0.3, 1)])
def test_a_pooled_interval_covers_the_true_mean_whichever_seed_matters(spreads):
    random = np.random.default_rng(0)
    shapes = [(4, 1, 4000), (1, 5, 4000), (4, 5, 4000)]
    table = sum(random.normal(0, spread, shape) for spread, shape in zip(spreads, shapes, strict=True))
    assert 0.93 < np.mean(abs(table.mean((0, 1))) < half_width(table)) < 0.995


def test_a_pooled_references_own_training_seeds_widen_the_change():
    queues = {("a", "theirs", f"t{n}"): [queue] * 3 for n, queue in enumerate([1, 2, 4])}
    ours = summed_up(queues | {("a", "ours"): [1, 1, 1]})[0].iloc[1]
    assert ours[["queue_change_low", "queue_change_high"]].tolist() == pytest.approx(
        np.expm1(stats.ttest_1samp(-np.log([1, 2, 4]), 0).confidence_interval())
    )


def test_labels_stay_text_in_latex():
    text = typesetting.latex(summed_up({("a_1", r"[50%] \input{x} & co"): [1, 3]})[0])
    assert r"{[}50\%] \textbackslash{}input\{x\} \& co & $\mathbf{2.00} \pm 12.71$ \\" in text
    assert r"Controller & a\_1 \\" in text


def test_one_bad_controller_does_not_flatten_the_plot():
    episodes = played({("a", "good"): [1, 1.2], ("a", "fair"): [2, 2.2], ("a", "bad"): [300, 310]})
    axis = plots.queue_figure("a", episodes, plots.colours_of(["good", "fair", "bad"])).axes[0]
    assert 2.1 < axis.get_ylim()[1] < 4
    assert "off the scale, up to 305" in axis.figure.legends[0].get_texts()[2].get_text()
    assert len(axis.collections) == 3


@pytest.mark.parametrize(
    "data",
    [
        b"My run,\n\nsteps,queue\n100,2.5\n200,1.5\n",
        "Queue;Steps;Loss\r\n1,5;200;\r\n;150;3\r\n2,5;100;\r\n".encode("utf-16"),
        b'#{"t_start": 0}\nr,l,t\n-250,100,1\n-150,100,2\n',
    ],
)
def test_a_learning_curve_is_read_as_it_was_saved(data, tmp_path):
    (tmp_path / "log.csv").write_bytes(data)
    curve = read_curve(tmp_path / "log.csv")
    assert (curve.steps, curve.queue) == ([100, 200], [2.5, 1.5])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a CSV"),
        ("step,reward\n1,2", "needs the column"),
        ("steps,queue\n1,x", "'x' under queue"),
        ("steps,queue\n1,2,5", "not a CSV"),
        ("steps;queue\n1.000;2", "thousands"),
    ],
)
def test_a_curve_that_cannot_be_read_says_why(text, cause, tmp_path):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_curve(tmp_path / "log.csv")
