import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil

import dynalane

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


def test_failures_stay_apart(dynalane_cli, tmp_path):
    (tmp_path / "mine.py").write_text(AGENTS)
    names = ["webster", "mine:Raises", "mine:Dies", "mine:Fixed", "=no:such"]
    controllers = [word for name in names for word in ("--controller", name)]
    done = dynalane_cli("bench", "--out", "out", *SHORT, "--seeds", 1, *controllers, cwd=tmp_path, ok=False)
    assert "KeyError: 'oops'" in done.stderr
    assert "mine:Dies failed" in done.stderr
    assert "=no:such failed" in done.stderr
    assert "| mine:Fixed" in done.stdout
    results = pd.read_csv(tmp_path / "out/results.csv")
    assert results["controller"].tolist() == ["webster", "mine:Fixed"]
    assert results["demand"].nunique() == 1
    assert sorted(path.suffix for path in (tmp_path / "out/plots").glob("queue-*")) == [".pdf", ".png"]


def test_a_script_needs_no_main_guard_and_can_give_objects(tmp_path):
    call = "dynalane.bench('out', {'Mine': Fixed()}, 'tidal@00:00-00:03', seeds=1, engine='fast', jobs=1)"
    (tmp_path / "script.py").write_text(f"{AGENTS}\nimport dynalane\nprint('begun')\nprint({call})")
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.count("begun") == 1, done.stderr
    assert "| Mine " in done.stdout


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
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/mine.py").write_text("raise SystemExit('not the file that was meant')")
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
            p.pid: p
            for p in (subprocess.Popen(command, cwd="elsewhere", stderr=subprocess.DEVNULL) for _ in range(2))
        }

        def kill_the_first_to_start():
            wait_until(lambda: Path("started").exists() and Path("started").read_text())
            processes[int(Path("started").read_text().split()[0])].kill()

        try:
            cluster.wait_for_workers(2, timeout=120)
            Thread(target=kill_the_first_to_start, daemon=True).start()
            benchmark = dynalane.bench(
                "out", "mine.py:Slow", "tidal@00:00-00:03", seeds=4, scheduler=cluster.scheduler_address
            )
            assert sorted(p.poll() or 0 for p in processes.values()) == [-signal.SIGKILL, 0]
        finally:
            for process in processes.values():
                process.kill()
                process.wait()
    assert benchmark.episodes["seed"].tolist() == [0, 1, 2, 3]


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
    assert own["queue"] < untrained["queue"]
