"""What the adaptive model reconsiders now and then: units, priors, rates of drift, and the surface.

Reviews come each time the rows have grown by a quarter, and depend on nothing but the rows learned. So a log
that is fitted gives the same model as one that is learned row by row.
"""

import numpy as np

from manyarm.models.adaptive import filters as fl
from manyarm.models.adaptive import parts as pt
from manyarm.models.adaptive import priors
from manyarm.models.adaptive import surface as sf
from manyarm.models.adaptive.parts import Parts
from manyarm.models.adaptive.rebuild import rebuild_surface
from manyarm.models.adaptive.recent import HOME, make_room, oldest_first
from manyarm.models.adaptive.state import study_again
from manyarm.models.adaptive.steps import FILTERS_AGAIN
from manyarm.models.adaptive.units import Units, measure_units, normalise_rows, reward_reach, sampled
from manyarm.models.base import Learned, forget
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.packed import pack

_GROWTH, _LONGEST_WAIT = 0.25, 2**14
# Until there are so many rows, and a few that differ from the usual reward, all is learned again each time.
_EARLY_ROWS = 2048
_GUESSED_FROM = 4096
_CEILING_HITS = 8
_ENOUGH_UNUSUAL, _CALMED = 20, 3.0
_LEAP_ROWS, _LEAP = 256, 3.0
_OUTGROWN = 4.0
_SHORTEST_TENURE = 8192
_FIRST_SURFACE, _SURFACE_GROWTH, _LONGEST_SLEEP = 32, 1.5, 2**18


def review(learned: Learned) -> None:
    parts = pt.bind_parts(learned)
    agenda, recent = parts.agenda, parts.recent
    rows = int(agenda[pt.ROWS])
    places, since = oldest_first(recent, rows), rows - int(agenda[pt.REVIEWED])
    if rows - agenda[pt.DISOWNED] > _EARLY_ROWS and _has_leapt(parts, places[-_LEAP_ROWS:]):
        _disown(parts, rows - _LEAP_ROWS)
    age = rows - int(agenda[pt.DISOWNED])
    places = places[-age:]
    rewards = recent.rewards[places]
    all_kept = np.count_nonzero(rewards[:, 0] != parts.scales[pt.ORIGIN, 0]) >= agenda[pt.UNUSUAL]
    early = age <= _EARLY_ROWS or bool(agenda[pt.SURE] < pt.FEWEST_UNUSUAL and all_kept)
    if not early:
        _forget_upset(parts, since)
    latest, share = (places, 1.0) if early else (places[-max(since, _EARLY_ROWS) :], since / age)
    sample = latest[sampled(len(latest))]
    stretches = [
        measure_units(parts.context_units, recent.contexts[sample], False, share),
        measure_units(parts.item_units, recent.items[sample], True, share),
    ]
    moved = early or any((stretch != 1.0).any() for stretch in stretches)
    _bound_rewards(parts, rewards, early)
    if early:
        _learn_again(learned, parts, places)
    elif moved:
        _stretch(parts, *stretches)
    if parts.scales[pt.NOISE, 0] > 0.0:
        features = _features(parts.context_units, recent.contexts, places)
        squares = np.square(features).mean(axis=0)
        _choose_priors(learned, parts, places[-_GUESSED_FROM:], squares)
        if _surface_is_due(parts, moved, since):
            rebuild_surface(learned, places, features, priors.effect_size(parts, squares))
    priors.move_rates(parts)
    parts.surface.status[sf.COVERED] = agenda[pt.CLIPPED] = agenda[pt.NOISE_SINCE] = 0.0
    agenda[pt.REVIEWED], agenda[pt.SURE] = rows, agenda[pt.UNUSUAL]
    agenda[pt.CALM] = parts.scales[pt.SQUARE, 0]
    agenda[pt.NEXT_REVIEW] = rows + min(max(int(_GROWTH * age), 1), _LONGEST_WAIT)
    make_room(learned, rows, int(agenda[pt.NEXT_REVIEW]))


def _has_leapt(parts: Parts, places: Ints) -> bool:
    """Whether the rewards of several arms have all moved far from where they were."""
    low, high = np.quantile(parts.recent.rewards[places, 0] - parts.scales[pt.ORIGIN, 0], (0.02, 0.98))
    favourite = np.unique(parts.recent.facts[places, HOME], return_counts=True)[1].max()
    return bool(max(low, -high) > _LEAP * (high - low) > 0.0 and favourite < 0.95 * len(places))


def _disown(parts: Parts, rows: int) -> None:
    """Start again after so many rows. Priors wide enough for both levels would drown all other effects."""
    parts.agenda[pt.DISOWNED], parts.filters.priors[:] = rows, fl.FIRST_PRIOR
    parts.scales[pt.REACH] = parts.surface.status[:] = parts.filters.hypotheses[fl.BIRTH] = 0.0
    fl.trust_the_still(parts.filters.hypotheses)


def _features(units: Units, ring: Floats, places: Ints) -> Floats:
    raw = ring[places[sampled(len(places))]]
    features = np.empty_like(raw)
    normalise_rows(units, raw, features)
    return features


def _bound_rewards(parts: Parts, rewards: Floats, early: bool) -> None:
    for scales, shared, column in zip(parts.scales.T, parts.common.weights, rewards.T, strict=True):
        origin = np.sort(column)[(len(column) - 1) // 2] if early else scales[pt.ORIGIN]
        reach = reward_reach(column, origin)
        if early:
            shared[0] += scales[pt.ORIGIN] - origin
            if not 0.0 < scales[pt.REACH] < _OUTGROWN * reach:
                # Nothing was known, or what seemed usual has proved to be an outlier. Forget what it taught.
                shared[:] = scales[:] = 0.0
            scales[pt.ORIGIN], scales[pt.REACH], scales[pt.LOWEST], scales[pt.HIGHEST] = origin, 0.0, 0.0, 0.0
        # A few rewards are too few to narrow the reach by.
        enough = np.count_nonzero(column != origin) >= _ENOUGH_UNUSUAL
        reach = scales[pt.REACH] = reach if enough else max(scales[pt.REACH], reach)
        scales[[pt.LOWEST, pt.HIGHEST]] *= np.abs(scales[[pt.LOWEST, pt.HIGHEST]]) <= reach
        believed = column[np.abs(column - origin) <= scales[pt.REACH]] - origin
        scales[pt.LOWEST] = believed.min(initial=scales[pt.LOWEST])
        scales[pt.HIGHEST] = believed.max(initial=scales[pt.HIGHEST])
    above = rewards[:, 0] - parts.scales[pt.ORIGIN, 0] == parts.scales[pt.HIGHEST, 0]
    capped = np.count_nonzero(above) >= _CEILING_HITS and parts.scales[pt.REACH, 0] > 0.0
    parts.agenda[pt.CEILING] = rewards[above, 0].max() if capped else np.inf
    if early and len(rewards) == parts.agenda[pt.ROWS]:
        parts.agenda[pt.UNUSUAL] = np.count_nonzero(rewards[:, 0] != parts.scales[pt.ORIGIN, 0])


def _forget_upset(parts: Parts, since: int) -> None:
    """The errors made while the model caught up with a change are not noise, and would take long to fade."""
    agenda, noises = parts.agenda, parts.scales[:, 0]
    lately = agenda[pt.NOISE_SINCE] / since
    if agenda[pt.UNUSUAL] - agenda[pt.SURE] >= _ENOUGH_UNUSUAL and 0.0 < lately < noises[pt.NOISE] / _CALMED:
        share = lately / noises[pt.NOISE]
        noises[[pt.NOISE, pt.SQUARE]] *= share
        parts.arm_noises[:, 0] *= share


def _learn_again(learned: Learned, parts: Parts, places: Ints) -> None:
    marks = parts.filters.marks
    vacant = marks[:, fl.COUNT] == 0.0
    marks[:] = parts.common.precision[:] = parts.common.pull[:] = parts.scales[pt.NOISE] = 0.0
    parts.scales[pt.SQUARE] = parts.filters.levels[:] = parts.arm_noises[:] = 0.0
    study_again(learned, places, parts.agenda[pt.ROWS] - len(places) + 1, FILTERS_AGAIN)
    # Removed arms have taught the shared weights again, and must now go again.
    for home in np.flatnonzero(vacant & (marks[:, fl.COUNT] > 0.0)).tolist():
        forget(learned, home)


def _stretch(parts: Parts, contexts: Floats, items: Floats) -> None:
    """Follow features that have grown by these factors. No belief changes."""
    filters, common = parts.filters, parts.common
    dense, rest = contexts[: fl.DENSE], contexts[fl.DENSE :]
    terms = contexts[common.terms[:, 0]] * items[common.terms[:, 1]]
    filters.weights[:] /= contexts
    filters.priors[:] /= contexts**2
    filters.explained[:] /= pack(np.outer(dense, dense)[None])
    filters.explained_rest[:] /= rest**2
    common.weights[:] /= terms
    common.pull[:] *= terms
    common.precision[:] *= pack(np.outer(terms, terms)[None])[0]
    common.usual_items[:] *= items


def _choose_priors(learned: Learned, parts: Parts, places: Ints, squares: Floats) -> None:
    rewards = parts.recent.rewards[places, 0] - parts.scales[pt.ORIGIN, 0]
    rewards = np.clip(rewards, parts.scales[pt.LOWEST, 0], parts.scales[pt.HIGHEST, 0])
    guess, status = priors.guessed_size(rewards), parts.surface.status
    # A policy that has learned sees less varied rewards than there are.
    widest = status[sf.WIDEST] if len(places) > 2 * _FIRST_SURFACE else 0.0
    span = parts.scales[pt.HIGHEST, 0] - parts.scales[pt.LOWEST, 0]
    status[sf.WIDEST] = max(rewards.var(), min(widest, span**2), parts.scales[pt.NOISE, 0])
    item_squares = np.square(_features(parts.item_units, parts.recent.items, places)).mean(axis=0)
    guess *= max(rewards.var() / parts.scales[pt.NOISE, 0], 1.0)
    weights, absorbed = priors.solve_common(parts, guess, squares, item_squares)
    learned["shared_usual_prior"][0], variances = priors.arm_priors(
        parts, guess, squares, np.maximum(absorbed, 1.0)
    )
    priors.adopt_priors(parts, weights, variances)


def _surface_is_due(parts: Parts, moved: bool, since: int) -> bool:
    status, rows = parts.surface.status, parts.agenda[pt.ROWS]
    if status[sf.AWAKE]:
        # Once the ring has wrapped, the surface knows more than a new one could, unless its arms have gone.
        whole = rows <= len(parts.recent.facts)
        due = moved or (whole and rows >= status[sf.BUILT] * _SURFACE_GROWTH)
        due = due or (2.0 * status[sf.COVERED] < since and rows >= status[sf.BUILT] + _SHORTEST_TENURE)
    else:
        due = rows >= max(min(2.0 * status[sf.BUILT], status[sf.BUILT] + _LONGEST_SLEEP), _FIRST_SURFACE)
    if due:
        status[sf.BUILT] = rows
    return bool(due)
