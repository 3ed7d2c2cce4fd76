"""Several ontologies together. A situation is one concept from each."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from manyarm.contexts import flattened
from manyarm.errors import InputError, shown, unknown_name, within
from manyarm.numerics.arrays import Floats, Ints
from manyarm.situations.files import read_tree
from manyarm.situations.ontology import Ontology
from manyarm.situations.tree import Tree, similarity
from manyarm.situations.values import checked_key, text_of

_EXAMPLE = "{'place': {'office': 'work', 'home': 'private'}}"
_NO_KEYS: dict[str, Any] = {}


@dataclass(frozen=True, init=False, repr=False)
class Situations:
    """Ontologies by the context key that each reads, or the path of a TOML or JSON file of them.

    `weights` maps names to how much each counts in a similarity; one that is left out has weight 1.
    """

    names: tuple[str, ...]
    ontologies: tuple[Ontology, ...]
    weights: tuple[float, ...]  # they sum to 1
    tree: Tree = field(compare=False)  # for kernels, which would compile again if its arrays were read-only
    _given: dict[str, float] = field(compare=False)  # saved in place of `weights`, which would round anew
    _readers: list[tuple[str, Any, Any, int]] = field(compare=False)
    _labels: list[tuple[str, str]] = field(compare=False)  # each concept's ontology, and its name

    def __init__(self, ontologies: Any, weights: Mapping[str, float] | None = None) -> None:
        named = _named_ontologies(ontologies)
        if weights is None and isinstance(ontologies, Situations):
            weights = ontologies._given
        given = _checked_weights(weights, list(named))
        total = math.fsum(given.values())
        shares = tuple(weight / total for weight in given.values())
        tree = _joined(list(named.values()), shares)
        readers = []
        for (name, ontology), root in zip(named.items(), tree.roots.tolist(), strict=True):
            readers.append((name, ontology.numbers.get, ontology.find, root))
        vars(self).update(
            names=tuple(named),
            ontologies=tuple(named.values()),
            weights=shares,
            _given=given,
            tree=tree,
            _readers=readers,
            _labels=[(name, concept) for name, ontology in named.items() for concept in ontology.concepts],
        )

    def __repr__(self) -> str:
        return f"Situations({dict(zip(self.names, self.ontologies, strict=True))})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(zip(self.names, self.ontologies, strict=True)), self._given)

    def concepts(self, context: Any, time: float | None = None) -> list[int]:
        """A context's concept in each ontology, as numbered in `tree`; -1 where it is unknown or missing."""
        if type(context) is not dict and not isinstance(context, Mapping):
            context = _NO_KEYS
        found = []
        for name, lookup, find, root in self._readers:
            try:
                number = lookup(context.get(name))
            except TypeError, ValueError:  # a value that cannot be hashed
                number = None
            if number is None and (number := find(name, context, time)) < 0:
                found.append(-1)
            else:
                found.append(root + number)
        return found

    def table(self, contexts: Any, times: Floats | None, rows: int) -> Ints:
        """`concepts` for each row of a chunk's contexts and times: rows x ontologies."""
        frame = contexts if hasattr(contexts, "get_column") else None
        table = np.empty((rows, len(self.names)), np.int64)
        for place, ontology in enumerate(self.ontologies if rows else ()):
            found = ontology.find_rows(self.names[place], frame, times, rows)
            table[:, place] = np.where(found < 0, -1, found + self.tree.roots[place])
        return table

    def declared(self, situation: Any) -> list[int]:
        """`concepts` of a situation that was written by hand, where anything unknown is a mistake."""
        example = {self.names[0]: self.ontologies[0].concepts[-1]}
        flat = flattened("situation", situation) if isinstance(situation, Mapping) else {}
        if not flat:
            raise InputError(
                f"A situation is {shown(situation)}: name at least one concept, as in {example}."
            )
        known = dict.fromkeys([*self.names, *(key for it in self.ontologies for key in it.other_keys())])
        for key in flat:
            if key not in known:
                if (outer := key.rpartition(".")[0]) in known:
                    raise InputError(f"A situation has several values for {shown(outer)}: give one concept.")
                raise unknown_name("ontology", key, known)
        found = self.concepts(flat)
        for name, ontology, number in zip(self.names, self.ontologies, found, strict=True):
            others = {key: flat[key] for key in ontology.other_keys() if key in flat}
            # A position must not cover for a misspelt name, nor a name take the blame for a wrong zone.
            if name in flat and ontology.find(name, {name: flat[name]}, None) < 0:
                value = flat[name] if isinstance(flat[name], str) else text_of(flat[name])
                raise unknown_name(f"{shown(name)} concept", value, ontology.concepts)
            if others and number < 0:
                raise InputError(
                    f"{shown(others)} does not give a concept of {shown(name)}: name one, "
                    f"such as {shown(ontology.concepts[-1])}."
                )
        return found

    def named(self, concepts: Sequence[int] | Ints) -> dict[str, str]:
        """The concepts' names by ontology, without those that are -1."""
        found, labels = {}, self._labels
        for number in concepts:
            if number >= 0:
                name, concept = labels[number]
                found[name] = concept
        return found

    def similarity(self, a: Mapping[str, Any], b: Mapping[str, Any]) -> float:
        """How alike two situations are, in (0, 1]. An ontology that is left out counts as its root."""
        return float(similarity(self.tree, np.array(self.declared(a)), np.array(self.declared(b))))

    def to_plain(self) -> list[dict[str, Any]]:
        """A JSON-ready form that needs no other file."""
        return [
            {"name": name, "weight": self._given[name], "ontology": ontology.to_plain()}
            for name, ontology in zip(self.names, self.ontologies, strict=True)
        ]

    @classmethod
    def from_plain(cls, plain: Any) -> Self:
        """The reverse of `to_plain`. It reads no file, whatever `plain` holds."""
        try:
            entries = msgspec.convert(plain, list[_Saved])
        except msgspec.ValidationError as error:
            raise InputError(f"The saved ontologies are damaged ({error}): save them again.") from None
        ontologies = {entry.name: entry.ontology for entry in entries}
        if len(ontologies) < len(entries):
            raise InputError("Two of the saved ontologies have one name: save them again.")
        return cls(ontologies, {entry.name: entry.weight for entry in entries})


class _Saved(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    weight: float
    ontology: dict[str, Any]


def _named_ontologies(source: Any) -> dict[str, Ontology]:
    if isinstance(source, Situations):
        return dict(zip(source.names, source.ontologies, strict=True))
    file = Path(source) if isinstance(source, str | os.PathLike) else None
    content = source if file is None else read_tree(file)
    if not isinstance(content, Mapping) or not content:
        raise InputError(
            f"{file or 'ontologies'} holds {shown(content)}: map keys to ontologies, as in {_EXAMPLE}."
        )
    named = {}
    for key, entry in content.items():
        name = checked_key("An ontology's name", key)
        where = f"{file or 'ontologies'}[{name!r}]"
        if isinstance(entry, str):
            path = entry if file is None or entry.startswith("~") else os.fspath(file.parent / entry)
            if not Path(entry).suffix and not os.path.lexists(path):
                raise InputError(
                    f"{where} is {shown(entry)}, which is neither a mapping nor a file. Put each ontology "
                    f"under the context key that it reads, as in {_EXAMPLE}."
                )
            entry = path
        try:
            named[name] = Ontology.of(entry)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    return named


def _checked_weights(weights: object, names: list[str]) -> dict[str, float]:
    if not isinstance(weights, Mapping | None):
        raise InputError(f"weights is {shown(weights)}: give them by name, as in {{{names[0]!r}: 2}}.")
    given = dict.fromkeys(names, 1.0)
    for name, weight in (weights or {}).items():
        if name not in given:
            raise unknown_name("ontology to weigh called", name, names)
        given[name] = within(f"weights[{name!r}]", weight, 0, above=True)
    return given


def _joined(ontologies: list[Ontology], weights: tuple[float, ...]) -> Tree:
    parents: list[int] = []
    roots = []
    for ontology in ontologies:
        roots.append(root := len(parents))
        parents += [-1, *(root + parent for parent in ontology.parents[1:])]
    ends = list(range(1, len(parents) + 1))
    for concept, parent in reversed(list(enumerate(parents))):
        if parent >= 0:
            ends[parent] = max(ends[parent], ends[concept])
    depths = [depth for ontology in ontologies for depth in ontology.depths]
    whole = [np.array(numbers, np.int64) for numbers in (parents, depths, ends, roots)]
    return Tree(whole[0], whole[1], whole[2], whole[3], np.array(weights))
