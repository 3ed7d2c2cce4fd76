"""The chunks of a long log, kept in a temporary file and read as they are needed. They hold no lists."""

import functools
import mmap
import pickle
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self, overload

import numpy as np

from manyarm.cluster.tasks import Held
from manyarm.errors import InputError
from manyarm.logs.chunk import Chunk, picked
from manyarm.numerics.arrays import Array, Ints

# The fields of about three chunks: callers keep going back to the first, to see what a log holds.
_REMEMBERED = 24
# Reordering goes through about so many heaps, so that their pieces do not multiply with the log's length.
_MOST_HEAPS = 64


class Piece(NamedTuple):
    """A chunk that is still on disk."""

    rows: int
    readers: Mapping[str, Callable[[], Any]]  # for each field that it has

    def read(self) -> Chunk:
        fields: dict[str, Any] = {"contexts": None}
        return Chunk(**fields | {name: reader() for name, reader in self.readers.items()})

    def changed(self, name: str, change: Callable[[Any], Any]) -> Piece:
        if (reader := self.readers.get(name)) is None:
            return self
        return Piece(self.rows, {**self.readers, name: lambda: change(reader())})

    def between(self, start: int, stop: int) -> Piece:
        piece, cut = self, functools.partial(picked, rows=slice(start, stop), count=stop - start)
        for name in self.readers if stop - start < self.rows else ():
            piece = piece.changed(name, cut)
        return piece._replace(rows=stop - start)


class Store:
    """A file with no name, which only this process can read, and which goes when its last reader does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._recent = functools.lru_cache(_REMEMBERED)(functools.partial(_column_at, self._file.fileno()))
        weakref.finalize(self, self._file.close)

    def put(self, chunk: Chunk) -> Piece:
        return Piece(len(chunk), {name: self.kept(getattr(chunk, name)) for name in fields_in(chunk)})

    def kept(self, column: Any) -> Held[Any]:
        if isinstance(column, np.ndarray) and column.dtype == np.int64:
            column = column.astype(np.min_scalar_type(column.max(initial=0)))
        data = memoryview(pickle.dumps(column, pickle.HIGHEST_PROTOCOL))
        reader = functools.partial(self._read, self._file.seek(0, 2), len(data))
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise InputError(
                f"A long log is kept in {tempfile.gettempdir()}, which failed: {error.strerror}. "
                "Free some room there, or set TMPDIR to another folder."
            ) from None
        return Held(reader)

    def _read(self, start: int, size: int) -> Any:
        """Readers go through the store, which keeps its file open."""
        return self._recent(start, size)


def _column_at(descriptor: int, start: int, size: int) -> Any:
    # Unlike seeking and reading, a map shares no position with other threads, or with a forked process.
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as whole:
        column = pickle.loads(whole[start : start + size])
    return column.astype(np.int64) if isinstance(column, np.ndarray) and column.dtype.kind == "u" else column


def fields_in(chunk: Chunk) -> list[str]:
    return [name for name, it in vars(chunk).items() if it is not None and not _empty_mapping(it)]


def _empty_mapping(column: Any) -> bool:
    return isinstance(column, Mapping) and not column


class StoredChunks(Sequence[Chunk]):
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._pieces = pieces
        self._starts = np.cumsum([0, *(piece.rows for piece in pieces)]).tolist()
        self.rows: int = self._starts.pop()

    def __len__(self) -> int:
        return len(self._pieces)

    @overload
    def __getitem__(self, index: int) -> Chunk: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Chunk | Self:
        return type(self)(self._pieces[index]) if isinstance(index, slice) else self._pieces[index].read()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def reduced_for_task(self) -> tuple[Any, ...]:
        """A worker reads the rows by itself."""
        return type(self), (self._pieces,)

    def without(self, *names: str) -> Self:
        kept = ({name: read for name, read in it.readers.items() if name not in names} for it in self._pieces)
        return type(self)([Piece(it.rows, own) for it, own in zip(self._pieces, kept, strict=True)])

    def holds(self, name: str) -> bool:
        return name in self._pieces[0].readers

    def column(self, name: str) -> Array:
        first = self._pieces[0].readers[name]()
        whole = np.empty((self.rows, *first.shape[1:]), first.dtype)
        for start, piece in zip(self._starts, self._pieces, strict=True):
            whole[start : start + piece.rows] = piece.readers[name]()
        return whole

    def changed(self, name: str, change: Callable[[Any], Any]) -> Self:
        return type(self)([piece.changed(name, change) for piece in self._pieces])

    def between(self, start: int, stop: int) -> Self:
        spans = (
            (piece, max(start - first, 0), min(stop - first, piece.rows))
            for first, piece in zip(self._starts, self._pieces, strict=True)
        )
        kept = [piece.between(low, high) for piece, low, high in spans if low < high]
        return type(self)(kept or [self._pieces[0].between(0, 0)])

    def reordered(self, order: Ints) -> Self:
        """Each chunk's rows are dealt out to heaps, and each heap is then sorted in memory."""
        places = np.empty(self.rows, np.min_scalar_type(self.rows))
        places[order] = np.arange(self.rows, dtype=places.dtype)
        size = max(*(piece.rows for piece in self._pieces), -(-self.rows // _MOST_HEAPS))
        scratch, store = Store(), Store()
        heaps: dict[int, list[tuple[Piece, Callable[[], Ints]]]] = {}
        for start, chunk in zip(self._starts, self, strict=True):
            own = places[start : start + len(chunk)].astype(np.int64)
            rows = np.argsort(own)
            for dealt in np.split(rows, np.flatnonzero(np.diff(own[rows] // size)) + 1):
                part = scratch.put(chunk[dealt]), scratch.kept(own[dealt])
                heaps.setdefault(int(own[dealt[0]]) // size, []).append(part)
        pieces = []
        for _, heap in sorted(heaps.items()):
            rows = np.argsort(np.concatenate([wanted() for _, wanted in heap]), kind="stable")
            pieces.append(store.put(Chunk.joined([piece.read() for piece, _ in heap])[rows]))
        return type(self)(pieces)
