"""The bandits to serve, from the command line or a TOML file."""

import hashlib
import inspect
import logging
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from manyarm.bandit import Bandit, load
from manyarm.engine.pools import Pool
from manyarm.errors import InputError, shown, unknown_name
from manyarm.evaluation.check import screened
from manyarm.files import read_toml
from manyarm.logs.read import read_log
from manyarm.policies.files import beside, path_from
from manyarm.policies.policy import Policy
from manyarm.policies.specs import as_policy, for_objectives
from manyarm.service.changes import Declaration
from manyarm.service.messages import Arm, ArmName, Features
from manyarm.service.settings import Change
from manyarm.training.report import NOTES_LOGGER

DEFAULT = "default"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_LOG_FILES = "source", "items", "rewards"


class _Table(Change, forbid_unknown_fields=True):
    policy: str | dict[str, Any] | None = None
    log: str | dict[str, Any] | None = None
    model: str | None = None
    arms: list[Arm] | dict[ArmName, Features] | None = None


class _File(Struct, forbid_unknown_fields=True):
    bandits: dict[str, dict[str, Any]]


def declaration(options: Mapping[str, Any], folder: Path = Path()) -> Declaration:
    try:
        table = msgspec.convert(options, _Table)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}. Known: {', '.join(_Table.__struct_fields__)}.") from None
    declared = Declaration(arms=table.arms, settings=table.given())
    if table.arms is not None:
        Pool.of(table.arms)
    if table.model is not None:
        if table.policy is not None:
            raise InputError("Give a policy or a model, not both: a model file has its own policy.")
        if table.log is not None:
            raise InputError("Give a log or a model, not both: a log is for a policy to start from.")
        declared.bandit, declared.from_file = load(path := folder / Path(table.model).expanduser()), True
        declared.origin = hashlib.sha256(path.read_bytes()).hexdigest()
    elif table.log is not None:
        reading, policy = _reading(table.log, folder), as_policy(beside(table.policy or "auto", folder))
        declared.fit, declared.from_file = partial(_fitted, policy, reading), True
        declared.origin = f"{_origin(policy)} from {msgspec.json.encode(table.log, order='sorted').decode()}"
    elif table.policy is not None:
        declared.bandit = Bandit(beside(table.policy, folder))
        declared.origin = _origin(declared.bandit.policy)
    return declared


def _origin(policy: Policy) -> str:
    """A spec may leave out a guard's trees and situations, or only name their file."""
    if policy.guard is None:
        return policy.spec
    guard = msgspec.json.encode([policy.guard.situations.to_plain(), policy.guard.critical])
    return f"{policy.spec} {hashlib.sha256(guard).hexdigest()}"


def _reading(log: str | dict[str, Any], folder: Path) -> dict[str, Any]:
    """What `read_log` takes."""
    options = {"source": log} if isinstance(log, str) else {name.replace("-", "_"): log[name] for name in log}
    known = inspect.signature(read_log).parameters
    for name in options.keys() - known:
        raise unknown_name("log option", name, known)
    if not isinstance(options.get("source"), str):
        raise InputError('log needs a file, as in log = { source = "clicks.csv", reward = "click" }.')
    return options | {name: path_from(folder, options[name]) for name in _LOG_FILES if name in options}


def _fitted(policy: Policy, reading: dict[str, Any]) -> Bandit:
    """As `train` would fit it."""
    log, checks = screened(read_log(**reading))
    for note in (*log.notes, *checks.problems):
        logging.getLogger(NOTES_LOGGER).warning("%s: %s", reading["source"], note)
    return Bandit(for_objectives(policy, log.objectives)).fit(log.in_time_order())


def read_config(path: Path, shared: Mapping[str, Any]) -> dict[str, Declaration]:
    """`shared` options hold for every bandit, over its own."""
    try:
        tables = msgspec.convert(read_toml(path), _File).bandits
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}. Give each bandit a table, as in [bandits.news].") from None
    if not tables:
        raise InputError(f"{path} has no bandits: give each a table, as in [bandits.news].")
    declared = {}
    for name, table in tables.items():
        try:
            if not _NAME.fullmatch(name):
                raise InputError("A name is up to 64 letters, digits, dots, dashes and underscores.")
            declared[name] = declaration({**table, **shared}, path.parent)
        except InputError as error:
            raise InputError(f"{path}, bandit {shown(name)}: {error}") from None
    return declared
