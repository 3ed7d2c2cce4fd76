"""Ontologies as kernels see them, and the similarity of concepts and of situations."""

from typing import NamedTuple

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import step


class Tree(NamedTuple):
    """All ontologies' concepts in depth-first preorder: c and its descendants are `range(c, ends[c])`."""

    parents: Ints  # -1 for a root
    depths: Ints  # 1 for a root
    ends: Ints
    roots: Ints  # one for each ontology
    weights: Floats  # one for each ontology; they sum to 1


@step
def wu_palmer(tree: Tree, u: int, v: int) -> float:
    """Twice the depth of the deepest common ancestor over the sum of depths. Both are of one ontology."""
    shared, later = min(u, v), max(u, v)
    while tree.ends[shared] <= later and tree.parents[shared] >= 0:
        shared = tree.parents[shared]
    return float(2.0 * tree.depths[shared] / (tree.depths[u] + tree.depths[v]))


@step
def similarity(tree: Tree, one: Ints, other: Ints) -> float:
    """The weighted mean of `wu_palmer` over the ontologies, in (0, 1]. A concept of -1 counts as the root."""
    # Summing what is lost gives equal situations exactly 1, however the weights round.
    lost = 0.0
    for place in range(len(tree.roots)):
        root = tree.roots[place]
        lost += tree.weights[place] * (1.0 - wu_palmer(tree, max(one[place], root), max(other[place], root)))
    return 1.0 - lost
