"""Figures published in Table 1 of Li et al. 2010, on Yahoo! Today traffic. None of them is computed here."""

from typing import Any

# The shares of the data that a policy may learn from: all of the paper's, and those quoted here.
ALL_SIZES = (1.0, 0.3, 0.2, 0.1, 0.05, 0.01)
SIZES = (1.0, 0.1, 0.01)
BUCKETS = ("deployment", "learning")
OMNISCIENT = 1.615

# Relative CTR, for each of SIZES and each of BUCKETS.
_TABLE = {
    "ε-greedy": ((1.596, 1.326), (1.465, 1.326), (1.234, 1.139)),
    "ucb": ((1.594, 1.569), (1.541, 1.446), (1.354, 1.220)),
    "ε-greedy (seg)": ((1.742, 1.446), (1.474, 1.284), (1.245, 1.072)),
    "ucb (seg)": ((1.781, 1.677), (1.636, 1.529), (1.398, 1.250)),
    "ε-greedy (disjoint)": ((1.769, 1.309), (1.529, 1.451), (1.262, 1.183)),
    "linucb (disjoint)": ((1.795, 1.647), (1.655, 1.387), (1.382, 1.197)),
    "ε-greedy (hybrid)": ((1.739, 1.521), (1.580, 1.348), (1.342, 1.200)),
    "linucb (hybrid)": ((1.730, 1.663), (1.675, 1.535), (1.482, 1.446)),
}


def relative_ctr(method: str, size: float, bucket: str = "deployment") -> float | None:
    if method not in _TABLE or size not in SIZES:
        return None
    return _TABLE[method][SIZES.index(size)][BUCKETS.index(bucket)]


def lift(method: str, baseline: str, size: float) -> float | None:
    """In the deployment bucket."""
    value, base = relative_ctr(method, size), relative_ctr(baseline, size)
    return None if value is None or base is None else value / base - 1


def as_dict() -> dict[str, Any]:
    return {
        "source": "Li, Chu, Langford and Schapire 2010, Table 1",
        "omniscient": OMNISCIENT,
        "results": [
            {"method": method, "size": size, **dict(zip(BUCKETS, pair, strict=True))}
            for method, pairs in _TABLE.items()
            for size, pair in zip(SIZES, pairs, strict=True)
        ],
    }
