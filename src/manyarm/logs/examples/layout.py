"""How a log's features were laid out. A model keeps it, so that a later file is read in the same way."""

from collections.abc import Mapping

import msgspec

from manyarm.logs.examples.entries import Entries

# Its key in `Log.column_names`.
_KEY = "layout"


class Layout(msgspec.Struct):
    arm: str | None = None  # what tells the actions apart. None where they are numbered
    hashed: bool = False
    columns: list[str] = []  # of the context, unless it is hashed
    split: list[str] = []  # the keys that have a number for each of their texts
    varying: list[str] = []  # the affinities
    ignored: list[str] = []
    categories: list[str] = []  # the keys whose numbers are codes
    unused: list[str] = []  # numbers of the context that were left out, and might hash to a column in use
    settled: bool = False  # whether it came from a model

    @classmethod
    def of(cls, column_names: Mapping[str, str]) -> Layout:
        return msgspec.json.decode(column_names[_KEY], type=cls) if _KEY in column_names else cls()

    def saved(self) -> dict[str, str]:
        return {_KEY: msgspec.json.encode(msgspec.structs.replace(self, settled=True)).decode()}

    def in_columns(self, entries: Entries) -> Entries:
        """Entries in which each key is one column, of texts or of numbers."""
        keys = entries.uneven() | entries.named(self.split if self.settled else ())
        self.split = sorted({*self.split, *(entries.names[key] for key in keys.nonzero()[0].tolist())})
        return entries.split(keys).summed()
