"""A tree of concepts, and how a context's value is found in it."""

import inspect
import os
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from manyarm.errors import InputError, check_text, shown, unknown_name
from manyarm.features.columns import level_text
from manyarm.numerics.arrays import Floats, Ints
from manyarm.situations.files import TREE_SUFFIXES, read_pairs, read_tree, suffix_of
from manyarm.situations.values import column_at, mapped, number_of, text_of, value_at

if TYPE_CHECKING:
    import polars as pl

MOST_CONCEPTS = 200_000
DEEPEST = 64


@dataclass(frozen=True, repr=False)
class Ontology:
    """A tree of concepts. Make one with `Ontology.of`, `calendar` or `places`."""

    concepts: tuple[str, ...]  # in depth-first preorder, with siblings sorted
    parents: tuple[int, ...]  # indices into `concepts`; -1 for the root

    @staticmethod
    def of(source: Any) -> Ontology:
        """From a mapping of child to parent, a TOML or JSON file of one, or a CSV file of child,parent."""
        if isinstance(source, Ontology):
            return source
        if isinstance(source, Mapping):
            return _from_mapping(source)
        if not isinstance(source, str | os.PathLike):
            raise InputError(
                f"The ontology is {shown(source)}: give a mapping of child to parent, or a file's path."
            )
        content = read_tree(source) if suffix_of(source) in TREE_SUFFIXES else read_pairs(source)
        try:
            return (
                _from_mapping(content) if isinstance(content, dict) else Ontology(*arranged(links(content)))
            )
        except InputError as error:
            raise InputError(f"{os.fspath(source)}: {error}") from None

    def __len__(self) -> int:
        return len(self.concepts)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} concepts under {shown(self.concepts[0])})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def depth(self, concept: Any) -> int:
        """The number of concepts from this one up to the root, which has depth 1."""
        if (found := self.number(concept)) < 0:
            raise unknown_name("concept", concept, self.concepts)
        return self.depths[found]

    @cached_property
    def depths(self) -> tuple[int, ...]:
        depths = [1]
        for parent in self.parents[1:]:
            depths.append(depths[parent] + 1)
        return tuple(depths)

    @cached_property
    def numbers(self) -> dict[Any, int]:
        """Each concept's index by its name, and by the number that it spells, which saves converting."""
        numbers: dict[Any, int] = {name: index for index, name in enumerate(self.concepts)}
        for index, name in enumerate(self.concepts):
            if name[-1].isdigit() and level_text(value := number_of(name)) == name:
                numbers[value] = index
        return numbers

    def number(self, value: Any) -> int:
        """The index of the concept that `value` names, or -1."""
        return self.numbers.get(text_of(value), -1)

    def other_keys(self) -> tuple[str, ...]:
        """The context keys that it reads besides its own name."""
        return ()

    def find(self, key: str, context: Any, time: float | None) -> int:
        """The index of a context's concept, or -1. `key` is the name that this ontology goes by."""
        return self.number(value_at(context, key))

    def find_rows(self, key: str, frame: pl.DataFrame | None, times: Floats | None, rows: int) -> Ints:
        """`find` for each row."""
        column = column_at(frame, key)
        return np.full(rows, -1) if column is None else mapped(column, self.number)

    def to_plain(self) -> dict[str, Any]:
        """A JSON-ready mapping from which `Ontology.of` makes an equal ontology."""
        return self._links()

    def _links(self) -> dict[str, Any]:
        pairs = zip(self.concepts, self.parents, strict=True)
        return {name: self.concepts[parent] if parent >= 0 else None for name, parent in pairs}


def _from_mapping(source: Mapping[Any, Any]) -> Ontology:
    from manyarm.situations.calendars import calendar
    from manyarm.situations.geography import places

    # A parent is never a mapping, so these cannot be mistaken for concepts of the same names.
    built_in: dict[str, Any] = {"calendar": calendar, "places": places}
    for kind, make in built_in.items():
        if len(source) == 1 and isinstance(options := source.get(kind), Mapping):
            known = inspect.signature(make).parameters
            for option in options:
                if option not in known:
                    raise unknown_name(f"option of {kind} called", option, known)
            required = {name: None for name, it in known.items() if it.default is it.empty}
            ontology: Ontology = make(**{**required, **options})
            return ontology
    return Ontology(*arranged(links(source.items())))


def concept_name(field: str, value: Any) -> str:
    name = text_of(value)
    if not name:
        raise InputError(f"{field} is {shown(value)}: name a concept with text or a number.")
    check_text(field, name)
    return name


def links(pairs: Iterable[tuple[Any, Any]], others: Iterable[str] = ()) -> dict[str, str | None]:
    """Each concept's parent, or None for a top. `others` are concepts whether or not a pair has them."""
    parents: dict[str, str | None] = {}
    for child, parent in pairs:
        name = concept_name("A concept", child)
        if isinstance(parent, Mapping | list | tuple | set):
            raise InputError(
                f"The parent of {shown(name)} is {shown(parent)}: an ontology maps each child to its one "
                "parent, as in {'office': 'work'}. In TOML, put a name that has a dot in quotes."
            )
        top = parent is None or (isinstance(parent, str) and not parent)
        above = None if top else concept_name(f"The parent of {shown(name)}", parent)
        if parents.setdefault(name, above) != above:
            raise InputError(
                f"{shown(name)} has two parents, {shown(parents[name])} and {shown(above)}: "
                "keep one, or give the two concepts different names."
            )
    parents = dict.fromkeys(others) | parents
    tops = dict.fromkeys(above for above in parents.values() if above is not None and above not in parents)
    # A misspelt parent would become a top of its own, and silently change every depth.
    spellings = {_loosely(top): top for top in tops}
    for name in (*parents, *tops):
        if (twin := spellings.get(_loosely(name), name)) != name:
            raise InputError(
                f"The parent {shown(twin)} is nearly the concept {shown(name)}: spell them alike, "
                "or if they do differ, list each as a child, with an empty parent for a top."
            )
    return tops | parents


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".")


def arranged(parents: Mapping[str, str | None]) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The fields of the ontology with these `links`."""
    if not parents:
        raise InputError("The ontology is empty: map each child to its parent, as in {'office': 'work'}.")
    children: dict[str | None, list[str]] = {}
    for name in sorted(parents, reverse=True):
        children.setdefault(parents[name], []).append(name)
    tops = children.get(None, [])
    if len(tops) > 1:
        root = "any"
        while root in parents:
            root = f"({root})"
        children[root], tops = tops, [root]
    if (size := len(parents) + sum(top not in parents for top in tops)) > MOST_CONCEPTS:
        raise InputError(
            f"The ontology has {size:,} concepts, and the limit is {MOST_CONCEPTS:,}: drop its finest level."
        )

    order: dict[str, int] = {}
    waiting = [(top, -1, 1) for top in tops]
    while waiting:
        name, parent, depth = waiting.pop()
        if depth > DEEPEST:
            raise InputError(f"{shown(name)} is at depth {depth}, and the limit is {DEEPEST}: merge levels.")
        waiting += [(child, len(order), depth + 1) for child in children.get(name, ())]
        order[name] = parent
    if len(order) < size:
        raise _cycle(parents, next(name for name in parents if name not in order))
    return tuple(order), tuple(order.values())


def _cycle(parents: Mapping[str, str | None], name: str) -> InputError:
    """The error for the cycle above a concept that no top leads down to."""
    path: dict[str, int] = {}
    while name not in path:
        path[name] = len(path)
        name = str(parents[name])
    ring = [shown(concept) for concept in list(path)[path[name] :][:9]]
    listed = " -> ".join([*ring[:8], *["..."] * (len(ring) > 8), shown(name)])
    return InputError(f"The ontology has a cycle, {listed}: remove one link. A top has no parent.")
