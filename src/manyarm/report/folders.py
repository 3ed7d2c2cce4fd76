"""The folder that a report and its figures go in."""

from pathlib import Path

from manyarm.errors import InputError
from manyarm.files import PathLike


def output_folder(folder: PathLike) -> Path:
    """The folder, made if it is not there."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Name another.") from None
    return Path(folder)
