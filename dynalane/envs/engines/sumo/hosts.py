"""Where a simulation runs: libsumo in this process, libsumo in a worker, or SUMO-GUI over TraCI.

libsumo holds one simulation per process, and a second start silently replaces the first. So the first
environment gets this process's, and each further one a worker. Run as a module, this file is that worker.
"""

import contextlib
import functools
import operator
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from dynalane.envs.engines.sumo.detectors import Approaches
from dynalane.envs.engines.sumo.simulation import Setup, Simulation
from dynalane.errors import SimulatorError
from dynalane.files import redirected
from dynalane.sumo_networks.tools import SYSTEM_LIBRARIES, binary, has_display, sumo_module
from dynalane.text import read_text

_LIBSUMO = threading.Lock()
_GUI_START_S = 60


class Host(Protocol):
    """Calls a method of a :class:`Session`. Several workers can be sent to before any is received from."""

    def send(self, method: str, *args: Any) -> None: ...
    def receive(self) -> Any: ...
    def close(self) -> None: ...

    def handle(self) -> Any:
        """An object with TraCI's domains and functions, for the user."""


class Session:
    """Starts, restarts and stops one SUMO, and turns its failures into ``SimulatorError``."""

    def __init__(self) -> None:
        self.sumo: Any = None
        self.simulation: Simulation | None = None
        self._log: Path | None = None
        self._window: subprocess.Popen[bytes] | None = None

    def call(self, method: str, *args: Any) -> Any:
        """Run ``load`` or a method of the simulation, or with ``traci`` one of SUMO's functions."""
        if method == "traci":
            return self._traci(*args)
        try:
            return getattr(self if method == "load" else self.simulation, method)(*args)
        except Exception as error:
            if type(error).__name__ not in ("TraCIException", "FatalTraCIError") and not isinstance(
                error, OSError
            ):
                raise  # libsumo and TraCI each have their own classes of those names
            self.stop()
            log = read_text(self._log) if self._log and self._log.exists() else ""
            lines = (
                [*log[log.find("Error") :].splitlines()[:10], str(error)] if "Error" in log else [str(error)]
            )
            raise SimulatorError("SUMO stopped: " + " ".join(dict.fromkeys(map(str.strip, lines)))) from None

    def load(self, options: list[str], setup: Setup, log: Path) -> Approaches:
        """Start an episode, and return the edges that its detectors measure."""
        self._log = log
        if setup.gui and not self.sumo:
            self._open_window(options)
        else:
            with _errors_to(log):
                if self.sumo:
                    self.sumo.load(options)
                else:
                    self.sumo = _import_libsumo()
                    self.sumo.start(["sumo", *options])
        self.simulation = Simulation(self.sumo, setup)
        return self.simulation.detectors.approaches

    def stop(self) -> None:
        """End the simulation, which makes SUMO finish its output files."""
        sumo = self.sumo
        window = self._window
        self.sumo = self.simulation = self._window = None
        with contextlib.suppress(Exception):  # it may have died already
            sumo.close()
        if window:
            window.kill()
            window.wait()

    def _traci(self, path: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """A user's call. If it fails, or gives what cannot leave this process, the simulation goes on."""
        try:
            result = operator.attrgetter(path)(self.sumo)(*args, **keywords)
            pickle.dumps(result)
        except Exception as error:
            raise SimulatorError(f"SUMO's {path} failed: {error}") from None
        return result

    def _open_window(self, options: list[str]) -> None:
        traci = sumo_module("traci")
        if not has_display():
            raise SimulatorError(
                'SUMO-GUI needs a display, and DISPLAY is not set. render_mode="rgb_array" needs none.'
            )
        port = sumo_module("sumolib").miscutils.getFreeSocketPort()
        self._window = subprocess.Popen([binary("sumo-gui"), *options, "--remote-port", str(port)], stdout=2)
        deadline = time.monotonic() + _GUI_START_S
        while not self.sumo:
            try:
                self.sumo = traci.connect(port, numRetries=0, host="127.0.0.1", proc=self._window)
            except traci.FatalTraCIError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)


@contextlib.contextmanager
def _errors_to(log: Path) -> Iterator[None]:
    """If the block fails, put what SUMO printed in ``log``: it rejects options before it opens its own."""
    with tempfile.TemporaryFile(dir=log.parent) as printed:
        try:
            with redirected(2, printed.fileno()):
                yield
        except Exception:
            printed.seek(0)
            log.write_bytes(printed.read())
            raise
        printed.seek(0)
        os.write(2, printed.read())


@functools.cache
def _import_libsumo() -> Any:
    try:
        with contextlib.redirect_stdout(sys.stderr):  # it may print a warning
            return sumo_module("libsumo")
    except ImportError as error:
        raise SimulatorError(
            f"SUMO cannot start: {error}. On Debian or Ubuntu: sudo apt-get install {SYSTEM_LIBRARIES}"
        ) from None


class LocalHost:
    """A session in this process."""

    def __init__(self, lock: "threading.Lock | None") -> None:
        self.session = Session()
        self._result: Any = None
        self._release = weakref.finalize(self, _release, self.session, lock, os.getpid())

    def send(self, method: str, *args: Any) -> None:
        self._result = self.session.call(method, *args)

    def receive(self) -> Any:
        return self._result

    def handle(self) -> Any:
        return self.session.sumo

    def close(self) -> None:
        self._release()


def _release(session: Session, lock: "threading.Lock | None", owner: int) -> None:
    if os.getpid() == owner:
        session.stop()
        if lock:
            lock.release()


class WorkerHost:
    """A session in a child process, which ends when its input does and so never outlives this one."""

    def __init__(self) -> None:
        paths = os.pathsep.join(filter(None, [str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH")]))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": paths, "OMP_NUM_THREADS": "1"},
        )
        self._end = weakref.finalize(self, _end, self.process, os.getpid())

    def send(self, method: str, *args: Any) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # receive reports it
            self.process.stdin.write(pickle.dumps((method, args)))
            self.process.stdin.flush()

    def receive(self) -> Any:
        assert self.process.stdout
        try:
            result = pickle.load(self.process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise SimulatorError(f"SUMO's process died (exit status {self.process.wait()}).") from None
        if isinstance(result, Exception):
            raise result
        return result

    def handle(self) -> Any:
        return _Remote(self, ())

    def close(self) -> None:
        self._end()


class _Remote:
    """Stands for a worker's libsumo, or for one of its domains or functions."""

    def __init__(self, host: WorkerHost, path: tuple[str, ...]) -> None:
        self._host = host
        self._path = path

    def __getattr__(self, name: str) -> "_Remote":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Remote(self._host, (*self._path, name))

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        self._host.send("traci", ".".join(self._path), args, keywords)
        return self._host.receive()


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:
        try:
            process.communicate(pickle.dumps(None), timeout=30)  # a forked child may hold the pipe open
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def open_host(*, gui: bool, own_process: bool) -> Host:
    """The fastest host that is free."""
    if gui:
        return LocalHost(None)
    if own_process or _import_libsumo().simulation.isLoaded() or not _LIBSUMO.acquire(blocking=False):
        return WorkerHost()
    return LocalHost(_LIBSUMO)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    replies = os.fdopen(os.dup(1), "wb")
    session = Session()
    os.dup2(2, 1)  # SUMO's own printing must not reach the pipe
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), replies:
        while request := pickle.load(sys.stdin.buffer):
            try:
                result = session.call(request[0], *request[1])
            except Exception as error:
                result = error
            replies.write(pickle.dumps(result))
            replies.flush()
    session.stop()


if __name__ == "__main__":
    _serve()
