"""From files of examples to a `Log`."""

from typing import Any

from manyarm.errors import InputError
from manyarm.logs.examples.recognise import ExampleFiles
from manyarm.logs.log import Log


def read_examples(files: ExampleFiles, options: dict[str, Any]) -> Log:
    """`options` are the arguments of `read_log`."""
    raise InputError(f"{files.source} is {files.format}, which is not read: convert it to a table.")
