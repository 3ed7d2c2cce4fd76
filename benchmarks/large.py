"""Rounds with raw values on very small and very large inputs, beside Vowpal Wabbit.

Each cell has a process of its own, and gives rounds a CPU second, its ratio to VW's, and peak memory.
"""

import argparse
import json
import subprocess
import sys

from large_cases import CASES, Case, catalogue, rounds_a_second, visits
from machine import HERE, clean_environment, peak_megabytes, print_table
from peers import python_of

POLICIES = ("auto", "linucb", "hybrid-linucb", "lints", "sparse-ts")


def measured(case: Case, seconds: float, policy: str) -> dict:
    import manyarm as ma

    arms = catalogue(case)
    try:
        bandit = ma.Bandit(policy, None if case.pool else arms, seed=0)

        def play(visit) -> None:
            decision = bandit.choose(visit.context, visit.pool, k=case.k)
            bandit.learn(decision, visit.clicks if case.k > 1 else visit.clicks[0])

        return {"rounds": rounds_a_second(play, visits(case, arms), seconds), "megabytes": peak_megabytes()}
    except ma.InputError as error:
        return {"refused": str(error)}


def answer(*command: object) -> dict:
    done = subprocess.run(
        list(map(str, command)), env=clean_environment(), stdout=subprocess.PIPE, check=True
    )
    print(*command[2:], done.stdout.decode().strip(), file=sys.stderr)
    return json.loads(done.stdout)


def cell(own: dict, rival: dict) -> str:
    if "refused" in own:
        return "refused"
    ratio = "" if own is rival else f" ({own['rounds'] / rival['rounds']:.2g}x)"
    rounds = float(f"{own['rounds']:.3g}")
    return f"{rounds:,g}{ratio}, {own['megabytes']:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policies", nargs="+", default=POLICIES)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options, rows = parser.parse_args(), []
    if options.worker:
        print(json.dumps(measured(CASES[options.cases[0]], options.seconds, options.policies[0])))
        return
    for case in options.cases:
        rival = answer(python_of("vowpalwabbit"), HERE / "large_vw.py", case, options.seconds)
        worker = sys.executable, __file__, "--worker", "--cases", case, "--seconds", options.seconds
        ours = [answer(*worker, "--policies", policy) for policy in options.policies]
        rows.append([case, *(cell(own, rival) for own in (rival, *ours))])
    print_table(["Rounds a second", "VW", *(f"`{policy}`" for policy in options.policies)], rows)


if __name__ == "__main__":
    main()
