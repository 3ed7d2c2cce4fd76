"""The options of `read_log`, for formats that settle most of them themselves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from manyarm.contexts import flattened
from manyarm.errors import InputError, shown
from manyarm.logs.examples.actions import PLACE, WORDS
from manyarm.logs.examples.entries import Entries
from manyarm.logs.examples.recognise import ExampleFiles, Format
from manyarm.logs.examples.vw_json import DROP, ORIGINAL_COST
from manyarm.logs.log import Log
from manyarm.logs.read import read_items
from manyarm.logs.roles import listed, resolved
from manyarm.logs.scanners.tokens import TAG
from manyarm.logs.style import Style
from manyarm.logs.table import Table
from manyarm.logs.wording import option
from manyarm.numerics.arrays import Floats

# A reward is the first number plus the second times the cost.
_REWARDS = {"-cost": (0.0, -1.0), "1-cost": (1.0, -1.0), "cost": (0.0, 1.0)}
_FOR_ALL = ("source", "features", "ignore", "items", "encoding", "skip_bad_rows")
_FOR_WABBIT = ("arm", "reward", "time", "user", "categorical")


class Options:
    def __init__(self, files: ExampleFiles, arguments: Mapping[str, Any]) -> None:
        self._files, self._yahoo = files, files.format == Format.YAHOO
        self._given = {name: it for name, it in arguments.items() if it is not None and it is not False}
        self._table = Table(files.source, {}, [], str)
        for name in self._given:
            agrees = self._yahoo and name == "propensity" and self._given[name] == "uniform"
            if name not in _FOR_ALL and not agrees and (self._yahoo or name not in _FOR_WABBIT):
                self.refuse(name, "that option is for tables")
        rewards = listed(self._table, "reward", self._given.get("reward", "-cost"))
        self._reward = ",".join(rewards).replace(" ", "")
        if self._reward not in _REWARDS:
            raise InputError(
                f"{files.source} is {files.format}, which has costs, and {option('reward')} is "
                f"{shown(self._reward)}. Say how a cost becomes a reward: {', '.join(_REWARDS)}."
            )
        self.style = Style(
            encoding=arguments.get("encoding"), skip_bad_rows=arguments.get("skip_bad_rows", False)
        )
        self.waived = listed(self._table, "ignore", self._given.get("ignore"))

    def given(self, name: str) -> bool:
        return name in self._given

    def refuse(self, name: str, cause: str) -> None:
        if self.given(name):
            raise InputError(
                f"{self._files.source} is {self._files.format}, and {cause}: leave out {option(name)}."
            )

    def know(self, names: list[str]) -> None:
        """From here on, options can name these features as they would a table's columns."""
        if self._given.keys() - {"source"}:
            checks = [DROP, ORIGINAL_COST] if self._files.format == Format.JSON else []
            self._table.columns = dict.fromkeys([*names, *checks], pl.Series())

    def names(self, role: str) -> list[str]:
        return resolved(self._table, role, self._given.get(role))

    def one(self, role: str) -> str:
        if len(found := self.names(role)) != 1:
            given = shown(self._given[role])
            raise InputError(f"{self._files.source}: {option(role)} is {given}, but must name one feature.")
        return found[0]

    def in_context(self, role: str, entries: Entries) -> str:
        if (name := self.one(role)) not in entries.names or not entries.counts[entries.names.index(name)]:
            raise InputError(f"{self._files.source}: {option(role)} is {shown(name)}, which no context has.")
        return name

    def arm(self) -> str | None:
        if self._yahoo:
            return TAG
        rule: str | None = self._given.get("arm")
        return rule if rule in (None, PLACE, WORDS) else self.one("arm")

    def rewards(self, costs: Floats) -> Floats:
        base, slope = _REWARDS[self._reward]
        return base + slope * costs

    def note(self) -> str:
        start = f"Read as {self._files.format}"
        if self._yahoo:
            return f"{start}: the reward is the click, and a propensity is 1 / the size of its line's pool."
        hint = f" If its costs are really rewards, give {option('reward', 'cost')}."
        return f"{start}, with reward = {self._reward}.{'' if self.given('reward') else hint}"

    def with_items(self, log: Log, notes: list[str]) -> Log:
        """Features from `items` join those in the log, and replace any of the same name."""
        if not self.given("items"):
            return log
        items = self._given["items"]
        added = log.with_items(items if isinstance(items, Mapping) else read_items(items)).items or ()
        if bare := [arm for arm, known in zip(log.arm_ids, added, strict=True) if known is None]:
            notes.append(f"The items lack {len(bare):,} of the arms, such as {shown(bare[0])}.")
        if log.items is not None:
            added = tuple(own | flattened("items", more) for own, more in zip(log.items, added, strict=True))
        return replace(log, items=added)
