"""The `--report` option, and the command as a page repeats it."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from manyarm.cli.options import check_destination

if TYPE_CHECKING:
    from rich.console import RenderableType

Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a page that can be passed around.")
]


def check_report(report: Path | None, *inputs: str | Path | None) -> None:
    if report is not None:
        from manyarm.report.private import check_page_name

        check_destination(report, *(it for it in inputs if it and not Path(it).is_dir()))
        check_page_name(report)


def finish(
    context: typer.Context,
    result: Any,
    report: Path | None,
    as_json: bool,
    document: dict[str, Any],
    shown: Iterable[RenderableType],
    preface: Sequence[str] = (),
) -> None:
    """Write the page if there is to be one, and print the result."""
    from manyarm.cli.output import emit

    if report is not None:
        from manyarm.report.parts import Say
        from manyarm.report.results import write

        write(result, report, command=typed(context), preface=preface)
        document, shown = document | {"report": report}, [*shown, Say(f"Wrote the report to {report}.")]
    emit(as_json, document, shown)


def typed(context: typer.Context) -> str:
    """From the options that were given, as the process's own arguments may be another program's."""
    from manyarm.report.private import without_home, without_secrets

    def quoted(value: object) -> str:
        word = without_home(without_secrets(str(value)))
        return "~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word)

    words = ["manyarm", str(context.info_name)]
    for option in context.command.params:
        source = context.get_parameter_source(name := option.name or "")
        if source is not None and source.name == "COMMANDLINE":
            given, flag = context.params[name], [it for it in option.opts[:1] if it.startswith("-")]
            for value in given if isinstance(given, list | tuple) else [given]:
                words += flag if value is True else [*flag, quoted(value)]
    return " ".join(words)
