"""A long run of Schemathesis, in all its phases, against a live service. The tests hold a short one.

python benchmarks/service_fuzz.py [--policy auto] [--postgres]
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from fuzzing import fuzz
from servers import Postgres, Server

KEY = "admin-key-0123456789"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--policy", default="linucb")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--examples", type=int, default=1000, help="for choose, and for reward")
    options = parser.parse_args()
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        store, config = folder / "store.db", folder / "bandits.toml"
        if options.postgres:
            cleanup.callback((database := Postgres()).close)
            store = database.new_store()
        table = f'policy = "{options.policy}"\narms = ["a", "b"]\nwait = "1h"\n'
        config.write_text(f"[bandits.fuzzed]\n{table}[bandits.spare]\n{table}")
        server = cleanup.enter_context(Server(store, "--config", config, keys={"MANYARM_ADMIN_KEY": KEY}))
        sizes = {"few": options.examples // 25, "many": options.examples}
        standing, answers = fuzz(
            server.url, store, folder, KEY, "examples,coverage,fuzzing,stateful", **sizes
        )
    print("Passed.", {name: it for name, it in standing.items() if type(it) is int})
    print(answers.total(), "requests:", dict(sorted(answers.items())))


if __name__ == "__main__":
    main()
