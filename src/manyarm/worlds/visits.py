"""The RecoGym world's simulator: users who view products, are shown others, and leave.

Each draw is a hash of the user, their clock and its purpose. Two policies therefore meet the same users with
the same luck, and a visit that one extra click has diverted soon falls back into step.
"""

from typing import NamedTuple, Self

import numpy as np

from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.jit import loop, slow_step, step
from manyarm.numerics.random import coarse_normal, derive, normal, uniform
from manyarm.worlds.catalogue import FACTORS, Catalogue, click_rate

# A user's states.
NEW, ORGANIC, BANDIT, GONE = range(4)
# Who recommends. The last two stop to ask the caller: at each event, or at each run of them.
UNIFORM, POPULARITY, EPSILON_GREEDY, SKYLINE, ASK_EACH, ASK_ONCE = range(6)

_LEAVE, _TO_BANDIT, _TO_ORGANIC = 0.01, 0.25, 0.05
_DRIFT, _EPSILON = 0.1, 0.01
# The purposes of an event's draws. The drift takes one for each factor.
_MOVE, _VIEW, _ARM, _CLICK, _DRIFTS = range(5)


class Crowd(NamedTuple):
    """Users in the midst of their visits, a row each."""

    states: Ints
    clocks: Ints  # events so far
    tastes: Floats
    counts: Floats  # users x products: views so far
    viewed: Array  # users x products: the distinct ones lead the row
    variety: Ints  # how many those are
    shown: Ints  # bandit events so far
    earned: Floats  # the sum of their true click rates
    weights: Floats  # scratch, one for each product

    @classmethod
    def of(cls, users: int, products: int) -> Self:
        states, clocks, variety, shown = np.zeros((4, users), np.int64)
        tastes, counts = np.empty((users, FACTORS)), np.zeros((users, products))
        viewed = np.empty((users, products), np.int32)
        return cls(
            states, clocks, tastes, counts, viewed, variety, shown, np.zeros(users), np.empty(products)
        )


class Tape(NamedTuple):
    """Events, one user after another. The last four fields are set only for bandit events."""

    bandit: Array
    items: Ints
    clicks: Array
    propensities: Floats
    luck: Floats  # a click is this draw falling below the click rate
    tastes: Floats

    @classmethod
    def of(cls, room: int) -> Self:
        (bandit, clicks), (propensities, luck) = np.zeros((2, room), bool), np.empty((2, room))
        return cls(bandit, np.empty(room, np.int64), clicks, propensities, luck, np.empty((room, FACTORS)))


@loop
def advance(
    catalogue: Catalogue,
    crowd: Crowd,
    tape: Tape,
    key: int,
    first: int,
    chooser: int,
    users: Ints,
    arms: Ints,
) -> int:
    """Play each of `users` until they leave, or need another answer than theirs in `arms` (-1 for none).

    Row 0 of the crowd is user number `first`. Returns the number of events. The tape has those that fit.
    """
    events = 0
    for place in range(len(users)):
        user, arm = users[place], arms[place]
        user_key, tastes = derive(key, first + user), crowd.tastes[user]
        state, clock = crowd.states[user], crowd.clocks[user]
        if state == NEW:
            state = ORGANIC
            for factor in range(FACTORS):
                tastes[factor] = normal(derive(user_key, -1 - factor))
        rated, rate, propensity = -1, 0.0, 1.0
        while state != GONE:
            event_key, clicked = derive(user_key, clock), False
            if state == ORGANIC:
                item = _viewed(catalogue, tastes, crowd.weights, uniform(event_key, _VIEW))
                _count(crowd, user, item)
                arm = rated = -1
            else:
                if chooser < SKYLINE:
                    arm, propensity = _logger_choice(crowd, user, clock, chooser, uniform(event_key, _ARM))
                elif arm < 0:
                    if chooser != SKYLINE:
                        break
                    _score(catalogue.click_factors, catalogue.click_bases, tastes, crowd.weights)
                    arm = _highest(crowd.weights)
                if arm != rated:
                    rated = arm
                    rate = click_rate(_score_of(catalogue.click_factors, catalogue.click_bases, tastes, arm))
                item, luck = arm, uniform(event_key, _CLICK)
                clicked = luck < rate
                crowd.shown[user] += 1
                crowd.earned[user] += rate
                if events < len(tape.items):
                    tape.bandit[events], tape.clicks[events] = True, clicked
                    tape.propensities[events], tape.luck[events] = propensity, luck
                    for factor in range(FACTORS):
                        tape.tastes[events, factor] = tastes[factor]
                if chooser == ASK_EACH:
                    arm = -1
            if events < len(tape.items):
                tape.items[events] = item
            events, clock = events + 1, clock + 1
            state = _next_state(state, uniform(event_key, _MOVE))
            if state == ORGANIC:
                for factor in range(FACTORS):
                    tastes[factor] += _DRIFT * coarse_normal(event_key, _DRIFTS + factor)
            if clicked:
                state = ORGANIC
        crowd.states[user], crowd.clocks[user] = state, clock
    return events


@step
def _next_state(state: int, draw: float) -> int:
    """Low draws and high ones lead to the same state from either, which is what rejoins diverted visits."""
    if draw < _LEAVE:
        return GONE
    return ORGANIC if draw < (1.0 - _TO_BANDIT if state == ORGANIC else _LEAVE + _TO_ORGANIC) else BANDIT


@step
def _count(crowd: Crowd, user: int, item: int) -> None:
    if crowd.counts[user, item] == 0.0:
        crowd.viewed[user, crowd.variety[user]] = item
        crowd.variety[user] += 1
    crowd.counts[user, item] += 1.0


@step
def _logger_choice(crowd: Crowd, user: int, clock: int, logger: int, draw: float) -> tuple[int, float]:
    products, variety = len(crowd.weights), crowd.variety[user]
    if logger == UNIFORM:
        return int(draw * products), 1.0 / products
    if logger == POPULARITY:
        total = clock - crowd.shown[user]
        left, arm = draw * total, 0
        for place in range(variety):
            arm = np.int64(crowd.viewed[user, place])  # type: ignore[assignment]
            left -= crowd.counts[user, arm]
            if left < 0.0:
                break
        return arm, crowd.counts[user, arm] / total
    # Every product weighs epsilon, and those viewed weigh the rest of 1 besides.
    floor = _EPSILON * products
    mass = floor + (1.0 - _EPSILON) * variety
    point = draw * mass
    if point < floor:
        arm = min(int(point / _EPSILON), products - 1)
    else:
        arm = np.int64(crowd.viewed[user, min(int((point - floor) / (1.0 - _EPSILON)), variety - 1)])  # type: ignore[assignment]
    return arm, (1.0 if crowd.counts[user, arm] else _EPSILON) / mass


@slow_step
def _viewed(catalogue: Catalogue, tastes: Floats, weights: Floats, draw: float) -> int:
    """A draw from the softmax of the view scores."""
    _score(catalogue.view_factors, catalogue.view_bases, tastes, weights)
    total = 0.0
    for product in range(len(weights)):
        weights[product] = exponential(weights[product])
        total += weights[product]
    left, product = draw * total, 0
    # Famous products hold most of the weight, so the search ends early.
    for rank in range(len(weights)):
        product = catalogue.by_fame[rank]
        left -= weights[product]
        if left < 0.0:
            break
    return product


@step
def exponential(x: float) -> float:
    """exp(x) to 1 part in a million for |x| < 60. Unlike the library's, a loop of these is vectorised."""
    y = x * (1 / 256)
    tail = 1 / 24 + y * (1 / 120 + y * (1 / 720 + y * (1 / 5040 + y * (1 / 40320))))
    power = 1.0 + y * (1.0 + y * (1 / 2 + y * (1 / 6 + y * tail)))
    for _ in range(8):
        power *= power
    return power


@slow_step
def _score(factors: Floats, bases: Floats, tastes: Floats, out: Floats) -> None:
    for product in range(len(out)):
        out[product] = _score_of(factors, bases, tastes, product)


@step
def _score_of(factors: Floats, bases: Floats, tastes: Floats, product: int) -> float:
    score: float = bases[product]
    for factor in range(FACTORS):
        score += tastes[factor] * factors[factor, product]
    return score


@step
def _highest(scores: Floats) -> int:
    best = 0
    for product in range(1, len(scores)):
        if scores[product] > scores[best]:
            best = product
    return best
