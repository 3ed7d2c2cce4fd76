"""Writing a file so that a reader sees the old one or the new one, never a part."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from manyarm.errors import InputError

type PathLike = str | os.PathLike[str]


def check_output(path: PathLike) -> Path:
    """The file that writing to `path` would replace. Call it before long work, to fail early."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A stream whose bytes replace `path` once the block ends without an error."""
    target = check_output(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
