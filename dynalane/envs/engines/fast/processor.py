"""Two processor instructions that Numba lacks: an atomic addition, and a request for memory ahead of its use.

A batch is far larger than the cache, and a member's data is many short runs that hardware cannot foresee.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dynalane.compiled import kernel
from dynalane.envs.control.state import State
from dynalane.envs.engines.fast.roads import Roads

_LINE = 64


def _prefetch(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], pointer), number(0), number(2), number(1)])

    return types.void(types.int64), generate


def _add(typing_context: Any, address: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
        return builder.atomic_rmw("add", pointer, arguments[1], "seq_cst")

    return types.int64(types.int64, types.int64), generate


_fetch: Any = intrinsic(_prefetch)
_atomic_add: Any = intrinsic(_add)


@kernel
def add_to(counters: Any, which: int, amount: int) -> Any:
    """Add to one of the 64-bit ``counters`` that threads share, and return what it held before."""
    return _atomic_add(counters.ctypes.data + 8 * which, amount)


@kernel
def _fetch_runs(array: Any, n: int, runs: int, apart: int, size: int) -> None:
    start = array.ctypes.data + n * array.strides[0]
    for run in range(runs):
        for offset in range(0, size + _LINE - 1, _LINE):
            _fetch(start + run * apart + offset)


@kernel
def _fetch_row(array: Any, n: int) -> None:
    _fetch_runs(array, n, 1, 0, array.strides[0])


@kernel
def prefetch(state: State, roads: Roads, n: int, part: int) -> None:
    """Fetch one of five parts of member ``n``, so that the requests spread over the seconds of a step."""
    field = 4 * len(roads.fleet[n].position)
    fields = roads.fleet.strides[0] // field
    if part == 0:
        _fetch_row(roads.site, n)
        _fetch_row(roads.track, n)
        _fetch_row(roads.link, n)
        _fetch_row(roads.kind, n)
        _fetch_row(roads.due, n)
        _fetch_row(roads.head, n)
    elif part == 1:
        _fetch_runs(roads.order, n, roads.order.shape[1], roads.order.strides[1], 1)
        _fetch_row(state.junction, n)
        _fetch_row(state.movement, n)
        _fetch_row(state.lane, n)
        _fetch_row(state.link, n)
        _fetch_row(state.measured, n)
    elif part < 5:
        for column in range(part - 2, fields, 3):
            start = roads.fleet.ctypes.data + n * roads.fleet.strides[0] + column * field
            for offset in range(0, min(4 * roads.site[n].vehicles, 1024) + _LINE, _LINE):
                _fetch(start + offset)
