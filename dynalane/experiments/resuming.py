"""Keeping finished jobs on disk, each named by a digest of everything that its result depends on."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any

import dynalane
from dynalane.files import write_text
from dynalane.sumo_networks.tools import sumo_version

Result = dict[str, Any]


class JobStore:
    """Submits only the jobs whose results a folder does not hold yet."""

    def __init__(self, folder: Path, executor: Executor) -> None:
        self.folder = folder
        self._executor = executor
        self._paths: dict[Future[Any], Path] = {}

    def submit(self, key: str, job: Callable[..., Result], *arguments: Any) -> "Future[Result]":
        """The job's future, which is already done if a result is stored under ``key``.

        A result may list under ``files_read`` the files that its job turned out to read, each with its digest.
        It is then reused only while they are the same.
        """
        path = self.folder / f"{key}.json"
        future: Future[Result] = Future()
        with contextlib.suppress(FileNotFoundError, ValueError):
            stored = json.loads(path.read_bytes())
            if not changed_files(stored.get("files_read", {})):
                future.set_result(stored)
                return future
        future = self._executor.submit(job, *arguments)
        self._paths[future] = path
        return future

    def keep(self, future: "Future[Any]") -> bool:
        """Store a finished job's result, and say whether it is new."""
        if path := self._paths.pop(future, None):
            write_text(path, json.dumps(future.result()))
        return path is not None


def key_of(*parts: Any) -> str:
    """A short digest of JSON values, and of the code that simulates."""
    return hashlib.sha256(json.dumps([parts, _code_digests()], sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    """A digest of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def changed_files(digests: Mapping[str, str]) -> list[str]:
    """The files that are gone, or no longer have these digests."""
    return [
        name
        for name, digest in digests.items()
        if not Path(name).is_file() or file_digest(Path(name)) != digest
    ]


@functools.cache
def _code_digests() -> list[str]:
    return [sumo_version(), *map(file_digest, sorted(Path(dynalane.__file__).parent.rglob("*.py")))]
