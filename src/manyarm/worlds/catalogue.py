"""The products of the RecoGym world: what draws a user to view each, and to click on it."""

import heapq
from typing import NamedTuple, Self

import numpy as np

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import step

FACTORS = 5


class Catalogue(NamedTuple):
    """A product's score for a user is their tastes times its column of factors, plus its base."""

    view_factors: Floats  # factors x products
    view_bases: Floats
    click_factors: Floats
    click_bases: Floats
    by_fame: Ints  # the products, from the highest view base down

    @classmethod
    def drawn(cls, products: int, flips: int, seed: int) -> Self:
        # RecoGym's generator and order of draws, so that a seed gives the same products in both.
        random = np.random.RandomState(seed)
        factors, bases = random.normal(size=(products, FACTORS)), random.normal(0.0, 3.0, products)
        partners = flipped(factors, flips)
        return cls(factors.T.copy(), bases, factors[partners].T.copy(), bases[partners], np.argsort(-bases))


def flipped(factors: Floats, flips: int) -> Ints:
    """Each product's partner, or itself. The most alike pair of those left goes first, while any is alike."""
    partners = np.arange(len(factors))
    free = np.ones(len(factors), bool)

    def offer(product: int) -> tuple[float, int, int]:
        likeness = (factors @ factors[product]) * free
        likeness[product] = 0.0
        other = int(likeness.argmax())
        return -likeness[other], product, other

    # One offer for each product, renewed when its partner is taken, spares a table of all pairs.
    offers = sorted(map(offer, range(len(factors))))
    while flips and offers and offers[0][0] < 0:
        _, product, other = heapq.heappop(offers)
        if free[product] and free[other]:
            partners[product], partners[other] = other, product
            free[product] = free[other] = False
            flips -= 1
        elif free[product]:
            heapq.heappush(offers, offer(product))
    return partners


@step
def click_rate[Scores: (float, Floats)](score: Scores) -> Scores:
    inner = 1.0 / (1.0 + np.exp(-0.3 * score))
    middle = 1.0 / (1.0 + np.exp(2.0 - 2.0 * inner))
    return 1.0 / (1.0 + np.exp(6.0 - 5.0 * middle))  # type: ignore[no-any-return]
