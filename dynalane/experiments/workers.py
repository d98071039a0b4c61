"""Running jobs on local processes or on a Dask cluster. A job is a top-level function of plain values."""

import contextlib
import importlib.util
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from dynalane.errors import DynalaneError, InputError


class LocalWorkers(ThreadPoolExecutor):
    """One process for each thread. Unlike in a shared pool, a process that dies costs only its own job."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._own = threading.local()
        self._pools: dict[ProcessPoolExecutor, int] = {}

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        return super().submit(self._run, fn, *args, **kwargs)

    def stop(self) -> None:
        """End the processes now, whatever they are doing."""
        self.shutdown(wait=False, cancel_futures=True)
        for pid in list(self._pools.values()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        self.shutdown()
        for pool in self._pools:
            pool.shutdown()

    def _run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        pool = getattr(self._own, "pool", None)
        if pool not in self._pools:
            pool = self._own.pool = ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn"), _start_worker
            )
            self._pools[pool] = pool.submit(os.getpid).result()
        try:
            return pool.submit(function, *args, **kwargs).result()
        except BrokenProcessPool:
            del self._pools[pool]
            raise DynalaneError("The process that ran it died.") from None


def _start_worker() -> None:
    """One thread a job, output on stderr, and no life beyond the parent's."""
    os.environ["OMP_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _leave)
    parent = multiprocessing.parent_process()
    assert parent

    def follow_parent() -> None:
        multiprocessing.connection.wait([parent.sentinel])
        _leave()

    threading.Thread(target=follow_parent, daemon=True).start()


def _leave(*_: object) -> None:
    if tools := sys.modules.get("dynalane.sumo_networks.tools"):
        tools.Scratch.remove_all()
    os._exit(0)


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    """An executor on ``jobs`` local processes, by default one for each core, or on a Dask scheduler."""
    if not scheduler:
        local = LocalWorkers(jobs or cores())
        try:
            yield local
        finally:
            local.stop()
        return
    if not importlib.util.find_spec("distributed"):
        raise InputError('A cluster needs an extra. In the Dynalane folder, run: pip install ".[dask]"')
    from distributed import Client

    try:
        client = Client(scheduler, timeout=15)
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {scheduler}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
