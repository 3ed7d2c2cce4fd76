"""What every result can do: show itself in print or in a notebook, become a frame, and write a page."""

from typing import TYPE_CHECKING

from manyarm.files import PathLike

if TYPE_CHECKING:
    import polars as pl


class Result:
    """A base with no fields. `report/results.py` says how each kind of result is shown."""

    def to_frame(self, table: str | None = None) -> pl.DataFrame:
        """The main table as a Polars frame, or another `table` by name."""
        from manyarm.report import results

        return results.frame(self, table)

    def report(self, path: PathLike) -> None:
        """Write one HTML file that needs no network and no scripts."""
        from manyarm.report import results

        results.write(self, path)

    def __str__(self) -> str:
        from manyarm.report import results

        return results.as_text(self)

    def _repr_html_(self) -> str:
        from manyarm.report import results

        return results.for_notebook(self)
