"""The command line. Commands import the engine only when they run, so that `--help` is quick."""

import sys

from manyarm.cli.commands import app
from manyarm.errors import InputError

_BAD_INPUT = 2


def main() -> None:
    # Ids and names may be in any script, whatever the locale.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(prog_name="manyarm")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
