"""The limits that keep a small or damaged file from taking all the time or memory. See docs/logs.md."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from manyarm.errors import InputError
from manyarm.logs.wording import option

LONGEST_LINE = 32 << 20
MOST_COLUMNS = 20_000
DEEPEST = 32
# A file may unpack to this many bytes, or beyond that to a multiple of its own size.
FREE_BYTES, MOST_RATIO = 256 << 20, 200
FREE_CELLS, CELLS_PER_BYTE = 100_000_000, 100
# Affinities are rows x arms. There may be so many, or beyond that so many for each that is in a pool.
FREE_AFFINITIES, AFFINITIES_PER_OFFER = 1 << 28, 8

_BLOCK = 1 << 20


def text_blocks(path: Path, encoding: str = "utf-8-sig") -> Iterator[bytes]:
    """A file's text, plain or gzipped, as UTF-8 in blocks of whole lines that end in a bare newline."""
    packed, size, lines = path.stat().st_size, 0, 0
    zipped = path.suffix.lower() == ".gz"
    # Bytes that do not decode are let through to `encode`, whose error has their exact place.
    with (gzip.open if zipped else open)(path, "rt", encoding=encoding, errors="surrogateescape") as stream:
        while text := stream.read(_BLOCK):
            text += stream.readline(LONGEST_LINE + 1)
            if len(text) - text.rfind("\n", 0, -1) > LONGEST_LINE + 2:
                line = lines + text.count("\n", 0, -1) + 1
                raise InputError(
                    f"{path}, line {line} is longer than the limit of {LONGEST_LINE:,} characters. "
                    "Give each row a line of its own."
                )
            try:
                block = text.encode()
            except UnicodeEncodeError as error:
                line = lines + text.count("\n", 0, error.start) + 1
                raise InputError(
                    f"{path}, line {line} is not {encoding.removesuffix('-sig').upper()} text. Save the file "
                    "as UTF-8, or name its encoding, as in --encoding cp1252 (encoding= in Python). If it is "
                    "gzip or Parquet, end its name with .gz or .parquet."
                ) from None
            size, lines = size + len(block), lines + line_ends(block)
            if zipped:
                check_unpacked(str(path), size, packed)
            yield block


def line_ends(block: bytes) -> int:
    """Ten times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def check_unpacked(source: str, size: int, packed: int) -> None:
    if size > max(FREE_BYTES, MOST_RATIO * packed):
        raise InputError(
            f"{source} unpacks to over {FREE_BYTES >> 20} MiB and over {MOST_RATIO} times its own size, "
            "which is the limit. If it is a real log, give it as plain text."
        )


def check_columns(source: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{source} has at least {columns:,} columns, counting each key and list entry, and the limit is "
            f"{MOST_COLUMNS:,}. Leave some out, or give sparse contexts to Log.from_arrays."
        )


def check_cells(source: str, rows: int, columns: int, size: int) -> None:
    """For formats in which an empty or repeated cell takes no room. `size` is the file's, in bytes."""
    check_columns(source, columns)
    if rows * columns > max(FREE_CELLS, CELLS_PER_BYTE * size):
        raise InputError(
            f"{source} spreads to {rows:,} rows of {columns:,} columns. The limit is {FREE_CELLS:,} cells, "
            f"or beyond that {CELLS_PER_BYTE} for each byte of the file. Leave out unused columns."
        )


def check_affinities(source: str, cells: int, offers: int) -> None:
    if cells > max(FREE_AFFINITIES, AFFINITIES_PER_OFFER * offers):
        raise InputError(
            f"{source} has affinities for {cells:,} pairs of a row and an arm, and where pools are small the "
            f"limit is {FREE_AFFINITIES:,}. Name affinity in {option('ignore')}, or take fewer rows."
        )


def too_deep(place: str) -> InputError:
    return InputError(f"{place} is nested more than {DEEPEST} deep, which is the limit: flatten it.")
