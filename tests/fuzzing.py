"""Schemathesis against a live service, with the hooks in steering.py."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import httpx2
from servers import until

from manyarm.service.export import Export
from manyarm.service.store.store import Store

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
SETTINGS = """
[generation]
max-examples = {few}
database = "none"
[parameters]
"path.name" = "fuzzed"
[[operations]]
include-operation-id = ["choose", "reward"]
generation.max-examples = {many}
[[operations]]
include-operation-id = ["settings", "rollback"]
parameters = {{ "path.name" = "spare" }}
"""


def fuzz(url, store, folder, key, phases, *, few, many):
    """Nothing may get a 500, and what is accepted must be learned or refused, and exported.

    The bandits are `fuzzed`, and `spare` for changes. Returns how the first stands, and a count of answers.
    """
    (folder / "schemathesis.toml").write_text(SETTINGS.format(few=few, many=many))
    (answers := folder / "answers.txt").write_text("")
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{url}/openapi.json",
        "--seed=0",
        "--no-color",
    ]
    command += ["--checks", CHECKS, "--header", f"Authorization: Bearer {key}", f"--phases={phases}"]
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"SCHEMATHESIS_HOOKS": "steering", "PYTHONPATH": path}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    bandit = f"{url}/v1/bandits/fuzzed"
    with httpx2.Client(headers={"Authorization": f"Bearer {key}"}, trust_env=False) as http:
        # A decision with no wait ends the waits of those before it.
        changed = http.post(f"{bandit}/settings", json={"wait": 0}).json()["version"]
        until(lambda: http.post(f"{bandit}/choose", json={}).json()["version"] >= changed)
        until(lambda: not http.get(bandit).json()["waiting"])
        standing = http.get(bandit).json()
    with Store(str(store)) as opened:
        assert "The engine failed on it." not in opened["fuzzed"].shelf.refusals().values()
        assert Export(opened, "fuzzed").log()["id"].n_unique() == standing["learned"]
    return standing, Counter(answers.read_text().splitlines())
