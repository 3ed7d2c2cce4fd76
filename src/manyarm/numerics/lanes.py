"""Eight floats that move in step, so that one formula serves eight particles, filters or nodes at once.

Numba vectorises only long loops, and a small model has none. A block is a contiguous array of cells x LANES.
In Python its cells are NumPy vectors; in a kernel they are LLVM vectors, with + - * / and the functions here.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from manyarm.numerics.arrays import Floats
from manyarm.numerics.jit import slow_step, step
from manyarm.numerics.packed import packed_size

LANES = 8
type Lanes = Floats
type Block = Floats


def load(block: Block, cell: int) -> Lanes:
    return block[cell].copy()  # type: ignore[no-any-return]


def store(block: Block, cell: int, value: Lanes) -> None:
    block[cell] = value


def alike(value: float) -> Lanes:
    return np.full(LANES, value)


def total(value: Lanes) -> float:
    return float(value.sum())


def root(value: Lanes) -> Lanes:
    return np.sqrt(value)


def larger(left: Lanes, right: Lanes | float) -> Lanes:
    return np.maximum(left, right)


@step
def lane_dot(left: Block, left_start: int, right: Block, right_start: int, count: int) -> Lanes:
    """The sum of the products of `count` cells. Two running sums hide each other's latency."""
    even, odd = alike(0.0), alike(0.0)
    for i in range(0, count - 1, 2):
        even = even + load(left, left_start + i) * load(right, right_start + i)
        odd = odd + load(left, left_start + i + 1) * load(right, right_start + i + 1)
    if count & 1:
        even = even + load(left, left_start + count - 1) * load(right, right_start + count - 1)
    return even + odd


@step
def lane_multiply(matrix: Block, vector: Block, out: Block) -> None:
    """out = Pv, for a packed symmetric P in each lane."""
    for i in range(len(vector)):
        start, along = packed_size(i), load(vector, i)
        own = load(matrix, start + i) * along
        for j in range(i):
            entry = load(matrix, start + j)
            own = own + entry * load(vector, j)
            store(out, j, load(out, j) + entry * along)
        store(out, i, own)


@slow_step
def lane_cholesky(matrix: Block, factor: Block, pivots: Block) -> None:
    """The packed lower triangular factor of each lane's matrix. `pivots` is scratch, a cell for each row.

    Four rows at a time share each load of the rows above. Past the end, the last row is repeated.
    """
    last = len(pivots) - 1
    for top in range(0, len(pivots), 4):
        bottom = min(top + 3, last)
        for j in range(bottom + 1):
            # A row that has reached its diagonal makes way for the next.
            a, b = packed_size(max(top, j)), packed_size(max(min(top + 1, last), j))
            c, d, start = packed_size(max(min(top + 2, last), j)), packed_size(bottom), packed_size(j)
            first, second = load(matrix, a + j), load(matrix, b + j)
            third, fourth = load(matrix, c + j), load(matrix, d + j)
            for k in range(j):
                shared = load(factor, start + k)
                first, second = first - load(factor, a + k) * shared, second - load(factor, b + k) * shared
                third, fourth = third - load(factor, c + k) * shared, fourth - load(factor, d + k) * shared
            if j >= top:
                # A direction that rounding has emptied gets no column.
                least = larger(1e-12 * load(matrix, start + j), 1e-300)
                store(pivots, j, root(larger(first, 0.0)) / larger(first, least))
            pivot = load(pivots, j)
            store(factor, a + j, first * pivot)
            store(factor, b + j, second * pivot)
            store(factor, c + j, third * pivot)
            store(factor, d + j, fourth * pivot)


class _LanesType(types.Type):
    pass


_TYPE = _LanesType("ManyarmLanes")
_BLOCK = types.Array
_DOUBLE = ir.DoubleType()
_VECTOR = ir.VectorType(_DOUBLE, LANES)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    cells = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(cells, _VECTOR.as_pointer()), [arguments[1]])


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, arguments, fastmath=("reassoc",))


def _is_block(given: Any) -> bool:
    return isinstance(given, types.Array) and (given.dtype, given.ndim, given.layout) == (
        types.float64,
        2,
        "C",
    )


def _fits(given: Any, kind: Any) -> bool:
    if kind is _BLOCK:
        return _is_block(given)
    return bool(given == kind) or (isinstance(given, types.Number) and isinstance(kind, types.Number))


def _teach(function: Any, result: Any, kinds: tuple[Any, ...], write: Callable[..., Any]) -> None:
    """Let kernels call `function` on arguments of these types. `write` emits its code."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, given: Any, _: Any) -> Any:
            taken = [it if _is_block(it) else kind for it, kind in zip(given, kinds, strict=False)]
            return (
                result(*taken)
                if len(given) == len(kinds) and all(map(_fits, given, kinds, strict=True))
                else None
            )

    infer_global(function)(Typing)
    lower_builtin(function, *kinds)(write)


def _teach_arithmetic(function: Any, result: Any, count: int, write: Callable[..., Any]) -> None:
    """As `_teach`, where all arguments but one may be numbers, which are alike in every lane."""

    def on_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return write(builder, *(_vector(builder, argument) for argument in arguments))

    for kinds in itertools.product((_TYPE, types.float64), repeat=count):
        if _TYPE in kinds:
            _teach(function, result, kinds, on_vectors)


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=8)


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=("contract",))


_teach(load, _TYPE, (_BLOCK, types.intp), _load)
_teach(store, types.none, (_BLOCK, types.intp, _TYPE), _store)
_teach(alike, _TYPE, (types.float64,), lambda _, builder, __, arguments: _vector(builder, arguments[0]))
_teach_arithmetic(root, _TYPE, 1, lambda builder, it: _call(builder, "sqrt", _VECTOR, it))
_teach_arithmetic(
    total,
    types.float64,
    1,
    lambda builder, it: _call(builder, "vector.reduce.fadd", _DOUBLE, _DOUBLE(-0.0), it),
)
_teach_arithmetic(
    larger, _TYPE, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
)
_teach_arithmetic(operator.add, _TYPE, 2, _instruction("fadd"))
_teach_arithmetic(operator.sub, _TYPE, 2, _instruction("fsub"))
_teach_arithmetic(operator.mul, _TYPE, 2, _instruction("fmul"))
_teach_arithmetic(operator.truediv, _TYPE, 2, _instruction("fdiv"))
