"""Calling a large kernel by its address, so that it is compiled once and not again inside each caller.

Such a kernel returns two floats. As with a pin, nothing checks the types of its arguments.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from manyarm.numerics.pinned import Pin

_RESULT = numba.types.UniTuple(types.float64, 2)
# What Python calls in place of each address.
_ENTRIES: dict[int, Callable[..., tuple[float, float]]] = {}


def address_of(function: Any, *examples: object) -> int:
    """Where the kernel's code is, for arguments like these. A pin's `handle` stands for it in calls."""
    if numba.config.DISABLE_JIT:
        _ENTRIES[id(function)] = function
        return id(function)
    kinds = tuple(it.kind if isinstance(it, Pin) else numba.typeof(it) for it in examples)
    entry, compiled = function.compile(kinds), function.overloads[kinds]
    assert compiled.signature.return_type == _RESULT
    address = int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
    _ENTRIES[address] = entry
    return address


def call(address: int, arguments: tuple[Any, ...]) -> tuple[float, float]:
    return _ENTRIES[address](*arguments)


@type_callable(call)  # type: ignore[untyped-decorator]
def _type_call(typing: Any) -> Any:
    return lambda address, arguments: _RESULT


@lower_builtin(call, types.int64, numba.types.BaseTuple)  # type: ignore[untyped-decorator]
def _lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kinds = tuple(signature.args[1])
    target = builder.inttoptr(values[0], context.call_conv.get_function_type(_RESULT, kinds).as_pointer())
    given = cgutils.unpack_tuple(builder, values[1])
    return context.call_conv.call_function(builder, target, _RESULT, kinds, given)[1]
