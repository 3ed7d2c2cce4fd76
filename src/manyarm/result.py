"""What every result can do: show itself in a notebook, become a frame, and write a page."""

lazy import polars as pl

from manyarm.files import PathLike
lazy from manyarm.report import results


class Result:
    """A base with no fields. `report/results.py` says how each kind of result is shown."""

    def to_frame(self, table: str | None = None) -> pl.DataFrame:
        """The main table as a Polars frame, or another `table` by name. Add `.to_pandas()` for pandas."""
        return results.frame(self, table)

    def report(self, path: PathLike) -> None:
        """Write one HTML file that needs no network and no scripts."""
        results.write(self, path)

    def _repr_html_(self) -> str:
        return results.for_notebook(self)
