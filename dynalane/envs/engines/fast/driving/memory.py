"""What the kernels need from the processor and Numba lacks: records by address, and a few instructions.

A member of the batch is one record that holds the addresses of its tables. So a kernel takes one pointer in place
of twenty arrays, each member's tables have their own sizes, and one compilation serves every network.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dynalane.compiled import kernel

CACHE_LINE = 64
_BYTES = ir.IntType(8).as_pointer()


def table(field: str, row: np.dtype[Any], stride: int | None = None) -> Any:
    """A function ``(member, index)`` for kernels, which gives a row of the table whose address is in ``field``.

    Args:
        stride: The bytes that one step of the index stands for; by default, a row's size.
    """
    row_type = numba.from_dtype(row)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        offset = context.get_constant(types.int64, signature.args[0].offset(field))
        place = builder.gep(builder.bitcast(arguments[0], _BYTES), [offset])
        address = builder.load(builder.bitcast(place, _BYTES.as_pointer()))
        address.set_metadata("invariant.load", builder.module.add_metadata([]))  # no kernel moves a table
        index = context.cast(builder, arguments[1], signature.args[1], types.int64)
        distance = builder.mul(index, context.get_constant(types.int64, stride or row.itemsize))
        found = builder.gep(address, [distance], inbounds=True)
        return builder.bitcast(found, context.get_value_type(row_type))

    def row_at(typing_context: Any, member: Any, index: Any) -> Any:
        return row_type(member, index), generate

    return intrinsic(row_at)


def _add(typing_context: Any, address: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
        return builder.atomic_rmw("add", pointer, arguments[1], "seq_cst")

    return types.int64(types.int64, types.int64), generate


def _prefetch(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], _BYTES), number(0), number(2), number(1)])

    return types.void(types.int64), generate


def _count(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


count_bits: Any = intrinsic(_count)
_atomic_add: Any = intrinsic(_add)
_fetch: Any = intrinsic(_prefetch)


@kernel
def with_mark(marks: Any, place: int, marked: Any) -> Any:
    """Set a bit if ``marked``. It stays within 32 bits, so that a loop over a block is vectorised."""
    return np.int32(marks | np.int32(np.int32(marked) << np.int32(place)))


@kernel
def fetch(address: Any, size: int) -> None:
    """Ask for some memory ahead of its use. A batch is far larger than the cache, and its tables lie apart."""
    for offset in range(0, size, CACHE_LINE):
        _fetch(np.int64(address) + offset)


@kernel
def add_to(counters: Any, which: int, amount: int) -> Any:
    """Add to one of the 64-bit ``counters`` that threads share, and return what it held before."""
    return _atomic_add(counters.ctypes.data + 8 * which, amount)
