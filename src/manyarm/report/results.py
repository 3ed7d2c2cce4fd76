"""Any result as a page, a notebook's output, text or a frame."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import polars as pl

from manyarm.errors import InputError, shown, unknown_name
from manyarm.estimators.values import Estimate
from manyarm.evaluation.check import Checks
from manyarm.evaluation.compare import Comparison
from manyarm.evaluation.replay import Bucket
from manyarm.evaluation.simulate import Simulation, Simulations
from manyarm.files import PathLike, replacing
from manyarm.report import checks, reproduction, simulation, terminal, value, verdict
from manyarm.report.frames import Tables
from manyarm.report.parts import Brief, Page, Say
from manyarm.report.private import check_page_name
from manyarm.report.rendering import document, fragment


class _Telling(Protocol):
    """A module that tells one kind of result."""

    def brief(self, result: Any) -> Brief: ...
    def page(self, result: Any) -> Page: ...
    def tables(self, result: Any) -> Tables: ...


_TELLINGS: list[tuple[type, _Telling]] = [
    (Comparison, verdict),
    (Checks, checks),
    (Estimate, value),
    (Bucket, value),
    (Simulation, simulation),
    (Simulations, simulation),
    (reproduction.Reproduction, reproduction),
]


def write(result: Any, path: PathLike, *, command: str | None = None, preface: Sequence[str] = ()) -> None:
    """`preface` is for what a reader must know that the result does not."""
    check_page_name(path)
    page = _telling(result).page(result)
    text = document(replace(page, opening=[*page.opening, *(Say(it, "aside") for it in preface)]), command)
    with replacing(path) as stream:
        stream.write(text.encode())


def brief(result: Any) -> Brief:
    return _telling(result).brief(result)


def for_notebook(result: Any) -> str:
    return fragment(brief(result))


def as_text(result: Any) -> str:
    return terminal.as_text(brief(result))


def frame(result: Any, table: str | None = None) -> pl.DataFrame:
    tables = _telling(result).tables(result)
    name = next(iter(tables)) if table is None else table
    if name not in tables:
        raise unknown_name("table", name, tables)
    return pl.DataFrame(list(tables[name]()), infer_schema_length=None)


def _telling(result: Any) -> _Telling:
    for kind, telling in _TELLINGS:
        if isinstance(result, kind):
            return telling
    raise InputError(f"result is {shown(result)}: give one of manyarm's, such as that of compare.")
