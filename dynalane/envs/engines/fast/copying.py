"""Copying many stretches of memory in one call. A search does it hundreds of times in every step."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dynalane.compiled import entry


def _copy_typing(typing_context: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = [builder.inttoptr(address, ir.IntType(8).as_pointer()) for address in arguments[:2]]
        cgutils.raw_memmove(builder, *pointers, arguments[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


_copy: Any = intrinsic(_copy_typing)


@entry
def copy_bytes(targets: Any, sources: Any, sizes: Any) -> None:
    """Copy each of ``sizes`` bytes, from its address in ``sources`` to that in ``targets``."""
    for n in range(len(sizes)):
        _copy(targets[n], sources[n], sizes[n])
