"""Raw values on very small and very large inputs, beside Vowpal Wabbit: dicts in single calls, and frames.

Each policy and case has a process of its own. Cells are rows a CPU second, and their ratio to VW's.
"""

import argparse
import functools
import json
import subprocess
import sys

import large_cases as lc
from machine import HERE, clean_environment, peak_megabytes, print_table
from peers import python_of

FEW_ARMS = 30
POLICIES = ("auto", "linucb", "lints", "sparse-ts")


def measured(case: lc.Case, seconds: float, policy: str) -> dict:
    import polars as pl

    import manyarm as ma

    def paths(case: lc.Case, rows: int, seconds: float) -> dict:
        arms = lc.catalogue(case)
        ids, items = list(arms), arms if case.item_features else None
        offered = {arm: arms[arm] for arm in ids[: case.pool]} if items else ids[: case.pool]
        contexts, shown, clicks = lc.logged(case, rows, 2)
        frame, shown = pl.DataFrame(contexts), [ids[arm] for arm in shown]

        def rounds(bandit: ma.Bandit) -> float:
            def play(visit: lc.Visit) -> None:
                decision = bandit.choose(visit.context, visit.pool, k=case.k)
                bandit.learn(decision, visit.clicks if case.k > 1 else visit.clicks[0])

            return lc.rounds_a_second(play, lc.visits(case, arms), seconds)

        def fit() -> None:
            bandit.fit(ma.Log.from_arrays(frame, shown, clicks[:, 0], 1 / case.arms, items=items))

        def choosing(rows: int) -> functools.partial:
            contexts = pl.DataFrame(lc.logged(case, rows, 3).contexts)
            return functools.partial(bandit.choose_many, contexts, case.pool and offered, k=case.k)

        new = functools.partial(ma.Bandit, policy, None if case.pool else arms, seed=0)
        found = {"first": rounds(new())}
        bandit = new()
        found |= {"fit": rows / lc.cpu_seconds(fit), "rounds": rounds(bandit)}
        if case.arms <= FEW_ARMS:
            choosing(100)()
        return found | {"batch": lc.rows_a_second(choosing, seconds / 2), "megabytes": peak_megabytes()}

    try:
        # A small run first, so that compiled code is loaded off the clock.
        paths(case._replace(arms=FEW_ARMS, numbers=2, pool=case.pool and 20), 200, 0.2)
        return paths(case, lc.LOG_ROWS, seconds)
    except ma.InputError as error:
        return {"refused": str(error)}


def answer(*command: object) -> dict:
    done = subprocess.run(
        list(map(str, command)), env=clean_environment(), stdout=subprocess.PIPE, check=True
    )
    print(*command[2:], done.stdout.decode().strip(), file=sys.stderr)
    return json.loads(done.stdout)


def cell(path: str, own: dict, rival: dict) -> str:
    if "refused" in own:
        return "refused"
    if path == "megabytes":
        return f"{own[path]:,.0f}"
    rate, ratio = (float(f"{it:.{digits}g}") for it, digits in ((own[path], 3), (own[path] / rival[path], 2)))
    return f"{rate:,.7g}" if own is rival else f"{rate:,.7g} ({ratio:g}x)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policies", nargs="+", default=POLICIES)
    parser.add_argument("--cases", nargs="+", default=list(lc.CASES), choices=lc.CASES)
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options, results = parser.parse_args(), {}
    if options.worker:
        print(json.dumps(measured(lc.CASES[options.cases[0]], options.seconds, options.policies[0])))
        return
    for case in options.cases:
        rival = answer(python_of("vowpalwabbit"), HERE / "large_vw.py", case, options.seconds)
        worker = sys.executable, __file__, "--worker", "--cases", case, "--seconds", options.seconds
        results[case] = [rival, *(answer(*worker, "--policies", policy) for policy in options.policies)]
    for path, title in (lc.PATHS | {"megabytes": "Peak MB"}).items():
        rows = [[case, *(cell(path, own, found[0]) for own in found)] for case, found in results.items()]
        print_table([title, "VW", *(f"`{policy}`" for policy in options.policies)], rows)
    for case, (rival, *_) in results.items():
        if "slots" in rival:
            print(f"{case}: VW plays {rival['slots']:,.3g} rounds a second with a propensity for each slot.")


if __name__ == "__main__":
    main()
