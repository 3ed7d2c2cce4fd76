"""The bandits to serve, from the command line or a TOML file."""

import hashlib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from manyarm.bandit import Bandit, load
from manyarm.engine.pools import Pool
from manyarm.errors import InputError, shown
from manyarm.service.changes import Declaration
from manyarm.service.messages import Ids, Items
from manyarm.service.settings import Change

DEFAULT = "default"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class _Table(Change, forbid_unknown_fields=True):
    policy: str | None = None
    model: str | None = None
    arms: Ids | Items | None = None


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
        declared.bandit, declared.from_file = load(path := folder / Path(table.model).expanduser()), True
        declared.origin = hashlib.sha256(path.read_bytes()).hexdigest()
    elif table.policy is not None:
        declared.bandit = Bandit(table.policy)
        declared.origin = declared.bandit.policy.spec
    return declared


def read_config(path: Path, shared: Mapping[str, Any]) -> dict[str, Declaration]:
    """`shared` options hold for every bandit, over its own."""
    try:
        tables = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), _File).bandits
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as that.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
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
