"""The named policies. Each is a model and a rule, and also takes the `Shared` options."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack

from manyarm.errors import InputError, shown, within
from manyarm.models import (
    Adaptive,
    BetaBernoulli,
    Bootstrap,
    Cases,
    Counts,
    Hybrid,
    KalmanBank,
    Linear,
    Logistic,
    Model,
    NormalInverseGamma,
    Particles,
    Sparse,
    Started,
    Trained,
    Warm,
)
from manyarm.policies.guard import THRESHOLD, Guard
from manyarm.policies.options import (
    CaseOptions,
    KalmanOptions,
    ParticleOptions,
    Shared,
    SparseOptions,
    assembled,
    model_options,
)
from manyarm.policies.policy import Policy
from manyarm.policies.specs import PolicyLike, as_policy, preset
from manyarm.rules import (
    UCB,
    EGGreedy,
    EpsilonDecreasing,
    EpsilonFirst,
    EpsilonGreedy,
    Optimistic,
    SquareCB,
    Thompson,
)

DEFAULT_FLOOR = 0.02
_AUTO_FLOOR = 0.001
_ALPHAS = (0.25, 1.0)
_DRIFTS = (1e-6, 1e-4, 1e-2)
_RIDGES = (1.0, 30.0, 1000.0)
_PRECISIONS = (0.1, 1.0, 10.0)


@preset()
def auto(*, start: PolicyLike | None = None, drift: bool = True, **shared: Unpack[Shared]) -> Policy:
    """The default: it learns how large effects are, how they drift and whether they are linear.

    `start` is a trained policy, such as "log-dual-bandit", whose scores the first `fit` starts it from.
    """
    shared.setdefault("floor", _AUTO_FLOOR)
    return Policy(started(Adaptive(drift), start), Optimistic(), **shared)


def started(model: Model, start: PolicyLike | None) -> Model:
    if start is None:
        return model
    try:
        trained = as_policy(start).model
    except InputError as error:
        raise InputError(f"start: {error}") from None
    if not isinstance(trained, Trained):
        raise InputError(f"start is {shown(start)}: give a trained policy, such as 'log-dual-bandit'.")
    if type(model) is not Adaptive:
        raise InputError(f"start needs the model of auto, and this one is {type(model).__name__}.")
    return Started(model.drift, trained=trained)


@preset()
def uniform(**shared: Unpack[Shared]) -> Policy:
    """Every arm is equally likely."""
    return Policy(Counts(), EpsilonGreedy(1.0), **shared)


@preset()
def best_fixed(**shared: Unpack[Shared]) -> Policy:
    """The arm with the best mean reward so far, for everyone."""
    return Policy(Counts(weighted=True), EpsilonGreedy(0.0), **shared)


@preset()
def epsilon_greedy(epsilon: float = 0.1, **shared: Unpack[Shared]) -> Policy:
    """Context-free epsilon-greedy."""
    return Policy(Counts(), EpsilonGreedy(epsilon), **shared)


@preset()
def epsilon_first(epsilon: float = 0.1, horizon: int = 10_000, **shared: Unpack[Shared]) -> Policy:
    """Context-free: any arm for the first `epsilon` of `horizon` rewards, and then the best."""
    return Policy(Counts(), EpsilonFirst(epsilon, horizon), **shared)


@preset()
def epsilon_decreasing(epsilon0: float = 1000.0, **shared: Unpack[Shared]) -> Policy:
    """Context-free epsilon-greedy, with an epsilon of `epsilon0` over the number of rewards."""
    return Policy(Counts(), EpsilonDecreasing(epsilon0), **shared)


@preset()
def eg_greedy(
    lowest: float = 0.06, highest: float = 0.51, horizon: int = 10_000, **shared: Unpack[Shared]
) -> Policy:
    """Context-free epsilon-greedy, which learns its epsilon by exponentiated gradient."""
    return Policy(Counts(), EGGreedy(lowest, highest, horizon), **shared)


@preset(*model_options(CaseOptions))
def contextual_epsilon(
    ontologies: Any = None,
    critical: Sequence[Mapping[str, Any]] | str = (),
    threshold: float = THRESHOLD,
    min_epsilon: float = 0.0,
    max_epsilon: float = 0.5,
    grow: bool = False,
    **shared: Unpack[CaseOptions],
) -> Policy:
    """Bouneffouf et al. 2012: the best arms of the most similar past situations, and less exploration the
    nearer a situation is to a critical one."""
    most = within("max_epsilon", max_epsilon, 0.0, 1.0)
    least = within("min_epsilon", min_epsilon, 0.0, most) / (most or 1.0)
    guard = Guard.of(ontologies, critical, threshold, least, grow)
    return assembled(partial(Cases, guard.situations), EpsilonGreedy(most), shared, guard)


@preset(*model_options(CaseOptions))
def contextual_ucb(
    ontologies: Any = None,
    critical: Sequence[Mapping[str, Any]] | str = (),
    threshold: float = 1.0,
    least: float = 0.0,
    alpha: float = 3.0,
    grow: bool = False,
    **shared: Unpack[CaseOptions],
) -> Policy:
    """`contextual-epsilon`'s cases and guard, exploring the arms that could be best and not just any."""
    guard = Guard.of(ontologies, critical, threshold, least, grow)
    return assembled(partial(Cases, guard.situations, prior=0.1), UCB(alpha), shared, guard)


@preset(alpha=_ALPHAS)
def ucb(alpha: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """Context-free UCB: mean + alpha / sqrt(times shown)."""
    return Policy(Counts(), UCB(alpha), **shared)


@preset()
def thompson(a: float = 1.0, b: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """Context-free Beta-Bernoulli Thompson sampling."""
    return Policy(BetaBernoulli(a=a, b=b), Thompson(), **shared)


@preset()
def segment_epsilon_greedy(
    epsilon: float = 0.1, by: str | None = None, segments: int = 5, **shared: Unpack[Shared]
) -> Policy:
    """An epsilon-greedy bandit for each segment of users."""
    return Policy(Counts(segments, by), EpsilonGreedy(epsilon), **shared)


@preset(alpha=_ALPHAS)
def segment_ucb(
    alpha: float = 1.0, by: str | None = None, segments: int = 5, **shared: Unpack[Shared]
) -> Policy:
    """A UCB bandit for each segment of users."""
    return Policy(Counts(segments, by), UCB(alpha), **shared)


@preset(ridge=_RIDGES)
def warm_epsilon_greedy(epsilon: float = 0.1, ridge: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """Context-free epsilon-greedy, on top of an offset for each user that `fit` learns."""
    return Policy(Warm(ridge), EpsilonGreedy(epsilon), **shared)


@preset(ridge=_RIDGES)
def warm_ucb(alpha: float = 1.0, ridge: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """Context-free UCB, on top of an offset for each user that `fit` learns."""
    return Policy(Warm(ridge), UCB(alpha), **shared)


@preset(ridge=_RIDGES)
def linear_epsilon_greedy(epsilon: float = 0.1, ridge: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """Epsilon-greedy on the disjoint linear model."""
    return Policy(Linear(ridge), EpsilonGreedy(epsilon), **shared)


@preset(ridge=_RIDGES)
def hybrid_epsilon_greedy(epsilon: float = 0.1, ridge: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """Epsilon-greedy on the hybrid linear model."""
    return Policy(Hybrid(ridge), EpsilonGreedy(epsilon), **shared)


@preset(alpha=_ALPHAS, ridge=_RIDGES)
def linucb(alpha: float = 1.0, ridge: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """LinUCB with disjoint linear models: Algorithm 1 of Li et al. 2010."""
    return Policy(Linear(ridge), UCB(alpha), **shared)


@preset(alpha=_ALPHAS, ridge=_RIDGES)
def hybrid_linucb(alpha: float = 1.0, ridge: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """LinUCB with weights shared through item features: Algorithm 2 of Li et al. 2010."""
    return Policy(Hybrid(ridge), UCB(alpha), **shared)


@preset(ridge=_RIDGES)
def lints(
    ridge: float = 1.0, a: float = 3.0, b: float = 0.5, width: float = 1.0, **shared: Unpack[Shared]
) -> Policy:
    """Linear Thompson sampling with a normal-inverse-gamma posterior for each arm."""
    return Policy(NormalInverseGamma(ridge, a, b), Thompson(width), **shared)


@preset(*model_options(ParticleOptions), drift=_DRIFTS)
def tvucb(alpha: float = 1.0, **shared: Unpack[ParticleOptions]) -> Policy:
    """TVUCB of Zeng et al. 2016: upper confidence bounds on weights that drift, learned by particles."""
    return assembled(Particles, UCB(alpha), shared)


@preset(*model_options(ParticleOptions), drift=_DRIFTS)
def tvtp(width: float = 1.0, **shared: Unpack[ParticleOptions]) -> Policy:
    """TVTP of Zeng et al. 2016: Thompson sampling on weights that drift, learned by particles."""
    return assembled(Particles, Thompson(width), shared)


@preset(*model_options(KalmanOptions))
def kalman_ucb(alpha: float = 1.0, **shared: Unpack[KalmanOptions]) -> Policy:
    """Upper confidence bounds on a bank of Kalman filters, which learns how fast each arm drifts."""
    return assembled(KalmanBank, UCB(alpha), shared)


@preset(*model_options(KalmanOptions))
def kalman_ts(width: float = 1.0, **shared: Unpack[KalmanOptions]) -> Policy:
    """Thompson sampling on a bank of Kalman filters, which learns how fast each arm drifts."""
    return assembled(KalmanBank, Thompson(width), shared)


@preset(ridge=_RIDGES)
def squarecb(gamma: float = 10.0, ridge: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """SquareCB on the disjoint linear model."""
    return Policy(Linear(ridge), SquareCB(gamma), **shared)


@preset(q0=_PRECISIONS)
def logistic_ucb(alpha: float = 1.0, q0: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """GenUCB of Zeng et al. 2016: an upper confidence bound on a logistic regression for each arm."""
    return Policy(Logistic(q0, diagonal=False), UCB(alpha), **shared)


@preset(q0=_PRECISIONS)
def logistic_ts(q0: float = 1.0, width: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """Logistic Thompson sampling: Algorithm 3 of Chapelle and Li 2011."""
    return Policy(Logistic(q0), Thompson(width), **shared)


@preset(q0=_PRECISIONS)
def logistic_ts_nr(
    q0: float = 1.0, rate: float = 1.0, width: float = 1.0, **shared: Unpack[Shared]
) -> Policy:
    """TSNR of Zeng et al. 2016: as `logistic_ts`, but fitted by gradient steps with no pull to the prior."""
    return Policy(Logistic(q0, rate=rate), Thompson(width), **shared)


@preset(q0=_PRECISIONS)
def bootstrap(replicas: int = 32, q0: float = 1.0, width: float = 1.0, **shared: Unpack[Shared]) -> Policy:
    """The best arm of a logistic regression that was fitted to a resample of the rows."""
    return Policy(Bootstrap(q0, replicas), Thompson(width), **shared)


@preset(*model_options(SparseOptions), q0=_PRECISIONS)
def sparse_ucb(alpha: float = 2.0, **shared: Unpack[SparseOptions]) -> Policy:
    """An upper confidence bound for clicks, on any number of one-hot features, in bounded memory."""
    return assembled(Sparse, UCB(alpha), shared)


@preset(*model_options(SparseOptions), q0=_PRECISIONS)
def sparse_ts(width: float = 0.75, **shared: Unpack[SparseOptions]) -> Policy:
    """Thompson sampling for clicks, on any number of one-hot features, in bounded memory."""
    return assembled(Sparse, Thompson(width), shared)
