"""From entries to sparse rows, and from names to hashed columns."""

import zlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from manyarm.logs.scanners.entries import EntryColumns
from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.jit import loop
from manyarm.numerics.sparse_rows import SparseRows

# So many rows are sorted at once, which keeps them in the processor's cache. A code is a row and a column.
_SLAB, _COLUMN_BITS = 256, 16
_FULL = 0xFFFFFFFF
_CRC_STEPS = np.array([zlib.crc32(bytes([byte]), _FULL) ^ _FULL for byte in range(256)])


def summed_rows(entries: EntryColumns, columns: Ints, width: int) -> SparseRows:
    """A row for each owner. `columns` has each key's, of at most 65,536."""
    starts, narrow = np.zeros_like(entries.starts), columns.astype(np.uint16)
    codes, values = np.empty(len(entries.keys), np.int32), np.empty(len(entries.keys))
    _write_codes(entries, narrow, codes)
    for low, high in pairwise([*entries.starts[::_SLAB].tolist(), len(codes)]):
        codes[low:high].sort()
    _sum_rows(entries, narrow, np.zeros(width), starts, codes, values)
    return SparseRows(starts, codes[: starts[-1]], values[: starts[-1]], (len(starts) - 1, width))


@loop
def _write_codes(entries: EntryColumns, columns: Array, codes: Array) -> None:
    for row in range(len(entries.starts) - 1):
        for entry in range(np.uint64(entries.starts[row]), np.uint64(entries.starts[row + 1])):
            codes[entry] = row % _SLAB << _COLUMN_BITS | int(columns[np.uint32(entries.keys[entry])])


@loop
def _sum_rows(
    entries: EntryColumns, columns: Array, sums: Floats, starts: Ints, codes: Array, values: Floats
) -> None:
    """The sorted `codes` become the columns whose sums are not 0."""
    count = 0
    for row in range(1, len(starts)):
        low, high = np.uint64(entries.starts[row - 1]), np.uint64(entries.starts[row])
        for entry in range(low, high):
            sums[columns[np.uint32(entries.keys[entry])]] += entries.values[entry]
        for entry in range(low, high):
            column = np.uint16(int(codes[entry]) & (1 << _COLUMN_BITS) - 1)
            total, sums[column] = sums[column], 0.0
            codes[count], values[count] = column, total
            count += total != 0.0
        starts[row] = count


def checksums(names: Sequence[str]) -> Ints:
    """The CRC-32 of each, in a quarter of the time that a call for each would take."""
    found = np.fromiter(map(len, names), np.int64, len(names))
    _checksums(np.frombuffer(bytearray("".join(names).encode() + b" "), np.uint8), found)
    return found


@loop
def _checksums(data: Array, found: Ints) -> None:
    """`found` has each name's number of characters to begin with."""
    at = 0
    for name in range(len(found)):
        code, left = _FULL, found[name]
        while left:
            code, at = _CRC_STEPS[(code ^ int(data[at])) & 0xFF] ^ code >> 8, at + 1
            # In UTF-8, only a byte that starts with the bits 10 goes on with a character.
            left -= data[at] >> 6 != 2
        found[name] = code ^ _FULL
