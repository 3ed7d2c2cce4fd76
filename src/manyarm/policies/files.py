"""A policy's name and options, in a TOML file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from manyarm.errors import InputError, shown
from manyarm.files import PathLike, read_toml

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
    if not isinstance(policy, Mapping):
        return policy
    found = {}
    for option, value in policy.items():
        if option == "ontologies":
            trees = value if isinstance(value, Mapping) else None
            value = (
                {key: path_from(folder, it) for key, it in trees.items()}
                if trees
                else path_from(folder, value)
            )
        elif isinstance(value, str) and is_file_name(value):
            raise InputError(f"{option} is {shown(value)}: write that policy here, as a spec or a table.")
        found[option] = value if option == "ontologies" else beside(value, folder)
    return found


def path_from(folder: Path, path: Any) -> Any:
    return os.fspath(folder / os.path.expanduser(path)) if isinstance(path, str) else path  # noqa: PTH111
