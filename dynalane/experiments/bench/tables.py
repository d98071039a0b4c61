"""A benchmark's numbers: every episode, and each controller against the best rule with paired intervals."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from dynalane.agents.heuristics.controller import RuleController
from dynalane.experiments.bench.record import Record, outdated_test
from dynalane.experiments.episodes import MEASURES
from dynalane.experiments.statistics import Estimate

OVERALL = "all (geometric mean)"
COMPARED = ("queue", "delay_s", "travel_s")
_AVERAGED = ("wait_s", "stops", "lane_switches", "unfinished", "teleports", "collisions")
_FLAGS = ("trained_on_this_day", "outdated", "knows_future")
_TINY = 1e-9  # keeps the logarithm of an empty queue finite


def episode_table(record: Record) -> pd.DataFrame:
    """One row for each episode. A measure that an older Dynalane did not take is empty."""
    titles = record.titles()
    outdated = outdated_test()
    rows = []
    for one in record.played:
        result = one.result
        jam = result.get("jam") or {}
        rows.append(
            {"scenario": titles[one.table], "controller": one.label, "seed": result["seed"]}
            | {name: result.get(name, np.nan) for name in MEASURES}
            | {"jam_since_s": jam.get("since_s"), "jam_where": jam.get("where")}
            | {name: result[name] for name in ("engine", "trained_on_this_day", "format")}
            | {"model": one.name, "as_run": result["controller"], "outdated": outdated(one)}
            | {"knows_future": result.get("knows_future", False)}
            | {"training_steps": result.get("training_steps", np.nan)}
            | {"synthetic": result["scenario"]["synthetic"], **result["versions"]}
        )
    return pd.DataFrame(rows)


def movement_table(record: Record) -> pd.DataFrame:
    """One row for each signal and movement of each episode."""
    titles = record.titles()
    return pd.DataFrame(
        {
            "scenario": titles[one.table],
            "controller": one.label,
            "model": one.name,
            "seed": one.result["seed"],
        }
        | row
        for one in record.played
        for row in one.result.get("movements", ())
    )


def summary_table(episodes: pd.DataFrame, overall: Collection[str] | None = None) -> pd.DataFrame:
    """Means over models and seeds, and the change from each scenario's reference on the same seeds.

    A change is the geometric mean of the seeds' ratios, less one. There is none to or from a controller that
    jammed, since its mean then says how early the roads locked and not how well it controls.

    Args:
        episodes: As from :func:`episode_table`.
        overall: The scenarios that the last rows sum up; by default, all.
    """
    rows = []
    pairs: dict[str, list[tuple[pd.DataFrame, pd.DataFrame]]] = {}
    summed_up = set(episodes["scenario"] if overall is None else overall)
    for scenario, runs in episodes.groupby("scenario", sort=False):
        by_label = dict(iter(runs.groupby("controller", sort=False)))
        reference = _reference(by_label)
        for label, own in by_label.items():
            pair = own, by_label[reference]
            names = {"scenario": scenario, "controller": label, "reference": reference}
            rows.append(names | _counts(own) | _means(own) | _changes([pair]))
            if scenario in summed_up:
                pairs.setdefault(label, []).append(pair)
    for label, each in pairs.items():
        if len(each) == len(summed_up) > 1:
            means = {key: _geometric_mean([own[key].mean() for own, _ in each]) for key in COMPARED}
            names = {"scenario": OVERALL, "controller": label, "reference": "each scenario's"}
            rows.append(names | _counts(pd.concat([own for own, _ in each])) | means | _changes(each))
    return pd.DataFrame(rows)


def _reference(by_label: dict[str, pd.DataFrame]) -> str:
    """The rule with the shortest queue, one that never jammed if there is any; with no rule, the first controller."""
    rules = [label for label, own in by_label.items() if all(map(RuleController.parse, set(own["model"])))]
    if not rules:
        return min(by_label, key=lambda label: _jams(by_label[label]) > 0)
    shared_seeds = set.intersection(*(set(by_label[label]["seed"]) for label in rules))

    def rank(label: str) -> tuple[bool, float]:
        own = by_label[label]
        comparable = own[own["seed"].isin(shared_seeds)] if shared_seeds else own
        return _jams(own) > 0, comparable["queue"].mean()

    return min(rules, key=rank)


def _jams(runs: pd.DataFrame) -> int:
    return int(runs["jammed"].eq(True).sum())


def _counts(own: pd.DataFrame) -> dict[str, Any]:
    sizes = {"seeds": own["seed"].nunique(), "models": own["model"].nunique(), "episodes": len(own)}
    jams = _jams(own) if own["jammed"].notna().any() else np.nan
    return sizes | {"jammed": jams} | {flag: bool(own[flag].any()) for flag in _FLAGS}


def _means(own: pd.DataFrame) -> dict[str, float]:
    means: dict[str, float] = {}
    for key in COMPARED:
        means |= _columns(key, Estimate.pooled(_grid(own, key).dropna(axis=1)))
    return means | {"max_wait_s": own["max_wait_s"].max()} | {key: own[key].mean() for key in _AVERAGED}


def _changes(pairs: list[tuple[pd.DataFrame, pd.DataFrame]]) -> dict[str, float]:
    """The change from the reference, over one scenario or several: a pair of episode tables for each."""
    jammed = any(_jams(runs) for pair in pairs for runs in pair)
    changes: dict[str, float] = {}
    for key in COMPARED:
        change = Estimate.pooled([]) if jammed else _log_ratio(pairs, key)
        changes |= _columns(f"{key}_change", Estimate(*np.expm1(change)))
    return changes


def _log_ratio(pairs: list[tuple[pd.DataFrame, pd.DataFrame]], key: str) -> Estimate:
    ratios = []
    reference_models = []
    for own, reference in pairs:
        theirs = np.log(_grid(reference, key).dropna(axis=1) + _TINY)
        ours = np.log(_grid(own, key) + _TINY)
        if own is reference:
            ratios.append(ours * 0)
        else:
            ratios.append(ours - theirs.mean())
            if len(theirs) > 1:
                reference_models.append(theirs.mean(axis=1))
    # Models that were each trained for one scenario are not the same across scenarios, so they go by position.
    if any(not ratio.index.equals(ratios[0].index) for ratio in ratios):
        ratios = [ratio.reset_index(drop=True) for ratio in ratios]
    mean_ratios = (sum(ratios[1:], ratios[0]) / len(pairs)).dropna(how="all").dropna(axis=1)
    others = pd.concat(reference_models, axis=1).sum(axis=1) / len(pairs) if reference_models else ()
    return Estimate.pooled(mean_ratios, others)


def _grid(runs: pd.DataFrame, key: str) -> pd.DataFrame:
    """``[model, seed]`` values of one measure."""
    return runs.pivot(index="model", columns="seed", values=key).astype(float)


def _columns(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.log(np.maximum(values, _TINY)).mean()))
