"""Work on bytes that Numba does not reach by itself: without its check for negative indices, and in bulk.

Each function's Python body says what it computes, and runs when the compiler is off. Those that work in
bulk may touch `WINDOW` bytes past a text's end, so texts lie in arrays from `room_for`.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from manyarm.numerics.arrays import Array
from manyarm.numerics.jit import step

WINDOW = 32

_WORD, _BYTES = ir.IntType(64), ir.VectorType(ir.IntType(8), WINDOW)


def room_for(size: int) -> Array:
    return np.empty(size + WINDOW, np.uint8)[:size]


def peek(data: Array, at: int) -> int:
    return int(data[at])


def peek_eight(data: Array, at: int) -> int:
    """Eight bytes as one number, the first being the lowest."""
    return int.from_bytes(data[at : at + 8].tobytes(), "little", signed=at + 8 <= len(data))


def _copy_eight(target: Array, to: int, data: Array, at: int) -> int:
    size = min(8, len(target) - to, len(data) - at)
    target[to : to + size] = data[at : at + size]
    return 8


def equal_to(data: Array, at: int, byte: int) -> int:
    """A bit for each byte of the window from `at`, the first being the lowest."""
    return int.from_bytes(np.packbits(data[at : at + WINDOW] == byte, bitorder="little").tobytes(), "little")


def at_most(data: Array, at: int, byte: int) -> int:
    return int.from_bytes(np.packbits(data[at : at + WINDOW] <= byte, bitorder="little").tobytes(), "little")


def lowest(bits: int) -> int:
    """The place of the lowest bit that is set. There must be one."""
    return (bits & -bits).bit_length() - 1


def find(data: Array, start: int, stop: int, byte: int) -> int:
    """Where `byte` first is from `start` on, or else `stop`, which may not be less than `start`."""
    found = data[start:stop].tobytes().find(byte)
    return stop if found < 0 else start + found


@step
def first_bytes(data: Array, start: int, size: int) -> int:
    """Up to seven, as one number."""
    return peek_eight(data, start) & (1 << 8 * int(size)) - 1


@step
def same(one: Array, first: int, other: Array, start: int, size: int) -> bool:
    at = 0
    while at + 8 <= size:
        if peek_eight(one, first + at) != peek_eight(other, start + at):
            return False
        at += 8
    return first_bytes(one, first + at, size - at) == first_bytes(other, start + at, size - at)


@step
def copy_bytes(target: Array, to: int, data: Array, start: int, size: int) -> None:
    """It may spoil the seven bytes after them."""
    done = 0
    while done < size:
        done += _copy_eight(target, to + done, data, start + done)


def _lowering(function: Callable[..., int]) -> Callable[[Callable[..., Any]], None]:
    """Compile `function` as the decorated one builds it. That gets an array as the address of its bytes."""
    arrays = [it.annotation is Array for it in inspect.signature(function).parameters.values()]

    @functools.wraps(function)
    def typer(*given: Any) -> Any:
        return types.int64(*(it if array else types.int64 for it, array in zip(given, arrays, strict=True)))

    def register(build: Callable[..., Any]) -> None:
        def lowered(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data if array else value
                for kind, value, array in zip(signature.args, arguments, arrays, strict=True)
            ]
            return build(builder, *values)

        type_callable(function)(lambda _: typer)
        lower_builtin(function, *(types.Array if array else types.int64 for array in arrays))(lowered)

    return register


def _load(builder: Any, data: Any, at: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(data, [at]), kind.as_pointer()), align=1)


def _compared(builder: Any, data: Any, at: Any, byte: Any, relation: str) -> Any:
    one = builder.insert_element(_BYTES(None), builder.trunc(byte, _BYTES.element), cgutils.int32_t(0))
    copies = builder.shuffle_vector(one, one, ir.VectorType(cgutils.int32_t, WINDOW)(None))
    found = builder.icmp_unsigned(relation, _load(builder, data, at, _BYTES), copies)
    return builder.zext(builder.bitcast(found, ir.IntType(WINDOW)), _WORD)


_lowering(peek)(lambda builder, data, at: builder.zext(_load(builder, data, at, _BYTES.element), _WORD))
_lowering(peek_eight)(lambda builder, data, at: _load(builder, data, at, _WORD))
_lowering(equal_to)(lambda builder, data, at, byte: _compared(builder, data, at, byte, "=="))
_lowering(at_most)(lambda builder, data, at, byte: _compared(builder, data, at, byte, "<="))
_lowering(lowest)(lambda builder, bits: builder.cttz(bits, cgutils.true_bit))


@_lowering(_copy_eight)
def _copy(builder: Any, target: Any, to: Any, data: Any, at: Any) -> Any:
    address = builder.bitcast(builder.gep(target, [to]), _WORD.as_pointer())
    builder.store(_load(builder, data, at, _WORD), address, align=1)
    return _WORD(8)


@_lowering(find)
def _find(builder: Any, data: Any, start: Any, stop: Any, byte: Any) -> Any:
    first = builder.gep(data, [start])
    shape = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t, cgutils.int32_t, _WORD])
    search = cgutils.get_or_insert_function(builder.module, shape, "memchr")
    found = builder.call(search, [first, builder.trunc(byte, cgutils.int32_t), builder.sub(stop, start)])
    distance = builder.sub(builder.ptrtoint(found, _WORD), builder.ptrtoint(first, _WORD))
    return builder.select(cgutils.is_null(builder, found), stop, builder.add(start, distance))
