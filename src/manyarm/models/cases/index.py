"""Finding the most similar cases without looking at them all.

Concepts are numbered depth first, so a concept's descendants are a range. Cases stand in a crit-bit tree over
those numbers, and each node knows the box that holds its cases, which bounds their similarity to any
situation. The tree does not depend on the order in which cases came, so it is rebuilt and never saved.
"""

from typing import NamedTuple

import numpy as np

from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.jit import loop, slow_step, step
from manyarm.situations.tree import Tree

# A node's row: its two children and the rank of the bit that parts them, then a box for each ontology.
# Case c is node 2c + 1, and the fork that came with it is node 2c. Node 0 has the top as its first child.
_FIRST, _SECOND, _RANK, _BOX = range(4)
_LOW, _HIGH, _SHALLOWEST = range(3)
_BITS = 31
# Similarities this close differ by rounding alone.
_SAME = 1e-12


class Index(NamedTuple):
    tree: Tree
    nodes: Array
    shifts: Ints  # for each ontology, what lines up its highest bit with the others'
    # Scratch.
    stack: Ints
    bounds: Floats


def empty_nodes(cases: int, ontologies: int) -> Array:
    return np.zeros((2 * cases, _BOX + 3 * ontologies), np.int32)


def bind_index(tree: Tree, nodes: Array) -> Index:
    sizes = (tree.ends[tree.roots] - tree.roots).tolist()
    shifts = np.array([_BITS - (size - 1).bit_length() for size in sizes], np.int64)
    deepest = _BITS * len(sizes) + 2
    return Index(tree, nodes, shifts, np.zeros(deepest, np.int64), np.zeros(deepest))


@step
def concept_of(index: Index, case: int, ontology: int) -> int:
    return index.nodes[2 * case + 1, _BOX + 3 * ontology + _LOW]  # type: ignore[no-any-return]


@step
def _key(index: Index, concept: int, ontology: int) -> int:
    return (concept - index.tree.roots[ontology]) << index.shifts[ontology]  # type: ignore[no-any-return]


@step
def _side(index: Index, concepts: Ints, rank: int) -> int:
    ontology = rank % len(concepts)
    return _key(index, concepts[ontology], ontology) >> (rank // len(concepts)) & 1


@slow_step
def _parting(index: Index, node: int, concepts: Ints) -> int:
    """The rank of the highest bit in which these concepts differ from a node's lowest, or -1."""
    rank = -1
    for ontology in range(len(concepts)):
        lowest = index.nodes[node, _BOX + 3 * ontology + _LOW]
        difference, bit = _key(index, concepts[ontology], ontology) ^ _key(index, lowest, ontology), -1
        while difference:
            difference, bit = difference >> 1, bit + 1
        rank = max(rank, bit * len(concepts) + ontology)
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
    nodes, parent, side, rank = index.nodes, 0, _FIRST, -1
    while count:
        node = nodes[parent, side]
        rank = _parting(index, node, concepts)
        if rank > nodes[node, _RANK]:
            break
        if node % 2:
            return node // 2  # type: ignore[no-any-return]
        _widen(index, node, concepts)
        parent, side = node, _side(index, concepts, nodes[node, _RANK])
    fork, leaf = 2 * count, 2 * count + 1
    nodes[leaf, _RANK] = -1
    for ontology in range(len(concepts)):
        box, concept = nodes[leaf, _BOX + 3 * ontology :], concepts[ontology]
        box[_LOW], box[_HIGH], box[_SHALLOWEST] = concept, concept, index.tree.depths[concept]
    if count:
        below, own = nodes[parent, side], _side(index, concepts, rank)
        for column in range(_BOX, nodes.shape[1]):
            nodes[fork, column] = nodes[below, column]
        nodes[fork, own], nodes[fork, 1 - own], nodes[fork, _RANK] = leaf, below, rank
        _widen(index, fork, concepts)
    nodes[parent, side] = fork if count else leaf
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
    tree, total, row = index.tree, 0.0, index.nodes[node]
    for ontology in range(len(concepts)):
        box, concept = _BOX + 3 * ontology, concepts[ontology]
        common = concept
        while common > row[box + _HIGH] or tree.ends[common] <= row[box + _LOW]:
            common = tree.parents[common]
        shared = tree.depths[common]
        shallowest = max(shared, row[box + _SHALLOWEST])
        total += tree.weights[ontology] * 2.0 * shared / (tree.depths[concept] + shallowest)
    return total


@slow_step
def find_nearest(index: Index, concepts: Ints, cases: Ints, similarities: Floats) -> int:
    """Fill `cases` with the most similar, best first, and return how many there are. There must be one."""
    stack, bounds, found, bar = index.stack, index.bounds, 0, 0.0
    stack[0], size = index.nodes[0, _FIRST], 1
    bounds[0] = _bound(index, stack[0], concepts)
    while size:
        size -= 1
        node, bound = stack[size], bounds[size]
        if bound <= bar:
            continue
        if node % 2:
            found = min(found + 1, len(cases))
            place = found - 1
            while place and similarities[place - 1] + _SAME < bound:
                cases[place], similarities[place] = cases[place - 1], similarities[place - 1]
                place -= 1
            cases[place], similarities[place] = node // 2, bound
            bar = similarities[found - 1] + _SAME if found == len(cases) else 0.0
            continue
        # Where both sides promise as much, the situation's own side goes first.
        own = _side(index, concepts, index.nodes[node, _RANK])
        near, far = index.nodes[node, own], index.nodes[node, 1 - own]
        near_bound, far_bound = _bound(index, near, concepts), _bound(index, far, concepts)
        if far_bound > near_bound + _SAME:
            near, far, near_bound, far_bound = far, near, far_bound, near_bound
        stack[size], bounds[size], stack[size + 1], bounds[size + 1] = far, far_bound, near, near_bound
        size += 2
    return found
