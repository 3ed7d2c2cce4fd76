"""Decisions from one version of one bandit, with true propensities in shadow mode and the hold-out too."""

import functools
import time
from contextlib import suppress
from itertools import islice
from random import Random
from typing import Any

import numpy as np

from manyarm.bandit import Bandit, bandit_with, last_shares
from manyarm.decision import Decision
from manyarm.errors import LARGEST_VALUE, InputError
from manyarm.features.plain import Features
from manyarm.numerics.arrays import Floats
from manyarm.policies.policy import Policy
from manyarm.service.messages import Choose
from manyarm.service.records import UNNAMED, Record, Terms, as_features, as_json, squeezed
from manyarm.service.settings import Settings
from manyarm.service.store.journal import Decided
from manyarm.service.versions import Snapshot, Version

# Of a larger pool, only the shown arms' probabilities are logged. All of them could take 12 bytes an arm.
LARGEST_DISTRIBUTION = 1000
_MOST_CACHED = 8 * 256  # bytes of a distribution
_ANY_CONTEXT = Features("context")
_warm: set[object] = set()


class Chooser:
    def __init__(self, version: Version, packed: bytes, random: Random) -> None:
        memory = Snapshot.read(packed).memory()
        # Each copy has its own stream, in every worker, of every version, and after every restart.
        memory.seed = random.getrandbits(63)
        warm_up(memory.policy)
        self.version, self._bandit, self._random = version, bandit_with(memory), random
        self.terms = terms_of(memory.policy, version.settings, version.trial)
        self._pool: tuple[object, bytes] = None, b""
        self._items: tuple[object, bytes | None] = None, None
        self.used_default_pool = False

    def lay_out_default_pool(self) -> None:
        """For a large one, that takes much longer than a decision."""
        with suppress(InputError):
            self.decide("", Choose(), False)
        self.used_default_pool = False

    def holds_out(self) -> bool:
        return self._random.random() < self.terms.holdout

    def decide(self, id_: str, request: Choose, held: bool, ranked: bool = False) -> Decided:
        """If `ranked`, the record has every arm's probability, however large the pool."""
        bandit, settings, now = self._bandit, self.version.settings, time.time()
        context, arms, exclude = as_features(request.context), request.arms, request.exclude or None
        pin, situation = request.pin or None, request.situation
        self.used_default_pool |= arms is None
        try:
            decision = bandit.choose(
                context, arms, k=request.k, time=now, pin=pin, exclude=exclude, situation=situation
            )
        except InputError as error:
            raise _with_field(error) from None
        if decision.pool is not self._pool[0]:
            self._pool = decision.pool, squeezed(decision.pool)
        if decision.items is not self._items[0]:
            self._items = decision.items, squeezed(decision.items) if decision.items else None
        record = Record(
            *(now, self.version.number, self.terms, "bandit", decision.arms, decision.propensities),
            *(decision.pinned, decision.excluded, as_json(request.context), self._pool[1], self._items[1]),
            *(decision.offered, decision.why, None),
            deferred=request.defer,
            situation=None if situation is None else as_json(situation),
        )
        if decision.why is not None:
            # Ontologies pass over what they do not read, but the log must be able to hold all of it.
            _ANY_CONTEXT.vector(as_features(record.logged_context()))
        with_chances = not decision.pinned and (ranked or len(decision.pool) <= LARGEST_DISTRIBUTION)
        if settings.shadow:
            record.group, record.shadow = "shadow", (decision.arms, decision.propensities)
            self._serve_baseline(record, decision, False, with_chances)
        elif held:
            record.group = "holdout"
            self._serve_baseline(record, decision, settings.baseline == "uniform", with_chances)
        elif with_chances:
            shares = self._top_shares(decision, arms).tobytes()
            record.chances = (_abridged if len(shares) <= _MOST_CACHED else _abridged.__wrapped__)(shares)
        return Decided(id_, record, settings.wait, self.version.position, request.id is not None)

    def _top_shares(self, decision: Decision, arms: Any) -> Floats:
        """The distribution of the top slot, over the arms that were not excluded."""
        if len(decision.arms) == 1:
            return last_shares(self._bandit, decision)
        chances = self._bandit.probabilities(
            decision.context,
            arms,
            time=decision.time,
            exclude=decision.excluded,
            situation=decision.situation,
        )
        for arm in decision.excluded:
            del chances[arm]
        return np.fromiter(chances.values(), np.float64)

    def _serve_baseline(self, record: Record, decision: Decision, uniform: bool, with_chances: bool) -> None:
        """The caller's pins and exclusions hold here too."""
        pins = {slot: decision.arms[slot] for slot in decision.pinned}
        barred = {*decision.excluded, *pins.values()}
        free, count = len(decision.pool) - len(barred), len(decision.arms) - len(pins)
        order = self._random.sample(decision.pool, count + len(barred)) if uniform else decision.pool
        arms = list(islice((arm for arm in order if arm not in barred), count))
        propensities = [1 / (free - slot) if uniform else 1.0 for slot in range(count)]
        for slot, arm in pins.items():
            arms.insert(slot, arm)
            propensities.insert(slot, 1.0)
        record.arms, record.propensities = tuple(arms), tuple(propensities)
        if not uniform:
            # No other policy could have filled these slots, and `compare` must know that.
            record.pinned = tuple(range(len(arms)))
        if with_chances:
            record.chances = (propensities[0], [], []) if uniform else (0.0, [0], [1.0])


def terms_of(policy: Policy, settings: Settings, trial: int) -> Terms:
    low, high = policy.model.reward_range or (-LARGEST_VALUE, LARGEST_VALUE)
    return Terms(
        objectives=tuple(policy.rewarded or [UNNAMED]),
        default=settings.default_reward,
        sums=settings.repeats == "sum",
        low=low,
        high=high,
        learn=settings.learn,
        holdout=settings.holdout,
        trial=trial,
    )


def warm_up(policy: Policy) -> None:
    """Compile all that choosing needs, on a bandit that is then thrown away."""
    kind = type(policy.model), type(policy.rule), policy.spec
    if kind in _warm:
        return
    names = [*policy.balance.known, policy.balance.diversity] if policy.balance else []
    arms = {arm: {name or "size": 1.0 for name in (*names, None)} for arm in "abc"}
    contexts: list[Any] = [{policy.model.only_key or "age": 1.0}, np.ones(2)]
    for context in contexts:
        # Few policies take both kinds of context, and the kernels are the same for either.
        with suppress(InputError):
            bandit = Bandit(policy, arms, seed=0)
            bandit.choose(context)
            bandit.choose(context, k=2, exclude=["a"])
            bandit.probabilities(context)
    _warm.add(kind)


@functools.lru_cache(256)
def _abridged(packed: bytes) -> tuple[float, list[int], list[float]]:
    """A greedy rule has few distributions, and NumPy takes longer over one than the choice did."""
    shares = np.frombuffer(packed)
    usual = shares[shares.argmin()]
    (places,) = (shares != usual).nonzero()
    return float(usual), places.tolist(), shares[places].tolist()


def _with_field(error: InputError) -> InputError:
    """The engine speaks of the pool and of item features, which a request has in `arms`."""
    named = str(error).startswith(("context", "situation", "pin", "exclude", "arms"))
    return error if named else InputError(f"{'context' if 'context' in str(error) else 'arms'}: {error}")
