"""Writing results so that nothing is half written, overwritten unasked or shared by two runs."""

import os
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dynalane.errors import InputError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces ``path`` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk does not say what was being written
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into ``folder`` if the block succeeds, so no set is half written."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as scratch:
        yield Path(scratch)
        for path in sorted(Path(scratch).rglob("*")):
            target = folder / path.relative_to(scratch)
            if path.is_dir():
                target.mkdir(exist_ok=True)
            else:
                path.replace(target)


def write_text(path: Path, text: str) -> None:
    """Write ``text`` as UTF-8, all of it or none."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def guard_outputs(
    *outputs: Path,
    inputs: Iterable[Path | str | None],
    force: bool,
    ours: Iterable[Path] = (),
    argument: str = "out",
) -> None:
    """Stop, before any work, if writing ``outputs`` would lose a file.

    Args:
        outputs: Every file that the job will write.
        inputs: Every file that the job reads. None may be an output, under any name, even with ``force``.
            Entries that are not files, such as None or a built-in scenario's name, are skipped.
        force: Whether other files that exist may be replaced.
        ours: Outputs that an earlier run of this job is known to have written, and that it may replace.
        argument: The argument that chose the outputs, for the message.
    """
    existing = [path for path in outputs if path.exists()]
    read = [Path(path) for path in inputs if path and os.path.isfile(path)]
    for path in existing:
        if path.is_dir():
            raise InputError(
                f"{path} is a folder, and a file of that name is to be written. Choose another `{argument}`."
            )
        if any(path.samefile(source) for source in read):
            raise InputError(
                f"{path} is also an input, so it is never replaced. Choose another `{argument}`."
            )
    replaceable = set(ours)
    for path in existing:
        if not force and path not in replaceable:
            raise InputError(
                f"{path} already exists. Choose another `{argument}`, or replace it with `force=True`."
            )


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Create ``folder`` and keep other runs out of it for the length of the block."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"{folder} is in use by another run. Wait for it, or choose another `out`."
        ) from None
    with held:
        yield


@contextmanager
def redirected(descriptor: int, to: int) -> Iterator[None]:
    """Send what is written to one file descriptor to another, whether Python writes it or a library does."""
    sys.stdout.flush()
    saved = os.dup(descriptor)
    os.dup2(to, descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, descriptor)
        os.close(saved)
