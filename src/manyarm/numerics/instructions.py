"""Two machine instructions that Numba does not reach by itself, in LLVM's portable form.

Each function's Python body says what it computes, and runs when the compiler is off.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from manyarm.numerics.arrays import Array, Floats

LANES = 32


def paired_dot(left: Array, right: Array, count: int) -> int:
    """The dot product of `count` small integers, a multiple of LANES. The sum must fit in 32 bits.

    It multiplies and adds neighbours in one instruction, which a compiled loop does at half the width.
    """
    return int(left[:count].astype(np.int64) @ right[:count])


def prefetch(row: Floats, index: int) -> None:
    """Ask for an entry that will be needed soon. It may lie past the end."""


type_callable(paired_dot)(
    lambda _: lambda left, right, count: types.int32 if left.layout == right.layout == "C" else None
)
type_callable(prefetch)(lambda _: lambda row, index: types.none)


@lower_builtin(paired_dot, types.Array, types.Array, types.Integer)  # type: ignore[untyped-decorator]
def _paired_dot(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    products, sums = ir.VectorType(cgutils.int32_t, LANES), ir.VectorType(cgutils.int32_t, LANES // 2)
    total, count = cgutils.alloca_once_value(builder, sums(None)), arguments[2]

    def widened(side: int, start: Any) -> Any:
        kind = signature.args[side]
        place = builder.gep(context.make_array(kind)(context, builder, arguments[side]).data, [start])
        lanes = ir.VectorType(ir.IntType(kind.dtype.bitwidth), LANES)
        return builder.sext(builder.load(builder.bitcast(place, lanes.as_pointer()), align=1), products)

    with cgutils.for_range_slice(builder, count.type(0), count, count.type(LANES)) as (start, _):
        each = builder.mul(widened(0, start), widened(1, start))
        even, odd = (builder.shuffle_vector(each, each, sums(list(range(i, LANES, 2)))) for i in (0, 1))
        builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
    return _call(builder, f"llvm.vector.reduce.add.v{LANES // 2}i32", cgutils.int32_t, builder.load(total))


@lower_builtin(prefetch, types.Array, types.Integer)  # type: ignore[untyped-decorator]
def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    row = context.make_array(signature.args[0])(context, builder, arguments[0])
    entry = builder.bitcast(builder.gep(row.data, [arguments[1]]), cgutils.voidptr_t)
    # For reading, into the nearest cache, as data.
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), entry, *map(cgutils.int32_t, (0, 3, 1)))
    return context.get_dummy_value()


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)
