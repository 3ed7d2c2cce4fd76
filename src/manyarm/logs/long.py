"""Long Parquet logs, read a stretch at a time into chunks that stay on disk."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from manyarm.arms import ids_from_text, sorted_ids
from manyarm.cluster.tasks import Made, kept
from manyarm.errors import InputError
from manyarm.logs import parquet
from manyarm.logs.assemble import Request, assembled
from manyarm.logs.frames import as_text, leaf_count
from manyarm.logs.log import Chunk, Log, Pools
from manyarm.logs.roles import ESTIMATE, UNIFORM
from manyarm.logs.samples import scrambled
from manyarm.logs.sources import load, paths_of, read_file, reading
from manyarm.logs.stored import Piece, Store, StoredChunks, fields_in
from manyarm.logs.style import Style
from manyarm.logs.table import Table
from manyarm.logs.users import user_numbers
from manyarm.logs.values import spelt_alike
from manyarm.logs.wording import counted
from manyarm.numerics.arrays import Ints
from manyarm.numerics.sparse_rows import SparseRows

LONG_FROM = 2**20
_STRETCH_ROWS, _STRETCH_CELLS = 2**18, 2**22
_FIELDS = [field.name for field in fields(Chunk)]
_COUNTED = re.compile(r"(Skipped|Took) ([\d,]+) (bad row|row)s?(, such as this|[^.]*)(.*)", re.DOTALL)


class LongLog:
    def __init__(self, source: str, stretches: list[tuple[Path, range]], style: Style) -> None:
        self._source, self._stretches, self._style = source, stretches, style
        self.first = read_file(source, stretches[0][0], style, rows=stretches[0][1])

    @classmethod
    def of(cls, source: Any, style: Style) -> Self | None:
        """None unless `source` names Parquet files with many rows in all, and the same columns in each."""
        if not isinstance(source, str | os.PathLike):
            return None
        paths, stretches, schemas = paths_of(os.fspath(source)), [], []
        if any(path.suffix.lower() not in parquet.SUFFIXES for path in paths):
            return None
        for path in paths:
            with reading(path):
                rows = parquet.parquet_height(path)
                schemas.append(parquet.parquet_schema(path))
            size = _STRETCH_CELLS // (leaf_count(str(path), schemas[-1].dtypes()) or 1)
            bounds = np.linspace(0, rows, 1 - (-rows // min(size, _STRETCH_ROWS))).astype(int).tolist()
            stretches += [(path, range(*ends)) for ends in pairwise(bounds)]
        if sum(len(rows) for _, rows in stretches) < LONG_FROM or any(it != schemas[0] for it in schemas):
            return None
        return cls(os.fspath(source), stretches, style)

    def assembled(self, request: Request) -> Log:
        """What the whole table would give. Lists, sparse rows and unlike stretches do need it whole."""
        read = functools.partial(_read, self._source, self._style, request)
        stretches = kept(read, enumerate(self._stretches), len(_FIELDS), Store().kept)
        headers, pieces, kinds = [], [], set()
        for (header, kind, rows, names), readers in stretches:
            kinds.add(kind)
            if len(kinds) > 1 or kind is None:
                return assembled(load(self._source, self._style), request)
            headers.append(header)
            pieces.append(Piece(rows, {name: readers[_FIELDS.index(name)] for name in names}))
        if _spelt_apart(headers):
            return assembled(load(self._source, self._style), request)
        return _merged(headers, pieces, request.named["propensity"] in (UNIFORM, ESTIMATE))


def _read(
    source: str, style: Style, request: Request, stretch: tuple[int, tuple[Path, range]]
) -> Made[tuple[Log, tuple[Any, ...] | None, int, list[str]], Any]:
    number, (path, rows) = stretch
    try:
        table = read_file(source, path, style, rows=rows)
        log = assembled(table, replace(request, number_users=functools.partial(_hashed_users, number)))
    except InputError as error:
        raise InputError(f"{error} (Checked: rows {rows.start:,} to {rows[-1]:,} of that file.)") from None
    (chunk,) = log.chunks
    apart = chunk.positions is None and not isinstance(chunk.contexts, SparseRows)
    summary = replace(log, chunks=[]), _kind(log) if apart else None, len(chunk), fields_in(chunk)
    return summary, [getattr(chunk, name) for name in _FIELDS]


def _spelt_apart(headers: list[Log]) -> bool:
    """Whether one arm may have two spellings, which some stretch could not weigh against each other."""
    ids = [set(map(str, log.arm_ids)) for log in headers]
    return any(not own.issuperset(alike) for alike in spelt_alike(set().union(*ids)) for own in ids)


def _kind(log: Log) -> tuple[Any, ...]:
    (chunk,) = log.chunks
    contexts = chunk.contexts
    schema = tuple(contexts.schema.items()) if isinstance(contexts, pl.DataFrame) else np.shape(contexts)[1:]  # type: ignore[arg-type]
    # Affinities have a column for each arm.
    return schema, chunk.times is None, chunk.users is None, log.arm_ids if chunk.affinities else None


def _merged(headers: list[Log], pieces: list[Piece], uniform: bool) -> Log:
    """Each stretch has numbered the arms and pools that it met. These are restated for the whole."""
    arm_ids = tuple(sorted_ids(ids_from_text(list({str(arm) for log in headers for arm in log.arm_ids}))))
    numbers, pooled = (
        {str(arm): number for number, arm in enumerate(arm_ids)},
        "pool" in headers[0].column_names,
    )
    pools: dict[bytes, int] = {} if pooled else {np.arange(len(arm_ids), dtype=np.int64).tobytes(): 0}
    restated = []
    for log, piece in zip(headers, pieces, strict=True):
        arms = np.array([numbers[str(arm)] for arm in log.arm_ids], np.int64)
        piece = piece.changed("arms", arms.take)
        if pooled:
            own = [
                pools.setdefault(arms[log.pools[it]].tobytes(), len(pools)) for it in range(len(log.pools))
            ]
            piece = piece.changed("pools", np.array(own, np.int64).take)
        elif uniform:
            piece = piece.changed(
                "propensities", functools.partial(np.full_like, fill_value=1 / len(arm_ids))
            )
        restated.append(piece)
    return replace(
        headers[0],
        chunks=StoredChunks(restated),
        arm_ids=arm_ids,
        pools=Pools.of(np.frombuffer(pool, np.int64) for pool in pools),
        notes=_totalled(note for log in headers for note in log.notes),
        counts=dict(sum((Counter(log.counts) for log in headers), Counter[str]())),
    )


def _totalled(notes: Iterable[str]) -> tuple[str, ...]:
    """Each note once. One that counts rows gets the count of all stretches, and the first one's example."""
    merged: dict[Any, str] = {}
    totals = Counter[Any]()
    examples: dict[Any, str] = {}
    for note in notes:
        if (match := _COUNTED.fullmatch(note)) is None:
            merged[note] = note
            continue
        verb, count, noun, subject, example = match.groups()
        totals[key := (verb, subject)] += int(count.replace(",", ""))
        merged[key] = f"{verb} {counted(totals[key], noun)}{subject}{examples.setdefault(key, example)}"
    return tuple(merged.values())


def _hashed_users(stretch: int, table: Table, name: str) -> Ints:
    """A 63-bit hash of each id, so that stretches agree without knowing of each other."""
    local = user_numbers(table, name)
    ids = as_text(table.columns[name]).gather(np.unique(local, return_index=True)[1])
    # Rows that have no id, or a word such as `guest` for one, are a user each.
    named, own = (ids.is_unique() & ids.is_not_null()).to_numpy(), (stretch << 32) + np.arange(len(ids))
    return (np.where(named, ids.hash().to_numpy(), scrambled(own)) >> 1).astype(np.int64)[local]
