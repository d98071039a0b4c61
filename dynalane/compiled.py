"""How the package compiles its kernels with Numba."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they run without the reference counting that would dominate their time.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "fastmath": {"nnan", "nsz", "contract"},
}
_UNWRAPPED: dict[str, Any] = {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}  # halves the time to compile


def record(**groups: str | tuple[str, int, str]) -> np.dtype[np.void]:
    """A record type for kernels, from ``f4="x y"`` for numbers and ``any_name=("f4", size, "x y")`` for arrays."""
    fields: list[Any] = []
    for kind, names in groups.items():
        if isinstance(names, str):
            fields += [(name, kind) for name in names.split()]
        else:
            fields += [(name, names[0], names[1]) for name in names[2].split()]
    return np.dtype(fields, align=True)


def kernel(function: F) -> F:
    """Compile a function into those that call it. Python can call its ``py_func``, and only that."""
    return cast(F, numba.njit(function, forceinline=True, **_UNWRAPPED, **_OPTIONS))


def routine(function: F) -> F:
    """A :func:`kernel` that stays a function of its own, because it is long or seldom called."""
    return cast(F, numba.njit(function, **_UNWRAPPED, **_OPTIONS))


def entry(function: F) -> F:
    """Compile a function that Python calls, and keep the result on disk where that is possible.

    Numba notices edits only to the file that defines a cached function, but ours call kernels in other
    files. So the name that it is cached under carries a digest of all the files that hold kernels.
    """
    function.__qualname__ += "_" + _digest()
    try:
        return cast(F, numba.njit(function, cache=True, **_OPTIONS))
    except RuntimeError:  # no cache folder is writable
        return cast(F, numba.njit(function, **_OPTIONS))


@functools.cache
def _digest() -> str:
    package = Path(__file__).parent
    sources = ["compiled.py", "flows/arrivals.py", "envs/control/*.py", "envs/engines/fast/driving/*.py"]
    files = sorted(path for pattern in sources for path in package.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def pinned(function: F) -> F:
    """An entry that skips Numba's check of argument types after its first call, which costs more than a tick.

    Every later call must pass exactly the types of the first.
    """
    compiled: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        compiled = compiled or cast(Any, function).compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    return cast(F, call)
