"""Running jobs on local processes or on a Dask cluster. A job is a top-level function of plain values."""

import contextlib
import importlib.util
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

import cloudpickle

from dynalane.errors import DynalaneError, InputError

MAX_JOBS = 256
_GRACE_S = 10
# Unlike multiprocessing's, this start does not run the caller's script again, so scripts need no main guard.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[1:]; "
    f"from {__name__} import serve; serve()"
)


class LocalWorkers(ThreadPoolExecutor):
    """One process for each thread. Unlike in a shared pool, a process that dies costs only its own job."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._own = threading.local()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._starting = threading.Lock()
        self._stopped = False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        return super().submit(self._run, fn, args, kwargs)

    def stop(self) -> None:
        """End the processes now, whatever they are doing."""
        self.shutdown(wait=False, cancel_futures=True)
        with self._starting:
            self._stopped = True
        for process in self._processes:
            assert process.stdin
            with contextlib.suppress(OSError):
                process.stdin.close()
        for process in self._processes:
            try:
                process.wait(_GRACE_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self.shutdown()
        for process in self._processes:
            assert process.stdout
            process.stdout.close()

    def _run(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        request = cloudpickle.dumps((function, args, kwargs))
        process = self._process()
        assert process.stdin and process.stdout
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise DynalaneError(f"The process that ran it died (exit status {process.wait()}).") from None
        result, error = pickle.loads(reply)
        if error:
            raise error
        return result

    def _process(self) -> "subprocess.Popen[bytes]":
        """This thread's process, started anew if it has died."""
        process: subprocess.Popen[bytes] | None = getattr(self._own, "process", None)
        with self._starting:
            if self._stopped:
                raise DynalaneError("The workers were stopped.")
            if process is None or process.poll() is not None:
                process = self._own.process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _START, *map(str, sys.path)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"},
                )
                self._processes.append(process)
        return process


def serve() -> None:
    """A worker's life: run each job that arrives on stdin, and end when stdin does, even in mid-job."""
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a job prints must not reach the pipe
    signal.signal(signal.SIGTERM, _leave)
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                waiting.put(pickle.load(requests))
        _leave()

    threading.Thread(target=listen, daemon=True).start()
    with contextlib.suppress(BrokenPipeError):
        while True:
            reply = _answer(waiting.get())
            sys.stdout.flush()
            pickle.dump(reply, replies)
            replies.flush()
    _leave()


def _answer(request: bytes) -> bytes:
    try:
        function, args, kwargs = pickle.loads(request)
        return bytes(cloudpickle.dumps((function(*args, **kwargs), None)))
    except Exception as error:
        error.add_note(f"In the worker process:\n{traceback.format_exc()}")
        return bytes(cloudpickle.dumps((None, error)))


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
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"`jobs` must be between 1 and {MAX_JOBS}, not {jobs}.")
    if jobs and scheduler:
        raise InputError("`jobs` counts local processes, so it does not go with `scheduler`.")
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
