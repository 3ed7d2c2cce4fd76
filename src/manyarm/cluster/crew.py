"""Jobs as Ray tasks. Ray places them, runs them again if a worker dies, and remakes lost values."""

import contextlib
import functools
import io
import pickle
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import ray
from ray.cloudpickle import CloudPickler
from ray.exceptions import RayError, RayTaskError

from manyarm.cluster.tasks import Held, Made
from manyarm.errors import InputError
from manyarm.numerics.threads import one_core

# A task with no more held values than this waits for them, and runs near them. Others fetch them in turn.
_MOST_AWAITED = 32
# The fields of about three chunks.
_REMEMBERED = 24
_awaited: dict[Any, Any] = {}


class _Packed(NamedTuple):
    """Pickled here and not by Ray, whose read-only arrays would have every kernel compiled again."""

    data: bytes
    references: list[Any]


class _Object(Held[Any]):
    """A value in Ray's object store. Ray can make it again for as long as its `job` is there."""

    def __init__(self, reference: Any, owner: RayCrew | None = None, job: Any = None) -> None:
        self._reference, self._owner, self._job = reference, owner, job

    @property
    def reference(self) -> Any:
        if self._owner and self._owner.closed:
            raise InputError(
                "This log's rows were on a cluster that has closed. Use it inside the `with` block "
                "that read it, or read it again."
            )
        return self._reference

    def __call__(self) -> Any:
        return _fetched(self.reference)


class RayCrew:
    def __init__(self) -> None:
        self.closed = False
        self._uploaded = weakref.WeakKeyDictionary[Held[Any], Any]()

    def mapped[T, R](self, job: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return (result for result, _ in self._started(job, items, 0))

    def kept[T, S, V](
        self, job: Callable[[T], Made[S, V]], items: Iterable[T], count: int
    ) -> Iterator[Made[S, Held[V]]]:
        return self._started(job, items, count)

    def close(self) -> None:
        self.closed = True
        self._uploaded.clear()
        _fetched.cache_clear()

    def _started(self, job: Callable[[Any], Any], items: Iterable[Any], count: int) -> Iterator[Any]:
        if not (packs := list(map(self._packed, items))):
            return iter(())
        task, packed, pending = _task.options(num_returns=1 + count), self._packed(job), deque[Any]()
        setting, shared = (_versions(), Path.cwd()), ray.put(packed)
        for item in packs:
            awaited = _awaited_by(packed, item)
            made = task.remote(setting, shared, item, count, *awaited)
            pending.append(made if count else [made])
        return self._results(pending, shared)

    def _results(self, pending: deque[Any], job: Any) -> Iterator[Any]:
        # After an error the rest are left to finish, as `ray.cancel` can abort this process (Ray 2.61).
        while pending:
            summary, *values = pending.popleft()
            yield _loaded(summary), [_Object(value, self, job) for value in values]

    def _packed(self, value: Any) -> _Packed:
        pickler = _Pickler(file := io.BytesIO(), self._reference_to)
        pickler.dump(value)
        return _Packed(file.getvalue(), list(pickler.places))

    def _reference_to(self, held: Held[Any]) -> Any:
        if isinstance(held, _Object):
            return held.reference
        if held not in self._uploaded:
            self._uploaded[held] = ray.put(_stored(held()))
        return self._uploaded[held]


class _Pickler(CloudPickler):
    """Leaves held values out, and lists their references."""

    def __init__(self, file: io.BytesIO, reference_to: Callable[[Held[Any]], Any]) -> None:
        super().__init__(file)
        self._reference_to = reference_to
        self.places: dict[Any, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, Held):
            return self.places.setdefault(self._reference_to(value), len(self.places))
        return None

    def reducer_override(self, value: Any) -> Any:
        if hasattr(type(value), "reduced_for_task"):
            return value.reduced_for_task()
        return super().reducer_override(value)


def _awaited_by(job: _Packed, item: _Packed) -> list[Any]:
    few = len(job.references) + len(item.references) <= _MOST_AWAITED
    return [*job.references, *item.references] if few else []


def _unpacked(packed: _Packed) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> _Object:
            return _Object(packed.references[place])

    return Unpickler(io.BytesIO(packed.data)).load()


def _stored(value: Any) -> Any:
    """As an array, which Ray hands to a task without a copy."""
    return np.frombuffer(ray.cloudpickle.dumps(value), np.uint8)


def _loaded(reference: Any) -> Any:
    try:
        return pickle.loads(_awaited[reference] if reference in _awaited else ray.get(reference))
    except RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise InputError(str(error.cause)) from None
        if isinstance(error.cause, ImportError):
            raise InputError(f"A worker lacks a module ({error.cause}). Install it on every node.") from None
        raise
    except RayError as error:
        raise ConnectionError(f"The cluster could not finish the work. {error}") from None


_fetched = functools.lru_cache(_REMEMBERED)(_loaded)


def _run(setting: tuple[str, Path], job: _Packed, item: _Packed, count: int, *values: Any) -> Any:
    wanted, folder = setting
    if wanted != (own := _versions()):
        raise InputError(
            f"A worker has {own}, and this process has {wanted}. Install the same on every node."
        )
    _awaited.update(zip(_awaited_by(job, item), values, strict=True))
    try:
        # A relative path means what it does to the driver. Ray runs a task for each core.
        with contextlib.chdir(folder if folder.is_dir() else "."), one_core():
            result = _unpacked(job)(_unpacked(item))
    finally:
        _awaited.clear()
    return list(map(_stored, (result[0], *result[1]))) if count else _stored(result)


@functools.cache
def _versions() -> str:
    """Polars hashes users' ids, and does so alike only within one version."""
    return " and ".join(f"{name} {version(name)}" for name in ("manyarm", "polars"))


@ray.remote
def _task(*arguments: Any) -> Any:
    # Ray sends this function by value, and so would copy the globals of a longer one.
    return _run(*arguments)
