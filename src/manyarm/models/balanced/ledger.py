"""Each objective's scale, and the price that keeps it level with the others over the long run.

The best long-run policy plays the highest priced sum, at the prices that make that sum least (the dual of
the Gini index). They are found by dual averaging: an objective's price falls as its total pulls ahead.
"""

import math
from typing import NamedTuple

import numpy as np

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.gini import HELD, Slate, project_prices
from manyarm.numerics.jit import kernel, loop, slow_step, step

# Rows of `book`, which has a column for each objective. Of the rewards that came: their range, their running
# mean, size and variance, and their fading total. A log's own mean and size are kept apart.
LOWEST, HIGHEST, MEAN, SIZE, VARIANCE, TOTAL, LOGGED_MEAN, LOGGED_SIZE = range(8)
# Under uniform choice: the mean and the size; the variance between arms, by the model; and for an objective
# that comes as a reward, the uniform choices that the first two rest on.
USUAL, USUAL_SIZE, BETWEEN, MEASURED = range(8, 12)
# As offsets from an equal price: where prices start from, and where they have been on average.
ANCHOR, STEADY = range(12, 14)
# How many of the policy's own rewards came, their mean, and the rows of the total from before the first.
CAME, CAME_MEAN, AWAITED = range(14, 17)
# These follow from the rest. A scaled value is OFFSET + GAIN · reward, and GAIN is 0 for an objective that is
# left out. LEAD is a reward's part in the lead, and RANKED the weights of those that are in, by rank.
SCALE, GAIN, OFFSET, PRICE, LEAD, RANKED = range(17, 23)
# What `counts` holds. LIVE is the rows that the totals stand for, and LAG the usual wait for a reward.
# PATCHY is 1 once a reward has been missing.
ROWS, LIVE, LOGGED, SURVEYS, POOL, LAG, PATCHY = range(7)
# These too follow. SPREAD is how far arms' scaled values differ, and BLIND the share of choices that go to
# measuring scales. The lead is LEAD_BASE + its parts, and STRETCH times smaller than the score.
ACTIVE, SPREAD, BLIND, LEAD_BASE, STRETCH = range(7, 12)
# After what rules see of an arm come the rows of it that lacked each objective, and then each objective's
# amendment: how far the model's means for it fall short, on account of those rows.
MISSED = HELD + 1
# Rows of `terms`. A SOURCE is one of the model's targets, from 1, or else DIVERSE, or less for a known one.
SIGN, GIVEN, WEIGHT, FIXED, SOURCE = range(5)
DIVERSE = 0

# A log sets the scales once it has so many rows.
_FEWEST_LOGGED = 100.0
# Without one, half of all choices are uniform after so many rows, times the noisiest objective's deviation
# over the spread between arms, and at most the second. Where arms differ little, a uniform choice costs
# little, and a small error in a scale decides much.
_MEASURING_ROWS, _LONGEST_MEASURING = 250.0, 2000.0
# Steady prices start as if they had been equal for so many rows.
_EARLY_ROWS = 200.0
_PRICE_STEP = 0.5
# A range below this share of the scale is rounding, as between float32 and float64.
_ROUNDING = 1e-6


class Ledger(NamedTuple):
    book: Floats
    counts: Floats
    arms: Floats
    terms: Floats
    horizon: float
    floor: float
    bounded: bool  # whether the model takes only rewards from 0 to 1
    active: Ints  # the objectives that are not left out
    prices: Floats  # scratch, for those
    slate: Slate


def start_ledger(objectives: int, homes: int) -> dict[str, Floats]:
    book = np.zeros((RANKED + 1, objectives))
    book[LOWEST], book[HIGHEST] = math.inf, -math.inf
    counts = np.zeros(STRETCH + 1)
    counts[STRETCH] = 1.0
    return {"book": book, "counts": counts, "arms": np.zeros((homes, MISSED + 2 * objectives))}


def restate_rewards(ledger: Ledger, factor: float) -> None:
    """As if the mean of every objective that comes as a reward had been so many times what it was."""
    rows = MEAN, SIZE, TOTAL, LOGGED_MEAN, LOGGED_SIZE, USUAL, USUAL_SIZE
    ledger.book[np.ix_(rows, ledger.terms[SOURCE] > DIVERSE)] *= factor
    reprice(ledger)


@step
def note_range(book: Floats, objective: int, value: float) -> None:
    book[LOWEST, objective] = min(book[LOWEST, objective], value)
    book[HIGHEST, objective] = max(book[HIGHEST, objective], value)


@step
def never_came(book: Floats, objective: int) -> bool:
    return book[LOWEST, objective] > book[HIGHEST, objective]  # type: ignore[no-any-return]


@step
def note_reward(book: Floats, objective: int, reward: float) -> None:
    note_range(book, objective, reward)
    book[CAME, objective] += 1.0
    change = (reward - book[CAME_MEAN, objective]) / book[CAME, objective]
    book[CAME_MEAN, objective] += change
    # Nothing could be expected of the rows before the first reward, so they count as the mean since.
    book[TOTAL, objective] += change * book[AWAITED, objective]


@slow_step
def _follow(ledger: Ledger, rewards: Floats) -> None:
    book = ledger.book
    ledger.counts[ROWS] += 1.0
    rate = 1.0 / min(ledger.counts[ROWS], ledger.horizon)
    for objective in range(len(rewards)):
        gap = rewards[objective] - book[MEAN, objective]
        book[MEAN, objective] += rate * gap
        book[SIZE, objective] += rate * (abs(rewards[objective]) - book[SIZE, objective])
        book[VARIANCE, objective] = (1.0 - rate) * (book[VARIANCE, objective] + rate * gap * gap)


@slow_step
def measure(ledger: Ledger, rewards: Floats, likeliness: float) -> None:
    """Count rewards by the chance that theirs was a uniform choice.

    The model cannot tell the scales, since a policy leaves an arm just where it thinks too little of it.
    """
    book, blind = ledger.book, ledger.counts[BLIND]
    weight = min((blind + (1.0 - blind) * ledger.floor) / likeliness, 1.0)
    for objective in range(len(rewards)):
        reward = rewards[objective]
        if ledger.terms[SOURCE, objective] > DIVERSE and weight > 0.0 and not math.isnan(reward):
            book[MEASURED, objective] += weight
            rate = weight / book[MEASURED, objective]
            book[USUAL, objective] += rate * (reward - book[USUAL, objective])
            book[USUAL_SIZE, objective] += rate * (abs(reward) - book[USUAL_SIZE, objective])


@slow_step
def enter(ledger: Ledger, rewards: Floats) -> None:
    """Count a reward of the policy's own."""
    book, kept = ledger.book, 1.0 - 1.0 / ledger.horizon
    _follow(ledger, rewards)
    ledger.counts[LIVE] = kept * ledger.counts[LIVE] + 1.0
    for objective in range(len(rewards)):
        book[TOTAL, objective] = kept * book[TOTAL, objective] + rewards[objective]
        book[AWAITED, objective] = kept * book[AWAITED, objective] + never_came(book, objective)
    reprice(ledger)
    steady_prices(ledger, 1.0 / min(ledger.counts[ROWS] + _EARLY_ROWS, ledger.horizon))


@loop
def enter_logged(ledger: Ledger, rewards: Floats) -> None:
    """Count a logger's rewards. They set the scales, but its imbalance is no debt of the policy's."""
    book = ledger.book
    for row in range(len(rewards)):
        _follow(ledger, rewards[row])
        ledger.counts[LOGGED] += 1.0
        for objective in range(rewards.shape[1]):
            reward, rate = rewards[row, objective], 1.0 / ledger.counts[LOGGED]
            note_range(book, objective, reward)
            book[LOGGED_MEAN, objective] += rate * (reward - book[LOGGED_MEAN, objective])
            book[LOGGED_SIZE, objective] += rate * (abs(reward) - book[LOGGED_SIZE, objective])
    reprice(ledger)


@step
def steady_prices(ledger: Ledger, rate: float) -> None:
    book, count = ledger.book, int(ledger.counts[ACTIVE])
    for objective in ledger.active[:count]:
        book[STEADY, objective] += rate * (book[PRICE, objective] - 1.0 / count - book[STEADY, objective])


@kernel
def reprice(ledger: Ledger) -> None:
    """Work out all that follows from the rest."""
    book, counts, terms, count = ledger.book, ledger.counts, ledger.terms, _rescale(ledger)
    active, prices = ledger.active[:count], ledger.prices[:count]
    noise = between = weights = fixed = 0.0
    for rank in range(count):
        objective = active[rank]
        noise += book[GAIN, objective] ** 2 * book[VARIANCE, objective] / count
        between += book[GAIN, objective] ** 2 * book[BETWEEN, objective] / count
        weights, fixed = weights + terms[WEIGHT, rank], fixed + terms[FIXED, objective]
    counts[ACTIVE], counts[SPREAD] = count, math.sqrt(between)
    # While rewards are on their way, a price is not told what it has already done.
    wobble = (noise + between * (1.0 + counts[LAG])) * min(counts[ROWS] + 1.0, ledger.horizon)
    pace = _PRICE_STEP / math.sqrt(wobble) if wobble > 0.0 else 0.0
    for rank in range(count):
        objective = active[rank]
        total = (
            counts[LIVE] * (book[OFFSET, objective] - 1.0) + book[GAIN, objective] * book[TOTAL, objective]
        )
        prices[rank] = book[ANCHOR, objective] - pace * total
        book[RANKED, rank] = terms[WEIGHT, rank] / weights
    project_prices(prices, book[RANKED, :count], ledger.slate)
    for rank in range(count):
        book[PRICE, active[rank]] = terms[FIXED, active[rank]] / fixed if fixed > 0.0 else prices[rank]
    _set_lead(ledger, count, fixed > 0.0)


@slow_step
def _rescale(ledger: Ledger) -> int:
    """An objective that has never varied is left out, or it would hold a weight that no arm can earn."""
    book, counts, terms, count = ledger.book, ledger.counts, ledger.terms, 0
    noisiest = 0.0
    for objective in range(book.shape[1]):
        own, learned = book[:, objective], terms[SOURCE, objective] > DIVERSE
        early = 1.0 / (1.0 + own[MEASURED]) if learned or not counts[SURVEYS] else 0.0
        usual = own[USUAL] + early * (own[MEAN] - own[USUAL])
        size = own[USUAL_SIZE] + early * (own[SIZE] - own[USUAL_SIZE])
        # No policy earns more than a pool's size times what uniform choice does.
        size = max(size, own[SIZE] / max(counts[POOL], 1.0))
        if terms[GIVEN, objective] > 0.0:
            usual = size = terms[GIVEN, objective]
        elif counts[LOGGED] >= _FEWEST_LOGGED and own[LOGGED_SIZE] > 0.0:
            usual, size = own[LOGGED_MEAN], own[LOGGED_SIZE]
        else:
            usual = size if own[LOWEST] >= 0.0 else usual
            # Missing rewards add no variance, and leave fewer to measure by.
            share = (own[CAME] + counts[LOGGED]) / counts[ROWS] if counts[PATCHY] else 1.0
            if learned and not share:
                noisiest = math.inf
            elif learned and own[SIZE] > 0.0:
                noisiest = max(noisiest, math.sqrt(own[VARIANCE]) / (share * own[SIZE]))
        own[SCALE], own[GAIN], own[OFFSET], own[PRICE], own[LEAD] = size, 0.0, 1.0, 0.0, 0.0
        if size > 0.0:
            own[OFFSET] = 1.0 - terms[SIGN, objective] * usual / size
            if own[HIGHEST] - own[LOWEST] > _ROUNDING * size:
                own[GAIN], ledger.active[count], count = terms[SIGN, objective] / size, objective, count + 1
    rows = min(_MEASURING_ROWS * noisiest / max(counts[SPREAD], _ROUNDING), _LONGEST_MEASURING)
    counts[BLIND] = 1.0 / (1.0 + (counts[ROWS] / rows) ** 2) if rows > 0.0 else 0.0
    return count


@slow_step
def _set_lead(ledger: Ledger, count: int, fixed: bool) -> None:
    """The model's first target is the score at steady prices, so its priors and its doubt are the score's."""
    book, stretch, base = ledger.book, 0.0, 0.0
    for objective in ledger.active[:count]:
        if ledger.terms[SOURCE, objective] > DIVERSE:
            price = book[PRICE, objective] if fixed else max(1.0 / count + book[STEADY, objective], 0.0)
            part = book[LEAD, objective] = max(price, 0.01) * book[GAIN, objective]
            stretch, base = stretch + abs(part), base - min(part, 0.0)
    stretch, base = (stretch, base) if ledger.bounded and stretch > 0.0 else (1.0, 0.0)
    ledger.counts[STRETCH], ledger.counts[LEAD_BASE] = stretch, base


@step
def lead_of(ledger: Ledger, rewards: Floats) -> float:
    lead = ledger.counts[LEAD_BASE]
    for objective in range(len(rewards)):
        known = not math.isnan(rewards[objective])
        lead += ledger.book[LEAD, objective] * (rewards[objective] if known else ledger.book[MEAN, objective])
    return min(max(lead / ledger.counts[STRETCH], 0.0), 1.0) if ledger.bounded else lead


@step
def write_targets(ledger: Ledger, rewards: Floats, targets: Floats) -> None:
    targets[0] = lead_of(ledger, rewards)
    for objective in range(len(rewards)):
        if ledger.terms[SOURCE, objective] > DIVERSE:
            targets[int(ledger.terms[SOURCE, objective])] = rewards[objective]


@loop
def write_target_rows(ledger: Ledger, rewards: Floats, targets: Floats) -> None:
    for row in range(len(rewards)):
        write_targets(ledger, rewards[row], targets[row])
