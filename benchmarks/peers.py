"""The peer libraries: their pinned versions, and where their environments are."""

import sys
from pathlib import Path
from typing import NamedTuple


class Peer(NamedTuple):
    version: str
    modules: str
    needs: tuple[str, ...] = ()
    own_dependencies: bool = True


PEERS = {
    "vowpalwabbit": Peer("9.11.9", "vowpalwabbit"),
    # obp pins old libraries and Python below 3.11, so what it imports is listed here instead.
    "obp": Peer(
        "0.5.7",
        "obp.ope, obp.policy, obp.simulator",
        ("torch==2.13.0", "matplotlib", "pandas", "pyyaml", "scikit-learn", "scipy", "seaborn", "tqdm"),
        own_dependencies=False,
    ),
    "contextualbandits": Peer("0.3.30", "contextualbandits.online"),
    "mabwiser": Peer("2.7.4", "mabwiser.mab"),
    "bayesianbandits": Peer("1.5.0", "bayesianbandits"),
    "river": Peer("0.28.0", "river.bandit"),
    # RecoGym needs old NumPy and SciPy, and lists more than it imports.
    "recogym": Peer(
        "0.1.3.0",
        "recogym",
        (
            "numpy<2",
            "scipy<1.12",
            "torch==2.13.0",
            "gym",
            "matplotlib",
            "numba",
            "pandas",
            "scikit-learn",
            "tqdm",
        ),
        own_dependencies=False,
    ),
}


def home_of(name: str) -> Path:
    return Path(__file__).resolve().parent / ".peers" / name


def python_of(name: str) -> Path:
    return home_of(name) / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
