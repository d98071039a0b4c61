"""Stops and full disks: a clear message, finished work intact, no process left, and a way to go on."""

import json
import resource
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

from dynalane import checkpoints
from dynalane.errors import InputError
from dynalane.files import atomic, claim, staged


def write_hours(path, days):
    rows = (f"2024-05-{day:02} {hour:02}:00,100,200,300,50,70\n" for day in days for hour in range(24))
    path.write_text("time,NBL,NBT,SBT,EBL,WBT\n" + "".join(rows))
    return path


def stop_when(ready, arguments, how, cwd):
    """Signal a command once ``ready()``, and return what it said. None of its processes may outlive it."""
    with (cwd / "said").open("w+") as said:
        command = [sys.executable, "-m", "dynalane", *map(str, arguments)]
        process = subprocess.Popen(
            command, cwd=cwd, stderr=said, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )
        while not ready():
            assert process.poll() is None, (cwd / "said").read_text()
            time.sleep(0.02)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        assert process.wait(60) != 0
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=20)[1])
    assert "Traceback" not in (cwd / "said").read_text()
    return (cwd / "said").read_text()


def disk_of(size):
    """For a subprocess: no file may grow past ``size``, which fails a write as a full disk does."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_stopped_study_keeps_its_runs_and_goes_on(dynalane_cli, tmp_path):
    out = tmp_path / "Straße, 1"
    study = ["study", "tidal", "--to", "00:15", "--seeds", 3, "--jobs", 1, "--out", out]
    said = stop_when(lambda: any(out.glob(".unfinished/[0-9a-f]*")), study, signal.SIGINT, tmp_path)
    assert "run the same command again" in said and not any(out.glob("*.csv"))
    kept = next(out.glob(".unfinished/[0-9a-f]*"))
    kept.write_text(json.dumps(json.loads(kept.read_text()) | {"max_wait_s": 4321}))
    dynalane_cli(*study)
    assert 4321 in pd.read_csv(out / "runs.csv")["max_wait_s"].tolist()
    assert (out / "report.html").exists() and not (out / ".unfinished").exists()


def test_a_stopped_refine_keeps_its_model_and_the_old_table(dynalane_cli, tmp_path):
    counts, survey = write_hours(tmp_path / "c.csv", range(2, 9)), write_hours(tmp_path / "s.csv", [1])
    out, model = tmp_path / "fine.csv", tmp_path / "model"
    out.write_text("old")
    first = [
        "refine",
        counts,
        "--survey",
        survey,
        "--save-model",
        model,
        "--out",
        out,
        "--force",
        "--samples",
        300,
    ]
    said = stop_when((model / checkpoints.INDEX).exists, first, signal.SIGTERM, tmp_path)
    assert "give it as --model" in said and out.read_text() == "old"
    dynalane_cli("refine", counts, "--model", model, "--out", out, "--force")
    assert pd.read_csv(out)["count"].sum() == 7 * 24 * 720


def test_a_full_disk_costs_training_only_its_last_save(dynalane_cli, tmp_path):
    train = ["train", "mtgad-plus", "--scenario", "tidal", "--set", "envs=4", "--out", tmp_path, "--resume"]
    dynalane_cli(*train, "--budget", "0.2s")
    before = checkpoints.describe(tmp_path)
    done = dynalane_cli(*train, "--budget", "2s", ok=False, preexec_fn=disk_of(100_000))
    assert "--resume" in done.stderr and f"{tmp_path}/weights-" in done.stderr
    assert (
        checkpoints.load(tmp_path, "mtgad-plus")[1] == before and len(list(tmp_path.glob("*weights*"))) == 1
    )


def test_a_full_disk_leaves_no_half_written_scenario(dynalane_cli, tmp_path):
    flows = ["flows", "tidal", "--out", tmp_path / "f.rou.xml"]
    assert "f.rou.xml" in dynalane_cli(*flows, ok=False, preexec_fn=disk_of(200_000)).stderr
    assert not list(tmp_path.iterdir())
    assert "8,000 vehicles" in dynalane_cli(*flows).stdout


def test_a_failed_write_leaves_the_old_files_and_nothing_else(tmp_path):
    (tmp_path / "result").write_text("old")
    with pytest.raises(OSError, match=r"No space.*result"), atomic(tmp_path / "result") as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    with pytest.raises(KeyboardInterrupt), staged(tmp_path) as stage:
        (stage / "result").write_text("one of two")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_two_runs_cannot_share_a_folder(tmp_path):
    with claim(tmp_path), pytest.raises(InputError, match="in use by another run"), claim(tmp_path):
        pass
