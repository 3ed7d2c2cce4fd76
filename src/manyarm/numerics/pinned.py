"""Calling a kernel on a large tuple of arrays for the price of passing one number.

Numba takes about 10 ns to unpack each array of each call, and microseconds to find the compiled version for
a tuple. So the tuple is unpacked once, into a buffer, and the kernel is handed that buffer's address.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, intrinsic, lower_getattr, models, register_model, unbox

from manyarm.numerics.arrays import Ints
from manyarm.numerics.jit import interpreted, kernel

_BUFFER_WORDS = 1024


class Pin[T]:
    """A place for tuples of one type. A kernel takes `handle` first, and reads its `parts`."""

    parts: T  # held so that the arrays outlive the pointers in the buffer

    def __init__(self, compiled: bool) -> None:
        self._compiled = compiled and not numba.config.DISABLE_JIT
        self._buffer = np.empty(_BUFFER_WORDS, np.int64)
        self._write: Callable[[T, Ints], None] | None = None
        self.handle: Any = self._buffer.ctypes.data if self._compiled else self

    @property
    def kind(self) -> Any:
        """The type that a kernel sees `handle` as."""
        return _Address(self._type)

    def twin(self, parts: T) -> Pin[T]:
        """Another pin, for a tuple of the same type as ours. That spares working the type out again."""
        pin: Pin[T] = Pin(self._compiled)
        if self._compiled:
            pin._type, pin._write = self._type, self._write
        pin.hold(parts)
        return pin

    def hold(self, parts: T) -> None:
        self.parts = parts
        if self._compiled:
            if self._write is None:
                self._type = numba.typeof(parts)
                self._write = _write.compile((self._type, numba.typeof(self._buffer)))  # type: ignore[attr-defined]
            self._write(parts, self._buffer)

    def entry(self, function: Any, keep: Callable[[Any], None]) -> Callable[..., Any]:
        """`function`, compiled at its first call. `keep` then gets its entry point, which checks no types."""
        if not self._compiled:
            return interpreted(function)  # type: ignore[no-any-return]

        def first_call(handle: int, *arguments: object) -> Any:
            compiled = function.compile((self.kind, *map(numba.typeof, arguments)))
            keep(compiled)
            return compiled(handle, *arguments)

        return first_call


class _Address(types.Opaque):
    def __init__(self, parts: Any) -> None:
        self.parts = parts
        super().__init__(f"Address({parts})")

    @property
    def key(self) -> Any:
        return self.parts


register_model(_Address)(models.OpaqueModel)


@unbox(_Address)  # type: ignore[untyped-decorator]
def _unbox_address(kind: Any, number: Any, context: Any) -> Any:
    return NativeValue(context.pyapi.long_as_voidptr(number))


# Not an inlined overload: after one, Numba drops writes to arrays that it cannot trace to an argument.
@infer_getattr
class _AddressAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _Address

    def resolve_parts(self, address: _Address) -> Any:
        return address.parts


@lower_getattr(_Address, "parts")  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, kind: _Address, address: Any) -> Any:
    return builder.load(builder.bitcast(address, context.get_value_type(kind.parts).as_pointer()))


@intrinsic  # type: ignore[untyped-decorator]
def _store(typing: Any, parts: Any, buffer: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        layout = context.get_value_type(parts)
        assert context.get_abi_sizeof(layout) <= 8 * _BUFFER_WORDS
        start = context.make_array(buffer)(context, builder, arguments[1]).data
        builder.store(arguments[0], builder.bitcast(start, layout.as_pointer()))
        return context.get_dummy_value()

    return types.none(parts, buffer), code


@kernel
def _write(parts: Any, buffer: Ints) -> None:
    _store(parts, buffer)
