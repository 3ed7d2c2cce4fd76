"""A policy's name and options, in a TOML file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from manyarm.errors import InputError, shown
from manyarm.files import PathLike, read_toml
from manyarm.policies.wording import parsed

_EXAMPLE = 'name = "linucb"'


def is_file_name(text: str) -> bool:
    """A spec may end in a file's name too, but has an option before it."""
    return text.strip().lower().endswith(".toml") and "=" not in text.partition(":")[2]


def policy_in(path: PathLike) -> Any:
    """What the file says of its policy. The service's file will do, if it has only one bandit."""
    content: Any = read_toml(path)
    if "bandits" in content:
        bandits = list(content["bandits"].values()) if isinstance(content["bandits"], dict) else []
        content = bandits[0].get("policy") if len(bandits) == 1 and isinstance(bandits[0], dict) else None
    else:
        content = content.get("policy", content)
    if not content or not isinstance(content, str | dict):
        raise InputError(f"{path} must hold just one policy: its options, and its name, as in {_EXAMPLE}.")
    if isinstance(content, str) and is_file_name(content):
        raise InputError(f"{path} only names the policy's file: give {shown(content)} itself.")
    return beside(content, Path(path).parent)


def beside(policy: Any, folder: Path) -> Any:
    """A policy from a file, with the paths in it taken from that file's folder."""
    if isinstance(policy, str) and is_file_name(policy):
        return path_from(folder, policy)
    if isinstance(policy, str) and re.search(r"[:,]\s*ontologies\s*=", policy):
        policy = parsed(policy)
    if not isinstance(policy, Mapping):
        return policy
    return {option: _option_beside(option, value, folder) for option, value in policy.items()}


def _option_beside(option: str, value: Any, folder: Path) -> Any:
    if option == "ontologies":
        if isinstance(value, Mapping):
            return {key: path_from(folder, tree) for key, tree in value.items()}
        return path_from(folder, value)
    if isinstance(value, str) and is_file_name(value):
        raise InputError(f"{option} is {shown(value)}: write that policy here, as a spec or a table.")
    return beside(value, folder)


def path_from(folder: Path, path: Any) -> Any:
    return os.fspath(folder / os.path.expanduser(path)) if isinstance(path, str) else path  # noqa: PTH111
