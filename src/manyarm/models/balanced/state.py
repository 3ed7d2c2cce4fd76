"""What a rule sees of a model with several objectives, and how a reward reaches that model."""

import math
from typing import NamedTuple

import numpy as np

from manyarm.models.balanced import ledger as lg
from manyarm.models.balanced.ledger import Ledger
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import BETA, NORMAL, Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.gini import SHOWN, Outlook
from manyarm.numerics.jit import slow_step, step
from manyarm.numerics.packed import fill

# The last two of an arm's traits: the number of its group, and the chance that two arms' groups differ.
GROUP, UNLIKE = -2, -1
# No score counts as better known than this share of the spread between arms. Arms that nearly tie then share
# the traffic, so that even a policy that has stopped learning can hold a mixture.
_BLUR = 0.1
# A survey scores so many arms of a pool, which take turns. After the first rewards, only some bring one.
_SURVEYED, _EARLY_SURVEYS, _SURVEY_GAP = 4, 1000, 7
# Errors are enlarged at most so much. More overshoots where the model moves fast, and then grows without end.
_ENLARGED = 4.0


class _BalancedFields(NamedTuple):
    model: Beliefs
    ledger: Ledger
    outlook: Outlook
    # Scratch.
    page: Floats  # how many arms are on it, then their groups
    targets: Floats
    means: Floats
    outcome: Floats
    lesson: Floats
    sums: Floats


class BalancedState(_BalancedFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        self.page[0] = 0.0
        self.model.prepare_for(event)

    def meet_page(self, event: Event, entries: Ints) -> bool:
        if len(self.page) == 1:
            return False
        self.page[0] = min(len(entries), len(self.page) - 1)
        for slot in range(int(self.page[0])):
            self.page[1 + slot] = event.roster.traits[entries[slot], GROUP]
        return True

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        expect(self, event, place, out)

    def mean_of(self, event: Event, place: int) -> float:
        expect(self, event, place, self.means)
        book, score = self.ledger.book, 0.0
        for objective in range(len(self.means)):
            scaled = book[lg.OFFSET, objective] + book[lg.GAIN, objective] * self.means[objective]
            score += book[lg.PRICE, objective] * scaled
        return score

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        stretch = self.ledger.counts[lg.STRETCH]
        sd = stretch * self.model.sd_of(event, place, 0.0)
        return max(sd, _BLUR * self.ledger.counts[lg.SPREAD])  # type: ignore[no-any-return]

    def tails_of(self, event: Event, place: int) -> float:
        tails = self.model.tails_of(event, place)
        return NORMAL if tails == BETA else tails

    def joint_draws(self) -> int:
        return self.model.joint_draws()

    def deviations_of(self, event: Event, place: int, first: int, out: Floats) -> float:
        self.model.deviations_of(event, place, first, out)
        for draw in range(len(out)):
            out[draw] *= self.ledger.counts[lg.STRETCH]
        return self.mean_of(event, place)

    def look_over(self, event: Event, alpha: float) -> int:
        return _look_over(self, event, alpha)

    def worth_of(self, rewards: Floats) -> float:
        return lg.lead_of(self.ledger, rewards)

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        rows = int(self.ledger.counts[lg.ROWS])
        if rows < _EARLY_SURVEYS or rows % _SURVEY_GAP == 0:
            self.prepare_for(event)
            survey(self, event)
        # A pinned arm, or one that a guard left no doubt about, was no uniform choice.
        if propensity < 1.0 or len(event.pool) == 1:
            lg.measure(self.ledger, rewards, propensity * len(event.pool))
        _complete(self, event, place, rewards)
        lg.write_targets(self.ledger, self.lesson, self.targets)
        self.model.update_on(event, place, self.targets, propensity)
        lg.enter(self.ledger, self.outcome)

    def wants_review(self) -> bool:
        return self.model.wants_review()


def bind_balanced(model: Beliefs, ledger: Ledger, pool_size: int) -> BalancedState:
    sources = ledger.terms[lg.SOURCE]
    count, table = len(sources), np.zeros((len(sources), pool_size))
    return BalancedState(
        model,
        ledger,
        Outlook(table, ledger.book[lg.RANKED], ledger.slate, ledger.arms),
        page=np.zeros(1 + pool_size * (lg.DIVERSE in sources)),
        targets=np.zeros(int(sources.max()) + 1),
        means=np.zeros(count),
        outcome=np.zeros(count),
        lesson=np.zeros(count),
        sums=np.zeros((3, count)),
    )


@slow_step
def expect(state: BalancedState, event: Event, place: int, out: Floats) -> None:
    """Each objective's expected reward, in its own units."""
    state.model.means_of(event, place, state.targets)
    for objective in range(len(out)):
        source = int(state.ledger.terms[lg.SOURCE, objective])
        out[objective] = state.targets[source] if source > lg.DIVERSE else _trait(state, event, place, source)
    for objective in range(len(out) if state.ledger.counts[lg.PATCHY] else 0):
        amendment = state.ledger.arms[home_of(event, place), lg.MISSED + len(out) + objective]
        if amendment != 0.0:
            mean = out[objective] + amendment
            out[objective] = min(max(mean, 0.0), 1.0) if state.ledger.bounded else mean


@step
def _trait(state: BalancedState, event: Event, place: int, source: int) -> float:
    traits, above = event.roster.traits[event.pool[place]], int(state.page[0])
    if source < lg.DIVERSE or not above:
        return traits[-1 - source if source < lg.DIVERSE else UNLIKE]  # type: ignore[no-any-return]
    unlike = 0
    for slot in range(above):
        unlike += state.page[1 + slot] != traits[GROUP]
    return unlike / above


@slow_step
def _look_over(state: BalancedState, event: Event, alpha: float) -> int:
    book, count = state.ledger.book, int(state.ledger.counts[lg.ACTIVE])
    for place in range(len(event.pool)):
        hope = alpha * state.sd_of(event, place, 0.0) if alpha > 0.0 else 0.0
        expect(state, event, place, state.means)
        for rank in range(count):
            objective = state.ledger.active[rank]
            scaled = book[lg.OFFSET, objective] + book[lg.GAIN, objective] * state.means[objective]
            state.outlook.table[rank, place] = scaled + hope
    return count


@slow_step
def _complete(state: BalancedState, event: Event, place: int, rewards: Floats) -> None:
    """Fill `outcome` for the ledger, and `lesson` for the model."""
    ledger, arm, patchy = state.ledger, state.ledger.arms[home_of(event, place)], False
    state.page[0] = 0.0
    for objective in range(len(rewards)):
        source, reward = int(ledger.terms[lg.SOURCE, objective]), rewards[objective]
        if source < lg.DIVERSE or (source == lg.DIVERSE and math.isnan(reward)):
            reward = _trait(state, event, place, source)
        if not math.isnan(reward):
            lg.note_reward(ledger.book, objective, reward)
        state.outcome[objective] = state.lesson[objective] = reward
        patchy = patchy or math.isnan(reward) or arm[lg.MISSED + objective] > 0
    if patchy:
        _patch(state, event, place)
    arm[SHOWN] += 1.0


@slow_step
def _patch(state: BalancedState, event: Event, place: int) -> None:
    """A missing reward is what the model expected, and so teaches it nothing.

    All objectives share one covariance, which such a row shrinks too. To make up for that, the error of a
    reward that does come is enlarged by the arm's rows over those that had the objective. What the model
    cannot safely take of that goes to the arm's amendment.
    """
    ledger, arm, count = state.ledger, state.ledger.arms[home_of(event, place)], len(state.outcome)
    ledger.counts[lg.PATCHY], width = 1.0, 0.0
    state.model.prepare_for(event)
    state.model.means_of(event, place, state.targets)
    for value in event.x:
        width += value != 0.0
    # The prior counts as a row for each feature in play.
    rows = arm[SHOWN] + max(width, 1.0)
    for objective in range(count):
        reward, missed = state.outcome[objective], arm[lg.MISSED + objective]
        if not (missed or math.isnan(reward)):
            continue
        mean, amendment = (
            state.targets[int(ledger.terms[lg.SOURCE, objective])],
            lg.MISSED + count + objective,
        )
        if missed == arm[SHOWN] and ledger.book[lg.CAME, objective]:
            # Until it has a reward of its own, an arm is taken to be like the others.
            arm[amendment] = ledger.book[lg.CAME_MEAN, objective] - mean
        if math.isnan(reward):
            state.outcome[objective] = 0.0 if lg.never_came(ledger.book, objective) else mean + arm[amendment]
            state.lesson[objective], arm[lg.MISSED + objective] = mean, missed + 1.0
        else:
            error, factor = reward - mean, 1.0 if ledger.bounded else min(rows / (rows - missed), _ENLARGED)
            state.lesson[objective] += (factor - 1.0) * error
            arm[amendment] += (error - arm[amendment]) / (rows - missed + 1.0) - factor * error / (
                rows + factor
            )


@slow_step
def survey(state: BalancedState, event: Event) -> None:
    """Note how far the prepared model's arms differ here, and the means of the known objectives."""
    book, counts, size = state.ledger.book, state.ledger.counts, len(event.pool)
    means, sizes, squares, taken = state.sums[0], state.sums[1], state.sums[2], min(size, _SURVEYED)
    for row in range(len(state.sums)):
        fill(state.sums[row], 0.0)
    for turn in range(taken):
        expect(state, event, (turn * size // taken + int(counts[lg.SURVEYS])) % size, state.means)
        for objective, mean in enumerate(state.means):
            if state.ledger.terms[lg.SOURCE, objective] < lg.DIVERSE:
                lg.note_range(book, objective, mean)
            gap = mean - means[objective]
            means[objective] += gap / (turn + 1.0)
            sizes[objective] += abs(mean) / taken
            squares[objective] += gap * (mean - means[objective]) / taken
    counts[lg.SURVEYS], counts[lg.POOL] = counts[lg.SURVEYS] + 1.0, max(counts[lg.POOL], size)
    # The first surveys, which an untaught model answered, fade sooner than from a plain mean.
    rate = 2.0 / (min(counts[lg.SURVEYS], state.ledger.horizon) + 1.0)
    for objective in range(len(means)):
        learned = state.ledger.terms[lg.SOURCE, objective] > lg.DIVERSE
        for row in range(lg.BETWEEN - lg.USUAL if learned else 0, len(state.sums)):
            book[lg.USUAL + row, objective] += rate * (
                state.sums[row, objective] - book[lg.USUAL + row, objective]
            )
