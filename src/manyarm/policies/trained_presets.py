"""The eight objectives of Jeunen et al. 2020. An option that is left unset is tuned on held-out rows."""

from functools import partial
from typing import Any, Unpack

from manyarm.errors import within
from manyarm.models import Trained
from manyarm.policies.options import Shared, assembled, model_options
from manyarm.policies.policy import Policy
from manyarm.policies.presets import DEFAULT_FLOOR
from manyarm.policies.specs import preset
from manyarm.rules import EpsilonGreedy, Thompson


class Options(Shared, total=False):
    l2: float | None
    clip: float | None
    landmarks: int | None
    iterations: int
    width: float  # above 0, it explores by Thompson sampling, and not only through the floor


_trained_preset = preset(*model_options(Options))


def _policy(options: Options, **loss: Any) -> Policy:
    given: dict[str, Any] = {"floor": DEFAULT_FLOOR, **options}
    width = within("width", given.pop("width", 0.0), 0.0)
    return assembled(partial(Trained, **loss), Thompson(width) if width else EpsilonGreedy(0.0), given)


@_trained_preset
def mle(**shared: Unpack[Options]) -> Policy:
    """The arm with the highest reward, as a logistic regression predicts it."""
    return _policy(shared, alpha=1.0)


@_trained_preset
def ips_mle(**shared: Unpack[Options]) -> Policy:
    """As `mle`, with each row weighted by the inverse of its propensity."""
    return _policy(shared, alpha=1.0, ips=True)


@_trained_preset
def cb(**shared: Unpack[Options]) -> Policy:
    """The scores whose softmax has the highest IPS estimate."""
    return _policy(shared, alpha=0.0, log=False)


@_trained_preset
def log_cb(**shared: Unpack[Options]) -> Policy:
    """As `cb`, with the logarithm of the softmax, which makes the loss convex."""
    return _policy(shared, alpha=0.0)


@_trained_preset
def poem(lam: float | None = None, **shared: Unpack[Options]) -> Policy:
    """`cb` with a penalty of `lam` standard errors."""
    return _policy(shared, alpha=0.0, lam=lam, log=False)


@_trained_preset
def log_poem(lam: float | None = None, **shared: Unpack[Options]) -> Policy:
    """`log-cb` with a penalty of `lam` standard errors."""
    return _policy(shared, alpha=0.0, lam=lam)


@_trained_preset
def dual_bandit(alpha: float | None = None, **shared: Unpack[Options]) -> Policy:
    """(1 - `alpha`) · `cb` + `alpha` · `mle`."""
    return _policy(shared, alpha=alpha, log=False)


@_trained_preset
def log_dual_bandit(alpha: float | None = None, **shared: Unpack[Options]) -> Policy:
    """(1 - `alpha`) · `log-cb` + `alpha` · `mle`."""
    return _policy(shared, alpha=alpha)
