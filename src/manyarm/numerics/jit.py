"""The only Numba settings.

Kernels run without Numba's reference counting, so slices and tuples of arrays cost nothing to pass.
The price is that they cannot allocate: Python hands them their scratch space.
"""

import contextlib
import functools
import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from numba.core import caching, event
from numba.extending import overload_method, register_jitable

from manyarm.numerics.linking import LinkedOnly

# Named one by one: blanket fastmath would remove the checks for NaN.
_FASTMATH = {"reassoc", "contract", "nsz"}
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": _FASTMATH, "no_cfunc_wrapper": True}
_STEP_OPTIONS = _OPTIONS | {"pipeline_class": LinkedOnly}
_KERNEL_PACKAGES = ("numerics", "features", "situations", "models", "rules", "worlds", "engine")
# The kernels of each of these call only their own and `numerics`, so other edits keep their code.
_APART = ("logs/scanners", "estimators", "training")


@functools.cache
def cache_folder(packages: tuple[str, ...] = _KERNEL_PACKAGES) -> Path:
    """Numba misses edits to a callee in another file, so the folder is named by all the kernel sources."""
    package = Path(__file__).parent.parent
    sources = [package / "errors.py", *(path for n in packages for path in (package / n).rglob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()
    return Path(os.environ.get("MANYARM_CACHE_DIR") or platformdirs.user_cache_dir("manyarm")) / digest[:16]


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Takes a folder that cannot be written, as in a container, and code compiled at another path."""

    def ensure_cache_path(self) -> None:
        pass

    @classmethod
    def get_suitable_cache_subpath(cls, source: str) -> str:
        return Path(source).parent.name


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_Locator,)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, code: Any) -> None:
        try:
            Path(self.cache_path).mkdir(parents=True, exist_ok=True)
            super().save_overload(signature, code)
        except OSError:
            _tell("Compiled code cannot be kept. Set MANYARM_CACHE_DIR to a writable folder.")


def _compiled[F: Callable[..., Any]](function: F, **options: bool) -> F:
    compiled = numba.njit(**_OPTIONS, **options)(function)
    package = "/".join(function.__module__.split(".")[1:-1])
    folder = cache_folder(("numerics", package) if package in _APART else _KERNEL_PACKAGES)
    # Numba reads this setting when a cache is made; other libraries keep their own.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        compiled._cache = _Cache(function)
    finally:
        numba.config.CACHE_DIR = theirs
    return cast(F, compiled)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a short call. It keeps the GIL, which would cost more to win back than the call takes."""
    return _compiled(function)


def loop[F: Callable[..., Any]](function: F) -> F:
    """Compile a long call, which lets other threads run."""
    return _compiled(function, nogil=True)


def step[F: Callable[..., Any]](function: F) -> F:
    """A function that is compiled into the kernels that call it, and is plain Python to Python."""
    return cast(F, register_jitable(forceinline=True, **_STEP_OPTIONS)(function))


def pasted[F: Callable[..., Any]](function: F) -> F:
    """A step that Numba pastes into its callers before compiling them.

    That spares a thin wrapper from optimising all that it calls once more, and lets a step return a slice.
    """
    # Numba's inliner looks for these on a dispatcher. A real one would not run users' Python parts.
    vars(function).update(targetoptions={"inline": "always"}, py_func=function)
    return step(function)


def slow_step[F: Callable[..., Any]](function: F) -> F:
    """A step that is large and runs long enough to stay a call of its own. It is optimised alone first."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def method[F: Callable[..., Any]](prototype: F) -> F:
    """Let kernels call this method on any part, a named tuple whose own class supplies the code.

    The name is taken for every named tuple in the process, so it must not be a likely field name.
    """

    @functools.wraps(prototype)
    def implementation(self: Any, *arguments: Any, **named: Any) -> Any:
        return getattr(self.instance_class, prototype.__name__, None)

    options = {"forceinline": True, "no_cpython_wrapper": True, **_STEP_OPTIONS}
    overload_method(numba.types.BaseNamedTuple, prototype.__name__, strict=False, jit_options=options)(
        implementation
    )
    return prototype


def interpreted[F: Callable[..., Any]](function: F) -> F:
    """A kernel's own source, for parts that are written in ordinary Python."""
    return cast(F, getattr(function, "py_func", function))


def entry_point[F: Callable[..., Any]](function: F, *arguments: object) -> F:
    """The kernel for these arguments' types, without the time that Numba spends finding it.

    Nothing checks later calls: the caller must pass the very same types.
    """
    compile_for = getattr(function, "compile", None)
    return cast(F, compile_for(tuple(map(numba.typeof, arguments)))) if compile_for else function


@functools.cache
def _tell(message: str) -> None:
    logging.getLogger("manyarm").warning(message)


class _CompilingNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("manyarm."):
            _tell("manyarm is compiling the code that this run needs, once. It can take a minute or two.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilingNotice())
