"""The hybrid model of Li et al. 2010: weights β on context x item terms z, shared by all arms.

Each arm regresses z on x as it does the reward, and β learns from what the arms leave unexplained. That is
one joint ridge regression. Unlike the paper, we hold β's covariance as a square root, which stays positive
definite and gives posterior draws for nothing.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from manyarm.errors import InputError
from manyarm.models.base import Layout, Learned, Outcomes, Posterior, SummedModel, zeros
from manyarm.models.moments import Moments, fit_ridges, merged, rescale_ridges, summed
from manyarm.models.restating import solvable
from manyarm.models.ridge import (
    RidgeModel,
    Ridges,
    bind_ridges,
    form_of,
    meet_context,
    start_ridges,
    update_ridge,
)
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.jit import slow_step, step
from manyarm.numerics.packed import add_scaled, dot, fill, packed_size, project, quadratic_from, unpack
from manyarm.numerics.random import WEIGHT_DRAWS, coarse_normal, derive
from manyarm.numerics.sketch import MARGIN

MOST_TERMS = 2048
_DRAWS = 32
# The share of the ridge that a calibrated model puts on the overall mean reward.
_FLAT = 1e-6


class _HybridFields(NamedTuple):
    ridges: Ridges
    objective: int
    calibrated: bool
    draw_key: int
    terms: Ints  # for each term, its context feature and its item feature
    beta: Floats  # objectives x terms
    root: Floats  # lower triangular R, with covariance R'R
    squares: Floats  # for each objective, the squared residuals of the joint regression
    rows: Floats  # how many have been learned
    origins: Floats  # what rewards are measured from: if calibrated, the first of them
    # Scratch.
    targets: Floats
    z: Floats  # the end of `targets`
    whitened: Floats
    gain: Floats
    draws: Floats  # draws x terms: deviations of β
    drawn_at: Floats  # for each draw, the value of `rows` when it was made
    untried: Ints  # how many untried arms have been asked about in this context
    by_item: Floats  # item features x terms: Rz, for an item that has that feature alone
    item_form: Floats  # packed: their products


class HybridState(_HybridFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        meet_context(self.ridges)
        self.untried[0] = 0

    def mean_of(self, event: Event, place: int) -> float:
        return hybrid_mean(self, event, place, self.objective)

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        _write_unexplained(self, event, place)
        for objective in range(len(out)):
            out[objective] = _mean_given_terms(self, event, place, objective)

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        own, noise = form_of(self.ridges, event.x, home_of(event, place), 0.0), _noise(self)
        if self.ridges.counts[home_of(event, place)] == 0.0 and _has_item_form(self, event.x):
            item = event.roster.items[event.pool[place]][: len(self.by_item)]
            return math.sqrt(noise * (own + max(quadratic_from(self.item_form, item, 0), 0.0)))
        _write_unexplained(self, event, place)
        if needed > 0.0 and noise * (own + _prior_form(self)) * MARGIN < needed * needed:
            return 0.0
        project(self.root, self.z, self.whitened, True)
        return math.sqrt(noise * (own + dot(self.whitened, self.whitened)))

    def joint_draws(self) -> int:
        # A shared mean alone moves all arms alike.
        return _DRAWS if len(self.terms) > self.calibrated and self.rows[0] > 0.0 else 0

    def deviations_of(self, event: Event, place: int, first: int, out: Floats) -> float:
        mean = self.mean_of(event, place)
        own = math.sqrt(form_of(self.ridges, event.x, home_of(event, place), 0.0))
        noise = math.sqrt(_noise(self))
        version_key = derive(self.draw_key, int(self.rows[0]))
        arm_key = derive(version_key, _DRAWS + event.roster.keys[event.pool[place]])
        for draw in range(first, first + len(out)):
            if self.drawn_at[draw] != self.rows[0]:
                _redraw(self.root, derive(version_key, draw), self.draws[draw])
                self.drawn_at[draw] = self.rows[0]
            out[draw - first] = noise * (dot(self.z, self.draws[draw]) + own * coarse_normal(arm_key, draw))
        return mean

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        _update(self, event, place, rewards)


@step
def hybrid_mean(state: HybridState, event: Event, place: int, objective: int) -> float:
    _write_unexplained(state, event, place)
    return _mean_given_terms(state, event, place, objective)


@step
def _mean_given_terms(state: HybridState, event: Event, place: int, objective: int) -> float:
    own = dot(state.ridges.weights[home_of(event, place), objective], event.x)
    return own + dot(state.z, state.beta[objective]) + float(state.origins[objective])


@step
def _write_terms(state: HybridState, event: Event, place: int) -> None:
    z, item = state.z, event.roster.items[event.pool[place]]
    for i in range(len(z)):
        z[i] = event.x[np.uint64(state.terms[i, 0])] * item[np.uint64(state.terms[i, 1])]


@slow_step
def _write_unexplained(state: HybridState, event: Event, place: int) -> None:
    """z - H'x: the terms, less what the arm's own regression predicts of them."""
    _write_terms(state, event, place)
    home = home_of(event, place)
    if state.ridges.counts[home] > 0.0:
        project(state.ridges.weights[home, len(state.beta) :], event.x, state.gain, False)
        add_scaled(state.z, -1.0, state.gain)


@step
def _has_item_form(state: HybridState, x: Floats) -> bool:
    """An untried arm's |Rz|² is a small form in its item features, which pays once many have come."""
    state.untried[0] += 1
    for trait in range(len(state.by_item) if state.untried[0] == len(state.by_item) + 1 else 0):
        for i in range(len(state.z)):
            state.z[i] = x[state.terms[i, 0]] if state.terms[i, 1] == trait else 0.0
        project(state.root, state.z, state.by_item[trait], True)
        for other in range(trait + 1):
            state.item_form[packed_size(trait) + other] = dot(state.by_item[trait], state.by_item[other])
    return bool(state.untried[0] > len(state.by_item))


@step
def _prior_form(state: HybridState) -> float:
    """The variance of z'β before any data, which only lower it. A well known arm leaves little of z."""
    flat: float = state.z[0] ** 2 / _FLAT if state.calibrated else 0.0
    return (dot(state.z, state.z) + flat) / state.ridges.ridge


@step
def _noise(state: HybridState) -> float:
    if not state.calibrated or state.rows[0] == 0.0:
        return 1.0
    return state.squares[state.objective] / max(state.rows[0] - 1.0, 1.0)  # type: ignore[no-any-return]


@slow_step
def _redraw(root: Floats, key: int, out: Floats) -> None:
    fill(out, 0.0)
    for i in range(len(root)):
        add_scaled(out, coarse_normal(key, i), root[i, : i + 1])


@slow_step
def _update(state: HybridState, event: Event, place: int, rewards: Floats) -> None:
    _write_terms(state, event, place)
    for objective in range(len(rewards)):
        if state.calibrated and state.rows[0] == 0.0:
            state.origins[objective] = rewards[objective]
        state.targets[objective] = rewards[objective] - state.origins[objective]
    own_surprise = update_ridge(state.ridges, event.x, home_of(event, place), state.targets)
    z = state.ridges.residuals[len(rewards) :]
    project(state.root, z, state.whitened, True)
    surprise = _shrink_root(state.root, state.whitened, own_surprise, state.gain)
    for objective in range(len(rewards)):
        residual = state.ridges.residuals[objective] - dot(z, state.beta[objective])
        add_scaled(state.beta[objective], residual / surprise, state.gain)
        state.squares[objective] += residual * residual / surprise
    state.rows[0] += 1.0


@slow_step
def _shrink_root(root: Floats, whitened: Floats, surprise: float, gain: Floats) -> float:
    """Carlson's update, which keeps R triangular. Writes the gain R'Rz, and returns surprise + |Rz|²."""
    fill(gain, 0.0)
    for i in range(len(whitened)):
        row, along = root[i, : i + 1], whitened[i]
        before, surprise = surprise, surprise + along * along
        kept = math.sqrt(before / surprise)
        moved = along * kept / before
        for j in range(len(row)):
            row[j], gain[j] = kept * row[j] - moved * gain[j], gain[j] + along * row[j]
    return surprise


@dataclass(frozen=True)
class Hybrid(RidgeModel, SummedModel):
    """A linear model for each arm, plus shared weights on context x item terms.

    A `calibrated` one learns the rewards' overall mean and noise, and scales arrays as it does mappings,
    so no unit matters to it.
    """

    calibrated: bool = False

    @property
    def reads_items(self) -> bool:
        return True

    @property
    def textbook(self) -> bool:
        return not self.calibrated

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        terms = self._terms(layout, earlier)
        targets = layout.objectives + len(terms)
        return start_ridges(self.ridge, layout.homes, targets, layout.width, sketched=False) | {
            "shared_terms": terms,
            "shared_weights": zeros(layout.objectives, len(terms)),
            "shared_root": np.diag(self._penalties(len(terms)) ** -0.5),
            "shared_squares": zeros(layout.objectives),
            "shared_rows": zeros(1),
            "shared_origins": zeros(layout.objectives),
        }

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> HybridState:
        objectives, terms = learned["shared_weights"].shape
        targets, traits = np.zeros(objectives + terms), int(learned["shared_terms"][:, 1].max(initial=-1)) + 1
        return HybridState(
            bind_ridges(float(self.ridge), learned),
            objective,
            bool(self.calibrated),
            int(derive(seed, WEIGHT_DRAWS)),
            learned["shared_terms"],
            learned["shared_weights"],
            learned["shared_root"],
            learned["shared_squares"],
            learned["shared_rows"],
            learned["shared_origins"],
            targets=targets,
            z=targets[objectives:],
            whitened=np.zeros(terms),
            gain=np.zeros(terms),
            draws=np.zeros((_DRAWS, terms)),
            drawn_at=np.full(_DRAWS, -1.0),
            untried=np.zeros(1, np.int64),
            by_item=np.zeros((traits, terms)),
            item_form=np.zeros(packed_size(traits)),
        )

    def fit(self, learned: Learned, batches: Iterable[Outcomes]) -> None:
        firsts = list(islice(batches := iter(batches), 1))
        if firsts and self.calibrated and not learned["shared_rows"][0]:
            learned["shared_origins"][:] = firsts[0].rewards[0]
        super().fit(learned, chain(firsts, batches))

    def sums_of(self, learned: Learned, batches: Iterable[Outcomes]) -> Moments:
        centred = (it._replace(rewards=it.rewards - learned["shared_origins"]) for it in batches)
        return summed(learned, centred, learned["shared_terms"])

    def add_sums(self, learned: Learned, parts: Iterable[Moments]) -> None:
        learned["shared_rows"] += (new := merged(parts)).counts.sum()
        added = fit_ridges(self.ridge, learned, new)
        self._solve_shared(learned, self._unexplained(learned) + added)

    def rescale(self, learned: Learned, contexts: Floats, items: Floats) -> None:
        objectives, terms = learned["shared_weights"].shape
        feature, item = learned["shared_terms"].T
        targets = np.eye(objectives + terms)
        targets[objectives:, objectives:] = contexts[np.ix_(feature, feature)] * items[np.ix_(item, item)]
        restated = rescale_ridges(self.ridge, learned, contexts, targets, self._unexplained(learned))
        self._solve_shared(learned, restated)

    def weights_of(self, learned: Learned, home: int, item: Floats, time: float, objective: int) -> Posterior:
        state, own = self.bind(learned, 0, objective), learned["weights"][home]
        # For a given item, the terms that the arm leaves unexplained are linear in x.
        unexplained = -own[len(state.beta) :]
        for term, (feature, item_feature) in enumerate(state.terms):
            unexplained[term, feature] += item[item_feature]
        mean = own[objective] + state.beta[objective] @ unexplained
        mean[:1] += state.origins[objective]
        whitened, inverse = state.root @ unexplained, unpack(learned["inverse"][[home]], len(mean))[0]
        return Posterior(mean, _noise(state) * (inverse + whitened.T @ whitened))

    def _terms(self, layout: Layout, earlier: Learned) -> Ints:
        """The terms already learned, in their places, then those that the layout adds."""
        terms = [tuple(term) for term in earlier["shared_terms"].tolist()] if earlier else []
        terms += [(0, 0)] * self.calibrated
        count = len(layout.crossed) * len(layout.crossed_items)
        if count > MOST_TERMS:
            raise InputError(
                f"{len(layout.crossed)} context features x {len(layout.crossed_items)} item features make "
                f"{count:,} shared terms, and the limit is {MOST_TERMS:,}. Use fewer, or give mappings."
            )
        terms += [(feature, item) for feature in layout.crossed for item in layout.crossed_items]
        terms += [(0, item) for item in range(layout.item_width)]
        return np.array(list(dict.fromkeys(terms)), np.int64).reshape(-1, 2)

    def _penalties(self, terms: int) -> Floats:
        penalties = np.full(terms, float(self.ridge))
        penalties[: self.calibrated] *= _FLAT
        return penalties

    def _unexplained(self, learned: Learned) -> Floats:
        """The products of rewards and terms that the arms' own weights leave over."""
        beta, root = learned["shared_weights"], solvable(np.linalg.inv, learned["shared_root"])
        precision = root @ root.T
        rz = beta @ precision
        rr = np.diag(learned["shared_squares"]) + rz @ beta.T
        return np.block([[rr, rz], [rz.T, precision - np.diag(self._penalties(len(root)))]])

    def _solve_shared(self, learned: Learned, unexplained: Floats) -> None:
        objectives, terms = learned["shared_weights"].shape
        rz, zz = unexplained[:objectives, objectives:], unexplained[objectives:, objectives:]
        root = np.tril(np.linalg.inv(solvable(np.linalg.cholesky, zz + np.diag(self._penalties(terms)))))
        whitened = rz @ root.T
        learned["shared_root"][:] = root
        learned["shared_weights"][:] = whitened @ root
        squares = unexplained.diagonal()[:objectives] - (whitened**2).sum(axis=1)
        learned["shared_squares"][:] = np.maximum(squares, 0.0)
