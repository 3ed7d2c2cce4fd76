"""Sums of products over scattered rows. For the narrow, short blocks of one arm, this beats calling BLAS."""

from manyarm.numerics.arrays import Floats
from manyarm.numerics.jit import kernel

# Nine running sums and their six inputs fit in sixteen vector registers.
TILE = 3


@kernel
def add_gram(columns: Floats, count: int, gram: Floats) -> None:
    """Add the dot product of each pair of `columns`, cut to `count`, to the lower triangle of `gram`.

    There must be a multiple of TILE columns. Entries just above the diagonal are added to as well.
    """
    for i in range(0, len(columns), TILE):
        a, b, c = columns[i], columns[i + 1], columns[i + 2]
        for j in range(0, i + 1, TILE):
            x, y, z = columns[j], columns[j + 1], columns[j + 2]
            ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
            for row in range(count):
                ax, ay, az = ax + a[row] * x[row], ay + a[row] * y[row], az + a[row] * z[row]
                bx, by, bz = bx + b[row] * x[row], by + b[row] * y[row], bz + b[row] * z[row]
                cx, cy, cz = cx + c[row] * x[row], cy + c[row] * y[row], cz + c[row] * z[row]
            for offset, sums in enumerate(((ax, ay, az), (bx, by, bz), (cx, cy, cz))):
                for step in range(TILE):
                    gram[i + offset, j + step] += sums[step]
