"""Finding out which modules and files a user's controller reads, so that a change to any of them is noticed."""

import contextlib
import functools
import importlib.machinery
import importlib.util
import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dynalane
from dynalane.experiments.resuming import file_digest

_NOT_THE_USERS = (
    os.path.join(sysconfig.get_path("stdlib"), ""),
    os.path.join(os.path.dirname(dynalane.__file__), ""),
    "/proc/",
    "/sys/",
    "/dev/",
    "<",  # as in <frozen importlib._bootstrap>
)
_INSTALLED = {"site-packages", "dist-packages"}
_WRITING = os.O_WRONLY | os.O_RDWR


class _Record(threading.local):
    """The files of the job that this thread is running."""

    read: dict[str, str] | None = None
    written: set[str]


_record = _Record()
_still_imported: dict[str, str] = {}


@contextlib.contextmanager
def tracking_files() -> Iterator[dict[str, str]]:
    """Yield a dict that, after the block, holds the digest of each user's file read in it, by relative path.

    Files that the block also writes or removes are left out.
    """
    _listen()
    read = _record.read = dict(_still_imported)
    written = _record.written = set()
    files: dict[str, str] = {}
    try:
        with fresh_imports():
            yield files
    finally:
        _record.read = None
    for path, digest in (_still_imported | read).items():
        if path not in written and os.path.isfile(path):
            files[_relative(path)] = digest


@contextlib.contextmanager
def fresh_imports() -> Iterator[None]:
    """Forget the user's modules that the block imports, so that the next one gets them as they are then."""
    before = set(sys.modules)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        _forget_modules(set(sys.modules) - before)


def installed_packages() -> list[str]:
    """The names and versions of what is installed, and where else Python is told to look."""
    folders = {Path(entry) for entry in sys.path if Path(entry).name in _INSTALLED}
    names = sorted(path.name for folder in folders for path in folder.glob("*.dist-info"))
    return [*names, os.environ.get("PYTHONPATH", "")]


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename") or (read := _record.read) is None:
        return
    name = arguments[1] if event == "os.rename" else arguments[0]
    if isinstance(name, int):
        return
    path = os.path.abspath(os.fsdecode(name))
    if event == "os.rename" or arguments[2] & _WRITING:
        _record.written.add(path)
        return
    if path.endswith(".pyc"):
        with contextlib.suppress(ValueError):
            path = importlib.util.source_from_cache(path)
    if path in read or not _is_users(path) or not (path.endswith(".py") or _called_by_user()):
        return
    _record.read = None  # reading it for its digest is an event too
    try:
        with contextlib.suppress(OSError):
            if os.path.isfile(path):
                read[path] = file_digest(Path(path))
    finally:
        _record.read = read


def _is_users(path: str) -> bool:
    return not path.startswith(_NOT_THE_USERS) and not _INSTALLED & set(Path(path).parts)


def _called_by_user() -> bool:
    return any(_is_users(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(sys._getframe()))


def _forget_modules(names: set[str]) -> None:
    packages: dict[str, list[str]] = {}
    for name in names:
        path = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if isinstance(path, str) and os.path.isabs(path) and _is_users(path) and os.path.isfile(path):
            packages.setdefault(name.partition(".")[0], []).append(path)
    for package, paths in packages.items():
        if any(path.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)) for path in paths):
            # Compiled code cannot be imported twice, so later jobs of this process may depend on it too.
            _still_imported.update({path: file_digest(Path(path)) for path in paths})
        else:
            for name in names:
                if name.partition(".")[0] == package:
                    del sys.modules[name]


def _relative(path: str) -> str:
    try:
        return os.path.relpath(path)
    except ValueError:  # on another drive
        return path
