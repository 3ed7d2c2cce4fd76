"""What every result can do: show itself in a notebook, become a frame, and write a page."""

from types import ModuleType
from typing import TYPE_CHECKING

from manyarm.files import PathLike

if TYPE_CHECKING:
    import polars as pl


class Result:
    """A base with no fields. `report/results.py` says how each kind of result is shown."""

    def to_frame(self, table: str | None = None) -> "pl.DataFrame":
        """The main table as a Polars frame, or another `table` by name. Add `.to_pandas()` for pandas."""
        return _results().frame(self, table)  # type: ignore[no-any-return]

    def report(self, path: PathLike) -> None:
        """Write one HTML file that needs no network and no scripts."""
        _results().write(self, path)

    def _repr_html_(self) -> str:
        return _results().for_notebook(self)  # type: ignore[no-any-return]


def _results() -> ModuleType:
    # The one import that points up the layers. It is made late, and only by a user's own call.
    from manyarm.report import results

    return results
