"""What the benchmarks need to know about the machine, and the environment of the processes they time."""

import os
import platform
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = HERE.parent.parent / "shared" / "data"


def clean_environment() -> dict[str, str]:
    """OpenBLAS is left to pick its own kernels: forcing an older one would slow the rivals most."""
    return {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


def describe() -> dict[str, object]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "cpu": names[0] if names else platform.processor() or platform.machine(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "python": platform.python_version(),
    }


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():
        # Unlike getrusage, this does not inherit the peak of the parent process.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    import resource

    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print("", *(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), "", sep="\n")
