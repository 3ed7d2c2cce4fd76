"""The commands. Each reads its options, calls the library and prints."""

from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.check import check
from manyarm.cli.choose import choose
from manyarm.cli.compare import compare
from manyarm.cli.demo import demo
from manyarm.cli.export import export
from manyarm.cli.policies import policies
from manyarm.cli.reproduce import reproduce
from manyarm.cli.serve import serve
from manyarm.cli.simulate import simulate
from manyarm.cli.train import train
from manyarm.cli.weights import weights

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"manyarm {ma.__version__}")
        raise typer.Exit


@app.callback()
def manyarm(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Pick a policy from your logs with honest error bars, ship it, and have it keep learning."""


for command in (demo, compare, check, train, choose, serve, export, simulate, reproduce, weights, policies):
    app.command()(command)
