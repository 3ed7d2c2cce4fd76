"""One policy's regret beside Vowpal Wabbit's and LinUCB's, each tuned for the problem in hindsight.

The policy gets raw columns, and all play the same rounds. Regret is expected regret, from the true means.
The rivals' results are cached, so a second run measures only the policy. regret_vw.py has VW's search.
"""

import argparse
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from machine import DATA, HERE, print_table
from manyarm import InputError
from manyarm.policies.specs import as_policy
from manyarm.worlds import DriftWorld
from regret_drift import best_linucb, coverage, regret_of
from regret_problems import PROBLEMS, SEEDS, Episode, episodes_of
from regret_vw import Model, Setting, Wabbit

GROUPS = ("tables", "clicks")
PARTS = ("vw", "linucb", "coverage")
CHECKED = Setting("--squarecb --gamma_scale 100", Model(True, "-q ua"), 0.5)
CHECKED_ROUNDS = 10_000


class Match(NamedTuple):
    episodes: list[Episode]
    ours: list[float]
    setting: str
    theirs: list[float]

    @property
    def ratio(self) -> float:
        return sum(self.ours) / sum(self.theirs[: len(self.ours)])

    def row(self) -> list[str]:
        name, rounds = self.episodes[0].name, self.episodes[0].rounds
        uniform, best = np.mean([(each.uniform, each.best) for each in self.episodes], axis=0)
        return [
            name if PROBLEMS[name].counted else f"{name} (extra)",
            f"{rounds:,}",
            f"{uniform / rounds:.1%} to {best / rounds:.1%}",
            with_error(self.ours),
            with_error(self.theirs[: len(self.ours)]),
            f"{self.ratio:.2f}",
            f"`{self.setting}`",
        ]


def with_error(values, form: str = ",.0f") -> str:
    error = f" ± {statistics.stdev(values) / len(values) ** 0.5:{form}}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):{form}}{error}"


def print_matches(policy: str, rival: str, matches: dict[str, Match]) -> None:
    header = ["Problem", "Rounds", "Reward, uniform to best", policy, rival, "Ratio", f"{rival}'s setting"]
    if matches:
        print_table(header, [match.row() for match in matches.values()])


def print_summary(matches: dict[str, Match]) -> None:
    for group in GROUPS:
        names = [name for name, problem in PROBLEMS.items() if problem.group == group and problem.counted]
        if ratios := {name: matches[name].ratio for name in names if name in matches}:
            mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.get)
            print(
                f"- {group.capitalize()} ({len(ratios)} of {len(names)}): geometric mean {mean:.3f}, "
                f"worst {ratios[worst]:.2f} ({worst})."
            )


def check_driver(cache: Path) -> None:
    """Each way draws its own arms, so they agree only within their errors."""
    world = DriftWorld("still", arms=5, click_rate=0.2)
    episodes = [Episode("still", world, CHECKED_ROUNDS, seed, cache) for seed in range(20)]
    with Wabbit(episodes) as wabbit:
        native, looped = np.array([wabbit.both_ways(CHECKED, episode) for episode in episodes]).T
    uniform = np.array([episode.uniform for episode in episodes])
    figures = [with_error(gain.tolist()) for gain in (native - uniform, looped - uniform, native - looped)]
    print(f"Clicks gained over uniform in {CHECKED_ROUNDS:,} rounds, on {len(episodes)} seeds.")
    print_table(["VW's native driver", "A Python loop", "Difference"], [figures])


def checked_spec(spec: str) -> str:
    try:
        as_policy(spec)
    except InputError as error:
        raise argparse.ArgumentTypeError(error) from None
    return spec


def parsed_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, [*GROUPS, *PROBLEMS]
    add("--policy", default="auto", type=checked_spec, metavar="SPEC")
    add("--only", nargs="+", choices=names, default=GROUPS, metavar="NAME", help=", ".join(names))
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="the last two need a drift world")
    add("--seeds", type=int, choices=[seed + 1 for seed in SEEDS], default=len(SEEDS), help="for the policy")
    add("--data", type=Path, default=DATA, help="the folder of public data sets")
    add("--cache", type=Path, default=HERE / ".regret-cache", help="the folder of the rivals' results")
    add("--check-driver", action="store_true", help="only compare VW's native driver with a Python loop")
    return parser.parse_args()


def main() -> None:
    options = parsed_options()
    if options.check_driver:
        check_driver(options.cache)
        return
    against_vw, against_linucb, covered = {}, {}, []
    for name, problem in PROBLEMS.items():
        if name not in options.only and problem.group not in options.only:
            continue
        episodes = episodes_of(name, options.data, options.cache)
        played = episodes[: options.seeds]
        parts = set(options.parts) & set(PARTS if isinstance(episodes[0].world, DriftWorld) else ["vw"])
        if parts - {"coverage"}:
            ours = [regret_of(options.policy, episode) for episode in played]
            print(f"{name}: {with_error(ours)}", file=sys.stderr)
        if "vw" in parts:
            with Wabbit(episodes) as wabbit:
                against_vw[name] = Match(played, ours, *wabbit.best())
        if "linucb" in parts:
            against_linucb[name] = Match(played, ours, *best_linucb(episodes))
        if "coverage" in parts:
            shares = zip(*(coverage(options.policy, episode) for episode in played), strict=True)
            covered.append([name, *(with_error(share, ".1%") for share in shares)])
    print(f"Means over {options.seeds} seed(s), with standard errors. Regret is summed over the rounds.")
    print_matches(options.policy, "VW", against_vw)
    print_summary(against_vw)
    print_matches(options.policy, "LinUCB", against_linucb)
    if covered:
        print_table(["95% intervals that hold the true mean", "All arms", "The chosen arm"], covered)


if __name__ == "__main__":
    main()
