"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from manyarm.errors import InputError
from manyarm.files import check_output

if TYPE_CHECKING:
    from manyarm.logs.log import Log

LogPath = Annotated[
    str, typer.Argument(metavar="LOG", help="A CSV, TSV, Parquet or JSON Lines file, or a glob.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds every random draw.")]
Policies = Annotated[
    list[str] | None,
    typer.Option("--policy", metavar="SPEC", help="A policy, such as linucb:alpha=0.5. Repeat it for more."),
]


def _log_option(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description, rich_help_panel="Reading the log")


@dataclass(frozen=True)
class LogOptions:
    arm: Annotated[str | None, _log_option("COLUMN", "The arm that was shown.")] = None
    reward: Annotated[list[str] | None, _log_option("COLUMN", "What it earned. Repeat it for more.")] = None
    propensity: Annotated[str | None, _log_option("COLUMN|uniform", "Its chance of being shown.")] = None
    time: Annotated[str | None, _log_option("COLUMN", "When.")] = None
    pool: Annotated[str | None, _log_option("COLUMN", "The arms on offer, as a|b|c.")] = None
    position: Annotated[str | None, _log_option("COLUMN", "The slot on the page.")] = None
    page: Annotated[str | None, _log_option("COLUMN", "The id that the slots of one list share.")] = None
    propensity_kind: Annotated[
        str | None, _log_option("KIND", "For lists: conditional on the slots above, or marginal.")
    ] = None
    user: Annotated[str | None, _log_option("COLUMN", "Who saw it. Not a feature.")] = None
    features: Annotated[list[str] | None, _log_option("A,B", "Use only these columns as context.")] = None
    ignore: Annotated[list[str] | None, _log_option("A,B", "Leave these out, as you must any outcome.")] = (
        None
    )
    categorical: Annotated[list[str] | None, _log_option("A,B", "Columns whose numbers are codes.")] = None
    items: Annotated[str | None, _log_option("FILE", "A table of item features, a row per arm.")] = None

    def read(self, source: str) -> "Log":
        from manyarm.logs.read import read_log

        given: dict[str, Any] = {
            name: ",".join(value) if isinstance(value, list) else value for name, value in vars(self).items()
        }
        return read_log(source, **given)


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's `reading` parameter to Typer as the log options, one by one."""
    own = [it for it in inspect.signature(command).parameters.values() if it.name != "reading"]
    shared = inspect.signature(LogOptions).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        reading = LogOptions(**{name: arguments.pop(name) for name in shared})
        command(reading=reading, **arguments)

    parameters = [it.replace(kind=it.KEYWORD_ONLY) for it in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {it.name: it.annotation for it in parameters}
    return run


def check_destination(output: Path | None, *inputs: str | Path | None) -> None:
    """Refuse, before any long work, an output that cannot be written or that would replace an input."""
    if output is not None:
        target = check_output(output)
        for source in filter(None, inputs):
            if target == Path(source).resolve() or (
                target.exists() and target.match(str(Path(source).resolve()))
            ):
                raise InputError(f"Cannot write {output}: this command reads that file. Give another name.")
