"""Install each peer library in an environment of its own, under benchmarks/.peers/."""

import argparse
import subprocess
import sys

from peers import PEERS, home_of, python_of

# The workers report and limit their BLAS threads with this.
HARNESS = ["numpy", "threadpoolctl"]


def install(name: str, python: str) -> None:
    peer = PEERS[name]
    subprocess.run([python, "-m", "venv", home_of(name)], check=True)
    pip = [python_of(name), "-m", "pip", "install", "--quiet"]
    pin = f"{name}=={peer.version}"
    if peer.own_dependencies:
        subprocess.run([*pip, pin, *peer.needs, *HARNESS], check=True)
    else:
        subprocess.run([*pip, *peer.needs, *HARNESS], check=True)
        subprocess.run([*pip, "--no-deps", "--ignore-requires-python", pin], check=True)
    subprocess.run([python_of(name), "-c", f"import {peer.modules}"], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PEER", help=f"default: all of {', '.join(PEERS)}")
    # Several peers have no build for the Python that manyarm needs.
    parser.add_argument("--python", default="python3.11", help="the interpreter that runs the peers")
    asked = parser.parse_args()
    names = asked.names or list(PEERS)
    if unknown := set(names) - set(PEERS):
        parser.error(f"no such peer: {', '.join(sorted(unknown))}")
    failed = []
    for name in names:
        print(f"Installing {name} {PEERS[name].version}", flush=True)
        try:
            install(name, asked.python)
        except subprocess.CalledProcessError:
            failed.append(name)
    if failed:
        print(f"Failed to install: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
