"""SIGKILL at random moments under load, with a database crash and a full disk among the faults.

Then tests/killing.py checks that nothing acknowledged was lost, that nothing was learned twice, and that the
model equals one refitted from the export. It needs Linux.

    python benchmarks/service_kills.py sqlite --disk /mnt/small

`--disk` is a small file system of its own, of about 200 MB, which this fills to the last byte.
"""

import argparse
import itertools
import math
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

from killing import Ordeal
from servers import Postgres

LARGEST_DISK = 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("store", choices=["sqlite", "postgres"])
    parser.add_argument("--disk", type=Path, required=True)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no fault after so long")
    options = parser.parse_args()
    if shutil.disk_usage(options.disk).total > LARGEST_DISK:
        parser.error("--disk will be filled, so it must be a file system of under 1 GiB")

    workers = 2 if options.store == "postgres" else 3
    kinds = ["kill_server", "kill_parent", *["kill_children"] * 8]
    if options.store == "postgres":
        kinds = [
            "lose_machine",
            "kill_parent",
            "kill_learners",
            *["kill_children"] * 4,
            *["kill_database"] * 3,
        ]
    draws, kills = random.Random(options.seed), Counter()
    sizes, end = {"fill_disk": 0, "kill_children": workers}, time.monotonic() + options.seconds

    def faults():
        for number in itertools.count():
            if kills.total() >= options.kills or time.monotonic() > end:
                return
            fault = {1: "fill_disk", 2: "kill_on_full_disk"}.get(number) or draws.choice(kinds)
            kills[fault] += sizes.get(fault, 1)
            yield fault

    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        if options.store == "postgres":
            database = Postgres(options.disk)
            cleanup.callback(database.close)
            store, layout = database.new_store(), {"machines": 2, "database": database}
        else:
            store = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=options.disk)), "store.db")
            layout = {}
        ordeal = Ordeal(store, folder, seed=options.seed, disk=options.disk, workers=workers, **layout)
        counted = ordeal.run(faults())
    print(f"Passed, with {kills.total()} kills.", counted, dict(kills))


if __name__ == "__main__":
    main()
