"""Finding the most similar cases without looking at them all.

Concepts are numbered depth first, so a concept's descendants are a range. Cases stand in a crit-bit tree over
those numbers, and each node knows the box that holds its cases, which bounds their similarity to any
situation. The tree does not depend on the order in which cases came, so it is rebuilt and never saved.
"""

from typing import NamedTuple

import numpy as np

from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.instructions import prefetch
from manyarm.numerics.jit import loop, slow_step, step
from manyarm.situations.tree import Tree

# A node's row: the rank of the bit that parts its two children, which stand together, and the first of them.
# A case has a rank of -1, and its own number. Then comes a box for each ontology. Node 1 is the top.
_RANK, _BELOW, _BOX = range(3)
_LOW, _HIGH, _SHALLOWEST = range(3)
_TOP, _BITS = 1, 31
# A rank is a bit's number, shifted by this, and then its ontology's.
_RANK_SHIFT = 24
# Similarities this close differ by rounding alone.
_SAME = 1e-12


class Index(NamedTuple):
    tree: Tree
    nodes: Array
    shifts: Ints  # for each ontology, what lines up its highest bit with the others'
    # Scratch.
    stack: Ints
    bounds: Floats
    ancestors: Ints  # ontologies x depth x 2: the range of each ancestor of the situation's concepts


def empty_nodes(cases: int, ontologies: int) -> Array:
    return np.zeros((2 * cases, _BOX + 3 * ontologies), np.int32)


def bind_index(tree: Tree, nodes: Array) -> Index:
    sizes = (tree.ends[tree.roots] - tree.roots).tolist()
    shifts = np.array([_BITS - (size - 1).bit_length() for size in sizes], np.int64)
    deepest, ancestors = _BITS * len(sizes) + 2, np.zeros((len(sizes), tree.depths.max(), 2), np.int64)
    return Index(tree, nodes, shifts, np.zeros(deepest, np.int64), np.zeros(deepest), ancestors)


@step
def _key(index: Index, concept: int, ontology: int) -> int:
    return (concept - index.tree.roots[ontology]) << index.shifts[ontology]  # type: ignore[no-any-return]


@step
def _side(index: Index, concepts: Ints, rank: int) -> int:
    ontology = rank & ((1 << _RANK_SHIFT) - 1)
    return _key(index, concepts[ontology], ontology) >> (rank >> _RANK_SHIFT) & 1


@slow_step
def _parting(index: Index, node: int, concepts: Ints) -> int:
    """The rank of the highest bit in which these concepts differ from a node's lowest, or -1."""
    rank = -1
    for ontology in range(len(concepts)):
        lowest = index.nodes[node, _BOX + 3 * ontology + _LOW]
        difference, bit = _key(index, concepts[ontology], ontology) ^ _key(index, lowest, ontology), -1
        while difference:
            difference, bit = difference >> 1, bit + 1
        rank = max(rank, (bit << _RANK_SHIFT) + ontology)
    return rank


@step
def _widen(index: Index, node: int, concepts: Ints) -> None:
    for ontology in range(len(concepts)):
        box, concept = index.nodes[node, _BOX + 3 * ontology :], concepts[ontology]
        box[_LOW], box[_HIGH] = min(box[_LOW], concept), max(box[_HIGH], concept)
        box[_SHALLOWEST] = min(box[_SHALLOWEST], index.tree.depths[concept])


@slow_step
def file_case(index: Index, concepts: Ints, count: int) -> int:
    """The number of the case with these concepts. A new one gets `count`, which is how many there are."""
    nodes, node, leaf = index.nodes, _TOP, _TOP
    while count:
        rank = _parting(index, node, concepts)
        if rank > nodes[node, _RANK]:
            # A fork takes this node's place.
            leaf = 2 * count + _side(index, concepts, rank)
            for column in range(nodes.shape[1]):
                nodes[leaf ^ 1, column] = nodes[node, column]
            nodes[node, _RANK], nodes[node, _BELOW] = rank, 2 * count
            _widen(index, node, concepts)
            break
        if nodes[node, _RANK] < 0:
            return nodes[node, _BELOW]  # type: ignore[no-any-return]
        _widen(index, node, concepts)
        node = nodes[node, _BELOW] + _side(index, concepts, nodes[node, _RANK])
    nodes[leaf, _RANK], nodes[leaf, _BELOW] = -1, count
    for ontology in range(len(concepts)):
        box, concept = nodes[leaf, _BOX + 3 * ontology :], concepts[ontology]
        box[_LOW], box[_HIGH], box[_SHALLOWEST] = concept, concept, index.tree.depths[concept]
    return count


@loop
def file_cases(index: Index, cases: Ints) -> bool:
    """Index these cases afresh. Returns whether they are all distinct."""
    for case in range(len(cases)):
        if file_case(index, cases[case], case) != case:
            return False
    return True


@step
def _bound(index: Index, node: int, concepts: Ints) -> float:
    """The most similar that a case under this node can be. For a case, that is its similarity."""
    tree, total, row = index.tree, 0.0, index.nodes[np.uint64(node)]
    for ontology in range(len(concepts)):
        box, depth = _BOX + 3 * ontology, tree.depths[np.uint64(concepts[ontology])]
        low, high, shared = row[box + _LOW], row[box + _HIGH], depth
        # Boxes that are visited mostly hold the concept itself, so this seldom goes round.
        ranges = index.ancestors[ontology]
        while ranges[np.uint64(depth - shared), 0] > high or ranges[np.uint64(depth - shared), 1] <= low:
            shared -= 1
        total += tree.weights[ontology] * 2.0 * shared / (depth + max(shared, row[box + _SHALLOWEST]))
    return total


@slow_step
def find_nearest(index: Index, concepts: Ints, cases: Ints, similarities: Floats) -> int:
    """Fill `cases` with the most similar, best first, and return how many there are. There must be one."""
    for ontology in range(len(concepts)):
        ancestor = concepts[ontology]
        for level in range(index.tree.depths[ancestor]):
            own = index.ancestors[ontology, level]
            own[0], own[1], ancestor = ancestor, index.tree.ends[ancestor], index.tree.parents[ancestor]
    nodes, stack, bounds, found, bar, size = index.nodes, index.stack, index.bounds, 0, 0.0, 1
    stack[0], bounds[0] = _TOP, _bound(index, _TOP, concepts)
    while size:
        size -= 1
        node, bound = stack[size], bounds[size]
        if bound <= bar:
            continue
        if nodes[node, _RANK] < 0:
            found = min(found + 1, len(cases))
            place = found - 1
            while place and similarities[place - 1] + _SAME < bound:
                cases[place], similarities[place] = cases[place - 1], similarities[place - 1]
                place -= 1
            cases[place], similarities[place] = nodes[node, _BELOW], bound
            bar = similarities[found - 1] + _SAME if found == len(cases) else 0.0
            continue
        # Where both sides promise as much, the situation's own side goes first.
        near = nodes[node, _BELOW] + _side(index, concepts, nodes[node, _RANK])
        far = near ^ 1
        for child in (near, far):
            prefetch(nodes[nodes[child, _BELOW]], 0)
            prefetch(nodes[nodes[child, _BELOW]], 16)
        near_bound, far_bound = _bound(index, near, concepts), _bound(index, far, concepts)
        if far_bound > near_bound + _SAME:
            near, far, near_bound, far_bound = far, near, far_bound, near_bound
        stack[size], bounds[size], stack[size + 1], bounds[size + 1] = far, far_bound, near, near_bound
        size += 2
    return found
