"""Deciding for a file of contexts."""

import csv
import io
import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from manyarm.arms import ArmId
from manyarm.bandit import Bandit, copied_memory
from manyarm.decision import Decisions
from manyarm.engine.memory import Memory
from manyarm.errors import InputError, shown
from manyarm.features.encoder import Encoder
from manyarm.features.hashed import Hashed
from manyarm.features.plain import Features, Untouched
from manyarm.features.wide import Narrowed
from manyarm.logs.examples.recognise import example_files
from manyarm.logs.log import Log
from manyarm.logs.read import read_contexts, read_items, read_times
from manyarm.logs.roles import AFFINITY
from manyarm.numerics.sparse_rows import SparseRows
from manyarm.situations import Ontology
from manyarm.situations.calendars import Calendar

# What a spreadsheet would run as a formula. A plain negative number is not one.
_FORMULA = re.compile(r"[=+@\t\r]|-(?![0-9.]+$)")


def decide(
    bandit: Bandit, source: str, arms: list[ArmId] | None, pool: str | None, items: str | None, k: int
) -> tuple[Decisions, tuple[str, ...]]:
    """The decisions, and notes on what the file had that got none."""
    memory = copied_memory(bandit)
    if files := example_files(source):
        from manyarm.logs.examples.read import read_unlabelled

        if pool is not None:
            raise InputError(f"--pool names a column, and {source} is {files.format}: leave it out.")
        log = read_unlabelled(files, memory.column_names, arms, bandit.arms, items)
        return bandit.choose_many(log, k=k), log.notes
    numbers, categories = _names(memory.contexts)
    situations = memory.policy.situations
    own = dict(zip(situations.names, situations.ontologies, strict=True)) if situations else {}
    # A plain tree's concepts are text, and its column must be there. Others may have their values elsewhere.
    categories += [
        name for name, it in own.items() if type(it) is Ontology and name not in numbers + categories
    ]
    times = read_times(source) if any(isinstance(it, Calendar) for it in own.values()) else None
    frame, pools, affinities = read_contexts(
        source, text=categories, features=numbers, pool=pool, logged_pool=memory.column_names.get("pool")
    )
    if pool is not None and (pools is None or arms is not None):
        raise InputError(f"--pool is {shown(pool)}: name a column of {source}, and leave out --arms.")
    columns = [column for by_arm in affinities.values() for column in by_arm.values()]
    rows = len(next(it for it in (frame, pools, *columns) if it is not None))
    if not rows:
        raise InputError(f"{source} has no rows.")
    if arms is not None or pools is None:
        pools = [tuple(arms or bandit.arms)] * rows
    frame = pl.DataFrame(height=rows) if frame is None else frame
    contexts, beside = frame, None
    if not isinstance(frame, SparseRows):
        # Ontologies read columns that the model may not.
        keys = [key for name, it in own.items() for key in (name, *it.other_keys()) if key in frame.columns]
        beside = frame.select(*dict.fromkeys(keys)) if keys and _takes_arrays(memory) else None
        if not situations or _takes_arrays(memory):
            contexts = _as_model_takes(memory.contexts, frame.drop(keys), source)
    first_arms = [offered[0] if offered else "" for offered in pools]
    log = Log.from_arrays(contexts, first_arms, np.zeros(rows), 1.0, pools=pools, times=times)
    if items is not None:
        numbers, categories = _names(memory.items)
        traits = [name for name in numbers if name != AFFINITY and name not in affinities]
        log = log.with_items(
            read_items(items, text=categories, features=traits, arm=memory.column_names.get("arm"))
        )
    tables = {
        name: np.column_stack([by_arm.get(str(arm), np.zeros(rows)) for arm in log.arm_ids])
        for name, by_arm in affinities.items()
    }
    log = replace(log, chunks=[replace(log.chunks[0], affinities=tables)])
    return bandit.choose_many(log, k=k, situations=beside), ()


def unknown_notes(bandit: Bandit) -> list[str]:
    return [
        f"{count:,} row(s) have no known concept of {shown(name)}, and were taken as its root."
        for name, count in bandit.unknown_concepts.items()
    ]


def as_csv(decisions: Decisions) -> str:
    """A line for each row and slot, both counted from 1."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["row", "slot", "arm", "propensity"])
    arms, propensities = (column.reshape(len(column), -1) for column in decisions)
    rows, slots = (np.indices(arms.shape) + 1).reshape(2, -1).tolist()
    chosen = arms.ravel().tolist()
    cells = {arm: f"'{arm}" if _FORMULA.match(str(arm)) else arm for arm in set(chosen)}
    lines = zip(rows, slots, map(cells.get, chosen), propensities.ravel().tolist(), strict=True)
    writer.writerows(line for line in lines if line[2] is not None)
    return text.getvalue()


def _takes_arrays(memory: Memory) -> bool:
    maker = memory.contexts
    unnamed = isinstance(maker, Encoder) and maker.columns.array_width is not None
    unnamed |= isinstance(maker, Narrowed) and maker.selection.names is None
    return not memory.policy.model.situations and (unnamed or isinstance(maker, Untouched))


def _names(maker: Features) -> tuple[list[str], list[str]]:
    if isinstance(maker, Encoder) and maker.columns.array_width is None:
        return list(maker.columns.numbers), list(maker.columns.categories)
    return [], []


def _as_model_takes(maker: Features, frame: pl.DataFrame, source: str) -> Any:
    if isinstance(maker, Encoder) and maker.columns.array_width is None:
        known, names = maker.columns, {*maker.columns.numbers, *maker.columns.categories}
        read = [name for name in frame.columns if known.first_bucket or name in names]
        return frame[read] if read else None
    if isinstance(maker, Hashed) or (isinstance(maker, Narrowed) and maker.selection.names):
        return frame
    if not maker.width:
        return None
    for column in frame.iter_columns():
        if column.dtype == pl.String or column.has_nulls():
            raise InputError(
                f"{source}: column {shown(column.name)} has text or gaps, but the model learned from arrays, "
                "so it takes one full column of numbers for each feature, in order."
            )
    return frame.to_numpy()
