import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import stats

from dynalane.experiments.bench import tables
from dynalane.experiments.bench.jobs import Setting
from dynalane.experiments.bench.runner import Benchmark
from dynalane.experiments.workers import workers

AGENTS = """
import os, time, numpy as np
class Fixed:
    def reset(self, spec, seed):
        open("started", "a").write(f"{os.getpid()}\\n")
    def act(self, observations, masks):
        return np.full((len(masks), 5), PHASE)
class Raises(Fixed):
    def act(self, observations, masks):
        raise KeyError("oops")
class Dies(Fixed):
    def act(self, observations, masks):
        os._exit(3)
class Slow(Fixed):
    def act(self, observations, masks):
        time.sleep(0.03)
        return super().act(observations, masks)
PHASE = 0
"""
SHORT = ["--scenario", "tidal@00:00-00:03", "--engine", "fast", "--no-tune"]


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_failures_stay_apart_and_only_what_changed_runs_again(dynalane_cli, tmp_path):
    (tmp_path / "mine.py").write_text(AGENTS)
    names = ["webster", "mine:Raises", "mine:Dies", "mine:Fixed", "=no:such"]
    command = [
        "bench",
        "--out",
        "out",
        *SHORT,
        "--seeds",
        2,
        *(word for name in names for word in ("--controller", name)),
    ]
    done = dynalane_cli(*command, cwd=tmp_path, ok=False)
    assert (
        "KeyError: 'oops'" in done.stderr
        and "mine:Dies failed" in done.stderr
        and "=no:such failed" in done.stderr
    )
    first = pd.read_csv(tmp_path / "out/results.csv")
    assert first["controller"].tolist() == ["webster"] * 2 + ["mine:Fixed"] * 2
    assert first["demand"].nunique() == 1 and len(list((tmp_path / "out/plots").glob("queue-*.png"))) == 1
    (tmp_path / "mine.py").write_text(AGENTS.replace("PHASE = 0", "PHASE = 1 "))
    done = dynalane_cli(
        "bench",
        "--out",
        "out",
        *SHORT,
        "--seeds",
        2,
        "--controller",
        "webster",
        "--controller",
        "mine:Fixed",
        cwd=tmp_path,
    )
    assert "4 episodes, 2 of them from an earlier run" in done.stderr
    assert (pd.read_csv(tmp_path / "out/results.csv")["queue"] == first["queue"]).tolist() == [
        True,
        True,
        False,
        False,
    ]


def test_a_killed_benchmark_leaves_no_worker_and_resumes(dynalane_cli, tmp_path):
    (tmp_path / "mine.py").write_text(AGENTS)
    arguments = ["bench", "--out", "out", *SHORT, "--seeds", "4", "--jobs", "1", "--controller", "mine:Slow"]
    with subprocess.Popen(
        [sys.executable, "-m", "dynalane", *arguments], cwd=tmp_path, stderr=subprocess.DEVNULL
    ) as process:
        wait_until(lambda: any(tmp_path.glob("out/jobs/[0-9a-f]*.json")))
        children = psutil.Process(process.pid).children()
        process.kill()
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=20)[1])
    kept = len(list(tmp_path.glob("out/jobs/[0-9a-f]*.json")))
    assert 0 < kept < 4 and f"4 episodes, {kept} of them" in dynalane_cli(*arguments, cwd=tmp_path).stderr


def test_a_dask_cluster_finishes_when_a_worker_is_killed(tmp_path, monkeypatch):
    from threading import Thread

    from distributed import LocalCluster

    (tmp_path / "mine.py").write_text(AGENTS)
    monkeypatch.chdir(tmp_path)
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=0, **local) as cluster:
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--host",
            "127.0.0.1",
        ]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        processes = {
            p.pid: p for p in (subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2))
        }

        def kill_the_first_to_start():
            wait_until(lambda: Path("started").exists() and Path("started").read_text())
            processes[int(Path("started").read_text().split()[0])].kill()

        try:
            cluster.wait_for_workers(2, timeout=120)
            Thread(target=kill_the_first_to_start, daemon=True).start()
            benchmark = Benchmark(
                tmp_path / "out", ["mine.py:Slow"], [Setting("tidal@00:00-00:03", {})], range(4)
            )
            with workers(scheduler=cluster.scheduler_address) as executor:
                benchmark.run(executor)
            assert sorted(p.poll() or 0 for p in processes.values()) == [-signal.SIGKILL, 0]
        finally:
            for process in processes.values():
                process.kill()
                process.wait()
    assert not benchmark.failures and [result["seed"] for result in benchmark.results] == [0, 1, 2, 3]


def test_changes_are_paired_against_each_scenarios_best_rule():
    queues = {("a", "webster"): [4, 8, 6], ("a", "actuated"): [2, 4, 3], ("a", "agent"): [1, 2.2, 1.4]}
    queues |= {("b", "webster"): [1, 2, 3], ("b", "actuated"): [5, 5, 5], ("b", "agent"): [2, 4, 6]}
    common = {"max_wait_s": 1, "lane_switches": 0, "trained_on_this_day": False}
    rows = [
        {"scenario": s, "controller": c, "seed": n, "queue": q, "delay_s": q, **common}
        for (s, c), own in queues.items()
        for n, q in enumerate(own)
    ]
    agent = tables.summary_table(pd.DataFrame(rows)).query("controller == 'agent'")
    logs = np.log(np.divide([1, 2.2, 1.4], [2, 4, 3]))
    assert agent["reference"].tolist()[:2] == ["actuated", "webster"]
    assert agent.iloc[0][["queue_change_low", "queue_change_high"]].tolist() == pytest.approx(
        np.expm1(stats.ttest_1samp(logs, 0).confidence_interval())
    )
    assert agent["queue_change"].iloc[2] == pytest.approx(np.sqrt(np.exp(logs.mean()) * 2) - 1)


def test_the_example_agents_get_their_rows(dynalane_cli, tmp_path):
    import gymnasium as gym
    from stable_baselines3 import PPO

    example = Path(__file__).parents[2] / "examples/my_agent.py"
    PPO("MlpPolicy", gym.make("dynalane/Intersection-v0", engine="fast")).save(tmp_path / "my_ppo.zip")
    names = [word for name in ("LongestQueue", "my_ppo") for word in ("--controller", f"{example}:{name}")]
    done = dynalane_cli(
        "bench", "--out", "out", *SHORT, "--seeds", 2, "--jobs", 1, *names, "--json", cwd=tmp_path
    )
    own, untrained = json.loads(done.stdout)
    assert own["queue"] < untrained["queue"] and len(example.read_text().splitlines()) < 30
