"""From actions, which are only features, to arms with ids, item features and affinities."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from manyarm.arms import ArmId, ids_from_text, sorted_ids
from manyarm.errors import InputError, shown
from manyarm.logs.examples.contexts import FLAG
from manyarm.logs.examples.entries import Entries
from manyarm.logs.examples.layout import Layout
from manyarm.logs.examples.reading import Reading, Rows, compacted, distinct, fault
from manyarm.logs.limits import AFFINITIES_PER_OFFER, FREE_AFFINITIES
from manyarm.logs.log import Pools
from manyarm.logs.roles import USUAL_NAMES
from manyarm.logs.scanners.entries import NOT_AN_ID, NOT_ONE, NUMERIC, REPEATED, WORDED
from manyarm.logs.scanners.tokens import TAG
from manyarm.logs.scanners.words import Words
from manyarm.logs.table import plain
from manyarm.logs.wording import counted, option
from manyarm.numerics.arrays import Array, Floats, Ints, joined_ranges

PLACE, WORDS = "_place", "_words"

_ID_NAMES = {"id", *map(plain, USUAL_NAMES["arm"].split())}
_RULES = {TAG: "its tag", PLACE: "its place in the list, from 0", WORDS: "its words and categories"}
# Affinities are rows x arms, which is wasteful where a row offers few of the arms.
_FEW_CELLS, _POOLS_OF_ARMS = 1 << 22, 8
_FEW_AFFINITIES, _MOST_AFFINITIES, _RARE = 64, 256, 0.01
# Ids are those of arms, and not of rows, if they are offered so many times each or fill few pools.
_RECURRENCE = 3
_VERSIONS = 4


@dataclass
class Offers:
    """The distinct menus of a log, one after another. A member is an owner of the actions' entries."""

    sizes: Ints
    members: Ints
    rows: Ints  # each row's menu

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def menus(self) -> Ints:
        """Each member's."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def places(self) -> Ints:
        return np.arange(len(self.members)) - self.starts[self.menus]

    @cached_property
    def total(self) -> int:
        """Of the actions on offer, over all rows."""
        return int(self.sizes[self.rows].sum())

    @classmethod
    def of(cls, runs: Words, rows: Ints) -> Offers:
        (starts, values), (used, rows) = runs.runs(), compacted(rows)
        sizes = np.diff(starts)[used]
        return cls(sizes, values[joined_ranges(starts[used], sizes)], rows)

    def first_marked(self, marks: Array) -> Ints:
        """For each row, the place of its first marked member, or -1."""
        found = np.full(len(self.sizes), -1)
        found[self.menus[marks][::-1]] = self.places[marks][::-1]
        return found[self.rows]

    def repeats(self, arms: Ints) -> Array:
        """For each member, whether its menu has its arm earlier too."""
        codes, found = self.menus << 32 | arms, np.zeros(len(arms), bool)
        ordered = np.sort(codes)
        if (ordered[1:] == ordered[:-1]).any():
            found[:] = True
            found[np.unique(codes, return_index=True)[1]] = False
        return found

    def pools(self, arms: Ints) -> tuple[Pools, Ints]:
        """The distinct pools, whatever their order, and each row's."""
        runs = Words()
        numbers = runs.number_runs(np.sort(self.menus << 32 | arms) & 0xFFFFFFFF, self.sizes)
        return Pools(*runs.runs()), numbers[self.rows]


class Arms(NamedTuple):
    ids: tuple[ArmId, ...]
    offered: Ints  # each member's arm
    items: tuple[Any, ...] | None = None
    affinities: dict[str, Floats] = {}  # noqa: RUF012 (it is never changed)


@dataclass
class Actions:
    reading: Reading
    rows: Rows
    offers: Offers
    entries: Entries
    layout: Layout
    _salts: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def arms(self, asked: str | None) -> Arms:
        tagged = self.entries
        rule, ids, owners = self._asked(asked) if asked else self._found()
        self.entries = self.layout.in_columns(tagged.without(tagged.named([TAG, rule])))
        offered = self.offers.places if rule == PLACE else owners[self.offers.members]
        # An owner has one id wherever it is offered, but may have any place.
        pairs = (offered, self.offers.members) if rule == PLACE else (owners, np.arange(len(owners)))
        varying = self.entries.varying(*pairs)
        may_change = rule != PLACE and not self.layout.settled
        if varying.any() and may_change and self._wasteful(len(ids), _FEW_CELLS):
            versions = _numbered(self._fingerprints(self.entries))
            if len(set_of := distinct(owners << 32 | versions)) <= _VERSIONS * len(ids):
                ids, offered = self._versioned(ids, np.searchsorted(set_of, owners << 32 | versions), set_of)
                varying[:] = False
            elif not asked and self._wasteful(len(ids), FREE_AFFINITIES // int(varying.sum())):
                self.reading.notes.append("The actions are too many to give each its changing features.")
                self.entries = tagged
                return self.arms(PLACE)
        self.layout.arm = rule
        self.reading.notes.append(f"Took as each action's id {_RULES.get(rule) or shown(rule)}.")
        arm_ids = tuple(sorted_ids(ids_from_text(ids)))
        ranks = {str(arm): rank for rank, arm in enumerate(arm_ids)}
        offered = np.array([ranks[text] for text in ids])[offered]
        if self.layout.settled:
            varying = self._as_settled(varying)
        items = self._items(varying, offered, len(ids))
        return Arms(arm_ids, offered, items, self._affinities(varying, offered, len(ids)))

    def _asked(self, rule: str) -> tuple[str, list[str], Ints]:
        """The rule, the ids, and each owner's id."""
        offers = self.offers
        if rule == PLACE:
            return rule, list(map(str, range(offers.sizes.max()))), np.zeros(0, np.int64)
        codes, texts = self._codes(rule)
        remedy = (
            f"every action needs an id of its own. Name another feature with {option('arm')}, or {PLACE}."
        )
        lacking = codes[offers.members] < 0
        places = offers.first_marked(lacking if lacking.any() else offers.repeats(codes[offers.members]))
        for row in np.flatnonzero(places >= 0)[:1].tolist():
            code = codes[offers.members[offers.starts[offers.rows[row]] + places[row]]]
            value = None if code < 0 else "repeated" if rule == WORDS else texts[code]
            line = self.reading.action_lines(self.rows, places)[row]
            raise InputError(f"{self.reading.place(line)}, {fault(rule, value, remedy)}")
        return rule, *self._ids(rule, codes, texts)

    def _found(self) -> tuple[str, list[str], Ints]:
        offers = self.offers
        most = max(_POOLS_OF_ARMS * int(offers.sizes.max()), offers.total // _RECURRENCE)
        for rule in self._candidates(most):
            codes, texts = self._codes(rule)
            recur = codes.min() >= 0 and len(compacted(codes)[0]) <= most
            if recur and not offers.repeats(codes[offers.members]).any():
                return rule, *self._ids(rule, codes, texts)
        return self._asked(PLACE)

    def _candidates(self, most: int) -> Iterator[str]:
        """The tag, then a usual name, and then the finest category that every action has."""
        entries = self.entries
        whole = (entries.counts == entries.count) & ~entries.having(REPEATED | NOT_AN_ID)
        names = [entries.names[key] for key in np.flatnonzero(whole).tolist()]
        yield from (name for name in names if name == TAG)
        yield from (name for name in names if plain(name.rpartition(".")[2]) in _ID_NAMES)
        worded = np.flatnonzero(whole & ~entries.having(NUMERIC | NOT_ONE))
        tables = zip(worded.tolist(), entries.table(worded, -1), strict=True)
        levels = {entries.names[key]: len(distinct(texts)) for key, texts in tables}
        enough = [name for name, count in levels.items() if self.offers.sizes.max() <= count <= most]
        yield from sorted(enough, key=lambda name: (-levels[name], name))
        yield WORDS

    def _codes(self, rule: str) -> tuple[Ints, list[str]]:
        """For each owner, a number that stands for its id, or -1. Then a feature's texts, by number."""
        if rule == WORDS:
            words = self._words()
            return np.where(np.diff(words.starts), _numbered(self._fingerprints(words)), -1), []
        if rule not in self.entries.names:
            return np.full(self.entries.count, -1), []
        entries = self.entries.as_categories(self.entries.named([rule]))
        codes = entries.table(np.array([entries.names.index(rule)]), -1)[0].astype(np.int64)
        if "" in entries.words:
            codes[codes == entries.words.index("")] = -1
        return codes, entries.words

    def _ids(self, rule: str, codes: Ints, texts: list[str]) -> tuple[list[str], Ints]:
        used, owners = compacted(codes)
        if rule != WORDS:
            return [texts[code] for code in used.tolist()], owners
        words = self._words().of(_examples(owners, len(used)))
        words = words.split(words.having(WORDED))
        spelt: list[list[str]] = [[] for _ in used]
        for owner, key in zip(words.owners.tolist(), words.keys.tolist(), strict=True):
            # With the spaces in a name escaped, different words cannot spell one id.
            spelt[owner].append(words.names[key].replace("\\", "\\\\").replace(" ", "\\ "))
        return [" ".join(sorted(names)) for names in spelt], owners

    def _words(self) -> Entries:
        entries = self.entries
        return entries.without(entries.having(NOT_ONE) | entries.named([TAG]))

    def _fingerprints(self, entries: Entries) -> Array:
        """For each owner, a number that is the same where the entries are, in whatever order."""
        keys, words = (
            self._salts.integers(2**64, size=len(it) + 1, dtype=np.uint64) | np.uint64(1)
            for it in (entries.names, entries.words)
        )
        bits = (entries.values + 0.0).view(np.uint64)
        sums = np.zeros(entries.count, np.uint64)
        np.add.at(
            sums, entries.owners, keys[entries.keys] * (words[entries.texts] ^ bits ^ bits >> np.uint64(32))
        )
        return sums

    def _wasteful(self, arms: int, cells: int) -> bool:
        return arms * len(self.offers.rows) > max(AFFINITIES_PER_OFFER * self.offers.total, cells)

    def _versioned(self, ids: list[str], owners: Ints, versions: Ints) -> tuple[list[str], Ints]:
        """An arm for each state of an action's features. The latest has the plain id."""
        offered, last_seen = owners[self.offers.members], np.zeros(len(versions), np.int64)
        np.maximum.at(
            last_seen, offered, _examples(self.offers.rows, len(self.offers.sizes))[self.offers.menus]
        )
        names, taken = [""] * len(versions), set(ids)
        ages = dict.fromkeys(ids, 0)
        for version in np.argsort(-last_seen, kind="stable").tolist():
            name = own = ids[versions[version] >> 32]
            while ages[own] and (name := f"{own}~{ages[own]}") in taken:
                ages[own] += 1
            names[version], ages[own] = name, ages[own] + 1
        self.reading.notes.append(
            f"Actions' features changed {counted(len(names) - len(ids), 'time')}. "
            "Each earlier state is an arm of its own, with ~ and a number after its id."
        )
        return names, offered

    def _as_settled(self, varying: Array) -> Array:
        entries = self.entries
        keys = [name[:at] for name in self.layout.varying for at, mark in enumerate(name) if mark == "="]
        settled = entries.named([*self.layout.varying, *keys])
        for key in np.flatnonzero(varying & ~settled & entries.having(WORDED))[:1].tolist():
            raise InputError(
                f"{self.reading.files.source}: the actions' feature {shown(entries.names[key])} changes from "
                "row to row, but the model learned it as fixed for each arm. Give each arm one value of it."
            )
        return varying | settled

    def _items(self, varying: Array, offered: Ints, arms: int) -> tuple[Any, ...] | None:
        entries = self.entries.of(self.offers.members[_examples(offered, arms)], ~varying)
        if not len(entries.keys):
            return None
        flags = (entries.flags() & self.reading.wants_labels).tolist()
        items: list[dict[str, float | str]] = [{} for _ in range(arms)]
        columns = (
            column.tolist() for column in (entries.owners, entries.keys, entries.texts, entries.values)
        )
        for arm, key, text, value in zip(*columns, strict=True):
            items[arm][entries.names[key]] = (
                entries.words[text] if text >= 0 else FLAG if flags[key] else value
            )
        return tuple(items)

    def _affinities(self, varying: Array, offered: Ints, arms: int) -> dict[str, Floats]:
        if not varying.any() and not self.layout.varying:
            return {}
        entries, offers = self.entries, self.offers
        numbers = entries.having(NUMERIC) & varying
        if (varying & entries.having(WORDED)).any():
            entries = entries.without(~varying).split(varying)
            varying = entries.counts > 0
        if self.layout.settled:
            names = [*self.layout.varying, *(self.entries.names[key] for key in np.flatnonzero(numbers))]
        else:
            names = self.layout.varying = self._common(entries, varying, arms)
        sizes = offers.sizes[offers.rows]
        members = joined_ranges(offers.starts[offers.rows], sizes)
        cells = np.repeat(np.arange(len(sizes)) * arms, sizes) + offered[members]
        keys, owners = np.flatnonzero(entries.named(names) & varying), offers.members[members]
        tables = {name: np.zeros((len(sizes), arms)) for name in names}
        for key, values in zip(keys.tolist(), entries.table(keys, 0), strict=True):
            tables[entries.names[key]].ravel()[cells] = values[owners]
        return tables

    def _common(self, entries: Entries, varying: Array, arms: int) -> list[str]:
        counts, notes = entries.counts, self.reading.notes
        keys = np.flatnonzero(varying)
        if len(keys) > _FEW_AFFINITIES and (rare := counts[keys] < _RARE * entries.count).any():
            notes.append(
                f"Left out {counted(int(rare.sum()), 'changing feature')} that under {_RARE:.0%} of "
                f"actions have, such as {shown(entries.names[keys[rare][0]])}."
            )
            keys = keys[~rare]
        names = [entries.names[key] for key in keys.tolist()]
        if names and (len(names) > _MOST_AFFINITIES or self._wasteful(arms, FREE_AFFINITIES // len(names))):
            raise InputError(
                f"{self.reading.files.source}: {counted(len(names), 'feature')} of {arms:,} arms, such as "
                f"{shown(names[0])}, change from row to row. The limits are {_MOST_AFFINITIES} such "
                f"features, and {FREE_AFFINITIES:,} values where pools are small. Leave some out with "
                f"{option('ignore')}, or take places in the list as arms with {option('arm', PLACE)}."
            )
        if names:
            notes.append(
                f"Took as affinities {counted(len(names), 'action feature')} that an arm does not keep from "
                f"row to row, such as {shown(names[0])}."
            )
        return names


def _numbered(values: Array) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _examples(groups: Ints, count: int) -> Ints:
    """The last index that has each group."""
    found = np.zeros(count, np.int64)
    found[groups] = np.arange(len(groups))
    return found
