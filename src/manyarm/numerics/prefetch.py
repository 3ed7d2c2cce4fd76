"""The prefetch instruction, which Numba never emits by itself."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from manyarm.numerics.arrays import Floats


def prefetch(row: Floats, index: int) -> None:
    """Ask for an entry that will be needed soon. It may lie past the end."""


type_callable(prefetch)(lambda _: lambda row, index: types.none)


@lower_builtin(prefetch, types.Array, types.Integer)  # type: ignore[untyped-decorator]
def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    row = context.make_array(signature.args[0])(context, builder, arguments[0])
    entry = builder.bitcast(builder.gep(row.data, [arguments[1]]), cgutils.voidptr_t)
    shape = ir.FunctionType(ir.VoidType(), [entry.type, *[cgutils.int32_t] * 3])
    instruction = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
    # For reading, into the nearest cache, as data.
    builder.call(instruction, [entry, *map(cgutils.int32_t, (0, 3, 1))])
    return context.get_dummy_value()
