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
    str,
    typer.Argument(metavar="LOG", help="A table, a Vowpal Wabbit or Yahoo log, a folder or a glob."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds every random draw.")]
Policies = Annotated[
    list[str] | None,
    typer.Option(
        "--policy",
        metavar="SPEC",
        help="Such as linucb:alpha=0.5, or a TOML file. Repeat it for more. See: manyarm policies",
    ),
]

ClusterAddress = Annotated[
    str | None,
    typer.Option(metavar="local|ADDRESS", help="Share the work out on Ray: here, or at a head's HOST:PORT."),
]

_STYLE = "How the file was saved"


def _log_option(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description, rich_help_panel="Reading the log")


def _join_option(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description, rich_help_panel="Rewards in a separate table")


def _style_option(metavar: str, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description, rich_help_panel=_STYLE)


@dataclass(frozen=True)
class LogOptions:
    arm: Annotated[str | None, _log_option("COLUMN", "The arm that was shown.")] = None
    reward: Annotated[list[str] | None, _log_option("COLUMN", "What it earned. Repeat it for more.")] = None
    propensity: Annotated[
        str | None, _log_option("COLUMN|uniform|estimate", "Its chance of being shown.")
    ] = None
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
    keep: Annotated[list[str] | None, _log_option("A,B", "Use these even if they look like outcomes.")] = None
    categorical: Annotated[list[str] | None, _log_option("A,B", "Columns whose numbers are codes.")] = None
    items: Annotated[str | None, _log_option("FILE", "A table of item features, a row per arm.")] = None
    rewards: Annotated[str | None, _join_option("FILE", "A table of rewards, with decisions' ids.")] = None
    join_on: Annotated[str | None, _join_option("COLUMN", "The id, or its name in each table.")] = None
    wait: Annotated[str | None, _join_option("TIME", "How long a reward may take, as in 10m.")] = None
    until: Annotated[str | None, _join_option("TIME", "When the rewards were exported.")] = None
    default_reward: Annotated[float | None, _join_option("NUMBER", "What silence earns, if not 0.")] = None
    repeats: Annotated[str | None, _join_option("RULE", "For repeated rewards: first, sum or max.")] = None
    sheet: Annotated[str | None, _style_option("NAME", "The sheet of a workbook.")] = None
    header_line: Annotated[int | None, _style_option("N", "The line that names the columns.")] = None
    decimal: Annotated[str | None, _style_option("MARK", "The decimal mark: a point or a comma.")] = None
    dates: Annotated[str | None, _style_option("FORM", "day-first, month-first, serial or seconds.")] = None
    encoding: Annotated[str | None, _style_option("NAME", "Such as cp1252, if not UTF-8.")] = None
    skip_bad_rows: Annotated[
        bool,
        typer.Option(
            "--skip-bad-rows", help="Leave out broken rows, and count them.", rich_help_panel=_STYLE
        ),
    ] = False

    def read(self, source: str) -> Log:
        from manyarm.logs.read import read_log

        return read_log(source, **vars(self))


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


def listed(text: str) -> list[str]:
    """The names in an option such as `--arms a,b`."""
    return [name for name in map(str.strip, text.split(",")) if name]


def check_destination(output: Path | None, *inputs: str | Path | None) -> None:
    """Refuse, before any long work, an output that cannot be written or that would replace an input."""
    if output is not None:
        target = check_output(output)
        if any(_is_read(target, Path(source).resolve()) for source in filter(None, inputs)):
            raise InputError(f"Cannot write {output}: this command reads that file. Give another name.")


def _is_read(file: Path, source: Path) -> bool:
    """`source` may be a file, a glob, or a folder, in which models are not read."""
    within = file.is_relative_to(source) and file.suffix != ".model"
    return file == source or (file.exists() and (file.match(str(source)) or within))
