"""How a bandit stands, from the store alone, so that every worker says the same."""

from msgspec import Struct

from manyarm.service.ledger import Ledger, Lift
from manyarm.service.settings import Settings
from manyarm.service.store.store import Store
from manyarm.service.versions import Cause, Version


class Contest(Struct):
    """The bandit against its hold-out, since the last change. The interval holds at every look."""

    decisions: int
    held_out: int
    bandit: float | None
    holdout: float | None
    value: float | None = None
    low: float | None = None
    high: float | None = None


class Standing(Struct):
    name: str
    policy: str
    version: int
    settings: Settings
    decisions: int
    waiting: int
    learned: int
    silent: int
    unshown: int
    refused: int
    rewards: int
    repeated: int
    late: int
    orphan: int
    behind: float
    mean_reward: dict[str, float | None]
    lift: dict[str, Contest]
    shadow_agreement: float | None


class Listed(Struct):
    version: int
    time: float
    cause: Cause
    policy: str
    learned: int
    settings: Settings


def listed(version: Version) -> Listed:
    about = version.time, version.cause, version.policy, version.ledger.learned, version.settings
    return Listed(version.number, *about)


def current_ledger(version: Version) -> Ledger:
    """For what starts afresh with each change: it is empty until a decision made since then has settled."""
    return version.ledger if version.ledger.trial == version.trial else Ledger()


def standing_of(store: Store, name: str, version: Version | None = None) -> Standing:
    journal, shelf = store[name]
    version = version or shelf.head()
    counts, ledger, trial = journal.counts(), version.ledger, current_ledger(version)
    deadline = journal.deadline_of(version.position)
    return Standing(
        name,
        version.policy,
        version.number,
        version.settings,
        decisions=counts.decisions,
        waiting=counts.decisions - version.position,
        learned=ledger.learned,
        silent=ledger.silent,
        unshown=ledger.unshown,
        refused=ledger.refused,
        rewards=counts.rewards,
        repeated=counts.repeated,
        late=counts.late,
        orphan=counts.orphan,
        behind=0.0 if deadline is None else max(store.database.now() - deadline, 0.0),
        mean_reward={objective: mean.value for objective, mean in ledger.earned.items()},
        lift={objective: _contest(lift) for objective, lift in trial.lifts.items()},
        shadow_agreement=trial.agreement.value,
    )


def _contest(lift: Lift) -> Contest:
    groups = lift.bandit.count, lift.holdout.count, lift.bandit.value, lift.holdout.value
    return Contest(*groups, *(lift.interval() or ()))
