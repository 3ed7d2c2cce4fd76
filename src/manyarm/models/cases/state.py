"""What the case base believes, and how it learns one row.

An arm's mean in the nearest case is drawn towards its mean in the next nearest, that towards its mean in all
situations, and that towards the mean of all arms. The paper uses the nearest case's raw rate alone.

Nothing is faded in place. New rows count for ever more, and sums are scaled back as they are read.
"""

import math
from typing import NamedTuple

import numpy as np

from manyarm.models.cases.index import Index, file_case, find_nearest
from manyarm.models.cases.shortlist import Shortlist, draw_up, find_highest, note_standing
from manyarm.models.clock import advance, present_tick, ticks_at
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.instructions import prefetch
from manyarm.numerics.jit import slow_step, step
from manyarm.numerics.packed import dot, rescale

# A pair's row, and an arm's own. SERIAL tells an arm from a removed one that had its home. Totals come last.
HOME, SERIAL, SHOWN, TOTALS = range(4)
# A case's pairs stand together, with room for more.
START, LENGTH, ROOM = range(3)
# What `counts` holds. END is the first free pair, and LONGEST the most room that a case has.
CASES, END, LONGEST, ARMS, UNSWEPT = range(5)
# Rows of `levels`, with a column for each objective: sums over rows, then what the last sweep made of them.
# _SIZE is the usual size of a reward that is not 0, such as 1 for clicks. It is 0 if any was negative.
_WEIGHT, _SUM, _SQUARES, _LOSSES, USUAL, _VARIANCE, _SIZE, PULL = range(8)
# The columns of `sums`.
_OWN_SHOWN, _OWN_TOTAL, _NEAR_SHOWN, _NEAR_TOTAL = range(4)

FIRST_ROOM = 4
# A case that is less similar than the nearest by this much counts for 1 / e of it.
_REACH = 0.1
# Neighbours count as at most so many times the prior, so that a case with data enough speaks for itself.
_MOST_BORROWED = 10.0
# Rows from other cases narrow a deviation as at most so many times the prior: tastes differ by situation.
_MOST_ELSEWHERE = 30.0
_LEAST_NOISE = 1e-6
_LEAST_PULL, _MOST_PULL = 2.0, 1000.0
_HALVINGS = 200.0
_ARMS_A_ROW = 16
# A list is short if its pool is so many times as long.
_SHORT = 8
_PREFETCHED = 16


class _CasesFields(NamedTuple):
    finder: Index
    shortlist: Shortlist  # by the first objective
    cases: Ints  # cases x ontologies
    segments: Ints
    pairs: Floats
    arms: Floats  # each one's row over all cases
    standings: Floats  # arms x objectives: each one's mean over all cases, less the usual one
    levels: Floats
    counts: Ints
    clock: Floats
    origin: Floats  # the tick at which a row counts for 1
    signals: Floats
    rate: float  # in halvings a tick
    prior: float
    objective: int
    # Scratch.
    concepts: Ints  # after `prepare_for`, those of the nearest case
    nearest: Ints
    similarities: Floats
    fade: Floats  # one number: `fading` at the event's time
    sums: Floats  # arms x 4
    lifts: Floats  # each arm's mean in this situation, less that in all
    touched: Ints  # how many arms have either, then which
    found: Ints  # how many cases are near, and whether `all_lifts` is of them
    all_lifts: Floats  # arms x objectives
    means: Floats
    places: Ints  # where each arm stood in the last pool that was searched


class CasesState(_CasesFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        retrieve(self, event.x, event.time)

    def mean_of(self, event: Event, place: int) -> float:
        home = np.uint64(event.roster.homes[np.uint64(event.pool[place])])
        return self.levels[USUAL, self.objective] + self.standings[home, self.objective] + self.lifts[home]  # type: ignore[no-any-return]

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        if not self.found[1]:
            _lift_all(self)
        home = home_of(event, place)
        near = self.sums[home, _OWN_SHOWN] + self.sums[home, _NEAR_SHOWN] > 0.0
        for objective in range(len(out)):
            overall = self.levels[USUAL, objective] + self.standings[home, objective]
            out[objective] = overall + (self.all_lifts[home, objective] if near else 0.0)

    def leaders_of(self, event: Event, places: Ints) -> bool:
        return _find_leaders(self, event, places)

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        levels, home = self.levels[:, self.objective], np.uint64(home_of(event, place))
        pull, own = max(levels[PULL], _LEAST_PULL), self.sums[home, _OWN_SHOWN]
        elsewhere = max(self.fade[0] * self.arms[home, SHOWN] - own, 0.0)
        rows = own + min(elsewhere + pull, _MOST_ELSEWHERE * pull)
        return math.sqrt(_noise(levels, self.mean_of(event, place)) / rows)

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        _record(self, event.x, event.time, home_of(event, place), rewards)

    def wants_review(self) -> bool:
        counts = self.counts
        return counts[CASES] == len(self.cases) or counts[END] + 2 * counts[LONGEST] > len(self.pairs)  # type: ignore[no-any-return]


@step
def _read_concepts(state: CasesState, x: Floats) -> None:
    for ontology in range(len(state.concepts)):
        state.concepts[ontology] = max(int(x[ontology]), state.finder.tree.roots[ontology])


@step
def fading(state: CasesState, tick: float) -> float:
    """What takes stored sums to their worth at this tick."""
    return 0.5 ** min(state.rate * (tick - state.origin[0]), 4.0 * _HALVINGS)  # type: ignore[no-any-return]


@step
def _borrowed(sums: Floats, pull: float) -> float:
    return min(sums[_NEAR_SHOWN] + pull, _MOST_BORROWED * pull)


@step
def _noise(levels: Floats, mean: float) -> float:
    """The variance of one reward of an arm with this mean. For clicks it is about mean · (1 - mean)."""
    variance, size = levels[_VARIANCE], levels[_SIZE]
    if size == 0.0 or variance == 0.0:
        return variance or 1.0
    # Graded rewards can have a mean near their usual size, and still vary.
    least = min(variance, mean * (size - levels[USUAL]))
    return max(mean * (size - mean), least, _LEAST_NOISE * variance)  # type: ignore[no-any-return]


@slow_step
def retrieve(state: CasesState, x: Floats, time: float) -> None:
    state.found[0], state.found[1], state.similarities[0] = 0, False, math.nan
    if state.counts[CASES]:
        _read_concepts(state, x)
        state.found[0] = find_nearest(state.finder, state.concepts, state.nearest, state.similarities)
        state.fade[0] = fading(state, ticks_at(state.clock, time))
        for rank in range(state.found[0]):
            # Asking for all their pairs at once lets the reads from memory overlap.
            segment = state.segments[state.nearest[rank]]
            for number in range(segment[START], segment[START] + min(segment[LENGTH], _PREFETCHED), 2):
                prefetch(state.pairs[number], 0)
        for ontology in range(len(state.concepts)):
            state.concepts[ontology] = state.cases[state.nearest[0], ontology]
    _lift(state, state.objective)


@slow_step
def _lift_all(state: CasesState) -> None:
    """The state's own objective comes last, which leaves its sums as they were."""
    count = state.all_lifts.shape[1]
    for turn in range(count):
        objective = (state.objective + 1 + turn) % count
        _lift(state, objective)
        for home in state.touched[1 : 1 + state.touched[0]]:
            state.all_lifts[home, objective] = state.lifts[home]
    state.found[1] = True


@slow_step
def _lift(state: CasesState, objective: int) -> None:
    touched, count, fade = state.touched[1:], 0, state.fade[0]
    for home in touched[: state.touched[0]]:
        sums = state.sums[home]
        state.lifts[home] = sums[0] = sums[1] = sums[2] = sums[3] = 0.0
    for rank in range(state.found[0]):
        weight = fade * math.exp((state.similarities[rank] - state.similarities[0]) / _REACH)
        segment, shown = state.segments[state.nearest[rank]], _NEAR_SHOWN if rank else _OWN_SHOWN
        for number in range(segment[START], segment[START] + segment[LENGTH]):
            pair = state.pairs[np.uint64(number)]
            home = np.uint64(pair[HOME])
            if pair[SERIAL] == state.arms[home, SERIAL]:
                if state.lifts[home] == 0.0:
                    state.lifts[home], touched[count], count = 1.0, home, count + 1
                state.sums[home, shown] += weight * pair[SHOWN]
                state.sums[home, shown + 1] += weight * pair[TOTALS + objective]
    state.touched[0], pull = count, state.levels[PULL, objective]
    for home in touched[:count]:
        sums, overall = state.sums[home], state.levels[USUAL, objective] + state.standings[home, objective]
        near = (sums[_NEAR_TOTAL] - sums[_NEAR_SHOWN] * overall) / (sums[_NEAR_SHOWN] + pull)
        borrowed = _borrowed(sums, pull)
        own = sums[_OWN_TOTAL] - sums[_OWN_SHOWN] * overall
        state.lifts[home] = (own + borrowed * near) / (sums[_OWN_SHOWN] + borrowed)


@slow_step
def _find_leaders(state: CasesState, event: Event, places: Ints) -> bool:
    """The best of all arms are the best of the pool, if they are in it and above an arm with no data."""
    size, lifted = len(event.pool), state.touched[1 : 1 + state.touched[0]]
    if state.objective or _SHORT * len(places) > size or len(state.lifts) > _SHORT * size:
        return False
    if not find_highest(state.shortlist, state.standings[:, 0], state.lifts, lifted, state.means, places):
        return False
    for home in places:
        if not _stands_there(state, event, home):
            for place in range(size):
                state.places[home_of(event, place)] = place
            break
    for rank in range(len(places)):
        if not _stands_there(state, event, places[rank]):
            return False
        places[rank] = state.places[places[rank]]
    return True


@step
def _stands_there(state: CasesState, event: Event, home: int) -> bool:
    return bool(state.places[home] < len(event.pool) and home_of(event, state.places[home]) == home)


@slow_step
def _record(state: CasesState, x: Floats, time: float, home: int, rewards: Floats) -> None:
    counts, arm, fade = state.counts, state.arms[home], fading(state, advance(state.clock, time))
    if fade < 0.5**_HALVINGS:
        _start_again(state, fade)
        fade = 1.0
    if arm[SERIAL] == 0.0:
        counts[ARMS] += 1
        arm[HOME], arm[SERIAL] = home, counts[ARMS]
    _read_concepts(state, x)
    case = file_case(state.finder, state.concepts, counts[CASES])
    if case == counts[CASES]:
        counts[CASES] += 1
        for ontology in range(len(state.concepts)):
            state.cases[case, ontology] = state.concepts[ontology]
    pair = state.pairs[_pair_for(state, state.segments[case], home, arm[SERIAL])]
    # An arm's first rows count most towards the usual mean, which is that of an arm not yet tried.
    weight = 1.0 / (1.0 + fade * arm[SHOWN]) / fade
    pair[SHOWN], arm[SHOWN] = pair[SHOWN] + 1.0 / fade, arm[SHOWN] + 1.0 / fade
    for objective in range(len(rewards)):
        reward = rewards[objective] if objective else dot(state.signals, rewards)
        pair[TOTALS + objective] += reward / fade
        arm[TOTALS + objective] += reward / fade
        state.levels[_WEIGHT, objective] += weight
        state.levels[_SUM, objective] += weight * reward
        state.levels[_SQUARES, objective] += weight * reward * reward
        state.levels[_LOSSES, objective] += weight * (reward < 0.0)
    counts[UNSWEPT] += _ARMS_A_ROW
    if counts[UNSWEPT] >= counts[ARMS]:
        _sweep(state, fade)
    _restate(state, home, fade)
    note_standing(state.shortlist, home, state.standings[home, 0])


@step
def _pair_for(state: CasesState, segment: Ints, home: int, serial: float) -> int:
    pairs, counts = state.pairs, state.counts
    for number in range(segment[START], segment[START] + segment[LENGTH]):
        if pairs[number, SERIAL] == serial:
            return number
    if segment[LENGTH] == segment[ROOM]:
        for turn in range(segment[LENGTH]):
            for column in range(pairs.shape[1]):
                pairs[counts[END] + turn, column] = pairs[segment[START] + turn, column]
        segment[START], segment[ROOM] = counts[END], max(2 * segment[ROOM], FIRST_ROOM)
        counts[END], counts[LONGEST] = counts[END] + segment[ROOM], max(counts[LONGEST], segment[ROOM])
    number = segment[START] + segment[LENGTH]
    pairs[number, HOME], pairs[number, SERIAL], segment[LENGTH] = home, serial, segment[LENGTH] + 1
    return int(number)


@slow_step
def _sweep(state: CasesState, fade: float) -> None:
    """Bring the usual mean up to date, and with it every arm's standing."""
    for objective in range(state.levels.shape[1]):
        levels = state.levels[:, objective]
        usual = levels[USUAL] = levels[_SUM] / levels[_WEIGHT]
        variance = levels[_VARIANCE] = max(levels[_SQUARES] / levels[_WEIGHT] - usual * usual, 0.0)
        levels[_SIZE] = levels[_SQUARES] / levels[_SUM] if usual > 0.0 and levels[_LOSSES] == 0.0 else 0.0
        # For rare clicks, these are the rows in which a usual arm earns `prior` of them.
        rows = state.prior * variance / (usual * usual) if usual * usual > 0.0 else 0.0
        levels[PULL] = min(_LEAST_PULL + rows, _MOST_PULL)
    for home in range(len(state.arms)):
        _restate(state, home, fade)
    draw_up(state.shortlist, state.standings[:, 0])
    state.counts[UNSWEPT] = 0


@step
def _restate(state: CasesState, home: int, fade: float) -> None:
    shown = fade * state.arms[home, SHOWN]
    for objective in range(state.levels.shape[1]):
        excess = fade * state.arms[home, TOTALS + objective] - shown * state.levels[USUAL, objective]
        state.standings[home, objective] = excess / (shown + state.levels[PULL, objective])


@slow_step
def _start_again(state: CasesState, fade: float) -> None:
    """Fade all sums in place, before new rows come to count for more than a float holds."""
    for table in (state.pairs, state.arms):
        for row in range(len(table)):
            rescale(table[row, SHOWN:], fade)
    for row in range(USUAL):
        rescale(state.levels[row], fade)
    state.origin[0] = present_tick(state.clock)
