"""The adaptive model, started from scores that were trained on a whole log (Jeunen et al. 2020).

Each learns the log in its own way, and only the adaptive one goes on learning. An arm's mean lies between
their two. Later rewards, which the trained scores have never met, say how far they are to be trusted.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from manyarm.errors import ABSENT, InputError, shown
from manyarm.features.scaling import FARTHEST
from manyarm.models.adaptive import Adaptive
from manyarm.models.adaptive.filters import COUNT
from manyarm.models.adaptive.parts import NOISE
from manyarm.models.adaptive.state import AdaptiveState
from manyarm.models.base import Layout, Learned, zeros
from manyarm.models.trained import Trained, TrainedState, meet_terms, trained_mean
from manyarm.numerics.arrays import Floats
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.jit import slow_step, step

# A row of a lens makes one feature of the trained scores: (the SOURCE feature - CENTRE) · GAIN. A feature
# that they take as it is has a GAIN of -1.
SOURCE, CENTRE, GAIN = range(3)
AS_IT_IS = -1.0
# Rows of `trust`, which has a column for each objective: a Kalman filter's mean and variance.
TRUST, DOUBT = range(2)
FIRST_TRUST, FIRST_DOUBT = 0.5, 0.1
# What each row adds to the doubt, since the scores age.
_AGEING = 1e-5
_OWN, _SHARED = "start_", "shared_start_"


class _StartedFields(NamedTuple):
    live: AdaptiveState
    trained: TrainedState
    logged: Floats  # each arm's rows in the log
    trust: Floats
    noises: Floats
    context_lens: Floats
    item_lens: Floats
    # Scratch.
    x: Floats
    item: Floats
    means: Floats


class StartedState(_StartedFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        self.live.prepare_for(event)
        _look(self.context_lens, event.x, self.x)
        meet_terms(self.trained, self.x)

    def mean_of(self, event: Event, place: int) -> float:
        return _blended(self, event, place, self.trained.objective, self.live.mean_of(event, place))

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        self.live.means_of(event, place, out)
        for objective in range(len(out)):
            out[objective] = _blended(self, event, place, objective, out[objective])

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        return self.live.sd_of(event, place, needed)

    def ranking_of(self, event: Event, place: int) -> tuple[float, float]:
        mean, sd = self.live.ranking_of(event, place)
        return _blended(self, event, place, self.trained.objective, mean), sd

    def ceiling_of(self, event: Event, place: int) -> float:
        return self.live.ceiling_of(event, place)

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        if self.logged[home_of(event, place)] > 0.0:
            self.prepare_for(event)
            _judge(self, event, place, rewards)
        self.live.update_on(event, place, rewards, propensity)

    def wants_review(self) -> bool:
        return self.live.wants_review()


@slow_step
def _look(lens: Floats, raw: Floats, out: Floats) -> None:
    for i in range(len(lens)):
        given = value = raw[int(lens[i, SOURCE])]
        if lens[i, GAIN] != AS_IT_IS:
            value = min(max((given - lens[i, CENTRE]) * lens[i, GAIN], -FARTHEST), FARTHEST)
        out[i] = 0.0 if given == ABSENT else value


@slow_step
def _advice(state: StartedState, event: Event, place: int, objective: int, mean: float) -> float:
    """How far the trained scores would move a mean, by the share of the arm's rows that they know."""
    home = home_of(event, place)
    if state.logged[home] == 0.0:
        return 0.0
    _look(state.item_lens, event.roster.items[event.pool[place]], state.item)
    share: float = state.logged[home] / max(state.live.marks[home, COUNT], state.logged[home])
    return share * (trained_mean(state.trained, home, state.item, objective) - mean)


@step
def _blended(state: StartedState, event: Event, place: int, objective: int, mean: float) -> float:
    trust: float = state.trust[TRUST, objective]
    return mean + trust * _advice(state, event, place, objective, mean)


@slow_step
def _judge(state: StartedState, event: Event, place: int, rewards: Floats) -> None:
    """Regress the adaptive model's errors on the advice."""
    state.live.means_of(event, place, state.means)
    for objective in range(len(rewards)):
        mean, own = state.means[objective], state.trust[:, objective]
        advice = _advice(state, event, place, objective, mean)
        surprise = state.noises[objective] + own[DOUBT] * advice * advice
        if surprise > 0.0:
            gain, error = own[DOUBT] * advice / surprise, rewards[objective] - mean - own[TRUST] * advice
            own[TRUST] = min(max(own[TRUST] + gain * error, 0.0), 1.0)
            own[DOUBT] = min(own[DOUBT] * (1.0 - gain * advice) + _AGEING, FIRST_DOUBT)


@dataclass(frozen=True)
class Started(Adaptive):
    """`Adaptive`, whose first `fit` also trains the scores of `trained`. Until then they have no say."""

    trained: Trained = field(default_factory=Trained, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.trained, Trained):
            raise InputError(f"trained is {shown(self.trained)}: give a manyarm.models.Trained.")

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        width, item_width = (len(earlier.get(f"shared_{it}_lens", ())) for it in ("context", "item"))
        scores = self.trained.start(replace(layout, width=width, item_width=item_width), _scores_in(earlier))
        return {
            **super().start(layout, earlier),
            **named_for_start(scores),
            "logged": zeros(layout.homes),
            "shared_trust": np.repeat([[FIRST_TRUST], [FIRST_DOUBT]], layout.objectives, axis=1),
            "shared_context_lens": zeros(width, GAIN + 1),
            "shared_item_lens": zeros(item_width, GAIN + 1),
        }

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> StartedState:  # type: ignore[override]
        lenses = learned["shared_context_lens"], learned["shared_item_lens"]
        return StartedState(
            super().bind(learned, seed, objective),
            self.trained.bind(_scores_in(learned), seed, objective),
            learned["logged"],
            learned["shared_trust"],
            learned["shared_scales"][NOISE],
            *lenses,
            x=np.zeros(len(lenses[0])),
            item=np.zeros(len(lenses[1])),
            means=np.zeros(learned["shared_trust"].shape[1]),
        )

    def refresh(self, learned: Learned) -> None:
        super().refresh(learned)
        for name in ("context", "item"):
            sources = learned[f"shared_{name}_lens"][:, SOURCE]
            if not np.all((sources >= 0) & (sources < len(learned[f"shared_{name}_units"]))):
                raise ValueError("it has a feature that is out of range")


def named_for_start(scores: Mapping[str, Floats]) -> Learned:
    """A trained model's arrays, under names that the adaptive one does not use."""
    return {
        name.replace("shared_", _SHARED) if name.startswith("shared_") else _OWN + name: array
        for name, array in scores.items()
    }


def _scores_in(learned: Learned) -> Learned:
    return {
        name.replace(_OWN, ""): array for name, array in learned.items() if name.startswith((_OWN, _SHARED))
    }
