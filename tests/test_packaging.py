"""The development environment has more than a user's, which can hide a missing dependency."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent


def names(requirements):
    return {re.match(r"[\w.-]+", it)[0].lower().replace("_", "-") for it in requirements}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_every_library_that_the_source_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    core, extras = names(project["dependencies"]), project["optional-dependencies"]
    optional = {"service": names([*extras["serve"], *extras["client"]]), "cluster": names(extras["cluster"])}
    owners, missing = packages_distributions(), set()
    for path in (ROOT / "src").rglob("*.py"):
        declared = core.union(*(optional.get(folder, ()) for folder in path.relative_to(ROOT).parts))
        tops = {name.partition(".")[0] for name in imported(path)}
        for top in tops - {"manyarm", *sys.stdlib_module_names}:
            if not names(owners[top]) & declared:
                missing.add((path.name, top))
    assert missing == set()
