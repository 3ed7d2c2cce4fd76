"""Small worlds of lists, whose true values are found by trying every list."""

import itertools
import math

import numpy as np

import manyarm as ma

WORTH, EXAMINED = np.array([0.2, 0.7, 0.4, 0.1, 0.3]), np.array([1.0, 0.6, 0.3])


def by_position(page):
    return WORTH[list(page)] * EXAMINED[: len(page)]


def cascading(page):
    """A good item takes clicks from those below it."""
    worth = WORTH[list(page)]
    return worth * np.cumprod(np.r_[1.0, 1 - worth[:-1]])


def entangled(page):
    return by_position(page) * (1 - WORTH[page[-1]])


def target(arms=3, policy="squarecb:gamma=6"):
    """A bandit that prefers some arms, and whose lower slots are no mere rescaling of its first."""
    shown = np.tile(np.arange(arms), 30)
    return ma.Bandit(policy, seed=0).fit(ma.Log.from_arrays(None, shown, WORTH[shown], 1 / arms))


def in_proportion(weights):
    return lambda left: {arm: weights[arm] / sum(weights[other] for other in left) for arm in left}


def served_by(bandit):
    return lambda left: bandit.probabilities(None, left)


def every_list(shares, arms, slots, pins=None):
    """Each list's conditional probabilities. `pins` maps slots to arms."""
    pins, lists = pins or {}, {}
    for page in itertools.permutations(range(arms), slots):
        if all(page[slot] == arm for slot, arm in pins.items()):
            lists[page] = [
                1.0
                if slot in pins
                else shares([it for it in range(arms) if it not in (*page[:slot], *pins.values())])[arm]
                for slot, arm in enumerate(page)
            ]
    return lists


def true_value(lists, clicks):
    return sum(math.prod(chances) * clicks(page).mean() for page, chances in lists.items())


def marginals(lists, arms):
    table = np.zeros((arms, len(next(iter(lists)))))
    for page, chances in lists.items():
        table[list(page), range(len(page))] += math.prod(chances)
    return table


def log_of(shown, rewards, lists, kind="conditional", paged=True, **options):
    shown = np.array(shown)
    count, slots = shown.shape
    if kind == "conditional":
        propensities = np.array([lists[tuple(page)] for page in shown.tolist()])
    else:
        propensities = marginals(lists, shown.max() + 1)[shown, range(slots)]
    return ma.Log.from_arrays(
        None,
        shown.ravel(),
        np.ravel(rewards),
        propensities.ravel(),
        positions=np.tile(np.arange(slots), count),
        pages=np.repeat(np.arange(count), slots) if paged else None,
        propensity_kind=kind,
        **options,
    )


def exact_log(lists, clicks, count, kind="conditional", **options):
    """Each list exactly as often as it is expected, with its expected rewards."""
    times = {page: math.prod(chances) * count for page, chances in lists.items()}
    assert all(abs(it - round(it)) < 1e-9 for it in times.values())
    shown = [page for page in lists for _ in range(round(times[page]))]
    return log_of(shown, list(map(clicks, shown)), lists, kind, **options)


def drawn_log(lists, clicks, count, seed, kind="conditional", **options):
    """One draw settles all of a page's clicks, so its slots are far from independent."""
    rng, pages = np.random.default_rng(seed), np.array(list(lists))
    picks = rng.choice(len(pages), count, p=list(map(math.prod, lists.values())))
    rewards = rng.random((count, 1)) < np.array(list(map(clicks, lists)))[picks]
    return log_of(pages[picks], rewards.astype(float), lists, kind, **options)
