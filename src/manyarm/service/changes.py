"""Changes to a bandit that is being served. Each is a new version, which workers and the learner pick up."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from dataclasses import replace as replaced
from typing import Any

from msgspec import structs

from manyarm.bandit import Bandit, copied_memory
from manyarm.engine.memory import Memory
from manyarm.engine.pools import Pool
from manyarm.errors import InputError, shown
from manyarm.policies import guard
from manyarm.policies.policy import Policy
from manyarm.policies.presets import DEFAULT_FLOOR
from manyarm.policies.specs import with_options
from manyarm.rules import UCB
from manyarm.service.chooser import terms_of
from manyarm.service.forgetting import forgettable
from manyarm.service.join import named
from manyarm.service.ledger import Ledger
from manyarm.service.records import as_json
from manyarm.service.settings import Settings, changed
from manyarm.service.store.store import Kept
from manyarm.service.versions import Declared, Snapshot, Version


@dataclass
class Declaration:
    """A bandit as the command line or the file describes it. With no origin, a new one is `auto`."""

    origin: str | None = None
    bandit: Bandit | None = None
    fit: Callable[[], Bandit] | None = None  # makes it from a log, which only a first start needs
    from_file: bool = False
    arms: Any = None
    settings: dict[str, Any] = field(default_factory=dict)

    def summary(self, earlier: Declared) -> Declared:
        arms = earlier.arms if self.arms is None else hashlib.sha256(as_json(self.arms)).hexdigest()
        return Declared(self.origin or earlier.origin, arms, self.settings)


@dataclass
class Draft:
    version: Version
    memory: Memory
    offered: dict[str, int]


def declare(kept: Kept, name: str, declaration: Declaration, replace: bool) -> None:
    """Start a bandit, or bring it in line with what has changed in its declaration since the last start."""
    if not kept.shelf.latest():
        settings, declared = changed(Settings(), declaration.settings), declaration.summary(Declared())
        draft = Draft(Version(0, "started", "", settings, declared, Ledger(), 0), _fresh(declaration), {})
        _allow_its_arms(draft, declaration)
        if _publish(kept, draft):
            return

    def edit(draft: Draft) -> None:
        version = draft.version
        old, version.declared = version.declared, declaration.summary(version.declared)
        if version.declared.origin != old.origin:
            _change_origin(kept, name, draft, declaration, replace)
        if declaration.arms is not None and version.declared.arms != old.arms:
            _set_arms(draft.memory, declaration.arms)
        new, usual = declaration.settings, Settings()
        dropped = {key: getattr(usual, key) for key in old.settings if key not in new}
        altered = {key: it for key, it in new.items() if key not in old.settings or old.settings[key] != it}
        version.settings = changed(version.settings, dropped | altered)
        if version.cause == "replaced":
            _allow_its_arms(draft, declaration)

    if declaration.summary(earlier := kept.shelf.head().declared) != earlier:
        _amend(kept, edit)


def adjust(kept: Kept, settings: Mapping[str, Any], exploration: Mapping[str, float]) -> Version:
    def edit(draft: Draft) -> None:
        draft.version.settings = changed(draft.version.settings, settings)
        if exploration:
            draft.memory.policy = _explored(draft.memory.policy, exploration)

    return _amend(kept, edit)


def roll_back(kept: Kept, number: int) -> Version:
    """Serve an earlier model again. It learns nothing that was decided between then and now."""

    def edit(draft: Draft) -> None:
        if (found := kept.shelf.fetch(number)) is None:
            raise InputError(f"version is {number}, which is not kept: choose one from the list of versions.")
        version, earlier, snapshot, present = draft.version, found[0], Snapshot.read(found[1]), draft.memory
        draft.memory, draft.offered = snapshot.memory(), snapshot.offered
        if present.declared:
            draft.memory.arms, draft.memory.declared = present.arms, True
        version.cause = "rolled back"
        version.skipped = [*earlier.skipped, (earlier.position, kept.journal.counts().decisions)]

    return _amend(kept, edit)


def _amend(kept: Kept, edit: Callable[[Draft], None]) -> Version:
    while True:
        version, packed = kept.shelf.fetch_head()
        snapshot = Snapshot.read(packed)
        edit(draft := Draft(structs.replace(version, cause="changed"), snapshot.memory(), snapshot.offered))
        if _publish(kept, draft):
            return draft.version


def _publish(kept: Kept, draft: Draft) -> bool:
    version, policy = draft.version, draft.memory.policy
    _check_default(policy, version.settings)
    version.number = version.trial = version.number + 1
    version.policy = policy.spec
    return kept.shelf.publish(version, Snapshot.packed(draft.memory, draft.offered))


def _check_default(policy: Policy, settings: Settings) -> None:
    terms, default = terms_of(policy, settings, 0), settings.default_reward
    if len(named("default_reward", terms.defaults, terms)) < len(terms.objectives) and policy.balance is None:
        raise InputError(
            f"default_reward is {shown(default)}: give one for each of {list(terms.objectives)}."
        )


def _fresh(declaration: Declaration) -> Memory:
    memory = copied_memory(declaration.bandit or (declaration.fit or Bandit)())
    policy, saved = memory.policy, declaration.from_file and not declaration.fit
    if type(policy.rule) is UCB and not (saved or policy.floor or "floor" in policy.options):
        # It would log a propensity of 1, and leave `compare` nothing to work with.
        memory.policy = replaced(
            policy, floor=DEFAULT_FLOOR, options={**policy.options, "floor": DEFAULT_FLOOR}
        )
    # Decisions are numbered by the journal from here on.
    memory.decisions = memory.last_removal = 0
    if declaration.arms is not None:
        _set_arms(memory, declaration.arms)
    return memory


def _allow_its_arms(draft: Draft, declaration: Declaration) -> None:
    """A model of a large catalogue must not lose most of it to a limit that nobody set."""
    if "max_arms" not in declaration.settings:
        most = max(draft.version.settings.max_arms, 2 * len(forgettable(draft.memory)))
        draft.version.settings = changed(draft.version.settings, {"max_arms": most})


def _set_arms(memory: Memory, arms: Any) -> None:
    """An arm that leaves the default pool keeps what it has learned, until it is swept."""
    listed = dict(Pool.of(arms).arms())
    for text, arm in listed.items():
        if arm.features is None and text in memory.arms:
            listed[text] = arm._replace(features=memory.arms[text].features)
        elif not memory.untaught:
            memory.items.vector(arm.features)
    memory.arms, memory.declared = listed, True


def _change_origin(kept: Kept, name: str, draft: Draft, declaration: Declaration, replace: bool) -> None:
    memory, version, present = _fresh(declaration), draft.version, draft.memory
    if not (declaration.from_file or replace) and _learns_alike(present.policy, memory.policy):
        present.policy = memory.policy
        return
    if not replace and (kept.journal.counts().decisions or not present.untaught):
        raise InputError(
            f"The store's bandit {shown(name)} is {present.policy.spec}, and its learning would be lost. "
            "To put the new one in its place, add --replace. To go on with it, give no policy or model."
        )
    if present.declared and version.declared.arms is not None and declaration.arms is None:
        memory.arms, memory.declared = present.arms, True
    draft.memory, draft.offered = memory, {}
    # A new model may have been trained on decisions that the old one had not reached.
    version.cause, version.skipped = "replaced", [(0, kept.journal.counts().decisions)]


def _learns_alike(one: Policy, other: Policy) -> bool:
    return all(getattr(one, it) == getattr(other, it) for it in ("model", "objectives", "balance", "guard"))


def _explored(policy: Policy, options: Mapping[str, float]) -> Policy:
    try:
        for name in options:
            # `with_options` keeps the guard as it is, and a policy that is no preset has only its floor.
            if name in (*guard.OPTIONS, "min_epsilon", "model") or (
                policy.preset is None and name != "floor"
            ):
                raise InputError(f"{shown(name)} cannot be changed while {policy.name} is served.")
        explored = with_options(policy, **options)
    except (InputError, TypeError) as error:
        raise InputError(f"exploration: {error}") from None
    if not _learns_alike(policy, explored):
        raise InputError(
            f"exploration is {shown(options)}, which would change the model and not only its rule."
        )
    return explored
