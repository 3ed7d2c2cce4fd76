"""manyarm's speed beside tuned NumPy and the peer libraries, one process at a time, on the same data."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from contenders import CONTENDERS
from machine import HERE, clean_environment, describe, print_table
from peers import PEERS, python_of
from workload import CONTEXT_KINDS, Shape, generate

PATHS = {
    "rounds": "Rounds (choose + learn) a second",
    "choose_many": "Rows scored in a batch a second",
    "fit": "Rows fitted a second",
    "replay": "Events replayed a second",
    "dicts": "Rounds with dict contexts a second",
}
LIBRARIES = tuple(
    name for name, entry in CONTENDERS.items() if entry.package in PEERS and not name.endswith("-text")
)
TOLERANCE = 1e-8
SECONDS_PER_SHAPE = 300


class Target(NamedTuple):
    path: str
    label: str
    rivals: tuple[str, ...]  # the fastest counts
    least: float | None  # None is for reference only
    rival_path: str | None = None
    ours: str = "manyarm"


TARGETS = (
    Target("rounds", "NumPy", ("numpy",), 2),
    Target("replay", "NumPy", ("numpy",), 3),
    Target("replay", "VW", ("vowpalwabbit", "vowpalwabbit-adf"), 50),
    Target("replay", "VW with a line per arm", ("vowpalwabbit-adf",), None),
    Target("choose_many", "the fastest peer", LIBRARIES, 2),
    Target("choose_many", "NumPy", ("numpy",), 1),
    Target("fit", "the fastest peer", LIBRARIES, 2),
    Target("fit", "NumPy", ("numpy",), 1),
    Target("dicts", "VW from the same dicts", ("vowpalwabbit",), 2),
    Target("dicts", "VW from ready-made examples", ("vowpalwabbit",), None, "rounds"),
    Target("rounds", "VW's lines of text, for auto", ("vowpalwabbit-text",), 2, ours="manyarm-auto"),
    Target("rounds", "VW's ready-made lines, for auto", ("vowpalwabbit-adf",), 2, ours="manyarm-auto"),
)


def run(name: str, options: argparse.Namespace, folder: Path) -> dict:
    """One contender's results, with a status for every path and shape."""
    package, output = CONTENDERS[name].package, folder / f"{name}.jsonl"
    python = python_of(package) if package in PEERS else Path(sys.executable)
    job = {
        "contender": name,
        "folder": str(folder),
        "output": str(output),
        "shapes": options.shapes,
        "paths": options.paths,
        "check": "manyarm" in options.only,
    }
    result = {"error": None, "differences": {}, "versions": {}, "blas": []}
    status = "failed" if python.exists() else "not installed"
    result["paths"] = {path: {str(s): {"status": status} for s in options.shapes} for path in options.paths}
    if not python.exists():
        return result | {"error": "not installed: run benchmarks/install_peers.py"}
    output.touch()
    command, limit = [python, HERE / "worker.py", json.dumps(job)], SECONDS_PER_SHAPE * len(options.shapes)
    try:
        code = subprocess.run(command, env=clean_environment(), stdout=sys.stderr, timeout=limit).returncode
        result["error"] = f"its process ended with status {code}" if code else None
    except subprocess.TimeoutExpired:
        result["error"] = f"stopped after {limit} s"
    for record in map(json.loads, output.read_text().splitlines()):
        if "path" in record:
            path, shape = record.pop("path"), record.pop("shape")
            result["paths"][path][shape] = record
            if "error" in record:
                result["error"] = f"{path} at {shape}: {record['error']}"
        elif "difference" in record:
            result["differences"][record["shape"]] = record["difference"]
        else:
            result |= record
    return result


def judge(target: Target, shape: str, results: dict) -> dict:
    def cell(name: str, path: str) -> dict:
        return results.get(name, {}).get("paths", {}).get(path, {}).get(shape, {"status": "not run"})

    ours = cell(target.ours, target.path)
    cells = {name: cell(name, target.rival_path or target.path) for name in target.rivals}
    rates = {name: cell["rate"] for name, cell in cells.items() if cell["status"] == "ok"}
    verdict = {"path": target.path, "against": target.label, "least": target.least, "shape": shape}
    if ours["status"] != "ok" or not rates:
        return verdict | {"ratio": None}
    rival = max(rates, key=rates.get)
    ratio = ours["rate"] / rates[rival]
    absent = [name for name, cell in cells.items() if cell["status"] not in ("ok", "no such path")]
    met = None if target.least is None else ratio >= target.least
    return verdict | {"ratio": ratio, "rival": rival, "met": met, "absent": absent}


def rate_text(cell: dict) -> str:
    if cell["status"] != "ok":
        return cell["status"]
    rate = float(f"{cell['rate']:.3g}")
    unit, suffix = (1e6, "M") if rate >= 1e6 else (1e3, "k") if rate >= 1e3 else (1, "")
    return f"{rate / unit:g}{suffix}"


def verdict_text(target: Target, verdict: dict) -> str:
    if verdict["ratio"] is None:
        return "not measured"
    text = f"{verdict['ratio']:.2f}x" + {True: " met", False: " **missed**", None: ""}[verdict["met"]]
    if len(target.rivals) > 1:
        absent = f"; {len(verdict['absent'])} not measured" if verdict["absent"] else ""
        text += f" ({verdict['rival']}{absent})"
    return text


def print_report(report: dict, paths: list[str], shapes: list[str]) -> None:
    results = report["contenders"]
    print("{cpu}, {cores} cores, Python {python}.".format(**report["machine"]), end=" ")
    print(f"Contexts: {report['contexts']}. Shapes are arms x features.")
    for path in paths:
        rows = [[name, *(rate_text(r["paths"][path][s]) for s in shapes)] for name, r in results.items()]
        print_table([PATHS[path], *shapes], rows)
    rows = [
        [f"{t.path} against {t.label}", f"{t.least}x" if t.least else "no target"]
        + [verdict_text(t, judge(t, shape, results)) for shape in shapes]
        for t in TARGETS
        if t.path in paths
    ]
    print_table(["manyarm", "At least", *shapes], rows)
    rows = [
        [name, ", ".join(map(" ".join, r["versions"].items())), ", ".join(r["blas"]), r["error"] or ""]
        for name, r in results.items()
    ]
    print_table(["Contender", "Versions", "BLAS and its kernel", "Problem"], rows)
    for name, result in results.items():
        if gaps := result["differences"].values():
            print(f"Largest difference between {name}'s scores and manyarm's: {max(gaps):.1e}")


def names_from(known: dict):
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return [name for name in known if name in text.split(",")]

    return parse


def shapes_from(text: str) -> list[Shape]:
    shapes = []
    for part in text.split(","):
        match = re.fullmatch(r"(\d+)x(\d+)", part)
        if not match or min(shape := Shape(*map(int, match.groups()))) < 2:
            raise argparse.ArgumentTypeError(f"{part!r} is not ARMSxFEATURES, with at least 2 of each")
        shapes.append(shape)
    return shapes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", type=names_from(CONTENDERS), default=list(CONTENDERS), help=", ".join(CONTENDERS)
    )
    parser.add_argument("--paths", type=names_from(PATHS), default=list(PATHS), help=", ".join(PATHS))
    parser.add_argument(
        "--shapes", type=shapes_from, default="20x6,100x32,1000x64", help="default: %(default)s"
    )
    parser.add_argument("--contexts", choices=CONTEXT_KINDS, default="dense")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure and setting here")
    options = parser.parse_args()
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    results, shapes = {}, list(map(str, options.shapes))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # Files, because the peers' own versions of NumPy need not draw the same numbers from a seed.
        for shape in options.shapes:
            for part, rows in zip(("training", "timed"), generate(shape, options.contexts), strict=True):
                rows.save(folder / f"{shape}-{part}.npz")
        for name in options.only:
            print(name, file=sys.stderr)
            results[name] = run(name, options, folder)
    targets = [judge(target, shape, results) for target in TARGETS for shape in shapes]
    report = {"machine": describe(), "contexts": options.contexts, "contenders": results, "targets": targets}
    print_report(report, options.paths, shapes)
    if options.json:
        options.json.write_text(json.dumps(report, indent=1))
    # A missed target is a result. A contender that broke, or a baseline that disagrees, is a failed run.
    agree = all(gap <= TOLERANCE for result in results.values() for gap in result["differences"].values())
    return not agree or any(result["error"] for result in results.values())


if __name__ == "__main__":
    sys.exit(main())
