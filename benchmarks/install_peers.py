"""Install each peer library in an environment of its own, under benchmarks/.peers/."""

import argparse
import subprocess
import sys
import venv

from peers import PEERS, home_of, python_of

# The workers report and limit their BLAS threads with this.
HARNESS = ["numpy", "threadpoolctl"]


def install(name: str) -> None:
    peer = PEERS[name]
    venv.create(home_of(name), with_pip=True, symlinks=sys.platform != "win32")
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
    names = parser.parse_args().names or list(PEERS)
    if unknown := set(names) - set(PEERS):
        parser.error(f"no such peer: {', '.join(sorted(unknown))}")
    failed = []
    for name in names:
        print(f"Installing {name} {PEERS[name].version}", flush=True)
        try:
            install(name)
        except subprocess.CalledProcessError:
            failed.append(name)
    if failed:
        print(f"Failed to install: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
