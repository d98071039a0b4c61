import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data beside the checkout; the test is skipped without it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data is not beside the checkout")
    return folder


@pytest.fixture
def bench_in_process(monkeypatch):
    """Run a benchmark's jobs on a thread, which saves starting a worker."""
    from dynalane.experiments.bench import benchmark

    monkeypatch.setattr(benchmark, "workers", lambda *_: contextlib.nullcontext(ThreadPoolExecutor(1)))


@pytest.fixture(scope="session")
def dynalane_cli():
    """Run the command line in a process of its own, as a user does."""

    def run(*args, ok=True, **kwargs):
        command = [sys.executable, "-m", "dynalane", *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **kwargs)
        assert (done.returncode == 0) == ok, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
